"""What a model gives to be a member of a predictor, and what it is given.

A model is a module with the names of `Model`. Its kernel is called once after each value enters
the history, and returns its prediction of the next. Its state and arrays are all zero at the first
call and after a restart. It keeps its own count of calls, since it may outlive a history.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from phasewatch.kernels.compiling import COUNT, Record, Vector, inlined
from phasewatch.signals.samples import Floats

ARRAY = np.dtype([("start", COUNT), ("stop", COUNT)])
"""A field of a plan that says where an array lies. `doubles` and `singles` give the array."""

WORKSPACE = 42_000
"""The float64 slots that a kernel may use within one call."""


class Context(NamedTuple):
    """What a member is told at each step."""

    learn: bool  # false for a value that was imputed or follows a break, and at the first call
    idle: bool  # true if its learning is not worth much time at present
    noise: float  # its recent mean squared error, above zero
    lead: float  # the first member's prediction of the next sample, for the others to correct
    drivers: Record  # with `lines`, for `drivers.drive`
    lines: Floats
    workspace: Floats


class Blueprint(NamedTuple):
    """What a member needs beside its state record."""

    arrays: Mapping[str, tuple[str, int]] = {}  # the precision and length of each ARRAY of its plan
    limits: Mapping[str, int] = {}  # the highest value of each field that is used as an index


class Model(Protocol):
    VERSION: int
    """Raised when its state changes in form or meaning. Saved state is then learnt again."""
    PLAN: np.dtype[Any]
    """Its settings, and an ARRAY for each array."""
    STATE: np.dtype[Any]

    def blueprint(self, settings: Mapping[str, Any]) -> Blueprint: ...

    def step(
        self, plan: Record, state: Record, memory: Floats, history: Record, context: Context
    ) -> float: ...


@inlined
def doubles(memory: Floats, array: Record) -> Floats:
    return memory[array.start : array.stop]


@inlined
def singles(memory: Floats, array: Record) -> Vector:
    return memory[array.start : array.stop].view(np.float32)

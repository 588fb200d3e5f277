"""What a model gives to be a member of a predictor, and what it is given.

A model is a module with the names of `Model`. Its kernel is called once after each value enters
the history, and returns its prediction of the next. Its state and arrays are all zero at the first
call and after a restart. It keeps its own count of calls, since it may outlive a history.

Each kernel is compiled by itself and called by its address, so a predictor compiles only its own.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import from_dtype, types
from numba.extending import intrinsic

from phasewatch.kernels.compiling import Floats, Struct, Vector, inlined, kernel, overlay
from phasewatch.prediction.companions.lines import Drivers
from phasewatch.prediction.history import History


class Span(Struct):
    """A field of a plan that says where an array lies. `doubles` and the like give the array."""

    start: int
    stop: int


WORKSPACE = 42_000
"""The float64 slots that a kernel may use within one call."""


class Context(NamedTuple):
    """What a member is told at each step."""

    learn: bool  # false for a value that was imputed or follows a break, and at the first call
    idle: bool  # true if its learning is not worth much time at present
    outrun: bool  # true now and then if the others have lately found dynamics that it has not
    noise: float  # its recent mean squared error, above zero
    lead: float  # the first member's prediction of the next sample, for the others to correct
    drivers: Drivers  # with `lines`, for `drive`
    lines: Floats
    workspace: Floats


class Blueprint(NamedTuple):
    """What a member needs beside its state."""

    arrays: Mapping[str, tuple[str, int]] = {}  # the precision and length of each Span of its plan
    limits: Mapping[str, int] = {}  # the highest value of each field that is used as an index


class Model(Protocol):
    VERSION: int
    """Raised when its state changes in form or meaning. Saved state is then learnt again."""

    @property
    def Plan(self) -> type[Struct]:
        """Its settings, and a `Span` for each array."""

    @property
    def State(self) -> type[Struct]: ...

    def blueprint(self, settings: Mapping[str, Any]) -> Blueprint: ...

    def step(
        self, plan: Any, state: Any, memory: Floats, history: History, context: Context
    ) -> float:
        """An `entry_point`, given its own `Plan` and `State`."""


@inlined
def doubles(memory: Floats, array: Span) -> Floats:
    return memory[array.start : array.stop]


@inlined
def singles(memory: Floats, array: Span) -> Vector:
    return memory[array.start : array.stop].view(np.float32)


@inlined
def briefs(memory: Floats, array: Span) -> Vector:
    return memory[array.start : array.stop].view(np.uint16)


class _Any(Struct):
    """Stands for a plan or a state, either of which is passed as an address."""

    first: int


def _arguments(plan: type[Struct], state: type[Struct]) -> tuple[Any, ...]:
    floats, real, truth = types.float64[::1], types.float64, types.boolean
    fields = truth, truth, truth, real, real, from_dtype(Drivers.dtype), floats, floats
    records = (from_dtype(struct.dtype) for struct in (plan, state))
    return *records, floats, from_dtype(History.dtype), types.NamedTuple(fields, Context)


def address_of(model: Model) -> int:
    """Compile or load a model's kernel. Raises TypeError if it does not return a float."""
    step: Any = model.step
    arguments = _arguments(model.Plan, model.State)
    step.compile(arguments)
    code = step.overloads[arguments]
    if code.signature.return_type != types.float64:
        raise TypeError(f"{step.__module__}.step must return a float")
    return int(code.library.get_pointer_to_function(code.fndesc.llvm_func_name))


def _call(_: Any, address: Any, plan: Any, state: Any, memory: Any, past: Any, told: Any) -> Any:
    kinds = _arguments(_Any, _Any)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(types.float64, kinds).as_pointer()
        function = builder.inttoptr(arguments[0], pointer)
        return convention.call_function(builder, function, types.float64, kinds, arguments[1:])[1]

    return types.float64(types.intp, *kinds), emit


_call_at: Any = intrinsic(_call)


@kernel
def step_at(
    address: int, plan: Floats, memory: Floats, history: History, context: Context
) -> float:
    """Run the kernel of which `address_of` gave this."""
    settings, state = overlay(plan, _Any), overlay(memory, _Any)
    return float(_call_at(address, settings, state, memory, history, context))

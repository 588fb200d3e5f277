"""The last sample, which is the best guess for a random walk."""

from collections.abc import Mapping
from typing import Any

from phasewatch.kernels.compiling import Floats, Struct, entry_point
from phasewatch.prediction.history import History, past
from phasewatch.prediction.models.contract import Blueprint, Context

VERSION = 1


class State(Struct):
    unused: int


Plan = State


def blueprint(settings: Mapping[str, Any]) -> Blueprint:
    return Blueprint()


@entry_point
def step(plan: Plan, state: State, memory: Floats, history: History, context: Context) -> float:
    return float(past(history)[0])

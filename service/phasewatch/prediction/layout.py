"""Where everything lies in a predictor's memory, and what makes that memory consistent."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasewatch.prediction import gate
from phasewatch.prediction.engine import ENGINE
from phasewatch.prediction.kernels.arithmetic import padded
from phasewatch.prediction.kernels.compiling import words
from phasewatch.prediction.kernels.lanes import WIDTH
from phasewatch.prediction.members import PLAN, blueprints
from phasewatch.prediction.options import ModelOptions
from phasewatch.signals.samples import Floats

_LARGEST_COUNT = 2**53


class Layout:
    """The engine's record, then each member's record and matrices. The options alone decide it."""

    def __init__(self, options: ModelOptions) -> None:
        self.members = blueprints(options)
        self.plans = np.zeros(len(self.members), PLAN)
        self.size = words(ENGINE)
        for plan, member in zip(self.plans, self.members.values(), strict=True):
            plan["model"], plan["start"] = member.model, self.size
            self.size += words(member.record) + padded(member.extra)
            plan["stop"] = self.size
            for name, value in member.settings.items():
                plan[name] = value

    def allocate(self, channels: int) -> Floats:
        """The memory of a predictor that has seen nothing, aligned to a cache line for speed."""
        spare = np.zeros(channels * self.size + WIDTH)
        start = -spare.ctypes.data // 8 % WIDTH
        return spare[start : start + channels * self.size].reshape(channels, self.size)

    def check(self, memory: Floats) -> None:
        """Raise ValueError unless the kernels, which check no bounds, can safely use `memory`."""
        _check(record_at(memory, ENGINE), {"gate.opened": gate.OPENING})
        _check_weights(record_at(memory, ENGINE), len(self.members))
        for plan, member in zip(self.plans, self.members.values(), strict=True):
            own = memory[plan["start"] : plan["stop"]]
            if own.size:
                _check(record_at(own, member.record), member.limits)
            if not np.isfinite(own[words(member.record) :]).all():
                raise ValueError("a member's matrices are not finite")


def record_at(memory: Floats, record: np.dtype[Any]) -> NDArray[Any]:
    """The start of `memory` as a record, with no copy."""
    return memory[: record.itemsize // 8].view(record).reshape(())


def _fields(record: NDArray[Any], prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    for name in record.dtype.names or ():
        if record[name].dtype.names:
            yield from _fields(record[name], f"{prefix}{name}.")
        else:
            yield prefix + name, record[name]


def _check(record: NDArray[Any], limits: Mapping[str, int]) -> None:
    for name, field in _fields(record):
        if field.dtype.kind == "f":
            if not np.isfinite(field).all():
                raise ValueError(f"{name} is not finite")
        elif field.min() < 0 or field.max() > limits.get(name, _LARGEST_COUNT):
            raise ValueError(f"{name} is out of range")


def _check_weights(engine: NDArray[Any], members: int) -> None:
    weights = engine["mixer"]["weights"][:members]
    if weights.min() < 0 or weights.max() > 1.001 or engine["unit"] < 0:
        raise ValueError("the mixing weights or the unit are out of range")

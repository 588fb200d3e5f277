"""What reading a file gives."""

from dataclasses import dataclass

import numpy as np

from phasewatch.signals.samples import Floats

ENOUGH = 20  # fewer samples than this show no range


@dataclass(frozen=True)
class Signal:
    """One channel of a file."""

    values: Floats
    """The samples, oldest first; NaN is a missing one."""
    rate: float | None
    """Samples a second, when the file says."""
    column: str
    """The label of the column that was read."""
    columns: list[str]
    """The labels of all the file's signals; each is accepted as `column`."""
    notes: list[str]
    """What was skipped or assumed, in sentences for the user."""


def lies_apart(value: float, others: Floats, ranges: float) -> bool:
    """Whether the value is outside the others' range by more than this many times its width."""
    if others.size < ENOUGH:
        return False
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    return bool(high > low and max(low - value, value - high) > ranges * (high - low))

"""What reading a file gives."""

from dataclasses import dataclass

from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table


@dataclass(frozen=True, eq=False)
class Recording(Table):
    """The chosen channels of a file, or a block of their rows, on the file's own clock."""

    inputs: tuple[str, ...] = ()
    """Those of the `channels`, at their end, that were asked for as inputs."""
    columns: tuple[str, ...] = ()
    """The labels of all the file's signals; each is accepted as `column`."""
    notes: tuple[str, ...] = ()
    """What was skipped or assumed, in sentences for the user."""
    total: int = 0
    """The rows of all blocks together."""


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

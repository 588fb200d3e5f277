"""What a session is restored from, and what it hands to the store."""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from phasewatch.alarms.alarm import Alarm
from phasewatch.monitor.monitor import Monitor, Past
from phasewatch.monitor.progress import Progress, WindowFindings
from phasewatch.store.log import Buffer, Log, Shape
from phasewatch.store.options import SessionOptions
from phasewatch.store.pace import Pace

logger = logging.getLogger(__name__)

# The rows before a snapshot that a changed model or detector learns from.
RELEARNT_ROWS = 8_192
TRACE_ROWS = 60  # of the first channel, kept for listings


class Snapshot(NamedTuple):
    at: int
    state: bytes


@dataclass(frozen=True)
class Saved:
    """The log reaches back to the snapshot and to the next window, and ends at the last row."""

    options: SessionOptions
    log: Log
    created: float = 0.0
    snapshot: Snapshot | None = None
    progress: Progress | None = field(default_factory=Progress)
    last_time: float | None = None
    timed_from: int | None = None
    pace: Pace = field(default_factory=Pace)
    producer: str | None = None
    producer_from: int = 0
    open_alarms: list[Alarm] = field(default_factory=list)

    def restore(self) -> tuple[Monitor, int | None]:
        """The monitor, and the row of its snapshot: None if that was of no use."""
        past = past_of(self.log, self.timed_from)
        if self.snapshot:
            try:
                state = self.snapshot.state
                return Monitor.restore(self.options, state, self.progress, past), self.snapshot.at
            except ValueError as error:
                context = {"session": self.options.id, "cause": str(error)}
                logger.warning("a snapshot cannot be used; learning from the log", extra=context)
        whole = not (self.snapshot or self.log.start)
        return Monitor.restore(self.options, None, self.progress, past), 0 if whole else None


def past_of(log: Log, timed_from: int | None) -> Past:
    """A log as its monitor saw it."""
    times = None
    if timed_from is not None:
        times = np.where(np.arange(log.start, log.stop) < timed_from, np.nan, log.times)
    return Past(log.start, log.values, log.predictions, times)


class Entry(NamedTuple):
    """Rows for the journal, as `Tail.packed` gives them."""

    key: int
    start: int
    rows: int
    shape: Shape
    data: Buffer


@dataclass(slots=True)
class Checkpoint:
    """All that the store lacks of a session. Most commits need only an `Entry`."""

    key: int
    options: SessionOptions
    tail: Log
    """The rows that are in no segment yet."""
    judgements: list[WindowFindings]
    alarms: list[Alarm]
    snapshot: Snapshot | None
    needed_from: int
    """The first row that restoring the session will need."""
    report: str
    progress: str
    timed_from: int | None
    pace: Pace
    producer: str | None
    producer_from: int
    folds: bool = False
    """Whether the tail becomes a segment."""
    rests: bool = False
    """Whether the next rows will come with another checkpoint, so that the journal has none."""
    patience: float | None = None
    leaves: bool = False
    successor: int | None = None
    """The owner that it leaves for."""

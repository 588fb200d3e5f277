"""What a session is restored from, and what it hands to the store."""

import logging
import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import orjson

from phasewatch.alarms.alarm import Alarm
from phasewatch.monitor.monitor import Monitor, Past
from phasewatch.monitor.progress import Progress, WindowFindings
from phasewatch.store.log import Buffer, Log, Rows, Shape
from phasewatch.store.schemas import SessionOptions

LEAST_PAUSES = 4  # before which a session has no pace to speak of
MEMORY = 16  # pauses in the running means
USUAL_PAUSES = 5  # of silence are an alarm,
LONGEST_PAUSES = 2  # and so many of the longest that is remembered
LONGEST_KEPT = 0.999  # of the longest pause at each arrival: a day's break outlasts a day of them
# An upload outruns its own clock by this factor or, if it has none, these rows a second.
UPLOAD_SPEED = 3.0
UPLOAD_RATE = 2_000.0
HELD_BACK = 0.8  # or it spends this part of its time waiting for the server


class _Learnt:
    """A dataclass that is stored as JSON. One that cannot be read is learnt again."""

    __slots__ = ()

    @classmethod
    def from_json(cls, text: str | None, **changes: float) -> Self:
        try:
            return cls(**orjson.loads(text or "{}") | changes)
        except (ValueError, TypeError):
            return cls()

    def to_json(self) -> str:
        return orjson.dumps(self).decode()


@dataclass(slots=True)
class Pace(_Learnt):
    arrived: float = 0.0
    """When rows last came."""
    reached: float = 0.0
    """How far they had then got, in seconds of signal."""
    pauses: int = 0
    span: float = 0.0
    """The sum of the pauses."""
    usual: float = 0.0
    longest: float = 0.0
    advance: float = 0.0
    """The seconds of signal that a usual pause brings."""

    def arrive(
        self,
        now: float,
        rows: int,
        last_time: float | None,
        waited: float = 0,
        parts: int = 1,
        closed: float = 0,
    ) -> None:
        """Rows have come, after waiting so long for the server. `last_time` is by their clock.

        The seconds for which their source has been `closed` since the last ones are no pause.
        """
        reached = self.reached + rows * UPLOAD_SPEED / UPLOAD_RATE
        reached = reached if last_time is None else last_time
        pause, advance = (now - self.arrived) / parts, (reached - self.reached - closed) / parts
        pause = max(pause - closed / parts, min(pause, self.usual))
        if self.arrived and pause >= 0:
            fastest = UPLOAD_SPEED**2 * pause  # a bound, so that a backfill is soon forgotten
            advance = fastest if waited > HELD_BACK * pause else min(advance, fastest)
            if self.pauses >= LEAST_PAUSES:
                # One outage must not make the next look usual; a break that recurs soon will.
                bound = 2 * max(USUAL_PAUSES * self.usual, LONGEST_PAUSES * self.longest)
                pause, advance = min(pause, bound), advance * bound / max(pause, bound, 1e-9)
            self.pauses += parts
            self.span += pause * parts
            weight = min(1.0, parts / min(self.pauses, MEMORY))
            self.usual += weight * (pause - self.usual)
            self.advance += weight * (advance - self.advance)
            # It fades while its source is closed too, or the first night would count for months.
            age = parts + closed / max(self.usual, 1e-9)
            self.longest = max(pause, LONGEST_KEPT**age * self.longest)
        self.arrived, self.reached = now, reached

    def next_by(self) -> float:
        """The pause after which the next rows are plainly late; 0 while there is no pace."""
        return 2 * self.usual if self.pauses >= LEAST_PAUSES else 0.0

    def expected(self, least: float) -> float:
        """The longest pause that is nothing unusual."""
        return max(least, USUAL_PAUSES * self.usual, LONGEST_PAUSES * self.longest)

    def patience(self, least: float) -> float | None:
        """The seconds without rows that raise an alarm; None unless their source is live."""
        steady = self.pauses >= LEAST_PAUSES and self.span >= least / 4
        return self.expected(least) if steady and self.advance < UPLOAD_SPEED * self.usual else None


logger = logging.getLogger(__name__)

# The rows before a snapshot that a changed model or detector learns from.
RELEARNT_ROWS = 8_192
SHORT_REPLAY = 64  # rows, which a session that leaves memory may be left to replay
TRACE_ROWS = 60  # of the first channel, kept for listings
AHEAD = -1
"""The start of an entry whose rows wait for their turn."""


class Snapshot(NamedTuple):
    at: int
    state: bytes


class Unstored(NamedTuple):
    """What a connector was sent for a session, and could not make rows of."""

    id: str
    refused: int
    text: int
    cause: str


@dataclass(slots=True)
class Intake(_Learnt):
    """What has become of a session's rows, and what it has learnt of their sender."""

    late: int = 0
    repeated: int = 0
    refused: int = 0
    cause: str | None = None
    """Of the latest row that was one of those three, or else of the latest `text`."""
    text: int = 0
    """Fields that held no number."""
    allowance: float = 0.0
    """The seconds of signal by which a row may be overtaken, and still be watched in order."""
    arrived: float = 0.0
    """When a connector last brought rows that were not late."""
    pause: float = 0.0
    """The usual seconds between such arrivals,"""
    size: float = 0.0
    """and their usual number of rows."""
    restarted: int = 0
    """The first row since the sender's clock last went back."""
    troubled: int | None = None
    """The count of rows at the latest trouble with that clock."""
    earliest: float | None = None
    """The least time of the late rows that lead up to the log."""
    newest_late: float = 0.0
    """No late row is newer, unless its time is wild."""
    unlearnt: int = 0
    """Late rows that the monitor has not learnt from."""
    widenings: tuple[tuple[int, int], ...] = ()
    """Since the snapshot: each row at which channels were added, and how many were named before."""

    def count(self, unstored: Unstored) -> None:
        """Many devices send text with every row, which must not hide a graver cause."""
        if unstored.refused or not (self.late or self.repeated or self.refused):
            self.cause = unstored.cause
        self.refused += unstored.refused
        self.text += unstored.text

    def line(self, count: int, last_time: float | None) -> float:
        """The time that a row must be after to be watched next."""
        return -math.inf if last_time is None or count == self.restarted else last_time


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
    intake: Intake = field(default_factory=Intake)
    ahead: Rows | None = None
    behind: Rows | None = None

    def restore(self) -> tuple[Monitor, int | None]:
        """The monitor, and the row of its snapshot: None if that was of no use."""
        past = past_of(self.log, self.timed_from)
        state, at = (self.snapshot.state, self.snapshot.at) if self.snapshot else (None, 0)
        if self.snapshot or not self.log.start:
            try:
                return Monitor.restore(self.options, self._widened(state), self.progress, past), at
            except ValueError as error:
                context = {"session": self.options.id, "cause": str(error)}
                logger.warning("a snapshot cannot be used; learning from the log", extra=context)
        return Monitor.restore(self.options, None, self.progress, past), None

    def _widened(self, state: bytes | None) -> bytes | None:
        """A snapshot, brought up to the last row at which channels were added."""
        options, monitor = self.options, None
        counts = [count for _, count in self.intake.widenings] + [len(options.watched)]
        for (row, before), after in zip(self.intake.widenings, counts[1:], strict=True):
            setup = options.model_copy(update={"channels": options.watched[:before] or None})
            log = self.log.between(monitor.count if monitor else 0, row).arranged(options, setup)
            past = past_of(log, self.timed_from)
            if monitor is None:
                monitor = Monitor.restore(setup, state, None, past)
            else:
                for values, times in past.runs():
                    monitor.take(values, times)
            monitor.add_channels(options.watched[len(setup.watched) : after])
        return monitor.snapshot() if monitor else state


def past_of(log: Log, timed_from: int | None) -> Past:
    """A log as its monitor saw it."""
    times = None
    if timed_from is not None:
        times = np.where(np.arange(log.start, log.stop) < timed_from, np.nan, log.times)
    return Past(log.start, log.values, log.predictions, times)


class Entry(NamedTuple):
    """Rows for the journal, as `Tail.packed` or, for those `AHEAD`, `Rows.pack` gives them."""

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
    intake: Intake
    ahead: bytes
    behind: bytes
    late: list[Rows]
    """The last of the rows that `intake` counts as late."""
    wake: float | None
    folds: bool = False
    """Whether the tail becomes a segment."""
    rests: bool = False
    """Whether the next rows will come with another checkpoint, so that the journal has none."""
    patience: float | None = None
    closed: float = 0.0
    """The seconds outside opening hours by which a silence is put off."""
    leaves: bool = False
    successor: int | None = None
    """The owner that it leaves for."""

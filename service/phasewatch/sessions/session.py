"""A session: samples in, predictions and findings out. It has no I/O and no clock.

Predictors are deterministic, so a rare snapshot and the log of later samples restore one exactly.
"""

from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

from phasewatch.alarms.drift import Reading
from phasewatch.prediction.predictor import Predictor
from phasewatch.sessions.log import ROW_BYTES, SAMPLE_BYTES, Log
from phasewatch.sessions.monitor import Finding, Monitor, Progress
from phasewatch.sessions.options import SessionOptions
from phasewatch.sessions.refusal import Refusal
from phasewatch.signals.samples import Floats

SNAPSHOT_EVERY = 10_000
# Sessions that start together must not all have a megabyte to store in the same commit.
SNAPSHOT_SPREAD = 2_500


class Snapshot(NamedTuple):
    at: int
    predictor: bytes


@dataclass(frozen=True)
class Saved:
    """What a session is restored from. The log reaches back to the snapshot and the next window."""

    options: SessionOptions
    snapshot: Snapshot | None
    progress: Progress
    log: Log


@dataclass(frozen=True)
class Changes:
    """Everything about a session that the store does not have yet."""

    log: Log
    findings: list[Finding]
    snapshot: Snapshot | None
    report: str
    progress: str
    monitored: int
    """Where the last judged window ended."""
    needed_from: int
    """The first sample that restoring the session will need."""
    stored: int
    """What the producer may be told once these changes are on disk."""


def refuse_gap(index: int, count: int) -> None:
    if index > count:
        raise Refusal("gap", f"the frame starts at sample {index}, but the next sample is {count}")


class Session:
    def __init__(self, saved: Saved) -> None:
        """Restore a session. Raises ValueError if the saved parts do not fit together."""
        self.options = saved.options
        self.count = self.durable = saved.log.stop
        self.predictor = restore_predictor(saved)
        self.progress = saved.progress
        self.monitor = _restore_monitor(saved)
        self.stored = self._settled()
        self._snapshot_at = saved.snapshot.at if saved.snapshot else 0
        self._snapshot_every = SNAPSHOT_EVERY - crc32(saved.options.id.encode()) % SNAPSHOT_SPREAD
        self._snapshot: Snapshot | None = None
        self._values = bytearray()
        self._rows = bytearray()
        self._findings: list[Finding] = []
        self._report = (-1, "")

    def unseen(self, index: int | None, values: Floats) -> Floats:
        """The samples of a frame that are new. `index` is None for a frame with no number."""
        if index is None:
            return values
        refuse_gap(index, self.count)
        return values[self.count - index :]

    def take(self, values: Floats) -> Log:
        return self.record(values, self.predictor.run_unchecked(values))

    def record(self, values: Floats, rows: Floats) -> Log:
        """The second half of `take`, for a caller that ran the predictor on another thread."""
        taken = Log(self.count, values, rows)
        self.count += len(values)
        self._values += values.data
        self._rows += rows.data
        if self.monitor:
            self.monitor.extend(values)
        if self.count - self._snapshot_at >= self._snapshot_every:
            self._snapshot = Snapshot(self.count, self.predictor.to_bytes())
            self._snapshot_at = self.count
        return taken

    def observe(self, reading: Reading) -> None:
        """Take the reading of the monitor's next window."""
        assert self.monitor
        self._findings.append(self.monitor.observe(reading))

    def report(self) -> str:
        """The predictor's report as JSON. Until the next `record`, it is read only once."""
        if self._report[0] != self.count:
            self._report = (self.count, self.predictor.report().model_dump_json())
        return self._report[1]

    def changes(self) -> Changes:
        return Changes(
            log=Log.from_bytes(self.durable, bytes(self._values), bytes(self._rows)),
            findings=self._findings.copy(),
            snapshot=self._snapshot,
            report=self.report(),
            progress=self.progress.model_dump_json(),
            monitored=self.progress.index,
            needed_from=min(self._snapshot_at, self.progress.start if self.monitor else self.count),
            stored=self._settled(),
        )

    def confirm(self, changes: Changes) -> None:
        """Let go of changes that are now on disk; later ones stay."""
        written = len(changes.log.values)
        del self._values[: written * SAMPLE_BYTES]
        del self._rows[: written * ROW_BYTES]
        del self._findings[: len(changes.findings)]
        if self._snapshot is changes.snapshot:
            self._snapshot = None
        self.durable = changes.log.stop
        self.stored = changes.stored

    def _settled(self) -> int:
        """The largest count that completes no window still to be judged."""
        return min(self.count, self.monitor.due - 1) if self.monitor else self.count


def _since(log: Log, start: int) -> Floats:
    if start < log.start:
        raise ValueError(f"samples {start} to {log.start} are missing from its log")
    return log.between(start, log.stop).values


def restore_predictor(saved: Saved) -> Predictor:
    if saved.snapshot:
        predictor = Predictor.from_bytes(saved.snapshot.predictor)
    else:
        predictor = Predictor(**saved.options.model.model_dump())
    at = saved.snapshot.at if saved.snapshot else 0
    if predictor.options != saved.options.model or not predictor.count == at <= saved.log.stop:
        raise ValueError("its predictor belongs to another session")
    predictor.run(_since(saved.log, at))
    return predictor


def _restore_monitor(saved: Saved) -> Monitor | None:
    if saved.options.monitor is None:
        return None
    unjudged = _since(saved.log, saved.progress.start)
    monitor = Monitor(saved.options.monitor, saved.progress, saved.log.stop - len(unjudged))
    monitor.extend(unjudged)
    return monitor

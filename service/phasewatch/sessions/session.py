"""A session: rows in, predictions and findings out. It has no I/O and reads no clock.

A monitor is deterministic, so a rare snapshot and the log of later rows restore one exactly.

Its progress has three marks, none ahead of the one before: `count` rows are taken, `durable` are
on disk, and for `stored` the findings are on disk too.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.monitor.monitor import Monitor
from phasewatch.monitor.progress import Progress, WindowFindings
from phasewatch.monitor.windows import Window
from phasewatch.refusal import Refusal
from phasewatch.sessions.dating import Dating, check_order
from phasewatch.signals.samples import Floats
from phasewatch.store.log import Shape, Tail
from phasewatch.store.options import SessionOptions
from phasewatch.store.ownership import Standing, refuse_gap
from phasewatch.store.saved import Checkpoint, Saved, Snapshot


class Frame(NamedTuple):
    values: Floats
    """Rows by columns."""
    times: Floats | None = None
    first: int | None = None
    """The index of its first row, if it is numbered."""


class Admitted(NamedTuple):
    """A frame's new rows."""

    values: Floats
    times: Floats | None
    """What the monitor is told."""
    dates: bytes
    """What the log keeps."""
    own_times: bool


def unseen(frame: Frame, count: int, last_time: float | None) -> tuple[Floats, Floats | None]:
    """A frame's rows from `count` on. Refuses a gap, and a time that does not rise."""
    values, times, first = frame
    if first is not None and first != count:
        refuse_gap(first, count)
        values, times = values[count - first :], None if times is None else times[count - first :]
    if times is not None:
        check_order(times, last_time)
    return values, times


class Session:
    def __init__(self, saved: Saved) -> None:
        log = saved.log
        self.options, self.created = saved.options, saved.created
        self.monitor, snapshot_at = saved.restore()
        self.count = self.durable = log.stop
        self.stored = self.settled
        self.tail = Tail(log.stop, Shape.of(saved.options))
        self.dating = Dating(saved.options.rate, saved.last_time, saved.timed_from)
        self.pace = saved.pace
        self.producer = saved.producer
        """The name that the latest producer gave."""
        self.producer_from = saved.producer_from
        """The first row that came under that name."""
        self.snapshot_at = snapshot_at or 0
        self.report = ""
        self.reported = -1
        self._snapshot: Snapshot | None = None
        self._judgements: list[WindowFindings] = []
        self._alarms: list[Alarm] = []
        self._unannounced: set[str] = set()
        self._reconcile(saved.open_alarms)
        if snapshot_at is None:
            self.keep(self.snapshot())

    @property
    def settled(self) -> int:
        """The largest count that completes no window still to be judged."""
        windows = self.monitor.windows
        return min(self.count, windows.due - 1) if windows else self.count

    @property
    def standing(self) -> Standing:
        return Standing(self.options, self.count, self.producer)

    @property
    def has_news(self) -> bool:
        """Whether there is more to store than rows."""
        return bool(self._alarms or self._judgements or self._snapshot)

    def admit(self, frame: Frame, now: float) -> Admitted:
        """Check a frame, and date its new rows."""
        if frame.values.shape[1] != sum(self.tail.shape):
            message = f"a row of this session has {sum(self.tail.shape)} values"
            raise Refusal("invalid", f"{message}, not {frame.values.shape[1]}")
        values, times = unseen(frame, self.count, self.dating.last)
        if times is not None:
            self.dating.check_leap(times, now)
            return Admitted(values, times, times.tobytes(), True)
        dates = self.dating.times(self.count, len(values), now) if len(values) else b""
        if self.dating.timed_from is not None:
            check_order(times := np.frombuffer(dates).copy(), self.dating.last)
        return Admitted(values, times, dates, False)

    def take(self, rows: Admitted) -> Floats:
        return self.record(rows, self.monitor.learn(rows.values, rows.times))

    def record(self, rows: Admitted, predictions: Floats) -> Floats:
        """The second half of `take`, for a caller that ran `monitor.learn` on another thread."""
        values, times, dates, own_times = rows
        if dates:
            self.monitor.queue(values, times)
            self.dating.advance(self.count, dates, own_times)
            self.count += len(values)
            tail = self.tail
            tail.times += dates
            tail.values += values.data
            tail.predictions += predictions.data
        return predictions

    def note(self, alarms: list[Alarm]) -> None:
        """Take what `monitor.alarms` gave."""
        self._alarms += (alarm for alarm in alarms if alarm.key not in self._unannounced)

    def observe(self, windows: Sequence[Window], readings: Sequence[WindowVerdict]) -> None:
        """Take the readings of all channels' next windows."""
        assert self.monitor.windows
        for window, reading in zip(windows, readings, strict=True):
            judgement = self.monitor.windows.observe(window, reading)
            self._judgements.append(judgement)
            self._alarms += judgement.alarms

    def add_channels(self, names: tuple[str, ...]) -> None:
        """Raises ValueError, and changes nothing, if the names do not fit."""
        self.monitor.add_channels(names)
        self.options = self.options.model_copy(update={"channels": self.monitor.setup.channels})
        narrow, self.tail = self.tail, Tail(self.tail.start, Shape.of(self.options))
        self.tail.add(narrow.log())
        self.reported = -1
        self.keep(self.snapshot())

    def replace(self, options: SessionOptions, monitor: Monitor, snapshot: Snapshot) -> None:
        """Carry on with what `monitor.changed` made."""
        self.note(self.monitor.alarms())
        before = [alarm for alarm in self.monitor.open if alarm.key not in self._unannounced]
        self.options, self.monitor, self.reported = options, monitor, -1
        self._reconcile(before)
        self.keep(snapshot)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.monitor.count, self.monitor.snapshot())

    def keep(self, snapshot: Snapshot) -> None:
        self._snapshot, self.snapshot_at = snapshot, snapshot.at

    def review(self) -> None:
        """Bring `report`, the predictor's as JSON, up to date."""
        if self.reported != self.monitor.count:
            unnamed = None if self.options.channels else {"channels"}
            self.report = self.monitor.predictor.report().model_dump_json(exclude=unnamed)
            self.reported = self.monitor.count

    def checkpoint(self, key: int) -> Checkpoint:
        windows = self.monitor.windows
        return Checkpoint(
            key=key,
            options=self.options,
            tail=self.tail.log(),
            judgements=self._judgements.copy(),
            alarms=self._alarms.copy(),
            snapshot=self._snapshot,
            needed_from=min(self.snapshot_at, windows.needed_from if windows else self.count),
            report=self.report,
            progress=(windows.progress if windows else Progress()).model_dump_json(),
            timed_from=self.dating.timed_from,
            pace=copy(self.pace),
            producer=self.producer,
            producer_from=self.producer_from,
        )

    def confirm(self, checkpoint: Checkpoint) -> None:
        """Let go of what is now on disk; what came later stays."""
        del self._judgements[: len(checkpoint.judgements)]
        del self._alarms[: len(checkpoint.alarms)]
        if self._snapshot is checkpoint.snapshot:
            self._snapshot = None
        if checkpoint.folds:
            self.tail.forget(checkpoint.tail.stop)

    def _reconcile(self, announced: list[Alarm]) -> None:
        """Detectors that learnt anew know nothing of the old alarms, and theirs are no news."""
        held = {alarm.key for alarm in self.monitor.open}
        self._unannounced = held - {alarm.key for alarm in announced}
        for alarm in announced:
            if alarm.key not in held:
                self._alarms.append(alarm.model_copy(update={"end": self.count}))

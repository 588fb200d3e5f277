"""A session: rows in, predictions and findings out. It has no I/O and reads no clock.

A monitor is deterministic, so a rare snapshot and the log of later rows restore one exactly.

Its progress has three marks, none ahead of the one before: `count` rows are taken, `durable` are
on disk, and for `stored` the findings are on disk too.
"""

import math
import struct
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
from phasewatch.sessions.deferred import LEAST_ROWS, MOST_ROWS, Range
from phasewatch.sessions.reorder import TICK, Line, Reorder
from phasewatch.signals.samples import Floats
from phasewatch.signals.times import LATEST, OutOfOrder, refuse_disorder
from phasewatch.store.claims import Standing, refuse_gap
from phasewatch.store.log import Known, Rows, Shape, Tail, arranged, compare
from phasewatch.store.saved import Checkpoint, Saved, Snapshot
from phasewatch.store.schemas import SessionOptions

_TIME = struct.Struct("<d")
_LEAP = 400 * 86_400  # longer than the step of a yearly series
SETTLED_CLOCK = 16  # rows in order, after which a trouble with the clock is over
LARGE_BACKFILL = 256  # rows, if they are also half as many as were watched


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
    line: Line | None = None
    """Where the session stood, if these rows have waited for their turn."""


def unseen(frame: Frame, count: int, last_time: float | None) -> tuple[Floats, Floats | None]:
    """A frame's rows from `count` on. Refuses a gap, and a time that does not rise."""
    values, times, first = frame
    if first is not None and first != count:
        refuse_gap(first, count)
        values, times = values[count - first :], None if times is None else times[count - first :]
    if times is not None:
        check_order(times, last_time)
    return values, times


def check_order(times: Floats, last: float | None) -> None:
    if len(times) != 1 or (last is not None and times[0] <= last):
        try:
            refuse_disorder(times, -math.inf if last is None else last)
        except OutOfOrder as error:
            raise Refusal("out_of_order", str(error)) from None


def report_of(monitor: Monitor) -> str:
    unnamed = None if monitor.setup.channels else {"channels"}
    return monitor.predictor.report().model_dump_json(exclude=unnamed)


class Timestamps:
    """Gives every row a time: its own, or one from the rate, or that of its arrival.

    The monitor is told the times from the first row that brought its own, and none before.
    """

    __slots__ = ("_anchor", "_rate", "last", "timed_from")

    def __init__(self, rate: float | None, last: float | None, timed_from: int | None) -> None:
        self.last, self.timed_from, self._rate = last, timed_from, rate
        # The row that a rate counts from, and its time: adding up steps would add up their errors.
        self._anchor: tuple[int, float] | None = None

    @property
    def own_time(self) -> float | None:
        """The last row's time, unless it is only that of its arrival."""
        return self.last if self._rate or self.timed_from is not None else None

    def check_leap(self, times: Floats, now: float) -> None:
        """A frame cannot wait for the next to show whether its clock has run wild."""
        if len(times) and times[-1] > now + _LEAP:
            steps = np.diff(times, prepend=times[0] if self.last is None else self.last)
            if (wild := (steps > _LEAP) & (times > now + _LEAP)).any():
                row = wild.argmax()
                message = (
                    f"the time of row {row} ({times[row]}) leaps over 400 days into the future"
                )
                raise Refusal("invalid", f"{message}; check its source's clock")

    def times(self, start: int, count: int, now: float) -> bytes:
        """The float64 times of rows that come without any."""
        last = self.last
        if self._rate:
            if self._anchor is None or last is None:
                self._anchor = (start, now) if last is None else (start - 1, last)
            row, time = self._anchor
            if time + (start - row + count - 1) / self._rate > LATEST:
                message = "at the session's rate these rows would come after the year 9998"
                raise Refusal("invalid", f"{message}; give their times")
            if count == 1:
                return _TIME.pack(time + (start - row) / self._rate)
            return (time + np.arange(start - row, start - row + count) / self._rate).tobytes()
        if last is None or self.timed_from is None:
            return _TIME.pack(now if last is None or now > last else last) * count
        tick = max(TICK, 2 * math.ulp(last))
        return (max(now, last + tick) + tick * np.arange(count)).tobytes()

    def advance(self, start: int, times: bytes, own: bool) -> None:
        (self.last,) = _TIME.unpack_from(times, len(times) - _TIME.size)
        if own:
            self._anchor = None
            if self.timed_from is None:
                self.timed_from = start


class Session:
    def __init__(self, saved: Saved, now: float = 0.0) -> None:
        log = saved.log
        self.options, self.created = saved.options, saved.created
        self.monitor, snapshot_at = saved.restore()
        self.count = self.durable = log.stop
        self.stored = self.settled
        self.tail = Tail(log.stop, Shape.of(saved.options))
        self.timestamps = Timestamps(saved.options.rate, saved.last_time, saved.timed_from)
        self.columns = saved.options.columns
        self.order = Reorder(saved.intake, saved.ahead, saved.behind, now)
        self.writes = self.durable_writes = 0
        """How many of a connector's batches it has taken since it was loaded, and has on disk."""
        self.cuts = 0
        """Rises when the journal's earlier entries would be misread, so that the tail must fold."""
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
        self._false_gaps: tuple[str, ...] = ()
        self._range: Range | None = None
        self._ranged = 0
        self._take_range(log.values[-MOST_ROWS:])
        self._clock = next((alarm for alarm in saved.open_alarms if alarm.kind == "clock"), None)
        relearnt = self.monitor.resume(saved.open_alarms)
        self.note(self.monitor.alarms())
        if snapshot_at is None or relearnt:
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
    def last_time(self) -> float | None:
        """The time that the next frame must be after."""
        return None if self.count == self.order.intake.restarted else self.timestamps.last

    @property
    def reach(self) -> int:
        """The rows that it has taken, watched or not."""
        ahead = self.order.ahead
        return self.count + self.order.intake.late + (0 if ahead is None else len(ahead.times))

    @property
    def needs_times(self) -> bool:
        """Whether a connector's rows without times must be given some, to be put in order."""
        timed = self.timestamps.timed_from is not None and not self.options.rate
        return timed or self.order.holds

    @property
    def has_news(self) -> bool:
        """Whether there is more to store than rows."""
        return bool(self._alarms or self._judgements or self._snapshot or self.order.changed)

    def admit(self, frame: Frame, now: float) -> Admitted:
        """Check a frame, and date its new rows."""
        if frame.values.shape[1] != sum(self.tail.shape):
            message = f"a row of this session has {sum(self.tail.shape)} values"
            raise Refusal("invalid", f"{message}, not {frame.values.shape[1]}")
        values, times = unseen(frame, self.count, self.last_time)
        if times is not None:
            self.timestamps.check_leap(times, now)
            return Admitted(values, times, times.tobytes(), True)
        dates = self.timestamps.times(self.count, len(values), now) if len(values) else b""
        if self.timestamps.timed_from is not None:
            check_order(times := np.frombuffer(dates).copy(), self.timestamps.last)
        return Admitted(values, times, dates, False)

    def admit_ordered(self, values: Floats, times: Floats | None, now: float) -> Admitted:
        """`admit` rows that `order` has let pass."""
        values = values if values.flags.carray else values.copy()
        if times is None:
            return self.admit(Frame(values), now)
        return Admitted(
            values, times if times.flags.carray else times.copy(), times.tobytes(), True
        )

    def admit_ready(self, samples: int, now: float) -> Admitted | None:
        """`admit` the next of the rows that have waited for their turn."""
        retired, columns = self.options.retired, self.columns
        expected = [place for place, name in enumerate(columns) if name not in retired]
        rows = self.order.ready(self.line(now), expected)
        self._report_troubles(now)
        if rows is None:
            return None
        rows = rows.only(slice(samples // len(columns)))
        return self.admit_ordered(rows.values, rows.times, now)._replace(line=self.line(now))

    def line(self, now: float) -> Line:
        timestamps = self.timestamps
        last = None if timestamps.timed_from is None else timestamps.last
        last = self.order.intake.line(self.count, last)
        return Line(self.count, last, self.monitor.predictor.clock.step, now)

    def usual_range(self) -> Range | None:
        """That of its latest rows, as it was a few rows ago."""
        if self.count - self._ranged >= 2 * LEAST_ROWS or self._range is None:
            self._take_range(self.tail.log(self.count - MOST_ROWS).values)
        return self._range

    def known(self, rows: Rows) -> Known | None:
        """What it has at the times of these rows, unless only the store can tell."""
        intake, first = self.order.intake, rows.times.item(0)
        log = self.tail.log()
        whole = len(log) and (not log.start or log.times[0] < first) and intake.troubled is None
        if not whole or intake.restarted or (intake.late and first <= intake.newest_late):
            return None
        return compare(rows, [log], self.unstored_rows(), 0, self.count)

    def unstored_rows(self) -> list[Rows]:
        """Those that are not watched, and that the store may lack."""
        return self.order.late + ([] if self.order.behind is None else [self.order.behind])

    def frame_went_back(self, rows: Rows, known: Known, now: float) -> bool:
        line = self.line(now)._replace(last=self.timestamps.last or 0.0)
        went_back = self.order.frame_went_back(rows, known, line)
        self._report_troubles(now)
        return went_back

    def overdue(self, now: float) -> bool:
        """Whether rows have waited long enough for others."""
        deadline = self.order.deadline(self.monitor.predictor.clock.step)
        return deadline is not None and deadline <= now

    @property
    def has_backfill(self) -> bool:
        """Whether it has late rows that are worth learning from."""
        return self.order.intake.unlearnt >= max(LARGE_BACKFILL, self.count // 2)

    def take(self, rows: Admitted) -> Floats:
        return self.record(rows, self.monitor.learn(rows.values, rows.times))

    def record(self, rows: Admitted, predictions: Floats) -> Floats:
        """The second half of `take`, for a caller that ran `monitor.learn` on another thread."""
        values, times, dates, own_times, line = rows
        if dates:
            if own_times and self.timestamps.timed_from is None:
                self._begin_times(_TIME.unpack_from(dates)[0])
            if line:
                self.order.watched(len(values), line)
                self._report_troubles(line.now)
            self.monitor.queue(values, times)
            self.timestamps.advance(self.count, dates, own_times)
            self.count += len(values)
            tail = self.tail
            tail.times += dates
            tail.values += values.data
            tail.predictions += predictions.data
        return predictions

    def note(self, alarms: list[Alarm]) -> None:
        """Take what `monitor.alarms` gave."""
        self._alarms += (alarm for alarm in alarms if alarm.key not in self._false_gaps)

    def settle_clock(self, now: float) -> None:
        """End the alarm of a clock whose times are in order again."""
        if self._clock and self.count >= (end := (self.order.intake.troubled or 0) + SETTLED_CLOCK):
            self._alarms.append(self._clock.ended(max(end, self._clock.index), time=now))
            self._clock = None

    def observe(self, windows: Sequence[Window], readings: Sequence[WindowVerdict | None]) -> None:
        """Take the readings of all channels' next windows."""
        assert self.monitor.windows
        for window, reading in zip(windows, readings, strict=True):
            judgement = self.monitor.windows.observe(window, reading)
            self._judgements.append(judgement)
            self._alarms += judgement.alarms

    def add_channels(self, names: tuple[str, ...]) -> None:
        """Raises ValueError, and changes nothing, if the names do not fit."""
        intake, named = self.order.intake, len(self.options.channels or ())
        self.monitor.add_channels(names)
        self._take_options(
            self.options.model_copy(update={"channels": self.monitor.setup.channels})
        )
        intake.widenings = (*intake.widenings, (self.count, named))

    def replace(self, options: SessionOptions, monitor: Monitor, snapshot: Snapshot) -> None:
        """Carry on with what `monitor.changed` made."""
        self.note(self.monitor.alarms())
        self.cuts += options.inputs != self.options.inputs
        self.monitor = monitor
        self._take_options(options)
        self.note(monitor.alarms())
        self.keep(snapshot)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.monitor.count, self.monitor.snapshot())

    def keep(self, snapshot: Snapshot) -> None:
        self._snapshot, self.snapshot_at = snapshot, snapshot.at
        self.order.intake.widenings = ()

    def review(self) -> None:
        """Bring `report`, the predictor's as JSON, up to date."""
        if self.reported != self.monitor.count:
            self.report, self.reported = report_of(self.monitor), self.monitor.count

    def checkpoint(self, key: int) -> Checkpoint:
        windows, order = self.monitor.windows, self.order
        order.changed = False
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
            timed_from=self.timestamps.timed_from,
            pace=copy(self.pace),
            producer=self.producer,
            producer_from=self.producer_from,
            intake=copy(order.intake),
            ahead=b"" if order.ahead is None else order.ahead.pack(),
            behind=b"" if order.behind is None else order.behind.pack(),
            late=order.late.copy(),
            wake=0.0 if self.has_backfill else order.deadline(self.monitor.predictor.clock.step),
        )

    def confirm(self, checkpoint: Checkpoint) -> None:
        """Let go of what is now on disk; what came later stays."""
        del self._judgements[: len(checkpoint.judgements)]
        del self._alarms[: len(checkpoint.alarms)]
        del self.order.late[: len(checkpoint.late)]
        if self._snapshot is checkpoint.snapshot:
            self._snapshot = None
        if checkpoint.folds:
            self.tail.forget(checkpoint.tail.stop)

    def _take_options(self, options: SessionOptions) -> None:
        had, self.options, self.reported, self._range = self.options, options, -1, None
        if had.columns != options.columns or had.inputs != options.inputs:
            self.columns, log = options.columns, self.tail.log()
            self.tail = Tail(log.start, Shape.of(options))
            self.tail.add(log.arranged(had, options))
            self.order.rearrange(lambda values: arranged(values, had.columns, options.columns))

    def _take_range(self, values: Floats) -> None:
        if len(values) >= LEAST_ROWS:
            self._range, self._ranged = Range.of(values, self.options), self.count

    def _begin_times(self, first: float) -> None:
        """The first own time may be before the arrival that dated the last row."""
        if self.timestamps.last is not None and first <= self.timestamps.last:
            self.order.intake.restarted = self.count

    def _report_troubles(self, now: float) -> None:
        """One alarm stands for all the troubles until the clock has settled."""
        for row, text in self.order.troubles:
            self.cuts += 1
            self._false_gaps += (f"silent:{row}",)  # a clock that jumps ahead has missed no rows
            if self._clock is None:
                self._clock = Alarm.clock_trouble(self.options.watched, row, text, now)
                self._alarms.append(self._clock)
        self.order.troubles.clear()

"""A predictor and its detectors: rows in, predictions and alarms out.

It has no I/O and reads no clock, and its answers do not depend on how rows are cut into calls.
So a rare snapshot and the rows after it restore one exactly.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from phasewatch.alarms.alarm import DRIFT_KINDS, INCIDENT_KINDS, Alarm
from phasewatch.kernels.cache import source_digest
from phasewatch.monitor.options import Setup
from phasewatch.monitor.progress import Progress
from phasewatch.monitor.watch import Rows, Watch
from phasewatch.monitor.windows import Windows
from phasewatch.prediction.predictor import Predictor
from phasewatch.sections import Section, format_of, pack, unpack
from phasewatch.signals.names import ChannelKind
from phasewatch.signals.samples import Floats

_MAGIC, _FORMAT = b"PWMONITR", 1
_BREAK = 2**20  # rows left out between a reference and the recording, so that nothing spans them


class Past(NamedTuple):
    """The latest rows of a log."""

    start: int
    values: Floats
    """Rows by columns."""
    rows: Floats
    """What was answered: rows by channels by 4."""
    times: Floats | None
    """The times that the monitor was given, with NaN for a row that had none."""

    @property
    def stop(self) -> int:
        return self.start + len(self.values)

    def between(self, start: int, stop: int) -> "Past":
        part = slice(max(0, start - self.start), max(0, stop - self.start))
        times = None if self.times is None else self.times[part]
        return Past(max(start, self.start), self.values[part], self.rows[part], times)

    def runs(self) -> Iterator[tuple[Floats, Floats | None]]:
        """The rows as `take` wants them: all with times, or all without."""
        times = np.full(len(self.values), np.nan) if self.times is None else self.times
        edges = np.flatnonzero(np.diff(np.isnan(times))) + 1
        for start, stop in pairwise([0, *edges, len(times)] if len(times) else []):
            own = np.array(times[start:stop])
            yield np.array(self.values[start:stop], order="C"), None if np.isnan(own[0]) else own

    def arranged(self, before: Setup, after: Setup) -> "Past":
        """The values in the columns of another setup. A new column has none."""
        known = np.column_stack([self.values, np.full(len(self.values), np.nan)])
        places = {name: place for place, name in enumerate(before.columns)}
        return self._replace(values=known[:, [places.get(name, -1) for name in after.columns]])

    def watched(self) -> Rows:
        values, rows = np.array(self.values, order="C"), np.array(self.rows, order="C")
        return Rows(values, rows, None if self.times is None else np.array(self.times))


class Monitor:
    def __init__(self, setup: Setup, predictor: Predictor | None = None) -> None:
        """With a predictor it is for `restore`, which adds the watch and the windows."""
        self.setup = setup
        self.count = 0
        self.predictor = predictor or _new_predictor(setup)
        self.predictor.override(_given_kinds(setup))
        self.windows: Windows | None = None
        self.watch: Watch | None = None
        self._unwatched: list[Rows] = []
        self._alarms: list[Alarm] = []
        self._drifts: list[Alarm] = []  # open, while there are no windows to hold them
        self._past: Past | None = None  # what it was restored from, until `resume` or a row
        if options := setup.monitor:
            self.predictor.clock.zone = options.zone or self.predictor.clock.zone
        if options and not predictor:
            self.windows, self.watch = Windows(options, setup, Progress(), 0), Watch(setup)

    @property
    def open(self) -> list[Alarm]:
        """The alarms that have not ended, those of drift included."""
        self._catch_up()
        series = self.windows.progress.channels.values() if self.windows else ()
        drifts = [one.alarm for one in series if one.alarm] + self._drifts
        return (self.watch.open if self.watch else []) + drifts

    def take(self, values: Floats, times: Floats | None = None) -> Floats:
        """Learn rows in the form that `as_rows` gives, and return rows by channels by 4.

        The arrays are kept until `alarms` is called. A time that steps back counts as one step.
        """
        rows = self.learn(values, times)
        self.queue(values, times)
        return rows

    def learn(self, values: Floats, times: Floats | None) -> Floats:
        """The first half of `take`, which may run on one thread while another uses `windows`."""
        skipped = None if times is None else self.predictor.clock.advance(times, strict=False)
        rows = self.predictor.take(values, skipped, times)
        self.count, self._past = self.count + len(values), None
        if self.watch and len(values):
            self._unwatched.append(Rows(values, rows, times, skipped))
        return rows

    def queue(self, values: Floats, times: Floats | None) -> None:
        """The second half: hold the rows for their windows."""
        if self.windows and len(values):
            self.windows.extend(self._judged(values), times)

    def alarms(self) -> list[Alarm]:
        """Those that opened, changed or ended since the last call, but for what `windows` gives.

        The detectors run here and not in `take`, so that no reply waits for them.
        """
        self._catch_up()
        alarms, self._alarms = self._alarms, []
        return alarms

    def prime(self, healthy: Floats) -> None:
        """Before any row: take another recording of the same columns as the reference."""
        assert self.watch and not self.count
        self.watch.prime(Rows(healthy, self.predictor.take(healthy), None))
        self.predictor.take(np.full((1, healthy.shape[1]), np.nan), np.array([_BREAK]))

    def add_channels(self, names: tuple[str, ...]) -> None:
        """Add channels after the present ones. Raises ValueError if the names do not fit."""
        setup = type(self.setup)(**{**dict(self.setup), "channels": self.setup.watched + names})
        self._catch_up()
        self.predictor.add_channels(names)
        self.predictor.override(_given_kinds(setup))
        if self.watch:
            self.watch.add_channels(setup)
        if self.windows:
            self.windows.add_channels(names)
        self.setup = setup

    def changed(self, setup: Setup, past: Past) -> Self:
        """A monitor with another setup, at this one's place and with its open alarms.

        `past` has this monitor's columns and ends at `count`. A new model or new columns are learnt
        from it, and so is a new reference, which it must hold. New windows start at `count`.
        The new monitor's `alarms` are those that the change has accepted or brought back.
        """
        before, after, alarms = self.setup.monitor, setup.monitor, self.open
        same = self.windows and before and after and before.cuts_like(after)
        progress = self.windows.progress.model_copy(deep=True) if self.windows else None
        if progress and not (same and setup.kinds == self.setup.kinds):
            progress = progress.restarted(self.count)
        for name in set(progress.channels) - set(setup.watched) if progress else ():
            assert progress
            del progress.channels[name]
        sections = unpack(_MAGIC, _FORMAT, self.snapshot())
        rearranged = (setup.watched, setup.inputs) != (self.setup.watched, self.setup.inputs)
        if rearranged or (setup.model, setup.kinds) != (self.setup.model, self.setup.kinds):
            predictor, past = self._taught(setup, past.arranged(self.setup, setup))
            sections["predictor"] = Section(1, predictor.to_bytes())
        referred = after and after.reference and after.reference != (before and before.reference)
        if referred:
            _check_reference(setup, past)
        if rearranged or referred or setup.kinds != self.setup.kinds:
            sections = {name: sections[name] for name in ("count", "predictor")}
        monitor = self.restore(setup, pack(_MAGIC, _FORMAT, sections), progress, past)
        monitor.resume(alarms, self.setup)
        return monitor

    def primed(self, values: Floats, times: Floats | None, past: Past) -> Self:
        """A monitor at this one's place that has also learnt older rows, before those of `past`."""
        known = np.full(len(past.values), np.nan) if past.times is None else past.times
        older = np.full(len(values), np.nan) if times is None else times
        longer = np.concatenate([values, past.values]), past.rows, np.concatenate([older, known])
        predictor, whole = self._taught(self.setup, Past(past.start - len(values), *longer))
        sections = unpack(_MAGIC, _FORMAT, self.snapshot())
        sections["predictor"] = Section(1, predictor.to_bytes())
        progress = self.windows.progress.model_copy(deep=True) if self.windows else None
        monitor = self.restore(self.setup, pack(_MAGIC, _FORMAT, sections), progress, past)
        if monitor.watch and monitor.watch.reference[0] > self.count:
            monitor.watch.relearn(self.count, whole.watched(), monitor.watch.open)
        monitor.resume(self.open)
        return monitor

    def resume(self, alarms: Sequence[Alarm], before: Setup | None = None) -> bool:
        """After `restore`: carry on with the alarms that are known to be open.

        Others that the replay has found are news only after a change from the setup `before`.
        Otherwise an earlier release saw nothing in those rows. Returns whether it has learnt anew.
        """
        assert self._past is not None
        known = {alarm.key: alarm for alarm in alarms if alarm.kind in INCIDENT_KINDS}
        held = self.watch.open if self.watch else []
        found = [alarm for alarm in held if alarm.key not in known]
        lost = len(held) - len(found) < len(known)
        if relearns := lost or bool(found and not before):
            taken = {name for alarm in known.values() for name in alarm.channels}
            found = [alarm for alarm in found if before and taken.isdisjoint(alarm.channels)]
            self.watch = self.watch or Watch(self.setup)
            self.watch.relearn(self.count, self._past.watched(), [*known.values(), *found])
        self._alarms += found
        if self.watch and before:
            self._alarms += self.watch.settle(before)
        self._resume_drifts([alarm for alarm in alarms if alarm.kind in DRIFT_KINDS])
        self._past = None
        return relearns

    def snapshot(self) -> bytes:
        """The predictor and the watch. `windows.progress` is stored apart, and more often."""
        self._catch_up()
        sections = self.watch.to_sections() if self.watch else {}
        sections["source"] = Section(1, _source())
        sections["count"] = Section(1, self.count.to_bytes(8, "little"))
        sections["predictor"] = Section(1, self.predictor.to_bytes())
        return pack(_MAGIC, _FORMAT, sections)

    @classmethod
    def restore(
        cls, setup: Setup, snapshot: bytes | None, progress: Progress | None, past: Past
    ) -> Self:
        """The monitor as it was after the last row of `past`, with no alarm left to report.

        `snapshot` may also be a saved predictor, and `past` must reach back to it. With none,
        everything is learnt from `past`. With no `progress`, windows start after `past`. Raises
        ValueError if the snapshot is damaged or does not fit.
        """
        predictor, at, sections = _read(setup, snapshot, past)
        monitor = cls(setup, predictor)
        monitor.count, earlier = at, past.between(past.start, at)
        if at:
            monitor.watch = Watch.from_sections(setup, sections, at, earlier.watched())
        elif setup.monitor:
            monitor.watch = Watch(setup)
        for values, times in past.between(at, past.stop).runs():
            monitor.learn(values, times)
        monitor.alarms()
        if options := setup.monitor:
            if not monitor.watch:
                monitor.watch = Watch(setup)
                monitor.watch.relearn(past.stop, past.watched())
            starts = [series.start for series in progress.channels.values()] if progress else []
            first = max(past.start, min([*starts, past.stop]))
            monitor.windows = Windows(options, setup, progress or Progress(), first)
            for values, times in past.between(first, past.stop).runs():
                monitor.queue(values, times)
        monitor._past = past
        return monitor

    def _taught(self, setup: Setup, past: Past) -> tuple[Predictor, Past]:
        """A new predictor that has learnt the past, and the past with its answers."""
        pupil = type(self)(setup.model_copy(update={"monitor": None}))
        rows = [pupil.take(values, times) for values, times in past.runs()]
        pupil.predictor.clock = self.predictor.clock
        answers = np.concatenate([np.empty((0, len(setup.watched), 4)), *rows])
        return pupil.predictor, past._replace(rows=answers)

    def _resume_drifts(self, alarms: list[Alarm]) -> None:
        """Accept those that are called normal, and reopen one that no longer is."""
        normal = {one.key for one in self.setup.feedback if one.label == "normal"}
        channels = self.windows.progress.channels if self.windows else {}
        for name, own in channels.items():
            if own.accepted and own.accepted.key not in normal and name not in self.setup.retired:
                alarms.append(own.accepted)
                self._alarms.append(own.accepted)
                own.accepted = None
        for alarm in alarms:
            name = alarm.channels[0]
            watched = name in self.setup.watched and name not in self.setup.retired
            if over := alarm.key in normal or not watched:
                self._alarms.append(alarm.ended(self.count, "accepted"))
            if name in channels:
                channels[name].alarm = None if over else alarm
                channels[name].accepted = alarm if alarm.key in normal else None
            elif not over:
                self._drifts.append(alarm)

    def _judged(self, values: Floats) -> Floats:
        """What the windows take: no inputs, and no samples of retired channels."""
        setup = self.setup
        if setup.retired:
            retired = [name in setup.retired for name in setup.columns]
            values = np.where(retired, np.nan, values)
        return np.ascontiguousarray(values[:, : -len(setup.inputs)]) if setup.inputs else values

    def _catch_up(self) -> None:
        unwatched = self._unwatched.copy()  # `learn` may be adding to it on another thread
        del self._unwatched[: len(unwatched)]
        if not self.watch:
            return
        for _, group in groupby(unwatched, lambda taken: taken.times is None):
            first, *rest = group
            if rest:
                parts = zip(first, *rest, strict=True)
                first = Rows._make(None if p[0] is None else np.concatenate(p) for p in parts)
            self._alarms += self.watch.take(first)
        if not self.setup.monitor and not self.watch.open:
            self.watch = None


def _check_reference(setup: Setup, past: Past) -> None:
    """Raise ValueError unless the reference can be learnt from `past` and the rows to come."""
    assert setup.monitor
    reference = setup.monitor.reference
    start = reference[0] if isinstance(reference, tuple) else 0
    by_time = not isinstance(start, int) or (isinstance(reference, str) and not setup.rate)
    if by_time and past.times is None and past.stop:
        raise ValueError("its rows have no times, so give the reference in rows")
    if not isinstance(start, int) and past.times is not None and past.start:
        is_held = past.times[0] <= setup.monitor.reference_times(0)[0]
    else:
        is_held = not isinstance(start, int) or start >= past.start
    if not is_held:
        raise ValueError(f"a reference must begin at row {past.start:,} or later")


def is_current(snapshot: bytes) -> bool:
    """Whether it is whole and was written by this very code, so that it needs no earlier rows."""
    try:
        return unpack(_MAGIC, _FORMAT, snapshot).get("source") == Section(1, _source())
    except ValueError:
        return False


@cache
def _source() -> bytes:
    return source_digest(Path(__file__))


def split_snapshot(snapshot: bytes) -> tuple[bytes, bytes]:
    """The predictor, as `Predictor.save` writes it, and the rest."""
    sections = unpack(_MAGIC, _FORMAT, snapshot)
    return bytes(sections.pop("predictor").data), pack(_MAGIC, _FORMAT, sections)


def joined_snapshot(predictor: bytes, rest: bytes) -> bytes:
    sections = unpack(_MAGIC, _FORMAT, rest) | {"predictor": Section(1, predictor)}
    return pack(_MAGIC, _FORMAT, sections)


def _new_predictor(setup: Setup) -> Predictor:
    columns = setup.model_dump(include={"channels", "inputs", "rate"})
    return Predictor(**columns, **setup.model.model_dump())


def _given_kinds(setup: Setup) -> dict[str, ChannelKind]:
    """A setup may also give the kinds of channels that are yet to come."""
    return {name: kind for name, kind in setup.kinds.items() if name in setup.watched}


def _read(
    setup: Setup, snapshot: bytes | None, past: Past
) -> tuple[Predictor, int, dict[str, Section]]:
    """A snapshot's predictor, the count at which it was taken, and all its sections."""
    if snapshot is None:
        return _new_predictor(setup), past.start, {}
    if format_of(_MAGIC, snapshot) is None:
        at, sections = Predictor.from_bytes(snapshot).count, {"predictor": Section(1, snapshot)}
    else:
        sections = unpack(_MAGIC, _FORMAT, snapshot)
        if not {"count", "predictor"} <= set(sections):
            raise ValueError("its snapshot holds no predictor")
        at = int.from_bytes(sections["count"].data, "little")
    if not past.start <= at <= past.stop:
        raise ValueError(f"its log does not reach its snapshot at row {at}")
    earlier = past.between(past.start, at).values
    predictor = Predictor.from_bytes(sections["predictor"].data, earlier)
    if (predictor.options, predictor.columns.columns) != (setup.model, setup.columns):
        raise ValueError("its predictor belongs to another session")
    return predictor, at, sections

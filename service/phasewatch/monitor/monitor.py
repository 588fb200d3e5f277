"""A predictor and its detectors: rows in, predictions and alarms out.

It has no I/O and reads no clock, and its answers do not depend on how rows are cut into calls.
So a rare snapshot and the rows after it restore one exactly.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.legacy_detectors import Detectors
from phasewatch.monitor.options import Setup
from phasewatch.monitor.progress import Progress
from phasewatch.monitor.windows import Windows
from phasewatch.prediction.predictor import Predictor
from phasewatch.sections import Section, format_of, pack, unpack
from phasewatch.signals.samples import Counts, Floats

_MAGIC, _FORMAT = b"PWMONITR", 1
_DETECTORS = "detectors/"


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


class _Taken(NamedTuple):
    values: Floats
    rows: Floats
    times: Floats | None
    skipped: Counts | None


class Monitor:
    def __init__(self, setup: Setup, predictor: Predictor | None = None) -> None:
        self.setup = setup
        self.count = 0
        self.predictor = predictor or _new_predictor(setup)
        self.windows: Windows | None = None
        self._detectors: Detectors | None = None
        self._unwatched: list[_Taken] = []
        self._alarms: list[Alarm] = []
        if options := setup.monitor:
            self.windows = Windows(options, setup, Progress(), 0)
            self._detectors = Detectors(setup.watched, options.sensitivity)

    @property
    def open(self) -> list[Alarm]:
        """The alarms that have not ended, those of drift included."""
        self._watch()
        series = self.windows.progress.channels.values() if self.windows else ()
        drifts = [one.alarm for one in series if one.alarm]
        return (self._detectors.open if self._detectors else []) + drifts

    def take(self, values: Floats, times: Floats | None = None) -> Floats:
        """Learn rows in the form that `as_rows` gives, and return rows by channels by 4.

        The arrays are kept until `alarms` is called. Raises OutOfOrder, with nothing learnt.
        """
        rows = self.learn(values, times)
        self.queue(values, times)
        return rows

    def learn(self, values: Floats, times: Floats | None) -> Floats:
        """The first half of `take`, which may run on one thread while another uses `windows`."""
        skipped = None if times is None else self.predictor.clock.advance(times)
        rows = self.predictor.take(values, skipped)
        self.count += len(values)
        if self._detectors and len(values):
            self._unwatched.append(_Taken(self._watched(values), rows, times, skipped))
        return rows

    def queue(self, values: Floats, times: Floats | None) -> None:
        """The second half: hold the rows for their windows."""
        if self.windows and len(values):
            self.windows.extend(self._watched(values), times)

    def alarms(self) -> list[Alarm]:
        """Those that opened or ended since the last call, but for drift, which `windows` gives.

        The detectors run here and not in `take`, so that no reply waits for them.
        """
        self._watch()
        alarms, self._alarms = self._alarms, []
        return alarms

    def add_channels(self, names: tuple[str, ...]) -> None:
        """Add channels after the present ones. Raises ValueError if the names do not fit."""
        setup = type(self.setup)(**{**dict(self.setup), "channels": self.setup.watched + names})
        self._watch()
        self.predictor.add_channels(names)
        if self._detectors and self.windows:
            self._detectors.add_channels(names)
            self.windows.add_channels(names)
        self.setup = setup

    def changed(self, setup: Setup, past: Past) -> Self:
        """A monitor with another model or other options, at this one's place.

        A new model learns from `past`, which ends at `count`, and the detectors then learn its
        errors anew. New windows start at `count`. Alarms that `open` no longer lists are over.
        """
        before, after = self.setup.monitor, setup.monitor
        same = self.windows and before and after and before.cuts_like(after)
        progress = self.windows.progress.model_copy(deep=True) if self.windows and same else None
        if setup.model == self.setup.model:
            return self.restore(setup, self.snapshot(), progress, past)
        pupil = type(self)(setup.model_copy(update={"monitor": None}))
        rows = [pupil.take(values, times) for values, times in past.runs()]
        pupil.count, pupil.predictor.clock = self.count, self.predictor.clock
        past = past._replace(rows=np.concatenate([past.rows[:0], *rows]))
        return self.restore(setup, pupil.snapshot(), progress, past)

    def snapshot(self) -> bytes:
        """The predictor and the detectors. `windows.progress` is stored apart, and more often."""
        self._watch()
        detectors = self._detectors.to_sections() if self._detectors else {}
        sections = {_DETECTORS + name: section for name, section in detectors.items()}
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
        monitor = cls(setup.model_copy(update={"monitor": None}), predictor)
        monitor.setup, monitor.count = setup, at
        if options := setup.monitor:
            earlier = past.between(past.start, at)
            seen = monitor._watched(earlier.values), earlier.rows, earlier.times
            monitor._detectors = Detectors.from_sections(
                setup.watched, options.sensitivity, sections, at, seen
            )
            starts = [series.start for series in progress.channels.values()] if progress else []
            first = max(past.start, min([*starts, past.stop]))
            monitor.windows = Windows(options, setup, progress or Progress(), first)
            for values, times in past.between(first, past.stop).runs():
                monitor.windows.extend(monitor._watched(values), times)
        for values, times in past.between(at, past.stop).runs():
            monitor.learn(values, times)
        monitor.alarms()
        return monitor

    def _watched(self, values: Floats) -> Floats:
        inputs = len(self.setup.inputs)
        return np.ascontiguousarray(values[:, :-inputs]) if inputs else values

    def _watch(self) -> None:
        if not self._detectors:
            return
        unwatched = self._unwatched.copy()  # `learn` may be adding to it on another thread
        del self._unwatched[: len(unwatched)]
        for _, group in groupby(unwatched, lambda taken: taken.times is None):
            first, *rest = group
            if rest:
                parts = zip(first, *rest, strict=True)
                first = _Taken._make(None if p[0] is None else np.concatenate(p) for p in parts)
            self._alarms += self._detectors.take(*first)


def split_snapshot(snapshot: bytes) -> tuple[bytes, bytes]:
    """The predictor, as `Predictor.save` writes it, and the rest."""
    sections = unpack(_MAGIC, _FORMAT, snapshot)
    return bytes(sections.pop("predictor").data), pack(_MAGIC, _FORMAT, sections)


def joined_snapshot(predictor: bytes, rest: bytes) -> bytes:
    sections = unpack(_MAGIC, _FORMAT, rest) | {"predictor": Section(1, predictor)}
    return pack(_MAGIC, _FORMAT, sections)


def _new_predictor(setup: Setup) -> Predictor:
    columns: dict[str, Any] = {
        "channels": setup.channels,
        "inputs": setup.inputs,
        "rate": setup.rate,
    }
    return Predictor(**columns, **setup.model.model_dump())


def _read(
    setup: Setup, snapshot: bytes | None, past: Past
) -> tuple[Predictor, int, dict[str, Section]]:
    """A snapshot's predictor, the count at which it was taken, and its detectors' sections."""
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
    predictor = Predictor.from_bytes(bytes(sections["predictor"].data), earlier)
    if (predictor.options, predictor.columns.columns) != (setup.model, setup.columns):
        raise ValueError("its predictor belongs to another session")
    ours = {n.removeprefix(_DETECTORS): s for n, s in sections.items() if n.startswith(_DETECTORS)}
    return predictor, at, ours

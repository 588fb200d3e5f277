"""The online predictor that users hold."""

import sys
from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import pairwise
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self, overload

import numpy as np

from phasewatch.forecasting.forecaster import MAX_STEPS as MAX_STEPS
from phasewatch.forecasting.forecaster import Forecaster
from phasewatch.forecasting.readings import as_readings
from phasewatch.forecasting.result import Forecast
from phasewatch.kernels.compiling import Counts, Floats
from phasewatch.prediction import members, storage
from phasewatch.prediction.companions import panel
from phasewatch.prediction.ensemble import Ensemble, Jumps, Report, layout_of, report
from phasewatch.prediction.models.contract import address_of
from phasewatch.prediction.options import MODELS
from phasewatch.prediction.predictions import Predictions
from phasewatch.refusal import checked, plainly
from phasewatch.sections import Section
from phasewatch.signals.clock import Clock
from phasewatch.signals.durations import as_text
from phasewatch.signals.kinds import Kinds
from phasewatch.signals.names import ONLY_CHANNEL, ChannelKind, Columns, positions
from phasewatch.signals.samples import as_rows, as_samples
from phasewatch.signals.table import as_table

_LARGEST = sys.float_info.max
_BLOCK = 2**15  # samples at a time, which bounds the memory that their kinds take
_LEAST_CONTEXT = 100  # samples drawn before a forecast; twice its length if that is more
_MOST_RELEARNT = 20_000  # rows; the members gain little from more


class Predictor:
    """Learns a signal sample by sample, in any units, and predicts its next value.

    `kind` is "auto", "linear", "prnn" or "grbf", and the keywords are that kind's options. With
    `channels` it takes rows of those and then of the `inputs`, and predicts each channel with the
    help of the other columns. NaN is a missing sample. Counters, angles and other kinds of channel
    are recognised, unless `kinds` gives them by name. The same samples give the same numbers
    however they are cut into calls. Use a predictor from one thread at a time.
    """

    @plainly("kind", "kinds")
    def __init__(
        self,
        kind: str = "auto",
        *,
        channels: Sequence[str] | None = None,
        inputs: Sequence[str] | None = None,
        rate: float | None = None,
        kinds: Mapping[str, ChannelKind] | None = None,
        **options: Any,
    ) -> None:
        if kind not in MODELS:
            raise ValueError(f"unknown kind of model {kind!r}; choose from {', '.join(MODELS)}")
        self.options = MODELS[kind](**options)
        self.columns = Columns.model_validate(
            {"channels": channels, "inputs": () if inputs is None else inputs, "rate": rate}
        )
        self.clock = Clock(rate)
        self._time: float | None = None  # of the last row taken, which the clock may be ahead of
        self._count, self._jumps, size = 0, Jumps(), len(self.columns.watched)
        self._ensemble = Ensemble(layout_of(self.options), size, len(self.columns.inputs))
        self._forecaster = Forecaster(size, self.options.coverage)
        self._kinds = Kinds(size)
        self.override(kinds or {})
        self._sample, self._row = np.empty((1, 1)), np.empty((1, 1, 4))

    @property
    def count(self) -> int:
        """The rows taken so far, missing ones included."""
        return self._count

    @property
    def nbytes(self) -> int:
        """The size of everything learnt."""
        return self._ensemble.nbytes + self._forecaster.nbytes + self._kinds.nbytes

    @property
    def kinds(self) -> dict[str, ChannelKind]:
        """Each channel's kind, as given or as recognised so far."""
        return dict(zip(self.columns.watched, self._kinds.current(), strict=True))

    def override(self, kinds: Mapping[str, ChannelKind]) -> None:
        """Take these channels to be of these kinds from the next row on, and recognise the rest."""
        self._kinds.override(kinds, self.columns.watched)

    def update(self, value: Any) -> Any:
        """Learn one sample and return the prediction of the next.

        With named channels, learn one row and return an array of predictions, one a channel.
        A mapping or a pandas series with names is matched by name.
        """
        if self.columns.channels:
            rows = as_rows([_in_order(value, self.columns.columns)], len(self.columns.columns))
            if len(rows) != 1:
                raise ValueError("update takes one row; give several to run")
            self.clock.coast(1)
            return self.take(rows)[0, :, 0]
        if not (isinstance(value, (float, int)) and abs(value) <= _LARGEST):
            if np.ndim(value):
                raise ValueError("update takes one sample; give several to run")
            (value,) = as_samples([value])
        self._sample[0, 0] = value
        self._take(self._sample, None, self._row)
        self._time = None
        self.clock.coast(1)
        return self._row.item(0)

    def run(self, values: Any, times: Any = None) -> Predictions:
        """Learn the rows in order. Bad input raises ValueError, and none of it is learnt.

        `values` is a sequence, an array of rows, a data frame or MNE's `Raw`. Named columns are
        matched by name. `times` overrule a frame's own, and a jump in them counts as missing rows.
        """
        channels = self.columns.channels
        table = as_table(values, channels and self.columns.columns, times=times)
        if not channels and table.values.shape[1] != 1:
            raise ValueError(
                f"samples must be one sequence of numbers, not shape {table.values.shape}; "
                "for several, name them with Predictor(channels=...)"
            )
        if table.rate and self.clock.step is None and self.clock.last is None:
            self.clock = Clock(table.rate, self.clock.zone)
        skipped, times = table.advance(self.clock), table.clock() if table.dated else table.times
        start, rows = self._count, self.take(table.values, skipped, times)
        return Predictions(table, rows if channels else rows[:, 0], start)

    def take(
        self, values: Floats, skipped: Counts | None = None, times: Floats | None = None
    ) -> Floats:
        """`run` on rows that the clock has passed: rows by columns in, rows by channels by 4 out.

        `values` is as `as_rows` gives it, and `skipped` as `clock.advance` does. With `times`,
        cycles follow the clock's zone.
        """
        size, width = values.shape
        if width != self._ensemble.width:
            raise ValueError(f"rows must have {self._ensemble.width} columns, not {width}")
        rows = np.empty((size, len(self._ensemble.memory), 4))
        block = max(1, _BLOCK // width)
        changes = self._clock_changes(times, skipped) if size else {}
        if size <= block and not changes:
            self._take(values, skipped, rows)
            return rows
        for start, stop in pairwise(sorted({*range(0, size, block), *changes, size})):
            if start in changes:
                self._forecaster.change_clock(changes[start], self.clock.step)
            part = slice(start, stop)
            self._take(values[part], None if skipped is None else skipped[part], rows[part])
        return rows

    def _clock_changes(self, times: Floats | None, skipped: Counts | None) -> dict[int, float]:
        """The rows before which the wall clock was changed, and by how many seconds."""
        if times is None:
            self._time = None
            return {}
        last, self._time = times.item(0) if self._time is None else self._time, times.item(-1)
        if (changes := self.clock.changes(last, times, skipped)) is None:
            return {}
        steps = np.diff(changes, prepend=0)
        return {row: steps[row] for row in np.flatnonzero(steps).tolist()}

    def _take(self, values: Floats, skipped: Counts | None, rows: Floats) -> None:
        encoded = self._kinds.encode(values, skipped)
        if encoded is None:
            self._learn(values, skipped, rows)
            return
        for part, restarted in encoded.runs("afresh"):
            for channel in restarted:
                self._ensemble.restart(channel)
                self._forecaster.restart(channel)
            self._learn(
                encoded.values[part], None if skipped is None else skipped[part], rows[part]
            )
        self._kinds.decode(encoded, rows)

    def _learn(self, values: Floats, skipped: Counts | None, rows: Floats) -> None:
        if skipped is None or not np.count_nonzero(skipped):
            self._ensemble.take(values, rows)
        else:
            for part, filled, real in self._jumps.fill(self._count, values, skipped):
                answers = np.empty((len(filled), *rows.shape[1:]))
                self._ensemble.take(filled, answers)
                rows[part] = answers[real]
        self._forecaster.take(values, rows, skipped)
        self._count += len(values)

    @plainly()
    def add_channels(self, names: Sequence[str]) -> None:
        """Predict these channels too, from the next row on. They come after the present ones."""
        if isinstance(names, str):
            raise ValueError(f"names must be a list, such as [{names!r}]")
        channels = (*self.columns.watched, *names)
        self.columns = Columns.model_validate(self.columns.model_dump() | {"channels": channels})
        self._ensemble = self._ensemble.widened(len(names))
        self._forecaster.add_channels(len(names))
        self._kinds.add_channels(len(names))

    @overload
    def forecast(
        self, steps: int | str | timedelta, interval: Literal[False] = False
    ) -> Floats: ...
    @overload
    def forecast(self, steps: int | str | timedelta, interval: Literal[True]) -> Forecast: ...
    def forecast(self, steps: int | str | timedelta, interval: bool = False) -> Any:
        """Predict the next `steps` rows, or a duration such as "10s". Nothing is learnt.

        Returns their values, or with `interval` a `Forecast` that has bounds and times too.
        """
        clock, channels = self.clock, self.columns.channels
        count = checked(int, clock.rows(as_text(steps)), "steps")
        if not 1 <= count <= MAX_STEPS:
            raise ValueError(f"steps must be from 1 to {MAX_STEPS:,}, not {count:,}")
        shown = slice(None) if channels else 0
        times, changes = clock.following(count), None
        if times is not None and clock.last is not None:
            changes = clock.changes(clock.last, times)
        lines = self._forecaster.forecast(count, self._ensemble.rollout, clock.step, changes)
        plain = self._kinds.are_analog()
        past = self._forecaster.latest(
            max(_LEAST_CONTEXT, 2 * count) if interval or not plain else 0
        )
        if not plain:
            lines, past = as_readings(self._kinds, lines, past)
        (values, lower, upper), past = lines[..., shown], past[:, shown]
        if not interval:
            return values
        return Forecast(values, lower, upper, times, channels, past, clock.zone)

    def report(self) -> Report:
        """The gains over the last 2,000 samples or so, and the members' weights and restarts."""
        return report(self._ensemble, self.columns, self._kinds.current())

    def to_bytes(self) -> bytes:
        """The options and everything learnt, in a versioned format that holds no code."""
        heading = storage.Heading(
            options=self.options,
            columns=self.columns,
            count=self._count,
            jumps=self._jumps,
            time=self._time,
            members=list(self._ensemble.layout.members),
        )
        clock = {"clock": Section(Clock.VERSION, self.clock.to_bytes())}
        parts = self._forecaster.to_sections() | self._kinds.to_sections()
        return storage.encode(heading, self._ensemble, clock | parts)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview, past: Floats | None = None) -> Self:
        """A predictor that carries on exactly where the saved one was.

        A part that has changed since an earlier release saved it learns again, from the samples
        that the state holds, or from `past` (the rows up to its count) if that is longer. Raises
        ValueError if `data` is damaged, or from a later release.
        """
        storage.format_of(data)
        try:
            heading, saved = storage.decode(data)
            predictor = cls(**dict(heading.options), **dict(heading.columns))
            predictor._ensemble = storage.fitting(predictor._ensemble, heading, saved)
            if not predictor._restore(heading, saved):
                predictor = predictor._relearnt(heading, saved, past)
        except ValueError as error:
            raise ValueError(f"the saved predictor is damaged: {error}") from None
        return predictor

    def _relearnt(
        self, heading: storage.Heading, saved: Mapping[str, Section], past: Floats | None
    ) -> Self:
        """A new predictor that has learnt the latest rows, and then taken up what is unchanged."""
        rows = storage.held_rows(self._ensemble, saved, self._forecaster.latest(_MOST_RELEARNT))
        pupil = type(self)(**dict(self.options), **dict(self.columns))
        if past is not None and np.isfinite(past).sum() >= np.isfinite(rows).sum():
            rows = self._kinds.as_learnt(as_rows(past[-_MOST_RELEARNT:], self._ensemble.width))
        ensemble = pupil._ensemble = storage.fitting(pupil._ensemble, heading, saved)
        ensemble.channels["signal"]["unit"] = storage.units(ensemble, saved)
        if ensemble.panel and self._ensemble.panel:
            ensemble.panel.imitate(self._ensemble.panel, ensemble.channels["drivers"])
        rows = np.array(rows[-_MOST_RELEARNT:], order="C")
        pupil._learn(rows, None, np.empty((len(rows), len(ensemble.memory), 4)))
        pupil._restore(heading, saved)
        if "uncertainty" in saved:
            pupil._forecaster.adopt_uncertainty(bytes(saved["uncertainty"].data))
        return pupil

    def _restore(self, heading: storage.Heading, saved: Mapping[str, Section]) -> bool:
        self._count, self._jumps, self._time = heading.count, heading.jumps, heading.time
        if "clock" in saved and saved["clock"].version == Clock.VERSION:
            self.clock = Clock.from_bytes(bytes(saved["clock"].data))
        self._kinds.restore(saved)  # without them, the models have learnt the readings as they came
        return storage.restore(self._ensemble, heading, saved) & self._forecaster.restore(saved)

    def save(self, path: str | PathLike[str]) -> None:
        """Write `to_bytes` to a file. An earlier file there survives if the write fails."""
        target = Path(path).resolve()
        with TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(self.to_bytes())
            draft.replace(target)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a file that `save` wrote."""
        with Path(path).open("rb") as file:
            return cls.from_bytes(file.read(storage.LARGEST + 1))

    def __reduce__(self) -> tuple[Any, ...]:
        # Copying the attributes one by one would part views from the memory that they view.
        return self.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        changed = self.options.model_dump(exclude_defaults=True)
        options = "".join(f", {name}={value!r}" for name, value in changed.items())
        return f"<Predictor({self.options.kind!r}{options}) after {self.count:,} samples>"


def _in_order(row: Any, columns: Sequence[str]) -> Any:
    names = list(row.keys()) if hasattr(row, "keys") else []
    if not any(isinstance(name, str) for name in names):
        return row
    return [row[names[place]] for place in positions(columns, names)]


def warm_up(everything: bool = True) -> None:
    """Compile the kernels or load them from the cache: all, or those of `auto` on one channel."""
    predictor, steps = Predictor(), np.arange(800)
    predictor.run(np.sin(steps * np.pi / 12) + np.sin(steps**2) / 10)  # a cycle in noise
    if not everything:
        return
    for model in members.ALONE.values():
        address_of(model)
    predictor.update(None)
    predictor._forecaster.change_clock(3600.0, 3600.0)
    predictor.forecast(2)
    Predictor("linear", lags=1).run(np.sin(np.arange(10_000) ** 2))  # old enough for its outline
    counter = Predictor(kinds={ONLY_CHANNEL: "counter"})
    counter.run(steps[:4])
    counter.forecast(1)
    Predictor("linear", channels=("a", "b")).update((0.0, 0.0))
    panel.warm_up()

"""The online predictor that users hold."""

import sys
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self, overload

import numpy as np

from phasewatch.prediction import engine, ledger, storage
from phasewatch.prediction.forecasting.forecaster import MAX_STEPS as MAX_STEPS
from phasewatch.prediction.forecasting.forecaster import Forecaster
from phasewatch.prediction.forecasting.result import Forecast, forecast
from phasewatch.prediction.layout import Layout, record_at
from phasewatch.prediction.options import MODELS
from phasewatch.prediction.predictions import Predictions
from phasewatch.prediction.report import ChannelReport, MemberReport, Report, combined
from phasewatch.signals.clock import Clock
from phasewatch.signals.names import Columns
from phasewatch.signals.samples import Counts, Floats, as_samples
from phasewatch.signals.table import as_table

_LARGEST = sys.float_info.max
_NO_JUMPS = np.zeros(0, np.int64)


class Predictor:
    """Learns a signal sample by sample, in any units, and predicts its next value.

    `kind` is "auto", "linear", "prnn" or "grbf", and the keywords are that kind's options. NaN is
    a missing sample. The same samples give the same numbers however they are cut into calls. Use
    a predictor from one thread at a time; separate predictors run in parallel.
    """

    def __init__(
        self,
        kind: str = "auto",
        *,
        channels: Sequence[str] | None = None,
        inputs: Sequence[str] | None = None,
        rate: float | None = None,
        **options: Any,
    ) -> None:
        if kind not in MODELS:
            raise ValueError(f"unknown kind of model {kind!r}; choose from {', '.join(MODELS)}")
        self.options = MODELS[kind](**options)
        self.columns = Columns.model_validate(
            {"channels": channels, "inputs": () if inputs is None else inputs, "rate": rate}
        )
        self.clock = Clock(rate)
        self._layout = Layout(self.options)
        self._hold(self._layout.allocate(len(self.columns.watched)))
        self._forecaster = Forecaster(len(self.columns.watched), self.options.coverage)
        self._sample, self._row = np.empty((1, 1)), np.empty((1, 1, 4))

    def _hold(self, memory: Floats) -> None:
        self._memory, self._state = memory, record_at(memory[0], engine.ENGINE)

    @property
    def count(self) -> int:
        """The rows taken so far, missing ones included."""
        return int(self._state["count"])

    @property
    def nbytes(self) -> int:
        """The size of everything learnt."""
        return self._memory.nbytes + self._forecaster.nbytes

    def update(self, value: Any) -> Any:
        """Learn one sample, or one row of named columns, and return the prediction of the next."""
        if self.columns.channels:
            return self.run([value]).next[0]
        if not (isinstance(value, (float, int)) and abs(value) <= _LARGEST):
            (value,) = as_samples([value])
        self._sample[0, 0] = value
        engine.run(self._layout.plans, self._memory, self._sample, _NO_JUMPS, self._row)
        self._forecaster.take(self._sample, self._row, None, self.clock)
        return self._row.item(0)

    def run(self, values: Any, times: Any = None) -> Predictions:
        """Learn the rows in order. Bad input raises ValueError, and none of it is learnt."""
        named = self.columns.channels is not None
        table = as_table(values, self.columns.columns if named else None, times=times)
        if not named and table.values.shape[1] != 1:
            raise ValueError(f"samples must be one sequence of numbers, not {table.values.shape}")
        skipped = None if table.times is None else self.clock.advance(table.times)
        rows = self.take(table.values, skipped)
        if named:
            return Predictions(table.values[:, : rows.shape[1]], rows)
        return Predictions(table.values[:, 0], rows[:, 0])

    def take(self, values: Floats, skipped: Counts | None = None) -> Floats:
        """`run` with no checks and no clock: rows by columns in, rows by channels by 4 out.

        `values` is as `as_rows` gives it, and `skipped` as `clock.advance` does.
        """
        rows = self._take(self._memory, values, skipped)
        self._forecaster.take(values, rows, skipped, self.clock)
        return rows

    def run_unchecked(self, samples: Floats) -> Floats:
        """`take` for one channel, in one dimension."""
        return self.take(samples[:, None])[:, 0]

    def add_channels(self, names: Sequence[str]) -> None:
        """Predict these channels too, from the next row on. They come after the present ones."""
        channels = (*self.columns.watched, *names)
        self.columns = Columns.model_validate(self.columns.model_dump() | {"channels": channels})
        memory = self._layout.allocate(len(channels))
        memory[: len(self._memory)] = self._memory
        self._hold(memory)
        self._forecaster.add_channels(len(names))

    @overload
    def forecast(self, steps: int | str, interval: Literal[False] = False) -> Floats: ...
    @overload
    def forecast(self, steps: int | str, interval: Literal[True]) -> Forecast: ...
    def forecast(self, steps: int | str, interval: bool = False) -> Any:
        """Predict the next `steps` rows, or a duration such as "10s". Nothing is learnt.

        Returns their values, or with `interval` a `Forecast` that has bounds and times too.
        """
        return forecast(self._forecaster, steps, interval, self._rollout, self.columns, self.clock)

    def _rollout(self, steps: int) -> Floats:
        """The models' next `steps` rows, each from the predictions before it."""
        gap = np.full((steps - 1, len(self.columns.columns)), np.nan)
        later = self._take(self._memory.copy(), gap, None)[:, :, 0]
        first = [record_at(channel, engine.ENGINE)["next"] for channel in self._memory]
        return np.vstack([first, later])

    def report(self) -> Report:
        """The gains over the last 2,000 samples or so, and the members' weights and restarts."""
        return combined(list(map(self._report, self.columns.watched, self._memory)))

    def _report(self, channel: str, memory: Floats) -> ChannelReport:
        state = record_at(memory, engine.ENGINE)
        gains = ledger.gains(state["ledger"])
        names = self._layout.members
        weights = state["mixer"]["weights"][: len(names)].tolist()
        restarts = state["restarts"][: len(names)].tolist()
        if not any(weights):  # no sample yet
            weights = [1 / len(names)] * len(names)
        members = [
            MemberReport(name=name, gain=gains[i], weight=weights[i], restarts=restarts[i])
            for i, name in enumerate(names)
        ]
        return ChannelReport(
            name=channel,
            gain=gains[ledger.MIX],
            baseline_gain=gains[ledger.BASELINE],
            restarts=sum(restarts),
            members=members,
        )

    def to_bytes(self) -> bytes:
        """The options and everything learnt, in a versioned format that holds no code."""
        others = self._forecaster.to_sections()
        return storage.encode(self.options, self.columns, self.clock, self._memory, others)

    @classmethod
    def from_bytes(cls, data: bytes, past: Floats | None = None) -> Self:
        """A predictor that carries on exactly where the saved one was.

        Raises ValueError if `data` is damaged, inconsistent or in another format.
        """
        options, columns, clock, memory, parts = storage.decode(data)
        predictor = cls(**options.model_dump(), **columns.model_dump())
        predictor._memory[:] = memory
        predictor.clock = clock
        if not predictor._forecaster.restore(parts):
            predictor._forecaster.adopt_uncertainty(predictor._state["uncertainty"].tobytes())
        return predictor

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
        # Copying the attributes one by one would part `_state` from the memory that it views.
        return self.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        changed = self.options.model_dump(exclude_defaults=True)
        options = "".join(f", {name}={value!r}" for name, value in changed.items())
        return f"<Predictor({self.options.kind!r}{options}) after {self.count:,} samples>"

    def _take(self, memory: Floats, values: Floats, skipped: Counts | None) -> Floats:
        rows = np.empty((len(values), len(memory), 4))
        jumps = _NO_JUMPS if skipped is None else skipped
        engine.run(self._layout.plans, memory, values, jumps, rows)
        return rows


def warm_up() -> None:
    """Compile the kernels or load them from the cache. One loop serves every kind and option."""
    predictor, steps = Predictor("linear"), np.arange(600)
    predictor.run(np.sin(steps * np.pi / 12) + np.sin(steps**2) / 10)  # a cycle in noise
    predictor.update(None)
    predictor.forecast(2)

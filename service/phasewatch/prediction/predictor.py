"""The online predictor that users hold."""

import operator
import sys
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from phasewatch.prediction import engine, ledger, storage
from phasewatch.prediction.gate import LONGEST_GAP
from phasewatch.prediction.layout import Layout, record_at
from phasewatch.prediction.options import MODELS
from phasewatch.prediction.predictions import Predictions
from phasewatch.prediction.report import MemberReport, Report
from phasewatch.signals.samples import Floats, as_samples

MAX_STEPS = LONGEST_GAP
"""The longest forecast. A forecast is a gap, and the models stand still in a longer one."""

_LARGEST = sys.float_info.max


class Predictor:
    """Learns a signal sample by sample, in any units, and predicts its next value.

    `kind` is "auto", "linear", "prnn" or "grbf", and the keywords are that kind's options. NaN is
    a missing sample. The same samples give the same numbers however they are cut into calls. Use
    a predictor from one thread at a time; separate predictors run in parallel.
    """

    def __init__(self, kind: str = "auto", **options: Any) -> None:
        if kind not in MODELS:
            raise ValueError(f"unknown kind of model {kind!r}; choose from {', '.join(MODELS)}")
        self.options = MODELS[kind](**options)
        self._layout = Layout(self.options)
        self._memory = self._layout.allocate()
        self._state = record_at(self._memory, engine.ENGINE)
        self._sample, self._row = np.empty(1), np.empty((1, 4))

    @property
    def count(self) -> int:
        """The samples taken so far, missing ones included."""
        return int(self._state["count"])

    def update(self, value: float | None) -> float:
        """Learn one sample and return the prediction of the next."""
        if not (isinstance(value, (float, int)) and abs(value) <= _LARGEST):
            (value,) = as_samples([value])  # type: ignore[arg-type]
        self._sample[0] = value
        engine.run(self._layout.plans, self._memory, self.options.coverage, self._sample, self._row)
        return self._row.item(0)

    def run(self, values: ArrayLike) -> Predictions:
        """Learn the samples in order. Bad input raises ValueError, and none of it is learnt."""
        samples = as_samples(values)
        return Predictions(samples, self.run_unchecked(samples))

    def run_unchecked(self, samples: Floats) -> Floats:
        """The rows of `run`, for an array that already has the form that `as_samples` gives."""
        return self._take(self._memory, samples)

    def forecast(self, steps: int) -> Floats:
        """Predict the next `steps` samples, each from the predictions before it.

        The predictor is left as it was.
        """
        if not 1 <= operator.index(steps) <= MAX_STEPS:
            raise ValueError(f"steps must be from 1 to {MAX_STEPS:,}, not {steps}")
        later = self._take(self._memory.copy(), np.full(steps - 1, np.nan))[:, 0]
        return np.append(self._state["next"], later)

    def report(self) -> Report:
        """The gains over the last 2,000 samples or so, and the members' weights and restarts."""
        gains = ledger.gains(self._state["ledger"])
        names = self._layout.members
        weights = self._state["mixer"]["weights"][: len(names)].tolist()
        restarts = self._state["restarts"][: len(names)].tolist()
        if not any(weights):  # no sample yet
            weights = [1 / len(names)] * len(names)
        members = [
            MemberReport(name=name, gain=gains[i], weight=weights[i], restarts=restarts[i])
            for i, name in enumerate(names)
        ]
        return Report(
            gain=gains[ledger.MIX],
            baseline_gain=gains[ledger.BASELINE],
            restarts=sum(restarts),
            members=members,
        )

    def to_bytes(self) -> bytes:
        """The options and everything learnt, in a versioned format that holds no code."""
        return storage.encode(self.options, self._memory)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """A predictor that carries on exactly where the saved one was.

        Raises ValueError if `data` is damaged, inconsistent or in another format.
        """
        options, memory = storage.decode(data)
        predictor = cls(**options.model_dump())
        predictor._memory[:] = memory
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

    def _take(self, memory: Floats, samples: Floats) -> Floats:
        rows = np.empty((samples.size, 4))
        engine.run(self._layout.plans, memory, self.options.coverage, samples, rows)
        return rows


def warm_up() -> None:
    """Compile the kernels or load them from the cache. One loop serves every kind and option."""
    Predictor("linear").update(0.0)

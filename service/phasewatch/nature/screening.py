"""Decides which windows of a signal are worth a test, from a sketch that costs a thirtieth of one.

A sketch is the test's statistics with no conditioning and no surrogates. Artefacts enter into it,
so it is no verdict, but a window whose nature has changed seldom keeps its sketch. Windows that are
like those before are tested ever more rarely, which still finds a change that a sketch cannot see.
"""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from phasewatch.nature.autoregression import fit
from phasewatch.nature.conditioning.distortion import peakedness
from phasewatch.nature.conditioning.stationarity import detrended
from phasewatch.nature.options import MIN_WINDOW
from phasewatch.nature.results import Embedding
from phasewatch.nature.statistic import MEMBERS, measure
from phasewatch.nature.window import MAX_MEMORY, half_life, rescale
from phasewatch.signals.samples import Floats

LONGEST_REST = 32  # windows between two tests of a steady signal
PATIENCE = 3  # a steady signal is tested again at this many times its age
LASTING = 5  # odd windows in a row, which are then the usual ones
_LEAST_STEP, _DEVIATIONS = 0.03, 2.7  # by both of which a figure of an odd sketch is off
_NOISE, _PRIOR_WINDOWS = 0.02, 2  # the deviation expected of a figure, and what that is worth
_FARTHEST = 100.0  # typical distances from the median, so that one absurd sample blinds nothing

_Figure = Annotated[float, Field(ge=0, le=1)]
Sketch = tuple[_Figure, _Figure, _Figure, _Figure]
"""How well the past tells the sign of a forecast's errors, and their size; its gain; peakedness."""


def sketch(samples: Floats) -> Sketch | None:
    """A window that is short, flat or mostly missing has none."""
    known = samples[~np.isnan(samples)]
    if known.size < max(MIN_WINDOW, samples.size / 2) or known.min() == known.max():
        return None
    series = detrended(rescale(known).clip(-_FARTHEST, _FARTHEST))
    model, memory = fit(series), half_life(series, min(MAX_MEMORY, series.size // 32))
    values, errors = (row[None].astype(np.float32) for row in (series[model.order :], model.errors))
    views = (Embedding(dimension=m, delay=d) for m, d in ((1, 1), (2, 1), (3, memory)))
    table = np.array([measure(values, errors, model, view)[0] for view in views])
    degrees = np.sqrt((table[:, :MEMBERS] / np.maximum(table[:, MEMBERS:], 1)).max(axis=0))
    gain = math.log10((series.std() + 1e-300) / (model.deviation + 1e-300)) / 4  # 1 is 80 dB
    return _as_sketch(np.array([*degrees, gain, peakedness(series)]))


def _as_sketch(figures: Floats) -> Sketch:
    sign, size, gain, peaks = (min(x, 1.0) if x > 0 else 0.0 for x in figures.tolist())
    return sign, size, gain, peaks


class Screen(BaseModel):
    """What a channel's sketches have been like. It knows no verdict, so tests can run behind it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    size: tuple[int, int] = Field((0, 1), description="The windows' length and decimation")
    usual: Sketch = (0, 0, 0, 0)
    age: int = Field(0, ge=0, description="The windows that have been like it")
    variances: Sketch = (_NOISE**2,) * 4
    weight: int = Field(_PRIOR_WINDOWS, ge=1, description="Of the variances, in windows")
    last: Sketch | None = None
    odd: tuple[Sketch, ...] = Field((), max_length=LASTING, description="The latest, in a row")
    rested: int = Field(0, ge=0, description="Windows since the last that was to be tested")

    def after(self, sketch: Sketch | None) -> Self:
        """With one more window, which needs no test on its account if it has `rested`."""
        if sketch is None:
            return self.model_copy(update={"last": None, "rested": 0})
        if self.age and self._is_odd(sketch):
            odd = (*self.odd, sketch)
            if len(odd) < LASTING:
                return self.model_copy(update={"odd": odd, "last": None, "rested": 0})
            return self.model_copy(update={"age": 0})._learnt(odd[1:], 0)
        rested = self.rested + 1
        due = rested >= LONGEST_REST or self.age + 1 >= PATIENCE * (self.age + 1 - rested)
        return self._learnt((*self.odd, sketch), 0 if due or self.last is None else rested)

    def _is_odd(self, sketch: Sketch) -> bool:
        """Alone, or together with the window before."""
        away = np.subtract(sketch, self.usual)
        both = (away + np.subtract(self.last or self.usual, self.usual)) / 2
        for offsets, share in (away, 1), (both, 1 / 2):
            noise = np.sqrt(np.multiply(self.variances, share + 1 / self.age))
            if (np.abs(offsets) > np.maximum(_DEVIATIONS * noise, _LEAST_STEP)).any():
                return True
        return False

    def _learnt(self, sketches: tuple[Sketch, ...], rested: int) -> Self:
        """Odd windows that did not last count too, so a restless signal needs a larger step."""
        usual, variances = np.array(self.usual), np.array(self.variances)
        age, weight = self.age, self.weight
        for each in sketches:
            away, age = np.array(each) - usual, age + 1
            usual = usual + away / age
            if age > 1:
                weight = min(weight + 1, LONGEST_REST)
                variances += (away**2 * (1 - 1 / age) - variances) / weight
        known = {"usual": _as_sketch(usual), "variances": _as_sketch(variances), "last": each}
        return self.model_copy(
            update=known | {"age": age, "weight": weight, "odd": (), "rested": rested}
        )

"""The default test: several views of a conditioned window, and one rank p-value for them all."""

import math
import threading
from typing import NamedTuple, Self

import numpy as np
from scipy import fft

from phasewatch.nature.autoregression import Autoregression, fit, order_for
from phasewatch.nature.conditioning.steps import NOISE_FLOOR
from phasewatch.nature.conditioning.tones import Tones
from phasewatch.nature.options import AnalysisOptions
from phasewatch.nature.results import Embedding
from phasewatch.nature.statistic import MEMBERS, measure
from phasewatch.nature.surrogates.fourier import Singles, batches, recoloured
from phasewatch.nature.window import Inconclusive
from phasewatch.signals.samples import Floats

MAX_MEMORY = 24
MIN_VECTORS = 10
RESAMPLES = 24
RESAMPLED_BLOCKS = 16
# A slow signal's blocks are not independent, so its degree varies up to this much more than theirs.
MAX_SLOWNESS = 1.5
# Conditioning is never exact, and a long window would make any leftover significant. So the window
# gives up a little of its statistic, and a little of the variance that it explains. A caller that
# expects leftovers has it give up more, as it grows beyond the length at which they begin to show.
DISCOUNT = 0.95
NEGLIGIBLE_SHARE = 0.0003
LEFTOVERS_SHOW = 1000  # samples


class Ranking(NamedTuple):
    """The outcome of the test, and the view and the statistic that stood out most."""

    p_value: float
    nonlinearity: float
    error: float
    """The standard error of `nonlinearity`."""
    chance: float
    memory: int
    view: Embedding
    statistic: int


def rank(
    stretches: list[Tones],
    options: AnalysisOptions,
    generator: np.random.Generator,
    cancel: threading.Event | None,
    leftover: float = 0.0,
) -> Ranking:
    """Rank the window's most unusual statistic among each surrogate's most unusual one."""
    memory = _memory(stretches)
    views, stretches = _fitting(_views(memory, options), stretches)
    sizes = [stretch.rest.size for stretch in stretches]
    fitted = [_Fitted.of(stretch) for stretch in stretches]
    table = _mean([f.measure(views, options.surrogates, generator, cancel) for f in fitted], sizes)
    statistics, members = table[..., :MEMBERS], table[..., MEMBERS:]
    shares = _explained_shares(statistics, members)
    degrees = np.sqrt(np.clip(shares.sum(axis=2).max(axis=0), 0, 1))
    strongest = views[shares[:, 0].sum(axis=1).argmax()]
    again = _mean([f.measure_resampled(strongest, generator) for f in fitted], sizes)
    spread = np.sqrt(again[:, :MEMBERS].sum(axis=1) / np.maximum(again[:, MEMBERS], 1)).std(ddof=1)
    negligible = NEGLIGIBLE_SHARE + leftover * max(0, 1 - LEFTOVERS_SHOW / sum(sizes))
    statistics[:, 0] = DISCOUNT * statistics[:, 0] - negligible * members[:, 0]
    # Standardised over all the series alike, so that under the null the window is not special.
    logs = np.log(np.maximum(statistics, 0.01))
    scores = (logs - logs.mean(axis=1, keepdims=True)) / (logs.std(axis=1, keepdims=True) + 1e-9)
    peaks = scores.max(axis=(0, 2))
    # Of the statistics that would give a verdict alone, report the one that explains the most.
    enough = min(peaks[0], np.quantile(peaks[1:], 0.95))
    best = np.where(scores[:, 0] >= enough, shares[:, 0], -np.inf).argmax()
    view, statistic = divmod(int(best), MEMBERS)
    return Ranking(
        p_value=float(np.mean(peaks >= peaks[0])),
        nonlinearity=float(degrees[0]),
        error=float(spread)
        * min(MAX_SLOWNESS, math.hypot(1, 1.5 * memory / math.sqrt(sum(sizes)))),
        chance=float(np.sqrt(np.square(degrees[1:]).mean())),
        memory=memory,
        view=views[view],
        statistic=statistic,
    )


def _mean(tables: list[Floats], weights: list[int]) -> Floats:
    return tables[0] if len(tables) == 1 else np.average(tables, weights=weights, axis=0)


def _explained_shares(statistics: Floats, members: Floats) -> Floats:
    """The share of variance that sets explain, beyond what surrogates commonly reach.

    That is a squared t statistic over the size of its set; its root is a correlation ratio.
    """
    common = statistics[:, 1:].mean(1, keepdims=True) + statistics[:, 1:].std(1, keepdims=True)
    shares: Floats = (statistics - common) / np.maximum(members[:, :1], 1)
    return shares


def _memory(stretches: list[Tones]) -> int:
    """The lag at which the autocorrelation falls to a half, within what the stretches can hold."""
    series = stretches[0].waves + stretches[0].rest
    longest = min(MAX_MEMORY, series.size // 32, stretches[-1].rest.size // 12)
    power = np.square(series).sum()
    longest = max(1, longest)
    lags = range(2, longest)
    return next((k for k in lags if (series[k:] * series[:-k]).sum() < power / 2), longest)


def _views(memory: int, options: AnalysisOptions) -> list[Embedding]:
    """The last sample alone, the paper's embedding, and three that follow the signal's memory.

    Over a few samples an oversampled signal is a straight line, whatever its nature.
    """
    half = (memory + 1) // 2
    shapes = [(1, 1, 1), (2, 1, 1), (3, memory, 1), (3, half, half), (3, 2 * memory, memory)]
    fixed = dict.fromkeys((options.dimension or m, options.delay or d, h) for m, d, h in shapes)
    return [Embedding(dimension=m, delay=d, horizon=h) for m, d, h in fixed]


def _fitting(views: list[Embedding], stretches: list[Tones]) -> tuple[list[Embedding], list[Tones]]:
    """The views that fit in the longest stretch, and the stretches that hold all of those."""

    def fits(view: Embedding, stretch: Tones) -> bool:
        reach = (view.dimension - 1) * view.delay + view.horizon
        return _tested_size(stretch) >= reach + MIN_VECTORS

    views = [view for view in views if fits(view, stretches[0])]
    if not views:
        raise Inconclusive("no steady stretch is long enough for this dimension and delay")
    return views, [s for s in stretches if all(fits(view, s) for view in views)]


def _tested_size(stretch: Tones) -> int:
    """The samples that have a forecast, less a few if the FFT likes that better."""
    return int(fft.prev_fast_len(stretch.rest.size - order_for(stretch.rest.size)))


class _Fitted(NamedTuple):
    """A stretch with its linear model. The rows are single ones, as `measure` takes them."""

    model: Autoregression
    waves: Singles
    series: Singles
    errors: Singles

    @classmethod
    def of(cls, stretch: Tones) -> Self:
        model, size = fit(stretch.rest), _tested_size(stretch)
        model = model._replace(errors=model.errors[-size:])
        rows = stretch.waves, stretch.rest, model.errors
        waves, rest, errors = (row[None, -size:].astype(np.float32) for row in rows)
        if stretch.rest.std() < 2 * NOISE_FLOOR:
            errors[:] = (
                0  # a clean tone or ramp leaves only our own noise, which may fail by chance
            )
        return cls(model, waves, waves + rest, errors)

    def measure(
        self,
        views: list[Embedding],
        surrogates: int,
        generator: np.random.Generator,
        cancel: threading.Event | None,
    ) -> Floats:
        """Measurements by view, then by series (the stretch itself first), then by kind."""
        found = [[measure(self.series, self.errors, self.model, view) for view in views]]
        for count in batches(surrogates, self.errors.size, cancel):
            rest, errors = recoloured(self.model, count, generator)
            rest += self.waves
            found.append([measure(rest, errors, self.model, view) for view in views])
        return np.concatenate(found, axis=1)

    def measure_resampled(self, view: Embedding, generator: np.random.Generator) -> Floats:
        """Measurements of rows that are pieced together from blocks of the stretch.

        This is Künsch's block bootstrap (Ann. Statist. 17, 1989). A block is several times as long
        as a delay vector, so that few vectors span a joint.
        """
        size, reach = self.errors.size, (view.dimension - 1) * view.delay + view.horizon
        length = min(max(size // RESAMPLED_BLOCKS, 3 * reach), size // 3)
        starts = generator.integers(size - length + 1, size=(RESAMPLES, -(-size // length), 1))
        chosen = (starts + np.arange(length)).reshape(RESAMPLES, -1)[:, :size]
        return measure(self.series.take(chosen), self.errors.take(chosen), self.model, view)

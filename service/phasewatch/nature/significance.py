"""The default test: several views of a conditioned window, and one rank p-value for them all."""

import threading
from typing import NamedTuple

import numpy as np
from scipy import fft

from phasewatch.nature.autoregression import fit, order_for
from phasewatch.nature.conditioning.steps import NOISE_FLOOR
from phasewatch.nature.conditioning.tones import Tones
from phasewatch.nature.options import AnalysisOptions
from phasewatch.nature.results import Embedding
from phasewatch.nature.statistic import MEMBERS, measure
from phasewatch.nature.surrogates.fourier import batches, recoloured
from phasewatch.nature.window import Inconclusive
from phasewatch.signals.samples import Floats

MAX_MEMORY = 24
MIN_VECTORS = 16
# Conditioning is never exact, and a long window would make any leftover significant. So the window
# gives up a little of its statistic, and a little of the variance that it explains.
DISCOUNT = 0.95
NEGLIGIBLE_SHARE = 0.0003


class Ranking(NamedTuple):
    """The outcome of the test, and the view and the statistic that stood out most."""

    p_value: float
    nonlinearity: float
    chance: float
    memory: int
    view: Embedding
    statistic: int


def rank(
    stretches: list[Tones],
    options: AnalysisOptions,
    generator: np.random.Generator,
    cancel: threading.Event | None,
) -> Ranking:
    """Rank the window's most unusual statistic among each surrogate's most unusual one."""
    memory = _memory(stretches)
    views, stretches = _fitting(_views(memory, options), stretches)
    surrogates = options.surrogates
    table = np.average(
        [_measure_stretch(stretch, views, surrogates, generator, cancel) for stretch in stretches],
        weights=[stretch.rest.size for stretch in stretches],
        axis=0,
    )
    statistics, members = table[..., :MEMBERS], table[..., MEMBERS:]
    shares = _explained_shares(statistics, members)
    degrees = np.sqrt(np.clip(shares.sum(axis=2).max(axis=0), 0, 1))
    statistics[:, 0] = DISCOUNT * statistics[:, 0] - NEGLIGIBLE_SHARE * members[:, 0]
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
        chance=float(np.sqrt(np.square(degrees[1:]).mean())),
        memory=memory,
        view=views[view],
        statistic=statistic,
    )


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
    lags = range(2, longest)
    return next((k for k in lags if (series[k:] * series[:-k]).sum() < power / 2), longest)


def _views(memory: int, options: AnalysisOptions) -> list[Embedding]:
    """The paper's embedding, and three that are scaled to the signal's memory.

    Over a few samples an oversampled signal is a straight line, whatever its nature.
    """
    half = (memory + 1) // 2
    shapes = [(2, 1, 1), (3, memory, 1), (3, half, half), (3, 2 * memory, memory)]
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


def _measure_stretch(
    stretch: Tones,
    views: list[Embedding],
    surrogates: int,
    generator: np.random.Generator,
    cancel: threading.Event | None,
) -> Floats:
    """Measurements by view, then by series (the stretch itself first), then by kind."""
    model = fit(stretch.rest)
    size = _tested_size(stretch)
    model = model._replace(errors=model.errors[-size:])
    waves, rest, errors = (
        row[None, -size:].astype(np.float32) for row in (stretch.waves, stretch.rest, model.errors)
    )
    if stretch.rest.std() < 2 * NOISE_FLOOR:
        errors[:] = 0  # a clean tone or ramp leaves only our own noise, which could fail by chance
    found = [[measure(rest + waves, errors, model, view) for view in views]]
    for count in batches(surrogates, size, cancel):
        rest, errors = recoloured(model, count, generator)
        rest += waves
        found.append([measure(rest, errors, model, view) for view in views])
    return np.concatenate(found, axis=1)

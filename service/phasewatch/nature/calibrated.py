"""The default test: condition the window, then rank it among its surrogates.

The null hypothesis is composite: a linear signal, seen through some sensor, with something added
to it. So a window is nonlinear only if it stays so under each account of it that it shows signs of.
Each account is seen in several embeddings, with one rank p-value for them all.
"""

import math
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
from scipy import fft

from phasewatch.nature.autoregression import Autoregression, fit, order_for
from phasewatch.nature.conditioning.distortion import is_gently_bent, peakedness
from phasewatch.nature.conditioning.stationarity import Tones
from phasewatch.nature.conditioning.steps import NOISE_FLOOR, Conditioned, Plan, condition
from phasewatch.nature.curve import determinism, variances
from phasewatch.nature.fourier import batches, recoloured
from phasewatch.nature.options import AnalysisOptions, CurveOptions, Step
from phasewatch.nature.results import INTERVAL, Embedding, Figures, verdict_at
from phasewatch.nature.statistic import MEAN, MEMBERS, measure
from phasewatch.nature.window import (
    MAX_MEMORY,
    Finding,
    Inconclusive,
    Singles,
    check,
    half_life,
    rank_p_value,
    standardise,
)
from phasewatch.signals.samples import Counts, Floats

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

# The verdict does not rest on the curves, so they need only be smooth.
CURVE_REFERENCES = 64
CURVE_SAMPLES = 8192
CURVE_SURROGATES = 19

_ALWAYS: set[Step] = {"repeats", "stuck", "spikes", "changes", "rounding", "trend", "tones"}
_AS_MEASURED: set[Step] = _ALWAYS | {"distortion"}
_COARSE: set[Step] = _ALWAYS | {"distortion", "noise"}
_ADDED: set[Step] = {"outliers", "swells", "hum"}
_WITHOUT_ADDITIONS: set[Step] = _ALWAYS | _ADDED | {"noise"}
# Forecast errors, as a share of the deviation. Above the first, added noise would bury nothing.
# Below the second the signal came from equations, unless it was rounded or distorted.
ROUGH, PRISTINE = 0.4, 0.002
SHOCKS = 0.01  # a peakedness that Gaussian errors seldom reach
MARKED = 0.24  # nonlinearity
SHORT, SURE = 500, 0.01  # samples in which that is measured too roughly, and the p that stands in
BEYOND_ARTEFACTS = 0.5  # a nonlinearity that no artefact gives
LEFT_BY_ARTEFACTS = 0.006  # of the variance of a long window


class Ranking(NamedTuple):
    """The outcome of the test, and the view, statistic and stretch that stood out most."""

    p_value: float
    nonlinearity: float
    error: float
    """The standard error of `nonlinearity`."""
    chance: float
    memory: int
    view: Embedding
    statistic: int
    stretch: int


def rank(
    stretches: list[Tones],
    options: AnalysisOptions,
    generator: np.random.Generator,
    cancel: threading.Event | None,
    leftover: float = 0.0,
) -> Ranking:
    """Rank the window's most unusual statistic among each surrogate's most unusual one."""
    memory = _memory(stretches)
    views, stretches = _fitting(_views(memory, options), stretches)  # the longest, in order
    sizes = [stretch.rest.size for stretch in stretches]
    fitted = [_Fitted.of(stretch) for stretch in stretches]
    tables = [f.measure(views, options.surrogates, generator, cancel) for f in fitted]
    table = _mean(tables, sizes)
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
        p_value=rank_p_value(peaks),
        nonlinearity=float(degrees[0]),
        error=float(spread)
        * min(MAX_SLOWNESS, math.hypot(1, 1.5 * memory / math.sqrt(sum(sizes)))),
        chance=float(np.sqrt(np.square(degrees[1:]).mean())),
        memory=memory,
        view=views[view],
        statistic=statistic,
        stretch=int(np.argmax([each[view, 0, statistic] for each in tables])),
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
    """That of the longest stretch, within what the stretches can hold."""
    series = stretches[0].waves + stretches[0].rest
    longest = min(MAX_MEMORY, series.size // 32, stretches[-1].rest.size // 12)
    return half_life(series, max(1, longest))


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


def calibrated_test(
    samples: Floats, options: AnalysisOptions, cancel: threading.Event | None, places: Counts
) -> Finding:
    """`places` number the samples. Raises Inconclusive if too little of the window is usable."""
    check(samples)
    generator = np.random.default_rng(options.seed)

    def conditioned(steps: Collection[Step]) -> Conditioned:
        plan = Plan(set(steps) - set(options.skip or ()), options.conditioning is not None)
        return condition(samples, plan, generator, places)

    window = conditioned(_AS_MEASURED if options.conditioning is None else options.conditioning)
    ranking = rank(window.stretches, options, generator, cancel)
    most = ranking.nonlinearity + INTERVAL * ranking.error  # which another account cannot rule out
    doubtful = ranking.nonlinearity - INTERVAL * ranking.error < BEYOND_ARTEFACTS
    if options.conditioning is None and verdict_at(ranking.p_value) == "nonlinear" and doubtful:
        with suppress(Inconclusive):
            for other in _other_accounts(window, ranking, conditioned):
                again = rank(other.stretches, options, generator, cancel, LEFT_BY_ARTEFACTS)
                if verdict_at(again.p_value) == "linear":
                    window, ranking = other, again
                    break
    series = [stretch.waves + stretch.rest for stretch in window.stretches]
    curve = variances(excerpt(series[0]), CurveOptions(references=CURVE_REFERENCES), 1)
    figures = Figures(
        verdict=verdict_at(ranking.p_value),
        p_value=ranking.p_value,
        nonlinearity=ranking.nonlinearity,
        nonlinearity_lower=max(0, ranking.nonlinearity - INTERVAL * ranking.error),
        nonlinearity_upper=min(1, max(most, ranking.nonlinearity + INTERVAL * ranking.error)),
        chance=ranking.chance,
        determinism=determinism(curve),
        memory=ranking.memory,
        peakedness=window.peakedness,
    )
    plain = Embedding(dimension=options.dimension or 2, delay=options.delay or 1)
    view = ranking.view if figures.verdict == "nonlinear" else plain
    shown = ranking.stretch if figures.verdict == "nonlinear" else 0
    grounds = _grounds(ranking)
    return Finding(figures, grounds, view, window.notes, [*window.steps], series, shown=shown)


def _is_marked(ranking: Ranking, size: int) -> bool:
    """More nonlinear than a slight distortion makes a noise-free signal."""
    return ranking.nonlinearity > MARKED or (size < SHORT and ranking.p_value <= SURE)


def _other_accounts(
    window: Conditioned, ranking: Ranking, conditioned: Callable[[set[Step]], Conditioned]
) -> Iterator[Conditioned]:
    """The window without its finest structure, and without what seems to have been added to it."""
    longest = window.stretches[0]
    series = longest.waves + longest.rest
    roughness = fit(longest.rest).deviation / (series.std() + 1e-300)
    unrounded = "rounding" not in window.steps
    pristine = roughness < PRISTINE and unrounded and _is_marked(ranking, series.size)
    if roughness < ROUGH and "noise" in (coarse := conditioned(_COARSE)).steps:
        pristine = pristine and not (
            "distortion" in window.steps & coarse.steps or is_gently_bent(series)
        )
        if not pristine:
            yield coarse
    bare = conditioned(_WITHOUT_ADDITIONS - {"swells"} if pristine else _WITHOUT_ADDITIONS)
    # Skewed or heavy-tailed shocks pass for a distortion, and undoing that bends a linear signal.
    shocks = (
        "distortion" in window.steps and peakedness(fit(bare.stretches[0].rest).errors) > SHOCKS
    )
    if bare.steps & _ADDED or (shocks and not pristine):
        yield bare


def excerpt(series: Floats) -> Singles:
    """The end of a stretch, at a length that the FFT likes."""
    return standardise(series[-fft.prev_fast_len(min(series.size, CURVE_SAMPLES)) :])


def _grounds(ranking: Ranking) -> str:
    view = ranking.view
    if verdict_at(ranking.p_value) == "linear":
        return "recent samples tell nothing that a linear forecast does not already use"
    apart = f", {view.delay} apart," if view.delay > 1 else ""
    past = f"{view.dimension} recent samples{apart} tell"
    what = "which way" if ranking.statistic == MEAN else "how far"
    ahead = "of the next" if view.horizon == 1 else f"{view.horizon} samples ahead"
    subject = past if view.dimension > 1 else "the last sample tells"
    return f"{subject} {what} a linear forecast {ahead} will miss"

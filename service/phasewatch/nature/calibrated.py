"""The default test: condition the window, then rank it among its surrogates.

The null hypothesis is composite: a linear signal, seen through some sensor, with something added
to it. So a window is nonlinear only if it stays so under each account of it that it shows signs of.
"""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

import numpy as np
from scipy import fft

from phasewatch.nature.autoregression import fit
from phasewatch.nature.conditioning.distortion import is_gently_bent, peakedness
from phasewatch.nature.conditioning.steps import Conditioned, Plan, condition
from phasewatch.nature.curve import determinism, variances
from phasewatch.nature.options import STEPS, AnalysisOptions, CurveOptions, Step
from phasewatch.nature.results import INTERVAL, Embedding, Figures, verdict_at
from phasewatch.nature.significance import Ranking, rank
from phasewatch.nature.statistic import MEAN
from phasewatch.nature.surrogates.fourier import Singles
from phasewatch.nature.window import Inconclusive, Outcome, check, standardise
from phasewatch.signals.samples import Floats

# The verdict does not rest on the curves, so they need only be smooth.
CURVE_REFERENCES = 64
CURVE_SAMPLES = 8192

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


def calibrated_test(
    samples: Floats, options: AnalysisOptions, cancel: threading.Event | None, start: int
) -> Outcome:
    """Raises Inconclusive if too little of the window is usable."""
    check(samples)
    generator = np.random.default_rng(options.seed)
    places = start + (options.decimation or 1) * np.arange(samples.size)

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
    steps = [step for step in STEPS if step in window.steps]
    return Outcome(figures, _grounds(ranking), view, window.notes, steps, series)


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

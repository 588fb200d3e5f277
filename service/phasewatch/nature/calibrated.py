"""The default test: condition the window, then rank it among its surrogates."""

import threading

import numpy as np
from scipy import fft

from phasewatch.nature.conditioning.steps import condition
from phasewatch.nature.curve import determinism, variances
from phasewatch.nature.options import AnalysisOptions, CurveOptions
from phasewatch.nature.results import Embedding, Figures, verdict_at
from phasewatch.nature.significance import Ranking, rank
from phasewatch.nature.statistic import MEAN
from phasewatch.nature.surrogates.fourier import Singles
from phasewatch.nature.window import Outcome, check, standardise
from phasewatch.signals.samples import Floats

# The verdict does not rest on the curves, so they need only be smooth.
CURVE_REFERENCES = 64
CURVE_SAMPLES = 8192


def calibrated_test(
    samples: Floats, options: AnalysisOptions, cancel: threading.Event | None
) -> Outcome:
    """Raises Inconclusive if too little of the window is usable."""
    check(samples)
    generator = np.random.default_rng(options.seed)
    window = condition(samples, generator)
    ranking = rank(window.stretches, options, generator, cancel)
    series = [stretch.waves + stretch.rest for stretch in window.stretches]
    curve = variances(excerpt(series[0]), CurveOptions(references=CURVE_REFERENCES), 1)
    figures = Figures(
        verdict=verdict_at(ranking.p_value),
        p_value=ranking.p_value,
        nonlinearity=ranking.nonlinearity,
        chance=ranking.chance,
        determinism=determinism(curve),
        memory=ranking.memory,
        peakedness=window.peakedness,
    )
    plain = Embedding(dimension=options.dimension or 2, delay=options.delay or 1)
    view = ranking.view if figures.verdict == "nonlinear" else plain
    return Outcome(figures, _grounds(ranking), view, window.notes, [], series)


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

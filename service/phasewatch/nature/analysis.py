"""The verdict on one window."""

import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from phasewatch.nature.conditioning.steps import Conditioned, condition
from phasewatch.nature.curve import determinism, variances
from phasewatch.nature.options import MIN_WINDOW, AnalysisOptions, CurveOptions, SurrogateOptions
from phasewatch.nature.results import Embedding, Figures, Nature, verdict_at
from phasewatch.nature.significance import PAPER_VIEW, Finding, judge
from phasewatch.nature.statistic import MEAN
from phasewatch.nature.surrogates.fourier import Singles
from phasewatch.nature.textbook import compared, curve_table, textbook_test
from phasewatch.nature.window import Inconclusive, check, standardise
from phasewatch.signals.samples import Floats, as_samples

# The default verdict does not rest on the plotted curves, so they need only be smooth.
PLOT_SURROGATES = 19
PLOT_REFERENCES = 64
PLOT_SAMPLES = 8192


def analyze(values: ArrayLike, *, cancel: threading.Event | None = None, **options: Any) -> Nature:
    """Test whether a window could come from a linear process driven by Gaussian noise.

    `options` are the fields of `AnalysisOptions`. NaN is a missing sample. The same window and
    seed give the same answer. The work is done on the calling thread, mostly without the GIL, and
    ends soon with CancelledError once `cancel` is set.
    """
    return examine(as_samples(values), AnalysisOptions(**options), cancel=cancel)


def examine(
    samples: Floats,
    options: AnalysisOptions,
    view: Embedding | None = None,
    cancel: threading.Event | None = None,
) -> Nature:
    """`analyze`, with the curves drawn in `view` if one is given."""
    try:
        if options.textbook:
            return textbook_test(samples, options.textbook, options, cancel)
        window, finding, figures = _default_test(samples, options, cancel)
    except Inconclusive as cause:
        summary = f"Inconclusive: {cause}."
        return Nature(
            verdict="inconclusive", summary=summary, samples=samples.size, notes=[summary]
        )
    view = view or (finding.view if figures.verdict == "nonlinear" else PAPER_VIEW)
    shape = CurveOptions(dimension=view.dimension, delay=view.delay, references=PLOT_REFERENCES)
    few = SurrogateOptions(surrogates=PLOT_SURROGATES, seed=options.seed)
    return Nature(
        **dict(figures),
        summary=_explain(finding),
        samples=samples.size,
        embedding=view,
        curve=compared(curve_table(_excerpt(window), shape, view.horizon, few, cancel), shape),
        notes=window.notes,
    )


def assess(samples: Floats) -> Figures:
    """The figures of a default `analyze`, without the cost of its curves."""
    try:
        return _default_test(samples, SurrogateOptions(), None)[2]
    except Inconclusive:
        return Figures(verdict="inconclusive")


def warm_up() -> None:
    """Compile or load every kernel, so that no later call waits for Numba."""
    analyze(np.random.default_rng(0).standard_normal(MIN_WINDOW).round(), surrogates=19)


def _default_test(
    samples: Floats, options: SurrogateOptions, cancel: threading.Event | None
) -> tuple[Conditioned, Finding, Figures]:
    check(samples)
    generator = np.random.default_rng(options.seed)
    window = condition(samples, generator)
    finding = judge(window.stretches, options.surrogates, generator, cancel)
    curve = variances(_excerpt(window), CurveOptions(references=PLOT_REFERENCES), 1)
    figures = Figures(
        verdict=verdict_at(finding.p_value),
        p_value=finding.p_value,
        nonlinearity=finding.nonlinearity,
        chance=finding.chance,
        determinism=determinism(curve),
        memory=finding.memory,
        peakedness=window.peakedness,
    )
    return window, finding, figures


def _excerpt(window: Conditioned) -> Singles:
    """The end of the longest stretch, at a length that the FFT likes."""
    series = window.stretches[0].waves + window.stretches[0].rest
    return standardise(series[-fft.prev_fast_len(min(series.size, PLOT_SAMPLES)) :])


def _explain(finding: Finding) -> str:
    verdict, view = verdict_at(finding.p_value), finding.view
    opening = f"{verdict.capitalize()} (p = {finding.p_value:.2g}):"
    if verdict == "linear":
        return f"{opening} recent samples tell nothing that a linear forecast does not already use."
    past = f"{view.dimension} recent samples" + (f", {view.delay} apart," if view.delay > 1 else "")
    what = "which way" if finding.statistic == MEAN else "how far"
    ahead = "of the next" if view.horizon == 1 else f"{view.horizon} samples ahead"
    return f"{opening} {past} tell {what} a linear forecast {ahead} will miss."

"""The verdict on one window."""

import threading
from typing import Any

import numpy as np

from phasewatch.nature.calibrated import CURVE_REFERENCES, calibrated_test, excerpt
from phasewatch.nature.joint.verdict import joint_outcome, with_inputs
from phasewatch.nature.options import (
    MAX_WINDOW,
    MIN_WINDOW,
    STEPS,
    AnalysisOptions,
    SurrogateOptions,
)
from phasewatch.nature.reporting import VERSION, methods, statistic_name
from phasewatch.nature.results import ComparedCurve, Embedding, Figures, Nature
from phasewatch.nature.textbook import compared, curve_table, textbook_test
from phasewatch.nature.window import Inconclusive, Outcome, decimate
from phasewatch.signals.clock import on_grid
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import as_table, split_complex

TESTS = {"calibrated": calibrated_test, "textbook": textbook_test}
CURVE_SURROGATES = 19  # the calibrated verdict does not rest on the curves


def analyze(
    values: Any,
    *,
    inputs: Any = None,
    times: Any = None,
    rate: float | None = None,
    start: int = 0,
    cancel: threading.Event | None = None,
    **options: Any,
) -> Nature:
    """Test whether a window could come from a linear process driven by Gaussian noise.

    `values` is a sequence or a data frame, in which NaN is a missing sample. Uneven `times`, or
    those of the frame, are put on an even grid first. Notes count the first sample as `start`.
    Several channels, or a complex signal, are tested together. With `inputs` (samples, or names of
    columns) the question is whether one channel's response to them is linear.

    `options` are the fields of `AnalysisOptions`. The same window and seed give the same answer.
    The work is done on the calling thread, and ends soon with CancelledError once `cancel` is set.
    """
    settings = AnalysisOptions(**options)
    table = as_table(split_complex(values) or values, rate=rate, times=times)
    if inputs is not None:
        table = with_inputs(table, inputs)
    if len(table) > MAX_WINDOW:
        raise ValueError(
            f"a window holds at most {MAX_WINDOW:,} samples, not {len(table):,}; scan it instead"
        )
    rows, note = (table.values, None) if table.times is None else on_grid(table.values, table.times)
    if len(table.channels) == 1:
        outcome = _outcome(rows[:, 0], settings, cancel, start)
    else:
        outcome = joint_outcome(rows, table.channels, inputs is not None, settings, cancel)
    notes = list(outcome.notes)
    if (factor := settings.decimation or 1) > 1:
        notes.insert(0, f"Took the means of {factor} samples at a time; delays count those means.")
    outcome = outcome._replace(notes=[*notes, note] if note else notes)
    if outcome.embedding and not outcome.curve:
        curve = curve_in(outcome.embedding, outcome.conditioned[0], settings, cancel)
        outcome = outcome._replace(curve=curve)
    return nature_of(outcome, len(table), settings, table.rate)


def figures_of(samples: Floats, options: AnalysisOptions | None = None) -> Figures:
    """The figures that `analyze` gives, without the cost of its curves and its report."""
    return _outcome(samples, options or AnalysisOptions(), None).figures


def nature_of(
    outcome: Outcome, samples: int, options: AnalysisOptions, rate: float | None = None
) -> Nature:
    """Make a test's outcome a result that can be reported."""
    figures = outcome.figures
    rank = "" if figures.p_value is None else f" (p = {figures.p_value:.2g})"
    summary = f"{figures.verdict.capitalize()}{rank}: {outcome.grounds}."
    return Nature(
        **dict(figures),
        summary=summary,
        samples=samples,
        embedding=outcome.embedding,
        curve=outcome.curve,
        notes=[summary] * (figures.verdict == "inconclusive") + list(outcome.notes),
        steps=list(outcome.steps),
        conditioned=list(outcome.conditioned),
        version=VERSION,
        options=options,
        methods=methods(outcome, samples, options, rate),
    )


def curve_in(
    view: Embedding,
    conditioned: Floats,
    options: AnalysisOptions,
    cancel: threading.Event | None = None,
) -> ComparedCurve:
    """The paper's picture of a conditioned stretch."""
    shape = options.curve(view.dimension, view.delay, CURVE_REFERENCES)
    few = SurrogateOptions(surrogates=CURVE_SURROGATES, seed=options.seed)
    return compared(curve_table(excerpt(conditioned), shape, view.horizon, few, cancel), shape)


def warm_up() -> None:
    """Compile or load every kernel, so that no later call waits for Numba."""
    values = np.random.default_rng(0).standard_normal(MIN_WINDOW).round()
    values[MIN_WINDOW // 2] = np.nan
    analyze(values, surrogates=19, conditioning=STEPS)


def _outcome(
    samples: Floats, options: AnalysisOptions, cancel: threading.Event | None, start: int = 0
) -> Outcome:
    factor = options.decimation or 1
    try:
        outcome = TESTS[options.method](decimate(samples, factor), options, cancel, start)
    except Inconclusive as cause:
        outcome = Outcome(Figures(verdict="inconclusive"), str(cause))
    figures = outcome.figures.model_copy(update={"statistic": statistic_name(options)})
    return outcome._replace(figures=figures)

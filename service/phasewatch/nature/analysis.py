"""The verdict on one window, and what it says of its own making, so that it can be repeated."""

import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from phasewatch.nature.calibrated import (
    CURVE_REFERENCES,
    CURVE_SURROGATES,
    calibrated_test,
    excerpt,
)
from phasewatch.nature.conditioning.readings import as_signal, is_drawn
from phasewatch.nature.curve import compared, curve_table, textbook_test
from phasewatch.nature.joint import joint_test, with_inputs
from phasewatch.nature.options import (
    MAX_WINDOW,
    MIN_WINDOW,
    STEPS,
    AnalysisOptions,
    MethodOptions,
    Step,
    SurrogateOptions,
)
from phasewatch.nature.results import VERSION, ComparedCurve, Embedding, Figures, Nature
from phasewatch.nature.window import Finding, Inconclusive, decimate
from phasewatch.precompiling import compiled_ahead
from phasewatch.refusal import plainly
from phasewatch.signals.clock import on_grid
from phasewatch.signals.samples import Counts, Floats
from phasewatch.signals.table import as_table, split_complex

# Raise a test's number with any change that moves its figures. Earlier readings are then left out
# of comparisons, so an upgrade raises no drift event.
STATISTIC_VERSIONS = {"calibrated": 3, "textbook": 1, "joint": 1, "response": 1}

_PROCEDURES = {
    "calibrated": "The errors of a least-squares autoregression were the targets of a delay vector "
    "variance analysis (after Gautama, Mandic and Van Hulle, 2004), which measured whether the "
    "errors that follow neighbouring delay vectors share a sign or a size. The largest "
    "standardised statistic over the embeddings tried was ranked among those of {count} "
    "surrogates, made by randomising the errors' phases and passing them back through the "
    "autoregression (seed {seed}). The null hypothesis was a linear signal, as left by the "
    "conditioning.",
    "several": "The errors of a least-squares regression on the past of all columns were the "
    "targets of a delay vector variance analysis, which measured whether the errors that follow "
    "neighbouring delay vectors share a sign. The largest standardised statistic over the "
    "embeddings tried was ranked among those of {count} wild bootstrap copies, in which each error "
    "had a random sign (seed {seed}). The null hypothesis was that the best forecast is linear.",
    "textbook": "The delay vector variance curve (Gautama, Mandic and Van Hulle, 2004) was "
    "compared with those of {count} iAAFT surrogates (Schreiber and Schmitz, 1996; seed {seed}), "
    "by ranking each curve's RMS distance from the mean curve. The null hypothesis was a "
    "stationary linear Gaussian signal seen through a static monotone curve.",
}


@plainly("rate", "start")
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
        numbers = np.arange(float(len(table)))
        if note and table.times is not None:  # a gap goes by the number of the sample before it
            numbers = np.fmax.accumulate(on_grid(numbers, table.times)[0])
        finding = _test(rows[:, 0], settings, cancel, start + numbers.astype(np.int64))
    else:
        finding = _test_jointly(rows, table.channels, inputs is not None, settings, cancel)
    notes = list(finding.notes)
    if (factor := settings.decimation or 1) > 1:
        notes.insert(0, f"Took the means of {factor} samples at a time; delays count those means.")
    finding = finding._replace(notes=[*notes, note] if note else notes)
    if finding.embedding and not finding.curve:
        curve = curve_in(finding.embedding, finding.conditioned[finding.shown], settings, cancel)
        finding = finding._replace(curve=curve)
    return nature_of(finding, len(table), settings, table.rate)


def figures_of(samples: Floats, options: AnalysisOptions | None = None) -> Figures:
    """The figures that `analyze` gives, without the cost of its curves and its report."""
    return _test(samples, options or AnalysisOptions(), None, np.arange(samples.size)).figures


def nature_of(
    finding: Finding, samples: int, options: AnalysisOptions, rate: float | None = None
) -> Nature:
    """Make a test's finding a result that can be reported."""
    figures = finding.figures
    rank = "" if figures.p_value is None else f" (p = {figures.p_value:.2g})"
    summary = f"{figures.verdict.capitalize()}{rank}: {finding.grounds}."
    return Nature(
        **dict(figures),
        summary=summary,
        samples=samples,
        embedding=finding.embedding,
        curve=finding.curve,
        notes=[summary] * (figures.verdict == "inconclusive") + list(finding.notes),
        steps=list(finding.steps),
        conditioned=list(finding.conditioned),
        version=VERSION,
        options=options,
        methods=methods(finding, samples, options, rate),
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


@compiled_ahead
def compile_test() -> None:
    """The kernels that nearly every window needs."""
    figures_of(np.random.default_rng(0).standard_normal(MIN_WINDOW).round())


def warm_up() -> None:
    """Compile or load every kernel, so that no later call waits for Numba."""
    values = np.random.default_rng(0).standard_normal(MIN_WINDOW).round()
    values[MIN_WINDOW // 2] = np.nan
    analyze(values, surrogates=19, conditioning=STEPS)


def _test(
    samples: Floats, options: AnalysisOptions, cancel: threading.Event | None, numbers: Counts
) -> Finding:
    factor, signal = options.decimation or 1, as_signal(samples, options)
    means = decimate(signal.samples, factor)

    def test() -> Finding:
        if options.method == "textbook":
            return textbook_test(means, options, cancel)
        if options.allows("repeats") and is_drawn(signal.samples):
            raise Inconclusive("the window is only a few straight lines, such as a historian draws")
        return calibrated_test(means, options, cancel, numbers[signal.rows[::factor][: means.size]])

    return _after(signal.notes.items(), _named(test, statistic_name(options)))


def _test_jointly(
    rows: Floats,
    names: Sequence[str],
    response: bool,
    options: AnalysisOptions,
    cancel: threading.Event | None,
) -> Finding:
    signals = [as_signal(samples, options, thin=False) for samples in rows.T]
    means = np.column_stack([decimate(s.samples, options.decimation or 1) for s in signals])
    notes = [
        (step, f"{n}: {note}")
        for n, s in zip(names, signals, strict=True)
        for step, note in s.notes.items()
    ]
    name = "response" if response else "joint"
    test = partial(joint_test, means, names, response, options, cancel)
    return _after(
        notes, _named(test, f"{name} {STATISTIC_VERSIONS[name]}, {statistic_name(options)}")
    )


def _after(taken: Collection[tuple[Step, str]], finding: Finding) -> Finding:
    """A finding with the steps, and their notes, that came before its test."""
    steps = {*finding.steps, *(step for step, _ in taken)}
    notes = [*(note for _, note in taken), *finding.notes]
    return finding._replace(steps=[step for step in STEPS if step in steps], notes=notes)


def _named(test: Callable[[], Finding], statistic: str) -> Finding:
    """What a test finds, or why it cannot tell, with the name of its statistic."""
    try:
        finding = test()
    except Inconclusive as cause:
        finding = Finding(Figures(verdict="inconclusive"), str(cause))
    return finding._replace(figures=finding.figures.model_copy(update={"statistic": statistic}))


def statistic_name(options: AnalysisOptions) -> str:
    """The test, its version, and each option that changes what its figures mean."""
    chosen = options.model_dump(include=set(MethodOptions.model_fields), exclude_defaults=True)
    if options.method == "textbook":
        shape = options.curve(dimension=2, delay=1, references=200)
        chosen = {"decimation": options.decimation, **shape.model_dump(exclude_defaults=True)}
    settings = [
        f"{name}={'+'.join(value) or 'none' if isinstance(value, tuple) else value}"
        for name, value in chosen.items()
        if value is not None and (name, value) not in (("decimation", 1), ("skip", ()))
    ]
    return ", ".join([f"{options.method} {STATISTIC_VERSIONS[options.method]}", *settings])


def methods(finding: Finding, samples: int, options: AnalysisOptions, rate: float | None) -> str:
    """A paragraph for the methods section of a report."""
    figures, view = finding.figures, finding.embedding
    opening = (
        f"A window of {samples:,} samples{f' at {rate:g} Hz' if rate else ''} was tested for "
        f"nonlinearity with phasewatch {VERSION} (statistic: {figures.statistic})."
    )
    if view is None:
        return f"{opening} The test was inconclusive: {finding.grounds}."
    several = options.method == "calibrated" and not figures.statistic.startswith("calibrated")
    procedure = _PROCEDURES["several" if several else options.method].format(
        count=options.surrogates, seed=options.seed
    )
    interval = (
        f", 90% interval {figures.nonlinearity_lower:.2f} to {figures.nonlinearity_upper:.2f}"
        if figures.nonlinearity_lower is not None
        else ""
    )
    result = (
        f"The window was {figures.verdict} at the 5% level (p = {figures.p_value:.2g}; "
        f"nonlinearity {figures.nonlinearity:.2f}{interval}), and is shown with dimension "
        f"{view.dimension}, delay {view.delay} and horizon {view.horizon}."
    )
    return " ".join([opening, "Preparation:", *(finding.notes or ["none."]), procedure, result])

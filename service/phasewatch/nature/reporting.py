"""What a result says of its own making, so that it can be reported and repeated."""

from importlib.metadata import version

from phasewatch.nature.options import AnalysisOptions, MethodOptions
from phasewatch.nature.window import Outcome

VERSION = version("phasewatch")
# Raise a test's number with any change that moves its figures. Earlier readings are then left out
# of comparisons, so an upgrade raises no drift event.
STATISTIC_VERSIONS = {"calibrated": 2, "textbook": 1}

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


def methods(outcome: Outcome, samples: int, options: AnalysisOptions, rate: float | None) -> str:
    """A paragraph for the methods section of a report."""
    figures, view = outcome.figures, outcome.embedding
    opening = (
        f"A window of {samples:,} samples{f' at {rate:g} Hz' if rate else ''} was tested for "
        f"nonlinearity with phasewatch {VERSION} (statistic: {figures.statistic})."
    )
    if view is None:
        return f"{opening} The test was inconclusive: {outcome.grounds}."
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
    return " ".join([opening, "Preparation:", *(outcome.notes or ["none."]), procedure, result])

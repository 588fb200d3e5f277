"""Whether a predictor keeps its signal's nature.

The question of Chen, Mandic, Gautama and Van Hulle, "On nonlinear modular neural filters": a
predictor may earn its gain by linearising the signal, which hides just what a change of nature
would show. They compare the DVV scatter diagrams of input and output by eye. Here the diagrams are
drawn in one embedding, and the verdict rests on the two degrees of nonlinearity.
"""

import math
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from phasewatch.nature.analysis import analyze, curve_in
from phasewatch.nature.results import ComparedCurve, Nature, Result
from phasewatch.signals.samples import as_samples

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Faithfulness = Literal["preserved", "linearised", "distorted", "inconclusive"]

ALIKE = 0.7  # the smaller degree as a share of the larger
STANDARD_ERRORS = 3

_OPENINGS = {
    "preserved": "The predictions keep the signal's nature",
    "linearised": "The predictions linearise the signal",
    "distorted": "The predictions are more nonlinear than the signal",
}
_LEFTOVERS = {
    "linear": "their errors are linear",
    "nonlinear": "their errors still hold nonlinear structure",
    "inconclusive": "their errors cannot be judged",
}


class Fidelity(Result):
    """The nature of a signal beside that of its predictions and of their errors."""

    verdict: Faithfulness
    summary: str = Field(description="The verdict, and that on the residual, in one sentence")
    gap: float | None = Field(
        None, description="RMS difference between the two diagrams' departures from the bisector"
    )
    signal: Nature
    prediction: Nature = Field(description="Its curve is in the signal's embedding")
    residual: Nature = Field(description="Of the signal less the predictions")

    def __str__(self) -> str:
        return self.summary

    def plot(self) -> "Figure":
        """Draw the scatter diagrams."""
        from phasewatch.plots.nature import plot_fidelity

        return plot_fidelity(
            self.summary, self.signal.curve, self.prediction.curve, self.residual.curve
        )


def fidelity(values: ArrayLike, predicted: ArrayLike) -> Fidelity:
    """Compare a signal with its predictions; `predicted[i]` is the prediction of `values[i]`."""
    samples, predictions = as_samples(values), as_samples(predicted)
    if samples.size != predictions.size:
        raise ValueError(
            f"{samples.size:,} values need as many predictions, not {predictions.size:,}"
        )
    signal, prediction = analyze(samples), analyze(predictions)
    if signal.embedding and prediction.embedding and signal.embedding != prediction.embedding:
        curve = curve_in(signal.embedding, prediction.conditioned[0], prediction.options)
        prediction = prediction.model_copy(update={"embedding": signal.embedding, "curve": curve})
    residual = analyze(samples / 2 - predictions / 2)  # halved, so as not to overflow
    verdict = _faithfulness(signal, prediction)
    if verdict == "inconclusive":
        name, failed = ("predictions", prediction) if signal.curve else ("signal", signal)
        summary = f"The {name} cannot be judged: {failed.summary.removeprefix('Inconclusive: ')}"
    else:
        degrees = f"nonlinearity {prediction.nonlinearity:.2f} against {signal.nonlinearity:.2f}"
        summary = f"{_OPENINGS[verdict]} ({degrees}); {_LEFTOVERS[residual.verdict]}."
    return Fidelity(
        verdict=verdict,
        summary=summary,
        gap=_gap(signal.curve, prediction.curve) if signal.curve and prediction.curve else None,
        signal=signal,
        prediction=prediction,
        residual=residual,
    )


def _faithfulness(signal: Nature, prediction: Nature) -> Faithfulness:
    given, kept = signal.nonlinearity, prediction.nonlinearity
    if given is None or kept is None:
        return "inconclusive"
    noise = math.hypot(signal.chance or 0, prediction.chance or 0)
    if abs(given - kept) > STANDARD_ERRORS * noise:
        if signal.verdict == "nonlinear" and kept < ALIKE * given:
            return "linearised"
        if prediction.verdict == "nonlinear" and given < ALIKE * kept:
            return "distorted"
    return "preserved"


def _gap(first: ComparedCurve, second: ComparedCurve) -> float | None:
    apart = (first.surrogate_mean - first.variance) - (second.surrogate_mean - second.variance)
    apart = apart[~np.isnan(apart)]
    return float(np.sqrt(np.square(apart).mean())) if apart.size else None

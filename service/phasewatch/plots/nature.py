"""The DVV plot, the scatter diagram, and the picture of a surrogate test."""

from typing import Protocol, runtime_checkable

from phasewatch.plots.figure import BLUE, GREY, ORANGE, Axes, Figure, Sheet
from phasewatch.signals.samples import Floats


class Curve(Protocol):
    @property
    def distance(self) -> Floats: ...

    @property
    def variance(self) -> Floats: ...


@runtime_checkable
class ComparedCurve(Curve, Protocol):
    @property
    def surrogate_mean(self) -> Floats: ...

    @property
    def surrogate_std(self) -> Floats: ...


def plot_curve(curve: Curve) -> Figure:
    """The DVV plot."""
    figure = Sheet(5, 4)
    _draw_curve(figure.subplots(), curve)
    return figure


def plot_nature(summary: str, curve: ComparedCurve | None) -> Figure:
    """The DVV plot and the scatter diagram, under the verdict."""
    figure = _sheet(summary)
    if curve:
        left, right = figure.subplots(1, 2)
        _draw_curve(left, curve)
        _draw_scatter(right, {"window": curve})
    return figure


def plot_fidelity(
    summary: str,
    signal: ComparedCurve | None,
    prediction: ComparedCurve | None,
    residual: ComparedCurve | None,
) -> Figure:
    """The scatter diagrams of a signal and its predictions together, and that of the residual."""
    figure = _sheet(summary)
    left, right = figure.subplots(1, 2)
    _draw_scatter(left, {"signal": signal, "prediction": prediction})
    _draw_scatter(right, {"residual": residual})
    return figure


def plot_ranking(statistic: float, distribution: Floats, title: str) -> Figure:
    figure = Sheet(7, 4)
    figure.suptitle(title, wrap=True, fontsize="medium")
    axes = figure.subplots()
    axes.hist(distribution, bins="sturges", color=BLUE, alpha=0.7, label="surrogates")
    axes.axvline(statistic, color=ORANGE, label="series")
    axes.set(xlabel="statistic", ylabel="count")
    axes.legend(frameon=False)
    return figure


def _sheet(summary: str) -> Figure:
    figure = Sheet(9, 4.6)
    # It names channels, and wrapping reads dollars as mathematics whatever `parse_math` says.
    figure.suptitle(summary.replace("$", r"\$"), wrap=True, fontsize="medium")
    return figure


def _draw_curve(axes: Axes, curve: Curve) -> None:
    axes.plot(curve.distance, curve.variance, "o-", color=ORANGE, markersize=3, label="window")
    if isinstance(curve, ComparedCurve):
        mean, spread = curve.surrogate_mean, curve.surrogate_std
        axes.plot(curve.distance, mean, color=BLUE, label="surrogates ± 1 σ")
        axes.fill_between(curve.distance, mean - spread, mean + spread, color=BLUE, alpha=0.2)
        axes.legend(frameon=False, loc="lower right")
    axes.set(title="DVV plot", xlabel="standardised distance", ylabel="target variance")
    axes.set_ylim(bottom=0)


def _draw_scatter(axes: Axes, curves: dict[str, ComparedCurve | None]) -> None:
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="bisector: linear")
    for (label, curve), colour in zip(curves.items(), (ORANGE, BLUE), strict=False):
        if curve:
            points = curve.variance, curve.surrogate_mean, curve.surrogate_std
            axes.errorbar(*points, fmt="o-", color=colour, markersize=3, linewidth=1, label=label)
    axes.set(title="Scatter diagram", xlabel="target variance", ylabel="that of the surrogates")
    axes.legend(frameon=False, loc="lower right")

"""The picture of a surrogate test."""

from phasewatch.plots.figure import BLUE, ORANGE, Figure, Sheet
from phasewatch.signals.samples import Floats


def plot_ranking(statistic: float, distribution: Floats, title: str) -> Figure:
    figure = Sheet(7, 4)
    figure.suptitle(title, wrap=True, fontsize="medium")
    axes = figure.subplots()
    axes.hist(distribution, bins="sturges", color=BLUE, alpha=0.7, label="surrogates")
    axes.axvline(statistic, color=ORANGE, label="series")
    axes.set(xlabel="statistic", ylabel="count")
    axes.legend(frameon=False)
    return figure

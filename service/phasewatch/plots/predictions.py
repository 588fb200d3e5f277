"""The picture of a run of predictions."""

import numpy as np

from phasewatch.plots.figure import Axes, Figure, Sheet
from phasewatch.signals.samples import Floats

_COLUMNS = 600  # about as many samples as the eye can tell apart across a panel
_CLOSE_UP = 150


def draw(values: Floats, rows: Floats) -> Figure:
    """The samples and their rows of next, lower, upper and score."""
    figure = Sheet(10, 4.5)
    if len(values) <= _COLUMNS:
        signal, surprise = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        _draw_samples(signal, surprise, values, rows, 0)
    else:
        (signal, end), (surprise, end_surprise) = figure.subplots(
            2, 2, sharex="col", height_ratios=(3, 1), width_ratios=(3, 2)
        )
        end_surprise.sharey(surprise)
        _draw_outline(signal, surprise, values, rows)
        _draw_samples(end, end_surprise, values, rows, len(values) - _CLOSE_UP)
        signal.set_title(f"All {len(values):,} samples", loc="left")
        end.set_title(f"The last {_CLOSE_UP}", loc="left")
        end.locator_params(axis="x", nbins=4)
        end.ticklabel_format(axis="x", style="plain", useOffset=False)
    signal.set_ylabel("value")
    surprise.set(ylabel="surprise", ylim=(0, None))
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure


def _draw_samples(signal: Axes, surprise: Axes, values: Floats, rows: Floats, start: int) -> None:
    index = np.arange(start, len(values))
    following, lower, upper, score = rows[start:].T
    signal.plot(index, values[start:], color="0.15", linewidth=1, zorder=3, label="signal")
    signal.plot(index + 1, following, color="C1", linewidth=1, label="prediction")
    signal.fill_between(
        index + 1, lower, upper, color="C1", alpha=0.25, linewidth=0, label="interval"
    )
    surprise.plot(index, score, color="C3", linewidth=0.8)
    surprise.set_xlabel("sample")


def _draw_outline(signal: Axes, surprise: Axes, values: Floats, rows: Floats) -> None:
    """Each column spans its samples' extremes, so that no spike is lost."""
    starts = np.arange(_COLUMNS) * len(values) // _COLUMNS
    _, lower, upper, score = rows.T
    lowest, highest = np.fmin.reduceat, np.fmax.reduceat
    interval = lowest(lower, starts), highest(upper, starts)
    signal.fill_between(starts, *interval, color="C1", alpha=0.25, linewidth=0)
    extremes = lowest(values, starts), highest(values, starts)
    signal.fill_between(starts, *extremes, facecolor="0.55", edgecolor="0.15", linewidth=0.6)
    surprise.plot(starts, highest(score, starts), color="C3", linewidth=0.8)
    surprise.set_xlabel("sample")

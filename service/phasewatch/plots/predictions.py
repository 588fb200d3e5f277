"""The picture of a run of predictions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from phasewatch.plots.figure import Axes, Figure, Sheet
from phasewatch.signals.samples import Floats

_COLUMNS = 600  # about as many samples as the eye can tell apart across a panel
_CLOSE_UP = 150


class Run(NamedTuple):
    """A channel's samples, and their rows of next, lower, upper and score."""

    name: str
    values: Floats
    rows: Floats


def draw(runs: Sequence[Run], times: Floats | None, dated: bool) -> Figure:
    """A pair of panels for each channel, against dates, seconds, or the samples' numbers."""
    size = len(runs[0].values)
    places, label = _axis(size, times, dated)
    figure, outlined = Sheet(10, 2 + 2.5 * len(runs) ** 0.85), size > _COLUMNS
    grid = figure.subplots(
        2 * len(runs),
        1 + outlined,
        sharex="col",
        squeeze=False,
        height_ratios=(3, 1) * len(runs),
        width_ratios=(3, 2) if outlined else None,
    )
    for run, signal, surprise in zip(runs, grid[::2], grid[1::2], strict=True):
        if outlined:
            surprise[1].sharey(surprise[0])
            _draw_outline(signal[0], surprise[0], run, places)
        _draw_samples(signal[-1], surprise[-1], run, places, size - _CLOSE_UP if outlined else 0)
        signal[0].set_ylabel(run.name, parse_math=False)
        surprise[0].set(ylabel="surprise", ylim=(0, None))
    if outlined:
        grid[0, 0].set_title(f"All {size:,} samples", loc="left")
        grid[0, 1].set_title(f"The last {_CLOSE_UP}", loc="left")
    for axes in grid[-1]:
        _label_axis(axes, label, places.dtype.kind == "M")
    entries = grid[0, -1].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper right", ncols=3, frameon=False)
    return figure


def _axis(size: int, times: Floats | None, dated: bool) -> tuple[Any, str]:
    """Where each sample is drawn, and the one after the last."""
    if times is None or size < 2:
        return np.arange(size + 1), "sample"
    times = np.append(times, times[-1] + np.median(np.diff(times)))
    if dated:
        return np.rint(times * 1e6).astype("datetime64[us]"), "time (UTC)"
    return times, "time (s)"


def _label_axis(axes: Axes, label: str, dated: bool) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    axes.set_xlabel(label)
    if dated:
        ticks = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(ticks)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
    else:
        axes.locator_params(axis="x", nbins=5)
        axes.ticklabel_format(axis="x", style="plain", useOffset=False)


def _draw_samples(signal: Axes, surprise: Axes, run: Run, places: Any, start: int) -> None:
    here, after = places[start:-1], places[start + 1 :]
    following, lower, upper, score = run.rows[start:].T
    signal.plot(here, run.values[start:], color="0.15", linewidth=1, zorder=3, label="signal")
    signal.plot(after, following, color="C1", linewidth=1, label="prediction")
    signal.fill_between(after, lower, upper, color="C1", alpha=0.25, linewidth=0, label="interval")
    surprise.plot(here, score, color="C3", linewidth=0.8)


def _draw_outline(signal: Axes, surprise: Axes, run: Run, places: Any) -> None:
    """Each column spans its samples' extremes, so that no spike is lost."""
    starts = np.arange(_COLUMNS) * len(run.values) // _COLUMNS
    _, lower, upper, score = run.rows.T
    lowest, highest, at = np.fmin.reduceat, np.fmax.reduceat, places[starts]
    interval = lowest(lower, starts), highest(upper, starts)
    signal.fill_between(at, *interval, color="C1", alpha=0.25, linewidth=0)
    extremes = lowest(run.values, starts), highest(run.values, starts)
    signal.fill_between(at, *extremes, facecolor="0.55", edgecolor="0.15", linewidth=0.6)
    surprise.plot(at, highest(score, starts), color="C3", linewidth=0.8)

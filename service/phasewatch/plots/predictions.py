"""The pictures of a run of predictions, and of a forecast."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasewatch.plots.figure import Axes, Figure, Sheet, as_dates, label_dates
from phasewatch.signals.clock import find_gaps
from phasewatch.signals.samples import Floats

_COLUMNS = 600  # about as many samples as the eye can tell apart across a panel
_CLOSE_UP = 150
_MOST_PANELS = 12  # of a forecast; more would be too small to read


class Run(NamedTuple):
    """A channel's samples, and their rows of next, lower, upper and score."""

    name: str
    values: Floats
    rows: Floats


class _Axis(NamedTuple):
    places: Any  # where each sample is drawn: numbers or dates
    step: Any
    jumps: NDArray[np.bool_]  # whether time jumps after each


def draw(runs: Sequence[Run], times: Floats | None, dated: bool, zone: str | None = None) -> Figure:
    """A pair of panels for each channel, against dates, seconds, or the samples' numbers."""
    size = len(runs[0].values)
    axis = _axis(size, times, dated, zone)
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
            _draw_outline(signal[0], surprise[0], run, axis)
        _draw_samples(signal[-1], surprise[-1], run, axis, size - _CLOSE_UP if outlined else 0)
        signal[0].set_ylabel(run.name, parse_math=False)
        surprise[0].set(ylabel="surprise", ylim=(0, None))
    if outlined:
        grid[0, 0].set_title(f"All {size:,} samples", loc="left")
        grid[0, 1].set_title(f"The last {_CLOSE_UP}", loc="left")
    for axes in grid[-1]:
        if axis.places.dtype.kind == "M":
            label_dates(axes, zone)
        else:
            axes.set_xlabel("sample" if times is None or size < 2 else "time (s)")
            axes.locator_params(axis="x", nbins=5)
            axes.ticklabel_format(axis="x", style="plain", useOffset=False)
    entries = grid[0, -1].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper right", ncols=3, frameon=False)
    return figure


def draw_forecast(
    channels: Sequence[str], past: Floats, ahead: Floats, times: Floats | None, zone: str | None
) -> Figure:
    """A panel a channel. `ahead` holds values, lower and upper bounds, each steps by channels."""
    shown = channels[:_MOST_PANELS]
    figure = Sheet(10, 2 + 1.4 * len(shown))
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    axis: Any = np.arange(1 - len(past), ahead.shape[1] + 1)
    panels[-1].set_xlabel("steps ahead")
    if times is not None and len(times) > 1:
        step = (times[-1] - times[0]) / (len(times) - 1)
        axis = as_dates(np.append(times[0] + (axis[: len(past)] - 1) * step, times))
        label_dates(panels[-1], zone)
    before, after = axis[: len(past)], axis[len(past) :]
    for place, (panel, name) in enumerate(zip(panels, shown, strict=True)):
        values, lower, upper = ahead[..., place]
        panel.plot(before, past[:, place], color="0.15", linewidth=1, label="signal")
        marker = "o" if len(values) == 1 else ""
        panel.plot(after, values, color="C1", linewidth=1.2, marker=marker, label="forecast")
        panel.fill_between(
            after, lower, upper, color="C1", alpha=0.25, linewidth=0.5, label="interval"
        )
        panel.set_ylabel(name, parse_math=False)
    if len(shown) < len(channels):
        panels[0].set_title(f"The first {len(shown)} of {len(channels)} channels", loc="left")
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper right", ncols=3, frameon=False)
    return figure


def _axis(size: int, times: Floats | None, dated: bool, zone: str | None) -> _Axis:
    if times is None or size < 2:
        return _Axis(np.arange(size), 1, np.zeros(size, bool))
    step, missing = find_gaps(times, zone)
    jumps = np.append(missing > 0, False)
    if dated:
        return _Axis(as_dates(times), np.timedelta64(round(step * 1e6), "us"), jumps)
    return _Axis(times, step, jumps)


def _draw_samples(signal: Axes, surprise: Axes, run: Run, axis: _Axis, start: int) -> None:
    """A prediction is drawn one step after its row, and every line breaks where time jumps."""
    here = axis.places[start:]
    (breaks,) = np.nonzero(axis.jumps[start:])
    here = np.insert(here, breaks + 1, here[breaks])
    table = np.insert(np.column_stack([run.values, run.rows])[start:], breaks + 1, np.nan, axis=0)
    after = here + axis.step
    after[:-1] = np.where(np.isnan(table[1:, 1]), after[:-1], here[1:])
    values, following, lower, upper, score = table.T
    signal.plot(here, values, color="0.15", linewidth=1, zorder=3, label="signal")
    signal.plot(after, following, color="C1", linewidth=1, label="prediction")
    signal.fill_between(after, lower, upper, color="C1", alpha=0.25, linewidth=0, label="interval")
    surprise.plot(here, score, color="C3", linewidth=0.8)


def _draw_outline(signal: Axes, surprise: Axes, run: Run, axis: _Axis) -> None:
    """Each column spans its samples' extremes, so that no spike is lost.

    A jump in time that is wider than a column is left empty.
    """
    column = (axis.places[-1] - axis.places[0]) / _COLUMNS
    (breaks,) = np.nonzero(axis.jumps[:-1] & (np.diff(axis.places) > column))
    starts = np.arange(_COLUMNS) * len(run.values) // _COLUMNS
    starts = np.union1d(starts, np.append(breaks, breaks + 1))
    empty = np.searchsorted(starts, breaks + 1)
    at = np.insert(axis.places[starts], empty, axis.places[breaks])

    def lowest(line: Floats) -> Floats:
        return np.insert(np.fmin.reduceat(line, starts), empty, np.nan)

    def highest(line: Floats) -> Floats:
        return -lowest(-line)

    _, lower, upper, score = run.rows.T
    signal.fill_between(at, lowest(lower), highest(upper), color="C1", alpha=0.25, linewidth=0)
    extremes = lowest(run.values), highest(run.values)
    signal.fill_between(at, *extremes, facecolor="0.55", edgecolor="0.15", linewidth=0.6)
    surprise.plot(at, highest(score), color="C3", linewidth=0.8)

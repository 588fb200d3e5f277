"""The pictures of a recording: its alarms, and its nature over time."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.drift import Drift, WindowVerdict
from phasewatch.plots.figure import BLUE, GREY, ORANGE, Axes, Figure, Sheet, as_dates, label_dates
from phasewatch.signals.samples import Counts, Floats, as_samples
from phasewatch.signals.table import Table

TRACE_POINTS = 4000
CLOCK_TICKS = 3  # dates are long
NAMES_ACROSS = 70  # that fit upright in a panel; alarms that lie closer share one label
_COLOURS = {
    "anomaly": ORANGE,
    "shift": BLUE,
    "trend": "#e69f00",
    "limit": "#bd2635",
    "stuck": "#cc79a7",
    "missing": GREY,
}
_DRIFT = "#009e73"


def plot_alarms(table: Table, alarms: Sequence[Alarm]) -> Figure:
    """A panel a channel. An alarm is shaded from onset to end, and marked where it was raised."""
    figure = Sheet(10, 1.6 + 1.3 * len(table.channels))
    panels = figure.subplots(len(table.channels), sharex=True, squeeze=False)[:, 0]
    times = table.clock()
    places: Any = np.arange(len(table)) if times is None else times
    if times is not None and table.dated:
        places = as_dates(times)
        label_dates(panels[-1], table.zone)
    else:
        panels[-1].set_xlabel("row" if times is None else "seconds")
    keys = {}
    for panel, name, samples in zip(panels, table.channels, table.values.T, strict=True):
        rows, extremes = _outline(samples)
        breaks = np.searchsorted(rows, [alarm.onset for alarm in alarms if alarm.gap])
        breaks = breaks[breaks < len(rows)]
        rows, extremes = np.insert(rows, breaks, rows[breaks]), np.insert(extremes, breaks, np.nan)
        panel.plot(places[rows], extremes, color="black", linewidth=0.4)
        panel.set_title(name, loc="left", fontsize="medium", parse_math=False)
        for alarm in (alarm for alarm in alarms if name in alarm.channels):
            kind = alarm.kind if alarm.kind in _COLOURS else "drift"
            colour = _COLOURS.get(kind, _DRIFT)
            first, last = _span(alarm, len(table))
            _shade(panel, places[first], places[last], colour)
            for part in alarm.contributions:
                if part.channel == name and part.limit is not None:
                    panel.axhline(part.limit, color=_COLOURS["limit"], linestyle="--", linewidth=1)
            top = {"transform": panel.get_xaxis_transform(), "clip_on": False}
            (keys[kind],) = panel.plot(places[alarm.index - 1], 1, "v", color=colour, **top)
    if keys:
        figure.legend(keys.values(), keys, loc="outside upper right", ncols=7, frameon=False)
    return figure


def plot_scan(
    windows: Sequence[WindowVerdict],
    events: Sequence[Drift],
    values: ArrayLike | None,
    rate: float | None,
    title: str | None = None,
) -> Figure:
    """Nonlinearity and its interval. An event is shaded where it began, and named where raised."""
    unit = 1 / rate if rate else 1
    figure = Sheet(10, 3.2 if values is None else 5)
    panels = figure.subplots(1 if values is None else 2, sharex=True, squeeze=False)[:, 0]
    if values is not None:
        rows, extremes = _outline(as_samples(values))
        panels[0].plot(rows * unit, extremes, color="black", linewidth=0.4)
        panels[0].set(ylabel="signal")
    timeline = panels[-1]
    middles = np.array([(w.start + w.index) / 2 * unit for w in windows])
    degrees = np.array([w.nonlinearity for w in windows], float)
    timeline.plot(middles, degrees, color=GREY, linewidth=0.8)
    ends = np.array([(w.nonlinearity_lower, w.nonlinearity_upper) for w in windows], float)
    timeline.fill_between(middles, *ends.reshape(-1, 2).T, color=GREY, alpha=0.2, linewidth=0)
    panels[0].set_title(title or "", loc="left", parse_math=False)
    marks = {"linear": (BLUE, "o"), "nonlinear": (ORANGE, "^"), "inconclusive": (GREY, "x")}
    for verdict, (colour, marker) in marks.items():
        if chosen := [
            i
            for i, window in enumerate(windows)
            if window.verdict == verdict and window.tested is None
        ]:
            heights = np.nan_to_num(degrees[chosen])
            timeline.scatter(middles[chosen], heights, 18, colour, marker=marker, label=verdict)
    if steady := [i for i, window in enumerate(windows) if window.tested is not None]:
        timeline.scatter(middles[steady], degrees[steady], 4, GREY, label="steady, not tested")
    for event in events:
        first, last = event.onset_range or (event.index, event.index)
        for panel in panels:
            panel.axvspan(first * unit, last * unit, color=ORANGE, alpha=0.15)
        label = f" {event.kind}".replace("_", " ")
        timeline.text(event.index * unit, 1, label, rotation=90, va="top", fontsize="small")
    timeline.set(xlabel="seconds" if rate else "sample", ylabel="nonlinearity", ylim=(-0.04, 1.04))
    if windows:
        figure.legend(loc="outside upper right", ncols=4, frameon=False)
    return figure


def mark_clock(figure: Figure, rows: int, label: Callable[[int], str | None]) -> None:
    """Put the times of some rows along the top, if they have any."""
    if label(0):
        ticks = np.linspace(0, rows - 1, 2 * CLOCK_TICKS + 1).astype(int)[1::2].tolist()
        figure.axes[0].secondary_xaxis("top").set_xticks(ticks, [label(t) or "" for t in ticks])


def mark_alarms(figure: Figure, alarms: Iterable[Alarm], rows: int, rate: float | None) -> None:
    """Shade and name each alarm in the first panel of a scan's picture."""
    panel, unit = figure.axes[0], 1 / (rate or 1)
    names: dict[int, list[str]] = {}
    for alarm in sorted(alarms, key=lambda alarm: alarm.onset):
        start, stop = _span(alarm, rows)
        _shade(panel, start * unit, stop * unit, GREY)
        near = (row for row in names if start - row < rows / NAMES_ACROSS)
        names.setdefault(next(near, start), []).append(alarm.kind)
    place = {"transform": panel.get_xaxis_transform(), "va": "top", "ha": "right"}
    for row, kinds in names.items():
        text = ", ".join(dict.fromkeys(kinds))
        panel.text(row * unit, 0.98, text, rotation=90, fontsize="small", **place)  # type: ignore[arg-type]


def _span(alarm: Alarm, rows: int) -> tuple[int, int]:
    """Its first row and the first that is back. A gap in time lies before its onset's row."""
    return alarm.onset - bool(alarm.gap), min(rows if alarm.end is None else alarm.end, rows - 1)


def _shade(panel: Axes, start: Any, stop: Any, colour: str) -> None:
    """The edge keeps a single row in sight."""
    panel.axvspan(start, stop, color=colour, alpha=0.25, linewidth=1)


def _outline(samples: Floats) -> tuple[Counts, Floats]:
    """The rows and extremes of each stretch, so that no peak is lost however long the recording."""
    starts = np.arange(0, samples.size, max(1, samples.size // TRACE_POINTS))
    extremes = np.column_stack([f.reduceat(samples, starts) for f in (np.fmin, np.fmax)])
    return starts.repeat(2), extremes.ravel()

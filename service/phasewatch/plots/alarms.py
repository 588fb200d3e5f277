"""The picture of a signal with its alarms."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from phasewatch.plots.figure import BLUE, GREY, ORANGE, Figure, Sheet, outline
from phasewatch.signals.table import Table

_COLOURS = {"anomaly": ORANGE, "shift": BLUE, "stuck": "#cc79a7", "missing": GREY}
_DRIFT = "#009e73"


class Marked(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def channels(self) -> Sequence[str]: ...

    @property
    def index(self) -> int: ...

    @property
    def onset(self) -> int: ...

    @property
    def end(self) -> int | None: ...


def plot_alarms(table: Table, alarms: Sequence[Marked]) -> Figure:
    """A panel a channel. An alarm is shaded from onset to end, and marked where it was raised."""
    from matplotlib.dates import ConciseDateFormatter

    figure = Sheet(10, 1.6 + 1.3 * len(table.channels))
    panels = figure.subplots(len(table.channels), sharex=True, squeeze=False)[:, 0]
    places, label = _axis(table)
    keys = {}
    for panel, name, samples in zip(panels, table.channels, table.values.T, strict=True):
        rows, extremes = outline(samples)
        panel.plot(places[rows], extremes, color="black", linewidth=0.4)
        panel.set_title(name, loc="left", fontsize="medium", parse_math=False)
        for alarm in (alarm for alarm in alarms if name in alarm.channels):
            kind = alarm.kind if alarm.kind in _COLOURS else "drift"
            colour, last = _COLOURS.get(kind, _DRIFT), (alarm.end or len(table)) - 1
            # Rows that a jump in time left out lie before the onset's.
            first = max(alarm.onset - (kind == "missing"), 0)
            panel.axvspan(places[first], places[last], color=colour, alpha=0.2, linewidth=0)
            top = {"transform": panel.get_xaxis_transform(), "clip_on": False}
            (keys[kind],) = panel.plot(places[alarm.index - 1], 1, "v", color=colour, **top)
    panels[-1].set_xlabel(label)
    if places.dtype.kind == "M":
        axis = panels[-1].xaxis
        axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))  # type: ignore[no-untyped-call]
    if keys:
        figure.legend(keys.values(), keys, loc="outside upper right", ncols=5, frameon=False)
    return figure


def _axis(table: Table) -> tuple[Any, str]:
    times = table.clock()
    if times is None:
        return np.arange(len(table)), "row"
    if table.dated:
        return np.rint(times * 1e6).astype("datetime64[us]"), "UTC"
    return times, "seconds"

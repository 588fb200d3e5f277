"""Marks to add to a figure whose axis counts samples."""

from collections.abc import Callable, Iterable

import numpy as np
from matplotlib.figure import Figure

from phasewatch.plots.figure import GREY

TICKS = 3  # dates are long


def mark_clock(figure: Figure, rows: int, label: Callable[[int], str | None]) -> None:
    """Put the times of some rows along the top, if they have any."""
    if label(0):
        ticks = np.linspace(0, rows - 1, 2 * TICKS + 1).astype(int)[1::2].tolist()
        figure.axes[0].secondary_xaxis("top").set_xticks(ticks, [label(t) or "" for t in ticks])


def mark_spans(figure: Figure, spans: Iterable[tuple[float, float, str]]) -> None:
    """Shade and name each (start, stop, name) in the first panel."""
    panel = figure.axes[0]
    for start, stop, name in spans:
        panel.axvspan(start, stop, color=GREY, alpha=0.3)
        place = {"transform": panel.get_xaxis_transform(), "va": "top", "ha": "right"}
        panel.text(start, 0.98, name, rotation=90, fontsize="small", **place)  # type: ignore[arg-type]

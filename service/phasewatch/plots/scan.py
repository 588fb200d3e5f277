"""The picture of a scan."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from phasewatch.plots.figure import BLUE, GREY, ORANGE, Figure, Sheet, draw_trace
from phasewatch.signals.samples import as_samples


class Window(Protocol):
    @property
    def start(self) -> int: ...

    @property
    def index(self) -> int: ...

    @property
    def nonlinearity(self) -> float | None: ...

    @property
    def nonlinearity_lower(self) -> float | None: ...

    @property
    def nonlinearity_upper(self) -> float | None: ...

    @property
    def verdict(self) -> str: ...


class Event(Protocol):
    @property
    def onset(self) -> int | None: ...

    @property
    def index(self) -> int: ...

    @property
    def kind(self) -> str | None: ...


def plot_scan(
    windows: Sequence[Window],
    events: Sequence[Event],
    values: ArrayLike | None,
    rate: float | None,
    title: str | None = None,
) -> Figure:
    """Nonlinearity and its interval. An event is shaded from its onset to when it was raised."""
    unit = 1 / rate if rate else 1
    figure = Sheet(10, 3.2 if values is None else 5)
    panels = figure.subplots(1 if values is None else 2, sharex=True, squeeze=False)[:, 0]
    if values is not None:
        draw_trace(panels[0], as_samples(values), unit)
    timeline = panels[-1]
    middles = np.array([(w.start + w.index) / 2 * unit for w in windows])
    degrees = np.array([w.nonlinearity for w in windows], float)
    timeline.plot(middles, degrees, color=GREY, linewidth=0.8)
    ends = np.array([(w.nonlinearity_lower, w.nonlinearity_upper) for w in windows], float)
    timeline.fill_between(middles, *ends.reshape(-1, 2).T, color=GREY, alpha=0.2, linewidth=0)
    panels[0].set_title(title or "", loc="left", parse_math=False)
    marks = {"linear": (BLUE, "o"), "nonlinear": (ORANGE, "^"), "inconclusive": (GREY, "x")}
    for verdict, (colour, marker) in marks.items():
        if chosen := [i for i, window in enumerate(windows) if window.verdict == verdict]:
            heights = np.nan_to_num(degrees[chosen])
            timeline.scatter(middles[chosen], heights, 18, colour, marker=marker, label=verdict)
    for event in events:
        for panel in panels:
            panel.axvspan((event.onset or 0) * unit, event.index * unit, color=ORANGE, alpha=0.15)
        label = f" {event.kind}".replace("_", " ")
        timeline.text(event.index * unit, 1, label, rotation=90, va="top", fontsize="small")
    timeline.set(xlabel="seconds" if rate else "sample", ylabel="nonlinearity", ylim=(-0.04, 1.04))
    if windows:
        figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure

"""The picture of a forecast."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from phasewatch.plots.figure import Figure, Sheet
from phasewatch.signals.samples import Floats

_MOST_PANELS = 12  # more would be too small to read


def draw(channels: Sequence[str], past: Floats, ahead: Floats, times: Floats | None) -> Figure:
    """A panel a channel. `ahead` holds values, lower and upper bounds, each steps by channels."""
    shown = channels[:_MOST_PANELS]
    figure = Sheet(10, 2 + 1.4 * len(shown))
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    axis: Any = np.arange(1 - len(past), ahead.shape[1] + 1)
    label = "steps ahead"
    if times is not None and len(times) > 1:
        step = (times[-1] - times[0]) / (len(times) - 1)
        axis, label = ((times[0] + (axis - 1) * step) * 1e6).astype("datetime64[us]"), "time (UTC)"
        from matplotlib import dates

        ticks = cast(Any, dates).AutoDateLocator()
        panels[-1].xaxis.set_major_locator(ticks)
        panels[-1].xaxis.set_major_formatter(cast(Any, dates).ConciseDateFormatter(ticks))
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
    panels[-1].set_xlabel(label)
    if len(shown) < len(channels):
        panels[0].set_title(f"The first {len(shown)} of {len(channels)} channels", loc="left")
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper right", ncols=3, frameon=False)
    return figure

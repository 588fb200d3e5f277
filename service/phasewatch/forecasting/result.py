"""A forecast with its intervals and times."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from phasewatch.kernels.compiling import Floats
from phasewatch.signals.frames import date_column, make_frame
from phasewatch.signals.names import ONLY_CHANNEL

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """One entry a step, or steps by channels if the predictor's channels have names."""

    values: Floats
    lower: Floats
    """With `upper`, an interval that holds the predictor's `coverage`; NaN during warm-up."""
    upper: Floats
    times: Floats | None
    """Each step's time in seconds, if the rows came with times."""
    channels: tuple[str, ...] | None
    past: Floats
    """The latest samples, which `plot` draws before the forecast."""
    zone: str | None = None
    """That of the times that went in."""

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        first, last = (
            f"{self.values[i].flat[0]:.6g} ({self.lower[i].flat[0]:.6g} to "
            f"{self.upper[i].flat[0]:.6g})"
            for i in (0, -1)
        )
        name = f"{self.channels[0]} " if self.channels else ""
        return f"Forecast({len(self):,} steps; {name}from {first} to {last})"

    def to_frame(self, library: str | None = None) -> Any:
        """A tidy pandas or Polars frame: step, time, channel, value, lower and upper.

        It has times if the forecast does, and a channel column if they have names.
        """
        width = len(self.channels or (ONLY_CHANNEL,))
        columns: dict[str, Any] = {"step": np.arange(1, len(self) + 1).repeat(width)}
        if self.times is not None:
            columns["time"] = date_column(self.times.repeat(width), library, self.zone)
        if self.channels:
            columns["channel"] = list(self.channels) * len(self)
        figures = {"value": self.values, "lower": self.lower, "upper": self.upper}
        return make_frame(columns | {name: a.ravel() for name, a in figures.items()}, library)

    def plot(self) -> "Figure":
        """Draw each channel's latest samples, its forecast and the interval."""
        from phasewatch.plots.predictions import draw_forecast

        past, *ahead = (
            a[:, None] if a.ndim == 1 else a
            for a in (self.past, self.values, self.lower, self.upper)
        )
        return draw_forecast(
            self.channels or (ONLY_CHANNEL,), past, np.stack(ahead), self.times, self.zone
        )

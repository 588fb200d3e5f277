"""What the figures share. They are made without pyplot, so any thread may draw."""

import io
from typing import Any

import numpy as np

from phasewatch.signals.samples import Floats
from phasewatch.signals.zone_names import zone_info

try:
    from matplotlib import dates
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError:
    raise ImportError("plots need Matplotlib: pip install matplotlib") from None

__all__ = ["BLUE", "GREY", "ORANGE", "Axes", "Figure", "Sheet", "as_dates", "label_dates"]

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#7f7f7f"


class Sheet(Figure):
    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        """Notebooks show a plain Figure only once pyplot has been used."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def as_dates(times: Floats) -> Any:
    return np.rint(times * 1e6).astype("datetime64[us]")


def label_dates(axes: Axes, zone: str | None) -> None:
    """Give the axis across the dates of a zone. With none, they are as the recording wrote them."""
    ticks = dates.AutoDateLocator(zone_info(zone), minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(ticks)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks, zone_info(zone)))  # type: ignore[no-untyped-call]
    axes.set_xlabel(f"time ({zone})" if zone else "time")

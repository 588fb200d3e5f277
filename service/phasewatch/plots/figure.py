"""What the figures share. They are made without pyplot, so any thread may draw."""

import io

import numpy as np

from phasewatch.signals.samples import Counts, Floats

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError:
    raise ImportError("plots need Matplotlib: pip install matplotlib") from None

__all__ = ["BLUE", "GREY", "ORANGE", "Axes", "Figure", "Sheet", "draw_trace", "outline"]

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#7f7f7f"
TRACE_POINTS = 4000


class Sheet(Figure):
    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        """Notebooks show a plain Figure only once pyplot has been used."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def outline(samples: Floats) -> tuple[Counts, Floats]:
    """The rows and extremes of each stretch, so that no peak is lost however long the recording."""
    starts = np.arange(0, samples.size, max(1, samples.size // TRACE_POINTS))
    extremes = np.column_stack([f.reduceat(samples, starts) for f in (np.fmin, np.fmax)])
    return starts.repeat(2), extremes.ravel()


def draw_trace(axes: Axes, samples: Floats, unit: float) -> None:
    rows, extremes = outline(samples)
    axes.plot(rows * unit, extremes, color="black", linewidth=0.4)
    axes.set(ylabel="signal")

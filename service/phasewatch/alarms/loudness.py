"""The swings about the local mean have grown or shrunk."""

import math

from phasewatch.alarms.measures.contract import NO_STATE, Detector, Evidence, figures
from phasewatch.alarms.measures.gauges import Gauge
from phasewatch.kernels.compiling import Record, kernel
from phasewatch.signals.samples import Floats

QUIETEST = 1e-3  # of the span: all that is quieter counts alike, so a logarithm stays in bounds


@kernel
def _step(state: Record, channels: Record, own: int, cues: Floats) -> None:
    context = channels[own].context
    if context.span > 0:
        cues[0] = abs(context.tamed - context.local) + QUIETEST * context.span


def _changed(seen: Evidence) -> str:
    before, since = figures(math.exp(seen.centre), math.exp(seen.figure))
    way = "louder" if seen.figure > seen.centre else "quieter"
    return f"{seen.name} became {way}, its mean swing going from {before} to {since}"


DETECTOR = Detector(
    "loudness",
    1,
    NO_STATE,
    _step,
    tuple(
        Gauge(0, window, 2 * margin, 4.0, margin, in_units=False, both_sides=True, logarithmic=True)
        for window, margin in ((64, 0.18), (256, 0.18), (1024, 0.15), (2048, 0.07))
    ),
    lasting=_changed,
)

"""The signal has become faster or slower, whatever its loudness.

The cue is how often it crosses its own running mean, for a short mean and a long one. Such counts
follow the dominant frequency of a band (Kedem's higher-order crossings), and no outlier sways them.
"""

import numpy as np

from phasewatch.alarms.measures.contract import Detector, Evidence, figures
from phasewatch.alarms.measures.gauges import Gauge
from phasewatch.kernels.compiling import REAL, Record, kernel
from phasewatch.signals.samples import Floats

_TURNS, _CROSSINGS = range(2)


@kernel
def _step(state: Record, channels: Record, own: int, cues: Floats) -> None:
    context = channels[own].context
    for cue in range(2):
        offset = context.step if cue == _TURNS else context.tamed - context.local
        side = np.sign(offset)
        cues[cue] = side * state.sides[cue] < 0
        if side:
            state.sides[cue] = side


def _changed(seen: Evidence) -> str:
    before, since = figures(100 * seen.centre, 100 * seen.figure)
    way = "faster" if seen.figure > seen.centre else "slower"
    act = "turning" if seen.cue == _TURNS else "crossing its mean"
    return f"{seen.name} became {way}, {act} {since} times in 100 samples instead of {before}"


DETECTOR = Detector(
    "spectrum",
    1,
    np.dtype([("sides", REAL, 2)]),
    _step,
    tuple(
        Gauge(cue, window, 0.6, 4.0, 0.8 / window**0.5, in_units=False, both_sides=True)
        for cue in (_TURNS, _CROSSINGS)
        for window in (64, 256, 1024)
    ),
    lasting=_changed,
)

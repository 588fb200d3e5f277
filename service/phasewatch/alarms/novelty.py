"""The latest stretch is far from every earlier one: a discord of the left matrix profile.

A stretch fades exponentially instead of having an edge, so each distance is one running mean of
the differences at its lag, and a sample costs one pass over the history.
"""

import numpy as np

from phasewatch.alarms.measures.context import scaled
from phasewatch.alarms.measures.contract import Detector, Evidence, figures
from phasewatch.alarms.measures.gauges import Gauge
from phasewatch.alarms.measures.history import LENGTH, history_of, latest, push
from phasewatch.prediction.kernels.compiling import Record, kernel
from phasewatch.signals.samples import Floats

_STRETCHES = (2, 8, 32)  # samples
_NEAREST_LAG = 16  # nearer stretches overlap this one, and match it trivially
_TINY = np.float32(1e-20)  # keeps the distances from becoming denormal, and slow

_RECORD = np.dtype([("history", history_of(LENGTH)), ("distances", "<f4", (3, LENGTH))])


@kernel
def _step(state: Record, channels: Record, own: int, cues: Floats) -> None:
    context = channels[own].context
    value = np.float32(scaled(context, context.value))
    push(state.history, value)
    earlier = latest(state.history)[_NEAREST_LAG:]
    lags = earlier.size
    if lags == 0:
        return
    short, middle, long = state.distances[0], state.distances[1], state.distances[2]
    if state.history.count <= LENGTH:  # a new lag has matched nothing yet
        for distances in (short, middle, long):
            distances[lags - 1] = distances[max(0, lags - 2)] + abs(value - earlier[lags - 1])
    # Positive floats are ordered as their bits are, and only a minimum of integers is vectorised.
    a = b = c = np.int32(2**31 - 1)
    for lag in range(lags):
        difference = abs(value - earlier[lag]) + _TINY
        x = short[lag] + np.float32(1 / _STRETCHES[0]) * (difference - short[lag])
        y = middle[lag] + np.float32(1 / _STRETCHES[1]) * (difference - middle[lag])
        z = long[lag] + np.float32(1 / _STRETCHES[2]) * (difference - long[lag])
        short[lag], middle[lag], long[lag] = x, y, z
        a = min(a, np.float32(x).view(np.int32))
        b = min(b, np.float32(y).view(np.int32))
        c = min(c, np.float32(z).view(np.int32))
    if lags > 2 * _NEAREST_LAG and not context.settling:
        for cue, bits in enumerate((a, b, c)):
            cues[cue] = np.int32(bits).view(np.float32) * context.unit


def _changed(seen: Evidence) -> str:
    before, since = figures(seen.centre, seen.figure)
    return f"{seen.name} took a new shape, {since} from its nearest precedent instead of {before}"


DETECTOR = Detector(
    "novelty",
    1,
    _RECORD,
    _step,
    (
        Gauge(0, 1, None, 2.0, 0.07),
        Gauge(1, 1, None, 2.0, 0.035),
        Gauge(2, 1, 0.5, None, 0.04),
        Gauge(2, 64, 0.2, 2.0, 0.005),
    ),
    lasting=_changed,
)

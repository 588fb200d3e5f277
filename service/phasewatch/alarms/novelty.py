"""The latest stretch is far from every earlier one: a discord of the left matrix profile.

A stretch fades exponentially instead of having an edge, so each distance is one running mean of
the differences at its lag, and a sample costs one pass over the history.
"""

import numpy as np

from phasewatch.alarms.measures.context import largest_difference, scaled
from phasewatch.alarms.measures.contract import Detector, Evidence, figures
from phasewatch.alarms.measures.gauges import Gauge
from phasewatch.alarms.measures.history import LENGTH, history_of, latest, push
from phasewatch.kernels.compiling import Record, kernel
from phasewatch.signals.samples import Floats

SHORT, LONG = 8, 32  # samples in a stretch
_NEAREST_LAG = 16  # nearer stretches overlap this one, and match it trivially
_REACH = 0.5  # spans that one difference counts for at most, or a burst would be recalled for long
_TINY = np.float32(1e-20)  # keeps the distances from becoming denormal, and slow

_RECORD = np.dtype([("history", history_of(LENGTH)), ("distances", "<f4", (2, LENGTH))])


@kernel
def _step(state: Record, channels: Record, own: int, cues: Floats) -> None:
    context = channels[own].context
    if not context.unit:
        return
    value = np.float32(scaled(context, context.tamed))
    push(state.history, value)
    earlier = latest(state.history)[_NEAREST_LAG:]
    lags = earlier.size
    if lags == 0:
        return
    short, long = state.distances[0], state.distances[1]
    if state.history.count <= LENGTH:  # a new lag has matched nothing yet
        first, before = abs(value - earlier[lags - 1]), max(0, lags - 2)
        short[lags - 1], long[lags - 1] = short[before] + first, long[before] + first
    most = largest_difference(context, _REACH)
    # Positive floats are ordered as their bits are, and only a minimum of integers is vectorised.
    least_short = least_long = np.int32(2**31 - 1)
    for lag in range(lags):
        difference = min(abs(value - earlier[lag]), most) + _TINY
        short[lag] = near = short[lag] + np.float32(1 / SHORT) * (difference - short[lag])
        long[lag] = far = long[lag] + np.float32(1 / LONG) * (difference - long[lag])
        least_short = min(least_short, np.float32(near).view(np.int32))
        least_long = min(least_long, np.float32(far).view(np.int32))
    if lags > LONG and not context.settling:
        cues[0] = np.int32(least_short).view(np.float32) * context.unit
        # Once the short stretch is familiar again, the long one only remembers.
        cues[1] = min(np.int32(least_long).view(np.float32) * context.unit, 2 * cues[0])


def _changed(seen: Evidence) -> str:
    before, since = figures(seen.centre, seen.figure)
    return f"{seen.name} took a new shape, {since} from its nearest precedent instead of {before}"


DETECTOR = Detector(
    "novelty",
    2,
    _RECORD,
    _step,
    (
        Gauge(0, 1, 0.5, 2.0, 0.035, keen=True),
        Gauge(1, 64, 0.4, 3.0, 0.005, delay=2 * LONG),
    ),
    lasting=_changed,
)

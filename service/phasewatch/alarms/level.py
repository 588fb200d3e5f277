"""The level lies beyond where it has been, or has left its recent course faster than ever."""

import numpy as np

from phasewatch.alarms.measures.context import long_mean
from phasewatch.alarms.measures.contract import Detector, Evidence, figures
from phasewatch.alarms.measures.episodes import LATEST_ACCEPTANCE
from phasewatch.alarms.measures.gauges import Gauge
from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel
from phasewatch.signals.samples import Floats

_VALUE, _TAMED, _DEPARTURE = range(3)
_COURSE = 256  # samples in the mean that a departure is measured from


@kernel
def _step(state: Record, channels: Record, own: int, cues: Floats) -> None:
    context = channels[own].context
    if context.jumped:
        # An excursion that is over before it was accepted has not changed the course.
        back = abs(context.local - state.left) < abs(context.local - state.course)
        if back and context.seen - state.left_at < LATEST_ACCEPTANCE:
            state.course = state.left
        state.left, state.left_at = state.course, context.seen
    state.course = long_mean(context, state.course, _COURSE)
    cues[_VALUE], cues[_TAMED] = context.value, context.tamed
    cues[_DEPARTURE] = context.tamed - state.course


def _moved(seen: Evidence) -> str:
    before, since = figures(seen.before, seen.since)
    return f"{seen.name} {'rose' if seen.since > seen.before else 'fell'} from {before} to {since}"


DETECTOR = Detector(
    "level",
    2,
    np.dtype([("course", REAL), ("left", REAL), ("left_at", COUNT)]),
    _step,
    (
        Gauge(_VALUE, 1, 0.6, None, 0.15, both_sides=True, keen=True),
        Gauge(_TAMED, 16, 1.0, 6.0, 0.04, both_sides=True),
        Gauge(_TAMED, 64, 0.8, 6.0, 0.02, both_sides=True),
        Gauge(_TAMED, 256, 0.5, 6.0, 0.01, both_sides=True),
        Gauge(_TAMED, 1024, 0.5, 6.0, 0.01, both_sides=True),
        Gauge(_DEPARTURE, 4, 1.2, None, 0.1, both_sides=True),
    ),
    lasting=_moved,
    stays="there",
    fits=lambda seen: abs(seen.since - seen.before) > 1.5 * seen.swing,
)

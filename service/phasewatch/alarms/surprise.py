"""Samples lie far from what the predictor, the local mean or the cycle leads one to expect.

The predictor soon adapts to a fault, so its errors are held against their own long past. A sample
that is where it was a period or two ago is excused, so a spike that always comes is no surprise.
"""

from phasewatch.alarms.measures.contract import NO_STATE, Detector, Evidence, figures
from phasewatch.alarms.measures.gauges import Gauge
from phasewatch.kernels.compiling import Record, kernel
from phasewatch.signals.samples import Floats

_ERROR, _UNEXPLAINED, _OUTLYING = range(3)


@kernel
def _step(state: Record, channels: Record, own: int, cues: Floats) -> None:
    context = channels[own].context
    if not context.settling:
        cues[_ERROR] = abs(context.value - context.expected)
        cues[_UNEXPLAINED] = min(cues[_ERROR], context.off_cycle)
        cues[_OUTLYING] = min(abs(context.value - context.local), context.off_cycle)


def _changed(seen: Evidence) -> str:
    before, since = figures(seen.centre, seen.figure)
    return f"{seen.name} became harder to predict, its usual error going from {before} to {since}"


DETECTOR = Detector(
    "surprise",
    2,
    NO_STATE,
    _step,
    (
        Gauge(_OUTLYING, 4, None, 3.0, 0.05),
        Gauge(_UNEXPLAINED, 1, 1.0, None, 0.025),
        Gauge(_UNEXPLAINED, 4, None, 1.0, 0.05),
        Gauge(_ERROR, 64, 0.25, None, 0.025),
        Gauge(_ERROR, 256, 0.5, None, 0.01),
    ),
    lasting=_changed,
)

"""The signal leaves its last few samples abruptly, for how calm it has lately been.

A signal takes its largest steps in its busy hours, and those would hide a jolt in the calm ones.
"""

import numpy as np

from phasewatch.alarms.measures.contract import Detector
from phasewatch.alarms.measures.gauges import Gauge
from phasewatch.kernels.compiling import REAL, Record, kernel
from phasewatch.signals.samples import Floats

_COURSE = 12  # samples in the mean that a step is measured from
_MEMORIES = (64, 1024)  # samples in the mean step: of late, and in the long run
_CALMEST = 0.2  # of the long run's step is added to that of late, or any stir would be a jolt
_REACH = 8.0  # mean steps that one step counts for at most, or a glitch would deafen it


@kernel
def _step(state: Record, channels: Record, own: int, cues: Floats) -> None:
    context, sizes = channels[own].context, state.sizes
    if context.seen == 1 or context.gap:
        state.course = context.value
    step = context.value - state.course
    state.course += (context.tamed - state.course) / min(context.seen, _COURSE)
    if sizes[1] > 0 and not context.settling:
        cues[0] = step / (sizes[0] + _CALMEST * sizes[1])
    if context.step == 0:
        return  # a rest says nothing of how the signal moves
    for i in range(2):
        known = sizes[i] > 0 and context.seen > _COURSE
        size = min(abs(step), _REACH * sizes[i]) if known else abs(step)
        sizes[i] += (size - sizes[i]) / min(context.seen, _MEMORIES[i])


DETECTOR = Detector(
    "jolt",
    1,
    np.dtype([("course", REAL), ("sizes", REAL, 2)]),
    _step,
    (
        Gauge(0, 1, None, 1.8, 1.0, in_units=False, both_sides=True),
        Gauge(0, 4, 0.6, 1.8, 0.5, in_units=False, both_sides=True),
    ),
)

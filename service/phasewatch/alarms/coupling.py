"""A channel has stopped moving with the one that it follows most closely.

The cue is whether the two are on their usual sides of their local means. That is the quadrant
correlation, which neither scale nor outliers affect.
"""

import numpy as np

from phasewatch.alarms.measures.contract import Detector, Evidence
from phasewatch.alarms.measures.gauges import Gauge
from phasewatch.kernels.compiling import COUNT, Record, kernel
from phasewatch.signals.names import MAX_COLUMNS
from phasewatch.signals.samples import Floats

LEAST_AGREEMENT = 0.4  # the quadrant correlation of Gaussian channels that correlate at 0.6
_MEMORY = 4096  # rows
_LEARNING = 256  # rows before a partner is chosen
_COMPARED = 16  # channels a row, in turn, so that a wide table costs no more a sample

_RECORD = np.dtype(
    [
        ("agreement", "<f4", MAX_COLUMNS),
        ("compared", "<f4", MAX_COLUMNS),
        ("next", COUNT),
        ("partner", COUNT),
    ]
)


@kernel
def _together(one: Record, other: Record) -> float:
    return float(np.sign(one.tamed - one.local) * np.sign(other.tamed - other.local))


@kernel
def _step(state: Record, channels: Record, own: int, cues: Floats) -> None:
    context, agreement = channels[own].context, state.agreement
    count = min(channels.size, MAX_COLUMNS)
    partner, other = state.partner % count, state.next % count
    for _ in range(min(count, _COMPARED)):
        other = other + 1 if other + 1 < count else 0
        if other != own and channels[other].context.watched:
            state.compared[other] = compared = min(state.compared[other] + 1, _MEMORY)
            agreement[other] += (
                _together(context, channels[other].context) - agreement[other]
            ) / compared
            if compared >= _LEARNING and abs(agreement[other]) > abs(agreement[partner]):
                partner = other
    state.partner, state.next = partner, other
    known = state.compared[partner] >= _LEARNING and abs(agreement[partner]) >= LEAST_AGREEMENT
    if known and channels[partner].context.watched:
        cues[0] = _together(context, channels[partner].context) * agreement[partner] < 0


def _parted(seen: Evidence) -> str:
    partner = seen.channels[seen.state["partner"] % len(seen.channels)]
    return (
        f"{seen.name} stopped moving with {partner}, agreeing {1 - seen.figure:.0%} of the time "
        f"instead of {1 - seen.centre:.0%}"
    )


DETECTOR = Detector(
    "coupling",
    1,
    _RECORD,
    _step,
    tuple(Gauge(0, window, 0.3, 1.0, 0.05, in_units=False) for window in (64, 256)),
    lasting=_parted,
)

"""A gauge is the mean of one cue over one window, held against the peaks of its own past.

There are two ways to stand out. A figure may beat the record by a margin, which catches what is
new, however slight. Or it may lie several times as far out as the usual peak, which catches a
second incident that the first would hide, unless it has become a habit. Neither assumes a
distribution. Both margins widen with the scatter of the peaks as the signal ages, because a
heavy tail keeps setting records and a light one does not.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasewatch.alarms.measures.peaks import ALIKE, BLOCKS, DOWN, PEAKS, UP
from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel

PARTS = 4  # a window moves on by this share of itself

YOUTH = 5000  # samples from which more of the peaks' scatter is added to the margins
MATURITY = 131_072  # and from which no more of it is
HEAD_START = 0.1  # factors of e in age that count from the first, for a young heavy tail
RECORD_SCATTER, USUAL_SCATTER = 1.0, 3.0  # spreads added for each factor of e in age
CHANNEL_MARGIN = 0.5  # share added to the margins for each factor of e in channels
# What each sensitivity multiplies the margins by, and a keen gauge's record margin besides.
CAUTION = {"low": (1.5, 1.0), "normal": (1.0, 1.0), "high": (0.9, 0.06)}
_ECHO = 0.4  # a window whose newest part is less far out than this share of it is only an echo
_ROUNDING = 1e-9


class Gauge(NamedTuple):
    """A margin of None switches its rule off."""

    cue: int
    """Which of its detector's cues it averages."""
    window: int
    record: float | None
    """The margin beyond the record, as a share of the record's distance from the centre."""
    usual: float | None
    """The same for the usual peak."""
    least: float = 0.0
    """Added to both margins: in spans of the signal, or as it is if not `in_units`."""
    in_units: bool = True
    both_sides: bool = False
    delay: int = 0
    """Rows for which the cue may still tell of what is over."""
    logarithmic: bool = False
    """Whether the figure is the logarithm of the mean."""
    keen: bool = False
    """Whether nearly any new record stands out at high sensitivity."""


PLAN = np.dtype(
    [(name, COUNT) for name in ("cue", "window", "delay", "stride")]
    + [(name, COUNT) for name in ("in_units", "both_sides", "logarithmic")]
    + [(name, REAL) for name in ("record", "usual", "least", "caution", "keen")]
)
GAUGE = np.dtype(
    [
        ("sum", REAL),  # of the part being filled
        ("taken", COUNT),
        ("parts", REAL, PARTS),
        ("moves", COUNT),
        ("figure", REAL),
        ("newest", REAL),  # the same over the last part alone
        ("excess", REAL),
        ("calm_row", COUNT),  # the first row after the last usual figure
        ("accepting", COUNT),  # the row up to which it is still taking in a new normal
        ("tripped", COUNT),  # the last row at which it stood out in an episode
        ("peaks", PEAKS),
    ]
)


def plan(gauges: Sequence[Gauge], sensitivity: str) -> NDArray[Any]:
    """The gauges as kernels read them."""
    plans = np.zeros(len(gauges), PLAN)
    for row, gauge in zip(plans, gauges, strict=True):
        for name, value in gauge._asdict().items():
            row[name] = math.inf if value is None else value
        row["stride"] = max(1, gauge.window // PARTS)
        row["caution"], keen = CAUTION[sensitivity]
        row["keen"] = keen if gauge.keen else 1.0
    return plans


@kernel
def move(gauge: Record, plan: Record) -> bool:
    """Close the part that has filled, and say whether there is a new figure."""
    parts = plan.window // plan.stride
    gauge.parts[gauge.moves & (parts - 1)] = gauge.sum
    newest = gauge.sum / plan.stride
    gauge.sum, gauge.taken = 0.0, 0
    gauge.moves += 1
    mean = (gauge.parts[0] + gauge.parts[1] + gauge.parts[2] + gauge.parts[3]) / plan.window
    gauge.figure = math.log(mean + 1e-300) if plan.logarithmic else mean
    gauge.newest = math.log(newest + 1e-300) if plan.logarithmic else newest
    return bool(gauge.moves >= parts)


@kernel
def excess(gauge: Record, plan: Record, context: Record, channels: int) -> float:
    """0 for a figure within the usual peaks, rising to 1 at the threshold, and on beyond it."""
    past = gauge.peaks
    distance = gauge.figure - past.centre
    side = UP if distance > 0 else DOWN
    usual, record = past.usual[side], past.record[side]
    if abs(distance) <= usual or not past.judged or (side == DOWN and not plan.both_sides):
        return 0.0
    if (gauge.newest - past.centre) / distance < _ECHO:
        return 0.0
    caution = plan.caution * max(1.0, BLOCKS / 2 / past.judged)
    crowding = CHANNEL_MARGIN * math.log(channels)
    age = HEAD_START + math.log(min(max(context.seen, YOUTH), MATURITY) / YOUTH)
    scatter = past.spread[side] * age
    least = plan.least * (context.span if plan.in_units else 1.0)
    threshold = math.inf
    if plan.usual < math.inf:
        margin = plan.usual * usual + USUAL_SCATTER * scatter + 2 * least
        threshold = max(usual + caution * (1 + crowding) * margin, past.habit[side] / ALIKE)
    if plan.record < math.inf:
        margin = plan.record * record + RECORD_SCATTER * scatter + least
        threshold = min(threshold, record + caution * (plan.keen + crowding) * margin)
    rounding = _ROUNDING * (abs(past.centre) + abs(distance))
    return float((abs(distance) - usual) / (threshold - usual + rounding))

"""What every detector knows of a channel's newest sample."""

import math

import numpy as np

from phasewatch.alarms.measures import peaks
from phasewatch.alarms.measures.peaks import DOWN, PEAKS, UP
from phasewatch.prediction.kernels.compiling import COUNT, REAL, Record, kernel

LOCAL = 64  # samples in the local mean
WARM_UP = 32  # samples in which the predictor's errors say nothing of the signal
LONGEST_SETTLING = 64
_LARGEST = 1e150  # whose square is still a number
_FIRST_BLOCK = 8

CONTEXT = np.dtype(
    [
        ("row", COUNT),
        ("time", REAL),  # the row's; NaN with no clock
        ("pace", REAL),  # seconds a row, of late
        ("skipped", COUNT),  # rows that a jump in time left out before this one
        ("value", REAL),
        ("expected", REAL),  # what the predictor said of it
        ("watched", COUNT),  # 0 for a missing or frozen sample, which the gauges never see
        ("outage", COUNT),  # the kind of outage that has lasted too long, or 0
        ("outage_onset", COUNT),
        ("outage_time", REAL),
        ("seen", COUNT),  # watched samples
        ("gap", COUNT),  # rows that went unwatched just before this one
        ("settling", COUNT),  # samples for which a gap still explains an error
        ("recent", REAL, 3),  # the newest samples, newest first
        ("tamed", REAL),  # the sample, with a lone spike cut down to the span
        ("step", REAL),  # from the tamed sample before
        ("local", REAL),  # the mean of the latest tamed samples
        ("off_cycle", REAL),  # distance from the same place in earlier cycles; set by `cycle`
        ("span", REAL),  # from the usual low to the usual high
        ("origin", REAL),  # with `unit`, what brings samples within single precision
        ("unit", REAL),
        ("peaks", PEAKS),
    ]
)


@kernel
def arrive(context: Record, row: int, time: float, skipped: int, value: float) -> None:
    """Begin a row. The detectors of outages then decide whether it is watched."""
    context.gap = (0 if context.watched else context.gap + 1) + skipped
    pace = (time - context.time) / (1 + skipped)
    if pace > 0 and context.seen:
        context.pace += (pace - context.pace) / (min(context.seen, LOCAL) if context.pace else 1)
    context.row, context.time, context.skipped = row, time, skipped
    context.value, context.outage = value, 0
    context.watched = abs(value) <= _LARGEST


@kernel
def admit(context: Record) -> None:
    """Take in a watched sample."""
    value, recent = context.value, context.recent
    if context.seen == 0:
        recent[0] = recent[1] = context.origin = context.tamed = value
        context.gap = 0
    context.seen += 1
    if context.unit == 0:
        context.unit = abs(value - context.origin)
    settling = max(context.settling - 1, min(2 * context.gap, LONGEST_SETTLING))
    context.settling = max(settling, WARM_UP - context.seen)
    recent[0], recent[1], recent[2] = value, recent[0], recent[1]
    median = max(min(recent[0], recent[1]), min(max(recent[0], recent[1]), recent[2]))
    reach = context.span if context.span > 0 else math.inf
    tamed = min(max(value, median - reach), median + reach)
    context.step, context.tamed = tamed - context.tamed, tamed
    context.local += (tamed - context.local) / min(context.seen, LOCAL)
    peaks.add(context.peaks, value, _FIRST_BLOCK, 1)


@kernel
def review(context: Record) -> None:
    peaks.review(context.peaks)
    context.span = context.peaks.usual[UP] + context.peaks.usual[DOWN]


@kernel
def scaled(context: Record, value: float) -> float:
    """A sample as single precision can hold it, squares included."""
    return min(max((value - context.origin) / context.unit, -1e15), 1e15) if context.unit else 0.0

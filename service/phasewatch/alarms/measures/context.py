"""What every detector knows of a channel's newest sample."""

import numpy as np

from phasewatch.alarms.measures import peaks
from phasewatch.alarms.measures.peaks import DOWN, PEAKS, UP
from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel

LOCAL = 64  # samples in the local mean
WARM_UP = 32  # samples in which the predictor's errors say nothing of the signal
LONGEST_SETTLING = 64
_OPENING = 128  # samples in which a glitch may not have been tamed, so no long mean starts yet
_JUMP = 8  # samples
_LARGEST = 1e150  # whose square is still a number
# A short excursion is cut down to this many spans, or every mean would echo it for long after.
# Once a good share of the samples is that far out, they are the signal.
_REACH, _WILD_MEMORY, _MOSTLY_WILD = 1.5, 32, 0.4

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
        ("wild", REAL),  # the share of the latest samples that were out of reach
        ("away", COUNT),  # samples in a row that were over a span from the local mean
        ("jumped", COUNT),  # the local mean has just moved to them
        ("tamed", REAL),  # the sample, brought within reach of the local mean
        ("step", REAL),  # from the tamed sample before
        ("local", REAL),  # the mean of the latest tamed samples
        ("off_cycle", REAL),  # distance from the same place in earlier cycles; set by `cycle`
        ("span", REAL),  # from the usual low to the usual high
        ("origin", REAL),  # with `unit`, what brings samples within single precision; or 0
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
    value = context.value
    if context.seen == 0:
        context.tamed, context.gap = value, 0
    context.seen += 1
    if context.unit == 0 and context.peaks.judged:
        context.origin = context.peaks.centre
        context.unit = context.span or abs(value - context.origin)
    settling = max(context.settling - 1, min(2 * context.gap, LONGEST_SETTLING))
    context.settling = max(settling, WARM_UP - context.seen)
    _follow_jumps(context)
    reach = _REACH * context.span
    tamed = min(max(value, context.local - reach), context.local + reach) if reach else value
    context.wild += ((tamed != value) - context.wild) / _WILD_MEMORY
    if context.wild > _MOSTLY_WILD:
        tamed = value
    context.step, context.tamed = tamed - context.tamed, tamed
    context.local += (tamed - context.local) / min(context.seen, LOCAL)
    peaks.add(context.peaks, value, 1, 1)


@kernel
def _follow_jumps(context: Record) -> None:
    """Move the local mean at once to a level that has held far from it."""
    offset = context.value - context.local
    far = abs(offset) > context.span > 0
    same_side = (offset > 0) == (context.tamed > context.local)
    context.away = (context.away + 1 if same_side else 1) if far else 0
    context.jumped = context.away >= _JUMP
    if context.jumped:
        context.local, context.away, context.wild = context.value, 0, 0.0


@kernel
def review(context: Record) -> None:
    peaks.review(context.peaks)
    context.span = context.peaks.usual[UP] + context.peaks.usual[DOWN]


@kernel
def long_mean(context: Record, mean: float, memory: int) -> float:
    """A running mean of tamed samples, with the newest."""
    if context.seen <= _OPENING:
        return float(context.local)
    return float(mean + (context.tamed - mean) / min(context.seen - LOCAL, memory))


@kernel
def scaled(context: Record, value: float) -> float:
    """A sample as single precision can hold it, squares included."""
    return min(max((value - context.origin) / context.unit, -1e15), 1e15) if context.unit else 0.0


@kernel
def largest_difference(context: Record, spans: float) -> np.float32:
    """So many spans, between scaled samples. With no span yet, there is no limit."""
    return np.float32(min(spans * context.span / context.unit, 1e16) if context.span > 0 else 1e16)

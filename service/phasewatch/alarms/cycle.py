"""A spike or a cycle that always comes has not.

The period is the lag at which the signal has lately differed least from itself. It is sought among
samples, and among bins of 12 and of 144, which divide a day at all the common rates. What the last
three periods agree on is expected now.
"""

import math

import numpy as np

from phasewatch.alarms.measures.context import largest_difference, scaled
from phasewatch.alarms.measures.contract import Detector, Evidence, figures
from phasewatch.alarms.measures.gauges import Gauge
from phasewatch.alarms.measures.history import history_of, latest, push
from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel
from phasewatch.signals.samples import Floats

SCALES = (1, 12, 144)  # rows in a bin
SHORTEST, LONGEST = 16, 720  # periods, in bins; a shorter one is found as its multiple
PERIODS = 3  # two spikes at any distance look like a period
_MEMORY = 2048  # bins over which the lags are compared
_CHANCE = 7.0  # over the root of their number: the dip that the best lag of noise stays within
_REACH = 2.0  # spans that one difference counts for at most, or a glitch would choose the period
_REVIEW = 16  # bins between two choices of the period

_SCALE = np.dtype(
    [
        ("history", history_of(PERIODS * LONGEST + 8)),
        ("distances", "<f4", LONGEST),  # mean squares, from a lag of 1
        ("period", COUNT),
        ("periodic", COUNT),  # whether that lag matches better than chance would have it
        ("sum", REAL),
        ("high", REAL),
        ("low", REAL),
        ("samples", COUNT),  # in the open bin
        ("rows", COUNT),  # the same, with those that went unwatched
        ("due", REAL),  # what was expected and what came, at the last shortfall
        ("came", REAL),
    ]
)
_RECORD = np.dtype([(f"scale{rows}", _SCALE) for rows in SCALES])


@kernel
def _step(state: Record, channels: Record, own: int, cues: Floats) -> None:
    context = channels[own].context
    context.off_cycle = math.inf
    if not context.unit:
        return
    value = scaled(context, context.value)
    for cue, scale in enumerate((state.scale1, state.scale12, state.scale144)):
        rows = SCALES[cue]
        if context.gap:
            _bridge(scale, rows, context.gap, value)
        if scale.samples == 0:
            scale.sum, scale.high, scale.low = 0.0, value, value
        scale.sum += value
        scale.high, scale.low = max(scale.high, value), min(scale.low, value)
        scale.samples += 1
        scale.rows += 1
        if scale.rows >= rows:
            # About the mean of a smooth or noisy bin, but about the spike of one that has a spike.
            push(scale.history, scale.high + scale.low - scale.sum / scale.samples)
            scale.samples = scale.rows = 0
            _learn(scale, context)
            cues[cue] = _shortfall(scale, context)
    past, period = latest(state.scale1.history), _period(state.scale1)
    if 2 * period < past.size:
        nearest = min(abs(past[0] - past[period]), abs(past[0] - past[2 * period]))
        context.off_cycle = nearest * context.unit


@kernel
def _period(scale: Record) -> int:
    return int(min(max(scale.period, SHORTEST), LONGEST))


@kernel
def _bridge(scale: Record, rows: int, gap: int, value: float) -> None:
    """Keep the phase through a gap, by repeating the last period."""
    period = _period(scale)
    bins, scale.rows = (scale.rows + gap) // rows, (scale.rows + gap) % rows
    if bins:
        scale.samples = 0
    for _ in range(bins % period):
        past = latest(scale.history)
        push(scale.history, past[period - 1] if period <= past.size else value)


@kernel
def _learn(scale: Record, context: Record) -> None:
    past, distances = latest(scale.history), scale.distances
    value, earlier = past[0], past[1 : LONGEST + 1]
    most, tiny = largest_difference(context, _REACH), np.float32(1e-20)
    count = np.float32(min(scale.history.count, _MEMORY + LONGEST))
    for i in range(earlier.size):
        difference = min(abs(value - earlier[i]), most)
        weight = np.float32(1) / min(count - np.float32(np.int32(i + 1)), np.float32(_MEMORY))
        distances[i] += weight * (difference * difference + tiny - distances[i])
    if scale.history.count % _REVIEW == 0:
        best, total, nearer = SHORTEST, 0.0, 0.0
        for lag in range(1, min(LONGEST, (past.size - 2) // PERIODS) + 1):
            total += distances[lag - 1]
            if lag >= SHORTEST and distances[lag - 1] <= distances[best - 1]:
                best, nearer = lag, total / lag
        chance = _CHANCE / math.sqrt(min(scale.history.count, _MEMORY))
        scale.period, scale.periodic = best, distances[best - 1] < nearer * (1 - chance)


@kernel
def _shortfall(scale: Record, context: Record) -> float:
    """How much nearer the centre the signal is than all the last periods were, if at all.

    It is judged a bin late, and may come a bin early or late, as a period is seldom whole.
    """
    past, period = latest(scale.history), _period(scale)
    if not scale.periodic or PERIODS * period + 1 >= past.size or not context.peaks.judged:
        return math.nan
    earlier = past[1 + period], past[1 + 2 * period], past[1 + 3 * period]
    low, high = min(earlier), max(earlier)
    centre = scaled(context, context.peaks.centre)
    above = low - max(past[0], past[1], past[2], centre)
    below = min(past[0], past[1], past[2], centre) - high
    shortfall = max(above, below) - (high - low)
    if shortfall <= 0:
        return 0.0
    scale.due = context.origin + (low + high) / 2 * context.unit
    scale.came = context.origin + past[1] * context.unit
    return float(shortfall * context.unit)


def _absent(seen: Evidence) -> str:
    scale = seen.state[f"scale{SCALES[seen.cue]}"]
    came, due = figures(float(scale["came"]), float(scale["due"]))
    return f"{seen.name} was at {came} when its cycle always brings about {due}"


DETECTOR = Detector(
    "cycle",
    1,
    _RECORD,
    _step,
    tuple(Gauge(cue, 1, 1.0, 3.0, 0.17, delay=3 * rows) for cue, rows in enumerate(SCALES)),
    brief=_absent,
)

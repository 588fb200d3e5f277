"""A past taken apart: its gaps, glitches and level shifts, and the shape of each cycle.

A shape is found as it was known at each moment, by seasonal exponential smoothing.
A sample's distance from the mean of the turn that it ends is averaged with those at the same phase
of earlier turns (Winters, 1960). A departure far beyond the usual counts only once it has come
twice, so a glitch leaves no echo and a recurring spike keeps its height. Neighbouring phases are
then averaged as widely as pays, which is what makes two turns of a long cycle enough.
"""

import math
from typing import NamedTuple

import numpy as np

from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import Floats

_STRETCHES = 16
_SHIFT = 6.0  # times the largest step that recurs


@compiled(error_model="numpy")
def cleaned(samples: Floats) -> Floats:
    """Gaps bridged by lines, and brief excursions cut back to the range that recurs.

    That range is the one that two stretches of sixteen reach, widened by half each way. Whatever
    lasts five samples is left alone, so a new level is.
    """
    n, values = len(samples), samples.copy()
    last = -1
    for i in range(n):
        if not math.isnan(samples[i]):
            before = samples[last] if last >= 0 else samples[i]
            for j in range(last + 1, i):
                values[j] = before + (samples[i] - before) * (j - last) / (i - last)
            last = i
    for j in range(last + 1, n):
        values[j] = samples[last] if last >= 0 else 0.0
    if n < 2 * _STRETCHES:
        return values

    lowest = low = math.inf
    highest = high = -math.inf
    for part in range(_STRETCHES):
        least, most = math.inf, -math.inf
        for i in range(part * n // _STRETCHES, (part + 1) * n // _STRETCHES):
            least, most = min(least, values[i]), max(most, values[i])
        lowest, low = min(lowest, least), min(low, max(lowest, least))
        highest, high = max(highest, most), max(high, min(highest, most))
    low, high = low - (high - low) / 2, high + (high - low) / 2
    run = 0
    for i in range(n + 1):
        if i < n and not low <= values[i] <= high:
            run += 1
        elif run:
            for j in range(i - run, i if run < 5 else 0):
                values[j] = min(max(values[j], low), high)
            run = 0
    return values


@compiled(error_model="numpy")
def turn_before(values: Floats, samples: Floats, period: float) -> Floats:
    """For each of the `values`, that at the same point of the last turn that was not missing."""
    before, turns, lag = np.empty(len(values)), np.ones(len(values), np.int64), round(period)
    for t in range(len(values)):
        if t >= lag and math.isnan(samples[t - lag]):
            turns[t] += turns[t - lag]
        before[t] = values[max(t - round(turns[t] * period), 0)]
    return before


def level_shifts(values: Floats, turns: float) -> Floats:
    """What lifts each sample to the present level, past steps that are far beyond all others.

    Such steps are left in if there are enough of them to come in each of a cycle's `turns`.
    """
    steps, lifts = np.diff(values), np.zeros(len(values))
    if len(steps) >= 2 * _STRETCHES:
        sizes = np.abs(steps)
        largest = np.maximum.reduceat(sizes, np.arange(_STRETCHES) * len(sizes) // _STRETCHES)
        (shifts,) = np.nonzero(sizes > _SHIFT * np.sort(largest)[-_STRETCHES // 4])
        for place in shifts if len(shifts) < min(turns - 0.5, _STRETCHES) else ():
            lifts[: place + 1] += steps[place]
    return lifts


@compiled(error_model="numpy")
def running_size(values: Floats, rate: float) -> Floats:
    """The exponential average of the absolute values, which starts as their plain average.

    It stands still over NaN.
    """
    sizes, size, seen = np.empty(len(values)), 0.0, 0
    for i in range(len(values)):
        if not math.isnan(values[i]):
            size += (rate if seen * rate > 1 else 1 / (seen + 1)) * (abs(values[i]) - size)
            seen += 1
        sizes[i] = size
    return sizes


@compiled
def summed(values: Floats) -> Floats:
    """Running sums from zero, so that `sums[j] - sums[i]` adds up `values[i:j]`."""
    sums = np.zeros(len(values) + 1)
    for i in range(len(values)):
        sums[i + 1] = sums[i] + values[i]
    return sums


_MEMORY = 12  # turns
_OUTLYING = 6.0  # mean absolute deviations
_PUNCTUAL = 0.6  # spikes count unless they miss by this share of their power, as heartbeats do
_SAMPLES = 1024  # on which widths are compared
_BATCHES = 32


class Profile(NamedTuple):
    """`shape[t]` rests on the turns before that of `t`, and runs one turn past the samples."""

    shape: Floats
    sharp: Floats  # the part of the shape that is a recurring spike; otherwise 0
    explained: float  # the mean square that the shape removes
    evidence: float  # its t statistic, allowing for correlated errors


@compiled(error_model="numpy", fastmath={"reassoc", "contract"})
def profile(values: Floats, period: float) -> Profile:
    """Needs more than one turn of `values`."""
    n, turn = len(values), round(period)
    swings = _swings(values, turn)
    rough = _smooth_over_turns(swings, period)
    sums = summed(rough)
    first = max(turn, n - max(4 * _SAMPLES, 2 * turn))
    stride = (n - first) // _SAMPLES | 1

    reach, least, half = 0, math.inf, 0
    while half == 0 or 16 * half <= turn:
        error = 0.0
        for t in range(first, n, stride):
            error += abs(swings[t] - (sums[t + half + 1] - sums[t - half]) / (2 * half + 1))
        if error < least:
            reach, least = half, error
        half = 3 * half + 1

    shape, sharp = np.empty(n + turn + 1), np.zeros(n + turn + 1)
    limit = _OUTLYING * least / len(range(first, n, stride))
    for t in range(len(shape)):
        start = max(0, t - reach)
        shape[t] = (sums[t + reach + 1] - sums[start]) / (t + reach + 1 - start)
        if abs(rough[t] - shape[t]) > limit:
            sharp[t] = rough[t] - shape[t]

    claimed = missed = 0.0
    for t in range(2 * turn, n):
        if sharp[t]:
            claimed, missed = claimed + sharp[t] ** 2, missed + (swings[t] - rough[t]) ** 2
    for t in range(len(sharp) if missed > _PUNCTUAL * claimed else 0):
        sharp[t] = 0.0

    power = match = 1e-300
    for t in range(turn, n):
        power, match = power + shape[t] * shape[t], match + shape[t] * swings[t]
    gain, doubt = min(max(match / power, 0.0), 1.0), 1e-300
    for batch in range(_BATCHES):
        pull = 0.0
        for t in range(
            turn + batch * (n - turn) // _BATCHES, turn + (batch + 1) * (n - turn) // _BATCHES
        ):
            pull += shape[t] * (swings[t] - match / power * shape[t])
        doubt += pull * pull
    for t in range(len(shape)):
        shape[t] = gain * shape[t] + sharp[t]
    explained = gain * (2 * match - gain * power) / (n - turn)
    return Profile(shape, sharp, explained, match / math.sqrt(doubt))


@compiled(error_model="numpy")
def _swings(values: Floats, turn: int) -> Floats:
    """The samples less the mean of the turn that each ends, which goes back as a line at first."""
    n, sums = len(values), summed(values)
    swings, later = np.empty(n), min(2 * turn, n)
    slope = (sums[later] - sums[later - turn] - sums[turn]) / turn / max(later - turn, 1)
    for t in range(turn):
        swings[t] = values[t] - sums[turn] / turn - slope * (t + 1 - turn)
    for t in range(turn, n):
        swings[t] = values[t] - (sums[t + 1] - sums[t + 1 - turn]) * (1 / turn)
    offset = 0.0  # which a trend leaves, and which is no part of the cycle
    for t in range(n // turn * turn):
        offset += swings[t]
    offset /= n // turn * turn
    for t in range(n):
        swings[t] -= offset
    return swings


@compiled(error_model="numpy")
def _smooth_over_turns(swings: Floats, period: float) -> Floats:
    n, turn = len(swings), round(period)
    shape = np.zeros(n + turn + turn // 8 + 2)
    usual = 0.0
    for t in range(turn, n):
        usual += abs(swings[t] - swings[t - turn])
    limit = _OUTLYING * usual / (n - turn)
    start, lag, turns = 0, 0, 1
    while round(turns * period) < len(shape):
        before, lag = lag, round(turns * period) - start
        start, rate = start + lag, 1 / min(turns, _MEMORY)
        for t in range(start, min(round((turns + 1) * period), len(shape))):
            known = shape[t - lag]
            swing = swings[t - lag] if t - lag < n else known
            if turns > 1 and abs(swing - known) > limit:
                earlier = swings[min(max(t - lag - before, 0), n - 1)]
                third = known if turns > 2 else 0.0
                shape[t] = max(min(swing, earlier), min(max(swing, earlier), third))
            else:
                shape[t] = known + rate * (swing - known)
        turns += 1
    settled = round(min(n // turn, 4) * period)  # the first turn has no past, and borrows a shape
    for t in range(turn):
        shape[t] = shape[min(t + settled, len(shape) - 1)]
    return shape

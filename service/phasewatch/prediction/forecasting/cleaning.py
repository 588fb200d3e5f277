"""Samples made fit for least squares: no gaps, and no lone glitch."""

import math

import numpy as np

from phasewatch.kernels.cache import compiled
from phasewatch.signals.samples import Floats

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

"""The shape of one cycle, as it was known at each moment: seasonal exponential smoothing.

A sample's distance from the mean of the turn that it ends is averaged with those at the same phase
of earlier turns (Winters, 1960). A departure far beyond the usual counts only once it has come
twice, so a glitch leaves no echo and a recurring spike keeps its height. Neighbouring phases are
then averaged as widely as pays, which is what makes two turns of a long cycle enough.
"""

import math
from typing import NamedTuple

import numpy as np

from phasewatch.kernels.cache import compiled
from phasewatch.prediction.forecasting.cleaning import summed
from phasewatch.signals.samples import Floats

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

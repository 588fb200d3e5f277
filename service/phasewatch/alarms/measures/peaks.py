"""The highs and lows of a figure's whole past, in a fixed number of blocks.

When the blocks are full, neighbours merge and each covers twice as much. So their extremes are a
sample of block maxima, as in extreme value theory, whatever the signal's age: one incident touches
only a block or two, and what is needed to stand out grows with what has been seen.
"""

import math

import numpy as np

from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel
from phasewatch.signals.samples import Floats

BLOCKS = 32
LEAST_BLOCKS = 8  # before which nothing is judged
FIRST_BLOCK = 8  # samples, at least
LONGEST_BLOCK = 131_072  # samples; beyond it the oldest block is forgotten instead
ALIKE = 0.8  # two peaks within this ratio are the same thing happening again
UP, DOWN = 0, 1

# Each side's figures are distances from the centre.
PEAKS = np.dtype(
    [
        ("centre", REAL),  # the median of the blocks' means
        ("usual", REAL, 2),  # the peak that a quarter of the blocks reach
        ("spread", REAL, 2),  # from the one that three quarters reach to that
        ("record", REAL, 2),
        ("habit", REAL, 2),  # the record if it has been nearly matched, or else 0
        ("judged", COUNT),  # blocks behind the figures above
        ("stale", COUNT),
        ("filled", COUNT),  # whole blocks
        ("doublings", COUNT),
        ("taken", COUNT),  # figures in the open block
        ("high", REAL),
        ("low", REAL),
        ("total", REAL),
        ("extremes", REAL, (2, BLOCKS)),  # the highs, and the lows negated
        ("means", REAL, BLOCKS),
    ]
)


@kernel
def add(peaks: Record, figure: float, window: int, stride: int) -> None:
    """Take a figure that comes every `stride` samples. A block holds at least a `window`."""
    if peaks.taken == 0:
        peaks.high, peaks.low, peaks.total = figure, figure, 0.0
    peaks.high, peaks.low = max(peaks.high, figure), min(peaks.low, figure)
    peaks.total += figure
    peaks.taken += 1
    length = max(FIRST_BLOCK, window) << peaks.doublings
    if peaks.taken * stride >= length:
        _close_block(peaks, length < LONGEST_BLOCK)


@kernel
def _close_block(peaks: Record, growing: bool) -> None:
    highs, lows, means = peaks.extremes[UP], peaks.extremes[DOWN], peaks.means
    last = peaks.filled % BLOCKS
    highs[last], lows[last], means[last] = peaks.high, -peaks.low, peaks.total / peaks.taken
    peaks.filled, peaks.taken, peaks.stale = last + 1, 0, 1
    if peaks.filled == BLOCKS:
        peaks.filled = BLOCKS // 2 if growing else BLOCKS - 1
        peaks.doublings += growing
        for i in range(peaks.filled):
            a, b = (2 * i, 2 * i + 1) if growing else (i + 1, i + 1)
            highs[i], lows[i] = max(highs[a], highs[b]), max(lows[a], lows[b])
            means[i] = (means[a] + means[b]) / 2


@kernel
def review(peaks: Record) -> None:
    """Bring the centre and each side's figures up to date with the whole blocks."""
    count = peaks.filled % BLOCKS
    peaks.stale = 0
    if count < LEAST_BLOCKS:
        return
    peaks.judged = count
    peaks.centre = _nth_largest(peaks.means, count, count // 2)
    for side in range(2):
        extremes = peaks.extremes[side]
        centre = peaks.centre if side == UP else -peaks.centre
        usual = _nth_largest(extremes, count, max(3, count // 4))
        peaks.usual[side] = max(usual - centre, 0.0)
        peaks.spread[side] = usual - _nth_largest(extremes, count, count * 3 // 4)
        top, rival = 0, -math.inf
        for i in range(count):
            top = i if extremes[i] > extremes[top] else top
        for i in range(count):
            if abs(i - top) > 1:  # a neighbour may hold the same incident
                rival = max(rival, extremes[i])
        record = max(extremes[top] - centre, 0.0)
        peaks.record[side] = record
        peaks.habit[side] = record if rival - centre >= ALIKE * record else 0.0


@kernel
def accept(peaks: Record) -> None:
    """Make the latest extremes usual, as if they had been reached in a quarter of the past."""
    count = peaks.filled % BLOCKS
    for side in range(2):
        extremes = peaks.extremes[side]
        latest = peaks.high if side == UP else -peaks.low
        for i in range(max(0, count - count // 4 - 3), count):
            extremes[i] = max(extremes[i], latest)
    peaks.stale = 1


@kernel
def _nth_largest(values: Floats, count: int, rank: int) -> float:
    best = -math.inf
    for i in range(count):
        above = 0
        for j in range(count):
            above += values[j] >= values[i]
        if above > rank:
            best = max(best, values[i])
    return best

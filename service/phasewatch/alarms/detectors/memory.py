"""The memory of what is normal, and the one rule that turns a gauge's figure into evidence.

The memory holds the highs and lows of every gauge in a fixed number of blocks. When they are full,
neighbours merge, so they stay a sample of block maxima at any age. A figure's limit lies a margin
beyond the highest of them. The margin is wider where the peaks scatter, as a heavy tail's do, and
where little is known. What is known is counted in the times that the figure has crossed its centre,
so held or interpolated rows add nothing.
"""

import math
from collections.abc import Sequence

from phasewatch.alarms.detectors.gauges import (
    COUNT_OF_GAUGES,
    ERROR,
    LOUDNESS,
    OUTAGE,
    QUICKEST,
    Plan,
)
from phasewatch.kernels.compiling import REAL, SINGLE, Floats, Struct, Vector, array, kernel

BLOCKS = 32
FIRST_BLOCK = 8  # samples
LONGEST_BLOCK = 131_072  # beyond which the blocks after the early ones are forgotten instead
EARLY = 3  # the early memory is one in so many of the blocks
HIGH, LOW, MEAN = range(3)
_UNRIPE = 5
_ROUNDING = 1e-6  # of single precision


class Rule(Struct):
    caution: float  # multiplies every margin
    keenness: float  # and those of keen gauges
    crowding: float  # the margin that is added for the number of channels
    k: Floats = array(REAL, 24)


class Limits(Struct):
    """The figures at which each gauge scores 0 and 1. NaN until enough is known."""

    centre: Floats = array(REAL, COUNT_OF_GAUGES)
    bounds: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # by HIGH and LOW


class Memory(Struct):
    filled: int
    doublings: int
    taken: int  # samples in the open block
    informative: int  # samples
    span: float  # from the signal's usual low to its usual high
    limits: Limits
    known: Floats = array(REAL, COUNT_OF_GAUGES)  # figures in all
    crossings: Floats = array(REAL, COUNT_OF_GAUGES)
    above: Floats = array(REAL, COUNT_OF_GAUGES)
    middle: Floats = array(REAL, COUNT_OF_GAUGES)  # the centre, also before there are limits
    counts: Floats = array(REAL, COUNT_OF_GAUGES)  # figures in the open block
    block: Floats = array(REAL, 3, COUNT_OF_GAUGES)  # their high, low and sum
    blocks: Vector = array(SINGLE, 3, COUNT_OF_GAUGES, BLOCKS)  # NaN where there was no figure
    ranked: Floats = array(REAL, BLOCKS)


@kernel
def clear(memory: Memory) -> None:
    memory.filled = memory.doublings = memory.taken = memory.informative = 0
    for gauge in range(COUNT_OF_GAUGES):
        memory.known[gauge] = memory.crossings[gauge] = 0.0
        _empty(memory, gauge)
        memory.limits.centre[gauge] = memory.middle[gauge] = math.nan


@kernel
def _empty(memory: Memory, gauge: int) -> None:
    memory.block[HIGH, gauge], memory.block[LOW, gauge] = -math.inf, math.inf
    memory.block[MEAN, gauge] = memory.counts[gauge] = 0.0


@kernel
def learn(memory: Memory, figures: Vector) -> bool:
    """Take a normal sample's figures, some of them NaN. Returns whether a block has closed."""
    block = memory.block
    for gauge in range(COUNT_OF_GAUGES):  # with no branch, so that it is vectorised
        figure, high, low = figures[gauge], block[HIGH, gauge], block[LOW, gauge]
        known, was = figure == figure, memory.above[gauge]
        block[HIGH, gauge] = figure if figure > high else high
        block[LOW, gauge] = figure if figure < low else low
        block[MEAN, gauge] += figure if known else 0.0
        memory.counts[gauge] += 1.0 if known else 0.0
        above = 1.0 if figure > memory.middle[gauge] else 0.0
        memory.above[gauge] = above = above if known else was
        memory.crossings[gauge] += abs(above - was)
    memory.taken += 1
    if memory.taken < FIRST_BLOCK << memory.doublings:
        return False
    _close_block(memory)
    return True


@kernel
def _close_block(memory: Memory) -> None:
    blocks, last = memory.blocks, memory.filled % BLOCKS
    for gauge in range(COUNT_OF_GAUGES):
        count = memory.counts[gauge]
        memory.block[MEAN, gauge] /= count
        for part in range(3):
            blocks[part, gauge, last] = memory.block[part, gauge] if count else math.nan
        memory.known[gauge] += count
        _empty(memory, gauge)
    memory.filled, memory.taken = last + 1, 0
    if memory.filled < BLOCKS:
        return
    growing = FIRST_BLOCK << memory.doublings < LONGEST_BLOCK
    memory.filled = BLOCKS // 2 if growing else BLOCKS - 1
    memory.doublings += growing
    for gauge in range(COUNT_OF_GAUGES):
        for i in range(0 if growing else BLOCKS // EARLY, memory.filled):
            a, b = (2 * i, 2 * i + 1) if growing else (i + 1, i + 1)
            if math.isnan(blocks[MEAN, gauge, a]):
                a = b
            elif math.isnan(blocks[MEAN, gauge, b]):
                b = a
            blocks[HIGH, gauge, i] = max(blocks[HIGH, gauge, a], blocks[HIGH, gauge, b])
            blocks[LOW, gauge, i] = min(blocks[LOW, gauge, a], blocks[LOW, gauge, b])
            blocks[MEAN, gauge, i] = (blocks[MEAN, gauge, a] + blocks[MEAN, gauge, b]) / 2


@kernel
def _rank(memory: Memory, part: int, gauge: int, first: int, most: int) -> int:
    """Sort a gauge's first blocks, the most extreme first. Returns how many there are."""
    ranked, count = memory.ranked, 0
    sign = -1.0 if part == LOW else 1.0
    for i in range(first, memory.filled % BLOCKS):
        value = memory.blocks[part, gauge, i]
        if count < most and not math.isnan(value):
            place = count
            while place and sign * ranked[place - 1] < sign * value:
                ranked[place] = ranked[place - 1]
                place -= 1
            ranked[place] = value
            count += 1
    return count


@kernel
def review(
    memory: Memory, plans: Sequence[Plan], rule: Rule, resolution: float, pinned: bool
) -> None:
    """Bring the limits up to date. In a `pinned` memory, a gauge that has them keeps them."""
    limits, ranked, k = memory.limits, memory.ranked, rule.k
    for gauge in range(COUNT_OF_GAUGES):
        plan, known = plans[gauge], memory.known[gauge]
        if pinned and not math.isnan(limits.centre[gauge]):
            continue
        most = max(memory.filled // EARLY, 4) if plan.early else BLOCKS
        # Precedents and predictions are poor at first, which says nothing of later ones.
        first = memory.filled // _UNRIPE if plan.reach or plan.aspect == ERROR else 0
        count = _rank(memory, MEAN, gauge, first, most)
        if count == 0:
            continue
        centre = memory.middle[gauge] = (ranked[count // 2] + ranked[(count - 1) // 2]) / 2
        if gauge == 0:
            _rank(memory, HIGH, gauge, first, most)
            memory.span = ranked[count // 4]
            _rank(memory, LOW, gauge, first, most)
            memory.span -= ranked[count // 4]
        if count < 3 or known < (k[9] * plan.window if not plan.early else 1.5 * plan.window):
            continue
        if known < k[8] and not plan.early:
            continue
        information = min(memory.crossings[QUICKEST[gauge]], memory.informative * k[17]) * (
            most / max(memory.filled, most) if plan.early else 1
        )
        information *= k[22] if plan.reach else 1.0
        floor = plan.floor
        if plan.in_units:
            floor = floor * memory.span + k[7] * resolution / math.sqrt(plan.window)
        limits.centre[gauge], caution = centre, rule.keenness if plan.keen else rule.caution
        if plan.margin == 0:
            limits.centre[gauge] = 0.0
            limits.bounds[HIGH, gauge], limits.bounds[LOW, gauge] = floor, -floor
            continue
        for side in range(2):
            sign = 1.0 - 2.0 * side
            limits.bounds[side, gauge] = sign * math.inf
            if side == LOW and not plan.both_sides:
                continue
            _rank(memory, side, gauge, first, most)
            ratio = side == LOW and plan.aspect == LOUDNESS  # which has no room below its centre
            for i in range(count):
                far = max(sign * (ranked[i] - centre), 0.0)
                ranked[i] = far * centre / (max(centre - far, 0.0) + 1e-30) if ratio else far
            second = ranked[1]
            peak = k[0] * min(ranked[0], k[10] * second) + k[1] * second
            peak += (1 - k[0] - k[1]) * ranked[max(2, count // 4)]
            scatter = 1 - ranked[count // 2] / second if second > 0 else 0.0
            age = math.log(min(max(known / k[11], 1.0), 32.0))
            youth = k[2] * (16 / (1 + information)) ** k[3] * (plan.aspect != OUTAGE)
            margin = plan.margin + rule.crowding + youth
            margin += k[15] * math.sqrt(plan.window / known)
            margin += scatter * (k[4] + k[5] * age) + k[6] * age
            margin *= k[19] if ratio else 1.0
            far = max(peak * (1 + caution * margin), k[12] * second)
            if ratio:
                far = centre * far / (centre + far) if centre > 0 else math.inf
            far += caution * floor * (1 + k[18] * (youth + rule.crowding))
            limits.bounds[side, gauge] = centre + sign * (far + _ROUNDING * abs(centre) + 1e-30)

"""The memory of what is normal, and the one rule that turns a gauge's figure into evidence.

The memory holds the highs and lows of every gauge in a fixed number of blocks. When they are full,
neighbours merge, so they stay a sample of block maxima at any age. A figure's limit lies a margin
beyond the highest of them. The margin is wider where the peaks scatter, as a heavy tail's do, and
where little is known. What is known is counted in the times that the figure has crossed its centre,
so held or interpolated rows add nothing.
"""

import math
from collections.abc import Sequence

from phasewatch.alarms.detectors.course import Course
from phasewatch.alarms.detectors.gauges import (
    COUNT_OF_GAUGES,
    ERROR,
    LOUDNESS,
    OUTAGE,
    QUICKEST,
    RELATION,
    Plan,
)
from phasewatch.kernels.compiling import REAL, SINGLE, Floats, Struct, Vector, array, kernel

BLOCKS = 32
FIRST_BLOCK = 8  # samples
LONGEST_BLOCK = 131_072  # beyond which the blocks after the early ones are forgotten instead
EARLY = 3  # the early memory is one in so many of the blocks
HIGH, LOW, MEAN = range(3)
_UNRIPE = 5  # one in so many of the blocks, which are the first
_LEAST_KNOWN = 96  # figures
_SPARSE = 0.4  # the share of informative samples below which shapes are not judged
_ROUNDING = 1e-6  # of single precision

_SHAPES_A_CROSSING = 3  # as a distance is a minimum, and varies less than a mean
_MATURE = 5000  # figures from which scatter counts
_CROWDED = 2000  # and from which the number of channels counts for less
_SHORT = 1000  # and from which a reference has seen most of what is normal
_QUIETER = 0.55  # of the margin, below the centre of a loudness
_STEPS = 1.5  # of a quantised signal, which are no departure
_PRIOR, _CONVINCING = 0.01, 8  # of a level, which is no departure until so many samples differ
_TWICE = 1.05  # the least reach, in peaks that have come twice


class Rule(Struct):
    """What the rule's margins are made of. `bank.py` has the values."""

    caution: float  # multiplies every margin
    keenness: float  # in its place, for the sample itself
    doubling: float  # crossings at which doubt alone doubles the reach
    scatter: float  # the margin for peaks that scatter widely, at e times the mature age
    few: float  # the margin when only one window is known
    crowding: float  # the margin for the number of channels
    unseen: float  # the margin of a memory that will learn no more, if it holds one crossing
    tolerance: float  # the margin beyond the peaks of an episode that was learnt


class Limits(Struct):
    """The figures at which each gauge scores 0 and 1. NaN until enough is known."""

    centre: Floats = array(REAL, COUNT_OF_GAUGES)
    bounds: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # by HIGH and LOW


class Memory(Struct):
    filled: int
    doublings: int
    taken: int  # samples in the open block
    samples: int
    informative: int  # those that were neither held nor on a line
    travel: float  # the distance covered along straight lines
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
    memory.filled = memory.doublings = memory.taken = memory.samples = memory.informative = 0
    memory.travel = 0.0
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
    memory.taken, memory.samples = memory.taken + 1, memory.samples + 1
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
def _early_blocks(memory: Memory) -> int:
    return max(memory.filled // EARLY, 4)


@kernel
def _rank(memory: Memory, plan: Plan, part: int, gauge: int) -> int:
    """Sort the blocks that count for a gauge, the most extreme first. Returns their number."""
    ranked, count, most = memory.ranked, 0, _early_blocks(memory) if plan.early else BLOCKS
    # Precedents and predictions are poor at first, which says nothing of later ones.
    first = memory.filled // _UNRIPE if plan.reach or plan.aspect == ERROR else 0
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
def review(memory: Memory, plans: Sequence[Plan], rule: Rule, course: Course, pinned: bool) -> None:
    """Bring the limits up to date. In a `pinned` memory, a gauge that has them keeps them."""
    limits, ranked = memory.limits, memory.ranked
    level = abs(course.origin) / course.unit if course.unit else 0.0
    unproved = _PRIOR * level * math.exp(-memory.informative / _CONVINCING)
    for gauge in range(COUNT_OF_GAUGES):
        plan, known = plans[gauge], memory.known[gauge]
        if pinned and not math.isnan(limits.centre[gauge]):
            continue
        count = _rank(memory, plan, MEAN, gauge)
        if count == 0:
            continue
        centre = memory.middle[gauge] = (ranked[count // 2] + ranked[(count - 1) // 2]) / 2
        if gauge == 0:
            memory.span = _span(memory, plan)
        enough = 1.5 * plan.window if plan.early else max(3 * plan.window, _LEAST_KNOWN)
        # Between the points that a historian stores, shapes are its doing.
        filled_in = plan.reach and memory.informative < _SPARSE * memory.samples
        if count < 3 or known < enough or filled_in:
            limits.centre[gauge] = math.nan
            continue
        floor, least = plan.floor, _ROUNDING * abs(centre)
        if plan.in_units:
            floor *= _span(memory, plan) if plan.early else memory.span
            floor, least = floor + _grain(memory, course, plan.window), least + unproved
        limits.centre[gauge] = centre if plan.margin else 0.0
        for side in range(2):
            reach = floor if side == HIGH or plan.both_sides else math.inf
            if plan.margin and reach < math.inf:
                reach = _reach(memory, plan, rule, side, gauge, floor) + least
            limits.bounds[side, gauge] = limits.centre[gauge] + (1 - 2 * side) * (reach + 1e-30)


@kernel
def _span(memory: Memory, plan: Plan) -> float:
    """From the sample's usual low to its usual high, in the blocks that count for a gauge."""
    high = memory.ranked[_rank(memory, plan, HIGH, 0) // 4]
    return float(high - memory.ranked[_rank(memory, plan, LOW, 0) // 4])


@kernel
def _grain(memory: Memory, course: Course, window: int) -> float:
    """The change that says nothing: a step of the sensor's scale, or a historian's usual line."""
    stored = max(window * memory.informative / memory.samples, 1.0)
    line = memory.travel / (memory.informative + 1) / math.sqrt(stored)
    return _STEPS * course.resolution / math.sqrt(window) + line


@kernel
def _reach(memory: Memory, plan: Plan, rule: Rule, side: int, gauge: int, floor: float) -> float:
    """How far a gauge's limit lies from its centre."""
    ranked, centre, known = memory.ranked, memory.middle[gauge], memory.known[gauge]
    count = _rank(memory, plan, side, gauge)
    ratio = side == LOW and plan.aspect == LOUDNESS  # which has no room below its centre
    for i in range(count):
        far = max((1 - 2 * side) * (ranked[i] - centre), 0.0)
        ranked[i] = far * centre / (max(centre - far, 0.0) + 1e-30) if ratio else far
    second, caution = ranked[1], rule.caution if gauge else rule.keenness
    peak = min(ranked[0], 2 * second)  # one glitch must not set it
    if caution >= rule.caution:
        peak = (peak + second) / 2
    if plan.aspect == RELATION:  # residuals come in spreads, however calm the first ones were
        peak = max(peak, 3 / math.sqrt(plan.window) + (0 if plan.both_sides else 0.8 - centre))
    scatter = 1 - ranked[count // 2] / second if second > 0 else 0.0
    doubt = 0.0 if plan.aspect == OUTAGE else rule.doubling / (1 + _evidence(memory, plan, gauge))
    margin = plan.margin * (_QUIETER if ratio else 1.0) + doubt
    margin += rule.few * math.sqrt(plan.window / known)
    margin += rule.scatter * scatter * math.log(min(max(known / _MATURE, 1.0), BLOCKS))
    if not plan.early:
        margin += rule.crowding * min(_CROWDED / known, 1.0) ** 0.3
        margin += rule.unseen * min(_SHORT / known, 1.0) ** 2 / (1 + memory.crossings[gauge]) ** 0.5
    reach = max(peak * (1 + caution * margin), _TWICE * second)
    if ratio:
        reach = centre * reach / (centre + reach) if centre > 0 else math.inf
    return float(reach + caution * floor * (1 + doubt))


@kernel
def _evidence(memory: Memory, plan: Plan, gauge: int) -> float:
    """How many independent figures the memory holds of a gauge's cue."""
    crossings = memory.crossings[QUICKEST[gauge]] * (_SHAPES_A_CROSSING if plan.reach else 1)
    count = min(crossings, memory.informative * min(4 * memory.informative / memory.samples, 1.0))
    return float(count * _early_blocks(memory) / max(memory.filled, 4) if plan.early else count)

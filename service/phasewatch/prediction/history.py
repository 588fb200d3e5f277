"""The recent past of a signal, and its level, spread and range, all causal.

Statistics come from blocks of samples that drop out whole. Unlike an exponential average, they
forget a disturbance of any size in a fixed time.

The past is held in delay lines, whose contents are always contiguous, newest first. One is an array
of its length plus SLACK, a multiple of 8 in all, and a clock that the caller raises before `push`.
"""

import math
from collections.abc import Sequence

from phasewatch.kernels.arithmetic import clip, from_brief, to_brief
from phasewatch.kernels.compiling import (
    BRIEF,
    REAL,
    SINGLE,
    Floats,
    Struct,
    Vector,
    array,
    inlined,
    kernel,
)
from phasewatch.kernels.lanes import WIDTH, load, store

SLACK = 128
LENGTH = 2048 + 64
EXACT = 256 + 8  # the latest values, which are also kept in double precision
BLOCK = 64
BLOCKS = 16
STEP_BLOCKS = 64
_FARTHEST = 1e15  # spreads from the level; single precision can square it


class Block(Struct):
    count: float
    mean: float
    squares: float
    low: float
    high: float


class History(Struct):
    # sound samples, and predictions in place of the rest
    values: Floats = array(REAL, EXACT + SLACK)
    standard: Vector = array(SINGLE, LENGTH + SLACK)  # the same, as spreads from the level
    residuals: Vector = array(BRIEF, LENGTH + SLACK)  # errors of the first member, in spreads
    blocks: Sequence[Block] = array(Block, BLOCKS)
    steps: Floats = array(REAL, STEP_BLOCKS)  # the largest in each block, over a longer past
    clock: int  # values pushed
    observed: int  # sound samples among them
    mean: float
    deviation: float
    low: float
    high: float
    step: float  # the largest step of those
    jump: float  # how far the past has been shifted since the members last ran
    level: float  # the mean and the deviation again, but moved only when far off,
    spread: float  # since every move rewrites the long lines


@inlined
def recent(line: Vector, clock: int) -> Vector:
    """The contents of a delay line, newest first."""
    return line[SLACK - 1 - clock % SLACK :]


@kernel
def push(line: Vector, clock: int, value: float) -> None:
    """Put a value into a delay line, which moves once in SLACK samples."""
    if clock % SLACK == 0:
        for i in range(line.size - WIDTH, SLACK - 1, -WIDTH):
            store(line, i, load(line, i - SLACK))
    line[SLACK - 1 - clock % SLACK] = value


@kernel
def append(history: History, value: float, residual: float) -> None:
    """Add the newest value, and the first member's error on it."""
    history.clock += 1
    push(history.values, history.clock, value)
    push(history.standard, history.clock, in_spreads(history, value - history.level))
    push(history.residuals, history.clock, to_brief(in_spreads(history, residual)))


@kernel
def in_spreads(history: History, distance: float) -> float:
    """A distance in the unit of the long lines."""
    return clip(distance / history.spread, -_FARTHEST, _FARTHEST)


@kernel
def is_far_off(level: float, spread: float, mean: float, deviation: float) -> bool:
    """Whether a level and spread that are held steady must now follow the mean and deviation."""
    return abs(mean - level) > 0.5 * deviation or not 0.6 < spread / deviation < 1.5


@inlined
def past(history: History) -> Floats:
    """The latest `EXACT` values, newest first."""
    return history.values[SLACK - 1 - history.clock % SLACK :]


@kernel
def note_step(history: History, step: float) -> None:
    """Count a step of this size among those that the signal takes."""
    block = history.observed // BLOCK % STEP_BLOCKS
    history.steps[block] = max(history.steps[block], step)
    history.step = max(history.step, step)


@kernel
def observe(history: History, value: float) -> None:
    """Add a sound sample to the statistics."""
    block = history.blocks[history.observed // BLOCK % BLOCKS]
    if history.observed % BLOCK == 0:
        block.count = block.squares = 0.0
        block.mean = block.low = block.high = value
    block.count += 1
    offset = value - block.mean
    block.mean += offset / block.count
    block.squares += offset * (value - block.mean)
    block.low, block.high = min(block.low, value), max(block.high, value)
    history.low, history.high = min(history.low, value), max(history.high, value)
    history.observed += 1
    if history.observed % BLOCK == 0 or history.observed < BLOCK:
        _review(history)


@kernel
def _review(history: History) -> None:
    newest = (history.observed - 1) // BLOCK
    latest = history.blocks[newest % BLOCKS]
    count = mean = squares = 0.0
    history.low, history.high = latest.low, latest.high
    for index in range(max(0, newest + 1 - BLOCKS), newest + 1):
        block = history.blocks[index % BLOCKS]
        offset = block.mean - mean
        share = block.count / (count + block.count)
        mean += offset * share
        squares += block.squares + offset * offset * count * share
        count += block.count
        history.low, history.high = min(history.low, block.low), max(history.high, block.high)
    history.mean = mean
    history.deviation = math.sqrt(squares / count) + 1e-15 * abs(mean) + 1e-45

    if is_far_off(history.level, history.spread, mean, history.deviation):
        factor = history.spread / history.deviation
        offset = (history.level - mean) / history.deviation
        for i in range(LENGTH + SLACK):
            residual = from_brief(history.residuals[i]) * factor
            history.standard[i] = clip(history.standard[i] * factor + offset, -_FARTHEST, _FARTHEST)
            history.residuals[i] = to_brief(clip(residual, -_FARTHEST, _FARTHEST))
        history.level, history.spread = mean, history.deviation

    history.steps[(newest + 1) % STEP_BLOCKS] = history.step = 0.0
    for index in range(STEP_BLOCKS):
        history.step = max(history.step, history.steps[index])


@kernel
def shift(history: History, jump: float) -> None:
    """Move the whole past to a new level, so that no model sees the jump."""
    for i in range(EXACT + SLACK):
        history.values[i] += jump
    for index in range(BLOCKS):
        block = history.blocks[index]
        block.mean += jump
        block.low += jump
        block.high += jump
    history.level += jump
    history.jump += jump
    _review(history)

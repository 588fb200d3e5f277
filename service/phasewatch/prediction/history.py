"""The recent past of a signal, and its level, spread and range, all causal.

Statistics come from blocks of samples that drop out whole. Unlike an exponential average, they
forget a disturbance of any size in a fixed time.
"""

import math

import numpy as np

from phasewatch.prediction.kernels.compiling import COUNT, REAL, Record, inlined, kernel
from phasewatch.signals.samples import Floats

LENGTH = 4096 + 64
SLACK = 128
BLOCK = 64
BLOCKS = 64
FRAME_BLOCKS = 16

_BLOCK = np.dtype([(name, REAL) for name in ("count", "mean", "squares", "low", "high", "step")])

HISTORY = np.dtype(
    [
        ("values", REAL, LENGTH + SLACK),  # sound samples, and predictions in place of the rest
        ("residuals", REAL, LENGTH + SLACK),  # errors of the first member
        ("blocks", _BLOCK, BLOCKS),
        ("clock", COUNT),  # values pushed
        ("observed", COUNT),  # sound samples among them
        ("mean", REAL),
        ("deviation", REAL),
        ("low", REAL),
        ("high", REAL),
        ("step", REAL),  # the largest step in all the blocks
        ("shifted", REAL),  # the sum of all shifts, for models that remember absolute values
        ("level", REAL),  # the mean and the deviation again, but moved only when far off,
        ("spread", REAL),  # since every move changes the function that a network has learnt
    ]
)


@inlined
def recent(line: Floats, clock: int) -> Floats:
    """The contents of a delay line, newest first."""
    return line[SLACK - 1 - clock % SLACK :]


@kernel
def push(line: Floats, clock: int, value: float) -> None:
    """Put a value into a delay line, which is contiguous and moves once in SLACK samples."""
    if clock % SLACK == 0:
        for i in range(line.size - 1, SLACK - 1, -1):
            line[i] = line[i - SLACK]
    line[SLACK - 1 - clock % SLACK] = value


@inlined
def past(history: Record) -> Floats:
    """The signal, newest first."""
    values: Floats = history.values[SLACK - 1 - history.clock % SLACK :]
    return values


@kernel
def note_step(history: Record, step: float) -> None:
    """Count a step of this size among those that the signal takes."""
    block = history.blocks[history.observed // BLOCK % BLOCKS]
    block.step = max(block.step, step)
    history.step = max(history.step, step)


@kernel
def observe(history: Record, value: float) -> None:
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
def _review(history: Record) -> None:
    newest = (history.observed - 1) // BLOCK
    latest = history.blocks[newest % BLOCKS]
    count = mean = squares = 0.0
    history.low, history.high = latest.low, latest.high
    for index in range(max(0, newest + 1 - FRAME_BLOCKS), newest + 1):
        block = history.blocks[index % BLOCKS]
        offset = block.mean - mean
        share = block.count / (count + block.count)
        mean += offset * share
        squares += block.squares + offset * offset * count * share
        count += block.count
        history.low, history.high = min(history.low, block.low), max(history.high, block.high)
    history.mean = mean
    history.deviation = math.sqrt(squares / count) + 1e-15 * abs(mean) + 1e-45

    if abs(mean - history.level) > 0.5 * history.deviation:
        history.level = mean
    if not 0.6 < history.spread / history.deviation < 1.5:
        history.spread = history.deviation

    history.blocks[(newest + 1) % BLOCKS].step = history.step = 0.0
    for index in range(BLOCKS):
        history.step = max(history.step, history.blocks[index].step)


@kernel
def shift(history: Record, jump: float) -> None:
    """Move the whole past to a new level, so that no model sees the jump."""
    for i in range(LENGTH + SLACK):
        history.values[i] += jump
    for index in range(BLOCKS):
        block = history.blocks[index]
        block.mean += jump
        block.low += jump
        block.high += jump
    history.level += jump
    history.shifted += jump
    _review(history)

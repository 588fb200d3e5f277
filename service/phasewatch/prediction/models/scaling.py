"""The level and spread by which a network scales its inputs.

Every move changes the function that the network has learnt, so each moves only when it is itself
far off. After a change of units they are measured on the new samples alone, and what was learnt
applies again.
"""

import math

import numpy as np

from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel
from phasewatch.prediction.companions.drivers import FARTHEST
from phasewatch.prediction.history import BLOCK, BLOCKS, FRAME_BLOCKS, is_far_off

_OFF = 1.5  # deviations; the mean of a chaotic flow wanders by less
_SETTLED = 256  # samples; before, the level follows more closely
_QUIETER = 100.0  # a block's deviation this far below the spread is no mere pause

SCALING = np.dtype(
    [
        ("level", REAL),
        ("spread", REAL),
        ("stale", COUNT),  # blocks in the history's statistics that are in the old units
        ("observed", COUNT),  # the history's count at the last call
    ]
)
LIMITS = {"scaling.stale": FRAME_BLOCKS - 1}


@kernel
def rescale(scaling: Record, history: Record) -> None:
    """Follow the history, or only its newest blocks if one of them showed a change of units."""
    scaling.level += history.jump
    finished = history.observed % BLOCK == 0 and history.observed != scaling.observed
    scaling.observed = history.observed
    if scaling.stale and not finished:
        return
    mean, deviation = history.mean, history.deviation
    if finished and scaling.spread:
        newest = history.observed // BLOCK - 1
        block = history.blocks[newest % BLOCKS]
        ratio = math.sqrt(block.squares / BLOCK) / scaling.spread
        changed = ratio > FARTHEST or 0 < ratio < 1 / _QUIETER
        scaling.stale = FRAME_BLOCKS - 1 if changed else max(scaling.stale - 1, 0)
        if scaling.stale:
            mean = squares = 0.0
            fresh = FRAME_BLOCKS - scaling.stale
            for age in range(fresh):
                mean += history.blocks[(newest - age) % BLOCKS].mean / fresh
            for age in range(fresh):
                block = history.blocks[(newest - age) % BLOCKS]
                squares += block.squares / BLOCK + (block.mean - mean) ** 2
            deviation = math.sqrt(squares / fresh) + 1e-45
    if abs(mean - scaling.level) > (_OFF if history.observed > _SETTLED else _OFF / 3) * deviation:
        scaling.level = mean
    if is_far_off(mean, scaling.spread, mean, deviation):
        scaling.spread = deviation

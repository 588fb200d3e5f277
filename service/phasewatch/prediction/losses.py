"""Recent squared errors, in blocks: for gains, for each member's noise, and to spot divergence."""

import math

import numpy as np

from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel
from phasewatch.prediction.history import BLOCK

MOST_MEMBERS = 12
MIX = MOST_MEMBERS
BASELINE = MOST_MEMBERS + 1
COLUMNS = BASELINE + 1
BLOCKS = 32
_NOISE_BLOCKS = 8
_BAD_BLOCKS = 3
_FAR_AHEAD = 0.003  # 25 dB
_OTHER_UNITS = 1e3  # a rise in the baseline's errors after which any member needs a moment
_PERSISTENT = 0.7  # of the variance: a first autocorrelation of 0.65

LOSSES = np.dtype(
    [
        ("errors", REAL, (BLOCKS, COLUMNS)),
        ("earlier", REAL, COLUMNS),  # the finished blocks' part of each member's noise
        ("means", REAL, BLOCKS),  # of the samples themselves, with their squared deviations
        ("squares", REAL, BLOCKS),
        ("entries", COUNT),
        ("grace_until", COUNT, MOST_MEMBERS),  # entries before which no second restart comes
    ]
)


@kernel
def enter(losses: Record, value: float) -> int:
    """Open the entry for a sample, and return the block that takes its errors."""
    block, place = losses.entries // BLOCK % BLOCKS, losses.entries % BLOCK
    if place == 0:
        losses.means[block] = value
        losses.squares[block] = 0.0
        for column in range(COLUMNS):
            losses.errors[block, column] = losses.earlier[column] = 0.0
            for age in range(1, _NOISE_BLOCKS):
                losses.earlier[column] += losses.errors[(block - age) % BLOCKS, column]
    offset = value - losses.means[block]
    losses.means[block] += offset / (place + 1)
    losses.squares[block] += offset * (value - losses.means[block])
    losses.entries += 1
    return int(block)


@kernel
def noise(losses: Record, member: int) -> float:
    """A member's mean squared error over the last 500 samples or so, the newest included.

    As the variance given to least squares, it bounds the pull of any one outlier.
    """
    latest = losses.entries - 1
    errors = losses.earlier[member] + losses.errors[latest // BLOCK % BLOCKS, member]
    count = min(losses.entries, (_NOISE_BLOCKS - 1) * BLOCK + latest % BLOCK + 1)
    return float(errors / max(count, 1))


@kernel
def is_persistent(losses: Record, deviation: float) -> bool:
    """Whether the last value has been a clearly better guess than the mean."""
    errors = 0.0
    for block in range(BLOCKS):
        errors += losses.errors[block, BASELINE]
    return bool(errors < _PERSISTENT * deviation**2 * min(losses.entries, BLOCKS * BLOCK))


@kernel
def has_diverged(losses: Record, member: int) -> bool:
    """Whether each of a member's last three blocks was far worse than any block before.

    It must have lost ground to the last-value baseline too, or the signal has only grown louder,
    and be less than 25 dB ahead of it, or starting again would cost more than it saves.
    """
    finished = losses.entries // BLOCK
    if finished < 2 * _BAD_BLOCKS or losses.entries < losses.grace_until[member]:
        return False
    mildest, least_ratio = np.inf, np.inf
    now_baseline = worst = before = before_baseline = 0.0
    for age in range(min(finished, BLOCKS)):
        block = (finished - 1 - age) % BLOCKS
        error, baseline = losses.errors[block, member], losses.errors[block, BASELINE]
        if age < _BAD_BLOCKS:
            mildest, least_ratio = min(mildest, error), min(least_ratio, error / baseline)
            now_baseline += baseline
        else:
            worst = max(worst, error)
            before, before_baseline = before + error, before_baseline + baseline
    lost_ground = least_ratio * before_baseline > 3 * before and least_ratio > _FAR_AHEAD
    if mildest > 2 * worst and lost_ground and now_baseline < _OTHER_UNITS * before_baseline:
        losses.grace_until[member] = losses.entries + 2 * _BAD_BLOCKS * BLOCK
        return True
    return False


def gains(losses: Record) -> list[list[float | None]]:
    """For each of an array of records, every column's gain in dB over 2,000 samples or so."""
    entries, blocks = losses["entries"][:, None], np.arange(BLOCKS)
    counts = np.where(blocks * BLOCK < entries, BLOCK, 0)
    unfinished = (blocks == entries // BLOCK % BLOCKS) & (entries % BLOCK > 0)
    counts = np.where(unfinished, entries % BLOCK, counts)
    with np.errstate(all="ignore"):
        offsets = losses["means"] - losses["means"][:, :1]
        offsets -= (counts * offsets).sum(1, keepdims=True) / counts.sum(1, keepdims=True)
        variation = (losses["squares"] + counts * offsets**2).sum(1, keepdims=True)
        decibels = 10 * np.log10(variation / losses["errors"].sum(axis=1))
    return [[gain if math.isfinite(gain) else None for gain in row] for row in decibels.tolist()]

"""Recent squared errors, in blocks: for gains, for each member's noise, and to spot divergence."""

import math

import numpy as np

from phasewatch.prediction.history import BLOCK
from phasewatch.prediction.kernels.compiling import COUNT, REAL, Record, kernel

MOST_MEMBERS = 12
MIX = MOST_MEMBERS
BASELINE = MOST_MEMBERS + 1
_COLUMNS = BASELINE + 1
BLOCKS = 32
_NOISE_BLOCKS = 8
_TRIAL_BLOCKS = 3

LEDGER = np.dtype(
    [
        ("errors", REAL, (BLOCKS, _COLUMNS)),
        ("earlier", REAL, _COLUMNS),  # the finished blocks' part of each member's noise
        ("means", REAL, BLOCKS),  # of the samples themselves, with their squared deviations
        ("squares", REAL, BLOCKS),
        ("entries", COUNT),
        ("acquitted", COUNT, MOST_MEMBERS),  # entries until which a restarted member is not tried
    ]
)


@kernel
def enter(ledger: Record, value: float) -> int:
    """Open the entry for a sample, and return the block that takes its errors."""
    block, place = ledger.entries // BLOCK % BLOCKS, ledger.entries % BLOCK
    if place == 0:
        ledger.means[block] = value
        ledger.squares[block] = 0.0
        for column in range(_COLUMNS):
            ledger.errors[block, column] = ledger.earlier[column] = 0.0
            for age in range(1, _NOISE_BLOCKS):
                ledger.earlier[column] += ledger.errors[(block - age) % BLOCKS, column]
    offset = value - ledger.means[block]
    ledger.means[block] += offset / (place + 1)
    ledger.squares[block] += offset * (value - ledger.means[block])
    ledger.entries += 1
    return int(block)


@kernel
def noise(ledger: Record, member: int) -> float:
    """A member's mean squared error over the last 500 samples or so, the newest included.

    As the variance given to least squares, it bounds the pull of any one outlier.
    """
    latest = ledger.entries - 1
    errors = ledger.earlier[member] + ledger.errors[latest // BLOCK % BLOCKS, member]
    count = min(ledger.entries, (_NOISE_BLOCKS - 1) * BLOCK + latest % BLOCK + 1)
    return float(errors / max(count, 1))


@kernel
def is_persistent(ledger: Record, deviation: float) -> bool:
    """Whether the last value has been a clearly better guess than the mean."""
    errors = 0.0
    for block in range(BLOCKS):
        errors += ledger.errors[block, BASELINE]
    return bool(errors < 0.7 * deviation**2 * min(ledger.entries, BLOCKS * BLOCK))


@kernel
def has_diverged(ledger: Record, member: int) -> bool:
    """Whether each of a member's last three blocks was far worse than any block before.

    It must have lost ground to the last-value baseline too, or the signal has only grown louder,
    and be less than 25 dB ahead of it, or starting again would cost more than it saves.
    """
    finished = ledger.entries // BLOCK
    if finished < 2 * _TRIAL_BLOCKS or ledger.entries < ledger.acquitted[member]:
        return False
    mildest = np.inf
    now = now_baseline = worst = before = before_baseline = 0.0
    for age in range(min(finished, BLOCKS)):
        block = (finished - 1 - age) % BLOCKS
        error, baseline = ledger.errors[block, member], ledger.errors[block, BASELINE]
        if age < _TRIAL_BLOCKS:
            mildest = min(mildest, error)
            now, now_baseline = now + error, now_baseline + baseline
        else:
            worst = max(worst, error)
            before, before_baseline = before + error, before_baseline + baseline
    lost_ground = now * before_baseline > 3 * before * now_baseline and now > 0.003 * now_baseline
    if mildest > 2 * worst and lost_ground:
        ledger.acquitted[member] = ledger.entries + 2 * _TRIAL_BLOCKS * BLOCK
        return True
    return False


def gains(ledger: Record) -> list[float | None]:
    """The prediction gain of every column in dB, over the last 2,000 samples or so."""
    entries = int(ledger["entries"])
    counts = np.where(np.arange(BLOCKS) * BLOCK < entries, BLOCK, 0)
    if entries % BLOCK:
        counts[entries // BLOCK % BLOCKS] = entries % BLOCK
    with np.errstate(all="ignore"):
        offsets = ledger["means"] - ledger["means"][0]
        offsets -= counts @ offsets / counts.sum()
        variation = ledger["squares"].sum() + counts @ offsets**2
        decibels = 10 * np.log10(variation / ledger["errors"].sum(axis=0))
    return [gain if math.isfinite(gain) else None for gain in decibels.tolist()]

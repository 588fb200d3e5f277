"""The members' recent errors, and their weights: never negative, and adding up to one.

Errors are kept in blocks: for gains, for each member's noise, and to spot divergence.

Two rules run side by side. Stacking finds the weights with the least squared error over the last
thousand samples, so it uses members that are poor alone but err differently from the rest. The
tracker gives nearly everything to whoever was best in the last fifty, so it follows a sudden change
and is not held back by members that are thousands of times worse. The better rule lately prevails.
"""

import math

import numpy as np

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import COUNT, REAL, Counts, Floats, Struct, Vector, array, kernel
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
_LEVEL, _OUTRUN = 2.0, 10.0  # a member's errors, against those of the mix
_PERSISTENT = 0.7  # of the variance: a first autocorrelation of 0.65


class Losses(Struct):
    errors: Floats = array(REAL, BLOCKS, COLUMNS)
    earlier: Floats = array(REAL, COLUMNS)  # the finished blocks' part of each member's noise
    means: Floats = array(REAL, BLOCKS)  # of the samples themselves, with their squared deviations
    squares: Floats = array(REAL, BLOCKS)
    entries: int
    grace_until: Counts = array(COUNT, MOST_MEMBERS)  # entries before which no second restart comes


@kernel
def enter(losses: Losses, value: float) -> int:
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
def noise(losses: Losses, member: int) -> float:
    """A member's mean squared error over the last 500 samples or so, the newest included.

    As the variance given to least squares, it bounds the pull of any one outlier.
    """
    latest = losses.entries - 1
    errors = losses.earlier[member] + losses.errors[latest // BLOCK % BLOCKS, member]
    count = min(losses.entries, (_NOISE_BLOCKS - 1) * BLOCK + latest % BLOCK + 1)
    return float(errors / max(count, 1))


@kernel
def is_persistent(losses: Losses, deviation: float) -> bool:
    """Whether the last value has been a clearly better guess than the mean."""
    errors = 0.0
    for block in range(BLOCKS):
        errors += losses.errors[block, BASELINE]
    return bool(errors < _PERSISTENT * deviation**2 * min(losses.entries, BLOCKS * BLOCK))


@kernel
def has_diverged(losses: Losses, member: int) -> bool:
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


@kernel
def is_outrun(losses: Losses, member: int) -> bool:
    """Whether a member that was level with the mix has been far behind it for three blocks."""
    finished = losses.entries // BLOCK
    if finished < BLOCKS:
        return False
    for age in range(_BAD_BLOCKS):
        block = (finished - 1 - age) % BLOCKS
        if losses.errors[block, member] <= _OUTRUN * losses.errors[block, MIX]:
            return False
    own = mixed = 0.0
    for oldest in range(finished, finished + _NOISE_BLOCKS):
        own += losses.errors[oldest % BLOCKS, member]
        mixed += losses.errors[oldest % BLOCKS, MIX]
    return bool(own < _LEVEL * mixed)


def gains(losses: Vector) -> list[list[float | None]]:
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


_STACK_DECAY = 0.999
_TRACK_DECAY = 0.98
_FINAL_DECAY = 0.997
_RIDGE = 3.0  # samples' worth of pull towards equal weights
_TRACK_POWER, _FINAL_POWER = 6, 24  # a weight falls with this power of the loss


class Mixer(Struct):
    products: Floats = array(REAL, MOST_MEMBERS, MOST_MEMBERS)  # of the members' scaled errors
    errors: Floats = array(REAL, MOST_MEMBERS)
    slopes: Floats = array(REAL, MOST_MEMBERS)
    losses: Floats = array(REAL, MOST_MEMBERS)
    stacked: Floats = array(REAL, MOST_MEMBERS)
    tracked: Floats = array(REAL, MOST_MEMBERS)
    weights: Floats = array(REAL, MOST_MEMBERS)
    stack_loss: float
    track_loss: float


@kernel
def begin_mixing(mixer: Mixer, members: int) -> None:
    """Start with equal weights."""
    for i in range(members):
        mixer.stacked[i] = mixer.tracked[i] = mixer.weights[i] = 1 / members


@kernel
def reweigh(mixer: Mixer, predictions: Floats, value: float, noise: float) -> None:
    """Learn from a sample. Errors count in units of the mix's `noise`, so old scales drop out."""
    members = predictions.size
    scale = 1 / math.sqrt(noise)
    stack_error = track_error = 0.0
    best = math.inf
    for i in range(members):
        error = clip((value - predictions[i]) * scale, -1e4, 1e4)
        stack_error += mixer.stacked[i] * error
        track_error += mixer.tracked[i] * error
        mixer.errors[i] = clip(error, -50.0, 50.0)
        mixer.losses[i] = _TRACK_DECAY * mixer.losses[i] + error * error + 1e-20
        # On a plateau all are exact, and the long-run error breaks the tie. Its cap, three samples'
        # worth, lets a member that was poor win as soon as it is good.
        mixer.tracked[i] = mixer.losses[i] + min((1 - _STACK_DECAY) * mixer.products[i, i], 3.0)
        best = min(best, mixer.tracked[i])
    mixer.stack_loss = _FINAL_DECAY * mixer.stack_loss + stack_error**2 + 1e-20
    mixer.track_loss = _FINAL_DECAY * mixer.track_loss + track_error**2 + 1e-20

    _restack(mixer, members)
    shares = 0.0
    for i in range(members):
        mixer.tracked[i] = (best / mixer.tracked[i]) ** _TRACK_POWER
        shares += mixer.tracked[i]
    trust = 1 / (1 + (mixer.stack_loss / mixer.track_loss) ** _FINAL_POWER)
    for i in range(members):
        mixer.tracked[i] /= shares
        mixer.weights[i] = clip(trust * mixer.stacked[i] + (1 - trust) * mixer.tracked[i], 0.0, 1.0)


@kernel
def _restack(mixer: Mixer, members: int) -> None:
    """Two steps towards the least wᵀCw, each moving weight between the best pair of members."""
    products, weights, slopes = mixer.products, mixer.stacked, mixer.slopes
    for i in range(members):
        slope = _RIDGE * weights[i]
        for j in range(members):
            products[i, j] = _STACK_DECAY * products[i, j] + mixer.errors[i] * mixer.errors[j]
            slope += products[i, j] * weights[j]
        slopes[i] = slope
    for _ in range(2):
        taker = 0
        for i in range(members):
            if slopes[i] < slopes[taker]:
                taker = i
        giver, moved, saving = taker, 0.0, 0.0
        for i in range(members):
            curvature = (
                products[i, i] + products[taker, taker] - 2 * products[taker, i] + 2 * _RIDGE
            )
            descent = slopes[i] - slopes[taker]
            step = min(weights[i], descent / curvature)
            if step * (2 * descent - step * curvature) > saving:
                giver, moved, saving = i, step, step * (2 * descent - step * curvature)
        weights[taker] += moved
        weights[giver] -= moved
        for i in range(members):
            slopes[i] += moved * (products[taker, i] - products[giver, i])
        slopes[taker] += moved * _RIDGE
        slopes[giver] -= moved * _RIDGE

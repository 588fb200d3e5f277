"""A channel's long past in 86 kB: recent samples as they came, and older ones in outline.

Places count time, so rows that a jump left out have theirs. A block's outline is its mean and the
sample furthest from that, which keeps a lone spike to the sample. Values are single precision,
as offsets from an anchor that follows the signal's level.
"""

import math

import numpy as np

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import (
    SINGLE,
    Floats,
    Struct,
    Vector,
    array,
    kernel,
)

RECENT = 8192
RESIDUALS = 4096
BLOCK = 16
BLOCKS = 4096
REACH = BLOCK * (BLOCKS - 1)  # over three turns of the longest cycle
LARGEST = 1e36  # sums of a few such values are still finite in single precision
_ANCHOR_SPAN = 64  # samples between two looks at the anchor
_FAR = 256.0  # the anchor moves when it is this many times the samples' range away
_SPIKE = 2.5  # noise alone puts a block's furthest sample at under twice its neighbours'


class Archive(Struct):
    values: Vector = array(SINGLE, RECENT)  # NaN where missing
    residuals: Vector = array(SINGLE, RESIDUALS)  # of the one-step models; 0 where missing
    means: Vector = array(SINGLE, BLOCKS)
    peaks: Vector = array(SINGLE, BLOCKS)  # how far the furthest sample lay from the block's mean
    places: Vector = array("u1", BLOCKS)  # and where
    anchor: float
    count: int


@kernel
def push(archive: Archive, value: float, residual: float) -> None:
    """Add a sample, or NaN."""
    missing = math.isnan(value)
    if archive.count == 0:
        archive.anchor = value
    offset = math.nan if missing else clip(value - archive.anchor, -LARGEST, LARGEST)
    archive.values[archive.count % RECENT] = offset
    archive.residuals[archive.count % RESIDUALS] = (
        0 if missing else clip(residual, -LARGEST, LARGEST)
    )
    archive.count += 1
    if archive.count % BLOCK == 0:
        _outline(archive)
    if archive.count % _ANCHOR_SPAN == 0:
        _follow_level(archive)


@kernel
def skip(archive: Archive, rows: int) -> None:
    """Add missing samples, as `push` would, in a time that the rings' size bounds."""
    stop = archive.count + rows
    while archive.count < stop and archive.count % _ANCHOR_SPAN:
        push(archive, math.nan, 0.0)
    erase(archive, stop - archive.count)
    archive.count = stop


@kernel
def erase(archive: Archive, rows: int) -> None:
    """Mark the next places as missing, and so the oldest samples that the rings have there."""
    start = archive.count
    _fill(archive.values, start, rows, math.nan)
    _fill(archive.residuals, start, rows, 0.0)
    _fill(archive.means, start // BLOCK, rows // BLOCK, math.nan)
    _fill(archive.peaks, start // BLOCK, rows // BLOCK, 0.0)
    _fill(archive.places, start // BLOCK, rows // BLOCK, 0)


@kernel
def _fill(ring: Vector, start: int, count: int, value: float) -> None:
    start, count = start % ring.size, min(count, ring.size)
    for part in (ring[start : start + count], ring[: max(start + count - ring.size, 0)]):
        for i in range(part.size):
            part[i] = value


@kernel
def _outline(archive: Archive) -> None:
    start, block = (archive.count - BLOCK) % RECENT, (archive.count // BLOCK - 1) % BLOCKS
    total = seen = peak = 0.0
    for i in range(start, start + BLOCK):
        if not math.isnan(archive.values[i]):
            total, seen = total + archive.values[i], seen + 1
    mean, archive.places[block] = total / seen, 0
    for place in range(BLOCK):
        if abs(archive.values[start + place] - mean) > abs(peak):
            peak, archive.places[block] = archive.values[start + place] - mean, place
    archive.means[block], archive.peaks[block] = mean, peak


@kernel
def _follow_level(archive: Archive) -> None:
    start = (archive.count - _ANCHOR_SPAN) % RECENT
    low, high = math.inf, -math.inf
    for i in range(start, start + _ANCHOR_SPAN):
        if not math.isnan(archive.values[i]):
            low, high = min(low, archive.values[i]), max(high, archive.values[i])
    # Samples far from the anchor may be stored as equal, though the models' errors show a range.
    spread = max(high - low, abs(archive.residuals[(archive.count - 1) % RESIDUALS]))
    if low <= high and 0 < _FAR * spread < abs(low):
        archive.anchor += low
        for i in range(RECENT):
            archive.values[i] -= low
        for i in range(BLOCKS):
            archive.means[i] -= low


@kernel
def sample_at(archive: Archive, place: int) -> float:
    """The sample at a place, or its estimate from the outline; NaN if missing or forgotten."""
    age = archive.count - place
    if place < 0 or not 0 < age <= REACH - BLOCK:
        return math.nan
    if age <= RECENT:
        return float(archive.values[place % RECENT])
    block, within = place // BLOCK, place % BLOCK
    level, spike = _level(archive, block)
    offset = (within - (BLOCK - 1) / 2) / BLOCK
    beside = _level(archive, max(0, block - 1) if offset < 0 else block + 1)[0]
    if not math.isnan(beside):
        level += abs(offset) * (beside - level)
    return level + (spike if within == archive.places[block % BLOCKS] else 0.0)


@kernel
def _level(archive: Archive, block: int) -> tuple[float, float]:
    """A block's mean without its spike, and the spike's height, if it has one."""
    mean, peak = (
        np.float64(archive.means[block % BLOCKS]),
        np.float64(archive.peaks[block % BLOCKS]),
    )
    usual = min(abs(archive.peaks[(block - 1) % BLOCKS]), abs(archive.peaks[(block + 1) % BLOCKS]))
    spike = peak * BLOCK / (BLOCK - 1) if abs(peak) > _SPIKE * usual else 0.0
    return mean - spike / BLOCK, spike


@compiled(error_model="numpy")
def latest(archive: Archive, count: int) -> Floats:
    """The last `count` samples, or all that are held, oldest first, as offsets from the anchor."""
    count = min(count, archive.count, REACH - BLOCK)
    samples = np.empty(count)
    for i in range(count):
        samples[i] = sample_at(archive, archive.count - count + i)
    return samples


def ordered(ring: Floats, count: int) -> Floats:
    """The contents of a ring that has taken `count` entries, oldest first."""
    split = count % len(ring)
    return np.concatenate(
        [ring[split : count if count < len(ring) else None], ring[:split]], dtype=float
    )

"""A channel's long past in 36 kB: recent samples one by one, and older ones in outline.

Places count time, so rows that a jump left out have theirs. The outline is each block's mean, and
in each span the sample furthest from its block's mean, which keeps a lone spike to the sample.
Values are offsets from an anchor that follows the signal's level.

A ring holds its newest entries in single precision. Each span of older ones is packed as codes of
16 bits, or 8 for residuals, for their distances from the span's median. Codes are evenly spaced.
Where a few large distances would leave the rest no precision, they are small floats instead.
"""

import math
from typing import Protocol

import numpy as np

from phasewatch.kernels.arithmetic import clip, from_brief, to_brief
from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import BRIEF, SINGLE, Floats, Struct, Vector, array, kernel
from phasewatch.kernels.lanes import from_bits, to_bits

EXACT = 512
RECENT = 8192
RESIDUALS = 4096
BLOCK = 16
BLOCKS = 4096
SPAN = 64
SPANS = BLOCK * BLOCKS // SPAN
REACH = SPAN * (SPANS - 1)  # over three turns of the longest cycle
LARGEST = 1e36  # sums of a few such values are still finite in single precision
SPIKED = 128  # added to a peak's place if its block's mean leaves it out
_FAR = 256.0  # the anchor moves when it is this many times the samples' range away
_SPIKE = 1.8  # noise alone seldom puts a span's furthest sample at this many times another's
_SMALL = 32.0  # times less than the largest distance, where a float is the more precise
_ONE = 0x3F800000  # as a float32's bits


class Ring(Protocol):
    exact: Vector
    codes: Vector
    frames: Vector
    """Each span's median, and the largest distance from it, negated if its codes are floats."""


class Values(Struct):
    exact: Vector = array(SINGLE, EXACT)
    codes: Vector = array("<i2", RECENT)
    frames: Vector = array(SINGLE, RECENT // SPAN, 2)


class Residuals(Struct):
    exact: Vector = array(SINGLE, SPAN)
    codes: Vector = array("i1", RESIDUALS)
    frames: Vector = array(SINGLE, RESIDUALS // SPAN, 2)


class Means(Struct):
    exact: Vector = array(SINGLE, SPAN)
    codes: Vector = array("<i2", BLOCKS)
    frames: Vector = array(SINGLE, BLOCKS // SPAN, 2)


class Archive(Struct):
    values: Values  # NaN where missing
    residuals: Residuals  # of the one-step models; 0 where missing
    means: Means
    peaks: Vector = array(BRIEF, SPANS)  # how far the furthest sample lay from its block's mean
    places: Vector = array("u1", SPANS)  # and where
    anchor: float
    count: int


@kernel
def push(archive: Archive, value: float, residual: float) -> None:
    """Add a sample, or NaN."""
    offset, error = math.nan, 0.0
    if archive.count == 0:
        archive.anchor = value
    if not math.isnan(value):
        offset = clip(value - archive.anchor, -LARGEST, LARGEST)
        error = clip(residual, -LARGEST, LARGEST)
    put(archive.values, archive.count, offset)
    put(archive.residuals, archive.count, error)
    archive.count += 1
    if archive.count % BLOCK == 0:
        _outline(archive)
    if archive.count % SPAN == 0:
        _follow_level(archive)


@kernel
def skip(archive: Archive, rows: int) -> None:
    """Add missing samples, as `push` would, in a time that the rings' size bounds."""
    stop, whole = archive.count + rows, BLOCK * BLOCKS
    while archive.count < stop:
        if archive.count % SPAN or stop - archive.count < EXACT + SPAN:
            push(archive, math.nan, 0.0)
            continue
        archive.count += max((stop - archive.count) // whole - 2, 0) * whole
        _erase(archive, archive.count // SPAN)
        for _ in range(SPAN // BLOCK):
            put(archive.means, archive.count // BLOCK, math.nan)
            archive.count += BLOCK


@kernel
def rewind(archive: Archive, rows: int) -> None:
    """Take back the last rows, which are fewer than `RESIDUALS`."""
    count, kept = archive.count, archive.count - rows
    _unpack_before(archive.values, count, kept)
    _unpack_before(archive.residuals, count, kept)
    _unpack_before(archive.means, count // BLOCK, kept // BLOCK)
    for span in range(kept // SPAN, count // SPAN + 1):
        _erase(archive, span)
    for span in range(kept // BLOCK // SPAN, count // BLOCK // SPAN):
        _blank(archive.means, span, -(2**15))
    archive.count = kept


@kernel
def _erase(archive: Archive, span: int) -> None:
    _blank(archive.values, span, -(2**15))
    _blank(archive.residuals, span, 0)
    archive.peaks[span % SPANS] = archive.places[span % SPANS] = 0


@kernel
def _outline(archive: Archive) -> None:
    first, span = archive.count - BLOCK, (archive.count - 1) // SPAN
    samples = archive.values.exact[first % EXACT :]
    total = seen = others = peak = 0.0
    furthest = 0
    for i in range(BLOCK):
        if not math.isnan(samples[i]):
            total, seen = total + samples[i], seen + 1
    mean = total / seen if seen else math.nan
    for i in range(BLOCK):
        if abs(samples[i] - mean) > abs(peak):
            peak, furthest = samples[i] - mean, i
    usual = min(_height(archive, span - 1), _height(archive, span - 2))
    place = first % SPAN + furthest
    if abs(peak) > _SPIKE * usual and span > 1 and seen > 2:
        for i in range(BLOCK):
            others += 0.0 if i == furthest or math.isnan(samples[i]) else samples[i]
        mean, place = others / (seen - 1), place + SPIKED
        peak = samples[furthest] - mean
    put(archive.means, first // BLOCK, mean)
    if first % SPAN == 0 or abs(peak) > _height(archive, span):
        archive.peaks[span % SPANS], archive.places[span % SPANS] = to_brief(peak), place


@kernel
def _height(archive: Archive, span: int) -> float:
    return abs(from_brief(archive.peaks[span % SPANS]))


@kernel
def _follow_level(archive: Archive) -> None:
    samples = archive.values.exact[(archive.count - SPAN) % EXACT :]
    low, high = math.inf, -math.inf
    for i in range(SPAN):
        if not math.isnan(samples[i]):
            low, high = min(low, samples[i]), max(high, samples[i])
    # Samples far from the anchor may be stored as equal, though the models' errors show a range.
    spread = max(high - low, abs(archive.residuals.exact[SPAN - 1]))
    if low <= high and 0 < _FAR * spread < abs(low):
        archive.anchor += low
        _lower(archive.values, low)
        _lower(archive.means, low)


@kernel
def sample_at(archive: Archive, place: int) -> float:
    """The sample at a place, or its estimate from the outline; NaN if missing or forgotten."""
    age = archive.count - place
    if place < 0 or not 0 < age <= REACH - BLOCK:
        return math.nan
    if age <= RECENT:
        return _get(archive.values, archive.count, place)
    block, blocks, span = place // BLOCK, archive.count // BLOCK, place // SPAN % SPANS
    level, offset = _get(archive.means, blocks, block), (place % BLOCK - (BLOCK - 1) / 2) / BLOCK
    beside = _get(archive.means, blocks, max(0, block - 1) if offset < 0 else block + 1)
    if not math.isnan(beside):
        level += abs(offset) * (beside - level)
    spiked = archive.places[span] == SPIKED + place % SPAN
    return level + (from_brief(archive.peaks[span]) if spiked else 0.0)


@kernel
def residual_at(archive: Archive, place: int) -> float:
    """The one-step models' error at one of the last `RESIDUALS` places."""
    return _get(archive.residuals, archive.count, place)


@compiled(error_model="numpy")
def latest(archive: Archive, count: int) -> Floats:
    """The last `count` samples, or all that are held, oldest first, as offsets from the anchor."""
    count = min(count, archive.count, REACH - BLOCK)
    samples = np.empty(count)
    for i in range(count):
        samples[i] = sample_at(archive, archive.count - count + i)
    return samples


@compiled(error_model="numpy")
def ordered(ring: Ring, count: int) -> Floats:
    """The contents of a ring that has taken `count` entries, oldest first."""
    entries = np.empty(min(count, ring.codes.size))
    for i in range(entries.size):
        entries[i] = _get(ring, count, count - entries.size + i)
    return entries


def peaks(archive: Archive) -> tuple[Floats, Floats]:
    """Each span's furthest sample, oldest first: its place among them all, and its height."""
    stop = -(-(int(archive["count"]) // BLOCK * BLOCK) // SPAN)
    spans = np.arange(max(stop - SPANS, 0), stop) % SPANS
    heights = (archive["peaks"][spans].astype(np.uint32) << 16).view(np.float32)
    return SPAN * np.arange(float(len(spans))) + archive["places"][spans] % SPAN, heights.astype(
        float
    )


@kernel
def put(ring: Ring, place: int, value: float) -> None:
    """Add the entry that follows the ring's last."""
    ring.exact[place & ring.exact.size - 1] = value
    if place % SPAN == SPAN - 1:
        first, span = place + 1 - SPAN, place // SPAN % len(ring.frames)
        entries = ring.exact[first & ring.exact.size - 1 :]
        _pack(entries, ring.codes[span * SPAN :], ring.frames[span])


@kernel
def _get(ring: Ring, count: int, place: int) -> float:
    if count - place <= ring.exact.size:
        return float(ring.exact[place & ring.exact.size - 1])
    at = place & ring.codes.size - 1
    code, (top, dropped, octaves) = np.int64(ring.codes[at]), _format(ring.codes.itemsize)
    median, largest = ring.frames[at // SPAN, 0], np.float64(ring.frames[at // SPAN, 1])
    if code < -top:
        return math.nan
    if largest >= 0:
        return float(median + largest * code * (1 / top))
    share = (from_bits(_ONE + (abs(code) << dropped)) - 1.0) / (1 << octaves)
    return float(median - largest * math.copysign(share, float(code)))


@kernel
def _format(size: int) -> tuple[int, int, int]:
    """The highest code of so many bytes. As a float, the bits that it drops, and its octaves."""
    return (2**15 - 1, 13, 31) if size == 2 else (2**7 - 1, 20, 15)


@kernel
def _pack(entries: Vector, codes: Vector, frame: Vector) -> None:
    """A float is the upper bits of 1 + a distance, scaled to the octaves. The least code is NaN."""
    top, dropped, octaves = _format(codes.itemsize)
    median, largest, small = _median(entries) if codes.itemsize == 2 else 0.0, 0.0, 0
    for i in range(SPAN):
        largest = max(largest, abs(entries[i] - median))
    for i in range(SPAN):
        small += 0 < _SMALL * abs(entries[i] - median) < largest
    floats = 4 * small > SPAN
    frame[0], frame[1] = median, -largest if floats else largest
    scale = (1 << octaves if floats else top) / largest if largest else 0.0
    for i in range(SPAN):
        distance, code = entries[i] - median, 0
        if math.isnan(distance):
            code = top + 1
        elif floats:
            code = to_bits(1 + abs(distance) * scale) - _ONE + (1 << dropped - 1) >> dropped
        else:
            code = int(abs(distance) * scale + 0.5)
        codes[i] = code if distance >= 0 else -code


@kernel
def _median(entries: Vector) -> float:
    """That of the first span's entries that are not NaN, or 0."""
    median, least = 0.0, SPAN + 1
    for i in range(SPAN):
        balance = 0
        for other in range(SPAN):
            balance += (entries[other] < entries[i]) - (entries[other] > entries[i])
        if abs(balance) < least and not math.isnan(entries[i]):
            median, least = entries[i], abs(balance)
    return median


@kernel
def _blank(ring: Ring, span: int, code: int) -> None:
    span %= len(ring.frames)
    ring.frames[span, 0] = ring.frames[span, 1] = 0.0
    for at in range(span * SPAN, (span + 1) * SPAN):
        ring.codes[at] = code


@kernel
def _unpack_before(ring: Ring, count: int, kept: int) -> None:
    for place in range(kept - ring.exact.size, min(kept, count - ring.exact.size)):
        ring.exact[place & ring.exact.size - 1] = _get(ring, count, place)


@kernel
def _lower(ring: Ring, amount: float) -> None:
    for i in range(ring.exact.size):
        ring.exact[i] -= amount
    for span in range(len(ring.frames)):
        ring.frames[span, 0] -= amount

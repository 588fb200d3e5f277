"""Columns of numbers as few bytes, exactly."""

import zlib

import numpy as np

from phasewatch.signals.samples import Counts, Floats


def pack_integers(numbers: Counts) -> bytes:
    """Small for numbers that are small: like bytes stand together, and most are zero."""
    unsigned = (numbers << 1) ^ (numbers >> 63)
    return zlib.compress(
        unsigned.astype("<i8").view(np.uint8).reshape(-1, 8).T.tobytes(), wbits=-15
    )


def unpack_integers(data: bytes) -> Counts:
    try:
        planes = np.frombuffer(zlib.decompress(data, wbits=-15), np.uint8).reshape(8, -1)
    except zlib.error as error:
        raise ValueError(f"packed numbers cannot be read: {error}") from None
    unsigned = planes.T.copy().view("<u8").ravel()
    return np.asarray((unsigned >> 1) ^ -(unsigned & 1)).view(np.int64)


def pack_times(times: Floats) -> bytes:
    """The second differences of the bits, which for regular times are only their rounding."""
    bits = np.concatenate([np.zeros(2, np.int64), times.view(np.int64)])
    return pack_integers(np.diff(bits, 2))


def unpack_times(data: bytes) -> Floats:
    return unpack_integers(data).cumsum().cumsum().view(np.float64)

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
    planes = np.frombuffer(_inflated(data), np.uint8).reshape(8, -1)
    unsigned = planes.T.copy().view("<u8").ravel()
    return np.asarray((unsigned >> 1) ^ -(unsigned & 1)).view(np.int64)


def pack_times(times: Floats) -> bytes:
    """The second differences of the bits, which for regular times are only their rounding."""
    bits = np.concatenate([np.zeros(2, np.int64), times.view(np.int64)])
    return pack_integers(np.diff(bits, 2))


def unpack_times(data: bytes) -> Floats:
    return unpack_integers(data).cumsum().cumsum().view(np.float64)


def pack_floats(table: Floats) -> bytes:
    """Only the signs, exponents and first digits are compressed. The rest of a float is noise."""
    words = table.astype("<f8", copy=False).reshape(len(table), -1, 1).view("<u2")
    leading = zlib.compress(words[..., 3].T.tobytes(), level=1, wbits=-15)
    return words[..., :3].tobytes() + leading


def unpack_floats(data: bytes, rows: int, columns: int) -> bytes:
    words = np.empty((rows, columns, 4), "<u2")
    words[..., :3] = np.frombuffer(data, "<u2", rows * columns * 3).reshape(rows, columns, 3)
    leading = _inflated(data[rows * columns * 6 :])
    words[..., 3] = np.frombuffer(leading, "<u2").reshape(columns, rows).T
    return words.tobytes()


def _inflated(data: bytes) -> bytes:
    try:
        return zlib.decompress(data, wbits=-15)
    except zlib.error as error:
        raise ValueError(f"packed numbers cannot be read: {error}") from None

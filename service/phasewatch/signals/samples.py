"""What counts as samples: real numbers, with NaN for a missing one."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]


def as_samples(values: ArrayLike) -> Floats:
    """Return a list, array or pandas column as a contiguous, writable float64 array.

    None and masked entries become NaN. Raises ValueError for anything that is not one channel of
    real numbers. The result may share memory with `values`. It is always writable and aligned
    because Numba would compile a second copy of each kernel for any other array.
    """
    samples = _as_floats(values)
    if samples.ndim == 2 and 1 in samples.shape:
        samples = samples.reshape(-1)
    if samples.ndim != 1:
        raise ValueError(f"samples must be one sequence of numbers, not shape {samples.shape}")
    return _checked(samples)


def as_rows(values: ArrayLike, columns: int | None = None) -> Floats:
    """`as_samples` for rows by `columns`. One sequence, or shape (1, n), is one column.

    Only where `columns` says so is shape (1, n) one row.
    """
    rows = _as_floats(values)
    if columns in (None, 1) and (rows.ndim == 1 or (rows.ndim == 2 and len(rows) == 1)):
        rows = rows.reshape(-1, 1)
    elif columns and rows.shape == (0,):
        rows = rows.reshape(0, columns)
    if rows.ndim != 2 or not rows.shape[1] or rows.shape[1] != (columns or rows.shape[1]):
        wanted = (
            "one sequence of numbers" if columns == 1 else f"rows by {columns or 'their'} columns"
        )
        raise ValueError(f"samples must be {wanted}, not shape {rows.shape}")
    return _checked(rows)


def _as_floats(values: ArrayLike) -> Floats:
    try:
        given = np.asanyarray(values)
        if given.dtype.kind not in "fiubO":
            raise TypeError(f"got {given.dtype.name}")
        return np.asarray(np.ma.filled(given.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"samples must be real numbers: {error}") from None


def _checked(samples: Floats) -> Floats:
    infinite = np.isinf(samples)
    if np.count_nonzero(infinite):
        row = np.argwhere(infinite)[0, 0]
        raise ValueError(f"sample {row} is infinite; mark a missing sample with NaN (null in JSON)")
    return samples if samples.flags.carray else samples.copy()

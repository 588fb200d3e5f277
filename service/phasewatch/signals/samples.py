"""What counts as a signal: one row of real numbers, with NaN for a missing sample."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def as_samples(values: ArrayLike) -> Floats:
    """Return a list, array or pandas column as a contiguous, writable float64 array.

    None and masked entries become NaN. Raises ValueError for anything that is not one channel of
    real numbers. The result may share memory with `values`. It is always writable and aligned
    because Numba would compile a second copy of each kernel for any other array.
    """
    try:
        given = np.asanyarray(values)
        if given.dtype.kind not in "fiubO":
            raise TypeError(f"got {given.dtype.name}")
        samples = np.asarray(np.ma.filled(given.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"samples must be real numbers: {error}") from None
    if samples.ndim == 2 and samples.shape[1] == 1:
        samples = samples[:, 0]
    if samples.ndim != 1:
        raise ValueError(f"samples must be one sequence of numbers, not shape {samples.shape}")
    infinite = np.isinf(samples)
    if np.count_nonzero(infinite):
        raise ValueError(
            f"sample {infinite.argmax()} is infinite; mark a missing sample with NaN (null in JSON)"
        )
    return samples if samples.flags.carray else samples.copy()

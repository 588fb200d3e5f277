"""Scalar functions that several kernels share."""

import numpy as np
from numba.extending import register_jitable

from phasewatch.kernels.compiling import kernel
from phasewatch.kernels.lanes import WIDTH


@register_jitable
def padded(size: int) -> int:
    """A size rounded up to whole lanes."""
    return (size + WIDTH - 1) // WIDTH * WIDTH


@kernel
def clip(value: float, low: float, high: float) -> float:
    """The value held within bounds; NaN becomes `low`."""
    if value > high:
        return high
    return value if value >= low else low


@kernel
def uniform(key: int) -> float:
    """A pseudo-random number in [0, 1) that depends only on the key (the SplitMix64 mixer).

    A generator with no state has nothing to save and cannot be disturbed by another predictor.
    """
    bits = np.uint64(key + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53

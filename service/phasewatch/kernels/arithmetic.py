"""Small pieces of arithmetic that several packages share."""

import numpy as np
from numba.extending import register_jitable

from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import Floats, kernel
from phasewatch.kernels.lanes import WIDTH, from_bits, to_bits

DEPENDENT = 1e-13  # a column with less of its own, as a share of its square, is only rounding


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
def to_brief(value: float) -> int:
    """The nearest bfloat16, for an array of `BRIEF`: a float32's range, to one part in 256."""
    return int(to_bits(value) + 0x8000 >> 16 & 0xFFFF)


@kernel
def from_brief(brief: int) -> float:
    return float(from_bits(brief << 16))


@kernel
def uniform(key: int) -> float:
    """A pseudo-random number in [0, 1) that depends only on the key (the SplitMix64 mixer).

    A generator with no state has nothing to save and cannot be disturbed by another predictor.
    """
    bits = np.uint64(key + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@compiled
def solve(products: Floats, right: Floats) -> Floats:
    """Solve normal equations by elimination, overwriting both arguments.

    A column that the earlier ones explain gets no weight, so a noise-free signal is no failure.
    Only the upper triangle is read. LAPACK would start threads for a problem this small.
    """
    size = right.size
    least = np.empty(size)
    for k in range(size):
        least[k] = DEPENDENT * abs(products[k, k])
    for k in range(size):
        if products[k, k] > least[k]:
            for j in range(k + 1, size):
                share = products[k, j] / products[k, k]
                right[j] -= share * right[k]
                for i in range(j, size):
                    products[j, i] -= share * products[k, i]
    for k in range(size - 1, -1, -1):
        for j in range(k + 1, size):
            right[k] -= products[k, j] * right[j]
        right[k] = right[k] / products[k, k] if products[k, k] > least[k] else 0.0
    return right

"""What the default test measures: DVV, with the error of a linear prediction as the target.

Whatever the past, a linear Gaussian signal's prediction error has the same mean and the same size,
so every set of neighbouring delay vectors has the same target variance. Nonlinearity breaks that in
two ways, measured apart because the first is far less noisy:

- `MEAN`: a set's errors share a sign, so its target variance falls below their mean square;
- `SIZE`: its errors are larger or smaller than those of other sets.

Each is a squared t statistic, averaged over the sets.
"""

import numpy as np
from numba import njit
from scipy.special import chdtri

from phasewatch.kernels.cache import compiled
from phasewatch.nature.autoregression import Autoregression
from phasewatch.nature.results import Embedding
from phasewatch.nature.window import Singles
from phasewatch.signals.samples import Floats

MEAN, SIZE, MEMBERS = range(3)
REFERENCES = 64
REFERENCES_ON_A_LINE = 24  # sets of dimension 1 overlap so much that more would add nothing
# By dimension, in variances: a set holds a tenth or more of the vectors.
SQUARED_RADII = {1: 0.5, 2: 0.5, 3: 1.0} | {m: 2 * float(chdtri(m, 0.9)) for m in range(4, 33)}
CLIP = 5  # mean absolute errors, which is four deviations
LOUDNESS_BLOCKS = 8
MIN_BLOCK = 64
FAST = {"reassoc", "contract", "arcp", "nnan", "nsz"}


def measure(series: Singles, errors: Singles, model: Autoregression, view: Embedding) -> Floats:
    """`MEAN`, `SIZE` and the mean `MEMBERS` of a set, for each row of a series and its errors."""
    response = np.zeros(view.horizon + model.order)
    response[model.order] = 1
    for k in range(1, view.horizon):
        response[k + model.order] = -response[k : k + model.order] @ model.whitener[:0:-1]
    weights = response[model.order :].astype(np.float32)
    return _measure(
        series, errors, weights, view.dimension, view.delay, SQUARED_RADII[view.dimension]
    )


# Inlined, because a kernel that is called gets two copies whose sums round differently, and a
# process that has just compiled it would use the other one than a process that loads the cache.
@njit(inline="always")
def _set_targets(errors: Singles, response: Singles, targets: Singles, sizes: Singles) -> None:
    """Errors several steps ahead, and their sizes: evened in loudness, clipped and centred."""
    count = targets.size
    for i in range(count):
        targets[i] = 0
    for k in range(response.size):
        weight, later = response[k], errors[response.size - 1 - k :]
        for i in range(count):
            targets[i] += weight * later[i]
    blocks = max(1, min(LOUDNESS_BLOCKS, count // MIN_BLOCK))
    total = absolute = np.float32(0)
    for b in range(blocks):
        block = targets[b * count // blocks : (b + 1) * count // blocks]
        loudness = np.float32(1e-30)
        for i in range(block.size):
            loudness += abs(block[i])
        loudness /= np.float32(block.size)
        for i in range(block.size):
            block[i] = min(max(block[i] / loudness, np.float32(-CLIP)), np.float32(CLIP))
            total += block[i]
            absolute += abs(block[i])
    for i in range(count):
        sizes[i] = abs(targets[i]) - absolute / np.float32(count)
        targets[i] -= total / np.float32(count)


@compiled(fastmath=FAST, error_model="numpy")
def _measure(
    series: Singles, errors: Singles, response: Singles, dimension: int, delay: int, radius: float
) -> Floats:
    """Two references share each pass over the vectors, and a distance is |v|² − 2 v·r + |r|²."""
    zero, one = np.float32(0), np.float32(1)
    reach = (dimension - 1) * delay
    count = series.shape[1] - reach - response.size
    references = REFERENCES if dimension > 1 else REFERENCES_ON_A_LINE
    work = np.empty((6, count), np.float32)
    targets, sizes, squares, norms = work[0], work[1], work[2], work[3]
    # A fixed three terms let the loop be vectorised. Those of any further lags are summed first.
    offsets_p, offsets_q = (work[4], work[5]) if dimension > 3 else (norms, norms)
    first = np.float32(-2)
    second, third = first if dimension > 1 else zero, first if dimension > 2 else zero
    found = np.zeros((series.shape[0], 3))
    for row in range(series.shape[0]):
        _set_targets(errors[row, reach + 1 :], response, targets, sizes)
        x, y = series[row, reach:], series[row, max(0, reach - delay) :]
        z = series[row, max(0, reach - 2 * delay) :]
        level = power = size_power = zero
        for i in range(count):
            level += x[i]
            power += x[i] * x[i]
            size_power += sizes[i] * sizes[i]
            squares[i], norms[i] = targets[i] * targets[i], zero
        for lag in range(dimension):
            past = series[row, reach - lag * delay :]
            for i in range(count):
                norms[i] += past[i] * past[i]
        limit = np.float32(radius * (power - level * level / count) / count)
        for reference in range(0, references, 2):
            p = (2 * reference + 1) * count // (2 * references)
            q = (2 * reference + 3) * count // (2 * references)
            for lag in range(3, dimension):
                past = series[row, reach - lag * delay :]
                for i in range(count):
                    offsets_p[i] = (offsets_p[i] if lag > 3 else norms[i]) - 2 * past[p] * past[i]
                    offsets_q[i] = (offsets_q[i] if lag > 3 else norms[i]) - 2 * past[q] * past[i]
            xp, yp, zp, limit_p = first * x[p], second * y[p], third * z[p], limit - norms[p]
            xq, yq, zq, limit_q = first * x[q], second * y[q], third * z[q], limit - norms[q]
            members_p = total_p = squares_p = size_p = zero
            members_q = total_q = squares_q = size_q = zero
            for i in range(count):
                in_p = one if offsets_p[i] + xp * x[i] + yp * y[i] + zp * z[i] <= limit_p else zero
                in_q = one if offsets_q[i] + xq * x[i] + yq * y[i] + zq * z[i] <= limit_q else zero
                members_p, members_q = members_p + in_p, members_q + in_q
                total_p, total_q = total_p + in_p * targets[i], total_q + in_q * targets[i]
                squares_p, squares_q = squares_p + in_p * squares[i], squares_q + in_q * squares[i]
                size_p, size_q = size_p + in_p * sizes[i], size_q + in_q * sizes[i]
            means = total_p * total_p / (squares_p + 1) + total_q * total_q / (squares_q + 1)
            spread = size_p * size_p / (members_p + 1e-9) + size_q * size_q / (members_q + 1e-9)
            found[row, MEAN] += means / references
            found[row, SIZE] += spread * count / (size_power + 1) / references
            found[row, MEMBERS] += (members_p + members_q) / references
    return found

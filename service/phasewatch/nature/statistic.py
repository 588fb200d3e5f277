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

from phasewatch.compiling import compiled
from phasewatch.nature.autoregression import Autoregression
from phasewatch.nature.results import Embedding
from phasewatch.nature.surrogates.fourier import Singles
from phasewatch.signals.samples import Floats

MEAN, SIZE, MEMBERS = range(3)
REFERENCES = 64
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
    zero, one = np.float32(0), np.float32(1)
    reach = (dimension - 1) * delay
    count = series.shape[1] - reach - response.size
    targets, sizes = np.empty(count, np.float32), np.empty(count, np.float32)
    # A fixed three terms let the loop be vectorised. Those of any further lags are summed first.
    second, third = one if dimension > 1 else zero, one if dimension > 2 else zero
    further = np.zeros(count, np.float32)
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
        limit = np.float32(radius * (power - level * level / count) / count)
        for reference in range(REFERENCES):
            k = (2 * reference + 1) * count // (2 * REFERENCES)
            for lag in range(3, dimension):
                past, kept = series[row, reach - lag * delay :], one if lag > 3 else zero
                for i in range(count):
                    further[i] = kept * further[i] + (past[i] - past[k]) * (past[i] - past[k])
            members = total = squares = size = zero
            for i in range(count):
                a, b, c = x[i] - x[k], y[i] - y[k], z[i] - z[k]
                apart = a * a + second * b * b + third * c * c + further[i]
                inside = one if apart <= limit else zero
                target = inside * targets[i]
                members += inside
                total += target
                squares += target * target
                size += inside * sizes[i]
            found[row, MEAN] += total * total / (squares + 1) / REFERENCES
            found[row, SIZE] += (
                size * size / (members + 1e-9) * count / (size_power + 1) / REFERENCES
            )
            found[row, MEMBERS] += members / REFERENCES
    return found

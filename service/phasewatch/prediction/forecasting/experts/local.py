"""A linear regression among the stretches most like the present (Farmer and Sidorowich, 1987).

It reads every sample of them. Solved in its dual form, it gives each stretch one share for all
horizons: those with which the stretches' pasts add up to the present's.
"""

import numpy as np

from phasewatch.kernels.cache import compiled
from phasewatch.signals.samples import Counts, Floats

CROWD = 128  # stretches
_WIDER = 1.3  # than the window in which they were found
_OLDEST = 0.05  # the weight of a stretch's first sample, against its last
_LEVEL = 0.1  # weight of a difference in level in a stretch's distance
_LIFTED = 0.8  # of a difference in level over the latest samples, which is taken to last
_LATEST = 8
_STEPS, _STEP_WEIGHT = 3, 0.3  # the last steps count besides, so the forecast starts smoothly
_RIDGE = 0.5


def fit(values: Floats, crowd: Counts, window: int, horizons: Counts) -> Floats:
    """The forecast from the stretches that end at the places in `crowd`."""
    offsets, lifts, distances = _offsets(values, crowd, int(_WIDER * window))
    floor = 1e-9 * np.einsum("ij,ij->i", offsets, offsets).max()
    shares = _solve(offsets, _RIDGE * distances**2 / distances.mean() + floor)
    shares /= shares.sum()
    return np.asarray(shares @ values[crowd[:, None] + horizons] + shares @ lifts)


@compiled(error_model="numpy", fastmath={"reassoc", "contract"})
def _offsets(values: Floats, crowd: Counts, length: int) -> tuple[Floats, Floats, Floats]:
    """Each stretch less the present one, weighted; what it was lifted by; and its distance."""
    offsets = np.empty((len(crowd), length + _STEPS))
    lifts, distances = np.empty(len(crowd)), np.empty(len(crowd))
    roots, squares = np.empty(length), 0.0
    for age in range(length):
        roots[age] = 1 - (1 - _OLDEST) * age / (length - 1)
        squares += roots[age] * roots[age]
    for row, place in enumerate(crowd):
        line, mean, power, lift = offsets[row], 0.0, 0.0, 0.0
        for age in range(length):
            line[age] = values[np.uint64(max(place - age, 0))] - values[len(values) - 1 - age]
            mean += roots[age] * roots[age] * line[age]
            power += (roots[age] * line[age]) ** 2
        for age in range(_LATEST):
            lift -= _LIFTED / _LATEST * line[age]
        for age in range(_STEPS):
            line[length + age] = _STEP_WEIGHT * (line[age] - line[age + 1])
        for age in range(length):
            line[age] = (line[age] + lift) * roots[age] * squares**-0.5
        lifts[row] = lift
        distances[row] = (power - (1 - _LEVEL) * mean * mean / squares) / squares + 1e-12
    return offsets, lifts, distances


@compiled(error_model="numpy", fastmath={"reassoc", "contract"})
def _solve(offsets: Floats, ridges: Floats) -> Floats:
    """The x for which (offsets offsetsᵀ + diag(ridges)) x is all ones, by Cholesky's method.

    LAPACK would start threads for a problem of this size, and take ten times as long.
    """
    count, width = offsets.shape
    lower, shares = np.empty((count, count)), np.ones(count)
    for i in range(count):
        for j in range(i + 1):
            total = ridges[i] if i == j else 0.0
            for k in range(width):
                total += offsets[i, k] * offsets[j, k]
            for k in range(j):
                total -= lower[i, k] * lower[j, k]
            lower[i, j] = np.sqrt(total) if i == j else total / lower[j, j]
        for k in range(i):
            shares[i] -= lower[i, k] * shares[k]
        shares[i] /= lower[i, i]
    for i in range(count - 1, -1, -1):
        shares[i] /= lower[i, i]
        for k in range(i):
            shares[k] -= lower[i, k] * shares[i]
    return shares

"""Weights for each horizon that are never negative, from the trials (Breiman, 1996)."""

from functools import cache

import numpy as np

from phasewatch.kernels.cache import compiled
from phasewatch.signals.samples import Floats

_RIDGE = 0.08  # as if a part of each expert's error were its own, which spreads the weight
_KINSHIP = 0.6  # what a knot's evidence counts for the next
_HEAVIEST = 5.0  # no trial counts more than about this many ordinary ones
_LAG = 4.0  # times the best loss
_SWEEPS = 40


@cache
def kinship(knots: int, share: float = _KINSHIP) -> Floats:
    """Each knot's share in the evidence for each other. A row adds up to one."""
    shares = share ** np.abs(np.arange(knots) - np.arange(knots)[:, None])
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def stack(errors: Floats, importance: Floats) -> Floats:
    """From errors as experts by trials by knots, weights as experts by knots that add up to one."""
    size = np.einsum("etk,etk->t", errors, errors) * importance
    usual = np.sort(size)[len(size) // 2] + 1e-3 * size.mean() + 1e-300
    scaled = errors * np.sqrt(importance / (1 + size / (_HEAVIEST * usual)))[:, None]
    scaled = np.ascontiguousarray(scaled.transpose(2, 0, 1))
    grams, each = scaled @ scaled.transpose(0, 2, 1), np.arange(len(errors))
    losses = grams[:, each, each]
    floor = 1e-14 * losses.max() + 1e-300
    grams[:, each, each] = losses * (1 + _RIDGE) + floor
    grams /= losses.min(axis=1)[:, None, None] + floor
    # An expert that is far behind at one knot may lead at the next, so the lag is capped.
    damping = np.minimum(1, np.sqrt(_LAG / grams[:, each, each]))
    shared = np.tensordot(kinship(len(grams)), grams * damping[:, :, None] * damping[:, None, :], 1)
    shared /= damping[:, :, None] * damping[:, None, :]
    weights = least_squares(shared, np.ones(losses.shape))
    return np.asarray((weights / weights.sum(axis=1, keepdims=True)).T)


@compiled(error_model="numpy")
def least_squares(grams: Floats, products: Floats) -> Floats:
    """For each Gram matrix G and vector p, the w ≥ 0 with the least wᵀGw − 2wᵀp."""
    weights = np.zeros(products.shape)
    for k in range(len(grams)):
        gram, own, slopes = grams[k], weights[k], products[k].copy()
        for _ in range(_SWEEPS):
            for i in range(len(own)):
                change = max(slopes[i] / gram[i, i], -own[i])
                own[i] += change
                for j in range(len(own) if change else 0):
                    slopes[j] -= change * gram[i, j]
    return weights

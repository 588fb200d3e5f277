"""What is learnt from trials: the experts' weights, and the intervals.

Weights are found for each horizon and are never negative (Breiman, 1996). Intervals are those of
split conformal prediction: an error is divided by the size that was expected of it, and each side
has its own quantile. `cross_fit` lets a regression be tried fairly on its own samples.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from phasewatch.forecasting.series import Guess, Trials
from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import Counts, Floats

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


LEAST_TRIALS = 12
_TAIL = 0.1  # whose edge shows the size of errors best; other tails are taken to be in proportion
_SLIGHT = 0.1  # of its mean, below which a cue says no more
_SHRINKAGE = 0.1
_SHARPNESS = 6.0  # of the pinball loss's corner
_CURVATURE = 0.3  # of that loss where it is least, by which its gradient is divided
_ROUNDS = 10
_FARTHEST = 6.0  # in the logarithm of a reach


def reaches(misses: Floats, importance: Floats, cues: Guess, trials: Trials) -> Guess:
    """How far outcomes lie below and above a forecast, in the trials and now.

    It is a quantile regression (Koenker and Bassett, 1978) of the `misses` (trials by knots) on a
    product of powers of the `cues`. Each power may change with the horizon.
    """
    known, knots = importance > 0, trials.knots
    counts, horizons = np.maximum(known.sum(axis=0), 1), np.minimum(trials.horizons, knots[-1])
    usual = np.abs(misses).sum(axis=0) / counts + 1e-30
    means = np.einsum("ctk,tk->ck", cues.tried, known) / counts + 0.01 * usual

    def terms(shares: Floats, steps: Counts) -> Floats:
        far = np.log(steps / knots[-1]) / 4 + 0.4  # about 0 among the knots
        logs = np.concatenate([np.log(shares + _SLIGHT), np.ones((1, *shares.shape[1:]))])
        return np.concatenate([logs * far, logs, logs[-1:] * far**2])

    tried = terms(cues.tried / means[:, None], knots)
    ahead = terms(cues.ahead / between(means, knots, horizons), horizons)
    table, weights = tried[:, known], importance[known] / importance.sum()
    ridge = np.full(len(table), _SHRINKAGE + 10 / len(misses))
    ridge[[len(means), -2, -1]] = 0.003  # the terms of the horizon alone
    inverse = np.linalg.inv((table * weights) @ table.T + np.diag(ridge))
    sides, powers = np.outer([-1, 1], (misses / usual)[known]), np.zeros((2, len(table)))

    def reach(terms: Floats) -> Floats:
        return np.asarray(np.exp(np.tensordot(powers, terms, 1).clip(-_FARTHEST, _FARTHEST)))

    for _ in range(_ROUNDS):
        sizes = reach(table)
        pulls = weights * np.sqrt(sizes)  # between the loss in the signal's units and in ratios
        excess = (1 + np.tanh(_SHARPNESS * (sides / sizes - 1))) / 2 - _TAIL
        slopes = (pulls * excess) @ table.T / pulls.sum(axis=1, keepdims=True)
        powers += (slopes / _CURVATURE - ridge * powers) @ inverse
    return Guess(reach(tried) * usual, reach(ahead) * np.interp(horizons, knots, usual))


def between(lines: Floats, knots: Counts, horizons: Counts) -> Floats:
    """Each line, which is known at the knots, at every horizon."""
    places = np.interp(horizons, knots, np.arange(len(knots)))
    before = places.astype(np.int64)
    after = np.minimum(before + 1, len(knots) - 1)
    return np.asarray(lines[:, before] + (places - before) * (lines[:, after] - lines[:, before]))


def quantiles(
    scores: Floats,
    known: NDArray[np.bool_],
    coverage: float,
    trusted: Floats,
    shared: float,
) -> Floats:
    """The lower and upper bound of scores (trials by knots) at each knot.

    An interval is widened to hold the models' own forecast. Where that is `trusted`, this saves
    half of the misses, so twice as many are allowed. Scores of other knots count `shared` times
    less for each knot between.
    """
    tail = (1 - coverage) / 2 * (1 + np.maximum(2 * trusted - 1, 0) ** 4 * coverage)
    trials, places = np.nonzero(known)
    values = scores[trials, places]
    order = values.argsort()
    values, places, shares = values[order], places[order], kinship(len(tail), shared)
    masses = tail * (shares @ known.sum(axis=0) + shares.diagonal())
    return np.array(
        [_tail(values[::way].copy(), places[::way].copy(), shares, masses) for way in (1, -1)]
    )


@compiled(error_model="numpy")
def _tail(values: Floats, places: Counts, shares: Floats, masses: Floats) -> Floats:
    """For each knot, the value at which the scores' shares add up to its mass."""
    bounds = np.empty(len(masses))
    for knot in range(len(masses)):
        left, bound = masses[knot], np.nan
        for i in range(len(values)):
            share = shares[knot, places[i]]
            if share:
                part = min(left / share, 1.0)
                bound = values[i] if np.isnan(bound) else bound + part * (values[i] - bound)
                left -= share
                if left <= 0:
                    break
        bounds[knot] = bound
    return bounds


FOLDS = 4


def cross_fit(table: Floats, inputs: int, ridge: float, floor: float = 0.0) -> Floats:
    """Regress the last lines of `table` on its first `inputs`; a column is a moment.

    Returns weights as fits by inputs by outputs. Each of the first
    `FOLDS` fits leaves one stretch of the moments out, and the last fit uses them all.
    """
    edges = np.arange(FOLDS + 1) * table.shape[1] // FOLDS
    parts = np.stack([table[:, a:b] @ table[:, a:b].T for a, b in pairwise(edges)])[:, :inputs]
    whole = parts.sum(axis=0)
    products = np.concatenate([whole - parts, whole[None]])
    grams, diagonal = products[:, :, :inputs], np.arange(inputs)
    sizes = whole[diagonal, diagonal]
    grams[:, diagonal, diagonal] += ridge * sizes + 1e-14 * sizes.max() + floor + 1e-100
    return np.asarray(np.linalg.solve(grams, products[:, :, inputs:]))


def fold_of(origins: Counts, moments: Counts) -> Counts:
    """The fit that has not seen what followed each origin."""
    inside = (origins >= moments[0]) & (origins <= moments[-1])
    inside[-1] = False  # the present
    return np.where(inside, np.searchsorted(moments, origins) * FOLDS // len(moments), FOLDS)

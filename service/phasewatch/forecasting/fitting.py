"""What is learnt from trials: the experts' weights, the intervals, and trust in the models.

Weights are found for each horizon and are never negative (Breiman, 1996). Intervals are those of
split conformal prediction: an error is divided by the size that was expected of it, and each side
has its own quantile. `cross_fit` lets a regression be tried fairly on its own samples.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from phasewatch.forecasting.series import Guess, Series, Trials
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


_SATURATING = 0.3  # of the variance; beyond it an error no longer shows how fast errors grow
_WANDERING = 1.7  # a fed-back path that has lost the signal errs by up to twice the variance
_HANDICAP = 1.4  # feeding back compounds a model's flaws, by this factor times the horizon
_DECISIVE = 3
_LEAST_SHARE = 0.01
_RECENT, _LATEST = 512, 256
_LAGS = 16
_EXACT = 0.06  # only on noise-free signals are the models this far ahead, and their flaws slight
_MARGIN = 0.05  # of the range
_ASTRAY = 3.75  # times as far as outcomes reach
_SURE = 24  # steps at which it is twice as far, and far more before
_SLOWER = 0.7  # errors grow fastest at first


def trust(series: Series, trials: Trials, misses: Floats, known: NDArray[np.bool_]) -> Floats:
    """The models' share at each knot, against a forecast with these `misses` in the trials.

    Their own forecast, in which each prediction is fed back, costs too much to be tried from many
    origins. One step ahead its errors are known. From there they are taken to grow as the experts'
    do, in the odds of the error against the signal's variance. On noise-free chaos the models start
    far ahead and so stay ahead for long.
    """
    knots, ages = trials.knots, trials.origins + 1 - len(series)
    paired = known[:, 0] & (ages >= -len(series.residuals))
    if knots[0] != 1 or not paired.any():
        return np.zeros(len(knots))
    lead = (_size(series.residuals[ages[paired]]) / _size(misses[paired, 0])) ** 4
    if lead < _EXACT:  # there the models go on improving, so their latest errors count
        lead = min(lead, (_size(series.residuals[-_LATEST:]) / _size(misses[paired, 0])) ** 4)
    # Only a lead over a linear filter shows that the models have found the dynamics.
    nonlinear = max(lead, _against_a_filter(series)) if lead < 4 * _EXACT else lead
    ahead = lead * (_HANDICAP * knots) ** (1 / (1 + min(_EXACT / nonlinear, 1e3) ** 4))
    variance = series.values[trials.origins[0] :].var() + 1e-30
    errors = (misses * misses).sum(axis=0) / np.maximum(known.sum(axis=0), 1) / variance + 1e-30
    growth = np.log(np.maximum.accumulate(errors))
    if (late := growth > np.log(_SATURATING)).any():
        first = max(int(late.argmax()), 1)
        if first < len(knots):
            rate = max((growth[first] - growth[0]) / (knots[first] - 1), 1 / knots[first])
            growth[first:] = growth[first] + _SLOWER * rate * (knots[first:] - knots[first])
    inferred = np.minimum(
        ahead * np.exp(np.minimum(growth, 100)), _WANDERING * np.maximum(errors, 1)
    )
    shares = 1 / (1 + (inferred / errors) ** _DECISIVE)
    return np.where(shares > _LEAST_SHARE, shares, 0.0)


def corridor(series: Series, values: Floats, sizes: Floats, horizons: Counts) -> Floats:
    """The bounds beyond which a fed-back path has lost the signal, given the experts' forecast.

    Such a path leaves the signal's range, or lies many times `sizes` from the experts.
    In the first steps it is the experts who err by so much.
    """
    low, high = series.values.min(), series.values.max()
    margin, reach = _MARGIN * (high - low), _ASTRAY * sizes * (1 + (_SURE / horizons) ** 3)
    return np.array(
        [
            np.maximum(np.minimum(low, values - sizes) - margin, values - reach),
            np.minimum(np.maximum(high, values + sizes) + margin, values + reach),
        ]
    )


def _against_a_filter(series: Series) -> float:
    """The models' recent squared error, as a share of that of the best short linear filter."""
    count = min(_RECENT, len(series.residuals), len(series) - _LAGS - 1)
    if count < 4 * _LAGS:
        return 1.0
    recent = series.values[-count - _LAGS - 1 :]
    table = np.vstack(
        [np.ones(count), recent[_LAGS:-1], sliding_window_view(np.diff(recent), count)]
    )
    left = table[-1] - cross_fit(table, len(table) - 1, 1e-12)[-1, :, 0] @ table[:-1]
    return float((_size(series.residuals[-count:]) / _size(left)) ** 4)


def _size(errors: Floats) -> float:
    """The mean root, in which a few large errors do not decide."""
    return float(np.sqrt(np.abs(errors)).mean()) + 1e-9

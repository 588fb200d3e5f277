"""Intervals for each horizon, from the errors of trials: split conformal prediction.

An error is divided by the size that was expected of it, and each side has its own quantile.
"""

import numpy as np
from numpy.typing import NDArray

from phasewatch.kernels.cache import compiled
from phasewatch.prediction.forecasting.stacking import kinship, least_squares
from phasewatch.signals.samples import Counts, Floats

LEAST_TRIALS = 12
_STEADY = 0.2  # the share of an expected size that is the same in every trial
_KINSHIP = 0.7


def expected_sizes(misses: Floats, known: NDArray[np.bool_], cues: Floats) -> tuple[Floats, Floats]:
    """Weights for `cues` (cues by trials by knots) that give an error's size, and a constant.

    Returns the weights as cues by knots, and the constant at each knot.
    """
    counts = np.maximum(known.sum(axis=0), 1)
    sizes = np.abs(misses)
    usual = sizes.sum(axis=0) / counts + 1e-30
    means = np.einsum("ctk,tk->ck", cues, known) / counts + 0.01 * usual
    table = np.concatenate([cues / means[:, None], [np.ones(sizes.shape), sizes / usual]])
    # Errors scatter in proportion to their size, so large cues must not decide alone.
    table *= known / (table[:-1].mean(axis=0) + 0.2 * table[-1]) ** 0.5
    table = np.ascontiguousarray(table.transpose(2, 0, 1))
    products = np.tensordot(kinship(len(table), _KINSHIP), table @ table.transpose(0, 2, 1), 1)
    grams = products[:, :-1, :-1] * (1 + 0.02 * np.eye(len(cues) + 1)) + 1e-12 * np.eye(
        len(cues) + 1
    )
    weights = least_squares(grams, np.ascontiguousarray(products[:, -1, :-1])).T
    return weights[:-1] * usual / means, np.maximum(weights[-1], _STEADY) * usual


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

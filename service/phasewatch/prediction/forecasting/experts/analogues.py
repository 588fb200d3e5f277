"""What followed the earlier stretches that were most like the present (Lorenz, 1969).

The neighbours' past differs a little from the present's. How much of that difference lasts to
each horizon is learnt from the trials.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phasewatch.kernels.cache import compiled
from phasewatch.prediction.forecasting.experts import local
from phasewatch.prediction.forecasting.experts.neighbours import (
    PARTS,
    describe,
    distances_to,
    nearest,
)
from phasewatch.prediction.forecasting.series import Guess, Series, Trials
from phasewatch.signals.samples import Counts, Floats


class _View(NamedTuple):
    length: float  # of the stretches that are compared, in longest horizons
    neighbours: int
    cycle: int | None = None  # compare only stretches at the same point of this cycle, if it exists


_VIEWS = (_View(0.9, 10), _View(3.5, 10), _View(3.0, 10, cycle=0), _View(0.7, 10, cycle=1))
_CANDIDATES = 8192
_LEVEL = 0.2  # weight of a difference in level, against one in shape
_POWER = 2.0  # a neighbour's weight falls by this power of its squared distance
_FARTHEST = 400  # steps; the local regression is no help beyond
_DIFFERENCES = np.array([0, 1, 3, 10, 48])  # edges of the ages over which pasts are compared
_RIDGE = 1 + 0.05 * np.eye(len(_DIFFERENCES) - 1)
_FLOOR = 1e-30 * np.eye(len(_DIFFERENCES) - 1)


def guesses(series: Series, trials: Trials, season: Guess) -> Iterator[Guess]:
    n, longest = len(series), int(trials.knots[-1])
    if n < 4 * PARTS:
        return
    for view in _VIEWS:
        if view.cycle is not None and view.cycle >= len(series.periods):
            continue
        period = 0.0 if view.cycle is None else series.periods[view.cycle]
        window = max(PARTS, min(int(view.length * longest), n // 8))
        stride = 1 if period else max(1, window // 80)
        places = np.arange(n - 2, window - 1, -stride)[:_CANDIDATES][::-1].copy()
        library, wanted = (
            describe(series.sums, at, window, _LEVEL) for at in (places, trials.origins)
        )
        found, distances = nearest(library, places, wanted, trials.origins, view.neighbours, period)
        weights = ((distances[:, :1] + 1e-12) / (distances + 1e-12)) ** _POWER
        guess = _guess(series, trials, found, weights / weights.sum(axis=1, keepdims=True))
        usable = np.searchsorted(places, n - trials.horizons[-1])
        if not period and usable > 2 * local.CROWD and len(trials.horizons) <= _FARTHEST:
            away = distances_to(library, wanted[:, -1].copy())[:usable]
            crowd = places[away.argpartition(local.CROWD)[: local.CROWD]]
            guess = guess._replace(refined=local.fit(series.values, crowd, window, trials.horizons))
        yield guess


def _guess(series: Series, trials: Trials, found: Counts, weights: Floats) -> Guess:
    origins, knots = trials.origins, trials.knots
    tried = _follow(series.values, origins, found, weights, knots)
    ahead = _follow(series.values, origins[-1:], found[-1:], weights[-1:], trials.horizons)[:, 0]
    differences = _differences(series.sums, origins, found, weights, _DIFFERENCES)
    errors = series.values.take(trials.targets, mode="clip") - tried[0]
    importance = (origins + knots[-1] < len(series)) / series.activity[origins] ** 2
    weighted = differences * importance
    pulls = np.linalg.solve(weighted @ differences.T * _RIDGE + _FLOOR, weighted)
    leverage = np.minimum((pulls * differences).sum(axis=0), 0.9)[:, None]
    corrections = differences.T @ (pulls @ errors)
    left_out = (corrections - leverage * errors) / (1 - leverage)
    correction = np.interp(trials.horizons, knots, corrections[-1])
    return Guess(tried[0] + left_out, ahead[0] + correction, (tried[1], ahead[1]))


@compiled(error_model="numpy")
def _differences(
    sums: Floats, origins: Counts, found: Counts, weights: Floats, ages: Counts
) -> Floats:
    """How far each origin's past lies above its neighbours', between `ages`."""
    differences = np.zeros((len(ages) - 1, len(origins)))
    for part in range(len(ages) - 1):
        near, far = ages[part] - 1, ages[part + 1] - 1
        for row, origin in enumerate(origins):
            total = sums[max(origin - near, 0)] - sums[max(origin - far, 0)]
            for rank in range(found.shape[1]):
                place = found[row, rank]
                total -= weights[row, rank] * (
                    sums[max(place - near, 0)] - sums[max(place - far, 0)]
                )
            differences[part, row] = total / (far - near)
    return differences


@compiled(error_model="numpy")
def _follow(
    values: Floats, origins: Counts, found: Counts, weights: Floats, horizons: Counts
) -> Floats:
    """The mean of the neighbours' continuations, and how far they lie from it.

    One that runs into its origin starts again, as a cycle would.
    """
    count = found.shape[1]
    result, followed = np.zeros((2, len(origins), len(horizons))), np.empty(count)
    for row, origin in enumerate(origins):
        for i, horizon in enumerate(horizons):
            mean = 0.0
            for rank in range(count):
                place = found[row, rank]
                lag = max(origin - place, 1)
                step = horizon if horizon <= lag else (horizon - 1) % lag + 1
                followed[rank] = values[np.uint64(place + step)]
                mean += weights[row, rank] * followed[rank]
            for rank in range(count):
                result[1, row, i] += abs(followed[rank] - mean)
            result[0, row, i] = mean
    return result

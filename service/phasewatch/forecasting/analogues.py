"""What followed the earlier stretches that were most like the present (Lorenz, 1969).

The neighbours' past differs a little from the present's. How much of that difference lasts to
each horizon is learnt from the trials.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasewatch.forecasting.series import Guess, Series, Trials
from phasewatch.kernels.arithmetic import solve
from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import Counts, Floats, entry_point, kernel
from phasewatch.kernels.lanes import lowest_bit


class _View(NamedTuple):
    length: float  # of the stretches that are compared, in longest horizons
    days: int = 0  # compare only stretches that lie a multiple of this apart


_VIEWS = (_View(0.9), _View(3.5), _View(3.0, 1), _View(0.35, 1), _View(0.7, 7), _View(0.12, 7))
_NEIGHBOURS = 10
_CANDIDATES = 8192
_LEVEL = 0.2  # weight of a difference in level, against one in shape
_POWER = 2.0  # a neighbour's weight falls by this power of its squared distance
_FARTHEST = 400  # steps; the local regression is no help beyond
_DIFFERENCES = np.array([0, 1, 3, 10, 48])  # edges of the ages over which pasts are compared
_RIDGE = 1 + 0.05 * np.eye(len(_DIFFERENCES) - 1)
_FLOOR = 1e-30 * np.eye(len(_DIFFERENCES) - 1)


def analogues(series: Series, trials: Trials, season: Guess) -> Iterator[Guess]:
    n, longest = len(series), int(trials.knots[-1])
    if n < 4 * PARTS:
        return
    for view in _VIEWS:
        period = view.days * series.day
        if view.days and not 0 < 3 * period < n:
            continue
        window = max(PARTS, min(int(view.length * longest), n // 8))
        stride = 1 if period else max(1, window // 80)
        places = np.arange(n - 2, window - 1, -stride)[:_CANDIDATES][::-1].copy()
        library, wanted = (
            describe(series.sums, at, window, _LEVEL) for at in (places, trials.origins)
        )
        found, distances = nearest(library, places, wanted, trials.origins, _NEIGHBOURS, period)
        weights = ((distances[:, :1] + 1e-12) / (distances + 1e-12)) ** _POWER
        guess = _guess(series, trials, found, weights / weights.sum(axis=1, keepdims=True))
        usable = np.searchsorted(places, n - trials.horizons[-1])
        if not period and usable > 2 * CROWD and len(trials.horizons) <= _FARTHEST:
            away = distances_to(library, wanted[:, -1].copy())[:usable]
            crowd = places[away.argpartition(CROWD)[:CROWD]]
            guess = guess._replace(
                refined=_local_regression(series.values, crowd, window, trials.horizons)
            )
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


Singles = NDArray[np.float32]

PARTS = 16  # means that describe a stretch
_CHUNK = 32  # distances that are dismissed at once
_TRIAL_REACH = 3000  # places
_MOST_TURNS = 60
_FAR = 1e30


@compiled(error_model="numpy")
def describe(sums: Floats, places: Counts, window: int, level: float) -> Singles:
    """The `window` samples up to each place as means, which widen with age.

    Only the share `level` of their common level is left in.
    """
    means, levels = np.empty((PARTS, len(places)), np.float32), np.zeros(len(places), np.float32)
    far = -1
    for part in range(PARTS):
        near, far = far, part + round((window - PARTS) * ((part + 1) / PARTS) ** 2)
        line, share = means[part], 1 / (far - near)
        for i in range(len(places)):
            newer, older = max(places[i] - near, 0), max(places[i] - far, 0)
            line[i] = (sums[np.uint64(newer)] - sums[np.uint64(older)]) * share
        for i in range(len(places)):
            levels[i] += line[i]
    for part in range(PARTS):
        line, removed = means[part], np.float32((1 - level) / PARTS)
        for i in range(len(places)):
            line[i] -= removed * levels[i]
    return means


def nearest(
    library: Singles, places: Counts, wanted: Singles, origins: Counts, count: int, period: float
) -> tuple[Counts, Floats]:
    """Each origin's nearest earlier places and their distances, with no two side by side.

    With a `period`, places must be consecutive, and only those whole turns back are searched.
    """
    found = np.repeat(np.maximum(origins - 1, 0)[:, None], count, axis=1)
    least, points = np.full(found.shape, _FAR), np.ascontiguousarray(wanted.T)
    if period:
        _search_turns(library, places[0], points, origins, period, found, least)
    else:
        stops, spare = np.searchsorted(places, origins - 2), np.empty(len(places), np.float32)
        _search(library, places, points, stops, spare, found, least)
    return found, least


@compiled
def distances_to(library: Singles, point: Singles) -> Singles:
    distances = np.empty(library.shape[1], np.float32)
    _measure(library, 0, point, distances)
    return distances


@entry_point
def _search_turns(
    library: Singles,
    first: int,
    points: Singles,
    origins: Counts,
    period: float,
    found: Counts,
    least: Floats,
) -> None:
    for row, origin in enumerate(origins):
        for turn in range(1, min(int((origin - first) / period), _MOST_TURNS) + 1):
            place, distance = origin - int(turn * period + 0.5), np.float32(0)
            for part in range(PARTS):
                difference = library[part, np.uint64(max(place - first, 0))] - points[row, part]
                distance += difference * difference
            if distance < least[row, -1]:
                _rank(found[row], least[row], place, float(distance))


@entry_point
def _search(
    library: Singles,
    places: Counts,
    points: Singles,
    stops: Counts,
    spare: Singles,
    found: Counts,
    least: Floats,
) -> None:
    """The last point is the present, and searches all before its stop. Trials search less."""
    for row, stop in enumerate(stops):
        start = 0 if row == len(stops) - 1 else max(0, stop - _TRIAL_REACH)
        distances, bound = spare[: stop - start], np.float32(_FAR)
        _measure(library, start, points[row], distances)
        for end in range(len(distances) - 1, _CHUNK, -_CHUNK):
            chunk, near = distances[end - _CHUNK - 1 :], 0
            for i in range(_CHUNK):
                dip = (
                    (chunk[i + 1] < bound)
                    & (chunk[i + 1] <= chunk[i])
                    & (chunk[i + 1] <= chunk[i + 2])
                )
                near |= np.int64(dip) << i  # type: ignore[assignment]
            while near:
                i, near = lowest_bit(near), near & (near - 1)
                _rank(found[row], least[row], places[start + end - _CHUNK + i], chunk[i + 1])
                bound = np.float32(least[row, -1])


@kernel
def _measure(library: Singles, start: int, point: Singles, distances: Singles) -> None:
    for i in range(len(distances)):
        distances[i] = 0
    for part in range(0, PARTS, 4):
        a, b = library[part, start:], library[part + 1, start:]
        c, d = library[part + 2, start:], library[part + 3, start:]
        w, x, y, z = point[part], point[part + 1], point[part + 2], point[part + 3]
        for i in range(len(distances)):
            p, q, r, s = a[i] - w, b[i] - x, c[i] - y, d[i] - z
            distances[i] += (p * p + q * q) + (r * r + s * s)


@kernel
def _rank(found: Counts, least: Floats, place: int, distance: float) -> None:
    rank = len(least) - 1
    if distance < least[rank]:
        while rank and least[rank - 1] > distance:
            least[rank], found[rank] = least[rank - 1], found[rank - 1]
            rank -= 1
        least[rank], found[rank] = distance, place


CROWD = 128  # stretches
_WIDER = 1.3  # than the window in which they were found
_OLDEST = 0.05  # the weight of a stretch's first sample, against its last
_LOCAL_LEVEL = 0.1  # weight of a difference in level in a stretch's distance
_LIFTED = 0.8  # of a difference in level over the latest samples, which is taken to last
_LATEST = 8
_STEPS, _STEP_WEIGHT = 3, 0.3  # the last steps count besides, so the forecast starts smoothly
_LOCAL_RIDGE = 0.5


def _local_regression(values: Floats, crowd: Counts, window: int, horizons: Counts) -> Floats:
    """The forecast from the stretches that end at the places in `crowd`.

    It is a linear regression that reads every sample of them (Farmer and Sidorowich, 1987). Solved
    in its dual form, it gives each stretch one share for all horizons: those with which the
    stretches' pasts add up to the present's.
    """
    offsets, lifts, distances = _offsets(values, crowd, int(_WIDER * window))
    floor = 1e-9 * np.einsum("ij,ij->i", offsets, offsets).max()
    ridges = _LOCAL_RIDGE * distances**2 / distances.mean() + floor
    shares = solve(np.einsum("ik,jk->ij", offsets, offsets) + np.diag(ridges), np.ones(len(crowd)))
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
        distances[row] = (power - (1 - _LOCAL_LEVEL) * mean * mean / squares) / squares + 1e-12
    return offsets, lifts, distances

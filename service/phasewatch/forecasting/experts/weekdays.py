"""A mean of earlier days in which like days count most, and an autoregression on the rest.

A day is the shortest cycle, and a week seven of its turns. Working days that resemble each other
pool their pasts, so their shape is steadier than one weekday's and follows a change sooner. With
no week in the signal, all days are alike. A sample far from what was expected counts little.
The same mean of the errors' sizes tells how uncertain each hour of the week is.
"""

import math
from collections.abc import Iterator

import numpy as np

from phasewatch.forecasting.decomposition import running_size
from phasewatch.forecasting.experts.spectral import continued
from phasewatch.forecasting.series import Guess, Series, Trials
from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import Counts, Floats

_DAYS = 7
_WEEKS = 10  # over which days are compared
_AGEING = 0.9  # what a day counts against the next
_STRICTNESS = 2.0  # how fast a day's weight falls with its distance, in variances of the noise
_CHANCE = 1.2  # the part of such a distance that one week's noise explains
_OUTLYING = 2.0  # mean absolute errors
_HALF_DAY = 0.95  # a cycle is half a day if two of its turns repeat with this share of its error
_SLOWER = 0.1  # the last day's errors are compared with those of ten
_ORDER = 200
_SAMPLES = 4096  # to which the autoregression is fitted


def guesses(series: Series, trials: Trials, season: Guess) -> Iterator[Guess]:
    if not series.periods:
        return
    values, day = series.values, _day(series.values, series.periods[0])
    if len(values) < 2 * round(_DAYS * day):
        return
    lags = np.rint(day * np.arange(_DAYS + 1)).astype(np.int64)
    likeness = _likeness(values, lags)
    sums, errors = _accumulate(values, lags, likeness)
    if rest := continued(errors, trials, _ORDER, _SAMPLES):
        tried = _means(sums, day, likeness, trials.origins, trials.knots)
        ahead = _means(sums, day, likeness, trials.origins[-1:], trials.horizons)[0]
        sizes, _ = _accumulate(np.abs(errors), lags, likeness)
        latest = running_size(errors, 1 / day)[trials.origins, None]
        latest /= running_size(errors, _SLOWER / day)[trials.origins, None] + 1e-30
        usual = (
            _means(sizes, day, likeness, trials.origins, trials.knots),
            _means(sizes, day, likeness, trials.origins[-1:], trials.horizons)[0],
        )
        cues = usual, (usual[0] * latest, usual[1] * latest[-1])
        yield Guess(tried + rest.tried, ahead + rest.ahead, cues=cues)


def _day(values: Floats, period: float) -> float:
    """A load with a morning and an evening peak shows half a day as its shortest cycle."""
    once, twice = (
        np.abs(values[n:] - values[:-n]).mean() for n in (round(period), round(2 * period))
    )
    return 2 * period if twice < _HALF_DAY * once else period


def _likeness(values: Floats, lags: Counts) -> Floats:
    """For each point of the week, the weight of the same point 0 to 6 days before."""
    week = int(lags[-1])
    count = min(len(values) // week, _WEEKS)
    weeks = values[-count * week :].reshape(count, week)
    usual = np.sort(weeks, axis=0)[count // 4 : count - count // 4].mean(axis=0)
    noise = math.pi / 2 * np.abs(weeks - usual).mean() ** 2 + 1e-30
    excess = np.maximum(_distances(usual, lags, len(values)) / noise - _CHANCE / count, 0)
    return np.asarray(1 / (1 + _STRICTNESS * excess) ** 2)


@compiled(error_model="numpy")
def _distances(usual: Floats, lags: Counts, end: int) -> Floats:
    """Mean squared differences over the day around each point of a week that ends at `end`."""
    week, day = len(usual), lags[1]
    distances, sums = np.empty((week, _DAYS)), np.zeros(week + day + 1)
    for back in range(_DAYS):
        for t in range(week + day):
            here = t if t < week else t - week
            sums[t + 1] = sums[t] + (usual[here] - usual[here - lags[back]]) ** 2
        for t in range(week):
            distances[(end + t + day // 2) % week, back] = (sums[t + day] - sums[t]) / day
    return distances


@compiled(error_model="numpy")
def _accumulate(values: Floats, lags: Counts, likeness: Floats) -> tuple[Floats, Floats]:
    """Weighted sums over the weeks up to each sample, with their weights; and the means' errors."""
    n, week = len(values), len(likeness)
    sums, errors, size, point = np.zeros((n, 2)), np.zeros(n), 0.0, 0
    for t in range(n):
        total, mass, age = 0.0, 0.0, 1.0
        for back in range(1, _DAYS + 1):
            if t >= lags[back]:
                share, place = age * likeness[point, back % _DAYS], np.uint64(t - lags[back])
                total, mass = total + share * sums[place, 0], mass + share * sums[place, 1]
            age *= _AGEING
        errors[t] = values[t] - total / mass if mass else 0.0
        size += (abs(errors[t]) - size) * (1 / min(t + 1, week))
        weight = (size + 1e-30) / math.sqrt((size + 1e-30) ** 2 + (errors[t] / _OUTLYING) ** 2)
        sums[t, 0], sums[t, 1] = weight * values[t], weight
        if t >= week:
            sums[t, 0] += age * sums[t - week, 0]
            sums[t, 1] += age * sums[t - week, 1]
        point = point + 1 if point + 1 < week else 0
    return sums, errors


@compiled(error_model="numpy")
def _means(sums: Floats, day: float, likeness: Floats, origins: Counts, horizons: Counts) -> Floats:
    """From the days that each origin had seen."""
    means = np.zeros((len(origins), len(horizons)))
    for row, origin in enumerate(origins):
        for i, horizon in enumerate(horizons):
            first, point = int((horizon - 0.5) / day) + 1, (origin + horizon) % len(likeness)
            total, mass, age = 0.0, 0.0, 1.0
            for back in range(first, first + _DAYS):
                place = min(origin + horizon - int(back * day + 0.5), origin)
                if place >= 0:
                    share = age * likeness[point, back % _DAYS]
                    total, mass = total + share * sums[place, 0], mass + share * sums[place, 1]
                age *= _AGEING
            means[row, i] = total / mass if mass else 0.0
    return means

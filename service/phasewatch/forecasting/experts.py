"""Ways to forecast many steps, each cheap enough to be tried from many earlier moments."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import fft

from phasewatch.forecasting.decomposition import running_size, summed
from phasewatch.forecasting.series import Guess, Series, Trials
from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import Counts, Floats

_WINDOWS = (0.0, 0.3, 4.0, 40.0)  # over which a level is averaged, in longest horizons
STEADY = 2  # the guess that suits most signals with cycles
_LINE_WINDOW = 12.0


def levels(series: Series, trials: Trials, season: Guess) -> Iterator[Guess]:
    """The plainest forecasts: the cycles on top of the last value, a recent mean, or a line."""
    sums, ends, longest = series.adjusted_sums, trials.origins + 1, trials.knots[-1]

    def line(level: Floats, slope: Floats) -> Guess:
        tried = level[:, None] + slope[:, None] * trials.knots + season.tried
        return Guess(tried, level[-1] + slope[-1] * trials.horizons + season.ahead)

    flat = np.zeros(len(ends))
    for window in _WINDOWS:
        sizes = np.minimum(ends, 1 + int(window * longest))
        yield line((sums[ends] - sums[ends - sizes]) / sizes, flat)

    # Least squares, with the sum of time times value taken from the sums of the sums.
    sizes, twice = np.minimum(ends, 2 + int(_LINE_WINDOW * longest)), summed(sums)
    total = sums[ends] - sums[ends - sizes]
    moment = sizes * sums[ends] - (twice[ends] - twice[ends - sizes]) - total * (sizes + 1) / 2
    slope = 12 * moment / np.maximum(sizes * (sizes**2 - 1.0), 1)
    yield line(total / sizes + slope * (sizes - 1) / 2, slope)


_ORDER = 400
_SAMPLES = 7500
_SAMPLES_PER_LAG = 6
_TAPER = 100  # samples at either end, which would otherwise smear the spectrum
_DOUBT = 1.5  # partial correlations shrink by this many times their variance under chance


def spectral(series: Series, trials: Trials, season: Guess) -> Iterator[Guess]:
    """A long linear autoregression, which carries on the signal's many rhythms."""
    if rest := _continued(series.adjusted, trials, _ORDER, _SAMPLES):
        yield Guess(season.tried + rest.tried, season.ahead + rest.ahead)


def _continued(line: Floats, trials: Trials, order: int, samples: int) -> Guess | None:
    """The autoregression's forecasts of a `line`, unless it is too short or they are too long."""
    values = line[-samples:]
    order, steps = min(order, len(values) // _SAMPLES_PER_LAG), int(trials.knots[-1])
    if order < 2 or not trials.horizons[-1] <= steps <= _ORDER:
        return None
    mean, ends = values.mean(), min(_TAPER, len(values) // 8)
    tapered, ramp = values - mean, np.linspace(0, 1, ends)
    tapered[:ends] *= ramp
    tapered[-ends:] *= ramp[::-1]
    size = fft.next_fast_len(len(values) + order, real=True)
    spectrum = fft.rfft(tapered, size)
    covariances = fft.irfft(spectrum.real**2 + spectrum.imag**2, size)[: order + 1]
    weights, luck = _levinson(covariances, _DOUBT / len(values))
    paths = _feed_back(line - mean, trials.origins, weights, steps) + mean
    tried = paths[trials.knots - 1].T
    # The fit has seen the trials' outcomes, so their errors are widened by what it gained thereby.
    tried += (tried - line.take(trials.targets, mode="clip")) * luck / len(values)
    return Guess(tried, paths[trials.horizons - 1, -1])


@compiled(error_model="numpy", fastmath={"reassoc", "contract"})
def _levinson(covariances: Floats, doubt: float) -> tuple[Floats, float]:
    """The weights, newest first, and how many are in effect free. Doubtful ones are shrunk."""
    order, variance, free = len(covariances) - 1, covariances[0] * (1 + 1e-10) + 1e-200, 0.0
    exact, shrunk, spare = np.zeros(order), np.zeros(order), np.zeros(order)
    backwards = covariances[::-1].copy()
    for m in range(order):
        partial, earlier = covariances[m + 1], backwards[order - m :]
        for j in range(m):
            partial -= exact[j] * earlier[j]
        partial = min(max(partial / variance, -0.999999), 0.999999)
        variance *= 1 - partial * partial
        kept = partial * partial / (partial * partial + doubt)
        free += kept * (3 - 2 * kept)
        for weights, reflection in ((exact, partial), (shrunk, kept * partial)):
            for j in range(m):
                spare[j] = weights[np.uint64(m - 1 - j)]
            for j in range(m):
                weights[j] -= reflection * spare[j]
            weights[m] = reflection
    return shrunk, free


@compiled(error_model="numpy", fastmath={"reassoc", "contract"})
def _feed_back(values: Floats, origins: Counts, weights: Floats, steps: int) -> Floats:
    order, result = len(weights), np.empty((steps, len(origins)))
    oldest_first, path = weights[::-1].astype(np.float32), np.empty(order + steps, np.float32)
    padded = np.zeros(order + len(values), np.float32)
    for i in range(len(values)):
        padded[order + i] = values[i]
    for row, origin in enumerate(origins):
        past = padded[origin + 1 :]
        for i in range(order):
            path[i] = past[i]
        for step in range(steps):
            total, window = np.float32(0), path[step:]
            for i in range(order):
                total += oldest_first[i] * window[i]
            path[order + step] = result[step, row] = total
    return result


_DAYS = 7
_WEEKS = 10  # over which days are compared
_AGEING = 0.9  # what a day counts against the next
_STRICTNESS = 2.0  # how fast a day's weight falls with its distance, in variances of the noise
_CHANCE = 1.2  # the part of such a distance that one week's noise explains
_OUTLYING = 2.0  # mean absolute errors
_SLOWER = 0.1  # the last day's errors are compared with those of ten
_REST_ORDER = 200
_REST_SAMPLES = 4096  # to which the autoregression is fitted


def weekdays(series: Series, trials: Trials, season: Guess) -> Iterator[Guess]:
    """A mean of earlier days in which like days count most, and an autoregression on the rest.

    A week is seven days. Working days that resemble each other pool their pasts, so their shape is
    steadier than one weekday's and follows a change sooner. With no week in the signal, all days
    are alike. A sample far from what was expected counts little. The same mean of the errors'
    sizes tells how uncertain each hour of the week is.
    """
    values, day = series.values, series.day
    if not 0 < 2 * round(_DAYS * day) <= len(values):
        return
    lags = np.rint(day * np.arange(_DAYS + 1)).astype(np.int64)
    likeness = _likeness(values, lags)
    sums, errors = _accumulate(values, lags, likeness)
    if rest := _continued(errors, trials, _REST_ORDER, _REST_SAMPLES):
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

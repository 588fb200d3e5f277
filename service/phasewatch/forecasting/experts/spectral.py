"""A long linear autoregression from the signal's spectrum, which carries on its many rhythms."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from phasewatch.forecasting.series import Guess, Series, Trials
from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import Counts, Floats

ORDER = 400
_SAMPLES = 7500
_SAMPLES_PER_LAG = 6
_TAPER = 100  # samples at either end, which would otherwise smear the spectrum
_DOUBT = 1.5  # partial correlations shrink by this many times their variance under chance


def guesses(series: Series, trials: Trials, season: Guess) -> Iterator[Guess]:
    if rest := continued(series.adjusted, trials, ORDER, _SAMPLES):
        yield Guess(season.tried + rest.tried, season.ahead + rest.ahead)


def continued(line: Floats, trials: Trials, order: int, samples: int) -> Guess | None:
    """The autoregression's forecasts of a `line`, unless it is too short or they are too long."""
    values = line[-samples:]
    order, steps = min(order, len(values) // _SAMPLES_PER_LAG), int(trials.knots[-1])
    if order < 2 or not trials.horizons[-1] <= steps <= ORDER:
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

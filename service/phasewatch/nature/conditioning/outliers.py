"""Events that were added to a signal: a sensor's spikes, ectopic beats and eye blinks.

All but lone spikes may also be the signal, as heartbeats are, so they are first left in.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from phasewatch.kernels.cache import compiled
from phasewatch.nature.autoregression import fit
from phasewatch.nature.window import deviation
from phasewatch.signals.samples import Counts, Floats

MAX_SPIKES = 5
SPIKE_DEVIATIONS = 4.5
MIN_SPIKE = 0.05  # of the typical distance from the median

OUTLYING = 3.0  # deviations from the forecasts of both the past and the future
GROSS = 4.5  # deviations, which half of them must pass
LEAST_OUTLIER = 0.05  # of the typical distance from the median
MAX_OUTLIER = 3  # samples in a row
MAX_SHARE = 0.15  # of the samples: more are the signal
ROUNDS = 4
SWELL = 3.5  # deviations from the median
SMOOTHING = 13  # samples: briefer excursions are outliers
SMOOTHED = 0.85  # a swell must also stand out from this much of the unsmoothed deviation
SWELL_SHARE = 0.005  # of the samples, where a Gaussian signal has a tenth of that
RHYTHM = 0.15  # the intervals between beats differ by less than this share


def find_spikes(series: Floats) -> list[int]:
    """The few samples of a rescaled series that their neighbours explain far worse than the rest.

    Heartbeats and impacts come in numbers, so none of their samples stands out from the others.
    Nor is a sample a spike if its neighbours stay unexplained without it.
    """
    series = np.clip(series, -1e3, 1e3)  # so that one absurd sample cannot blind the fit
    sizes: dict[int, float] = {}
    half = series.size // 2
    for _ in range(2 * MAX_SPIKES):
        whitener = fit(series).whitener
        backward, forward = _misfits(series[::-1], whitener), _misfits(series, whitener)
        excess, weight = np.hstack([backward[:, ::-1][:, :half], forward[:, half:]])
        size = np.abs(excess) * np.sqrt(weight)
        worst = int(size.argmax())
        deviation = np.partition(size, 9 * size.size // 10)[9 * size.size // 10] / 1.645
        if size[worst] <= SPIKE_DEVIATIONS * deviation or len(sizes) == MAX_SPIKES:
            break
        if abs(excess[worst]) < MIN_SPIKE:
            break
        sizes.setdefault(worst, size[worst])
        series[worst] -= excess[worst]
    return [
        index
        for index, found in sorted(sizes.items())
        if found > 1.5 * size[worst]
        and size[max(0, index - 2) : index + 3].max() < max(3 * deviation, found / 10)
    ]


def _misfits(series: Floats, whitener: Floats) -> Floats:
    """How far each sample is from its best interpolation, and the precision of that."""
    errors = np.convolve(series, whitener, "valid")
    weight = np.correlate(np.ones(errors.size), whitener**2, "full") + 1e-12
    return np.array([np.correlate(errors - errors.mean(), whitener, "full") / weight, weight])


def find_outliers(series: Floats) -> Counts:
    """Brief runs of samples that fit neither what came before them nor what comes after.

    This is Martin and Thomson's filter-cleaner (Proc. IEEE 70, 1982), run in both directions. A
    shock that drives the signal fits what comes after it, so it stays.
    """
    series = cleaned = np.clip(series, -1e3, 1e3)  # so that no absurd sample blinds the fit
    for _ in range(ROUNDS):
        whitener, errors = fit(cleaned)
        limit, level = max(OUTLYING * deviation(errors), LEAST_OUTLIER), cleaned.mean()
        forward, surprised = _clean(series - level, whitener, limit)
        backward, also = _clean(series[::-1] - level, whitener, limit)
        outlying = surprised & also[::-1]
        if not outlying.any():
            break
        cleaned = np.where(outlying, (forward + backward[::-1]) / 2 + level, series)
    found = np.flatnonzero(outlying)
    # The tail of the signal's own samples thins out from the limit. Outliers lie well beyond it.
    gross = np.count_nonzero(np.abs(series - cleaned)[found] > limit * GROSS / OUTLYING)
    return found if max(2, found.size / 2) <= gross < MAX_SHARE * series.size else found[:0]


def has_swells(series: Floats) -> bool:
    """Whether slow excursions stand out from the series, at times that keep no rhythm."""
    smooth = uniform_filter1d(series, SMOOTHING)
    usual = max(deviation(smooth), SMOOTHED * deviation(series), 1e-12)
    size = np.abs(smooth - np.median(smooth)) / usual
    enough = max(SMOOTHING / 2, SWELL_SHARE * size.size)
    return bool(np.count_nonzero(size > SWELL) > enough) and not _rhythmic(size)


def _rhythmic(size: Floats) -> bool:
    high = np.flatnonzero(size > 0.6 * np.quantile(size, 0.995))
    intervals = np.diff(high[np.diff(high, prepend=-np.inf) > 2 * SMOOTHING])
    if intervals.size < 2:
        return False
    return bool(np.quantile(np.abs(np.diff(intervals)), 0.6) < RHYTHM * np.median(intervals))


@compiled
def _clean(series: Floats, whitener: Floats, limit: float) -> tuple[Floats, NDArray[np.bool_]]:
    """Put the forecast in place of each sample that is further from it than `limit`.

    The first samples have no forecast, so they count as surprising and the other direction decides.
    """
    order = whitener.size - 1
    cleaned, surprised = series.copy(), np.ones(series.size, np.bool_)
    run = 0
    for t in range(order, series.size):
        error = series[t]
        for lag in range(1, order + 1):
            error += whitener[lag] * cleaned[t - lag]
        surprised[t] = abs(error) > limit
        run = run + 1 if surprised[t] else 0
        if run > MAX_OUTLIER:  # it was the signal that moved
            for k in range(t - run + 1, t):
                cleaned[k] = series[k]
        elif run:
            cleaned[t] -= error
    return cleaned, surprised

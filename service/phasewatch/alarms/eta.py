"""When a rising channel will reach a level.

`Bins` holds its means over 1, 4, 16, ... rows, and a `Rise` is fitted to those of one scale, by
Bayesian averaging over the ways it might go on. Each candidate is flat until an onset, and then
follows a power, a line that bends, or an exponential that speeds up or levels off. Its weight is
its likelihood, with the points counted as fewer where the residuals are correlated.

A random walk also makes long runs, which say nothing of where it goes next. So a rise counts only
if it explains the points far better than wandering alone does.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from phasewatch.kernels.compiling import COUNT, REAL, Counts, Floats, Struct, array, kernel

SCALES, BINS = 10, 128
SHORTEST_RISE = 24  # bins
EVIDENCE = 11.0  # the logarithm of a likelihood ratio that a random walk seldom reaches
HORIZON = 3.0  # times the length of a rise: a limit beyond that is not foretold
VAGUE = 6.0  # nor is one whose latest time is so many times its earliest
# A rise in a signal's first hours may be the day's own, until it has lasted longer than one could.
HALF_DAY, DAILY_STEP = 14 * 3600, 30.0
COVERAGE = 0.9
# Wear can speed up with no sign of it so far. The early end of a range allows for the pace to grow
# so many times over, in as long again as the rise has taken.
SPEEDING = 3.0
_SHORTEST = 8  # points since the onset
_LEAST_DOUBT = 0.07  # of the time left, since no real curve is one of the candidates
_DRAWS = 64  # candidates that are extrapolated
# The walks that a rise is held against: their steps' variance over the noise's, and lags in points.
_STEPS, _LAGS = np.geomspace(1e-5, 1e4, 19)[:, None, None], np.array([0, 1, 3, 9])[:, None]

# Each family of curves over the age in points: its prior weight, and its members.
_AGES = np.append(np.arange(BINS) + 0.5, BINS * np.geomspace(1.02, 16, 100))
_RATES = np.geomspace(0.005, 0.25, 20)
_FAMILIES = [
    (30, [_AGES]),
    (12, [_AGES**2]),
    (21, [_AGES**power for power in (1.2, 1.4, 1.6, 1.8, 2.5, 3, 4)]),
    (40, [np.expm1(rate * _AGES) / rate for rate in _RATES]),
    (6, [-np.expm1(-rate * _AGES) / rate for rate in np.geomspace(0.005, 2, 10)]),
    (15, [_AGES * (1 + rate * _AGES) for rate in _RATES[::2]]),
    (10, [_AGES * (1 + (rate * _AGES) ** 3) for rate in _RATES[:12]]),
]
_PRIOR = np.array([weight / len(curves) for weight, curves in _FAMILIES for _ in curves])
_WHOLE = np.vstack([curves for _, curves in _FAMILIES])
_CURVES = _WHOLE[:, :BINS].copy()
_SUMS, _SQUARES = _CURVES.cumsum(axis=1), (_CURVES**2).cumsum(axis=1)
_NORMAL = np.array([NormalDist().inv_cdf((i + 0.5) / 15) for i in range(15)])


class Bins(Struct):
    start: int  # the first row in the bins
    rows: int
    sums: Floats = array(REAL, SCALES)
    trends: Floats = array(REAL, SCALES)  # the mean of the latest bins
    jitters: Floats = array(REAL, SCALES)  # the mean step from bin to bin
    highs: Floats = array(REAL, SCALES)  # the highest trend, slowly forgotten
    starts: Floats = array(REAL, SCALES)  # the time at which the unfinished bin began
    fits: Counts = array(COUNT, SCALES)  # the bin from which another fit may be asked for
    means: Floats = array(REAL, SCALES, BINS)
    records: Floats = array(REAL, SCALES, BINS)  # `highs` as each bin ended
    times: Floats = array(REAL, SCALES, BINS)


class Outlook(NamedTuple):
    """A rise that is heading for a level."""

    scale: int
    onset: int
    onset_time: float
    base: float
    now: float
    rows: list[int]
    """The earliest, median and latest row at which it gets there."""


@kernel
def add_row(bins: Bins, mean: float, row: int, time: float, level: float, followed: int) -> int:
    """Returns a bit for each scale below `followed` at which it finishes a rise to new ground."""
    if bins.rows == 0:
        bins.start = row
    count, rising = bins.rows, 0
    bins.rows += 1
    for scale in range(SCALES):
        if scale == 0:
            bins.starts[0] = time
        else:
            if count % 4 == 0:
                bins.sums[scale], bins.starts[scale] = 0.0, bins.starts[scale - 1]
            bins.sums[scale] += mean / 4
            if count % 4 < 3:
                break
            mean, count = bins.sums[scale], count // 4
        if count == 0:
            bins.trends[scale], bins.highs[scale], bins.jitters[scale] = mean, -math.inf, 0.0
            bins.fits[scale] = SHORTEST_RISE
        else:
            step = abs(mean - bins.means[scale, (count - 1) % BINS])
            bins.jitters[scale] += (step - bins.jitters[scale]) / min(count, 32)
        trend = bins.trends[scale] + (mean - bins.trends[scale]) / min(count + 1, 8)
        high = bins.highs[scale] if count >= 8 else trend
        bins.trends[scale], bins.highs[scale] = trend, max(trend, high + (trend - high) / 2**16)
        place = count % BINS
        bins.means[scale, place], bins.times[scale, place] = mean, bins.starts[scale]
        bins.records[scale, place] = bins.highs[scale]
        if count >= bins.fits[scale] and scale < followed:
            gain = trend - bins.records[scale, (count - SHORTEST_RISE) % BINS]
            if gain > bins.jitters[scale] and 0 < level - trend < 32 * gain:
                rising |= 1 << scale
                bins.fits[scale] = count + (16 if followed < SCALES else 8)
    return rising


def finished(bins: Bins, field: str, scale: int) -> Floats:
    """The finished bins of a scale, oldest first."""
    count = int(bins["rows"]) // 4**scale
    return np.asarray(bins[field][scale, np.arange(max(0, count - BINS), count) % BINS])


def last_above(bins: Bins, height: float, noise: float) -> tuple[int, float]:
    """The row after the last bin above a height, and its time."""
    for scale in range(SCALES):
        means = finished(bins, "means", scale)
        if (above := np.flatnonzero(means[:-1] > height + 3 * noise / 2**scale)).size:
            return _beginning(bins, scale, len(means) - int(above[-1]) - 1)
    return int(bins["start"] + bins["rows"]) - 1, float(bins["starts"][0])


def _beginning(bins: Bins, scale: int, latest: int) -> tuple[int, float]:
    """The row and the time at which the latest so many bins began."""
    first = int(bins["rows"]) // 4**scale - latest
    return int(bins["start"]) + first * 4**scale, float(bins["times"][scale, first % BINS])


def outlook(
    bins: Bins, level: float, scales: int, followed: int | None, foretold: bool
) -> Outlook | None:
    """The rise at the finest scale that holds all of it, from those with a bit in `scales` up."""
    ease = 2 if foretold else 1  # a time that has been given does not waver
    scales |= 0 if followed is None else 1 << followed
    for scale in range(SCALES):
        if not scales >> scale & 1:
            continue
        means, width = finished(bins, "means", scale), 4**scale
        rise, whole = Rise(means), bins["rows"] // width <= BINS
        throughout = rise.length > 0.8 * len(means)
        if not whole and (throughout or scale == followed):
            scales |= 2 << scale
        if (throughout and not whole) or rise.length < SHORTEST_RISE or rise.stalled:
            continue
        trend, record = bins["trends"][scale], finished(bins, "records", scale)[-rise.length]
        new = 2 * ease * (trend - record) > trend - rise.base
        if not new or _may_be_daily(bins, scale, rise) or rise.evidence() < EVIDENCE / ease:
            continue
        early, due, late = rise.until(level)
        if due < ease * HORIZON * rise.length and late < ease * VAGUE * max(early, 8):
            growth = math.log(SPEEDING) / rise.length
            left = math.log1p(growth * max(early, 0)) / growth, due, late
            end, _ = _beginning(bins, scale, 0)
            rows = [end + round(min(each, 4 * HORIZON * rise.length) * width) for each in left]
            return Outlook(scale, *_beginning(bins, scale, rise.length), rise.base, rise.now, rows)
    return None


def _may_be_daily(bins: Bins, scale: int, rise: "Rise") -> bool:
    times = finished(bins, "times", scale)
    step = (times[-1] - times[0]) / (len(times) - 1) / 4**scale
    rows = rise.length * 4**scale
    before = (bins["rows"] - rows) * step
    return bool(step >= DAILY_STEP and max(rows * step, before) < HALF_DAY)


class Rise:
    """The candidates, fitted to between 8 and `BINS` evenly spaced points."""

    def __init__(self, points: Floats) -> None:
        count = len(points)
        self._centre, self._scale = float(points.mean()), float(np.ptp(points)) or 1.0
        y = (points - self._centre) / self._scale
        tails = np.append(y, np.zeros(count))[np.arange(count)[::-1] + np.arange(count)[:, None]]
        self._means = _SUMS[:, :count] / count
        self._spreads = _SQUARES[:, :count] - count * self._means**2
        self._slopes = np.maximum(_CURVES[:, :count] @ tails, 0)
        self._slopes /= self._spreads
        self._errors = np.maximum(y @ y - self._slopes**2 * self._spreads, 1e-9)
        self._errors[:, : _SHORTEST - 1] = np.inf
        shape, place = divmod(int(self._errors.argmin()), count)

        self.length = place + 1
        """The points since the onset of the best curve."""
        curve = np.append(np.zeros(count - self.length), _CURVES[shape, : self.length])
        fitted = self._slopes[shape, place] * (curve - self._means[shape, place])
        self.base = self._centre + self._scale * float(fitted[0])
        self.now = self._centre + self._scale * float(fitted[-1])
        self._points, self._residuals = y, y - fitted
        last = max(_SHORTEST, self.length // 4)
        ramp = np.arange(last) - (last - 1) / 2
        seen, due = ramp @ y[-last:], ramp @ fitted[-last:]
        noise = np.abs(np.diff(self._residuals)).mean() * np.sqrt(ramp @ ramp)
        self.stalled = bool(seen < min(due / 3, due - 4 * noise))
        """Whether the latest points have stopped following it."""

    def evidence(self) -> float:
        """The log-likelihood of a walk around the best curve, less that of a walk alone."""
        return _as_walk(self._residuals) - _as_walk(self._points)

    def until(self, level: float) -> list[float]:
        """The earliest, median and latest points to go until a level. Infinite means never."""
        count, inflation = len(self._points), _inflation(self._residuals)
        weights = _PRIOR[:, None] * (self._errors.min() / self._errors) ** (count / inflation / 2)
        weights = (weights * (self._slopes > 0)).ravel()
        # Candidates are drawn in proportion to their weight, at even steps through their sum.
        mass = weights.cumsum()
        drawn = mass.searchsorted((np.arange(_DRAWS) + 0.5) / _DRAWS * mass[-1])
        cells = shapes, places = np.divmod(drawn[:, None], count)
        slope, mean = self._slopes[cells], self._means[cells]
        target = mean + (level - self._centre) / self._scale / slope
        variance = inflation * self._errors[cells] / (count - 4)
        doubt = np.sqrt(variance * (1 / count + (target - mean) ** 2 / self._spreads[cells]))
        ages = target + doubt / slope * _NORMAL
        for shape in set(shapes.flat):
            own = shapes[:, 0] == shape
            ages[own] = np.interp(ages[own], _WHOLE[shape], _AGES, right=np.inf)
        left = ages - places - 1
        ordered = np.sort(left * (1 + _LEAST_DOUBT * _NORMAL), axis=None)
        shares = (1 - COVERAGE) / 2, 0.5, (1 + COVERAGE) / 2
        return [float(ordered[int(share * ordered.size)]) for share in shares]


def _as_walk(points: Floats) -> float:
    """The log-likelihood of the likeliest random walk, seen through a lag and white noise.

    The cosine transform makes such a series' coefficients independent, each with a known variance.
    """
    count = len(points)
    powers = np.abs(np.fft.rfft(np.append(points, points[::-1]))[1:count]) ** 2 + 1e-12
    differencing = 4 * np.sin(np.pi / 2 * np.arange(1, count) / count) ** 2
    variances = 1 + _STEPS / differencing / (1 + _LAGS**2 * differencing)
    misfits = np.log((powers / variances).mean(axis=-1)) + np.log(variances).mean(axis=-1)
    return float(-(count - 1) / 2 * misfits.min())


def _inflation(residuals: Floats) -> float:
    """How many points are worth one, if the residuals are autoregressive."""
    correlation = float(residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-12))
    correlation = min(max(correlation + 4 / len(residuals), 0.0), 0.95)  # a fit takes some away
    return (1 + correlation) / (1 - correlation)

"""When a rising curve will reach a level, by Bayesian averaging over the ways it might go on.

Each candidate is flat until an onset, and then follows a power, a line that bends, or an
exponential that speeds up or levels off. Its weight is its likelihood, with the points counted as
fewer where the residuals are correlated. So the range holds the doubt about the shape as well as
the noise.
"""

from statistics import NormalDist

import numpy as np

from phasewatch.kernels.compiling import Floats

MOST_POINTS = 128
COVERAGE = 0.9
_SHORTEST = 8  # points since the onset
_LEAST_DOUBT = 0.07  # of the time left, since no real curve is one of the candidates
_DRAWS = 64  # candidates that are extrapolated

# Each family of curves over the age in points: its prior weight, and its members.
_AGES = np.append(np.arange(MOST_POINTS) + 0.5, MOST_POINTS * np.geomspace(1.02, 16, 100))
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
_CURVES = _WHOLE[:, :MOST_POINTS].copy()
_SUMS, _SQUARES = _CURVES.cumsum(axis=1), (_CURVES**2).cumsum(axis=1)
_NORMAL = np.array([NormalDist().inv_cdf((i + 0.5) / 15) for i in range(15)])


class Rise:
    """The candidates, fitted to between 8 and `MOST_POINTS` evenly spaced points."""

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
        self._inflation, recent = _inflation(y - fitted), (y - fitted)[-self.length :]
        error = np.sqrt((recent @ recent + 1e-9) * _inflation(recent)) / self.length
        self.clarity = float((fitted[-1] - fitted[0]) / error)
        """The rise, over the standard error of its points' mean."""
        last = max(_SHORTEST, self.length // 4)
        ramp = np.arange(last) - (last - 1) / 2
        seen, due = ramp @ y[-last:], ramp @ fitted[-last:]
        noise = np.abs(np.diff(y - fitted)).mean() * np.sqrt(ramp @ ramp)
        self.stalled = bool(seen < min(due / 3, due - 4 * noise))
        """Whether the latest points have stopped following it."""

    def until(self, level: float) -> list[float]:
        """The earliest, median and latest points to go until a level. Infinite means never."""
        count = self._errors.shape[1]
        weights = _PRIOR[:, None] * (self._errors.min() / self._errors) ** (
            count / self._inflation / 2
        )
        weights = (weights * (self._slopes > 0)).ravel()
        # Candidates are drawn in proportion to their weight, at even steps through their sum.
        mass = weights.cumsum()
        drawn = mass.searchsorted((np.arange(_DRAWS) + 0.5) / _DRAWS * mass[-1])
        cells = shapes, places = np.divmod(drawn[:, None], count)
        slope, mean = self._slopes[cells], self._means[cells]
        target = mean + (level - self._centre) / self._scale / slope
        variance = self._inflation * self._errors[cells] / (count - 4)
        doubt = np.sqrt(variance * (1 / count + (target - mean) ** 2 / self._spreads[cells]))
        ages = target + doubt / slope * _NORMAL
        for shape in set(shapes.flat):
            own = shapes[:, 0] == shape
            ages[own] = np.interp(ages[own], _WHOLE[shape], _AGES, right=np.inf)
        left = ages - places - 1
        ordered = np.sort(left * (1 + _LEAST_DOUBT * _NORMAL), axis=None)
        shares = (1 - COVERAGE) / 2, 0.5, (1 + COVERAGE) / 2
        return [float(ordered[int(share * ordered.size)]) for share in shares]


def _inflation(residuals: Floats) -> float:
    """How many points are worth one, if the residuals are autoregressive."""
    correlation = float(residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-12))
    correlation = min(max(correlation + 4 / len(residuals), 0.0), 0.95)  # a fit takes some away
    return (1 + correlation) / (1 - correlation)

"""The plainest forecasts: the cycles on top of the last value, a recent mean, or a line."""

from collections.abc import Iterator

import numpy as np

from phasewatch.forecasting.decomposition import summed
from phasewatch.forecasting.series import Guess, Series, Trials
from phasewatch.kernels.compiling import Floats

_WINDOWS = (0.0, 0.3, 4.0, 40.0)  # over which a level is averaged, in longest horizons
STEADY = 2  # the guess that suits most signals with cycles
_LINE_WINDOW = 12.0
_SWING_WINDOW = 1.0
_SWING_KEPT = 0.7


def guesses(series: Series, trials: Trials, season: Guess) -> Iterator[Guess]:
    sums, ends, longest = series.adjusted_sums, trials.origins + 1, trials.knots[-1]

    def line(level: Floats, slope: Floats) -> Guess:
        tried = level[:, None] + slope[:, None] * trials.knots + season.tried
        return Guess(tried, level[-1] + slope[-1] * trials.horizons + season.ahead)

    flat = np.zeros(len(ends))
    for window in _WINDOWS:
        sizes = np.minimum(ends, 1 + int(window * longest))
        yield line((sums[ends] - sums[ends - sizes]) / sizes, flat)
    if series.has_cycles:
        yield _rescaled(series, trials, season)

    # Least squares, with the sum of time times value taken from the sums of the sums.
    sizes, twice = np.minimum(ends, 2 + int(_LINE_WINDOW * longest)), summed(sums)
    total = sums[ends] - sums[ends - sizes]
    moment = sizes * sums[ends] - (twice[ends] - twice[ends - sizes]) - total * (sizes + 1) / 2
    slope = 12 * moment / np.maximum(sizes * (sizes**2 - 1.0), 1)
    yield line(total / sizes + slope * (sizes - 1) / 2, slope)


def _rescaled(series: Series, trials: Trials, season: Guess) -> Guess:
    """The cycles as much larger or smaller as they have lately been."""
    ends, cycles = trials.origins + 1, series.values - series.adjusted
    sizes = np.minimum(
        ends, max(int(_SWING_WINDOW * trials.knots[-1]), int(min(series.periods, default=0)))
    )
    lines = (series.adjusted, cycles, cycles * series.adjusted, cycles * cycles)
    level, mean, product, power = ((s[ends] - s[ends - sizes]) / sizes for s in map(summed, lines))
    excess = (product - mean * level) / (power - mean * mean + 0.1 * cycles.var() + 1e-30)
    excess = _SWING_KEPT * excess.clip(-1, 1)
    level, gain = level - excess * mean, 1 + excess
    return Guess(level[:, None] + gain[:, None] * season.tried, level[-1] + gain[-1] * season.ahead)

"""How far to trust the one-step models' own forecast, in which each prediction is fed back.

It costs too much to be tried from many origins, so its errors are inferred. One step ahead they
are known. From there they are taken to grow as the experts' do, in the odds of the error against
the signal's variance. On noise-free chaos the models start far ahead and so stay ahead for long.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from phasewatch.forecasting.fitting import cross_fit
from phasewatch.forecasting.series import Series, Trials
from phasewatch.kernels.compiling import Counts, Floats

_SATURATING = 0.3  # of the variance; beyond it an error no longer shows how fast errors grow
_WANDERING = 1.7  # a fed-back path that has lost the signal errs by up to twice the variance
_HANDICAP = 1.4  # feeding back compounds a model's flaws, by this factor times the horizon
_SHARPNESS = 3
_LEAST = 0.01
_RECENT, _LATEST = 512, 256
_LAGS = 16
_EXACT = 0.06  # only on noise-free signals are the models this far ahead, and their flaws slight
_MARGIN = 0.05  # of the range
_ASTRAY = (
    3.75  # times as far as outcomes reach; twice as many at `_SURE` steps, and far more before
)
_SURE = 24
_SLOWER = 0.7  # errors grow fastest at first


def trust(series: Series, trials: Trials, misses: Floats, known: NDArray[np.bool_]) -> Floats:
    """The models' share at each knot, against a forecast with these `misses` in the trials."""
    knots, ages = trials.knots, trials.origins + 1 - len(series)
    paired = known[:, 0] & (ages >= -len(series.residuals))
    if knots[0] != 1 or not paired.any():
        return np.zeros(len(knots))
    lead = (_size(series.residuals[ages[paired]]) / _size(misses[paired, 0])) ** 4
    if lead < _EXACT:  # there the models go on improving, so their latest errors count
        lead = min(lead, (_size(series.residuals[-_LATEST:]) / _size(misses[paired, 0])) ** 4)
    # Only a lead over a linear filter shows that the models have found the dynamics.
    nonlinear = max(lead, _against_a_filter(series)) if lead < 4 * _EXACT else lead
    ahead = lead * (_HANDICAP * knots) ** (1 / (1 + min(_EXACT / nonlinear, 1e3) ** 4))
    variance = series.values[trials.origins[0] :].var() + 1e-30
    errors = (misses * misses).sum(axis=0) / np.maximum(known.sum(axis=0), 1) / variance + 1e-30
    growth = np.log(np.maximum.accumulate(errors))
    if (late := growth > np.log(_SATURATING)).any():
        first = max(int(late.argmax()), 1)
        if first < len(knots):
            rate = max((growth[first] - growth[0]) / (knots[first] - 1), 1 / knots[first])
            growth[first:] = growth[first] + _SLOWER * rate * (knots[first:] - knots[first])
    inferred = np.minimum(
        ahead * np.exp(np.minimum(growth, 100)), _WANDERING * np.maximum(errors, 1)
    )
    shares = 1 / (1 + (inferred / errors) ** _SHARPNESS)
    return np.where(shares > _LEAST, shares, 0.0)


def corridor(series: Series, values: Floats, sizes: Floats, horizons: Counts) -> Floats:
    """The bounds beyond which a fed-back path has lost the signal, given the experts' forecast.

    Such a path leaves the signal's range, or lies many times `sizes` from the experts.
    In the first steps it is the experts who err by so much.
    """
    low, high = series.values.min(), series.values.max()
    margin, reach = _MARGIN * (high - low), _ASTRAY * sizes * (1 + (_SURE / horizons) ** 3)
    return np.array(
        [
            np.maximum(np.minimum(low, values - sizes) - margin, values - reach),
            np.minimum(np.maximum(high, values + sizes) + margin, values + reach),
        ]
    )


def _against_a_filter(series: Series) -> float:
    """The models' recent squared error, as a share of that of the best short linear filter."""
    count = min(_RECENT, len(series.residuals), len(series) - _LAGS - 1)
    if count < 4 * _LAGS:
        return 1.0
    recent = series.values[-count - _LAGS - 1 :]
    table = np.vstack(
        [np.ones(count), recent[_LAGS:-1], sliding_window_view(np.diff(recent), count)]
    )
    left = table[-1] - cross_fit(table, len(table) - 1, 1e-12)[-1, :, 0] @ table[:-1]
    return float((_size(series.residuals[-count:]) / _size(left)) ** 4)


def _size(errors: Floats) -> float:
    """The mean root, in which a few large errors do not decide."""
    return float(np.sqrt(np.abs(errors)).mean()) + 1e-9

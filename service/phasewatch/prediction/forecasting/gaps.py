"""Fits the forecaster of `bridge.py` to a channel's past, and calibrates it on trials."""

import numpy as np

from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import Record
from phasewatch.prediction.forecasting import bridge as bridges
from phasewatch.prediction.forecasting.bounds import LEAST_TRIALS, quantiles
from phasewatch.prediction.forecasting.bridge import BENT, EXPERTS, KNOTS, LAGS, TERMS
from phasewatch.prediction.forecasting.feedback import trust
from phasewatch.prediction.forecasting.fitting import cross_fit, fold_of
from phasewatch.prediction.forecasting.series import Series, Trials, spread_origins
from phasewatch.prediction.forecasting.stacking import stack
from phasewatch.signals.samples import Counts, Floats

_MOMENTS = 2048
_TRIALS = 600
_SPAN = 4000
_LONGEST_WAIT = 4096  # samples between fits, once a channel is old
_STEADYING = 0.05  # a ridge, in units of the residuals' power: it keeps the fed-back path stable
_CALM = 0.5
_NEARLY_ALL = 0.95


def fit(bridge: Record, archive: Record, periods: list[float], coverage: float) -> None:
    """Prepare for a gap that is about to begin. A short past leaves the bridge unfitted."""
    count = int(archive["count"])
    bridge["due"] = count + min(max(count // 3, 32), _LONGEST_WAIT)
    series = Series(archive, 0, [])
    (seen,) = np.nonzero(~np.isnan(series.samples))
    bridge["fitted"] = 0
    if len(seen) < 2 * TERMS:
        return
    fits, moments = _fit_autoregression(bridge, series)
    bridge["period"] = max((p for p in periods if 2 * p < len(series)), default=0.0)
    bridge["calm"] = _CALM * series.scale * np.abs(np.diff(series.values[seen])).mean() + 1e-100

    seen = _like_gap_starts(seen)
    recent = np.count_nonzero(seen >= max(len(series) - _SPAN, len(series) // 5))
    origins = seen[spread_origins(len(seen), max(int(recent), 2), _TRIALS)]
    trials = Trials(origins, KNOTS, KNOTS)
    outcomes, known = series.outcomes(trials)
    usable = known.sum(axis=0) >= LEAST_TRIALS
    if not usable.any():
        return
    places = origins + count - len(series)
    guesses, activity = _try(bridge, archive, places, fits[fold_of(origins, moments)])
    # The experts saw the samples as they came, so the outcomes are not lifted past level shifts.
    outcomes = outcomes - series.lift.take(trials.targets, mode="clip")
    errors = ((outcomes * series.scale + series.level - guesses) * known / activity[:, None])[
        ..., usable
    ]
    known = known[:, usable]
    weights = stack(errors, np.ones(len(origins)))
    misses = np.einsum("ek,etk->tk", weights, errors)
    trusted = trust(
        series,
        Trials(origins, KNOTS[usable], KNOTS),
        misses * activity[:, None] / series.scale,
        known,
    )
    bounds = quantiles(misses, known, coverage, trusted, 0.0)

    def at_every_knot(lines: Floats) -> Floats:
        return np.array([np.interp(KNOTS, KNOTS[usable], line) for line in lines]).T

    bridge["weights"], bridge["bounds"] = (
        at_every_knot(weights),
        at_every_knot(bounds).clip(-1e30, 1e30),
    )
    bridge["trust"] = np.interp(KNOTS, KNOTS[usable], trusted, right=0.0)
    bridge["fitted"], bridge["origin"] = 1, -1  # the last trial's path is spent


def _like_gap_starts(seen: Counts) -> Counts:
    """The samples to try from. One just after a gap errs more, so is fair only if gaps start so."""
    whole = np.arange(len(seen)) < BENT
    whole[BENT:] = seen[BENT:] - seen[:-BENT] == BENT
    starts = np.append(np.diff(seen) > 1, True)
    return seen[whole | starts] if whole[starts].mean() > _NEARLY_ALL else seen


def _fit_autoregression(bridge: Record, series: Series) -> tuple[Floats, Counts]:
    """Set the coefficients. Returns them for each fold too, and the moments that were fitted."""
    start = max(0, len(series) - _MOMENTS - LAGS)
    recent, missing = series.values[start:], np.isnan(series.samples[start:])
    middle, half = (recent.max() + recent.min()) / 2, np.ptp(recent) / 2 or 1.0
    bridge["middle"], bridge["half"] = series.level + series.scale * middle, series.scale * half
    table = _table(bridge, (recent - middle) / half)
    moments = np.arange(start + LAGS - 1, len(series) - 1)
    broken = np.convolve(missing, np.ones(BENT + 1), "valid")[LAGS - BENT :] > 0
    table *= np.where(broken, 1e-4, 1) / series.activity[moments]
    rough = cross_fit(table, TERMS, 1e-10)[-1, :, 0]
    left = table[TERMS] - rough @ table[:TERMS]
    fits = cross_fit(table, TERMS, 1e-12, _STEADYING * left @ left)[:, :, 0]
    return np.ascontiguousarray(fits), moments


@compiled(error_model="numpy")
def _table(bridge: Record, values: Floats) -> Floats:
    """The terms at each moment, and the step that followed."""
    table = np.empty((TERMS + 1, len(values) - LAGS))
    for i in range(len(values) - LAGS):
        for lag in range(LAGS):
            bridge.path[lag] = values[i + LAGS - 1 - lag]
        bridges.set_terms(bridge)
        for term in range(TERMS):
            table[term, i] = bridge.terms[term]
        table[TERMS, i] = values[i + LAGS] - values[i + LAGS - 1]
    return table


@compiled(error_model="numpy")
def _try(bridge: Record, archive: Record, origins: Counts, fits: Floats) -> tuple[Floats, Floats]:
    """Every expert's guesses and the activity. The bridge is left with the last origin's fit."""
    guesses, activity = np.empty((EXPERTS, len(origins), len(KNOTS))), np.empty(len(origins))
    for row, origin in enumerate(origins):
        for term in range(TERMS):
            bridge.coefficients[term] = fits[row, term]
        bridges.begin(bridge, archive, origin)
        activity[row] = bridge.activity
        for knot in range(len(KNOTS)):
            bridges.advance(bridge, archive, KNOTS[knot])
            for expert in range(EXPERTS):
                guesses[expert, row, knot] = bridge.guesses[expert]
    return guesses, activity

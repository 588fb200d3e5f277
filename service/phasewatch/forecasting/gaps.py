"""Predictions and intervals during a gap, from a forecaster small enough to run in the stream.

The one-step models carry on through a gap by feeding their predictions back, but trying that from
hundreds of earlier moments would cost seconds. So the interval belongs to a stand-in whose trials
are cheap: a mix of the last value, the recent mean, the turn before, and a nonlinear
autoregression. `fit` fits it to a channel's past, and calibrates it on trials.
"""

import math

import numpy as np

from phasewatch.forecasting.archive import EXACT, Archive, sample_at
from phasewatch.forecasting.fitting import LEAST_TRIALS, cross_fit, fold_of, quantiles, stack, trust
from phasewatch.forecasting.series import Series, Trials, spread_origins
from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import (
    REAL,
    SINGLE,
    Counts,
    Floats,
    Struct,
    Vector,
    array,
    kernel,
)

FED_BACK = 48  # steps for which the autoregression runs
KNOTS = np.concatenate([np.arange(1, FED_BACK), FED_BACK * 1.5 ** np.arange(10)]).astype(np.int64)
EXPERTS = 5
LAGS = 16
BENT = 6  # the latest lags, which the nonlinear terms read
_SQUARED = 3
_SPLINES = 24  # cubic, along fixed random directions
TERMS = 1 + LAGS + _SQUARED * (_SQUARED + 1) // 2 + _SPLINES
_CONTEXT = 128  # samples from which the level and the activity are taken
_FAMILIAR = 8.0  # half ranges from the middle; a ramp goes five between two fits

_random = np.random.RandomState(0)  # whose numbers never change
_directions = _random.standard_normal((BENT, _SPLINES)) * 0.85 ** np.arange(BENT)[:, None]
_directions[:, :BENT] = np.eye(BENT)
_SHAPES = np.vstack(
    [_directions / np.linalg.norm(_directions, axis=0), _random.uniform(-0.5, 0.5, _SPLINES)]
)


class Bridge(Struct):
    coefficients: Floats = array(REAL, TERMS)
    middle: float  # of the range that the autoregression sees as −1 to 1
    half: float
    calm: float  # added to the activity, so that a quiet spell does not close the interval
    period: float
    weights: Vector = array(SINGLE, len(KNOTS), EXPERTS)
    bounds: Vector = array(SINGLE, len(KNOTS), 2)  # about the mix, in units of the activity
    trust: Vector = array(SINGLE, len(KNOTS))  # the models' own share in the prediction
    due: int  # the place from which a gap calls for a new fit
    fitted: int
    origin: int  # of this gap: its last sample's place, and the steps taken since
    steps: int
    path: Floats = array(REAL, LAGS)  # newest first
    terms: Floats = array(REAL, TERMS)
    guesses: Floats = array(REAL, EXPERTS)
    activity: float


@kernel
def begin(bridge: Bridge, archive: Archive, origin: int) -> bool:
    """Start from the sample at `origin`. Missing ones before it repeat their successor.

    Returns whether those samples lie near the range that was fitted, as a glitch does not.
    """
    bridge.origin, bridge.steps = origin, 0
    later = bridge.guesses[0] = archive.anchor + sample_at(archive, origin)
    total = steps = seen = farthest = 0.0
    for lag in range(_CONTEXT):
        value = archive.anchor + sample_at(archive, origin - lag)
        if not math.isnan(value):
            total, steps, seen, later = total + value, steps + abs(value - later), seen + 1, value
            farthest = max(farthest, abs(value - bridge.middle))
        if lag < LAGS:
            bridge.path[lag] = (later - bridge.middle) / bridge.half
    bridge.guesses[1], bridge.activity = total / seen, steps / seen + bridge.calm
    return bool(farthest <= _FAMILIAR * bridge.half)


@kernel
def set_terms(bridge: Bridge) -> None:
    """The autoregression's terms at the end of the path."""
    path, terms = bridge.path, bridge.terms
    terms[0], terms[1] = 1.0, path[0]
    for lag in range(1, LAGS):
        terms[1 + lag] = path[lag - 1] - path[lag]
    term = 1 + LAGS
    for a in range(_SQUARED):
        for b in range(a + 1):
            terms[term] = clip(path[a], -1.1, 1.1) * clip(path[b], -1.1, 1.1)
            term += 1
    for spline in range(_SPLINES):
        along = _SHAPES[BENT, spline]
        for lag in range(BENT):
            along += _SHAPES[lag, spline] * path[lag]
        terms[term + spline] = min(max(along, 0.0), 2.0) ** 3


@kernel
def advance(bridge: Bridge, archive: Archive, horizon: int) -> None:
    """Set the experts' guesses at `horizon` steps from the origin, which must not fall."""
    while bridge.steps < min(horizon, FED_BACK):
        set_terms(bridge)
        following = bridge.path[0]
        limit = max(abs(following), 1.1) + 0.003  # room for a ramp
        for term in range(TERMS):
            following += bridge.coefficients[term] * bridge.terms[term]
        for lag in range(LAGS - 1, 0, -1):
            bridge.path[lag] = bridge.path[lag - 1]
        bridge.path[0], bridge.steps = clip(following, -limit, limit), bridge.steps + 1
    last, mean = bridge.guesses[0], bridge.guesses[1]
    bridge.guesses[2] = (
        bridge.middle + bridge.half * bridge.path[0] if horizon <= FED_BACK else mean
    )
    bridge.guesses[3], bridge.guesses[4] = mean, last
    if bridge.period:
        earlier = bridge.origin - round(math.ceil(horizon / bridge.period) * bridge.period)
        then = sample_at(archive, earlier + horizon)
        if not math.isnan(then):
            bridge.guesses[3] = archive.anchor + then
        change = then - sample_at(archive, earlier)
        if not math.isnan(change):
            bridge.guesses[4] = last + change


@kernel
def estimate(
    bridge: Bridge, archive: Archive, horizon: int, fed_back: float
) -> tuple[float, float, float]:
    """The prediction and its bounds, given the models' own prediction."""
    advance(bridge, archive, horizon)
    knot = min(horizon, FED_BACK) - 1
    while knot < len(KNOTS) - 1 and KNOTS[knot + 1] <= horizon:
        knot += 1
    after = min(knot + 1, len(KNOTS) - 1)
    share = clip((horizon - KNOTS[knot]) / max(KNOTS[after] - KNOTS[knot], 1), 0.0, 1.0)
    centre = bridge.guesses[0]
    for at, part in ((knot, 1 - share), (after, share)):
        for expert in range(1, EXPERTS):
            centre += (
                part * bridge.weights[at, expert] * (bridge.guesses[expert] - bridge.guesses[0])
            )
    lower = upper = centre
    for at, part in ((knot, 1 - share), (after, share)):
        lower += part * bridge.bounds[at, 0] * bridge.activity
        upper += part * bridge.bounds[at, 1] * bridge.activity
    value = centre + bridge.trust[knot] * (fed_back - centre)
    return value, min(lower, value), max(upper, value)


_MOMENTS = 2048
_TRIALS = 600
_SPAN = 4000
_LONGEST_WAIT = 4096  # samples between fits, once a channel is old
_STEADYING = 0.05  # a ridge, in units of the residuals' power: it keeps the fed-back path stable
_ROUNDED = 1e-4  # an error so small is the archive's rounding, which a gap does not start from
_CALM = 0.5
_NEARLY_ALL = 0.95


def fit(bridge: Bridge, archive: Archive, periods: list[float], coverage: float) -> None:
    """Prepare for a gap that is about to begin. A short past leaves the bridge unfitted."""
    count = int(archive["count"])
    bridge["due"] = count + min(max(count // 3, 32), _LONGEST_WAIT)
    series = Series(archive, 0, [])
    (seen,) = np.nonzero(~np.isnan(series.samples))
    bridge["fitted"] = 0
    if len(seen) < 2 * TERMS:
        return
    fits, moments, error = _fit_autoregression(bridge, series)
    bridge["period"] = max((p for p in periods if 2 * p < len(series)), default=0.0)
    bridge["calm"] = _CALM * series.scale * np.abs(np.diff(series.values[seen])).mean() + 1e-100

    seen = _like_gap_starts(seen)
    span = EXACT if error < _ROUNDED else _SPAN
    recent = np.count_nonzero(seen >= max(len(series) - span, len(series) // 5))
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


def _fit_autoregression(bridge: Bridge, series: Series) -> tuple[Floats, Counts, float]:
    """Set the coefficients. Returns them for each fold, the moments fitted, and the RMS error."""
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
    return np.ascontiguousarray(fits), moments, float(left.std())


@compiled(error_model="numpy")
def _table(bridge: Bridge, values: Floats) -> Floats:
    """The terms at each moment, and the step that followed."""
    table = np.empty((TERMS + 1, len(values) - LAGS))
    for i in range(len(values) - LAGS):
        for lag in range(LAGS):
            bridge.path[lag] = values[i + LAGS - 1 - lag]
        set_terms(bridge)
        for term in range(TERMS):
            table[term, i] = bridge.terms[term]
        table[TERMS, i] = values[i + LAGS] - values[i + LAGS - 1]
    return table


@compiled(error_model="numpy")
def _try(bridge: Bridge, archive: Archive, origins: Counts, fits: Floats) -> tuple[Floats, Floats]:
    """Every expert's guesses and the activity. The bridge is left with the last origin's fit."""
    guesses, activity = np.empty((EXPERTS, len(origins), len(KNOTS))), np.empty(len(origins))
    for row, origin in enumerate(origins):
        for term in range(TERMS):
            bridge.coefficients[term] = fits[row, term]
        begin(bridge, archive, origin)
        activity[row] = bridge.activity
        for knot in range(len(KNOTS)):
            advance(bridge, archive, KNOTS[knot])
            for expert in range(EXPERTS):
                guesses[expert, row, knot] = bridge.guesses[expert]
    return guesses, activity

"""Predictions and intervals during a gap, from a forecaster small enough to run in the stream.

The one-step models carry on through a gap by feeding their predictions back, but trying that from
hundreds of earlier moments would cost seconds. So the interval belongs to a stand-in whose trials
are cheap: a mix of the last value, the recent mean, the turn before, and a nonlinear
autoregression. `gaps.py` fits it.
"""

import math

import numpy as np

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel
from phasewatch.prediction.forecasting.archive import sample_at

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

BRIDGE = np.dtype(
    [
        ("coefficients", REAL, TERMS),
        ("middle", REAL),  # of the range that the autoregression sees as −1 to 1
        ("half", REAL),
        ("calm", REAL),  # added to the activity, so that a quiet spell does not close the interval
        ("period", REAL),
        ("weights", "<f4", (len(KNOTS), EXPERTS)),
        ("bounds", "<f4", (len(KNOTS), 2)),  # about the mix, in units of the activity
        ("trust", "<f4", len(KNOTS)),  # the models' own share in the prediction
        ("due", COUNT),  # the place from which a gap calls for a new fit
        ("fitted", COUNT),
        ("origin", COUNT),  # of this gap: its last sample's place, and the steps taken since
        ("steps", COUNT),
        ("path", REAL, LAGS),  # newest first
        ("terms", REAL, TERMS),
        ("guesses", REAL, EXPERTS),
        ("activity", REAL),
    ]
)


@kernel
def begin(bridge: Record, archive: Record, origin: int) -> bool:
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
def set_terms(bridge: Record) -> None:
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
def advance(bridge: Record, archive: Record, horizon: int) -> None:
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
    bridge: Record, archive: Record, horizon: int, fed_back: float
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

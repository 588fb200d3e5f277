"""Sparse long lags: the leading member's errors, where they repeat at a fixed distance.

A shaft's turn or a day is often longer than any filter that least squares can afford. Errors are
nearly white, so the weight of each distant one is simply its correlation. Cubing the correlations
leaves the few real ones and silences the noise of the rest; one running regression scales the sum.
"""

import math
from collections.abc import Mapping
from typing import Any

from phasewatch.kernels.arithmetic import clip, from_brief
from phasewatch.kernels.compiling import Floats, Struct, Vector, array, entry_point
from phasewatch.kernels.lanes import WIDE, fma, load_wide, minimum, splat_wide, store, total
from phasewatch.prediction.history import SLACK, History, push, recent
from phasewatch.prediction.models.contract import Blueprint, Context

REACH = 2048
NEAREST = 32  # closer lags are the leading member's job
FORGETTING = 0.9995
_GAIN_FORGETTING = 0.997
_MOST_GAIN = 30.0
_OUTLIER = 10.0  # deviations
ERROR_SCALE, CORRELATION_SCALE = 12.0, 4096.0  # each is held as a whole number of such parts

VERSION = 2


class Plan(Struct):
    unused: int


class State(Struct):
    correlations: Vector = array("<i2", REACH)
    errors: Vector = array("i1", REACH + WIDE + SLACK)  # scaled to unit variance
    echo: float
    product: float
    energy: float
    age: int


def blueprint(settings: Mapping[str, Any]) -> Blueprint:
    return Blueprint()


@entry_point
def step(plan: Plan, state: State, memory: Floats, history: History, context: Context) -> float:
    """Correlate the newest error with the earlier ones, and predict the next value."""
    deviation, error = math.sqrt(context.noise), 0.0
    if context.learn:
        residual = from_brief(recent(history.residuals, history.clock)[0]) * history.spread
        error = clip(residual / deviation, -_OUTLIER, _OUTLIER)
        state.product = _GAIN_FORGETTING * state.product + state.echo * error
        state.energy = _GAIN_FORGETTING * state.energy + state.echo**2
    state.age += 1
    push(state.errors, state.age, math.floor(ERROR_SCALE * error + 0.5))
    errors = recent(state.errors, state.age)

    forgetting = splat_wide(FORGETTING if context.learn else 1.0)
    newest = splat_wide(error * (1 - FORGETTING) * CORRELATION_SCALE / ERROR_SCALE)
    zero, most = splat_wide(0.0), splat_wide(2**15 - 1)
    sums = zero
    for lag in range(NEAREST, REACH, WIDE):
        faded = forgetting * load_wide(state.correlations, lag)
        updated = fma(newest, load_wide(errors, lag + 1), faded)
        updated = minimum(zero - minimum(zero - updated, most), most)
        store(state.correlations, lag, updated)
        sums = fma(updated * updated, updated * load_wide(errors, lag), sums)
    state.echo = total(sums) / (CORRELATION_SCALE**3 * ERROR_SCALE)
    gain = clip(state.product / (state.energy + 1e-30), 0.0, _MOST_GAIN)
    return float(context.lead + gain * state.echo * deviation)

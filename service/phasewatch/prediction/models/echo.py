"""Sparse long lags: the leading member's errors, where they repeat at a fixed distance.

A shaft's turn or a day is often longer than any filter that least squares can afford. Errors are
nearly white, so the weight of each distant one is simply its correlation. Cubing the correlations
leaves the few real ones and silences the noise of the rest; one running regression scales the sum.
"""

import math
from collections.abc import Mapping
from typing import Any

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import (
    SINGLE,
    Floats,
    Struct,
    Vector,
    array,
    entry_point,
)
from phasewatch.kernels.delay import SLACK, push, recent
from phasewatch.kernels.lanes import WIDTH, fma, load, splat_like, store, total
from phasewatch.prediction.history import History
from phasewatch.prediction.models.contract import Blueprint, Context

REACH = 2048
NEAREST = 32  # closer lags are the leading member's job
FORGETTING = 0.9995
_GAIN_FORGETTING = 0.997
_MOST_GAIN = 30.0
_OUTLIER = 10.0  # deviations

VERSION = 1


class Plan(Struct):
    unused: int


class State(Struct):
    correlations: Vector = array(SINGLE, REACH)
    errors: Vector = array(SINGLE, REACH + WIDTH + SLACK)  # scaled to unit variance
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
        residual = recent(history.residuals, history.clock)[0] * history.spread
        error = clip(residual / deviation, -_OUTLIER, _OUTLIER)
        state.product = _GAIN_FORGETTING * state.product + state.echo * error
        state.energy = _GAIN_FORGETTING * state.energy + state.echo**2
    state.age += 1
    push(state.errors, state.age, error)
    errors = recent(state.errors, state.age)

    forgetting = splat_like(errors, FORGETTING if context.learn else 1.0)
    newest, sums = splat_like(errors, error * (1 - FORGETTING)), splat_like(errors, 0.0)
    for lag in range(NEAREST, REACH, WIDTH):
        faded = forgetting * load(state.correlations, lag)
        correlations = fma(newest, load(errors, lag + 1), faded)
        store(state.correlations, lag, correlations)
        sums = sums + correlations * correlations * correlations * load(errors, lag)
    state.echo = total(sums)
    gain = clip(state.product / (state.energy + 1e-30), 0.0, _MOST_GAIN)
    return float(context.lead + gain * state.echo * deviation)

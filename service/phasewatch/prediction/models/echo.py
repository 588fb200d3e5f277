"""Sparse long lags: the leading member's errors, where they repeat at a fixed distance.

A shaft's turn or a day is often longer than any filter that least squares can afford. Errors are
nearly white, so the weight of each distant one is simply its correlation. Cubing the correlations
leaves the few real ones and silences the noise of the rest; one running regression scales the sum.
"""

import math

import numpy as np

from phasewatch.prediction.history import SLACK, push, recent
from phasewatch.prediction.kernels.arithmetic import clip
from phasewatch.prediction.kernels.compiling import REAL, Record, kernel, overlay
from phasewatch.prediction.kernels.lanes import WIDTH, fma, load, splat, store, total
from phasewatch.prediction.models.contract import Blueprint, Lesson
from phasewatch.signals.samples import Floats

MODEL = 6
SETTINGS: dict[str, str] = {}

_REACH = 2048
_NEAREST = 32  # closer lags are the leading member's job
_FORGETTING = 0.9995

_STATE = np.dtype(
    [
        ("correlations", REAL, _REACH),
        ("errors", REAL, _REACH + WIDTH + SLACK),  # scaled to unit variance
        ("echo", REAL),
        ("product", REAL),
        ("energy", REAL),
    ]
)


def blueprint() -> Blueprint:
    """The member has nothing to set."""
    return Blueprint(MODEL, {}, _STATE, 0, {})


@kernel
def step(plan: Record, memory: Floats, history: Record, lesson: Lesson) -> float:
    """Correlate the newest error with the earlier ones, and predict the next value."""
    state, deviation = overlay(memory, _STATE), math.sqrt(lesson.noise)
    error = 0.0
    if lesson.learn:
        error = clip(recent(history.residuals[:], history.clock)[0] / deviation, -10.0, 10.0)
        state.product = 0.997 * state.product + state.echo * error
        state.energy = 0.997 * state.energy + state.echo**2
    push(state.errors[:], history.clock, error)
    errors = recent(state.errors[:], history.clock)

    forgetting = splat(_FORGETTING if lesson.learn else 1.0)
    newest, sums = splat(error * (1 - _FORGETTING)), splat(0.0)
    for lag in range(_NEAREST, _REACH, WIDTH):
        correlations = fma(
            newest, load(errors, lag + 1), forgetting * load(state.correlations, lag)
        )
        store(state.correlations, lag, correlations)
        sums = sums + correlations * correlations * correlations * load(errors, lag)
    state.echo = total(sums)
    gain = clip(state.product / (state.energy + 1e-30), 0.0, 30.0)
    return float(lesson.lead + gain * state.echo * deviation)

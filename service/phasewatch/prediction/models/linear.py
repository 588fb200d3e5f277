"""A linear filter, learnt by recursive least squares.

It predicts the next step from the distance to the running mean and the latest steps. That spans
the same filters as the samples themselves, but stays well conditioned on smooth signals and under
an offset, and the filter that has learnt nothing repeats the last value.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from phasewatch.kernels import regression
from phasewatch.kernels.arithmetic import clip, padded
from phasewatch.kernels.compiling import SINGLE, Floats, Struct, entry_point
from phasewatch.prediction.history import History, past
from phasewatch.prediction.models.contract import Blueprint, Context, Span, singles

VERSION = 1


class Plan(Struct):
    lags: int
    forgetting: float
    fit: Span


class State(Struct):
    age: int
    prediction: float
    scale: float


_YOUTH = 512  # samples; by then the noise is measured over its full span
_MOST_VARIANCE = 10.0  # of a weight, at the start and later, which stops wind-up
_LEAST_NOISE = 1e-10  # in ranges, squared
# On an exact signal, spare lags would fit rounding errors, and forecasts would run away. Noise just
# above those errors keeps their weights small.
_PERIOD, _MOST_LAGS = 1024, 256
_DITHER = np.random.default_rng(0).uniform(-2e-6, 2e-6, _PERIOD + _MOST_LAGS)
_FARTHEST = 1e3  # ranges; only the first step of a change of units goes beyond


def blueprint(settings: Mapping[str, Any]) -> Blueprint:
    """A filter of `lags` samples, whose past weighs `forgetting` times less at each step."""
    return Blueprint({"fit": (SINGLE, regression.fit_size(padded(settings["lags"])))})


@entry_point
def step(plan: Plan, state: State, memory: Floats, history: History, context: Context) -> float:
    """Learn the newest value and predict the next."""
    fit, n, values = singles(memory, plan.fit), padded(plan.lags), past(history)
    if state.age == 0:
        regression.begin(fit, n, 0.0)
        for lag in range(n):  # distant lags are expected to matter less
            fit[regression.VARIANCE * n + lag] = _MOST_VARIANCE / (1 + lag) ** 2
    elif context.learn:
        noise = context.noise
        if state.age < _YOUTH:  # a quantised signal may open with exact hits, by luck
            noise = max(noise, 0.1 * history.step**2 / state.age)
        noise = max(noise * state.scale**2, _LEAST_NOISE)
        change = clip((values[0] - values[1]) * state.scale, -_FARTHEST, _FARTHEST)
        error = clip((values[0] - state.prediction) * state.scale, -_FARTHEST, _FARTHEST)
        regression.learn(fit, n, n, change, noise, plan.forgetting, 0.0, _MOST_VARIANCE)
        regression.forget_if_stale(fit, n, n, error / noise, 1 / noise)
    state.age += 1

    scale = state.scale = 1 / (history.high - history.low + history.deviation)
    fit[0] = (values[0] - history.mean) * scale
    steps, earlier, dither = fit[1:], values[1:], _DITHER[state.age % _PERIOD :]
    for lag in range(plan.lags - 1):
        steps[lag] = (values[lag] - earlier[lag]) * scale + dither[lag]
    regression.project(fit, n, n)
    memory_of_errors = clip(0.25 / (1 - plan.forgetting), 50.0, 500.0)
    state.prediction = values[0] + regression.blend(fit, n, n, memory_of_errors) / scale
    return float(state.prediction)

"""A linear filter, learnt by recursive least squares.

It predicts the next step from the distance to the running mean and the latest steps. That spans
the same filters as the samples themselves, but stays well conditioned on smooth signals and under
an offset, and the filter that has learnt nothing repeats the last value.
"""

import numpy as np

from phasewatch.prediction.history import past
from phasewatch.prediction.kernels import regression
from phasewatch.prediction.kernels.arithmetic import clip, padded
from phasewatch.prediction.kernels.compiling import COUNT, REAL, Record, kernel, overlay, words
from phasewatch.prediction.models.contract import Blueprint, Lesson
from phasewatch.signals.samples import Floats

MODEL = 1
SETTINGS = {"lags": COUNT, "forgetting": REAL}

_YOUTH = 512  # samples; by then the noise is measured over its full span

_STATE = np.dtype([("age", COUNT), ("prediction", REAL)])
_FIT = words(_STATE)


def blueprint(lags: int, forgetting: float) -> Blueprint:
    """A filter of `lags` samples, whose past weighs `forgetting` times less at each step."""
    settings = {"lags": lags, "forgetting": forgetting}
    return Blueprint(MODEL, settings, _STATE, regression.fit_size(padded(lags)), {})


@kernel
def step(plan: Record, memory: Floats, history: Record, lesson: Lesson) -> float:
    """Learn the newest value and predict the next."""
    state, fit, n = overlay(memory, _STATE), memory[_FIT:], padded(plan.lags)
    values = past(history)
    if state.age == 0:
        regression.begin(fit, n, 0.0)
        for lag in range(n):  # distant lags are expected to matter less
            fit[regression.VARIANCE * n + lag] = 10 / (1 + lag) ** 2
    elif lesson.learn:
        noise = lesson.noise
        if state.age < _YOUTH:  # a quantised signal may open with exact hits, by luck
            noise = max(noise, 0.1 * history.step**2 / state.age)
        regression.learn(fit, n, values[0] - values[1], noise, plan.forgetting, 0.0, 1e4)
        regression.forget_if_stale(fit, n, (values[0] - state.prediction) / noise, 1 / noise)
    state.age += 1

    fit[0] = values[0] - history.mean
    for lag in range(1, plan.lags):
        fit[lag] = values[lag - 1] - values[lag]
    regression.project(fit, n)
    memory_of_errors = clip(0.25 / (1 - plan.forgetting), 50.0, 500.0)
    state.prediction = values[0] + regression.blend(fit, n, memory_of_errors)
    return float(state.prediction)

"""Prediction by analogues: what went wrong the last few times that the signal looked like this.

The distance from the present to every moment of the past is an exponential average, so each sample
updates all of them in one pass. The member adds the leading member's errors at the nearest moments
to that member's prediction. It finds a heartbeat, a pitch period or a daily pattern without being
told that there is one, and it needs no training.
"""

import math

import numpy as np

from phasewatch.prediction.history import past, recent
from phasewatch.prediction.kernels.compiling import COUNT, REAL, Record, kernel, overlay, words
from phasewatch.prediction.kernels.lanes import WIDTH, any_below, fma, load, splat, store
from phasewatch.prediction.models.contract import Blueprint, Lesson
from phasewatch.signals.samples import Floats

MODEL = 5
SETTINGS = {"reach": COUNT, "neighbours": COUNT, "order": COUNT, "forgetting": REAL, "alone": COUNT}

_MOST_NEIGHBOURS = 16

_STATE = np.dtype([("nearest", REAL, _MOST_NEIGHBOURS), ("lags", COUNT, _MOST_NEIGHBOURS)])
_DISTANCES = words(_STATE)


def blueprint(
    reach: int, neighbours: int, order: int, forgetting: float, alone: bool = False
) -> Blueprint:
    """Search `reach` samples back, comparing values (order 0) or steps (order 1).

    `alone` repeats the steps that followed the analogues instead of correcting the leading member.
    It is cruder, but right again a few samples after a break that upsets a long filter.
    """
    settings = {"reach": reach, "neighbours": neighbours, "order": order, "forgetting": forgetting}
    return Blueprint(MODEL, {**settings, "alone": alone}, _STATE, reach, {"lags": reach - 1})


@kernel
def step(plan: Record, memory: Floats, history: Record, lesson: Lesson) -> float:
    """Compare the newest value with the past, and predict the next."""
    state, distances, values = overlay(memory, _STATE), memory[_DISTANCES:], past(history)
    nearest, lags, last = state.nearest, state.lags, plan.neighbours - 1
    reach = min(plan.reach, history.clock // WIDTH * WIDTH)
    if reach < 4 * plan.neighbours:
        return lesson.lead

    order, forgetting = splat(float(plan.order)), splat(plan.forgetting)
    present = splat(values[0] - plan.order * values[1])
    for lag in range(0, plan.reach, WIDTH):
        gaps = load(values, lag + 1) - order * load(values, lag + 2) - present
        store(distances, lag, fma(gaps, gaps, forgetting * load(distances, lag)))

    # The last step's neighbours are still near, and bound the search for this step's.
    bound = 0.0
    for rank in range(plan.neighbours):
        bound = max(bound, distances[lags[rank]])
        nearest[rank] = math.inf
    if lags[0] == lags[last]:
        bound = math.inf
    bound = bound * (1 + 1e-9) + 1e-200
    for start in range(0, reach, WIDTH):
        if not any_below(load(distances, start), splat(bound)):
            continue
        for lag in range(start, start + WIDTH):
            distance = distances[lag]
            if distance < bound:
                rank = last
                while rank > 0 and nearest[rank - 1] > distance:
                    nearest[rank], lags[rank] = nearest[rank - 1], lags[rank - 1]
                    rank -= 1
                nearest[rank], lags[rank] = distance, lag
                bound = min(bound, nearest[last])

    residuals = recent(history.residuals[:], history.clock)
    correction = weights = 0.0
    for rank in range(plan.neighbours):
        nearest[rank] = min(nearest[rank], 1e200)
        weight = ((nearest[0] + 1e-200) / (nearest[rank] + 1e-200)) ** 2
        lag = lags[rank]
        correction += weight * (values[lag] - values[lag + 1] if plan.alone else residuals[lag])
        weights += weight
    return float((values[0] if plan.alone else lesson.lead) + correction / weights)

"""Prediction by analogues: what went wrong the last few times that the signal looked like this.

The distance from the present to every moment of the past is an exponential average, so each sample
updates all of them in one pass. The member adds the leading member's errors at the nearest moments
to that member's prediction. It finds a heartbeat, a pitch period or a daily pattern without being
told that there is one, and it needs no training.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from phasewatch.kernels.compiling import (
    COUNT,
    REAL,
    SINGLE,
    Counts,
    Floats,
    Struct,
    array,
    entry_point,
)
from phasewatch.kernels.delay import recent
from phasewatch.kernels.lanes import WIDTH, any_below, fma, load, minimum, splat_like, store
from phasewatch.prediction.history import History, past
from phasewatch.prediction.models.contract import Blueprint, Context, Span, singles

_MOST_NEIGHBOURS = WIDTH
_LEAST_GAP = 1e-20  # squared; it keeps distances out of the slow subnormal range
_ROUNDING = 1 + 1e-5

VERSION = 1


class Plan(Struct):
    reach: int  # samples to search back
    neighbours: int
    order: int  # compare values (0) or steps (1)
    forgetting: float
    # Repeat the steps that followed, and do not correct the lead. That is cruder, but right
    # again a few samples after a break that upsets a long filter.
    alone: int
    distances: Span


class State(Struct):
    nearest: Floats = array(REAL, _MOST_NEIGHBOURS)
    lags: Counts = array(COUNT, _MOST_NEIGHBOURS)


def blueprint(settings: Mapping[str, Any]) -> Blueprint:
    return Blueprint({"distances": (SINGLE, settings["reach"])}, {"lags": settings["reach"] - 1})


@entry_point
def step(plan: Plan, state: State, memory: Floats, history: History, context: Context) -> float:
    """Compare the newest value with the past, and predict the next."""
    distances, values = singles(memory, plan.distances), recent(history.standard, history.clock)
    nearest, lags, last = state.nearest, state.lags, plan.neighbours - 1
    reach = min(plan.reach, history.clock // WIDTH * WIDTH)
    if reach < 4 * plan.neighbours:
        return context.lead

    order, forgetting = splat_like(values, -plan.order), splat_like(values, plan.forgetting)
    present = splat_like(values, values[0] - plan.order * values[1])
    least = splat_like(values, _LEAST_GAP)
    lanes = splat_like(values, math.inf)
    for lag in range(0, plan.reach, 2 * WIDTH):
        a, b = load(distances, lag), load(distances, lag + WIDTH)
        gaps = fma(order, load(values, lag + 2), load(values, lag + 1)) - present
        a = fma(forgetting, a, fma(gaps, gaps, least))
        gaps = fma(order, load(values, lag + WIDTH + 2), load(values, lag + WIDTH + 1)) - present
        b = fma(forgetting, b, fma(gaps, gaps, least))
        store(distances, lag, a)
        store(distances, lag + WIDTH, b)
        if lag + WIDTH < reach:
            lanes = minimum(minimum(a, b), lanes)

    # Each lane's nearest is a candidate, and so are the last step's neighbours. Either set bounds
    # the search.
    minima, by_lanes, by_last = context.workspace.view(np.float32), math.inf, 0.0
    store(minima, 0, lanes)
    for lane in range(WIDTH):
        below = 0
        for other in range(WIDTH):
            below += int(minima[other] <= minima[lane])
        by_lanes = min(by_lanes, minima[lane] if below > last else math.inf)
    for rank in range(plan.neighbours):
        by_last = max(by_last, distances[lags[rank]])
        nearest[rank] = math.inf
    bound = min(by_lanes, math.inf if lags[0] == lags[last] else by_last) * _ROUNDING
    bounds = splat_like(values, bound)
    for start in range(0, reach, WIDTH):
        if not any_below(load(distances, start), bounds):
            continue
        eight = distances[start:]
        for lane in range(WIDTH):
            distance = eight[lane]
            if distance < bound:
                rank = last
                while rank > 0 and nearest[rank - 1] > distance:
                    nearest[rank], lags[rank] = nearest[rank - 1], lags[rank - 1]
                    rank -= 1
                nearest[rank], lags[rank] = distance, start + lane
                bound = min(bound, nearest[last])
        bounds = splat_like(values, bound)

    residuals = recent(history.residuals, history.clock)
    correction = weights = 0.0
    for rank in range(plan.neighbours):
        weight = (nearest[0] / nearest[rank]) ** 2
        lag = lags[rank]
        correction += weight * (values[lag] - values[lag + 1] if plan.alone else residuals[lag])
        weights += weight
    base = past(history)[0] if plan.alone else context.lead
    return float(base + history.spread * correction / weights)

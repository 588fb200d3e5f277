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

from phasewatch.kernels.arithmetic import from_brief
from phasewatch.kernels.compiling import (
    BRIEF,
    COUNT,
    REAL,
    Counts,
    Floats,
    Struct,
    Vector,
    array,
    entry_point,
    kernel,
)
from phasewatch.kernels.lanes import (
    WIDE,
    WIDTH,
    any_below,
    below_bits,
    fma,
    from_bits,
    load,
    load_wide,
    lowest_bit,
    minimum,
    preceding,
    splat,
    splat_like,
    splat_wide,
    store,
    to_bits,
)
from phasewatch.prediction.history import LENGTH, History, past, recent
from phasewatch.prediction.models.contract import Blueprint, Context, Span, briefs

_MOST_NEIGHBOURS = WIDTH
_LEAST_GAP = 1e-20  # squared; it keeps distances out of the slow subnormal range
_GROUP = 4 * WIDE  # distances that the search dismisses at once
_ROUNDING = 1 + 2**-6  # a distance is cut to eight bits as it is stored

VERSION = 2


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
    if settings["reach"] not in range(_GROUP, LENGTH, _GROUP):
        raise ValueError(f"an analogue's reach is a multiple of {_GROUP} under {LENGTH}")
    if not 1 <= settings["neighbours"] <= _MOST_NEIGHBOURS:
        raise ValueError(f"an analogue has 1 to {_MOST_NEIGHBOURS} neighbours")
    return Blueprint({"distances": (BRIEF, settings["reach"])}, {"lags": settings["reach"] - 1})


@entry_point
def step(plan: Plan, state: State, memory: Floats, history: History, context: Context) -> float:
    """Compare the newest value with the past, and predict the next."""
    distances, values = briefs(memory, plan.distances), recent(history.standard, history.clock)
    nearest, lags = state.nearest, state.lags
    reach = min(plan.reach, history.clock // WIDTH * WIDTH)
    if reach < 4 * plan.neighbours:
        return context.lead

    minima = context.workspace.view(np.float32)
    _compare(plan, distances, values, minima)
    _search(plan, state, distances, minima, reach)

    residuals = recent(history.residuals, history.clock)
    correction = weights = 0.0
    for rank in range(plan.neighbours):
        weight = (nearest[0] / nearest[rank]) ** 2
        lag = lags[rank]
        followed = values[lag] - values[lag + 1] if plan.alone else from_brief(residuals[lag])
        correction += weight * followed
        weights += weight
    base = past(history)[0] if plan.alone else context.lead
    return float(base + history.spread * correction / weights)


@kernel
def _compare(plan: Plan, distances: Vector, values: Vector, minima: Vector) -> None:
    """Update every distance, and note each lane's least in each group."""
    forgetting, least = splat_wide(plan.forgetting), splat_wide(_LEAST_GAP)
    present, stepped = splat_wide(values[0] - plan.order * values[1]), plan.order
    for group in range(plan.reach // _GROUP):
        lanes = splat_wide(math.inf)
        for part in range(_GROUP // WIDE):
            lag = group * _GROUP + part * WIDE
            earlier = load_wide(values, lag + 1)
            if stepped:
                earlier = earlier - load_wide(values, lag + 2)
            gaps = earlier - present
            updated = fma(forgetting, load_wide(distances, lag), fma(gaps, gaps, least))
            store(distances, lag, updated)
            lanes = minimum(updated, lanes)
        store(minima, group * WIDE, lanes)


@kernel
def _search(plan: Plan, state: State, distances: Vector, minima: Vector, reach: int) -> None:
    """Find the nearest of the first `reach` distances, in order."""
    nearest, lags, last = state.nearest, state.lags, plan.neighbours - 1
    # Each lane's nearest is a candidate, and so are the last step's neighbours. Either set bounds
    # the search.
    lanes, spare = splat_wide(math.inf), minima[plan.reach // _GROUP * WIDE :]
    for group in range(reach // _GROUP):
        lanes = minimum(load_wide(minima, group * WIDE), lanes)
    store(spare, 0, lanes)
    store(spare, 0, minimum(load(spare, 0), load(spare, WIDTH)))
    by_lanes, by_last = math.inf, 0.0
    for lane in range(WIDTH):
        below = 0
        for other in range(WIDTH):
            below += spare[other] <= spare[lane]
        by_lanes = min(by_lanes, spare[lane] if below > last else math.inf)
    for rank in range(plan.neighbours):
        by_last = max(by_last, from_brief(distances[np.uint64(lags[rank])]))
    bound, groups = min(by_lanes, math.inf if lags[0] == lags[last] else by_last) * _ROUNDING, 0
    for group in range(-(-reach // _GROUP)):
        groups |= any_below(load_wide(minima, group * WIDE), splat_wide(bound)) << group

    # A distance and its lag make one float32, and eight of those are kept in order with no branch.
    zero, best = splat_like(minima, 0.0), splat_like(minima, math.inf)
    store(spare, 0, best)
    while groups:
        first, groups, near = lowest_bit(groups) * _GROUP, groups & (groups - 1), 0
        for part in range(0, _GROUP, WIDE):
            near |= below_bits(load_wide(distances, first + part), splat_wide(bound)) << part
        near &= (1 << reach - first) - 1 if reach - first < _GROUP else -1
        while near:
            lag, near = first + lowest_bit(near), near & (near - 1)
            negated = splat(-from_bits(distances[np.uint64(lag)] << 16 | lag))
            best = minimum(zero - minimum(zero - preceding(best, zero), negated), best)
        store(spare, 0, best)
        bound = min(bound, from_brief(to_bits(spare[last]) >> 16))
    for rank in range(plan.neighbours):
        found = to_bits(spare[rank])
        nearest[rank], lags[rank] = from_brief(found >> 16), found & 0xFFFF

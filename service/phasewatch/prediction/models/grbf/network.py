"""The gradient RBF network, running online.

The paper trains once, offline. Here the output weights follow the signal by recursive least
squares, and now and then the terms are selected again (`selection`). The schedule depends only on
the samples, so the result does not depend on timing or framing.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from phasewatch.kernels import regression
from phasewatch.kernels.arithmetic import clip, padded, uniform
from phasewatch.kernels.compiling import (
    REAL,
    SINGLE,
    Floats,
    Struct,
    entry_point,
    kernel,
    overlay,
)
from phasewatch.kernels.lanes import WIDTH
from phasewatch.prediction.companions.lines import MOST_DRIVERS, Drivers
from phasewatch.prediction.history import BLOCK, BLOCKS, EXACT, History, past
from phasewatch.prediction.models.contract import Blueprint, Context, doubles, singles
from phasewatch.prediction.models.grbf import nodes, selection
from phasewatch.prediction.models.grbf.selection import (
    BUNDLES,
    FORGETTING,
    LOSS_MEMORY,
    MOST_VARIANCE,
    WINDOW,
)

_FIRST_WINDOW = 16
_SHORT_WINDOW = 96
_EXACT_WINDOW = EXACT - 32  # rows whose inputs are all held in double precision
_YOUNG_WINDOW = WINDOW // 4
_YOUNG_REST, _REST = 0.25, 0.6  # windows between selections
_NOISY, _STEADY = 0.01, 1.4  # of the steps' variance, and of the error at the last selection
_SKIPPED = 0.7  # of the selections that fall due in a network that has settled
_IDLE_PACE = 0.4
_GROWTH, _HASTE = 2, 0.1
_TAINTED = 3  # rows after a value that was imputed or may be stuck
_RATE = 0.01  # of the running error and the share of tainted rows
_LARGEST_RISE = 20.0  # times the typical squared error, in its running mean
_LARGEST_TERM = 1e6
_DOUBT_DECAY, _DOUBT = 0.997, 1.4  # twice stale within 300 samples
_DRIFTING = 1e-3  # of the steps' variance: a fit this good has only drifted
_BROKEN, _NO_LONGER_EXACT = 1e4, 1e-2  # of the settled squared error, and of the steps' variance
_QUIETER, _MOVED, _OTHER_UNITS = 0.2, 20.0, 50.0  # deviations of the last selection

VERSION = 2
Plan = nodes.Plan


class State(Struct):
    network: selection.Network
    prediction: float
    settled: float  # the typical error when the network was selected
    doubt: float  # a fading count of the times that its fit was found stale
    drivers: float  # a checksum of the drivers and their scaling
    due: float  # samples until the next selection
    tainted_until: int  # by the network's age


def blueprint(settings: Mapping[str, Any]) -> Blueprint:
    """A network of at most `terms` terms, with nodes of up to that `dimension` and `order`."""
    adapted, terms = settings.get("adapted", 0), settings["terms"]
    if adapted % WIDTH or not adapted < terms <= selection.MOST_CHOSEN:
        raise ValueError(f"a network adapts a multiple of {WIDTH} inputs, fewer than its terms")
    arrays = {
        "centres": (SINGLE, nodes.FAMILIES * settings["dimension"] * WIDTH),
        "fit": (SINGLE, regression.fit_size(adapted or padded(terms))),
        "bundles": (REAL, BUNDLES * terms if adapted else 0),
    }
    limits = {"window": WINDOW, "size": terms, "terms": nodes.TERMS - 1}
    limits["nodes.drivers"] = MOST_DRIVERS
    return Blueprint(arrays, {f"network.{name}": most for name, most in limits.items()})


@entry_point
def step(plan: Plan, state: State, memory: Floats, history: History, context: Context) -> float:
    """Learn the newest value, select again if that is due, and predict."""
    network, n, values = state.network, selection.fit_width(plan), past(history)
    fit = singles(memory, plan.fit)
    network.nodes.level += history.jump
    _follow_drivers(state, context.drivers)

    weight, stale = _weigh(state, history, context), False
    if weight > 0 and network.size:
        used = padded(selection.inputs_of(plan, network.size))
        change = clip((values[0] - values[1]) * network.nodes.scale, -_LARGEST_TERM, _LARGEST_TERM)
        regression.learn(fit, n, used, change, 1 / weight, FORGETTING, 0.0, MOST_VARIANCE)
        error = (values[0] - state.prediction) * math.sqrt(weight / network.typical)
        stale = regression.forget_if_stale(fit, n, used, error, weight)
    _drop_a_misleading_past(state, history, stale, context.outrun)

    idle = context.idle and network.window == WINDOW
    state.due -= (_IDLE_PACE if idle else 1.0) * context.learn
    if state.due <= 0 and context.learn and network.window >= _FIRST_WINDOW:
        # The sample sets the chances, so that a table's channels do not all select in the same row.
        key = int(clip(1e3 * abs(values[0] - history.mean) / history.deviation, 0.0, 1e9))
        rest = network.window * (_YOUNG_REST if network.window < _YOUNG_WINDOW else _REST)
        if not (_is_settled(state) and uniform(key + 1) < _SKIPPED):
            before = network.size
            selection.renew(plan, network, memory, history, context)
            state.settled = network.typical
            if network.window == WINDOW and network.size > _GROWTH * (before + WIDTH):
                rest *= _HASTE  # it has found new dynamics, among a small network's few candidates
        state.due = rest * (0.7 + 0.6 * uniform(key))

    state.prediction = values[0]
    if network.size:
        _read_inputs(plan, network, memory, values, context)
        used = padded(selection.inputs_of(plan, network.size))
        regression.project(fit, n, used)
        state.prediction += regression.blend(fit, n, used, LOSS_MEMORY) / network.nodes.scale
    return float(state.prediction)


@kernel
def _is_settled(state: State) -> bool:
    """Whether its errors are mostly noise and have not changed, so that new nodes gain little."""
    network = state.network
    noisy = network.typical * network.nodes.scale**2 > _NOISY * network.nodes.variances[1]
    steady = 1 / _STEADY < network.typical / state.settled < _STEADY
    return bool(network.size and network.window == WINDOW and noisy and steady)


@kernel
def _read_inputs(
    plan: Plan, network: selection.Network, memory: Floats, values: Floats, context: Context
) -> None:
    """Give the fit the terms that it has for inputs, and the sum of each bundle."""
    work, centres = overlay(context.workspace, selection.Work), singles(memory, plan.centres)
    nodes.embed(network.nodes, values, work.embedding)
    if network.nodes.drivers:
        nodes.join(plan, network.nodes, context.drivers, context.lines, 0, work.embedding)
    nodes.evaluate(plan, network.nodes, centres, work.embedding, network.families, work.row)
    fit, alone = singles(memory, plan.fit), selection.unbundled(plan)
    for i in range(min(network.size, alone)):
        fit[i] = clip(work.row[np.uint64(network.terms[i])], -_LARGEST_TERM, _LARGEST_TERM)
    for place in range(alone, selection.inputs_of(plan, network.size)):
        weights, summed = doubles(memory, plan.bundles)[(place - alone) * plan.terms :], 0.0
        for i in range(network.size):
            summed += weights[i] * work.row[np.uint64(network.terms[i])]
        fit[place] = clip(summed, -_LARGEST_TERM, _LARGEST_TERM)


@kernel
def _follow_drivers(state: State, drivers: Drivers) -> None:
    """Nodes mean nothing under other drivers, so select anew."""
    checksum = float(drivers.key)
    for i in range(drivers.count):
        checksum += math.log(drivers.scales[i] + 1e-300) + drivers.levels[i] * drivers.scales[i]
    if checksum != state.drivers or drivers.count != state.network.nodes.drivers:
        state.drivers, state.due = checksum, 0.0
        state.network.nodes.drivers, state.network.size = drivers.count, 0


@kernel
def _weigh(state: State, history: History, context: Context) -> float:
    """Record the newest row's error, and return the row's weight."""
    values, network, relative = past(history), state.network, 0.0
    network.age += 1
    if context.learn and network.window:
        square = (values[0] - state.prediction) ** 2 + (1e-15 * history.deviation) ** 2
        if network.window < _FIRST_WINDOW or network.typical <= 0:
            network.typical = max(network.typical, square)
        if context.noise > history.deviation**2:  # ignoring outliers has lost to the mean
            network.typical = max(network.typical, 0.1 * context.noise)
        relative = clip(square / network.typical, 1e-30, 1e30)
        network.typical *= 1 + _RATE * (min(relative, _LARGEST_RISE) - 1)
        network.typical = min(network.typical, 4 * context.noise)
    tainted = network.age <= state.tainted_until
    network.tainted += _RATE * (tainted - network.tainted)
    selection.note_error(network, relative, tainted)
    if network.window and (not context.learn or values[0] == values[1] == values[2]):
        state.tainted_until = network.age + _TAINTED
    network.window = min(network.window + 1, WINDOW)
    return selection.weight_of(relative)


@kernel
def _drop_a_misleading_past(state: State, history: History, stale: bool, outrun: bool) -> None:
    """Shorten the window, and select soon, if the signal has changed."""
    network, frame = state.network, state.network.nodes
    typical, steps = network.typical, frame.variances[1] / frame.scale**2 if frame.scale else 0.0
    state.doubt = _DOUBT_DECAY * state.doubt + stale
    new_regime = stale and state.doubt > _DOUBT and typical > _DRIFTING * steps
    new_regime |= outrun and network.window == WINDOW
    growth = history.deviation * frame.scale
    # A fit that was all but exact shows a far smaller change, by errors that stay 100 times larger.
    if 0 < _BROKEN * state.settled < min(typical, _NO_LONGER_EXACT * steps):
        network.window, state.settled = min(network.window, _SHORT_WINDOW // 2), 0.0
    elif growth > _OTHER_UNITS:
        network.window = min(network.window, _FIRST_WINDOW)
    elif new_regime and network.window > _SHORT_WINDOW:
        network.window = _SHORT_WINDOW
    elif growth < 1 / _OTHER_UNITS:  # older rows were rounded on the scale of the loud past
        network.window = min(network.window, _EXACT_WINDOW)
    elif growth < _QUIETER and network.window > BLOCKS * BLOCK:
        network.window = (BLOCKS - 2) * BLOCK
    elif abs(history.mean - frame.level) * frame.scale < _MOVED:
        return
    state.due = min(state.due, network.window * _YOUNG_REST / 2)

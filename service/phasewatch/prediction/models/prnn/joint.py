"""The pipelined network and its FIR stage, trained together by an extended Kalman filter.

In the paper the newest sample reaches the output through one monotone neuron, which cannot fold
a signal as the Hénon map does. Here the FIR stage reads every neuron of the first module and the
latest samples, and predicts the next step. One filter trains both stages, linearised by the RTRL
sensitivities. Its measurement and process noise follow the running error, so it takes bold steps
while it is wrong and fine ones once it is right.

Drivers take an equal share of the taps of both stages, in place of the oldest samples.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from phasewatch.kernels import regression
from phasewatch.kernels.arithmetic import clip, padded, uniform
from phasewatch.kernels.compiling import REAL, SINGLE, Floats, Struct, Vector, entry_point, kernel
from phasewatch.kernels.lanes import WIDTH, fma, load, splat_like, store
from phasewatch.prediction.companions.lines import FARTHEST, drive
from phasewatch.prediction.history import BLOCK, BLOCKS, History, past
from phasewatch.prediction.models.contract import Blueprint, Context, Span, doubles, singles
from phasewatch.prediction.models.prnn import pipeline
from phasewatch.prediction.models.prnn.pipeline import LIMITS, Scaling, rescale

MEASUREMENT_NOISE = 6.0  # times the running squared error
PROCESS_NOISE = 2e-4
FIRST_VARIANCE, MOST_VARIANCE = 2.0, 10.0  # of a weight
_INPUT_WEIGHT, _FEEDBACK_WEIGHT, _READOUT_WEIGHT = 0.4, 0.2, 0.1  # the largest at the start
_LARGEST_STEP = 1e4  # spreads
# A network that meets a far other spread while young has learnt only the calm before the signal.
_YOUNG, _RESCALED = 2048, 3.0


VERSION = 1


class Plan(pipeline.Shape):
    fit: Span
    boldness: float  # above 1, it learns chaos sooner and noise worse, which suits a mix


class State(Struct):
    pipeline: pipeline.Pipeline
    scaling: Scaling
    prediction: float
    error: float  # running, squared, in spreads
    drivers: int  # the key of those that it has learnt with
    linearised: int  # whether the fit holds the derivatives of the prediction
    age: int
    steady_level: float  # the scaling at the end of the last block before a change of units
    steady_spread: float


def blueprint(settings: Mapping[str, Any]) -> Blueprint:
    """The weights are the FIR stage's (a bias, the samples, the neurons) and then the network's."""
    row, sensitivities = pipeline.sizes(settings)
    n = padded(1 + settings["fir_taps"] + settings["neurons"]) + row
    arrays = {"weights": (REAL, n), "fit": (SINGLE, regression.fit_size(n))}
    arrays["sensitivities"] = SINGLE, sensitivities
    return Blueprint(arrays, LIMITS)


@entry_point
def step(plan: Plan, state: State, memory: Floats, history: History, context: Context) -> float:
    """Learn the newest value and predict the next."""
    weights, fit = doubles(memory, plan.weights), singles(memory, plan.fit)
    first_neuron = 1 + plan.fir_taps
    network, n = padded(first_neuron + plan.neurons), weights.size
    values, scaling = past(history), state.scaling
    rescaled = scaling.stale < BLOCKS - 1  # or new units have yet to be measured

    if state.age == 0 or state.drivers != context.drivers.key:
        memory[:] = 0.0
        _begin(plan, state, weights, fit)
        state.drivers = context.drivers.key
    elif context.learn and state.linearised and rescaled and _is_in_range(state, values):
        _train(plan, state, weights, fit, (values[0] - state.prediction) / scaling.spread)
    spread = scaling.spread
    _rescale(state, history)
    if BLOCK <= state.age < _YOUNG and not 1 / _RESCALED < spread / scaling.spread < _RESCALED:
        weights[:], fit[:] = 0.0, 0.0
        _begin(plan, state, weights, fit)
    state.age += 1

    _read_inputs(plan, state, fit, values, context)
    state.linearised = not context.idle
    sensitivities = singles(memory, plan.sensitivities)
    if context.idle:
        sensitivities = sensitivities[:0]
    own = weights[network:]
    pipeline.advance(plan, state.pipeline, own, sensitivities, context.workspace, False)

    # The fit's inputs are the derivatives of the prediction with respect to the weights.
    for neuron in range(plan.neurons):
        fit[first_neuron + neuron] = state.pipeline.outputs[0, neuron]
    for i in range(0, n - network if state.linearised else 0, WIDTH):
        sums = splat_like(fit, 0.0)
        for neuron in range(plan.neurons):
            readout = splat_like(fit, weights[first_neuron + neuron])
            sums = fma(readout, load(sensitivities, neuron * own.size + i), sums)
        store(fit, network + i, sums)
    change = 0.0
    for i in range(network):
        change += weights[i] * fit[i]
    state.prediction = values[0] + change * scaling.spread
    return float(state.prediction if _is_in_range(state, values) else values[0])


@kernel
def _rescale(state: State, history: History) -> None:
    """New units are mostly a power of ten times the old, and then the network can see no change."""
    scaling, stale = state.scaling, state.scaling.stale
    rescale(scaling, history)
    if not scaling.stale and history.observed % BLOCK == 0:
        state.steady_level, state.steady_spread = scaling.level, scaling.spread
    elif stale > scaling.stale == BLOCKS - 2 and state.steady_spread:
        factor = 10.0 ** np.rint(math.log10(scaling.spread / state.steady_spread))
        level, spread = factor * state.steady_level, factor * state.steady_spread
        if abs(level - scaling.level) < spread and 0.5 < spread / scaling.spread < 2:
            scaling.level, scaling.spread = level, spread


@kernel
def _begin(plan: Plan, state: State, weights: Floats, fit: Vector) -> None:
    regression.begin(fit, weights.size, FIRST_VARIANCE)
    state.error = 1.0
    first_neuron, fan_in = 1 + plan.fir_taps, plan.taps + 1 + (plan.fed_back or plan.neurons)
    for i in range(plan.neurons * fan_in):
        reach = _INPUT_WEIGHT if i % fan_in <= plan.taps else _FEEDBACK_WEIGHT
        weights[padded(first_neuron + plan.neurons) + i] = reach * (2 * uniform(i) - 1)
    for i in range(first_neuron, first_neuron + plan.neurons):
        weights[i] = _READOUT_WEIGHT * (2 * uniform(weights.size + i) - 1)


@kernel
def _read_inputs(plan: Plan, state: State, fit: Vector, values: Floats, context: Context) -> None:
    """Give each module its samples, and the FIR stage its bias, level and steps."""
    drivers, level, scale = context.drivers, state.scaling.level, 1 / state.scaling.spread
    share = plan.taps // (1 + drivers.count)
    own = plan.taps - share * drivers.count
    for module in range(plan.modules):
        for tap in range(own):
            sample = (values[module + tap] - level) * scale
            state.pipeline.samples[module, tap] = clip(sample, -FARTHEST, FARTHEST)
        for tap in range(plan.taps - own):
            sample = drive(drivers, context.lines, tap // share, module + tap % share)
            state.pipeline.samples[module, own + tap] = sample
    share = plan.fir_taps // (1 + drivers.count)
    own = plan.fir_taps - share * drivers.count
    fit[0] = 1.0
    for lag in range(own):
        change = values[lag - 1] - values[lag] if lag else values[0] - level
        fit[1 + lag] = clip(change * scale, -_LARGEST_STEP, _LARGEST_STEP)
    for tap in range(plan.fir_taps - own):
        fit[1 + own + tap] = drive(drivers, context.lines, tap // share, tap % share)


@kernel
def _is_in_range(state: State, values: Floats) -> bool:
    """False just after a change to larger units, where it can neither learn nor predict."""
    level, farthest = state.scaling.level, FARTHEST * state.scaling.spread
    return bool(max(abs(values[0] - level), abs(values[1] - level)) < farthest)


@kernel
def _train(plan: Plan, state: State, weights: Floats, fit: Vector, error: float) -> None:
    error = clip(error, -_LARGEST_STEP, _LARGEST_STEP)
    state.error += 0.01 * (error * error - state.error)
    boldness, n = plan.boldness or 1.0, weights.size
    noise = MEASUREMENT_NOISE / boldness * state.error + 1e-14
    drift = PROCESS_NOISE * boldness * min(state.error, 1.0)
    regression.project(fit, n, n)
    variance = regression.learn(fit, n, n, 0.0, noise, 1.0, drift, MOST_VARIANCE)
    regression.forget_if_stale(fit, n, n, error / math.sqrt(noise), boldness / MEASUREMENT_NOISE)
    gain = fit[regression.GAIN * n :]
    for i in range(n):
        weights[i] += gain[i] * (error / variance)

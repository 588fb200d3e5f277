"""The pipelined network and its FIR stage, trained together by an extended Kalman filter.

In the paper the newest sample reaches the output through one monotone neuron, which cannot fold
a signal as the Hénon map does. Here the FIR stage reads every neuron of the first module and the
latest samples, and predicts the next step. One filter trains both stages, linearised by the RTRL
sensitivities. Its measurement and process noise follow the running error, so it takes bold steps
while it is wrong and fine ones once it is right.
"""

import math

import numpy as np

from phasewatch.prediction.history import past
from phasewatch.prediction.kernels import regression
from phasewatch.prediction.kernels.arithmetic import clip, padded, uniform
from phasewatch.prediction.kernels.compiling import REAL, Record, kernel, overlay, words
from phasewatch.prediction.kernels.lanes import WIDTH, fma, load, splat, store
from phasewatch.prediction.models import pipeline
from phasewatch.prediction.models.contract import Blueprint, Lesson
from phasewatch.signals.samples import Floats

MODEL = 2
SETTINGS = pipeline.SETTINGS

_MEASUREMENT_NOISE = 6.0
_PROCESS_NOISE = 2e-4

_STATE = np.dtype(
    [("pipeline", pipeline.PIPELINE), ("spread", REAL), ("prediction", REAL), ("error", REAL)]
)
_WEIGHTS = words(_STATE)


def blueprint(modules: int, neurons: int, taps: int, fir_taps: int) -> Blueprint:
    """A network of the given size."""
    settings = {"modules": modules, "neurons": neurons, "taps": taps, "fir_taps": fir_taps}
    n = padded(1 + fir_taps + neurons) + pipeline.row_size(neurons, taps)
    extra = n + regression.fit_size(n) + pipeline.sensitivities_size(modules, neurons, taps)
    return Blueprint(MODEL, settings, _STATE, extra, {})


@kernel
def step(plan: Record, memory: Floats, history: Record, lesson: Lesson) -> float:
    """Learn the newest value and predict the next.

    The weights are the FIR stage's (a bias, the samples, the neurons) and then the network's.
    """
    state = overlay(memory, _STATE)
    first_neuron = 1 + plan.fir_taps
    network = padded(first_neuron + plan.neurons)
    row = pipeline.row_size(plan.neurons, plan.taps)
    n = network + row
    weights, fit = memory[_WEIGHTS:], memory[_WEIGHTS + n :]
    sensitivities = fit[regression.fit_size(n) :]
    values, scale = past(history), 1 / history.spread

    if not 0.2 < state.spread * scale < 5:  # the first call, or the signal is in other units
        memory[:] = 0.0
        state.spread = history.spread
        regression.begin(fit, n, 2.0)
        state.error = 1.0
        fan_in = plan.taps + 1 + plan.neurons
        for i in range(plan.neurons * fan_in):
            reach = 0.4 if i % fan_in <= plan.taps else 0.2
            weights[network + i] = reach * (2 * uniform(i) - 1)
        for i in range(first_neuron, first_neuron + plan.neurons):
            weights[i] = 0.1 * (2 * uniform(n + i) - 1)
    elif lesson.learn:
        _train(state, weights, fit, n, (values[0] - state.prediction) * scale)

    samples = state.pipeline.samples
    for lag in range(plan.modules + plan.taps):
        samples[lag] = clip((values[lag] - history.level) * scale, -30.0, 30.0)
    pipeline.advance(plan, state.pipeline, weights[network:], sensitivities, False)

    # The fit's inputs are the derivatives of the prediction with respect to the weights.
    fit[0] = 1.0
    for lag in range(plan.fir_taps):
        change = values[lag - 1] - values[lag] if lag else values[0] - history.level
        fit[1 + lag] = clip(change * scale, -1e6, 1e6)
    for neuron in range(plan.neurons):
        fit[first_neuron + neuron] = state.pipeline.outputs[0, neuron]
    for i in range(0, row, WIDTH):
        sums = splat(0.0)
        for neuron in range(plan.neurons):
            readout = splat(weights[first_neuron + neuron])
            sums = fma(readout, load(sensitivities, neuron * row + i), sums)
        store(fit, network + i, sums)
    change = 0.0
    for i in range(network):
        change += weights[i] * fit[i]
    state.prediction = values[0] + change * history.spread
    return float(state.prediction)


@kernel
def _train(state: Record, weights: Floats, fit: Floats, n: int, error: float) -> None:
    error = clip(error, -1e6, 1e6)
    state.error += 0.01 * (error * error - state.error)
    noise = _MEASUREMENT_NOISE * state.error + 1e-14
    drift = _PROCESS_NOISE * min(state.error, 1.0)
    regression.project(fit, n)
    variance = regression.learn(fit, n, 0.0, noise, 1.0, drift, 10.0)
    regression.forget_if_stale(fit, n, error / math.sqrt(noise), 1 / _MEASUREMENT_NOISE)
    for i in range(0, n, WIDTH):
        gain = load(fit, regression.GAIN * n + i)
        store(weights, i, fma(gain, splat(error / variance), load(weights, i)))

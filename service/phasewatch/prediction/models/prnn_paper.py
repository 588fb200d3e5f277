"""The PRNN as in Chen, Mandic, Gautama and Van Hulle, "On nonlinear modular neural filters".

Logistic neurons (equation 7, β = 1) are trained by gradient descent on the errors of all modules
(equation 2). The first module's output then passes through an FIR filter that LMS trains by itself.
The paper gives neither step size nor scaling: here three deviations either side of the signal's
level fill the neurons' range of 0 to 1.
"""

import numpy as np

from phasewatch.prediction.history import past
from phasewatch.prediction.kernels.arithmetic import clip, uniform
from phasewatch.prediction.kernels.compiling import COUNT, REAL, Record, kernel, overlay, words
from phasewatch.prediction.kernels.lanes import WIDTH, fma, load, splat, store
from phasewatch.prediction.models import pipeline
from phasewatch.prediction.models.contract import Blueprint, Lesson
from phasewatch.signals.samples import Floats

MODEL = 3
SETTINGS = {**pipeline.SETTINGS, "forgetting": REAL, "learning_rate": REAL}

RANGE = 6.0  # deviations of the signal between outputs of 0 and 1

_STATE = np.dtype(
    [
        ("pipeline", pipeline.PIPELINE),
        ("fir_inputs", REAL, pipeline.MOST_SAMPLES),
        ("fir_weights", REAL, pipeline.MOST_SAMPLES),
        ("fir_output", REAL),
        ("age", COUNT),
    ]
)
_WEIGHTS = words(_STATE)


def blueprint(
    modules: int, neurons: int, taps: int, fir_taps: int, forgetting: float, learning_rate: float
) -> Blueprint:
    """A network of the given size; `forgetting` is the paper's λ and `learning_rate` its η."""
    settings = {"modules": modules, "neurons": neurons, "taps": taps, "fir_taps": fir_taps}
    rates = {"forgetting": forgetting, "learning_rate": learning_rate}
    extra = pipeline.row_size(neurons, taps) + pipeline.sensitivities_size(modules, neurons, taps)
    return Blueprint(MODEL, {**settings, **rates}, _STATE, extra, {})


@kernel
def step(plan: Record, memory: Floats, history: Record, lesson: Lesson) -> float:
    """Learn the newest value and predict the next."""
    state = overlay(memory, _STATE)
    row = pipeline.row_size(plan.neurons, plan.taps)
    weights, sensitivities = memory[_WEIGHTS:], memory[_WEIGHTS + row :]
    values, samples, outputs = past(history), state.pipeline.samples, state.pipeline.outputs
    span = RANGE * history.spread
    for lag in range(plan.modules + plan.taps):
        samples[lag] = clip(0.5 + (values[lag] - history.level) / span, -1.0, 2.0)

    if state.age == 0:
        for i in range(plan.neurons * (plan.taps + 1 + plan.neurons)):
            weights[i] = 0.2 * uniform(i) - 0.1
        state.fir_weights[0] = 1.0
    elif lesson.learn:
        rate = 2 * plan.learning_rate
        for module in range(plan.modules):
            pull = splat(rate * (samples[module] - outputs[module, 0]))
            for i in range(0, row, WIDTH):
                slopes = load(sensitivities, module * plan.neurons * row + i)
                store(weights, i, fma(pull, slopes, load(weights, i)))
            rate *= plan.forgetting
        # The inputs lie within ±0.5, so a step of 4 / taps is always stable.
        error = samples[0] - 0.5 - state.fir_output
        for tap in range(plan.fir_taps):
            state.fir_weights[tap] += 4 / plan.fir_taps * error * state.fir_inputs[tap]
    state.age += 1

    pipeline.advance(plan, state.pipeline, weights, sensitivities, True)
    for tap in range(plan.fir_taps - 1, 0, -1):
        state.fir_inputs[tap] = state.fir_inputs[tap - 1]
    state.fir_inputs[0] = outputs[0, 0] - 0.5
    state.fir_output = 0.0
    for tap in range(max(plan.fir_taps, 1)):
        state.fir_output += state.fir_weights[tap] * state.fir_inputs[tap]
    return float(history.level + span * state.fir_output)

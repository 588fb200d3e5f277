"""The PRNN as in Chen, Mandic, Gautama and Van Hulle, "On nonlinear modular neural filters".

Logistic neurons (equation 7, β = 1) are trained by gradient descent on the errors of all modules
(equation 2). The first module's output then passes through an FIR filter that LMS trains by itself.
The paper gives neither step size nor scaling: here three deviations either side of the signal's
level fill the neurons' range of 0 to 1.
"""

from collections.abc import Mapping
from typing import Any

from phasewatch.kernels.arithmetic import clip, uniform
from phasewatch.kernels.compiling import REAL, SINGLE, Floats, Struct, array, entry_point
from phasewatch.prediction.history import History, past
from phasewatch.prediction.models.contract import Blueprint, Context, doubles, singles
from phasewatch.prediction.models.prnn import pipeline
from phasewatch.prediction.models.prnn.pipeline import LIMITS, Scaling, rescale

RANGE = 6.0  # deviations of the signal between outputs of 0 and 1
_MOST_FIR_TAPS = 40

VERSION = 1


class Plan(pipeline.Shape):
    forgetting: float
    learning_rate: float


class State(Struct):
    pipeline: pipeline.Pipeline
    scaling: Scaling
    fir_inputs: Floats = array(REAL, _MOST_FIR_TAPS)
    fir_weights: Floats = array(REAL, _MOST_FIR_TAPS)
    fir_output: float
    age: int


def blueprint(settings: Mapping[str, Any]) -> Blueprint:
    """`forgetting` is the paper's λ, and `learning_rate` its η."""
    weights, sensitivities = pipeline.sizes(settings)
    return Blueprint({"weights": (REAL, weights), "sensitivities": (SINGLE, sensitivities)}, LIMITS)


@entry_point
def step(plan: Plan, state: State, memory: Floats, history: History, context: Context) -> float:
    """Learn the newest value and predict the next."""
    weights, sensitivities = doubles(memory, plan.weights), singles(memory, plan.sensitivities)
    values, samples, outputs = past(history), state.pipeline.samples, state.pipeline.outputs
    rescale(state.scaling, history)
    level, span = state.scaling.level, RANGE * state.scaling.spread
    for module in range(plan.modules):
        for tap in range(plan.taps):
            samples[module, tap] = clip(0.5 + (values[module + tap] - level) / span, -1.0, 2.0)

    if state.age == 0:
        for i in range(plan.neurons * (plan.taps + 1 + plan.neurons)):
            weights[i] = 0.2 * uniform(i) - 0.1
        state.fir_weights[0] = 1.0
    elif context.learn:
        rate = 2 * plan.learning_rate
        for module in range(plan.modules):
            pull = rate * (samples[module, 0] - outputs[module, 0])
            slopes = sensitivities[module * plan.neurons * weights.size :]
            for i in range(weights.size):
                weights[i] += pull * slopes[i]
            rate *= plan.forgetting
        # The inputs lie within ±0.5, so a step of 4 / taps is always stable.
        error = samples[0, 0] - 0.5 - state.fir_output
        for tap in range(plan.fir_taps):
            state.fir_weights[tap] += 4 / plan.fir_taps * error * state.fir_inputs[tap]
    state.age += 1

    pipeline.advance(plan, state.pipeline, weights, sensitivities, context.workspace, True)
    for tap in range(plan.fir_taps - 1, 0, -1):
        state.fir_inputs[tap] = state.fir_inputs[tap - 1]
    state.fir_inputs[0] = outputs[0, 0] - 0.5
    state.fir_output = 0.0
    for tap in range(max(plan.fir_taps, 1)):
        state.fir_output += state.fir_weights[tap] * state.fir_inputs[tap]
    return float(level + span * state.fir_output)

"""The nested modules of a pipelined recurrent neural network, with real-time recurrent learning.

After Haykin and Li, as used by Chen, Mandic, Gautama and Van Hulle in "On nonlinear modular neural
filters". M modules of N neurons share one weight matrix. Module i reads p samples delayed by i, a
bias, the first output of module i + 1, and its own other outputs from the step before; the last
module feeds back all of its own. RTRL carries the derivative of every output with respect to every
weight forward through time and through that nesting.
"""

import math

import numpy as np
from numba.extending import register_jitable

from phasewatch.prediction.kernels.arithmetic import padded
from phasewatch.prediction.kernels.compiling import COUNT, REAL, Record, kernel
from phasewatch.prediction.kernels.lanes import WIDTH, fma, load, minimum, splat, store
from phasewatch.signals.samples import Floats

SETTINGS = {"modules": COUNT, "neurons": COUNT, "taps": COUNT, "fir_taps": COUNT}

MOST_MODULES = 8
MOST_NEURONS = 12
MOST_SAMPLES = 40
_STEEPEST = 50.0

PIPELINE = np.dtype(
    [
        ("samples", REAL, MOST_SAMPLES),  # scaled by the caller, newest first
        ("outputs", REAL, (MOST_MODULES, MOST_NEURONS)),
        ("inputs", REAL, MOST_SAMPLES),
    ]
)


@register_jitable
def row_size(neurons: int, taps: int) -> int:
    """The slots for one value for each weight. A neuron's are its taps, bias, then feedback."""
    return padded(neurons * (taps + 1 + neurons))


def sensitivities_size(modules: int, neurons: int, taps: int) -> int:
    """A row for each neuron of each module, and one module's worth of working space."""
    return (modules + 1) * neurons * row_size(neurons, taps)


@kernel
def advance(
    plan: Record, pipeline: Record, weights: Floats, sensitivities: Floats, logistic: bool
) -> None:
    """Run the modules, last to first, on `pipeline.samples`."""
    neurons, taps = plan.neurons, plan.taps
    fan_in, row = taps + 1 + neurons, row_size(neurons, taps)
    inputs, outputs = pipeline.inputs, pipeline.outputs
    before = sensitivities[plan.modules * neurons * row :]
    for module in range(plan.modules - 1, -1, -1):
        for tap in range(taps):
            inputs[tap] = pipeline.samples[module + tap]
        inputs[taps] = 1.0
        for neuron in range(neurons):
            source = module + 1 if neuron == 0 and module + 1 < plan.modules else module
            inputs[taps + 1 + neuron] = outputs[source, neuron]
            start = (source * neurons + neuron) * row
            for i in range(0, row, WIDTH):
                store(before, neuron * row + i, load(sensitivities, start + i))

        for neuron in range(neurons):
            own = weights[neuron * fan_in :]
            activation = 0.0
            for i in range(fan_in):
                activation += own[i] * inputs[i]
            if logistic:
                output = 1 / (1 + math.exp(-activation))
                slope = output * (1 - output)
            else:
                output = 2 / (1 + math.exp(-2 * activation)) - 1
                slope = 1 - output * output
            outputs[module, neuron] = output

            feedback, after = own[taps + 1 :], sensitivities[(module * neurons + neuron) * row :]
            for i in range(0, row, WIDTH):
                sums = splat(0.0)
                for other in range(neurons):
                    sums = fma(splat(feedback[other]), load(before, other * row + i), sums)
                # Held within ±_STEEPEST: an unstable loop would otherwise grow them without end.
                negated = minimum(sums * splat(-slope), splat(_STEEPEST))
                store(after, i, minimum(splat(0.0) - negated, splat(_STEEPEST)))
            for i in range(fan_in):
                after[neuron * fan_in + i] += slope * inputs[i]

"""The nested modules of a pipelined recurrent neural network, with real-time recurrent learning.

After Haykin and Li, as used by Chen, Mandic, Gautama and Van Hulle in "On nonlinear modular neural
filters". M modules of N neurons share one weight matrix. Module i reads p samples delayed by i, a
bias, the first output of module i + 1, and its own other outputs from the step before; the last
module feeds back all of its own. RTRL carries the derivative of every output with respect to every
weight forward through time and through that nesting.

With `fed_back`, only the first so many outputs are read again. The rest serve the FIR stage alone,
which buys more neurons for the same number of weights.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numba.extending import register_jitable

from phasewatch.kernels.arithmetic import padded
from phasewatch.kernels.compiling import (
    REAL,
    Floats,
    Struct,
    Vector,
    array,
    kernel,
)
from phasewatch.kernels.lanes import WIDTH, fma, load, minimum, splat, splat_like, store
from phasewatch.prediction.companions.lines import FARTHEST
from phasewatch.prediction.history import BLOCK, BLOCKS, History, is_far_off
from phasewatch.prediction.models.contract import Span

MOST_MODULES = 8
MOST_NEURONS = 12
MOST_TAPS = 12
_STEEPEST = 50.0  # an unstable loop would otherwise grow the sensitivities without end


class Shape(Struct):
    """How the plan of either form begins."""

    modules: int
    neurons: int
    taps: int
    fir_taps: int
    fed_back: int  # 0 for all
    weights: Span
    sensitivities: Span


class Pipeline(Struct):
    # what each module reads, from the caller
    samples: Floats = array(REAL, MOST_MODULES, MOST_TAPS)
    outputs: Floats = array(REAL, MOST_MODULES, MOST_NEURONS)
    inputs: Floats = array(REAL, MOST_TAPS + 1 + MOST_NEURONS)


@register_jitable
def row_size(neurons: int, taps: int, fed_back: int) -> int:
    """The slots for one value for each weight. A neuron's are its taps, bias, then feedback."""
    return padded(neurons * (taps + 1 + (fed_back or neurons)))


def sizes(settings: Mapping[str, Any]) -> tuple[int, int]:
    """Of the weights, and of the sensitivities: a row for each neuron that is run."""
    neurons, fed_back = settings["neurons"], settings.get("fed_back", 0)
    row = row_size(neurons, settings["taps"], fed_back)
    return row, (neurons + (settings["modules"] - 1) * (fed_back or neurons)) * row


@kernel
def _first_row(plan: Shape, module: int) -> int:
    return plan.neurons + (module - 1) * (plan.fed_back or plan.neurons) if module else 0


@kernel
def advance(
    plan: Shape,
    pipeline: Pipeline,
    weights: Floats,
    sensitivities: Vector,
    workspace: Floats,
    logistic: bool,
) -> None:
    """Run the modules, last to first. Empty `sensitivities` leave out RTRL, most of the work."""
    fed_back, taps = plan.fed_back or plan.neurons, plan.taps
    fan_in = taps + 1 + fed_back
    row = row_size(plan.neurons, taps, fed_back) if sensitivities.size else 0
    inputs, outputs = pipeline.inputs, pipeline.outputs
    feedback = workspace.view(np.float32)
    before = feedback[2 * WIDTH :]
    for module in range(plan.modules - 1, -1, -1):
        for tap in range(taps):
            inputs[tap] = pipeline.samples[module, tap]
        inputs[taps] = 1.0
        for neuron in range(fed_back):
            source = module + 1 if neuron == 0 and module + 1 < plan.modules else module
            inputs[taps + 1 + neuron] = outputs[source, neuron]
            start = (_first_row(plan, source) + neuron) * row
            for i in range(0, row, WIDTH):
                store(before, neuron * row + i, load(sensitivities, start + i))

        for neuron in range(fed_back if module else plan.neurons):
            own = weights[neuron * fan_in :]
            activation = 0.0
            for i in range(fan_in):
                activation += own[i] * inputs[i]
            output = 1 / (1 + math.exp(-activation if logistic else -2 * activation))
            slope = output * (1 - output) * (1 if logistic else 4)
            outputs[module, neuron] = output if logistic else 2 * output - 1
            if row:
                for other in range(fed_back):
                    feedback[other] = -slope * own[taps + 1 + other]
                after = sensitivities[(_first_row(plan, module) + neuron) * row :]
                _propagate(feedback, before, after, fed_back, row)
                direct = after[neuron * fan_in :]
                for i in range(fan_in):
                    direct[i] += slope * inputs[i]


@kernel
def _propagate(negated: Vector, before: Vector, after: Vector, neurons: int, row: int) -> None:
    """A neuron's sensitivities through its feedback, three lanes at a time where they fit."""
    zero, steepest = splat_like(after, 0.0), splat_like(after, _STEEPEST)
    for first in range(0, row, 3 * WIDTH):
        second, third = min(first + WIDTH, row - WIDTH), min(first + 2 * WIDTH, row - WIDTH)
        a = b = c = zero
        for other in range(neurons):
            weight = splat(negated[other])
            a = fma(weight, load(before, other * row + first), a)
            b = fma(weight, load(before, other * row + second), b)
            c = fma(weight, load(before, other * row + third), c)
        store(after, first, minimum(zero - minimum(a, steepest), steepest))
        store(after, second, minimum(zero - minimum(b, steepest), steepest))
        store(after, third, minimum(zero - minimum(c, steepest), steepest))


_OFF = 1.5  # deviations; the mean of a chaotic flow wanders by less
_SETTLED = 256  # samples; before, the level follows more closely
_QUIETER = 100.0  # a block's deviation this far below the spread is no mere pause


class Scaling(Struct):
    """The level and spread by which a network scales its inputs.

    Every move changes the function that the network has learnt, so each moves only when it is
    itself far off. After a change of units they are measured on the new samples alone, and what
    was learnt applies again.
    """

    level: float
    spread: float
    stale: int  # blocks in the history's statistics that are in the old units
    observed: int  # the history's count at the last call


LIMITS = {"scaling.stale": BLOCKS - 1}


@kernel
def rescale(scaling: Scaling, history: History) -> None:
    """Follow the history, or only its newest blocks if one of them showed a change of units."""
    scaling.level += history.jump
    finished = history.observed % BLOCK == 0 and history.observed != scaling.observed
    scaling.observed = history.observed
    if scaling.stale and not finished:
        return
    mean, deviation = history.mean, history.deviation
    if finished and scaling.spread:
        newest = history.observed // BLOCK - 1
        block = history.blocks[newest % BLOCKS]
        ratio = math.sqrt(block.squares / BLOCK) / scaling.spread
        changed = ratio > FARTHEST or 0 < ratio < 1 / _QUIETER
        scaling.stale = BLOCKS - 1 if changed else max(scaling.stale - 1, 0)
        if scaling.stale:
            mean = squares = 0.0
            fresh = max(BLOCKS - 1 - scaling.stale, 1)  # the first may hold both units
            for age in range(fresh):
                mean += history.blocks[(newest - age) % BLOCKS].mean / fresh
            for age in range(fresh):
                block = history.blocks[(newest - age) % BLOCKS]
                squares += block.squares / BLOCK + (block.mean - mean) ** 2
            deviation = math.sqrt(squares / fresh) + 1e-45
        if scaling.stale == BLOCKS - 2:
            scaling.level, scaling.spread = mean, deviation
    if abs(mean - scaling.level) > (_OFF if history.observed > _SETTLED else _OFF / 3) * deviation:
        scaling.level = mean
    if is_far_off(mean, scaling.spread, mean, deviation):
        scaling.spread = deviation

"""The compiled loop: screen each sample, run the members, mix them, and bound the result."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasewatch.prediction import gate, history, ledger, members, mixing, uncertainty
from phasewatch.prediction.kernels.arithmetic import clip
from phasewatch.prediction.kernels.compiling import (
    COUNT,
    REAL,
    Record,
    entry_point,
    inlined,
    kernel,
    overlay,
)
from phasewatch.prediction.models.contract import Lesson
from phasewatch.signals.samples import Counts, Floats

Plans = NDArray[Any]

# Samples are multiplied by a power of two that keeps them within this factor of 1, where their
# fourth powers are still ordinary numbers. A signal that leaves the range starts afresh.
_RANGE = 1e30
_LARGEST = sys.float_info.max

ENGINE = np.dtype(
    [
        ("count", COUNT),
        ("restarts", COUNT, ledger.MOST_MEMBERS),
        ("last", REAL),  # the last sample that was not missing, in the caller's units
        ("next", REAL),  # the standing prediction, in the caller's units
        ("unit", REAL),  # what follows is in the caller's units times this, and is wiped with it
        ("mixed", REAL),
        ("predictions", REAL, ledger.MOST_MEMBERS),
        ("history", history.HISTORY),
        ("gate", gate.GATE),
        ("ledger", ledger.LEDGER),
        ("mixer", mixing.MIXER),
        ("uncertainty", uncertainty.UNCERTAINTY),
    ]
)
_WIPED = ENGINE.fields["unit"][1] // 8  # type: ignore[index]


@kernel
def _scaled(state: Record, memory: Floats, size: int, sample: float) -> float:
    """A sample in working units, after starting afresh if those no longer suit the signal."""
    value = abs(sample * state.unit)
    opened = state.gate.opened == gate.OPENING
    usual = max(abs(state.history.low), abs(state.history.high))
    too_small = sample != 0 and max(usual if opened else 0.0, value) < 1 / _RANGE
    too_large = value > _RANGE and (not opened or state.gate.suspects == gate.CONFIRMATION - 1)
    if state.unit <= 0 or too_small or too_large or usual > _RANGE:
        memory[_WIPED:] = 0.0
        state.unit = math.ldexp(1.0, min(max(-math.frexp(sample)[1], -1000), 1000))
        mixing.begin_mixing(state.mixer, size)
    return clip(sample * state.unit, -(_RANGE**2), _RANGE**2)


@kernel
def _judge(state: Record, size: int, value: float, floor: float) -> None:
    """Book everyone's error on a sound sample, and move the mixing weights."""
    errors = state.ledger.errors[ledger.enter(state.ledger, value)]
    errors[ledger.MIX] += (value - state.mixed) ** 2
    errors[ledger.BASELINE] += (value - history.past(state.history)[0]) ** 2
    for member in range(size):
        errors[member] += (value - state.predictions[member]) ** 2
    if size > 1:
        noise = ledger.noise(state.ledger, ledger.MIX) + floor
        mixing.reweigh(state.mixer, state.predictions[:size], value, noise)


@inlined
def _advance(
    state: Record, plans: Plans, memory: Floats, value: float, verdict: int, floor: float
) -> float:
    """Add a value to the history, mix the members' predictions, and return the predicted step."""
    past = state.history
    learn = verdict == gate.LEARN and past.clock > 0
    if learn:
        _judge(state, plans.size, value, floor * floor)
    if verdict == gate.IMPUTE:
        value = state.mixed if past.clock else history.past(past)[0]
    else:
        history.observe(past, value)
    past.clock += 1
    history.push(past.values[:], past.clock, value)
    history.push(past.residuals[:], past.clock, (value - state.predictions[0]) * learn)

    review = learn and state.ledger.entries % history.BLOCK == 0
    margin = past.high - past.low
    step = 0.0
    for member in range(plans.size):
        plan = plans[member]
        own = memory[plan.start : plan.stop]
        noise = ledger.noise(state.ledger, member) + floor * floor
        prediction = members.step(plan, own, past, Lesson(learn, noise, state.predictions[0]))
        lost = review and own.size > 0 and ledger.has_diverged(state.ledger, member)
        if lost or not abs(prediction) < _RANGE**3:
            own[:] = 0.0
            state.restarts[member] += 1
            prediction = value
        state.predictions[member] = clip(prediction, past.low - margin, past.high + margin)
        step += state.mixer.weights[member] * (state.predictions[member] - value)
    state.mixed = value + step
    state.next = clip(state.mixed / state.unit, -_LARGEST, _LARGEST)
    return step


@kernel
def _take(plans: Plans, memory: Floats, sample: float, row: Floats) -> None:
    """Take one sample of one channel, and write next, residual, verdict and unit into `row`."""
    state = overlay(memory, ENGINE)
    past = state.history
    value = sample
    missing = math.isnan(sample)
    if not missing:
        value = _scaled(state, memory, plans.size, sample)
    verdict = gate.admit(state.gate, past, value, sample == state.last, state.mixed)
    if not missing:
        state.last = sample
    residual = value - state.mixed

    floor = 1e-15 * (abs(past.mean) + past.deviation) + 1e-60  # rounding error
    repeat = verdict == gate.WAIT
    if not repeat:
        _advance(state, plans, memory, value, verdict, floor)
    if state.gate.suspects:
        persistent = ledger.is_persistent(state.ledger, past.deviation)
        repeat = gate.seems_real(state.gate, past, persistent)
    if repeat and not missing:
        state.next = sample

    row[0], row[1], row[2], row[3] = state.next, residual, verdict, state.unit


@entry_point
def run(plans: Plans, memory: Floats, values: Floats, skipped: Counts, rows: Floats) -> None:
    """Take the rows. `skipped` is empty, or holds how many are missing before each."""
    for channel in range(len(memory)):
        own = memory[channel]
        for i in range(len(values)):
            for _missing in range(min(skipped[i], gate.LONGEST_GAP + 1) if skipped.size else 0):
                _take(plans, own, math.nan, rows[i, channel])
            _take(plans, own, values[i, channel], rows[i, channel])
        overlay(own, ENGINE).count += len(values)

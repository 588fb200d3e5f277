"""The compiled loop: screen each sample, run the members, and mix them."""

import math
import sys

from phasewatch.forecasting.rows import IMPUTE, LEARN, NOT_DUE, WAIT, Step
from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import (
    COUNT,
    REAL,
    Counts,
    Floats,
    Struct,
    array,
    entry_point,
    kernel,
    overlay,
)
from phasewatch.kernels.lanes import WIDTH
from phasewatch.prediction import adjustment, gate, history, mixing
from phasewatch.prediction.companions.lines import Drivers
from phasewatch.prediction.models.contract import Context, step_at

# Samples are multiplied by a power of two that keeps them within this factor of 1, where their
# fourth powers are still ordinary numbers. A signal that leaves the range starts afresh.
_RANGE = 1e30
_LARGEST = sys.float_info.max
_YOUTH = 1024  # samples before a member can be told to idle
_SHIFTS = 4  # one block in so many keeps an idle member learning

SIGNAL_VERSION = 3


class Signal(Struct):
    last: float  # the last sample that was not missing, in the caller's units
    next: float  # the standing prediction, in the caller's units
    unit: float  # everything else is in the caller's units times this
    mixed: float
    history: history.History
    gate: gate.Gate


MIX_VERSION = 1


class Mix(Struct):
    restarts: Counts = array(COUNT, mixing.MOST_MEMBERS)
    predictions: Floats = array(REAL, mixing.MOST_MEMBERS)
    losses: mixing.Losses
    mixer: mixing.Mixer


class Channel(Struct):
    """How a channel's memory begins. Each member's part follows."""

    drivers: Drivers
    mix: Mix
    signal: Signal
    adjustment: adjustment.Adjustment


class Place(Struct):
    """A member's kernel, and its part of a channel's memory."""

    address: int
    start: int
    stop: int
    idle_below: float


PLAN_AT = Place.dtype.itemsize // 8
WIPED = Drivers.dtype.itemsize // 8 + mixing.MOST_MEMBERS
"""Where a fresh start begins to zero a channel's memory. It keeps the drivers and restarts."""


@kernel
def _scaled(signal: Signal, memory: Floats, sample: float) -> float:
    """A sample in working units, after starting afresh if those no longer suit the signal."""
    value = abs(sample * signal.unit)
    opened = signal.gate.opened == gate.OPENING
    usual = max(abs(signal.history.low), abs(signal.history.high))
    too_small = sample != 0 and max(usual if opened else 0.0, value) < 1 / _RANGE
    too_large = value > _RANGE and (not opened or signal.gate.suspects == gate.CONFIRMATION - 1)
    if signal.unit <= 0 or too_small or too_large or usual > _RANGE:
        memory[WIPED:] = 0.0
        signal.unit = math.ldexp(1.0, min(max(-math.frexp(sample)[1], -1000), 1000))
    return clip(sample * signal.unit, -(_RANGE**2), _RANGE**2)


@kernel
def _book(mix: Mix, signal: Signal, size: int, value: float, floor: float) -> None:
    """Book everyone's error on a sound sample, and move the mixing weights."""
    errors = mix.losses.errors[mixing.enter(mix.losses, value)]
    errors[mixing.MIX] += (value - signal.mixed) ** 2
    errors[mixing.BASELINE] += (value - history.past(signal.history)[0]) ** 2
    for member in range(size):
        errors[member] += (value - mix.predictions[member]) ** 2
    if size > 1:
        noise = mixing.noise(mix.losses, mixing.MIX) + floor
        mixing.reweigh(mix.mixer, mix.predictions[:size], value, noise)


@kernel
def _advance(
    plans: Floats, memory: Floats, lines: Floats, workspace: Floats, value: float, action: int
) -> None:
    """Add a value to the history, and mix the members' predictions of the next."""
    channel = overlay(memory, Channel)
    mix, signal, past = channel.mix, channel.signal, channel.signal.history
    floor = (1e-15 * (abs(past.mean) + past.deviation) + 1e-60) ** 2  # rounding error
    learn = action == LEARN and past.clock > 0
    if learn:
        _book(mix, signal, len(plans), value, floor)
        adjustment.learn(channel.adjustment, value)
    elif past.clock == 0:
        mixing.begin_mixing(mix.mixer, len(plans))
    if action == IMPUTE:
        value = signal.mixed if past.clock else history.past(past)[0]
    else:
        history.observe(past, value)
    history.append(past, value, (value - mix.predictions[0]) * learn)

    entries = mix.losses.entries
    review = learn and entries % history.BLOCK == 0
    off_shift = entries > _YOUTH and entries // history.BLOCK % _SHIFTS != 0
    margin, step = past.high - past.low, 0.0
    for member in range(len(plans)):
        place, plan = overlay(plans[member], Place), plans[member][PLAN_AT:]
        own = memory[place.start : place.stop]
        noise = mixing.noise(mix.losses, member) + floor
        minor = max(mix.mixer.stacked[member], mix.mixer.weights[member]) < place.idle_below
        idle = signal.gate.gap > 1 or (off_shift and minor)
        outrun, lead = review and mixing.is_outrun(mix.losses, member), mix.predictions[0]
        context = Context(learn, idle, outrun, noise, lead, channel.drivers, lines, workspace)
        prediction = step_at(place.address, plan, own, past, context)
        learns = own.size > WIDTH
        lost = review and learns and mixing.has_diverged(mix.losses, member)
        if lost or not abs(prediction) < _RANGE**3:
            own[:] = 0.0
            mix.restarts[member] += 1
            prediction = value
        mix.predictions[member] = clip(prediction, past.low - margin, past.high + margin)
        step += mix.mixer.weights[member] * (mix.predictions[member] - value)
    past.jump, signal.mixed, channel.adjustment.scale = 0.0, value + step, 0.0
    if learn and len(plans) > 1 and entries >= history.BLOCK:
        predictions = mix.predictions[: len(plans)]
        noise = mixing.noise(mix.losses, mixing.MIX) + floor
        signal.mixed += adjustment.propose(channel.adjustment, predictions, signal.mixed, noise)
    signal.next = clip(signal.mixed / signal.unit, -_LARGEST, _LARGEST)


@entry_point
def run(
    plans: Floats,
    memories: Floats,
    workspace: Floats,
    lines: Floats,
    head: int,
    values: Floats,
    rows: Floats,
    first: int,
    stop: int,
    imagined: bool,
) -> None:
    """Take the rows of channels `first` to `stop`, and write a `Step` for each.

    The first row lies at `head` in the drivers' `lines`. Values that are `imagined` are not
    learnt: they stand in for missing ones.
    """
    for index in range(first, stop):
        memory = memories[index]
        channel = overlay(memory, Channel)
        signal, past = channel.signal, channel.signal.history
        for i in range(len(values)):
            channel.drivers.head = head - i
            sample = value = values[i, index]
            step = overlay(rows[i, index], Step)
            if sample == NOT_DUE:
                step.next, step.residual, step.action, step.unit = signal.next, 0, WAIT, signal.unit
                continue
            missing = imagined or math.isnan(sample)
            if imagined:
                value = math.nan
            elif not missing:
                value = _scaled(signal, memory, sample)
            action = gate.admit(signal.gate, past, value, sample == signal.last, signal.mixed)
            residual = value - signal.mixed
            if imagined:
                value = clip(sample * signal.unit, -(_RANGE**2), _RANGE**2)
                residual, signal.mixed = value - signal.mixed, value

            repeat = action == WAIT
            if not repeat:
                _advance(plans, memory, lines, workspace, value, action)
            if signal.gate.suspects:
                persistent = mixing.is_persistent(channel.mix.losses, past.deviation)
                repeat = gate.seems_real(signal.gate, past, persistent)
            if not missing:
                if gate.is_pulse(signal.gate):
                    signal.next = signal.last
                elif repeat:
                    signal.next = sample
                signal.last = sample
            step.next, step.residual = signal.next, residual
            step.action, step.unit = action, signal.unit
        channel.drivers.head = 0

"""The compiled loop: screen each sample, run the members, and mix them."""

import math
import sys

import numpy as np

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import (
    COUNT,
    REAL,
    Record,
    entry_point,
    inlined,
    kernel,
    overlay,
)
from phasewatch.kernels.lanes import WIDTH
from phasewatch.prediction import gate, history, losses, members, mixing
from phasewatch.prediction.companions.drivers import DRIVERS
from phasewatch.prediction.models.contract import Context
from phasewatch.signals.samples import Floats

# Samples are multiplied by a power of two that keeps them within this factor of 1, where their
# fourth powers are still ordinary numbers. A signal that leaves the range starts afresh.
_RANGE = 1e30
_LARGEST = sys.float_info.max
_YOUTH = 1024  # samples before a member can be told to idle
_SHIFTS = 4  # one block in so many keeps an idle member learning

SIGNAL_VERSION = 1
SIGNAL = np.dtype(
    [
        ("last", REAL),  # the last sample that was not missing, in the caller's units
        ("next", REAL),  # the standing prediction, in the caller's units
        ("unit", REAL),  # everything else is in the caller's units times this
        ("mixed", REAL),
        ("history", history.HISTORY),
        ("gate", gate.GATE),
    ]
)
MIX_VERSION = 1
MIX = np.dtype(
    [
        ("restarts", COUNT, losses.MOST_MEMBERS),
        ("predictions", REAL, losses.MOST_MEMBERS),
        ("losses", losses.LOSSES),
        ("mixer", mixing.MIXER),
    ]
)
CHANNEL = np.dtype([("drivers", DRIVERS), ("mix", MIX), ("signal", SIGNAL)])
"""How a channel's memory begins. Each member's part follows."""

_WIPED = DRIVERS.itemsize // 8 + losses.MOST_MEMBERS  # a fresh start keeps drivers and restarts


@kernel
def _scaled(signal: Record, memory: Floats, sample: float) -> float:
    """A sample in working units, after starting afresh if those no longer suit the signal."""
    value = abs(sample * signal.unit)
    opened = signal.gate.opened == gate.OPENING
    usual = max(abs(signal.history.low), abs(signal.history.high))
    too_small = sample != 0 and max(usual if opened else 0.0, value) < 1 / _RANGE
    too_large = value > _RANGE and (not opened or signal.gate.suspects == gate.CONFIRMATION - 1)
    if signal.unit <= 0 or too_small or too_large or usual > _RANGE:
        memory[_WIPED:] = 0.0
        signal.unit = math.ldexp(1.0, min(max(-math.frexp(sample)[1], -1000), 1000))
    return clip(sample * signal.unit, -(_RANGE**2), _RANGE**2)


@kernel
def _book(mix: Record, signal: Record, size: int, value: float, floor: float) -> None:
    """Book everyone's error on a sound sample, and move the mixing weights."""
    errors = mix.losses.errors[losses.enter(mix.losses, value)]
    errors[losses.MIX] += (value - signal.mixed) ** 2
    errors[losses.BASELINE] += (value - history.past(signal.history)[0]) ** 2
    for member in range(size):
        errors[member] += (value - mix.predictions[member]) ** 2
    if size > 1:
        noise = losses.noise(mix.losses, losses.MIX) + floor
        mixing.reweigh(mix.mixer, mix.predictions[:size], value, noise)


@inlined
def _advance(
    plans: Floats, memory: Floats, lines: Floats, workspace: Floats, value: float, action: int
) -> None:
    """Add a value to the history, and mix the members' predictions of the next."""
    channel = overlay(memory, CHANNEL)
    mix, signal, past = channel.mix, channel.signal, channel.signal.history
    floor = (1e-15 * (abs(past.mean) + past.deviation) + 1e-60) ** 2  # rounding error
    learn = action == gate.LEARN and past.clock > 0
    if learn:
        _book(mix, signal, len(plans), value, floor)
    elif past.clock == 0:
        mixing.begin_mixing(mix.mixer, len(plans))
    if action == gate.IMPUTE:
        value = signal.mixed if past.clock else history.past(past)[0]
    else:
        history.observe(past, value)
    history.append(past, value, (value - mix.predictions[0]) * learn)

    entries = mix.losses.entries
    review = learn and entries % history.BLOCK == 0
    off_shift = entries > _YOUTH and entries // history.BLOCK % _SHIFTS != 0
    margin, step = past.high - past.low, 0.0
    for member in range(len(plans)):
        place, plan = overlay(plans[member], members.PLACE), plans[member][members.SETTINGS_AT :]
        own = memory[place.start : place.stop]
        noise = losses.noise(mix.losses, member) + floor
        minor = max(mix.mixer.stacked[member], mix.mixer.weights[member]) < place.idle_below
        idle = signal.gate.gap > 1 or (off_shift and minor)
        lead = mix.predictions[0]
        context = Context(learn, idle, noise, lead, channel.drivers, lines, workspace)
        prediction = members.step(place.model, plan, own, past, context)
        learns = own.size > WIDTH
        lost = review and learns and losses.has_diverged(mix.losses, member)
        if lost or not abs(prediction) < _RANGE**3:
            own[:] = 0.0
            mix.restarts[member] += 1
            prediction = value
        mix.predictions[member] = clip(prediction, past.low - margin, past.high + margin)
        step += mix.mixer.weights[member] * (mix.predictions[member] - value)
    past.jump, signal.mixed = 0.0, value + step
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
    """Take the rows of channels `first` to `stop`, and write next, residual, action and unit.

    The first row lies at `head` in the drivers' `lines`. Values that are `imagined` are not
    learnt: they stand in for missing ones.
    """
    for index in range(first, stop):
        memory = memories[index]
        channel = overlay(memory, CHANNEL)
        signal, past = channel.signal, channel.signal.history
        for i in range(len(values)):
            channel.drivers.head = head - i
            sample = value = values[i, index]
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

            repeat = action == gate.WAIT
            if not repeat:
                _advance(plans, memory, lines, workspace, value, action)
            if signal.gate.suspects:
                persistent = losses.is_persistent(channel.mix.losses, past.deviation)
                repeat = gate.seems_real(signal.gate, past, persistent)
            if not missing:
                if gate.is_pulse(signal.gate):
                    signal.next = signal.last
                elif repeat:
                    signal.next = sample
                signal.last = sample
            row = rows[i, index]
            row[0], row[1], row[2], row[3] = signal.next, residual, action, signal.unit
        channel.drivers.head = 0

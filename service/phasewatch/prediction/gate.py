"""Decides what each sample is: sound, missing, stuck, a glitch or the start of a new level."""

import math

from phasewatch.forecasting.rows import FOLLOW, IMPUTE, LEARN, WAIT
from phasewatch.kernels.arithmetic import uniform
from phasewatch.kernels.compiling import REAL, Floats, Struct, array, kernel
from phasewatch.prediction.history import (
    History,
    in_spreads,
    note_step,
    observe,
    past,
    recent,
    shift,
)

OPENING = 8
_LEAST_PATIENCE = 32  # repeats before a value counts as stuck
_MOST_PATIENCE = 400
# Long plateaus are cut to varied lengths, or the models would see a period that is not there.
_PATIENCE_JITTER = 46
LONGEST_GAP = 1000
CONFIRMATION = 4
_SUSPECT_STEP = 8.0  # times the largest recent step, as are the next two
_PLAUSIBLE_STEP = 200.0
_FIRST_STEP = 2000.0  # plausible in a signal that has had no glitch
_PULSE_DECAY = 0.8


class Gate(Struct):
    opening: Floats = array(REAL, OPENING)
    opened: int  # samples in `opening`
    repeats: int
    changes: int  # samples that were no repeat
    gap: int
    suspects: int
    pause: int  # samples to follow before learning resumes
    plateau: float  # how long a run of repeats the signal has lately been seen to end
    moved: float  # the last shift of the history
    previous: float  # the last sample that was not missing
    stayed: float  # the first step of the last run of suspects, if it was a real change
    first_step: float  # the step to the first of the current suspects
    run_step: float  # the largest step between the current suspects
    glitched: int  # whether the last run of suspects went away
    rest: float  # the value of the last long plateau
    away: int  # 1 at the first sample after it, and 0 otherwise
    returns: float  # how often the next sample was back there, less how often not
    pulse: float  # a fading maximum of the sizes of those pulses


@kernel
def admit(gate: Gate, history: History, value: float, repeated: bool, expected: float) -> int:
    """Judge a sample, given whether it repeats the one before and what was predicted.

    A sample is suspect if it lies well outside the recent range *and* is a far larger step than any
    in the last 4,096 samples, so whatever recurs, such as a heartbeat, is signal. Four suspects in
    a row are a real change. A value is stuck once it has outlasted the signal's own plateaus.
    """
    longest = _MOST_PATIENCE + _PATIENCE_JITTER * uniform(gate.changes)
    patience = min(_LEAST_PATIENCE + gate.plateau, longest)
    if math.isnan(value):
        gate.gap += 1
        gate.pause = max(gate.pause, min(gate.gap // 4, 8))
        idle = gate.opened < OPENING or gate.repeats >= patience or gate.gap > LONGEST_GAP
        return WAIT if idle else IMPUTE
    gate.gap = 0
    _note_pulse(gate, value, repeated)
    if not repeated and gate.opened == OPENING:
        gate.plateau = max(0.999 * gate.plateau, min(2.0 * gate.repeats, 2 * patience))
    gate.changes += not repeated
    gate.repeats = gate.repeats + 1 if repeated else 0
    previous, gate.previous = gate.previous, value
    if gate.opened < OPENING:
        if gate.opened == 0 or not repeated:
            gate.opening[gate.opened] = value
            gate.opened += 1
        if gate.opened == OPENING:
            _open(gate, history)
        return WAIT
    if gate.repeats >= patience:
        return WAIT

    step = abs(value - past(history)[0])
    margin = (history.high - history.low) / 2
    inside = history.low - margin <= value <= history.high + margin
    if inside or step <= _SUSPECT_STEP * history.step:
        if gate.suspects:
            _close_run(gate, history, False)
        note_step(history, step)
        if gate.pause == 0:
            return LEARN
        gate.pause -= 1
        return FOLLOW

    gate.suspects += 1
    if gate.suspects == 1:
        gate.run_step, gate.first_step = 0.0, step
    else:
        gate.run_step = max(gate.run_step, abs(value - previous))
    if gate.suspects < CONFIRMATION:
        return IMPUTE
    _close_run(gate, history, True)
    jump = value - expected
    returned = abs(jump + gate.moved) < 2 * margin  # then the older past is right as it was
    shift(history, -gate.moved if returned else jump)
    gate.moved = 0.0 if returned else jump
    note_step(history, gate.run_step)
    return FOLLOW


@kernel
def _note_pulse(gate: Gate, value: float, repeated: bool) -> None:
    if gate.away:
        gate.returns = _PULSE_DECAY * gate.returns + (1.0 if value == gate.rest else -1.0)
        if value == gate.rest:
            gate.pulse = max(_PULSE_DECAY * gate.pulse, abs(gate.previous - gate.rest))
    gate.away = not repeated and gate.repeats >= _LEAST_PATIENCE
    if gate.away:
        gate.rest = gate.previous


@kernel
def is_pulse(gate: Gate) -> bool:
    """Whether the newest sample leaves a long plateau, in a signal that comes straight back.

    Events so rare teach a regression too slowly.
    """
    return bool(gate.away and gate.returns > 0 and abs(gate.previous - gate.rest) < 4 * gate.pulse)


@kernel
def _close_run(gate: Gate, history: History, stayed: bool) -> None:
    """End a run of suspects. Spikes that keep coming work their way in among the usual steps."""
    gate.suspects, gate.stayed, gate.glitched = 0, gate.first_step if stayed else 0.0, not stayed
    if gate.first_step < _PLAUSIBLE_STEP * history.step:
        note_step(history, 3 * history.step)


@kernel
def seems_real(gate: Gate, history: History, persistent: bool) -> bool:
    """Whether the newest sample is a suspect that is more likely to stay than to vanish.

    One sample cannot tell, so the first of a run is judged by the kind of signal and the last run.
    Until a signal has had a glitch, a jump of plausible size is followed.
    """
    largest = _PLAUSIBLE_STEP * persistent if gate.glitched else _FIRST_STEP
    plausible = gate.first_step < largest * history.step
    like_the_last = gate.first_step < 10 * gate.stayed
    return bool(gate.suspects > (0 if plausible or like_the_last else 1))


@kernel
def _open(gate: Gate, history: History) -> None:
    """Start the history from the first samples, of which either extreme may be a glitch."""
    lowest = low = math.inf
    highest = high = -math.inf
    for i in range(OPENING):
        value = gate.opening[i]
        lowest, low = min(lowest, value), min(low, max(lowest, value))
        highest, high = max(highest, value), max(high, min(highest, value))
    margin = 4 * (high - low)
    values = past(history)
    for i in range(OPENING):
        value = gate.opening[i]
        if not low - margin <= value <= high + margin:
            value = low if value < low else high
        for lag in range(OPENING - i if i else values.size):
            values[lag] = value
        note_step(history, abs(value - values[OPENING - i]))
        observe(history, value)
    standard = recent(history.standard, history.clock)
    for lag in range(standard.size):
        standard[lag] = in_spreads(history, values[min(lag, OPENING)] - history.level)

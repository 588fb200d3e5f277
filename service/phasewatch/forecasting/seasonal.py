"""Corrects a one-step prediction by what happened at this point of each cycle's earlier turns.

Turns count more the more they have lately resembled the present, so a Sunday follows Sundays.
Least squares learns how much of their steps, and of the models' errors at them, to add. A leap
that the turns agree on, such as a scheduled spike, is predicted outright while that pays.
"""

import math
from collections.abc import Sequence

import numpy as np

from phasewatch.forecasting.archive import RESIDUALS, Archive, residual_at, sample_at
from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import REAL, Floats, Struct, array, kernel

MOST_CYCLES = 3
_TURNS = 8
_AGEING = 0.97  # what a turn counts against the next
_LIKENESS_RATE = 0.2
_LEVEL = 0.05  # weight of a difference in level between turns, against one in their steps
_TERMS = 2 * MOST_CYCLES + 2
_LARGEST_TERM = 4.0  # in mean absolute errors, as is all that follows
_LEAP = 7.0
_OUTLIER = 3.0
_PRIOR = 0.02  # the variance of a weight at first, and what it gains with each sample
_DRIFT = 1e-6
_CLEAR = 4.0  # a leap is also this many times what the turns usually miss by
_SIZE_RATE = 0.02
_BIAS_RATE = 0.2
_TRUST_RATE = 0.002
_RECORD_DECAY = 0.85


class Cycle(Struct):
    period: float  # 0 if there is none
    distances: Floats = array(REAL, _TURNS)  # between each turn and the present
    values: Floats = array(REAL, _TURNS)  # what each turn has for the coming sample; NaN if nothing
    steps: Floats = array(REAL, _TURNS)  # and its step to it
    agreed: float  # the median of the latest turns' steps
    astray: float  # how far that has lately been from the true step
    leap: float  # that step, if the models expect nothing like it; otherwise 0
    record: float  # how predicting leaps has paid; they are predicted unless it is negative


class Seasonal(Struct):
    cycles: Sequence[Cycle] = array(Cycle, MOST_CYCLES)
    covariance: Floats = array(REAL, _TERMS, _TERMS)
    weights: Floats = array(REAL, _TERMS)
    terms: Floats = array(REAL, _TERMS)
    gains: Floats = array(REAL, _TERMS)
    correction: float  # that the terms gave for the coming sample
    expected: float  # the models' own step to it
    bias: float  # their recent mean error
    usual: float  # and its recent size
    match: float  # of the corrections with the errors, and their own power
    power: float


def follow(state: Seasonal, periods: list[float], step: float) -> None:
    """Use these cycles from now on. One that has hardly changed keeps what it has learnt.

    A new one is taken to miss by the signal's usual `step`, until it has shown better.
    """
    cycles, waiting = state["cycles"], list(periods)
    if not cycles["period"].any():
        # With no cycle nothing is learnt, so these tell of the errors when the last was lost.
        state["bias"] = state["usual"] = state["match"] = state["power"] = 0
    for cycle in cycles:
        same = next((p for p in waiting if abs(p - cycle["period"]) < 0.02 * p), 0.0)
        cycle["period"] = same
        if same:
            waiting.remove(same)
    for place, period in zip(np.flatnonzero(cycles["period"] == 0), waiting, strict=False):
        cycles[place], own = 0, slice(2 * place, 2 * place + 2)
        cycles[place]["period"], cycles[place]["values"] = period, np.nan
        cycles[place]["astray"] = step
        state["covariance"][own] = state["covariance"][:, own] = state["weights"][own] = 0
    diagonal = np.einsum("ii->i", state["covariance"])
    diagonal[diagonal == 0] = _PRIOR
    state["terms"] = state["correction"] = 0


@kernel
def has_cycles(state: Seasonal) -> bool:
    return bool(state.cycles[0].period + state.cycles[1].period + state.cycles[2].period)


@kernel
def learn(state: Seasonal, error: float) -> None:
    """Learn from the models' error on a sound sample, with a Kalman filter on the weights."""
    state.usual += _SIZE_RATE * (abs(error) - state.usual)
    state.bias += _BIAS_RATE * (error - state.bias)
    if not state.correction and not state.terms[_TERMS - 1]:
        return
    state.match += _TRUST_RATE * (state.correction * error - state.match)
    state.power += _TRUST_RATE * (state.correction**2 - state.power)
    miss = error - state.correction
    variance = max(2 * state.usual**2, (miss / _OUTLIER) ** 2) + 1e-200
    for i in range(_TERMS):
        state.gains[i] = 0.0
        for j in range(_TERMS):
            state.gains[i] += state.covariance[i, j] * state.terms[j]
        variance += state.gains[i] * state.terms[i]
    scale = 1 / max(variance, 1e-200)
    for i in range(_TERMS):
        state.weights[i] = clip(state.weights[i] + state.gains[i] * miss * scale, -2.0, 2.0)
        for j in range(_TERMS):
            left = state.covariance[i, j] - state.gains[i] * state.gains[j] * scale
            state.covariance[i, j] = clip(left + (i == j) * _DRIFT, -1.0, 1.0)


@kernel
def predict(state: Seasonal, archive: Archive, expected: float) -> tuple[float, float]:
    """After a sample, given the step that the models expect: its correction, and a leap or 0."""
    newest = archive.count - 1
    value = sample_at(archive, newest)
    step, leap = value - sample_at(archive, newest - 1), 0.0
    for place in range(MOST_CYCLES):
        cycle = state.cycles[place]
        state.terms[2 * place] = state.terms[2 * place + 1] = 0.0
        if cycle.period:
            _compare(state, place, archive, value, step, expected)
            _judge_leap(state, cycle, archive, step, expected)
            leap = cycle.leap if cycle.leap and cycle.record >= 0 else leap
    before = _median(value, sample_at(archive, newest - 1), sample_at(archive, newest - 2))
    state.terms[_TERMS - 2] = state.bias
    state.terms[_TERMS - 1] = (
        _median(before, sample_at(archive, newest - 3), value) - value - expected
    )
    state.expected, state.correction, limit = expected, 0.0, _LARGEST_TERM * state.usual
    for i in range(_TERMS):
        state.terms[i] = 0.0 if math.isnan(state.terms[i]) else clip(state.terms[i], -limit, limit)
        state.correction += state.weights[i] * state.terms[i]
    return state.correction * clip(state.match / state.power, 0.0, 1.0), leap


@kernel
def _compare(
    state: Seasonal, place: int, archive: Archive, value: float, step: float, expected: float
) -> None:
    """Move each turn on by a sample, and set the cycle's two terms."""
    cycle, floor = state.cycles[place], 0.01 * state.usual**2 + 1e-70
    total = steps = squares = errors = 0.0
    age = 1.0
    for turn in range(_TURNS):
        distance = (step - cycle.steps[turn]) ** 2 + _LEVEL * (value - cycle.values[turn]) ** 2
        if not math.isnan(distance):
            cycle.distances[turn] += _LIKENESS_RATE * (distance - cycle.distances[turn])
        lag = int((turn + 1) * cycle.period + 0.5)
        cycle.values[turn] = sample_at(archive, archive.count - lag)
        cycle.steps[turn] = cycle.values[turn] - sample_at(archive, archive.count - lag - 1)
        age *= _AGEING
        if not math.isnan(cycle.steps[turn]):
            weight = age / (cycle.distances[turn] + floor) ** 2
            total += weight
            steps += weight * cycle.steps[turn]
            squares += weight * cycle.steps[turn] ** 2
            if lag <= RESIDUALS:
                errors += weight * residual_at(archive, archive.count - lag)
    disagreement = max(squares / total - (steps / total) ** 2, 0.0)
    confidence = state.usual**2 / (state.usual**2 + disagreement)
    state.terms[2 * place] = (steps / total - expected) * confidence
    state.terms[2 * place + 1] = errors / total


@kernel
def _judge_leap(
    state: Seasonal, cycle: Cycle, archive: Archive, step: float, expected: float
) -> None:
    """Book how the last leap came out, and see whether another is due."""
    if cycle.leap and not math.isnan(step):
        taken, left = abs(step - cycle.leap), abs(step - state.expected)
        cycle.record = _RECORD_DECAY * cycle.record + (1.0 if taken < left else -1.0)
    first, second, third = cycle.steps[0], cycle.steps[1], cycle.steps[2]
    agreed = _median(first, second, expected if math.isnan(third) else third)
    size = abs(agreed - expected)
    astray = abs(step - cycle.agreed)
    if not math.isnan(astray):
        cycle.astray += _SIZE_RATE * (astray - cycle.astray)
    large = size > max(_LEAP * state.usual, _CLEAR * cycle.astray) and not math.isnan(second)
    # The present must be in step with the turns, or a spike that never came would end.
    cycle.leap = (
        agreed if large and astray < size / 2 and _was_missed(cycle, archive, size) else 0.0
    )
    cycle.agreed = 0.0 if math.isnan(agreed) else agreed


@kernel
def _was_missed(cycle: Cycle, archive: Archive, size: float) -> bool:
    """Whether the models erred by about this much in one of the last two turns, for all we know."""
    missed = cycle.period > RESIDUALS
    for turn in (1, 2):
        lag = int(turn * cycle.period + 0.5)
        if lag <= RESIDUALS:
            missed |= abs(residual_at(archive, archive.count - lag)) > size / 2
    return bool(missed)


@kernel
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))

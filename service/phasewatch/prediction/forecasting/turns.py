"""Corrects a one-step prediction by what happened at this point of each cycle's earlier turns.

TimeSlice count more the more they have lately resembled the present, so a Sunday follows Sundays.
Least squares learns how much of their steps, and of the models' errors at them, to add. A leap
that the turns agree on, such as a scheduled spike, is predicted outright while that pays.
"""

import math

import numpy as np

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import REAL, Record, kernel
from phasewatch.prediction.forecasting.archive import RESIDUALS, sample_at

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

_CYCLE = np.dtype(
    [
        ("period", REAL),  # 0 if there is none
        ("distances", REAL, _TURNS),  # between each turn and the present
        ("values", REAL, _TURNS),  # what each turn has for the coming sample; NaN if nothing
        ("steps", REAL, _TURNS),  # and its step to it
        ("agreed", REAL),  # the median of the latest turns' steps
        ("astray", REAL),  # how far that has lately been from the true step
        ("leap", REAL),  # that step, if the models expect nothing like it; otherwise 0
        ("record", REAL),  # how predicting leaps has paid; they are predicted unless it is negative
    ]
)
TURNS = np.dtype(
    [
        ("cycles", _CYCLE, MOST_CYCLES),
        ("covariance", REAL, (_TERMS, _TERMS)),
        ("weights", REAL, _TERMS),
        ("terms", REAL, _TERMS),
        ("gains", REAL, _TERMS),
        ("correction", REAL),  # that the terms gave for the coming sample
        ("expected", REAL),  # the models' own step to it
        ("bias", REAL),  # their recent mean error
        ("usual", REAL),  # and its recent size
        ("match", REAL),  # of the corrections with the errors, and their own power
        ("power", REAL),
    ]
)


def follow(turns: Record, periods: list[float], step: float) -> None:
    """Use these cycles from now on. One that has hardly changed keeps what it has learnt.

    A new one is taken to miss by the signal's usual `step`, until it has shown better.
    """
    cycles, waiting = turns["cycles"], list(periods)
    for cycle in cycles:
        same = next((p for p in waiting if abs(p - cycle["period"]) < 0.02 * p), 0.0)
        cycle["period"] = same
        if same:
            waiting.remove(same)
    for place, period in zip(np.flatnonzero(cycles["period"] == 0), waiting, strict=False):
        cycles[place], own = 0, slice(2 * place, 2 * place + 2)
        cycles[place]["period"], cycles[place]["values"] = period, np.nan
        cycles[place]["astray"] = step
        turns["covariance"][own] = turns["covariance"][:, own] = turns["weights"][own] = 0
    diagonal = np.einsum("ii->i", turns["covariance"])
    diagonal[diagonal == 0] = _PRIOR
    turns["terms"] = turns["correction"] = 0


@kernel
def has_cycles(turns: Record) -> bool:
    return bool(turns.cycles[0].period + turns.cycles[1].period + turns.cycles[2].period)


@kernel
def learn(turns: Record, error: float) -> None:
    """Learn from the models' error on a sound sample, with a Kalman filter on the weights."""
    turns.usual += _SIZE_RATE * (abs(error) - turns.usual)
    turns.bias += _BIAS_RATE * (error - turns.bias)
    if not turns.correction and not turns.terms[_TERMS - 1]:
        return
    turns.match += _TRUST_RATE * (turns.correction * error - turns.match)
    turns.power += _TRUST_RATE * (turns.correction**2 - turns.power)
    miss = error - turns.correction
    variance = max(2 * turns.usual**2, (miss / _OUTLIER) ** 2) + 1e-200
    for i in range(_TERMS):
        turns.gains[i] = 0.0
        for j in range(_TERMS):
            turns.gains[i] += turns.covariance[i, j] * turns.terms[j]
        variance += turns.gains[i] * turns.terms[i]
    scale = 1 / max(variance, 1e-200)
    for i in range(_TERMS):
        turns.weights[i] = clip(turns.weights[i] + turns.gains[i] * miss * scale, -2.0, 2.0)
        for j in range(_TERMS):
            left = turns.covariance[i, j] - turns.gains[i] * turns.gains[j] * scale
            turns.covariance[i, j] = clip(left + (i == j) * _DRIFT, -1.0, 1.0)


@kernel
def predict(turns: Record, archive: Record, expected: float) -> tuple[float, float]:
    """After a sample, given the step that the models expect: its correction, and a leap or 0."""
    newest = archive.count - 1
    value = sample_at(archive, newest)
    step, leap = value - sample_at(archive, newest - 1), 0.0
    for place in range(MOST_CYCLES):
        cycle = turns.cycles[place]
        turns.terms[2 * place] = turns.terms[2 * place + 1] = 0.0
        if cycle.period:
            _compare(turns, place, archive, value, step, expected)
            _judge_leap(turns, cycle, archive, step, expected)
            leap = cycle.leap if cycle.leap and cycle.record >= 0 else leap
    before = _median(value, sample_at(archive, newest - 1), sample_at(archive, newest - 2))
    turns.terms[_TERMS - 2] = turns.bias
    turns.terms[_TERMS - 1] = (
        _median(before, sample_at(archive, newest - 3), value) - value - expected
    )
    turns.expected, turns.correction, limit = expected, 0.0, _LARGEST_TERM * turns.usual
    for i in range(_TERMS):
        turns.terms[i] = 0.0 if math.isnan(turns.terms[i]) else clip(turns.terms[i], -limit, limit)
        turns.correction += turns.weights[i] * turns.terms[i]
    return turns.correction * clip(turns.match / turns.power, 0.0, 1.0), leap


@kernel
def _compare(
    turns: Record, place: int, archive: Record, value: float, step: float, expected: float
) -> None:
    """Move each turn on by a sample, and set the cycle's two terms."""
    cycle, floor = turns.cycles[place], 0.01 * turns.usual**2 + 1e-70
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
                errors += weight * archive.residuals[(archive.count - lag) % RESIDUALS]
    disagreement = max(squares / total - (steps / total) ** 2, 0.0)
    confidence = turns.usual**2 / (turns.usual**2 + disagreement)
    turns.terms[2 * place] = (steps / total - expected) * confidence
    turns.terms[2 * place + 1] = errors / total


@kernel
def _judge_leap(
    turns: Record, cycle: Record, archive: Record, step: float, expected: float
) -> None:
    """Book how the last leap came out, and see whether another is due."""
    if cycle.leap and not math.isnan(step):
        taken, left = abs(step - cycle.leap), abs(step - turns.expected)
        cycle.record = _RECORD_DECAY * cycle.record + (1.0 if taken < left else -1.0)
    first, second, third = cycle.steps[0], cycle.steps[1], cycle.steps[2]
    agreed = _median(first, second, expected if math.isnan(third) else third)
    size = abs(agreed - expected)
    astray = abs(step - cycle.agreed)
    if not math.isnan(astray):
        cycle.astray += _SIZE_RATE * (astray - cycle.astray)
    large = size > max(_LEAP * turns.usual, _CLEAR * cycle.astray) and not math.isnan(second)
    # The present must be in step with the turns, or a spike that never came would end.
    cycle.leap = (
        agreed if large and astray < size / 2 and _was_missed(cycle, archive, size) else 0.0
    )
    cycle.agreed = 0.0 if math.isnan(agreed) else agreed


@kernel
def _was_missed(cycle: Record, archive: Record, size: float) -> bool:
    """Whether the models erred by about this much in one of the last two turns, for all we know."""
    missed = cycle.period > RESIDUALS
    for turn in (1, 2):
        lag = int(turn * cycle.period + 0.5)
        if lag <= RESIDUALS:
            missed |= abs(archive.residuals[(archive.count - lag) % RESIDUALS]) > size / 2
    return bool(missed)


@kernel
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))

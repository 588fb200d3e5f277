"""A linear filter that corrects a channel's prediction from its own and its companions' past.

It reads their errors, their steps and the steps predicted for them, the latest first, and learns
the error of the channel's mix by recursive least squares. The correction is applied only as far as
it has lately been shown to help, so unrelated columns cost no accuracy.
"""

import math
import sys
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from phasewatch.forecasting.rows import FOLLOW, IMPUTE, LEARN, Step
from phasewatch.kernels import regression
from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import (
    SINGLE,
    Floats,
    Struct,
    Vector,
    array,
    entry_point,
    kernel,
    overlay,
)
from phasewatch.prediction.companions import lines
from phasewatch.prediction.companions.lines import FARTHEST, Column

TERMS = 64
_ERROR_LAGS = 2
_FORGETTING = 0.9997
_FIRST_VARIANCE, _MOST_VARIANCE = 0.1, 1e4  # of a weight
_MEMORY = 500.0  # samples, of the noise and of the nested filters' errors
_DOUBT = 0.5  # standard errors that are taken off the evidence for the correction
_TRUST_DECAY = 0.998
_GAIN_DECAY = 0.999
_PEAK_DECAY = 0.999
_LARGEST = sys.float_info.max


class Filter(Struct):
    fit: Vector = array(SINGLE, regression.fit_size(TERMS))
    proposed: float  # the last correction, standardised, and the share of it applied
    trust: float
    noise: float  # the running squared error after the whole correction
    peak: float  # a fading maximum of the channel's error, which bounds the correction
    agreement: float  # running sums of correction × error, its square, and correction²
    scatter: float
    energy: float
    before: float  # running squared errors without and with what was applied
    after: float
    next: float  # the standing prediction, in the caller's units
    age: int


class Term(Struct):
    """One input of the filter: (line[at] − lagged × line[at + 1]) × scale − offset."""

    at: int
    lagged: float
    scale: float
    offset: float


_ERRORS, _PREDICTED = lines.ERRORS.start, lines.PREDICTED.start


def terms(columns: Vector, own: int, delays: dict[int, int], inputs: int) -> Vector:
    """The inputs of the filter of column `own`, whose companions are the keys of `delays`."""
    sources = [
        _terms_of(columns[column], column, delay, column >= inputs)
        for column, delay in (*delays.items(), (own, 0))
    ]
    in_turn = (term for terms in zip(*sources, strict=True) for term in terms)
    return np.array([*islice(in_turn, TERMS - 1), (0, 0.0, 0.0, -1.0)], Term)


def _terms_of(
    column: Column, index: int, delay: int, predicted: bool
) -> Iterator[tuple[int, float, float, float]]:
    start, level, scale = (
        index * lines.STRIDE + delay,
        float(column["level"]),
        float(column["scale"]),
    )
    if predicted:
        yield start + _ERRORS, 0.0, scale, 0.0
    yield start, 1.0, scale, 0.0
    if predicted and not delay:
        yield start + _PREDICTED, 0.0, scale, 0.0
    yield start, 0.0, scale, level * scale
    for lag in count(1):
        if predicted and lag <= _ERROR_LAGS:
            yield start + _ERRORS + lag, 0.0, scale, 0.0
        yield start + lag, 1.0, scale, 0.0


@kernel
def _learn(state: Filter, error: float) -> None:
    remaining = error - state.proposed
    state.age += 1
    state.noise += (remaining**2 - state.noise) / min(state.age, _MEMORY)
    state.peak = max(_PEAK_DECAY * state.peak, abs(error))
    noise = max(state.noise, regression.LEAST_NOISE)
    regression.learn(state.fit, TERMS, TERMS, error, noise, _FORGETTING, 0.0, _MOST_VARIANCE)
    regression.forget_if_stale(state.fit, TERMS, TERMS, remaining / noise, 1 / noise)

    product = state.proposed * error / noise
    state.agreement = _TRUST_DECAY * state.agreement + product
    state.scatter = _TRUST_DECAY**2 * state.scatter + product**2
    state.energy = _TRUST_DECAY * state.energy + state.proposed**2 / noise
    state.before = _GAIN_DECAY * state.before + error**2
    state.after = _GAIN_DECAY * state.after + (error - state.trust * state.proposed) ** 2


@entry_point
def correct(
    filters: Vector,
    tables: Vector,
    columns: Vector,
    flat: Floats,
    head: int,
    rows: Floats,
    first: int,
    stop: int,
    imagined: bool,
) -> None:
    """Correct next and the residual in the engine's rows, for channels `first` to `stop`."""
    for index in range(first, stop):
        state: Filter = filters[index]
        own: Column = columns[len(columns) - len(filters) + index]
        fit, table = state.fit, tables[index]
        for i in range(len(rows)):
            step, at = overlay(rows[i, index], Step), head - i
            if state.trust and step.action == LEARN:
                step.residual -= state.trust * state.proposed / own.scale * step.unit
            if fit[regression.FACTOR * TERMS] != 1:
                fit[:] = 0.0  # it is new, or its numbers have overflowed
                regression.begin(fit, TERMS, _FIRST_VARIANCE)
            elif step.action == LEARN and own.scale:
                _learn(state, clip(own.lines[_ERRORS + at] * own.scale, -FARTHEST, FARTHEST))
            state.proposed = state.trust = 0.0
            for j in range(TERMS):
                term, place = table[j], np.uint64(table[j].at + at)
                value = flat[place] - term.lagged * flat[place + np.uint64(1)]
                fit[j] = clip(value * term.scale - term.offset, -FARTHEST, FARTHEST)
            regression.project(fit, TERMS, TERMS)
            proposed = regression.blend(fit, TERMS, TERMS, _MEMORY)
            if not math.isfinite(proposed):
                fit[regression.FACTOR * TERMS] = 0.0
            elif own.scale and (step.action <= FOLLOW or (imagined and step.action == IMPUTE)):
                state.proposed = clip(proposed, -state.peak, state.peak)
                proven = state.agreement - _DOUBT * math.sqrt(state.scatter)
                state.trust = clip(proven / state.energy, 0.0, 1.0)
                step.next = clip(
                    step.next + state.trust * state.proposed / own.scale, -_LARGEST, _LARGEST
                )
            state.next = step.next

"""The pass over the one-step models' rows that adds cycles, intervals and the surprise score.

It does little for each sample. When heavier work is due it stops and says which, so that work is
done at the same samples however they are cut into calls.
"""

import math
import sys

import numpy as np
from numpy.typing import NDArray

from phasewatch.forecasting import archive, gaps, seasonal, uncertainty
from phasewatch.forecasting.rows import IMPUTE, LEARN, NOT_DUE, WAIT, Answer, Step
from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import (
    REAL,
    Counts,
    Floats,
    Struct,
    array,
    entry_point,
    kernel,
    overlay,
)

DONE, RESTART, REVIEW, FIT = range(4)

_LARGEST = sys.float_info.max
_RANGE = 1e60  # of samples in working units


class Channel(Struct):
    unit: float  # the models'; what follows is in the caller's units times this
    signed: int  # whether a sample has ever been negative
    row: Floats = array(REAL, 3)  # the standing prediction and its bounds, in the caller's units
    plain: float  # the models' own
    repeated: int  # whether it only repeats the last sample
    gap: int  # missing samples since the last
    review: int  # the place at which cycles are next sought
    uncertainty: uncertainty.Uncertainty
    seasonal: seasonal.Seasonal
    bridge: gaps.Bridge
    archive: archive.Archive


@kernel
def _working(state: Channel, value: float) -> float:
    return clip(value * state.unit, -_RANGE, _RANGE)


@kernel
def _score(
    state: Channel, coverage: float, value: float, residual: float, action: int, jumped: bool
) -> float:
    """Score a sample, and learn from it how wide the intervals must be."""
    errors = state.uncertainty
    unseen = jumped and action != WAIT  # the prediction of this sample was in no row
    error = abs(residual if unseen else value - _working(state, state.row[0]))
    if action != WAIT:
        if not state.gap:
            uncertainty.calibrate(errors, error, coverage)
        if state.repeated:  # the end of a glitch is no second surprise
            error = min(error, abs(residual))
    # A stuck value is not ranked, or every error after it would look rare.
    score = 0.0 if action == WAIT and error == 0 else uncertainty.surprise(errors, error)
    if action != IMPUTE:
        uncertainty.track(errors, error / math.sqrt(1 + state.gap))
    return score


@kernel
def _take_sample(state: Channel, coverage: float, sample: float, jumped: bool, row: Floats) -> None:
    step, answer = overlay(row, Step), overlay(row, Answer)
    own = step.next
    value, plain = _working(state, sample), _working(state, own)
    residual, action = clip(step.residual, -_RANGE, _RANGE), int(step.action)
    answer.score = _score(state, coverage, value, residual, action, jumped)
    sound = not state.gap and state.archive.count > 0
    error = value - state.plain if sound else 0.0
    if state.archive.count != 1 or value != state.archive.anchor:  # the past begins with a change
        archive.push(state.archive, value, error)
    state.gap, state.plain, state.repeated = 0, plain, own == sample
    state.signed |= sample < 0
    following = plain
    if seasonal.has_cycles(state.seasonal):
        if sound and action == LEARN:
            seasonal.learn(state.seasonal, error)
        correction, leap = seasonal.predict(state.seasonal, state.archive, plain - value)
        if leap or not state.repeated:
            following, state.repeated = value + leap if leap else plain + correction, False
    floor = 1e-15 * abs(following) + 1e-60  # rounding error
    width = uncertainty.half_width(state.uncertainty, abs(following - value), floor)
    _publish(state, own if following == plain else following / state.unit, width, width, answer)


@kernel
def _take_missing(state: Channel, row: Floats) -> None:
    _miss(state, 1)
    following, answer = overlay(row, Step).next, overlay(row, Answer)
    below = uncertainty.gap_width(state.uncertainty, state.gap)
    above = below
    if state.bridge.fitted and not math.isnan(below):
        origin = state.archive.count - 1 - state.gap
        if state.bridge.origin != origin and not gaps.begin(state.bridge, state.archive, origin):
            state.bridge.activity = math.nan  # leaves this gap to the models, which screen glitches
        horizon, plain = state.gap + 1, _working(state, following)
        value, lower, upper = gaps.estimate(state.bridge, state.archive, horizon, plain)
        if math.isfinite(upper - lower):
            following, below, above = value / state.unit, value - lower, upper - value
            uncertainty.expect(state.uncertainty, (upper - lower) / 2)
    state.repeated = False
    _publish(state, following, below, above, answer)
    answer.score = math.nan


@kernel
def _repeat(state: Channel, answer: Answer) -> None:
    answer.next, answer.lower, answer.upper = state.row[0], state.row[1], state.row[2]
    answer.score = math.nan
    if not state.archive.count:
        answer.lower = answer.upper = math.nan


@kernel
def _miss(state: Channel, rows: int) -> None:
    if state.archive.count:
        archive.skip(state.archive, rows)
        state.gap += rows


@kernel
def _publish(state: Channel, following: float, below: float, above: float, row: Answer) -> None:
    """Write a prediction in the caller's units, and bounds at these working distances from it."""
    least = -_LARGEST if state.signed else 0.0
    row.next = state.row[0] = clip(following, least, _LARGEST)
    row.lower = row.upper = math.nan
    if not math.isnan(below):
        row.lower = clip(row.next - below / state.unit, least, _LARGEST)
        row.upper = clip(row.next + above / state.unit, least, _LARGEST)
    state.row[1], state.row[2] = row.lower, row.upper


@kernel
def _need(state: Channel, sample: float, unit: float) -> int:
    """The work that must be done before this sample."""
    if unit != state.unit:
        return RESTART
    if state.gap or not state.archive.count:
        return DONE
    if state.archive.count >= state.review:
        return REVIEW
    return FIT if math.isnan(sample) and state.archive.count >= state.bridge.due else DONE


@entry_point
def run(
    states: NDArray[np.void],
    coverage: float,
    values: Floats,
    skipped: Counts,
    rows: Floats,
    start: int,
) -> tuple[int, int]:
    """Put an `Answer` in the place of each `Step`.

    Samples are counted channel after channel. Returns the work that is due before one, and its
    number, which is where to `start` again.
    """
    count = max(len(values), 1)
    for channel in range(start // count, len(states)):
        state = states[channel]
        for i in range(max(start - channel * count, 0), len(values)):
            sample, row = values[i, channel], rows[i, channel]
            need = _need(state, sample, overlay(row, Step).unit)
            if need != DONE:
                return need, channel * count + i
            jump = skipped[i] if skipped.size else 0
            if jump:
                _miss(state, jump)
                uncertainty.gap_width(state.uncertainty, state.gap)
            if sample == NOT_DUE:
                _repeat(state, overlay(row, Answer))
            elif math.isnan(sample):
                _take_missing(state, row)
            else:
                _take_sample(state, coverage, sample, jump > 0, row)
    return DONE, 0


@entry_point
def reschedule(state: Channel, rows: int) -> None:
    """Move the place of the next sample by so many rows, either way."""
    if rows > 0:
        _miss(state, rows)
    elif -rows < min(state.archive.count, archive.RESIDUALS):
        archive.rewind(state.archive, -rows)
        state.gap, state.bridge.origin = max(state.gap + rows, 0), -1

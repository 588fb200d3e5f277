"""The pass over the one-step models' rows that adds cycles, intervals and the surprise score.

It does little for each sample. When heavier work is due it stops and says which, so that work is
done at the same samples however they are cut into calls.
"""

import math
import sys

import numpy as np
from numpy.typing import NDArray

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import COUNT, REAL, Record, entry_point, kernel
from phasewatch.prediction import gate, uncertainty
from phasewatch.prediction.forecasting import archive, bridge, turns
from phasewatch.signals.samples import Counts, Floats

DONE, RESTART, REVIEW, FIT = range(4)

_LARGEST = sys.float_info.max
_RANGE = 1e60  # of samples in working units

CHANNEL = np.dtype(
    [
        ("unit", REAL),  # the models'; what follows is in the caller's units times this
        ("signed", COUNT),  # whether a sample has ever been negative
        ("row", REAL, 3),  # the standing prediction and its bounds, in the caller's units
        ("plain", REAL),  # the models' own
        ("repeated", COUNT),  # whether it only repeats the last sample
        ("gap", COUNT),  # missing samples since the last
        ("review", COUNT),  # the place at which cycles are next sought
        ("uncertainty", uncertainty.UNCERTAINTY),
        ("turns", turns.TURNS),
        ("bridge", bridge.BRIDGE),
        ("archive", archive.ARCHIVE),
    ]
)


@kernel
def _working(state: Record, value: float) -> float:
    return clip(value * state.unit, -_RANGE, _RANGE)


@kernel
def _score(
    state: Record, coverage: float, value: float, residual: float, verdict: int, jumped: bool
) -> float:
    """Score a sample, and learn from it how wide the intervals must be."""
    errors = state.uncertainty
    unseen = jumped and verdict != gate.WAIT  # the prediction of this sample was in no row
    error = abs(residual if unseen else value - _working(state, state.row[0]))
    if verdict != gate.WAIT:
        if not state.gap:
            uncertainty.calibrate(errors, error, coverage)
        if state.repeated:  # the end of a glitch is no second surprise
            error = min(error, abs(residual))
    # A stuck value is not ranked, or every error after it would look rare.
    score = 0.0 if verdict == gate.WAIT and error == 0 else uncertainty.surprise(errors, error)
    if verdict != gate.IMPUTE:
        uncertainty.track(errors, error / math.sqrt(1 + state.gap))
    return score


@kernel
def _take_sample(state: Record, coverage: float, sample: float, jumped: bool, row: Floats) -> None:
    value, plain = _working(state, sample), _working(state, row[0])
    residual, verdict = clip(row[1], -_RANGE, _RANGE), int(row[2])
    row[3] = _score(state, coverage, value, residual, verdict, jumped)
    sound = not state.gap and state.archive.count > 0
    error = value - state.plain if sound else 0.0
    if state.archive.count != 1 or value != state.archive.anchor:  # the past begins with a change
        archive.push(state.archive, value, error)
    state.gap, state.plain, state.repeated = 0, plain, row[0] == sample
    state.signed |= sample < 0
    following = plain
    if turns.has_cycles(state.turns):
        if sound and verdict == gate.LEARN:
            turns.learn(state.turns, error)
        correction, leap = turns.predict(state.turns, state.archive, plain - value)
        if leap or not state.repeated:
            following, state.repeated = value + leap if leap else plain + correction, False
    floor = 1e-15 * abs(following) + 1e-60  # rounding error
    width = uncertainty.half_width(state.uncertainty, abs(following - value), floor)
    _publish(state, row[0] if following == plain else following / state.unit, width, width, row)


@kernel
def _take_missing(state: Record, row: Floats) -> None:
    _miss(state, 1)
    following, below = row[0], uncertainty.gap_width(state.uncertainty, state.gap)
    above = below
    if state.bridge.fitted and not math.isnan(below):
        origin = state.archive.count - 1 - state.gap
        if state.bridge.origin != origin and not bridge.begin(state.bridge, state.archive, origin):
            state.bridge.activity = math.nan  # leaves this gap to the models, which screen glitches
        horizon, plain = state.gap + 1, _working(state, following)
        value, lower, upper = bridge.estimate(state.bridge, state.archive, horizon, plain)
        if math.isfinite(upper - lower):
            following, below, above = value / state.unit, value - lower, upper - value
            uncertainty.expect(state.uncertainty, (upper - lower) / 2)
    state.repeated = False
    _publish(state, following, below, above, row)
    row[3] = math.nan


@kernel
def _miss(state: Record, rows: int) -> None:
    if state.archive.count:
        archive.skip(state.archive, rows)
        state.gap += rows


@kernel
def _publish(state: Record, following: float, below: float, above: float, row: Floats) -> None:
    """Write a prediction in the caller's units, and bounds at these working distances from it."""
    least = -_LARGEST if state.signed else 0.0
    row[0] = state.row[0] = clip(following, least, _LARGEST)
    row[1] = row[2] = math.nan
    if not math.isnan(below):
        row[1] = clip(row[0] - below / state.unit, least, _LARGEST)
        row[2] = clip(row[0] + above / state.unit, least, _LARGEST)
    state.row[1], state.row[2] = row[1], row[2]


@kernel
def _need(state: Record, sample: float, unit: float) -> int:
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
    """Turn rows of next, residual, verdict and unit into next, lower, upper and score.

    Samples are counted channel after channel. Returns the work that is due before one, and its
    number, which is where to `start` again.
    """
    count = max(len(values), 1)
    for channel in range(start // count, len(states)):
        state = states[channel]
        for i in range(max(start - channel * count, 0), len(values)):
            sample, row = values[i, channel], rows[i, channel]
            need = _need(state, sample, row[3])
            if need != DONE:
                return need, channel * count + i
            jump = skipped[i] if skipped.size else 0
            if jump:
                _miss(state, jump)
                uncertainty.gap_width(state.uncertainty, state.gap)
            if math.isnan(sample):
                _take_missing(state, row)
            else:
                _take_sample(state, coverage, sample, jump > 0, row)
    return DONE, 0

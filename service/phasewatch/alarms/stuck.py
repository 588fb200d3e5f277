"""A channel has held one value for longer than is usual for it."""

import numpy as np

from phasewatch.alarms.measures import runs
from phasewatch.alarms.measures.contract import STUCK, Detector, Evidence
from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel
from phasewatch.signals.samples import Floats

LEAST_ROWS = 32
FIRST_DAY = 1440  # rows, at one a minute
_CHANCE_REPEATS = 4  # beyond the usual run, which the other detectors still see

_RECORD = np.dtype(
    [
        ("runs", runs.RUNS),
        ("value", REAL),
        ("lowest", REAL),
        ("highest", REAL),
        ("largest_step", REAL),
        ("grace", COUNT),  # rows for which the present run may be a first night
    ]
)


@kernel
def _step(state: Record, channels: Record, own: int, cues: Floats) -> None:
    context, repeats = channels[own].context, state.runs
    if not context.watched:
        return
    if repeats.length == 0:
        state.value = state.lowest = state.highest = context.value
    if context.value != state.value:
        runs.restart(repeats, context, state.value)
        _note_change(state, context)
    repeats.length += 1
    if repeats.length > state.grace:
        runs.judge(repeats, context, state.value, LEAST_ROWS, STUCK)
        unusual = repeats.length > runs.usual_length(repeats, state.value) + _CHANCE_REPEATS
        context.watched = not (unusual and repeats.ended >= runs.LEAST_RUNS)


@kernel
def _note_change(state: Record, context: Record) -> None:
    """A young channel that glides to the edge of its range may only have met its first night."""
    value, step = context.value, abs(context.value - state.value)
    glided = step <= state.largest_step and not state.lowest < value < state.highest
    state.grace = 2 * context.seen if glided and context.seen < FIRST_DAY else 0
    state.lowest, state.highest = min(state.lowest, value), max(state.highest, value)
    state.value, state.largest_step = value, max(state.largest_step, step)


def _froze(seen: Evidence) -> str:
    return f"{seen.name} froze at {seen.state['value']:,.6g}"


DETECTOR = Detector("stuck", 1, _RECORD, _step, lasting=_froze, stays="there")

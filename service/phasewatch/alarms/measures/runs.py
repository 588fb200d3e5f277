"""Runs of rows in which a channel does nothing, and how long a run is usual for it."""

import numpy as np

from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel

MEMORY = 2**21  # rows; a run is remembered for between one and two of these
LEAST_RUNS = 8  # ended, of any length, before one can be too long
_FEW_RUNS = 32  # the longest of fewer says little, so the allowance is wider
_RECURRENCE = 8  # times its own length, within which a rest that comes again is a routine

RUNS = np.dtype(
    [
        ("length", COUNT),  # of the present run
        ("onset", COUNT),
        ("onset_time", REAL),
        ("overdue", COUNT),
        ("ended", COUNT),
        ("longest", COUNT, 2),  # among the usual runs of this period of memory and the last
        ("period", COUNT),
        ("odd", COUNT),  # the length of the last run that was too long
        ("odd_value", REAL),
        ("odd_row", COUNT),
    ]
)


@kernel
def usual_length(runs: Record, value: float) -> int:
    """One outage does not make the next one usual, unless it soon returns at the same value."""
    routine = value == runs.odd_value and runs.onset - runs.odd_row < _RECURRENCE * runs.odd
    return int(max(runs.longest[0], runs.longest[1], runs.odd if routine else 0))


@kernel
def judge(runs: Record, context: Record, value: float, least: int, kind: int) -> None:
    """Report an outage of this kind if the present run is over twice as long as the usual."""
    if runs.ended >= LEAST_RUNS and runs.length >= least and not runs.overdue:
        runs.overdue = runs.length > (2 + _FEW_RUNS / runs.ended) * usual_length(runs, value)
    if runs.overdue:
        context.outage = kind
        context.outage_onset, context.outage_time = runs.onset, runs.onset_time


@kernel
def restart(runs: Record, context: Record, value: float) -> None:
    """Learn from the run that has ended at `value`, and start an empty one at this row."""
    if context.row // MEMORY != runs.period:
        runs.period = context.row // MEMORY
        runs.longest[0], runs.longest[1] = 0, runs.longest[0]
    usual = runs.length
    if runs.overdue:
        # Two outages are bad luck, but the third of a length is that channel's way.
        usual = min(runs.length, runs.odd)
        runs.odd, runs.odd_value, runs.odd_row = runs.length, value, context.row
    runs.longest[0] = max(runs.longest[0], usual)
    runs.ended += 1
    runs.length, runs.overdue = 0, 0
    runs.onset, runs.onset_time = context.row, context.time

"""Runs of rows in which a channel has no sample or holds one value, and how long one may be."""

import math

from phasewatch.kernels.compiling import Struct, kernel

LEAST_MISSING, LEAST_STUCK = 16, 32  # rows
LEAST_RUNS = 8  # that have ended, of any length, before one can be too long
_FEW_RUNS = 32  # the longest of fewer says little, so the allowance is wider
_CHANCE_REPEATS = 4  # beyond the longest run, which the gauges still see
_FIRST_DAY = 1440  # rows, at one a minute
_LINE, _STRAIGHT, _ROUNDING = 8, 0.05, 2.5e-7  # samples; shares of a step, and of a sample
_ON_CHANGE = 16  # times the allowance, for a channel that is silent while nothing happens


class Runs(Struct):
    length: int  # of the present run
    onset: int
    onset_time: float
    ended: int
    longest: float  # of the normal ones
    total: float
    squares: float
    allowed: float  # the length that scores 1, or 0 while that is not known


class Outages(Struct):
    gaps: Runs
    repeats: Runs
    on_change: int
    value: float  # that which repeats
    lowest: float
    highest: float
    largest_step: float
    finest: float  # the smallest step
    slope: float  # of the straight line that the latest samples lie on
    straight: int  # their number
    grace: int  # rows for which the present run may be a first night


@kernel
def score(runs: Runs) -> float:
    return runs.length / runs.allowed if runs.allowed else 0.0


@kernel
def informative(outages: Outages) -> bool:
    """Whether the latest sample is neither held nor on a line with the ones before."""
    return outages.repeats.length == 1 and outages.straight == 0


@kernel
def _learn(runs: Runs, length: float) -> None:
    runs.longest = max(runs.longest, length)
    runs.total += length
    runs.squares += float(length) ** 2


@kernel
def _restart(runs: Runs, least: int, patience: int, normal: bool) -> None:
    """Learn from the run that has ended, unless it was too long."""
    if normal or score(runs) < 1:
        _learn(runs, runs.length)
    runs.ended += 1
    runs.length = 0
    if runs.ended >= LEAST_RUNS:
        # Runs of one length have a sharp limit. Scattered ones need a wider allowance.
        scatter = runs.longest * runs.total / runs.squares if runs.squares else 0.0
        factor = min(max(scatter, 2.0), 8.0) + _FEW_RUNS / runs.ended
        runs.allowed = patience * max(least, factor * runs.longest)


@kernel
def note_gap(outages: Outages, present: bool, skipped: int, row: int, time: float) -> None:
    """Count a row, and those that a jump left out. `time` is that at which a new gap begins."""
    gaps = outages.gaps
    if gaps.length == 0:
        gaps.onset, gaps.onset_time = row, time
    if gaps.ended:  # the wait for a first sample is no gap
        gaps.length += skipped + (not present)


@kernel
def end_gap(outages: Outages, normal: bool) -> None:
    _restart(outages.gaps, LEAST_MISSING, _ON_CHANGE if outages.on_change else 1, normal)


@kernel
def note_sample(outages: Outages, value: float, row: int, time: float, normal: int) -> bool:
    """Count a sample, whose repeats may be known to be `normal`. Returns whether it is frozen."""
    repeats = outages.repeats
    if repeats.ended == 0:
        outages.lowest = outages.highest = outages.value = value
    step = value - outages.value
    slack = max(_STRAIGHT * abs(outages.slope), _ROUNDING * abs(value), outages.finest)
    if abs(step - outages.slope) <= 1.01 * slack and step * outages.slope > 0:
        outages.straight += 1
    elif step:
        # A historian draws lines between the points that it stores, and some of them are level.
        if outages.straight >= _LINE:
            _learn(repeats, outages.straight)
        outages.slope, outages.straight = step, 0
        outages.finest = min(outages.finest or math.inf, abs(step))
    if step or repeats.ended == 0:
        was_stuck = score(repeats) >= 1  # then the steps into it and out of it were no glide
        repeats.ended -= outages.straight > 0  # a whole line is one run
        _restart(repeats, LEAST_STUCK, _ON_CHANGE if outages.on_change else 1, False)
        # A young channel that glides to the edge of its range may only have met its first night.
        step = abs(step)
        glided = step <= outages.largest_step and not outages.lowest < value < outages.highest
        outages.grace = 2 * outages.gaps.ended if glided and outages.gaps.ended < _FIRST_DAY else 0
        if repeats.allowed:
            repeats.allowed = max(repeats.allowed, outages.grace)
        outages.lowest, outages.highest = min(outages.lowest, value), max(outages.highest, value)
        outages.value = value
        outages.largest_step = 0.0 if was_stuck else max(outages.largest_step, step)
    if repeats.length == 0 or (normal and score(repeats) < 1):
        repeats.length, repeats.onset, repeats.onset_time = 0, row, time
    repeats.length += 1
    usual = max(repeats.longest + _CHANCE_REPEATS, outages.grace)
    return repeats.length > (usual if repeats.allowed else math.inf)

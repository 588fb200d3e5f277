"""Every column's recent past, where all channels can read it.

A column has three delay lines, newest first: its values, its errors, and the steps that were
predicted for it. They move once a page, so the rows of a page can be written first, and then read
by each channel in turn or on any thread. Inputs come first, so that new channels move no column.
"""

import math

import numpy as np

from phasewatch.forecasting.rows import IMPUTE, LEARN, Step
from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import (
    COUNT,
    REAL,
    Counts,
    Floats,
    Struct,
    Vector,
    array,
    entry_point,
    kernel,
    overlay,
)

MOST_DRIVERS = 2
REACH = 2048 + 32  # rows of a driver's past that may be read
FARTHEST = 30.0  # deviations at which another column is clipped, since it may have glitches


class Drivers(Struct):
    """The one or two other columns that a channel's nonlinear members read."""

    count: int
    key: int  # differs when the columns or their delays do
    head: int  # where the present row lies in every line
    starts: Counts = array(COUNT, MOST_DRIVERS)  # of each one's line, with its delay added
    levels: Floats = array(REAL, MOST_DRIVERS)
    scales: Floats = array(REAL, MOST_DRIVERS)


@kernel
def drive(drivers: Drivers, lines: Floats, driver: int, lag: int) -> float:
    """A driver's value `lag` rows ago, standardised."""
    value = lines[drivers.starts[driver] + drivers.head + lag]
    return clip((value - drivers.levels[driver]) * drivers.scales[driver], -FARTHEST, FARTHEST)


PAGE = 256
LAGS = 32  # the longest dead time that is found
VALUES = slice(0, PAGE + REACH + LAGS)
ERRORS = slice(VALUES.stop, VALUES.stop + 2 * PAGE)
PREDICTED = slice(ERRORS.stop, ERRORS.stop + PAGE)


class Column(Struct):
    lines: Floats = array(REAL, PREDICTED.stop)
    level: float  # with the scale, what standardises it; they move only when far off
    scale: float
    span: float  # a fading maximum of its range
    seen: int  # whether it has had a value


STRIDE = Column.dtype.itemsize // 8

_VALUES_END, _ERRORS, _PREDICTED = VALUES.stop, ERRORS.start, PREDICTED.start
_LARGEST = 1e307
_GLITCHES = 2  # extremes at either end that a range leaves out
_SPAN_DECAY = 0.9
_DEVIATIONS = 4.0  # in a range
_WIDER, _NARROWER = 3.0, 16.0  # how far a range may change before the scale follows


@entry_point
def enter_values(columns: Vector, head: int, values: Floats, inputs: int) -> None:
    """Write rows of channels and then inputs. With no value, it repeats the one before."""
    width = len(columns)
    for index in range(width):
        column = columns[(index + inputs) % width]
        line = column.lines
        for i in range(len(values)):
            value = values[i, index]
            if not math.isfinite(value):
                value = line[head - i + 1]
            elif not column.seen:
                column.seen = 1
                line[head - i : _VALUES_END] = clip(value, -_LARGEST, _LARGEST)
            line[head - i] = clip(value, -_LARGEST, _LARGEST)


@entry_point
def enter_errors(columns: Vector, head: int, rows: Floats, imagined: bool) -> None:
    """Write the channels' errors and predicted steps, from the engine's rows."""
    inputs = len(columns) - rows.shape[1]
    for index in range(rows.shape[1]):
        line = columns[inputs + index].lines
        for i in range(len(rows)):
            step, at = overlay(rows[i, index], Step), head - i
            sound = step.action == LEARN or (imagined and step.action == IMPUTE)
            error = step.residual / step.unit if sound else 0.0
            line[_ERRORS + at] = clip(error, -_LARGEST, _LARGEST)
            line[_PREDICTED + at] = clip(step.next - line[at], -_LARGEST, _LARGEST)


def turn_page(columns: Vector) -> None:
    """Make room for the next page."""
    for part in (VALUES, ERRORS):
        line = columns["lines"][:, part]
        line[:, PAGE:] = line[:, :-PAGE].copy()


def standardise(columns: Vector, values: Floats) -> Vector:
    """Follow the range of each column's latest values, and say whose level and scale have moved."""
    ordered = np.sort(values, axis=1)
    low, high = ordered[:, _GLITCHES], ordered[:, -1 - _GLITCHES]
    spans = np.where(high > low, np.maximum(high - low, _SPAN_DECAY * columns["span"]), 0.0)
    middle, scales = (low + high) / 2, columns["scale"]
    with np.errstate(over="ignore"):
        ratio = spans * scales / _DEVIATIONS
        off = np.abs(middle - columns["level"]) > _WIDER * spans
    moved: Vector = (spans > 1 / _LARGEST) & ((ratio > _WIDER) | (ratio < 1 / _NARROWER) | off)
    columns["span"][spans > 0] = spans[spans > 0]
    columns["level"][moved], columns["scale"][moved] = middle[moved], _DEVIATIONS / spans[moved]
    return moved

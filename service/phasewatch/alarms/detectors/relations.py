"""What each channel should be, given the inputs and the other channels in the same row.

It is an additive model: a broken line for each column, fitted by least squares to a sample of the
normal rows. One inverse of the terms' covariance gives every channel's fit at once. A residual is
counted in the spread that is usual at that fitted value.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasewatch.kernels.arithmetic import clip, uniform
from phasewatch.kernels.compiling import REAL, SINGLE, Floats, Struct, Vector, array, kernel

ROWS = 512  # in the sample
TERMS = 256  # of all columns together, at most
PIECES = 6  # of one column's line, at most
BINS = 8
_BENT_TERMS = 96  # beyond which lines are straight
_FIRST_FIT, _LONGEST_WAIT = 32, 4096  # rows
_ROWS_A_TERM = 2.5  # at least
_RIDGE = 1e-4
_RELATED, _DRIVEN = 0.3, 0.5  # shares of a channel's variance: that all columns explain; the inputs
_FOLLOWED = 2  # rows
_ENOUGH = 4.0  # times the variance of the residuals
_FAR = 2.5  # spreads
_BEYOND = 0.25  # of its range: how far a column is followed out of it
_MOVE, _JUMP = 0.1, 0.5  # of an input's range
_ACQUAINTANCE = 64  # rows that unfamiliar inputs are given to become familiar
SETTLING = 32  # rows that a channel may take to follow its inputs


class Column(Struct):
    value: float  # the latest sample
    anchor: float  # that when an input last moved
    low: float
    high: float
    scale: float
    knots: Floats = array(REAL, PIECES)  # the first is the low end of its reach
    related: int
    driven: int
    alone: int  # whether it is fitted to the inputs alone
    followed: int  # rows on end in which it was as expected, since an input jumped
    offset: float
    expected: float
    edges: Floats = array(REAL, BINS)
    spreads: Floats = array(REAL, BINS)
    weights: Vector = array(SINGLE, TERMS)
    sample: Floats = array(REAL, ROWS)


class Relations(Struct):
    pieces: int  # 0 before the first fit
    offered: int  # normal rows so far
    due: int  # the count of them at which to fit again
    unfamiliar: int  # rows left in which the inputs are new
    moved: int  # whether an input has just moved
    settling: int  # rows left since one jumped
    jumps: int
    terms: Floats = array(REAL, TERMS)


@kernel
def arrive(relations: Relations, columns: Sequence[Column], channels: int, row: Floats) -> None:
    """Take a row, in which a missing sample is held from before."""
    relations.moved, relations.settling = 0, max(relations.settling - 1, 0)
    pieces = min(relations.pieces, PIECES, TERMS // len(columns))
    for number in range(len(columns)):
        column = columns[number]
        value = row[number] if abs(row[number]) < 1e150 else column.value
        width = column.high - column.low
        if number >= channels and pieces:
            new = not column.low - _MOVE * width <= value <= column.high + _MOVE * width
            if new and not relations.unfamiliar:
                relations.unfamiliar = _ACQUAINTANCE
            if abs(value - column.anchor) > _MOVE * width:
                relations.moved, column.anchor = 1, value
            if abs(value - column.value) > _JUMP * width:
                relations.jumps += 1
                for own in range(channels):
                    columns[own].followed = 0
                relations.settling = min(SETTLING, relations.offered // (4 * relations.jumps))
        column.value = value
        reached = clip(value, column.knots[0], column.high + _BEYOND * width)
        for piece in range(pieces):
            relations.terms[number * pieces + piece] = (
                max(reached - column.knots[piece], 0.0) * column.scale
            )


@kernel
def residual(relations: Relations, column: Column, columns: int) -> float:
    """In spreads. NaN if nothing is expected of this channel just now."""
    if not column.related or relations.unfamiliar:
        return math.nan
    fitted = column.offset
    for term in range(min(relations.pieces * columns, TERMS)):
        fitted += column.weights[term] * relations.terms[term]
    place = 0
    for edge in range(1, BINS):
        place += fitted > column.edges[edge]
    column.expected = column.low + fitted / column.scale
    spreads = (column.value - column.expected) * column.scale / column.spreads[place]
    if column.driven and relations.settling and column.followed < _FOLLOWED:
        column.followed = column.followed + 1 if abs(spreads) < 2 * _FAR else 0
        return math.nan
    return clip(spreads, -1e15, 1e15)


@kernel
def defiance(column: Column, residual: float) -> float:
    """The residual's sign if it is far out. A long fault in the memory cannot dull this."""
    if not column.driven or math.isnan(residual):
        return math.nan
    return math.copysign(clip(abs(residual) / _FAR - 1, 0.0, 1.0), residual)


@kernel
def rests(relations: Relations, column: Column) -> bool:
    """Whether the inputs explain that a channel stays at one end of its range."""
    near = _MOVE * (column.high - column.low)
    at_end = not column.low + near < column.value < column.high - near
    following = relations.settling > 0 and column.followed < _FOLLOWED
    expected = following or abs(column.value - column.expected) < near / 2
    return bool(relations.unfamiliar or (column.driven and at_end and expected))


@kernel
def offer(relations: Relations, columns: Sequence[Column], normal: bool) -> None:
    """Keep the row by chance (Vitter's reservoir), or surely if it shows what new inputs bring."""
    forced = relations.unfamiliar > 0
    if relations.unfamiliar:
        relations.unfamiliar -= 1
        relations.due = relations.offered + relations.unfamiliar
    if not normal:
        return
    place = relations.offered
    if place >= ROWS:
        place = int(uniform(place) * (ROWS if forced else place + 1))
    relations.offered += 1
    if 0 <= place < ROWS:
        for number in range(len(columns)):
            columns[number].sample[place] = columns[number].value


def fit(relations: Any, columns: NDArray[Any], channels: int) -> None:
    """Fit every channel to the sample, and say when to do so again."""
    offered, width = int(relations["offered"]), len(columns)
    rows = min(offered, ROWS)
    relations["due"] = offered + min(max(offered // 4, _FIRST_FIT), _LONGEST_WAIT)
    if rows < max(_FIRST_FIT, min(_ROWS_A_TERM * width, ROWS)):
        return
    pieces = max(1, min(PIECES, _BENT_TERMS // width, rows // (16 * width)))
    ranked = np.sort(columns["sample"][:, :rows])
    # A glitch from before anything was judged must not bend the fit.
    inner = ranked[:, 1], ranked[:, -2]
    low = np.maximum(ranked[:, 0], 2 * inner[0] - inner[1])
    high = np.minimum(ranked[:, -1], 2 * inner[1] - inner[0])
    scale = np.divide(1, high - low, out=np.zeros(width), where=high - low > 1e-300)
    knots = ranked[:, np.arange(pieces) * rows // pieces]
    knots[:, 0] = low - _BEYOND * (high - low)
    sample = np.clip(columns["sample"][:, :rows].T, low, high)
    terms = (np.maximum(sample[:, :, None] - knots, 0) * scale[:, None]).reshape(rows, -1)
    kept = np.ones(rows, bool)
    if width > channels:  # a fault that inputs reveal may be among the rows, so the wildest go
        errors = np.abs(_regress(terms, channels, pieces)[1])
        wildness = (errors / (errors.mean(axis=0) + 1e-3)).max(axis=1)
        kept = wildness <= max(3, np.quantile(wildness, 0.75))
    terms, rows = terms[kept], int(kept.sum())
    weights, residuals, driven, alone = _regress(terms, channels, pieces)
    means, own = terms.mean(axis=0), np.arange(channels)
    fitted, variance = (terms - means) @ weights.T, terms[:, own * pieces].var(axis=0)
    errors = np.abs(residuals) * rows / max(rows - (width - 1) * pieces, 1)  # as on new rows

    relations["pieces"] = pieces
    columns["low"], columns["high"], columns["scale"] = low, high, scale
    columns["knots"][:, :pieces] = knots
    watched, centres = columns[:channels], means[own * pieces] - _BEYOND
    watched["related"] = (errors**2).mean(axis=0) < (1 - _RELATED) * variance
    watched["driven"] = watched["related"] & driven
    watched["alone"] = watched["driven"] & alone
    watched["weights"][:, : width * pieces] = weights
    watched["offset"] = centres - weights @ means
    order, starts = np.argsort(fitted, axis=0, kind="stable"), np.arange(BINS) * rows // BINS
    middles = np.array([p.mean(axis=0) for p in np.split(np.sort(fitted, axis=0), starts[1:])])
    watched["edges"][:, 1:] = ((middles[1:] + middles[:-1]) / 2 + centres).T
    bins = np.split(np.take_along_axis(errors, order, 0), starts[1:])
    spreads = np.array([np.sort(part, axis=0)[len(part) * 2 // 3] for part in bins])
    watched["spreads"] = (spreads + spreads.mean(axis=0) / 4 + errors.mean(axis=0) / 8 + 1e-3).T


def _regress(terms: Floats, channels: int, pieces: int) -> tuple[Floats, Floats, Any, Any]:
    """Each channel's weights and residuals, whether inputs explain most of it, and need no help."""
    terms, own, first = terms - terms.mean(axis=0), np.arange(channels), channels * pieces
    covariance = terms.T @ terms / len(terms)
    covariance += np.diag(_RIDGE * covariance.diagonal() + 1e-12)
    # The rows of the inverse that belong to a column give its regression on all the others.
    inverse = np.linalg.inv(covariance)[:first].reshape(channels, pieces, -1, pieces)
    weights = -np.linalg.solve(inverse[own, :, own], inverse.reshape(channels, pieces, -1))[:, 0]
    weights.reshape(channels, -1, pieces)[own, own] = 0
    alone = np.zeros_like(weights)
    alone[:, first:] = np.linalg.solve(
        covariance[first:, first:], covariance[first:, own * pieces]
    ).T
    targets, by_inputs = terms[:, own * pieces], terms @ alone.T
    # Where the inputs do about as well, one channel's fault should not be blamed on another.
    enough = (targets - by_inputs).var(axis=0) < _ENOUGH * (targets - terms @ weights.T).var(axis=0)
    driven = by_inputs.var(axis=0) > _DRIVEN * targets.var(axis=0)
    weights = np.where((enough & driven)[:, None], alone, weights)
    return weights, targets - terms @ weights.T, driven, enough

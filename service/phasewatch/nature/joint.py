"""Tests of several channels together, and of a response to inputs.

Both ask whether the errors of a linear regression depend on where the signals stand.
As in the test of one channel, neighbouring delay vectors form sets, and a set's errors should not
share a sign. The vectors here mix channels, and inputs can be anything, so no surrogate signal can
be made. Instead the signals stay as they are and the errors get random signs (Wu's wild
bootstrap, Ann. Statist. 14, 1986). That asks nothing of their distribution or their loudness.
"""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from phasewatch.nature.calibrated import CURVE_REFERENCES, CURVE_SAMPLES, CURVE_SURROGATES
from phasewatch.nature.conditioning.distortion import find_straightener
from phasewatch.nature.curve import compared, curve_table, determinism, filled, textbook_test
from phasewatch.nature.options import MIN_WINDOW, AnalysisOptions, Step, SurrogateOptions
from phasewatch.nature.results import Embedding, Figures, verdict_at
from phasewatch.nature.window import (
    MAX_MEMORY,
    Finding,
    Inconclusive,
    Singles,
    check,
    half_life,
    rank_p_value,
    standardise,
)
from phasewatch.signals.names import ONLY_CHANNEL, as_names
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table, as_table

MAX_ORDER = 24
ROWS_A_REGRESSOR = 10
LEAST_REACH = 8

REFERENCES = 48
SET_SHARE = 0.2  # of all vectors
# Directions of the regressors, or of a view, this much weaker than the strongest are rounding.
FAINT = 1e-6
FAINT_VIEW = 1e-2

MAX_COLUMNS = 8
MAX_WORK = 1_600_000  # rows times the square of the columns
MAX_COPIES = 40_000_000  # rows times channels times surrogates, which are all held at once

# Of the response's deviation. It buries rounding, which is all that a noise-free plant leaves.
NOISE_FLOOR = 0.01
NEGLIGIBLE = 0.002  # of the errors' variance
LOOP_ORDER = 10  # more lags could copy a sticking valve's whole cycle from the half before
ROWS_A_LAG = 150  # but a long window would show what too few lags leave of a slow disturbance
SPAN = 6  # samples over which a difference is taken
LEAST_INTEGRAL = 0.001  # of the proportional gain, for each sample
CONTROL_LAW = 0.5  # a controller's law leaves at most this share of its output's typical step

NOISE = 0.1  # of each channel's deviation: it buries what filters and rounding leave


class Lags:
    """The past of several channels, at the moments that have all of it."""

    def __init__(self, rows: Floats, names: Sequence[str], reach: int) -> None:
        """Raises Inconclusive if a channel is constant or mostly missing."""
        self.names = names
        for name, samples in zip(names, rows.T, strict=True):
            try:
                check(samples)
            except Inconclusive as cause:
                raise Inconclusive(f"in {name}, {cause}") from None
        self.rows = np.column_stack([standardise(samples) for samples in rows.T]).astype(np.float64)
        self.order = min(MAX_ORDER, max(2, len(rows) // (ROWS_A_REGRESSOR * rows.shape[1])))
        self.memory = half_life(np.nan_to_num(self.rows[:, 0]), min(MAX_MEMORY, len(rows) // 32))
        reach = max(reach, self.order, 2 * self.memory + 1, LEAST_REACH)
        gaps = np.append(0, np.isnan(self.rows).any(axis=1).cumsum())
        self.moments = reach + np.flatnonzero(gaps[reach + 1 :] == gaps[: -reach - 1])
        if self.moments.size < max(MIN_WINDOW // 2, 3 * self.order * rows.shape[1]):
            raise Inconclusive(f"too few rows follow {reach} others with no sample missing")

    def at(self, *places: tuple[int, int]) -> Floats:
        """A column for each channel and lag."""
        channels, lags = zip(*places, strict=True)
        return self.rows[self.moments[:, None] - lags, channels]

    def past(self, order: int) -> Floats:
        """Every channel's lags for a linear forecast, up to `order` if the length allows."""
        channels = range(self.rows.shape[1])
        return self.at(
            *((c, lag) for c in channels for lag in range(1, min(order, self.order) + 1))
        )


class Dependence(NamedTuple):
    p_value: float
    nonlinearity: float
    chance: float
    target: int


def dependence(
    targets: Floats,
    regressors: Floats,
    views: Iterable[Floats],
    negligible: float,
    surrogates: int,
    generator: np.random.Generator,
    cancel: threading.Event | None,
) -> Dependence:
    """Rank the most unusual of all views and targets. Every array has a row for each moment.

    A share of `negligible` of the errors' variance is let pass, however long the window.
    """
    count = len(targets)
    basis = _basis(np.column_stack([regressors, np.ones(count)]), FAINT)
    errors = targets - basis @ (basis.T @ targets)
    # A fit draws each error in by its leverage. The bootstrap needs them at their true size.
    sizes = errors / np.sqrt(np.maximum(1 - np.square(basis).sum(axis=1, keepdims=True), 0.05))
    signs = generator.integers(2, size=(count, 1, surrogates), dtype=np.int8) * 2 - 1
    series = np.empty((*errors.shape, 1 + surrogates), np.float32)
    series[..., 0] = errors
    np.multiply(sizes[..., None], signs, out=series[..., 1:], casting="same_kind")
    series, singles = series.reshape(count, -1), basis.astype(np.float32)
    measured = []
    for view in views:
        if cancel and cancel.is_set():
            raise CancelledError
        sets = _sets(view)
        sets -= (sets @ singles) @ singles.T  # what the regression cannot have used
        variance = np.square(sets) @ np.square(sizes, dtype=np.float32) + 1e-20
        totals = (sets @ series).reshape(REFERENCES, -1, 1 + surrogates)
        measured.append((np.square(totals) / variance[..., None]).mean(axis=0))
    table = np.array(measured, np.float64)
    members = SET_SHARE * count
    common = table[..., 1:].mean(-1, keepdims=True) + table[..., 1:].std(-1, keepdims=True)
    degrees = np.sqrt(np.clip((table - common) / members, 0, 1).max(axis=(0, 1)))
    table[..., 0] -= negligible * members
    # A cube root makes a sum of squares nearly Gaussian, so that views compete on equal terms.
    roots = np.cbrt(table)
    scores = (roots - roots.mean(-1, keepdims=True)) / (roots.std(-1, keepdims=True) + 1e-9)
    peaks = scores.max(axis=(0, 1))
    target = table[..., 0].max(axis=0).argmax()
    chance = float(np.sqrt(np.square(degrees[1:]).mean()))
    return Dependence(rank_p_value(peaks), float(degrees[0]), chance, int(target))


def _basis(columns: Floats, faint: float) -> Floats:
    """Orthonormal columns that span these."""
    squares, directions = np.linalg.eigh(columns.T @ columns)
    kept = squares > faint**2 * squares[-1]
    basis: Floats = columns @ (directions[:, kept] / np.sqrt(squares[kept]))
    return basis


def _sets(view: Floats) -> Singles:
    """For each reference vector, 1 at its nearest vectors. Whitening weighs slope like level."""
    vectors = _basis(view - view.mean(axis=0), FAINT_VIEW).astype(np.float32)
    centres = vectors[(2 * np.arange(REFERENCES) + 1) * len(view) // (2 * REFERENCES)]
    apart = np.square(vectors).sum(axis=1) - 2 * centres @ vectors.T
    rank = int(SET_SHARE * len(view))
    sets: Singles = (apart <= np.partition(apart, rank, axis=1)[:, rank, None]).astype(np.float32)
    return sets


def with_inputs(table: Table, inputs: Any) -> Table:
    """The response, and then its inputs: columns of `table` by name, or samples of their own."""
    if _are_names(inputs):
        names: Sequence[str] = as_names(inputs)
        table = table.select([*(n for n in table.channels if n not in names), *names])
        responses = len(table.channels) - len(names)
    else:
        given, responses = as_table(inputs), len(table.channels)
        if len(given) != len(table):
            raise ValueError(f"{len(table):,} samples need as many inputs, not {len(given):,}")
        names = [f"input {name}".removesuffix(f" {ONLY_CHANNEL}") for name in given.channels]
        rows = np.column_stack([table.values, given.values])
        table = replace(table, values=rows, channels=(*table.channels, *names), units=None)
    if responses != 1:
        raise ValueError(f"a response to inputs is tested for one channel, not {responses}")
    return table


def _are_names(inputs: Any) -> bool:
    listed = isinstance(inputs, list | tuple) or getattr(inputs, "ndim", None) == 1
    return isinstance(inputs, str) or (
        listed and len(inputs) > 0 and all(isinstance(n, str) for n in inputs)
    )


def joint_test(
    rows: Floats,
    names: Sequence[str],
    response: bool,
    options: AnalysisOptions,
    cancel: threading.Event | None,
) -> Finding:
    """With `response`, the columns after the first are its inputs. May raise Inconclusive."""
    if len(names) > MAX_COLUMNS or len(rows) * len(names) ** 2 > MAX_WORK:
        raise ValueError(
            f"at most {MAX_COLUMNS} columns are tested together, and rows × columns² is at most "
            f"{MAX_WORK:,}; these are {len(rows):,} rows by {len(names):,}"
        )
    if response and (options.method == "textbook" or options.dimension or options.delay):
        raise ValueError("a test with inputs takes no method, dimension or delay")
    view = Embedding(dimension=options.dimension or 2, delay=options.delay or 1)
    lags = Lags(rows, names, view.dimension * view.delay)
    if options.method == "textbook":
        return textbook_test(rows, options, cancel)
    if (copies := (len(rows) if response else rows.size) * options.surrogates) > MAX_COPIES:
        raise ValueError(f"rows × channels × surrogates is at most {MAX_COPIES:,}, not {copies:,}")
    steps: list[Step] = []
    if response:
        found, notes = _response_test(lags, options, cancel)
    else:
        steps, notes = _condition(lags, options)
        found = _together_test(lags, options, cancel)
    if left_out := np.isnan(rows).any(axis=1).sum():
        notes.append(f"Left out {left_out:,} rows with a missing sample, and those just after.")
    shape = options.curve(view.dimension, view.delay, CURVE_REFERENCES)
    few = SurrogateOptions(surrogates=CURVE_SURROGATES, seed=options.seed)
    table = curve_table(
        filled(lags.rows)[:, -CURVE_SAMPLES // len(names) :].copy(), shape, 1, few, cancel
    )
    figures = Figures(
        verdict=verdict_at(found.p_value),
        p_value=found.p_value,
        nonlinearity=found.nonlinearity,
        chance=found.chance,
        determinism=determinism(table[0].copy()),
        memory=lags.memory,
    )
    past = f"recent samples of {', '.join(names[:-1])} and {names[-1]} tell"
    if figures.verdict == "nonlinear":
        grounds = f"{past} which way a linear forecast of {names[found.target]} will miss"
    else:
        grounds = f"{past} nothing that a linear forecast does not already use"
    return Finding(figures, grounds, view, notes, steps, list(lags.rows.T), compared(table, shape))


def _response_test(
    lags: Lags, options: AnalysisOptions, cancel: threading.Event | None
) -> tuple[Dependence, list[str]]:
    """Whether the first channel responds linearly to the rest, in an open loop or a closed one.

    Returns the result, and notes on what was assumed.
    """
    generator = np.random.default_rng(options.seed)
    names = lags.names
    inputs = range(1, len(names))
    fed_back = [u for u in inputs if _is_controller(lags, u)]
    # A controller's present output gives away the very sample that is to be predicted.
    present = [lags.at((u, 0)) for u in inputs if u not in fed_back]
    lags.rows[:, 0] += NOISE_FLOOR * generator.standard_normal(len(lags.rows))
    half, whole = (lags.memory + 1) // 2, lags.memory
    places = [[(0, 1), (0, 2)], [(0, 1), (0, 1 + whole)]]
    for u in inputs:
        first = int(u in fed_back)
        places += [[(u, lag), (u, lag + 1)] for lag in (first, 2, 4)]
        places += [[(u, 1), (u, 1 + lag)] for lag in (half, 2 * whole)]
        places += [[(u, 1), (0, 1)], [(u, 1), (0, 1), (0, 1 + half)]]
    order = max(LOOP_ORDER, len(lags.rows) // ROWS_A_LAG) if fed_back else lags.order
    found = dependence(
        lags.at((0, 0)),
        np.column_stack([lags.past(order), *present]),
        (lags.at(*view) for view in places),
        NEGLIGIBLE,
        options.surrogates,
        generator,
        cancel,
    )
    return found, [
        f"Took {names[u]} for the output of a controller of {names[0]}." for u in fed_back
    ]


def _is_controller(lags: Lags, u: int) -> bool:
    """Whether a PI or PID law makes this input from the response, with no delay.

    A plant that passes its input straight through obeys much the same law, but has no integral
    term of the proportional one's sign. Differences make a change of set point a few outliers.
    """
    later, earlier = (
        lags.at((u, k), (u, k + 1), (0, k), (0, k + 1), (0, k + 2)) for k in (0, SPAN)
    )
    now, before, *response = (later - earlier).T
    steps = now - before
    terms = np.column_stack([response[0], response[0] - response[1], response[1] - response[2]])
    kept = np.ones(len(steps), bool)
    for _ in range(4):
        weights = np.linalg.lstsq(terms[kept], steps[kept])[0]
        errors = np.abs(steps - terms @ weights)
        kept = errors <= np.quantile(errors, 0.8)
    integral, proportional = weights[0], weights[1] + weights[2]
    obeyed = np.median(errors) <= CONTROL_LAW * np.abs(steps).mean()
    return bool(obeyed and integral * proportional > LEAST_INTEGRAL * proportional**2)


def _condition(lags: Lags, options: AnalysisOptions) -> tuple[list[Step], list[str]]:
    """Undo each sensor's curve and add a little noise, as for one channel. Says what it did."""
    steps: list[Step] = []
    notes = []
    generator = np.random.default_rng(options.seed)
    for name, samples in zip(lags.names, lags.rows.T, strict=True):
        known = ~np.isnan(samples)
        if options.allows("distortion"):
            untied = samples[known] + 1e-6 * generator.standard_normal(known.sum())
            if straighten := find_straightener(untied):
                samples[known] = standardise(straighten(untied))
                steps = ["distortion"]
                notes.append(f"Undid a static distortion of the values of {name}.")
    if options.allows("noise"):
        lags.rows += NOISE * generator.standard_normal(lags.rows.shape)
        steps.append("noise")
        notes.append(f"Added white noise at {NOISE:.0%} of each channel's deviation.")
    return steps, notes


def _together_test(
    lags: Lags, options: AnalysisOptions, cancel: threading.Event | None
) -> Dependence:
    """Whether several channels, or a complex signal's parts, are a linear process together.

    Each channel's errors are held against the past of each channel and of each pair.
    """
    channels = range(len(lags.names))
    delays = [options.delay or 1] if options.delay or options.dimension else [1, lags.memory]
    depth = range(options.dimension or 2)
    places = [[(c, 1 + k * delay) for k in depth] for c in channels for delay in delays]
    for pair in combinations(channels, 2):
        places.append([(c, 1) for c in pair])
        places.append([(c, 1 + k * delays[-1]) for c in pair for k in depth])
    return dependence(
        lags.at(*((c, 0) for c in channels)),
        lags.past(lags.order),
        (lags.at(*view) for view in places),
        NEGLIGIBLE,
        options.surrogates,
        np.random.default_rng([options.seed, 1]),
        cancel,
    )

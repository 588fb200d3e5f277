"""The delay vector variance curve, and the paper's test of it against iAAFT surrogates.

Gautama, Mandic and Van Hulle, Physica D 190 (2004), as summarised in equation 3 of Chen, Mandic,
Gautama and Van Hulle, "On nonlinear modular neural filters". Around each reference delay vector,
take the set of all vectors within a radius, and the variance of the samples that follow them.
Where the past decides the future, that variance vanishes with the radius.

As in the authors' toolbox, a set counts only with 30 or more members, variances use n − 1, and a
radius that is not above zero is undefined.
"""

import threading

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from phasewatch.kernels.cache import compiled
from phasewatch.nature.conditioning.distortion import peakedness
from phasewatch.nature.fourier import batches, iaaft
from phasewatch.nature.options import MIN_WINDOW, AnalysisOptions, CurveOptions, SurrogateOptions
from phasewatch.nature.results import ComparedCurve, Curve, Embedding, Figures, verdict_at
from phasewatch.nature.statistic import FAST
from phasewatch.nature.window import (
    Finding,
    Inconclusive,
    Singles,
    check,
    rank_p_value,
    standardise,
)
from phasewatch.refusal import plainly
from phasewatch.signals.samples import Floats, as_samples

MIN_SET = 30

REFERENCES = 200
MAX_PAIRS = 5 * 10**9


@plainly()
def dvv_curve(
    values: ArrayLike,
    dimension: int = 2,
    delay: int = 1,
    span: float = 2,
    points: int = 25,
    references: int | None = None,
) -> Curve:
    """The paper's curve of `values` as they are, with NaN where it is undefined.

    `references` delay vectors, evenly spread in time, get a set; None means all of them, which
    takes quadratic time. Vectors and targets that hold a missing sample are left out.
    """
    options = CurveOptions(
        dimension=dimension, delay=delay, span=span, points=points, references=references
    )
    samples = as_samples(values)
    known = samples[~np.isnan(samples)]
    if known.size < (needed := options.dimension * options.delay + MIN_SET):
        raise ValueError(f"too short: this curve needs {needed} samples, not {known.size}")
    if known.min() == known.max():
        raise ValueError("a constant signal has no DVV curve")
    return Curve(
        distance=distances(options),
        variance=variances(standardise(samples), options, options.delay),
    )


def determinism(variance: Floats) -> float:
    """The share of variance that the best radius of a curve explains."""
    defined = variance[~np.isnan(variance)]
    defined[:1] *= 1.5  # the smallest radius may have one set, which luck can put a third too low
    return float(1 - defined.min(initial=1))


def distances(options: CurveOptions) -> Floats:
    """The standardised radii at which a curve is given."""
    return np.linspace(-options.span, options.span, options.points)


def variances(series: Singles, options: CurveOptions, horizon: int) -> Floats:
    """The target variance of a standardised series at each radius.

    A target lies `horizon` samples beyond the newest of its vector; in the paper, one delay.
    For channels by samples a vector holds all channels, and their targets' variances are averaged,
    as for a complex signal's two parts.
    """
    reach = (options.dimension - 1) * options.delay
    channels = np.atleast_2d(series)
    if channels.shape[1] < reach + horizon + MIN_SET:
        return np.full(options.points, np.nan)
    lags = [*range(0, reach + 1, options.delay), reach + horizon]
    table = sliding_window_view(channels, channels.shape[1] - lags[-1], 1).swapaxes(0, 1)[lags]
    table = table.reshape(-1, table.shape[2])
    if np.isnan(series).any():
        table = table[:, ~np.isnan(table).any(axis=0)]
    count = table.shape[1]
    if count < MIN_SET:
        return np.full(options.points, np.nan)
    references = np.linspace(0, count - 1, min(options.references or count, count)).astype(np.int64)
    vectors, targets = np.split(table, [len(table) - len(channels)])
    tables = [np.vstack([vectors, target]) for target in targets]
    mean, deviation = _spread(tables[0], references)
    radii = mean + deviation * distances(options)
    summed, sets = np.sum([_sum_over_sets(one, references, radii) for one in tables], axis=0)
    curve: Floats = summed / np.where(sets, sets, np.nan)
    return curve


@njit(inline="always")  # so that fresh and cached code round alike
def _measure(table: Singles, reference: int, apart: Singles) -> None:
    """Distances from one column's vector to every other's; the last row holds the targets."""
    for i in range(apart.size):
        apart[i] = 0
    for lag in range(table.shape[0] - 1):
        row, centre = table[lag], table[lag, reference]
        for i in range(apart.size):
            apart[i] += (row[i] - centre) * (row[i] - centre)
    for i in range(apart.size):
        apart[i] = np.sqrt(apart[i])


@compiled(fastmath=FAST)
def _spread(table: Singles, references: NDArray[np.int64]) -> tuple[float, float]:
    """The mean and the deviation of the distances between different vectors."""
    apart = np.empty(table.shape[1], np.float32)
    total = squares = 0.0
    for reference in references:
        _measure(table, reference, apart)
        for i in range(apart.size):
            total += apart[i]
            squares += apart[i] * apart[i]
    pairs = references.size * (apart.size - 1)
    return total / pairs, np.sqrt(max(squares - total * total / pairs, 1e-12) / (pairs - 1))


@compiled(fastmath=FAST, error_model="numpy")
def _sum_over_sets(
    table: Singles, references: NDArray[np.int64], radii: Floats
) -> tuple[Floats, Floats]:
    """For each radius, the sum of its sets' target variances, and the number of those sets.

    One pass serves every radius: a pair goes into the shell between two radii, and a set is the
    sum of the shells inside it.
    """
    targets = table[-1]
    apart, shell = np.empty(targets.size, np.float32), np.empty(targets.size, np.uint32)
    first, per_unit = np.float32(radii[0]), np.float32(1 / (radii[1] - radii[0]))
    outside = np.float32(radii.size)
    summed, sets = np.zeros(radii.size), np.zeros(radii.size)
    for reference in references:
        _measure(table, reference, apart)
        for i in range(apart.size):
            shell[i] = min(max(np.ceil((apart[i] - first) * per_unit), np.float32(0)), outside)
        shells = np.zeros((radii.size + 1, 3))
        for i in range(apart.size):
            k, target = shell[i], np.float64(targets[i])
            shells[k, 0] += 1
            shells[k, 1] += target
            shells[k, 2] += target * target
        members = total = squares = 0.0
        for k in range(radii.size):
            members += shells[k, 0]
            total += shells[k, 1]
            squares += shells[k, 2]
            if members >= MIN_SET and radii[k] > 0:
                summed[k] += max(squares - total * total / members, 0.0) / (members - 1)
                sets[k] += 1
    return summed, sets


def textbook_test(
    samples: Floats, options: AnalysisOptions, cancel: threading.Event | None
) -> Finding:
    """Rank the RMS gap between the window's curve and the mean curve among the surrogates' gaps."""
    view = options.curve(dimension=2, delay=1, references=REFERENCES)
    for channel in np.atleast_2d(samples.T):
        check(channel, max(MIN_WINDOW, view.dimension * view.delay + 2 * MIN_SET))
    notes = ["Textbook test, without conditioning: it calls many linear signals nonlinear."]
    if missing := np.isnan(samples).sum():
        notes.append(f"Missing samples ({missing:,}): filled by straight lines.")
    series = filled(samples)
    table = curve_table(series, view, view.delay, options, cancel)
    shared = table[:, ~np.isnan(table).any(axis=0)]
    if not shared.size:
        raise Inconclusive(f"no radius within the span gives sets of {MIN_SET} delay vectors")
    # The window is part of the mean too, so that under the null no row is special.
    gaps = np.sqrt(np.square(shared - shared.mean(axis=0)).mean(axis=1))
    p_value = rank_p_value(gaps)
    verdict = verdict_at(p_value)
    relation = "departs from" if verdict == "nonlinear" else "is like"
    figures = Figures(
        verdict=verdict,
        p_value=p_value,
        nonlinearity=min(gaps[0], 1),
        chance=min(np.sqrt(np.square(gaps[1:]).mean()), 1),
        determinism=determinism(table[0]),
        peakedness=peakedness(series[0].astype(np.float64)),
    )
    return Finding(
        figures,
        f"its DVV curve {relation} those of its linear surrogates",
        Embedding(dimension=view.dimension, delay=view.delay, horizon=view.delay),
        notes,
        conditioned=list(series.astype(np.float64)),
        curve=compared(table, view),
    )


def filled(samples: Floats) -> Singles:
    """Standardised channels by samples, from rows, with straight lines through the gaps."""
    places, lines = np.arange(len(samples)), []
    for channel in map(standardise, np.atleast_2d(samples.T)):
        known = ~np.isnan(channel)
        lines.append(
            channel
            if known.all()
            else standardise(np.interp(places, places[known], channel[known]))
        )
    return np.array(lines)


def curve_table(
    series: Singles,
    view: CurveOptions,
    horizon: int,
    options: SurrogateOptions,
    cancel: threading.Event | None,
) -> Floats:
    """The curve of a standardised series, then that of each surrogate."""
    pairs = series.size * min(view.references or series.size, series.size) * options.surrogates
    if pairs > MAX_PAIRS:
        raise ValueError(
            f"samples × references × surrogates is at most {MAX_PAIRS:,}, not {pairs:,}"
        )
    generator = np.random.default_rng(options.seed)
    rows = [variances(series, view, horizon)]
    for count in batches(options.surrogates, series.size, cancel):
        rows += [variances(copy, view, horizon) for copy in iaaft(series, count, generator)]
    return np.array(rows)


def compared(table: Floats, view: CurveOptions) -> ComparedCurve:
    """Sum up a `curve_table` for plotting."""
    return ComparedCurve(
        distance=distances(view),
        variance=table[0],
        surrogate_mean=table[1:].mean(axis=0),
        surrogate_std=table[1:].std(axis=0, ddof=1),
    )

"""Samples that are not as measured: repeated, interpolated, rounded, clipped or missing.

Repeats are dropped. Each of the rest is known to lie within some bounds. Drawing it from the linear
model, given its neighbours and those bounds, gives back a series that is linear and Gaussian if the
signal was. Dither alone does not: it leaves the steps of the staircase for the test to find.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.linalg import cho_solve_banded, cholesky_banded

from phasewatch.kernels.cache import compiled
from phasewatch.nature.autoregression import fit
from phasewatch.signals.samples import Counts, Floats

MIN_STUCK = 6
FEW_RUNS = 3
MIN_LEVELS = 8  # with fewer, as in a switch's signal, staying on a level is what the signal does
STRAIGHT = 0.02  # of a large bend
STRAIGHT_SHARE = 0.3  # of the samples, as when each measurement became three
WIDE_CORNERS = 0.15  # the share of corners that may run into their neighbours
CLEAR_CORNER = 6  # times the least bend
ARITHMETIC = 1e-9  # a bend of a rescaled signal that is only rounding in the last digits
DEADBAND = 0.25  # of the median step
ROUNDED_STEPS = 0.3  # the least share of a rounded signal's steps that go to the next level

MIN_TIED_SHARE = 0.02  # fewer ties than this are chance
MAX_CLIPPED = 0.3  # of the samples: with more, the rest cannot say what was cut off
RIDGE = 1e-10  # keeps a long gap in a noise-free signal solvable
FITS = 4  # even, because each turns the series round
SWEEPS = 3  # for each fit


class _Runs(NamedTuple):
    starts: Counts
    lengths: Counts
    clipped: NDArray[np.bool_]
    """Whether each lies on a highest or lowest level that the signal runs into."""
    stale: bool
    """Whether values repeat far more often than their rounding explains."""


def fresh_samples(samples: Floats) -> Counts:
    """One index for each measurement, where a poller took most of them several times."""
    if not _repeats(samples):
        return np.arange(samples.size)
    runs = _runs(samples)
    lengths = runs.lengths[~runs.clipped & ~np.isnan(samples[runs.starts])][1:-1]
    if lengths.size < MIN_LEVELS or np.median(lengths) < 2:
        return np.arange(samples.size)
    period = np.gcd.reduce(lengths)
    if period > 1 and lengths.max() > period:
        return np.arange(runs.starts[1] % period, samples.size, period)
    if not runs.stale:
        return np.arange(samples.size)
    # A run that is longer than the usual ones stands for several equal measurements.
    longest = np.quantile(lengths, 0.75) + 1
    period = lengths[lengths <= longest].mean()
    counts = np.where(runs.lengths > longest, np.rint(runs.lengths / period), 1).astype(np.int64)
    # Missing samples are runs of one, and are thinned by the same period.
    gaps = np.isnan(samples[runs.starts])
    counts[gaps] = runs.starts[gaps] % round(period) == 0
    return np.repeat(runs.starts, counts)


def find_corners(samples: Floats) -> Counts:
    """The samples nearest to the measurements, if straight lines were drawn between those."""
    slopes = np.diff(samples)
    bends = np.abs(np.diff(slopes))
    known = bends[~np.isnan(bends)]
    none = np.empty(0, np.int64)
    if known.size < MIN_LEVELS:
        return none
    large = np.partition(known, 9 * known.size // 10)[9 * known.size // 10]
    least = known.min(initial=np.inf, where=known > ARITHMETIC)
    # Rounding bends a straight line by up to two of its steps.
    slight = max(STRAIGHT * large, 2.5 * least if large > CLEAR_CORNER * least else 0)
    straight = bends <= slight
    if np.count_nonzero(straight & (slopes[1:] != 0)) < STRAIGHT_SHARE * known.size:
        return none
    # A measurement that fell between two samples bends the line at both.
    bent = np.flatnonzero(bends > slight)
    first = np.flatnonzero(np.diff(bent, prepend=-2) > 1)
    widths = np.diff(first, append=bent.size)
    if first.size < MIN_LEVELS or np.mean(widths > 2) > WIDE_CORNERS:
        return none
    if large <= CLEAR_CORNER * least and np.median(bends[bent]) < CLEAR_CORNER / 2 * least:
        return none  # as in a slow signal that was rounded
    corners = [
        start + pair + np.argmax(bends[start + pair : start + min(pair + 2, width)])
        for start, width in zip(bent[first], widths, strict=True)
        for pair in range(0, width, 2)
    ]
    spacing = int(np.median(np.diff(corners)))
    return np.union1d(np.array(corners) + 1, spacing * np.flatnonzero(np.isnan(samples[::spacing])))


def deadband(samples: Floats) -> float:
    """How far a value had to move to be written down anew; 0 if there is no sign of that."""
    if not _repeats(samples):
        return 0.0
    steps = np.abs(np.diff(samples))
    if (moves := steps[steps > 0]).size < MIN_LEVELS:
        return 0.0
    least, spacing = moves.min(), np.nanmin(np.diff(np.unique(samples)))
    return float(least) if least > max(DEADBAND * np.median(moves), 1.5 * spacing) else 0.0


def find_stuck(samples: Floats) -> list[slice]:
    """The runs of one value that are longer than the signal's own flat parts."""
    if not _repeats(samples) or deadband(samples):
        return []
    runs = _runs(samples)
    free = ~runs.clipped
    tied = np.mean(runs.lengths[free] > 1) if free.any() else 1
    if runs.stale and tied < 0.5:
        by_chance = 1.0
    else:  # were ties independent, one window in a hundred would hold a run of half this length
        by_chance = max(MIN_STUCK, 2 * np.log(100 * free.size) / -np.log(0.99 * tied + 1e-9))
    usual = np.sort(runs.lengths)[:-FEW_RUNS].max(initial=1)
    stuck = (free & (runs.lengths > by_chance)) | (runs.lengths >= max(MIN_STUCK, 4 * usual))
    return [
        slice(start + (length < MIN_STUCK), start + length)
        for start, length in zip(runs.starts[stuck], runs.lengths[stuck], strict=True)
    ]


def _repeats(samples: Floats) -> bool:
    return bool((samples[1:] == samples[:-1]).any())


def _runs(samples: Floats) -> _Runs:
    starts = np.flatnonzero(np.diff(samples, prepend=np.nan) != 0)
    lengths, values = np.diff(starts, append=samples.size), samples[starts]
    clipped = np.zeros(starts.size, np.bool_)
    known = values[~np.isnan(values)]
    if known.size < MIN_LEVELS:
        return _Runs(starts, lengths, clipped, False)
    levels, ranks = np.unique(known, return_inverse=True)
    if levels.size < MIN_LEVELS:
        return _Runs(starts, lengths, clipped, False)
    step = np.median(np.abs(np.diff(known)))
    for edge, inner in levels[:2], levels[:-3:-1]:
        clipped |= (values == edge) & (abs(edge - inner) <= 2 * step)
    adjacent = np.count_nonzero(np.abs(np.diff(ranks)) == 1)
    revisited = known.size > 1.5 * levels.size
    rounded = adjacent > known.size * (ROUNDED_STEPS if revisited else 2 * ROUNDED_STEPS)
    stale = not rounded and (lengths - 1)[~clipped].sum() > 2 * adjacent
    return _Runs(starts, lengths, clipped, bool(stale) and not deadband(samples))


class Bounded(NamedTuple):
    """A guess at each sample, and the bounds that hold it. Exact samples have equal bounds."""

    guess: Floats
    lower: Floats
    upper: Floats


def bound(samples: Floats, generator: np.random.Generator, rounding: bool = True) -> Bounded:
    """Bound missing samples not at all and, with `rounding`, tied ones by their rounding step.

    Ties at the highest or lowest level may have been clipped, so they are open on that side.
    """
    known = np.flatnonzero(~np.isnan(samples))
    values = samples[known]
    lower, upper = np.full(samples.size, -np.inf), np.full(samples.size, np.inf)
    lower[known] = upper[known] = values
    levels, counts = np.unique(values, return_counts=True)
    if rounding and (band := deadband(samples)):
        reach = band * (np.diff(values, prepend=np.nan) == 0)
        lower[known], upper[known] = values - reach, values + reach
        values = values + reach * generator.uniform(-0.5, 0.5, values.size)
    elif rounding and 1 < levels.size < values.size:
        level_of = np.searchsorted(levels, values)
        steps = np.diff(levels, prepend=-np.inf, append=np.inf)
        reach = np.where(counts > 1, np.minimum(steps[:-1], steps[1:]) / 2, 0)
        # A clean cycle revisits a few levels too. Had rounding made them, it would show as noise.
        rounded = levels.size < (1 - MIN_TIED_SHARE) * values.size
        reach = np.minimum(reach, 10 * fit(values).errors.std() if rounded else 0)
        below, above = levels - reach, levels + reach
        values = generator.uniform(below[level_of], above[level_of])
        below[0] -= np.inf if counts[0] > 1 else 0
        above[-1] += np.inf if counts[-1] > 1 else 0
        lower[known], upper[known] = below[level_of], above[level_of]
    return Bounded(np.interp(np.arange(samples.size), known, values), lower, upper)


def redraw(series: Bounded, generator: np.random.Generator) -> Bounded:
    """Improve the guesses by stochastic EM: fit the model, draw from it, and repeat."""
    if not (series.lower < series.upper).any():
        return series
    # A linear signal reads the same backwards, which is how its first samples get a past.
    for _ in range(FITS):
        series = Bounded(*(row[::-1].copy() for row in series))
        whitener, errors = fit(series.guess)
        variance = errors.var()
        if (hidden := _hidden(series)).size:
            before = series.guess.copy()
            _draw_together(series, hidden, whitener, errors, generator)
            errors += np.convolve(series.guess - before, whitener, "valid")
        _sweep(*series, whitener, errors, variance, generator.random((SWEEPS, errors.size, 2)))
    return series


def _hidden(series: Bounded) -> Counts:
    """The missing samples, and the clipped ones unless they are most of what is known."""
    below, above = np.isinf(series.lower), np.isinf(series.upper)
    return np.flatnonzero(below | above if np.mean(below ^ above) < MAX_CLIPPED else below & above)


def _draw_together(
    series: Bounded,
    hidden: Counts,
    whitener: Floats,
    errors: Floats,
    generator: np.random.Generator,
) -> None:
    """Draw these samples in place from their joint Gaussian, by perturbing its least squares.

    One at a time they would hardly move, since in a smooth signal each is held by its neighbours.
    """
    order = whitener.size - 1
    overlaps = np.append(np.correlate(whitener, whitener, "full")[order:], 0)
    later = sliding_window_view(np.append(hidden, np.full(order, 2**62)), hidden.size)
    bands = overlaps[np.minimum(later - hidden, order + 1)][: hidden.size]
    bands[0] *= 1 + RIDGE
    wanted = errors.std() * generator.standard_normal(errors.size) - errors
    pull = np.correlate(wanted, whitener, "full")[hidden]
    moved = series.guess[hidden] + cho_solve_banded(
        (cholesky_banded(bands, lower=True), True), pull
    )
    series.guess[hidden] = np.clip(moved, series.lower[hidden], series.upper[hidden])


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _sweep(
    guess: Floats,
    lower: Floats,
    upper: Floats,
    whitener: Floats,
    errors: Floats,
    variance: float,
    uniform: Floats,
) -> None:
    """Gibbs sweeps in place, each truncated Gaussian drawn by one step of slice sampling."""
    order = whitener.size - 1
    for sweep in range(uniform.shape[0]):
        for i in range(errors.size):
            t = i + order
            if lower[t] >= upper[t]:
                continue
            touched = errors[i : i + order + 1]
            pull = weight = 0.0
            for j in range(touched.size):
                pull += whitener[j] * touched[j]
                weight += whitener[j] * whitener[j]
            offset = pull / weight
            reach = np.sqrt(
                offset * offset - 2 * variance / weight * np.log1p(-uniform[sweep, i, 0])
            )
            low = max(lower[t] - guess[t], -offset - reach)
            high = min(upper[t] - guess[t], -offset + reach)
            move = low + (high - low) * uniform[sweep, i, 1]
            guess[t] += move
            for j in range(touched.size):
                touched[j] += whitener[j] * move

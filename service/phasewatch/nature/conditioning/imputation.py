"""Samples that are known only roughly: rounded, clipped, missing, or hidden by a spike.

Each is known to lie within some bounds. Drawing it from the linear model, given its neighbours and
those bounds, gives back a series that is linear and Gaussian if the signal was. Dither alone does
not: it leaves the steps of the staircase for the test to find.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import cho_solve_banded, cholesky_banded

from phasewatch.kernels.cache import compiled
from phasewatch.nature.autoregression import fit
from phasewatch.nature.conditioning.repeats import deadband
from phasewatch.signals.samples import Counts, Floats

MIN_TIED_SHARE = 0.02  # fewer ties than this are chance
MAX_CLIPPED = 0.3  # of the samples: with more, the rest cannot say what was cut off
RIDGE = 1e-10  # keeps a long gap in a noise-free signal solvable
FITS = 4  # even, because each turns the series round
SWEEPS = 3  # for each fit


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

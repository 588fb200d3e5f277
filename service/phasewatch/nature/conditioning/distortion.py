"""Undo a static, monotone distortion: a sensor's curve is no part of the dynamics.

The curve is piecewise linear and chosen by maximum likelihood, together with an autoregression of
its output. Ranking the samples onto a Gaussian would be simpler, but bends a tone or a random walk,
whose histograms are far from Gaussian though nothing distorted them.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.special import ndtr, ndtri

from phasewatch.kernels.arithmetic import solve
from phasewatch.kernels.cache import compiled
from phasewatch.nature.autoregression import fit, order_for
from phasewatch.signals.samples import Floats

MAX_SEGMENTS = 48
BASELINE_REACH = 64
ROUNDS = 3
NEWTON_STEPS = 6
DEGREE = 7
EASIER = 2.5  # a polynomial cuts the errors of a chaotic flow too, but seldom by this factor


class Straightener(NamedTuple):
    """The curve through (`knots`, `heights`)."""

    knots: Floats
    heights: Floats

    def __call__(self, values: Floats) -> Floats:
        return np.where(np.isinf(values), values, np.interp(values, self.knots, self.heights))


def peakedness(series: Floats) -> float:
    """One less the squared correlation of the sorted values with a Gaussian's (Shapiro-Francia).

    A moving average is taken off first, so that a wandering baseline does not hide the peaks.
    """
    reach = min(BASELINE_REACH, series.size // 8)
    sums = np.cumsum(series - series.mean())
    baseline = (sums[2 * reach + 1 :] - sums[: -2 * reach - 1]) / (2 * reach + 1)
    ordered = np.sort(series[reach + 1 : -reach] - baseline)
    ordered -= ordered.mean()
    gaussian = ndtri((np.arange(ordered.size) + 0.5) / ordered.size)
    spread = np.square(ordered).sum() * np.square(gaussian).sum() + 1e-300
    return float(np.clip(1 - (ordered * gaussian).sum() ** 2 / spread, 0, 1))


class _Candidate(NamedTuple):
    log_likelihood: float
    rises: Floats
    whitener: Floats


def find_straightener(
    series: Floats, grain: Floats | float = 0.0, margin: float = 1.0, fineness: float = 0.8
) -> Straightener | None:
    """The curve that makes `series` most like a linear Gaussian signal, if one clearly helps.

    `grain` is noise, in deviations, under which each curve's output is rated. Without it the
    corners of any curve cost a very smooth signal more than its distortion does. The curve must
    gain `margin` times what chance could. It has `fineness` times √n segments.
    """
    size = series.size
    reach = -ndtri(3.5 / size)
    segments = min(MAX_SEGMENTS, int(fineness * np.sqrt(size)))
    quantiles = ndtr(np.linspace(-reach, reach, segments - 1))
    ranks = np.unique(np.concatenate(([0], quantiles * size, [size - 1])).astype(np.int64))
    knots, first = np.unique(np.sort(series)[ranks], return_index=True)
    ranks, widths = ranks[first], np.diff(knots)
    segment = np.clip(np.searchsorted(knots, series) - 1, 0, widths.size - 1)
    along = (series - knots[segment]) / widths[segment]
    order = order_for(size)
    counts = np.bincount(segment[order:], minlength=widths.size).astype(np.float64) + 0.5
    counts *= (size - order) / counts.sum()

    def rate(rises: Floats) -> _Candidate:
        output = np.cumsum(rises)[segment] - rises[segment] * (1 - along)
        model = fit(output + grain * output.std() if np.ndim(grain) else output)
        jacobian = float(counts @ np.log(rises / widths))
        return _Candidate(model.log_likelihood + jacobian, rises / model.deviation, model.whitener)

    straight, gaussian = rate(widths), rate(np.diff(ndtri((ranks + 0.5) / size)))
    best = max(straight, gaussian, key=lambda candidate: candidate.log_likelihood)
    for _ in range(ROUNDS):
        best = rate(
            _best_rises(
                _ramp_products(segment + along, widths.size, best.whitener), counts, best.rises
            )
        )
        # Chance alone gains about half a nat for each segment.
        if best.log_likelihood - straight.log_likelihood < margin * (0.8 * widths.size + 2):
            return None
    return Straightener(knots, np.concatenate(([0.0], np.cumsum(best.rises))))


def is_gently_bent(series: Floats) -> bool:
    """Whether a polynomial of a noise-free series is far easier to forecast than the series is.

    That shows a distortion too slight for `find_straightener`, whose corners would hide it.
    """
    centred = series - series.mean()
    powers = chebvander((2 * series - series.max() - series.min()) / np.ptp(series), DEGREE).T[2:]
    bends = powers - np.outer(powers @ centred, centred) / (centred @ centred)
    straight = model = fit(series)
    for _ in range(ROUNDS):
        whitened = np.array([np.convolve(row, model.whitener, "valid") for row in (series, *bends)])
        products = np.cov(whitened)
        model = fit(series - solve(products[1:, 1:].copy(), products[0, 1:].copy()) @ bends)
    return straight.deviation > EASIER * model.deviation


def _best_rises(products: Floats, counts: Floats, rises: Floats) -> Floats:
    """Minimise the convex ½ rᵀ P r − Σ counts log r, by Newton steps that keep r positive."""
    for _ in range(NEWTON_STEPS):
        # In shares of each rise, since those of a clean decay span many orders of magnitude.
        scaled = products * rises * rises[:, None]
        step = solve(scaled + np.diag(counts), counts - scaled.sum(axis=1))
        rises = rises * (1 + step / max(1, 1.5 * -step.min()))
    return rises


@compiled(fastmath={"reassoc", "contract", "nnan", "nsz"})
def _ramp_products(position: Floats, segments: int, whitener: Floats) -> Floats:
    """The Gram matrix of the segments' unit ramps, each whitened and centred."""
    order = whitener.size - 1
    count = position.size - order
    ramp, whitened = np.empty(position.size), np.zeros((segments, count))
    products, totals = np.empty((segments, segments)), np.empty(segments)
    for k in range(segments):
        for i in range(position.size):
            ramp[i] = min(max(position[i] - k, 0.0), 1.0)
        row = whitened[k]
        for lag in range(order + 1):
            weight, past = whitener[lag], ramp[order - lag :]
            for i in range(count):
                row[i] += weight * past[i]
        total = 0.0
        for i in range(count):
            total += row[i]
        totals[k] = total
        for j in range(k + 1):
            product, other = 0.0, whitened[j]
            for i in range(count):
                product += row[i] * other[i]
            products[j, k] = products[k, j] = product - total * totals[j] / count
    return products

"""What the tests of a window have in common."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasewatch.nature.options import MIN_WINDOW, Step
from phasewatch.nature.results import ComparedCurve, Embedding, Figures
from phasewatch.signals.samples import Floats

Singles = NDArray[np.float32]

MAX_MEMORY = 24  # samples


class Inconclusive(Exception):
    """The window cannot be judged; the message is the cause."""


class Finding(NamedTuple):
    """What a test found. Its curves cost more, so they are drawn only on request."""

    figures: Figures
    grounds: str
    embedding: Embedding | None = None
    notes: Sequence[str] = ()
    steps: Sequence[Step] = ()
    conditioned: Sequence[Floats] = ()
    curve: ComparedCurve | None = None
    shown: int = 0
    """The stretch whose curve goes with the verdict."""


def check(samples: Floats, needed: int = MIN_WINDOW) -> None:
    """Raise Inconclusive for a window with too little in it."""
    if samples.size < needed:
        raise Inconclusive(f"the window is too short, with {samples.size} of {needed} samples")
    known = samples[~np.isnan(samples)]
    if 2 * known.size < samples.size:
        raise Inconclusive(f"{samples.size - known.size:,} of {samples.size:,} samples are missing")
    if known.min() == known.max():
        raise Inconclusive("the window is constant")


def decimate(samples: Floats, factor: int) -> Floats:
    """The means of `factor` samples at a time. One with a missing sample is missing."""
    if factor == 1:
        return samples
    blocks = samples[samples.size % factor :].reshape(-1, factor)
    means: Floats = (blocks / factor).sum(axis=1)
    return means


def rescale(samples: Floats) -> Floats:
    """A copy with a median of 0 and a typical distance from it of 1, whatever the units."""
    known = samples[~np.isnan(samples)] / 2  # halved, so that no difference overflows
    centre = np.partition(known, known.size // 2)[known.size // 2]
    apart = np.abs(known[known != centre] - centre)
    spread = np.partition(apart, apart.size // 2)[apart.size // 2] if apart.size else 1.0
    with np.errstate(over="ignore"):
        scaled: Floats = np.clip((samples / 2 - centre) / spread, -1e12, 1e12)
    return scaled


def deviation(series: Floats) -> float:
    """The standard deviation of a Gaussian series, whatever a few of its samples are."""
    return float(np.median(np.abs(series - np.median(series))) / 0.6745)


def half_life(series: Floats, longest: int) -> int:
    """The lag at which the autocorrelation falls to a half, from 2 to `longest`."""
    power = np.square(series).sum()
    lags = range(2, longest)
    return next((k for k in lags if (series[k:] * series[:-k]).sum() < power / 2), longest)


def rank_p_value(statistics: Floats) -> float:
    """The share of all, the window's own (the first) included, that are at least as large as it."""
    return float(np.mean(statistics >= statistics[0]))


def standardise(samples: Floats) -> Singles:
    """A copy with a mean of 0 and a variance of 1, in the precision that the kernels use."""
    scaled = rescale(samples)
    standard: Floats = (scaled - np.nanmean(scaled)) / (np.nanstd(scaled, ddof=1) or 1)
    return standard.astype(np.float32)

"""What every test asks of a window before it starts."""

import numpy as np

from phasewatch.nature.options import MAX_WINDOW, MIN_WINDOW
from phasewatch.nature.surrogates.fourier import Singles
from phasewatch.signals.samples import Floats


class Inconclusive(Exception):
    """The window cannot be judged; the message is the cause."""


def check(samples: Floats, needed: int = MIN_WINDOW) -> None:
    """Raise ValueError for a window over the limit, and Inconclusive for one with too little."""
    if samples.size > MAX_WINDOW:
        raise ValueError(
            f"a window holds at most {MAX_WINDOW:,} samples, not {samples.size:,}; scan it instead"
        )
    if samples.size < needed:
        raise Inconclusive(f"the window is too short, with {samples.size} of {needed} samples")
    known = samples[~np.isnan(samples)]
    if 2 * known.size < samples.size:
        raise Inconclusive(f"{samples.size - known.size:,} of {samples.size:,} samples are missing")
    if known.min() == known.max():
        raise Inconclusive("the window is constant")


def rescale(samples: Floats) -> Floats:
    """A copy with a median of 0 and a typical distance from it of 1, whatever the units."""
    known = samples[~np.isnan(samples)] / 2  # halved, so that no difference overflows
    centre = np.partition(known, known.size // 2)[known.size // 2]
    apart = np.abs(known[known != centre] - centre)
    spread = np.partition(apart, apart.size // 2)[apart.size // 2] if apart.size else 1.0
    with np.errstate(over="ignore"):
        scaled: Floats = np.clip((samples / 2 - centre) / spread, -1e12, 1e12)
    return scaled


def standardise(samples: Floats) -> Singles:
    """A copy with a mean of 0 and a variance of 1, in the precision that the kernels use."""
    scaled = rescale(samples)
    standard: Floats = (scaled - np.nanmean(scaled)) / (np.nanstd(scaled, ddof=1) or 1)
    return standard.astype(np.float32)

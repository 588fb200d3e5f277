"""Uneven times put on an even grid, for the analyses that need one."""

import numpy as np

from phasewatch.signals.durations import spoken
from phasewatch.signals.samples import Floats

# Longer gaps are shortened to this. No analysis fills one, and memory must not grow with them.
LONGEST_GAP = 32
JITTER = 0.25  # of a step: times this near to even are taken as even
EVEN_SHARE = 0.9
BRIDGED_STEPS = 4.0  # among uneven times, a longer step is a gap


def on_grid(values: Floats, times: Floats) -> tuple[Floats, str | None]:
    """Evenly spaced samples (or rows), with NaN in the gaps, and a note of what that took.

    No value is ever made up. Where the times are truly uneven, the grid has their mean step and
    each point takes the nearest sample. The result has at most twice as many rows as were given.
    """
    steps = np.diff(times)
    if not steps.size:
        return values, None
    usual = np.quantile(steps, 0.5, method="lower")
    slots = np.maximum(np.rint(steps / usual), 1)
    if np.mean(np.abs(steps / usual - slots) <= JITTER) >= EVEN_SHARE:
        if slots.max() == 1:
            return values, None
        step = float(steps[slots == 1].mean())
        missing = np.maximum(np.rint(steps / step), 1) - 1
        note = f"Jumps in time count as {missing.sum():,.0f} missing samples of {spoken(step)}."
        return _with_gaps(values, missing), note
    gaps = steps > BRIDGED_STEPS * steps[steps <= 2 * BRIDGED_STEPS * usual].mean()
    step = float(steps[~gaps].mean())
    places = np.append(0, np.cumsum(np.where(gaps, 1, steps / step)))
    nearest = np.searchsorted((places[:-1] + places[1:]) / 2, np.arange(len(values)))
    missing = np.diff(
        np.append(0, np.cumsum(np.where(gaps, np.rint(steps / step) - 1, 0)))[nearest]
    )
    note = f"The times are uneven, so the nearest sample was taken every {spoken(step)}."
    return _with_gaps(values[nearest], missing), note


def _with_gaps(values: Floats, missing: Floats) -> Floats:
    """Put `missing[i]` empty rows after row i, or fewer where the result would grow too long."""
    longest = LONGEST_GAP
    while np.minimum(missing, longest).sum() > len(values):
        longest //= 2
    places = np.append(0, np.cumsum(np.minimum(missing, longest).astype(np.int64) + 1))
    spread = np.full((places[-1] + 1, *values.shape[1:]), np.nan, values.dtype)
    spread[places] = values
    return spread

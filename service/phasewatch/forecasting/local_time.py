"""Keeps daily and weekly cycles on the wall clock through summer time.

A channel with such a cycle counts its archive's places in local time. The hour that spring leaves
out is a gap, and the hour that comes twice in autumn is written over. No other channel is moved.
"""

import numpy as np

from phasewatch.kernels.compiling import Floats
from phasewatch.signals.zones import local_seconds

_LENGTHS = (43_200.0, 86_400.0, 604_800.0)  # half a day is how a day with two peaks may be found
_NEAR = 0.03
_QUARTER = 900.0  # seconds; clocks are changed only on the quarter of an hour


def changes(last: float, times: Floats, zone: str | None) -> Floats | None:
    """How far the wall clock has been put forward since `last` at each time, or None if never."""
    if not zone or last // _QUARTER == times[-1] // _QUARTER:
        return None
    moments = np.append(last, times)
    offsets = (local_seconds(moments, zone) - moments).round()
    return offsets[1:] - offsets[0] if np.ptp(offsets) else None


def rows_a_second(periods: list[float], step: float | None) -> float:
    """By the longest of these cycles that is a day or a week; 0 if none is."""
    for period in sorted(periods, reverse=True):
        for length in _LENGTHS:
            if step and abs(period * step - length) < _NEAR * length:
                return period / length
    return 0.0

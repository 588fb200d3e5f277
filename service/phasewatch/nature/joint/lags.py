"""The past of several channels, at the moments that have all of it."""

from collections.abc import Sequence

import numpy as np

from phasewatch.nature.options import MIN_WINDOW
from phasewatch.nature.window import Inconclusive, check, standardise
from phasewatch.signals.samples import Floats

MAX_ORDER = 24
ROWS_A_REGRESSOR = 10
MAX_MEMORY = 24
LEAST_REACH = 8


class Lags:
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
        self.memory = _memory(np.nan_to_num(self.rows[:, 0]), min(MAX_MEMORY, len(rows) // 32))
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


def _memory(series: Floats, longest: int) -> int:
    """The lag at which the autocorrelation falls to a half."""
    power = series @ series
    return next((k for k in range(2, longest) if series[k:] @ series[:-k] < power / 2), longest)

"""Leaves out of a forecast the gaps so long that the experts would fit their filling."""

import numpy as np

from phasewatch.prediction.forecasting import archive as archives
from phasewatch.prediction.forecasting.archive import RECENT, RESIDUALS
from phasewatch.prediction.forecasting.series import Series
from phasewatch.prediction.kernels.compiling import Record

_OUTAGE = RECENT // 2  # missing samples in a row


def since_outage(archive: Record, gap: int, periods: list[float]) -> Series:
    """The series after the last outage, or after a gap that it would otherwise begin with."""
    series = Series(archive, gap, periods)
    (seen,) = np.nonzero(~np.isnan(series.samples))
    outages = np.diff(seen) > max(len(series) // 2, _OUTAGE)
    count = len(series) - seen[1:][outages].max(initial=seen[0] if len(seen) else 0)
    if count == len(series) or count > RECENT:
        return series
    young = np.zeros(1, archives.ARCHIVE)[0]
    young["anchor"], young["count"] = archive["anchor"], count
    young["values"][:count] = archives.latest(archive, count + gap)[:count]
    residuals = series.residuals[-count:] * series.scale
    young["residuals"][np.arange(count - len(residuals), count) % RESIDUALS] = residuals
    series = Series(young, 0, periods)
    series.gap = gap
    return series

"""Rows as moments on a file's own clock, in words."""

from bisect import bisect_right
from datetime import UTC, datetime

import numpy as np

from phasewatch.signals.durations import spoken
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table

LONG = 1e4  # seconds, beyond which hours and days say more


class Axis:
    """The time of any row of a recording that passes in blocks. It keeps none of their samples."""

    def __init__(self, first: Table) -> None:
        self._clock = Table(
            np.empty((0, 0)), (), None, first.rate, first.start, first.dated, zone=first.zone
        )
        self._times: list[Floats] = []
        self._starts = [0]

    def extend(self, block: Table) -> None:
        if block.times is not None:
            self._times.append(block.times)
            self._starts.append(self._starts[-1] + len(block))

    def seconds(self, row: int) -> float | None:
        """Past the last row, the time goes on at the rate."""
        clock, time, beyond = self._clock, self._clock.start, row
        if self._times:
            part = min(bisect_right(self._starts, row), len(self._times)) - 1
            times, beyond = self._times[part], row - self._starts[part]
            time, beyond = times[min(beyond, times.size - 1)], max(0, beyond - times.size + 1)
        elif not clock.rate:
            return None
        return float(time + beyond / (clock.rate or np.inf))

    def label(self, row: int) -> str | None:
        if (seconds := self.seconds(row)) is None:
            return None
        return date_text(seconds, self._clock) if self._clock.dated else f"{seconds:,.9g} s"

    def moment(self, row: int) -> str:
        label = self.label(row)
        return f"{label} (sample {row:,})" if label else f"sample {row:,}"


def date_text(seconds: float, clock: Table) -> str:
    """As the file has it, or in UTC if it names a zone; to the millisecond where rows are fast."""
    date = datetime.fromtimestamp(round(seconds, 3), UTC).replace(tzinfo=None)
    digits = "milliseconds" if date.microsecond and (clock.rate or 2) > 1 else "seconds"
    return date.isoformat(" ", digits) + " UTC" * bool(clock.zone)


def rate_text(rate: float) -> str:
    return f"at {rate:,.9g} Hz" if rate >= 1 else f"{spoken(1 / rate)} apart"


def length_text(seconds: float) -> str:
    return spoken(seconds) if seconds >= LONG else f"{seconds:,.6g} s"

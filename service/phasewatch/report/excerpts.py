"""What a report keeps of a recording that passes by once, block after block."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import numpy as np

from phasewatch.signals.durations import spoken
from phasewatch.signals.names import positions
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table


def places_of(table: Table, offset: int) -> Floats:
    """Where the rows of a block that begins at row `offset` lie: their times, or their numbers."""
    times = table.clock()
    return offset + np.arange(len(table), dtype=np.float64) if times is None else times


class Excerpt:
    """The least and greatest of each stretch of some rows. Stretches of one row are the rows."""

    def __init__(self, channels: Sequence[str], start: int, stop: int, stretches: int) -> None:
        self.channels, self.start, self.stop = tuple(channels), start, stop
        self._each = max(1, -(-(stop - start) // stretches))
        self.places = np.full(-(-(stop - start) // self._each), np.nan)
        self.least = np.full((len(self.places), len(channels)), np.nan)
        self.greatest = self.least.copy()

    def take(self, table: Table, offset: int, places: Floats) -> None:
        low, high = max(self.start, offset), min(self.stop, offset + len(table))
        if low >= high:
            return
        first, last = (low - self.start) // self._each, (high - 1 - self.start) // self._each
        edges = np.maximum(self.start + self._each * np.arange(first, last + 1), low) - low
        rows, mine = slice(low - offset, high - offset), slice(first, last + 1)
        values = table.values[rows, positions(self.channels, table.channels)]
        self.least[mine] = np.fmin(self.least[mine], np.fmin.reduceat(values, edges))
        self.greatest[mine] = np.fmax(self.greatest[mine], np.fmax.reduceat(values, edges))
        self.places[mine] = np.fmin(self.places[mine], places[rows][edges])


class Axis:
    """The places of chosen rows on the recording's own clock, and how they are written."""

    def __init__(self, rows: Iterable[int], length: int) -> None:
        self._last = length - 1
        self._rows = np.unique(np.clip([0, self._last, *rows], 0, self._last))
        self._places = np.zeros(len(self._rows))
        self.timed = self.dated = False

    def take(self, table: Table, offset: int, places: Floats) -> None:
        self.timed, self.dated = table.clock(0, 1) is not None, table.dated
        mine = slice(*np.searchsorted(self._rows, [offset, offset + len(table)]))
        self._places[mine] = places[self._rows[mine] - offset]

    def at(self, row: int) -> float:
        """The place of a chosen row. One past the end counts as the last."""
        return float(self._places[np.searchsorted(self._rows, min(max(row, 0), self._last))])

    def text(self, row: int) -> str:
        place = self.at(row)
        if self.dated:
            moment = datetime.fromtimestamp(round(place, 3), UTC).replace(tzinfo=None)
            return moment.isoformat(" ", "milliseconds" if moment.microsecond else "seconds")
        return f"{round(place, 6):,.12g} s" if self.timed else f"sample {row:,}"

    def length(self, start: int, stop: int) -> str:
        if self.timed:
            return spoken(self.at(stop) - self.at(start))
        return f"{stop - start:,} sample{'s' * (stop - start != 1)}"

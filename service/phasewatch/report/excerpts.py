"""What a report keeps of a recording that passes by once, block after block."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phasewatch.alarms.alarm import Alarm
from phasewatch.signals.durations import spoken
from phasewatch.signals.names import positions
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table, TimeAxis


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


class Axis(TimeAxis):
    """Where rows lie in a picture: at their times, or with no clock at their numbers."""

    @property
    def timed(self) -> bool:
        return self.seconds(0) is not None

    @property
    def of_day(self) -> bool:
        return self.timed and self._parts[0].of_day

    def at(self, row: int) -> float:
        seconds = self.seconds(row)
        return row if seconds is None else seconds

    def text(self, row: int) -> str:
        return self.label(row) or f"sample {row:,}"

    def onset(self, alarm: Alarm) -> float:
        """Where an alarm began. A gap in time lies before its onset's row."""
        return self.at(alarm.onset) - alarm.gap

    def began(self, alarm: Alarm) -> str:
        if not alarm.gap:
            return self.text(alarm.onset)
        moment = np.array([self.onset(alarm)])
        return Axis(replace(self._parts[0], values=np.empty((1, 0)), times=moment)).text(0)

    def lasted(self, alarm: Alarm) -> str:
        if alarm.end is None:
            return "To the end"
        if self.timed:
            return spoken(self.at(alarm.end) - self.onset(alarm))
        rows = alarm.end - alarm.onset
        return f"{rows:,} sample{'s' * (rows != 1)}"

"""A recording as a table of named channels in time, from whatever the caller holds it in."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from phasewatch.signals.frames import is_frame, read_frame, read_times
from phasewatch.signals.names import ONLY_CHANNEL, as_names, positions
from phasewatch.signals.samples import Counts, Floats, as_rows, as_samples
from phasewatch.signals.times import OutOfOrder, date_text, refuse_disorder
from phasewatch.signals.zone_names import EARLIEST, LATEST, zone_name
from phasewatch.signals.zones import DAY, from_wall_clock, local_seconds

if TYPE_CHECKING:
    from phasewatch.signals.clock import Clock


@dataclass(frozen=True, eq=False)
class Table:
    """Rows by channels, with NaN for a missing sample. Its clock is optional."""

    values: Floats
    channels: tuple[str, ...]
    times: Floats | None = None
    """Each row's time in seconds, rising."""
    rate: float | None = None
    """Rows a second."""
    start: float = 0.0
    """The first row's time, where the others follow from `rate`."""
    dated: bool = False
    """Whether times count from the Unix epoch, and not from a moment of the recording's own."""
    units: tuple[str | None, ...] | None = None
    library: str | None = None
    """The data frame library that it came from."""
    zone: str | None = None
    """The zone that its dates came in. Dates with none are a wall clock's, counted as if UTC."""
    naive: bool = False
    """Whether the dates came with no zone, and were taken to be in `zone`."""
    of_day: bool = False
    """Whether the times were written as hours, minutes and seconds with no date."""

    def __len__(self) -> int:
        return len(self.values)

    def clock(self, start: int = 0, stop: int | None = None) -> Floats | None:
        """The times of rows `start` to `stop`, given or from the rate; None with neither."""
        if self.times is not None:
            return self.times[start:stop]
        if self.rate is None:
            return None
        return self.start + np.arange(*slice(start, stop).indices(len(self))) / self.rate

    def date(self, row: int) -> float | None:
        """A row's Unix time, if the table knows it."""
        times = self.clock(row, row + 1) if self.dated else None
        return None if times is None or not times.size else float(times[0])

    def in_zone(self, zone: str | None) -> Self:
        """The table with its dates shown in this zone. Those that had none are taken as its."""
        if not zone or not self.dated:
            return self
        named = replace(self, zone=zone_name(zone), naive=self.naive or not self.zone)
        if not named.naive or named.zone == self.zone:
            return named
        # An instrument's header gives the start, and its rate the rest, whatever the night brings.
        steady = self.times is None and (self.rate or 0) > 1 / 60
        if (times := self.clock(0, 1 if steady else None)) is None or not times.size:
            return named
        moved = from_wall_clock(local_seconds(times, self.zone), zone)
        even = self.times is None and np.ptp(moved - times) < 1
        return replace(named, times=None if even else moved, start=float(moved[0]))

    def advance(self, clock: "Clock") -> Counts | None:
        """Move a stream's clock over these rows. With times, return the rows missing before each.

        Raises OutOfOrder, with the clock as it was, if the times are not after its last.
        """
        skipped = None
        if self.times is not None:
            clock.check(self.times[:1])
            clock.zone = clock.zone or self.zone
            skipped = clock.advance(self.times)
        elif self.dated and (times := self.clock()) is not None:
            clock.zone = clock.zone or self.zone
            try:
                clock.advance(times)
            except OutOfOrder:  # a header's date is no reason to refuse a recording
                clock.coast(len(self))
        else:
            clock.coast(len(self))
        return skipped

    def select(self, channels: Sequence[str]) -> Self:
        """The table of these channels, in this order."""
        if tuple(channels) == self.channels:
            return self
        chosen = positions(channels, self.channels)
        return replace(
            self,
            values=np.ascontiguousarray(self.values[:, chosen]),
            channels=tuple(channels),
            units=self.units and tuple(self.units[i] for i in chosen),
        )


class TimeAxis:
    """The time of any row of tables that follow each other. It keeps none of their samples."""

    def __init__(self, *tables: Table) -> None:
        self._starts = [0]
        self._parts: list[Table] = []
        self._clock: Clock | None = None
        self._clocked = 0  # the parts that it has seen
        for table in tables:
            self.extend(table)

    @property
    def zone(self) -> str | None:
        return self._parts[0].zone if self._parts else None

    @property
    def dated(self) -> bool:
        return bool(self._parts) and self._parts[0].dated

    def extend(self, table: Table) -> None:
        if len(table):
            self._starts.append(self._starts[-1] + len(table))
            empty = np.empty((len(table), 0))
            self._parts.append(replace(table, values=empty))

    def seconds(self, row: int) -> float | None:
        """A row's time, if there is a clock. Past the last row, it is the time that is due."""
        if not self._parts:
            return None
        place = bisect_right(self._starts, max(row, 0), hi=len(self._parts)) - 1
        part, row = self._parts[place], max(row, 0) - self._starts[place]
        if part.times is None:
            return part.start + row / part.rate if part.rate else None
        if row < len(part):
            return float(part.times[row])
        from phasewatch.signals.clock import Clock  # reading a file needs no Numba

        clock = self._clock = self._clock or Clock(part.rate, part.zone)
        for unseen in self._parts[self._clocked :]:
            clock.advance(np.empty(0) if unseen.times is None else unseen.times, strict=False)
        self._clocked = len(self._parts)
        due = clock.due(np.array([row - len(part) + 1]))
        return clock.last if due is None else float(due[0])

    def date(self, row: int) -> float | None:
        """A row's Unix time, if that is known."""
        seconds = self.seconds(row) if self.dated else None
        return seconds if seconds is not None and seconds <= LATEST else None

    def label(self, row: int, later: float = 0.0) -> str | None:
        """A row's time, or one so many seconds later, as the recording writes it."""
        if (seconds := self.seconds(row)) is None:
            return None
        first, seconds = self._parts[0], seconds + later
        fast = (first.rate or 2) > 1
        if first.dated and EARLIEST <= seconds <= LATEST:
            return date_text(seconds, first.zone, fast)
        if first.of_day and 0 <= seconds <= LATEST:
            time = date_text(seconds, None, fast)[11:]
            return f"{time} on day {seconds // DAY + 1:,.0f}" if seconds >= DAY else time
        return f"{seconds:,.9g} s"

    def moment(self, row: int) -> str:
        label = self.label(row)
        return f"{label} (sample {row:,})" if label else f"sample {row:,}"


def as_table(
    values: Any,
    channels: Sequence[str] | None = None,
    *,
    rate: float | None = None,
    times: Any = None,
    zone: str | None = None,
) -> Table:
    """Read a sequence, an array of rows, a pandas or Polars frame or series, or MNE's `Raw`.

    Named columns are matched to `channels` by name, and plain ones by position. `rate` and `times`
    overrule the clock that `values` came with, and `zone` is as for `Table.in_zone`. Raises
    ValueError for anything else.
    """
    channels = as_names(channels)
    if isinstance(values, Table):
        table = values.select(channels or values.channels)
    elif hasattr(values, "ch_names") and hasattr(values, "get_data"):
        table = _from_raw(values, channels)
    elif is_frame(values):
        table = Table(**read_frame(values, channels))
    else:
        rows = as_rows(values, len(channels) if channels else None)
        numbers = [ONLY_CHANNEL] if rows.shape[1] == 1 else map(str, range(rows.shape[1]))
        table = Table(rows, tuple(channels or numbers))
    if rate is not None:
        if not 0 < rate < math.inf:
            raise ValueError(f"rate must be a positive number of rows a second, not {rate}")
        table = replace(table, rate=float(rate))
    if times is not None:
        table = replace(table, naive=False, of_day=False, **read_times(times))
    if table.times is not None and len(table.times) != len(table):
        raise ValueError(f"{len(table):,} rows need as many times, not {len(table.times):,}")
    table = table.in_zone(zone)
    if table.times is not None:
        refuse_disorder(table.times)
    return table


def as_tables(
    values: Any, channels: Sequence[str], *, rate: float | None, times: Any, zone: str | None = None
) -> Iterator[Table]:
    """`as_table` of a recording, or of each part if it is an iterator. There is at least one."""
    if not isinstance(values, Iterator):
        yield as_table(values, channels, rate=rate, times=times, zone=zone)
        return
    if times is not None:
        raise ValueError("a recording in parts takes no `times`; each part brings its own")
    table, rows, last = None, 0, -math.inf
    for part in values:
        table = as_table(part, channels, rate=rate, zone=zone)
        if table.times is not None:
            refuse_disorder(table.times[:1], last)
            last = table.times.max(initial=last)
        elif table.rate and not table.start and not isinstance(part, Table):
            table = replace(table, start=rows / table.rate)
        channels, rows = table.channels, rows + len(table)
        yield table
    if table is None:
        raise ValueError("the recording's iterator is empty, or has been used up")


def split_complex(values: Any) -> Table | None:
    """A complex series as its real and imaginary parts, or None for anything else."""
    if isinstance(values, Table) or hasattr(values, "columns") or hasattr(values, "ch_names"):
        return None
    if not np.iscomplexobj(values):
        return None
    series = np.ma.filled(np.asanyarray(values), np.nan)
    parts = as_samples(series.real), as_samples(series.imag)
    return Table(np.column_stack(parts), ("real", "imaginary"))


def _from_raw(raw: Any, channels: Sequence[str] | None) -> Table:
    names = tuple(channels or raw.ch_names)
    date = raw.info["meas_date"]
    return Table(
        as_rows(raw.get_data(positions(names, raw.ch_names)).T, len(names)),
        names,
        rate=float(raw.info["sfreq"]),
        start=raw.first_time + (date.timestamp() if date else 0.0),
        dated=date is not None,
        zone=date and "UTC",
    )

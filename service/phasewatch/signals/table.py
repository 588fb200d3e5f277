"""A recording as a table of named channels in time, from whatever the caller holds it in."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from phasewatch.signals.frames import is_frame, read_frame
from phasewatch.signals.names import ONLY_CHANNEL, as_names, positions
from phasewatch.signals.samples import Floats, as_rows, as_samples
from phasewatch.signals.times import as_times, refuse_disorder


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
    """The zone of that frame's dates. Dates with none are taken as UTC."""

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


class Calendar:
    """The dates of the rows of tables that follow each other. It keeps none of their samples."""

    def __init__(self) -> None:
        self._starts = [0]
        self._clocks: list[Table] = []

    def extend(self, table: Table) -> None:
        self._starts.append(self._starts[-1] + len(table))
        empty, times = np.empty((len(table), 0)), table.times if table.dated else None
        self._clocks.append(Table(empty, (), times, table.rate, table.start, table.dated))

    def date(self, row: int) -> float | None:
        part = bisect_right(self._starts, row, hi=len(self._clocks)) - 1
        return self._clocks[part].date(row - self._starts[part])


def as_table(
    values: Any,
    channels: Sequence[str] | None = None,
    *,
    rate: float | None = None,
    times: Any = None,
) -> Table:
    """Read a sequence, an array of rows, a pandas or Polars frame or series, or MNE's `Raw`.

    Named columns are matched to `channels` by name, and plain ones by position. `rate` and `times`
    overrule the clock that `values` came with. Raises ValueError for anything else.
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
        table = replace(table, times=as_times(times), dated=True)
    if table.times is not None:
        if len(table.times) != len(table):
            raise ValueError(f"{len(table):,} rows need as many times, not {len(table.times):,}")
        refuse_disorder(table.times)
    return table


def as_tables(
    values: Any, channels: Sequence[str], *, rate: float | None, times: Any
) -> Iterator[Table]:
    """`as_table` of a recording, or of each part if it is an iterator. There is at least one."""
    if not isinstance(values, Iterator):
        yield as_table(values, channels, rate=rate, times=times)
        return
    if times is not None:
        raise ValueError("a recording in parts takes no `times`; each part brings its own")
    table, rows, last = None, 0, -math.inf
    for part in values:
        table = as_table(part, channels, rate=rate)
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
    )

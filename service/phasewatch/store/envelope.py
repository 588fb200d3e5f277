"""The least and greatest values of a long log, stretch by stretch, for drawing it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sqlalchemy import case, select

from phasewatch.signals.samples import Counts, Floats
from phasewatch.store import segments, tables
from phasewatch.store.log import Log
from phasewatch.store.packing import unpack_times
from phasewatch.store.reading import StoredSession


class Envelope(NamedTuple):
    starts: Counts
    """The index of each stretch's first row."""
    times: Floats
    """That row's time."""
    least: Floats
    """Stretches by columns; NaN where all are missing."""
    greatest: Floats

    def merged(self, start: int, length: int) -> "Envelope":
        """Those that begin in the same `length` rows, counted from `start`, as one."""
        firsts = np.flatnonzero(np.diff((self.starts - start) // length, prepend=-1))
        least, greatest = (
            np.fmin.reduceat(self.least, firsts),
            np.fmax.reduceat(self.greatest, firsts),
        )
        return Envelope(self.starts[firsts], self.times[firsts], least, greatest)


def envelope(stored: StoredSession, start: int, stop: int, points: int) -> Envelope:
    """At most `points` stretches that together hold the rows in [start, stop), which are kept."""
    length = max(1, -((start - stop) // points))
    nothing = _of_log(Log.empty(start, stored.shape))
    parts = [nothing, *_parts(stored, start, stop, length)]
    return Envelope(*map(np.concatenate, zip(*parts, strict=True))).merged(start, length)


def _parts(stored: StoredSession, start: int, stop: int, length: int) -> Iterator[Envelope]:
    """A segment that is no longer than a stretch is not read: its extremes are stored with it."""
    connection, key, shape, table = stored.connection, stored.row.key, stored.shape, tables.segments
    for chunk in segments.read_chunks(connection, key, start, stop):
        yield _of_log(chunk.between(start, stop).widened(shape)).merged(start, length)
    whole = (table.c.start >= start) & (table.c.stop <= stop)
    summed = whole & (table.c.stop - table.c.start <= length)
    long = (case((summed, None), else_=column) for column in table.c["times", "samples"])
    span = {"which": key, "first": start, "until": stop}
    query = select(*table.c["start", "channels", "first_time", "extremes"], *long)
    query = segments.covering(query, table).execution_options(yield_per=64)
    for first, channels, time, extremes, packed, samples in connection.execute(query, span):
        values = np.frombuffer(extremes if samples is None else samples)
        values = shape.widen(values.reshape(-1, channels + shape.inputs), channels)
        if samples is None:
            yield Envelope(np.array([first]), np.array([time], float), values[:1], values[1:])
        else:
            part = slice(max(0, start - first), max(0, stop - first))
            indices, values = np.arange(first, first + len(values))[part], values[part]
            yield Envelope(indices, unpack_times(packed)[part], values, values).merged(
                start, length
            )
    yield _of_log(stored.tail.between(start, stop))


def _of_log(log: Log) -> Envelope:
    return Envelope(np.arange(log.start, log.stop), log.times, log.values, log.values)

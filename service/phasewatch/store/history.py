"""A session as the store has it at one moment: its rows, and what it is restored from."""

import logging
import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import orjson
from sqlalchemy import Connection, case, select

from phasewatch.monitor.progress import Progress
from phasewatch.signals.samples import Counts, Floats
from phasewatch.store import alarms, catalogue, journal, segments, tables
from phasewatch.store.catalogue import SessionRow
from phasewatch.store.log import Log, Shape, Tail, unpack_times
from phasewatch.store.options import SessionOptions
from phasewatch.store.pace import Pace
from phasewatch.store.saved import RELEARNT_ROWS, Saved, Snapshot
from phasewatch.store.tables import WHICH, snapshots

logger = logging.getLogger(__name__)

_SNAPSHOT = select(snapshots.c.at, snapshots.c.state).where(snapshots.c.key == WHICH)


class Recent(NamedTuple):
    """What is known of a session beyond its last checkpoint."""

    key: int
    tail: Log
    """The rows in the journal, and perhaps some before them."""
    arrived: float
    report: str = ""


class StoredSession:
    """Its methods raise ValueError for what is damaged."""

    def __init__(
        self, connection: Connection, row: SessionRow, recent: Recent | None = None
    ) -> None:
        self.connection, self.row = connection, row
        if recent and recent.key == row.key:
            self.recent = recent

    @property
    def knows_recent(self) -> bool:
        return "recent" in vars(self)

    @cached_property
    def options(self) -> SessionOptions:
        return catalogue.options_of(self.row)

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.options)

    @cached_property
    def recent(self) -> Recent:
        row = self.row
        written: dict[int, float] = {}
        tail = Tail(row.folded, self.shape)
        if row.journal is not None:
            written, _ = journal.replay(self.connection, row.journal, {row.key: tail})
        return Recent(row.key, tail.log(), written.get(row.key, 0.0))

    @cached_property
    def tail(self) -> Log:
        """The rows that are in no segment."""
        tail, folded = self.recent.tail, self.row.folded
        if tail.stop <= folded:
            return Log.empty(folded, self.shape)
        # Memory can be ahead of the store in channels too, which those rows then lack.
        if (ahead := tail.shape.channels) > (known := self.shape.channels):
            columns = [*range(known), *range(ahead, sum(tail.shape))]
            tail = Log(tail.start, tail.times, tail.values[:, columns], tail.predictions[:, :known])
        return tail.between(folded, tail.stop).widened(self.shape)

    @property
    def count(self) -> int:
        return self.tail.stop

    @property
    def settled(self) -> int:
        """A count up to which the findings are surely stored."""
        return min(self.count, self.row.judged) if self.options.monitor else self.count

    @property
    def last_time(self) -> float | None:
        return self.tail.times.item(-1) if len(self.tail) else self.row.last_time

    @cached_property
    def oldest(self) -> int:
        """The index of the oldest row that is kept."""
        first = segments.oldest(self.connection, self.row.key)
        return self.row.folded if first is None else first

    def log(self, start: int, stop: int) -> Log:
        """The rows in [start, stop) that are kept."""
        start = min(start, self.count)
        if start >= self.row.folded:
            return self.tail.between(start, stop)
        whole = Tail(max(start, self.oldest), self.shape)
        for piece in self.pieces(whole.start, stop):
            whole.add(piece)
        return Log.from_bytes(whole.start, self.shape, whole.times, whole.values, whole.predictions)

    def pieces(self, start: int, stop: int) -> Iterator[Log]:
        """`log` a segment at a time, from a `start` that is kept."""
        folded = min(stop, self.row.folded)
        if start < folded:
            for piece in segments.read(self.connection, self.row.key, self.shape, start, folded):
                if piece.start > start:
                    break
                yield piece.between(start, folded).widened(self.shape)
                start = piece.stop
            if start < folded:
                raise ValueError(f"its log has a hole from row {start}")
        yield self.tail.between(start, stop)

    def first_at(self, time: float) -> int:
        """The index of the first row whose time is this or later."""
        found = segments.first_at(self.connection, self.row.key, time)
        return self.tail.start + int(self.tail.times.searchsorted(time)) if found is None else found

    def progress(self) -> Progress | None:
        """None if it cannot be read, and the windows have to start afresh."""
        try:
            return catalogue.progress_of(orjson.loads(self.row.progress))
        except ValueError:
            logger.warning("the windows start afresh", extra={"session": self.row.id})
            return None

    def saved(self) -> Saved:
        row, progress = self.row, self.progress()
        found = self.connection.execute(_SNAPSHOT, {"which": row.key}).first()
        starts = [found.at - RELEARNT_ROWS if found else 0]
        if progress and self.options.monitor:
            starts += [series.start for series in progress.channels.values()] or [0]
        log = self.log(min(*starts, self.count - RELEARNT_ROWS), self.count)
        if not found and log.start:
            log = log.between(log.stop - 2 * RELEARNT_ROWS, log.stop)
        last_time = self.last_time
        return Saved(
            options=self.options,
            log=log,
            created=row.created,
            snapshot=found and Snapshot(*found),
            progress=progress,
            last_time=None if last_time is None or math.isnan(last_time) else last_time,
            timed_from=row.timed_from,
            pace=Pace.from_json(row.pace),
            producer=row.producer,
            producer_from=row.producer_from,
            open_alarms=alarms.open_in_monitor(self.connection, row.key),
        )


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

"""A session as the store has it at one moment: its rows, and what it is restored from."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import orjson
from sqlalchemy import BigInteger, Connection, bindparam, case, func, select

from phasewatch.monitor.monitor import is_current
from phasewatch.monitor.progress import Progress
from phasewatch.signals.names import Columns
from phasewatch.signals.samples import Counts, Floats
from phasewatch.store import alarms, catalogue, journal, segments, tables
from phasewatch.store.catalogue import SessionRow
from phasewatch.store.legacy import first_release
from phasewatch.store.log import (
    Known,
    Log,
    Rows,
    Shape,
    Span,
    Tail,
    arranged,
    compare,
    unpack_times,
)
from phasewatch.store.saved import RELEARNT_ROWS, SHORT_REPLAY, Intake, Pace, Saved, Snapshot
from phasewatch.store.schemas import SessionOptions
from phasewatch.store.segments import Block, Layout
from phasewatch.store.tables import WHICH, snapshots

logger = logging.getLogger(__name__)

_OLDEST = select(func.coalesce(*segments.OLDEST, bindparam("folded", type_=BigInteger)))
_SNAPSHOT = [
    select(column).where(snapshots.c.key == WHICH) for column in snapshots.c["at", "state"]
]
# One statement, since each costs more than its work, and a fleet is loaded after a restart.
_SAVED = _OLDEST.add_columns(
    alarms.OPEN_IN_MONITOR.exists(), *(query.scalar_subquery() for query in _SNAPSHOT)
)


class Recent(NamedTuple):
    """What is known of a session beyond its last checkpoint."""

    key: int
    tail: Log
    """The rows in the journal, and perhaps some before them."""
    arrived: float
    report: str = ""
    options: SessionOptions | None = None
    """Those of the tail, if it comes from memory, which can be ahead of the store."""
    intake: Intake | None = None
    ahead: Sequence[Rows] = ()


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
            written, _ = journal.replay(self.connection, {row.key: row.journal}, {row.key: tail})
        return Recent(row.key, tail.log(), written.get(row.key, 0.0), ahead=[tail.ahead])

    @cached_property
    def tail(self) -> Log:
        """The rows that are in no segment."""
        tail, folded = self.recent.tail, self.row.folded
        if tail.stop <= folded:
            return Log.empty(folded, self.shape)
        return tail.between(folded, tail.stop).arranged(
            self.recent.options or self.options, self.options
        )

    @cached_property
    def intake(self) -> Intake:
        return self.recent.intake or Intake.from_json(self.row.intake)

    @cached_property
    def ahead(self) -> Rows:
        """The rows that wait to be watched."""
        rows = Rows.joined([Rows.unpack(self.row.ahead, sum(self.shape)), *self.recent.ahead])
        if not len(rows.times):
            return rows
        line = Intake.from_json(self.row.intake).line(self.count, self.last_time)
        return rows.only(rows.times > line).merged()

    @cached_property
    def behind(self) -> Rows:
        """The rows of which it is not yet known whether they are late, or their clock went back."""
        return Rows.unpack(self.row.behind, sum(self.shape))

    @cached_property
    def _layouts(self) -> list[Layout]:
        return segments.layouts_of(self.row)

    def read_as(self, options: SessionOptions) -> None:
        """Give the log and the late rows in the columns of options that are not yet stored."""
        self._layouts.append(Layout(self.row.folded, self.options))
        self.options = options

    def columns_at(self, index: int) -> Columns:
        """The columns of the segment that holds a row, but for channels that it lacks."""
        return next((old.columns for old in self._layouts if index < old.stop), self.options)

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
        named = {"which": self.row.key, "folded": self.row.folded}
        return int(self.connection.execute(_OLDEST, named).scalar_one())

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
            for piece in segments.read(self.connection, self.row.key, start, folded):
                if piece.start > start:
                    break
                yield piece.between(start, folded).arranged(self.columns_at(start), self.options)
                start = piece.stop
            if start < folded:
                raise ValueError(f"its log has a hole from row {start}")
        yield self.tail.between(start, stop)

    def indices(self, span: Span) -> tuple[int, int]:
        """The first of the log's rows that a span holds, and the row after the last."""
        start, stop = self.oldest, self.count
        if math.isfinite(span.since) or math.isfinite(span.until):
            times, first = self.tail.times, self.tail.start
            ends = (first + np.flatnonzero((times >= span.since) & (times < span.until))).tolist()
            found = segments.within(self.connection, self.row.key, span.since, span.until)
            if found is None and not ends:
                found = (first, first) if math.isfinite(span.since) else (start, self._untimed())
            stop = ends[-1] + 1 if ends or not found else found[1]
            if math.isfinite(span.since):
                start = found[0] if found else ends[0]
        start = min(max(start, span.start), self.count)
        return start, max(start, min(stop, span.stop))

    def _untimed(self) -> int:
        """The row after those that have no time."""
        found = segments.within(self.connection, self.row.key, -math.inf, math.inf)
        return found[0] if found else self.row.folded

    def blocks(self, span: Span) -> list[Block]:
        return segments.late_blocks(self.connection, self.row.key, span) if self.intake.late else []

    def block(self, block: Block, span: Span) -> Rows:
        rows = segments.read_late(self.connection, self.row.key, block, self.options.columns)
        return rows.only(span.holds(rows.places, rows.times))

    def waiting(self, span: Span) -> Rows:
        rows = Rows.joined([self.behind, Rows.of(self.ahead.times, self.ahead.values, self.count)])
        return rows.only(span.holds(rows.places, rows.times))

    def unwatched(self, span: Span) -> Iterator[Rows]:
        """The late and the waiting rows, in the order in which they came."""
        yield from (self.block(block, span) for block in self.blocks(span))
        yield self.waiting(span)

    def known(self, rows: Rows, unstored: Sequence[Rows]) -> Known:
        """What it has at and around the rising times of these rows."""
        restarted, times = self.intake.restarted, rows.times
        wanted = segments.around(self.connection, self.row.key, times, restarted)
        logs = chain(*(self.pieces(*stretch) for stretch in wanted), self.tail.runs())
        span = Span(since=times.item(0), until=math.nextafter(times.item(-1), math.inf))
        others = chain((self.block(block, span) for block in self.blocks(span)), unstored)
        return compare(rows, logs, others, restarted, self.count)

    def progress(self) -> Progress | None:
        """None if it cannot be read, and the windows have to start afresh."""
        try:
            return Progress.model_validate(first_release.progress(orjson.loads(self.row.progress)))
        except ValueError:
            logger.warning("the windows start afresh", extra={"session": self.row.id})
            return None

    def saved(self) -> Saved:
        row, progress = self.row, self.progress()
        named = {"which": row.key, "folded": row.folded}
        self.oldest, alarmed, at, state = self.connection.execute(_SAVED, named).one()
        found = None if state is None else Snapshot(at, state)
        opened = alarms.open_in_monitor(self.connection, row.key) if alarmed else []
        starts = [found.at if found else 0]
        if opened or not (found and is_current(found.state)):  # it may have to learn anew
            starts[0] -= RELEARNT_ROWS
        if progress and self.options.monitor:
            starts += [series.start for series in progress.channels.values()] or [0]
        log = self.log(min(*starts, self.count - SHORT_REPLAY), self.count)
        if not found and log.start:
            log = log.between(log.stop - 2 * RELEARNT_ROWS, log.stop)
        last_time = self.last_time
        return Saved(
            options=self.options,
            log=log,
            created=row.created,
            snapshot=found,
            progress=progress,
            last_time=None if last_time is None or math.isnan(last_time) else last_time,
            timed_from=row.timed_from,
            pace=Pace.from_json(row.pace),
            producer=row.producer,
            producer_from=row.producer_from,
            open_alarms=opened,
            intake=Intake.from_json(row.intake),
            ahead=self.ahead,
            behind=self.behind,
        )


class Page(NamedTuple):
    """Rows in the order of their places and times, watched or not."""

    start: int
    rows: Rows
    watched: np.ndarray
    """Whether each is the log's row at its place."""
    predictions: Floats
    more: Span | None


def page(stored: StoredSession, span: Span, limit: int, unwatched: bool = True) -> Page:
    first, stop = stored.indices(span)
    logs, places, start = [Log.empty(first, stored.shape)], [np.empty(0, np.int64)], first
    while start < stop and sum(map(len, logs)) <= limit:
        log = stored.log(start, min(stop, start + limit + 1))
        indices, start = np.arange(log.start, log.stop), log.stop
        held = span.holds(indices, log.times)
        logs.append(Log(first, log.times[held], log.values[held], log.predictions[held]))
        places.append(indices[held])
    log = Log.joined(logs)
    rows = logged = Rows(np.concatenate(places), log.times, log.values)
    watched, predictions = np.ones(len(log), bool), log.predictions
    if unwatched and (others := _first_unwatched(stored, span, logged, limit)):
        rows = Rows.joined([logged, *others]).merged()
        rank = logged.places.searchsorted(rows.places)
        place, time = np.append(logged.places, -1)[rank], np.append(logged.times, 0)[rank]
        watched = (place == rows.places) & ((time == rows.times) | np.isnan(rows.times))
        predictions = np.full((len(watched), stored.shape.channels, 4), np.nan)
        predictions[watched] = log.predictions
    more = None
    if len(rows.times) > limit:
        within = rows.places[limit] == rows.places[limit - 1]
        resume = rows.times.item(limit) if within else -math.inf
        more = span._replace(start=rows.places.item(limit), resume=resume)
    first = min(rows.places.item(0), stored.count) if len(rows.times) else first
    return Page(first, rows.only(slice(limit)), watched[:limit], predictions[:limit], more)


def _first_unwatched(stored: StoredSession, span: Span, logged: Rows, limit: int) -> list[Rows]:
    """All that can be among the first `limit` rows and one more, as they came."""
    found: dict[Block, Rows] = {}
    keys = Rows(logged.places, logged.times, logged.values[:, :0])
    for block in sorted(stored.blocks(span), key=attrgetter("lowest")):
        if len(keys.times) > limit and block.lowest > (keys.places[limit], keys.times[limit]):
            break
        found[block] = rows = stored.block(block, span)
        keys = Rows.joined([keys, rows._replace(values=rows.values[:, :0])]).merged()
    parts = [*(found[block] for block in sorted(found)), stored.waiting(span)]
    return [rows for rows in parts if len(rows.times)]


class Envelope(NamedTuple):
    """The least and greatest values of a long log, stretch by stretch, for drawing it."""

    starts: Counts
    """The place of each stretch's first row."""
    times: Floats
    """That row's time."""
    least: Floats
    """Stretches by columns; NaN where all are missing."""
    greatest: Floats
    counts: Counts

    def merged(self, groups: Counts) -> "Envelope":
        """Neighbours in the same group as one."""
        firsts = np.flatnonzero(np.diff(groups, prepend=-1))
        return Envelope(
            self.starts[firsts],
            self.times[firsts],
            np.fmin.reduceat(self.least, firsts),
            np.fmax.reduceat(self.greatest, firsts),
            np.add.reduceat(self.counts, firsts),
        )


def envelope(stored: StoredSession, span: Span, points: int, unwatched: bool = True) -> Envelope:
    """At most `points` stretches that together hold a span's rows."""
    start, stop = stored.indices(span)
    others = sum(len(rows.times) for rows in stored.unwatched(span)) if unwatched else 0
    length = max(1, -((start - stop - others) // points))
    parts = list(_stretches(stored, span._replace(start=start, stop=stop), length))
    for rows in map(Rows.merged, stored.unwatched(span) if others else ()):
        parts.append(
            _each(rows).merged(np.arange(len(rows.times)) // length + rows.places // length)
        )
    whole = Envelope(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((whole.times, whole.starts))
    whole = Envelope._make(column[order] for column in whole)
    return whole.merged((whole.counts.cumsum() - whole.counts) // length)


def _stretches(stored: StoredSession, span: Span, length: int) -> Iterator[Envelope]:
    """A segment that is no longer than a stretch is not read: its extremes are stored with it."""
    connection, key, table = stored.connection, stored.row.key, tables.segments
    options, start, stop = stored.options, span.start, span.stop

    def cut(first: int, times: Floats, values: Floats) -> Envelope:
        rows = Rows(np.arange(first, first + len(times)), times, values)
        rows = rows.only(span.holds(rows.places, times))
        return _each(rows).merged((rows.places - start) // length)

    for chunk in first_release.read(connection, key, start, stop):
        chunk = chunk.arranged(stored.columns_at(chunk.start), options)
        yield cut(chunk.start, chunk.times, chunk.values)
    timely = (table.c.first_time >= span.since) & (table.c.last_time < span.until)
    whole = (table.c.start >= start) & (table.c.stop <= stop) & timely
    summed = whole & (table.c.stop - table.c.start <= length)
    long = (case((summed, None), else_=column) for column in table.c["times", "samples"])
    query = select(*table.c["start", "stop", "channels", "first_time", "extremes"], *long)
    query = tables.covering(query, table).execution_options(yield_per=64)
    found = connection.execute(query, {"which": key, "first": start, "until": stop})
    for first, end, channels, time, extremes, packed, samples in found:
        had = stored.columns_at(first)
        names = had.watched[:channels] + had.inputs
        values = np.frombuffer(extremes if samples is None else samples).reshape(-1, len(names))
        values = arranged(values, names, options.columns)
        if samples is None:
            place, count = np.array([first]), np.array([end - first])
            yield Envelope(place, np.array([time], float), values[:1], values[1:], count)
        else:
            yield cut(first, unpack_times(packed), values)
    yield cut(stored.tail.start, stored.tail.times, stored.tail.values)


def _each(rows: Rows) -> Envelope:
    return Envelope(*rows, rows.values, np.ones(len(rows.times), np.int64))

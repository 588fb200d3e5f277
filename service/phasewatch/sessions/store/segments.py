"""A session's log on disk: segments of many rows each, after any chunks that 0.1.0 left."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sqlalchemy import Connection, Table, bindparam, func, select

from phasewatch.sessions.log import SAMPLE_BYTES, Log, Shape
from phasewatch.sessions.store import statements
from phasewatch.sessions.store.packing import pack_times, unpack_times
from phasewatch.sessions.store.statements import Query, Row
from phasewatch.sessions.store.tables import chunks, segments

MOST_ROWS = 10_000
MOST_BYTES = 2 * 2**20
# A segment shorter than this is rewritten with the rows that follow, which keeps slow logs compact.
FEW_ROWS, FEW_BYTES = 128, 16 * 1024
_UNTIMED = np.float64(np.nan).tobytes()
_LOG = segments.c["start", "channels", "times", "samples", "predictions"]
_ENDING_AT = segments.c.key == bindparam("which"), segments.c.stop == bindparam("at")
_SHORT = select(*_LOG).where(
    *_ENDING_AT,
    segments.c.stop - segments.c.start < FEW_ROWS,
    func.length(segments.c.predictions) < FEW_BYTES,
    segments.c.last_time - segments.c.first_time <= bindparam("span"),
)


def append(connection: Connection, logs: Mapping[int, Log], now: float, span: float) -> None:
    """Add rows to each key's log. A segment that covers more than `span` seconds is left alone."""
    rows: statements.Rows = []
    for key, log in logs.items():
        if 0 < len(log) < FEW_ROWS and log.start:
            place = {"which": key, "at": log.start}
            short = connection.execute(_SHORT, place | {"span": span}).first()
            if short and short.channels == log.shape.channels:
                connection.execute(segments.delete().where(*_ENDING_AT), place)
                earlier = _log(short, log.shape)
                names = "times", "values", "predictions"
                parts = (np.concatenate([getattr(earlier, n), getattr(log, n)]) for n in names)
                log = Log(earlier.start, *parts)
        step = min(MOST_ROWS, max(1, MOST_BYTES // sum(log.shape.widths)))
        rows += (_row(key, log.between(i, i + step), now) for i in range(log.start, log.stop, step))
    statements.insert(connection, segments, rows)


def _row(key: int, log: Log, now: float) -> dict[str, Any]:
    first, last = float(np.fmin.reduce(log.times)), log.times.item(-1)
    return {
        "key": key,
        "start": log.start,
        "stop": log.stop,
        "channels": log.shape.channels,
        "written": now,
        "first_time": None if math.isnan(first) else first,
        "last_time": None if math.isnan(last) else last,
        "extremes": np.fmin.reduce(log.values).tobytes() + np.fmax.reduce(log.values).tobytes(),
        "times": pack_times(log.times),
        "samples": log.values.tobytes(),
        "predictions": log.predictions.tobytes(),
    }


def _log(row: Row, shape: Shape) -> Log:
    start, channels, times, samples, predictions = row
    shape = Shape(channels, shape.inputs)
    return Log.from_bytes(start, shape, unpack_times(times).data.cast("B"), samples, predictions)


def covering(query: Query, table: Table, key: int, start: int, stop: int) -> Query:
    """Limits a query to the rows of `table` that hold part of [start, stop), in order."""
    ours = table.c.key == key
    last = select(func.min(table.c.stop)).where(ours, table.c.stop >= stop).scalar_subquery()
    within = table.c.stop > start, table.c.stop <= func.coalesce(last, stop)
    return query.where(ours, *within).order_by(table.c.stop)


def read(connection: Connection, key: int, shape: Shape, start: int, stop: int) -> Iterator[Log]:
    """The stored pieces that hold part of [start, stop), each in the shape that it had."""
    first = _first_segment(connection, key)
    if first is None or start < first:
        yield from read_chunks(connection, key, start, stop)
    query = covering(select(*_LOG), segments, key, start, stop)
    with connection.execute(query.execution_options(yield_per=16)) as found:
        yield from (log for row in found if (log := _log(row, shape)).start < stop)


def read_chunks(connection: Connection, key: int, start: int, stop: int) -> Iterator[Log]:
    query = covering(select(*chunks.c["stop", "samples", "predictions"]), chunks, key, start, stop)
    with connection.execute(query.execution_options(yield_per=200)) as found:
        for end, samples, predictions in found:
            count = len(samples) // SAMPLE_BYTES
            yield Log.from_bytes(end - count, Shape(1, 0), _UNTIMED * count, samples, predictions)


def oldest(connection: Connection, key: int) -> int | None:
    """The index of the oldest row that is kept."""
    start = chunks.c.stop - func.length(chunks.c.samples) // SAMPLE_BYTES
    first = connection.scalar(
        select(start).where(chunks.c.key == key).order_by(chunks.c.stop).limit(1)
    )
    return _first_segment(connection, key) if first is None else int(first)


def _first_segment(connection: Connection, key: int) -> int | None:
    query = select(segments.c.start).where(segments.c.key == key).order_by(segments.c.stop)
    start: int | None = connection.scalar(query.limit(1))
    return start


def time_of(connection: Connection, key: int, index: int) -> float | None:
    query = covering(select(segments.c.start, segments.c.times), segments, key, index, index + 1)
    found = connection.execute(query).first()
    if found is None or found.start > index:
        return None
    time = unpack_times(found.times).item(index - found.start)
    return None if math.isnan(time) else time


def first_at(connection: Connection, key: int, time: float) -> int | None:
    """The index of the first row whose time is this or later."""
    query = select(segments.c.start, segments.c.times).where(segments.c.key == key)
    query = query.where(segments.c.last_time >= time).order_by(segments.c.stop).limit(1)
    found = connection.execute(query).first()
    return (
        None if found is None else found.start + int((unpack_times(found.times) >= time).argmax())
    )


def trim(connection: Connection, key: int, stop: int) -> None:
    """Drop the pieces that end at or before row `stop`."""
    for table in (chunks, segments):
        connection.execute(table.delete().where(table.c.key == key, table.c.stop <= stop))

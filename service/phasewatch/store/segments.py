"""A session's log on disk: segments of many rows each, after any chunks that 0.1.0 left."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sqlalchemy import BigInteger, ColumnElement, Connection, Table, bindparam, func, select

from phasewatch.store import tables
from phasewatch.store.log import (
    SAMPLE_BYTES,
    Log,
    Shape,
    pack_floats,
    pack_times,
    unpack_floats,
    unpack_times,
)
from phasewatch.store.options import SessionLimits
from phasewatch.store.saved import TRACE_ROWS
from phasewatch.store.tables import WHICH, Query, Row, chunks, segments, sessions, summaries

MOST_ROWS = 10_000
MOST_BYTES = 2 * 2**20
# A segment shorter than this is rewritten with the rows that follow, which keeps slow logs compact.
FEW_ROWS, FEW_BYTES = 128, 16 * 1024
_UNTIMED = np.float64(np.nan).tobytes()
_LOG = segments.c["start", "channels", "times", "samples", "predictions"]
_ENDING_AT = segments.c.key == WHICH, segments.c.stop == bindparam("at")
_DROP = segments.delete().where(*_ENDING_AT)
_SHORT = select(*_LOG).where(
    *_ENDING_AT,
    segments.c.stop - segments.c.start < FEW_ROWS,
    func.length(segments.c.predictions) < FEW_BYTES,
    segments.c.last_time - segments.c.first_time <= bindparam("span"),
)


def append(connection: Connection, logs: Mapping[int, Log], now: float, span: float) -> None:
    """Add rows to each key's log. A segment that covers more than `span` seconds is left alone."""
    rows: tables.Rows = []
    for key, log in logs.items():
        if 0 < len(log) < FEW_ROWS and log.start:
            place = {"which": key, "at": log.start}
            short = connection.execute(_SHORT, place | {"span": span}).first()
            if short and short.channels == log.shape.channels:
                connection.execute(_DROP, place)
                earlier = _log(short, log.shape)
                names = "times", "values", "predictions"
                parts = (np.concatenate([getattr(earlier, n), getattr(log, n)]) for n in names)
                log = Log(earlier.start, *parts)
        step = min(MOST_ROWS, max(1, MOST_BYTES // sum(log.shape.widths)))
        rows += (_row(key, log.between(i, i + step), now) for i in range(log.start, log.stop, step))
    tables.insert(connection, segments, rows)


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
        "predictions": pack_floats(log.predictions),
    }


def _log(row: Row, shape: Shape) -> Log:
    start, channels, times, samples, predictions = row
    shape = Shape(channels, shape.inputs)
    times = unpack_times(times)
    predictions = unpack_floats(predictions, len(times), 4 * channels)
    return Log.from_bytes(start, shape, times.tobytes(), samples, predictions)


def covering(query: Query, table: Table) -> Query:
    """Limits a query to the rows of `table` that hold part of [`first`, `until`), in order."""
    ours, first, until = (
        table.c.key == WHICH,
        bindparam("first", type_=BigInteger),
        bindparam("until", type_=BigInteger),
    )
    last = select(func.min(table.c.stop)).where(ours, table.c.stop >= until).scalar_subquery()
    within = table.c.stop > first, table.c.stop <= func.coalesce(last, until)
    return query.where(ours, *within).order_by(table.c.stop)


def _earliest(table: Table, start: ColumnElement[Any]) -> ColumnElement[Any]:
    query = select(start).where(table.c.key == WHICH).order_by(table.c.stop)
    return query.limit(1).scalar_subquery()


_SEGMENTS = covering(select(*_LOG), segments).execution_options(yield_per=16)
_CHUNKS = covering(select(*chunks.c["stop", "samples", "predictions"]), chunks)
_CHUNKS = _CHUNKS.execution_options(yield_per=200)
_TIMES = covering(select(segments.c.start, segments.c.times), segments)
_OLDEST = select(
    _earliest(chunks, chunks.c.stop - func.length(chunks.c.samples) // SAMPLE_BYTES),
    _earliest(segments, segments.c.start),
)


def read(connection: Connection, key: int, shape: Shape, start: int, stop: int) -> Iterator[Log]:
    """The stored pieces that hold part of [start, stop), each in the shape that it had."""
    yield from read_chunks(connection, key, start, stop)
    with connection.execute(_SEGMENTS, {"which": key, "first": start, "until": stop}) as found:
        yield from (log for row in found if (log := _log(row, shape)).start < stop)


def read_chunks(connection: Connection, key: int, start: int, stop: int) -> Iterator[Log]:
    with connection.execute(_CHUNKS, {"which": key, "first": start, "until": stop}) as found:
        for end, samples, predictions in found:
            count = len(samples) // SAMPLE_BYTES
            yield Log.from_bytes(end - count, Shape(1, 0), _UNTIMED * count, samples, predictions)


def oldest(connection: Connection, key: int) -> int | None:
    """The index of the oldest row that is kept."""
    starts = connection.execute(_OLDEST, {"which": key}).one()
    return next((int(start) for start in starts if start is not None), None)


def time_of(connection: Connection, key: int, index: int) -> float | None:
    found = connection.execute(_TIMES, {"which": key, "first": index, "until": index + 1}).first()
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


# The log is trimmed each time that it has grown by this many rows.
TRIM_ROWS = 5_000

_TRACES = select(summaries.c.key, summaries.c.trace).where(summaries.c.key.in_(tables.KEYS))


def fold(
    connection: Connection,
    rows: Mapping[int, Row],
    tails: Mapping[int, Log],
    now: float,
    limits: SessionLimits,
) -> None:
    """`rows` are the sessions', locked. What their segments have already is passed over."""
    parts = {key: tail.between(rows[key].folded, tail.stop) for key, tail in tails.items()}
    if not (logs := {key: log for key, log in parts.items() if len(log)}):
        return
    # Retention drops whole segments, so none may be kept open for much of it.
    append(connection, logs, now, (limits.retention or math.inf) / 10)
    short = [key for key, log in logs.items() if len(log) < TRACE_ROWS]
    earlier = dict(connection.execute(_TRACES, {"keys": short}).all()) if short else {}
    traces = [{"which": key, "trace": trace(earlier.get(key), log)} for key, log in logs.items()]
    tables.update(connection, summaries, traces)
    ends = [
        {"which": key, "folded": log.stop, "last_time": log.times.item(-1)}
        for key, log in logs.items()
    ]
    tables.update(connection, sessions, ends)


def trace(earlier: bytes | None, log: Log) -> bytes:
    """The first channel's latest values."""
    return ((earlier or b"") + log.values[-TRACE_ROWS:, 0].tobytes())[-TRACE_ROWS * SAMPLE_BYTES :]

"""A session's rows on disk: its log, in segments in none of which the times fall, and late rows.

A late row came after later ones had been watched. It lies in a block beside the log, and has a
place instead of an index: that of the watched row which it comes before, or adds fields to.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import orjson
from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, func, select

from phasewatch.signals.names import Columns
from phasewatch.signals.samples import Floats
from phasewatch.store import tables
from phasewatch.store.legacy import first_release
from phasewatch.store.log import (
    SAMPLE_BYTES,
    Log,
    Rows,
    Shape,
    Span,
    arranged,
    pack_floats,
    pack_times,
    unpack_floats,
    unpack_times,
)
from phasewatch.store.saved import TRACE_ROWS
from phasewatch.store.schemas import SessionLimits
from phasewatch.store.tables import (
    WHICH,
    Row,
    chunks,
    covering,
    late,
    segments,
    sessions,
    summaries,
)

MOST_ROWS = 10_000
MOST_BYTES = 2 * 2**20
# A segment shorter than this is rewritten with the rows that follow, which keeps slow logs compact.
FEW_ROWS, FEW_BYTES = 128, 16 * 1024
FEW_LATE_BYTES = 2_000  # likewise
_NEWEST = select(late).where(late.c.key == WHICH).order_by(late.c.stop.desc()).limit(1)
_LOG = segments.c["start", "channels", "times", "samples", "predictions"]
_ENDING_AT = segments.c.key == WHICH, segments.c.stop == bindparam("at")
_DROP = segments.delete().where(*_ENDING_AT)
_SHORT = select(*_LOG).where(
    *_ENDING_AT,
    segments.c.stop - segments.c.start < FEW_ROWS,
    func.length(segments.c.predictions) < FEW_BYTES,
    segments.c.last_time - segments.c.first_time <= bindparam("span"),
)


def append(
    connection: Connection,
    logs: Mapping[int, Log],
    now: float,
    span: float,
    fixed: Mapping[int, int],
) -> None:
    """Add rows to each key's log. A segment that covers more than `span` seconds is left alone.

    So are those before the row that `fixed` gives for a key, which have other columns.
    """
    rows: tables.Rows = []
    for key, log in logs.items():
        if 0 < len(log) < FEW_ROWS and log.start:
            place = {"which": key, "at": log.start}
            short = connection.execute(_SHORT, place | {"span": span}).first()
            if short and short.channels == log.shape.channels and short.start >= fixed.get(key, 0):
                connection.execute(_DROP, place)
                log = Log.joined([_log(short), log])
        step = min(MOST_ROWS, max(1, MOST_BYTES // sum(log.shape.widths)))
        for run in log.runs():
            rows += (
                _row(key, run.between(i, i + step), now) for i in range(run.start, run.stop, step)
            )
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


def _log(row: Row) -> Log:
    start, channels, packed, samples, predictions = row
    times = unpack_times(packed)
    shape = Shape(channels, len(samples) // max(1, times.nbytes) - channels)
    predictions = unpack_floats(predictions, len(times), 4 * channels)
    return Log.from_bytes(start, shape, times.tobytes(), samples, predictions)


_SEGMENTS = covering(select(*_LOG), segments).execution_options(yield_per=16)
_TIMES = covering(select(segments.c.start, segments.c.times), segments)
_FIRST = select(segments.c.start).where(segments.c.key == WHICH).order_by(segments.c.stop).limit(1)
OLDEST = first_release.OLDEST, _FIRST.scalar_subquery()
"""The index of the oldest row that is kept: the first of these that is not null."""


def read(connection: Connection, key: int, start: int, stop: int) -> Iterator[Log]:
    """The stored pieces that hold part of [start, stop), each in the columns that it had."""
    with connection.execute(_SEGMENTS, {"which": key, "first": start, "until": stop}) as found:
        logs = (_log(row) for row in found if row.start < stop)
        first = list(islice(logs, 1))
        if not first or first[0].start > start:  # only then can 0.1.0 have stored some of them
            yield from first_release.read(connection, key, start, stop)
        yield from chain(first, logs)


def time_of(connection: Connection, key: int, index: int) -> float | None:
    found = connection.execute(_TIMES, {"which": key, "first": index, "until": index + 1}).first()
    if found is None or found.start > index:
        return None
    time = unpack_times(found.times).item(index - found.start)
    return None if math.isnan(time) else time


def within(connection: Connection, key: int, since: float, until: float) -> tuple[int, int] | None:
    """The first row with a time in [since, until), and the row after the last."""
    query = select(segments.c.start, segments.c.times).limit(1)
    query = query.where(
        segments.c.key == key, segments.c.last_time >= since, segments.c.first_time < until
    )
    if (first := connection.execute(query.order_by(segments.c.stop)).first()) is None:
        return None
    last = connection.execute(query.order_by(segments.c.stop.desc())).one()
    return (
        first.start + int((unpack_times(first.times) >= since).argmax()),
        last.start + int((~(unpack_times(last.times) >= until)).sum()),
    )


def around(
    connection: Connection, key: int, times: Floats, restarted: int
) -> list[tuple[int, int]]:
    """The stretches of rows that hold these rising times, or their neighbours since `restarted`."""
    query = select(*segments.c["start", "stop", "first_time", "last_time"]).where(
        segments.c.key == key, segments.c.last_time.is_not(None)
    )
    found = [tuple(row) for row in connection.execute(query.order_by(segments.c.stop))]
    start, stop, first, last = np.array(found, float).reshape(-1, 4).T
    current = stop > restarted
    # Each is wanted for the times up to the next one's first, and from the last of the one before.
    before, after = np.append(-np.inf, last[current])[:-1], np.append(first[current], np.inf)[1:]
    first[current], last[current] = before, after
    wanted = times.searchsorted(first) < times.searchsorted(last, "right")
    return [(int(a), int(b)) for a, b in zip(start[wanted], stop[wanted], strict=True)]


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
    fixed = {key: old[-1].stop for key in logs if (old := layouts_of(rows[key]))}
    append(connection, logs, now, (limits.retention or math.inf) / 10, fixed)
    short = [key for key, log in logs.items() if len(log) < TRACE_ROWS]
    earlier = dict(connection.execute(_TRACES, {"keys": short}).all()) if short else {}
    traces = [{"which": key, "trace": trace(earlier.get(key), log)} for key, log in logs.items()]
    tables.update(connection, summaries, traces)
    ends = [
        {"which": key, "folded": log.stop, "last_time": log.times.item(-1)}
        for key, log in logs.items()
    ]
    tables.update(connection, sessions, ends)


class Layout(NamedTuple):
    """The columns of the segments before the row `stop`, where a session's inputs were changed."""

    stop: int
    columns: Columns


def layouts_of(row: Row) -> list[Layout]:
    return _LAYOUTS.validate_json(row.layouts) if row.layouts else []


def rearrange(connection: Connection, row: Row, had: Columns) -> None:
    """Note that the segments so far of a locked session have other columns than later ones."""
    layout = Layout(row.folded, Columns(channels=had.channels, inputs=had.inputs))
    text = _LAYOUTS.dump_json([*layouts_of(row), layout]).decode()
    tables.update(connection, sessions, [{"which": row.key, "layouts": text}])


_LAYOUTS = TypeAdapter(list[Layout])


def trace(earlier: bytes | None, log: Log) -> bytes:
    """The first channel's latest values."""
    return ((earlier or b"") + log.values[-TRACE_ROWS:, 0].tobytes())[-TRACE_ROWS * SAMPLE_BYTES :]


def add_late(
    connection: Connection,
    key: int,
    rows: Rows,
    stop: int,
    columns: Sequence[str],
    now: float,
    span: float,
) -> None:
    """Store the rows that bring a session's count of late ones to `stop`, unless they are there.

    A block that is older than `span` seconds is left alone.
    """
    names = orjson.dumps(columns).decode()
    if newest := connection.execute(_NEWEST, {"which": key}).first():
        rows = rows.only(slice(max(0, newest.stop - stop + len(rows.times)), None))
        if (
            len(newest.data) < FEW_LATE_BYTES
            and newest.names == names
            and now - newest.written < span
        ):
            connection.execute(late.delete().filter_by(key=key, stop=newest.stop))
            rows, now = Rows.joined([Rows.unpack(newest.data, len(columns)), rows]), newest.written
    count = len(rows.times)
    step = min(MOST_ROWS, MOST_BYTES // (SAMPLE_BYTES * (len(columns) + 2)))
    blocks: tables.Rows = []
    for first in range(0, count, step):
        part = rows.only(slice(first, first + step))
        blocks.append(
            {
                "key": key,
                "stop": stop - count + first + len(part.times),
                "low": int(part.places.min()),
                "high": int(part.places.max()),
                "first_time": float(part.times.min()),
                "last_time": float(part.times.max()),
                "written": now,
                "names": names,
                "data": part.pack(),
            }
        )
    tables.insert(connection, late, blocks)


class Block(NamedTuple):
    stop: int
    """Greater for a block that came later."""
    lowest: tuple[int, float]
    """No place and time of its rows is less."""


def late_blocks(connection: Connection, key: int, span: Span) -> list[Block]:
    """Those that may hold rows of a span, in the order in which they came."""
    query = select(late.c.stop, late.c.low, late.c.first_time).where(
        late.c.key == key,
        late.c.high >= span.start,
        late.c.low < span.stop,
        (late.c.high > span.start) | (late.c.last_time >= span.resume),
        late.c.last_time >= span.since,
        late.c.first_time < span.until,
    )
    found = connection.execute(query.order_by(late.c.stop))
    return [Block(stop, (low, time)) for stop, low, time in found]


def read_late(connection: Connection, key: int, block: Block, columns: Sequence[str]) -> Rows:
    query = select(late.c.names, late.c.data).filter_by(key=key, stop=block.stop)
    text, data = connection.execute(query).one()
    rows = Rows.unpack(data, len(names := orjson.loads(text)))
    return rows._replace(values=arranged(rows.values, names, columns))


def trim_late(connection: Connection, key: int, oldest: int, stop: int) -> None:
    """Drop the blocks that lie before the row `oldest`, or had come by the count `stop`."""
    gone = (late.c.high < oldest) | (late.c.stop <= stop)
    connection.execute(late.delete().where(late.c.key == key, gone))

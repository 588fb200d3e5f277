"""Rows that came after later ones had been watched. They lie beside the log, and have no index.

Each has a place instead: the index of the watched row that it comes before, or adds fields to.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import orjson
from sqlalchemy import Connection, select

from phasewatch.signals.samples import Counts, Floats
from phasewatch.store import tables
from phasewatch.store.log import SAMPLE_BYTES, Log, Rows, arranged
from phasewatch.store.tables import WHICH, late

END = 2**53
"""The place of a row that lies far in the future."""
MOST_ROWS, MOST_BYTES = 10_000, 2 * 2**20  # of a block
FEW_BYTES = 2_000  # a smaller block is rewritten with the rows that follow

_NEWEST = select(late).where(late.c.key == WHICH).order_by(late.c.stop.desc()).limit(1)


class Span(NamedTuple):
    """The rows with a place in [start, stop) and a time in [since, until)."""

    start: int = 0
    stop: int = END + 1
    since: float = -math.inf
    until: float = math.inf
    resume: float = -math.inf
    """The earliest time at the place `start`."""

    def holds(self, places: Counts, times: Floats) -> np.ndarray:
        early = (times < self.since) | ((places == self.start) & (times < self.resume))
        return np.asarray(
            (places >= self.start) & (places < self.stop) & ~early & ~(times >= self.until)
        )


def add(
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
        if len(newest.data) < FEW_BYTES and newest.names == names and now - newest.written < span:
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


def blocks(connection: Connection, key: int, span: Span) -> list[Block]:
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


def read(connection: Connection, key: int, block: Block, columns: Sequence[str]) -> Rows:
    query = select(late.c.names, late.c.data).filter_by(key=key, stop=block.stop)
    text, data = connection.execute(query).one()
    rows = Rows.unpack(data, len(names := orjson.loads(text)))
    return rows._replace(values=arranged(rows.values, names, columns))


def trim(connection: Connection, key: int, oldest: int, stop: int) -> None:
    """Drop the blocks that lie before the row `oldest`, or had come by the count `stop`."""
    gone = (late.c.high < oldest) | (late.c.stop <= stop)
    connection.execute(late.delete().where(late.c.key == key, gone))


class Known(NamedTuple):
    """What a session has at and around the times of some rows."""

    places: Counts
    previous: Floats
    """The time of the watched row before each, or minus infinity."""
    following: Floats
    """That of the watched row at its place, or infinity."""
    repeated: np.ndarray
    differs: np.ndarray
    """Whether a field has another value at that time."""
    shares_field: np.ndarray
    """Whether the watched row at its place has one of its fields."""


def compare(
    rows: Rows, logs: Iterable[Log], others: Iterable[Rows], restarted: int, count: int
) -> Known:
    """Hold rows with rising times against pieces of the log, and then against unwatched rows.

    Before the row `restarted` the sender's clock was another, and only repeats are looked for.
    """
    times, size = rows.times, len(rows.times)
    places, values = np.full(size, count), np.full(rows.values.shape, np.nan)
    previous, following = np.full(size, -np.inf), np.full(size, np.inf)
    absent, (repeated, shares) = np.isnan(rows.values), np.zeros((2, size), bool)

    def matches(other: Log | Rows) -> tuple[Counts, Floats]:
        found = times.searchsorted(other.times).clip(max=size - 1)
        same = times[found] == other.times
        return found[same], other.values[same]

    def runs() -> Iterator[Log]:
        for log in logs:
            found, theirs = matches(log.between(log.start, restarted))
            repeated[found[((rows.values[found] == theirs) | absent[found]).all(axis=1)]] = True
            yield log.between(restarted, log.stop)

    for log in filter(len, runs()):
        theirs = np.nan_to_num(log.times, nan=-np.inf)
        rank, unplaced = theirs.searchsorted(times), np.isinf(following)
        previous = np.where(unplaced & (rank > 0), theirs[rank - 1], previous)
        here = unplaced & (rank < len(log))
        places[here], following[here] = log.start + rank[here], theirs[rank[here]]
        shares[here] = ~(absent[here] | np.isnan(log.values[rank[here]])).all(axis=1)
        exact = here & (following == times)
        values[exact] = log.values[rank[exact]]
    for other in others:
        found, theirs = matches(other)
        row, column = np.nonzero(~np.isnan(theirs))
        values[found[row], column] = theirs[row, column]
    same = (rows.values == values) | absent
    repeated |= same.all(axis=1) & ((following == times) | ~absent.all(axis=1))
    differs = (~same & ~np.isnan(values)).any(axis=1)
    return Known(places, previous, following, repeated, differs, shares)

"""The rows of many sessions in one record, so that a commit writes a few pages, not a few each.

Each owner appends to a range of positions of its own. A session's rows stay here until they are
folded into a segment, and a record is dropped once that is true of all its rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter

import numpy as np
from sqlalchemy import Connection, func, select

from phasewatch.refusal import Refusal
from phasewatch.signals.samples import Counts
from phasewatch.store import tables
from phasewatch.store.catalogue import SessionRow, options_of
from phasewatch.store.log import Log, Shape, Tail, pack_integers, unpack_integers
from phasewatch.store.saved import AHEAD, Entry
from phasewatch.store.tables import journal, sessions

POSITIONS = 2**40  # of each owner
# Records are cut at this size, so that a reader passes over most of a large commit.
RECORD_BYTES = 32 * 1024
_FIELDS = 6  # key, start, rows, channels, inputs, bytes


def first_position(owner: int) -> int:
    return owner * POSITIONS


def append(connection: Connection, position: int, entries: Sequence[Entry], now: float) -> None:
    """Uses at most as many positions as there are entries."""
    rows = []
    for place, group in enumerate(_records(entries)):
        keys, starts, counts, shapes, data = zip(*group, strict=True)
        contents = keys, starts, counts, *zip(*shapes, strict=True), tuple(map(len, data))
        table: Counts = np.array(contents, np.int64)
        rows.append(
            {
                "position": position + place,
                "low": group[0].key,
                "high": group[-1].key,
                "written": now,
                "contents": pack_integers(np.diff(table, prepend=0).ravel()),
                "data": b"".join(data),
            }
        )
    tables.insert(connection, journal, rows)


def _records(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    group, size = [], 0
    for entry in sorted(entries, key=attrgetter("key")):
        group.append(entry)
        if (size := size + len(entry.data)) >= RECORD_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def replay(
    connection: Connection, positions: Mapping[int, int], tails: Mapping[int, Tail]
) -> tuple[dict[int, float], int]:
    """Add to each key's tail what one owner's journal has from that key's position on.

    Returns when each last got rows, and the position to go on from.
    """
    keys, firsts = np.array(sorted(positions.items())).T
    position = int(firsts.min())
    query = select(*journal.c["position", "written", "contents", "data"]).where(
        journal.c.position.between(position, _last_beside(position)),
        journal.c.low <= int(keys[-1]),
        journal.c.high >= int(keys[0]),
    )
    written = {}
    query = query.order_by(journal.c.position).execution_options(yield_per=100)
    for place, time, packed, data in connection.execute(query):
        contents = unpack_integers(packed).reshape(_FIELDS, -1).cumsum(axis=1)
        nearest = np.searchsorted(keys, contents[0]).clip(max=len(keys) - 1)
        wanted = (keys[nearest] == contents[0]) & (firsts[nearest] <= place)
        found = np.vstack([contents, contents[-1].cumsum()])[:, wanted].tolist()
        for key, start, rows, channels, inputs, size, end in zip(*found, strict=True):
            if start == AHEAD:
                tails[key].add_ahead((channels, inputs), data[end - size : end])
            else:
                tails[key].add_packed(start, rows, (channels, inputs), data[end - size : end])
            written[key] = time
        position = place + 1
    return written, position


def tails(connection: Connection, rows: Sequence[SessionRow]) -> dict[int, tuple[Log, float]]:
    """These sessions' rows in the journal and when the last was written, but for damaged ones."""
    by_owner = defaultdict(list)
    found: dict[int, tuple[Log, float]] = {}
    for row in rows:
        if row.journal is not None:
            by_owner[row.owner].append(row)
    for group in by_owner.values():
        with suppress(Refusal, ValueError):
            held = {row.key: Tail(row.folded, Shape.of(options_of(row))) for row in group}
            written, _ = replay(connection, {row.key: row.journal for row in group}, held)
            found |= {key: (tail.log(), written.get(key, 0.0)) for key, tail in held.items()}
    return found


def spent(connection: Connection) -> list[tuple[int, int]]:
    """For each owner, the first and last of the records that no session needs."""
    spans, start = [], 0
    position = journal.c.position
    while (
        first := connection.scalar(select(func.min(position)).where(position >= start))
    ) is not None:
        last = _last_beside(first)
        needed = select(func.min(sessions.c.journal)).where(sessions.c.owner == first // POSITIONS)
        below = connection.scalar(needed) or last + 1
        if first < below:
            newest = select(func.max(position)).where(position < below)
            spans.append((first, connection.execute(newest).scalar_one()))
        start = last + 1
    return spans


def drop(connection: Connection, first: int, last: int) -> None:
    connection.execute(journal.delete().where(journal.c.position.between(first, last)))


def _last_beside(position: int) -> int:
    return position | (POSITIONS - 1)

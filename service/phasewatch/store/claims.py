"""Taking sessions that nobody holds, and freeing those whose owner has let go or died."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, select

from phasewatch.refusal import Refusal, no_session, reading_state_of
from phasewatch.store import catalogue, journal, replicas, segments, tables
from phasewatch.store.history import StoredSession
from phasewatch.store.log import Log, Shape, Tail
from phasewatch.store.options import SessionLimits
from phasewatch.store.ownership import Claim, Standing
from phasewatch.store.pace import Pace
from phasewatch.store.saved import Saved
from phasewatch.store.tables import sessions, summaries

logger = logging.getLogger(__name__)

NO_OWNER = 0
"""Stands for the holder of a session that was freed just now. Asking it leads to a new claim."""
_ENROLLED = select(tables.owners.c.key)
_NAMED = sessions.c.id.in_(bindparam("ids", expanding=True))
_HEADS = select(sessions.c.id, sessions.c.key, sessions.c.owner).where(_NAMED)
_WHOLE = catalogue.WHOLE.where(_NAMED)


class Claimed(NamedTuple):
    key: int
    saved: Saved


def claim(
    connection: Connection, me: int, claims: Sequence[Claim], limits: SessionLimits
) -> list[Claimed | Refusal | int] | None:
    """For each: what to restore it from, or why not, or the process that holds it.

    None if `me` has been fenced.
    """
    if not replicas.hold(connection, me):
        return None
    named = {"ids": [each.id for each in claims]}
    found = {row.id: row for row in connection.execute(_HEADS, named)}
    if new := [each.create for each in claims if each.create and each.id not in found]:
        catalogue.create_all(connection, new, limits.max_sessions)
        found = {row.id: row for row in connection.execute(_HEADS, named)}
    # The row of a session that another holds is not locked: that one's commit may be stalled.
    others = set(connection.scalars(_ENROLLED)) - {me}
    locked = catalogue.lock(connection, [r.key for r in found.values() if r.owner not in others])
    if any(row.owner for row in locked.values()):  # taken meanwhile, perhaps by a newcomer
        others = set(connection.scalars(_ENROLLED)) - {me}
    _recover(connection, {k: row for k, row in locked.items() if row.owner not in others}, limits)
    rows = {row.id: row for row in connection.execute(_WHOLE, named)}
    results: list[Claimed | Refusal | int] = []
    for each in claims:
        if (row := rows.get(each.id)) is None:
            full = catalogue.too_many(limits.max_sessions)
            results.append(full if each.create else no_session(each.id))
        elif row.owner in others or row.key not in locked:
            results.append(row.owner or NO_OWNER)
        else:
            results.append(_read(StoredSession(connection, row), each))
    taken = [{"which": each.key, "owner": me} for each in results if isinstance(each, Claimed)]
    tables.update(connection, sessions, taken)
    return results


def _read(stored: StoredSession, wish: Claim) -> Claimed | Refusal:
    try:
        with reading_state_of(wish.id):
            wish.check(Standing(stored.options, stored.count, stored.row.producer))
            return Claimed(stored.row.key, stored.saved())
    except Refusal as refusal:
        return refusal


def owned(connection: Connection, owner: int) -> Sequence[str]:
    return connection.scalars(select(sessions.c.id).where(sessions.c.owner == owner)).all()


def abandoned(connection: Connection, limit: int) -> tuple[int, Sequence[str]] | None:
    """A fenced owner, and some of the sessions that it had."""
    enrolled, owner = set(connection.scalars(_ENROLLED)), 0
    later = select(sessions.c.owner).order_by(sessions.c.owner).limit(1)
    while owner := connection.scalar(later.where(sessions.c.owner > owner)) or 0:
        if owner not in enrolled:
            query = select(sessions.c.id).where(sessions.c.owner == owner).order_by(sessions.c.key)
            return owner, connection.scalars(query.limit(limit)).all()
    return None


def free(connection: Connection, owner: int, ids: Sequence[str], limits: SessionLimits) -> None:
    """Leave with no owner those of these sessions that `owner` has, but not in memory."""
    replicas.hold(connection, owner)
    query = select(sessions.c.key).where(sessions.c.id.in_(ids), sessions.c.owner == owner)
    locked = catalogue.lock(connection, connection.scalars(query).all())
    _recover(connection, {key: row for key, row in locked.items() if row.owner == owner}, limits)


def _recover(connection: Connection, rows: Mapping[int, Row[Any]], limits: SessionLimits) -> None:
    """Fold what the journals hold of these locked sessions, and leave them with no owner."""
    now, by_owner = time.time(), defaultdict(list)
    for row in rows.values():
        if row.journal is not None:
            by_owner[row.owner].append(row)
    for group in by_owner.values():
        tails, written = _tails(connection, group)
        segments.fold(connection, rows, tails, now, limits)
        query = select(summaries.c.key, summaries.c.pace).where(summaries.c.key.in_(written))
        paces = [
            {"which": key, "pace": Pace.from_json(pace, arrived=written[key]).to_json()}
            for key, pace in connection.execute(query)
            if pace
        ]
        tables.update(connection, summaries, paces)
        # Its producer is given time to find another process before it counts as silent.
        changes = [
            {
                "which": row.key,
                "updated": written.get(row.key, row.updated),
                "due": row.patience and now + row.patience,
            }
            for row in group
        ]
        tables.update(connection, sessions, changes)
    held = [key for key, row in rows.items() if row.owner is not None]
    tables.update(
        connection, sessions, [{"which": k, "owner": None, "journal": None} for k in held]
    )


def _tails(
    connection: Connection, rows: Sequence[Row[Any]]
) -> tuple[dict[int, Log], dict[int, float]]:
    """One session's damage does not keep the others' rows in the journal."""
    try:
        tails = {row.key: Tail(row.folded, Shape.of(catalogue.options_of(row))) for row in rows}
        written, _ = journal.replay(connection, min(row.journal for row in rows), tails)
        return {key: tail.log() for key, tail in tails.items()}, written
    except (Refusal, ValueError) as error:
        if len(rows) == 1:
            context = {"session": rows[0].id, "cause": str(error)}
            logger.error("a damaged session's latest rows are lost", extra=context)
            return {}, {}
    half = len(rows) // 2
    first, second = _tails(connection, rows[:half]), _tails(connection, rows[half:])
    return first[0] | second[0], first[1] | second[1]

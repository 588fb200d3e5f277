"""Deleting sessions, whoever holds them."""

import time
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, select

from phasewatch.store import catalogue, mail, tables
from phasewatch.store.tables import sessions


def expired(connection: Connection) -> Sequence[int]:
    lapsed = sessions.c.expires > 0, sessions.c.updated + sessions.c.expires < time.time()
    query = select(sessions.c.key).where(*lapsed, sessions.c.journal.is_(None))
    return connection.scalars(query).all()


def delete(connection: Connection, keys: Sequence[int], me: int | None) -> list[tuple[str, int]]:
    """Returns the ids and keys of those that still existed. Other owners are told."""
    rows = catalogue.lock(connection, keys).values()
    connection.execute(sessions.delete().where(sessions.c.key.in_(keys)))
    held = defaultdict(list)
    for row in rows:
        held[row.owner].append((row.id, row.key))
    for owner in held.keys() & set(connection.scalars(select(tables.owners.c.key))) - {me}:
        mail.tell_deleted(connection, owner, held[owner])
    return [(row.id, row.key) for row in rows]

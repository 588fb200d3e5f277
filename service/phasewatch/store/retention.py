"""Dropping what was stored too long ago, whatever its own time."""

from collections.abc import Sequence

from sqlalchemy import Connection, exists, func, or_, select

from phasewatch.store import catalogue, segments, tables
from phasewatch.store.tables import alarms, chunks, events, late, sessions, snapshots, windows


def holding_older(connection: Connection, before: float) -> Sequence[int]:
    table = tables.segments
    oldest = select(table.c.written).where(table.c.key == sessions.c.key).order_by(table.c.stop)
    first_format = exists().where(chunks.c.key == sessions.c.key) & (sessions.c.updated < before)
    ended = select(alarms.c.key).where(alarms.c.stop.is_not(None), alarms.c.written < before)
    old = oldest.limit(1).scalar_subquery() < before, first_format, sessions.c.key.in_(ended)
    backfilled = exists().where(late.c.key == sessions.c.key, late.c.written < before)
    return connection.scalars(select(sessions.c.key).where(or_(*old, backfilled))).all()


def drop_older(connection: Connection, keys: Sequence[int], before: float) -> None:
    """The rows after a session's snapshot stay until it has a later one, for which it is woken."""
    table = tables.segments
    for key, row in catalogue.lock(connection, keys).items():
        aged = select(func.max(table.c.stop)).where(table.c.key == key, table.c.written < before)
        stop = row.folded if row.updated < before else connection.scalar(aged) or 0
        covered = connection.scalar(select(snapshots.c.at).filter_by(key=key)) or 0
        if covered < stop and row.owner is None:
            tables.update(connection, sessions, [{"which": key, "wake": before}])
        stop = min(stop, covered)
        connection.execute(late.delete().where(late.c.key == key, late.c.written < before))
        segments.trim(connection, key, stop)
        connection.execute(windows.delete().where(windows.c.key == key, windows.c.stop <= stop))
        connection.execute(events.delete().where(events.c.key == key, events.c.time < before))
        ended = alarms.c.key == key, alarms.c.stop.is_not(None), alarms.c.written < before
        connection.execute(alarms.delete().where(*ended))
        if stop == row.folded:
            connection.execute(tables.summaries.update().filter_by(key=key).values(trace=b""))

"""Messages about alarms that wait for their targets. They outlive restarts, but not their session.

A message is queued for no target in the transaction that stores its alarm. `route` then copies it
to the targets that want it, and remembers who was told of an open alarm, so that they hear its end.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

import orjson
from sqlalchemy import (
    Column,
    Connection,
    Double,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    bindparam,
    exists,
    func,
    select,
)

from phasewatch.store.tables import Serial, metadata, sessions

Fields = Mapping[str, Any]
"""An alarm, as its frame has it."""

UNROUTED = ""
ROUTING_BATCH = 500


def _session_key() -> Column[int]:
    return Column("key", Serial, ForeignKey("sessions.key", ondelete="CASCADE"), index=True)


messages = Table(
    "messages",
    metadata,
    Column("number", Serial, primary_key=True),
    _session_key(),
    Column("id", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("alarm", Text, nullable=False),
    Column("payload", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("queued", Double, nullable=False),
    Column("due", Double, nullable=False),
    Index("ix_messages_due", "target", "due"),
    Index("ix_messages_alarm", "alarm", "target"),
)

told = Table(
    "told",
    metadata,
    Column("alarm", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    _session_key(),
    Column("opening", Text, nullable=False),
)

# A message can be deleted while it is on its way, and SQLite then gives its number to the next.
_BORROWED = (messages.c.number == bindparam("its_number")) & (messages.c.id == bindparam("its_id"))


class Message(NamedTuple):
    number: int
    id: str
    """The same at every attempt, and unique in the world."""
    alarm: Fields
    attempts: int
    queued: float


class Route(NamedTuple):
    target: str
    wants: Callable[[Fields], bool]
    lasting: Collection[str]
    """The fields that the target identifies an alarm by, which stay as they were at its opening."""

    def continued(self, alarm: Fields, opening: Fields) -> dict[str, Any]:
        return {**alarm, **{name: opening[name] for name in self.lasting}}


def enqueue(connection: Connection, alarms: Sequence[Fields]) -> None:
    """Queue alarms that have opened, changed or ended."""
    if alarms:
        key = select(sessions.c.key).where(sessions.c.id == bindparam("session"))
        rows = [{**_row(alarm, UNROUTED), "session": alarm["session"]} for alarm in alarms]
        connection.execute(messages.insert().values(key=key.scalar_subquery()), rows)


def route(connection: Connection, routes: Sequence[Route]) -> None:
    """Replicas take turns at this, by the lock on the oldest messages."""
    query = select(*messages.c["number", "key", "alarm", "payload"]).order_by(messages.c.number)
    query = query.where(messages.c.target == UNROUTED).limit(ROUTING_BATCH)
    waiting = connection.execute(query.with_for_update()).all()
    concerned = told.c.alarm.in_({each.alarm for each in waiting})
    openings = {
        (row.alarm, row.target): dict(row._mapping)
        for row in connection.execute(select(told).where(concerned))
    }
    copies = []
    for _, key, id, payload in waiting:
        alarm = orjson.loads(payload)
        for way in routes:
            before, news = openings.get((id, way.target)), None
            if before and alarm["state"] == "ended":
                news = way.continued(alarm, orjson.loads(before["opening"]))
                del openings[id, way.target]
            elif not before and not alarm["muted"] and way.wants(alarm):
                news = alarm
                if alarm["state"] != "ended":
                    opening = {"alarm": id, "target": way.target, "key": key, "opening": payload}
                    openings[id, way.target] = opening
            if news:
                copies.append({**_row(news, way.target), "key": key})
    routed = messages.c.number.in_([each.number for each in waiting])
    connection.execute(messages.delete().where(routed))
    connection.execute(told.delete().where(concerned))
    for table, rows in ((told, list(openings.values())), (messages, copies)):
        if rows:
            connection.execute(table.insert(), rows)


def openings(connection: Connection, target: str) -> dict[str, str]:
    """The open alarms that a target was told of, by id, as JSON."""
    query = select(told.c.alarm, told.c.opening).where(told.c.target == target)
    return {row.alarm: row.opening for row in connection.execute(query)}


def due_times(connection: Connection) -> dict[str, tuple[float, float]]:
    """For each target with messages that are due, when the first and the last fell due."""
    times = func.min(messages.c.due), func.max(messages.c.due)
    query = select(messages.c.target, *times).where(messages.c.due <= time.time())
    return {
        row[0]: (row[1], row[2]) for row in connection.execute(query.group_by(messages.c.target))
    }


def borrow(
    connection: Connection, target: str, count: int, seconds: float, together: bool
) -> list[Message]:
    """Take due messages, which other replicas then leave alone for a time.

    An ending waits for its opening, unless both can go `together` in one call.
    """
    now, earlier = time.time(), messages.alias()
    overtakes = exists().where(
        earlier.c.alarm == messages.c.alarm,
        earlier.c.target == target,
        earlier.c.number < messages.c.number,
        *([earlier.c.due > now] if together else []),
    )
    query = select(*messages.c["number", "id", "payload", "attempts", "queued"])
    query = query.where(messages.c.target == target, messages.c.due <= now, ~overtakes)
    query = query.order_by(messages.c.number).limit(count).with_for_update()
    borrowed = [
        Message(number, id, orjson.loads(payload), attempts + 1, queued)
        for number, id, payload, attempts, queued in connection.execute(query)
    ]
    update = messages.update().where(messages.c.number.in_([each.number for each in borrowed]))
    connection.execute(update.values(due=now + seconds, attempts=messages.c.attempts + 1))
    return borrowed


def postpone(connection: Connection, borrowed: Sequence[Message], until: float) -> None:
    connection.execute(messages.update().where(_BORROWED).values(due=until), _identities(borrowed))


def pause(connection: Connection, target: str, until: float) -> None:
    waiting = messages.update().where(messages.c.target == target, messages.c.due < until)
    connection.execute(waiting.values(due=until))


def remove(connection: Connection, borrowed: Sequence[Message]) -> None:
    connection.execute(messages.delete().where(_BORROWED), _identities(borrowed))


def expire(connection: Connection, before: float) -> int:
    """Give up old messages, also those for targets that are no longer set."""
    return connection.execute(messages.delete().where(messages.c.queued < before)).rowcount


def _identities(borrowed: Sequence[Message]) -> list[dict[str, Any]]:
    return [{"its_number": each.number, "its_id": each.id} for each in borrowed]


def _row(alarm: Fields, target: str) -> dict[str, Any]:
    now = time.time()
    return {
        "id": str(uuid4()),
        "target": target,
        "alarm": str(alarm["id"]),
        "payload": orjson.dumps(alarm).decode(),
        "attempts": 0,
        "queued": now,
        "due": now,
    }

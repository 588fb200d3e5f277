"""Events that wait for the webhook. They outlive restarts, and their session too."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

import orjson
from sqlalchemy import Connection, select

from phasewatch.sessions.store.tables import deliveries

BATCH = 20


class Delivery(NamedTuple):
    id: str
    payload: str
    attempts: int


def due(connection: Connection, *, lock: bool = False) -> list[Delivery]:
    columns = deliveries.c["id", "payload", "attempts"]
    query = select(*columns).where(deliveries.c.due <= time.time())
    query = query.order_by(deliveries.c.due).limit(BATCH)
    rows = connection.execute(query.with_for_update(skip_locked=True) if lock else query)
    return [Delivery(*row) for row in rows]


def borrow(connection: Connection, seconds: float) -> list[Delivery]:
    """Take the due deliveries, which other replicas then leave alone for a time."""
    borrowed = due(connection, lock=True)
    for delivery in borrowed:
        postpone(connection, delivery, seconds)
    return borrowed


def postpone(connection: Connection, delivery: Delivery, seconds: float) -> None:
    update = deliveries.update().where(deliveries.c.id == delivery.id)
    connection.execute(update.values(due=time.time() + seconds, attempts=delivery.attempts + 1))


def remove(connection: Connection, delivery: Delivery) -> None:
    connection.execute(deliveries.delete().where(deliveries.c.id == delivery.id))


def enqueue(connection: Connection, alarms: Sequence[Mapping[str, Any]]) -> None:
    """Queue the opening or ending of alarms, each as the fields of its frame."""
    rows = [
        {"id": str(uuid4()), "payload": orjson.dumps(alarm).decode(), "due": time.time()}
        for alarm in alarms
    ]
    if rows:
        connection.execute(deliveries.insert().values(attempts=0), rows)

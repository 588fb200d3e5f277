"""Work that only one process of all replicas does at a time, with notes for its successor."""

import time
from typing import Any

import orjson
from sqlalchemy import Connection, select

from phasewatch.store.shared_facts import set_once
from phasewatch.store.tables import facts


def hold(
    connection: Connection, /, name: str, holder: str, seconds: float, **notes: Any
) -> dict[str, Any] | None:
    """Take or renew a lease, unless another has it. Returns its `identity` and all notes."""
    query = select(facts.c.value).where(facts.c.name == name).with_for_update()
    if (stored := connection.execute(query).scalar()) is None:
        first = {"identity": holder, "holder": holder, "until": 0}
        set_once(connection, name, orjson.dumps(first).decode())
        stored = connection.execute(query).scalar_one()
    lease: dict[str, Any] = orjson.loads(stored)
    if lease["holder"] != holder and lease["until"] > time.time():
        return None
    lease |= {**notes, "holder": holder, "until": time.time() + seconds}
    update = facts.update().where(facts.c.name == name)
    connection.execute(update.values(value=orjson.dumps(lease).decode()))
    return lease

"""Single values that all replicas share."""

import time
from contextlib import suppress
from secrets import token_hex

from sqlalchemy import Connection, select
from sqlalchemy.exc import IntegrityError

from phasewatch.store.tables import facts


def token(connection: Connection) -> str:
    """The generated token, made by the first server that needs one."""
    set_once(connection, "token", token_hex(24))
    query = select(facts.c.value).where(facts.c.name == "token")
    return str(connection.execute(query).scalar_one())


def ping(connection: Connection) -> None:
    connection.execute(select(facts.c.name).limit(1))


def probe(connection: Connection) -> None:
    """Write something, to learn whether the store takes writes."""
    set_once(connection, "probed", "")
    update = facts.update().where(facts.c.name == "probed")
    connection.execute(update.values(value=str(time.time())))


def set_once(connection: Connection, name: str, value: str) -> None:
    with suppress(IntegrityError), connection.begin_nested():
        connection.execute(facts.insert().values(name=name, value=value))

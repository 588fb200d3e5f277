"""Requests from one process to another. The store is all that they are sure to share."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, bindparam, select

from phasewatch.store import owners, tables
from phasewatch.store.owners import Pulse
from phasewatch.store.tables import mail

NOBODY = 0
"""The sender of a notice, which gets no answer."""

_WAITING = (mail.c.owner == tables.owners.c.key) & mail.c.answer.is_(None)
_UNANSWERED = (
    select(mail.c.id)
    .select_from(tables.owners.outerjoin(mail, _WAITING))
    .where(tables.owners.c.key == bindparam("owner"))
)
_DELETIONS = select(mail.c.body).where(mail.c.owner == bindparam("owner"), mail.c.kind == "deleted")


class Letter(NamedTuple):
    id: int
    sender: int
    kind: str
    body: str


def send(connection: Connection, owner: int, sender: int, kind: str, body: str) -> int:
    insert = mail.insert().values(owner=owner, sender=sender, kind=kind, body=body)
    id: int = connection.execute(insert.returning(mail.c.id)).scalar_one()
    return id


def tell_deleted(connection: Connection, owner: int, sessions: Sequence[tuple[str, int]]) -> None:
    send(connection, owner, NOBODY, "deleted", orjson.dumps(sessions).decode())


def deletions(connection: Connection, owner: int) -> list[tuple[str, int]]:
    """The ids and keys of those of its sessions that an owner has not yet heard were deleted."""
    bodies = connection.scalars(_DELETIONS, {"owner": owner})
    return [(id, key) for body in bodies for id, key in orjson.loads(body)]


def unanswered(connection: Connection, owner: int, known: Collection[int]) -> list[Letter] | None:
    """None if the owner has been fenced."""
    if not (ids := connection.scalars(_UNANSWERED, {"owner": owner}).all()):
        return None
    if not (new := [id for id in ids if id is not None and id not in known]):
        return []
    query = select(*mail.c["id", "sender", "kind", "body"]).where(mail.c.id.in_(new))
    return [Letter(*row) for row in connection.execute(query.order_by(mail.c.id))]


def answer(connection: Connection, letter: Letter, text: bytes) -> None:
    if letter.sender == NOBODY:
        return discard(connection, letter.id)
    update = mail.update().where(mail.c.id == letter.id)
    connection.execute(update.values(answer=text.decode(), body=""))


def look(connection: Connection, letter: int, owner: int) -> tuple[str | None, Pulse | None]:
    """The answer to a letter, if there is one, and the pulse of the owner that has it."""
    found = connection.execute(select(mail.c.answer).where(mail.c.id == letter)).first()
    return (found.answer, owners.pulses(connection).get(owner)) if found else (None, None)


def discard(connection: Connection, letter: int) -> None:
    connection.execute(mail.delete().where(mail.c.id == letter))

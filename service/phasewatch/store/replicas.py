"""What the processes that share a store know of each other: pulses, requests and leases."""

import os
import socket
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple

import orjson
import psutil
from sqlalchemy import Connection, bindparam, or_, select
from sqlalchemy.exc import IntegrityError

from phasewatch.store import tables
from phasewatch.store.tables import facts, mail, owners

_LOCK = select(owners.c.key).where(owners.c.key == bindparam("owner")).with_for_update()


class Pulse(NamedTuple):
    beats: int
    exited: bool
    """Whether it is known to be gone, which only a process on the same machine can know."""


class FailureDetector:
    """Decides from another process's pulse whether it is dead.

    Only time in which the watcher could see the store counts, so an outage kills nobody, and
    no two machines' clocks are compared.
    """

    def __init__(self, lease: float, interval: float) -> None:
        self._lease, self._longest_look = lease, 4 * interval
        self._pulse: int | None = None
        self._looked = self._still = 0.0

    def dead(self, pulse: int, now: float) -> bool:
        """Take a look at the pulse. They should come about `interval` apart."""
        unseen, self._looked = now - self._looked, now
        self._still = self._still + min(unseen, self._longest_look) if pulse == self._pulse else 0.0
        self._pulse = pulse
        return self._still >= self._lease


def enrol(connection: Connection) -> int:
    owner: int = connection.execute(owners.insert().returning(owners.c.key)).scalar_one()
    pulse = {"key": owner, "beats": 0, "machine": _machine(), "pid": os.getpid()}
    connection.execute(tables.pulses.insert(), pulse)
    return owner


def hold(connection: Connection, owner: int) -> bool:
    """Keep an owner from being fenced during this transaction. False if it has been."""
    return connection.scalar(_LOCK, {"owner": owner}) is not None


def beat(connection: Connection, owner: int) -> None:
    table = tables.pulses
    connection.execute(table.update().where(table.c.key == owner).values(beats=table.c.beats + 1))


def pulses(connection: Connection) -> dict[int, Pulse]:
    return {
        row.key: Pulse(row.beats, row.machine == _machine() and _exited(row.pid))
        for row in connection.execute(select(tables.pulses))
    }


def fence(connection: Connection, owner: int, beats: int | None) -> bool:
    """End an owner's right to write, unless it has stirred since its pulse stood at `beats`."""
    if not hold(connection, owner) or beats not in (None, pulses(connection)[owner].beats):
        return False
    connection.execute(owners.delete().where(owners.c.key == owner))
    unanswered = (mail.c.owner == owner) & mail.c.answer.is_(None)
    connection.execute(mail.delete().where(or_(unanswered, mail.c.sender == owner)))
    return True


@cache
def _machine() -> str:
    """What is the same for exactly those processes that see each other's ids."""
    if sys.platform != "linux":
        return socket.gethostname()
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    except OSError:
        return token_hex(16)


def _exited(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


NOBODY = 0
"""The sender of a notice, which gets no answer."""

_WAITING = (mail.c.owner == tables.owners.c.key) & mail.c.answer.is_(None)
_UNANSWERED = (
    select(mail.c.id)
    .select_from(tables.owners.outerjoin(mail, _WAITING))
    .where(tables.owners.c.key == bindparam("owner"))
)
_DELETIONS = select(mail.c.body).where(mail.c.owner == bindparam("owner"), mail.c.kind == "deleted")


class Request(NamedTuple):
    id: int
    sender: int
    kind: str
    body: str


def send_request(connection: Connection, owner: int, sender: int, kind: str, body: str) -> int:
    insert = mail.insert().values(owner=owner, sender=sender, kind=kind, body=body)
    id: int = connection.execute(insert.returning(mail.c.id)).scalar_one()
    return id


def tell_deleted(connection: Connection, owner: int, sessions: Sequence[tuple[str, int]]) -> None:
    send_request(connection, owner, NOBODY, "deleted", orjson.dumps(sessions).decode())


def deletions(connection: Connection, owner: int) -> list[tuple[str, int]]:
    """The ids and keys of those of its sessions that an owner has not yet heard were deleted."""
    bodies = connection.scalars(_DELETIONS, {"owner": owner})
    return [(id, key) for body in bodies for id, key in orjson.loads(body)]


def unanswered_requests(
    connection: Connection, owner: int, known: Collection[int]
) -> list[Request] | None:
    """None if the owner has been fenced."""
    if not (ids := connection.scalars(_UNANSWERED, {"owner": owner}).all()):
        return None
    if not (new := [id for id in ids if id is not None and id not in known]):
        return []
    query = select(*mail.c["id", "sender", "kind", "body"]).where(mail.c.id.in_(new))
    return [Request(*row) for row in connection.execute(query.order_by(mail.c.id))]


def answer_request(connection: Connection, request: Request, text: bytes) -> None:
    if request.sender == NOBODY:
        return discard_request(connection, request.id)
    update = mail.update().where(mail.c.id == request.id)
    connection.execute(update.values(answer=text.decode(), body=""))


def look_for_answer(
    connection: Connection, request: int, owner: int
) -> tuple[str | None, Pulse | None]:
    """The answer to a request, if there is one, and the pulse of the owner that has it."""
    found = connection.execute(select(mail.c.answer).where(mail.c.id == request)).first()
    return (found.answer, pulses(connection).get(owner)) if found else (None, None)


def discard_request(connection: Connection, request: int) -> None:
    connection.execute(mail.delete().where(mail.c.id == request))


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


def hold_lease(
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

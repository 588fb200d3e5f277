"""The processes that hold sessions, and their signs of life."""

import os
import socket
import sys
from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

import psutil
from sqlalchemy import Connection, bindparam, or_, select

from phasewatch.store import tables
from phasewatch.store.tables import mail, owners

_LOCK = select(owners.c.key).where(owners.c.key == bindparam("owner")).with_for_update()


class Pulse(NamedTuple):
    beats: int
    exited: bool
    """Whether it is known to be gone, which only a process on the same machine can know."""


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

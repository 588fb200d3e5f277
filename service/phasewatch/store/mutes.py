"""Mutes: for a time, the alarms of some sessions are recorded but wake nobody."""

import time
from secrets import token_hex

from sqlalchemy import Connection, select

from phasewatch.refusal import Refusal
from phasewatch.signals import durations
from phasewatch.signals.times import LATEST, as_date
from phasewatch.store.records import Mute, MuteRequest
from phasewatch.store.tables import mutes

MAX_MUTES = 200


def add(connection: Connection, wish: MuteRequest) -> Mute:
    now = time.time()
    connection.execute(mutes.delete().where(mutes.c.until <= now))
    if len(active(connection)) >= MAX_MUTES:
        raise Refusal("invalid", f"{MAX_MUTES} mutes are in force; lift one, or mute by a label")
    until = min(now + durations.seconds(wish.duration), LATEST)
    scope = wish.model_dump(exclude={"duration"})
    mute = Mute.model_validate(scope | {"id": token_hex(8), "until": as_date(until)})
    connection.execute(mutes.insert().values(id=mute.id, until=until, mute=mute.model_dump_json()))
    return mute


def active(connection: Connection) -> list[Mute]:
    query = select(mutes.c.mute).where(mutes.c.until > time.time()).order_by(mutes.c.until)
    return [Mute.model_validate_json(text) for text in connection.scalars(query)]


def lift(connection: Connection, id: str) -> None:
    if not connection.execute(mutes.delete().where(mutes.c.id == id)).rowcount:
        raise Refusal("not_found", f"there is no mute '{id}'")

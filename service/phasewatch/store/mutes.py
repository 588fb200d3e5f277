"""Mutes: for a time, the alarms of some sessions are recorded but wake nobody."""

import time
from secrets import token_hex
from typing import Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import ColumnElement, Connection, and_, false, or_, select, true

from phasewatch.refusal import Refusal
from phasewatch.signals import durations
from phasewatch.signals.durations import Duration
from phasewatch.signals.times import LATEST, as_date
from phasewatch.store import catalogue
from phasewatch.store.options import Labels, SessionId
from phasewatch.store.tables import mutes, sessions

MAX_MUTES = 200


class _Scope(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    labels: Labels = Field({}, description="Covers the sessions that have all of these.")
    session: SessionId | None = Field(None, description="Covers this session only.")

    def covers(self, session: str, labels: dict[str, str]) -> bool:
        return self.session in (None, session) and self.labels.items() <= labels.items()


class MuteRequest(_Scope):
    duration: Duration

    @model_validator(mode="after")
    def _not_everything(self) -> Self:
        if not (self.labels or self.session):
            raise ValueError("give the labels or the session to mute")
        return self


class Mute(_Scope):
    id: str
    until: AwareDatetime


def add(connection: Connection, wish: MuteRequest) -> Mute:
    """Muting the same sessions again prolongs their mute, so one call lifts it."""
    now = time.time()
    connection.execute(mutes.delete().where(mutes.c.until <= now))
    id, until = token_hex(8), min(now + durations.seconds(wish.duration), LATEST)
    for mute in active(connection):
        if (mute.session, mute.labels) == (wish.session, wish.labels):
            id, until = mute.id, max(until, mute.until.timestamp())
            lift(connection, id)
    if len(active(connection)) >= MAX_MUTES:
        raise Refusal("invalid", f"{MAX_MUTES} mutes are in force; lift one, or mute by a label")
    scope = wish.model_dump(exclude={"duration"})
    mute = Mute.model_validate(scope | {"id": id, "until": as_date(until)})
    connection.execute(mutes.insert().values(id=id, until=until, mute=mute.model_dump_json()))
    return mute


def active(connection: Connection) -> list[Mute]:
    query = select(mutes.c.mute).where(mutes.c.until > time.time()).order_by(mutes.c.until)
    return [Mute.model_validate_json(text) for text in connection.scalars(query)]


def covered(connection: Connection) -> ColumnElement[bool]:
    """The condition that a session is muted."""
    scopes = [
        and_(
            true() if mute.session is None else sessions.c.id == mute.session,
            *catalogue.labelled(connection, map("=".join, mute.labels.items())),
        )
        for mute in active(connection)
    ]
    return or_(false(), *scopes)


def lift(connection: Connection, id: str) -> None:
    if not connection.execute(mutes.delete().where(mutes.c.id == id)).rowcount:
        raise Refusal("not_found", f"there is no mute '{id}'")

"""The alarm for rows that stop coming. It lives in the store, so no session need be in memory."""

import time
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import Connection, or_, select

from phasewatch.alarms.alarm import Alarm
from phasewatch.refusal import Refusal
from phasewatch.store import alarms, catalogue, tables
from phasewatch.store.alarm_records import StoredAlarm
from phasewatch.store.options import SessionLimits
from phasewatch.store.saved import Pace
from phasewatch.store.tables import sessions

RAISED_AT_ONCE = 100
# After an outage of the service, producers get this many times their patience to come back.
GRACE = 2

SILENT = alarms.OPEN & (tables.alarms.c.kind == "silent")
_OPEN = select(*tables.alarms.c["key", "alarm"]).where(SILENT, tables.alarms.c.key.in_(tables.KEYS))
# A silence that a person has accepted is not raised again when its session is next put to rest.
_RAISED = (
    select(sessions.c.key)
    .join(tables.alarms)
    .where(sessions.c.key.in_(tables.KEYS), tables.alarms.c.kind == "silent")
    .where(alarms.OPEN | (tables.alarms.c.start == sessions.c.folded))
)


def overdue(connection: Connection, me: int | None, listening: float) -> Sequence[int]:
    """`listening` is for how many seconds rows could have been taken."""
    now, patience = time.time(), sessions.c.patience
    query = select(sessions.c.key).where(
        sessions.c.due < now,
        or_(sessions.c.updated > now - listening, GRACE * patience < listening),
        or_(sessions.c.owner.is_(None), sessions.c.owner == me),
    )
    return connection.scalars(query.limit(RAISED_AT_ONCE)).all()


def raise_alarms(
    connection: Connection, keys: Sequence[int], limits: SessionLimits
) -> list[StoredAlarm]:
    now, raised = time.time(), []
    due = [
        key for key, row in catalogue.lock(connection, keys).items() if row.due and row.due < now
    ]
    silent = set(connection.scalars(_RAISED, {"keys": due}))
    for row in connection.execute(catalogue.WHOLE.where(sessions.c.key.in_(due))).all():
        with suppress(Refusal):  # a damaged session is not watched
            if row.key not in silent:
                channels = catalogue.options_of(row).watched
                pace = Pace.from_json(row.pace)
                alarm = Alarm.silence(channels, row.folded, pace.arrived, now, pace.usual)
                raised += alarms.put(connection, row, [alarm], limits)
    tables.update(connection, sessions, [{"which": key, "due": None} for key in due])
    return raised


def open_alarms(connection: Connection, keys: Sequence[int]) -> dict[int, Alarm]:
    found = connection.execute(_OPEN, {"keys": keys})
    return {key: Alarm.model_validate_json(text) for key, text in found}


def ended(alarm: Alarm | None, count: int, now: float) -> list[Alarm]:
    """The end of a silence, if rows have come since."""
    if alarm is None or count <= alarm.index:
        return []
    return [alarm.ended(alarm.index, time=now)]

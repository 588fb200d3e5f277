"""Alarms: stored as they open, change and end, and listed over all sessions."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from sqlalchemy import Connection, Row, func, or_, select

from phasewatch.alarms.alarm import Alarm
from phasewatch.monitor.progress import alarm_of
from phasewatch.refusal import Refusal
from phasewatch.store import catalogue, mutes, outbox, selecting, tables
from phasewatch.store.alarm_records import AlarmFilter, ExportedAlarm, Handling, StoredAlarm
from phasewatch.store.mutes import Mute
from phasewatch.store.options import SessionLimits
from phasewatch.store.records import Event
from phasewatch.store.selecting import Condition
from phasewatch.store.tables import WHICH, Query, alarms, sessions

OPEN = alarms.c.stop.is_(None)
SUBMITTED = "submitted:"
"""Begins the name of an alarm whose indices count submitted windows, not the session's rows."""

_STATES = {"open": OPEN, "ended": ~OPEN, "acknowledged": alarms.c.acknowledged}
_OPEN_IN_MONITOR = select(alarms.c.alarm).where(
    OPEN, alarms.c.key == WHICH, alarms.c.kind != "silent"
)
_JOINED = alarms.join(sessions, alarms.c.key == sessions.c.key)
_LISTED = select(
    *alarms.c["id", "alarm", "acknowledged"], sessions.c.id.label("session"), sessions.c.labels
).select_from(_JOINED)


def put(
    connection: Connection,
    session: Row[Any],
    changed: Sequence[Alarm],
    keeping: SessionLimits,
    events: Sequence[Event] = (),
) -> list[StoredAlarm]:
    """Store a locked session's alarms, and queue those that are news for notification.

    `events` are those that raised the drift alarms among them.
    """
    if not changed:
        return []
    prefix = SUBMITTED * any(event.source == "submitted" for event in events)
    causes = {alarm_of(event).key: event for event in events}
    labels, silenced = orjson.loads(session.labels), mutes.active(connection)
    revision = sessions.update().where(sessions.c.key == session.key)
    revision = revision.values(revision=sessions.c.revision + 1).returning(sessions.c.revision)
    place = {"key": session.key, "revision": connection.execute(revision).scalar_one()}
    stored, news = [], []
    for alarm in changed:
        alarm, id, acknowledged, fresh = _upsert(connection, place, prefix + alarm.key, alarm)
        stored.append(_stored(dict(alarm), id, acknowledged, session.id, labels, silenced))
        if fresh and keeping.deliveries:
            cause = causes.get(alarm.key)
            more = (
                cause.model_dump(include={"changed", "before", "after", "source"}) if cause else {}
            )
            news.append(stored[-1].model_dump(mode="json") | more)
    outbox.enqueue(connection, news)
    return stored


def _upsert(
    connection: Connection, place: dict[str, int], name: str, alarm: Alarm
) -> tuple[Alarm, int, bool, bool]:
    """The alarm as stored, its id, whether it is acknowledged, and whether this changed it."""
    query = select(*alarms.c["id", "alarm", "acknowledged"])
    known = connection.execute(query.filter_by(key=place["key"], name=name)).first()
    if known is None:
        insert = alarms.insert().values(row_of(alarm, name, acknowledged=False) | place)
        return alarm, connection.execute(insert.returning(alarms.c.id)).scalar_one(), False, True
    before = Alarm.model_validate_json(known.alarm)
    # The rows that dated it may have been trimmed since.
    alarm = alarm.model_copy(update={"time": before.time, "onset_time": before.onset_time})
    if fresh := before.end is None and alarm != before:
        update = alarms.update().where(alarms.c.id == known.id)
        connection.execute(update.values(row_of(alarm, name, known.acknowledged) | place))
    return alarm, known.id, known.acknowledged, fresh


def exported(connection: Connection, key: int) -> list[ExportedAlarm]:
    query = select(*alarms.c["alarm", "handling", "name", "acknowledged"]).filter_by(key=key)
    return [
        ExportedAlarm(
            alarm=orjson.loads(text), name=name, acknowledged=acknowledged, **orjson.loads(handling)
        )
        for text, handling, name, acknowledged in connection.execute(query.order_by(alarms.c.id))
    ]


def restore(connection: Connection, key: int, kept: Iterable[ExportedAlarm]) -> None:
    rows = [
        row_of(each.alarm, each.name, each.acknowledged)
        | {"key": key, "revision": 0}
        | {"handling": each.model_dump_json(include=set(Handling.model_fields))}
        for each in kept
    ]
    tables.insert(connection, alarms, rows)


def row_of(alarm: Alarm, name: str, acknowledged: bool) -> dict[str, Any]:
    now = time.time()
    return {
        "name": name,
        "kind": alarm.kind,
        "start": alarm.index,
        "stop": alarm.end,
        "acknowledged": acknowledged,
        "time": alarm.time.timestamp() if alarm.time else now,
        "written": now,
        "alarm": alarm.model_dump_json(),
    }


def page(
    connection: Connection, chosen: AlarmFilter, after: int | None, limit: int | None
) -> tuple[list[StoredAlarm], int]:
    """The newest first, from the one after the id `after`; and how many match in all."""
    conditions: list[Condition] = [_STATES[chosen.state]] if chosen.state else []
    if chosen.kind:
        conditions.append(alarms.c.kind == chosen.kind)
    if chosen.since is not None:
        conditions.append(alarms.c.time >= chosen.since)
    of_sessions = selecting.selected(connection, chosen)
    if chosen.session:
        of_sessions.append(sessions.c.id == chosen.session)
    if of_sessions:
        conditions.append(
            alarms.c.key.in_(select(sessions.c.key).where(*of_sessions).correlate(None))
        )
    count = select(func.count()).select_from(alarms).where(*conditions)
    if after is not None:
        conditions.append(alarms.c.id < after)
    query = _LISTED.where(*conditions).order_by(alarms.c.id.desc()).limit(limit)
    return _listed(connection, query), connection.execute(count).scalar_one()


def find(connection: Connection, id: int) -> StoredAlarm:
    if not (found := _listed(connection, _LISTED.where(alarms.c.id == id))):
        raise Refusal("not_found", f"there is no alarm '{id}'")
    return found[0]


def acknowledge(connection: Connection, id: int) -> StoredAlarm:
    keys = connection.scalars(select(alarms.c.key).where(alarms.c.id == id, ~alarms.c.acknowledged))
    for key, row in catalogue.lock(connection, keys.all()).items():
        revised = {"revision": row.revision + 1}
        connection.execute(sessions.update().where(sessions.c.key == key).values(revised))
        connection.execute(alarms.update().filter_by(id=id).values(acknowledged=True, **revised))
    return find(connection, id)


def above(connection: Connection, key: int, index: int) -> list[StoredAlarm]:
    """A session's alarms that can have changed since a row: the open ones, and those ended since.

    One can end at that very row, where a new model or monitor has replaced its detectors.
    """
    later = or_(OPEN, alarms.c.start > index, alarms.c.stop >= index)
    query = _LISTED.where(alarms.c.key == key, later, ~alarms.c.name.startswith(SUBMITTED))
    return _listed(connection, query.order_by(alarms.c.id))


def revised(connection: Connection, key: int, revision: int) -> list[StoredAlarm]:
    query = _LISTED.where(alarms.c.key == key, alarms.c.revision > revision)
    return _listed(connection, query.order_by(alarms.c.revision, alarms.c.id))


def open_in_monitor(connection: Connection, key: int) -> list[Alarm]:
    found = connection.scalars(_OPEN_IN_MONITOR, {"which": key})
    return [Alarm.model_validate_json(text) for text in found]


def _listed(connection: Connection, query: Query) -> list[StoredAlarm]:
    rows = connection.execute(query).all()
    silenced = mutes.active(connection) if rows else []
    return [
        _stored(orjson.loads(text), id, acknowledged, session, orjson.loads(labels), silenced)
        for id, text, acknowledged, session, labels in rows
    ]


def _stored(
    fields: dict[str, Any],
    id: int,
    acknowledged: bool,
    session: str,
    labels: dict[str, str],
    silenced: Iterable[Mute],
) -> StoredAlarm:
    return StoredAlarm(
        **fields,
        id=str(id),
        session=session,
        labels=labels,
        state="open" if fields["end"] is None else "ended",
        acknowledged=acknowledged,
        muted=any(mute.covers(session, labels) for mute in silenced),
    )

"""Messages about alarms that wait for their targets, and the mutes that hold them back.

A message is queued for no target in the transaction that stores its alarm. It is then copied to
the targets that want it. Who was told of an open alarm is remembered, so that they hear its end.
Messages outlive restarts, but not their session.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from secrets import token_hex
from typing import Any, NamedTuple
from uuid import uuid4

import orjson
from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    bindparam,
    exists,
    false,
    func,
    or_,
    select,
    true,
)

from phasewatch.refusal import Refusal
from phasewatch.signals import durations
from phasewatch.signals.times import LATEST, as_date
from phasewatch.store import catalogue
from phasewatch.store.schemas import Mute, MuteRequest
from phasewatch.store.tables import insert, messages, mutes, sessions, told

Fields = Mapping[str, Any]
"""An alarm, as its frame has it."""

UNROUTED = ""
ROUTING_BATCH = 500
MAX_MUTES = 200
LONGEST_WAIT = 86_400  # seconds, well short of the age at which a message is given up


# A message can be deleted while it is on its way, and SQLite then gives its number to the next.
_BORROWED = (messages.c.number == bindparam("its_number")) & (messages.c.id == bindparam("its_id"))


class Message(NamedTuple):
    number: int
    id: str
    """The same at every attempt, and unique in the world."""
    alarm: Fields
    attempts: int
    queued: float


class Told(NamedTuple):
    key: int
    """That of the alarm's session."""
    opening: Fields


def subject_of(alarm: Fields) -> str:
    """What is routed at one go: an outage, or else the alarm by itself."""
    return f"outage {alarm['outage']}" if alarm["outage"] else str(alarm["id"])


def enqueue(connection: Connection, alarms: Sequence[Fields], gathering: float = 0) -> None:
    """Queue alarms that have opened, changed or ended. A new outage waits for more sessions."""
    if alarms:
        key = select(sessions.c.key).where(sessions.c.id == bindparam("session"))
        rows = [
            _row(
                alarm,
                UNROUTED,
                subject_of(alarm),
                min(gathering, LONGEST_WAIT) * _begins_outage(alarm),
            )
            | {"session": alarm["session"]}
            for alarm in alarms
        ]
        connection.execute(messages.insert().values(key=key.scalar_subquery()), rows)


def _begins_outage(alarm: Fields) -> bool:
    """A gap in the rows' times has ended by the time that it is found."""
    return bool(alarm["outage"] and (alarm["state"] == "open" or alarm.get("gap")))


def waiting_subjects(connection: Connection) -> set[str]:
    """Those that have yet to be routed."""
    query = select(messages.c.alarm).where(messages.c.target == UNROUTED)
    return set(connection.scalars(query.distinct()))


def take_unrouted(connection: Connection) -> dict[str, list[tuple[int, Fields]]]:
    """The oldest subjects with nothing left to wait for: each change, with its session's key.

    Replicas take turns at this, by the lock on the oldest messages.
    """
    unrouted = messages.c.target == UNROUTED
    waiting = select(messages.c.alarm).where(unrouted, messages.c.due > time.time())
    oldest = select(messages.c.alarm).where(
        unrouted, messages.c.alarm.not_in(waiting.correlate(None))
    )
    oldest = oldest.order_by(messages.c.number).limit(ROUTING_BATCH).with_for_update()
    taken = messages.delete().where(unrouted, messages.c.alarm.in_(set(connection.scalars(oldest))))
    found = connection.execute(taken.returning(*messages.c["number", "alarm", "key", "payload"]))
    subjects = defaultdict(list)
    for _, subject, key, payload in sorted(found):
        subjects[subject].append((key, orjson.loads(payload)))
    return subjects


def told_of(
    connection: Connection, target: str, subjects: Collection[str] | None = None
) -> dict[str, dict[str, Told]]:
    """The open alarms that a target was told of, by subject and id."""
    query = select(*told.c["subject", "alarm", "key", "opening"]).where(told.c.target == target)
    query = query if subjects is None else query.where(told.c.subject.in_(list(subjects)))
    found: dict[str, dict[str, Told]] = defaultdict(dict)
    parsed = cache(orjson.loads)  # the alarms of an outage share one opening
    for subject, id, key, opening in connection.execute(query):
        found[subject][id] = Told(key, parsed(opening))
    return found


def address(
    connection: Connection,
    target: str,
    news: Sequence[tuple[int, Fields]],
    before: Mapping[str, Mapping[str, Told]],
    after: Mapping[str, Mapping[str, Told]],
) -> None:
    """Queue messages for a target, and note the change in what it has been told of."""
    gone, added = [], []
    for subject, now in after.items():
        was = before.get(subject, {})
        gone += [{"id": id} for id in was if was[id] is not now.get(id)]
        added += [
            {"alarm": id, "target": target, "subject": subject, "key": each.key}
            | {"opening": orjson.dumps(each.opening).decode()}
            for id, each in now.items()
            if each is not was.get(id)
        ]
    if gone:
        connection.execute(told.delete().filter_by(target=target, alarm=bindparam("id")), gone)
    insert(connection, told, added)
    insert(connection, messages, [_row(each, target, each["id"]) | {"key": k} for k, each in news])


def due_times(connection: Connection) -> dict[str, tuple[float, float]]:
    """For each target with messages that are due, when the first and the last fell due."""
    times = func.min(messages.c.due), func.max(messages.c.due)
    query = select(messages.c.target, *times).where(messages.c.due <= time.time())
    return {
        row[0]: (row[1], row[2]) for row in connection.execute(query.group_by(messages.c.target))
    }


def borrow(
    connection: Connection, target: str, count: int, seconds: float, together: bool
) -> list[Message]:
    """Take due messages, which other replicas then leave alone for a time.

    An ending waits for its opening, unless both can go `together` in one call.
    """
    now, earlier = time.time(), messages.alias()
    overtakes = exists().where(
        earlier.c.alarm == messages.c.alarm,
        earlier.c.target == target,
        earlier.c.number < messages.c.number,
        *([earlier.c.due > now] if together else []),
    )
    query = select(*messages.c["number", "id", "payload", "attempts", "queued"])
    query = query.where(messages.c.target == target, messages.c.due <= now, ~overtakes)
    query = query.order_by(messages.c.number).limit(count).with_for_update()
    borrowed = [
        Message(number, id, orjson.loads(payload), attempts + 1, queued)
        for number, id, payload, attempts, queued in connection.execute(query)
    ]
    update = messages.update().where(messages.c.number.in_([each.number for each in borrowed]))
    connection.execute(update.values(due=now + seconds, attempts=messages.c.attempts + 1))
    return borrowed


def postpone(connection: Connection, borrowed: Sequence[Message], until: float) -> None:
    connection.execute(messages.update().where(_BORROWED).values(due=until), _identities(borrowed))


def pause(connection: Connection, target: str, until: float) -> None:
    waiting = messages.update().where(messages.c.target == target, messages.c.due < until)
    connection.execute(waiting.values(due=until))


def remove(connection: Connection, borrowed: Sequence[Message]) -> None:
    connection.execute(messages.delete().where(_BORROWED), _identities(borrowed))


def expire(connection: Connection, before: float) -> int:
    """Give up old messages, also those for targets that are no longer set."""
    return connection.execute(messages.delete().where(messages.c.queued < before)).rowcount


def _identities(borrowed: Sequence[Message]) -> list[dict[str, Any]]:
    return [{"its_number": each.number, "its_id": each.id} for each in borrowed]


def _row(alarm: Fields, target: str, subject: str, wait: float = 0) -> dict[str, Any]:
    now = time.time()
    return {
        "id": str(uuid4()),
        "target": target,
        "alarm": subject,
        "payload": orjson.dumps(alarm).decode(),
        "attempts": 0,
        "queued": now,
        "due": now + wait,
    }


def add_mute(connection: Connection, wish: MuteRequest) -> Mute:
    """Muting the same sessions again prolongs their mute, so one call lifts it."""
    now = time.time()
    connection.execute(mutes.delete().where(mutes.c.until <= now))
    id, until = token_hex(8), min(now + durations.seconds(wish.duration), LATEST)
    for mute in active_mutes(connection):
        if (mute.session, mute.labels) == (wish.session, wish.labels):
            id, until = mute.id, max(until, mute.until.timestamp())
            lift_mute(connection, id)
    if len(active_mutes(connection)) >= MAX_MUTES:
        raise Refusal("invalid", f"{MAX_MUTES} mutes are in force; lift one, or mute by a label")
    scope = wish.model_dump(exclude={"duration"})
    mute = Mute.model_validate(scope | {"id": id, "until": as_date(until)})
    connection.execute(mutes.insert().values(id=id, until=until, mute=mute.model_dump_json()))
    return mute


def active_mutes(connection: Connection) -> list[Mute]:
    query = select(mutes.c.mute).where(mutes.c.until > time.time()).order_by(mutes.c.until)
    return [Mute.model_validate_json(text) for text in connection.scalars(query)]


def is_muted(connection: Connection) -> ColumnElement[bool]:
    """The condition that a session is muted."""
    scopes = [
        and_(
            true() if mute.session is None else sessions.c.id == mute.session,
            *catalogue.labelled(connection, map("=".join, mute.labels.items())),
        )
        for mute in active_mutes(connection)
    ]
    return or_(false(), *scopes)


def lift_mute(connection: Connection, id: str) -> None:
    if not connection.execute(mutes.delete().where(mutes.c.id == id)).rowcount:
        raise Refusal("not_found", f"there is no mute '{id}'")

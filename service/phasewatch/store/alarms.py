"""Alarms in the store: kept as they open, change and end, and handled by people."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import orjson
from sqlalchemy import Connection, Row, func, or_, select

from phasewatch.alarms.alarm import Alarm
from phasewatch.monitor.progress import alarm_of
from phasewatch.refusal import Refusal
from phasewatch.signals.times import as_date
from phasewatch.store import catalogue, journal, outbox, tables
from phasewatch.store.catalogue import Condition
from phasewatch.store.log import Log
from phasewatch.store.saved import Pace
from phasewatch.store.schemas import (
    Acknowledgement,
    Event,
    ExportedAlarm,
    FeedbackRequest,
    Handling,
    Mute,
    Remark,
    SessionLimits,
    StoredAlarm,
    StoredFeedback,
)
from phasewatch.store.tables import WHICH, Query, alarms, sessions

OPEN = alarms.c.stop.is_(None)
SILENT = OPEN & (alarms.c.kind == "silent")
SUBMITTED = "submitted:"
"""Begins the name of an alarm whose indices count submitted windows, not the session's rows."""
UNMONITORED = ("silent", "clock")
BACKFILL_SECONDS = 3600  # rows older than this are history, unless their source is live
# Sessions have fallen silent together if both their rows' ends and their alarms lie within this
# part of their patience, which is a little over one usual pause.
TOGETHER = 0.25
LEAST_GATHERING = 2.0  # seconds, which is two sweeps for silences
SILENCES_AT_ONCE = 100
# After an outage of the service, producers get this many times their patience to come back.
GRACE = 2

OPEN_IN_MONITOR = select(alarms.c.alarm).where(
    OPEN, alarms.c.key == WHICH, alarms.c.kind != "silent"
)
_SILENCES = select(*alarms.c["key", "alarm"]).where(SILENT, alarms.c.key.in_(tables.KEYS))
# A silence that a person has accepted is not raised again when its session is next put to rest.
_KNOWN_SILENT = (
    select(sessions.c.key)
    .join(alarms)
    .where(sessions.c.key.in_(tables.KEYS), alarms.c.kind == "silent")
    .where(OPEN | (alarms.c.start == sessions.c.folded))
)
JOINED = alarms.join(sessions, alarms.c.key == sessions.c.key)
_OWN = alarms.c["id", "key", "alarm", "acknowledged", "handling", "outage", "written"]
LISTED = select(
    *_OWN,
    OPEN.label("open"),
    sessions.c.id.label("session"),
    *sessions.c["labels", "folded", "last_time", "patience", "journal"],
).select_from(JOINED)


def put(
    connection: Connection,
    session: Row[Any],
    changed: Sequence[Alarm],
    limits: SessionLimits,
    events: Sequence[Event] = (),
    patience: float | None = None,
) -> list[StoredAlarm]:
    """Store a locked session's alarms, and queue those that are news for notification.

    `events` are those that raised the drift alarms among them. `patience` is the pause that would
    be a silence now, and None unless the session's source is live.
    """
    if not changed:
        return []
    prefix = SUBMITTED * any(event.source == "submitted" for event in events)
    causes = {alarm_of(event).key: event for event in events}
    silenced, patience = outbox.active_mutes(connection), patience or session.patience
    gathering = max(LEAST_GATHERING, TOGETHER * (patience or 0))
    place = {"key": session.key, "revision": _revise(connection, session.key)}
    stored, news = [], []
    for alarm in changed:
        alarm, row, is_news = _upsert(connection, place, prefix + alarm.key, alarm, gathering)
        stored.append(_stored(alarm, row, session.id, session.labels, silenced))
        if is_news and limits.deliveries:
            message = stored[-1].model_dump(mode="json")
            if cause := causes.get(alarm.key):
                message |= cause.model_dump(include={"changed", "before", "after", "source"})
            date = alarm.end_time or alarm.time
            old = _is_backfill(date.timestamp() if date else time.time(), patience)
            news.append(message | {"backfill": old})
    outbox.enqueue(connection, news, gathering)
    return stored


def _is_backfill(date: float, patience: float | None) -> bool:
    """A device whose clock is wrong also sends old dates, but it sends them at their own pace."""
    return patience is None and date < time.time() - BACKFILL_SECONDS


def _revise(connection: Connection, key: int) -> int:
    """A session's next revision, by which its viewers find the alarms that have changed."""
    update = sessions.update().filter_by(key=key).values(revision=sessions.c.revision + 1)
    return int(connection.execute(update.returning(sessions.c.revision)).scalar_one())


def _upsert(
    connection: Connection, place: dict[str, int], name: str, alarm: Alarm, gathering: float
) -> tuple[Alarm, Row[Any], bool]:
    """The alarm as stored, its row, and whether a target may want to hear of the change."""
    known = connection.execute(select(*_OWN).filter_by(key=place["key"], name=name)).first()
    known = known or _accepted_before(connection, place["key"], alarm)
    if known is None:
        if alarm.time is None:  # the first release's rows have no times
            alarm = alarm.model_copy(update={"time": as_date(time.time())})
        fresh = {"name": name, "acknowledged": False}
        outage = _outage(connection, place["key"], alarm, gathering)
        insert = alarms.insert().values(_columns(alarm) | place | fresh | {"outage": outage})
        return alarm, connection.execute(insert.returning(*_OWN)).one(), True
    before = Alarm.model_validate_json(known.alarm)
    if alarm.gap and before.kind == "silent":  # the rows are back, and their times date it exactly
        kept = {"kind": before.kind, "index": before.index, "time": before.time}
    else:  # the rows that dated it may have been trimmed since
        onset_time = alarm.onset_time if alarm.onset != before.onset else None
        kept = {"time": before.time, "onset_time": onset_time or before.onset_time}
    alarm = alarm.model_copy(update=kept)
    taken_back = before.outcome == "accepted" and alarm.end is None
    if alarm == before or not (before.end is None or taken_back or alarm.gap):
        return alarm, known, False
    values = _columns(alarm) | place | {"name": name}
    if escalated := alarm.escalations > before.escalations:
        values |= _handled(_handling(known).model_copy(update={"acknowledgement": None}))
    update = alarms.update().filter_by(id=known.id).values(values)
    wanted_anew = (alarm.kind, alarm.severity) != (before.kind, before.severity)
    opens_or_ends = (alarm.end is None) != (before.end is None)
    is_news = opens_or_ends or (alarm.end is None and (escalated or wanted_anew))
    return alarm, connection.execute(update.returning(*_OWN)).one(), is_news


def _accepted_before(connection: Connection, key: int, alarm: Alarm) -> Row[Any] | None:
    """Once "normal" is taken back, a monitor raises the same incident anew. It keeps its id."""
    if alarm.end is not None or not alarm.contributions:
        return None
    since = alarms.c.start.between(alarm.onset, alarm.index)
    for row in connection.execute(select(*_OWN).where(alarms.c.key == key, ~OPEN, since)).all():
        old = Alarm.model_validate_json(row.alarm)
        alike = (old.kind, old.onset, old.channels[:1]) == (
            alarm.kind,
            alarm.onset,
            alarm.channels[:1],
        )
        if alike and old.outcome == "accepted":
            return row
    return None


def _outage(connection: Connection, key: int, alarm: Alarm, gathering: float) -> float | None:
    """For a session with no rows, when those of the first session that stopped with it did."""
    if not ((alarm.kind == "silent" or alarm.gap) and alarm.onset_time and alarm.time):
        return None
    stopped, raised = alarm.onset_time.timestamp(), alarm.time.timestamp()
    near = alarms.c.outage.between(stopped - gathering, stopped + gathering)
    its_earlier = select(alarms.c.outage).where(near, alarms.c.key == key).correlate(None)
    together = select(alarms.c.outage).where(
        near,
        alarms.c.outage.not_in(its_earlier),
        alarms.c.time.between(raised - gathering, raised + gathering),
    )
    found: float | None = connection.scalar(together.order_by(alarms.c.id.desc()).limit(1))
    return stopped if found is None else found


def _columns(alarm: Alarm) -> dict[str, Any]:
    now, channels = time.time(), "\n".join(["", *alarm.channels, ""])
    return {
        "kind": alarm.kind,
        "start": alarm.index,
        # The rows seen when its end became known, which is after the signal came back.
        "stop": None if alarm.end is None else max(alarm.end, alarm.index, alarm.seen or 0),
        "time": alarm.time.timestamp() if alarm.time else now,
        "written": now,
        "severity": alarm.severity,
        "channels": channels,
        "words": (alarm.kind + channels).casefold(),
        "alarm": alarm.model_dump_json(exclude={"summary"}),
    }


def overdue(connection: Connection, me: int | None, listening: float) -> Sequence[int]:
    """The sessions whose rows have stopped. Rows could be taken for `listening` seconds."""
    now, patience = time.time(), sessions.c.patience
    query = select(sessions.c.key).where(
        sessions.c.due < now,
        or_(sessions.c.updated > now - listening, GRACE * patience < listening),
        or_(sessions.c.owner.is_(None), sessions.c.owner == me),
    )
    return connection.scalars(query.limit(SILENCES_AT_ONCE)).all()


def raise_silences(
    connection: Connection, keys: Sequence[int], limits: SessionLimits
) -> list[StoredAlarm]:
    """These alarms live in the store, so no session need be in memory for them."""
    now, raised = time.time(), []
    due = [
        key for key, row in catalogue.lock(connection, keys).items() if row.due and row.due < now
    ]
    silent = set(connection.scalars(_KNOWN_SILENT, {"keys": due}))
    for row in connection.execute(catalogue.WHOLE.where(sessions.c.key.in_(due))).all():
        with suppress(Refusal):  # a damaged session is not watched
            if row.key not in silent:
                channels = catalogue.options_of(row).watched
                pace = Pace.from_json(row.pace)
                alarm = Alarm.silence(channels, row.folded, pace.arrived, now, pace.usual)
                raised += put(connection, row, [alarm], limits)
    tables.update(connection, sessions, [{"which": key, "due": None} for key in due])
    return raised


def open_silences(connection: Connection, keys: Sequence[int]) -> dict[int, Alarm]:
    found = connection.execute(_SILENCES, {"keys": keys})
    return {key: Alarm.model_validate_json(text) for key, text in found}


def end_of_silence(alarm: Alarm | None, count: int, now: float) -> list[Alarm]:
    """The end of a silence, if rows have come since."""
    if alarm is None or count <= alarm.index:
        return []
    return [alarm.ended(alarm.index, time=now)]


def acknowledge(
    connection: Connection, id: int, remark: Remark | None, whole_outage: bool = False
) -> StoredAlarm:
    """With no remark, the acknowledgement is taken back. A second one leaves the first."""
    chosen = alarms.c.id == id
    if whole_outage and (outage := find(connection, id).outage):
        chosen = alarms.c.outage == float(outage)
    said = remark and Acknowledgement(**dict(remark), time=as_date(time.time()))
    for row in locked(connection, chosen & (alarms.c.acknowledged == (said is None))):
        _handle(connection, row, _handling(row).model_copy(update={"acknowledgement": said}))
    return find(connection, id)


def is_monitored(connection: Connection, id: int) -> bool:
    """Whether an alarm is about a session's rows, so that its monitor can learn from feedback."""
    about_rows = alarms.c.kind.not_in(UNMONITORED) & ~alarms.c.name.startswith(SUBMITTED)
    return bool(connection.scalar(select(about_rows).where(alarms.c.id == id)))


def record_feedback(
    connection: Connection, id: int, given: FeedbackRequest | None, limits: SessionLimits
) -> StoredAlarm:
    """Feedback acknowledges an alarm too. Taking it back, with None, undoes both."""
    now = as_date(time.time())
    for row in locked(connection, alarms.c.id == id):
        alarm, session = Alarm.model_validate_json(row.alarm), catalogue.lock(connection, [row.key])
        if alarm.kind in UNMONITORED:
            changed = _after_feedback(alarm, given, session[row.key])
            put(connection, session[row.key], changed, limits)
        seen, before = _handling(row).acknowledgement, _handling(row).feedback
        if seen and before and seen.time == before.time:
            seen = None
        feedback = given and StoredFeedback(**dict(given), time=now)
        if given and not seen:
            seen = Acknowledgement(by=given.by, time=now)
        _handle(connection, row, Handling(acknowledgement=seen, feedback=feedback))
    return find(connection, id)


def _after_feedback(alarm: Alarm, given: FeedbackRequest | None, session: Row[Any]) -> list[Alarm]:
    """What no monitor holds is accepted here, and reopened if no row has come since."""
    if given and given.label == "normal":
        end = max(alarm.index, session.folded)
        return [alarm.ended(end, "accepted", time.time())] * (alarm.end is None)
    goes_on = (
        alarm.outcome == "accepted" and session.folded <= (alarm.end or 0) and not session.journal
    )
    return [alarm.model_copy(update=dict.fromkeys(["end", "end_time", "outcome"]))] * goes_on


def locked(connection: Connection, chosen: Condition) -> Sequence[Row[Any]]:
    """Some alarms, once their sessions are locked. An outage has more than a query can list."""
    theirs = select(sessions.c.key).where(sessions.c.key.in_(select(alarms.c.key).where(chosen)))
    connection.execute(theirs.order_by(sessions.c.key).with_for_update()).all()
    return connection.execute(select(*_OWN).where(chosen)).all()


def _handle(connection: Connection, row: Row[Any], handling: Handling) -> None:
    values = _handled(handling) | {"revision": _revise(connection, row.key)}
    connection.execute(alarms.update().filter_by(id=row.id).values(values))


def _handling(row: Row[Any]) -> Handling:
    return Handling.model_validate_json(row.handling)


def _handled(handling: Handling) -> dict[str, Any]:
    text = handling.model_dump_json(include=set(Handling.model_fields))
    return {"handling": text, "acknowledged": handling.acknowledgement is not None}


def exported(connection: Connection, key: int) -> list[ExportedAlarm]:
    query = select(*_OWN, alarms.c.name).filter_by(key=key).order_by(alarms.c.id)
    return [
        ExportedAlarm(
            alarm=orjson.loads(row.alarm),
            name=row.name,
            acknowledged=row.acknowledged,
            outage=row.outage,
            **orjson.loads(row.handling),
        )
        for row in connection.execute(query)
    ]


def restore(connection: Connection, key: int, kept: Iterable[ExportedAlarm]) -> None:
    rows = [
        _columns(each.alarm)
        | _handled(each)
        | each.model_dump(include={"name", "acknowledged", "outage"})
        | {"key": key, "revision": 0}
        for each in kept
    ]
    tables.insert(connection, alarms, rows)


def find(connection: Connection, id: int) -> StoredAlarm:
    if not (found := as_of_now(connection, LISTED.where(alarms.c.id == id))):
        raise Refusal("not_found", f"there is no alarm '{id}'")
    return found[0]


def current(connection: Connection, ids: Sequence[int] | None = None) -> list[StoredAlarm]:
    """The open alarms, or those among `ids`, but for sessions that are still being backfilled."""
    latest = func.coalesce(sessions.c.last_time, alarms.c.time)
    live = sessions.c.patience.is_not(None) | (latest > time.time() - BACKFILL_SECONDS)
    query = LISTED.where(OPEN, live)
    return as_of_now(connection, query if ids is None else query.where(alarms.c.id.in_(ids)))


def above(connection: Connection, key: int, index: int) -> list[StoredAlarm]:
    """A session's alarms that can have changed since a row: the open ones, and those ended since.

    One can end at that very row, where a person has accepted it.
    """
    later = or_(OPEN, alarms.c.start > index, alarms.c.stop >= index)
    query = LISTED.where(alarms.c.key == key, later, ~alarms.c.name.startswith(SUBMITTED))
    return as_of_now(connection, query.order_by(alarms.c.id))


def revised(connection: Connection, key: int, revision: int) -> list[StoredAlarm]:
    query = LISTED.where(alarms.c.key == key, alarms.c.revision > revision)
    return as_of_now(connection, query.order_by(alarms.c.revision, alarms.c.id))


def open_in_monitor(connection: Connection, key: int) -> list[Alarm]:
    found = connection.scalars(OPEN_IN_MONITOR, {"which": key})
    return [Alarm.model_validate_json(text) for text in found]


def as_of_now(connection: Connection, query: Query) -> list[StoredAlarm]:
    rows = connection.execute(query).all()
    silenced = outbox.active_mutes(connection) if rows else []
    # The clock says how far a live source has come. Only the journal says so of any other.
    keys = {row.key for row in rows if row.open and row.journal is not None and not row.patience}
    behind = connection.execute(catalogue.WHOLE.where(sessions.c.key.in_(keys))) if keys else ()
    tails = {key: log for key, (log, _) in journal.tails(connection, list(behind)).items()}
    return [
        _stored(_lasting(row, tails.get(row.key)), row, row.session, row.labels, silenced)
        for row in rows
    ]


def _lasting(row: Row[Any], tail: Log | None) -> Alarm:
    """An open alarm goes on lasting between the times at which its figures are stored."""
    alarm, now = Alarm.model_validate_json(row.alarm), time.time()
    if alarm.kind == "silent":
        return alarm.at(alarm.index, now)
    count, last = row.folded, row.last_time
    if tail and len(tail.times):
        count, last = tail.stop, tail.times.item(-1)
    later = alarm.at(count, last) if count > (alarm.seen or alarm.index) else alarm
    arriving = row.patience and row.journal is not None  # with its latest rows in the journal
    if arriving and alarm.end is None and alarm.duration is not None:
        lasted = max(later.duration or 0, alarm.duration + now - row.written)
        return later.model_copy(update={"duration": lasted})
    return later


def _stored(
    alarm: Alarm, row: Row[Any], session: str, labels_text: str, silenced: Iterable[Mute]
) -> StoredAlarm:
    labels = orjson.loads(labels_text)
    covering = [mute.id for mute in silenced if mute.covers(session, labels)]
    return StoredAlarm(
        **dict(alarm),
        **orjson.loads(row.handling),
        id=str(row.id),
        session=session,
        labels=labels,
        state="open" if alarm.end is None else "ended",
        acknowledged=row.acknowledged,
        muted=bool(covering),
        mutes=covering,
        outage=None if row.outage is None else repr(float(row.outage)),
    )

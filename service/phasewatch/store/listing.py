"""Finding sessions, their alarms, verdicts and drift events, a page at a time."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from sqlalchemy import ColumnElement, Connection, and_, case, func, or_, select, tuple_

from phasewatch.alarms.drift import WindowVerdict
from phasewatch.refusal import Refusal, reading_state_of
from phasewatch.signals.times import as_date
from phasewatch.store import catalogue, journal, outbox, segments
from phasewatch.store.alarms import JOINED, LISTED, OPEN, SILENT, as_of_now
from phasewatch.store.catalogue import Condition, SessionRow
from phasewatch.store.history import Recent, StoredSession
from phasewatch.store.legacy import first_release
from phasewatch.store.saved import TRACE_ROWS
from phasewatch.store.schemas import (
    AlarmCount,
    AlarmFilter,
    DamagedSession,
    Event,
    Readings,
    Selection,
    SessionFilter,
    SessionInfo,
    SessionLimits,
    SessionOptions,
    State,
    StoredAlarm,
)
from phasewatch.store.tables import alarms, events, sessions, windows


def page(
    connection: Connection, chosen: SessionFilter, after: str | None, limit: int
) -> tuple[Sequence[SessionRow], int]:
    """The first that follow the id `after`, and how many match in all."""
    conditions = _conditions(connection, chosen)
    count = select(func.count()).select_from(sessions).where(*conditions)
    if after:
        conditions.append(sessions.c.id > after)
    query = catalogue.WHOLE.where(*conditions).order_by(sessions.c.id).limit(limit)
    return connection.execute(query).all(), connection.execute(count).scalar_one()


def keys(connection: Connection, chosen: SessionFilter) -> Sequence[int]:
    return connection.scalars(select(sessions.c.key).where(*_conditions(connection, chosen))).all()


def _selected(
    connection: Connection, chosen: Selection, words: ColumnElement[str]
) -> list[Condition]:
    wanted = (chosen.text or "").casefold().split()
    held = [catalogue.holds(connection, words, word) for word in wanted]
    return catalogue.labelled(connection, chosen.label) + held


def _conditions(connection: Connection, chosen: SessionFilter) -> list[Condition]:
    conditions = _selected(connection, chosen, sessions.c.words)
    if chosen.state:
        silent = sessions.c.key.in_(select(alarms.c.key).where(SILENT))
        expected = or_(
            sessions.c.journal.is_not(None), func.coalesce(sessions.c.due, 0) > time.time()
        )
        states = {"silent": silent, "active": ~silent & expected, "idle": ~silent & ~expected}
        conditions.append(states[chosen.state])
    if chosen.attention is not None:
        unheeded = sessions.c.key.in_(select(alarms.c.key).where(OPEN, ~alarms.c.acknowledged))
        needed = and_(unheeded, ~outbox.is_muted(connection))
        conditions.append(needed if chosen.attention else ~needed)
    return conditions


def create(connection: Connection, options: SessionOptions, limits: SessionLimits) -> SessionInfo:
    row = catalogue.create(connection, options, limits.max_sessions)
    return _describe(StoredSession(connection, row), [], False)


def describe(stored: StoredSession) -> SessionInfo:
    return _describe(
        stored, _open_kinds(stored.connection, [stored.row.key])[stored.row.key], False
    )


def describe_all(
    connection: Connection, rows: Sequence[SessionRow], known: Mapping[int, Recent], trace: bool
) -> list[SessionInfo | DamagedSession]:
    """`known` is what this process has in memory; the journals are searched for the rest."""
    kinds = _open_kinds(connection, [row.key for row in rows])
    recent = {**_journaled(connection, [row for row in rows if row.key not in known]), **known}
    found: list[SessionInfo | DamagedSession] = []
    for row in rows:
        try:
            stored = StoredSession(connection, row, recent.get(row.key))
            found.append(_describe(stored, kinds[row.key], trace))
        except Refusal as refusal:
            found.append(DamagedSession(id=row.id, damaged=refusal.message))
    return found


def _open_kinds(connection: Connection, keys: Sequence[int]) -> dict[int, list[str]]:
    kinds = defaultdict(list)
    query = select(alarms.c.key, alarms.c.kind).where(OPEN, alarms.c.key.in_(keys))
    for key, kind in connection.execute(query):
        kinds[key].append(kind)
    return kinds


def _journaled(connection: Connection, rows: Sequence[SessionRow]) -> dict[int, Recent]:
    """A session that is left out reads for itself."""
    return {key: Recent(key, *found) for key, found in journal.tails(connection, rows).items()}


def _describe(stored: StoredSession, open_kinds: list[str], trace: bool) -> SessionInfo:
    row = stored.row
    with reading_state_of(row.id):
        options, recent = stored.options, stored.recent
        report = orjson.loads(recent.report or row.report)
        reports = report.pop("channels", None) or [
            report | {"name": name} for name in options.channels or ()
        ]
        expected = row.journal is not None or (row.due or 0) > time.time()
        state: State = "silent" if "silent" in open_kinds else "active" if expected else "idle"
        timed = row.timed_from is not None
        return SessionInfo(
            **dict(options),
            **report,
            reports=reports,
            index=stored.count,
            nature=_latest_reading(orjson.loads(row.progress)),
            created=as_date(row.created),
            updated=as_date(max(row.updated, recent.arrived)),
            last_time=stored.last_time,
            clock="times" if timed else "rate" if options.rate else "arrival",
            state=state,
            open_alarms=len(open_kinds),
            readings=Readings.model_validate(stored.intake, from_attributes=True),
            trace=_trace(stored) if trace else None,
        )


def _latest_reading(progress: Any) -> Any:
    series = first_release.progress(progress)["channels"].values()
    readings = [each["latest"] for each in series if each["latest"]]
    return max(readings, key=lambda reading: reading["nonlinearity"] or 0, default=None)


def _trace(stored: StoredSession) -> list[float | None]:
    if stored.row.trace is None:  # from 0.1.0 or an import
        values = stored.log(stored.count - TRACE_ROWS, stored.count).values[:, 0]
    else:
        values = np.frombuffer(segments.trace(stored.row.trace, stored.tail))
    return [None if value != value else value for value in values.tolist()]


def alarms_by_time(
    connection: Connection, chosen: AlarmFilter, after: int | None, limit: int | None
) -> tuple[list[StoredAlarm], int]:
    """The latest first, from the one after the id `after`; and how many match in all."""
    conditions = _alarm_conditions(connection, chosen)
    count = select(func.count()).select_from(JOINED).where(*conditions)
    if after is not None:
        raised = connection.scalar(select(alarms.c.time).filter_by(id=after))
        if raised is None:
            raise Refusal("invalid", "after names an alarm that is gone; start from the first page")
        conditions.append(tuple_(alarms.c.time, alarms.c.id) < (raised, after))
    query = LISTED.where(*conditions).order_by(alarms.c.time.desc(), alarms.c.id.desc())
    return as_of_now(connection, query.limit(limit)), connection.execute(count).scalar_one()


def alarms_by_attention(
    connection: Connection, chosen: AlarmFilter, skipped: int, limit: int
) -> tuple[list[StoredAlarm], int]:
    """The unheeded first, then the gravest. Each outage is given once, by its most pressing."""
    heeded = case((alarms.c.acknowledged | outbox.is_muted(connection), 1), else_=0)
    ranks = heeded, case((OPEN, 0), else_=1), -alarms.c.severity, -alarms.c.time, -alarms.c.id
    group = alarms.c.outage, case((alarms.c.outage.is_(None), alarms.c.id))
    lines = (
        select(
            alarms.c.id,
            func.row_number().over(order_by=ranks).label("rank"),
            func.row_number().over(partition_by=group, order_by=ranks).label("place"),
            func.count().over(partition_by=group).label("sessions"),
        )
        .select_from(JOINED)
        .where(*_alarm_conditions(connection, chosen))
        .subquery()
    )
    firsts = select(lines.c.id, lines.c.sessions).where(lines.c.place == 1)
    total = connection.execute(select(func.count()).select_from(firsts.subquery())).scalar_one()
    shown = connection.execute(firsts.order_by(lines.c.rank).offset(skipped).limit(limit)).all()
    query = LISTED.where(alarms.c.id.in_([id for id, _ in shown]))
    found = {int(alarm.id): alarm for alarm in as_of_now(connection, query)}
    return [found[id].model_copy(update={"sessions": count}) for id, count in shown], total


def alarm_counts(connection: Connection, chosen: AlarmFilter, limit: int) -> list[AlarmCount]:
    """The sessions with the most alarms."""
    query = select(
        sessions.c.id.label("session"),
        func.count().label("alarms"),
        func.count().filter(OPEN).label("open"),
        func.count().filter(~alarms.c.acknowledged).label("unacknowledged"),
    )
    query = query.select_from(JOINED).where(*_alarm_conditions(connection, chosen))
    query = query.group_by(sessions.c.id).order_by(func.count().desc(), sessions.c.id)
    return [AlarmCount(**row._mapping) for row in connection.execute(query.limit(limit))]


def _alarm_conditions(connection: Connection, chosen: AlarmFilter) -> list[Condition]:
    conditions = _selected(connection, chosen, sessions.c.words + alarms.c.words)
    if chosen.state:
        states = {"open": OPEN, "ended": ~OPEN, "acknowledged": alarms.c.acknowledged}
        conditions.append(states[chosen.state])
    if chosen.channel:
        conditions.append(catalogue.holds(connection, alarms.c.channels, f"\n{chosen.channel}\n"))
    for compare, given in (
        (sessions.c.id.__eq__, chosen.session),
        (alarms.c.kind.__eq__, chosen.kind),
        (alarms.c.acknowledged.__eq__, chosen.acknowledged),
        (alarms.c.outage.__eq__, chosen.outage),
        (alarms.c.time.__ge__, chosen.since),
        (alarms.c.time.__lt__, chosen.until),
        (alarms.c.severity.__ge__, chosen.min_severity),
    ):
        if given is not None:
            conditions.append(compare(given))
    return conditions


def readings(
    connection: Connection,
    key: int,
    after: int,
    until: int,
    limit: int | None = None,
    channel: int | None = None,
    newest: bool = False,
) -> list[WindowVerdict]:
    """Those with an index in (after, until], oldest first; of one `channel`, by its position.

    Where `limit` cuts them short, it is between two indices, and keeps the `newest` or the oldest.
    """
    query = select(windows.c.reading).where(
        windows.c.key == key, windows.c.stop.between(after + 1, until)
    )
    query = query.order_by(windows.c.stop.desc() if newest else windows.c.stop)
    groups: list[list[str]] = []
    count = 0
    with connection.execute(query.limit(limit).execution_options(yield_per=100)) as found:
        for text in found.scalars():
            lines = text.split("\n")[
                slice(None) if channel is None else slice(channel, channel + 1)
            ]
            if limit and groups and (count + len(lines)) > limit:
                break
            groups.append(lines)
            count += len(lines)
    ordered = reversed(groups) if newest else groups
    return [WindowVerdict.model_validate_json(line) for lines in ordered for line in lines]


def monitor_events(connection: Connection, key: int, after: int, until: int) -> list[Event]:
    """The monitor's events with an index in (after, until]."""
    query = select(events.c.event).where(
        events.c.key == key, events.c.source == "monitor", events.c.stop.between(after + 1, until)
    )
    return _events(_split(connection.scalars(query.order_by(events.c.stop))))


def all_events(
    connection: Connection, key: int, offset: int = 0, limit: int | None = None
) -> tuple[list[Event], int]:
    """A page of events from both sources, oldest first, and how many there are."""
    query = select(events.c.event).where(events.c.key == key).order_by(events.c.time, events.c.stop)
    lines = _split(connection.scalars(query))
    return _events(lines[offset:][:limit]), len(lines)


def _split(texts: Iterable[str]) -> list[str]:
    return [line for text in texts for line in text.split("\n")]


def _events(lines: Sequence[str]) -> list[Event]:
    return [Event.model_validate_json(line) for line in lines]

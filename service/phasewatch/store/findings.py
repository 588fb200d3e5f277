"""Readings and drift events: dating them, storing them with their alarms, and reading them back."""

import math
import time
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Row, select

from phasewatch.alarms.drift import Drift, WindowVerdict
from phasewatch.monitor.progress import ChannelProgress, alarm_of
from phasewatch.nature.results import Nature
from phasewatch.refusal import reading_state_of
from phasewatch.signals.times import as_date, dated
from phasewatch.signals.zone_names import zone_info
from phasewatch.store import alarms, catalogue, segments, tables
from phasewatch.store.options import SessionLimits, SessionOptions
from phasewatch.store.records import Event, Finding, Source
from phasewatch.store.saved import Checkpoint
from phasewatch.store.tables import events, sessions, summaries, windows

KEPT_READINGS = 10_000  # of a channel,
MOST_READINGS = 40_000  # and of all a session's channels together


def add(
    connection: Connection, row: Row[Any], checkpoint: Checkpoint, limits: SessionLimits
) -> list[Finding]:
    if not (checkpoint.judgements or checkpoint.alarms):
        return []
    tail = checkpoint.tail

    @cache
    def date(index: int) -> float | None:
        index = min(index, tail.stop - 1)
        if index < tail.start:
            return segments.time_of(connection, row.key, index)
        return None if math.isnan(time := tail.times.item(index - tail.start)) else time

    found: list[Finding] = []
    readings, raised = [], []
    for reading, drift, _ in checkpoint.judgements:
        found.append(reading := dated(reading, date))
        readings.append(reading)
        if drift.changed:
            found.append(event := _event(dated(drift, date), "monitor"))
            raised.append(event)
    add_windows(connection, row.key, (each for each in readings if each.index > row.judged))
    add_events(connection, row.key, (each for each in raised if each.index > row.judged))
    zone = zone_info(checkpoint.options.monitor.zone if checkpoint.options.monitor else None)
    changed = [alarm.dated(date, zone) for alarm in checkpoint.alarms]
    return found + list(alarms.put(connection, row, changed, limits, raised, checkpoint.patience))


def submit(
    connection: Connection, id: str, nature: Nature, limits: SessionLimits
) -> tuple[Drift, list[Finding]]:
    """Compare an analysed window with those submitted under the same id before it."""
    if connection.scalar(select(sessions.c.key).where(sessions.c.id == id)) is None:
        catalogue.create_all(connection, [SessionOptions(id=id)], limits.max_sessions)
        if connection.scalar(select(sessions.c.key).where(sessions.c.id == id)) is None:
            raise catalogue.too_many(limits.max_sessions)
    catalogue.lock(connection, [catalogue.key_of(connection, id)])
    row, now = catalogue.find(connection, id), time.time()
    with reading_state_of(id):
        series = ChannelProgress.model_validate_json(row.submitted)
    drift = series.observe(
        WindowVerdict.of(nature, series.start), series.start + nature.samples
    ).drift
    series.alarm = None
    submitted = series.model_dump_json()
    tables.update(connection, summaries, [{"which": row.key, "submitted": submitted}])
    tables.update(connection, sessions, [{"which": row.key, "updated": now}])
    if not drift.changed:
        return drift, []
    event = _event(drift, "submitted")
    add_events(connection, row.key, [event])
    # No later window need ever come, so its alarm cannot wait for one to end it.
    opened = alarm_of(drift).model_copy(update={"time": event.time})
    ended = opened.model_copy(
        update={"end": drift.index, "end_time": event.time, "outcome": "accepted"}
    )
    return drift, [event, *alarms.put(connection, row, [opened, ended], limits, [event])]


def _event(drift: Drift, source: Source) -> Event:
    return Event(**dict(drift) | {"time": drift.time or as_date(time.time())}, source=source)


def add_windows(connection: Connection, key: int, readings: Iterable[WindowVerdict]) -> None:
    rows = [
        {"key": key, "stop": index, "reading": _lines(same)}
        for index, same in groupby(readings, attrgetter("index"))
    ]
    tables.insert(connection, windows, rows)


def add_events(connection: Connection, key: int, raised: Iterable[Event]) -> None:
    now = time.time()
    rows = [  # a microsecond apart, since they are listed in the order of this time
        {"key": key, "source": source, "stop": index, "time": now + n * 1e-6, "event": _lines(same)}
        for n, ((source, index), same) in enumerate(groupby(raised, attrgetter("source", "index")))
    ]
    tables.insert(connection, events, rows)


def _lines(results: Iterable[WindowVerdict | Event]) -> str:
    return "\n".join(each.model_dump_json() for each in results)


def trim_windows(connection: Connection, key: int, channels: int) -> None:
    ours, kept = windows.c.key == key, min(KEPT_READINGS, MOST_READINGS // channels)
    beyond = select(windows.c.stop).where(ours).order_by(windows.c.stop.desc()).offset(kept)
    if (stop := connection.scalar(beyond.limit(1))) is not None:
        connection.execute(windows.delete().where(ours, windows.c.stop <= stop))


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

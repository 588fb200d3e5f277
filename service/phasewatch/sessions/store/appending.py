"""Adding samples, readings and events to sessions, and keeping their logs within bounds."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam

from phasewatch.alarms.drift import Drift, Reading
from phasewatch.nature.results import Nature
from phasewatch.sessions.log import Log
from phasewatch.sessions.monitor import Progress
from phasewatch.sessions.options import SessionOptions
from phasewatch.sessions.records import Event, Source
from phasewatch.sessions.refusal import Refusal, reading_state_of
from phasewatch.sessions.session import Changes, Snapshot
from phasewatch.sessions.store import catalogue, outbox, ownership, shared_facts
from phasewatch.sessions.store.tables import chunks, events, sessions, snapshots, windows

CHUNK_SAMPLES = 10_000
KEPT_WINDOWS = 10_000

Rows = list[dict[str, Any]]


class Keeping(NamedTuple):
    """The operator's choices about what the store keeps."""

    history: int
    max_sessions: int
    deliveries: bool
    """Whether events are queued for a webhook."""


class Append(NamedTuple):
    key: int
    epoch: int
    options: SessionOptions
    streaming: bool
    changes: Changes


def append(connection: Connection, appends: list[Append], keeping: Keeping) -> dict[int, Refusal]:
    """Write the changes of sessions that are still ours, and return why the others are not.

    What is there already is skipped, so a commit whose outcome was unknown can be repeated.
    """
    if not appends:
        shared_facts.probe(connection)
        return {}
    heads = ownership.heads(connection, [each.key for each in appends], lock=True)
    refused = {}
    updates: Rows = []
    new_chunks: Rows = []
    new_windows: Rows = []
    for key, epoch, options, streaming, changes in appends:
        if refusal := ownership.ousted(options.id, epoch, heads.get(key)):
            refused[key] = refusal
            continue
        _, taken, monitored = heads[key]
        if changes.log.stop < taken or changes.monitored < monitored:
            continue  # an attempt that was given up, and has been overtaken by its repeat
        updates.append(
            {
                "which": key,
                "updated": time.time(),
                "streaming": streaming,
                "taken": changes.log.stop,
                "monitored": changes.monitored,
                "report": changes.report,
                "progress": changes.progress,
            }
        )
        new_chunks += chunk_rows(key, changes.log.between(taken, changes.log.stop))
        findings = [each for each in changes.findings if each.reading.index > monitored]
        new_windows += window_rows(key, (reading for reading, _ in findings))
        for _, drift in findings:
            _raise(connection, key, options.id, drift, "monitor", keeping)
        if changes.snapshot:
            put_snapshot(connection, key, changes.snapshot)
            _trim(connection, key, options, changes, keeping.history)
    if updates:
        connection.execute(sessions.update().where(sessions.c.key == bindparam("which")), updates)
    insert(connection, chunks, new_chunks)
    insert(connection, windows, new_windows)
    return refused


def submit(connection: Connection, id: str, nature: Nature, keeping: Keeping) -> Drift:
    """Compare an analysed window with those submitted under the same id before it."""
    row = catalogue.find_or_create(connection, SessionOptions(id=id), keeping.max_sessions)
    with reading_state_of(id):
        progress = Progress.model_validate_json(row.submitted)
    _, drift = progress.observe(Reading.of(nature, progress.start), nature.samples)
    update = sessions.update().where(sessions.c.key == row.key)
    connection.execute(update.values(submitted=progress.model_dump_json(), updated=time.time()))
    _raise(connection, row.key, id, drift, "submitted", keeping)
    return drift


def insert(connection: Connection, table: Table, rows: Rows) -> None:
    if rows:
        connection.execute(table.insert(), rows)


def put_snapshot(connection: Connection, key: int, snapshot: Snapshot) -> None:
    connection.execute(snapshots.delete().where(snapshots.c.key == key))
    row = {"key": key, "taken": snapshot.at, "predictor": snapshot.predictor}
    insert(connection, snapshots, [row])


def chunk_rows(key: int, log: Log) -> Rows:
    parts = (log.between(i, i + CHUNK_SAMPLES) for i in range(log.start, log.stop, CHUNK_SAMPLES))
    return [
        {
            "key": key,
            "stop": part.stop,
            "samples": part.values.tobytes(),
            "predictions": part.rows.tobytes(),
        }
        for part in parts
    ]


def window_rows(key: int, readings: Iterable[Reading]) -> Rows:
    return [{"key": key, "stop": r.index, "reading": r.model_dump_json()} for r in readings]


def event_rows(key: int, raised: Iterable[Event]) -> Rows:
    return [
        {
            "key": key,
            "source": event.source,
            "stop": event.index,
            "time": event.time.timestamp(),
            "event": event.model_dump_json(),
        }
        for event in raised
    ]


def _raise(
    connection: Connection, key: int, id: str, drift: Drift, source: Source, keeping: Keeping
) -> None:
    if drift.changed:
        event = Event(**dict(drift, source=source, time=datetime.now(UTC)))
        insert(connection, events, event_rows(key, [event]))
        if keeping.deliveries:
            outbox.add(connection, id, event)


def _trim(
    connection: Connection, key: int, options: SessionOptions, changes: Changes, history: int
) -> None:
    oldest = min(changes.log.stop - history, changes.needed_from)
    connection.execute(chunks.delete().where(chunks.c.key == key, chunks.c.stop <= oldest))
    if options.monitor:
        oldest = changes.monitored - KEPT_WINDOWS * options.monitor.step
        connection.execute(windows.delete().where(windows.c.key == key, windows.c.stop <= oldest))

"""An owner's commit, its findings, and the dropping of what is beyond `history` or `retention`.

A commit is an entry in the journal for most sessions, and a checkpoint for a few.
"""

import math
import time
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, exists, func, or_, select

from phasewatch.alarms.drift import Drift, WindowVerdict
from phasewatch.monitor.progress import ChannelProgress, alarm_of
from phasewatch.nature.results import Nature
from phasewatch.refusal import reading_state_of
from phasewatch.signals.times import as_date, dated
from phasewatch.signals.zone_names import zone_info
from phasewatch.store import alarms, catalogue, journal, replicas, segments, tables
from phasewatch.store.log import Rows
from phasewatch.store.saved import Checkpoint, Entry, Snapshot
from phasewatch.store.schemas import Event, Finding, SessionLimits, SessionOptions, Source
from phasewatch.store.tables import chunks, events, late, sessions, snapshots, summaries, windows

KEPT_READINGS = 10_000  # of a channel,
MOST_READINGS = 40_000  # and of all a session's channels together


class Commit(NamedTuple):
    owner: int
    position: int
    """The first of the journal's positions that are reserved for it."""
    entries: list[Entry]
    checkpoints: list[Checkpoint]


class Outcome(NamedTuple):
    findings: dict[int, list[Finding]]
    """What each session's producer is to be told, with its dates."""
    gone: set[int]
    """The sessions that are not the owner's any more."""


def append(connection: Connection, commit: Commit, limits: SessionLimits) -> Outcome | None:
    """None if the owner has been fenced.

    What is there already is passed over, so a commit whose outcome was unknown can be repeated.
    """
    if not replicas.hold(connection, commit.owner):
        return None
    now = time.time()
    outcome = Outcome({}, {key for _, key in replicas.deletions(connection, commit.owner)})
    if commit.checkpoints:
        rows = catalogue.lock(connection, (each.key for each in commit.checkpoints))
        rows = {key: row for key, row in rows.items() if row.owner == commit.owner}
        outcome.gone.update(each.key for each in commit.checkpoints if each.key not in rows)
        ours = [each for each in commit.checkpoints if each.key in rows]
        for each in ours:
            # Only a commit that folds can change the inputs.
            if (
                each.folds
                and (had := catalogue.options_of(rows[each.key])).inputs != each.options.inputs
            ):
                segments.rearrange(connection, rows[each.key], had)
                rows |= catalogue.lock(connection, [each.key])
        silent = alarms.open_silences(connection, list(rows))
        for each in ours:
            row, over = (
                rows[each.key],
                alarms.end_of_silence(silent.get(each.key), each.tail.stop, now),
            )
            found = (
                alarms.put(connection, row, over, limits),
                _add_findings(connection, row, each, limits),
            )
            outcome.findings[each.key] = [*found[0], *found[1]]
            if each.late:
                _put_late(connection, each, Rows.joined(each.late), now, limits)
            if each.snapshot:
                put_snapshot(connection, each.key, each.snapshot)
        segments.fold(connection, rows, {e.key: e.tail for e in ours if e.folds}, now, limits)
        heads = [_head(rows[each.key], each, commit) for each in ours]
        tables.update(connection, sessions, heads)
        tables.update(connection, summaries, [_summary(each) for each in ours])
        for each in ours:
            _trim(connection, rows[each.key], each, limits.history)
    journal.append(connection, commit.position, commit.entries, now)
    return outcome


def put_snapshot(connection: Connection, key: int, snapshot: Snapshot) -> None:
    connection.execute(snapshots.delete().where(snapshots.c.key == key))
    tables.insert(connection, snapshots, [{"key": key, **snapshot._asdict()}])


def _add_findings(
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
    if not catalogue.exists(connection, id):
        catalogue.create_all(connection, [SessionOptions(id=id)], limits.max_sessions)
        if not catalogue.exists(connection, id):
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


def _trim_windows(connection: Connection, key: int, channels: int) -> None:
    ours, kept = windows.c.key == key, min(KEPT_READINGS, MOST_READINGS // channels)
    beyond = select(windows.c.stop).where(ours).order_by(windows.c.stop.desc()).offset(kept)
    if (stop := connection.scalar(beyond.limit(1))) is not None:
        connection.execute(windows.delete().where(ours, windows.c.stop <= stop))


def _put_late(
    connection: Connection, checkpoint: Checkpoint, rows: Rows, now: float, limits: SessionLimits
) -> None:
    key, count, columns = checkpoint.key, checkpoint.intake.late, checkpoint.options.columns
    segments.add_late(
        connection, key, rows, count, columns, now, (limits.retention or math.inf) / 10
    )
    if count > limits.history:
        segments.trim_late(connection, key, 0, count - max(limits.history, len(rows.times)))


def _head(row: Row[Any], checkpoint: Checkpoint, commit: Commit) -> dict[str, Any]:
    position = commit.position if checkpoint.folds else row.journal or commit.position
    patience, judgements = checkpoint.patience, checkpoint.judgements
    arrived = checkpoint.pace.arrived
    due = arrived + checkpoint.closed + patience if patience and checkpoint.rests else None
    return {
        "which": row.key,
        "options": catalogue.options_text(checkpoint.options),
        "updated": max(row.updated, arrived),
        "owner": checkpoint.successor if checkpoint.leaves else commit.owner,
        "producer": checkpoint.producer,
        "producer_from": checkpoint.producer_from,
        "journal": None if checkpoint.rests else position,
        "timed_from": checkpoint.timed_from,
        "judged": judgements[-1].verdict.index if judgements else row.judged,
        "wake": checkpoint.wake,
        "patience": patience,
        "due": due and max(due, row.due or 0),
    }


def _summary(checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        "which": checkpoint.key,
        "pace": checkpoint.pace.to_json(),
        "report": checkpoint.report,
        "progress": checkpoint.progress,
        "intake": checkpoint.intake.to_json(),
        "ahead": checkpoint.ahead,
        "behind": checkpoint.behind,
    }


def _trim(connection: Connection, row: Row[Any], checkpoint: Checkpoint, history: int) -> None:
    stop = checkpoint.tail.stop
    grown = checkpoint.folds and stop // segments.TRIM_ROWS > row.folded // segments.TRIM_ROWS
    if grown or checkpoint.snapshot:
        if (oldest := min(stop - history, checkpoint.needed_from)) > 0:
            segments.trim(connection, row.key, oldest)
            if checkpoint.intake.late:
                segments.trim_late(connection, row.key, oldest, 0)
        _trim_windows(connection, row.key, len(checkpoint.options.watched))


def holding_older(connection: Connection, before: float) -> Sequence[int]:
    table = tables.segments
    oldest = select(table.c.written).where(table.c.key == sessions.c.key).order_by(table.c.stop)
    first_format = exists().where(chunks.c.key == sessions.c.key) & (sessions.c.updated < before)
    ended = select(tables.alarms.c.key).where(
        tables.alarms.c.stop.is_not(None), tables.alarms.c.written < before
    )
    old = oldest.limit(1).scalar_subquery() < before, first_format, sessions.c.key.in_(ended)
    backfilled = exists().where(late.c.key == sessions.c.key, late.c.written < before)
    return connection.scalars(select(sessions.c.key).where(or_(*old, backfilled))).all()


def drop_older(connection: Connection, keys: Sequence[int], before: float) -> None:
    """The rows after a session's snapshot stay until it has a later one, for which it is woken."""
    table = tables.segments
    for key, row in catalogue.lock(connection, keys).items():
        aged = select(func.max(table.c.stop)).where(table.c.key == key, table.c.written < before)
        stop = row.folded if row.updated < before else connection.scalar(aged) or 0
        covered = connection.scalar(select(snapshots.c.at).filter_by(key=key)) or 0
        if covered < stop and row.owner is None:
            tables.update(connection, sessions, [{"which": key, "wake": before}])
        stop = min(stop, covered)
        connection.execute(late.delete().where(late.c.key == key, late.c.written < before))
        segments.trim(connection, key, stop)
        connection.execute(windows.delete().where(windows.c.key == key, windows.c.stop <= stop))
        connection.execute(events.delete().where(events.c.key == key, events.c.time < before))
        ended = (
            tables.alarms.c.key == key,
            tables.alarms.c.stop.is_not(None),
            tables.alarms.c.written < before,
        )
        connection.execute(tables.alarms.delete().where(*ended))
        if stop == row.folded:
            connection.execute(tables.summaries.update().filter_by(key=key).values(trace=b""))

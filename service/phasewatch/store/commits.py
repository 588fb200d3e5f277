"""One commit of an owner: an entry in the journal for most sessions, a checkpoint for a few."""

import math
import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row

from phasewatch.store import (
    alarms,
    catalogue,
    findings,
    journal,
    late,
    replicas,
    segments,
    tables,
)
from phasewatch.store.log import Rows
from phasewatch.store.options import SessionLimits
from phasewatch.store.records import Finding
from phasewatch.store.saved import Checkpoint, Entry, Snapshot
from phasewatch.store.tables import sessions, snapshots, summaries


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
                findings.add(connection, row, each, limits),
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


def _put_late(
    connection: Connection, checkpoint: Checkpoint, rows: Rows, now: float, limits: SessionLimits
) -> None:
    key, count, columns = checkpoint.key, checkpoint.intake.late, checkpoint.options.columns
    late.add(connection, key, rows, count, columns, now, (limits.retention or math.inf) / 10)
    if count > limits.history:
        late.trim(connection, key, 0, count - max(limits.history, len(rows.times)))


def _head(row: Row[Any], checkpoint: Checkpoint, commit: Commit) -> dict[str, Any]:
    position = commit.position if checkpoint.folds else row.journal or commit.position
    patience, judgements = checkpoint.patience, checkpoint.judgements
    arrived = checkpoint.pace.arrived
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
        "due": max(arrived + patience, row.due or 0) if patience and checkpoint.rests else None,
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
                late.trim(connection, row.key, oldest, 0)
        findings.trim_windows(connection, row.key, len(checkpoint.options.watched))

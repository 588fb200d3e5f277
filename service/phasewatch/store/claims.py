"""Taking sessions that nobody holds, and freeing those whose owner has let go or died.

One process, the owner, holds a session in memory and writes it. Another that wants it asks, and
the owner stores all that it has answered before it hands over. Only an owner that has stopped
showing signs of life is fenced: the store then refuses its writes, and its sessions are free.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict
from sqlalchemy import Connection, Row, bindparam, select

from phasewatch.refusal import Refusal, no_session, reading_state_of, superseded
from phasewatch.signals.names import Columns
from phasewatch.store import catalogue, journal, replicas, segments, tables
from phasewatch.store.history import StoredSession
from phasewatch.store.log import Rows, Shape, Tail, arranged
from phasewatch.store.saved import AHEAD, Entry, Intake, Pace, Saved, Unstored
from phasewatch.store.schemas import SessionLimits, SessionOptions
from phasewatch.store.tables import sessions, snapshots, summaries

logger = logging.getLogger(__name__)

NO_OWNER = 0
"""Stands for the holder of a session that was freed just now. Asking it leads to a new claim."""
SLOW_TO_LOAD = 100_000  # samples to replay for one request, which take a second
LOADING = 200  # samples that take as long as loading a session
PARKED = 1.0
"""The time to wake of a session whose owner has taken rows for it without loading it."""
_ENROLLED = select(tables.owners.c.key)
_NAMED = sessions.c.id.in_(bindparam("ids", expanding=True))
_HEADS = select(sessions.c.id, sessions.c.key, sessions.c.owner).where(_NAMED)
_REPLAYS = _HEADS.add_columns(sessions.c.folded, snapshots.c.at).outerjoin(snapshots)
_WHOLE = catalogue.WHOLE.where(_NAMED)


class Standing(NamedTuple):
    """What a claim is checked against."""

    options: SessionOptions
    rows: int
    producer: str | None


class Claim(BaseModel):
    """A wish to write to a session. If it is refused, the present producer is undisturbed."""

    model_config = ConfigDict(frozen=True)

    id: str
    create: SessionOptions | None = None
    """Its options, should it not exist."""
    kind: str | None = None
    columns: Columns = Columns()
    """Those that are set must be the session's."""
    producer: str | None = None
    returning: bool = False
    """Whether `producer` must have been the last one."""
    index: int = 0
    """The row that the producer will start from."""

    def check(self, standing: Standing) -> None:
        options = standing.options
        if self.kind not in (None, options.model.kind):
            message = f"session '{self.id}' runs {options.model.kind}, not {self.kind}"
            raise Refusal("model_mismatch", message)
        for name, wanted in self.columns:
            if wanted and wanted != (actual := getattr(options, name)):
                message = f"session '{self.id}' has the {name} {actual}, not {wanted}"
                raise Refusal("columns_mismatch", message[:1000])
        if self.returning and self.producer != standing.producer:
            raise superseded(self.id)
        refuse_gap(self.index, standing.rows)


def refuse_gap(index: int, count: int) -> None:
    if index > count:
        raise Refusal("gap", f"the frame starts at sample {index}, but the next sample is {count}")


class Elsewhere(NamedTuple):
    """Another process holds the session."""

    owner: int


class Parked(NamedTuple):
    key: int
    columns: tuple[str, ...]
    shape: Shape
    last_time: float


class Claimed(NamedTuple):
    key: int
    saved: Saved


def claim(
    connection: Connection, me: int, claims: Sequence[Claim], limits: SessionLimits
) -> list[Claimed | Refusal | Elsewhere] | None:
    """For each: what to restore it from, or why not, or the process that holds it.

    None if `me` has been fenced.
    """
    if not replicas.hold(connection, me):
        return None
    named = {"ids": [each.id for each in claims]}
    found = {row.id: row for row in connection.execute(_HEADS, named)}
    if new := [each.create for each in claims if each.create and each.id not in found]:
        catalogue.create_all(connection, new, limits.max_sessions)
        found = {row.id: row for row in connection.execute(_HEADS, named)}
    # The row of a session that another holds is not locked: that one's commit may be stalled.
    others = set(connection.scalars(_ENROLLED)) - {me}
    locked = catalogue.lock(connection, [r.key for r in found.values() if r.owner not in others])
    if any(row.owner for row in locked.values()):  # taken meanwhile, perhaps by a newcomer
        others = set(connection.scalars(_ENROLLED)) - {me}
    _recover(connection, {k: row for k, row in locked.items() if row.owner not in others}, limits)
    rows = {row.id: row for row in connection.execute(_WHOLE, named)}
    results: list[Claimed | Refusal | Elsewhere] = []
    for each in claims:
        if (row := rows.get(each.id)) is None:
            full = catalogue.too_many(limits.max_sessions)
            results.append(full if each.create else no_session(each.id))
        elif row.owner in others or row.key not in locked:
            results.append(Elsewhere(row.owner or NO_OWNER))
        else:
            results.append(_read(StoredSession(connection, row), each))
    refused = [rows[c.id] for c, r in zip(claims, results, strict=True) if _damaged(r)]
    tables.update(connection, sessions, [{"which": row.key, "wake": None} for row in refused])
    # What is left to do is no longer PARKED, and stays noted until a checkpoint says otherwise.
    waking = {row.key: time.time() for row in rows.values() if row.wake is not None}
    keys = [each.key for each in results if isinstance(each, Claimed)]
    taken = [{"which": key, "owner": me, "wake": waking.get(key)} for key in keys]
    tables.update(connection, sessions, taken)
    return results


def park(
    connection: Connection,
    me: int,
    position: int,
    offers: Mapping[str, tuple[Sequence[str], Rows]],
    limits: SessionLimits,
) -> dict[str, Parked]:
    """Take rows by these columns for sessions that would be slow to load, and return those.

    The rows go into the journal as ones that wait, and their sessions are woken in the background.
    """
    if not replicas.hold(connection, me):
        return {}
    others, named = set(connection.scalars(_ENROLLED)) - {me}, {"ids": list(offers)}
    replays = {
        row.key: max(LOADING, row.folded - (row.at or 0)) * len(offers[row.id][0])
        for row in connection.execute(_REPLAYS, named)
        if row.owner not in others
    }
    if sum(replays.values()) < SLOW_TO_LOAD:
        return {}
    rows = catalogue.lock(connection, replays)
    others = set(connection.scalars(_ENROLLED)) - {me}
    rows = {key: row for key, row in rows.items() if row.owner not in others}
    if new := {key: row for key, row in rows.items() if row.owner != me or row.wake != PARKED}:
        _recover(connection, new, limits)
        rows |= catalogue.lock(connection, new)
    entries, heads, parked = [], [], {}
    for key, row in rows.items():
        names, offered = offers[row.id]
        with suppress(Refusal):  # a damaged session says so when it is claimed
            options = catalogue.options_of(row)
            fits = row.timed_from is not None and set(names) <= set(options.columns)
            if fits and row.last_time is not None and offered.times.min() > row.last_time:
                data = offered._replace(values=arranged(offered.values, names, options.columns))
                shape = Shape.of(options)
                entries.append(Entry(key, AHEAD, len(data.times), shape, data.pack()))
                parked[row.id] = Parked(key, options.columns, shape, data.times.max().item())
                if key in new:
                    owned = {"owner": me, "journal": position, "due": None, "wake": PARKED}
                    heads.append(owned | {"which": key, "producer": None})
    tables.update(connection, sessions, heads)
    journal.append(connection, position, entries, time.time())
    return parked


def count_unstored(
    connection: Connection, me: int | None, counts: Sequence[Unstored]
) -> list[Elsewhere | bool]:
    """Add to the counts of sessions without loading them, unless another process holds them."""
    others = set(connection.scalars(_ENROLLED)) - {me}
    heads = {row.id: row for row in connection.execute(_HEADS, {"ids": [c.id for c in counts]})}
    held = {id: Elsewhere(row.owner) for id, row in heads.items() if row.owner in others}
    free = catalogue.lock(connection, [row.key for id, row in heads.items() if id not in held])
    found = connection.execute(
        select(*summaries.c["key", "intake"]).where(summaries.c.key.in_(free))
    )
    intakes = {free[key].id: Intake.from_json(text) for key, text in found}
    for each in counts:
        if intake := intakes.get(each.id):
            intake.count(each)
    changes = [{"which": heads[id].key, "intake": each.to_json()} for id, each in intakes.items()]
    tables.update(connection, summaries, changes)
    return [held.get(each.id, True) for each in counts]


def _damaged(result: object) -> bool:
    return isinstance(result, Refusal) and result.code == "session_damaged"


def _read(stored: StoredSession, wish: Claim) -> Claimed | Refusal:
    try:
        with reading_state_of(wish.id):
            wish.check(Standing(stored.options, stored.count, stored.row.producer))
            return Claimed(stored.row.key, stored.saved())
    except Refusal as refusal:
        return refusal


def owned(connection: Connection, owner: int) -> Sequence[str]:
    """But for those that are parked."""
    unparked = sessions.c.wake.is_distinct_from(PARKED)
    return connection.scalars(
        select(sessions.c.id).where(sessions.c.owner == owner, unparked)
    ).all()


def to_wake(connection: Connection, me: int | None) -> Sequence[str]:
    """Sessions that are in nobody's memory, and that have work to do."""
    parked = (sessions.c.owner == me) & (sessions.c.wake == PARKED)
    query = select(sessions.c.id).where(sessions.c.wake < time.time())
    query = query.where(sessions.c.owner.is_(None) | parked)
    return connection.scalars(query.order_by(sessions.c.wake)).all()


def abandoned(connection: Connection, limit: int) -> tuple[int, Sequence[str]] | None:
    """A fenced owner, and some of the sessions that it had."""
    enrolled, owner = set(connection.scalars(_ENROLLED)), 0
    later = select(sessions.c.owner).order_by(sessions.c.owner).limit(1)
    while owner := connection.scalar(later.where(sessions.c.owner > owner)) or 0:
        if owner not in enrolled:
            query = select(sessions.c.id).where(sessions.c.owner == owner).order_by(sessions.c.key)
            return owner, connection.scalars(query.limit(limit)).all()
    return None


def free(connection: Connection, owner: int, ids: Sequence[str], limits: SessionLimits) -> None:
    """Leave with no owner those of these sessions that `owner` has, but not in memory."""
    died = not replicas.hold(connection, owner)
    query = select(sessions.c.key).where(sessions.c.id.in_(ids), sessions.c.owner == owner)
    locked = catalogue.lock(connection, connection.scalars(query).all())
    rows = {key: row for key, row in locked.items() if row.owner == owner}
    _recover(connection, rows, limits)
    # Those whose sources were live are loaded before their next rows, which then need not wait.
    live = [key for key, row in rows.items() if died and row.journal is not None and row.patience]
    tables.update(connection, sessions, [{"which": key, "wake": time.time()} for key in live])


def _recover(connection: Connection, rows: Mapping[int, Row[Any]], limits: SessionLimits) -> None:
    """Fold what the journals hold of these locked sessions, and leave them with no owner."""
    now, by_owner = time.time(), defaultdict(list)
    for row in rows.values():
        if row.journal is not None:
            by_owner[row.owner].append(row)
    for group in by_owner.values():
        tails, written = _tails(connection, group)
        segments.fold(connection, rows, {k: tail.log() for k, tail in tails.items()}, now, limits)
        _keep_ahead(connection, tails, now)
        query = select(summaries.c.key, summaries.c.pace).where(summaries.c.key.in_(written))
        paces = [
            {"which": key, "pace": Pace.from_json(pace, arrived=written[key]).to_json()}
            for key, pace in connection.execute(query)
            if pace
        ]
        tables.update(connection, summaries, paces)
        # Its producer is given time to find another process before it counts as silent.
        changes = [
            {
                "which": row.key,
                "updated": written.get(row.key, row.updated),
                "due": row.patience and now + row.patience,
            }
            for row in group
        ]
        tables.update(connection, sessions, changes)
    held = [key for key, row in rows.items() if row.owner is not None]
    tables.update(
        connection, sessions, [{"which": k, "owner": None, "journal": None} for k in held]
    )


def _keep_ahead(connection: Connection, tails: Mapping[int, Tail], now: float) -> None:
    waiting = {key: rows for key, tail in tails.items() if len((rows := tail.ahead).times)}
    query = select(summaries.c.key, summaries.c.ahead).where(summaries.c.key.in_(tables.KEYS))
    changes = []
    for key, earlier in connection.execute(query, {"keys": list(waiting)}) if waiting else ():
        rows = waiting[key]
        if earlier:
            rows = Rows.joined([Rows.unpack(earlier, rows.values.shape[1]), rows]).merged()
        changes.append({"which": key, "ahead": rows.pack()})
    tables.update(connection, summaries, changes)
    tables.update(connection, sessions, [{"which": key, "wake": now} for key in waiting])


def _tails(
    connection: Connection, rows: Sequence[Row[Any]]
) -> tuple[dict[int, Tail], dict[int, float]]:
    """One session's damage does not keep the others' rows in the journal."""
    try:
        tails = {row.key: Tail(row.folded, Shape.of(catalogue.options_of(row))) for row in rows}
        written, _ = journal.replay(connection, {row.key: row.journal for row in rows}, tails)
        return tails, written
    except (Refusal, ValueError) as error:
        if len(rows) == 1:
            context = {"session": rows[0].id, "cause": str(error)}
            logger.error("a damaged session's latest rows are lost", extra=context)
            return {}, {}
    half = len(rows) // 2
    first, second = _tails(connection, rows[:half]), _tails(connection, rows[half:])
    return first[0] | second[0], first[1] | second[1]

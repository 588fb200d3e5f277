"""The table of sessions: creating, finding, relabelling and deleting them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, Row, bindparam, func, select

from phasewatch.monitor.progress import ChannelProgress, Progress
from phasewatch.prediction.options import ModelOptions
from phasewatch.prediction.predictor import Predictor
from phasewatch.refusal import Refusal, no_session, reading_state_of
from phasewatch.signals import durations
from phasewatch.store import replicas, tables
from phasewatch.store.schemas import SessionOptions
from phasewatch.store.tables import sessions, summaries

SessionRow = Row[Any]
"""A row of `sessions` with that of `summaries`."""

WHOLE = select(sessions, *(column for column in summaries.c if column.name != "key")).join(
    summaries, sessions.c.key == summaries.c.key, isouter=True
)
_BY_ID = WHOLE.where(sessions.c.id == bindparam("id"))
_LOCK = (
    select(sessions)
    .where(sessions.c.key.in_(tables.KEYS))
    .order_by(sessions.c.key)  # in one order, so that two replicas cannot lock each other out
    .with_for_update()
)


def find(connection: Connection, id: str) -> SessionRow:
    if (row := connection.execute(_BY_ID, {"id": id}).first()) is None:
        raise no_session(id)
    return row


def exists(connection: Connection, id: str) -> bool:
    return connection.scalar(select(sessions.c.key).where(sessions.c.id == id)) is not None


def key_of(connection: Connection, id: str) -> int:
    return int(find(connection, id).key)


def lock(connection: Connection, keys: Iterable[int]) -> dict[int, Row[Any]]:
    """The rows of `sessions` that still exist."""
    return {row.key: row for row in connection.execute(_LOCK, {"keys": list(keys)})}


def create(connection: Connection, options: SessionOptions, limit: int) -> SessionRow:
    """Add a session that has taken no rows, unless the store holds `limit` already."""
    if not create_all(connection, [options], limit):
        if not exists(connection, options.id):
            raise too_many(limit)
        raise Refusal("session_exists", f"session '{options.id}' exists already")
    return find(connection, options.id)


def create_all(connection: Connection, wanted: Sequence[SessionOptions], limit: int) -> int:
    """Add those that do not exist, as far as the limit allows, and return how many."""
    room = limit - connection.execute(select(func.count()).select_from(sessions)).scalar_one()
    chosen, now = {options.id: options for options in wanted[: max(0, room)]}, time.time()
    rows: tables.Rows = [
        {
            "id": id,
            "options": options_text(options),
            "created": now,
            "updated": now,
            "expires": options.expires and durations.seconds(options.expires),
            "folded": 0,
            "judged": 0,
            **_label_columns(id, options.labels),
        }
        for id, options in sorted(chosen.items())
    ]
    added = tables.insert_new(connection, sessions, rows, "key", "id")
    fresh = {
        "progress": Progress().model_dump_json(),
        "submitted": ChannelProgress().model_dump_json(),
    }
    rows = [
        {"key": key, "report": _first_report(chosen[id].model), "trace": b"", **fresh}
        for key, id in added
    ]
    tables.insert(connection, summaries, rows)
    return len(added)


def too_many(limit: int) -> Refusal:
    message = f"the store holds its limit of {limit:,} sessions; delete one or raise max_sessions"
    return Refusal("too_many_sessions", message)


def relabel(connection: Connection, id: str, labels: Mapping[str, str]) -> None:
    update = sessions.update().where(sessions.c.id == id).values(_label_columns(id, labels))
    if not connection.execute(update).rowcount:
        raise no_session(id)


def expired(connection: Connection) -> Sequence[int]:
    lapsed = sessions.c.expires > 0, sessions.c.updated + sessions.c.expires < time.time()
    query = select(sessions.c.key).where(*lapsed, sessions.c.journal.is_(None))
    return connection.scalars(query).all()


def delete(connection: Connection, keys: Sequence[int], me: int | None) -> list[tuple[str, int]]:
    """Returns the ids and keys of those that still existed. Other owners are told."""
    rows = lock(connection, keys).values()
    connection.execute(sessions.delete().where(sessions.c.key.in_(keys)))
    held = defaultdict(list)
    for row in rows:
        held[row.owner].append((row.id, row.key))
    for owner in held.keys() & set(connection.scalars(select(tables.owners.c.key))) - {me}:
        replicas.tell_deleted(connection, owner, held[owner])
    return [(row.id, row.key) for row in rows]


def options_text(options: SessionOptions) -> str:
    """Without the labels, which any process may change while another holds the session."""
    return options.model_dump_json(exclude={"id", "labels"})


def options_of(row: Row[Any]) -> SessionOptions:
    with reading_state_of(row.id):
        own = {"id": row.id, "labels": orjson.loads(row.labels)}
        return _parsed(row.options).model_copy(update=own)


@lru_cache(maxsize=256)
def _parsed(options: str) -> SessionOptions:
    return SessionOptions.model_validate_json(options)


def _label_columns(id: str, labels: Mapping[str, str]) -> dict[str, str]:
    terms = "\n" + "".join(f"{name}={value}\n" for name, value in labels.items())
    return {
        "labels": orjson.dumps(labels).decode(),
        "terms": terms,
        "words": (id + terms).casefold(),
    }


@lru_cache(maxsize=64)
def _first_report(model: ModelOptions) -> str:
    return Predictor(**model.model_dump()).report().model_dump_json(exclude={"channels"})


Condition = ColumnElement[bool]


def labelled(connection: Connection, labels: Iterable[str]) -> list[Condition]:
    return [holds(connection, sessions.c.terms, f"\n{label}\n") for label in labels]


def holds(connection: Connection, column: ColumnElement[str], text: str) -> Condition:
    """Not LIKE, which has wildcards and, in SQLite, ignores case."""
    find = func.instr if connection.dialect.name == "sqlite" else func.strpos
    return find(column, text) > 0

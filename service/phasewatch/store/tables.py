"""The tables as they are now. A change here needs a revision under `migrations/versions`."""

from functools import cache
from typing import Any

import sqlalchemy
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    bindparam,
    func,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

metadata = MetaData()

# SQLite numbers rows by itself only in a column of type INTEGER, which has 64 bits there.
Serial = BigInteger().with_variant(Integer, "sqlite")


def session_key(primary: bool = True) -> Column[int]:
    """The column by which a row goes with its session: part of the primary key, or indexed."""
    session = ForeignKey("sessions.key", ondelete="CASCADE")
    return Column("key", Serial, session, primary_key=primary, index=not primary)


# Narrow, since listing searches all of it. Between checkpoints the journal is ahead of it.
sessions = Table(
    "sessions",
    metadata,
    # Never reused, so that the owner of a deleted session cannot write to its namesake.
    Column("key", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("options", Text, nullable=False),
    Column("labels", Text, nullable=False, server_default="{}"),
    # Each label as name=value between line breaks; and the id with these, folded to one case.
    Column("terms", Text, nullable=False, server_default=""),
    Column("words", Text, nullable=False, server_default=""),
    Column("created", Double, nullable=False),
    Column("updated", Double, nullable=False),
    Column("expires", Double, index=True),
    Column("owner", BigInteger, index=True),
    Column("producer", Text),
    Column("producer_from", BigInteger, nullable=False, server_default="0"),
    # The rows in segments. Later ones are in the owner's journal, from the position `journal` on.
    Column("folded", BigInteger, nullable=False),
    Column("journal", BigInteger),
    Column("last_time", Double),
    Column("timed_from", BigInteger),
    # Where the last judged window ended.
    Column("judged", BigInteger, nullable=False),
    # The pause in its rows that is an alarm, and the time at which the present one will be.
    Column("patience", Double),
    Column("due", Double, index=True),
    # Raised by each change to its alarms.
    Column("revision", BigInteger, nullable=False, server_default="0"),
    # The columns that its segments had up to each row at which its inputs were changed.
    Column("layouts", Text),
    # When it has to be loaded if nobody holds it, since rows of it wait to be watched or learnt.
    Column("wake", Double, index=True),
    sqlite_autoincrement=True,
)

summaries = Table(
    "summaries",
    metadata,
    session_key(),
    Column("pace", Text),
    Column("trace", LargeBinary),
    Column("report", Text, nullable=False),
    Column("progress", Text, nullable=False),
    Column("submitted", Text, nullable=False),
    Column("intake", Text),
    # The rows that wait for their turn, whose times lie after its last row's and before.
    Column("ahead", LargeBinary),
    Column("behind", LargeBinary),
)

snapshots = Table(
    "snapshots",
    metadata,
    session_key(),
    Column("at", BigInteger, nullable=False),
    Column("state", LargeBinary, nullable=False),
)

# The long columns come last, because SQLite reads a row as far as the last column that is wanted.
segments = Table(
    "segments",
    metadata,
    session_key(),
    Column("stop", BigInteger, primary_key=True),
    Column("start", BigInteger, nullable=False),
    Column("channels", Integer, nullable=False),
    Column("written", Double, nullable=False),
    Column("first_time", Double),
    Column("last_time", Double),
    Column("extremes", LargeBinary, nullable=False),
    Column("times", LargeBinary, nullable=False),
    Column("samples", LargeBinary, nullable=False),
    Column("predictions", LargeBinary, nullable=False),
)

# Blocks of rows that came too late to be watched, with places from `low` to `high`.
late = Table(
    "late",
    metadata,
    session_key(),
    # How many late rows the session had with these.
    Column("stop", BigInteger, primary_key=True),
    Column("low", BigInteger, nullable=False),
    Column("high", BigInteger, nullable=False),
    Column("first_time", Double, nullable=False),
    Column("last_time", Double, nullable=False),
    Column("written", Double, nullable=False),
    Column("names", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# The rows that 0.1.0 stored, which come before a session's segments. They are never added to.
chunks = Table(
    "chunks",
    metadata,
    session_key(),
    Column("stop", BigInteger, primary_key=True),
    Column("samples", LargeBinary, nullable=False),
    Column("predictions", LargeBinary, nullable=False),
)

# A record holds one commit's rows of the sessions with keys from `low` to `high`.
journal = Table(
    "journal",
    metadata,
    Column("position", Serial, primary_key=True, autoincrement=False),
    Column("low", BigInteger, nullable=False),
    Column("high", BigInteger, nullable=False),
    Column("written", Double, nullable=False),
    Column("contents", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# A process may write sessions while it has a row here, which each of its commits locks.
owners = Table(
    "owners", metadata, Column("key", Serial, primary_key=True), sqlite_autoincrement=True
)

pulses = Table(
    "pulses",
    metadata,
    Column("key", Serial, ForeignKey("owners.key", ondelete="CASCADE"), primary_key=True),
    Column("beats", BigInteger, nullable=False),
    Column("machine", Text, nullable=False),
    Column("pid", BigInteger, nullable=False),
)

mail = Table(
    "mail",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("owner", BigInteger, nullable=False),
    Column("sender", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("answer", Text),
    Column("body", Text, nullable=False),
    sqlite_autoincrement=True,
)

alarms = Table(
    "alarms",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("key", Serial, ForeignKey("sessions.key", ondelete="CASCADE"), nullable=False),
    Column("name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("start", BigInteger, nullable=False),
    Column("stop", BigInteger),
    Column("acknowledged", Boolean, nullable=False),
    Column("time", Double, nullable=False),
    Column("written", Double, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("alarm", Text, nullable=False),
    Column("handling", Text, nullable=False, server_default="{}"),
    Column("severity", Double, nullable=False, server_default="0"),
    # Its channels between line breaks; and these with its kind, folded to one case.
    Column("channels", Text, nullable=False, server_default=""),
    Column("words", Text, nullable=False, server_default=""),
    # When the rows stopped in the first of the sessions that fell silent with this one.
    Column("outage", Double, index=True),
    Index("alarms_by_time", "time", "id"),
    UniqueConstraint("key", "name", name="alarms_by_name"),
    Index("alarms_by_stop", "stop", "key"),
    sqlite_autoincrement=True,
)

messages = Table(
    "messages",
    metadata,
    Column("number", Serial, primary_key=True),
    session_key(primary=False),
    Column("id", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("alarm", Text, nullable=False),
    Column("payload", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("queued", Double, nullable=False),
    Column("due", Double, nullable=False),
    Index("ix_messages_due", "target", "due"),
    Index("ix_messages_alarm", "alarm", "target"),
)

told = Table(
    "told",
    metadata,
    Column("alarm", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    session_key(primary=False),
    Column("opening", Text, nullable=False),
    Column("subject", Text, nullable=False, server_default="", index=True),
)

mutes = Table(
    "mutes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("until", Double, nullable=False),
    Column("mute", Text, nullable=False),
)

# A row of these two holds a line of JSON for each channel.
windows = Table(
    "windows",
    metadata,
    session_key(),
    Column("stop", BigInteger, primary_key=True),
    Column("reading", Text, nullable=False),
)

events = Table(
    "events",
    metadata,
    session_key(),
    Column("source", Text, primary_key=True),
    Column("stop", BigInteger, primary_key=True),
    Column("time", Double, nullable=False),
    Column("event", Text, nullable=False),
)

facts = Table(
    "facts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)


Query = sqlalchemy.Select[*tuple[Any, ...]]
Row = sqlalchemy.Row[*tuple[Any, ...]]
Rows = list[dict[str, Any]]

WHICH = bindparam("which", type_=BigInteger)
"""A session's key."""
KEYS = bindparam("keys", type_=BigInteger, expanding=True)


def covering(query: Query, table: Table) -> Query:
    """Limits a query to the rows of `table` that hold part of [`first`, `until`), in order."""
    ours, first, until = (
        table.c.key == WHICH,
        bindparam("first", type_=BigInteger),
        bindparam("until", type_=BigInteger),
    )
    last = select(func.min(table.c.stop)).where(ours, table.c.stop >= until).scalar_subquery()
    within = table.c.stop > first, table.c.stop <= func.coalesce(last, until)
    return query.where(ours, *within).order_by(table.c.stop)


def insert(connection: Connection, table: Table, rows: Rows) -> None:
    if rows:
        connection.execute(_insert(table), rows)


def insert_new(connection: Connection, table: Table, rows: Rows, *returned: str) -> list[Any]:
    """Insert the rows that conflict with none, and return these columns of them."""
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    statement = dialect.insert(table).on_conflict_do_nothing().returning(*table.c[returned])
    return list(connection.execute(statement, rows)) if rows else []


def update(connection: Connection, table: Table, rows: Rows) -> None:
    """Each row names its session as `which`, and all have the same columns."""
    if rows:
        connection.execute(_update(table), rows)


@cache
def _insert(table: Table) -> sqlalchemy.Insert:
    return table.insert()


@cache
def _update(table: Table) -> sqlalchemy.Update:
    return table.update().where(table.c.key == WHICH)

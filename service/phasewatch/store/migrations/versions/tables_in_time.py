"""Channels, times, labels and alarms; a journal, and owners that are processes.

No row of a log, snapshot, window or event is touched, so this takes moments on any store.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
NUMBER, TEXT, BYTES = sa.BigInteger(), sa.Text(), sa.LargeBinary()
TIME = sa.Double[float]()


def upgrade() -> None:
    _upgrade_sessions()
    op.alter_column("snapshots", "taken", new_column_name="at")
    op.alter_column("snapshots", "predictor", new_column_name="state")
    op.create_table(
        "segments",
        _key_of("sessions", primary_key=True),
        sa.Column("stop", NUMBER, primary_key=True),
        *_required(NUMBER, "start"),
        *_required(sa.Integer(), "channels"),
        *_required(TIME, "written"),
        sa.Column("first_time", TIME),
        sa.Column("last_time", TIME),
        *_required(BYTES, "extremes", "times", "samples", "predictions"),
    )
    op.create_table(
        "journal",
        sa.Column("position", SERIAL, primary_key=True, autoincrement=False),
        *_required(NUMBER, "low", "high"),
        *_required(TIME, "written"),
        *_required(BYTES, "contents", "data"),
    )
    op.create_table("owners", sa.Column("key", SERIAL, primary_key=True), sqlite_autoincrement=True)
    op.create_table(
        "pulses",
        _key_of("owners", primary_key=True),
        *_required(NUMBER, "beats", "pid"),
        *_required(TEXT, "machine"),
    )
    op.create_table(
        "mail",
        sa.Column("id", SERIAL, primary_key=True),
        *_required(NUMBER, "owner", "sender"),
        *_required(TEXT, "kind"),
        sa.Column("answer", TEXT),
        *_required(TEXT, "body"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "alarms",
        sa.Column("id", SERIAL, primary_key=True),
        _key_of("sessions", nullable=False),
        *_required(TEXT, "name", "kind"),
        *_required(NUMBER, "start", "revision"),
        sa.Column("stop", NUMBER),
        *_required(sa.Boolean(), "acknowledged"),
        *_required(TIME, "time", "written"),
        *_required(TEXT, "alarm"),
        sa.UniqueConstraint("key", "name", name="alarms_by_name"),
        sqlite_autoincrement=True,
    )
    op.create_index("alarms_by_stop", "alarms", ["stop", "key"])
    op.create_table(
        "mutes",
        sa.Column("id", TEXT, primary_key=True),
        *_required(TIME, "until"),
        *_required(TEXT, "mute"),
    )


def _upgrade_sessions() -> None:
    op.create_table(
        "summaries",
        _key_of("sessions", primary_key=True),
        sa.Column("pace", TEXT),
        sa.Column("trace", BYTES),
        *_required(TEXT, "report", "progress", "submitted"),
    )
    moved = "key, report, progress, submitted"
    op.execute(f"INSERT INTO summaries ({moved}) SELECT {moved} FROM sessions")
    for name in ("report", "progress", "submitted", "epoch", "streaming"):
        op.drop_column("sessions", name)
    op.alter_column("sessions", "taken", new_column_name="folded")
    op.alter_column("sessions", "monitored", new_column_name="judged")
    for name, kind, default in (
        ("labels", TEXT, "{}"),
        ("terms", TEXT, ""),
        ("words", TEXT, ""),
        ("revision", NUMBER, "0"),
        ("producer_from", NUMBER, "0"),
    ):
        op.add_column("sessions", sa.Column(name, kind, nullable=False, server_default=default))
    for name in ("owner", "journal", "timed_from"):
        op.add_column("sessions", sa.Column(name, NUMBER))
    for name in ("expires", "last_time", "patience", "due"):
        op.add_column("sessions", sa.Column(name, TIME))
    for name in ("expires", "owner", "due"):
        op.create_index(f"ix_sessions_{name}", "sessions", [name])
    op.execute("UPDATE sessions SET terms = '\n', words = lower(id)")


def _required(kind: sa.types.TypeEngine[Any], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _key_of(table: str, **options: Any) -> sa.Column[int]:
    return sa.Column("key", SERIAL, sa.ForeignKey(f"{table}.key", ondelete="CASCADE"), **options)

"""The first format of the store."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("key", SERIAL, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("producer", sa.Text),
        *_required(sa.Text(), "options", "report", "progress", "submitted"),
        *_required(sa.Double(), "created", "updated"),
        *_required(sa.BigInteger(), "epoch", "taken", "monitored"),
        *_required(sa.Boolean(), "streaming"),
        sqlite_autoincrement=True,
    )
    _create_child(
        "snapshots", *_required(sa.BigInteger(), "taken"), *_required(sa.LargeBinary(), "predictor")
    )
    _create_child("chunks", _stop(), *_required(sa.LargeBinary(), "samples", "predictions"))
    _create_child("windows", _stop(), *_required(sa.Text(), "reading"))
    _create_child(
        "events",
        sa.Column("source", sa.Text, primary_key=True),
        _stop(),
        *_required(sa.Double(), "time"),
        *_required(sa.Text(), "event"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("due", sa.Double, nullable=False, index=True),
        *_required(sa.Text(), "payload"),
        *_required(sa.Integer(), "attempts"),
    )
    op.create_table(
        "facts", sa.Column("name", sa.Text, primary_key=True), *_required(sa.Text(), "value")
    )


def _required(kind: sa.types.TypeEngine[Any], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _stop() -> sa.Column[int]:
    return sa.Column("stop", sa.BigInteger, primary_key=True)


def _create_child(name: str, *columns: sa.schema.SchemaItem) -> None:
    parent = sa.ForeignKey("sessions.key", ondelete="CASCADE")
    op.create_table(name, sa.Column("key", SERIAL, parent, primary_key=True), *columns)

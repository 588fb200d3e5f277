"""Rows that came late or wait for others, and the columns that a log had before they changed."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column("sessions", sa.Column("layouts", sa.Text))
    op.add_column("sessions", sa.Column("wake", sa.Double))
    op.create_index("ix_sessions_wake", "sessions", ["wake"])
    op.add_column("summaries", sa.Column("intake", sa.Text))
    for name in ("ahead", "behind"):
        op.add_column("summaries", sa.Column(name, sa.LargeBinary))
    op.create_table(
        "late",
        sa.Column(
            "key", SERIAL, sa.ForeignKey("sessions.key", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("stop", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("low", "high")),
        *(sa.Column(n, sa.Double, nullable=False) for n in ("first_time", "last_time", "written")),
        sa.Column("names", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )

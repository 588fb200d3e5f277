"""Messages for several targets, in place of the deliveries for one webhook."""

import time

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "messages",
        sa.Column("number", SERIAL, primary_key=True),
        _session_key(),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("id", "target", "alarm", "payload")
        ),
        sa.Column("attempts", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("queued", "due")),
        sa.Index("ix_messages_due", "target", "due"),
        sa.Index("ix_messages_alarm", "alarm", "target"),
    )
    op.create_table(
        "told",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("alarm", "target")),
        _session_key(),
        sa.Column("opening", sa.Text, nullable=False),
    )
    copy = sa.text(
        "INSERT INTO messages (id, target, alarm, payload, attempts, queued, due) "
        "SELECT id, 'webhook', id, payload, attempts, :now, due FROM deliveries ORDER BY due"
    )
    op.execute(copy.bindparams(now=time.time()))
    op.drop_table("deliveries")


def _session_key() -> sa.Column[int]:
    return sa.Column("key", SERIAL, sa.ForeignKey("sessions.key", ondelete="CASCADE"), index=True)

"""Who handled an alarm, its outage and what it is searched by; rows that come late or wait."""

import orjson
import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "3"

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
AT_ONCE = 5000
_NOTIFIED: dict[str, object] = {"escalations": 0, "outage": None, "sessions": 1, "stages": [0]}


def upgrade() -> None:
    _handled_alarms()
    _late_rows()


def _late_rows() -> None:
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


def _handled_alarms() -> None:
    for name, default in (("handling", "{}"), ("channels", ""), ("words", "")):
        op.add_column("alarms", sa.Column(name, sa.Text, nullable=False, server_default=default))
    op.add_column("alarms", sa.Column("severity", sa.Double, nullable=False, server_default="0"))
    op.add_column("alarms", sa.Column("outage", sa.Double))
    op.create_index("ix_alarms_outage", "alarms", ["outage"])
    op.create_index("alarms_by_time", "alarms", ["time", "id"])

    read = sa.text(f"SELECT id, alarm FROM alarms WHERE id > :last ORDER BY id LIMIT {AT_ONCE}")
    write = sa.text(
        "UPDATE alarms SET severity = :severity, channels = :channels, words = :words "
        "WHERE id = :id"
    )
    connection, last = op.get_bind(), 0
    while found := connection.execute(read, {"last": last}).all():
        connection.execute(write, [{"id": id, **_searched(text)} for id, text in found])
        last = found[-1].id

    op.add_column("told", sa.Column("subject", sa.Text, nullable=False, server_default=""))
    op.create_index("ix_told_subject", "told", ["subject"])
    op.execute("UPDATE told SET subject = alarm")
    _amend("told", "opening", {})
    for state, kind in (("open", "alarm.opened"), ("ended", "alarm.ended")):
        _amend("messages", "payload", {"type": kind}, f',"state":"{state}","acknowledged":')


def _amend(table: str, column: str, fields: dict[str, object], holding: str = "") -> None:
    """Put what a notification now has at the start of the JSON objects that hold some text."""
    start = orjson.dumps(_NOTIFIED | fields).decode().removesuffix("}") + ","
    update = (
        f"UPDATE {table} SET {column} = :start || substr({column}, 2) WHERE {column} LIKE :like"
    )
    op.execute(sa.text(update).bindparams(start=start, like=f"%{holding}%"))


def _searched(text: str) -> dict[str, object]:
    try:
        alarm = orjson.loads(text)
        channels = "\n".join(["", *alarm["channels"], ""])
        words = (alarm["kind"] + channels).casefold()
        return {"severity": float(alarm["severity"]), "channels": channels, "words": words}
    except (ValueError, LookupError, TypeError):  # one damaged alarm must not stop the upgrade
        return {"severity": 0.0, "channels": "", "words": ""}

"""Every ended alarm has an outcome, and every message a type."""

from contextlib import suppress

import orjson
import sqlalchemy as sa
from alembic import op

from phasewatch.store.legacy import second_release

revision = "6"
down_revision = "5"

AT_ONCE = 5000


def upgrade() -> None:
    read = sa.text(
        f"SELECT id, alarm FROM alarms WHERE id > :last AND stop IS NOT NULL "
        f"ORDER BY id LIMIT {AT_ONCE}"
    )
    write = sa.text("UPDATE alarms SET alarm = :alarm WHERE id = :id")
    connection, last = op.get_bind(), 0
    while found := connection.execute(read, {"last": last}).all():
        connection.execute(write, [{"id": id, "alarm": _converted(text)} for id, text in found])
        last = found[-1].id

    # The drift events that 0.1.0 queued belong to no session's key, and have no page to link to.
    typed = sa.text("UPDATE messages SET payload = :start || substr(payload, 2) WHERE key IS NULL")
    op.execute(typed.bindparams(start='{"type":"drift","url":null,'))


def _converted(text: str) -> str:
    with suppress(ValueError):  # one damaged alarm must not stop the upgrade
        return orjson.dumps(second_release.alarm(orjson.loads(text))).decode()
    return text

"""A made-up alarm, sent straight to each target to see whether it arrives."""

import time
from datetime import UTC, datetime
from uuid import uuid4

from phasewatch.connectors.outputs.target import Target, Undelivered
from phasewatch.store.outbox import Message
from phasewatch.store.records import StoredAlarm


async def try_target(target: Target) -> str | None:
    """What went wrong, if anything. The target's limits do not apply."""
    now = datetime.now(UTC)
    alarm = StoredAlarm(
        id=f"test-{uuid4()}",
        session="phasewatch-test",
        labels={"test": "true"},
        kind="anomaly",
        channels=("value",),
        index=1,
        onset=0,
        time=now,
        onset_time=now,
        severity=0.5,
        summary="This is a test of phasewatch's notifications. Nothing is wrong.",
        state="open",
        acknowledged=False,
        muted=False,
    )
    fields = alarm.model_dump(mode="json") | {"type": "alarm.opened", "stages": [0]}
    try:
        await target.send([Message(0, str(uuid4()), fields, 1, time.time())])
    except Undelivered as failure:
        return str(failure)
    return None

"""A hub in the test's own process, and signals that raise an alarm."""

import asyncio
import time
from contextlib import asynccontextmanager

import numpy as np

from benchmarks.signals import ar
from phasewatch.sessions.hub import Hub
from phasewatch.sessions.ingest import Batch
from phasewatch.store.database import Database, store_url
from phasewatch.store.schemas import SessionLimits
from tests.stores import open_store

HEALTHY, GAP = ar(400), np.full(100, np.nan)


@asynccontextmanager
async def running_hub(folder, url=None):
    database = Database(store_url(url)) if url else open_store(folder)
    if url:
        database.migrate()
    hub = Hub(database, SessionLimits(deliveries=True, silence=3600))
    try:
        async with hub.running():
            yield hub
    finally:
        database.close()


async def write(hub, id, *parts, **labels):
    values = np.concatenate(parts)[:, None]
    (outcome,) = await hub.write([Batch(id, labels, ("flow",), values, None)])
    assert outcome.taken == len(values)


async def until(condition, step=None):
    deadline = time.monotonic() + 300  # the first test to take rows may have to compile the kernels
    while not (result := await _awaited(condition())):
        assert time.monotonic() < deadline, "the condition never held"
        await (step() if step else asyncio.sleep(0))
        await asyncio.sleep(0.02)
    return result


async def _awaited(result):
    return await result if asyncio.iscoroutine(result) else result

"""Hubs in one event loop. Two on one store are replicas, without the cost of two processes."""

import asyncio
from contextlib import asynccontextmanager

import numpy as np

from phasewatch.sessions.hub import Hub
from phasewatch.sessions.session import Frame
from phasewatch.store import listing
from phasewatch.store.claims import Claim
from phasewatch.store.history import page
from phasewatch.store.log import Span
from phasewatch.store.schemas import AlarmFilter, SessionLimits, SessionOptions
from tests.stores import open_store

LINEAR = {"model": {"kind": "linear"}}


def run(scenario):
    return asyncio.run(asyncio.wait_for(scenario, 120))


def open_hub(folder, **limits):
    """One whose chores do not run, so that a test decides when it commits."""
    return Hub(open_store(folder), SessionLimits(**limits))


@asynccontextmanager
async def running_hub(folder, **limits):
    hub = open_hub(folder, **limits)
    async with hub.running():
        yield hub
    hub.database.close()


def frame(values, times=None, first=None):
    values = np.array(values, float)
    times = None if times is None else np.array(times, float)
    return Frame(values[:, None] if values.ndim == 1 else values, times, first)


async def produce(hub, id, **options):
    return await hub.attach(Claim(id=id, create=SessionOptions(id=id, **LINEAR | options)))


async def post(hub, id, *parts):
    return await hub.post(id, lambda _: frame(*parts))


async def kept(hub, id):
    return await hub.read(id, lambda stored: stored.log(0, stored.count))


async def history(hub, id):
    """All its rows, watched or not."""
    return (await hub.read(id, lambda stored: page(stored, Span(), 10**6))).rows


async def alarms_in(hub, **chosen):
    return (await hub.database.read(listing.alarms_by_time, AlarmFilter(**chosen), None, None))[0]


async def until(condition):
    """`condition` may give an awaitable."""
    while not (result := await got if asyncio.iscoroutine(got := condition()) else got):
        await asyncio.sleep(0.02)
    return result

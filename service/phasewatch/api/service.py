"""The parts of one server process, and the chores that run for as long as it does."""

import asyncio
import gc
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from phasewatch.api.analyses import Analyses
from phasewatch.api.settings import Settings
from phasewatch.api.warming import warm_up
from phasewatch.connectors.inputs.registry import Source, sources
from phasewatch.connectors.outputs import courier
from phasewatch.connectors.outputs.registry import targets
from phasewatch.sessions import memory
from phasewatch.sessions.following import Viewers
from phasewatch.sessions.hub import Hub, repeat
from phasewatch.sessions.writer import COMMIT_SECONDS
from phasewatch.signals import durations
from phasewatch.store.database import Database, store_url
from phasewatch.store.keeping import Keeping
from phasewatch.store.threads import Threads

logger = logging.getLogger(__name__)

QUIET_START_SECONDS = 5
RECOMPILE_SECONDS = 5
# Writes of many lines that are in memory at once. The others wait in their files.
LARGE_WRITES = 4


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(store_url(settings.store))
        self._targets = targets(settings)
        self.hub = Hub(self.database, _keeping(settings, deliveries=bool(self._targets)))
        self.viewers = Viewers(self.hub)
        self.analyses = Analyses(settings.max_analyses)
        self.parsing = Threads("parse", 1)  # more would only contend for the interpreter
        self.large_writes = asyncio.Semaphore(LARGE_WRITES)
        self.scraping = asyncio.Lock()
        self.compiled = asyncio.Event()
        self.delay = "the server is starting"
        """What callers are waiting for, until the kernels are compiled."""

    @asynccontextmanager
    async def running(self, _: object) -> AsyncIterator[None]:
        chores = [self._compile(), repeat(self.viewers.tick, COMMIT_SECONDS)]
        chores += map(self._fetch, sources(self.settings))
        carrier = courier.Courier(self.database, self._targets)
        if self._targets:
            chores.append(repeat(carrier.poll, courier.POLL_SECONDS))
            chores.append(repeat(carrier.review, courier.REVIEW_SECONDS))
        async with self.hub.running():
            tasks = [asyncio.create_task(chore) for chore in chores]
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()
                carrier.close()
                self.parsing.close()
                self.analyses.close()
        self.database.close()
        logger.info("stopped")

    async def _fetch(self, source: Source) -> None:
        await self.compiled.wait()
        await source.run(self.hub)

    async def _compile(self) -> None:
        started = time.monotonic()

        def explain() -> None:
            self.delay = "compiling the kernels, which takes a few minutes on the first start only"
            logger.info(self.delay)

        explanation = asyncio.get_running_loop().call_later(QUIET_START_SECONDS, explain)
        while True:
            try:
                await self.analyses.short.run(warm_up)
                break
            except Exception:  # such as a full disk under Numba's cache
                logger.exception("the kernels cannot be compiled; trying again")
                await asyncio.sleep(RECOMPILE_SECONDS)
        explanation.cancel()
        # Numba leaves so many objects that each full collection would stall every socket.
        gc.freeze()
        self.compiled.set()
        logger.info("ready", extra={"seconds": round(time.monotonic() - started, 1)})


def _keeping(settings: Settings, deliveries: bool) -> Keeping:
    return Keeping(
        **settings.model_dump(include={"history", "max_sessions", "idle", "silence", "lease"}),
        deliveries=deliveries,
        retention=durations.seconds(settings.retention) if settings.retention else None,
        memory=(settings.memory or memory.available() / 2) / settings.workers,
    )


async def _service_of(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


Served = Annotated[Service, Depends(_service_of)]

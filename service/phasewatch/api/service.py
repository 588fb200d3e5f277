"""The parts of one server process, and the chores that run for as long as it does."""

import asyncio
import gc
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

from fastapi import Depends
from starlette.requests import HTTPConnection, Request

from phasewatch import metrics
from phasewatch.api.settings import Settings
from phasewatch.api.warming import warm_up
from phasewatch.connectors.inputs.registry import Source, sources
from phasewatch.connectors.inputs.series import SeriesIndex
from phasewatch.connectors.outputs import courier
from phasewatch.connectors.outputs.courier import targets
from phasewatch.pool import Threads, usable_cpus
from phasewatch.refusal import Refusal
from phasewatch.sessions import cache
from phasewatch.sessions.commit import COMMIT_SECONDS
from phasewatch.sessions.hub import Hub, repeat
from phasewatch.sessions.profiles import Profiles, Rollout
from phasewatch.sessions.viewers import Viewers
from phasewatch.signals import durations
from phasewatch.signals.times import OutOfOrder
from phasewatch.store.database import Database, store_url
from phasewatch.store.schemas import SessionLimits

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

QUIET_START_SECONDS = 5
RECOMPILE_SECONDS = 5
PROFILE_SECONDS = 3  # that callers wait for profiles; a large fleet gets the rest as it runs
# Writes of many lines that are in memory at once. The others wait in their files.
LARGE_WRITES = 4
# Lower in priority than the monitors, whose producers have to keep up with real time.
NICENESS = 10


class Analyses:
    """The bounded queue of work that callers wait for: analyses, scans, forecasts and files."""

    def __init__(self, limit: int) -> None:
        self.short = Threads("analysis", usable_cpus(), NICENESS)
        # Long jobs have threads of their own, so that one recording cannot hold up every window.
        self.long = Threads("recording", usable_cpus(), NICENESS)
        self.windows = Threads("scan", usable_cpus(), NICENESS)
        self.forecasts = Threads("forecast", usable_cpus(), NICENESS)
        self._limit = limit
        self._count = 0

    async def run(
        self, request: Request, threads: Threads, work: Callable[[threading.Event], Result]
    ) -> Result:
        """Run `work` for as long as its caller waits; its argument is set when to stop."""
        if self._count >= self._limit:
            message = f"the server has its limit of {self._limit} queued analyses (max_analyses)"
            raise Refusal("too_many_analyses", message)
        cancel = threading.Event()
        job = threads.run(work, cancel)
        departure = asyncio.create_task(_departure(request))
        either: list[asyncio.Future[Any]] = [job, departure]
        self._count += 1
        metrics.ANALYSES.inc()
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not job.done():
                raise Refusal("invalid", "the caller left before the answer")
            return job.result()
        except asyncio.CancelledError:  # by uvicorn, which would answer with a bare 500
            raise Refusal("stopping", "the server is shutting down; send this again") from None
        except ValueError as error:
            if type(error) not in (ValueError, OutOfOrder):  # the others are ours, or have handlers
                raise
            raise Refusal("invalid", str(error)) from error
        finally:
            cancel.set()
            job.cancel()
            departure.cancel()
            self._count -= 1
            metrics.ANALYSES.dec()

    def close(self) -> None:
        for threads in (self.short, self.long, self.windows, self.forecasts):
            threads.close()


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


class Service:
    def __init__(self, settings: Settings, profiles: Profiles) -> None:
        self.settings, self.profiles = settings, profiles
        self.database = Database(store_url(settings.store))
        self._targets = targets(settings)
        self.hub = Hub(self.database, _keeping(settings, deliveries=bool(self._targets)))
        self.hub.ingest.profile = profiles.apply
        self._rollout = Rollout(profiles, self.hub) if settings.profiles else None
        self.series = SeriesIndex(self.hub)
        self.viewers = Viewers(self.hub)
        self.analyses = Analyses(settings.max_analyses)
        self.parsing = Threads("parse", 1)  # more would only contend for the interpreter
        self.large_writes = asyncio.Semaphore(LARGE_WRITES)
        self.scraping = asyncio.Lock()
        self.ready = asyncio.Event()
        self.delay = "the server is starting"
        """What callers are waiting for, until the kernels are compiled."""

    @asynccontextmanager
    async def running(self, _: object) -> AsyncIterator[None]:
        chores = [self._start(), repeat(self.viewers.tick, COMMIT_SECONDS)]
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
        await self.ready.wait()
        await source.run(self.hub)

    async def _start(self) -> None:
        started = time.monotonic()
        await self._compile()
        async with asyncio.TaskGroup() as group:
            if self._rollout:
                applied = group.create_task(self._rollout.run())
                await asyncio.wait([applied], timeout=PROFILE_SECONDS)
            self.ready.set()
            logger.info("ready", extra={"seconds": round(time.monotonic() - started, 1)})

    async def _compile(self) -> None:
        def explain() -> None:
            self.delay = "compiling the kernels, which takes up to a minute on the first start only"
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


def _keeping(settings: Settings, deliveries: bool) -> SessionLimits:
    return SessionLimits(
        **settings.model_dump(include={"history", "max_sessions", "idle", "silence", "lease"}),
        deliveries=deliveries,
        retention=durations.seconds(settings.retention) if settings.retention else None,
        memory=(settings.memory or cache.available() / 2) / settings.workers,
    )


async def _service_of(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(_service_of)]

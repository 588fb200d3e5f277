"""The sessions of one process: it claims them from the store, and gives them up again."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from phasewatch.pool import usable_cpus
from phasewatch.prediction.predictor import Predictor
from phasewatch.sessions import metrics
from phasewatch.sessions.live import LiveSession, Producer
from phasewatch.sessions.log import Log
from phasewatch.sessions.refusal import Refusal, deleted, reading_state_of, superseded
from phasewatch.sessions.session import Session, restore_predictor
from phasewatch.sessions.store import catalogue, ownership, reading
from phasewatch.sessions.store.appending import Keeping
from phasewatch.sessions.store.catalogue import SessionRow
from phasewatch.sessions.store.database import Database
from phasewatch.sessions.store.ownership import Claim, Tenure
from phasewatch.sessions.threads import Threads
from phasewatch.sessions.writer import COMMIT_SECONDS, Writer
from phasewatch.signals.samples import Floats

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

# Long enough for an owner elsewhere to store what it has answered.
HANDOVER_SECONDS = 3 * COMMIT_SECONDS
POST_ATTEMPTS = 8
MAX_IDLE_SESSIONS = 500


class Hub:
    def __init__(self, database: Database, keeping: Keeping, idle_seconds: float) -> None:
        self.database = database
        self.keeping = keeping
        self.writer = Writer(database, keeping)
        self._idle_seconds = idle_seconds
        self._predicting = Threads("predict", usable_cpus(), niceness=2)
        self._monitoring = Threads("monitor", usable_cpus(), niceness=5)
        self._live: dict[str, LiveSession] = {}
        self._gates: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def attach(self, claim: Claim) -> tuple[LiveSession, Producer]:
        """Become a session's producer. All that it has taken is on disk by then."""
        async with self._gate(claim.id):
            live = await self._own(claim)
            producer = live.attach()
            # Other processes wait for our samples only once the row says that we are streaming.
            await self.settle()
            producer.findings.clear()  # stored before the producer is greeted, so not news
            return live, producer

    async def post(self, id: str, index: int | None, values: Floats) -> tuple[Log, int]:
        """Take one frame and store it. Returns its predictions and the session's `stored`."""
        async with self._gate(id):
            for attempt in range(POST_ATTEMPTS):
                live = await self._own(Claim(id, index=index or 0))
                if taken := await self._take_and_store(live, index, values):
                    break
                await asyncio.sleep(random.uniform(0, COMMIT_SECONDS * 1.5**attempt))
            else:
                raise superseded(id)
        if live.session.stored < taken.stop:
            await live.monitored(taken.stop)
            await self.settle()
        return taken, live.session.stored

    async def settle(self) -> None:
        """Commit now if the store allows; if not, the writer keeps trying."""
        with suppress(Refusal):
            await self.writer.flush()

    async def read(self, id: str, work: Callable[[Connection, SessionRow], Result]) -> Result:
        """Read from the store, once it has what the session had answered when this was called."""

        def read_if_settled(connection: Connection, wait: bool) -> list[Result]:
            row = catalogue.find(connection, id)
            # A server that was killed leaves its sessions marked as streaming for good.
            active = row.streaming and time.time() - row.updated < self._idle_seconds
            return [] if wait and active and not self._current(row) else [work(connection, row)]

        if id in self._live:
            await self.settle()
        found = await self.database.read(read_if_settled, True)
        if not found:
            await asyncio.sleep(2 * COMMIT_SECONDS)
            found = await self.database.read(read_if_settled, False)
        return found[0]

    async def copier(self, id: str) -> Callable[[], Predictor]:
        """Builds a copy of the session's predictor as it is now, on any thread."""
        source = await self.read(id, lambda c, row: self._current(row) or reading.saved(c, row))
        if not isinstance(source, LiveSession):
            return partial(restore_predictor, source)
        async with source.lock:
            return partial(Predictor.from_bytes, source.session.predictor.to_bytes())

    async def delete(self, id: str) -> None:
        """Without the gate, since a post can hold that for as long as the monitor is behind."""
        key = await self.database.write(catalogue.delete, id)
        if (live := self._live.get(id)) and live.key == key:
            live.end(deleted(id))

    async def tidy(self) -> None:
        """Let go of idle sessions, and of those that were taken or deleted elsewhere."""
        free = {id: live for id, live in self._live.items() if id not in self._gates}
        idle = sorted(
            ((live.used, id) for id, live in free.items() if live.idle or live.ending), reverse=True
        )
        for rank, (used, id) in enumerate(idle):
            expired = time.monotonic() - used > self._idle_seconds
            if expired or rank >= MAX_IDLE_SESSIONS or free[id].ending:
                del self._live[id]
        metrics.LOADED.set(len(self._live))
        if owned := list(self._live.items()):
            heads = await self.database.read(ownership.heads, [live.key for _, live in owned])
            for id, live in owned:
                if reason := ownership.ousted(id, live.epoch, heads.get(live.key)):
                    live.end(reason)

    async def close(self, seconds: float) -> None:
        """Store everything, and judge as many of the waiting windows as the time allows."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await _until_it_works(self.writer.flush)
                for live in list(self._live.values()):
                    await live.monitored(live.session.count)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds / 2):
                await _until_it_works(self.writer.flush)
        for id, live in self._live.items():
            if not live.ending and (unstored := live.session.count - live.session.durable):
                logger.error("samples were not stored", extra={"session": id, "samples": unstored})
        self._predicting.close()
        self._monitoring.close()

    def _gate(self, id: str) -> asyncio.Lock:
        """Held by whoever is changing who owns a session."""
        return self._gates.setdefault(id, asyncio.Lock())

    def _current(self, row: SessionRow) -> LiveSession | None:
        live = self._live.get(row.id)
        ours = live and not live.ending and (live.key, live.epoch) == (row.key, row.epoch)
        return live if ours else None

    async def _own(self, claim: Claim) -> LiveSession:
        live = self._live.get(claim.id)
        if live:
            await self.writer.flush()
        held = Tenure(live.key, live.epoch) if live and not live.ending else None
        tenure = await self._claim(claim, held)
        if live and tenure == held:
            live.dismiss_producer(superseded(claim.id))
            async with live.lock:  # the last producer's frame may still be with the predictor
                live.used = time.monotonic()
            if live.session.durable < live.session.count:
                await self.writer.flush()
            return live
        if live:
            live.end(superseded(claim.id))
        saved = await self.database.read(lambda c: reading.saved(c, catalogue.find(c, claim.id)))
        with reading_state_of(claim.id):
            session = await self._predicting.run(Session, saved)
        live = LiveSession(*tenure, session, self.writer, self._predicting, self._monitoring)
        self._live[claim.id] = live
        metrics.LOADED.set(len(self._live))
        return live

    async def _claim(self, claim: Claim, held: Tenure | None) -> Tenure:
        deadline = time.monotonic() + HANDOVER_SECONDS
        while True:
            patient = time.monotonic() < deadline
            if tenure := await self.database.write(
                ownership.claim, claim, held, patient, self.keeping.max_sessions
            ):
                return tenure
            await asyncio.sleep(COMMIT_SECONDS / 5)

    async def _take_and_store(
        self, live: LiveSession, index: int | None, values: Floats
    ) -> Log | None:
        """None if another process took the session before the frame was stored."""
        taken = None
        try:
            taken = await live.take(index, values, None)
            await self.writer.flush()
        except Refusal as refusal:
            if taken is None or live.session.durable < taken.stop:
                # The caller is told that the frame was refused, so it must not be stored later.
                live.end(refusal)
        if taken and live.session.durable >= taken.stop:
            return taken
        assert live.ending
        if live.ending.code != "superseded":
            raise live.ending.again()
        return None


async def _until_it_works(attempt: Callable[[], Awaitable[None]]) -> None:
    while True:
        with suppress(Refusal):
            return await attempt()
        await asyncio.sleep(COMMIT_SECONDS)

"""The sessions of one process, as routes and connectors see them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection

from phasewatch.alarms.alarm import Alarm, Feedback, Label
from phasewatch.alarms.drift import Drift
from phasewatch.nature.results import Nature
from phasewatch.pool import Threads, usable_cpus
from phasewatch.prediction.predictor import Predictor
from phasewatch.refusal import Refusal, reading_state_of, superseded
from phasewatch.sessions import feed
from phasewatch.sessions.amend import Amender
from phasewatch.sessions.cache import LEAVING_AT_ONCE, SessionCache
from phasewatch.sessions.cluster import POLL_SECONDS, Gone, Peers
from phasewatch.sessions.commit import COMMIT_SECONDS, Writer, announce
from phasewatch.sessions.ingest import Batch, Ingest, Outcome, Parser, Posted
from phasewatch.sessions.live import LiveSession, Producer, Resources
from phasewatch.sessions.upkeep import Upkeep
from phasewatch.sessions.windows import WindowPool
from phasewatch.store import catalogue, commits, listing
from phasewatch.store.claims import Claim
from phasewatch.store.database import Database
from phasewatch.store.history import Recent, StoredSession
from phasewatch.store.saved import TRACE_ROWS
from phasewatch.store.schemas import (
    Amendment,
    DamagedSession,
    SessionFilter,
    SessionInfo,
    SessionLimits,
)

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

CLOSING_SECONDS = 6
TIDY_SECONDS = 0.5
# A reader makes do with what is on disk if the session's owner takes longer than this.
OWNER_SECONDS = 2
REVIEW_SECONDS = 0.01  # that a listing spends on bringing gains up to date


class Hub:
    def __init__(self, database: Database, limits: SessionLimits) -> None:
        self.database, self.limits = database, limits
        self.peers = Peers(database, limits.lease)
        self.writer = Writer(database, self.peers, limits)
        predicting = Threads("predict", usable_cpus(), niceness=2)
        threads = predicting, Threads("restore", usable_cpus(), niceness=4), WindowPool()
        self._resources = Resources(database, self.writer, *threads, limits, {})
        self.cache = SessionCache(database, self.peers, self.writer, self._resources)
        self.amender = Amender(self.cache, self.writer)
        self.ingest = Ingest(database, self.cache, self.writer, self.peers, self.amender, limits)
        self.upkeep = Upkeep(database, self.peers, self.cache, self.amender, limits)
        self.cache.on_waiting = self.upkeep.catch_up
        self.peers.on_fenced = self.cache.lose_all
        self.peers.handlers = {
            "hand_over": self.cache.hand_over,
            "deleted": self.cache.forget,
            "write": self.ingest.write_forwarded,
            "count": self.ingest.count_forwarded,
            "review": lambda _, id: self._review(id),
            "amend": self._amend_forwarded,
        }

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Do the chores, and at the end store everything."""
        chores = [
            repeat(self.writer.tick, COMMIT_SECONDS),
            repeat(self.peers.poll, POLL_SECONDS),
            repeat(self.cache.tidy, TIDY_SECONDS),
            *(repeat(chore, seconds) for chore, seconds in self.upkeep.chores()),
        ]
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            yield
        finally:
            for task in tasks[2:]:
                task.cancel()
            await self._close()
            for task in tasks:
                task.cancel()

    async def attach(self, claim: Claim) -> tuple[LiveSession, Producer]:
        """Become a session's producer. All that it has taken is on disk by then."""
        async with self.cache.gate(claim.id):
            if self.writer.failure:
                await self.writer.flush()
            live = await self.cache.own(claim)
            await feed.stop_waiting(live, everything=True)
            return live, await live.attach(claim.producer)

    async def post(self, id: str, parse: Parser) -> Posted:
        """Take one frame, and answer once it is stored."""
        return await self.ingest.post(id, parse, partial(self.read, id))

    async def write(self, batches: Sequence[Batch], resent: bool = True) -> list[Outcome]:
        """Take rows in any order for many sessions, which are created and widened as needed."""
        return await self.ingest.write(batches, resent)

    async def submit(self, id: str, nature: Nature) -> Drift:
        """Compare an analysed window with those submitted under the same id before it."""
        drift, found = await self.database.write(commits.submit, id, nature, self.limits)
        announce(id, found)
        return drift

    async def amend(self, id: str, amendment: Amendment) -> None:
        async def here(_: Sequence[str]) -> list[Any]:
            return [await self.amender.amend(id, amendment) or True]

        if amendment.relearns:
            (done,) = await self.peers.wherever(
                "amend", [id], here, lambda _: [id, amendment.to_json()]
            )
            if not done:
                raise superseded(id)
        if amendment.labels is not None:
            await self.database.write(catalogue.relabel, id, amendment.labels)

    async def teach(self, id: str, alarm: Alarm, label: Label | None) -> None:
        """Tell a session's monitor what an alarm was, or with no label take that back."""
        if label is None:
            return await self.amend(id, Amendment(unteach=alarm.key))
        count = await self.read(id, lambda stored: stored.count)
        await self.amend(id, Amendment(teach=Feedback.on(alarm, label, count)))

    async def settle(self) -> None:
        """Commit now if the store allows; if not, the writer keeps trying."""
        with suppress(Refusal):
            await self.writer.flush()

    async def read(self, id: str, work: Callable[[StoredSession], Result]) -> Result:
        """Read from the store, once it has what the session had answered when this was called."""

        def unless_elsewhere(stored: StoredSession) -> tuple[int | None, list[Result]]:
            owner = stored.row.owner
            return (None, [work(stored)]) if owner in (None, self.peers.me) else (owner, [])

        await self._review(id)
        owner, found = await self.peek(id, unless_elsewhere)
        if owner is None:
            return found[0]
        await self.review(id, owner)
        return await self.peek(id, work)

    async def peek(self, id: str, work: Callable[[StoredSession], Result]) -> Result:
        """Read what is on disk now."""
        recent = self.recent(id)

        def read(connection: Connection) -> Result:
            stored = StoredSession(connection, catalogue.find(connection, id), recent)
            with reading_state_of(id):
                return work(stored)

        return await self.database.read(read)

    async def review(self, id: str, owner: int | None) -> None:
        """Have a session's owner store what it has answered, with a fresh report."""
        if owner is None or owner == self.peers.me:
            return await self._review(id)
        with suppress(Refusal, Gone, TimeoutError):
            async with asyncio.timeout(OWNER_SECONDS):
                await self.peers.ask(owner, "review", id)

    def recent(self, id: str, rows: int = 2**53) -> Recent | None:
        """What the journal holds of a session in memory, which saves searching it."""
        live = self.cache.held(id)
        return live.recent(rows) if live else None

    async def page(
        self, chosen: SessionFilter, after: str | None, limit: int, trace: bool
    ) -> tuple[Sequence[SessionInfo | DamagedSession], str | None, int]:
        """A page of sessions, the id that the next page follows, and how many match in all."""
        await self.settle()
        rows, total = await self.database.read(listing.page, chosen, after, limit + 1)
        more, rows = (rows[limit - 1].id if len(rows) > limit else None), rows[:limit]
        lives = [live for row in rows if (live := self.cache.held(row.id))]
        deadline = time.perf_counter() + REVIEW_SECONDS
        for live in sorted(lives, key=lambda live: live.session.reported - live.session.count):
            if time.perf_counter() < deadline and not live.busy:
                live.catch_up()
                live.session.review()
        recent = {row.key: known for row in rows if (known := self.recent(row.id, TRACE_ROWS))}
        return await self.database.read(listing.describe_all, rows, recent, trace), more, total

    async def copier(self, id: str) -> Callable[[], tuple[Predictor, int, float | None]]:
        """Builds, on any thread, a copy of the predictor as it is now, its count and last time."""
        if live := self.cache.held(id):
            session = live.session
            data, count, last = await live.aside(
                lambda: (
                    session.monitor.predictor.to_bytes(),
                    session.count,
                    session.timestamps.last,
                )
            )
            return lambda: (Predictor.from_bytes(data), count, last)
        saved, last = await self.read(id, lambda stored: (stored.saved(), stored.last_time))
        return lambda: (saved.restore()[0].predictor, saved.log.stop, last)

    async def delete(self, chosen: str | SessionFilter) -> int:
        """Without the gates, since a post can hold one for as long as the store is behind."""
        if not isinstance(chosen, str):
            return await self.upkeep.delete(lambda connection: listing.keys(connection, chosen))
        return await self.upkeep.delete(lambda connection: [catalogue.key_of(connection, chosen)])

    async def _amend_forwarded(self, _: int, body: Any) -> list[bool | None]:
        return [
            None if await self.amender.amend(id, Amendment(**wish)) else True for id, wish in body
        ]

    async def _review(self, id: str) -> None:
        if live := self.cache.held(id):
            await live.review()
            await self.settle()

    async def _close(self) -> None:
        """Store everything; then judge waiting windows and take snapshots, as time allows."""
        lives = list(self.cache.live.values())
        deadline = asyncio.get_running_loop().time() + CLOSING_SECONDS
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline - 3):
                await _until_it_works(self.writer.flush)
                for live in lives:
                    await live.judged(live.session.count)
        lives.sort(key=lambda live: live.session.snapshot_at - live.session.count)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline - 1):
                await _until_it_works(self.writer.flush)
                for first in range(0, len(lives), LEAVING_AT_ONCE):
                    group = lives[first : first + LEAVING_AT_ONCE]
                    await _until_it_works(partial(self.cache.release, group))
        self.cache.lose_all()
        with suppress(TimeoutError, Refusal):
            async with asyncio.timeout_at(deadline):
                await self.peers.resign()
        self._resources.predicting.close()
        self._resources.restoring.close()
        self._resources.windows.close()


async def repeat(chore: Callable[[], Awaitable[Any]], seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except Refusal:
            pass  # the store is away: the writer and /readyz report that
        except Exception:
            logger.exception("a chore failed", extra={"chore": chore.__qualname__})


async def _until_it_works(attempt: Callable[[], Awaitable[None]]) -> None:
    while True:
        with suppress(Refusal):
            return await attempt()
        await asyncio.sleep(COMMIT_SECONDS)

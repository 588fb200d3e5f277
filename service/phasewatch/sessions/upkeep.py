"""The chores that any process does for the whole store: silence, expiry, retention, recovery."""

import asyncio
import heapq
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from phasewatch.refusal import Refusal
from phasewatch.sessions import feed
from phasewatch.sessions.amend import Amender
from phasewatch.sessions.cache import SessionCache
from phasewatch.sessions.cluster import Peers
from phasewatch.sessions.commit import announce
from phasewatch.sessions.live import LiveSession
from phasewatch.store import alarms, catalogue, claims, commits, journal
from phasewatch.store.claims import Claim
from phasewatch.store.database import Database
from phasewatch.store.schemas import SessionLimits

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 1.0
BACKFILL_PAUSE = 1.0  # seconds without more of it, after which it is learnt
WOKEN_AT_ONCE = 64  # whose rows wait meanwhile
WAKERS = 4  # so that some groups replay while others are read from the store
DELETED_AT_ONCE = 100
RECOVERED_AT_ONCE = 250
# What a process may leave to replay after a crash, which takes half a minute of processor time.
REPLAYED_SAMPLES = 4_000_000
LEAST_REPLAY = 500  # rows, below which a snapshot costs more than it could save
SNAPSHOTS_AT_ONCE = 250


class Upkeep:
    def __init__(
        self,
        database: Database,
        peers: Peers,
        cache: SessionCache,
        amender: Amender,
        limits: SessionLimits,
    ) -> None:
        self._database, self._peers, self._cache = database, peers, cache
        self._amender, self._limits = amender, limits
        self._catching_up: dict[LiveSession, asyncio.Task[None]] = {}

    def chores(self) -> list[tuple[Callable[[], Awaitable[Any]], float]]:
        """Each with the seconds between its turns."""
        limits = self._limits
        chores: list[tuple[Callable[[], Awaitable[Any]], float]] = [
            (self.raise_silences, min(SWEEP_SECONDS, limits.silence / 4)),
            (self.expire, SWEEP_SECONDS),
            (self.recover, SWEEP_SECONDS),
            (self.wake, SWEEP_SECONDS),
            (self.bound_replay, 5 * SWEEP_SECONDS),
            (self.trim_journal, 10 * SWEEP_SECONDS),
        ]
        if limits.retention:
            chores.append((self.retain, min(600, limits.retention / 10)))
        return chores

    async def raise_silences(self) -> None:
        """Rows cannot be missed for longer than this process has been there to take them."""
        me, listening = self._peers.me, time.monotonic() - self._database.working_since
        while keys := await self._database.read(alarms.overdue, me, listening):
            raised = await self._database.write(alarms.raise_silences, keys, self._limits)
            for alarm in raised:
                announce(alarm.session, [alarm])
                if live := self._cache.held(alarm.session):
                    live.tell([alarm])
            if not raised:
                return

    async def expire(self) -> None:
        await self.delete(catalogue.expired)

    async def delete(self, choose: Callable[[Connection], Sequence[int]]) -> int:
        keys, count = await self._database.read(choose), 0
        for first in range(0, len(keys), DELETED_AT_ONCE):
            some = keys[first : first + DELETED_AT_ONCE]
            gone = await self._database.erase(catalogue.delete, some, self._peers.me)
            await self._cache.forget(0, gone)
            count += len(gone)
        return count

    async def recover(self) -> None:
        """Free the sessions of dead processes, with the rows that their journals hold."""
        await self._peers.fence_the_dead(SWEEP_SECONDS)
        while found := await self._database.read(claims.abandoned, RECOVERED_AT_ONCE):
            await self._database.write(claims.free, *found, self._limits)

    async def wake(self) -> None:
        """Load the sessions that have work left from before they were last in memory.

        Each has its turn before any has another, since a fleet may be larger than memory.
        """
        before = len(self._cache.live)
        ids = await self._database.read(claims.to_wake, self._peers.me)
        while ids:
            groups = (ids[n : n + WOKEN_AT_ONCE] for n in range(0, len(ids), WOKEN_AT_ONCE))
            left = await asyncio.gather(*(self._wake(groups) for _ in range(WAKERS)))
            crowded = [id for some in left for id in some]
            ids = crowded if len(crowded) < len(ids) else []
        if len(self._cache.live) > before + WOKEN_AT_ONCE:
            await self._cache.give_back()

    async def _wake(self, groups: Iterator[Sequence[str]]) -> list[str]:
        """Returns those that found no room beside the others that were being woken."""
        crowded = []
        for ids in groups:
            async with self._cache.gated(ids):
                held = await self._cache.claim([Claim(id=id) for id in ids])
                for id, each in zip(ids, held, strict=True):
                    if isinstance(each, LiveSession):
                        with suppress(Refusal):  # it has left, or the store is away
                            await feed.stop_waiting(each)
                        each.checkpoint()
                    elif isinstance(each, Refusal) and each.code == "too_many_sessions":
                        crowded.append(id)
        return crowded

    async def bound_replay(self) -> None:
        """While a crash would leave too much to replay, take snapshots of the furthest behind."""
        lives = self._cache.live.values()
        rows = {live: live.session.count - live.session.snapshot_at for live in lives}
        excess = sum(count * len(live.session.columns) for live, count in rows.items())
        if (excess := excess - REPLAYED_SAMPLES) > 0:
            for live in heapq.nlargest(SNAPSHOTS_AT_ONCE, rows, rows.__getitem__):
                if excess > 0 and rows[live] >= LEAST_REPLAY:
                    excess -= rows[live] * len(live.session.columns)
                    live.schedule.wants_snapshot = True
                    if not live.deferred:  # which will soon be marked
                        live.mark()

    def catch_up(self, live: LiveSession) -> None:
        """Start on the rows that have waited long enough to be watched, or to be learnt."""
        session, now = live.session, time.time()
        learns = session.has_backfill and now - session.order.stirred > BACKFILL_PAUSE

        async def work() -> None:
            try:
                with suppress(Refusal):  # it has left, or the store is away
                    await feed.stop_waiting(live)
                    if learns:
                        await self._amender.learn_backfill(live)
            except Exception:
                logger.exception("a chore failed", extra={"session": session.options.id})
            finally:
                del self._catching_up[live]

        if (learns or session.overdue(now)) and live not in self._catching_up:
            self._catching_up[live] = asyncio.create_task(work())

    async def trim_journal(self) -> None:
        """Free the sessions that this process owns but has let go of, and drop folded records."""
        cache, me = self._cache, self._peers.me
        if me is not None:
            owned = await self._database.read(claims.owned, me)
            stray = [id for id in owned if id not in cache.live and id not in cache.gates]
            if stray := stray[:RECOVERED_AT_ONCE]:
                async with cache.gated(stray):
                    ids = [id for id in stray if id not in cache.live and id not in cache.deferred]
                    await self._database.write(claims.free, me, ids, self._limits)
        for span in await self._database.read(journal.spent):
            await self._database.write(journal.drop, *span)

    async def retain(self) -> None:
        assert self._limits.retention
        before = time.time() - self._limits.retention
        keys = await self._database.read(commits.holding_older, before)
        for first in range(0, len(keys), DELETED_AT_ONCE):
            some = keys[first : first + DELETED_AT_ONCE]
            await self._database.erase(commits.drop_older, some, before)

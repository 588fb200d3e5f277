"""The sessions in this process's memory: how they come, within a budget, and how they go."""

import asyncio
import ctypes
import logging
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import psutil

from phasewatch import metrics
from phasewatch.monitor.options import Setup
from phasewatch.prediction.options import ModelOptions
from phasewatch.prediction.predictor import Predictor
from phasewatch.refusal import Refusal, deleted, reading_state_of, superseded
from phasewatch.sessions.cluster import Peers
from phasewatch.sessions.commit import Writer
from phasewatch.sessions.live import LiveSession, Resources, State
from phasewatch.sessions.session import Session
from phasewatch.store import claims, replicas
from phasewatch.store.claims import Claim, Claimed, Elsewhere
from phasewatch.store.database import Database

logger = logging.getLogger(__name__)

SLOW_SENSOR = 10  # times the idle time, for which one may stay
LEAVING_AT_ONCE = 32  # each brings a snapshot to the commit

Held = LiveSession | Refusal | Elsewhere
"""What came of a claim."""


class _Gate(asyncio.Lock):
    callers = 0


class SessionCache:
    def __init__(
        self, database: Database, peers: Peers, writer: Writer, resources: Resources
    ) -> None:
        self.live: dict[str, LiveSession] = {}
        self.deferred = resources.deferred
        """Those of live sessions, and of the parked ones that this process is yet to load."""
        self.gates: dict[str, _Gate] = {}
        self._database, self._peers, self._writer = database, peers, writer
        self._resources, self._limits = resources, resources.limits
        self.on_waiting: Callable[[LiveSession], None] = lambda _: None
        """Is told, time and again, of each session with rows that wait to be watched or learnt."""
        self.on_loaded: Callable[[LiveSession], Awaitable[None]] | None = None
        """May change the options of a session that was just loaded, before it takes a row."""
        self._sizes: dict[str, int] = {}
        self._occupied = self._freed = 0

    @asynccontextmanager
    async def gate(self, id: str) -> AsyncIterator[None]:
        """Held by whoever is changing who owns or feeds a session."""
        gate = self.gates.setdefault(id, _Gate())
        gate.callers += 1
        try:
            async with gate:
                yield
        finally:
            gate.callers -= 1
            if not gate.callers:
                del self.gates[id]

    @asynccontextmanager
    async def gated(self, ids: Iterable[str]) -> AsyncIterator[None]:
        async with AsyncExitStack() as gates:
            for id in sorted(set(ids)):  # in one order, so that two callers cannot block each other
                await gates.enter_async_context(self.gate(id))
            yield

    def held(self, id: str) -> LiveSession | None:
        live = self.live.get(id)
        return live if live and not live.ending else None

    async def own(self, claim: Claim) -> LiveSession:
        """A session in memory, from whichever process has it. The caller holds its gate."""

        async def here(wishes: Sequence[Claim]) -> list[LiveSession | Elsewhere]:
            return [await self.claim_one(wish) for wish in wishes]

        to_json = partial(Claim.model_dump, mode="json")
        (live,) = await self._peers.wherever("hand_over", [claim], here, to_json)
        if not isinstance(live, LiveSession):
            raise superseded(claim.id)
        return live

    async def claim_one(self, claim: Claim) -> LiveSession | Elsewhere:
        (held,) = await self.claim([claim])
        if isinstance(held, Refusal):
            raise held
        return held

    async def claim(self, wishes: Sequence[Claim]) -> list[Held]:
        """Load those that no other process holds. The caller holds their gates."""
        leaving = [live for c in wishes if (live := self.live.get(c.id)) and live.ending]
        await self._see_off(leaving)
        await self._unpark([claim.id for claim in wishes])
        found: dict[str, Held] = {}
        for claim in wishes:
            if live := self.held(claim.id):
                found[claim.id] = _checked(claim, live)
        while absent := [claim for claim in wishes if claim.id not in found]:
            me = await self._peers.enrolled()
            results = await self._database.write(claims.claim, me, absent, self._limits)
            if results is None:
                self._peers.fenced(me)
                continue
            for claim, outcome in zip(absent, await self._load(results), strict=True):
                if self._peers.me == me:
                    found[claim.id] = outcome
                elif isinstance(outcome, LiveSession):
                    self._drop(outcome, superseded(claim.id))
            if self.on_loaded:
                loaded = {c.id: live for c in absent if (live := self.held(c.id))}
                await asyncio.gather(*map(self.on_loaded, loaded.values()))
                found |= {c.id: _checked(c, loaded[c.id]) for c in absent if c.id in loaded}
        return [found[claim.id] for claim in wishes]

    async def hand_over(self, successor: int, body: Any) -> list[None]:
        """Give a session to the process that asks, with all that was answered here on disk."""
        claim = Claim.model_validate(body[0])
        async with self.gate(claim.id):
            await self._unpark([claim.id])
            if live := self.held(claim.id):
                claim.check(live.session.standing)
                live.leave(superseded(claim.id), successor)
            if live := self.live.get(claim.id):
                await self._see_off([live])
            if not (live and live.successor == successor) and self._peers.me is not None:
                await self._database.write(claims.free, self._peers.me, [claim.id], self._limits)
        return [None]  # which has the asker claim it again

    async def release(self, lives: Sequence[LiveSession]) -> None:
        """Store sessions so that they load quickly, and let go of them."""
        for live in lives:
            live.leave(superseded(live.session.options.id))
        await self._see_off(lives)

    async def forget(self, _: int, ids_and_keys: Iterable[tuple[str, int]]) -> None:
        """Let go of sessions that were deleted."""
        for id, key in ids_and_keys:
            if (live := self.live.get(id)) and live.key == key:
                self._drop(live, deleted(id))
            if (parked := self.deferred.get(id)) and parked.key == key:
                self.deferred.pop(id).abandon()

    async def forget_deleted(self) -> None:
        """Look now for what other processes have deleted, and not at the next poll."""
        if self._peers.me is not None:
            await self.forget(0, await self._database.read(replicas.deletions, self._peers.me))

    def lose_all(self) -> None:
        """This process was taken for dead, or is stopping."""
        for id, live in list(self.live.items()):
            if live.state is not State.CLOSED and (
                lost := live.session.count - live.session.durable
            ):
                logger.error("samples were not stored", extra={"session": id, "samples": lost})
            self._drop(live, superseded(id))
        while self.deferred:
            self.deferred.popitem()[1].abandon()

    async def tidy(self) -> None:
        """Checkpoint the sessions whose rows have paused, and let go of the unused ones."""
        now, moment, idle = time.time(), time.monotonic(), self._limits.idle
        unused = []
        for live in [live for live in self.live.values() if not live.deferred]:
            if live.state is State.CLOSED:
                self._drop(live)
            elif live.session.order.holds or live.session.has_backfill:
                self.on_waiting(live)
            if live.ending:
                continue
            if live.schedule.rest_due(now) and not live.busy:
                self._writer.mark(live)
            elif moment - live.used > idle and self._unattended(live) and not live.busy:
                # A slow sensor is not unused between two of its rows.
                pace = live.session.pace
                if now - pace.arrived > min(pace.next_by(), SLOW_SENSOR * idle):
                    unused.append(live)
        await self.release(unused[:LEAVING_AT_ONCE])
        if self._freed >= WORTH_RETURNING or (self._freed and not self.live):
            await self.give_back()

    async def give_back(self) -> None:
        """Return to the system what sessions have left, or have used while they were loaded."""
        self._freed = 0
        await self._resources.restoring.run(_trim_heap)

    async def make_room(self, id: str, size: int) -> None:
        """Count `size` bytes for a session, once the least recently used have left room."""
        budget = self._limits.memory
        while (lacking := self._occupied + size - self._sizes.get(id, 0) - budget) > 0:
            chosen = []
            for live in sorted(filter(self._unattended, self.live.values()), key=_last_use):
                chosen.append(live)
                lacking -= self._sizes.get(live.session.options.id, 0)
                # A few more than needed, since a commit for each would cost more than they do.
                if lacking <= -budget / 16 or len(chosen) == LEAVING_AT_ONCE:
                    break
            if not chosen or size > budget:
                message = f"session '{id}' does not fit in memory beside those in use"
                raise Refusal("too_many_sessions", f"{message}; raise the setting 'memory'")
            await self.release(chosen)
        self._count(id, size)

    def _unattended(self, live: LiveSession) -> bool:
        return not live.producer and live.session.options.id not in self.gates

    async def _unpark(self, ids: Sequence[str]) -> None:
        """Leave all that these gated sessions were sent in the journal, and send them no more."""
        parked = [id for id in ids if id in self.deferred and id not in self.live]
        if any(self.deferred[id].entry() for id in parked):
            await self._writer.flush()
        for id in parked:
            self.deferred.pop(id, None)

    async def _load(self, results: Sequence[Claimed | Refusal | Elsewhere]) -> list[Held]:
        """Room is made for one at a time, and they are restored on all processors."""
        making_room = asyncio.Lock()

        async def load(claimed: Claimed | Refusal | Elsewhere) -> Held:
            if not isinstance(claimed, Claimed):
                return claimed
            key, saved = claimed
            id = saved.options.id
            try:
                async with making_room:
                    await self.make_room(id, size_of(saved.options))
                with reading_state_of(id):
                    session = await self._resources.restoring.run(Session, saved, time.time())
            except Refusal as refusal:
                self._count(id, 0)
                return refusal
            self.live[id] = live = LiveSession(key, session, self._resources)
            return live

        held = await asyncio.gather(*map(load, results))
        metrics.LOADED.set(len(self.live))
        return held

    async def _see_off(self, lives: Sequence[LiveSession]) -> None:
        while leaving := [live for live in lives if live.state is State.LEAVING]:
            for live in leaving:
                async with live.paused():  # its last frame may still be with the monitor
                    self._writer.mark(live)
            await self._writer.flush()
        for live in lives:
            if live.state is State.CLOSED:
                self._drop(live)

    def _drop(self, live: LiveSession, reason: Refusal | None = None) -> None:
        if reason:
            live.close(reason)
        if self.live.get(id := live.session.options.id) is live:
            del self.live[id]
            self._freed += self._sizes.get(id, 0)
            self._count(id, 0)
            metrics.LOADED.set(len(self.live))

    def _count(self, id: str, size: int) -> None:
        self._occupied += size - self._sizes.pop(id, 0)
        if size:
            self._sizes[id] = size


def _last_use(live: LiveSession) -> float:
    return live.used


def _checked(claim: Claim, live: LiveSession) -> LiveSession | Refusal:
    try:
        claim.check(live.session.standing)
    except Refusal as refusal:
        return refusal
    live.used = time.monotonic()
    return live


# Beside its predictor a channel has detectors, a window and a tail; a session has its objects.
CHANNEL_BYTES = 110_000
SESSION_BYTES = 15_000
TRIED_CHANNELS = 8  # a wider predictor is not built just to be measured
WORTH_RETURNING = 8 * 2**20


def size_of(setup: Setup) -> int:
    """The bytes that a session grows to."""
    channels = len(setup.watched)
    tried = min(channels, TRIED_CHANNELS)
    learnt = _predictor_bytes(setup.model, tried, len(setup.inputs)) * channels // tried
    return learnt + channels * CHANNEL_BYTES + SESSION_BYTES


@lru_cache(maxsize=256)
def _predictor_bytes(model: ModelOptions, channels: int, inputs: int) -> int:
    names = [str(column) for column in range(channels + inputs)]
    columns: dict[str, Any] = {"channels": names[:channels], "inputs": names[channels:]}
    return Predictor(**columns, **model.model_dump()).nbytes


def available(limit_file: Path = Path("/sys/fs/cgroup/memory.max")) -> int:
    """The machine's memory, or its container's limit if that is less."""
    total: int = psutil.virtual_memory().total
    try:
        return min(total, int(limit_file.read_text()))
    except (OSError, ValueError):  # no such controller, or a limit of "max"
        return total


def _trim_heap() -> None:
    """glibc keeps freed memory for itself unless it is asked. Other allocators do not."""
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)

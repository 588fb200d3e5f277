"""This process among the others that share its store, and the requests that pass between them."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import orjson

from phasewatch.refusal import Refusal
from phasewatch.store import journal, replicas
from phasewatch.store.claims import Elsewhere
from phasewatch.store.database import Database
from phasewatch.store.replicas import FailureDetector, Request

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.05
ANSWER_POLL_SECONDS = 0.02
# An owner shows signs of life often only while someone waits for it, to spare the disk.
ASKED_BEATS, UNASKED_BEATS = 8, 0.5  # in a lease
UNASKED_LEASES = 6  # until one that nobody waits for counts as dead
ATTEMPTS = 64  # at a session that keeps changing hands

Job = TypeVar("Job")
Handler = Callable[[int, Any], Awaitable[Any]]
"""Takes the sender and the body of a request, and gives the answer."""


class Gone(Exception):
    """The process that was asked is no owner any more."""


class Peers:
    def __init__(self, database: Database, lease: float) -> None:
        self.me: int | None = None
        """This process's number as an owner, from its first claim until it is fenced."""
        self.handlers: Mapping[str, Handler] = {}
        self.on_fenced: Callable[[], None] = lambda: None
        self._database, self._lease = database, lease
        self._position = 0
        self._beaten = 0.0
        self._enrolling = asyncio.Lock()
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._detectors: dict[int, FailureDetector] = {}

    async def enrolled(self) -> int:
        async with self._enrolling:
            if self.me is None:
                self.me = await self._database.write(replicas.enrol)
                self._position, self._beaten = journal.first_position(self.me), time.monotonic()
            return self.me

    def journal_position(self, records: int) -> int:
        """Reserve places in the journal. None is used twice, even if its commit fails."""
        self._position += records
        return self._position - records

    def fenced(self, owner: int) -> None:
        if owner == self.me:
            self.me = None
            self.on_fenced()

    async def wherever(
        self,
        kind: str,
        jobs: Sequence[Job],
        here: Callable[[Sequence[Job]], Awaitable[Sequence[Any]]],
        to_json: Callable[[Job], Any],
    ) -> list[Any]:
        """Do each job `here`, or else have the owner of its session do it, and give the results.

        A result of None, from either, asks for another attempt. It stays None if none succeeds.
        """
        results: list[Any] = [None] * len(jobs)

        async def forward(owner: int, places: list[int]) -> None:
            with suppress(Gone):
                answers = await self.ask(owner, kind, [to_json(jobs[place]) for place in places])
                for place, answer in zip(places, answers, strict=True):
                    results[place] = answer

        for _ in range(ATTEMPTS):
            if not (places := [place for place, result in enumerate(results) if result is None]):
                break
            owners = defaultdict(list)
            for place, result in zip(places, await here([jobs[p] for p in places]), strict=True):
                if isinstance(result, Elsewhere):
                    owners[result.owner].append(place)
                else:
                    results[place] = result
            if owners:
                await asyncio.gather(*(forward(*theirs) for theirs in owners.items()))
        return results

    async def ask(self, owner: int, kind: str, body: Any) -> Any:
        """Have another process do something, and wait for as long as it lives.

        Raises what it refused with, or Gone, once it has been fenced.
        """
        database, me = self._database, await self.enrolled()
        text = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        request = await database.write(replicas.send_request, owner, me, kind, text)
        detector = FailureDetector(self._lease, POLL_SECONDS)
        try:
            while True:
                answer, pulse = await database.read(replicas.look_for_answer, request, owner)
                if answer is not None:
                    refusal, result = orjson.loads(answer)
                    if refusal:
                        raise Refusal(*refusal)
                    return result
                if pulse is None:
                    raise Gone
                if pulse.exited or detector.dead(pulse.beats, time.monotonic()):
                    await self._fence(owner, pulse.beats)
                await asyncio.sleep(ANSWER_POLL_SECONDS)
        finally:
            with suppress(Refusal):
                await database.write(replicas.discard_request, request)

    async def poll(self) -> None:
        """Start on new requests, and show signs of life. It never waits for a stalled commit."""
        if (me := self.me) is None:
            return
        answering = set(self._answering)  # one that ends during the read may still be listed
        requests = await self._database.read(replicas.unanswered_requests, me, answering)
        if requests is None:
            return self.fenced(me)
        for request in requests:
            self._answering[request.id] = asyncio.create_task(self._answer(request))
        beats = ASKED_BEATS if answering else UNASKED_BEATS
        if time.monotonic() - self._beaten > self._lease / beats:
            self._beaten = time.monotonic()
            await self._database.write_urgently(replicas.beat, me)

    async def fence_the_dead(self, interval: float) -> None:
        """To be called every `interval` seconds."""
        pulses = await self._database.read(replicas.pulses)
        lease = UNASKED_LEASES * self._lease
        self._detectors = {
            owner: self._detectors.get(owner) or FailureDetector(lease, interval)
            for owner in pulses
        }
        for owner, pulse in pulses.items():
            dead = pulse.exited or self._detectors[owner].dead(pulse.beats, time.monotonic())
            if dead and owner != self.me:
                await self._fence(owner, pulse.beats)

    async def resign(self) -> None:
        for task in self._answering.values():
            task.cancel()
        if (me := self.me) is not None:
            self.me = None
            await self._database.write(replicas.fence, me, None)

    async def _fence(self, owner: int, beats: int) -> None:
        if await self._database.write(replicas.fence, owner, beats):
            logger.warning("taking over from a process that has stopped", extra={"owner": owner})

    async def _answer(self, request: Request) -> None:
        answer: tuple[Any, Any]
        try:
            try:
                handler = self.handlers[request.kind]
                answer = None, await handler(request.sender, orjson.loads(request.body))
            except Refusal as refusal:
                answer = refusal.args, None
            except Exception:
                logger.exception("another process's request failed", extra={"kind": request.kind})
                answer = ("internal", "the session's owner failed; its log has the cause"), None
            while True:  # the asker waits, and the request must not be carried out again
                with suppress(Refusal):
                    return await self._database.write(
                        replicas.answer_request, request, orjson.dumps(answer)
                    )
                await asyncio.sleep(POLL_SECONDS)
        finally:
            del self._answering[request.id]

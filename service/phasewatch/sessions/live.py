"""A session that this process owns: it takes frames, has its windows judged, paces its producer."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple, Protocol, TypeVar

from phasewatch.alarms.alarm import Alarm
from phasewatch.monitor.windows import Windows
from phasewatch.refusal import Refusal
from phasewatch.sessions.judging import Judges
from phasewatch.sessions.schedule import Schedule
from phasewatch.sessions.session import Admitted, Frame, Session
from phasewatch.signals.samples import Floats
from phasewatch.store.options import SessionLimits
from phasewatch.store.ownership import Tenure, Turn
from phasewatch.store.records import Finding
from phasewatch.store.saved import Snapshot
from phasewatch.threads import Threads

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

# Up to this many samples cost less on the event loop than a hop to a thread is worth.
INLINE_SAMPLES = 64
MAX_BACKLOG = 4  # windows of each channel
MAX_UNSTORED = 100_000  # samples


class Commits(Protocol):
    failure: Refusal | None

    def mark(self, live: "LiveSession") -> None: ...


class Surroundings(NamedTuple):
    """What all live sessions of a process share."""

    commits: Commits
    predicting: Threads
    judges: Judges
    limits: SessionLimits


class Producer:
    """The mailbox of the connection that feeds a session."""

    def __init__(self) -> None:
        self.findings: deque[Finding] = deque()
        self.dismissal: Refusal | None = None
        self.news = asyncio.Event()


class LiveSession:
    def __init__(self, key: int, session: Session, surroundings: Surroundings) -> None:
        self.key = key
        self.session = session
        self.tenure = Tenure.HELD
        self.ending: Refusal | None = None
        """Why it takes no more rows."""
        self.successor: int | None = None
        self.producer: Producer | None = None
        self.used = time.monotonic()
        self.lent = False
        """Whether another thread is using the monitor."""
        self._borrowers = 0
        self._commits, self.predicting, self._judges, limits = surroundings
        self.schedule = Schedule(key, session, limits, time.time())
        self._judging: asyncio.Task[None] | None = None
        self._moved = asyncio.Event()
        self._start_judging()

    @property
    def busy(self) -> bool:
        return self.lent or self._judging is not None

    async def take(self, frame: Frame, producer: Producer | None) -> tuple[int, Floats]:
        """Learn a frame once there is room, and return its first new row and the predictions."""
        session, arrived = self.session, time.time()
        now = arrived
        if self._must_wait(producer):
            await self.room(producer)
            now = time.time()
        start, rows = session.count, session.admit(frame, now)
        if rows.values.size <= INLINE_SAMPLES:
            return start, self._taken(session.take(rows))
        self._lend()
        # The thread cannot be stopped, so its result must be recorded even if the caller leaves.
        return start, await asyncio.shield(self._take_aside(rows, arrived))

    async def room(self, producer: Producer | None) -> None:
        """Wait until `take` will not have to."""
        while self._must_wait(producer):
            await self._moved.wait()

    def _must_wait(self, producer: Producer | None) -> bool:
        """Whether the monitor or the store is too far behind. Refuses if waiting will not help."""
        if refusal := (producer and producer.dismissal) or self.ending or self._commits.failure:
            raise refusal.again()
        session = self.session
        unstored = (session.count - session.durable) * session.tail.shape.channels
        behind = (
            self._judging and (windows := session.monitor.windows) and windows.backlog > MAX_BACKLOG
        )
        return bool(self.lent or self._borrowers or unstored > MAX_UNSTORED or behind)

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Keep frames and commits away from the monitor."""
        self._borrowers += 1
        try:
            while self.lent:
                await self._moved.wait()
        finally:
            self._borrowers -= 1
            self.wake()
        self._lend()
        try:
            yield
        finally:
            self.lent = False
            self.wake()

    async def aside(self, work: Callable[[], Result]) -> Result:
        """Use the monitor on another thread, between two frames."""

        async def run() -> Result:
            async with self.paused():
                return await self.predicting.run(work)

        return await asyncio.shield(run())

    async def review(self) -> None:
        """Have the next commit store a report of the rows so far."""
        session = self.session
        if session.reported != session.count:
            await self.aside(session.review)
        if self.schedule.stored_report is not session.report:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Have the next commit store all that has changed."""
        self.schedule.wanted = True
        self._commits.mark(self)

    async def judged(self, count: int) -> None:
        """Wait until every window that ends within `count` rows has been judged."""
        while self.session.settled < count and not self.ending:
            await self._moved.wait()

    def attach(self) -> Producer:
        if self.ending:
            raise self.ending.again()
        self.producer = Producer()
        return self.producer

    def detach(self, producer: Producer) -> None:
        if self.producer is producer:
            self.producer = None
            self.used = time.monotonic()
            self.checkpoint()

    def dismiss_producer(self, reason: Refusal) -> None:
        if producer := self.producer:
            self.detach(producer)
            producer.dismissal = reason
            producer.news.set()
            self.wake()

    def name_producer(self, name: str | None) -> None:
        if self.session.producer != name:
            self.session.producer, self.session.producer_from = name, self.session.count
            self.checkpoint()

    def turn(self, event: Turn, reason: Refusal | None = None) -> None:
        """Move the tenure on. `reason` is what callers are told if it then takes no more rows."""
        self.tenure = self.tenure.after(event)
        if reason and self.tenure in (Tenure.LEAVING, Tenure.ENDED):
            self.ending = self.ending or reason
            self.dismiss_producer(reason)
            self.stop_judging()
        self.wake()

    def tell(self, findings: list[Finding]) -> None:
        """Pass on what a commit has stored."""
        if self.producer and (findings or self.session.stored == self.session.count):
            self.producer.findings.extend(findings)
            self.producer.news.set()
        self.wake()

    def wake(self) -> None:
        """Have every waiting caller look again."""
        self._moved.set()
        self._moved.clear()

    def stop_judging(self) -> None:
        if self._judging:
            self._judging.cancel()
            self._judging = None

    def _lend(self) -> None:
        self.session.note(self.session.monitor.alarms())  # for a commit that comes meanwhile
        self.lent = True

    async def _take_aside(self, rows: Admitted, arrived: float) -> Floats:
        session, schedule, now = self.session, self.schedule, time.time()

        def learn() -> tuple[Floats, list[Alarm], Snapshot | None]:
            predictions = session.monitor.learn(rows.values, rows.times)
            # A commit would seldom find the monitor of so busy a session free to do these.
            if schedule.review_due(now):
                session.review()
            due = schedule.snapshot_due(now)
            return predictions, session.monitor.alarms(), session.snapshot() if due else None

        try:
            predictions, alarms, snapshot = await self.predicting.run(learn)
            session.record(rows, predictions)
            session.note(alarms)
            schedule.waited += time.time() - arrived
            if snapshot:
                session.keep(snapshot)
            return self._taken(predictions)
        finally:
            self.lent = False
            self.wake()

    def _taken(self, predictions: Floats) -> Floats:
        self._commits.mark(self)
        self._start_judging()
        return predictions

    def _start_judging(self) -> None:
        windows = self.session.monitor.windows
        if windows and not self._judging and windows.due <= self.session.count and not self.ending:
            self._judging = asyncio.create_task(self._judge(windows))

    async def _judge(self, windows: Windows) -> None:
        """All channels' windows of one place together, so that the store never has only some."""
        try:
            while windows.backlog:
                cut = windows.cut_round()
                self.session.observe(cut, await self._judges.read(self.session.options.id, cut))
                self._commits.mark(self)
                self.wake()
            self._judging = None
        except Exception:
            logger.exception("the monitor failed", extra={"session": self.session.options.id})
            self._judging = None
            self.checkpoint()
            failed = Refusal("internal", "the session's monitor failed; see the server's log")
            self.turn(Turn.ASKED_TO_LEAVE, failed)

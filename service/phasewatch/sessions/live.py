"""A session that this process owns: it takes frames, runs its monitor and paces its producer."""

import asyncio
import logging
import time
from collections import deque
from typing import TYPE_CHECKING

from phasewatch.alarms.drift import Drift
from phasewatch.monitor.windows import Window, read_window
from phasewatch.sessions import metrics
from phasewatch.sessions.log import Log
from phasewatch.sessions.monitor import Finding, Monitor
from phasewatch.sessions.refusal import Refusal
from phasewatch.sessions.session import Changes, Session
from phasewatch.sessions.threads import Threads
from phasewatch.signals.samples import Floats

if TYPE_CHECKING:
    from phasewatch.sessions.writer import Writer

logger = logging.getLogger(__name__)

# Up to this many samples cost less on the event loop than a hop to a thread is worth.
INLINE_SAMPLES = 64
MAX_BACKLOG = 4
MAX_UNSTORED = 100_000


def announce(id: str, drift: Drift) -> None:
    """Tell the operator's log and metrics of a stored event."""
    if drift.changed:
        metrics.EVENTS.labels(drift.kind).inc()
        logger.info("drift", extra={"session": id, "kind": drift.kind, "index": drift.index})


class Producer:
    """The mailbox of the connection that feeds a session."""

    def __init__(self) -> None:
        self.findings: deque[Finding] = deque()
        self.dismissal: Refusal | None = None
        self.news = asyncio.Event()


class LiveSession:
    def __init__(
        self,
        key: int,
        epoch: int,
        session: Session,
        writer: "Writer",
        predicting: Threads,
        monitoring: Threads,
    ) -> None:
        self.key = key
        self.epoch = epoch
        self.session = session
        self.producer: Producer | None = None
        self.ending: Refusal | None = None
        self.used = time.monotonic()
        self.lock = asyncio.Lock()
        """Held while another thread uses the predictor."""
        self._writer = writer
        self._predicting = predicting
        self._monitoring = monitoring
        self._monitor_task: asyncio.Task[None] | None = None
        self._moved = asyncio.Event()
        self._start_monitor()

    @property
    def idle(self) -> bool:
        """Whether the store has everything, and nobody is about to add more."""
        busy = self.producer or self.lock.locked() or self._monitor_task
        return not busy and self.session.stored == self.session.count

    async def take(self, index: int | None, values: Floats, producer: Producer | None) -> Log:
        """Learn a frame, once the monitor and the store have room for it."""
        while self._must_wait(producer):
            await self._moved.wait()
        fresh = self.session.unseen(index, values)
        if len(fresh) <= INLINE_SAMPLES:
            return self._taken(self.session.take(fresh))
        # The thread cannot be stopped, so its result must be recorded even if the caller leaves.
        await self.lock.acquire()
        return await asyncio.shield(self._take_aside(fresh))

    async def monitored(self, count: int) -> None:
        """Wait until every window that ends within `count` samples has been judged."""
        monitor = self.session.monitor
        while monitor and monitor.due <= count and not self.ending:
            await self._moved.wait()

    def attach(self) -> Producer:
        if self.ending:
            raise self.ending.again()
        self.producer = Producer()
        self._writer.mark(self)
        return self.producer

    def detach(self, producer: Producer) -> None:
        if self.producer is producer:
            self.producer = None
            self.used = time.monotonic()
            self._writer.mark(self)

    def dismiss_producer(self, reason: Refusal) -> None:
        if producer := self.producer:
            self.detach(producer)
            producer.dismissal = reason
            producer.news.set()
            self.wake()

    def end(self, reason: Refusal) -> None:
        """Give the session up. What is not stored yet never will be."""
        self.ending = self.ending or reason
        self.dismiss_producer(reason)
        if self._monitor_task:
            self._monitor_task.cancel()
        self.wake()

    def confirm(self, changes: Changes) -> None:
        self.session.confirm(changes)
        metrics.SAMPLES.inc(len(changes.log.values))
        for _, drift in changes.findings:
            announce(self.session.options.id, drift)
        if self.producer and (changes.findings or changes.stored == self.session.count):
            self.producer.findings.extend(changes.findings)
            self.producer.news.set()
        self.wake()

    def wake(self) -> None:
        """Have every waiting caller look again."""
        self._moved.set()
        self._moved.clear()

    def _must_wait(self, producer: Producer | None) -> bool:
        if refusal := self.ending or (producer and producer.dismissal) or self._writer.failure:
            raise refusal.again()
        session = self.session
        return (
            self.lock.locked()
            or session.count - session.durable > MAX_UNSTORED
            or (session.monitor is not None and session.monitor.backlog > MAX_BACKLOG)
        )

    async def _take_aside(self, values: Floats) -> Log:
        try:
            self.session.report()  # so that a commit meanwhile need not ask the busy predictor
            rows = await self._predicting.run(self.session.predictor.run_unchecked, values)
            return self._taken(self.session.record(values, rows))
        finally:
            self.lock.release()
            self.wake()

    def _taken(self, log: Log) -> Log:
        self._writer.mark(self)
        self._start_monitor()
        return log

    def _start_monitor(self) -> None:
        monitor = self.session.monitor
        if monitor and monitor.backlog and not self._monitor_task and not self.ending:
            self._monitor_task = asyncio.create_task(self._judge_windows(monitor))

    async def _judge_windows(self, monitor: Monitor) -> None:
        try:
            while monitor.backlog:
                reading = await self._monitoring.run(
                    read_window,
                    Window("value", monitor.progress.start, 0, monitor.next_window(), None),
                )
                self.session.observe(reading)
                metrics.WINDOWS.labels(reading.verdict).inc()
                self._writer.mark(self)
                self.wake()
        except Exception:
            logger.exception("the monitor failed", extra={"session": self.session.options.id})
            self.end(Refusal("internal", "the session's monitor failed; see the server's log"))
        finally:
            self._monitor_task = None

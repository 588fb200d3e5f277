"""A session that this process owns, and the one place that decides what may happen to it.

| State   | Rows    | `leave`  | `close`  | A commit fails          | Its last commit |
|---------|---------|----------|----------|-------------------------|-----------------|
| OPEN    | Taken   | LEAVING  | CLOSED   | CLOSED during a `post`  |                 |
| LEAVING | Refused | Stays    | CLOSED   | CLOSED during a `post`  | CLOSED          |
| CLOSED  | Refused | Stays    | Stays    | Stays                   |                 |

Rows that were answered wait for a store that is away. A posted frame must not, since its caller is
told that it was refused.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from enum import Enum, auto
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from sqlalchemy import Connection

from phasewatch.alarms.alarm import Alarm
from phasewatch.monitor.windows import Windows
from phasewatch.pool import Threads
from phasewatch.refusal import Refusal, deleted, reading_state_of, superseded
from phasewatch.sessions.deferred import Deferred
from phasewatch.sessions.reorder import GAP
from phasewatch.sessions.schedule import Changes, Schedule
from phasewatch.sessions.session import Admitted, Frame, Session, unseen
from phasewatch.sessions.windows import WindowPool
from phasewatch.signals.samples import Floats
from phasewatch.store import catalogue
from phasewatch.store.database import Database
from phasewatch.store.history import Recent, StoredSession
from phasewatch.store.log import Known, Rows
from phasewatch.store.saved import Snapshot
from phasewatch.store.schemas import Finding, SessionLimits

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

# Up to this many samples cost less on the event loop than a hop to a thread is worth.
INLINE_SAMPLES = 64
UNWATCHED_ROWS = 256  # beyond which the detectors would hold up a commit, and the loop with it
FRAME_SAMPLES = 100_000
MAX_BACKLOG = 4  # windows of each channel
MAX_UNSTORED = 100_000  # samples
ATTENDED_SECONDS = 5  # after a read, in which no row is deferred
PHASES = 200  # of a deferral, so that sessions take turns in small groups


class State(Enum):
    OPEN = auto()
    LEAVING = auto()
    """Waits for the commit that gives it up."""
    CLOSED = auto()


class Commits(Protocol):
    failure: Refusal | None

    def mark(self, live: "LiveSession") -> None: ...

    def defer(self, rows: Deferred) -> None: ...

    async def flush(self) -> None: ...


class Resources(NamedTuple):
    """What all live sessions of a process share."""

    database: Database
    commits: Commits
    predicting: Threads
    restoring: Threads
    """Apart, so that no frame queues behind the loading of a fleet."""
    windows: WindowPool
    limits: SessionLimits
    deferred: dict[str, Deferred]
    """By id, so that most rows of a fleet reach the journal without touching their session."""


class Producer:
    """The mailbox of the connection that feeds a session."""

    def __init__(self) -> None:
        self.findings: deque[Finding] = deque()
        self.dismissal: Refusal | None = None
        self.news = asyncio.Event()


class LiveSession:
    def __init__(self, key: int, session: Session, resources: Resources) -> None:
        self.key = key
        self.session = session
        self.state = State.OPEN
        self.ending: Refusal | None = None
        """Why it takes no more rows; set unless it is open."""
        self.successor: int | None = None
        self.producer: Producer | None = None
        self.used = time.monotonic()
        self._database, self._commits, self.predicting, _, self._windows, limits, fleet = resources
        self.schedule = Schedule(key, session, limits, time.time())
        self.writing = asyncio.Lock()
        """Held while a connector's batch is being put in order."""
        self.deferred: Deferred | None = None
        """Whoever else touches the session calls `catch_up` first."""
        self._catching_up: asyncio.TimerHandle | None = None
        self._fleet, self._attended = fleet, 0.0
        self._posting = False
        self._lent = False  # whether another thread is using the monitor
        self._borrowers = 0
        self._judging: asyncio.Task[None] | None = None
        self._moved = asyncio.Event()
        self._start_judging()

    @property
    def busy(self) -> bool:
        return self._lent or self._judging is not None or self.writing.locked()

    # Frames, from a socket or a post

    async def attach(self, name: str | None) -> Producer:
        """Take the place of any other producer. All that the session has is on disk by then."""
        self.dismiss_producer(superseded(self.session.options.id))
        async with self.paused():  # the last producer's frame may still be with the monitor
            self._name_producer(name)
        await self._commits.flush()
        self.refuse_unless_open()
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
            self._wake()

    async def take(self, frame: Frame, producer: Producer | None) -> tuple[int, Floats]:
        """Learn a frame once there is room, and return its first new row and the predictions."""
        session, arrived = self.session, time.time()
        now = arrived
        if self._must_wait(producer):
            await self.room(producer)
            now = time.time()
        try:
            rows = session.admit(frame, now)
        except Refusal as refusal:
            await self._refuse_unless_clock_went_back(frame, refusal)
            return await self.take(frame, producer)
        return session.count, await self.learn(rows, arrived)

    async def vet(self, frame: Frame) -> bool:
        """Whether a frame has new rows. Refuses one that `take` would for its place or times."""
        try:
            return bool(len(unseen(frame, self.session.count, self.session.last_time)[0]))
        except Refusal as refusal:
            await self._refuse_unless_clock_went_back(frame, refusal)
            return True

    async def post(self, frame: Frame) -> tuple[int, Floats]:
        """`take` a frame that is on disk when this returns, and never will be if it is refused."""
        session, commits = self.session, self._commits
        if commits.failure:
            await commits.flush()
        self.dismiss_producer(superseded(session.options.id))
        await self.room()
        while session.durable < session.count:  # these must not share the fate of a refused frame
            await commits.flush()
            await self.room()
        start, self._posting = session.count, True
        try:
            _, predictions = await self.take(frame, None)
            self._name_producer(None)
            with suppress(Refusal):  # a commit that fails closes the session, with its reason
                await commits.flush()
        except asyncio.CancelledError:
            raise _unknown(start, "the server is shutting down") from None
        finally:
            self._posting = False
        if session.durable >= start + len(predictions):
            return start, predictions
        assert self.ending
        unknown = self.ending.code == "outcome_unknown"
        raise _unknown(start, self.ending.message) if unknown else self.ending.again()

    async def _refuse_unless_clock_went_back(self, frame: Frame, refusal: Refusal) -> None:
        session = self.session
        if refusal.code == "out_of_order":
            with suppress(Refusal):
                values, times = unseen(frame, session.count, None)
                if times is not None:
                    known = await self.known(rows := Rows.of(times, values))
                    if session.frame_went_back(rows, known, time.time()):
                        return self.checkpoint()
        self.count_refused(len(frame.values), refusal)
        raise refusal

    # A connector's rows

    def defer(self, values: Floats, times: Floats, now: float, seconds: float) -> int:
        """Begin to defer ordinary rows, for up to `seconds`. Answers as `Deferred.add` does."""
        session, order = self.session, self.session.order
        worth = seconds > 2 * order.intake.pause > 0 and now > self._attended and not self.deferred
        if not (worth and order.is_orderly and self.schedule.is_journaled and self._is_free()):
            return 0
        line, within, columns = session.line(now), session.usual_range(), session.columns
        if not (within and line.step):
            return 0
        bounds = line.last, GAP * line.step, within, INLINE_SAMPLES // len(columns)
        deferred = Deferred(self.key, columns, session.tail.shape, *bounds)
        if mark := deferred.add(values, times, now):
            wait = (self.key % PHASES / PHASES * seconds - now) % seconds
            self._catching_up = asyncio.get_running_loop().call_later(wait, self.catch_up)
            self.deferred = self._fleet[session.options.id] = deferred
            self._commits.defer(deferred)
        return mark

    def catch_up(self) -> None:
        """Have the monitor take the deferred rows."""
        if deferred := self._end_deferring():
            session, now, arrivals = self.session, deferred.arrived, deferred.arrivals
            session.writes, self.used = session.writes + 1, time.monotonic()
            values, times = deferred.hand_over(partial(self.has_stored, session.writes))
            session.order.passed(deferred.last, len(times), now, arrivals)
            self._taken(session.take(Admitted(values, times, times.tobytes(), True)))
            self.schedule.note_pace(now, arrivals)

    def write_at_once(self, values: Floats, times: Floats, now: float) -> bool:
        """Take a few rows in the session's columns, if they are the next and nothing is due."""
        session = self.session
        self.catch_up()
        if values.size > INLINE_SAMPLES or not self._is_free():
            return False
        if not session.order.passes(times, session.line(now)):
            return False
        session.writes, self.used = session.writes + 1, time.monotonic()
        self._taken(session.take(session.admit_ordered(values, times, now)))
        return True

    def has_stored(self, write: int) -> bool:
        deleted = self.ending and self.ending.code == "not_found"
        return self.session.durable_writes >= write and not deleted

    async def add_channels(self, names: tuple[str, ...]) -> None:
        self.dismiss_producer(superseded(self.session.options.id))  # whose rows would no longer fit
        async with self.writing, self.paused():
            self.refuse_unless_open()
            self.session.add_channels(names)
        self.checkpoint()

    def count_refused(self, rows: int, refusal: Refusal) -> None:
        intake = self.session.order.intake
        intake.refused, intake.cause = intake.refused + rows, refusal.message
        self.checkpoint()

    async def known(self, rows: Rows) -> Known:
        """What the session has at the times of these rows, from memory if that can tell."""
        if known := self.session.known(rows):
            return known
        async with self.paused():
            unstored = self.session.unstored_rows()
            return await self.read(partial(StoredSession.known, rows=rows, unstored=unstored))

    def displace_producer(self) -> None:
        if self.producer or self.session.producer:
            self.dismiss_producer(superseded(self.session.options.id))
            self._name_producer(None)

    def _is_free(self) -> bool:
        """Whether a connector's rows have nothing to wait for, and nobody to displace."""
        hindered = self.ending or self._commits.failure or self.producer or self.session.producer
        return not (hindered or self.writing.locked() or self._must_wait(None))

    def _end_deferring(self) -> Deferred | None:
        if self._catching_up:
            self._catching_up.cancel()
            del self._fleet[self.session.options.id]
        deferred, self.deferred, self._catching_up = self.deferred, None, None
        return deferred

    def _name_producer(self, name: str | None) -> None:
        if self.session.producer != name:
            self.session.producer, self.session.producer_from = name, self.session.count
            self.checkpoint()

    # Sharing the monitor

    async def room(self, producer: Producer | None = None) -> None:
        while self._must_wait(producer):
            await self._moved.wait()

    async def learn(self, rows: Admitted, arrived: float) -> Floats:
        """Take rows that were admitted just now, when there was `room`."""
        session = self.session
        if rows.values.size > INLINE_SAMPLES:
            return await self._take_aside(rows, arrived)
        if session.count % UNWATCHED_ROWS < len(rows.values):
            session.note(session.monitor.alarms())
        return self._taken(session.take(rows))

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Keep rows and commits away from the monitor."""
        self._borrowers += 1
        try:
            while self._lent:
                await self._moved.wait()
        finally:
            self._borrowers -= 1
            self._wake()
        self._lend()
        try:
            yield
        finally:
            self._lent = False
            self._wake()

    async def aside(self, work: Callable[[], Result]) -> Result:
        """Use the monitor on another thread, between two frames."""

        async def run() -> Result:
            async with self.paused():
                return await self.predicting.run(work)

        return await asyncio.shield(run())

    async def read(self, work: Callable[[StoredSession], Result]) -> Result:
        """Read the store, and the rows that have yet to reach it. The session must be `paused`."""
        options, recent = self.session.options, self.recent(durable=False)
        id = options.id

        def read(connection: Connection) -> Result:
            if (row := catalogue.find(connection, id)).key != self.key:
                raise deleted(id)
            with reading_state_of(id):
                stored = StoredSession(connection, row, recent)
                stored.read_as(options)
                return work(stored)

        return await self._database.read(read)

    def recent(self, rows: int = 2**53, durable: bool = True) -> Recent:
        """The last rows of the tail, which saves searching the journal."""
        session = self.session
        stop = session.durable if durable else session.count
        log = session.tail.log(stop - rows).between(0, stop)
        arrived = self.deferred.arrived if self.deferred else session.pace.arrived
        summary = arrived, session.report, session.options, session.order.intake
        return Recent(self.key, log, *summary)

    async def review(self) -> None:
        """Have the next commit store a report of the rows so far, and those that wait."""
        session, self._attended = self.session, time.time() + ATTENDED_SECONDS
        self.catch_up()
        if session.reported != session.count:
            await self.aside(session.review)
        if self.schedule.stale:
            self.checkpoint()

    async def judged(self, count: int) -> None:
        """Wait until every window that ends within `count` rows has been judged."""
        while self.session.settled < count and not self.ending:
            await self._moved.wait()

    # Commits, and the end

    def mark(self) -> None:
        """Have the next commit look at it."""
        self._commits.mark(self)

    def checkpoint(self) -> None:
        """Have the next commit store all that has changed."""
        self.schedule.wanted = True
        self._commits.mark(self)

    def changes(self, now: float, thrifty: bool) -> Changes:
        """What a commit is to store. A `thrifty` one takes only what it must."""
        self.catch_up()
        # A write that the last commit held but did not count would be made again elsewhere.
        leaves = self.state is State.LEAVING and not self._lent and not self.writing.locked()
        changes = self.schedule.changes(now, not self._lent, leaves, thrifty)
        if changes.checkpoint:
            changes.checkpoint.successor = self.successor
        return changes

    def committed(self, changes: Changes, findings: list[Finding], now: float) -> None:
        self.schedule.confirm(changes, now)
        self.tell(findings)
        if changes.checkpoint and changes.checkpoint.leaves:
            self.state = State.CLOSED

    def commit_failed(self, refusal: Refusal) -> None:
        self.schedule.wanted = True
        if self._posting:
            self.ending = None
            self.close(refusal)
        self._wake()

    def tell(self, findings: list[Finding]) -> None:
        """Pass on what has been stored."""
        if self.producer and (findings or self.session.stored == self.session.count):
            self.producer.findings.extend(findings)
            self.producer.news.set()
        self._wake()

    def leave(self, reason: Refusal, successor: int | None = None) -> None:
        """Take no more rows, and give the session up once those that were taken are stored."""
        if self.state is State.OPEN:
            self.catch_up()
            self.successor = successor
            self._end(State.LEAVING, reason)
            self._commits.mark(self)

    def close(self, reason: Refusal) -> None:
        """Store nothing more: it was deleted or cannot be saved, or this process was fenced."""
        if deferred := self._end_deferring():
            deferred.abandon()
        self._end(State.CLOSED, reason)

    def refuse_unless_open(self) -> None:
        if self.ending:
            raise self.ending.again()

    def _end(self, state: State, reason: Refusal) -> None:
        self.state, self.ending = state, self.ending or reason
        self.dismiss_producer(reason)
        if self._judging:
            self._judging.cancel()
            self._judging = None
        self._wake()

    def _must_wait(self, producer: Producer | None) -> bool:
        """Whether the monitor or the store is too far behind. Refuses if waiting will not help."""
        if refusal := (producer and producer.dismissal) or self.ending or self._commits.failure:
            raise refusal.again()
        session = self.session
        unstored = (session.count - session.durable) * session.tail.shape.channels
        behind = (
            self._judging and (windows := session.monitor.windows) and windows.backlog > MAX_BACKLOG
        )
        return bool(self._lent or self._borrowers or unstored > MAX_UNSTORED or behind)

    def _wake(self) -> None:
        """Have every waiting caller look again."""
        self._moved.set()
        self._moved.clear()

    def _lend(self) -> None:
        self.catch_up()
        self.session.note(self.session.monitor.alarms())  # for a commit that comes meanwhile
        self._lent = True

    def _take_aside(self, rows: Admitted, arrived: float) -> "asyncio.Future[Floats]":
        session, schedule, now = self.session, self.schedule, time.time()

        def learn() -> tuple[Floats, list[Alarm], Snapshot | None]:
            predictions = session.monitor.learn(rows.values, rows.times)
            # A commit would seldom find the monitor of so busy a session free to do these.
            if schedule.review_due(now):
                session.review()
            due = schedule.snapshot_due(now)
            return predictions, session.monitor.alarms(), session.snapshot() if due else None

        async def run() -> Floats:
            try:
                predictions, alarms, snapshot = await self.predicting.run(learn)
                session.record(rows, predictions)
                session.note(alarms)
                schedule.waited += time.time() - arrived
                if snapshot:
                    session.keep(snapshot)
                return self._taken(predictions)
            finally:
                self._lent = False
                self._wake()

        self._lend()
        # The thread cannot be stopped, so its result must be recorded even if the caller leaves.
        return asyncio.shield(run())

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
                self.session.observe(cut, await self._windows.judge(self.session.options.id, cut))
                self._commits.mark(self)
                self._wake()
            self._judging = None
        except Exception:
            logger.exception("the monitor failed", extra={"session": self.session.options.id})
            self._judging = None
            self.leave(Refusal("internal", "the session's monitor failed; see the server's log"))


def _unknown(start: int, why: str) -> Refusal:
    advice = f'send the frame again with "index": {start}, which cannot double it'
    return Refusal("outcome_unknown", f"{why}, and the samples may or may not be stored; {advice}")

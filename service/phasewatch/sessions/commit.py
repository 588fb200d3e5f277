"""Commits the changes of all live sessions together."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence

from sqlalchemy.exc import IntegrityError

from phasewatch import metrics
from phasewatch.alarms.drift import Drift
from phasewatch.pool import TimeSlice
from phasewatch.refusal import Refusal, deleted
from phasewatch.sessions.cluster import Peers
from phasewatch.sessions.deferred import Deferred
from phasewatch.sessions.live import LiveSession, State
from phasewatch.sessions.schedule import Changes
from phasewatch.store import claims, commits, replicas
from phasewatch.store.commits import Commit
from phasewatch.store.database import Database
from phasewatch.store.log import Rows
from phasewatch.store.schemas import Finding, SessionLimits, StoredAlarm

logger = logging.getLogger(__name__)

COMMIT_SECONDS = 0.1
# A commit writes a few pages however little it holds, so a crowd of slow sensors waits longer.
SECONDS_A_SESSION, LONGEST_WAIT = 0.005, 1.0
# Work that can wait is left to later commits beyond these, so that none takes long.
MOST_CHECKPOINTS, MOST_SNAPSHOTS = 200, 8


def announce(id: str, findings: list[Finding]) -> None:
    """Tell the operator's log and metrics of what was stored."""
    for found in findings:
        if isinstance(found, Drift):
            metrics.EVENTS.labels(found.kind).inc()
            logger.info("drift", extra={"session": id, "kind": found.kind, "index": found.index})
        elif isinstance(found, StoredAlarm):
            context = {"session": id, "alarm": found.id, "kind": found.kind, "state": found.state}
            logger.info("alarm", extra=context)


class Writer:
    def __init__(self, database: Database, peers: Peers, limits: SessionLimits) -> None:
        self.failure: Refusal | None = None
        """Set from a failed commit until one succeeds."""
        self._database, self._peers, self._limits = database, peers, limits
        self._changed: set[LiveSession] = set()
        self._deferred: set[Deferred] = set()
        self._committed = 0.0
        self._lock = asyncio.Lock()
        self._waiting: asyncio.Task[None] | None = None
        """The next commit, until it has the lock and collects the changes."""

    def mark(self, live: LiveSession) -> None:
        self._changed.add(live)

    def defer(self, rows: Deferred) -> None:
        self._deferred.add(rows)

    async def tick(self) -> None:
        """The commit that nobody waits for, every `COMMIT_SECONDS`."""
        changed = len(self._changed) + len(self._deferred)
        wait = min(changed * SECONDS_A_SESSION, LONGEST_WAIT) - COMMIT_SECONDS / 2
        if (changed or self.failure) and time.monotonic() - self._committed > wait:
            await self.flush()

    async def flush(self) -> None:
        """Commit every change made so far. Callers that arrive together share one commit."""
        self._waiting = self._waiting or asyncio.create_task(self._flush())
        await asyncio.shield(self._waiting)

    async def park(self, offers: Mapping[str, tuple[Sequence[str], Rows]]) -> dict[str, Deferred]:
        """Commit rows for those of these gated sessions that are slow to load.

        Returns where each of those can put its next rows.
        """
        me = await self._peers.enrolled()
        async with self._lock:  # so that the journal is written in the order of its positions
            position = self._peers.journal_position(len(offers))
            parked = await self._database.write(claims.park, me, position, offers, self._limits)
        if self._peers.me != me:
            return {}
        return {id: Deferred(*place) for id, place in parked.items()}

    async def _flush(self) -> None:
        async with self._lock:
            self._waiting = None
            batch, self._changed = list(self._changed), set()
            try:
                if batch or self._deferred:
                    self._committed = time.monotonic()
                    await self._commit(batch)
                if self.failure:
                    await self._database.write(replicas.probe)
                    self._recover()
            except Refusal as refusal:
                self._fail(batch, refusal)
                raise

    def _recover(self) -> None:
        if self.failure:
            logger.info("the store recovered")
        self.failure = None

    def _fail(self, batch: list[LiveSession], refusal: Refusal) -> None:
        if not self.failure:
            logger.error("the store failed", extra={"cause": refusal.message})
        self.failure = Refusal("store_unavailable", refusal.message)
        for live in self._changed.difference(batch):
            live.commit_failed(self.failure)
        for live in batch:
            live.commit_failed(refusal.again())
        self._changed.update(batch)

    async def _commit(self, batch: list[LiveSession]) -> None:
        """Commit together or, if one session's fault prevents that, in halves and without it."""
        try:
            await self._append(batch)
        except Refusal:
            raise
        except Exception as error:
            if not batch:
                raise
            if len(batch) == 1:
                batch[0].close(_unsaveable(batch[0].session.options.id, error))
                return
            for live in batch:
                live.schedule.wanted = True
            await self._commit(batch[::2])
            await self._commit(batch[1::2])

    async def _append(self, batch: list[LiveSession]) -> None:
        if (owner := self._peers.me) is None:  # it was fenced, which ended these sessions
            return self._deferred.clear()
        changes = await self._collect(batch)
        entries = [entry for each in changes.values() for entry in each.entries]
        checkpoints = [each.checkpoint for each in changes.values() if each.checkpoint]
        # Only now, so that none holds rows from before its session's changes.
        deferred = {each: entry for each in self._deferred if (entry := each.entry())}
        self._deferred = set()
        entries += deferred.values()
        outcome = commits.Outcome({}, set())
        if entries or checkpoints:
            commit = Commit(owner, self._peers.journal_position(len(entries)), entries, checkpoints)
            try:
                with metrics.COMMITS.time():
                    written = await self._database.write(commits.append, commit, self._limits)
            except BaseException:
                self._deferred.update(deferred)
                raise
            if written is None:
                return self._peers.fenced(owner)
            outcome = written
            self._recover()
        for each, entry in deferred.items():
            if each.key not in outcome.gone:
                each.confirm(entry)
        now, samples = time.time(), 0
        for live, change in changes.items():
            session = live.session
            if live.key in outcome.gone:
                live.close(deleted(session.options.id))
            if live.state is State.CLOSED:
                continue
            samples += (change.durable - session.durable) * session.tail.shape.channels
            if findings := outcome.findings.get(live.key, []):
                announce(session.options.id, findings)
            live.committed(change, findings, now)
        metrics.SAMPLES.inc(samples)

    async def _collect(self, batch: list[LiveSession]) -> dict[LiveSession, Changes]:
        changes, time_slice, now = {}, TimeSlice(), time.time()
        checkpoints = snapshots = 0
        for live in batch:
            if live.state is State.CLOSED:
                continue
            thrifty = checkpoints >= MOST_CHECKPOINTS or snapshots >= MOST_SNAPSHOTS
            try:
                changes[live] = change = live.changes(now, thrifty)
            except Exception as error:
                live.close(_unsaveable(live.session.options.id, error))
                continue
            if change.checkpoint:
                checkpoints += 1
                snapshots += change.checkpoint.snapshot is not None
            if time_slice.over():
                await time_slice.pause()
        return changes


def _unsaveable(id: str, error: Exception) -> Refusal:
    logger.error("a session cannot be saved", exc_info=error, extra={"session": id})
    if isinstance(error, IntegrityError):
        return Refusal("session_damaged", f"the rows of session '{id}' are damaged")
    return Refusal("internal", f"session '{id}' cannot be saved; see the server's log")

"""When a session's rows need more than an entry in the journal. It has no I/O and reads no clock.

A checkpoint costs several pages of disk and a snapshot some sixty a channel, so both are rare.
"""

import math
from copy import copy
from typing import NamedTuple

from phasewatch.sessions.session import Session
from phasewatch.store.log import Rows
from phasewatch.store.saved import AHEAD, SHORT_REPLAY, Checkpoint, Entry
from phasewatch.store.schemas import SessionLimits

# The tail becomes a segment at these rows or bytes. A slower one does at its turn, if it has a few
# rows or this age, which bounds the journal.
FOLD_ROWS, FOLD_BYTES = 512, 2**20
TURN_SECONDS, FEW_ROWS, FOLD_SECONDS = 256, 32, 500
# A snapshot is due after these rows, which bounds the time to load a session,
SNAPSHOT_ROWS = 24_000
# unless the last is younger than this, when a fast signal may run on to the larger number.
SNAPSHOT_SECONDS = 10
MOST_SNAPSHOT_ROWS = 250_000
LONG_REPLAY = 5_000  # rows, after which a restored session is given a snapshot at once
REVIEW_SECONDS = 2
NEIGHBOURS = 32  # sessions that share pages of the store, and so have their turn together
_GOLDEN = 0.618034  # whose multiples lie evenly apart, however many they are


class Changes(NamedTuple):
    """What one commit holds of a session, and the marks that it will have reached."""

    entries: list[Entry]
    checkpoint: Checkpoint | None
    durable: int
    stored: int
    writes: int
    cuts: int


class Schedule:
    def __init__(self, key: int, session: Session, limits: SessionLimits, now: float) -> None:
        self.wanted = session.has_news
        """Whether the next commit must hold a checkpoint."""
        self.rested = True
        """Whether the store has been told that the journal holds nothing of this session."""
        self.waited = 0.0
        """Seconds that frames have waited for the server since the last commit."""
        self.wants_snapshot = session.count - session.snapshot_at > LONG_REPLAY
        self._key, self._session, self._limits = key, session, limits
        self._resting = False  # whether a commit is on its way that will leave it `rested`
        self._turn = self._turn_at(now)
        # Up to a third less, so that sessions that start together do not all fall due together.
        self._snapshot_rows = SNAPSHOT_ROWS - key * 7919 % (SNAPSHOT_ROWS // 3)
        self._folded = self._snapshotted = now
        self._reviewed = 0.0
        self._paced = session.count
        self._patience: float | None = None
        self._timed_from = session.timestamps.timed_from
        self._cuts = 0
        self._report, self._intake = "", copy(session.order.intake)
        self._had_ahead = session.order.ahead is not None
        if limits.retention:  # which has to keep the rows after a snapshot, however old
            self._snapshotted = min(now, session.pace.arrived)

    @property
    def stale(self) -> bool:
        """Whether a reader of the store would miss something that is not in the journal."""
        session, order = self._session, self._session.order
        waiting = self._had_ahead or order.ahead is not None
        return self._report is not session.report or waiting or order.intake != self._intake

    @property
    def is_journaled(self) -> bool:
        """Whether an entry that goes into the journal from now on would be found there."""
        return not (self.rested or self._resting)

    def note_pace(self, now: float, arrivals: int = 1) -> None:
        """The rows since the last call came in so many parts, the last of them `now`."""
        session = self._session
        if rows := session.count - self._paced:
            pace, last = session.pace, session.timestamps.own_time
            closed = (
                session.monitor.predictor.clock.closed_between(pace.reached, last) if last else 0
            )
            pace.arrive(now, rows, last, self.waited, arrivals, closed)
            self._paced, self.waited = session.count, 0.0

    def snapshot_due(self, now: float) -> bool:
        """Whoever is told so takes the snapshot."""
        rows = self._session.monitor.count - self._session.snapshot_at
        due = self.wants_snapshot or rows >= min(MOST_SNAPSHOT_ROWS, self._limits.history)
        # Retention has to keep the rows after the snapshot.
        due |= rows > 0 and now - self._snapshotted > (self._limits.retention or math.inf) / 2
        if due or (rows >= self._snapshot_rows and now - self._snapshotted >= SNAPSHOT_SECONDS):
            self.wants_snapshot, self._snapshotted = False, now
            return True
        return False

    def review_due(self, now: float) -> bool:
        """Whoever is told so brings the report up to date."""
        if due := now - self._reviewed >= REVIEW_SECONDS:
            self._reviewed = now
        return due

    def rest_due(self, now: float) -> bool:
        """Whether rows have paused, or the tail or the snapshot has waited long enough."""
        if self.rested:
            unsaved = self._session.count > self._session.snapshot_at
            return unsaved and now - self._snapshotted > (self._limits.retention or math.inf) / 2
        pace, least = self._session.pace, self._limits.silence
        pause = now - pace.arrived
        paused = pause > least / 2 and pause > pace.expected(least) / 2
        return paused or now - self._folded > 2 * FOLD_SECONDS

    def changes(self, now: float, free: bool, leaves: bool, thrifty: bool) -> Changes:
        """`free` is whether the monitor may be used; a `thrifty` commit takes only what it must."""
        session = self._session
        count, tail = session.count, session.tail
        self.note_pace(now)
        session.settle_clock(now)
        if free:
            if alarms := session.monitor.alarms():
                session.note(alarms)
            replay = count - session.snapshot_at
            if leaves:
                due = replay > (0 if self._limits.retention else SHORT_REPLAY)
            else:
                due = not thrifty and self.snapshot_due(now)
            if due:
                session.keep(session.snapshot())
        fresh = count - session.durable
        ahead, order = None, session.order
        if order.unjournaled:
            # Those that have been watched since are in the tail.
            rows, order.unjournaled = Rows.joined(order.unjournaled), []
            if order.ahead is not None:
                ahead = rows.only(rows.times >= order.ahead.times[0])
        stirred = bool(fresh or ahead)
        rests = leaves or (not stirred and not thrifty and self.rest_due(now))
        held = count - tail.start
        ripe = held >= FOLD_ROWS or len(tail.predictions) >= FOLD_BYTES
        if not thrifty and (turn := self._turn_at(now)) != self._turn:
            self._turn = turn
            ripe |= not self.rested and (held >= FEW_ROWS or now - self._folded > FOLD_SECONDS)
        folds = rests or session.cuts > self._cuts or (ripe and not thrifty)
        # An open alarm's length is read off the rows that are in segments.
        folds |= self.wanted and free and not thrifty and bool(session.monitor.open)
        entries, checkpoint = [], None
        if fresh and not folds:
            data = tail.packed(session.durable)
            entries.append(Entry(self._key, session.durable, fresh, tail.shape, data))
        # The store must know that a source is live, in case this process dies.
        proved = self._patience is None and not thrifty and fresh and self._silent_after()
        timed = session.timestamps.timed_from != self._timed_from
        if folds or self.wanted or session.has_news or (stirred and self.rested) or proved or timed:
            if free and (self.wanted or rests or not session.report or self.review_due(now)):
                session.review()
            checkpoint = session.checkpoint(self._key)
            checkpoint.folds, checkpoint.leaves = folds, leaves
            checkpoint.rests = self._resting = rests or (self.rested and not stirred)
            if patience := self._silent_after():
                checkpoint.patience = patience
                checkpoint.closed = session.monitor.predictor.clock.closed_within(patience)
            self.wanted = False
        # Even beside a checkpoint, whose values the journal's earlier entries would overwrite.
        if ahead and not folds:
            entries.append(Entry(self._key, AHEAD, len(ahead.times), tail.shape, ahead.pack()))
        return Changes(entries, checkpoint, count, session.settled, session.writes, session.cuts)

    def confirm(self, changes: Changes, now: float) -> None:
        session = self._session
        _, checkpoint, session.durable, session.stored, session.durable_writes, self._cuts = changes
        if checkpoint:
            session.confirm(checkpoint)
            if checkpoint.folds or self.rested:
                self._folded = now
            self.rested, self._patience = checkpoint.rests, checkpoint.patience
            self._report, self._timed_from = checkpoint.report, checkpoint.timed_from
            self._intake, self._had_ahead = checkpoint.intake, bool(checkpoint.ahead)

    def _turn_at(self, now: float) -> int:
        return int(now / TURN_SECONDS + self._key // NEIGHBOURS * _GOLDEN)

    def _silent_after(self) -> float | None:
        options = self._session.options
        watched = options.monitor and not options.expires
        return self._session.pace.patience(self._limits.silence) if watched else None

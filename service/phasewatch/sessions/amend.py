"""Changing what a session's monitor is or knows, without disturbing its producer."""

import asyncio
from collections.abc import Callable
from functools import partial

import numpy as np

from phasewatch.monitor.monitor import Monitor
from phasewatch.refusal import Refusal, invalid, superseded
from phasewatch.sessions.cache import SessionCache, size_of
from phasewatch.sessions.commit import Writer
from phasewatch.sessions.live import LiveSession
from phasewatch.store.claims import Claim, Elsewhere
from phasewatch.store.history import StoredSession
from phasewatch.store.log import Log, Rows, Span
from phasewatch.store.saved import RELEARNT_ROWS, Snapshot, past_of
from phasewatch.store.schemas import Amendment, SessionOptions

# A new model learns from this many samples of the log, while the session's rows wait.
LEARNT_SAMPLES = 100_000


class Amender:
    def __init__(self, cache: SessionCache, writer: Writer) -> None:
        self._cache, self._writer = cache, writer

    async def amend(self, id: str, wish: Amendment) -> Elsewhere | None:
        """Returns the process that holds the session, if that is another."""
        async with self._cache.gate(id):
            live = await self._cache.claim_one(Claim(id=id))
            if isinstance(live, Elsewhere):
                return live
            try:
                options = wish.applied_to(live.session.options)
            except ValueError as error:
                raise invalid(error) from None
            if options == live.session.options:
                return None
            await self.change(live, options)
        try:
            await self._writer.flush()
        except Refusal as refusal:
            message = "the change is made, and will be stored unless the server stops first"
            raise Refusal("outcome_unknown", f"{refusal}; {message}") from None
        return None

    async def change(self, live: LiveSession, options: SessionOptions) -> None:
        """Give a session other options. The caller holds its gate."""
        await self._cache.make_room(options.id, size_of(options))
        session = live.session

        def changed(stored: StoredSession) -> Callable[[], Monitor]:
            start = min(_first_needed(live), _first_taught(stored, options, session.options))
            past = past_of(stored.log(start, session.count), session.timestamps.timed_from)
            return partial(session.monitor.changed, options, past)

        await asyncio.shield(self._replace(live, options, changed))

    async def learn_backfill(self, live: LiveSession) -> None:
        """Have the monitor learn from the late rows that lead up to its log."""
        session, options = live.session, live.session.options

        def primed(stored: StoredSession) -> Callable[[], Monitor]:
            log = stored.log(_first_needed(live), session.count)
            older = _leading(stored, log, _learnt_rows(options) - len(log))
            past = past_of(log, session.timestamps.timed_from)
            return partial(session.monitor.primed, older.values, older.times, past)

        async with self._cache.gate(options.id):
            session.order.intake.unlearnt = 0
            live.checkpoint()
            if session.options is options and session.count < _learnt_rows(options):
                await asyncio.shield(self._replace(live, options, primed))

    async def _replace(
        self,
        live: LiveSession,
        options: SessionOptions,
        prepare: Callable[[StoredSession], Callable[[], Monitor]],
    ) -> None:
        def learn(build: Callable[[], Monitor]) -> tuple[Monitor, Snapshot]:
            monitor = build()
            return monitor, Snapshot(monitor.count, monitor.snapshot())

        async with live.paused():
            await live.judged(live.session.count)
            await self._writer.flush()
            build = await live.read(prepare)
            try:
                monitor, snapshot = await live.predicting.run(learn, build)
            except ValueError as error:
                raise invalid(error) from None
            live.refuse_unless_open()
            if options.columns != live.session.options.columns:
                live.dismiss_producer(superseded(options.id))  # whose rows would no longer fit
            live.session.replace(options, monitor, snapshot)
            live.checkpoint()


def _learnt_rows(options: SessionOptions) -> int:
    return max(RELEARNT_ROWS, LEARNT_SAMPLES // len(options.watched))


def _first_needed(live: LiveSession) -> int:
    session, windows = live.session, live.session.monitor.windows
    start = session.count - _learnt_rows(session.options)
    return min(start, windows.needed_from) if windows else start


def _first_taught(stored: StoredSession, options: SessionOptions, before: SessionOptions) -> int:
    """The first row of a new reference."""
    reference = options.monitor and options.monitor.reference
    if not reference or (before.monitor and before.monitor.reference == reference):
        return stored.count
    if not isinstance(reference, tuple):
        return 0
    if isinstance(start := reference[0], int):
        return start
    # A time with no zone is read in the monitor's, which is within a day of this.
    return stored.indices(Span(since=start.timestamp() - 86_400))[0]


def _leading(stored: StoredSession, log: Log, most: int) -> Rows:
    """The last `most` of the late rows that come before a log."""
    found = Rows.of(log.times[:0], log.values[:0])
    span = Span(stop=log.start + 1, until=np.nanmin(log.times, initial=np.inf))
    for rows in (stored.block(block, span) for block in stored.blocks(span)):
        found = Rows.joined([found, Rows.of(rows.times, rows.values)]).merged()
        found = found.only(slice(max(0, len(found.times) - most), None))
    return Rows._make(map(np.ascontiguousarray, found))

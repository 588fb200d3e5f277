"""Changing the model or the monitor of a session, without disturbing its producer."""

import asyncio
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from phasewatch.monitor.monitor import Monitor
from phasewatch.refusal import Refusal, cause, reading_state_of
from phasewatch.sessions.cache import SessionCache, size_of
from phasewatch.sessions.cluster import Gone, Peers
from phasewatch.sessions.commit import Writer
from phasewatch.sessions.live import LiveSession
from phasewatch.store import catalogue
from phasewatch.store.database import Database
from phasewatch.store.history import StoredSession
from phasewatch.store.log import Log
from phasewatch.store.options import Amendment, SessionOptions
from phasewatch.store.ownership import Claim
from phasewatch.store.saved import RELEARNT_ROWS, Snapshot, past_of

# A new model learns from this many samples of the log, while the session's rows wait.
LEARNT_SAMPLES = 100_000


async def amend(
    cache: SessionCache, writer: Writer, database: Database, peers: Peers, id: str, wish: Amendment
) -> None:
    while (owner := await _amend_here(cache, writer, database, id, wish)) is not None:
        with suppress(Gone):
            if await peers.ask(owner, "amend", [id, wish.to_json()]):
                return


async def amend_forwarded(
    cache: SessionCache, writer: Writer, database: Database, _: int, body: Any
) -> bool:
    id, wish = body
    return await _amend_here(cache, writer, database, id, Amendment(**wish)) is None


async def _amend_here(
    cache: SessionCache, writer: Writer, database: Database, id: str, wish: Amendment
) -> int | None:
    """Returns the process that holds the session, if that is another."""
    async with cache.gate(id):
        (live,) = await cache.claim([Claim(id=id)])
        if isinstance(live, Refusal):
            raise live
        if isinstance(live, int):
            return live
        try:
            options = wish.applied_to(live.session.options)
        except ValueError as error:
            raise Refusal("invalid", cause(error)) from None
        if options == live.session.options:
            return None
        await cache.make_room(id, size_of(options))
        await asyncio.shield(_replace(live, writer, database, options))
    try:
        await writer.flush()
    except Refusal as refusal:
        message = f"{refusal}; the change is made, and will be stored unless the server stops first"
        raise Refusal("outcome_unknown", message) from None
    return None


async def _replace(
    live: LiveSession, writer: Writer, database: Database, options: SessionOptions
) -> None:
    session = live.session

    def recent(connection: Connection) -> Log:
        stored = StoredSession(connection, catalogue.find(connection, options.id))
        rows = max(RELEARNT_ROWS, LEARNT_SAMPLES // len(options.watched))
        windows = session.monitor.windows
        start = min(session.count - rows, windows.needed_from if windows else session.count)
        with reading_state_of(options.id):
            return stored.log(start, session.count)

    def learn(log: Log) -> tuple[Monitor, Snapshot]:
        monitor = session.monitor.changed(options, past_of(log, session.dating.timed_from))
        return monitor, Snapshot(monitor.count, monitor.snapshot())

    async with live.paused():
        await live.judged(session.count)
        await writer.flush()
        log = await database.read(recent)
        if live.ending:
            raise live.ending.again()
        session.replace(options, *await live.predicting.run(learn, log))
        live.checkpoint()

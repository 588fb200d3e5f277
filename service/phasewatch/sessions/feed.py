"""Feeds a live session with a connector's rows, which may come in any order."""

import time
from collections.abc import Sequence
from contextlib import suppress

from phasewatch.refusal import Refusal
from phasewatch.sessions import reorder
from phasewatch.sessions.live import FRAME_SAMPLES, LiveSession
from phasewatch.signals.samples import Floats
from phasewatch.store.log import Rows, arranged


async def write(
    live: LiveSession, channels: Sequence[str], values: Floats, times: Floats | None
) -> None:
    """The rows are on disk once the session `has_stored` its `writes`."""
    session = live.session
    async with live.writing:
        live.catch_up()
        await live.room()
        now, columns = time.time(), session.columns
        values, own = arranged(values, channels, columns), times is not None
        if times is None and session.needs_times:
            times = session.order.dates(len(values), session.line(now))
        if times is None or (own and session.order.passes(times, session.line(now))):
            await _write_in_order(live, values, times, now)
        else:
            for rows, latest in reorder.pieces(times, values, session.line(now)):
                await _reorder(live, rows, columns, latest if own else None)
        session.writes += 1
        live.mark()


async def stop_waiting(live: LiveSession, everything: bool = False) -> None:
    """Watch the rows that are ready, and those that wait for others if their time is up."""
    session = live.session
    live.catch_up()
    if session.order.holds:
        async with live.writing:
            await live.room()
            if everything or session.overdue(time.time()):
                session.order.expire(session.line(time.time()), everything)
            await _watch_ready(live)


async def _write_in_order(
    live: LiveSession, values: Floats, times: Floats | None, now: float
) -> None:
    step = FRAME_SAMPLES // values.shape[1]
    live.displace_producer()
    for start in range(0, len(values), step):
        await live.room()
        part = slice(start, start + step)
        own = None if times is None else times[part]
        await live.learn(live.session.admit_ordered(values[part], own, now), now)


async def _reorder(
    live: LiveSession, rows: Rows, columns: Sequence[str], latest: float | None
) -> None:
    session, order = live.session, live.session.order
    older = rows.times <= (last := session.line(0).last)
    parts = [rows.only(older), rows.only(~older)] if older[0] else [rows]
    for part in parts[:: -1 if latest is not None and latest <= last else 1]:
        if not len(part.times):
            continue
        await live.room()
        line = session.line(time.time())
        part = part._replace(values=arranged(part.values, columns, session.columns))
        if part.times[0] <= line.last:
            order.add_older(part, await live.known(part), line)
        else:
            if order.needs_lookup(part, line):
                part = order.without_repeats(part, await live.known(part))
            if len(part.times):
                order.add_newer(part, None if latest is None else max(latest, part.times[0]), line)
        with suppress(Refusal):  # the rows are taken: what is not watched now is stored to wait
            await _watch_ready(live)


async def _watch_ready(live: LiveSession) -> None:
    session = live.session
    if session.order.holds:
        live.displace_producer()
    while (rows := session.admit_ready(FRAME_SAMPLES, now := time.time())) is not None:
        await live.learn(rows, now)
        await live.room()
    live.mark()

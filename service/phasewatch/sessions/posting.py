"""One frame over REST, which is either stored or leaves no trace."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from phasewatch.refusal import Refusal, superseded
from phasewatch.sessions.cache import SessionCache
from phasewatch.sessions.commit import Writer
from phasewatch.sessions.live import LiveSession
from phasewatch.sessions.session import Frame, unseen
from phasewatch.signals.samples import Floats
from phasewatch.store.history import StoredSession
from phasewatch.store.options import SessionOptions
from phasewatch.store.ownership import Claim, Turn

Parser = Callable[[SessionOptions], Frame]
Reader = Callable[[Callable[[StoredSession], Any]], Awaitable[Any]]


class Posted(NamedTuple):
    start: int
    predictions: Floats
    stored: int
    options: SessionOptions


async def post(cache: SessionCache, writer: Writer, id: str, parse: Parser, read: Reader) -> Posted:
    """A frame that is refused, or has no new row, leaves the session with its producer."""
    try:
        async with cache.gate(id):
            (live,) = await cache.claim([claim := Claim(id=id)])
            if isinstance(live, Refusal):
                raise live
            if isinstance(live, int):
                if unmoved := await read(lambda stored: _vet(stored, parse)):
                    return Posted(*unmoved)
                live = await cache.own(claim)
            session = live.session
            frame = parse(session.options)
            if not len(unseen(frame, session.count, session.dating.last)[0]):
                await writer.flush()
                return _nothing(session.options, session.durable, session.stored)
            start, predictions = await _take_and_store(live, writer, frame)
    except asyncio.CancelledError:  # by uvicorn, which would answer with a bare 500
        raise Refusal("stopping", "the server is shutting down; send this again") from None
    if session.stored < (stop := start + len(predictions)):
        with suppress(Refusal, asyncio.CancelledError):  # the rows are safe, and `stored` is true
            await live.judged(stop)
            await writer.flush()
    return Posted(start, predictions, session.stored, session.options)


def _vet(stored: StoredSession, parse: Parser) -> Posted | None:
    """The answer to a frame that need not take the session from another process."""
    values, _ = unseen(parse(stored.options), stored.count, stored.last_time)
    return None if len(values) else _nothing(stored.options, stored.count, stored.settled)


def _nothing(options: SessionOptions, count: int, stored: int) -> Posted:
    return Posted(count, np.empty((0, len(options.watched), 4)), stored, options)


async def _take_and_store(live: LiveSession, writer: Writer, frame: Frame) -> tuple[int, Floats]:
    session = live.session
    if writer.failure:
        await writer.flush()
    live.dismiss_producer(superseded(session.options.id))
    await live.room(None)
    while session.durable < session.count:  # these must not share the fate of a refused frame
        await writer.flush()
        await live.room(None)
    start = session.count
    live.turn(Turn.POSTED)
    try:
        _, predictions = await live.take(frame, None)
        live.name_producer(None)
        with suppress(Refusal):  # a commit that fails ends the tenure, with its reason
            await writer.flush()
    except asyncio.CancelledError:
        raise _unknown(start, "the server is shutting down") from None
    finally:
        live.turn(Turn.ANSWERED)
    if session.durable >= start + len(predictions):
        return start, predictions
    assert live.ending
    unknown = live.ending.code == "outcome_unknown"
    raise _unknown(start, live.ending.message) if unknown else live.ending.again()


def _unknown(start: int, why: str) -> Refusal:
    advice = f'send the frame again with "index": {start}, which cannot double it'
    return Refusal("outcome_unknown", f"{why}, and the samples may or may not be stored; {advice}")

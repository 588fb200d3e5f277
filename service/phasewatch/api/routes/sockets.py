"""The two sockets: a producer's, which takes frames of rows, and a viewer's, which only follows."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, TypeVar, get_args, get_origin

import numpy as np
from fastapi import APIRouter, WebSocket
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from phasewatch import metrics
from phasewatch.api import frames
from phasewatch.api.auth import limited
from phasewatch.api.routing import path_parameters
from phasewatch.api.service import ServiceDep
from phasewatch.prediction.options import MODELS
from phasewatch.refusal import Code, Refusal, invalid
from phasewatch.sessions.hub import Hub
from phasewatch.sessions.live import LiveSession, Producer
from phasewatch.sessions.profiles import Profiles
from phasewatch.sessions.session import Frame
from phasewatch.sessions.viewers import Cursor, Viewers, replay
from phasewatch.signals.names import Columns
from phasewatch.store.claims import Claim
from phasewatch.store.history import StoredSession
from phasewatch.store.schemas import Finding, Index, SessionId, SessionOptions, StoredAlarm

logger = logging.getLogger("phasewatch.access")

SUBPROTOCOL = "phasewatch"
CLOSE_CODES: dict[Code, int] = {
    "internal": 1011,
    "store_unavailable": 1013,
    "outcome_unknown": 1013,
    "not_found": 4404,
    "superseded": 4409,
}
REFUSED = 4400
_GONE = OSError, RuntimeError  # the latter if uvicorn closed it first
router = APIRouter()

RUN_SAMPLES = 32  # so that other sockets soon have their turn
Run = list[tuple[Frame, Callable[..., str | bytes]]]
"""Frames that follow each other, each with what encodes its reply."""
# What a token for sending is not told of an alarm.
PRIVATE: dict[str, object] = {"labels": {}, "acknowledgement": None, "feedback": None, "mutes": []}


class Address(BaseModel):
    """The path and query of a socket."""

    model_config = ConfigDict(extra="forbid")

    id: SessionId
    since: Index | None = Field(None, description="Replay what was stored from this sample on.")


Shape = TypeVar("Shape", bound=Address)


class Socket:
    def __init__(self, websocket: WebSocket) -> None:
        self._websocket = websocket
        self._peer = peer = websocket.state.peer
        self.receive, self.waiting = peer.receive, peer.waiting
        self.open = True
        self.greeted = False

    def address(self, shape: type[Shape]) -> Shape:
        """A field that holds a list or a tuple takes every value of a repeated parameter."""
        query = self._websocket.query_params
        given: dict[str, Any] = dict(query)
        for name, field in shape.model_fields.items():
            kinds = map(get_origin, (field.annotation, *get_args(field.annotation)))
            if name in query and {list, tuple} & set(kinds):
                given[name] = query.getlist(name)
        try:
            return shape(**given | path_parameters(self._websocket.scope))
        except ValidationError as error:
            raise invalid(error) from None

    async def greet(self, ready: str) -> None:
        self.greeted = True
        await self.send(ready)

    async def send(self, frame: str | bytes) -> None:
        """Send, unless the peer has gone: the frames that it left behind still count."""
        try:
            if self.open:
                await self._peer.send(_message(frame))
        except _GONE:
            self.open = False

    async def send_all(self, frames: Iterable[str | bytes]) -> None:
        try:
            if self.open:
                await self._peer.send_together(map(_message, frames))
        except _GONE:
            self.open = False

    async def close(self, reason: Refusal) -> None:
        """After `ready`, error frames answer the client's frames, so the close says why."""
        if not self.greeted:
            await self.send(frames.error(reason))
        code = CLOSE_CODES.get(reason.code, REFUSED)
        short = reason.message.encode()[:123].decode(errors="ignore")
        with suppress(*_GONE):
            if self.open:
                await self._peer.send({"type": "websocket.close", "code": code, "reason": short})
        self.open = False


def _message(frame: str | bytes) -> dict[str, Any]:
    return {"type": "websocket.send", "text" if type(frame) is str else "bytes": frame}


@asynccontextmanager
async def accepted(websocket: WebSocket) -> AsyncIterator[Socket]:
    """Accept first and refuse afterwards, since a browser cannot see why a handshake failed."""
    offered = SUBPROTOCOL in websocket.scope["subprotocols"]
    await websocket.accept(SUBPROTOCOL if offered else None)
    logger.info("socket", extra={"path": websocket.scope["path"]})
    socket = Socket(websocket)
    with metrics.SOCKETS.track_inprogress():
        try:
            yield socket
        except Refusal as refusal:
            await socket.close(refusal)


class StreamAddress(Address, Columns):
    model: str | None = None
    producer: str | None = Field(None, pattern=r"^[!-~]{1,64}$")

    @field_validator("model")
    @classmethod
    def _known(cls, model: str) -> str:
        if model not in MODELS:
            raise ValueError(f"choose one of {', '.join(MODELS)}")
        return model

    def claim(self, profiles: Profiles) -> Claim:
        returning = self.since is not None and self.producer is not None
        columns = self.model_dump(include=set(Columns.model_fields))
        options = SessionOptions(id=self.id, model=MODELS[self.model or "auto"](), **columns)
        return Claim(
            id=self.id,
            create=None if returning else profiles.apply(options),
            kind=self.model,
            columns=Columns(**columns),
            producer=self.producer,
            returning=returning,
        )


@router.websocket("/v1/sessions/{id}/stream")
async def stream(websocket: WebSocket, service: ServiceDep) -> None:
    async with accepted(websocket) as socket:
        address = socket.address(StreamAddress)
        since, sends_only = address.since, websocket.state.right == "send"
        if sends_only and since is not None and not address.producer:
            raise limited("send")
        live, producer = await service.hub.attach(address.claim(service.profiles))
        own_from = None
        if sends_only:
            own_from = live.session.producer_from if address.producer else live.session.count
        try:
            await Stream(socket, live, producer, own_from).serve(service.hub, address)
        finally:
            live.detach(producer)


class Stream:
    def __init__(
        self, socket: Socket, live: LiveSession, producer: Producer, own_from: int | None = None
    ) -> None:
        """With `own_from`, the peer may learn only what came of the rows from there on."""
        self._own_from = own_from
        self._socket = socket
        self._live = live
        self._producer = producer
        self._told = live.session.stored
        self._answered = live.session.count
        self._telling = asyncio.Lock()
        self._resumes = False

    async def serve(self, hub: Hub, address: StreamAddress) -> None:
        session, since = self._live.session, address.since
        last_time = session.timestamps.last
        greeting = session.options, session.created, self._answered, self._told, last_time
        await self._socket.greet(frames.ready(*greeting))
        if since is not None:
            since = max(since, self._own_from or 0)
            cursor = Cursor(session.options.id, self._live.key, since, since)
            async for page in replay(hub, cursor, self._told):
                page.findings = self._visible(page.findings)
                await self._socket.send_all(frames.of_page(page))
            await self._socket.send(frames.stored(self._told))
        self._resumes = address.producer is not None
        announcer = asyncio.create_task(self._announce())
        try:
            await self._answer_frames()
        finally:
            announcer.cancel()

    async def _answer_frames(self) -> None:
        """Small frames that arrive together are taken as one, which costs far less."""
        socket, session = self._socket, self._live.session
        run: Run = []
        reply: Callable[..., str | bytes]
        rows = 0  # in the run
        while (message := await socket.receive())["type"] == "websocket.receive":
            text, options = message.get("text"), session.options
            try:
                if text is None:
                    frame = frames.parse_binary(message["bytes"], options)
                    reply = frames.binary_predictions
                else:
                    short = len(text) <= frames.SHORT_TEXT
                    frame = frames.parse_text(text) if short else await frames.parse_long_text(text)
                    frame, reply = frames.fitted(frame, options), frames.predictions
            except Refusal as refusal:
                await self._answer(run)
                await self._refuse(refusal)
            else:
                if run and not _joins(frame, session.count, rows):
                    await self._answer(run)
                    await asyncio.sleep(0)
                rows = rows if run else 0
                run.append((frame, reply))
                if socket.waiting() and _joins(frame, session.count, rows):
                    rows += len(frame.values)
                    continue
                await self._answer(run)
            if socket.waiting():  # receiving and sending need not yield
                await asyncio.sleep(0)
        await self._answer(run)

    async def _answer(self, run: Run) -> None:
        """Take the frames of a run, and empty it."""
        if not run:
            return
        (frame, reply), session, producer = run[0], self._live.session, self._producer
        if len(run) > 1:
            frame = Frame(np.concatenate([each.values for each, _ in run]))
        try:
            start, rows = await self._live.take(frame, producer)
        except Refusal as refusal:
            for _ in run:
                await self._refuse(refusal)
            return run.clear()
        if producer.findings or self._telling.locked():
            await self._send_findings()
        stored = self._told = session.stored
        self._answered = session.count
        if len(run) == 1:
            await self._socket.send(reply(start, rows, stored, session.options))
        else:
            replies, first = [], start
            for frame, reply in run:
                stop = first + len(frame.values)
                own = rows[first - start : stop - start]
                replies.append(reply(first, own, min(stored, stop), session.options))
                first = stop
            await self._socket.send_all(replies)
        run.clear()

    async def _refuse(self, refusal: Refusal) -> None:
        if self._producer.dismissal:
            raise self._producer.dismissal.again() from None
        if not self._resumes or refusal.code != "store_unavailable":
            await self._socket.send(frames.error(refusal))
        if self._resumes:
            raise refusal  # or an unnumbered frame in flight would take the place of this one

    async def _announce(self) -> None:
        """Send what the store and the monitor have to say between replies."""
        session, producer = self._live.session, self._producer
        while not producer.dismissal:
            await producer.news.wait()
            producer.news.clear()
            await self._send_findings()
            caught_up = session.stored == session.count == self._answered
            if caught_up and self._told < session.stored and not producer.dismissal:
                self._told = session.stored
                await self._socket.send(frames.stored(self._told))
        await self._socket.close(producer.dismissal)

    async def _send_findings(self) -> None:
        """`stored` promises that the findings below it were sent, so it waits for this lock."""
        async with self._telling:
            while self._producer.findings:
                for finding in self._visible([self._producer.findings.popleft()]):
                    await self._socket.send(frames.finding(finding))

    def _visible(self, findings: list[Finding]) -> list[Finding]:
        if self._own_from is None:
            return findings
        return [
            each.model_copy(update=PRIVATE) if isinstance(each, StoredAlarm) else each
            for each in findings
            if each.index > self._own_from
        ]


def _joins(frame: Frame, count: int, rows: int) -> bool:
    """Whether it can be taken as one with the `rows` before it, which start at `count`."""
    small = (
        len(frame.values) > 0 and (rows + len(frame.values)) * frame.values.shape[1] <= RUN_SAMPLES
    )
    return small and frame.times is None and frame.first in (None, count + rows)


class WatchAddress(Address):
    heartbeat: float | None = Field(
        None, ge=0.1, le=60, description="Send a frame at least this often, in seconds."
    )


@router.websocket("/v1/sessions/{id}/watch")
async def watch(websocket: WebSocket, service: ServiceDep) -> None:
    async with accepted(websocket) as socket:
        address = socket.address(WatchAddress)
        greeting, cursor = await service.hub.peek(address.id, _greeting)
        await socket.greet(greeting)
        if address.since is not None:
            cursor = Cursor(cursor.id, cursor.key, address.since, address.since)
        async with asyncio.TaskGroup() as tasks:
            relays = [tasks.create_task(_relay(socket, service.viewers, cursor))]
            if address.heartbeat:
                relays.append(tasks.create_task(_beat(socket, address.heartbeat)))
            while (await socket.receive())["type"] == "websocket.receive":
                await socket.send(frames.error(Refusal("invalid", "this socket is read-only")))
                await asyncio.sleep(0)
            for relay in relays:
                relay.cancel()


def _greeting(stored: StoredSession) -> tuple[str, Cursor]:
    count = stored.count
    greeting = frames.ready(stored.options, stored.row.created, count, count, stored.last_time)
    return greeting, Cursor.at_end(stored)


async def _relay(socket: Socket, viewers: Viewers, cursor: Cursor) -> None:
    reported = None
    try:
        async with aclosing(viewers.follow(cursor)) as pages:
            async for page in pages:
                await socket.send_all(news := frames.of_page(page))
                if page.report != reported and (news or reported):
                    await socket.send(frames.report(page.count, reported := page.report))
    except Refusal as refusal:
        await socket.close(refusal)


async def _beat(socket: Socket, seconds: float) -> None:
    """A browser's script cannot see pings, and so cannot tell a quiet session from a dead line."""
    while True:
        await asyncio.sleep(seconds)
        await socket.send(frames.HEARTBEAT)

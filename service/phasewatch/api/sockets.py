"""What the two sockets share: opening, sending, and closing with a reason."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.websockets import WebSocket

from phasewatch import metrics
from phasewatch.api import frames
from phasewatch.api.routing import path_parameters
from phasewatch.refusal import Code, Refusal, invalid
from phasewatch.store.options import Index, SessionId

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

"""uvicorn's connections, with bounds on what a peer that stalls or never reads can hold.

Only the callbacks that asyncio and httptools document are overridden.
"""

import asyncio
import socket
from contextlib import suppress
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.exceptions import InvalidState

from phasewatch.api.bodies import PIECE
from phasewatch.api.intake import Intake

MAX_HEAD = 256 * 1024
MAX_UNREAD_PONGS = 4 * 2**20


class BoundedHttp(HttpToolsProtocol):
    """Cuts off a peer whose request's head, or whose reading of the answer, stalls."""

    def __init__(self, patience: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._patience = patience
        self._deadlines: dict[str, asyncio.TimerHandle] = {}
        self._head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._peer = transport
        # Or the kernel would queue megabytes, and a slow reader's progress would not show.
        _limit_unsent(transport, PIECE)
        self._expect("head")

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._arrived("head")
        self._arrived("reading")

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if "head" in self._deadlines:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD:
                self._peer.abort()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._expect("head")

    def on_headers_complete(self) -> None:
        self._arrived("head")
        self._head_bytes = 0
        super().on_headers_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._expect("reading")

    def resume_writing(self) -> None:
        super().resume_writing()
        self._arrived("reading")

    def _expect(self, what: str) -> None:
        if what not in self._deadlines:
            loop = asyncio.get_running_loop()
            self._deadlines[what] = loop.call_later(self._patience, self._peer.abort)

    def _arrived(self, what: str) -> None:
        if deadline := self._deadlines.pop(what, None):
            deadline.cancel()


class BoundedSocket(WebSocketsSansIOProtocol):
    """Frames wait for a slow reader one at a time, but every ping is answered at once."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._peer = cast(asyncio.Transport, transport)
        self._intake = Intake(self._peer, self._parse)
        super().connection_made(cast(asyncio.Transport, self._intake))
        _limit_unsent(transport, 0)
        self._unread_pongs = 0

    def connection_lost(self, exc: Exception | None) -> None:
        self._intake.finish()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._intake.take(data)

    def _parse(self, data: bytes) -> None:
        before = self._peer.get_write_buffer_size()
        try:
            super().data_received(data)
        except InvalidState:  # bad text, then a close. Bytes that waited have no caller to hang up.
            self._peer.abort()
            return
        self._unread_pongs += self._peer.get_write_buffer_size() - before
        if self._unread_pongs > MAX_UNREAD_PONGS:
            self._peer.abort()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._unread_pongs = 0


def _limit_unsent(transport: asyncio.BaseTransport, size: int) -> None:
    """A size of 0 is the system's default."""
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):
        with suppress(OSError):  # the peer has gone already
            peer = transport.get_extra_info("socket")
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, size)

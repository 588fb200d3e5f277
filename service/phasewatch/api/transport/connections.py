"""uvicorn's connections, with bounds on what a peer that stalls or never reads can hold.

Only the callbacks that asyncio and httptools document are overridden. Of uvicorn's own, the
socket's `queue` is read.
"""

import asyncio
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.exceptions import InvalidState

from phasewatch.api.transport.requests import PIECE

MAX_HEAD = 256 * 1024
MAX_UNREAD_PONGS = 4 * 2**20
# One read can hold ten thousand small frames, and parsing them all would hold up every other peer.
PARSED_AT_ONCE = 4096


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
    """Frames wait for a slow reader one at a time, but every ping is answered at once.

    A route finds it as `state.peer`, and may `send` and `receive` with no middleware between.
    """

    def __init__(self, config: Any, server_state: Any, app_state: dict[str, Any]) -> None:
        super().__init__(config, server_state, app_state | {"peer": self})
        self.waiting = self.queue.qsize
        """How many messages have arrived, and are yet to be received."""
        self._unread_pongs, self._blocked = 0, False

    async def send_together(self, messages: Iterable[Any]) -> None:
        """In one system call, unless the reader is behind."""
        written: list[bytes] = []
        write = self._paced.write
        if together := not self._blocked:  # and then nothing else runs until all are written
            self._paced.write = written.append
        try:
            for message in messages:
                await self.send(message)
        finally:
            if together:
                self._paced.write = write
            if written:
                write(b"".join(written))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._peer = cast(asyncio.Transport, transport)
        self._paced = PacedTransport(self._peer, self._parse)
        super().connection_made(cast(asyncio.Transport, self._paced))
        _limit_unsent(transport, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._paced.finish(partial(super().connection_lost, exc))

    def data_received(self, data: bytes) -> None:
        self._paced.feed(data)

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

    def pause_writing(self) -> None:
        super().pause_writing()
        self._blocked = True

    def resume_writing(self) -> None:
        super().resume_writing()
        self._unread_pongs, self._blocked = 0, False


def _limit_unsent(transport: asyncio.BaseTransport, size: int) -> None:
    """A size of 0 is the system's default."""
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):
        with suppress(OSError):  # the peer has gone already
            peer = transport.get_extra_info("socket")
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, size)


class PacedTransport:
    """Stands in for a transport, and hands its bytes to the parser a little at a time.

    Pausing it stops the parser, and the socket only if bytes wait.
    """

    def __init__(self, transport: asyncio.Transport, parse: Callable[[bytes], None]) -> None:
        self._transport, self._parse = transport, parse
        self._waiting = bytearray()
        self._paused = False
        self.write: Callable[[bytes], None] = transport.write

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def feed(self, data: bytes) -> None:
        if self._paused or self._waiting or len(data) > PARSED_AT_ONCE:
            self._waiting += data
            self._hand_over()
        else:
            self._parse(data)

    def pause_reading(self) -> None:
        self._paused = True

    def resume_reading(self) -> None:
        self._paused = False
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._hand_over)

    def finish(self, then: Callable[[], None]) -> None:
        """The peer has gone, and the frames that it left behind still count."""
        self.write = lambda _: None  # answering a ping would raise, and lose the frames after it
        if self._waiting:
            self._parse_piece()
        if self._waiting:
            asyncio.get_running_loop().call_soon(self.finish, then)
        else:
            then()

    def _parse_piece(self) -> None:
        piece = bytes(self._waiting[:PARSED_AT_ONCE])
        del self._waiting[:PARSED_AT_ONCE]
        self._parse(piece)

    def _hand_over(self) -> None:
        while self._waiting and not self._paused and not self._transport.is_closing():
            self._parse_piece()
        if not self._transport.is_closing():
            (self._transport.pause_reading if self._waiting else self._transport.resume_reading)()

"""Hands a socket's bytes to its parser a little at a time."""

import asyncio
from collections.abc import Callable
from typing import Any

# One read can hold ten thousand small frames, and parsing them all would hold up every other peer.
RATION = 4096


class Intake:
    """Stands in for a transport. Pausing it stops the parser, and the socket only if bytes wait."""

    def __init__(self, transport: asyncio.Transport, parse: Callable[[bytes], None]) -> None:
        self._transport, self._parse = transport, parse
        self._waiting = bytearray()
        self._paused = False
        self.write: Callable[[bytes], None] = transport.write

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def take(self, data: bytes) -> None:
        if self._paused or self._waiting or len(data) > RATION:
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

    def finish(self) -> None:
        """The peer has gone, and the frames that it left behind still count."""
        data, self._waiting = bytes(self._waiting), bytearray()
        self.write = lambda _: None  # answering a ping would raise, and lose the frames after it
        if data:
            self._parse(data)

    def _hand_over(self) -> None:
        while self._waiting and not self._paused and not self._transport.is_closing():
            ration = bytes(self._waiting[:RATION])
            del self._waiting[:RATION]
            self._parse(ration)
        if not self._transport.is_closing():
            (self._transport.pause_reading if self._waiting else self._transport.resume_reading)()

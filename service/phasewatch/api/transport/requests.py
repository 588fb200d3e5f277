"""When a caller is let in, and its bodies: large ones wait in files, and slow ones are given up."""

import asyncio
from contextlib import ExitStack, suppress
from tempfile import SpooledTemporaryFile
from typing import IO

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from phasewatch.api.auth import is_public
from phasewatch.api.problems import answer
from phasewatch.refusal import Refusal

# What one request may hold in memory while it waits for its caller.
PIECE = 64 * 1024
# Bytes a second. A poor mobile link manages ten times as much.
LEAST_RATE = 1024
# A sound upload can be silent for this long.
ROUND_TRIP_SECONDS = 0.25


async def receive_file(request: Request, limit: int) -> IO[bytes]:
    """The body of at most `limit` bytes, rewound. It is closed when the request ends."""
    refusal = Refusal("too_large", f"the body of this call is limited to {limit:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    file = temporary_file(request.state.files)
    try:
        async for part in request.stream():
            if file.tell() + len(part) > limit:
                raise refusal
            await _write(file, part)
    except ClientDisconnect:
        raise Refusal("invalid", "the caller left before the end of the body") from None
    file.seek(0)
    return file


class Turnstile:
    """Spreads a crowd over turns of the event loop, so that streams get theirs between."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def wait(self) -> None:
        async with self._lock:
            await asyncio.sleep(0)


class Uploads:
    """The requests that are waiting for more of their body."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._waiting: dict[asyncio.Timeout, float] = {}
        self._leaving = Turnstile()

    def paced(self, receive: Receive) -> Receive:
        """Waiting uses up the caller's time, and bytes earn it back, up to the patience."""
        left, complete = self._patience, False

        async def receive_in_time() -> Message:
            nonlocal left, complete
            if complete:
                return await receive()
            now = asyncio.get_running_loop().time
            deadline = now() + left
            try:
                async with asyncio.timeout_at(deadline) as timeout:
                    self._waiting[timeout] = deadline
                    message = await receive()
            except TimeoutError:
                await self._leaving.wait()
                words = f"the body stalled, or came at less than {LEAST_RATE:,} bytes a second"
                raise Refusal("too_slow", words) from None
            finally:
                self._waiting.pop(timeout, None)
            if message["type"] == "http.disconnect":
                await self._leaving.wait()
            earned = len(message.get("body", b"")) / LEAST_RATE
            left = min(self._patience, deadline - now() + earned)
            complete = not message.get("more_body")
            return message

        return receive_in_time

    def drop_slowest(self) -> bool:
        """Give up the upload that is furthest behind, if one is behind at all."""
        waiting = {each: due for each, due in self._waiting.items() if not each.expired()}
        slowest = min(waiting, key=waiting.__getitem__, default=None)
        on_time = asyncio.get_running_loop().time() + self._patience - ROUND_TRIP_SECONDS
        if slowest is None or waiting[slowest] > on_time:
            return False
        del self._waiting[slowest]
        slowest.reschedule(0)
        return True


class Bodies:
    """Lets a route finish, and free a large answer, before a slow caller has read it."""

    def __init__(self, app: ASGIApp, uploads: Uploads) -> None:
        self._app = app
        self._uploads = uploads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        with ExitStack() as files:
            scope.setdefault("state", {})["files"] = files
            answer = _Answer(send, files)
            await self._app(scope, self._uploads.paced(receive), answer.send)
            await answer.finish()


class _Answer:
    def __init__(self, send: Send, files: ExitStack) -> None:
        self._send = send
        self._files = files
        self._head: Message | None = None
        self._rest: IO[bytes] | None = None

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._head = message  # held, so that a full disk can still be answered as such
            return
        body, more = message.get("body", b""), message.get("more_body", False)
        if len(body) > 4 * PIECE and not more:
            rest = temporary_file(self._files)
            await _write(rest, body)
            self._rest = rest
        if self._head:
            await self._send(self._head)
            self._head = None
        if not self._rest:
            for start in range(0, max(1, len(body)), PIECE):
                stop = start + PIECE
                await self._send_piece(body[start:stop], more or stop < len(body))

    async def finish(self) -> None:
        if self._rest:
            self._rest.seek(0)
            while piece := await asyncio.to_thread(self._rest.read, PIECE):
                await self._send_piece(piece, True)
            await self._send_piece(b"", False)

    async def _send_piece(self, piece: bytes, more: bool) -> None:
        await self._send({"type": "http.response.body", "body": piece, "more_body": more})
        if more:
            await asyncio.sleep(0)  # sending need not yield


def temporary_file(files: ExitStack) -> IO[bytes]:
    def close() -> None:
        with suppress(OSError):  # closing flushes, which a full disk refuses again
            file.close()

    def release() -> None:
        if file.name is None:  # it is still in memory
            close()
        else:  # deleting it can wait for the disk
            asyncio.get_running_loop().run_in_executor(None, close)

    file = SpooledTemporaryFile(PIECE, prefix="phasewatch-")  # noqa: SIM115
    files.callback(release)
    return file


async def _write(file: IO[bytes], data: bytes) -> None:
    def write_through() -> None:
        file.write(data)
        file.flush()

    try:
        if file.tell() + len(data) <= PIECE:
            file.write(data)
        else:
            await asyncio.to_thread(write_through)
    except OSError as error:
        message = f"the temporary folder cannot hold a body: {error.strerror}"
        raise Refusal("store_unavailable", message) from error


class Admission:
    """Lets callers in within the limit, and once the kernels are compiled."""

    def __init__(self, app: ASGIApp, ready: asyncio.Event, limit: int, uploads: Uploads) -> None:
        self._app = app
        self._ready = ready
        self._limit = limit
        self._uploads = uploads
        self._open = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or is_public(scope) or scope["path"] == "/metrics":
            await self._app(scope, receive, send)
        elif self._open >= self._limit and not self._uploads.drop_slowest():
            message = f"the server has its limit of {self._limit:,} connections (max_connections)"
            await answer(Refusal("too_many_connections", message), scope)(scope, receive, send)
        else:
            self._open += 1
            try:
                await self._ready.wait()
                await self._app(scope, receive, send)
            finally:
                self._open -= 1


class Staggered:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._turnstile = Turnstile()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._turnstile.wait()
        await self._app(scope, receive, send)

"""A session's producer: it pipelines samples, and sends them again until they are stored."""

import asyncio
import inspect
import secrets
import sys
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from typing import Any, Self, TypedDict, Unpack

from websockets.asyncio.client import ClientConnection
from websockets.asyncio.server import broadcast

from phasewatch_client.backlog import Backlog
from phasewatch_client.endpoint import Endpoint
from phasewatch_client.errors import PhasewatchError
from phasewatch_client.frames import Json, Predictions, Rows, Shape, encode, with_listed_names
from phasewatch_client.link import Link
from phasewatch_client.samples import Samples, as_table

MOST_UNSTORED = 1_000_000
PATIENCE = 600.0
GRACE_SECONDS = 5


class StreamOptions(TypedDict, total=False):
    """
    model, channels, inputs, rate: Those of a new session. One that exists must agree.
    on_predictions, on_alarm, on_nature, on_drift: Called once for each, in order.
    binary: False sends JSON instead.
    patience: Seconds of outage after which the stream fails.
    """

    model: str | None
    channels: Sequence[str] | None
    inputs: Sequence[str] | None
    rate: float | None
    on_alarm: Callable[[Json], object]
    on_predictions: Callable[[Predictions], object]
    on_nature: Callable[[Json], object]
    on_drift: Callable[[Json], object]
    binary: bool
    patience: float


class AsyncStream:
    """Made by `AsyncClient.stream`. Use it with `async with`, or call `open` and `close`.

    `events` lists the drift events received, and `nature` is the monitor's latest reading. Once
    the stream has failed, or a callback has raised, every call raises that error.
    """

    def __init__(self, endpoint: Endpoint, path: str, **options: Unpack[StreamOptions]) -> None:
        if unknown := options.keys() - StreamOptions.__optional_keys__:
            raise TypeError(f"a stream has no option {unknown.pop()!r}")
        self.events: list[Json] = []
        self.nature: Json | None = None
        self._alarms: dict[object, Json] = {}
        self._options = with_listed_names(dict(options))
        self._binary = options.get("binary", True) and sys.byteorder == "little"
        self._patience = options.get("patience", PATIENCE)
        self._link = Link(endpoint, path, self._query, self._patience)
        self._producer = secrets.token_urlsafe()
        self._backlog = Backlog(0, 0, Shape(), None)
        self._started = self._closing = False
        self._reader: asyncio.Task[None] | None = None
        self._error: BaseException | None = None
        self._socket: ClientConnection | None = None  # the last one that was ready
        self._next_write: asyncio.Handle | None = None
        self._waiters: dict[asyncio.Future[None], Callable[[], bool]] = {}
        self._collecting: dict[range, list[Predictions]] = {}

    @property
    def index(self) -> int:
        """The session's index for the next sample given to this stream."""
        return self._backlog.end

    @property
    def stored(self) -> int:
        """The samples before this index are on the server's disk."""
        return self._backlog.stored

    @property
    def channels(self) -> tuple[str, ...] | None:
        """The session's channels, or None if its one channel has no name."""
        return self._backlog.shape.channels

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._backlog.shape.inputs

    @property
    def alarms(self) -> list[Json]:
        """The alarms received, each as it was last reported."""
        return list(self._alarms.values())

    async def open(self) -> Self:
        """Connect, creating the session if it is new."""
        self._reader = self._reader or asyncio.create_task(self._read())
        try:
            await self._until(lambda: self._started)
        except BaseException:
            await self.abort()
            raise
        return self

    async def send(self, values: Samples, times: Any = None) -> None:
        """Queue samples, whose predictions go to `on_predictions`.

        Waits only while more than a million samples are not yet stored.
        """
        await self._queue(values, times)
        # Not at once, so that samples sent in a loop share frames.
        self._next_write = self._next_write or asyncio.get_running_loop().call_soon(self._write)
        rows = MOST_UNSTORED // self._backlog.width
        await self._until(lambda: self._backlog.end - self._backlog.settled <= rows)

    async def run(self, values: Samples, times: Any = None) -> Predictions:
        """Send any number of samples, and return their predictions."""
        span = await self._queue(values, times)
        parts: list[Predictions] = []
        if span:
            self._collecting[span] = parts
            self._write()
            try:
                await self._until(lambda: self._backlog.answered >= span.stop)
            finally:
                del self._collecting[span]
        return self._backlog.shape.joined(span.start, parts)

    async def update(self, value: Samples, time: Any = None) -> Any:
        """Send one sample or row, and return the prediction of the next: a number, or a list."""
        following: Any = (await self.run(value, None if time is None else [time])).next[-1]
        return following.tolist() if self.channels else following

    async def flush(self) -> None:
        """Wait until everything sent so far is answered and stored, and its events have come."""
        end = self._backlog.end
        await self._until(lambda: self._backlog.settled >= end)

    async def close(self) -> None:
        """Flush, then disconnect."""
        if self._reader and self._reader.cancelled():
            return
        self._closing = True
        try:
            await self.flush()
        finally:
            await self.abort()

    async def abort(self) -> None:
        """Disconnect at once. The samples from `stored` on may be lost."""
        self._closing = True
        if self._reader:
            self._reader.cancel()
            await asyncio.wait([self._reader])
        self._fail(PhasewatchError("closed", "the stream is closed"))

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            return await self.close()
        # Save what can be saved, without hiding or holding up the caller's own exception.
        with suppress(Exception):
            await asyncio.wait_for(self.close(), GRACE_SECONDS)

    async def _queue(self, values: Samples, times: Any = None) -> range:
        if not self._started:
            await self.open()
        if self._error or self._closing:
            raise self._error or PhasewatchError("closed", "the stream is closed")
        samples, seconds, _ = as_table(values, times, self._backlog.shape.names)
        if isinstance(samples, Rows) and not self.channels:
            if samples.width > 1:
                raise ValueError(f"the session takes single samples, not rows of {samples.width}")
            samples = samples.flat
        self._backlog.add(samples, seconds)
        return range(self._backlog.end - len(samples), self._backlog.end)

    async def _until(self, done: Callable[[], bool]) -> None:
        if not done() and not self._error:
            if asyncio.current_task() is self._reader:
                raise RuntimeError("a callback cannot wait for its own stream")
            waiter = asyncio.get_running_loop().create_future()
            self._waiters[waiter] = done
            try:
                await waiter
            finally:
                del self._waiters[waiter]
        if self._error and not done():
            raise self._error

    def _wake(self) -> None:
        for waiter, done in self._waiters.items():
            if not waiter.done() and (self._error or done()):
                waiter.set_result(None)

    def _fail(self, error: BaseException) -> None:
        self._error = self._error or error
        self._wake()

    def _query(self) -> Json:
        since = self._backlog.settled if self._started else None
        shape = {name: self._options.get(name) for name in ("model", "channels", "inputs", "rate")}
        # Once the session is known, PATCH may have given it another model.
        return {"producer": self._producer, "since": since} | ({} if self._started else shape)

    async def _read(self) -> None:
        guard = asyncio.create_task(self._guard())
        try:
            async with aclosing(self._link.frames()) as frames:
                async for frame in frames:
                    if frame["type"] == "ready":
                        self._resume(frame)
                    else:
                        await self._receive(frame)
                    self._write()
                    self._wake()
        except Exception as error:
            self._fail(error)
        finally:
            guard.cancel()

    def _resume(self, ready: Json) -> None:
        if not self._started:
            index, stored, time = ready["index"], ready["stored"], ready.get("last_time")
            self._backlog, self._started = Backlog(index, stored, Shape.of(ready), time), True
            self._link.progressed()
        self._backlog.resume(ready["index"], Shape.of(ready))
        self._socket = self._link.socket

    async def _receive(self, frame: Json) -> None:
        match frame["type"]:
            case "predictions":
                if part := self._backlog.answer(frame["predictions"]):
                    self._collect(part)
                    await self._call("on_predictions", part)
                self._store(frame["stored"])
            case "stored":
                self._store(frame["index"])
            case "alarm":
                self._alarms[frame["id"]] = frame
                await self._call("on_alarm", frame)
            case "nature":
                self.nature = frame
                await self._call("on_nature", frame)
            case "drift":
                self.events.append(frame)
                await self._call("on_drift", frame)

    def _store(self, index: int) -> None:
        if index > self._backlog.stored or index == self._backlog.end:
            self._link.progressed()
        self._backlog.store(index)

    def _collect(self, part: Predictions) -> None:
        for span, parts in self._collecting.items():
            if shared := part.between(span.start, span.stop):
                parts.append(shared)

    async def _call(self, name: str, argument: Predictions | Json) -> None:
        callback = self._options.get(name)
        if callback and inspect.isawaitable(result := callback(argument)):
            await result

    def _write(self) -> None:
        """The backlog bounds what is in flight, so nothing has to wait for the socket's buffer.

        A socket that has closed is passed over, and the next `ready` frame says where to go on.
        """
        self._next_write = None
        while self._socket and (frame := self._backlog.next_frame()):
            broadcast([self._socket], encode(*frame, self._binary))

    async def _guard(self) -> None:
        """Drop a connection that answers pings but settles nothing, so that patience can end."""
        while True:
            socket, settled, end = self._socket, self._backlog.settled, self._backlog.end
            await asyncio.sleep(min(30, max(1, self._patience)))
            if socket and self._backlog.settled == settled < end:
                await socket.close()

"""The same client for code without asyncio: each call runs on an event loop in another thread.

That loop answers pings, reconnects and runs callbacks while the caller is busy elsewhere, and it
does not collide with a notebook's own loop.
"""

import asyncio
import atexit
import functools
import threading
import weakref
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, cast

from phasewatch_client.client import AsyncClient
from phasewatch_client.endpoint import DEFAULT_URL
from phasewatch_client.frames import Json
from phasewatch_client.stream import AsyncStream, StreamOptions

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Facade:
    """Holds an asynchronous object and its thread, which lives as long as this does."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner
        self._loop = loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=_serve, args=[loop], name="phasewatch", daemon=True)
        self._thread.start()
        weakref.finalize(self, loop.call_soon_threadsafe, loop.stop).atexit = False

    def _wait(self, call: Callable[[], Awaitable[Result]]) -> Result:
        if threading.current_thread() is self._thread:
            raise RuntimeError("a callback cannot call its own stream")

        # The futures of `run_coroutine_threadsafe` would add half to a one-sample round trip.
        outcome: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        tasks: list[asyncio.Task[None]] = []

        async def job() -> None:
            try:
                outcome.put((await call(), None))
            except BaseException as error:
                outcome.put((None, error))

        self._loop.call_soon_threadsafe(lambda: tasks.append(self._loop.create_task(job())))
        try:
            result, error = outcome.get()
        except BaseException:  # such as Ctrl-C
            self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            raise
        if error:
            raise error
        return cast(Result, result)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()


def _blocking(
    method: Callable[Concatenate[Any, Arguments], Awaitable[Result]],
) -> Callable[Concatenate[Any, Arguments], Result]:
    @functools.wraps(method)
    def call(self: _Facade, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._wait(lambda: method(self._inner, *args, **kwargs))

    return call


class Stream(_Facade):
    """`AsyncStream`, already connected. Its callbacks run in the stream's own thread."""

    _inner: AsyncStream

    send = _blocking(AsyncStream.send)
    run = _blocking(AsyncStream.run)
    update = _blocking(AsyncStream.update)
    flush = _blocking(AsyncStream.flush)

    def __init__(self, inner: AsyncStream) -> None:
        super().__init__(inner)
        self._wait(inner.open)
        atexit.register(self.close)  # a script that forgets to close still loses nothing

    @property
    def index(self) -> int:
        return self._inner.index

    @property
    def stored(self) -> int:
        return self._inner.stored

    @property
    def channels(self) -> tuple[str, ...] | None:
        return self._inner.channels

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._inner.inputs

    @property
    def alarms(self) -> list[Json]:
        return self._inner.alarms

    @property
    def events(self) -> list[Json]:
        return self._inner.events

    @property
    def nature(self) -> Json | None:
        return self._inner.nature

    def close(self) -> None:
        """Flush, then disconnect."""
        self.__exit__(None)

    def abort(self) -> None:
        """Disconnect at once. The samples from `stored` on may be lost."""
        atexit.unregister(self.close)
        self._wait(self._inner.abort)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        atexit.unregister(self.close)
        self._wait(lambda: self._inner.__aexit__(kind))


class Client(_Facade):
    """`AsyncClient`, with every call blocking. Threads may share one."""

    _inner: AsyncClient

    create_session = _blocking(AsyncClient.create_session)
    sessions = _blocking(AsyncClient.sessions)
    session = _blocking(AsyncClient.session)
    delete_session = _blocking(AsyncClient.delete_session)
    post_samples = _blocking(AsyncClient.post_samples)
    history = _blocking(AsyncClient.history)
    events = _blocking(AsyncClient.events)
    windows = _blocking(AsyncClient.windows)
    forecast = _blocking(AsyncClient.forecast)
    fidelity = _blocking(AsyncClient.fidelity)
    export_session = _blocking(AsyncClient.export_session)
    import_session = _blocking(AsyncClient.import_session)
    update_session = _blocking(AsyncClient.update_session)
    delete_sessions = _blocking(AsyncClient.delete_sessions)
    alarms = _blocking(AsyncClient.alarms)
    alarm = _blocking(AsyncClient.alarm)
    alarms_csv = _blocking(AsyncClient.alarms_csv)
    alarm_counts = _blocking(AsyncClient.alarm_counts)
    acknowledge = _blocking(AsyncClient.acknowledge)
    unacknowledge = _blocking(AsyncClient.unacknowledge)
    feedback = _blocking(AsyncClient.feedback)
    withdraw_feedback = _blocking(AsyncClient.withdraw_feedback)
    mute = _blocking(AsyncClient.mute)
    mutes = _blocking(AsyncClient.mutes)
    unmute = _blocking(AsyncClient.unmute)
    analyze = _blocking(AsyncClient.analyze)
    scan = _blocking(AsyncClient.scan)
    read_file = _blocking(AsyncClient.read_file)
    scan_file = _blocking(AsyncClient.scan_file)
    request = _blocking(AsyncClient.request)
    close = _blocking(AsyncClient.close)

    def __init__(self, url: str = DEFAULT_URL, *, token: str | None = None) -> None:
        super().__init__(AsyncClient(url, token=token))

    def stream(self, id: str, **options: Unpack[StreamOptions]) -> Stream:
        """Become the session's producer, creating the session if it is new."""
        return Stream(self._inner.stream(id, **options))

    def watch(self, id: str, *, since: int | None = None) -> Generator[Json]:
        """Yield a session's frames as they are stored; see `AsyncClient.watch`."""
        frames = self._inner.watch(id, since=since)
        # A generator left unfinished is closed on its loop, by asyncio, once it is collected.
        with suppress(StopAsyncIteration):
            while True:
                yield self._wait(frames.__anext__)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""A socket that comes back: what producers and viewers share."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from phasewatch_client.endpoint import CONNECT_SECONDS, Endpoint, present
from phasewatch_client.errors import PhasewatchError
from phasewatch_client.frames import Json, Shape, decode

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
ALARM_NEWS = "kind", "channels", "summary", "end", "escalations"
FINAL_CLOSES = {
    1009: ("too_large", "a frame was too large"),
    4400: ("invalid", "the server refused the connection"),
    4404: ("not_found", "the session does not exist, or was deleted"),
    4409: ("superseded", "a newer producer took the session"),
}

logger = logging.getLogger("phasewatch_client")


class Lost(Exception):
    """The connection ended for a reason that may pass; the cause is the PhasewatchError."""


class Link:
    """`query` gives each connection's parameters. `patience` is the longest outage, in seconds."""

    socket: ClientConnection

    def __init__(
        self, endpoint: Endpoint, path: str, query: Callable[[], Json], patience: float
    ) -> None:
        self._endpoint, self._query, self._patience = endpoint, query, patience
        self._url = endpoint.url + path
        self._started = False
        self._latest: dict[tuple[str, str], int] = {}  # by type of frame and channel
        self._alarms: dict[str, list[object]] = {}  # what was last told of each
        self._lost_at: float | None = None

    def progressed(self) -> None:
        """End the outage. Connecting is not enough, since the store may still be refusing."""
        self._lost_at = None

    async def frames(self) -> AsyncGenerator[Json]:
        """Yield the frames of one connection after another, with each event only once."""
        pause = FIRST_PAUSE
        while True:
            try:
                async with aclosing(self._connection()) as frames:
                    async for frame in frames:
                        yield frame
            except Lost as lost:
                (error,) = lost.args
            if self._lost_at is None:
                self._lost_at, pause = time.monotonic(), FIRST_PAUSE
                logger.warning("%s; trying again", error)
            if time.monotonic() - self._lost_at >= self._patience:
                raise error
            await asyncio.sleep(pause * (1 + random.random()))
            pause = min(2 * pause, LONGEST_PAUSE)

    async def _connection(self) -> AsyncGenerator[Json]:
        self.socket = socket = await self._connect()
        ready, refusal, shape = False, None, Shape()
        try:
            while True:
                frame = decode(await socket.recv(), shape)
                kind = frame["type"]
                if kind == "error":
                    refusal = PhasewatchError(frame["code"], frame["message"])
                    if ready:
                        raise Lost(refusal) if refusal.code == "store_unavailable" else refusal
                    continue  # the close code that follows says whether to retry
                if kind == "ready":
                    ready, self._started, shape = True, True, Shape.of(frame)
                if kind == "predictions" or self._is_news(frame):
                    yield frame
        except ConnectionClosed as closed:
            if closed.rcvd and closed.rcvd.code in FINAL_CLOSES:
                raise refusal or PhasewatchError(*FINAL_CLOSES[closed.rcvd.code]) from None
            message = f"lost the connection to {self._url}"
            raise Lost(refusal or PhasewatchError("unreachable", message)) from None
        finally:
            await socket.close()

    def _is_news(self, frame: Json) -> bool:
        """A replay starts from what is surely delivered, so it may repeat a little."""
        if frame["type"] == "alarm":
            told = self._alarms.get(frame["id"])
            self._alarms[frame["id"]] = [frame.get(field) for field in ALARM_NEWS]
            return told != self._alarms[frame["id"]]
        if frame["type"] in ("nature", "drift"):
            series = frame["type"], frame["channel"]
            if frame["index"] <= self._latest.get(series, -1):
                return False
            self._latest[series] = frame["index"]
        return True

    async def _connect(self) -> ClientConnection:
        url = httpx.URL("ws" + self._url.removeprefix("http"), params=present(self._query()))
        try:
            # Replies are bounded by the samples in flight, and floats hardly compress.
            return await connect(
                str(url),
                additional_headers=self._endpoint.headers,
                proxy=None if self._endpoint.direct else True,
                compression=None,
                open_timeout=CONNECT_SECONDS,
                close_timeout=1,
                max_size=None,
            )
        except InvalidStatus as refused:
            status, body = refused.response.status_code, bytes(refused.response.body)
            error = PhasewatchError.from_response(self._url, status, body)
        except (OSError, WebSocketException) as failure:
            error = PhasewatchError.unreachable(self._url, failure)
            slow = isinstance(failure, TimeoutError)
            if slow and not self._started and await self._endpoint.is_alive():
                error = PhasewatchError("starting", f"{self._endpoint.url} is starting", 503)
        busy = error.status == 429 or error.status >= 500
        # An address that has never answered is more likely mistyped than restarting.
        if error.status in (401, 403) or not (busy or self._started):
            raise error
        raise Lost(error)

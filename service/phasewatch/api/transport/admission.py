"""When a caller is let in: one at a time, within the limit, and once the kernels are compiled."""

import asyncio

from starlette.types import ASGIApp, Receive, Scope, Send

from phasewatch.api.auth import is_public
from phasewatch.api.problems import answer
from phasewatch.api.transport.bodies import Turnstile, Uploads
from phasewatch.refusal import Refusal


class Admission:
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

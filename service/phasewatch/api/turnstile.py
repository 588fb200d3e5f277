"""Spreads a crowd of callers over turns of the event loop, so that streams get theirs between."""

import asyncio

from starlette.types import ASGIApp, Receive, Scope, Send


class Turnstile:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def wait(self) -> None:
        async with self._lock:
            await asyncio.sleep(0)


class OneAtATime:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._turnstile = Turnstile()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._turnstile.wait()
        await self._app(scope, receive, send)

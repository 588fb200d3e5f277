"""The viewer's socket, which follows a session through the store."""

import asyncio
from contextlib import aclosing

from fastapi import APIRouter, WebSocket
from pydantic import Field

from phasewatch.api import frames
from phasewatch.api.service import ServiceDep
from phasewatch.api.sockets import Address, Socket, accepted
from phasewatch.refusal import Refusal
from phasewatch.sessions.viewers import Cursor, Viewers
from phasewatch.store.history import StoredSession

router = APIRouter()


class WatchAddress(Address):
    heartbeat: float | None = Field(
        None, ge=0.1, le=60, description="Send a frame at least this often, in seconds."
    )


@router.websocket("/v1/sessions/{id}/watch")
async def watch(websocket: WebSocket, service: ServiceDep) -> None:
    async with accepted(websocket) as socket:
        address = socket.address(WatchAddress)
        greeting, cursor = await service.hub.peek(address.id, _greeting)
        await socket.greet(greeting)
        if address.since is not None:
            cursor = Cursor(cursor.id, cursor.key, address.since, address.since)
        async with asyncio.TaskGroup() as tasks:
            relays = [tasks.create_task(_relay(socket, service.viewers, cursor))]
            if address.heartbeat:
                relays.append(tasks.create_task(_beat(socket, address.heartbeat)))
            while (await socket.receive())["type"] == "websocket.receive":
                await socket.send(frames.error(Refusal("invalid", "this socket is read-only")))
                await asyncio.sleep(0)
            for relay in relays:
                relay.cancel()


def _greeting(stored: StoredSession) -> tuple[str, Cursor]:
    count = stored.count
    greeting = frames.ready(stored.options, stored.row.created, count, count, stored.last_time)
    return greeting, Cursor.at_end(stored)


async def _relay(socket: Socket, viewers: Viewers, cursor: Cursor) -> None:
    reported = None
    try:
        async with aclosing(viewers.follow(cursor)) as pages:
            async for page in pages:
                await socket.send_all(news := frames.of_page(page))
                if page.report != reported and (news or reported):
                    await socket.send(frames.report(page.count, reported := page.report))
    except Refusal as refusal:
        await socket.close(refusal)


async def _beat(socket: Socket, seconds: float) -> None:
    """A browser's script cannot see pings, and so cannot tell a quiet session from a dead line."""
    while True:
        await asyncio.sleep(seconds)
        await socket.send(frames.HEARTBEAT)

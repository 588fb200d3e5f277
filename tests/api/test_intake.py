import asyncio
from unittest.mock import Mock

import pytest
from uvicorn import Config
from uvicorn.server import ServerState
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from phasewatch.api.transport.connections import PARSED_AT_ONCE, BoundedSocket, PacedTransport

DATA = bytes(range(256)) * 50


def pausing_parser():
    """An intake whose parser pauses at each call, as uvicorn's does when it has a message."""
    transport, parsed = Mock(**{"is_closing.return_value": False}), []
    intake = PacedTransport(transport, lambda data: (parsed.append(data), intake.pause_reading()))
    return intake, transport, parsed


def test_the_socket_waits_until_the_parser_has_had_every_ration():
    async def feed():
        intake, transport, parsed = pausing_parser()
        intake.feed(DATA)
        while b"".join(parsed) != DATA:
            assert transport.pause_reading.called and not transport.resume_reading.called
            before = len(parsed)
            intake.resume_reading()
            await asyncio.sleep(0)
            assert len(parsed) == before + 1
        assert max(map(len, parsed)) == PARSED_AT_ONCE and transport.resume_reading.called

    asyncio.run(feed())


def test_what_waits_when_the_peer_goes_is_parsed_in_order():
    intake, _, parsed = pausing_parser()
    for data in (b"first", DATA, b"last"):
        intake.feed(data)
    assert parsed == [b"first"]

    async def finish():
        intake.finish((finished := asyncio.Event()).set)
        await finished.wait()

    asyncio.run(finish())
    assert b"".join(parsed) == b"first" + DATA + b"last"


async def connected():
    """A socket whose application has accepted it, and has a message that it has not yet read."""
    accepted = asyncio.Event()

    async def app(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        accepted.set()
        await asyncio.Event().wait()

    transport = Mock(**{"is_closing.return_value": False, "get_write_buffer_size.return_value": 0})
    transport.get_extra_info.side_effect = lambda name: peer if name == "socket" else None
    peer = Mock(**{f"get{end}name.return_value": ("127.0.0.1", 1) for end in ("sock", "peer")})
    socket = BoundedSocket(Config(app, log_config=None), ServerState(), {})
    socket.connection_made(transport)
    socket.data_received(ClientProtocol(parse_uri("ws://localhost")).connect().serialize())
    await accepted.wait()
    socket.data_received(frames((Opcode.TEXT, b"first")))
    return socket, transport


def frames(*parts):
    return b"".join(Frame(*part).serialize(mask=True) for part in parts)


def test_a_ping_that_can_no_longer_be_answered_loses_no_frame():
    async def feed():
        socket, transport = await connected()
        socket.data_received(frames((Opcode.PING, b""), (Opcode.TEXT, b"last")))
        transport.write.side_effect = RuntimeError("closed")  # as uvloop's does after a reset
        socket.connection_lost(ConnectionResetError())
        return [(await socket.receive()).get("text") for _ in range(2)]

    assert asyncio.run(feed()) == ["first", "last"]


@pytest.mark.parametrize("gone", [False, True])
def test_bad_text_and_a_close_that_waited_end_the_connection(gone):
    async def feed():
        socket, transport = await connected()
        socket.data_received(frames((Opcode.TEXT, b"\xff"), (Opcode.CLOSE, b"")))
        if gone:
            socket.connection_lost(ConnectionResetError())
            assert not socket.connections
        else:
            await socket.receive()
            await asyncio.sleep(0)
            assert transport.abort.called

    asyncio.run(feed())

import asyncio
from unittest.mock import Mock

from phasewatch.api.intake import RATION, Intake

DATA = bytes(range(256)) * 50


def pausing_parser():
    """An intake whose parser pauses at each call, as uvicorn's does when it has a message."""
    transport, parsed = Mock(**{"is_closing.return_value": False}), []
    intake = Intake(transport, lambda data: (parsed.append(data), intake.pause_reading()))
    return intake, transport, parsed


def test_the_socket_waits_until_the_parser_has_had_every_ration():
    async def feed():
        intake, transport, parsed = pausing_parser()
        intake.take(DATA)
        while b"".join(parsed) != DATA:
            assert transport.pause_reading.called and not transport.resume_reading.called
            before = len(parsed)
            intake.resume_reading()
            await asyncio.sleep(0)
            assert len(parsed) == before + 1
        assert max(map(len, parsed)) == RATION and transport.resume_reading.called

    asyncio.run(feed())


def test_what_waits_when_the_peer_goes_is_parsed_in_order():
    intake, _, parsed = pausing_parser()
    for data in (b"first", DATA, b"last"):
        intake.take(data)
    assert parsed == [b"first"]
    intake.finish()
    assert b"".join(parsed) == b"first" + DATA + b"last"

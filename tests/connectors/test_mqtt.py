"""MQTT against Mosquitto, through restarts of each side."""

import asyncio
import json
import math
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest
from paho.mqtt.publish import multiple

from phasewatch import metrics
from phasewatch.connectors.inputs import mqtt, payloads
from phasewatch.connectors.options import BadSetting, ConnectorOptions
from phasewatch.refusal import Refusal
from phasewatch.store import commits, listing
from phasewatch.store.options import SessionOptions
from tests.connectors.running import running_hub, until
from tests.programs import mosquitto


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "RETRY_SECONDS", 0.05)
    monkeypatch.setattr(mqtt, "LEASE_SECONDS", 1)
    with mosquitto(tmp_path) as running:
        yield running


@asynccontextmanager
async def subscribed(hub, broker, topics="plant/# yard/+/level"):
    options = ConnectorOptions(mqtt=f"mqtt://127.0.0.1:{broker.port}", mqtt_topics=topics)
    task = asyncio.create_task(mqtt.Mqtt(options).run(hub))
    try:
        await until(lambda: metrics.BROKERS.collect()[0].samples[0].value)
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def publish(broker, topic, contents, retain=False):
    messages = [(topic, json.dumps(content), 1, retain) for content in contents]
    await asyncio.to_thread(multiple, messages, "127.0.0.1", broker.port)


async def stored(hub, id, last):
    """All of a session's values, once they end with `last`."""

    async def values():
        with suppress(Refusal):
            found = await hub.read(id, lambda it: it.log(0, it.count).values[:, 0].tolist())
            return found[-1:] == [last] and found

    return await until(values)


@pytest.mark.parametrize(
    ("payload", "time", "fields"),
    [
        ("21.5", None, {"value": 21.5}),
        ("+007", None, {"value": 7}),
        ('{"time": 1700000000.5, "a": 1, "on": true, "s": "x"}', 1700000000.5, {"a": 1}),
        ('{"ts": 1700000000500, "motor": {"rpm": 2}}', 1700000000.5, {"motor.rpm": 2}),
        ('{"timestamp": "1970-01-01T00:01:00Z", "name": "m", "fields": {"a": 1}}', 60, {"a": 1}),
        ('[{"value": 3}]', None, {"value": 3}),
    ],
)
def test_payloads(payload, time, fields):
    (point,) = payloads.parse(payload.encode())
    assert (point.time, point.fields) == (time, fields)


def test_null_is_a_missing_sample():
    assert math.isnan(payloads.parse(b'{"a": null}')[0].fields["a"])


def test_a_tag_that_is_no_text_or_number_is_passed_over():
    payload = b'{"a": 1, "tags": {"line": 2, "deep": %b}}' % (b"[" * 1000 + b"]" * 1000)
    assert payloads.parse(payload)[0].labels == {"line": "2"}


SPARSE = json.dumps([{f"f{n}": 1 for n in range(200)}, *[1] * 1000]).encode()


@pytest.mark.parametrize(
    "payload",
    [b"on", b"inf", b"\xff", b'{"time": "noon"}', b'{"ts": []}', b'{"": 1}', SPARSE],
    ids=lambda payload: repr(payload[:16]),
)
def test_a_payload_that_holds_no_reading(payload):
    with pytest.raises(ValueError):
        payloads.parse(payload)


@pytest.mark.parametrize(
    "given",
    [
        {"mqtt": "http://u:secret@h"},
        {"mqtt": "mqtt://u:secret@h:x"},
        *({"mqtt_topics": topics} for topics in ("a#", "a/# a", "a/+/c a/b/#", "$share/g/a")),
    ],
)
def test_a_bad_setting_is_named_without_its_password(given):
    with pytest.raises(BadSetting, match="--mqtt") as refusal:
        mqtt.Mqtt(ConnectorOptions(**{"mqtt": "mqtt://127.0.0.1"} | given))
    assert "secret" not in str(refusal.value)


def test_nothing_is_lost_or_doubled_through_a_restart_of_each_side(tmp_path, broker):
    async def run():
        async with running_hub(tmp_path) as hub, subscribed(hub, broker):
            await publish(broker, "plant/a", [0, "junk", 1], retain=True)
            await stored(hub, "plant/a", 1)
        await publish(broker, "plant/a", [2, 2, 3])
        broker.stop()
        broker.start()
        async with running_hub(tmp_path) as hub, subscribed(hub, broker, "plant/+"):
            await stored(hub, "plant/a", 3)
            broker.stop()
            broker.start()
            await publish(broker, "plant/a", [4, 5])
            assert await stored(hub, "plant/a", 5) == [0, 1, 2, 2, 3, 4, 5]

    asyncio.run(run())


@pytest.mark.parametrize("committed", [False, True])
def test_a_death_on_either_side_of_the_commit(tmp_path, broker, committed):
    async def run():
        async with running_hub(tmp_path) as hub:
            write, died = hub.write, asyncio.Event()

            async def write_and_die(batches):
                if committed:
                    await write(batches)
                else:
                    await hub.database.write(
                        listing.create, SessionOptions(id="plant/new"), hub.limits
                    )
                died.set()
                await asyncio.Future()

            async with subscribed(hub, broker):
                await publish(broker, "plant/a", [7])
                await stored(hub, "plant/a", 7)
            await publish(broker, "plant/new", [5])
            await publish(broker, "plant/a", [7, 7])
            await publish(broker, "plant/b", [{"time": 1, "v": 1}, {"time": 2, "v": 2}])
            hub.write = write_and_die
            async with subscribed(hub, broker):
                await died.wait()
            hub.write = write
            async with subscribed(hub, broker):
                await publish(broker, "plant/a", [7, 8])
                assert await stored(hub, "plant/a", 8) == [7, 7, 7, 7, 8]
                assert await stored(hub, "plant/new", 5) == [5]
                assert await stored(hub, "plant/b", 2) == [1, 2]

    asyncio.run(run())


def test_a_commit_that_fails_and_then_succeeds_doubles_nothing(tmp_path, broker, monkeypatch):
    append, failures = commits.append, []

    def append_after_failing(*arguments):
        if len(failures) < 12:
            failures.append(None)
            raise OSError
        return append(*arguments)

    async def run():
        async with running_hub(tmp_path) as hub, subscribed(hub, broker):
            await publish(broker, "plant/a", [1])
            await stored(hub, "plant/a", 1)
            monkeypatch.setattr(commits, "append", append_after_failing)
            await publish(broker, "plant/a", [2])
            await until(lambda: len(failures) == 12)
            await publish(broker, "plant/a", [3])
            assert await stored(hub, "plant/a", 3) == [1, 2, 3]

    asyncio.run(run())


def test_a_disconnection_that_fails_does_not_undo_a_stop(tmp_path, broker, monkeypatch):
    leave = mqtt.Client.__aexit__

    async def leave_and_fail(*arguments):
        await leave(*arguments)
        raise mqtt.MqttError("Operation timed out")

    async def run():
        async with running_hub(tmp_path) as hub, asyncio.timeout(60) as wait:
            async with subscribed(hub, broker):
                monkeypatch.setattr(mqtt.Client, "__aexit__", leave_and_fail)
            assert not wait.expired()

    asyncio.run(run())


def test_replicas_take_each_message_once_and_stand_in_for_each_other(tmp_path, broker, postgres):
    async def run():
        async with running_hub(tmp_path, postgres.url) as second, AsyncExitStack() as leader:
            first = await leader.enter_async_context(running_hub(tmp_path, postgres.url))
            await leader.enter_async_context(subscribed(first, broker))
            async with subscribed(second, broker):
                await publish(broker, "plant/a", range(100))
                await stored(second, "plant/a", 99)
                await publish(broker, "plant/a", range(100, 200))
                await leader.aclose()
                await publish(broker, "plant/a", range(200, 300))
                assert await stored(second, "plant/a", 299) == list(range(300))

    asyncio.run(run())

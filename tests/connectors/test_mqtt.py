"""MQTT against Mosquitto, through restarts of each side."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest
from paho.mqtt.publish import multiple

from phasewatch import metrics
from phasewatch.connectors.inputs import mqtt
from phasewatch.connectors.options import BadSetting, ConnectorOptions
from phasewatch.refusal import Refusal
from phasewatch.store import commits, listing
from phasewatch.store.schemas import SessionFilter, SessionOptions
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

            async def write_and_die(batches, resent):
                if committed:
                    await write(batches, resent)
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


def test_a_busy_broker_gives_a_session_to_each_device_and_none_to_its_settings(tmp_path, broker):
    def cpu(name, second, idle):
        tags = {"cpu": name, "host": "a"}
        return {"name": "cpu", "tags": tags, "fields": {"idle": idle}, "timestamp": second}

    def radio(id, degrees):
        return {"time": "2026-01-05 14:32:00", "model": "TH", "id": id, "temperature_C": degrees}

    async def run():
        async with running_hub(tmp_path) as hub:
            older = SessionOptions(id="telegraf/b/cpu", labels={"cpu": "cpu1"}, channels=["idle"])
            await hub.database.write(listing.create, older, hub.limits)
            async with subscribed(hub, broker, "#"):
                await publish(broker, "zigbee2mqtt/bridge/devices", [[{"network_address": 1}]])
                await publish(broker, "homeassistant/sensor/a/config", [{"qos": 1}])
                await publish(
                    broker, "rtl_433/pi/events", [radio(1, 20), radio(2, 5), radio(1, 21)]
                )
                metrics = [cpu("cpu0", 1, 10), cpu("cpu1", 1, 90), cpu("cpu0", 2, 11)]
                await publish(broker, "telegraf/b/cpu", [{"metrics": metrics}])
                await publish(broker, "telegraf/a/cpu", metrics)
                expected = {
                    "rtl_433/pi/events,id=1,model=TH": [20, 21],
                    "rtl_433/pi/events,id=2,model=TH": [5],
                    "telegraf/a/cpu,cpu=cpu0,host=a": [10, 11],
                    "telegraf/a/cpu,cpu=cpu1,host=a": [90],
                    "telegraf/b/cpu,cpu=cpu0,host=a": [10, 11],
                    "telegraf/b/cpu": [90],
                }
                for id, values in expected.items():
                    assert await stored(hub, id, values[-1]) == values
                assert (await hub.page(SessionFilter(), None, 10, False))[2] == len(expected)

    asyncio.run(run())

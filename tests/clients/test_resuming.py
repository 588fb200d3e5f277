"""Whatever happens to the server, either client delivers what the library computes, once."""

import functools
import sqlite3
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from benchmarks.signals import ar, henon
from phasewatch import Predictor, scan
from phasewatch_client import PhasewatchError
from tests.clients.producers import FIELDS
from tests.server import free_port
from tests.streaming import wait_for

SIGNAL = np.concatenate([ar(10_000), henon(8_000), ar(8_000, seed=1)])
SIGNAL[[0, 777, 12_345]] = np.nan


@functools.cache
def uninterrupted():
    return Predictor("auto").run(SIGNAL), scan(SIGNAL)


def assert_uninterrupted(record):
    predictions, found = uninterrupted()
    lengths = [len(part["next"]) for part in record.parts]
    assert [part["index"] for part in record.parts] == [0, *np.cumsum(lengths)[:-1]]
    np.testing.assert_array_equal(record.column("values"), SIGNAL)
    for field in FIELDS[1:]:
        np.testing.assert_array_equal(record.column(field), getattr(predictions, field))
    readings = [(reading["index"], reading["verdict"]) for reading in record.readings]
    assert readings == [(window.index, window.verdict) for window in found.windows]
    events = [(event["index"], event["kind"], event["onset"]) for event in record.events]
    assert events == [(event.index, event.kind, event.onset) for event in found.events]
    assert len(events) >= 2


def failure(call, *arguments, **options):
    with pytest.raises(PhasewatchError) as caught:
        call(*arguments, **options)
    return caught.value


def test_restarts_cost_producer_and_viewer_nothing(produce, guarded, name):
    token = guarded.settings["token"]
    producer = produce(guarded.url, name, token=token)
    viewer = produce(guarded.url, name, token=token, viewer={"since": 0})
    producer.send(SIGNAL[:15_000])
    wait_for(lambda: producer.answered > 10_000 and viewer.answered)
    guarded.kill()
    producer.send(SIGNAL[15_000:])
    guarded.start()
    wait_for(lambda: producer.answered > 17_000)
    guarded.stop()
    guarded.start()
    producer.close()
    assert_uninterrupted(producer)

    wait_for(lambda: len(viewer.readings) == len(producer.readings))
    guarded.http.delete(f"/v1/sessions/{name}")
    assert viewer.failure() == "not_found"
    assert_uninterrupted(viewer)


@pytest.mark.parametrize("binary", [True, False])
def test_lost_replies_and_events_are_replayed(produce, server, relay, name, binary):
    producer = produce(relay.url, name, binary=binary)
    viewer = produce(relay.url, name, viewer={"since": 0})
    producer.send(SIGNAL[:9_500])
    producer.flush()
    wait_for(lambda: viewer.answered)
    relay.deaf = True
    producer.send(SIGNAL[9_500:14_100])
    wait_for(lambda: server.http.get(f"/v1/sessions/{name}/events").json()["total"])
    assert producer.answered == 9_500
    relay.cut()
    for part in np.array_split(SIGNAL[14_100:], 7):
        answered = producer.answered
        producer.send(part)
        wait_for(lambda: producer.answered > answered)  # noqa: B023
        relay.cut()
    producer.close()
    assert_uninterrupted(producer)

    wait_for(lambda: len(viewer.readings) == len(producer.readings))
    server.http.delete(f"/v1/sessions/{name}")
    assert viewer.failure() == "not_found"
    assert_uninterrupted(viewer)


@pytest.mark.parametrize("binary", [True, False])
def test_channels_inputs_times_and_alarms_survive_lost_links(produce, server, relay, name, binary):
    rows = np.column_stack([SIGNAL[8_000:14_000], ar(6_000, seed=2), np.sin(np.arange(6_000))])
    rows[3_000:3_400, 1] = np.nan
    times = 1.8e9 + np.arange(6_000) + 500 * (np.arange(6_000) >= 1_234)
    columns = {"channels": ["EEG Fp1-Ref", "ns=2;s=FIC101.PV"], "inputs": ["2#u"]}
    name = f"plant/{name}?a=%2F"
    producer = produce(relay.url, name, binary=binary, **columns)
    for part in np.array_split(np.arange(6_000), 5):
        answered = producer.answered
        producer.send(rows[part], times[part])
        wait_for(lambda: producer.answered > answered)  # noqa: B023
        relay.cut()
    producer.close()

    np.testing.assert_array_equal(producer.column("values").reshape(-1, 3), rows)
    expected = Predictor(**columns).run(rows, times)
    np.testing.assert_array_equal(producer.column("next").reshape(-1, 2), expected.next)
    found = scan(rows, times=times, **columns)
    fields = "kind", "channels", "index", "onset", "end", "onset_time"
    last = {alarm["id"]: [alarm[field] for field in fields] for alarm in producer.alarms}
    wanted = [[alarm.model_dump(mode="json")[f] for f in fields] for alarm in found.alarms]
    assert sorted(last.values(), key=str) == sorted(wanted, key=str)
    assert "missing" in [alarm.kind for alarm in found.alarms]
    assert len(set(map(str, producer.alarms))) == len(producer.alarms)


@contextmanager
def outage(server):
    with closing(sqlite3.connect(server.database, timeout=30, isolation_level=None)) as store:
        store.execute("ALTER TABLE sessions RENAME TO away")
        try:
            yield
        finally:
            store.execute("ALTER TABLE away RENAME TO sessions")
    wait_for(server.is_ready)


def test_no_frame_in_flight_can_take_the_place_of_a_refused_one(guarded, name):
    with guarded.connect(f"{name}/stream?producer=me") as socket:
        socket.recv()
        with outage(guarded), pytest.raises(ConnectionClosed) as closed:
            for _ in range(500):
                socket.send(np.ones(1).tobytes())
                assert isinstance(socket.recv(), bytes)
                time.sleep(0.01)
    assert closed.value.rcvd.code == 1013


def test_a_store_outage_costs_nothing(produce, guarded, name):
    producer = produce(guarded.url, name, token=guarded.settings["token"])
    producer.send(SIGNAL[:2_000])
    producer.flush()
    with outage(guarded):
        producer.send(SIGNAL[2_000:2_500])
        wait_for(lambda: not guarded.is_ready())
        producer.send(SIGNAL[2_500:])
        time.sleep(0.3)
        assert producer.answered <= 2_500
    producer.close()
    assert_uninterrupted(producer)


def test_goes_on_from_an_existing_session(produce, server, name):
    with server.connect(f"{name}/stream?model=linear") as socket:
        socket.send(SIGNAL[:100].tobytes())
        socket.recv(), socket.recv()
    producer = produce(server.url, name)
    producer.send(SIGNAL[100:200])
    producer.close()
    assert producer.parts[0]["index"] == 100
    expected = Predictor("linear").run(SIGNAL[:200]).next[100:]
    np.testing.assert_array_equal(producer.column("next"), expected)
    assert failure(producer.send, [1.0]).code == "closed"


@pytest.mark.parametrize("unheard", [False, True])
@pytest.mark.parametrize("code", ["superseded", "not_found"])
def test_never_takes_a_session_back(produce, server, relay, name, code, unheard):
    producer = produce(relay.url, name, model="linear")
    producer.send([1.0, 2.0])
    producer.flush()
    relay.deaf = unheard
    path = f"/v1/sessions/{name}"
    if code == "superseded":
        server.http.post(f"{path}/samples", json=[3.0]).raise_for_status()
    else:
        server.http.delete(path).raise_for_status()
    if unheard:
        relay.cut()
    assert failure(lambda: (producer.send([4.0]), producer.close())).code == code
    assert failure(producer.send, [5.0]).code == code
    time.sleep(0.2)
    assert relay.connections == 1 + unheard
    assert server.http.get(path).json().get("index") == (3 if code == "superseded" else None)


def test_goes_on_when_the_session_has_been_given_another_model(produce, server, relay, name):
    producer = produce(relay.url, name, model="linear")
    producer.send([1.0, 2.0])
    producer.flush()
    server.http.patch(f"/v1/sessions/{name}", json={"model": {"kind": "grbf"}}).raise_for_status()
    relay.cut()
    producer.send([3.0])
    producer.close()
    assert producer.answered == 3


def test_gives_up_when_patience_ends(produce, relay, name):
    producer = produce(relay.url, name, patience=0.3)
    relay.close()
    producer.send([1.0])
    assert failure(producer.close).code == "unreachable"


def test_a_first_connection_fails_with_its_cause(produce, server, guarded, name):
    nobody = f"127.0.0.1:{free_port()}"
    error = failure(produce, nobody, name)
    assert error.code == "unreachable"
    assert nobody in error.message
    for token in (None, "wrong"):
        error = failure(produce, guarded.url, name, token=token)
        assert (error.code, error.status) == ("unauthorized", 401)
    assert failure(produce, f"{server.url}/elsewhere", name).status in (403, 404)
    assert failure(produce, server.url, "line\nbreak").code == "invalid"
    assert "prnn" in failure(produce, server.url, name, model="oracle").message
    produce(server.url, name, model="linear").close()
    assert failure(produce, server.url, name, model="grbf").code == "model_mismatch"
    assert produce(server.url, "never-made", viewer={}).failure() == "not_found"

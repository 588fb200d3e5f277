"""The Python client's own surface."""

import asyncio
import gc
import inspect
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest

from benchmarks.signals import ar, henon
from phasewatch import Predictor
from phasewatch_client import AsyncClient, AsyncStream, Client, PhasewatchError, Stream
from phasewatch_client.backlog import FRAME_ROWS, IN_FLIGHT, Backlog
from phasewatch_client.frames import Shape
from phasewatch_client.samples import as_table
from tests.streaming import wait_for


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.mark.parametrize("binary", [True, False])
def test_update_and_run_match_the_library(client, name, binary):
    signal = henon(45_000)
    expected = Predictor("linear").run(signal)
    client.create_session(name, model={"kind": "linear"}, monitor=None)
    with client.stream(name, binary=binary) as stream:
        assert [stream.update(value) for value in signal[:5]] == list(expected.next[:5])
        assert len(stream.run([])) == 0
        result = stream.run(signal[5:])
    assert (result.index, stream.index, stream.stored) == (5, 45_000, 45_000)
    for field in ("next", "lower", "upper", "score"):
        np.testing.assert_array_equal(getattr(result, field), getattr(expected, field)[5:])


def test_concurrent_calls_each_get_their_own_predictions(server, name):
    signal = henon(3_000)
    readings = []

    async def main():
        async def on_nature(reading):
            readings.append((reading["index"], (await client.session(name))["id"]))

        async with (
            AsyncClient(server.ws_url) as client,
            client.stream(name, on_nature=on_nature) as stream,
        ):
            return await asyncio.gather(*map(stream.run, np.split(signal, [1, 3, 1_700])))

    results = asyncio.run(main())
    assert [result.index for result in results] == [0, 1, 3, 1_700]
    joined = np.concatenate([result.next for result in results])
    np.testing.assert_array_equal(joined, Predictor("auto").run(signal).next)
    assert readings == [(1_000, name), (2_000, name), (3_000, name)]


def test_rest_calls(client, name, tmp_path):
    chaos = henon(2_100)
    assert client.create_session(name, model={"kind": "linear"})["model"]["kind"] == "linear"
    assert client.post_samples(name, [0.1, np.nan])["index"] == 0
    assert len(client.post_samples(name, [np.nan, *chaos], index=1)["next"]) == 2_100
    assert client.session(name)["index"] == 2_102
    assert client.sessions(after=name[:-1], limit=1)["sessions"][0]["id"] == name
    assert client.history(name, start=1, limit=2)["values"] == [None, chaos[0]]
    assert [window["index"] for window in client.windows(name, after=1_000)["windows"]] == [2_000]
    assert client.events(name, offset=0, limit=1) == {"events": [], "total": 0}
    assert client.fidelity(name) == client.request("GET", f"/v1/sessions/{name}/fidelity").json()

    client.import_session(client.export_session(name), id=f"{name}:copy")
    assert client.forecast(f"{name}:copy", 3) == client.forecast(name, steps=3)
    client.delete_session(name)
    with pytest.raises(PhasewatchError, match=name) as caught:
        client.session(name)
    assert (caught.value.status, caught.value.code) == (404, "not_found")

    answer = client.analyze(chaos[:1_000], baseline=ar(1_000), surrogates=39)
    assert answer["drift"]["kind"] == "became_nonlinear"
    assert len(client.scan(chaos, window=700)["windows"]) == 3

    file = tmp_path / "two & more.csv"
    file.write_text("left,right\n1.5,7.25\n0.5,-200\n2.5,3.5\n")
    assert client.read_file(file, column="right", missing=-200)["values"] == [7.25, None, 3.5]
    with pytest.raises(PhasewatchError) as caught:
        client.read_file(file)
    assert (caught.value.code, caught.value.columns) == ("unreadable_file", ["left", "right"])


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 3],
        iter([np.float32(1), float("nan"), 3]),
        np.array([1, 0, np.nan, 0, 3], dtype=">f4")[::2],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.Series([1, None, 3], index=[9, 8, 7]),
        pd.Series([1, None, 3], dtype="Int64"),
        np.array([[1], [np.nan], [3]]),
        np.array([[1, np.nan, 3]]),
        pl.Series([1, None, 3]),
    ],
)
def test_takes_any_sequence(values):
    assert as_table(values).as_json()["values"] == [1, None, 3]


@pytest.mark.parametrize(
    "values",
    ["12", b"12345678", ["1"], [1, np.inf], np.ones((2, 2)), {1: 2}, pd.DataFrame([[1, 2]]), [1j]],
)
def test_refuses_what_is_not_a_signal(client, name, values):
    with client.stream(name, model="linear") as stream, pytest.raises(ValueError, match="sample"):
        stream.send(values)


def test_mistakes_leave_the_stream_usable(client, name):
    with pytest.raises(TypeError, match="on_event"):
        client.stream(name, on_event=print)
    with pytest.raises(ValueError, match="address"):
        Client("ftp://127.0.0.1")
    with pytest.raises(ValueError, match="session id"):
        client.session("..")
    with client.stream(name) as stream:
        with pytest.raises(ValueError, match="sample 1 is infinite"):
            stream.send([1, np.inf])
        assert stream.run([2.0]).index == 0


def test_a_callback_that_fails_reaches_the_caller(client, name):
    stream = client.stream(name, on_predictions=lambda _: stream.update(0))
    stream.send(1)
    with pytest.raises(RuntimeError, match="its own stream"):
        stream.close()


def test_an_exception_in_the_caller_loses_no_sample(client, name):
    with pytest.raises(ZeroDivisionError), client.stream(name, model="linear") as stream:
        stream.send(ar(900))
        raise ZeroDivisionError
    assert stream.stored == 900


def test_works_inside_a_running_loop_and_leaves_no_thread(server, name):
    async def notebook():
        with Client(server.url) as client, client.stream(name) as stream:
            stream.update(1.0)
            return next(client.watch(name, since=0))["predictions"].values[0]

    before = set(threading.enumerate())
    assert asyncio.run(notebook()) == 1.0
    wait_for(lambda: (gc.collect(), set(threading.enumerate()) <= before)[1])


def test_a_script_needs_no_numpy_and_no_close(client, server, name):
    script = f"""
import sys
sys.modules["numpy"] = sys.modules["numba"] = sys.modules["phasewatch"] = None
from phasewatch_client import Client
Client({server.url!r}).stream({name!r}, model="linear").send(range(2500))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert client.session(name)["index"] == 2_500


def test_the_backlog_bounds_what_is_in_flight_and_forgets_what_is_stored():
    backlog = Backlog(7, 7, Shape(), None)
    backlog.add(*as_table(range(3 * IN_FLIGHT))[:2])
    frames = list(iter(backlog.next_frame, None))
    assert [index for index, *_ in frames] == list(range(7, 7 + IN_FLIGHT, FRAME_ROWS))
    backlog.answered = backlog.end
    backlog.store(backlog.end)
    assert len(backlog._values) == 0
    with pytest.raises(PhasewatchError, match="at sample 7"):
        backlog.resume(7, Shape())  # as after a restore from an old backup


@pytest.mark.parametrize(("blocking", "awaited"), [(Client, AsyncClient), (Stream, AsyncStream)])
def test_the_blocking_classes_lack_nothing(blocking, awaited):
    public = {name for name, _ in inspect.getmembers(awaited) if not name.startswith("_")}
    assert public - set(dir(blocking)) <= {"open"}

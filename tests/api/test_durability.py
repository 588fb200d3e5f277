"""Kills, restarts, full disks and damage."""

import itertools
import json
import random
import resource
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from benchmarks.signals import ar, henon
from phasewatch import Predictor
from tests.server import Server
from tests.streaming import (
    PLANT,
    assert_table_uninterrupted,
    assert_uninterrupted,
    changing_signal,
    exchange,
    history,
    metric,
    plant,
    read_until_stored,
    receive,
    rows_of,
    stored_in,
    stream,
    stream_table,
    table_frame,
    wait_for,
)


def test_fifty_kills_lose_nothing_that_was_stored(tmp_path):
    """Each kill cuts off two producers: one of plain samples, and one of a table in time."""
    values = np.concatenate([(ar, henon)[part % 2](8000, seed=part) for part in range(6)])
    table, times = plant(12_000)
    expected = Predictor().run(values).rows
    chance, stored, table_stored = random.Random(0), 0, 0
    with Server(tmp_path) as server:
        server.http.post("/v1/sessions", json={"id": "table", **PLANT})
        for kills in itertools.count():
            if kills >= 50 and stored > 20_000 and table_stored > 2_000:
                break  # a busy machine gets less far between two kills
            with (
                server.connect("killed/stream") as socket,
                server.connect("table/stream") as other,
                suppress(ConnectionClosed),
            ):
                index, row = receive(socket)["index"], receive(other)["index"]
                assert index >= stored and row >= table_stored
                killer = threading.Timer(chance.uniform(0, 0.35), server.kill)
                killer.start()
                limit, last_row = min(len(values), index + 1900), min(len(table), row + 400)
                while True:
                    if row < last_row:
                        reply = exchange(other, table_frame(table, times, row, row + 25))
                        row, table_stored = row + len(reply["next"]), reply["stored"]
                    if index < limit:
                        stop = min(limit, index + chance.choice([1, 20, 150]))
                        socket.send(json.dumps(values[index:stop].tolist()))
                    frame = receive(socket, "predictions" if index < limit else "stored")
                    stored = max(stored, stored_in(frame))
                    if frame["type"] == "predictions":
                        np.testing.assert_array_equal(rows_of(frame), expected[index:stop])
                        index = stop
                        killer.finished.wait(0.005)
            killer.join()
            server.start()
        stream(server, "killed", values)
        assert_uninterrupted(server, "killed", values)
        stream_table(server, "table", table, times)
        assert_table_uninterrupted(server, "table", table, times)


def test_sigterm_loses_nothing_that_was_answered(tmp_path):
    values = changing_signal()
    with Server(tmp_path) as server:
        server.http.post("/v1/dvv", json={"values": ar(1000).tolist(), "session": "stopped"})
        with server.connect("stopped/stream") as socket:
            receive(socket)
            exchange(socket, values[:7001].tolist())
            server.stop()
        server.start()
        assert server.http.get("/v1/sessions/stopped").json()["index"] == 7001
        stream(server, "stopped", values)
        assert_uninterrupted(server, "stopped", values)
        later = server.http.post(
            "/v1/dvv", json={"values": values[-1000:].tolist(), "session": "stopped"}
        )
        assert later.json()["drift"]["kind"] == "became_nonlinear"


def test_sigterm_tells_the_caller_of_a_long_analysis_to_try_again(tmp_path):
    body = {"values": ar(100_000).tolist(), "window": 50_000, "hop": 3}
    with Server(tmp_path) as server, ThreadPoolExecutor() as caller:
        answer = caller.submit(server.http.post, "/v1/dvv/scan", json=body)
        wait_for(lambda: metric(server, "phasewatch_analyses") == 1)
        server.stop()
        assert (answer.result().status_code, answer.result().json()["code"]) == (503, "stopping")


def test_an_idle_session_leaves_memory_and_comes_back(tmp_path):
    values = changing_signal(12_000)
    with Server(tmp_path, idle=0.2, silence=0.2) as server:
        stream(server, "idle", values[:11_500])
        wait_for(lambda: metric(server, "phasewatch_sessions_loaded") == 0)
        stream(server, "idle", values)
        assert_uninterrupted(server, "idle", values)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux to refuse writes")
def test_a_full_disk_is_reported_and_recovered_from(tmp_path):
    def allow(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with Server(tmp_path) as server, server.connect("full/stream") as socket:
        receive(socket)
        exchange(socket, [1, 2])
        read_until_stored(socket, 2)
        server.http.post("/v1/sessions", json={"id": "posted"})
        server.http.post("/v1/sessions/posted/samples", json=1)

        allow(0)
        assert server.http.post("/v1/sessions").json()["code"] == "store_unavailable"
        assert not server.is_ready()
        allow(resource.RLIM_INFINITY)
        assert server.is_ready()

        allow(0)
        assert exchange(socket, 3)["stored"] == 2
        wait_for(lambda: not server.is_ready())
        assert exchange(socket, 4)["code"] == "store_unavailable"
        refused = server.http.post("/v1/sessions/posted/samples", json=2)
        assert (refused.status_code, refused.json()["code"]) == (503, "store_unavailable")

        allow(resource.RLIM_INFINITY)
        assert receive(socket, "stored")["index"] == 3
        assert server.is_ready()
        assert exchange(socket, 4)["index"] == 3
        assert history(server, "full")["values"] == [1, 2, 3, 4]
        assert history(server, "posted")["values"] == [1]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mounting = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk]
    if subprocess.run(mounting, capture_output=True).returncode:
        yield None
    else:
        yield disk
        subprocess.run(["umount", disk], check=True)


def test_deleting_works_on_a_full_disk_and_gives_the_space_back(tmp_path, small_disk):
    """Where no small disk can be mounted, only the giving back is tested."""
    store = (small_disk or tmp_path) / "store.db"
    quiet = {"model": {"kind": "linear"}, "monitor": None}
    with Server(tmp_path, store=f"sqlite:///{store}") as server:
        for id in ("large", "small"):
            server.http.post("/v1/sessions", json={"id": id, **quiet})
        stream(server, "large", ar(150_000), size=10_000)
        if small_disk:
            with suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler:
                while filler.write(bytes(4096)):
                    pass
            frame = ar(10_000).tolist()
            wait_for(lambda: server.http.post("/v1/sessions/large/samples", json=frame).is_error)
        assert server.http.delete("/v1/sessions/large").status_code == 204
        posted = server.http.post("/v1/sessions/small/samples", json=1)
        assert posted.json().get("stored") == 1, posted.text
        assert store.stat().st_size < 500_000


def test_damage_is_confined_and_what_can_be_read_carries_on(tmp_path):
    damage = {
        "snapshot": "UPDATE snapshots SET state = substr(state, 9) WHERE key = 1",
        "progress": "UPDATE summaries SET progress = '{' WHERE key = 2",
        "log": "DELETE FROM segments WHERE key = 3 AND start <= 2050 AND stop > 2050",
        "options": "UPDATE sessions SET options = '{' WHERE key = 4",
    }
    values = ar(3000)
    with Server(tmp_path) as server:
        for id in (*damage, "sound"):
            for stop in (700, 1400, 2100):
                stream(server, id, values[:stop])
        server.stop()
        with closing(sqlite3.connect(server.database)) as store:
            store.executescript(";".join(damage.values()))
        server.start()
        assert len(server.http.get("/v1/sessions").json()["sessions"]) == 5
        for id in ("snapshot", "progress", "options"):
            export = server.http.get(f"/v1/sessions/{id}/export").raise_for_status().content
            copy = server.http.post(f"/v1/sessions/import?id={id}-copy", content=export)
            assert copy.json()["index"] == 2100
        for id in ("log", "options"):
            with server.connect(f"{id}/stream") as socket:
                assert receive(socket)["code"] == "session_damaged"
            assert server.http.delete(f"/v1/sessions/{id}").status_code == 204
        assert server.http.get("/v1/sessions/snapshot/forecast").status_code == 200
        assert stream(server, "progress", values)
        for id in ("snapshot", "sound"):
            stream(server, id, values)
            assert_uninterrupted(server, id, values)

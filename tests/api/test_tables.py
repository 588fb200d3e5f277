"""Sessions of named channels in time, their alarms, and finding them among others."""

import csv
import json
import struct
from datetime import UTC, datetime
from urllib.parse import quote

import numpy as np
import pytest

from benchmarks.signals import ar
from phasewatch import Predictor
from phasewatch.alarms.alarm import Alarm
from tests.streaming import (
    PLANT,
    alarms_of,
    assert_table_uninterrupted,
    exchange,
    history,
    of_type,
    plant,
    receive,
    rows_of,
    stream_table,
    table_frame,
)

ID = quote(NAME := "plant/cdu 2#FIC101;ns=2?é%", safe="")
PATH = f"/v1/sessions/{ID}"
VALUES, TIMES = plant(5000)


@pytest.fixture(scope="module")
def frames(server):
    created = server.http.post("/v1/sessions", json={"id": NAME, "labels": {"t": "1"}, **PLANT})
    assert created.headers["location"] == PATH
    return stream_table(server, ID, VALUES, TIMES)


def test_a_table_gives_the_librarys_numbers_dates_and_alarms(server, frames):
    assert_table_uninterrupted(server, ID, VALUES, TIMES)
    latest = {alarm["id"]: alarm for alarm in of_type(frames, "alarm")}
    for alarm in alarms_of(server, ID):  # of which an open one has grown longer since
        told = latest.pop(alarm["id"])
        if alarm["end"] is None:
            grown = Alarm(**told).at(len(VALUES), TIMES[-1]).model_dump(mode="json")
            told |= {name: grown[name] for name in ("seen", "duration", "summary")}
        assert told == alarm
    assert not latest
    info = server.http.get(PATH).json()
    assert (info["id"], info["clock"], info["last_time"]) == (NAME, "times", TIMES[-1])
    assert [report["name"] for report in info["reports"]] == PLANT["channels"]


def test_alarms_are_replayed_from_where_a_reader_stopped(server, frames):
    later = {a["id"] for a in alarms_of(server, ID) if max(a["index"], a["end"] or 0) > 1800}
    with server.connect(f"{ID}/stream?since=1800") as socket:
        seen = [receive(socket)]
        while seen[-1]["type"] != "stored":
            seen.append(json.loads(socket.recv(timeout=60)))
    assert later and {alarm["id"] for alarm in of_type(seen, "alarm")} == later
    assert [t for page in of_type(seen, "predictions") for t in page["times"]] == list(TIMES[1800:])


def test_a_table_moves_in_the_middle_of_an_alarm(server):
    server.http.post("/v1/sessions", json={"id": "half", **PLANT})
    stream_table(server, "half", VALUES[:1800], TIMES[:1800])
    export = server.http.get("/v1/sessions/half/export").content
    assert server.http.post("/v1/sessions/import?id=whole", content=export).json()["open_alarms"]
    stream_table(server, "whole", VALUES, TIMES)
    assert_table_uninterrupted(server, "whole", VALUES, TIMES)


def test_binary_and_long_frames_carry_the_same(server):
    query = "channels=level&channels=flow&inputs=pump&rate=10&model=linear"
    with server.connect(f"binary-table/stream?{query}") as socket:
        ready = receive(socket)
        assert (ready["channels"], ready["inputs"], ready["rate"]) == (
            ["level", "flow"],
            ["pump"],
            10,
        )
        timed = struct.pack("<4sQ", b"TIME", 0) + TIMES[:4].tobytes() + VALUES[:4].tobytes()
        numbered = struct.pack("<4sQ", b"ROWS", 2) + VALUES[2:6].tobytes()
        replies = [exchange(socket, each) for each in (timed, numbered, VALUES[6:9].tobytes())]
        last = exchange(socket, table_frame(VALUES, TIMES, 9, 5000))
    rows = [np.frombuffer(reply, offset=16).reshape(-1, 2, 4) for reply in replies]
    twin = Predictor("linear", channels=["level", "flow"], inputs=["pump"], rate=10)
    np.testing.assert_array_equal(
        np.vstack([*rows, rows_of(last).transpose(1, 0, 2)]), twin.run(VALUES, times=TIMES).rows
    )


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        ({"values": [[1, 2, 3]], "times": [TIMES[-1]]}, "out_of_order"),
        ({"values": [[1, 2, 3]], "times": ["2020-01-01T00:00:00Z"]}, "out_of_order"),
        ({"values": [[1, 2, 3]], "times": ["2040-01-01T00:00:00"]}, "invalid"),
        ({"values": [[1, 2, 3]], "times": [1.9e12]}, "invalid"),
        ({"values": [[1, 2, 3]], "times": []}, "invalid"),
        ({"values": [[1, 2, 3], [1, 2]]}, "invalid"),
        ([[1, 2]], "invalid"),
        ([1, 2, 3], "invalid"),
    ],
)
def test_rows_that_do_not_fit_change_nothing(server, frames, frame, code):
    assert server.http.post(f"{PATH}/samples", json=frame).json()["code"] == code
    assert server.http.get(PATH).json()["index"] == 5000


def test_history_and_forecasts_are_on_the_sessions_clock(server, frames):
    span = {"from": datetime.fromtimestamp(TIMES[2499] + 5, UTC).isoformat(), "to": TIMES[2510]}
    page = server.http.get(f"{PATH}/history", params=span | {"channel": "flow, l/s"}).json()
    assert (page["index"], page["values"], page["more"]) == (
        2500,
        VALUES[2500:2510, 1:2].tolist(),
        None,
    )

    drawn = server.http.get(f"{PATH}/history?points=10").json()
    assert drawn["times"] == TIMES[drawn["index"]].tolist() and len(drawn["index"]) <= 10
    assert drawn["greatest"] == np.fmax.reduceat(VALUES, drawn["index"]).tolist()

    lines = list(
        csv.reader(server.http.get(f"{PATH}/history?format=csv&limit=2").text.splitlines())
    )
    assert lines[0][:5] == ["index", "time", "level", "flow, l/s", "pump"]
    assert list(map(float, lines[2][:5])) == [1, TIMES[1], *VALUES[1]]

    ahead = server.http.get(f"{PATH}/forecast?steps=2s").json()
    assert np.shape(ahead["values"]) == np.shape(ahead["upper"]) == (20, 2)
    np.testing.assert_allclose(np.array(ahead["times"]) - TIMES[-1], np.arange(1, 21) / 10, 1e-4)

    windows = server.http.get(f"{PATH}/windows?channel=level&before=4000&limit=2").json()["windows"]
    assert [(w["channel"], w["index"]) for w in windows] == [("level", 3500), ("level", 4000)]


def test_a_running_session_is_changed_and_its_new_model_learns_from_the_log(server):
    values, path = ar(1500), "/v1/sessions/patched"
    with server.connect("patched/stream?model=grbf") as socket:
        receive(socket)
        exchange(socket, values[:1200].tolist())
        change = {"labels": {"a": "b"}, "model": {"kind": "linear"}, "monitor": {"window": 200}}
        assert server.http.patch(path, json=change).json()["model"]["kind"] == "linear"
        info = server.http.patch(path, json={"monitor": {"sensitivity": "low"}}).json()
        assert (info["labels"], info["monitor"]["window"]) == ({"a": "b"}, 200)
        assert server.http.patch(path, json={"rate": 2}).json()["code"] == "invalid"
        reply = exchange(socket, values[1200:].tolist())
        while (window := receive(socket, "nature"))["index"] < 1200:
            pass
    np.testing.assert_array_equal(rows_of(reply), Predictor("linear").run(values).rows[1200:])
    assert (window["start"], window["index"]) == (1200, 1400)
    assert history(server, "patched")["values"] == values.tolist()


def test_alarms_are_found_acknowledged_and_muted(server):
    def ids(**query):
        page = server.http.get("/v1/sessions", params={"label": "hall=5%_", **query}).json()
        assert page["total"] == len(page["sessions"])
        return [session["id"] for session in page["sessions"]]

    for id, hall, dropout in (
        ("a", "5%_", 200),
        ("b", "5%_", 200),
        ("c", "5%_", 0),
        ("d", "55x", 0),
    ):
        options = {"labels": {"hall": hall, "line": f"Öl-{id}"}, "model": {"kind": "linear"}}
        server.http.post("/v1/sessions", json={"id": f"op-{id}", **options})
        for values in (ar(600).tolist(), [None] * dropout):
            server.http.post(f"/v1/sessions/op-{id}/samples", json=values)
    assert (ids(attention=True), ids(text="öl-C")) == (["op-a", "op-b"], ["op-c"])

    query = "/v1/alarms?state=open&kind=missing&label=hall=5%25_&limit=1"
    first = server.http.get(query).json()
    second = server.http.get(f"{query}&after={first['more']}").json()
    assert [page["alarms"][0]["session"] for page in (first, second)] == ["op-b", "op-a"]
    assert (first["total"], second["more"]) == (2, None)
    assert not server.http.get(f"{query}&since=2999-01-01T00:00:00Z").json()["alarms"]

    with server.connect("op-b/watch?heartbeat=0.1") as viewer:
        assert receive(viewer, "heartbeat")
        assert server.http.post(f"/v1/alarms/{first['more']}/acknowledge").json()["state"] == "open"
        assert receive(viewer, "alarm")["acknowledged"]
    mute = server.http.post("/v1/mutes", json={"labels": {"line": "Öl-a"}, "duration": "1h"}).json()
    assert alarms_of(server, "op-a")[0]["muted"] and not ids(attention=True)
    assert server.http.delete(f"/v1/mutes/{mute['id']}").status_code == 204
    assert ids(attention=True) == ["op-a"]

    assert server.http.get("/v1/alarms/none").status_code == 404
    for query in ("", "?text=", "?verdict=x"):
        assert server.http.delete(f"/v1/sessions{query}").json()["code"] == "invalid"
    assert server.http.delete("/v1/sessions?label=hall=5%25_").json() == {"deleted": 3}
    assert not alarms_of(server, "op-a") and server.http.get("/v1/sessions/op-d").is_success

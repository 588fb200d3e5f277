"""The session routes."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import numpy as np
import pytest

from benchmarks.signals import henon
from phasewatch import Predictor
from tests.streaming import (
    assert_uninterrupted,
    changing_signal,
    exchange,
    history,
    receive,
    rows_of,
    stream,
)


def create(server, **options):
    return f"/v1/sessions/{server.http.post('/v1/sessions', json=options).json()['id']}"


def test_create_inspect_list_and_delete(server):
    options = {"id": "life-1", "model": {"kind": "linear", "lags": 4}, "monitor": None}
    assert server.http.post("/v1/sessions", json=options).status_code == 201
    assert server.http.post("/v1/sessions", json=options).json()["code"] == "session_exists"
    create(server, id="life-2")
    server.http.post("/v1/sessions/life-1/samples", json=henon(500).tolist())

    twin = Predictor("linear", lags=4)
    twin.run(henon(500))
    info = server.http.get("/v1/sessions/life-1").json()
    assert (info["index"], info["model"]["lags"], info["monitor"]) == (500, 4, None)
    assert info.items() >= twin.report().model_dump(exclude={"channels"}).items()
    page = server.http.get("/v1/sessions?after=life-0&limit=1").json()
    assert (page["sessions"], page["more"]) == ([info], "life-1")

    assert server.http.delete("/v1/sessions/life-1").status_code == 204
    for answer in (
        server.http.get("/v1/sessions/life-1"),
        server.http.delete("/v1/sessions/life-1"),
        server.http.post("/v1/sessions/life-1/samples", json=1),
    ):
        assert (answer.status_code, answer.json()["code"]) == (404, "not_found")


@pytest.mark.parametrize(
    "options",
    [
        {"id": ".."},
        {"id": "a\n"},
        {"model": {"kind": "oracle"}},
        {"model": {"kind": "prnn", "neurons": 10**6}},
        {"monitor": {"window": 10**9}},
    ],
)
def test_bad_options_are_refused(server, options):
    assert server.http.post("/v1/sessions", json=options).json()["code"] == "invalid"


def test_posted_samples_are_stored_and_judged_before_the_answer(server):
    values, path = changing_signal(), create(server, id="posted")
    first = server.http.post(f"{path}/samples", json=values[:2500].tolist()).json()
    assert (first["index"], first["stored"]) == (0, 2500)
    octets = {"content-type": "application/octet-stream"}
    second = server.http.post(f"{path}/samples", content=values[2500:].tobytes(), headers=octets)
    assert np.frombuffer(second.content, "<u8", 2).tolist() == [2500, 10_000]
    assert_uninterrupted(server, "posted", values)


def test_posts_at_once_are_each_taken_once(server):
    path = create(server, id="crowded")
    with ThreadPoolExecutor(8) as callers:
        replies = callers.map(lambda v: server.http.post(f"{path}/samples", json=v), range(40))
    taken = history(server, "crowded")["values"]
    assert [taken[reply.json()["index"]] for reply in replies] == list(range(40))


def test_a_refused_or_empty_post_does_not_take_the_session(server):
    with server.connect("kept/stream") as socket:
        receive(socket)
        gap = server.http.post("/v1/sessions/kept/samples", json={"index": 5, "values": [1]})
        assert (gap.status_code, gap.json()["code"]) == (409, "gap")
        assert server.http.post("/v1/sessions/kept/samples", json=[]).json()["next"] == []
        assert exchange(socket, 1)["index"] == 0


def test_history_pages_as_json_and_csv(server):
    values, path = henon(250), create(server)
    values[7] = np.nan
    for part in np.array_split(values, 7):
        server.http.post(f"{path}/samples", json=[None if np.isnan(v) else v for v in part])
    expected = np.column_stack([np.arange(250), values, Predictor().run(values).rows])

    page = server.http.get(f"{path}/history?start=30&limit=100").json()
    assert (page["index"], page["more"]) == (30, 130)
    np.testing.assert_array_equal(rows_of(page), expected[30:130, 2:])
    assert server.http.get(f"{path}/history?start=999").json()["values"] == []

    first = server.http.get(f"{path}/history?format=csv&limit=200")
    second = server.http.get(first.url.join(first.links["next"]["url"]))
    assert first.text.startswith("index,value,next,lower,upper,score\n0,") and not second.links
    lines = first.text.splitlines()[1:] + second.text.splitlines()[1:]
    np.testing.assert_array_equal(np.genfromtxt(lines, delimiter=","), expected)


def test_forecast_and_fidelity_leave_the_session_as_it_is(server):
    values, twin = henon(5000), Predictor()
    twin.run(values[:4000])
    stream(server, "asked", values[:4000])
    forecast = server.http.get("/v1/sessions/asked/forecast?steps=5").json()
    assert (forecast["index"], forecast["values"]) == (4000, twin.forecast(5).tolist())
    fidelity = server.http.get("/v1/sessions/asked/fidelity").json()
    assert (fidelity["verdict"], fidelity["signal"]["verdict"]) == ("preserved", "nonlinear")
    stream(server, "asked", values)
    assert_uninterrupted(server, "asked", values)


def test_a_new_session_has_no_fidelity_or_forecast_yet(server):
    assert server.http.get(f"{create(server)}/fidelity").json()["verdict"] == "inconclusive"
    assert "no samples yet" in server.http.get(f"{create(server)}/forecast").json()["detail"]


@pytest.fixture(scope="module")
def exported(server):
    stream(server, "exported", changing_signal()[:6100])
    return server.http.get("/v1/sessions/exported/export").content


def test_an_imported_session_carries_on_as_the_original_would(server, exported):
    assert server.http.post("/v1/sessions/import", content=exported).status_code == 409
    assert server.http.post("/v1/sessions/import?id=moved", content=exported).status_code == 201
    stream(server, "moved", changing_signal())
    assert_uninterrupted(server, "moved", changing_signal())


def edited(**changes):
    return lambda text: json.dumps({**json.loads(text), **changes})


@pytest.mark.parametrize(
    ("member", "damage"),
    [
        ("session.json", edited(format=4)),
        ("session.json", edited(start=5)),
        ("session.json", edited(progress={"start": 3})),
        ("session.json", edited(options={"id": "a", "model": {"kind": "linear"}})),
        ("session.json", lambda text: edited(windows=json.loads(text)["windows"] * 2)(text)),
        ("predictor", lambda data: data[:-9]),
        ("values", lambda data: data[8:]),
        ("times", lambda data: data[-8:] + bytes(8) + data[16:]),
        ("values", lambda data: np.float64("inf").tobytes() + data[8:]),
    ],
)
def test_import_refuses_a_file_whose_parts_do_not_fit(server, exported, member, damage):
    file = io.BytesIO()
    with ZipFile(io.BytesIO(exported)) as source, ZipFile(file, "w") as target:
        for name in source.namelist():
            target.writestr(
                name, damage(source.read(name)) if name == member else source.read(name)
            )
    for data in (file.getvalue(), exported[:1000]):
        answer = server.http.post("/v1/sessions/import?id=broken", content=data)
        assert (answer.status_code, answer.json()["code"]) == (422, "invalid")
    assert server.http.get("/v1/sessions/broken").status_code == 404

"""The analysis routes."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.signals import ar, henon
from phasewatch import analyze, scan
from tests.streaming import changing_signal

LINEAR, OTHER_LINEAR, CHAOS = ar(1000).tolist(), ar(1000, seed=1).tolist(), henon(1000).tolist()


def dvv(server, **body):
    return server.http.post("/v1/dvv", json=body)


def test_callers_at_once_all_get_the_librarys_answer(server):
    values = [None, *CHAOS[1:]]
    expected = {**json.loads(analyze(values, seed=3).model_dump_json()), "drift": None}
    with ThreadPoolExecutor(6) as callers:
        answers = callers.map(lambda _: dvv(server, values=values, seed=3).json(), range(6))
    assert list(answers) == [expected] * 6


def test_drift_against_a_baseline(server):
    assert dvv(server, values=CHAOS, baseline=LINEAR).json()["drift"]["kind"] == "became_nonlinear"
    assert dvv(server, values=LINEAR, baseline=CHAOS).json()["drift"]["kind"] == "became_linear"
    steady = dvv(server, values=OTHER_LINEAR, baseline=LINEAR).json()["drift"]
    assert (steady["changed"], steady["kind"]) == (False, None)


def test_drift_against_a_sessions_earlier_windows(server):
    windows = [LINEAR, OTHER_LINEAR, CHAOS, henon(1000, seed=1).tolist()]
    kinds = [dvv(server, values=w, session="submitted").json()["drift"]["kind"] for w in windows]
    assert kinds == [None, None, "became_nonlinear", None]
    (event,) = server.http.get("/v1/sessions/submitted/events").json()["events"]
    assert (event["source"], event["index"]) == ("submitted", 3000)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"values": [1, "2"]}, "values.1"),
        ({"values": LINEAR, "surrogates": 10**6}, "surrogates"),
        ({"values": LINEAR, "surogates": 19}, "surogates"),
        ({"values": [0] * 100_001}, "100,000"),
        ({"values": LINEAR, "baseline": LINEAR}, "not both"),
    ],
)
def test_a_bad_body_is_named_and_changes_nothing(server, body, words):
    answer = dvv(server, **body, session="never-made")
    assert (answer.status_code, answer.json()["code"]) == (422, "invalid")
    assert answer.headers["content-type"] == "application/problem+json"
    assert words in answer.json()["detail"]
    assert server.http.get("/v1/sessions/never-made").status_code == 404


@pytest.mark.parametrize(
    ("content", "media_type", "words"),
    [
        ('{"values": [NaN]}', "application/json", "null marks a missing sample"),
        ('{"values": [1]}', "application/x-www-form-urlencoded", "Content-Type: application/json"),
    ],
)
def test_common_slips_say_how_to_fix_them(server, content, media_type, words):
    answer = server.http.post("/v1/dvv", content=content, headers={"content-type": media_type})
    assert answer.status_code == 422
    assert words in answer.json()["detail"]


def test_scan_gives_the_librarys_answer(server):
    values = changing_signal()
    answer = server.http.post("/v1/dvv/scan", json={"values": values.tolist(), "window": 800})
    assert answer.json() == scan(values, window=800).model_dump(mode="json")
    short = server.http.post("/v1/dvv/scan", json={"values": [1, 2]})
    assert (short.status_code, short.json()["code"]) == (422, "invalid")
    dense = server.http.post("/v1/dvv/scan", json={"values": [1] * 30_000, "hop": 1})
    assert (dense.status_code, dense.json()["code"]) == (413, "too_large")


def test_an_upload_lists_its_columns_until_one_is_chosen(server):
    table = b"flow;level\n1,5;7\n;9\n2,25;8\n0,5;3\n"
    unsure = server.http.post("/v1/files/read?name=a.csv", content=table).json()
    assert (unsure["code"], unsure["columns"]) == ("unreadable_file", ["flow", "level"])
    chosen = server.http.post("/v1/files/read?name=a.csv&column=flow", content=table)
    assert chosen.json()["values"] == [1.5, None, 2.25, 0.5]

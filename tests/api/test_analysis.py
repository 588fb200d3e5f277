"""The analysis routes."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from benchmarks.signals import ar, henon
from phasewatch import analyze, scan
from phasewatch.signals.table import as_table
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
        ({"values": [1, "2"]}, "values[1]"),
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
    assert answer.json() == scan(values, window=800, alarms=True).model_dump(mode="json")
    short = server.http.post("/v1/dvv/scan", json={"values": [1, 2], "window": 800})
    assert (short.status_code, short.json()["code"]) == (422, "invalid")
    dense = server.http.post("/v1/dvv/scan", json={"values": [1] * 700_000, "hop": 1})
    assert (dense.status_code, dense.json()["code"]) == (413, "too_large")


def test_rows_of_named_channels_with_inputs_and_times_get_the_librarys_answers(server):
    rows = np.column_stack([ar(1200), henon(1200), ar(1200, seed=2)])
    rows[700:900, 0] = np.nan
    times = 1.7e9 + np.delete(np.arange(1210.0), range(500, 510))
    dates = [datetime.fromtimestamp(time, UTC).isoformat() for time in times]
    body = {"values": np.where(np.isnan(rows), None, rows).tolist(), "times": dates}

    found = scan(rows, channels=["a", "b"], inputs=["u"], times=times, window="5m", alarms=True)
    names = {"channels": ["a", "b"], "inputs": ["u"], "window": "5m"}
    assert server.http.post("/v1/dvv/scan", json=body | names).json() == found.model_dump(
        mode="json"
    )
    assert any(alarm.kind == "missing" and alarm.time for alarm in found.alarms)

    table = as_table(rows, ["a", "u", "v"], times=times)
    expected = json.loads(analyze(table, inputs=["u", "v"], surrogates=19).model_dump_json())
    answer = dvv(server, **body, channels=["a"], inputs=["u", "v"], surrogates=19)
    assert answer.json() == {**expected, "drift": None}
    late = dvv(server, values=[1, 2, 3], times=[1, 3, 2])
    assert late.status_code in (409, 422) and "row 2" in late.json()["detail"]


def test_the_examples_of_the_interface_documentation_run(server):
    """Without an example of its own, the page would make one up that sets every option."""
    beyond = {"id": "beyond its limit", "monitor": {"limits": {"value": [None, 1]}}}
    server.http.post("/v1/sessions", json=beyond).raise_for_status()
    server.http.post(f"/v1/sessions/{beyond['id']}/samples", json=[2.0])
    (alarm,) = server.http.get("/v1/alarms", params={"session": beyond["id"]}).json()["alarms"]
    tried = []
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        for method, call in methods.items():
            for media_type, entry in call.get("requestBody", {}).get("content", {}).items():
                if media_type not in ("application/json", "text/plain"):
                    continue
                examples = [each["value"] for each in entry.get("examples", {}).values()]
                example = entry.get("example") or next(iter(examples), None)
                assert example is not None, f"{method} {path} has no example"
                content = example if isinstance(example, str) else json.dumps(example)
                id = alarm["id"] if path.startswith("/v1/alarms") else "pump-7"
                url, headers = path.replace("{id}", id), {"content-type": media_type}
                tried.append(server.http.request(method, url, content=content, headers=headers))
                assert tried[-1].is_success, (path, tried[-1].text)
    assert tried[0].json()["verdict"] == "nonlinear"

"""Saying that an alarm was normal or a fault, and taking that back."""

import time

import numpy as np

from benchmarks.signals import ar, henon
from tests.server import Server
from tests.streaming import wait_for


def alarms(server, session, kind):
    return server.http.get("/v1/alarms", params={"session": session, "kind": kind}).json()["alarms"]


def standing(alarm):
    label = alarm["feedback"] and alarm["feedback"]["label"]
    return alarm["state"], alarm["outcome"], label, alarm["acknowledged"]


def say(server, alarm, label=None):
    path = f"/v1/alarms/{alarm['id']}/feedback"
    said = server.http.post(path, json={"label": label}) if label else server.http.delete(path)
    return standing(said.raise_for_status().json())


ACCEPTED, OPEN = ("ended", "accepted", "normal", True), ("open", None, None, False)


def test_feedback_outlives_a_crash_and_an_export_and_can_be_taken_back(tmp_path):
    random = np.random.default_rng(0)

    def send(id, level, rows):
        values = random.normal(level, 1, rows).tolist()
        server.http.post(f"/v1/sessions/{id}/samples", json=values).raise_for_status()

    with Server(tmp_path) as server:
        server.http.post("/v1/sessions", json={"id": "pump"})
        send("pump", 0, 1000)
        send("pump", 12, 300)
        (shift,) = alarms(server, "pump", "shift")
        assert say(server, shift, "fault") == ("open", None, "fault", True)
        assert say(server, shift, "normal") == ACCEPTED
        server.kill()
        server.start()
        send("pump", 12, 100)
        export = server.http.get("/v1/sessions/pump/export").content
        server.http.post("/v1/sessions/import?id=copy", content=export).raise_for_status()
        for id in "pump", "copy":
            send(id, 12, 100)
            (shift,) = alarms(server, id, "shift")
            assert standing(shift) == ACCEPTED
            assert say(server, shift) == OPEN
            (again,) = alarms(server, id, "shift")
            assert (again["id"], again["onset"]) == (shift["id"], shift["onset"])
            assert say(server, again, "normal") == ACCEPTED
            assert say(server, again) == OPEN
            send(id, 0, 300)
            assert alarms(server, id, "shift")[0]["outcome"] == "returned"


def test_a_passed_limit_reopens_as_soon_as_normal_is_taken_back(server):
    monitor = {"limits": {"value": [None, 8]}}
    server.http.post("/v1/sessions", json={"id": "overfull", "monitor": monitor})
    server.http.post("/v1/sessions/overfull/samples", json=[1, 2, 9, 10, 9])
    (limit,) = alarms(server, "overfull", "limit")
    assert say(server, limit, "normal") == ACCEPTED
    assert say(server, limit) == OPEN


def test_a_fault_that_was_first_called_normal_is_not_accepted_by_lasting(server):
    def send(level, rows):
        values = np.random.default_rng(rows).normal(level, 1, rows).tolist()
        server.http.post("/v1/sessions/misjudged/samples", json=values).raise_for_status()

    server.http.post("/v1/sessions", json={"id": "misjudged", "monitor": {"accept_after": 400}})
    send(0, 1000)
    send(12, 200)
    (shift,) = alarms(server, "misjudged", "shift")
    say(server, shift, "normal")
    say(server, shift, "fault")
    send(12, 500)
    (shift,) = alarms(server, "misjudged", "shift")
    assert standing(shift) == ("open", None, "fault", True)
    say(server, shift)
    assert server.http.get("/v1/sessions/misjudged").json()["feedback"] == []


def test_an_accepted_silence_stays_ended_until_that_is_taken_back(tmp_path):
    def fall_silent(id):
        for _ in range(30):
            server.http.post("/api/v2/write", content=f"{id} v=1").raise_for_status()
            time.sleep(0.02)
        return wait_for(lambda: [a for a in alarms(server, id, "silent") if a["state"] == "open"])[
            0
        ]

    with Server(tmp_path, silence=0.4) as server:
        silence = fall_silent("well")
        assert say(server, silence, "normal") == ACCEPTED
        server.stop()
        server.start()
        server.http.patch("/v1/sessions/well", json={"monitor": {"sensitivity": "low"}})
        fall_silent("witness")
        assert standing(alarms(server, "well", "silent")[0]) == ACCEPTED
        assert say(server, silence) == OPEN
        server.http.post("/api/v2/write", content="well v=1")
        wait_for(lambda: alarms(server, "well", "silent")[0]["outcome"] == "returned")


def test_a_trouble_with_the_clock_can_be_accepted(server):
    def write(*times):
        lines = "\n".join(f"uptime v=1 {each}" for each in times)
        server.http.post("/api/v2/write?precision=s", content=lines).raise_for_status()

    now = int(time.time())
    write(*range(now - 100, now - 50))
    write(now + 10**9)
    write(now - 50, now - 49)
    (trouble,) = wait_for(lambda: alarms(server, "uptime", "clock"))
    assert say(server, trouble, "normal") == ACCEPTED


def test_a_drift_reopens_when_normal_is_taken_back_unless_its_nature_is_back(server):
    def send(values):
        server.http.post("/v1/sessions/bent/samples", json=values.tolist()).raise_for_status()
        wait_for(is_judged)

    def is_judged():
        session = server.http.get("/v1/sessions/bent").json()
        return session["nature"] and session["nature"]["index"] == session["index"]

    server.http.post("/v1/sessions", json={"id": "bent"})
    send(np.concatenate([ar(4000) / 4, henon(2000)]))
    (drift,) = alarms(server, "bent", "became_nonlinear")
    assert say(server, drift, "normal") == ACCEPTED
    send(henon(2000, 1))
    assert say(server, drift) == OPEN
    assert say(server, drift, "normal") == ACCEPTED
    assert say(server, drift, "fault") == ("open", None, "fault", True)
    assert say(server, drift, "normal") == ACCEPTED
    send(ar(3000, seed=1) / 4)
    assert say(server, drift) == ("ended", "accepted", None, False)
    assert len(alarms(server, "bent", "became_linear")) == 1

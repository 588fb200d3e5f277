"""A file of profiles: what it gives, what it refuses, and how a server applies it."""

import asyncio
import subprocess

import numpy as np
import pytest

from phasewatch.sessions.ingest import Batch
from phasewatch.sessions.profiles import Profiles, Rollout
from phasewatch.store import listing
from phasewatch.store.schemas import AlarmFilter, SessionOptions
from tests.connectors.running import running_hub
from tests.forking import PHASEWATCH
from tests.server import Server
from tests.streaming import history, metric, wait_for

PLANT = """
[[profile]]
zone = "Europe/Berlin"

[[profile]]
id = "pump,*"
inputs = ["running"]
limits = { flow = { low = 10 }, heat = [-inf, 90] }
model = "linear"

[[profile]]
labels = { line = 2 }
sensitivity = "low"
limits.flow = { low = 20, high = 99 }
reference = [2026-01-01T00:00:00Z, 2026-01-08T00:00:00+01:00]
accept_after = "7d"
kinds = { energy = "counter" }
retired = ["old"]
"""


def pump(*channels, **labels):
    return SessionOptions(id="pump,site=north", channels=channels, labels=labels)


def test_later_profiles_win_and_a_stored_result_needs_no_further_change():
    profiles = Profiles(PLANT)
    options = profiles.apply(pump("running", "flow", "heat", "energy", "old", line="2"))
    assert (options.channels, options.inputs) == (("flow", "heat", "energy", "old"), ("running",))
    assert options.monitor.limits == {"flow": (20, 99), "heat": (None, 90)}
    assert (options.monitor.sensitivity, options.monitor.zone) == ("low", "Europe/Berlin")
    assert (options.model.kind, options.kinds) == ("linear", {"energy": "counter"})
    assert options.retired == ("old",)
    stored = SessionOptions.model_validate_json(options.model_dump_json())
    assert profiles.apply(stored) is stored
    assert profiles.apply(stored, profiles.settings(stored)) == stored


def test_a_session_keeps_a_channel_and_what_no_profile_names():
    assert Profiles(PLANT).apply(pump("running")).channels == ("running",)
    own = SessionOptions(id="tank[1]", monitor={"limits": {"value": (0, 1)}, "window": 200})
    changed = Profiles('[[profile]]\nid = "tank[?]"\nsensitivity = "high"').apply(own).monitor
    assert changed == own.monitor.model_copy(update={"sensitivity": "high"})
    assert Profiles(PLANT).apply(SessionOptions(monitor=None)).monitor is None


def test_what_is_taken_out_of_the_file_is_undone_unless_a_person_has_changed_it():
    earlier, plain = Profiles(PLANT), pump("flow", "running")
    assert Profiles().apply(earlier.apply(plain), earlier.settings(plain)) == plain
    own = plain.model_copy(update={"monitor": plain.monitor.model_copy(update={"zone": "UTC"})})
    assert Profiles().apply(own, earlier.settings(own)) == own


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[profile]]\nid = pump", "line 2, column 6"),
        ('id = "pump"', "'id' is in no profile"),
        ('[profile]\nid = "pump"', r"begin each with a line \[\[profile\]\]"),
        ("[[profile]]\n\n[[profile]]\nlimit = 1", "profile 2 at line 3: limit is not a known"),
        ('[[profile]]\nsensitivity = "max"', "sensitivity must be 'low', 'normal' or 'high'"),
        ("[[profile]]\nlimits.flow = [9, 1]", "limits.flow: the low limit 9 is not below"),
        ("[[profile]]\nlimits.motor.rpm = [1, 9]", "holds a dot in quotes"),
        ('[[profile]]\nzone = "Mars"', "zone: .*Mars"),
        ('[[profile]]\ninputs = "running"', "inputs must be a list"),
        ('[[profile]]\nmodel = "lstm"', "model must have one of the kinds"),
    ],
)
def test_a_mistake_is_told_with_its_place(text, words):
    with pytest.raises(ValueError, match=words):
        Profiles(text)


def test_a_changed_profile_applies_before_the_next_row(tmp_path):
    def rows(flow, time):
        values, times = np.array([[flow]]), np.array([time])
        return [Batch(f"pump,n={n}", {}, ("flow",), values, times) for n in range(20)]

    async def run():
        async with running_hub(tmp_path) as hub:
            await hub.write(rows(50.0, 1.0))
        async with running_hub(tmp_path) as hub:
            Rollout(Profiles(PLANT), hub)  # whose sweep has reached no session yet
            await hub.write(rows(5.0, 2.0))
            await hub.write(rows(50.0, 3.0))
        async with running_hub(tmp_path) as hub:
            return await hub.database.read(
                listing.alarms_by_time, AlarmFilter(kind="limit"), None, 99
            )

    found, _ = asyncio.run(run())
    assert [alarm.onset for alarm in found] == [1] * 20


def test_a_server_does_not_start_on_a_bad_file(tmp_path):
    (tmp_path / "plant.toml").write_text("[[profile]]\nwindow = 100")
    words = ["serve", "--profiles", "plant.toml", "--port", "0", "--store", "sqlite:///store.db"]
    run = subprocess.run([*PHASEWATCH, *words], cwd=tmp_path, capture_output=True, text=True)
    said = "Error: plant.toml: profile 1 at line 1: window must be at least 128\n"
    assert (run.returncode, run.stderr) == (1, said)


def test_a_server_applies_them_to_old_sessions_new_ones_and_fields_that_come_later(tmp_path):
    def write(*lines):
        server.http.post("/api/v2/write?precision=s", content="\n".join(lines)).raise_for_status()

    def session(id):
        return server.http.get(f"/v1/sessions/{id}").json()

    (file := tmp_path / "plant.toml").write_text(PLANT)
    with Server(tmp_path) as server:
        write("pump,n=1 running=t,flow=50 1", "pump,n=1 running=f,flow=51 2")
        server.stop()
        server.settings["profiles"] = file
        server.start()
        wait_for(lambda: session("pump,n=1")["inputs"] == ["running"])
        assert history(server, "pump,n=1")["values"] == [[50, 1], [51, 0]]

        write("pump,n=2 flow=5 1", "pump,n=3 running=t 1")
        (alarm,) = wait_for(lambda: server.http.get("/v1/alarms").json()["alarms"])
        assert (alarm["session"], alarm["kind"]) == ("pump,n=2", "limit")
        write("pump,n=2 flow=50,running=t 2", "pump,n=3 flow=50,running=t 2")
        for id in "pump,n=2", "pump,n=3":
            assert (session(id)["channels"], session(id)["inputs"]) == (["flow"], ["running"])
            assert history(server, id)["values"][-1] == [50, 1]

        created = server.http.post("/v1/sessions", json={"id": "fan"}).json()
        assert created["monitor"]["zone"] == "Europe/Berlin"
        relabelled = server.http.patch("/v1/sessions/fan", json={"labels": {"line": "2"}}).json()
        assert relabelled["monitor"]["sensitivity"] == "low"
        relabelled = server.http.patch("/v1/sessions/fan", json={"labels": {}}).json()
        assert relabelled["monitor"] == created["monitor"]

        swapped = {"id": "pump,n=4", "channels": ["running", "flow"]}
        assert "inputs must hold 'running'" in server.http.post("/v1/sessions", json=swapped).text

        server.stop()
        server.start()
        assert '"changed":0' in server.log and metric(server, "phasewatch_sessions_loaded") == 0

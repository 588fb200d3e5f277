"""A real server between a broker, a webhook and Prometheus, and the commands that go with it."""

import os
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from urllib.parse import quote
from uuid import uuid4

import numpy as np
import pytest
from paho.mqtt.publish import multiple
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks import Webhook

from tests.connectors.receivers import Receiver
from tests.forking import PHASEWATCH
from tests.programs import DEPLOY, mosquitto
from tests.server import Server
from tests.streaming import changing_signal, history, metric, stream, wait_for

ODD = 'z "odd"\\'


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    with mosquitto(folder) as broker, Receiver() as receiver:
        settings = {"mqtt": f"mqtt://127.0.0.1:{broker.port}", "max_series": 16, "silence": 3600}
        with Server(folder, webhook=f"{receiver.url}/secret-path", **settings) as server:
            server.broker, server.receiver = broker, receiver
            server.secret = server.command("token", "--webhook")
            yield server


def test_messages_and_notifications_outlive_a_kill(plant):
    def publish(values):
        multiple([("plant/a", str(value), 1) for value in values], "127.0.0.1", plant.broker.port)

    def accepted():
        return [call for call in plant.receiver.calls if call.status == 204]

    plant.receiver.answer = 500, {}, ""
    stream(plant, "hooked", changing_signal())
    (event,) = plant.http.get("/v1/sessions/hooked/events").json()["events"]
    wait_for(lambda: plant.receiver.calls and metric(plant, "phasewatch_mqtt_connected"))
    publish(range(500))
    plant.kill()
    publish(range(500, 600))
    plant.receiver.answer = 204, {}, ""
    plant.start()

    wait_for(lambda: plant.http.get("/v1/sessions/plant%2Fa").json().get("index", 0) >= 600)
    assert history(plant, "plant%2Fa")["values"] == [[value] for value in range(600)]
    call = wait_for(lambda: [call for call in accepted() if call.json["kind"] == event["kind"]])[0]
    heard = Webhook(plant.secret).verify(call.body, call.headers)
    first_release = ("changed", "kind", "index", "onset", "before", "after", "source")
    assert [heard[name] for name in first_release] == [event[name] for name in first_release]
    assert heard["summary"] == plant.http.get(f"/v1/alarms/{heard['id']}").json()["summary"]
    assert heard["url"] == f"{plant.url}/#/alarms/{heard['id']}" and heard["time"]
    assert "secret-path" not in plant.log


def test_metrics_of_sessions_put_trouble_first_and_feed_the_grafana_dashboard(plant):
    for id in "a", "b":
        plant.http.post("/v1/sessions", json={"id": id})
    plant.http.post("/v1/sessions", json={"id": ODD, "labels": {"a b": '"', "session": "x"}})
    values = [*changing_signal(1500, 10)[:1500], *[None] * 100]
    plant.http.post(f"/v1/sessions/{quote(ODD, safe='')}/samples", json=values).raise_for_status()

    def scraped():
        families = list(text_string_to_metric_families(plant.http.get("/metrics").text))
        own = [s for f in families for s in f.samples if s.labels.get("session") == ODD]
        return len(own) == 5 and (
            families,
            {s.name.removeprefix("phasewatch_session_"): s for s in own},
        )

    families, own = wait_for(scraped)
    assert own["info"].labels == {"session": ODD, "a_b": '"', "label_session": "x"}
    assert own["open_alarms"].value == 1 and own["gain_decibels"].value > 0
    assert 0 <= own["nonlinearity"].value < 0.2 and 0 <= own["age_seconds"].value < 120
    assert sum("session" in sample.labels for f in families for sample in f.samples) <= 16
    assert metric(plant, "phasewatch_sessions") - metric(plant, "phasewatch_sessions_left_out") == 2

    used = set(re.findall(r"phasewatch_\w+", (DEPLOY / "grafana.json").read_text()))
    assert {re.sub("_(total|bucket)$", "", name) for name in used} <= {f.name for f in families}
    assert {sample.name for sample in own.values()} <= used


def test_notify_tries_each_target_and_says_which_failed(plant):
    with Receiver() as good, Receiver() as bad:
        bad.answer = 403, {}, "wrong key"
        words = ["notify", "--test", "--webhook", good.url, "--alertmanager", bad.url]
        words += ["--notify", f"json://{bad.address}/secret-path"]
        run = subprocess.run(
            [*PHASEWATCH, *words], env=plant.environment, capture_output=True, text=True
        )
    assert run.stdout.splitlines() == [
        "webhook: delivered",
        "alertmanager: failed: status 403 wrong key",
        "notify: failed: Apprise could not deliver it; its own warning has the answer",
    ]
    assert "403" in run.stderr and "secret-path" not in run.stderr
    assert run.returncode == 1
    assert Webhook(plant.secret).verify(good.calls[0].body, good.calls[0].headers)["labels"]["test"]


def test_backup_copies_a_store_in_use_for_its_owner_alone(plant, tmp_path):
    plant.http.post("/v1/sessions", json={"id": "kept"})
    plant.command("backup", str(copy := tmp_path / "copy.db"))
    assert copy.stat().st_mode & 0o777 == 0o600
    with closing(sqlite3.connect(copy)) as store:
        assert ("kept",) in store.execute("SELECT id FROM sessions")


OUTLET = """
import sys, pylsl
info = pylsl.StreamInfo(sys.argv[1], "EEG", 2, 250, "float32", "")
info.set_channel_labels(["EEG Fp1", "EEG Cz"])
outlet = pylsl.StreamOutlet(info)
outlet.wait_for_consumers(120)
start = pylsl.local_clock()
for row in range(500):
    outlet.push_sample([row, -row], start + row / 250 + 0.01 * (row % 3) + 3 * (row >= 300))
sys.stdin.read()
"""
LOOPBACK_ONLY = """
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
MachineAddresses = {127.0.0.1}
Interfaces = {127.0.0.1}
[lab]
KnownPeers = {127.0.0.1}
SessionID = %s
"""


def test_the_example_streams_lab_streaming_layer_into_a_session(server, tmp_path):
    (tmp_path / "lsl_api.cfg").write_text(LOOPBACK_ONLY % uuid4())
    options = {"env": os.environ | {"LSLAPICFG": str(tmp_path / "lsl_api.cfg")}}
    example = [sys.executable, DEPLOY.parent / "examples/lsl.py", "cap", "--url", server.url]
    with (
        subprocess.Popen(
            [sys.executable, "-c", OUTLET, "cap"], stdin=subprocess.PIPE, **options
        ) as outlet,
        subprocess.Popen(example, **options) as inlet,
    ):
        try:
            wait_for(
                lambda: (
                    inlet.poll() is not None
                    or server.http.get("/v1/sessions/cap").json().get("index") == 500
                )
            )
            outlet.stdin.close()
            assert inlet.wait(60) == 0
        finally:
            inlet.kill()
            outlet.kill()
    kept = history(server, "cap")
    assert server.http.get("/v1/sessions/cap").json()["channels"] == ["EEG Fp1", "EEG Cz"]
    assert kept["values"] == [[row, -row] for row in range(500)]
    steps = np.diff(kept["times"])
    np.testing.assert_allclose(np.delete(steps, 299), 1 / 250, rtol=0.1)
    assert steps[299] == pytest.approx(3, abs=0.05)
    assert abs(kept["times"][0] - time.time()) < 300

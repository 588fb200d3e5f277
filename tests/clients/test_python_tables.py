"""The Python client with channels, times and alarms, and on its way to a server."""

import socket
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from benchmarks.signals import ar
from phasewatch import Predictor
from phasewatch_client import Client, PhasewatchError, link
from tests.server import free_port

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
DATES = [NOON + timedelta(minutes=minute) for minute in (0, 1, 2, 9)]
COLUMNS = {"u": [0, 1, 0, 1], "b": [5.0, None, 7.0, 8.0], "a": [1, 2, 3, 4]}
ROWS = [[1, 5, 0], [2, np.nan, 1], [3, 7, 0], [4, 8, 1]]


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.mark.parametrize(
    "given",
    [
        (pd.DataFrame(COLUMNS, DATES).tz_convert("Asia/Tokyo"),),
        (pd.DataFrame({"when": DATES, "note": "x", **COLUMNS}),),
        (pl.DataFrame({**COLUMNS, "when": DATES}),),
        (COLUMNS, [date.isoformat() for date in DATES]),
        (np.array(ROWS), DATES),
    ],
)
def test_every_form_of_a_table_is_the_same_rows(client, name, given):
    times = [date.timestamp() for date in DATES]
    with client.stream(name, channels=["a", "b"], inputs=["u"]) as stream:
        result = stream.run(*given)
    expected = Predictor(channels=["a", "b"], inputs=["u"]).run(ROWS, times)
    np.testing.assert_array_equal(result.values, ROWS)
    np.testing.assert_array_equal(result.next, expected.next)
    assert result.next[-1, 1] == result.next[3][1] == result.next[:, 1][3] == expected.next[3, 1]
    assert client.history(name, since=DATES[1], until=times[3] + 1)["times"] == times[1:]


def test_a_late_time_or_a_wrong_row_leaves_the_stream_usable(client, name):
    client.create_session(name, channels=["a", "b"])
    client.post_samples(name, {"b": [2], "a": [1]}, times=[100])
    with client.stream(name) as stream:
        with pytest.raises(PhasewatchError, match="out_of_order"):
            stream.update([1, 2], 100)
        with pytest.raises(ValueError, match="holds 2 samples, not 3"):
            stream.update([1, 2, 3])
        assert len(stream.update({"b": 4}, 101)) == 2
    assert client.history(name)["values"] == [[1, 2], [None, 4]]


def test_alarms_are_heard_listed_acknowledged_and_muted(client, name):
    labels, heard = {"line": name}, []
    client.create_session(name, channels=["flow"], model={"kind": "linear"})
    assert client.update_session(name, labels=labels)["labels"] == labels
    with client.stream(name, on_alarm=heard.append) as stream:
        stream.send(np.append(ar(700), np.zeros(200)))
    (alarm,) = client.alarms(labels=labels, state="open", since=0)["alarms"]
    assert (alarm["kind"], alarm["channels"]) == ("stuck", ["flow"])
    assert heard[-1]["id"] == stream.alarms[-1]["id"] == alarm["id"]
    id, mine = alarm["id"], {"labels": labels, "channel": "flow", "until": datetime.now(UTC)}
    assert client.acknowledge(id, by="Kim", comment="seen")["acknowledgement"]["by"] == "Kim"
    assert client.alarm(id)["acknowledged"] and "Kim" in client.alarms_csv(**mine)
    assert not client.alarms(acknowledged=False, **mine)["alarms"]
    assert not client.unacknowledge(id)["acknowledged"]
    assert [each["unacknowledged"] for each in client.alarm_counts(**mine)["sessions"]] == [1]
    assert client.feedback(id, "normal", by="Kim")["outcome"] == "accepted"
    assert client.withdraw_feedback(id)["feedback"] is None
    changed = client.update_session(name, retired="flow", kinds={"flow": "analog"})
    assert (changed["retired"], changed["kinds"]) == (["flow"], {"flow": "analog"})
    mute = client.mute("2h", labels=labels)
    assert mute in client.mutes()["mutes"]
    client.unmute(mute["id"])
    assert mute not in client.mutes()["mutes"]
    assert [session["id"] for session in client.sessions(labels=labels)["sessions"]] == [name]
    assert client.delete_sessions(labels=labels) == {"deleted": 1}


def test_a_frame_is_scanned_on_its_clock(client):
    frame = pd.DataFrame({"u": ar(900, seed=1), "flow": np.append(ar(700), np.zeros(200))})
    frame.index = pd.date_range(NOON, periods=900, freq="min")
    alarm = client.scan(frame, inputs=["u"])["alarms"][-1]
    assert alarm["channels"] == ["flow"]
    assert datetime.fromisoformat(alarm["onset_time"]) == frame.index[alarm["onset"]]


def test_loopback_never_goes_through_a_proxy(server, name, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.setblocking(False)
        for variable in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        with Client(server.url) as client, client.stream(name) as stream:
            stream.update(1.0)
            assert client.session(name)["id"] == name
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_a_stream_waits_for_a_server_that_is_alive_but_opens_no_socket_yet(
    server, name, monkeypatch
):
    connect, attempts = link.connect, []

    async def slow_at_first(*arguments, **options):
        attempts.append(1)
        if len(attempts) < 3:
            raise TimeoutError("timed out during opening handshake")
        return await connect(*arguments, **options)

    monkeypatch.setattr(link, "connect", slow_at_first)
    with Client(server.url) as client, client.stream(name) as stream:
        assert stream.update(1.0) == 1.0
    attempts.clear()
    with (
        Client(f"127.0.0.1:{free_port()}") as client,
        pytest.raises(PhasewatchError, match="reach"),
    ):
        client.stream(name)


def test_a_frames_columns_name_a_session_and_its_rows_are_matched_by_name(client, name):
    frame = pd.DataFrame({"a": [1, 3], "b": [2, 4], "note": "x"})
    with client.stream(name, channels=frame.columns[1::-1]) as stream:
        assert stream.channels == ("b", "a")
        stream.update(frame.iloc[0])
        with pytest.raises(ValueError, match="no column 'b'"):
            stream.update(frame.iloc[0].drop("b"))
        with pytest.raises(ValueError, match="not milliseconds"):
            stream.update([5, 6], 1000 * NOON.timestamp())
    client.post_samples(name, frame.iloc[1])
    assert client.history(name)["values"] == [[2, 1], [4, 3]]


def test_a_baselines_columns_are_matched_by_name(client):
    valve = ar(500, ())
    frame = pd.DataFrame({"valve": valve, "flow": np.abs(valve) + ar(500, (), 1) / 20})
    found = client.analyze(frame, inputs="valve", baseline=frame)
    assert found["verdict"] == "nonlinear" and not found["drift"]["changed"]


def test_scans_take_a_reference_limits_and_a_zone(client, tmp_path):
    frame = pd.DataFrame({"flow": np.append(ar(700), ar(200, seed=1) + 50)})
    frame.index = pd.date_range("2026-01-05", periods=900, freq="min", name="time")
    frame.to_csv(path := tmp_path / "pump.csv")
    start, stop = frame.index[[0, 600]].tz_localize("Asia/Tokyo")
    options = {"reference": (start, stop), "limits": {"flow": (None, np.float32(30))}}
    zone = {"zone": "Asia/Tokyo"}
    by_file = client.scan_file(path, **options, **zone)["alarms"]
    by_rows = client.scan(frame.tz_localize("Asia/Tokyo"), **options, **zone)["alarms"]
    for alarms in by_file, by_rows:
        assert ("limit", "2026-01-05T11:40:00+09:00") in {
            (a["kind"], a["onset_time"]) for a in alarms
        }
    with pytest.raises(PhasewatchError, match="reference must start before it stops"):
        client.scan_file(path, reference=(600, 0))

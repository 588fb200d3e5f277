"""The commands on files of several channels, with inputs and with a clock of their own."""

import io
import json
import time
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest

from benchmarks.signals import ar, henon
from phasewatch import Predictor, analyze, scan
from phasewatch.files.reader import read_table

MINUTES = np.r_[0:600, 2600:3500]  # 2,000 rows are missing
PLANT = pd.DataFrame(
    {"level": ar(1500), "=flow": henon(1500), "pump": ar(3000)[1500:]},
    pd.Index(pd.Timestamp("2024-02-01") + pd.to_timedelta(MINUTES, "min"), name="time"),
)
PLANT.iloc[1100:1300, 0] = 0.25


@pytest.fixture(autouse=True)
def plant(run):
    PLANT.to_csv("plant.csv")


def write_edf(*rates):
    signals = [
        edfio.EdfSignal(ar(30 * rate + i)[i:], rate, label=f"EEG {i}")
        for i, rate in enumerate(rates)
    ]
    edfio.Edf(signals).write("night.edf")


def test_predict_channels_from_an_input_across_a_gap(run):
    status, out, err = run("predict", "plant.csv", "--input", "pump")
    table = pd.read_csv(io.StringIO(out), parse_dates=["time"])
    expected = Predictor(channels=["level", "=flow"], inputs=["pump"], rate=1 / 60).run(PLANT)
    assert status == 0 and "level, =flow from pump, 1,500 samples each" in err
    np.testing.assert_array_equal(table[["level.next", "'=flow.next"]], expected.next)
    assert table["time"].tolist() == PLANT.index.tolist()


def test_one_channel_keeps_its_columns_and_gets_the_time_last(run):
    lines = run("predict", "turning.npz", "--model", "linear")[1].splitlines()
    assert lines[0] == "index,value,next,lower,upper,score,time"
    assert lines[-1].endswith(",129.99")


def test_several_signals_are_asked_about(run):
    status, _, err = run("predict", "plant.csv")
    assert status == 1 and "'level', '=flow', 'pump', or to '*' for all" in err
    answer = json.loads(run("predict", "plant.csv", "--column", "*", "--json")[1])
    assert np.shape(answer["next"]) == np.shape(answer["values"]) == (1500, 3)
    assert answer["times"][600] == PLANT.index[600].timestamp()


def test_scan_dates_an_alarm_after_a_gap(run):
    words = ("scan", "plant.csv", "--column", "level", "--column", "pump")
    alarms = json.loads(run(*words, "--json")[1])["alarms"]
    (stuck,) = (alarm for alarm in alarms if alarm["kind"] == "stuck")
    onset = PLANT.index[stuck["onset"]]
    assert abs(stuck["onset"] - 1100) <= 2 and stuck["onset_seconds"] == onset.timestamp()
    assert f"Stuck in level near {onset} (sample {stuck['onset']:,})" in run(*words)[1]
    assert "Stuck" not in run(*words, "--drift-only")[1]


def test_scan_passes_on_durations_and_sensitivity(run):
    words = ("--column", "level", "--window", "5h", "--sensitivity", "high", "--json")
    answer = json.loads(run("scan", "plant.csv", *words)[1])
    expected = scan(PLANT[["level"]], rate=1 / 60, window="5h", sensitivity="high")
    assert answer["windows"] == expected.model_dump(mode="json")["windows"]
    assert [alarm["summary"] for alarm in answer["alarms"]] == [a.summary for a in expected.alarms]


def test_an_edf_in_blocks_is_scanned_like_the_whole(run, monkeypatch):
    write_edf(100, 100, 10)
    whole = scan(read_table("night.edf", column=[1, 2]), alarms=True).model_dump(mode="json")
    monkeypatch.setattr("phasewatch.files.formats.edf.BLOCK_BYTES", 3000)
    words = ("scan", "night.edf", "--column", "*", "--json")
    fast, slow = map(json.loads, run(*words)[1].splitlines())
    assert (fast["windows"], slow["channels"], slow["rate"]) == (whole["windows"], ["EEG 2"], 10)
    assert run(*words, "--report", "out.html", "--plot", "out.png")[0] == 0
    assert "EEG 2" in Path("out.html").read_text()
    assert len(list(Path().glob("out-1-night-EEG_?.png"))) == 3

    part = run("analyze", "night.edf", "--column", 2, "--part", "5s:17.5s", "--json")[1]
    expected = analyze(read_table("night.edf", column=2).values[500:1750], rate=100)
    assert (json.loads(part)["samples"], json.loads(part)["summary"]) == (1250, expected.summary)


def test_analyze_writes_one_table(run):
    status, out, err = run("analyze", "plant.csv", "absent.csv", "chaos.csv", "--column", "*")
    table = pd.read_csv(io.StringIO(out))
    assert table[["file", "channel"]].to_numpy().tolist() == [
        *(["plant.csv", name] for name in ("level", "'=flow", "pump")),
        ["chaos.csv", "x"],
    ]
    assert table["verdict"].tolist()[1:] == ["nonlinear", "linear", "nonlinear"]
    assert table["p_value"][2] == analyze(PLANT[["pump"]]).p_value
    assert status == 1 and "1 of 3 files failed" in err


def test_analyze_with_an_input_and_together(run):
    part = PLANT[:600]
    words = ("analyze", "plant.csv", "--part", ":600", "--json", "--column", "level")
    driven = json.loads(run(*words, "--input", "pump")[1])
    assert driven["summary"] == analyze(part["level"], inputs=part["pump"].to_numpy()).summary
    joint = json.loads(run(*words, "--column", "pump", "--together")[1])
    assert (joint["column"], joint["summary"]) == (
        "level + pump",
        analyze(part[["level", "pump"]]).summary,
    )


def test_lines_and_steps_are_skipped_by_different_flags(run):
    answer = json.loads(
        run("analyze", "chaos.csv", "--skip", 11, "--skip-steps", "trend", "--json")[1]
    )
    assert (answer["samples"], answer["options"]["skip"]) == (990, ["trend"])


def test_stream_stores_the_rows_on_the_files_clock(run, server):
    words = (
        "stream",
        "plant.csv",
        "--input",
        "pump",
        "--url",
        server.url,
        "--session",
        "cli/plant",
    )
    status, out, err = run(*words)
    assert status == 0 and "Stuck near 2024-02-03" in out and "Stored 1,500 rows" in err
    history = server.http.get("/v1/sessions/cli%2Fplant/history?limit=2000").json()
    assert history["values"] == PLANT.to_numpy().tolist()
    assert history["times"] == [moment.timestamp() for moment in PLANT.index]
    status, _, err = run(*words)
    assert status == 1 and "--now" in err
    assert run(*words, "--now")[0] == 0
    session = server.http.get("/v1/sessions/cli%2Fplant").json()
    assert session["index"] == 3000 and time.time() - 600 < session["last_time"] <= time.time()


def test_stream_keeps_the_files_pace(run, server):
    server.http.post("/v1/sessions", json={"id": "chaos"})
    started = time.monotonic()
    status, *_ = run("stream", "chaos.csv", "--url", server.url, "--rate", 1000, "--speed", 2)
    assert status == 0 and time.monotonic() - started > 0.499
    assert server.http.get("/v1/sessions/chaos").json()["index"] == 1000


def test_stream_keeps_apart_files_whose_names_differ_after_a_point(run, server, tmp_path):
    for name in ("run-1.5V", "run-1.8V"):
        (tmp_path / f"{name}.csv").write_text("v\n1.5\n0.5\n2.5\n")
        assert run("stream", tmp_path / f"{name}.csv", "--url", server.url)[0] == 0
        assert server.http.get(f"/v1/sessions/{name}").status_code == 200

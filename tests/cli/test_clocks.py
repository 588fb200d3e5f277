"""The monitor's options as flags, and results in the file's own zone."""

import json

import numpy as np
import pandas as pd
import pytest

NOISE = np.random.default_rng(0).normal(20, 0.1, 600)
AUTUMN = pd.date_range("2024-10-25", periods=600, freq="10min", tz="Europe/Berlin")


def save(index, **columns):
    pd.DataFrame(columns, pd.Index(index, name="time")).round(2).to_csv("a.csv")


@pytest.mark.parametrize(
    ("index", "flags", "date"),
    [
        (AUTUMN, [], "2024-10-28 10:20:00+01:00"),
        (AUTUMN.tz_localize(None), [], "2024-10-28 10:20:00+01:00"),
        (AUTUMN.tz_localize(None), ["--zone", "Europe/Paris"], "2024-10-28 10:20:00+01:00"),
        (AUTUMN, ["--zone", "+05:30"], "2024-10-28 14:50:00+05:30"),
    ],
)
def test_results_are_dated_in_the_files_zone(run, index, flags, date):
    save(index, temp=NOISE + 10 * (np.arange(600) == 500))
    assert f"Anomaly near {date} (sample 500)" in run("scan", "a.csv", *flags)[1]
    (alarm,) = json.loads(run("scan", "a.csv", "--json", *flags)[1])["alarms"]
    assert alarm["onset_time"] == date.replace(" ", "T")
    assert run("predict", "a.csv", *flags)[1].splitlines()[501].endswith(alarm["onset_time"])


def test_a_gap_is_told_from_its_start(run):
    save(pd.date_range("2024-05-01", periods=1032, freq="10min").delete(slice(400, 832)), v=NOISE)
    assert "from 2024-05-03 18:40:00 to 2024-05-06 18:40:00" in run("scan", "a.csv")[1]


def test_working_days_have_no_gaps(run):
    save(pd.bdate_range("2024-01-01", periods=600), v=NOISE)
    out = run("scan", "a.csv")[1]
    assert "600 samples, on working days" in out
    assert "No alarm." in out


def test_a_limit_ahead_is_dated_and_a_change_can_be_accepted(run):
    rows = np.arange(600)
    save(AUTUMN, heat=NOISE + np.maximum(rows - 300, 0) / 50, flow=NOISE[::-1] - 5 * (rows >= 400))
    out = run("scan", "a.csv", "--column", "heat", "--limit", "heat=:30", "--reference", 250)[1]
    assert "Reaches 30 near 2024-10-30" in out
    assert ", accepted at " in run("scan", "a.csv", "--column", "flow", "--accept-after", "12h")[1]


def test_a_low_and_a_high_limit_may_be_given_apart(run):
    save(AUTUMN, flow=NOISE + 5 * (np.arange(600) == 200) - 5 * (np.arange(600) == 500))
    out = run("scan", "a.csv", "--limit", "flow=18:", "--limit", "flow=:22")[1]
    assert "above its limit of 22" in out and "below its limit of 18" in out


def test_a_report_says_that_it_sought_only_drift(run, tmp_path):
    save(AUTUMN, flow=NOISE)
    run("scan", "a.csv", "--drift-only", "--report", "a.html")
    assert "Only changes of nature were sought." in (tmp_path / "a.html").read_text()


def test_each_channels_part_in_an_alarm_is_listed(run):
    fall = 5 * (np.arange(600) >= 400)
    save(AUTUMN, a=NOISE - fall, b=NOISE[::-1] - fall)
    out = run("scan", "a.csv", "--column", "*")[1]
    assert all(f"% {name}, from 2024-10-27 17:40:00+01:00 (sample 400)" in out for name in "ab")


def test_a_channels_kind_is_shown_and_can_be_given(run):
    save(AUTUMN, energy=np.random.default_rng(0).uniform(1, 9, 600).cumsum())
    assert "energy (counter)" in run("scan", "a.csv")[1]
    assert "counter" not in run("scan", "a.csv", "--kind", "energy=analog")[1]
    found = json.loads(run("predict", "a.csv", "--json", "--kind", "energy=analog")[1])
    assert found["channels"][0]["kind"] == "analog"
    assert run("analyze", "a.csv", "--kind", "analog")[0] == 0
    assert run("scan", "a.csv", "--kind", "energy=meter")[0] == 2
    assert "no column 'power'" in run("scan", "a.csv", "--kind", "power=counter")[2]


def test_a_streamed_file_gives_its_session_its_zone(run, server):
    save(AUTUMN, temp=NOISE + 10 * (np.arange(600) == 500))
    out = run("stream", "a.csv", "--url", server.url)[1]
    assert "Anomaly near 2024-10-28 10:20:00+01:00" in out
    assert server.http.get("/v1/sessions/a").json()["monitor"]["zone"] == "Europe/Berlin"

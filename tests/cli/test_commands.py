"""The commands, run as a user runs them."""

import io
import json
import sys

import numpy as np
import pytest
from distributed import LocalCluster

from benchmarks.signals import ar
from phasewatch import Predictor, analyze, scan
from phasewatch.api.settings import CannotStart, Settings
from phasewatch.files.options import FileOptions
from phasewatch.monitor.options import MonitorOptions
from phasewatch.nature.options import AnalysisOptions
from phasewatch.prediction.options import MODELS
from tests.cli.conftest import CHAOS, TURNING

ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
PNG = b"\x89PNG"


def test_predict_writes_the_librarys_numbers_exactly(run):
    values = ar(45_000)
    values[[7, 20_000]] = np.nan
    np.save("long.npy", values)
    status, out, err = run("predict", "long.npy", "--model", "linear", "--lags", 4)
    table = np.genfromtxt(io.StringIO(out), delimiter=",", skip_header=1)
    expected = np.column_stack(
        [np.arange(45_000), values, Predictor("linear", lags=4).run(values).rows]
    )
    assert (status, out.partition("\n")[0]) == (0, "index,value,next,lower,upper,score")
    np.testing.assert_array_equal(table, expected)
    assert "45,000 samples" in err and "Missing samples: 2" in err


def test_predict_as_json_from_standard_input(run, monkeypatch):
    text = "".join(f"{value!r}\n" for value in CHAOS.tolist())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    answer = json.loads(run("predict", "-", "--json")[1])
    assert answer["next"] == Predictor().run(CHAOS).next.tolist()
    assert answer["lower"][0] is None


def test_analyze_prints_the_librarys_result(run):
    status, out, _ = run("analyze", "chaos.csv", "--json", "--surrogates", 39, "--seed", 5)
    expected = json.loads(analyze(CHAOS, surrogates=39, seed=5).model_dump_json())
    assert (status, expected["verdict"]) == (0, "nonlinear")
    assert json.loads(out) == {
        **expected,
        "file": "chaos.csv",
        "column": "x",
        "rate": None,
        "file_notes": [],
    }


def test_analyze_a_part(run):
    _, out, _ = run("analyze", "turning.npz", "--part", "12000:")
    assert "13,000 samples at 100 Hz (130 s)" in out
    assert "From 120 s (sample 12,000)" in out
    assert analyze(TURNING[12000:]).summary in out


def test_scan_gives_times_in_seconds(run):
    (event,) = scan(TURNING).events
    assert (
        f"raised at {(event.index - 1) / 100:g} s (sample {event.index - 1:,})"
        in run("scan", "turning.npz")[1]
    )
    assert f"raised at {(event.index - 1) / 50:g} s" in run("scan", "turning.npz", "--rate", 50)[1]


def test_scan_keeps_the_other_results_when_a_file_fails(run, tmp_path):
    (tmp_path / "day").mkdir()
    (tmp_path / "day" / "broken.wav").write_bytes(b"RIFF")
    (tmp_path / "day" / "short.txt").write_text("1\n3\noops\n2\n")
    (tmp_path / "README.md").write_text("not a recording")
    (tmp_path / "._chaos.csv").write_bytes(b"\0\5")
    status, out, err = run("scan", ".", "--json", "absent.csv")
    answers = [json.loads(line) for line in out.splitlines()]
    assert [(answer["file"], "error" in answer) for answer in answers] == [
        ("chaos.csv", False),
        ("day/broken.wav", True),
        ("day/short.txt", True),
        ("turning.npz", False),
        ("absent.csv", True),
    ]
    expected = scan(TURNING, channels=["x"], rate=100, alarms=True).model_dump(mode="json")
    assert answers[3]["windows"] == expected["windows"]
    assert status == 1 and "3 of 5 files failed" in err
    assert "passed over 1 of 5 files for their suffix, such as README.md" in err


def test_scan_ranks_several_files(run):
    np.save("noise.npy", ar(3000))
    ranking = [line.split() for line in run("scan", ".")[1].splitlines()[-3:]]
    assert [row[-2:] for row in ranking] == [
        ["0", "chaos.csv"],
        ["1", "turning.npz"],
        ["0", "noise.npy"],
    ]
    assert ranking[0][0] == "100%"


def test_a_cluster_with_no_workers_is_named(run, monkeypatch):
    monkeypatch.setattr("phasewatch.monitor.scan.WORKER_PATIENCE", 0.2)
    with LocalCluster(n_workers=0, processes=False, **ON_LOOPBACK) as cluster:
        status, _, err = run("scan", "chaos.csv", "--scheduler", cluster.scheduler_address)
    assert status == 1 and "has no workers" in err


def test_scan_on_dask_gives_the_same_result(run):
    words = ("scan", "turning.npz", "chaos.csv", "--json", "--window", 500)
    local = run(*words)
    with LocalCluster(n_workers=1, processes=False, **ON_LOOPBACK) as cluster:
        assert run(*words, "--scheduler", cluster.scheduler_address)[:2] == local[:2]


@pytest.mark.parametrize("command", ["predict", "analyze", "scan"])
def test_plots(run, tmp_path, command):
    assert run(command, "chaos.csv", "--rate", 10, "--plot", "out.png")[0] == 0
    assert (tmp_path / "out.png").read_bytes().startswith(PNG)


def test_scan_draws_one_plot_for_each_file(run, tmp_path):
    run("scan", "chaos.csv", "chaos.csv", "--plot", "out.png")
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [
        "out-1-chaos.png",
        "out-2-chaos.png",
    ]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "commands:"),
        ("analyse chaos.csv", 2, "invalid choice"),
        ("predict absent.csv", 1, "absent.csv: No such file"),
        ("predict .", 1, ". is a folder"),
        ("predict chaos.csv --column y", 1, "Set --column to one of: 'x'"),
        ("predict chaos.csv --lags 3", 2, "--lags: the chosen model has no such option"),
        ("predict chaos.csv --model prnn --learning-rate 1", 2, "only with"),
        ("predict chaos.csv --rate nan", 2, "--rate must be"),
        ("analyze chaos.csv --surrogates 2", 2, "--surrogates must be"),
        ("analyze chaos.csv --part 5", 2, "--part: "),
        ("analyze chaos.csv --part 5000:", 1, "none of its 1,000"),
        ("analyze long.npy", 1, "phasewatch scan"),
        ("analyze chaos.csv --plot chaos.csv", 2, "must end in"),
        ("analyze chaos.csv --plot absent/out.png", 2, "no folder"),
        ("scan chaos.csv --window 2000", 1, "shorter window"),
        ("scan empty", 1, "a folder that holds recordings"),
        ("scan chaos.csv --scheduler nonsense://", 1, "--scheduler: "),
        ("scan chaos.csv --window 10s", 1, "needs a rate"),
        ("scan chaos.csv --sensitivity most", 2, "--sensitivity must be"),
        ("scan chaos.csv --report absent/out.html", 2, "no folder"),
        ("scan --report chaos.csv turning.npz", 2, "must end in .html"),
        ("scan chaos.csv --limit x=low:", 2, "--limits.x[0] must be a number"),
        ("scan chaos.csv --limit x=0: --drift-only", 2, "not both"),
        ("predict chaos.csv --input x", 1, "leave no channel"),
        ("analyze chaos.csv --part 1s:2s", 1, "has no clock"),
        ("stream - --url 127.0.0.1:1", 2, "--session"),
        ("stream chaos.csv --realtime", 1, "Add --rate"),
        ("serve --port 70000", 2, "--port must be"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(run, tmp_path, words, status, message):
    np.save("long.npy", ar(100_001))
    (tmp_path / "empty").mkdir()
    found, out, err = run(*words.split())
    assert (found, out) == (status, "")
    assert message in err


@pytest.mark.parametrize("command", ["analyze", "scan"])
def test_a_file_that_fails_gets_a_line_of_json(run, command):
    status, out, _ = run(command, "absent.csv", "--json")
    assert (status, list(json.loads(out))) == (1, ["file", "error"])


def test_names_stay_text(run, tmp_path):
    name = "[red]\x1b[2J\udcff.csv"
    np.savetxt(name, CHAOS, header="[bold]\x1b]0;x\x07", comments="")
    _, out, _ = run("analyze", name)
    assert "[red]\\x1b[2J" in out and "[bold]" in out and "\x1b" not in out
    assert json.loads(run("scan", name, "--json")[1])["file"] == "[red]\x1b[2J?.csv"


def test_serve_takes_flags_before_variables(run, monkeypatch):
    served = []
    monkeypatch.setattr("phasewatch.api.server.serve", served.append)
    monkeypatch.setenv("PHASEWATCH_PORT", "1234")
    monkeypatch.setenv("PHASEWATCH_WORKERS", "3")
    run("serve", "--workers", 2, "--max-sessions", 7)
    assert (served[0].port, served[0].workers, served[0].max_sessions) == (1234, 2, 7)
    monkeypatch.setenv("PHASEWATCH_PORT", "many")
    assert "PHASEWATCH_PORT must be" in run("serve")[2]


def test_serve_reports_why_it_cannot_start(run, monkeypatch):
    def refuse(_):
        raise CannotStart("the port is taken")

    monkeypatch.setattr("phasewatch.api.server.serve", refuse)
    assert run("serve") == (1, "", "Error: the port is taken\n")


@pytest.mark.parametrize(
    ("command", "models"),
    [
        ("serve", [Settings]),
        ("predict", [FileOptions, *MODELS.values()]),
        ("analyze", [FileOptions, AnalysisOptions]),
        ("scan", [FileOptions, MonitorOptions]),
        ("stream", [FileOptions]),
    ],
)
def test_every_option_is_a_flag(run, command, models):
    text = run(command, "--help")[1]
    names = {name for model in models for name in model.model_fields} - {"kind"}
    assert not [name for name in names if f"--{name.replace('_', '-')} " not in text]

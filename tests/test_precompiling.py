"""The first compilation of a kernel has other processes compile the rest."""

import sys
from types import SimpleNamespace

import pytest

from phasewatch import precompiling


def compiling(module="phasewatch.prediction.engine", cache="somewhere"):
    dispatcher = SimpleNamespace(__module__=module, stats=SimpleNamespace(cache_path=cache))
    return SimpleNamespace(data={"dispatcher": dispatcher})


@pytest.mark.parametrize(
    ("cpus", "event", "expected"),
    [
        (2, compiling(), [["a", "b"]]),
        (8, compiling(), [["a"], ["b"]]),
        (1, compiling(), []),
        (2, compiling(cache=None), []),
        (2, compiling("stumpy.core"), []),
    ],
)
def test_warm_ups_are_shared_once_among_the_spare_cores(monkeypatch, cpus, event, expected):
    started, helpers = [], precompiling._Helpers()
    monkeypatch.setattr(precompiling, "_start", started.append)
    monkeypatch.setattr(precompiling, "usable_cpus", lambda: cpus)
    helpers.waiting = ["a", "b"]
    for _ in range(2):
        helpers.on_start(event)
    assert started == expected


def test_a_helper_runs_what_it_is_named(tmp_path, monkeypatch):
    (tmp_path / "marking.py").write_text("def mark():\n    open(__file__ + '.ran', 'w').close()\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])  # imports pass over a Path
    assert precompiling._start(["marking:mark"]).wait() == 0
    assert (tmp_path / "marking.py.ran").exists()

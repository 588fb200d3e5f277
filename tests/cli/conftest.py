import sys

import numpy as np
import pytest

from benchmarks.signals import ar, henon
from phasewatch.cli.main import main

CHAOS = henon(1000)
TURNING = np.concatenate([ar(8000), henon(5000)])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with two recordings; returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    np.savetxt("chaos.csv", CHAOS, header="x", comments="")
    np.savez("turning.npz", x=TURNING, fs=100)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["phasewatch", *map(str, words)])
        status = 0
        try:
            main()
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run

"""What only a real process shows: imports, pipes, signals and the terminal."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from subprocess import PIPE

import numpy as np
import pytest

from benchmarks.signals import ar

COMMAND = [sys.executable, "-m", "phasewatch"]


@pytest.fixture
def recording(tmp_path):
    np.save(tmp_path / "long.npy", ar(300_000))
    return tmp_path / "long.npy"


def test_version():
    assert (
        subprocess.check_output([*COMMAND, "--version"], text=True)
        == f"phasewatch {version('phasewatch')}\n"
    )


@pytest.mark.parametrize("command", ["", "serve", "predict", "analyze", "scan", "stream"])
def test_help_imports_nothing_heavy(command):
    words = [sys.executable, "-X", "importtime", *COMMAND[1:], *command.split(), "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "numba", "fastapi", "polars"}


def test_a_closed_pipe_is_quiet(recording):
    with subprocess.Popen([*COMMAND, "predict", recording], stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline().startswith(b"index,")
        process.stdout.close()
        errors = process.stderr.read()
    assert process.returncode == 0
    assert b"Error" not in errors


def test_a_scan_on_a_terminal_shows_progress_and_stops_at_ctrl_c(recording):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "scan", recording, "--hop", "10"],
        stderr=theirs,
        env={**os.environ, "TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(theirs)
    screen = b""
    try:
        while screen.count(b"Scanning") < 5:
            screen += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):  # Linux's way to say that the other end has closed
            while shown := os.read(ours, 4096):
                screen += shown
        assert process.wait(60) == 130
    finally:
        process.kill()
        os.close(ours)
    assert b"Traceback" not in screen
    assert not re.search(rb"9\d%", screen), "the scan ran to its end"

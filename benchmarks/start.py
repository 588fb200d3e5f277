"""How long the service takes to start and to stop."""

import os
import sys
from pathlib import Path
from subprocess import run
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.measuring import fresh_server, seconds, signal, uncompiled
from benchmarks.publishing import publish


def starts():
    with fresh_server() as server:
        server.stop()
        yield ("Start to ready, kernels cached", f"{seconds(server.start):.1f} s")
        yield ("SIGTERM to exit", f"{seconds(server.stop):.1f} s")
        with TemporaryDirectory() as empty, patch.dict(os.environ, uncompiled(empty)):
            yield ("The very first start, which compiles", f"{seconds(server.start):.1f} s")
    for command in ("scan", "predict"):
        with TemporaryDirectory() as empty:
            np.save(file := Path(empty, "signal.npy"), signal(3000))
            words, settings = [sys.executable, "-m", "phasewatch", command, file], uncompiled(empty)
            first = seconds(run, words, env=os.environ | settings, capture_output=True, check=True)
            yield (f"The first `phasewatch {command}`, of 3,000 samples", f"{first:.1f} s")


if __name__ == "__main__":
    publish("start", ("Work", "Time"), starts())

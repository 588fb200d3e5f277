"""An operator's mistakes are named, and the store is left alone."""

import asyncio
import os
import resource
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing
from unittest.mock import Mock

import pytest

from phasewatch.api import service
from phasewatch.api.server import serve
from phasewatch.api.settings import CannotStart, Settings
from phasewatch.sessions.profiles import Profiles
from tests.forking import PYTHON
from tests.server import PHASEWATCH, Server


@pytest.mark.parametrize(
    ("store", "words"),
    [
        ("sessions.db", "must be a URL"),
        ("sqlite://", "needs a file"),
        ("mysql://127.0.0.1/db", "SQLite or PostgreSQL"),
        ("sqlite:///{folder}/notes.txt", "not a database"),
        ("sqlite:///{folder}/newer.db", "newer phasewatch"),
        ("sqlite:///{folder}/foreign.db", "another program's"),
    ],
)
def test_a_store_that_cannot_be_used(tmp_path, store, words):
    (tmp_path / "notes.txt").write_text("precious " * 100)
    ours = "CREATE TABLE facts (name); CREATE TABLE chunks (start);"
    for name, tables in (("newer.db", ours), ("foreign.db", "")):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.executescript(
                f"{tables} CREATE TABLE alembic_version AS SELECT '999' AS version_num"
            )
    with pytest.raises(CannotStart, match=words):
        serve(Settings(port=0, store=store.format(folder=tmp_path)))
    assert (tmp_path / "notes.txt").read_text() == "precious " * 100


def test_a_port_in_use():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(CannotStart, match="listen"),
    ):
        serve(Settings(port=taken.getsockname()[1]))


def test_no_call_has_to_wait_for_a_kernel_after_the_warm_up():
    """A fork has had the warm-up, and has run no other kernel."""
    script = """
import numpy as np
from concurrent.futures import ThreadPoolExecutor
from numba.core.dispatcher import Dispatcher
from benchmarks.signals import henon
from phasewatch import Predictor, analyze, scan

late, compile = [], Dispatcher.compile
Dispatcher.compile = lambda kernel, types: late.append(kernel) or compile(kernel, types)
rows = np.column_stack([henon(2500), np.sin(np.arange(2500) / 9).round(1), henon(2500, seed=1)])
rows[1200:1300, 0], rows[2000:, 1] = np.nan, 50
times = 1e9 + 3600 * np.delete(np.arange(2600.0), range(900, 1000))
with ThreadPoolExecutor(1) as here:
    scan(rows, channels=["a", "b"], inputs=["u"], times=times, alarms=True, executor=here)
    scan(rows[:, 0], alarms=True, executor=here)
analyze(rows[:500]), analyze(rows[:500, 0], inputs=rows[:500, 2])
analyze(rows[:500, 0], method="textbook"), analyze(rows[:, 1] ** 3, surrogates=19)
for predictor, values in (Predictor(), rows[:, 0]), (Predictor(channels=[*"abc"]), rows):
    predictor.run(values)
    Predictor.from_bytes(predictor.to_bytes()).forecast(100, interval=True)
assert not late, late
"""
    subprocess.run([*PYTHON, "-c", script], check=True)


def test_compiling_is_tried_again_after_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "RECOMPILE_SECONDS", 0)
    monkeypatch.setattr(service.gc, "freeze", Mock())
    monkeypatch.setattr(service, "warm_up", Mock(side_effect=[OSError("full"), None]))

    async def start():
        started = service.Service(Settings(store=f"sqlite:///{tmp_path}/store.db"), Profiles())
        async with started.running(None):
            return await asyncio.wait_for(started.ready.wait(), 10)

    assert asyncio.run(start())


@pytest.mark.parametrize("workers", [1, 2])
def test_a_worker_that_cannot_start_ends_the_server_with_a_failure(tmp_path, workers):
    (tmp_path / "fastapi_offline.py").write_text("raise RuntimeError('a broken installation')")
    server = Server(tmp_path, workers=workers)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    environment = server.environment | {"PYTHONPATH": path}
    run = subprocess.run([*PHASEWATCH, "serve"], env=environment, capture_output=True, timeout=120)
    assert run.returncode == 1 and b"a broken installation" in run.stderr


def test_several_workers_stop_in_good_order_at_a_hangup(tmp_path):
    handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    try:
        with Server(tmp_path, workers=2) as server:
            server.process.send_signal(signal.SIGHUP)
            assert server.process.wait(60) == 0
    finally:
        signal.signal(signal.SIGHUP, handler)
    assert '"message":"stopped"' in server.log


def test_a_limit_on_connections_that_cannot_hold_is_refused(tmp_path):
    run = subprocess.run(
        [*PHASEWATCH, "serve"],
        env=Server(tmp_path, max_connections=2000).environment,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024)),
        capture_output=True,
        timeout=120,
    )
    assert run.returncode == 1 and b"the system allows 1,024" in run.stderr


def test_ctrl_c_does_not_wait_for_the_kernels(tmp_path):
    program = """
import os, signal, time
from phasewatch.api import server, settings, warming
signal.signal(signal.SIGINT, signal.default_int_handler)
warming._run_kernels = lambda: (os.kill(os.getpid(), signal.SIGINT), time.sleep(600))
server.serve(settings.Settings())
"""
    environment = Server(tmp_path).environment
    subprocess.run([*PYTHON, "-c", program], env=environment, timeout=120, check=True)

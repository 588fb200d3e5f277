"""What the benchmarks of the service share."""

import json
import shutil
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from websockets.asyncio.client import connect

import phasewatch
from benchmarks.signals import mackey_glass, with_noise
from tests.server import Server


def uncompiled(folder):
    """The environment of a copy of the package with no kernels, not even beside its source."""
    source, bytecode = Path(phasewatch.__file__).parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(source, Path(folder, source.name), ignore=bytecode)
    return {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(folder)}


def signal(n):
    """Noisy chaos with a delay that no default was chosen on, repeated if `n` is large."""
    return with_noise(np.resize(mackey_glass(min(n, 20_000), tau=23), n), 25)


@contextmanager
def fresh_server(**settings):
    with TemporaryDirectory() as folder, Server(folder, **settings) as server:
        yield server


@asynccontextmanager
async def producing(server, id):
    async with connect(f"{server.ws_url}/v1/sessions/{id}/stream", max_queue=None) as socket:
        socket.ready = json.loads(await socket.recv())
        yield socket


async def reply(socket):
    """The next answer to a frame, unparsed."""
    while True:
        frame = await socket.recv()
        if isinstance(frame, bytes) or frame.startswith('{"type":"predictions"'):
            return frame
        assert not frame.startswith('{"type":"error"'), frame


def unmonitored(server):
    return server.http.post("/v1/sessions", json={"monitor": None}).json()["id"]


def seconds(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def medians(repeats, *works):
    """The median time of each work. They take turns, so that a busy moment hits all alike."""
    return np.median([[seconds(work) for work in works] for _ in range(repeats)], axis=0)


def megabytes(server):
    return psutil.Process(server.process.pid).memory_info().rss / 1e6

"""Both clients against a server of their own, beside the library and a bare socket.

python -m benchmarks.clients
"""

import argparse
import asyncio
import secrets
import shutil
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
from websockets.asyncio.client import connect

from benchmarks.measuring import fresh_server
from benchmarks.publishing import publish
from benchmarks.signals import mackey_glass, with_noise
from phasewatch import Predictor
from phasewatch_client import AsyncClient, Client

SCRIPT = Path(__file__).with_suffix(".mjs")
ROUND_TRIPS = 2_000


def timed(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def channels(values):
    return [f"c{i}" for i in range(values.shape[1])] if values.ndim > 1 else None


def library(server, name, values):
    return timed(Predictor(channels=channels(values)).run, values)


def blocking(server, name, values, mode):
    """Like the other contenders, returns the seconds for all values, or the median for each."""
    with Client(server.url) as client, client.stream(name, binary=mode != "json") as stream:
        if mode == "single":
            return statistics.median(timed(stream.update, value) for value in values.tolist())
        return timed(stream.run, values)


async def median_time(call, parts):
    times = []
    for part in parts:
        start = time.perf_counter()
        await call(part)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


async def awaited(server, name, values, mode):
    async with (
        AsyncClient(server.url) as client,
        client.stream(name, binary=mode != "json") as stream,
    ):
        if mode == "single":
            return await median_time(stream.update, values.tolist())
        return await median_time(stream.run, [values])


def bare_blocking(server, name, values):
    with server.connect(f"{name}/stream", compression=None) as socket:

        def trip(frame):
            socket.send(frame)
            while not isinstance(socket.recv(), bytes):
                pass

        return statistics.median(timed(trip, value.tobytes()) for value in values)


async def bare_awaited(server, name, values):
    async with connect(f"{server.ws_url}/v1/sessions/{name}/stream", compression=None) as socket:

        async def trip(frame):
            await socket.send(frame)
            while not isinstance(await socket.recv(), bytes):
                pass

        return await median_time(trip, [value.tobytes() for value in values])


def node(server, name, values, mode):
    command = ["node", SCRIPT, server.url, name, mode]
    return float(subprocess.check_output(command, input=values.tobytes()))


def measure(server, contenders, values, rounds):
    """The median over rounds in which the contenders take turns, each on a new session."""
    times = {label: [] for label in contenders}
    for _ in range(rounds):
        for label, contender in contenders.items():
            name = secrets.token_hex(8)
            session = {"id": name, "monitor": None, "channels": channels(values)}
            server.http.post("/v1/sessions", json=session).raise_for_status()
            seconds = contender(server, name, values)
            times[label].append(seconds if isinstance(seconds, float) else asyncio.run(seconds))
    return {label: statistics.median(seconds) for label, seconds in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=60_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    values = with_noise(mackey_glass(arguments.samples, seed=7), 30)
    Predictor("auto").run(values[:3_000])  # loads the kernels

    clients = {"Python, blocking": blocking, "Python, async": awaited}
    if shutil.which("node"):
        clients["JavaScript"] = node
    bulk = {"Library, `run()`": library} | {
        f"{label}, {encoding}": partial(client, mode=encoding.lower())
        for label, client in clients.items()
        for encoding in ("binary", "JSON")
    }
    single = {"Bare websockets, blocking": bare_blocking, "Bare websockets, async": bare_awaited}
    single |= {label: partial(client, mode="single") for label, client in clients.items()}

    eight = np.column_stack([np.roll(values, 997 * i)[: len(values) // 4] for i in range(8)])

    with fresh_server() as server:
        runs = [(measure(server, bulk, v, arguments.rounds), v.size) for v in (values, eight)]

        def cells(label):
            for times, size in runs:
                yield f"{size / times[label]:,.0f}"
                yield f"{times['Library, `run()`'] / times[label]:.0%}"

        headings = ["Samples a second", "One channel", "Of `run()`", "Eight", "Of `run()`"]
        publish("client-rates", headings, ((label, *cells(label)) for label in bulk))
        trips = measure(server, single, values[:ROUND_TRIPS], arguments.rounds)
        rows = ((label, f"{seconds * 1e6:.0f} µs") for label, seconds in trips.items())
        publish("client-trips", ["One sample, one reply", "Median round trip"], rows)


if __name__ == "__main__":
    main()

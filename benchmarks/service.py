"""The socket, REST and the command line, each beside its floor in the same run."""

import asyncio
import json
import subprocess
import sys
import time
from functools import partial
from itertools import chain

import numpy as np
import orjson
import uvloop
from websockets.asyncio.client import connect

from benchmarks.measuring import (
    fresh_server,
    medians,
    producing,
    reply,
    seconds,
    signal,
    unmonitored,
)
from benchmarks.publishing import publish
from phasewatch import Predictor, analyze, scan
from tests.server import free_port

JSON = {"content-type": "application/json"}


def compare(work, ours, floor_name, floor):
    def shown(time):
        return f"{time * 1e6:.0f} µs" if time < 1e-3 else f"{time * 1e3:,.1f} ms"

    return work, shown(ours), floor_name, shown(floor), f"{ours / floor:.2f}"


async def round_trips(server):
    port = free_port()
    echo_server = subprocess.Popen([sys.executable, "-m", "benchmarks.echo", str(port)])
    try:
        await asyncio.sleep(3)
        async with (
            connect(f"ws://127.0.0.1:{port}/") as echo,
            producing(server, unmonitored(server)) as text,
            producing(server, unmonitored(server)) as binary,
        ):
            ways = [
                (echo, json.dumps, type(echo).recv),
                (text, json.dumps, reply),
                (binary, np.float64.tobytes, reply),
            ]
            times = []
            for block in signal(15_000).reshape(30, -1):
                for socket, encode, receive in ways:
                    frames = [encode(value) for value in block]
                    started = time.perf_counter()
                    for frame in frames:
                        await socket.send(frame)
                        await receive(socket)
                    times.append((time.perf_counter() - started) / len(frames))
    finally:
        echo_server.terminate()
    floor, as_text, as_binary = np.median(np.reshape(times, (-1, 3)), axis=0)
    return [
        compare("Round trip, one sample, JSON", as_text, "bare FastAPI echo", floor),
        compare("Round trip, one sample, binary", as_binary, "bare FastAPI echo", floor),
    ]


async def pipelined(server, frames):
    async def send_all():
        for frame in frames:
            await socket.send(frame)

    async with producing(server, unmonitored(server)) as socket:
        sending = asyncio.create_task(send_all())
        for _ in frames:
            await reply(socket)
        await sending


def frames_of_a_thousand(server):
    values = signal(50_000)
    blocks = values.reshape(-1, 1000)
    texts = [json.dumps(block.tolist()) for block in blocks]

    def post():
        path = f"/v1/sessions/{unmonitored(server)}/samples"
        for text in texts:
            server.http.post(path, content=text, headers=JSON).raise_for_status()

    floor, as_text, posted = medians(
        3,
        lambda: Predictor().run(values),
        lambda: uvloop.run(pipelined(server, texts)),
        post,
    )
    yield compare("50 frames of 1,000, socket, JSON", as_text, "`run()`", floor)
    yield compare("50 frames of 1,000, `POST /samples`", posted, "`run()`", floor)


def analyses(server):
    for path, function, size, repeats in (
        ("/v1/dvv", analyze, 1000, 100),
        ("/v1/dvv/scan", scan, 30_000, 3),
    ):
        values = signal(size)
        body = orjson.dumps({"values": values.tolist()})
        floor, ours = medians(
            repeats,
            partial(function, values),
            lambda p=path, b=body: server.http.post(p, content=b, headers=JSON).raise_for_status(),
        )
        yield compare(f"`POST {path}`, {size:,} samples", ours, f"`{function.__name__}()`", floor)


def command_line(server):
    def run(*arguments):
        command = [sys.executable, "-m", "phasewatch", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    bare = partial(subprocess.run, [sys.executable, "-c", "pass"], check=True)
    floor, ours = medians(5, bare, partial(run, "--help"))
    yield compare("`phasewatch --help`", ours, "starting Python", floor)
    for command, name, function, size in (
        ("analyze", "analyze", analyze, 1000),
        ("predict", "run", lambda values: Predictor().run(values), 100_000),
        ("scan", "scan", scan, 100_000),
    ):
        values, file = signal(size), server.folder / "signal.csv"
        np.savetxt(file, values, fmt="%.9g")
        ours, floor = seconds(run, command, file), seconds(function, values)
        yield compare(f"`phasewatch {command}`, {size:,} samples", ours, f"`{name}()`", floor)


def main():
    scan(signal(2000))  # which loads all the kernels
    with fresh_server() as server:
        trips = uvloop.run(round_trips(server))
        rows = chain(trips, frames_of_a_thousand(server), analyses(server), command_line(server))
        publish("service", ("Work", "Time", "Floor", "Its time", "Ratio"), rows)


if __name__ == "__main__":
    main()

"""The service under load. The callers share the machine with it."""

import asyncio
import json
import time
from multiprocessing import Process

import httpx
import numpy as np
import psutil
import uvloop

from benchmarks.measuring import (
    fresh_server,
    producing,
    reply,
    signal,
    unmonitored,
)
from benchmarks.publishing import publish
from phasewatch.monitor.options import DEFAULT_WINDOW


def percentiles(delays):
    median, high, worst = np.percentile(delays, [50, 99, 100]) * 1e3
    return f"median {median:.1f} ms, 99% within {high:.1f} ms, worst {worst:.0f} ms"


def windows_behind(session):
    latest = session["nature"] or {"start": -DEFAULT_WINDOW, "index": 0}
    return (session["index"] - latest["index"]) // (latest["index"] - latest["start"])


async def real_time(server, sessions=100, rate=250, size=25, duration=20):
    """Delays count from when a frame was due, so falling behind cannot hide."""
    period, values, delays = size / rate, signal(rate * duration + sessions * 50), []

    async def session(number):
        async with producing(server, number) as socket:
            await everyone.wait()
            offset = number / sessions * 4
            started = time.perf_counter() + offset
            for count, frame in enumerate(
                values[number * 50 :][: rate * duration].reshape(-1, size)
            ):
                due = started + count * period
                await asyncio.sleep(max(0, due - time.perf_counter()))
                await socket.send(json.dumps(frame.tolist()))
                await reply(socket)
                delays.append(time.perf_counter() - due)

    everyone = asyncio.Barrier(sessions)
    process = psutil.Process(server.process.pid)
    process.cpu_percent()
    await asyncio.gather(*map(session, range(sessions)))
    cores = process.cpu_percent() / 100
    listed = server.http.get("/v1/sessions").json()["sessions"]
    behind = max(map(windows_behind, listed))
    return (
        f"{sessions} default sessions at {rate} Hz in frames of {size}",
        f"{percentiles(delays)}; {cores:.1f} cores; monitors at most {behind} windows behind",
    )


async def wide(server, channels=64, rate=500, size=10, duration=24):
    """One socket of a monitored table. Each channel mixes its own signal with a common one."""
    rows, source = rate * duration, signal(rate * duration + channels * 97)
    values = np.column_stack([source[n * 97 :][:rows] + source[:rows] / 2 for n in range(channels)])
    names, delays = [f"EEG {n}" for n in range(channels)], []
    server.http.post("/v1/sessions", json={"id": "wide", "channels": names, "rate": rate})
    process = psutil.Process(server.process.pid)
    async with producing(server, "wide") as socket:
        before, started = sum(process.cpu_times()[:2]), time.perf_counter()
        for count, frame in enumerate(values.reshape(-1, size, channels)):
            due = started + count * size / rate
            await asyncio.sleep(max(0, due - time.perf_counter()))
            await socket.send(frame.tobytes())
            await reply(socket)
            delays.append(time.perf_counter() - due)
        cores = (sum(process.cpu_times()[:2]) - before) / duration
    behind = windows_behind(server.http.get("/v1/sessions/wide").json())
    return (
        f"{channels} channels at {rate} Hz on one socket, in frames of {size} rows",
        f"{percentiles(delays)}; {cores:.1f} cores; monitor {behind} windows behind",
    )


def saturate(url):
    body = json.dumps({"values": signal(1000).tolist()})
    with httpx.Client(headers={"content-type": "application/json"}, timeout=60) as client:
        for _ in range(5000):
            client.post(f"{url}/v1/dvv", content=body)


def flood(server, size):
    async def send_without_pause():
        async with producing(server, unmonitored(server)) as socket:
            reading = asyncio.create_task(discard(socket))
            frame = json.dumps(signal(size).round(3).tolist())
            for count in range(2_000_000):
                await socket.send(frame)
                if count % 1000 == 0:
                    await asyncio.sleep(0)
            reading.cancel()

    async def discard(socket):
        async for _ in socket:
            pass

    uvloop.run(send_without_pause())


def paced_round_trips(server, name, *others):
    async def measure():
        async with producing(server, unmonitored(server)) as socket:
            for value in signal(600):
                started = time.perf_counter()
                await socket.send(json.dumps(value))
                await reply(socket)
                delays.append(time.perf_counter() - started)
                await asyncio.sleep(0.002)

    delays = []
    processes = [Process(target=work, args=arguments) for work, *arguments in others]
    for process in processes:
        process.start()
    time.sleep(1)
    uvloop.run(measure())
    for process in processes:
        process.kill()
    return (f"Round trips {name}", percentiles(delays))


def measurements():
    with fresh_server() as server:
        yield uvloop.run(wide(server))
    with fresh_server() as server:
        for name, *others in (
            ("while 4 callers saturate `/v1/dvv`", *[(saturate, server.url)] * 4),
            ("beside a flood of one-sample frames", (flood, server, 1)),
            ("beside a flood of the largest frames", (flood, server, 10_000)),
        ):
            yield paced_round_trips(server, name, *others)
    with fresh_server() as server:
        yield uvloop.run(real_time(server))


def main():
    publish("load", ("Work", "Result"), measurements())


if __name__ == "__main__":
    main()

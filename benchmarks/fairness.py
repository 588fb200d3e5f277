"""One stream's replies while other callers do their worst, on a server capped at 1 GB. Linux only.

The cap is the system's limit on the server's writable memory, so an allocation past it fails.
"""

import asyncio
import gzip
import json
import os
import resource
import socket
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing import get_context

import httpx
import numpy as np
import orjson
import psutil
import uvloop
from websockets.asyncio.client import connect

from benchmarks.measuring import fresh_server, megabytes, producing, reply, signal
from benchmarks.publishing import publish

CAP = 10**9
LEAST_SECONDS = 3
WAIT_SECONDS = 10  # after which the caller of long work leaves, since some takes minutes
PATIENT = httpx.Timeout(600, read=WAIT_SECONDS)
LEFT = f"at work for {WAIT_SECONDS} s, until its caller leaves"
JSON = {"content-type": "application/json"}


def post(port, path, body, headers=JSON, timeout=600):
    url = f"http://127.0.0.1:{port}{path}"
    return httpx.post(url, content=body, headers=headers, timeout=timeout)


def outcome(statuses):
    counts = Counter(statuses)
    assert max(counts) < 500, counts
    return ", ".join(f"{'served' if s < 300 else 'refused'} ({s})" for s in sorted(counts))


def repeated(port, path, body, headers=JSON):
    until, statuses = time.monotonic() + LEAST_SECONDS, []
    while time.monotonic() < until:
        statuses.append(post(port, path, body, headers).status_code)
    return outcome(statuses)


def nested(port):
    return repeated(
        port, "/v1/dvv/scan", b'{"values":[' + b"[[[[[[[[]]]]]]]]," * 3_880_000 + b"0]}"
    )


def inflating(port):
    body = gzip.compress(b"a b=1\n" * 2**20) * 100
    return repeated(port, "/api/v2/write", body, {"content-encoding": "gzip"})


def held_open(port, count, call):
    """What another call is answered while these are left hanging."""
    with ExitStack() as callers:
        for _ in range(count):
            caller = callers.enter_context(socket.create_connection(("127.0.0.1", port)))
            with suppress(ConnectionError):
                caller.sendall(call)
        time.sleep(1)
        return "another call is " + repeated(port, "/v1/sessions/steady/samples", b"1")


def upload(length):
    head = "POST /v1/dvv/scan HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {length}\r\n\r\n".encode()


def unread_exports(port):
    return held_open(port, 70, b"GET /v1/sessions/long/export HTTP/1.1\r\nHost: localhost\r\n\r\n")


def stalled_uploads(port):
    return held_open(port, 20, upload(60 * 10**6) + bytes(50 * 10**6))


def tiny_bodies(port):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    return held_open(port, 2000, upload(1000) + b"{")


def dense_monitor(port):
    options = {"id": "dense", "monitor": {"window": 100_000, "hop": 1}}
    statuses = [post(port, "/v1/sessions", json.dumps(options)).status_code]
    path = "/v1/sessions/dense/samples"
    try:
        for frame in signal(110_000).reshape(11, -1) if statuses == [201] else []:
            statuses.append(post(port, path, json.dumps(list(frame)), timeout=PATIENT).status_code)
    except httpx.ReadTimeout:
        return LEFT
    return outcome([200 if status == 201 else status for status in statuses])


def scan(port, samples, **options):
    body = orjson.dumps({"values": signal(samples), **options}, option=orjson.OPT_SERIALIZE_NUMPY)
    started = time.monotonic()
    try:
        status = post(port, "/v1/dvv/scan", body, timeout=PATIENT).status_code
    except httpx.ReadTimeout:
        return LEFT
    return f"{outcome([status])} in {time.monotonic() - started:.1f} s"


def dense_scan(port):
    return scan(port, 119_000, window=100_000, hop=1)


def long_scan(port):
    return scan(port, 2_000_000)


def flood(port):
    async def send_without_pause():
        url = f"ws://127.0.0.1:{port}/v1/sessions/flood/stream"
        async with connect(url, max_queue=None) as flooded:
            reading = asyncio.create_task(count_replies(flooded))
            values, until = signal(1000).round(3).tolist(), time.monotonic() + LEAST_SECONDS
            while time.monotonic() < until:
                for value in values:
                    await flooded.send(str(value))
                await asyncio.sleep(0)
            reading.cancel()
            flooded.transport.abort()

    async def count_replies(flooded):
        async for _ in flooded:
            replies.append(time.monotonic())

    # Sending goes on for longer than was meant, since the last frames wait for room.
    replies = []
    uvloop.run(send_without_pause())
    return f"served, {len(replies) / (replies[-1] - replies[0]):,.0f} a second"


def nothing(port):
    return ""


CASES = {
    "Nothing": nothing,
    "66 MB of nested lists, again and again": nested,
    "600 MB of lines in 1 MB of gzip, again and again": inflating,
    "70 exports of 40 MB that are never read": unread_exports,
    "20 uploads that stall after 50 MB": stalled_uploads,
    "2,000 bodies that stall after one byte": tiny_bodies,
    "A scan with `window=100000, hop=1`": dense_scan,
    "A scan of 2,000,000 samples": long_scan,
    "A flood of one-sample frames": flood,
    "A monitor with `window=100000, hop=1`": dense_monitor,
}


async def round_trips(server, caller, case):
    """A sample is due 200 times a second, and a stall counts for each one that it holds up."""
    delays, memory, values = [], [], signal(20_000).tolist()
    async with producing(server, "neighbour") as neighbour:
        other = caller.submit(case, server.port)  # only now, since it may take every connection
        started = time.perf_counter()
        while not other.done() or time.perf_counter() < started + LEAST_SECONDS:
            due = started + len(delays) / 200
            await asyncio.sleep(max(0, due - time.perf_counter()))
            await neighbour.send(json.dumps(values[len(delays) % len(values)]))
            await reply(neighbour)
            delays.append(time.perf_counter() - due)
            if len(delays) % 10 == 0:
                memory.append(megabytes(server))
    return other.result(), np.percentile(delays, [99, 100]) * 1e3, max(memory)


def measure(cases):
    # The hostile caller runs at the lowest priority, as if it were on another machine.
    caller = ProcessPoolExecutor(1, get_context("spawn"), os.nice, (19,))
    with fresh_server() as server, caller:
        psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_DATA, (CAP, CAP))
        for id in "long", "steady":
            options = {"id": id, "model": {"kind": "linear"}, "monitor": None}
            server.http.post("/v1/sessions", json=options).raise_for_status()
        octets = {"content-type": "application/octet-stream"}
        for frame in signal(1_000_000).reshape(100, -1):
            post(
                server.port, "/v1/sessions/long/samples", frame.tobytes(), octets
            ).raise_for_status()
        caller.submit(nothing, server.port).result()
        for name, case in cases.items():
            result, (high, worst), memory = uvloop.run(round_trips(server, caller, case))
            yield name, result, f"{high:.1f} ms", f"{worst:.0f} ms", f"{memory:.0f} MB"


def main(cases=CASES):
    headings = "Beside the stream", "Outcome", "99% of replies within", "Worst", "Peak memory"
    publish("fairness", headings, measure(cases))


if __name__ == "__main__":
    main()

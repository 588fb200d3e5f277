"""What sessions cost in disk writes, processor time and memory. The plant's own load is apart."""

import argparse
import asyncio
import lzma
import sqlite3
import time
from contextlib import AsyncExitStack, closing
from itertools import pairwise, starmap
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import uvloop
from websockets.asyncio.client import connect

from benchmarks.measuring import fresh_server, medians, megabytes, producing, reply, signal
from benchmarks.publishing import publish
from phasewatch.alarms.alarm import Alarm
from phasewatch.sessions import schedule
from phasewatch.store import alarms, catalogue, segments
from phasewatch.store.database import Database, store_url
from phasewatch.store.log import Log
from phasewatch.store.schemas import SessionLimits, SessionOptions
from tests.server import Server
from tests.streaming import metric, wait_for

FIRST_STORE = Path(__file__).parents[1] / "tests/formats/first/store.db.xz"


def cpu(server):
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


def written(pid=None):
    return psutil.Process(pid).io_counters().write_bytes


async def slow_sensors(sessions=400, seconds=75, settling=8):
    """Each on its own socket, and at its own point between two windows, with a segment nearly due.

    Snapshots are too rare to wait for, so their share is added from what leaving memory writes.
    """
    values, rows = signal(2000), [750 + n * 1000 // sessions for n in range(sessions)]

    async def sense(number, socket):
        row = rows[number]
        for start, stop in pairwise(
            [0, row - schedule.TURN_SECONDS + settling + seconds // 2, row]
        ):
            await socket.send(values[start:stop].tobytes())
            await reply(socket)
            await everyone.wait()
            await asyncio.sleep(1 + number / sessions)
        await paced(socket, values[row:][: settling + seconds + 1], 1, 1)

    async def count(pid):
        for _ in range(2):
            await everyone.wait()
        await asyncio.sleep(1 + settling)
        before = written(pid)
        await asyncio.sleep(seconds)
        return (written(pid) - before) / sessions / seconds

    everyone = asyncio.Barrier(sessions + 1)
    with fresh_server(idle=1, max_series=0) as server:
        server.http.post("/v1/dvv", json={"values": values.tolist()})
        empty, pid = megabytes(server), server.process.pid
        async with AsyncExitStack() as stack:
            opened = [
                await stack.enter_async_context(producing(server, n)) for n in range(sessions)
            ]
            sample, *_ = await asyncio.gather(count(pid), *starmap(sense, enumerate(opened)))
            streamed, each = written(pid), (megabytes(server) - empty) / sessions
        wait_for(lambda: metric(server, "phasewatch_sessions_loaded") == 0)
        snapshots = (written(pid) - streamed) / sessions / (schedule.SNAPSHOT_ROWS * 5 / 6)
    return [
        (f"{sessions} sockets at 1 Hz: bytes written a sample", 400, f"{sample + snapshots:.0f}"),
        ("The same: memory a session", "300 kB", f"{each * 1e3:.0f} kB"),
    ]


async def paced(socket, values, rate, size):
    started = time.perf_counter()
    for count, frame in enumerate(values.reshape(-1, size)):
        await asyncio.sleep(max(0, started + count * size / rate - time.perf_counter()))
        await socket.send(frame.tobytes())
        await reply(socket)


async def fast_sensor(seconds=10):
    with fresh_server() as server:
        async with producing(server, "fast") as socket:
            before = written(server.process.pid)
            await paced(socket, signal(25_600 * seconds), 25_600, 256)
            return f"{(written(server.process.pid) - before) / (25_600 * seconds):.0f}"


def cold_samples(sessions=30):
    with fresh_server(idle=1) as server:
        body = signal(900).tolist()
        for id in range(sessions):
            server.http.post("/v1/sessions", json={"id": str(id)})
            server.http.post(f"/v1/sessions/{id}/samples", json=body).raise_for_status()
        spent = []
        for _ in range(3):
            wait_for(lambda: metric(server, "phasewatch_sessions_loaded") == 0)
            before = cpu(server)
            for id in range(sessions):
                server.http.post(f"/v1/sessions/{id}/samples", json=0.5).raise_for_status()
            spent.append((cpu(server) - before) / sessions)
    return f"{np.median(spent) * 1e3:.1f} ms"


def budget(sessions=300):
    with fresh_server(memory="100MB", idle=3) as server:
        body, before, most = signal(900).tolist(), megabytes(server), 0
        for id in range(sessions):
            server.http.post("/v1/sessions", json={"id": str(id)})
            server.http.post(f"/v1/sessions/{id}/samples", json=body).raise_for_status()
            most = max(most, megabytes(server) - before)
        wait_for(lambda: metric(server, "phasewatch_sessions_loaded") == 0)
        time.sleep(1)
        return (
            f"at most {most:.0f} MB more than at the start; {megabytes(server) - before:.0f} after"
        )


async def viewers(rate=1000, seconds=4):
    async def discard(socket):
        async for _ in socket:
            pass

    spent = []
    with fresh_server() as server:
        async with producing(server, "seen") as socket:
            for count in (0, 20):
                async with AsyncExitStack() as stack:
                    url = f"{server.ws_url}/v1/sessions/seen/watch"
                    opened = [await stack.enter_async_context(connect(url)) for _ in range(count)]
                    readers = [asyncio.create_task(discard(each)) for each in opened]
                    before = cpu(server)
                    await paced(socket, signal(rate * seconds), rate, 20)
                    spent.append(cpu(server) - before)
                await asyncio.gather(*readers)
    return f"{spent[1] / spent[0]:.2f} times"


def queries(sessions=10_000):
    """Every twentieth session has an open alarm. One holds a week of rows at 1 Hz."""

    def fill(connection):
        wanted = [
            SessionOptions(id=f"sensor-{n}", labels={"site": f"site-{n % 50}", "unit": f"u{n % 7}"})
            for n in range(sessions)
        ]
        catalogue.create_all(connection, wanted, sessions)
        alarm = Alarm(kind="stuck", channels=("value",), index=1, onset=0, severity=1, summary="x")
        for row in catalogue.lock(connection, range(1, sessions, 20)).values():
            alarms.put(connection, row, [alarm], SessionLimits())
        for start in range(0, 604_800, 432):
            values = np.sin(np.arange(start, start + 432.0))[:, None]
            log = Log(start, 1.8e9 + np.arange(start, start + 432.0), values, np.zeros((432, 1, 4)))
            segments.fold(connection, catalogue.lock(connection, [1]), {1: log}, 0, SessionLimits())

    with fresh_server() as server:
        database = Database(store_url(server.settings["store"]))
        asyncio.run(database.write(fill))
        database.close()
        with closing(sqlite3.connect(server.database)) as store:
            (first,) = store.execute("SELECT id FROM sessions WHERE key = 1").fetchone()
        for name, path in {
            "Open alarms among 10,000 sessions": "/v1/alarms?state=open",
            "A page of 100 by label": "/v1/sessions?label=unit=u3&limit=100&trace=true",
            "A page of 100 by text": "/v1/sessions?text=SITE-4&limit=100",
            "A page of 100 that need attention": "/v1/sessions?attention=true&limit=100",
            "A week at 1 Hz as 1,000 stretches": f"/v1/sessions/{first}/history?points=1000",
        }.items():
            (time,) = medians(9, lambda path=path: server.http.get(path).raise_for_status())
            yield name, "50 ms" if "week" not in name else "", f"{time * 1e3:.0f} ms"


def upgrade(sessions=10_000):
    """Copies of a session that 0.1.0 stored, each with its log, windows and events."""
    with TemporaryDirectory() as folder:
        server = Server(folder)
        server.database.write_bytes(lzma.decompress(FIRST_STORE.read_bytes()))
        with closing(sqlite3.connect(server.database)) as store, store:
            store.execute("CREATE TEMP TABLE copies (n)")
            store.executemany("INSERT INTO copies VALUES (?)", zip(range(10, sessions + 10)))
            for table in ("sessions", "chunks", "windows", "events"):
                names = [row[1] for row in store.execute(f"PRAGMA table_info({table})")]
                columns = ", ".join({"key": "n", "id": "n"}.get(name, name) for name in names)
                copy = f"INSERT INTO {table} SELECT {columns} FROM copies, {table} WHERE key = 1"
                store.execute(copy)
        started = time.perf_counter()
        with server:
            server.http.post("/v1/sessions/5000/samples", json=0.5).raise_for_status()
            return f"{time.perf_counter() - started:.1f} s"


WORK = {
    "upgrade": lambda: [
        ("From starting on 10,000 sessions of 0.1.0 to a sample", "60 s", upgrade())
    ],
    "slow": lambda: uvloop.run(slow_sensors()),
    "fast": lambda: [
        ("One session at 25.6 kHz: bytes written a sample", 100, uvloop.run(fast_sensor()))
    ],
    "cold": lambda: [("CPU for one posted sample, session out of memory", "5 ms", cold_samples())],
    "budget": lambda: [("300 sessions under `memory=100MB`", "Held, and given back", budget())],
    "viewers": lambda: [
        ("CPU with 20 viewers of a 1 kHz session", "1.5 times", uvloop.run(viewers()))
    ],
    "queries": queries,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Some of {', '.join(WORK)}; by default all.")
    rows = (row for part in parser.parse_args().parts or WORK for row in WORK[part]())
    publish("session-cost", ("Work", "Target", "Measured"), rows)


if __name__ == "__main__":
    main()

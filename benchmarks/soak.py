"""A soak on loopback, with reconnecting producers, line protocol, slow readers and deletions.

Each producer checks that what the server kept of its rows, and of their predictions and alarms, is
what the library makes of them.
"""

import argparse
import asyncio
import json
import random
import time

import httpx
import numpy as np
import uvloop
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from benchmarks.measuring import fresh_server, megabytes, producing, reply, signal
from phasewatch.alarms.alarm import DRIFT_KINDS
from phasewatch.api.frames import encode
from phasewatch.monitor.monitor import Monitor
from phasewatch.monitor.options import Setup

HISTORY, SESSIONS, SHORT_LIVED, SENSORS = 20_000, 12, 4, 50
TANK = {"channels": ["level", "flow"], "inputs": ["pump"]}
HEADINGS = "Minute", "Samples", "Connections", "Deletions", "Alarms", "Memory", "Store"


def tank(values):
    """Rows and their times. The flow drops out for ever longer, and the clock sometimes jumps."""
    rows = np.arange(len(values))
    flow = np.where(rows % 1000 >= 950 - np.minimum(rows // 60, 600), np.nan, np.roll(values, 7))
    times = 1.7e9 + rows / 10 + 5 * (rows // 5000)
    return np.column_stack([values, flow, np.roll(values, 3)]), times


def expected(options, values, times):
    """The predictions, and the end of each alarm by its kind and index."""
    monitor = Monitor(Setup(**options))
    rows = monitor.take(values.reshape(len(values), -1), times)
    return rows[..., 0], {(alarm.kind, alarm.index): alarm.end for alarm in monitor.alarms()}


class Soak:
    def __init__(self, server, minutes):
        self.server = server
        self.minutes = minutes
        self.values = signal(int(minutes * 60 * 2000) + 10_000)
        self.tank = tank(self.values)
        self.http = httpx.AsyncClient(base_url=server.url, timeout=60)
        self.chance = random.Random(0)
        self.samples = self.connections = self.deletions = 0
        self.alarms = set()
        self.end = time.monotonic() + 60 * minutes

    async def get(self, path, **query):
        return (await self.http.get(path, params=query)).raise_for_status().json()

    async def produce(self, id, lifetime):
        """Feed a session at about 1,000 rows a second, cutting the connection at random."""
        options, (values, times) = (TANK, self.tank) if id % 3 == 0 else ({}, (self.values, None))
        (await self.http.post("/v1/sessions", json={"id": str(id), **options})).raise_for_status()
        sent = stored = 0
        while not sent or (time.monotonic() < self.end and sent < lifetime):
            async with producing(self.server, id) as socket:
                self.connections += 1
                assert stored <= socket.ready["index"] <= sent, "samples were lost"
                sent = socket.ready["index"]
                for _ in range(self.chance.randint(1, 100)):
                    part = slice(sent, sent + self.chance.randint(1, 200))
                    own = {} if times is None else {"times": times[part]}
                    await socket.send(encode({"index": sent, "values": values[part], **own}))
                    stored = json.loads(await reply(socket))["stored"]
                    sent = part.stop
                    self.samples += values[part].size
                    await asyncio.sleep(0.1)
                    if time.monotonic() > self.end:
                        break
                socket.transport.abort()
        await self.check(id, options, values[:sent], None if times is None else times[:sent])

    async def check(self, id, options, values, times):
        kept = await self.get(f"/v1/sessions/{id}/history", limit=100_000)
        assert min(len(values), HISTORY) <= len(kept["values"]) <= HISTORY + 20_000, "out of bounds"
        predicted, alarms = await asyncio.to_thread(expected, options, values, times)
        start = kept["index"]
        np.testing.assert_array_equal(np.array(kept["values"], float), values[start:])
        np.testing.assert_array_equal(np.array(kept["next"], float).flat, predicted[start:].flat)
        if times is not None:
            np.testing.assert_array_equal(kept["times"], times[start:])
        raised = (await self.get("/v1/alarms", session=id, limit=1000))["alarms"]
        self.alarms.update(alarm["id"] for alarm in raised)
        ours = [alarm for alarm in raised if alarm["kind"] not in (*DRIFT_KINDS, "silent")]
        assert {(alarm["kind"], alarm["index"]): alarm["end"] for alarm in ours} == alarms

    async def write_lines(self):
        """Slow sensors, two rows a second each. Every fifth write is sent twice."""
        sent, names = 0, [f"sensor{n}" for n in range(SENSORS)]
        times = 1.7e9 + np.arange(len(self.values))
        while time.monotonic() < self.end:
            lines = "\n".join(
                f"{name} value={self.values.item(sent + n)} {times[sent]:.0f}"
                for n, name in enumerate(names)
            )
            for _ in range(1 + (sent % 5 == 0)):
                written = await self.http.post("/api/v2/write?precision=s", content=lines)
                written.raise_for_status()
            sent += 1
            self.samples += SENSORS
            await asyncio.sleep(0.5)
        for n, name in enumerate(names):
            values = self.values[n : n + sent, None]
            await self.check(name, {"channels": ["value"]}, values, times[:sent])

    async def produce_and_delete(self, id):
        while time.monotonic() < self.end:
            await self.produce(id, self.chance.randint(1000, 40_000))
            (await self.http.delete(f"/v1/sessions/{id}")).raise_for_status()
            self.deletions += 1

    async def read_slowly(self, id):
        url = f"{self.server.ws_url}/v1/sessions/{id}/watch?since=0"
        while time.monotonic() < self.end:
            await asyncio.sleep(1)
            try:
                async with connect(url, max_queue=1, ping_interval=None, close_timeout=0) as socket:
                    for _ in range(10):
                        await socket.recv()
                        await asyncio.sleep(3)
            except ConnectionClosed:
                pass

    async def report(self):
        rows = []
        for part in range(1, 6):
            await asyncio.sleep(12 * self.minutes)
            store = sum(file.stat().st_size for file in self.server.folder.glob("store.db*")) / 1e6
            raised = (await self.get("/v1/alarms", limit=1000))["alarms"]
            self.alarms.update(alarm["id"] for alarm in raised)
            counts = self.samples, self.connections, self.deletions, len(self.alarms)
            sizes = (f"{size:.0f} MB" for size in (megabytes(self.server), store))
            rows.append((f"{part * self.minutes / 5:g}", *(f"{n:,}" for n in counts), *sizes))
        return rows

    async def run(self):
        readers = [asyncio.create_task(self.read_slowly(n)) for n in range(SESSIONS)]
        rows, *_ = await asyncio.gather(
            self.report(),
            self.write_lines(),
            *(self.produce_and_delete(n) for n in range(SHORT_LIVED)),
            *(self.produce(n, np.inf) for n in range(SHORT_LIVED, SESSIONS)),
        )
        for reader in readers:
            if not reader.cancel():
                reader.result()
        assert '"level":"error"' not in self.server.log, self.server.log
        assert self.alarms, "no alarm was raised, so none was checked"
        return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=0.5)
    minutes = parser.parse_args().minutes
    with fresh_server(history=HISTORY) as server:
        for row in (HEADINGS, *uvloop.run(Soak(server, minutes).run())):
            print(*(cell.rjust(12) for cell in row))


if __name__ == "__main__":
    main()

"""A plant's sensors by line protocol, each a session with everything on. Linux only.

`python -m benchmarks.plant [SESSIONS [SECONDS]]`. Each session first gets a short past, which
makes it and starts its models. Then each gets a row a second, in gzipped requests of 1,000 lines
as Telegraf sends them. Every second one sensor jumps, and a webhook hears of its alarm.
"""

import gzip
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from scipy.signal import lfilter

from benchmarks.publishing import publish
from tests.connectors.receivers import Receiver
from tests.postgres import Postgres
from tests.server import Server

REQUEST_LINES = 1_000
PAST = 16
"""Rows of every session. The sensors that jump get `LONG_PAST`, which alarms need."""
LONG_PAST = 1_000
LAST_ROWS = 2  # that follow the last jump, since a detector may wait to confirm it


class Plant:
    def __init__(self, servers, sessions, seconds):
        self.servers, self.seconds = servers, seconds
        self.series = [f"loop,site=s{n % 10},unit=u{n % 97},tag=FIC{n:05}" for n in range(sessions)]
        self.jumping = np.linspace(0, sessions - 1, seconds - LAST_ROWS).astype(int).tolist()
        noise = np.random.default_rng(0).normal(size=(sessions, LONG_PAST + seconds))
        self.values = 50 + lfilter([1], [1, -0.8], noise)
        for second, sensor in enumerate(self.jumping):
            self.values[sensor, LONG_PAST + second :] += 100
        self.first_time = int(time.time()) - LONG_PAST
        self.turns = cycle(servers)

    def body(self, sensors, rows):
        lines = (
            f"{self.series[sensor]} pv={self.values[sensor, row]:.3f} {self.first_time + row}"
            for sensor in sensors
            for row in rows
        )
        return gzip.compress("\n".join(lines).encode(), 1)

    def send(self, body):
        """To the replicas in turn, as a balancer would."""
        server = next(self.turns)
        headers = {"content-encoding": "gzip"}
        answer = server.http.post("/api/v2/write?precision=s", content=body, headers=headers)
        assert answer.status_code == 204, answer.text

    def groups(self):
        sensors = range(len(self.series))
        return [sensors[first : first + REQUEST_LINES] for first in sensors[::REQUEST_LINES]]

    def give_past(self):
        self.send(self.body(self.jumping, range(LONG_PAST - PAST)))
        bodies = [self.body(group, range(LONG_PAST - PAST, LONG_PAST)) for group in self.groups()]
        with ThreadPoolExecutor(len(self.servers)) as agents:
            list(agents.map(self.send, bodies))

    def run(self):
        """Returns each request's delay from when it was due, and when each jump was due."""
        groups = self.groups()
        seconds = range(LONG_PAST, LONG_PAST + self.seconds)
        bodies = [[self.body(group, [row]) for row in seconds] for group in groups]
        started = time.time() + 0.1

        def due(group, second):
            return started + second + group / len(groups)

        def agent(group):
            for second, body in enumerate(bodies[group]):
                time.sleep(max(0, due(group, second) - time.time()))
                self.send(body)
                delays.append(time.time() - due(group, second))

        delays = []
        with ThreadPoolExecutor(len(groups)) as agents:
            list(agents.map(agent, range(len(groups))))
        tags = (f"FIC{sensor:05}" for sensor in self.jumping)
        jumps = (due(sensor // REQUEST_LINES, s) for s, sensor in enumerate(self.jumping))
        return delays, dict(zip(tags, jumps, strict=True))


def usage(processes):
    """CPU seconds and bytes written, with those of children that have ended."""
    cpu = sum(sum(process.cpu_times()[:4]) for process in processes)
    return np.array([cpu, sum(process.io_counters().write_bytes for process in processes)])


def alarm_delays(receiver, jumps):
    heard = {}
    for call in receiver.calls:
        tag = call.json["labels"]["tag"]
        if call.json["kind"] != "silent" and call.time > jumps.get(tag, np.inf):
            heard.setdefault(tag, call.time - jumps[tag])
    return list(heard.values())


def measure(name, replicas, sessions, seconds):
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        receiver = stack.enter_context(Receiver())
        settings = {"webhook": receiver.url, "log_level": "warning", "silence": 3600}
        settings["max_sessions"] = max(sessions, 10_000)
        settings["idle"] = 3600  # or the first sessions would leave memory before the last are made
        if replicas > 1:
            postgres = stack.enter_context(Postgres())
            settings["store"] = postgres.url
        servers = [stack.enter_context(Server(folder, **settings)) for _ in range(replicas)]
        plant = Plant(servers, sessions, seconds)
        plant.give_past()
        own = [psutil.Process(server.process.pid) for server in servers]

        def everything():
            main = [psutil.Process(postgres.pid)] if replicas > 1 else []
            return own + main + [child for each in main for child in each.children()]

        before, started = usage(everything()), time.monotonic()
        delays, jumps = plant.run()
        cpu, written = usage(everything()) - before
        elapsed = time.monotonic() - started
        memory = sum(process.memory_info().rss for process in own)
        time.sleep(2)
        heard = alarm_delays(receiver, jumps)
    return (
        f"{sessions:,} on {name}",
        f"{cpu / elapsed:.2f}",
        f"{memory / 1e9:.1f} GB",
        f"{written / sessions / seconds:.0f}",
        f"{np.percentile(delays, 99):.2f} s",
        f"{len(heard)} of {len(jumps)}, within {max(heard, default=np.nan):.2f} s",
    )


def main(sessions=10_000, seconds=10):
    stores = {"SQLite": 1, "two replicas and PostgreSQL": 2}
    publish(
        "plant",
        (
            "Sessions at 1 Hz",
            "Cores",
            "Memory",
            "Bytes written a sample",
            "99% stored within",
            "Alarms at the webhook",
        ),
        (measure(name, replicas, sessions, seconds) for name, replicas in stores.items()),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

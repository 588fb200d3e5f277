"""A plant's grown sensors by line protocol, from `kill -9` to their usual pace. Linux only.

Each gets a row a second, in gzipped requests of 1,000 lines as Telegraf sends them, from the moment
that the server is ready. Once all are watched and have settled, one sensor jumps every second, and
a webhook hears of its alarm.
"""

import argparse
import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.fleet import LEVEL, MEMORY, Fleet
from benchmarks.publishing import publish
from tests.connectors.receivers import Receiver
from tests.postgres import Postgres
from tests.server import Server
from tests.streaming import metric, wait_for

REQUEST_LINES = 1_000
SETTLING_SECONDS = 20  # for the snapshots that fell due during the recovery


class Agents:
    """They send to the replicas in turn, as a balancer would."""

    def __init__(self, fleet, servers):
        self.fleet, self.servers = fleet, servers
        self.started, self.done = time.time(), threading.Event()
        self.shifts = np.zeros(len(fleet.options))
        self.jumps = {}
        """When the first row of each tag's jump was due."""
        self.requests = []
        """When each was due, how long it took from then, and its status."""

    def send(self, first):
        fleet, chance = self.fleet, np.random.default_rng(first + 1)
        group = slice(first, first + REQUEST_LINES)
        sensors, values = fleet.options[group], fleet.last_values[group]
        ids, headers = [sensor.id for sensor in sensors], {"content-encoding": "gzip"}
        for second in count():
            due = self.started + second + first / len(fleet.options)
            if self.done.wait(due - time.time()):
                return
            values = LEVEL + MEMORY * (values - LEVEL) + chance.normal(size=len(values))
            shifts, times = self.shifts[group].copy(), fleet.last_times[group] + 1 + second
            for place in np.flatnonzero(shifts):
                self.jumps.setdefault(sensors[place].labels["tag"], due)
            rows = zip(ids, (values + shifts).tolist(), times.astype(int).tolist(), strict=True)
            body = gzip.compress("\n".join(map("%s pv=%.3f %d".__mod__, rows)).encode(), 1)
            http = self.servers[(second + first // REQUEST_LINES) % len(self.servers)].http
            answer = http.post("/api/v2/write?precision=s", content=body, headers=headers)
            self.requests.append((due, time.time() - due, answer.status_code))

    def delays(self, since, until):
        """Of the requests that were due or under way between these times."""
        return [delay for due, delay, _ in self.requests if due < until and since <= due + delay]


def usage(processes):
    """CPU seconds and bytes written, with those of children that have ended."""
    cpu = sum(sum(process.cpu_times()[:4]) for process in processes)
    return np.array([cpu, sum(process.io_counters().write_bytes for process in processes)])


def alarm_delays(receiver, jumps):
    heard = {}
    for call in receiver.calls:
        tag = call.json["labels"].get("tag")  # an outage of many has none
        if call.json["kind"] != "silent" and call.time > jumps.get(tag, np.inf):
            heard.setdefault(tag, call.time - jumps[tag])
    return list(heard.values())


def measure(sessions, seconds, replicas):
    with ExitStack() as stack:
        folder, receiver = (
            stack.enter_context(TemporaryDirectory()),
            stack.enter_context(Receiver()),
        )
        settings = {"webhook": receiver.url, "log_level": "warning", "max_series": 0}
        if replicas > 1:
            settings["store"] = (postgres := stack.enter_context(Postgres())).url
        servers = [Server(folder, **settings) for _ in range(replicas)]
        (fleet := Fleet(sessions)).store(servers[0].settings["store"])

        def everything():
            main = [psutil.Process(postgres.pid)] if replicas > 1 else []
            return own + main + [child for each in main for child in each.children()]

        def all_watched():
            time.sleep(1)  # since a scrape searches all sessions, and commits
            return sum(metric(each, "phasewatch_sessions_loaded") for each in servers) == sessions

        started = time.time()
        own = [psutil.Process(stack.enter_context(server).process.pid) for server in servers]
        agents, groups = Agents(fleet, servers), range(0, sessions, REQUEST_LINES)
        threads = stack.enter_context(ThreadPoolExecutor(len(groups)))
        stack.callback(agents.done.set)
        sending = threads.map(agents.send, groups)
        wait_for(all_watched, 600)
        watched = time.time()
        yield "After `kill -9`, all watched again within", "60 s", f"{watched - started:.0f} s"
        time.sleep(SETTLING_SECONDS)
        yield "Slowest request meanwhile", "", f"{max(agents.delays(0, watched)):.1f} s"

        before, began = usage(everything()), time.time()
        for sensor in np.linspace(0, sessions - 1, seconds).astype(int):
            agents.shifts[sensor] = 100
            time.sleep(1)
        (cpu, written), ended = usage(everything()) - before, time.time()
        memory = sum(process.memory_info().rss for process in own)
        time.sleep(4)
        agents.done.set()
        list(sending)
        heard = alarm_delays(receiver, agents.jumps)
    yield "Requests refused", 0, sum(status != 204 for _, _, status in agents.requests)
    yield "Cores", 0.5, f"{cpu / (ended - began):.2f}"
    yield "Memory", "3 GB", f"{memory / 1e9:.1f} GB"
    yield "Bytes written a sample", "", f"{written / sessions / (ended - began):,.0f}"
    yield "99% stored within", "", f"{np.percentile(agents.delays(began, ended), 99):.2f} s"
    within = f"{len(heard)} of {seconds}, within {max(heard, default=np.nan):.2f} s"
    yield "Jumps heard at the webhook", "", within


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--replicas", type=int, default=1, help="Several share a PostgreSQL.")
    given = parser.parse_args()
    headings = f"{given.sessions:,} sessions at 1 Hz", "Target", "Measured"
    publish("plant", headings, measure(given.sessions, given.seconds, given.replicas))


if __name__ == "__main__":
    main()

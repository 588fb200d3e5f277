"""A store as `kill -9` leaves it under a grown fleet at 1 Hz, made in seconds and not in hours.

One session is grown, and stored as it stands at a hundred moments. Each copy is at another point
between two windows, two snapshots and two segments, and the sensors are clones of those copies.
"""

import asyncio
import time
from dataclasses import replace

import numpy as np
from scipy.signal import lfilter
from sqlalchemy import select

from phasewatch.monitor.windows import judge_window
from phasewatch.sessions import ingest, schedule, upkeep
from phasewatch.sessions.session import Frame, Session
from phasewatch.store import catalogue, commits, journal, replicas, tables
from phasewatch.store.database import Database, store_url
from phasewatch.store.log import Log, Rows, Shape
from phasewatch.store.saved import AHEAD, Entry, Pace, Saved
from phasewatch.store.schemas import SessionLimits, SessionOptions

AGE, COPIES = 31_000, 100
LEVEL, MEMORY = 50, 0.8  # of the signal, which is AR(1)
SHAPE = Shape(1, 0)


def options_of(sensor):
    labels = {"site": f"s{sensor // 1000:03}", "tag": f"FIC{sensor:06}"}
    id = ",".join(["loop", *map("=".join, labels.items())])
    return SessionOptions(id=id, labels=labels, channels=["pv"])


def grow(counts, snapshots):
    """The log, a checkpoint at each count, and a snapshot at each of those rows."""
    noise = np.random.default_rng(0).normal(size=max(counts))
    values = (LEVEL + lfilter([1], [1, -MEMORY], noise)).round(3)[:, None]
    times = int(time.time()) - np.arange(len(values), 0.0, -1)
    session, checkpoints, states = Session(Saved(options_of(0), Log.empty(0, SHAPE))), {}, {}
    for stop in sorted({*counts, *snapshots}):
        part = slice(session.count, stop)
        session.take(session.admit(Frame(values[part], times[part]), time.time()))
        while session.monitor.windows.backlog:
            cut = session.monitor.windows.cut_round()
            session.observe(cut, [judge_window(window) for window in cut])
        session.review()
        states[stop], checkpoints[stop] = session.snapshot(), session.checkpoint(0)
        checkpoints[stop].tail = None
    return session.tail.log(), checkpoints, states


class Fleet:
    def __init__(self, sensors):
        self.options = [options_of(sensor) for sensor in range(sensors)]
        self.copy_of = np.arange(sensors) * COPIES // sensors
        shuffled = np.random.default_rng(0).permutation
        between = min(schedule.SNAPSHOT_ROWS, 2 * upkeep.REPLAYED_SAMPLES / sensors)
        between = max(between, upkeep.LEAST_REPLAY)
        self.counts = (AGE + shuffled(COPIES) * 1000 // COPIES).tolist()
        self.folded = (self.counts - shuffled(COPIES) * schedule.TURN_SECONDS // COPIES).tolist()
        self.saved = (self.counts - shuffled(COPIES) * int(between) // COPIES).tolist()
        self.log, self.checkpoints, self.states = grow(self.counts, self.saved)
        last = np.array(self.counts)[self.copy_of] - 1
        self.last_times, self.last_values = self.log.times[last], self.log.values[last, 0]

    def store(self, url):
        async def write():
            owner = await database.write(replicas.enrol)
            await database.write(catalogue.create_all, self.options, len(self.options))
            for copy in np.unique(self.copy_of).tolist():
                await database.write(self._clone, owner, copy)
            for first in range(schedule.TURN_SECONDS, 0, -16):
                await database.write(self._journal, owner, range(first, first - 16, -1))
            await database.write(replicas.fence, owner, None)

        database = Database(store_url(url))
        database.migrate()
        asyncio.run(write())
        database.close()

    def _keys(self, copy):
        return (1 + np.flatnonzero(self.copy_of == copy)).tolist()

    def _clone(self, connection, owner, copy):
        count, folded, saved = self.counts[copy], self.folded[copy], self.saved[copy]
        (key, *others), whole, now = self._keys(copy), self.checkpoints[count], time.time()
        starts = range(min(saved, folded, count - 1000) - 1, folded, schedule.TURN_SECONDS)
        tables.update(connection, tables.sessions, [{"which": key, "owner": owner}])
        tables.update(connection, tables.sessions, [{"which": key, "folded": starts[0]}])
        for start in starts:
            checkpoint = replace(
                whole,
                key=key,
                tail=self.log.between(start, min(folded, start + starts.step)),
                judgements=[],
                alarms=[],
                snapshot=self.states[saved] if start == starts[-1] else None,
                pace=Pace(now, self.log.times.item(count - 1), count, count, 1, 1, 1),
                intake=replace(whole.intake, arrived=now, pause=1, size=1),
                folds=True,
                patience=60,
            )
            commit = commits.Commit(owner, journal.first_position(owner), [], [checkpoint])
            commits.append(connection, commit, SessionLimits())
        for table in (tables.sessions, tables.summaries, tables.segments, tables.snapshots):
            rows = connection.execute(select(table).filter_by(key=key)).mappings().all()
            if table in (tables.segments, tables.snapshots):
                tables.insert(connection, table, [{**r, "key": k} for k in others for r in rows])
            else:
                own = "key", "id", "labels", "terms", "words"
                shared = {name: value for name, value in rows[0].items() if name not in own}
                tables.update(connection, table, [shared | {"which": k} for k in others])

    def _journal(self, connection, owner, seconds_ago):
        """Each row as it came, and again with its predictions once it was watched."""
        log, turn = self.log, int(ingest.LONGEST_DEFERRAL)
        for ago in seconds_ago:
            entries = []
            for copy, (count, folded) in enumerate(zip(self.counts, self.folded, strict=True)):
                if (row := count - ago) < folded:
                    continue
                parts = [(AHEAD, 1, Rows.of(log.times[[row]], log.values[[row]]).pack())]
                if ago % turn == 1:
                    done = log.between(max(folded, row + 1 - turn), row + 1)
                    data = done.times.tobytes() + done.values.tobytes() + done.predictions.tobytes()
                    parts.append((done.start, len(done), data))
                keys = self._keys(copy)
                entries += (
                    Entry(k, at, rows, SHAPE, data) for at, rows, data in parts for k in keys
                )
            position = journal.first_position(owner) + (schedule.TURN_SECONDS - ago) * 2**20
            journal.append(connection, position, entries, time.time())

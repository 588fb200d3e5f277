"""The store's guarantees, below the service."""

import asyncio
import sqlite3
import stat
import tracemalloc
from contextlib import closing
from functools import partial
from itertools import combinations

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from benchmarks.signals import ar
from phasewatch.refusal import Refusal
from phasewatch.store import catalogue, commits, segments, tables
from phasewatch.store.database import Database, backup, store_url
from phasewatch.store.history import envelope
from phasewatch.store.log import Log, Span
from tests.sessions.hubs import alarms_in, frame, kept, open_hub, post, produce, run, running_hub


@pytest.fixture
def hub(tmp_path):
    Database(store_url(f"sqlite:///{tmp_path}/new/store.db")).close()  # made afresh, not copied
    opened = open_hub(tmp_path / "new", history=20_000)
    yield opened
    opened.database.close()


def test_the_migrations_build_the_declared_tables(hub):
    def differences(connection):
        return compare_metadata(MigrationContext.configure(connection), tables.metadata)

    assert run(hub.database.read(differences)) == []


def test_only_its_owner_can_read_the_files(hub, tmp_path):
    assert {stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "new").iterdir()} == {0o600}


def test_a_commit_survives_a_loss_of_power_on_any_system(hub):
    def pragmas(connection):
        return [
            connection.exec_driver_sql(f"PRAGMA {n}").scalar() for n in ("synchronous", "fullfsync")
        ]

    assert run(hub.database.write(pragmas)) == [2, 1]


def test_a_store_may_be_in_the_home_folder_but_not_another_programs(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with closing(sqlite3.connect(tmp_path / "theirs.db")) as theirs:
        theirs.execute("CREATE TABLE alembic_version (version_num TEXT)")
    with pytest.raises(ValueError, match="another program's tables"):
        Database(store_url("sqlite:///~/theirs.db")).migrate()


def test_a_commit_of_unknown_outcome_can_be_repeated(hub):
    values, write = np.append(ar(1200), np.full(300, np.nan)), hub.database.write

    async def commit_and_fail(work, *arguments):
        result = await write(work, *arguments)
        if work is commits.append:
            hub.database.write = write
            raise Refusal("outcome_unknown", "the connection broke")
        return result

    async def scenario():
        live, producer = await produce(hub, "s", monitor={"window": 500})
        for part in np.split(values, [3, 5, 700, 710]):
            await live.take(frame(part), producer)
            await live.judged(live.session.count)
            hub.database.write = commit_and_fail
            await hub.settle()
            await hub.writer.flush()
        return await kept(hub, "s"), await alarms_in(hub), producer.findings

    log, alarms, told = run(scenario())
    np.testing.assert_array_equal(log.values[:, 0], values)
    assert [alarm.kind for alarm in alarms] == ["missing"]
    assert [each.index for each in told][:4] == [500, 1000, 1500, alarms[0].index]
    assert len({each.seen for each in list(told)[3:]}) == len(told) - 3, "each revision once"


def test_a_deleted_session_cannot_be_written_to_its_namesake(hub, tmp_path):
    async def scenario():
        live, producer = await produce(hub, "s")
        await live.take(frame([1, 1, 1]), producer)
        other = open_hub(tmp_path / "new")
        await other.delete("s")
        await produce(other, "s")
        await hub.writer.flush()
        return live.ending.code, live.session.stored, (await kept(other, "s")).stop

    assert run(scenario()) == ("not_found", 0, 0)


def test_the_log_stays_within_its_bound(hub):
    async def scenario():
        await produce(hub, "s", monitor=None)
        for _ in range(25):
            await post(hub, "s", np.random.default_rng(0).normal(size=3000))
            log = await kept(hub, "s")
            assert min(log.stop, 20_000) <= len(log) <= 40_000
        assert log.stop == 75_000

    run(scenario())


def test_contradictory_rows_end_only_their_own_session(hub):
    async def post_to_both():
        for id in ("bad", "good"):
            await produce(hub, id)
        stray = dict.fromkeys(("extremes", "times", "samples", "predictions"), b"")
        stray |= {"key": 1, "start": 0, "stop": 600, "channels": 1, "written": 0}
        await hub.database.write(tables.insert, tables.segments, [stray])
        posts = (post(hub, id, np.ones(600)) for id in ("bad", "good"))
        return await asyncio.gather(*posts, return_exceptions=True)

    bad, good = run(post_to_both())
    assert (bad.code, good.stored) == ("session_damaged", 600)


def test_a_log_with_a_row_for_each_sample_is_read_compactly_and_checked_for_holes(hub):
    values = np.arange(10_000.0)
    rows = [
        {"key": 1, "stop": index + 1, "samples": value.tobytes(), "predictions": bytes(32)}
        for index, value in enumerate(values)
    ]

    async def scenario():
        write = hub.database.write
        await hub.cache.release([(await produce(hub, "s"))[0]])
        await write(tables.insert, tables.chunks, rows)
        await write(tables.update, tables.sessions, [{"which": 1, "folded": len(values)}])
        await hub.peek("s", lambda stored: stored.log(0, 10))
        tracemalloc.start()
        try:
            np.testing.assert_array_equal((await kept(hub, "s")).values[:, 0], values)
            assert tracemalloc.get_traced_memory()[1] < 4 * 40 * len(values)
        finally:
            tracemalloc.stop()
        await write(lambda c: c.execute(tables.chunks.delete().filter_by(stop=3000)))
        await kept(hub, "s")

    with pytest.raises(Refusal, match="hole"):
        run(scenario())


async def read_across_releases(hub):
    """A log that begins in the chunks of 0.1.0 and goes on in segments, as it is trimmed."""
    values, write = np.arange(1800.0), hub.database.write
    chunks = [
        {"key": 1, "stop": stop, "samples": part.tobytes(), "predictions": bytes(32 * 300)}
        for stop, part in zip((300, 600), np.split(values[:600], 2), strict=True)
    ]
    await hub.cache.release([(await produce(hub, "s"))[0]])
    await write(tables.insert, tables.chunks, chunks)
    await write(tables.update, tables.sessions, [{"which": 1, "folded": 600}])
    for part in np.split(values[600:], 2):
        await post(hub, "s", part)
    await hub.cache.release([hub.cache.held("s")])
    await write(lambda connection: connection.execute(tables.snapshots.delete()))

    def check(stored, oldest):
        log = stored.saved().log
        assert (log.start, type(log.start)) == (oldest, int)
        np.testing.assert_array_equal(log.values[:, 0], values[oldest:])
        for start, stop in combinations([0, 299, 300, 599, 600, 601, 1200, 1799, 1800], 2):
            found = stored.log(start, stop).values[:, 0]
            np.testing.assert_array_equal(found, values[max(start, oldest) : stop])

    for oldest in (0, 300, 600, 1200, 1800):
        await write(segments.trim, 1, oldest)
        await hub.read("s", partial(check, oldest=oldest))


def test_a_log_of_the_first_release_carries_on(hub):
    run(read_across_releases(hub))


@pytest.mark.parametrize(("start", "stop", "points"), [(0, 3000, 4), (77, 2901, 100), (5, 9, 50)])
def test_stretches_hold_the_extremes_of_their_rows(hub, start, stop, points):
    values = np.random.default_rng(0).normal(size=(3000, 1))
    values[1000:1700] = np.nan
    log = Log(0, np.arange(3000.0) * 2, values, np.zeros((3000, 1, 4)))

    def fill(connection):
        for first in range(0, 3000, 150):
            rows = catalogue.lock(connection, [1])
            segments.fold(connection, rows, {1: log.between(first, first + 150)}, 0, hub.limits)

    async def scenario():
        await hub.cache.release([(await produce(hub, "s"))[0]])
        await hub.database.write(fill)
        return await hub.read("s", lambda stored: envelope(stored, Span(start, stop), points))

    found = run(scenario())
    assert found.starts[0] == start and min(points, stop - start) / 2 < len(found.starts) <= points
    np.testing.assert_array_equal(found.times, found.starts * 2)
    np.testing.assert_array_equal(found.least, np.fmin.reduceat(values[:stop], found.starts))
    np.testing.assert_array_equal(found.greatest, np.fmax.reduceat(values[:stop], found.starts))


def test_a_backup_of_a_live_store_is_whole_and_private(hub, tmp_path):
    async def scenario():
        await produce(hub, "s")
        await post(hub, "s", [1, 2])
        backup(store_url(f"sqlite:///{tmp_path}/new/store.db"), tmp_path / "store.db")
        async with running_hub(tmp_path, lease=600) as restored:
            await post(restored, "s", [3])
            return await kept(restored, "s")

    assert run(scenario()).values.ravel().tolist() == [1, 2, 3]
    assert stat.S_IMODE((tmp_path / "store.db").stat().st_mode) == 0o600

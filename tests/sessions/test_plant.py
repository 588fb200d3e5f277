"""Many slow sessions: one commit for all, the memory budget, silence, retention and expiry."""

import asyncio
import gc
import time
import weakref

import numpy as np
import pytest
from sqlalchemy import func, select

from benchmarks.signals import ar
from phasewatch import Predictor
from phasewatch.refusal import Refusal
from phasewatch.sessions import cache, ingest, reorder, upkeep
from phasewatch.sessions.ingest import Batch, Outcome
from phasewatch.sessions.session import Session
from phasewatch.store import claims, replicas, tables
from phasewatch.store.schemas import Amendment, SessionFilter, SessionOptions
from tests.sessions.hubs import (
    alarms_in,
    frame,
    history,
    kept,
    open_hub,
    post,
    produce,
    run,
    running_hub,
    until,
)
from tests.signals.test_calendars import WORK, within


def batch(id, times, **fields):
    values = np.array(list(fields.values()), float).T
    return Batch(id, {"site": "north"}, tuple(fields), values, np.array(times, float))


async def count(hub, table):
    return await hub.database.read(lambda c: c.scalar(select(func.count()).select_from(table)))


async def listed(hub, **chosen):
    return (await hub.page(SessionFilter(**chosen), None, 1000, True))[0]


def test_a_write_creates_widens_and_merges(tmp_path):
    async def scenario():
        async with running_hub(tmp_path, max_sessions=2) as hub:
            outcomes = await hub.write(
                [
                    batch("a", [1, 2], x=[10, 20]),
                    batch("a", [2, 4, 3], y=[0, 5, 0], x=[0, 40, 0]),
                    batch("a", [5], y=[6]),
                    batch("..", [1], x=[1]),
                    batch("b", [1], x=[1]),
                    batch("c", [1], x=[1]),
                ]
            )
        async with running_hub(tmp_path) as hub:
            outcomes += await hub.write([batch("a", [5, 6], x=[0, 60], y=[0, 7])])
            return outcomes, await history(hub, "a"), await listed(hub, label=["site=north"])

    outcomes, log, sessions = run(scenario())
    assert [(*each[:2], each.refusal and each.refusal.code) for each in outcomes] == [
        (2, 0, None),
        (3, 0, None),
        (1, 0, None),
        (0, 0, "invalid"),
        (1, 0, None),
        (0, 0, "too_many_sessions"),
        (2, 0, None),
    ]
    nan = np.nan
    np.testing.assert_array_equal(log.values.T, [[10, 0, 0, 40, 0, 60], [nan, 0, 0, 5, 0, 7]])
    assert log.times.tolist() == [1, 2, 3, 4, 5, 6]
    assert [(each.channels, each.last_time) for each in sessions] == [(("x", "y"), 6), (("x",), 1)]


def test_a_write_may_leave_out_the_inputs(tmp_path):
    async def scenario():
        async with running_hub(tmp_path) as hub:
            await produce(hub, "s", channels=["x"], inputs=["u"])
            for row in (batch("s", [1], x=[1]), batch("s", [2], x=[2], u=[3])):
                assert await hub.write([row]) == [Outcome(1)]
            return await kept(hub, "s")

    np.testing.assert_array_equal(run(scenario()).values, [[1, np.nan], [2, 3]])


def test_a_hand_over_within_a_long_write_doubles_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "FRAME_SAMPLES", 100)
    monkeypatch.setattr("phasewatch.sessions.feed.FRAME_SAMPLES", 100)
    values = ar(1000)[:, None]

    async def scenario():
        async with running_hub(tmp_path) as hub:
            live, _ = await produce(hub, "s", channels=["x"])
            writing = asyncio.create_task(hub.write([Batch("s", {}, ("x",), values, None)]))
            while not live.session.count:
                await asyncio.sleep(0)
            await hub.cache.hand_over(99, [{"id": "s"}])
            await writing
            return await kept(hub, "s")

    np.testing.assert_array_equal(run(scenario()).values, values)


def test_a_commit_is_one_record_that_any_replica_reads_and_recovers(tmp_path):
    ids, values = [f"s{n:02}" for n in range(20)], ar(31)

    async def write(hub, row):
        await hub.write([batch(id, [row], x=[values[row] + n]) for n, id in enumerate(ids)])

    async def scenario():
        first = open_hub(tmp_path)
        for row in range(30):
            await write(first, row)
        assert (await count(first, tables.journal), await count(first, tables.segments)) == (30, 0)
        async with running_hub(tmp_path) as second:
            seen = await listed(second, state="active")
            assert [(each.index, each.trace[-1]) for each in seen] == [
                (30, values[29] + n) for n in range(20)
            ]
            await second.database.write(replicas.fence, first.peers.me, None)
            await write(second, 30)
            await second.upkeep.trim_journal()
            assert await count(second, tables.journal) == 1
            return await kept(second, ids[7])

    expected = Predictor(channels=["x"]).run(values[:, None] + 7, times=np.arange(31.0))
    np.testing.assert_array_equal(run(scenario()).predictions, expected.rows)


def test_rows_are_passed_on_to_the_replica_that_holds_their_session(tmp_path):
    async def scenario():
        async with running_hub(tmp_path) as owner, running_hub(tmp_path) as other:
            await owner.write([batch("s", [1], x=[1])])
            (outcome,) = await other.write([batch("s", [1, 2, 3], x=[1, np.nan, 3])])
            assert (outcome, list(other.cache.live)) == (Outcome(2, 1), [])
            np.testing.assert_array_equal((await kept(other, "s")).values.T, [[1, np.nan, 3]])
            await other.delete("s")
            await owner.write([batch("s", [1], x=[9])])
            assert (await kept(other, "s")).values.tolist() == [[9]]

    run(scenario())


def test_sessions_beyond_the_memory_budget_take_turns(tmp_path):
    size, values = cache.size_of(SessionOptions(channels=["x"])), ar(240)

    async def scenario():
        async with running_hub(tmp_path, memory=3.5 * size) as hub:
            for rows in np.arange(240).reshape(3, -1):
                outcomes = await hub.write([batch(f"{n}", rows, x=values[rows]) for n in range(7)])
                assert outcomes == [Outcome(80)] * 7 and len(hub.cache.live) <= 3
            for id in "abc":
                await produce(hub, id, model={})
            with pytest.raises(Refusal, match="does not fit in memory"):
                await produce(hub, "d", model={})
            return await kept(hub, "0")

    expected = Predictor(channels=["x"]).run(values[:, None], times=np.arange(240.0))
    np.testing.assert_array_equal(run(scenario()).predictions, expected.rows)


def test_a_request_of_many_series_stays_within_the_memory_budget(tmp_path, monkeypatch):
    size, alive, most = cache.size_of(SessionOptions(channels=["x"])), weakref.WeakSet(), []

    def counted(*given):
        alive.add(session := Session(*given))
        most.append(len(alive))
        return session

    async def scenario():
        async with running_hub(tmp_path, memory=16 * size) as hub:
            assert (
                await hub.write([batch(f"{n}", [1], x=[n]) for n in range(80)]) == [Outcome(1)] * 80
            )

    monkeypatch.setattr(cache, "Session", counted)
    gc.disable()
    try:
        run(scenario())
    finally:
        gc.enable()
    assert max(most) <= 20


def test_retention_reaches_a_session_that_a_kill_left_without_a_snapshot(tmp_path):
    async def scenario():
        killed = open_hub(tmp_path)
        await killed.write([batch("s", np.arange(100), x=ar(100))])
        await killed.database.write(replicas.fence, killed.peers.me, None)
        async with running_hub(tmp_path, retention=0.2) as hub:
            while len(await kept(hub, "s")):
                await asyncio.sleep(0.1)

    run(scenario())


def test_rows_that_wait_are_watched_after_a_kill_though_no_more_come(tmp_path, monkeypatch):
    monkeypatch.setattr(reorder, "LEAST_WAIT", 0.1)
    monkeypatch.setattr(reorder, "LONGEST_WAIT", 1.0)

    async def scenario():
        killed = open_hub(tmp_path)
        for moment, field in ((1, "x"), (1, "y"), (2, "x"), (3, "x")):
            await killed.write([batch("s", [moment], **{field: [moment]})])
        await killed.database.write(replicas.fence, killed.peers.me, None)
        async with running_hub(tmp_path) as hub:
            assert (await history(hub, "s")).times.tolist() == [1, 2, 3]
            while len(await kept(hub, "s")) < 3:
                await asyncio.sleep(0.1)

    run(scenario())


def test_rows_are_not_held_up_by_the_replay_of_a_fleet(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "SLOW_TO_LOAD", 100)
    values, ids = ar(630), [f"s{n}" for n in range(10)]

    async def write(hub, start, stop):
        rows = np.arange(start, stop)
        outcomes = await hub.write([batch(id, rows, x=values[rows]) for id in ids])
        assert outcomes == [Outcome(stop - start)] * 10

    async def scenario():
        for start, stop in ((0, 600), (600, 610), (610, 620)):  # and a kill after each
            hub = open_hub(tmp_path)
            await write(hub, start, stop - 1)
            await write(hub, stop - 1, stop)
            assert not (start and hub.cache.live)
            assert len((await history(hub, "s3")).times) == stop
            await hub.upkeep.trim_journal()
            if stop < 620:
                await hub.database.write(replicas.fence, hub.peers.me, None)
        await hub.upkeep.wake()
        assert len(hub.cache.live) == 10
        await write(hub, 620, 630)
        return await kept(hub, "s3")

    expected = Predictor(channels=["x"]).run(values[:, None], times=np.arange(630.0))
    np.testing.assert_array_equal(run(scenario()).predictions, expected.rows)


async def parked_fleet(folder, monkeypatch, ids):
    """A hub with room for three of these sessions, and a third row of each yet to be watched."""
    monkeypatch.setattr(claims, "SLOW_TO_LOAD", 100)
    hub = open_hub(folder, memory=3.5 * cache.size_of(SessionOptions(channels=["x"])))
    await hub.write([batch(id, [0, 1], x=[0, 1]) for id in ids])
    await hub.cache.release(list(hub.cache.live.values()))
    await hub.write([batch(id, [2], x=[2]) for id in ids])
    assert not hub.cache.live
    return hub


def test_every_session_of_a_fleet_that_exceeds_memory_has_its_turn(tmp_path, monkeypatch):
    ids = [f"s{n}" for n in range(10)]

    async def scenario():
        hub = await parked_fleet(tmp_path, monkeypatch, ids)
        await hub.upkeep.wake()
        return [len(await kept(hub, id)) for id in ids]

    assert run(scenario()) == [3] * 10


def test_a_session_that_is_parked_while_strays_are_freed_loses_no_row(tmp_path, monkeypatch):
    ids = [f"s{n}" for n in range(10)]

    async def scenario():
        hub = await parked_fleet(tmp_path, monkeypatch, ids)
        monkeypatch.setattr(claims, "owned", lambda *_: ids)  # as read just before they were
        await hub.upkeep.trim_journal()
        assert await hub.write([batch(id, [3], x=[3]) for id in ids]) == [Outcome(1)] * 10
        return (await history(hub, "s0")).times.tolist()

    assert run(scenario()) == [0, 1, 2, 3]


async def fleet(folder, monkeypatch, values, **limits):
    """A hub with sessions "a" and "b", which have 100 rows and defer the next for long."""
    monkeypatch.setattr(ingest, "TURNS_A_SECOND", 1e-6)
    monkeypatch.setattr(ingest, "LONGEST_DEFERRAL", 1e6)
    hub = open_hub(folder, silence=1e6, **limits)
    await hub.write([batch(id, range(99), x=values[:99]) for id in "ab"])
    await send_rows(hub, values, 99, 100)
    return hub


async def send_rows(hub, values, start, stop):
    for row in range(start, stop):
        outcomes = await hub.write([batch(id, [row], x=[values[row]]) for id in "ab"])
        assert outcomes == [Outcome(1)] * 2


@pytest.mark.parametrize("then", ["read", "kill", "eviction", "outage", "post", "deletion"])
def test_deferred_rows_are_on_disk_and_give_the_same_predictions(tmp_path, monkeypatch, then):
    values = np.sin(np.arange(120.0))

    async def away(*_):
        raise Refusal("store_unavailable", "away")

    async def scenario():
        hub = await fleet(tmp_path, monkeypatch, values)
        await send_rows(hub, values, 100, 110)
        assert hub.cache.held("a").session.count == 100
        if then == "read":
            assert len(await kept(hub, "a")) == 110
        elif then == "kill":
            await hub.database.write(replicas.fence, hub.peers.me, None)
            hub = open_hub(tmp_path)
        elif then == "eviction":
            await hub.cache.release([hub.cache.held("a")])
        elif then == "outage":
            with monkeypatch.context() as patch, pytest.raises(Refusal):
                patch.setattr(hub.database, "write", away)
                await send_rows(hub, values, 110, 111)
            await hub.writer.flush()
        elif then == "post":
            await post(hub, "a", values[[110]], [110])
        else:
            await open_hub(tmp_path).delete("b")
        await hub.write([batch(id, [110], x=values[[110]]) for id in "ab"])
        await send_rows(hub, values, 111, 120)
        assert len(await kept(hub, "b")) == (10 if then == "deletion" else 120)
        return await kept(hub, "a")

    expected = Predictor(channels=["x"]).run(values[:, None], times=np.arange(120.0))
    np.testing.assert_array_equal(run(scenario()).predictions, expected.rows)


@pytest.mark.parametrize("value", [9, np.nan, 1.2])
def test_a_row_that_is_unusual_or_beyond_a_limit_is_not_deferred(tmp_path, monkeypatch, value):
    values = np.append(np.sin(np.arange(140.0)), value)

    async def scenario():
        hub = await fleet(tmp_path, monkeypatch, values)
        await hub.amend("a", Amendment(monitor={"limits": {"x": (None, 1.1)}}))
        await send_rows(hub, values, 100, 140)
        assert hub.cache.held("a").session.count < 140
        await send_rows(hub, values, 140, 141)
        assert hub.cache.held("a").session.durable == 141

    run(scenario())


def test_deferred_rows_are_watched_though_no_more_come(tmp_path, monkeypatch):
    values = np.sin(np.arange(101.0))

    async def scenario():
        hub = await fleet(tmp_path, monkeypatch, values)
        monkeypatch.setattr(ingest, "LONGEST_DEFERRAL", 0.1)
        live = hub.cache.held("a")
        live.session.order.intake.pause = 0.01
        await send_rows(hub, values, 100, 101)
        await until(lambda: live.session.count == 101)

    run(scenario())


def test_snapshots_bound_what_a_fleet_has_to_replay(tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "REPLAYED_SAMPLES", 1500)

    async def scenario():
        hub = open_hub(tmp_path)
        await hub.write([batch(f"{n}", range(n), x=ar(n)) for n in (600, 900, 700)])
        await hub.upkeep.bound_replay()
        await hub.writer.flush()
        return await hub.database.read(lambda c: c.scalars(select(tables.snapshots.c.at)).all())

    assert run(scenario()) == [900]


def test_a_dead_processs_live_sessions_are_loaded_before_their_next_rows(tmp_path):
    async def scenario():
        killed, hub = open_hub(tmp_path), open_hub(tmp_path)
        await produce(killed, "upload")
        await post(killed, "upload", ar(100))
        (await trickle(killed, "live"))[0].checkpoint()
        await killed.writer.flush()
        await killed.database.write(replicas.fence, killed.peers.me, None)
        await hub.upkeep.recover()
        await hub.upkeep.wake()
        return list(hub.cache.live)

    assert run(scenario()) == ["live"]


async def trickle(hub, id):
    """Rows at a pace that the loop's own delays cannot disturb."""
    live, producer = await produce(hub, id)
    for value in ar(8):
        await live.take(frame([value]), producer)
        await hub.writer.flush()
    pace = live.session.pace
    pace.usual, pace.longest, pace.span, pace.advance = 0.05, 0.05, 10, 0
    return live, producer


def test_silence_is_one_alarm_across_replicas_and_ends_with_the_next_row(tmp_path):
    async def scenario():
        async with running_hub(tmp_path, silence=0.4) as a, running_hub(tmp_path, silence=0.4) as b:
            await produce(a, "upload")
            await post(a, "upload", ar(900))
            live, producer = await trickle(a, "live")
            live.detach(producer)
            await a.cache.release([live])
            await until(lambda: alarms_in(b))
            await asyncio.sleep(0.3)
            (alarm,) = await alarms_in(b)
            assert (alarm.kind, alarm.session, alarm.index, alarm.end) == (
                "silent",
                "live",
                8,
                None,
            )
            assert [each.id for each in await listed(b, state="silent", attention=True)] == ["live"]
            await post(b, "live", [0])
            assert [(each.id, each.end) for each in await alarms_in(a, state="ended")] == [
                (alarm.id, 8)
            ]

    run(scenario())


def test_the_servers_own_absence_is_not_silence(tmp_path):
    async def scenario():
        async with running_hub(tmp_path, silence=0.5) as hub:
            await trickle(hub, "live")
        await asyncio.sleep(0.6)
        hub = open_hub(tmp_path, silence=0.5)
        hub.database.working_since = asyncio.get_running_loop().time()
        await hub.upkeep.raise_silences()
        assert not await alarms_in(hub)
        hub.database.working_since -= 60
        await hub.upkeep.raise_silences()
        assert len(await alarms_in(hub)) == 1

    run(scenario())


@pytest.mark.parametrize(
    ("unsent", "quiet", "silent"), [(12, 1, 2), (0, 65, 66)], ids=["at two", "over the weekend"]
)
def test_a_shop_is_silent_only_in_its_opening_hours(unsent, quiet, silent, tmp_path, monkeypatch):
    times = within([(WORK, 9, 17)], "15min", weeks=3)
    times, hub = times[: len(times) - unsent], open_hub(tmp_path)

    async def alarms_after(hours):
        monkeypatch.setattr(time, "time", lambda: times[-1] + 3600 * hours)
        hub.database.working_since = asyncio.get_running_loop().time() - 8 * 3600  # a restart
        await hub.upkeep.raise_silences()
        return [alarm.kind for alarm in await alarms_in(hub, state="open")]

    async def scenario():
        live, producer = await produce(hub, "shop")
        for moment, value in zip(times, ar(len(times)), strict=True):
            monkeypatch.setattr(time, "time", moment.item)
            await live.take(frame([value], [moment]), producer)
            live.schedule.note_pace(moment.item())
        await hub.cache.release([live])
        return await alarms_after(quiet), await alarms_after(silent)

    monkeypatch.setattr(time, "time", times[0].item)
    assert run(scenario()) == ([], ["silent"])


def test_old_rows_are_dropped_and_what_was_learnt_is_kept(tmp_path):
    values = ar(700)

    async def scenario():
        async with running_hub(tmp_path, retention=0.5, silence=0.2) as hub:
            await produce(hub, "s")
            await produce(hub, "demo", expires="300ms")
            await post(hub, "s", values[:600], np.arange(600))
            while len(await kept(hub, "s")) or len(await listed(hub)) > 1:
                await asyncio.sleep(0.1)
        async with running_hub(tmp_path) as hub:
            with pytest.raises(Refusal, match="before the one before"):
                await post(hub, "s", [0], [5])
            return await post(hub, "s", values[600:], np.arange(600, 700))

    expected = Predictor("linear").run(values).rows[600:]
    np.testing.assert_array_equal(run(scenario()).predictions[:, 0], expected)

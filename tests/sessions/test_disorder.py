"""Rows that come late, in parts, twice or from a wrong clock are all kept, and watched."""

import asyncio
import io
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.signals import ar
from phasewatch.refusal import Refusal
from phasewatch.sessions import export, feed
from phasewatch.sessions.hub import Hub
from phasewatch.sessions.ingest import Batch
from phasewatch.store import commits, listing, replicas
from phasewatch.store.history import envelope, page
from phasewatch.store.log import Span
from phasewatch.store.schemas import Amendment, SessionOptions
from tests.sessions.hubs import LINEAR, alarms_in, history, kept, open_hub, post, run

NOW = float(int(time.time()))
YEAR = 365 * 86_400.0
FIELDS = ("x", "y")


@pytest.fixture
def hub(tmp_path):
    opened = quick(open_hub(tmp_path))
    yield opened
    opened.database.close()


def quick(hub):
    hub.ingest.profile = lambda options: SessionOptions(**dict(options) | LINEAR)
    return hub


def signal(rows, trip=None):
    values = np.column_stack([ar(2 * rows)[:rows], ar(2 * rows)[rows:]]) + 76
    if trip:
        values[trip:, 1] -= 76
    return values


async def send(hub, times, values, fields=FIELDS, id="s", size=10**9):
    for first in range(0, len(values), size):
        part = slice(first, first + size)
        own = None if times is None else np.array(times[part], float)
        (outcome,) = await hub.write([Batch(id, {}, fields, np.array(values[part], float), own)])
        assert not outcome.refusal


async def wait_out(hub, id="s"):
    """As if no rows had come for as long as any are waited for."""
    await hub.upkeep.wake()
    if live := hub.cache.held(id):
        live.session.order.stirred = live.session.order.intake.arrived = 0
        await feed.stop_waiting(live)
        await live.judged(live.session.count)
    await hub.writer.flush()


async def kinds(hub, id="s"):
    return sorted(alarm.kind for alarm in await alarms_in(hub, session=id))


async def readings(hub, id="s"):
    return (await hub.read(id, listing.describe)).readings


async def killed(hub):
    """The next process, after one that stored nothing more."""
    if hub.peers.me is not None:
        await hub.database.write(replicas.fence, hub.peers.me, None)
        hub.peers.fenced(hub.peers.me)
    return quick(Hub(hub.database, hub.limits))


def assert_holds(rows, times, values):
    np.testing.assert_array_equal(rows.times, times)
    np.testing.assert_array_equal(rows.values, values)


async def disorderly(hub, seed, reach, id):
    """Split, shuffle, delay and repeat a feed's requests, with kills in between."""
    random, size = np.random.default_rng(seed), 10
    times, values = NOW - 1000 + np.arange(700.0), signal(700, trip=600)
    await send(hub, times, values, id=f"{id} orderly", size=100)
    # The sender shows how late it can be, before the part that is to be watched in order.
    await send(hub, times[:100], values[:100], id=id, size=50)
    taught = Batch(id, {}, FIELDS, values[[60]] + 1, times[[60]])
    await hub.write([taught, taught._replace(values=values[[60]])])
    requests = []
    for first in range(100, 700, size):
        part = slice(first, first + size)
        for columns in [[0], [1]] if random.random() < 0.5 else [[0, 1]]:
            order = random.permutation(size) if random.random() < 0.3 else np.arange(size)
            fields = tuple(FIELDS[column] for column in columns)
            request = times[part][order], values[part][order][:, columns], fields
            for _ in range(1 + (random.random() < 0.2)):
                requests.append((first + random.uniform(0, reach), request))
    for _, request in sorted(requests, key=lambda each: each[0]):
        await send(hub, *request, id=id)
        if random.random() < 0.05:
            hub = await killed(hub)
    for each in (f"{id} orderly", id):
        await wait_out(hub, each)
    assert_holds(await history(hub, id), times, values)
    return hub


async def told(hub, id):
    found = await alarms_in(hub, session=id)
    return [(alarm.kind, alarm.channels, alarm.index, alarm.onset, alarm.end) for alarm in found]


async def watched_alike(hub, seed, id="s"):
    hub = await disorderly(hub, seed, 50, id)
    ours, orderly = await kept(hub, id), await kept(hub, f"{id} orderly")
    np.testing.assert_array_equal(ours.predictions, orderly.predictions)
    assert await told(hub, id) == await told(hub, f"{id} orderly") != []
    return hub


@settings(max_examples=3)
@given(seed=st.integers(0, 2**32))
def test_disorder_within_the_allowance_changes_nothing(tmp_path_factory, seed):
    run(watched_alike(quick(open_hub(tmp_path_factory.mktemp("store"))), seed))


@settings(max_examples=3)
@given(seed=st.integers(0, 2**32))
def test_any_disorder_leaves_the_history_whole(tmp_path_factory, seed):
    run(disorderly(quick(open_hub(tmp_path_factory.mktemp("store"))), seed, 600, "s"))


def test_a_second_collectors_fields_are_merged_and_watched(hub):
    times, values = NOW - 900 + np.arange(800.0), signal(800, trip=700)

    async def scenario():
        for first in range(0, 800, 20):
            for column, name in enumerate(FIELDS):
                part = slice(first, first + 20)
                await send(hub, times[part], values[part, [column]], (name,))
        assert_holds(await history(hub, "s"), times, values)
        assert_holds((await kept(hub, "s")).between(20, 800), times[20:], values[20:])
        assert ("y",) in [alarm.channels for alarm in await alarms_in(hub) if alarm.onset >= 699]
        assert (await readings(hub)).late == 20

    run(scenario())


def test_an_orderly_sender_waits_for_nothing_though_it_has_gaps(hub):
    async def scenario():
        for count, (moment, value) in enumerate([(0, 1), (1, np.nan), (2, 3), (9, 4)], 1):
            await send(hub, [NOW + moment], [[value, 0]])
            assert len(await kept(hub, "s")) == count

    run(scenario())


def test_a_backfill_appears_at_its_time_and_is_learnt(hub, tmp_path):
    times, values = NOW - 5000 + np.arange(5040.0), signal(5040, trip=5010)

    async def scenario():
        await send(hub, times[5000:5001], values[5000:5001])
        for _ in range(2):
            await send(hub, times[:5000], values[:5000], size=1000)
        await wait_out(hub)
        counts = await readings(hub)
        assert (counts.late, counts.repeated, await kinds(hub)) == (5000, 5000, [])
        await hub.upkeep._amender.learn_backfill(hub.cache.held("s"))
        await send(hub, times[5001:], values[5001:])
        assert [alarm.onset for alarm in await alarms_in(hub)] == [10]

        span, pages = Span(), []
        while span:
            found = await hub.read("s", lambda stored, span=span: page(stored, span, 1700))
            span, pages = found.more, [*pages, found.rows.times]
        np.testing.assert_array_equal(np.concatenate(pages), times)
        hour = Span(since=times[100], until=times[3700])
        drawn = await hub.read("s", lambda stored: envelope(stored, hour, 36))
        np.testing.assert_array_equal(drawn.least, values[100:3700].reshape(36, -1, 2).min(axis=1))

        await hub.database.read(export.pack, "s", file := io.BytesIO())
        await hub.database.write(export.store, export.unpack(file, "copy"), hub.limits)
        assert_holds(await history(hub, "copy"), times, values)

    run(scenario())


def troubled(trouble):
    """Times that go wrong, and how many rows are not to be watched for it."""
    times = NOW - 900 + np.arange(900.0)
    if trouble in ("a year ahead", "an hour ahead", "1970"):
        times[495] = {"a year ahead": NOW + YEAR, "an hour ahead": NOW + 3600, "1970": 0}[trouble]
    elif trouble == "first in 2106":
        times[0] = 2.0**32 - 1
    elif trouble == "first in 1970":
        times[0] = 0
    elif trouble == "starts in 2106":
        times[:500] += 2.0**32 - NOW
    elif trouble == "reboot":
        times = np.append(5000.5 + np.arange(500), np.arange(400))
    elif trouble == "reboot to the same times":
        times = np.append(np.arange(500.0), np.arange(400))
    else:
        times[500:] += {
            "back an hour": -3600,
            "back 100 s": -100,
            "back a year": -YEAR,
            "set ahead": 7200,
        }[trouble]
    return times


TROUBLES = [
    *("a year ahead", "an hour ahead", "1970", "first in 2106", "first in 1970", "starts in 2106"),
    *(
        "reboot",
        "reboot to the same times",
        "back an hour",
        "back 100 s",
        "back a year",
        "set ahead",
    ),
]


@pytest.mark.parametrize("size", [20, 300])
@pytest.mark.parametrize("trouble", TROUBLES)
def test_no_time_blinds_a_session(hub, trouble, size):
    times, values = troubled(trouble), signal(900, trip=850)

    async def scenario():
        await send(hub, times[:600], values[:600], size=size)
        await send(hub, times[300:600], values[300:600], size=300)
        restarted = await killed(hub)
        await send(restarted, times[600:], values[600:], size=size)
        await wait_out(restarted)
        rows = await history(restarted, "s")
        assert sorted(zip(rows.times, rows.values[:, 0], strict=True)) == sorted(
            zip(times, values[:, 0], strict=True)
        )
        found = await alarms_in(restarted)
        assert [alarm.state for alarm in found if alarm.kind == "clock"] == ["ended"]
        assert [alarm.channels for alarm in found if alarm.onset >= 845] == [("y",)]
        within = Span(since=times[-50], until=times[-1] + 0.25)
        latest = await restarted.read("s", lambda stored: page(stored, within, 1000))
        assert_holds(latest.rows.only(slice(-50, None)), times[-50:], values[-50:])
        await restarted.database.read(export.pack, "s", file := io.BytesIO())
        await restarted.database.write(export.store, export.unpack(file, "copy"), hub.limits)
        assert_holds(await history(restarted, "copy"), rows.times, rows.values)

    run(scenario())


def test_a_wild_row_in_a_sessions_first_batch_costs_no_other(hub):
    times, values = NOW - 900 + np.arange(501.0), signal(501)
    times[250] = 2.0**32

    async def scenario():
        await send(hub, times, values)
        await wait_out(hub)
        assert_holds(await history(hub, "s"), np.sort(times), values[np.argsort(times)])
        assert len(await kept(hub, "s")) == 500 and "clock" in await kinds(hub)

    run(scenario())


def test_a_backfill_in_small_pieces_is_no_clock_set_back(hub):
    times, values = NOW - 2100 + np.arange(2100.0), signal(2100)

    async def scenario():
        await send(hub, times[2000:], values[2000:])
        await send(hub, times[:2000], values[:2000], size=100)
        await wait_out(hub)
        assert_holds(await history(hub, "s"), times, values)
        assert await kinds(hub) == []

    run(scenario())


def test_a_replay_into_the_future_is_no_trouble(hub):
    async def scenario():
        await send(hub, NOW + 3600 * np.arange(600.0), signal(600), size=20)
        assert (len(await kept(hub, "s")), await kinds(hub)) == (600, [])

    run(scenario())


def test_posted_frames_are_taken_again_after_a_wild_time_or_a_clock_set_back(hub):
    async def scenario():
        await send(hub, NOW + np.arange(50), signal(50))
        await post(hub, "s", [[1, 1]], [NOW + 300 * 86_400])
        await post(hub, "s", signal(20), NOW + 50 + np.arange(20))
        for times, values in (
            (NOW + np.arange(50), signal(50)),
            (NOW - 900 + np.arange(5), signal(5)),
        ):
            with pytest.raises(Refusal, match="is before"):
                await post(hub, "s", values, times)
        await post(hub, "s", signal(5), NOW - 895 + np.arange(5))
        assert (len(await kept(hub, "s")), (await readings(hub)).refused) == (76, 55)
        assert (await kinds(hub)).count("clock") == 2

    run(scenario())


def test_untimed_rows_do_not_lock_out_a_clock_that_is_behind(hub):
    async def scenario():
        await send(hub, None, [[0, 0]])
        for row in range(30):
            await send(hub, [time.time() - 5], [[row, row]])
            if row % 5 == 0:
                await send(hub, None, [[0, 0]])
        await wait_out(hub)
        assert (len(await kept(hub, "s")), (await readings(hub)).late) == (37, 0)

    run(scenario())


def test_fields_that_come_one_by_one_take_no_snapshots_and_are_restored_exactly(hub, monkeypatch):
    monkeypatch.setattr(commits, "put_snapshot", None)
    values = np.random.default_rng(0).normal(size=(60, 6))

    async def scenario():
        for row in range(50):
            names = tuple("abcdef"[: 1 + row // 9])
            for id in "st":
                await send(hub, [NOW + row], values[[row], : len(names)], names, id)
        await send(hub, NOW + np.arange(50, 60), values[50:], names, "t")
        restarted = await killed(hub)
        await send(restarted, NOW + np.arange(50, 60), values[50:], names)
        return await kept(restarted, "s"), await kept(restarted, "t")

    ours, unbroken = run(scenario())
    np.testing.assert_array_equal(ours.predictions, unbroken.predictions)


def test_a_field_that_cannot_be_kept_costs_no_other(hub):
    async def scenario():
        await send(hub, [NOW], [[1, 2]])
        values = np.array([[3, np.nan, 4], [5, 6, np.nan]])
        (outcome,) = await hub.write(
            [Batch("s", {}, ("x", "\n", "z"), values, NOW + np.arange(1, 3))]
        )
        assert (outcome.refused, (await readings(hub)).refused) == ([1], 1)
        assert "'\\n' is not stored" in outcome.refusal.message
        assert (await kept(hub, "s")).values[:, 0].tolist() == [1, 3, 5]

    run(scenario())


def test_inputs_are_changed_later_and_the_history_keeps_its_names(hub):
    times, values = NOW - 900 + np.arange(800.0), signal(800)

    async def scenario():
        await send(hub, times[10:600], values[10:600])
        await send(hub, times[:10], values[:10])
        await hub.amend("s", Amendment(inputs=["x"]))
        await send(hub, times[600:700], values[600:700])
        restarted = await killed(hub)
        await send(restarted, times[700:], values[700:])
        assert_holds(await history(restarted, "s"), times, values[:, ::-1])
        drawn = await restarted.read("s", lambda stored: envelope(stored, Span(), 1))
        np.testing.assert_array_equal(drawn.greatest, [values.max(axis=0)[::-1]])
        await restarted.amend("s", Amendment(inputs=[]))
        assert_holds(await history(restarted, "s"), times, values[:, ::-1])
        assert await kinds(restarted) == []

    run(scenario())


def test_feedback_and_retired_channels_survive_a_kill_and_an_export(hub):
    times, values = NOW - 900 + np.arange(900.0), signal(900, trip=700)

    async def scenario():
        await send(hub, times[:750], values[:750])
        (trip,) = [alarm for alarm in await alarms_in(hub) if alarm.onset >= 699]
        await hub.teach("s", trip, "normal")
        await hub.amend("s", Amendment(retired=["x"]))
        restarted = await killed(hub)
        await restarted.database.read(export.pack, "s", file := io.BytesIO())
        await restarted.database.write(export.store, export.unpack(file, "copy"), hub.limits)
        values[:, 0] = np.nan
        for id in ("s", "copy"):
            await send(restarted, times[750:], values[750:], id=id)
            found = await alarms_in(restarted, session=id)
            assert [alarm.outcome for alarm in found if alarm.onset >= 699] == ["accepted"]

    run(scenario())


@pytest.mark.parametrize("timed_before", [False, True])
def test_untimed_rows_are_taken_once_by_a_session_that_leaves_meanwhile(hub, timed_before):
    async def scenario():
        await send(hub, [NOW] if timed_before else None, [[0, 0]])
        live = hub.cache.held("s")
        sending = asyncio.create_task(send(hub, None, signal(100)))
        while not live.busy:
            await asyncio.sleep(0)
        await hub.cache.release([live])
        await sending
        assert len((await history(hub, "s")).times) == 101

    run(scenario())


def test_a_waiting_rows_new_value_survives_a_kill(hub):
    async def scenario():
        await send(hub, NOW + np.arange(20), signal(20))
        await send(hub, [NOW + 18], [[0, 0]])
        await send(hub, [NOW + 20], [[0, 0]])
        await send(hub, [NOW + 22], [[1, 1]])
        hub.cache.held("s").checkpoint()
        await send(hub, [NOW + 22], [[2, 2]])
        assert (await history(await killed(hub), "s")).values[-1].tolist() == [2, 2]

    run(scenario())


def test_a_correction_of_several_rows_is_no_clock_set_back(hub):
    times, values = NOW - 900 + np.arange(200.0), signal(200)

    async def scenario():
        await send(hub, times[:160], values[:160], size=20)
        values[100:105] += 1
        await send(hub, times[100:105], values[100:105])
        await send(hub, times[160:], values[160:], size=20)
        assert_holds(await history(hub, "s"), times, values)
        assert await kinds(hub) == []

    run(scenario())


@pytest.mark.parametrize(("size", "overtakers"), [(1, 1), (1, 3), (20, 2), (150, 1)])
def test_the_first_batch_to_be_overtaken_is_watched_in_its_place(hub, size, overtakers):
    times, values = NOW - 900 + np.arange(300.0 + 5 * size), signal(300 + 5 * size)
    parts = list(np.arange(300, len(times)).reshape(5, size))
    parts.insert(1 + overtakers, parts.pop(1))

    async def scenario():
        await send(hub, times[:300], values[:300], size=max(size, 20))
        for part in parts:
            await send(hub, times[part], values[part])
        assert_holds(await kept(hub, "s"), times, values)
        assert await kinds(hub) == []

    run(scenario())


def test_a_rare_gap_is_waited_for_briefly_and_frequent_ones_not_at_all(hub):
    async def scenario():
        await send(hub, NOW + np.arange(40), signal(40), size=10)
        await send(hub, [NOW + 45], [[76, 76]])
        assert len(await kept(hub, "s")) == 40
        await wait_out(hub)
        await send(hub, [NOW + 50], [[76, 76]])
        assert len(await kept(hub, "s")) == 42

    run(scenario())


@pytest.mark.parametrize(("overtaken", "most"), [(False, 30), (True, 80)])
def test_live_rows_after_an_upload_and_a_gap_wait_briefly(hub, monkeypatch, overtaken, most):
    times, values, now = NOW - 40_000 + 10 * np.arange(3000.0), signal(3000), [NOW]
    monkeypatch.setattr(time, "time", lambda: now[0])

    async def scenario():
        for part in (0, 2, 1) if overtaken else (0, 1, 2):
            now[0] += 0.1
            await send(hub, *(each[1000 * part :][:1000] for each in (times, values)))
        for _ in range(most // 10 + 1):
            now[0] += 10
            await send(hub, now, [[76, 76]])
            await feed.stop_waiting(hub.cache.held("s"))
        assert (await kept(hub, "s")).times[-1] == now[0]

    run(scenario())


@pytest.mark.parametrize("size", [1, 4, 13, 200])
@pytest.mark.parametrize("back", [5.3, 10.5, 30.7])
def test_a_clock_set_back_between_its_old_times_is_followed(hub, back, size):
    times, values = NOW - 900 + np.arange(160.0), signal(160)
    times[114:] -= back

    async def scenario():
        await send(hub, times[:100], values[:100], size=max(size, 10))
        await send(hub, times[100:], values[100:], size=size)
        await wait_out(hub)
        assert_holds(await kept(hub, "s"), times, values)
        assert await kinds(hub) == ["clock"]

    run(scenario())


def test_a_collector_of_other_fields_at_other_times_is_no_clock_set_back(hub):
    times, values = NOW - 900 + np.arange(100.0), signal(100)

    async def scenario():
        for part in np.arange(100).reshape(-1, 10):
            await send(hub, times[part], values[part, :1], ("x",))
            await send(hub, times[part] + 0.4, values[part, 1:], ("y",))
        assert len((await history(hub, "s")).times) == 200 and "clock" not in await kinds(hub)

    run(scenario())


@pytest.mark.parametrize("size", [1, 40])
@pytest.mark.parametrize("late", [10.5, 95.5])
def test_a_late_row_before_a_step_back_is_not_the_new_clocks(hub, late, size):
    times, values = NOW - 900 + np.append(np.arange(100.0), 40 + np.arange(39)), signal(140)

    async def scenario():
        await send(hub, times[:100], values[:100], size=50)
        await send(hub, [NOW - 900 + late, *times[100:]], values[100:], size=size)
        await wait_out(hub)
        np.testing.assert_array_equal((await kept(hub, "s")).times, times)
        assert (await readings(hub)).late == 1

    run(scenario())

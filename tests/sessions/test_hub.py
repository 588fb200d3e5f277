"""Races between the hub, the writer and a producer, staged in one event loop."""

import asyncio
import json
import threading
from contextlib import nullcontext

import numpy as np
import pytest

from benchmarks.signals import ar, henon, with_noise
from phasewatch import Predictor, metrics
from phasewatch.api.routes.sockets import RUN_SAMPLES, Stream, StreamAddress
from phasewatch.monitor import monitor
from phasewatch.monitor.windows import Windows
from phasewatch.prediction.ensemble import layout_of
from phasewatch.prediction.options import MODELS
from phasewatch.refusal import Refusal
from phasewatch.sessions import windows
from phasewatch.sessions.ingest import Batch
from phasewatch.store import alarms, commits, database, listing, replicas
from phasewatch.store.schemas import Amendment
from tests.sessions.hubs import (
    alarms_in,
    frame,
    kept,
    open_hub,
    post,
    produce,
    run,
    running_hub,
    until,
)


@pytest.fixture
def hub(tmp_path):
    opened = open_hub(tmp_path)
    yield opened
    opened.database.close()


def test_callers_who_wait_together_share_one_commit_even_if_it_fails(hub):
    attempts = []

    async def fail(*_):
        attempts.append(await asyncio.sleep(0.01))
        raise Refusal("store_unavailable", "away")

    async def scenario():
        live, producer = await produce(hub, "s")
        await live.take(frame([1]), producer)
        hub.database.write = fail
        await asyncio.gather(*(hub.settle() for _ in range(20)))

    run(scenario())
    assert len(attempts) == 1


def test_a_session_that_cannot_be_saved_does_not_hold_back_the_others(hub):
    async def scenario():
        (bad, _), (good, _) = await produce(hub, "bad"), await produce(hub, "good")
        for live in (bad, good):
            await live.take(frame([1, 1]), live.producer)
        bad.session.monitor.predictor.report = lambda: 1 / 0
        await hub.writer.flush()
        return bad.ending.code, good.session.stored

    assert run(scenario()) == ("internal", 2)


def test_a_producer_is_refused_a_session_that_ends_while_it_waits(hub):
    async def scenario():
        live, _ = await produce(hub, "s")
        async with live.paused():
            newer = asyncio.create_task(produce(hub, "s"))
            await until(lambda: not live.producer)
            await hub.delete("s")
        await newer

    with pytest.raises(Refusal, match="deleted"):
        run(scenario())


def test_deleting_does_not_wait_for_posts_that_the_monitor_holds_back(hub, monkeypatch):
    monkeypatch.setattr(windows.WindowPool, "judge", lambda *_: asyncio.Future())  # never done

    async def scenario():
        live, _ = await produce(hub, "s", monitor={"window": 128})
        posts = [asyncio.create_task(post(hub, "s", ar(1100))) for _ in range(2)]
        await until(lambda: live.session.durable)
        await asyncio.wait_for(hub.delete("s"), 10)
        await posts[1]

    with pytest.raises(Refusal, match=r"deleted|no session"):
        run(scenario())


def test_a_post_is_answered_although_its_monitor_fails(hub, monkeypatch):
    monkeypatch.setattr(Windows, "cut_round", lambda _: 1 / 0)

    async def scenario():
        await produce(hub, "s", monitor={"window": 128})
        posted = await asyncio.wait_for(post(hub, "s", ar(200)), 30)
        return len(posted.predictions), posted.stored, len(await kept(hub, "s"))

    assert run(scenario()) == (200, 127, 200)


@pytest.mark.parametrize("caller", ["socket", "post", "write"])
@pytest.mark.parametrize("moment", ["before", "waiting", "committing"])
@pytest.mark.parametrize("event", ["hand-over", "eviction", "deletion", "fencing", "outage"])
def test_whatever_befalls_a_session_its_caller_is_told_the_truth(hub, caller, moment, event):
    """A row is in the history once if its caller was told so, and otherwise not at all."""
    write = hub.database.write

    async def away(*_):
        raise Refusal("store_unavailable", "away")

    async def call(live, producer):
        if caller == "post":
            await post(hub, "s", [2])
        elif caller == "write":
            (outcome,) = await hub.write([Batch("s", {}, ("value",), np.array([[2.0]]), None)])
            assert outcome.taken == 1
        else:
            await live.take(frame([2]), producer)

    async def befall(live):
        if event in ("hand-over", "eviction"):
            live.leave(Refusal("superseded", "moved"), 99 if event == "hand-over" else None)
        elif event == "deletion":
            await hub.delete("s")
        elif event == "fencing":
            await write(replicas.fence, me := hub.peers.me, None)
            hub.peers.fenced(me)
        else:
            hub.database.write = away
            await hub.settle()

    async def scenario():
        live, producer = await produce(hub, "s")
        await live.take(frame([1]), producer)
        await hub.writer.flush()
        hold = {"before": nullcontext(), "waiting": live.paused(), "committing": hub.writer._lock}
        if moment == "before":
            await befall(live)
        async with hold[moment]:
            calling = asyncio.create_task(call(live, producer))
            await asyncio.sleep(0.01)
            befalling = asyncio.create_task(
                befall(live) if moment != "before" else asyncio.sleep(0)
            )
            await asyncio.wait([befalling], timeout=0.01 if event == "outage" else None)
        await befalling
        (told,) = await asyncio.wait_for(asyncio.gather(calling, return_exceptions=True), 30)
        assert told is None or isinstance(told, Refusal)
        hub.database.write = write
        if told and caller == "write":  # as its sender would
            await hub.write([Batch("s", {}, ("value",), np.array([[2.0]]), None)])
        await hub.writer.flush()
        if event == "deletion":
            assert told is None or told.code == "not_found"
        elif caller == "socket" and event == "fencing":  # which was never told that it is stored
            assert live.session.stored == len(await kept(hub, "s")) == 1
        else:
            stored = told is None or caller == "write"
            assert (await kept(hub, "s")).values.ravel().tolist() == [1, 2][: 1 + stored]

    run(scenario())


def test_a_window_that_fails_is_inconclusive_and_the_session_goes_on(hub, monkeypatch):
    monkeypatch.setattr(windows, "judge_window", lambda _: np.linalg.inv(np.zeros((2, 2))))

    async def scenario():
        await produce(hub, "s", monitor={"window": 128})
        assert (await post(hub, "s", ar(300))).stored == 300
        return await hub.database.read(listing.readings, 1, 0, 300)

    before = metrics.WINDOW_FAILURES.collect()[0].samples[0].value
    assert [each.verdict for each in run(scenario())] == ["inconclusive"] * 2
    assert metrics.WINDOW_FAILURES.collect()[0].samples[0].value == before + 2


def test_long_windows_do_not_hold_up_those_of_other_sessions(hub, monkeypatch):
    done, read = threading.Event(), windows.judge_window
    monkeypatch.setattr(
        windows, "judge_window", lambda w: (len(w.values) == 128 or done.wait(200)) and read(w)
    )

    async def scenario():
        for id in range(4):
            live, producer = await produce(hub, f"long-{id}", monitor={"window": 6000})
            await live.take(frame(np.ones(6000)), producer)
        await produce(hub, "short", monitor={"window": 128})
        return (await post(hub, "short", ar(128))).stored

    try:
        assert run(scenario()) == 128
    finally:
        done.set()


def test_a_post_that_timed_out_is_not_stored_later(hub, monkeypatch):
    stalled, append = threading.Event(), commits.append

    async def scenario():
        await produce(hub, "s")
        await post(hub, "s", [1])
        with monkeypatch.context() as patch, pytest.raises(Refusal) as refused:
            patch.setattr(database, "PATIENCE_SECONDS", 0.2)
            patch.setattr(commits, "append", lambda *given: stalled.wait() and append(*given))
            await post(hub, "s", [2])
        stalled.set()
        assert refused.value.code == "store_unavailable"
        await post(hub, "s", [2])
        return await kept(hub, "s")

    assert run(scenario()).values.ravel().tolist() == [1, 2]


@pytest.mark.parametrize("cut", ["answer lost", "shutdown"])
def test_a_post_of_unknown_outcome_says_how_to_repeat_it(hub, cut):
    write = hub.database.write

    async def scenario():
        async def commit_and_fail(*arguments):
            hub.database.write = write
            await write(*arguments)
            if cut == "answer lost":
                raise Refusal("outcome_unknown", "the connection broke")
            posting.cancel()
            await asyncio.sleep(0.01)
            return commits.Outcome({}, set())

        await produce(hub, "s")
        await post(hub, "s", [1])
        hub.database.write = commit_and_fail
        with pytest.raises(Refusal, match='"index": 1') as refused:
            await (posting := asyncio.create_task(post(hub, "s", [2])))
        assert refused.value.code == "outcome_unknown"
        await post(hub, "s", [2], None, 1)
        return await kept(hub, "s")

    assert run(scenario()).values.ravel().tolist() == [1, 2]


def test_a_new_owner_waits_for_an_old_one_that_is_stalled_but_alive(tmp_path):
    async def scenario():
        async with running_hub(tmp_path, lease=1) as old, running_hub(tmp_path, lease=1) as new:
            live, producer = await produce(old, "s")
            async with old.writer._lock:
                await live.take(frame(np.arange(500)), producer)
                moving = asyncio.create_task(produce(new, "s"))
                await asyncio.sleep(1.5)
                assert not moving.done()
            assert (await moving)[0].session.count == 500
            assert producer.dismissal.code == "superseded"

    run(scenario())


def test_an_owner_with_no_signs_of_life_is_fenced(tmp_path, hub, caplog):
    async def scenario():
        live, producer = await produce(hub, "s")
        await live.take(frame([1, 2]), producer)
        await hub.writer.flush()
        await live.take(frame([666]), producer)
        async with running_hub(tmp_path, lease=0.2) as new:
            await (await produce(new, "s"))[0].take(frame([3]), None)
            await hub.writer.flush()
            assert producer.dismissal.code == "superseded"
            return await kept(new, "s")

    assert run(scenario()).values.ravel().tolist() == [1, 2, 3]
    assert "samples were not stored" in caplog.text


def test_a_model_is_changed_from_another_replica_without_disturbing_the_producer(tmp_path):
    values = ar(900)

    async def scenario():
        async with running_hub(tmp_path) as owner, running_hub(tmp_path) as other:
            live, producer = await produce(owner, "s")
            await live.take(frame(values[:600]), producer)
            await other.amend("s", Amendment(model={"kind": "linear", "lags": 3}))
            assert (await post(other, "s", [])).start == 600
            return (await live.take(frame(values[600:]), producer))[1]

    expected = Predictor("linear", lags=3).run(values).rows[600:]
    np.testing.assert_array_equal(run(scenario())[:, 0], expected)


class SlowReader:
    """A socket whose sending waits while `reading` is clear, as it does on a full buffer."""

    def __init__(self):
        self.inbox, self.reading, self.seen = asyncio.Queue(), asyncio.Event(), []

    def waiting(self):
        return 0

    async def greet(self, *_):
        pass

    async def receive(self):
        return {"type": "websocket.receive", "text": json.dumps(await self.inbox.get())}

    async def send(self, frame):
        await self.reading.wait()
        if (content := json.loads(frame))["type"] != "alarm":
            self.seen.append(content)


def test_a_flood_of_frames_lets_others_have_their_turn(hub):
    async def scenario():
        live, producer = await produce(hub, "s", monitor=None)
        socket, counts = SlowReader(), [0]
        socket.waiting, socket.send_all = socket.inbox.qsize, lambda _: socket.reading.wait()
        socket.reading.set()
        for value in ar(300):
            socket.inbox.put_nowait(value)
        stream = Stream(socket, live, producer).serve(hub, StreamAddress(id="s"))
        serving = asyncio.create_task(stream)
        while counts[-1] < 300:
            await asyncio.sleep(0)
            counts.append(live.session.count)
        serving.cancel()
        return np.diff(counts).max()

    assert run(scenario()) == RUN_SAMPLES


def test_stored_never_overtakes_the_reply_of_a_slow_reader(hub):
    async def scenario():
        live, producer = await produce(hub, "s", monitor={"window": 1000})
        socket = SlowReader()
        stream = Stream(socket, live, producer).serve(hub, StreamAddress(id="s"))
        serving = asyncio.create_task(stream)
        socket.reading.set()
        for count, values in ((2000, ar(2000).tolist()), (2001, [0.5])):
            socket.inbox.put_nowait(values)
            while live.session.count < count or not socket.seen:
                await asyncio.sleep(0.01)
            socket.reading.clear()
            await live.judged(count)
            await hub.writer.flush()
        socket.reading.set()
        await until(lambda: len(socket.seen) >= 4)
        serving.cancel()
        return socket.seen

    seen = run(scenario())
    assert [frame["type"] for frame in seen] == ["predictions", "nature", "nature", "predictions"]
    assert seen[-1]["stored"] == 2001


@pytest.mark.parametrize("changed", ["member", "detectors"])
def test_a_session_carries_on_quietly_under_a_new_version(tmp_path, monkeypatch, changed):
    values = with_noise(henon(7000), 25)
    values[-200:] = values[-200]

    def upgrade():
        monkeypatch.setattr(monitor, "_source", lambda: b"later")
        if changed == "member":
            members = layout_of(MODELS["auto"]()).members
            for name, part in list(members.items())[1::2]:
                monkeypatch.setitem(members, name, part._replace(version=part.version + 1))
        else:  # whose sections are then of no use
            unpack = monitor.unpack
            kept = "count", "predictor"
            monkeypatch.setattr(
                monitor, "unpack", lambda *given: {name: unpack(*given)[name] for name in kept}
            )

    async def scenario():
        async with running_hub(tmp_path) as hub:
            await produce(hub, "s", model={"kind": "auto"})
            await post(hub, "s", values[:3500])
            assert not await alarms_in(hub)
        upgrade()
        async with running_hub(tmp_path) as hub:
            posted = await post(hub, "s", values[3500:-200])
            assert (posted.start, posted.stored) == (3500, 6800)
            assert not await alarms_in(hub)
            assert await hub.database.read(listing.all_events, 1) == ([], 0)
            await post(hub, "s", values[-200:])
            assert "stuck" in [alarm.kind for alarm in await alarms_in(hub)]
            return posted.predictions[:500, 0, 0]

    unchanged = Predictor().run(values[:4000]).next[3500:]
    ours, theirs = (np.std(each - values[3501:4001]) for each in (run(scenario()), unchanged))
    assert 20 * np.log10(ours / theirs) < 0.5


def test_a_replay_has_every_alarm_that_can_have_changed(hub):
    values = np.append(ar(1500), np.zeros(300))

    async def replayed(since):
        found = await hub.database.read(alarms.above, 1, since)
        return [alarm.state for alarm in found if alarm.kind == "stuck"]

    async def scenario():
        await produce(hub, "s")
        await post(hub, "s", values)
        assert await replayed(1800) == ["open"]
        await hub.amend("s", Amendment(monitor=None))
        assert await replayed(1800) == ["open"], "no change of settings ends an alarm"
        await hub.teach("s", (await alarms_in(hub, kind="stuck"))[0], "normal")
        assert await replayed(1800) == ["ended"]
        assert await replayed(1801) == []

    run(scenario())

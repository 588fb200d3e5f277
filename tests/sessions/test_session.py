"""A session, its pace and the rules of ownership by themselves, with no store and no socket."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.signals import ar
from phasewatch import Predictor
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.refusal import Refusal
from phasewatch.sessions.schedule import Schedule
from phasewatch.sessions.session import Session
from phasewatch.store.claims import Claim, Standing
from phasewatch.store.log import Log, Shape, pack_floats, pack_times, unpack_floats, unpack_times
from phasewatch.store.replicas import FailureDetector
from phasewatch.store.saved import Pace, Saved, Snapshot
from phasewatch.store.schemas import SessionLimits, SessionOptions
from tests.sessions.hubs import LINEAR, frame


def fresh(**options):
    options = SessionOptions(id="s", **LINEAR | {"monitor": None} | options)
    return Session(Saved(options, Log.empty(0, Shape.of(options))))


def take(session, *parts, now=100.0):
    return session.take(session.admit(frame(*parts), now))


def test_an_overlap_is_skipped_and_a_gap_refused():
    session = fresh()
    take(session, [0, 1, 2])
    assert session.admit(frame([1, 2, 3, 4], first=1), 0).values.ravel().tolist() == [3, 4]
    assert session.admit(frame([0, 1], first=0), 0).values.size == 0
    with pytest.raises(Refusal, match="starts at sample 4, but the next sample is 3"):
        session.admit(frame([1], first=4), 0)


def test_one_wild_time_does_not_lock_later_rows_out():
    session, year = fresh(), 365 * 86_400
    take(session, [1], [100])
    with pytest.raises(Refusal, match=r"row 1 .* into the future"):
        take(session, [2, 3], [101, 9 * year])
    take(session, [2, 3, 4, 5], [101, year, 2 * year, 3 * year])
    assert session.count == 5


@pytest.mark.parametrize("times", [[11, 12], [9], [12, 12], [13, 12]])
def test_a_late_or_repeated_time_changes_nothing(times):
    session = fresh()
    take(session, [1, 2], [10, 11])
    with pytest.raises(Refusal) as refused:
        take(session, np.ones(len(times)), times)
    assert (refused.value.code, session.count, session.timestamps.last) == ("out_of_order", 2, 11)


def test_rows_are_dated_by_their_times_or_the_rate_or_their_arrival():
    rated, plain = fresh(rate=4), fresh()
    for session in (rated, plain):
        take(session, [1, 2], now=100)
        take(session, [3], now=99)  # the machine's clock was set back
        take(session, [4], [200])
        take(session, [5], now=300)
    assert rated.tail.log().times.tolist() == [100, 100.25, 100.5, 200, 200.25]
    assert plain.tail.log().times.tolist() == [100, 100, 100, 200, 300]


@pytest.mark.parametrize(("rate", "code"), [(1e-12, "invalid"), (1e9, "out_of_order")])
def test_rows_that_the_rate_cannot_date_are_refused(rate, code):
    session = fresh(rate=rate)
    take(session, [1], [1.8e9])
    with pytest.raises(Refusal) as refused:
        take(session, [2, 3])
    take(session, [2], [1.9e9], now=1.9e9)
    assert (refused.value.code, session.count) == (code, 2)


def test_samples_taken_during_a_commit_wait_for_the_next():
    session = fresh()
    schedule = Schedule(1, session, SessionLimits(), 0)
    take(session, [1, 2])
    changes = schedule.changes(0, True, False, False)
    take(session, [3])
    schedule.confirm(changes, 0)
    later = schedule.changes(0, True, False, False)
    assert (session.stored, later.entries[0].start, later.entries[0].rows) == (2, 2, 1)
    assert changes.checkpoint and not later.checkpoint


def test_a_snapshot_and_the_log_after_it_restore_the_session():
    values, session = ar(2000), fresh()
    take(session, values[:1000])
    snapshot = session.snapshot()
    take(session, values[1000:-400])
    log = session.tail.log()
    twin = Session(Saved(session.options, log.between(1000, 2000), snapshot=snapshot))
    expected = Predictor("linear").run(values).rows[-400:]
    np.testing.assert_array_equal(take(twin, values[-400:])[:, 0], expected)
    assert not twin.has_news

    relearnt = Session(Saved(session.options, log, snapshot=Snapshot(1000, snapshot.state[9:])))
    np.testing.assert_array_equal(take(relearnt, values[-400:])[:, 0], expected)
    assert relearnt.checkpoint(1).snapshot.at == 1600


def test_rows_in_which_an_earlier_release_saw_nothing_raise_nothing():
    values, earlier = ar(900) + 50 * (np.arange(900) >= 700), fresh()
    take(earlier, values[:-100])
    upgraded = Session(Saved(SessionOptions(id="s", **LINEAR), earlier.tail.log()))
    take(upgraded, values[-100:])
    stored = upgraded.checkpoint(1)
    assert (stored.alarms, upgraded.monitor.alarms(), stored.snapshot.at) == ([], [], 800)


def test_stored_stops_short_of_a_window_that_is_not_judged():
    session = fresh(monitor={"window": 1000})
    take(session, ar(1500))
    assert session.settled == 999
    window = session.monitor.windows.cut()
    session.observe([window], [WindowVerdict(start=0, index=1000, verdict="inconclusive")])
    assert session.settled == 1500


@settings(max_examples=40)
@given(
    hop=st.integers(8, 700),
    frames=st.lists(st.tuples(st.integers(0, 400), st.booleans()), max_size=12),
)
def test_the_monitor_cuts_the_same_windows_from_any_frames(hop, frames):
    session, starts = fresh(monitor={"window": 256, "hop": hop}), []
    windows = session.monitor.windows
    for size, catch_up in [*frames, (0, True)]:
        take(session, np.arange(session.count, session.count + size))
        while catch_up and windows.backlog:
            start = (window := windows.cut()).start
            assert window.values.tolist() == list(range(start, start + 256))
            session.observe(
                [window], [WindowVerdict(start=start, index=start + 256, verdict="linear")]
            )
            starts.append(start)
    assert starts == list(range(0, session.count - 255, hop))


@pytest.mark.parametrize("rate", [1 / 60, 1, 360, 500, 25_600])
def test_regular_times_take_under_a_byte_a_row(rate):
    times = 1.8e9 + np.arange(128) / rate
    assert len(pack_times(times)) < len(times)


@given(st.lists(st.tuples(st.floats(), st.floats()), min_size=1, max_size=20).map(np.array))
def test_any_numbers_are_packed_exactly(table):
    assert unpack_times(pack_times(table.ravel())).tobytes() == table.tobytes()
    assert unpack_floats(pack_floats(table), *table.shape) == table.tobytes()


def paced(pauses, rows=1, speed=None, waited=0):
    pace = Pace()
    for now in 1000 + np.cumsum(pauses):
        pace.arrive(now, rows, speed and now * speed, waited)
    return pace.patience(10)


def test_silence_is_judged_by_a_live_sources_own_pace():
    assert paced([1] * 20) == paced([0.1] * 50, 2560, speed=1) == 10
    assert paced([300] * 20) == 1500
    assert paced([1] * 50 + [3600] + [1] * 50) < 30, "one outage is not the new normal"
    assert paced(([1] * 50 + [60]) * 4) > 60, "a break that always comes is"


def test_an_upload_has_no_pace():
    assert paced([1] * 3) is None
    assert paced([0.1] * 200, rows=3000) is None
    assert paced([0.1] * 200, speed=60) is None
    assert paced([0.1] * 200, speed=1.5, waited=0.09) is None


@pytest.mark.parametrize(
    ("wish", "code"),
    [
        ({"kind": "grbf"}, "model_mismatch"),
        ({"columns": {"channels": ["b", "a"]}}, "columns_mismatch"),
        ({"columns": {"rate": 2}}, "columns_mismatch"),
        ({"producer": "other", "returning": True}, "superseded"),
        ({"index": 6}, "gap"),
    ],
)
def test_claims_that_do_not_fit_are_refused(wish, code):
    standing = Standing(SessionOptions(channels=["a", "b"], rate=1), 5, "last")
    Claim(id="s", kind="auto", producer="last", returning=True, index=5).check(standing)
    with pytest.raises(Refusal) as refused:
        Claim(id="s", **wish).check(standing)
    assert refused.value.code == code


def test_an_owner_is_dead_only_after_a_lease_of_being_watched():
    detector = FailureDetector(lease=5, interval=0.25)
    assert not any(detector.dead(now // 4, now) for now in range(100))
    assert not detector.dead(24, 1000), "the store was away, so it could not show signs of life"
    assert detector.dead(24, 1001)

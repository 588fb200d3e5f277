"""A session by itself, with no store and no socket."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.signals import ar
from phasewatch import Predictor
from phasewatch.alarms.drift import Reading
from phasewatch.nature.options import MonitorOptions
from phasewatch.sessions.log import Log
from phasewatch.sessions.monitor import Monitor, Progress
from phasewatch.sessions.options import SessionOptions
from phasewatch.sessions.refusal import Refusal
from phasewatch.sessions.session import SNAPSHOT_EVERY, Saved, Session

UNMONITORED = SessionOptions(id="s", model={"kind": "linear"}, monitor=None)


def fresh(options=UNMONITORED):
    return Session(Saved(options, None, Progress(), Log.from_bytes(0, b"", b"")))


def reading(start, window):
    return Reading(start=start, index=start + window, verdict="inconclusive")


def test_an_overlap_is_skipped_and_a_gap_refused():
    session = fresh()
    session.take(np.arange(3.0))
    assert session.unseen(1, np.arange(1.0, 5)).tolist() == [3, 4]
    assert session.unseen(0, np.arange(2.0)).size == 0
    with pytest.raises(Refusal, match="starts at sample 4, but the next sample is 3"):
        session.unseen(4, np.ones(1))


def test_samples_taken_during_a_commit_wait_for_the_next():
    session = fresh()
    session.take(np.array([1.0, 2]))
    changes = session.changes()
    session.take(np.array([3.0]))
    session.confirm(changes)
    assert session.stored == 2
    later = session.changes().log
    assert (later.start, later.values.tolist()) == (2, [3])


def test_a_snapshot_and_the_log_after_it_restore_the_session():
    values, session = ar(SNAPSHOT_EVERY + 900), fresh()
    session.take(values[: SNAPSHOT_EVERY + 1])
    session.take(values[SNAPSHOT_EVERY + 1 : -400])
    changes = session.changes()
    assert changes.needed_from == SNAPSHOT_EVERY + 1
    tail = changes.log.between(changes.needed_from, len(values))
    twin = Session(Saved(UNMONITORED, changes.snapshot, Progress(), tail))
    expected = Predictor("linear").run(values).rows[-400:]
    np.testing.assert_array_equal(twin.take(values[-400:]).rows, expected)
    with pytest.raises(ValueError, match="missing from its log"):
        Session(Saved(UNMONITORED, None, Progress(), tail))


def test_stored_stops_short_of_a_window_that_is_not_judged():
    session = fresh(SessionOptions(id="s"))
    session.take(ar(1500))
    assert session.changes().stored == 999
    session.observe(reading(0, 1000))
    assert session.changes().stored == 1500


@settings(max_examples=60)
@given(
    hop=st.integers(1, 700),
    frames=st.lists(st.tuples(st.integers(0, 400), st.booleans()), max_size=12),
)
def test_the_monitor_cuts_the_same_windows_from_any_frames(hop, frames):
    window, count, starts = 256, 0, []
    monitor = Monitor(MonitorOptions(window=window, hop=hop), Progress(), 0)
    for size, catch_up in [*frames, (0, True)]:
        monitor.extend(np.arange(count, count + size, dtype=float))
        count += size
        while catch_up and monitor.backlog:
            start = monitor.progress.start
            assert monitor.next_window().tolist() == list(range(start, start + window))
            monitor.observe(reading(start, window))
            starts.append(start)
    assert starts == list(range(0, count - window + 1, hop))

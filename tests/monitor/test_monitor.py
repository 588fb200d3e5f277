import numpy as np
import pandas as pd
import pytest

from benchmarks.signals import ar, henon
from phasewatch import scan
from phasewatch.monitor.monitor import Monitor, Past
from phasewatch.monitor.options import Setup
from phasewatch.monitor.windows import judge_window
from phasewatch.signals.table import Table

N = 6000
VALUES = np.column_stack([np.append(ar(3000), henon(3000)), ar(N)[::-1], np.sin(np.arange(N))])
VALUES[4200:4600, 1] = np.nan
TIMES = 1.8e9 + 60 * (np.arange(N) + 2000 * (np.arange(N) >= 1500))
SETUP = Setup(channels=["a", "b"], inputs=["u"], monitor={"window": 500})


def feed(monitor, start, stop, size):
    """The rows, the alarms and the readings that a stretch brings."""
    rows, alarms, readings = [], {}, []
    for first in range(start, stop, size):
        part = slice(first, min(stop, first + size))
        rows.append(monitor.take(VALUES[part], TIMES[part]))
        news = monitor.alarms()
        while window := monitor.windows.cut():
            judgement = monitor.windows.observe(window, judge_window(window))
            readings.append(judgement.verdict)
            news += judgement.alarms
        alarms |= {alarm.key: alarm for alarm in news}
    return np.concatenate(rows), alarms, readings


@pytest.fixture(scope="module")
def whole():
    return feed(Monitor(SETUP), 0, N, N)


@pytest.fixture(scope="module")
def scanned():
    return scan(VALUES, channels=["a", "b"], inputs=["u"], times=TIMES, window=500)


def test_a_restored_monitor_carries_on_exactly(whole):
    monitor = Monitor(SETUP)
    rows, alarms, readings = feed(monitor, 0, 2700, 333)
    snapshot = monitor.snapshot()
    _, more_alarms, more_readings = feed(monitor, 2700, 4400, 7)
    past = Past(2000, VALUES[2000:4400], whole[0][2000:4400], TIMES[2000:4400])
    restored = Monitor.restore(SETUP, snapshot, monitor.windows.progress, past)
    assert restored.open == monitor.open != []
    last_rows, last_alarms, last_readings = feed(restored, 4400, N, 1000)
    np.testing.assert_array_equal(rows, whole[0][:2700])
    np.testing.assert_array_equal(last_rows, whole[0][4400:])
    assert alarms | more_alarms | last_alarms == whole[1]
    assert readings + more_readings + last_readings == whole[2]


def test_a_scan_finds_what_a_stream_does_and_dates_it_across_a_gap(whole, scanned):
    dated = (alarm.dated(TIMES.item).at(N, TIMES[-1]) for alarm in whole[1].values())
    assert {alarm.key: alarm for alarm in scanned.alarms} == {alarm.key: alarm for alarm in dated}
    assert {"became_nonlinear", "missing"} <= {alarm.kind for alarm in scanned.alarms}
    for alarm in scanned.alarms:
        assert alarm.onset_time.timestamp() == TIMES[alarm.onset] - alarm.gap
        assert alarm.time.timestamp() == TIMES[alarm.index - 1]


def test_a_frame_or_its_blocks_give_the_same_scan(scanned):
    frame = pd.DataFrame(VALUES, pd.to_datetime(TIMES, unit="s"), ["a", "b", "u"])
    assert scan(frame[["u", "a", "b"]], inputs=["u"], window="500m") == scanned
    parts = zip(np.array_split(VALUES, 7), np.array_split(TIMES, 7), strict=True)
    blocks = (Table(values, ("a", "b", "u"), times, dated=True) for values, times in parts)
    assert scan(blocks, inputs=["u"], window=500) == scanned


def test_a_clock_that_is_set_back_gives_no_alarm_a_negative_length():
    monitor, times = Monitor(SETUP), 60.0 * np.arange(N) - 1e6 * (np.arange(N) >= 4400)
    monitor.take(VALUES, times)
    lengths = [alarm.duration for alarm in monitor.alarms() if alarm.onset == 4200]
    assert min(lengths) > 0 and lengths[-1] == 400 * 60


def test_a_new_model_learns_from_the_past_and_the_windows_go_on(whole):
    monitor = Monitor(SETUP)
    feed(monitor, 0, 2200, 2200)
    linear = Setup(**{**dict(SETUP), "model": {"kind": "linear"}})
    changed = monitor.changed(linear, Past(0, VALUES[:2200], whole[0][:2200], TIMES[:2200]))
    rows, _, readings = feed(changed, 2200, 3000, 800)
    np.testing.assert_array_equal(rows, feed(Monitor(linear), 0, 3000, 3000)[0][2200:])
    assert readings == whole[2][8:12]


def test_an_added_channel_is_missing_until_then_and_is_watched_after():
    monitor = Monitor(Setup(channels=["a"], monitor={"window": 500}))
    monitor.take(VALUES[:100, :1].copy())
    monitor.add_channels(("b",))
    assert monitor.take(VALUES[100:500, :2].copy()).shape == (400, 2, 4)
    _, added = iter(monitor.windows.cut, None)
    np.testing.assert_array_equal(added.values, np.append([np.nan] * 100, VALUES[100:500, 1]))

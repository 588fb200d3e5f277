import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from benchmarks.drift import scan
from benchmarks.signals import ar, henon
from phasewatch import analyze
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.monitor.scan import dask_executor
from phasewatch.pool import usable_cpus

VALUES = np.concatenate([ar(5000), np.full(1200, np.nan), henon(4400)])


@pytest.fixture(scope="module")
def expected():
    with ThreadPoolExecutor(1) as one:
        found = scan(VALUES, executor=one)
    assert [event.kind for event in found.events] == ["became_nonlinear"]
    return found


@pytest.mark.parametrize(("window", "hop"), [(1000, None), (2000, 1700), (300, 4000)])
def test_each_window_and_the_end_get_the_figures_of_analyze(window, hop):
    starts = range(0, VALUES.size - window + 1, hop or window)
    if (hop or window) <= window:
        starts = [*starts, VALUES.size - window]
    readings = [
        WindowVerdict.of(analyze(VALUES[start : start + window]), start) for start in starts
    ]
    assert scan(VALUES, window=window, hop=hop).windows == readings


def test_many_scans_at_once_share_the_pool_and_agree(expected):
    with ThreadPoolExecutor(6) as callers:
        assert list(callers.map(scan, [VALUES] * 6)) == [expected] * 6


def test_a_dask_cluster_gives_the_same_result(expected):
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    )
    with cluster:
        assert scan(VALUES, scheduler=cluster.scheduler_address) == expected
        with dask_executor(cluster.scheduler_address) as shared, ThreadPoolExecutor(2) as callers:
            both = callers.map(lambda values: scan(values, executor=shared), [VALUES] * 2)
            assert list(both) == [expected] * 2


def test_progress_counts_every_sample(expected):
    counts = []
    scan(VALUES, progress=counts.append)
    assert len(counts) > 1 and sum(counts) == expected.samples


def test_a_cancelled_scan_stops_early():
    cancel, counts = threading.Event(), []
    with pytest.raises(CancelledError):
        scan(VALUES, hop=1, cancel=cancel, progress=lambda n: (counts.append(n), cancel.set()))
    assert len(counts) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [({"window": 20_000}, "do not fill one window"), ({"hop": 0}, "hop"), ({"widow": 5}, "widow")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        scan(VALUES, **options)


def test_a_containers_quota_limits_the_pool(tmp_path):
    quota = tmp_path / "cpu.max"
    everything = usable_cpus(quota)
    quota.write_text("max 100000\n")
    assert usable_cpus(quota) == everything
    quota.write_text("50000 100000\n")
    assert usable_cpus(quota) == 1


UNGUARDED = """
import multiprocessing, operator, os, time
from phasewatch import pool

def where(long):
    return pool.spread(operator.call, os.getpid, long).result()

def helper():
    while (pid := where(long=True)) == os.getpid():
        time.sleep(0.02)
    return pid

print("once", flush=True)
first = helper()
pool.IDLE_SECONDS = 0
assert where(long=False) == os.getpid(), "a short run started processes"
pool.IDLE_SECONDS = 30
second = helper()
assert second != first
os.kill(second, 9)
assert where(long=True) == os.getpid()
multiprocessing.set_start_method("spawn")
"""


def test_helpers_serve_a_script_with_no_main_guard_and_are_not_missed_once_gone(tmp_path):
    if usable_cpus() < 2:
        pytest.skip("needs two CPUs")
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    assert subprocess.check_output([sys.executable, script], text=True, timeout=120) == "once\n"


def test_a_recording_in_parts_runs_on_one_clock():
    rows = np.column_stack([ar(601), henon(601)])
    whole = scan(rows, rate=10, window="30s", alarms=True)
    assert scan(iter(np.split(rows, [200, 600])), rate=10, window="30s", alarms=True) == whole
    frame = pd.DataFrame(rows[:10], pd.date_range("2026-01-01", periods=10))
    for parts, cause in ([frame, frame], "is before"), ([], "empty"):
        with pytest.raises(ValueError, match=cause):
            scan(iter(parts))


def test_channels_are_chosen_as_a_frame_names_them():
    frame = pd.DataFrame({"flow": ar(200), "level": henon(200), "pump": 1.0, "note": "x"})
    found = scan(frame, channels=frame.columns[:2], inputs="pump")
    assert found.channels == ["flow", "level"]
    for given in frame, henon(200):
        assert found.plot(given, channel="level").axes[0].lines[0].get_ydata()[0] == henon(1)[0]
    with pytest.raises(ValueError, match=r"not shape \(2, 300\)"):
        scan(np.zeros((2, 300)))


def test_a_scan_of_channels_gives_tables_and_says_how_it_met_a_gap():
    times = np.arange(3000.0) + 5 * (np.arange(3000) > 1500)
    rows = np.column_stack([ar(3000), np.append(ar(2000), henon(1000))])
    found = scan(rows, channels=["a", "b"], times=times)
    assert found.to_frame("pandas").groupby("channel").size().tolist() == [3, 3]
    assert found.to_frame("polars", of="events")["channel"].to_list() == ["b"]
    assert "5 missing samples" in found.notes[0] and "b: Became nonlinear" in str(found)
    assert found.plot(rows).axes[0].get_title("left") == "b"

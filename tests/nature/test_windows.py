"""How a signal is cut: by its own pace, causally, and to its very end."""

import numpy as np
import pytest
from scipy.signal import resample_poly

from benchmarks.drift import scan
from benchmarks.signals import ar, henon, lorenz
from phasewatch import analyze
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.monitor.options import MAX_OVERLAP, MonitorOptions, Setup
from phasewatch.monitor.progress import Progress
from phasewatch.monitor.windows import Windows
from tests.nature.shapes import heartbeats


def ecg(rate, seconds=14):
    return resample_poly(heartbeats(360 * seconds), rate, 360)


def places(values, frame, **options):
    """The windows of a stream whose cutter is rebuilt from its stored progress at every frame."""
    found, stored = [], Progress().model_dump_json()
    for stop in range(frame, len(values) + frame, frame):
        progress = Progress.model_validate_json(stored)
        first = min([series.start for series in progress.channels.values()], default=0)
        windows = Windows(MonitorOptions(**options), Setup(), progress, first)
        windows.extend(values[first:stop, None].copy(), None)
        while windows.backlog:
            (window,) = windows.cut_round()
            end = window.start + len(window.values)
            windows.observe(
                window, WindowVerdict(verdict="inconclusive", start=window.start, index=end)
            )
            found.append((window.start, end, window.options.decimation or 1))
        stored = progress.model_dump_json()
    return found


@pytest.mark.parametrize("rate", [125, 500, 1000, 2000])
def test_an_ecg_is_steadily_nonlinear_at_any_rate(rate):
    values = ecg(rate)
    found = scan(values)
    assert {window.verdict for window in found.windows} == {"nonlinear"} and found.events == []
    last = found.windows[-1]
    again = analyze(values[last.start : last.index], decimation=last.decimation)
    assert WindowVerdict.of(again, last.start) == last


@pytest.mark.parametrize("values", [ar(6000), ar(6000, (1.0,)), lorenz(6000), np.zeros(6000)])
def test_other_signals_keep_the_default_window(values):
    assert places(values, 6000) == [(k, k + 1000, 1) for k in range(0, 6000, 1000)]


@pytest.mark.parametrize("options", [{}, {"hop": 700}])
def test_the_choice_is_causal_and_survives_a_restart(options):
    values = np.concatenate([np.zeros(2000), ecg(1000), ar(4000)])
    whole = places(values, len(values), **options)
    assert whole[0] == (0, 1000, 1) and whole[-1][2] > 1
    assert places(values, 370, **options) == whole
    assert places(values[:9000], 9000, **options) == [w for w in whole if w[1] <= 9000]


def test_a_known_rate_gives_a_smooth_signal_a_few_seconds():
    first, *_ = scan(ecg(2000, 6), rate=2000).windows
    assert (first.index, first.decimation) == (8000, 8)


def test_a_short_hop_cannot_make_the_work_boundless():
    found = places(ar(4000), 4000, window=3200, hop=1)
    assert [start for start, _, _ in found] == list(range(0, 801, 3200 // MAX_OVERLAP))


@pytest.mark.parametrize("tail", [400, 990])
def test_a_change_at_the_very_end_is_found(tail):
    found = scan(np.concatenate([ar(4000) / 4, henon(tail)]))
    assert found.windows[-1].index == found.samples
    assert [event.kind for event in found.events] == ["became_nonlinear"]


def test_a_recording_shorter_than_the_default_window_is_one_window():
    (window,) = scan(henon(300)).windows
    assert (window.index, window.verdict) == (300, "nonlinear")
    assert "Too short" in str(scan(henon(100)))

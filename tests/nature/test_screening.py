"""Steady windows are tested rarely, and the same ones however the rows come."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.drift import scan
from benchmarks.signals import ar, henon
from phasewatch import analyze
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.monitor.options import MonitorOptions, Setup
from phasewatch.monitor.progress import Progress
from phasewatch.monitor.windows import Windows, judge_window
from phasewatch.nature.analysis import figures_of
from phasewatch.nature.screening import LONGEST_REST, Screen

VALUES = np.concatenate([ar(14_500) / 4, np.zeros(1500), henon(8000), ar(6000, seed=1) / 4])


def test_a_steady_signal_is_tested_ever_more_rarely_but_never_left_alone():
    screen, tested = Screen(), []
    for window in range(1, 130):
        screen = screen.after((0.1, 0.1, 0.2, 0.0))
        tested += [window] * (not screen.rested)
    assert tested == [1, 3, 9, 27, *range(27 + LONGEST_REST, 130, LONGEST_REST)]


def test_a_window_has_the_figures_of_analyze_or_names_the_one_whose_it_has():
    found = scan(VALUES)
    assert [event.kind for event in found.events] == ["became_nonlinear", "became_linear"]
    assert [event.onset for event in found.events] == [15_500, 24_000]
    tested = {window.index: window for window in found.windows if window.tested is None}
    assert len(tested) < len(found.windows) / 2
    for window in found.windows:
        if window.tested is None:
            own = analyze(VALUES[window.start : window.index])
            assert window == WindowVerdict.of(own, window.start)
        else:
            place = {"start": window.start, "index": window.index, "tested": window.tested}
            assert window == tested[window.tested].model_copy(update=place)


@pytest.mark.parametrize("options", [{"window": 1000}, {"hop": 1000}])
def test_windows_that_the_caller_chose_are_all_tested(options):
    assert {window.tested for window in scan(VALUES[:5000], **options).windows} == {None}


def test_a_stream_that_is_restored_at_every_frame_tests_what_a_scan_does():
    found, stored = [], Progress().model_dump_json()
    for stop in range(750, len(VALUES) + 1, 750):
        progress = Progress.model_validate_json(stored)
        first = min([series.start for series in progress.channels.values()], default=0)
        windows = Windows(MonitorOptions(), Setup(), progress, first)
        windows.extend(VALUES[first:stop, None].copy(), None)
        while window := windows.cut():
            found.append(windows.observe(window, judge_window(window)).verdict)
        stored = progress.model_dump_json()
    assert found == scan(VALUES).windows


def test_a_verdict_that_may_be_chance_is_not_carried(monkeypatch):
    def first_is_false(values, options):
        return figures_of(henon(1000) if values[0] == noise[0] else values, options)

    noise = ar(8000)
    monkeypatch.setattr("phasewatch.monitor.windows.figures_of", first_is_false)
    with ThreadPoolExecutor(1) as here:
        found = scan(noise, executor=here)
    assert [window.verdict for window in found.windows] == ["nonlinear"] + ["linear"] * 7
    untested = sum(window.tested is not None for window in found.windows)
    assert untested and f"carry an earlier one's verdict: {untested}." in str(found)


@pytest.mark.parametrize("precision", [np.float64, np.float32])
@pytest.mark.parametrize(("swing", "decimals"), [(1, 3), (0.03, 4), (1, 5)])
def test_a_historians_few_straight_lines_get_no_verdict(swing, decimals, precision):
    rng = np.random.default_rng(0)
    corners = np.cumsum(rng.integers(30, 200, 100))
    values = np.interp(np.arange(4000), corners, 100 + swing * rng.standard_normal(100))
    values = values.round(decimals).astype(precision)
    assert {window.verdict for window in scan(values).windows} == {"inconclusive"}
    assert "a few straight lines" in analyze(values).summary

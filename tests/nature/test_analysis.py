import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.signals import ar, henon, lorenz, with_noise
from phasewatch import analyze, dvv_curve
from phasewatch.nature.options import MAX_WINDOW, MIN_WINDOW


@pytest.mark.parametrize("options", [{}, {"method": "textbook"}])
@pytest.mark.parametrize("surrogates", [19, 99, 199])
def test_p_is_a_rank_and_never_zero(surrogates, options):
    nature = analyze(henon(500), surrogates=surrogates, **options)
    assert (nature.verdict, nature.p_value) == ("nonlinear", 1 / (surrogates + 1))


def test_the_degrees_order_signals_as_their_names_say():
    clean, noisy = analyze(henon(1000)), analyze(with_noise(henon(1000), 5))
    linear, white = analyze(ar(1000)), analyze(ar(1000, ()))
    assert clean.nonlinearity > noisy.nonlinearity + 0.2 > linear.nonlinearity + 0.4
    assert clean.determinism > 0.9 > linear.determinism > 0.5 > 0.1 > white.determinism


def test_the_scatter_diagram_leaves_the_bisector_only_for_a_nonlinear_signal():
    linear, chaotic = (analyze(source(1000)).curve for source in (ar, henon))
    assert np.nanmedian(np.abs(linear.variance - linear.surrogate_mean)) < 0.02
    assert np.nanmax((chaotic.surrogate_mean - chaotic.variance) / chaotic.surrogate_std) > 10


def test_an_oversampled_signal_is_shown_in_a_wider_embedding():
    nature = analyze(lorenz(2000))
    assert nature.embedding.delay > 3
    assert f"{nature.embedding.delay} apart" in nature.summary


def test_the_textbook_method_gives_the_papers_test_of_the_raw_window():
    values = np.exp(henon(600))
    nature = analyze(values, method="textbook", dimension=3, delay=2, span=3)
    expected = dvv_curve(values, dimension=3, delay=2, span=3, references=200)
    np.testing.assert_array_equal(nature.curve.variance, expected.variance)
    assert (nature.embedding.dimension, nature.embedding.delay) == (3, 2)
    assert "Textbook" in nature.notes[0]


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1e-3), (0, 1e-12), (0, 1e307), (0, 1e-310)])
@pytest.mark.parametrize("source", [ar, henon])
def test_units_do_not_matter(source, offset, unit):
    plain, moved = analyze(source(1000)), analyze(offset + unit * source(1000))
    assert moved.verdict == plain.verdict
    assert moved.nonlinearity == pytest.approx(plain.nonlinearity, abs=0.03)


def test_the_seed_decides_the_answer_whatever_else_is_running():
    values = ar(1000).round(1)
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: analyze(values, seed=3), range(12)))
    assert all(answer == analyze(values, seed=3) for answer in answers)
    assert answers[0] != analyze(values, seed=4)


@pytest.mark.parametrize("options", [{}, {"method": "textbook"}])
@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([], "too short"),
        (ar(MIN_WINDOW - 1), "too short"),
        (np.full(500, 0.1), "constant"),
        (np.full(500, np.nan), "500 of 500 samples are missing"),
        (np.where(np.argsort(ar(500)) % 3, np.nan, ar(500)), "333 of 500 samples are missing"),
    ],
)
def test_a_window_that_cannot_be_judged_names_the_cause(values, cause, options):
    nature = analyze(values, **options)
    assert (nature.verdict, nature.p_value, nature.curve) == ("inconclusive", None, None)
    assert cause in nature.summary and cause in nature.notes[0]


@pytest.mark.parametrize("size", [*range(MIN_WINDOW, MIN_WINDOW + 40, 3), 1000])
def test_plain_shapes_and_short_windows_get_a_verdict(size):
    assert analyze(henon(size)).verdict == "nonlinear"
    for values in (np.arange(size), np.arange(size) % 2, ar(size) > 0):
        assert analyze(values).verdict != "inconclusive"


@pytest.mark.parametrize("period", [10, 25, 50, 62.83, 200])
def test_a_clean_sine_is_linear(period):
    assert analyze(np.sin(2 * np.pi * np.arange(1000) / period)).verdict == "linear"


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (MAX_WINDOW + 1, {}, "at most 100,000"),
        (MAX_WINDOW, {"method": "textbook", "references": MAX_WINDOW}, "references"),
        (500, {"surrogates": 18}, "surrogates"),
        (500, {"surrogate": 99}, "surrogate"),
    ],
)
def test_requests_past_a_limit_are_refused(size, options, message):
    with pytest.raises(ValueError, match=message):
        analyze(np.arange(size), **options)


def test_the_longest_window_is_analysed():
    assert analyze(henon(MAX_WINDOW), surrogates=19).verdict == "nonlinear"


@pytest.mark.parametrize("options", [{}, {"method": "textbook"}])
def test_an_analysis_can_be_cancelled(options):
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(CancelledError):
        analyze(ar(1000), cancel=cancel, **options)


def test_nothing_compiles_after_warm_up_and_results_need_no_numba():
    script = """
import sys
import phasewatch.monitor.timeline
assert "numba" not in sys.modules
from numba.core.dispatcher import Dispatcher
from benchmarks.artefacts import ARTEFACTS
from benchmarks.families import LINEAR, generator_for
from phasewatch import analyze, dvv_curve, scan
from phasewatch.nature.analysis import warm_up
warm_up()
Dispatcher.compile = None
for name, family in (LINEAR | ARTEFACTS).items():
    values = family(600, generator_for(name))
    values[100] = float("nan")
    analyze(values), analyze(values, method="textbook", delay=2), dvv_curve(values, 1)
    scan(values, window=300, alarms=False)
"""
    subprocess.run([sys.executable, "-c", script], check=True)

"""No option changes the test by surprise, and a result says how it was reached."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.drift import scan
from benchmarks.signals import ar, henon, with_noise
from phasewatch import analyze
from phasewatch.alarms.drift import DriftDetector, WindowVerdict, compare
from phasewatch.nature import analysis

WALK = ar(1000, (1.0,), seed=3)


def test_dimension_and_delay_fix_the_view_of_the_calibrated_test():
    walks = [analyze(ar(500, (1.0,), seed), dimension=2) for seed in range(12)]
    assert sum(nature.verdict == "nonlinear" for nature in walks) <= 1
    nature = analyze(henon(1000), dimension=4, delay=2)
    assert (nature.embedding.dimension, nature.embedding.delay) == (4, 2)
    assert (nature.verdict, nature.statistic) == ("nonlinear", "calibrated 3, dimension=4, delay=2")
    assert "this dimension and delay" in analyze(WALK, dimension=32, delay=100).summary


def test_the_curves_options_leave_the_verdict_alone():
    plain, shaped = analyze(WALK), analyze(WALK, span=3, points=9, references=30)
    assert WindowVerdict.of(plain, 0) == WindowVerdict.of(shaped, 0)
    assert shaped.curve.distance.tolist() == np.linspace(-3, 3, 9).tolist()


@pytest.mark.parametrize("options", [{"dimension": 1}, {"method": "textbook"}, {"decimation": 2}])
def test_a_scan_reads_its_windows_as_analyze_does(options):
    (reading,) = scan(henon(500), window=500, **options).windows
    assert reading == WindowVerdict.of(analyze(henon(500), **options), 0)


@pytest.mark.parametrize("options", [{"dimension": 3}, {"method": "textbook"}, {"skip": "trend"}])
def test_figures_of_other_options_are_not_compared(options):
    linear, chaotic = analyze(ar(500)), analyze(henon(500), **options)
    drift = compare(linear, chaotic)
    assert not drift.changed and "other options" in drift.summary
    assert compare(analyze(ar(500), seed=1, **options), chaotic).kind == "became_nonlinear"


def test_a_new_version_of_the_statistic_raises_no_event(monkeypatch):
    detector = DriftDetector()
    detector.observe(WindowVerdict.of(analyze(ar(1000)), 0))
    monkeypatch.setitem(analysis.STATISTIC_VERSIONS, "calibrated", 99)
    assert not detector.observe(WindowVerdict.of(analyze(henon(1000)), 1000)).changed
    assert detector.observe(WindowVerdict.of(analyze(ar(1000)), 2000)).kind == "became_linear"


def test_a_detector_of_the_first_release_carries_on_without_an_event():
    marks = [[k * 1000, k * 1000 + 1000, False, 0.0, 0.03, 0.03, 0.0] for k in range(4)]
    detector = DriftDetector.model_validate({"marks": marks, "settling_until": None, "rose": False})
    assert not detector.observe(WindowVerdict.of(analyze(henon(1000)), 4000)).changed


def test_the_interval_holds_the_usual_degree_and_narrows_with_length():
    natures = [analyze(with_noise(henon(1000, k), 5, k), surrogates=39) for k in range(20)]
    usual = np.mean([nature.nonlinearity for nature in natures])
    assert sum(n.nonlinearity_lower < usual < n.nonlinearity_upper for n in natures) >= 16
    long = analyze(with_noise(henon(8000), 5), surrogates=39)
    widths = [n.nonlinearity_upper - n.nonlinearity_lower for n in (long, *natures)]
    assert widths[0] < min(widths[1:]) and max(widths) < 0.15


def test_a_result_holds_what_repeats_and_reports_it():
    nature = analyze(np.exp(ar(1000) / 3), seed=7, surrogates=39, rate=250)
    assert analyze(np.exp(ar(1000) / 3), rate=250, **dict(nature.options)) == nature
    assert np.corrcoef(nature.conditioned[0], ar(1000))[0, 1] > 0.99
    for fact in (nature.version, "seed 7", "39 surrogates", "250 Hz", "static distortion"):
        assert fact in nature.methods
    assert nature.to_frame("pandas").loc[0, ["verdict", "seed"]].tolist() == ["linear", 7]


def test_steps_can_be_pinned_or_turned_off():
    bent = np.exp(ar(1000) / 3) + np.arange(1000) / 1000
    assert analyze(ar(1000), conditioning="trend, distortion").steps == ["distortion", "trend"]
    assert "distortion" in analyze(bent).steps
    assert "distortion" not in analyze(bent, skip=["distortion"]).steps
    raw = analyze(bent, conditioning="none")
    assert raw.steps == [] and np.corrcoef(raw.conditioned[0], bent)[0, 1] > 0.999999
    with pytest.raises(ValueError, match="skip"):
        analyze(bent, skip="smoothing")


def test_a_frame_is_put_on_a_grid_and_notes_count_from_the_start():
    values = ar(1000)
    values[300] = 99
    series = pd.Series(values, pd.date_range("2026-01-01", periods=1000, freq="min"))
    nature = analyze(series.drop(series.index[500:505]), start=7000)
    assert (nature.verdict, nature.samples) == ("linear", 995)
    assert "5 missing samples" in nature.notes[-1] and "at sample 7300" in " ".join(nature.notes)

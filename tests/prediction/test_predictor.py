"""The predictor's options, results, forecasts and reports."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.signals import ar, henon, mackey_glass
from phasewatch import Predictor
from tests.prediction.kinds import every_kind, every_variant, gain


@pytest.mark.parametrize(
    ("kind", "options", "named"),
    [
        ("kalman", {}, "auto, linear, prnn, grbf"),
        ("auto", {"lags": 4}, "lags"),
        ("auto", {"coverage": np.nan}, "coverage"),
        ("linear", {"lags": 10**6}, "lags"),
        ("grbf", {"terms": 0}, "terms"),
        ("prnn", {"learning_rate": 0.1}, "paper"),
    ],
)
def test_bad_options_are_refused_by_name(kind, options, named):
    with pytest.raises(ValueError, match=named):
        Predictor(kind, **options)


@every_variant
def test_options_survive_a_dump(options):
    chosen = Predictor(**options).options
    assert Predictor(**chosen.model_dump()).options == chosen


def test_the_papers_form_defaults_to_the_papers_sizes():
    options = Predictor("prnn", form="paper", modules=3).options
    assert (options.modules, options.neurons, options.taps, options.fir_taps) == (3, 5, 5, 8)
    assert options.forgetting == 0.99


@every_kind
def test_the_first_predictions_repeat_the_sample(kind):
    assert_array_equal(Predictor(kind).run([None, 3, None, 4.5]).next, [0, 3, 3, 4.5])


def test_results_are_views_of_the_rows_and_print_and_plot():
    result = Predictor("linear").run(ar(200))
    assert result.rows.shape == (200, 4)
    assert result.rows.flags.c_contiguous
    columns = [result.next, result.lower, result.upper, result.score]
    assert_array_equal(np.column_stack(columns), result.rows)
    assert f"200 samples; last row: next={result.next[-1]:.6g}" in repr(result)
    assert repr(Predictor().run([])) == "Predictions(0 samples)"
    drawn = result.plot().axes[0].lines[1]
    assert_array_equal(drawn.get_xydata(), np.column_stack([np.arange(1, 201), result.next]))


def test_a_long_run_is_plotted_in_outline_with_its_spikes_and_a_close_up():
    values = ar(48_000)
    values[12_345], values[20_000:21_000] = 99, np.nan
    result = Predictor("linear").run(values)
    whole, end, surprise, _ = result.plot().axes
    corners = np.concatenate([path.vertices for path in whole.collections[1].get_paths()])
    assert len(corners) < 2000
    assert corners[:, 1].max() == 99
    assert np.nanmax(surprise.lines[0].get_ydata()) == result.score[12_345]
    assert_array_equal(end.lines[1].get_ydata(), result.next[-150:])


@every_kind
def test_a_forecast_continues_a_sine(kind):
    sine = 7 + np.sin(np.arange(3300) / 10)
    predictor = Predictor(kind)
    predictor.run(sine[:3000])
    assert_allclose(predictor.forecast(300), sine[3000:], atol=0.01)


def test_a_filter_that_has_long_been_exact_still_forecasts():
    sine = 7 + np.sin(np.arange(60_300) / 10)
    predictor = Predictor("linear")
    predictor.run(sine[:60_000])
    assert_allclose(predictor.forecast(300), sine[60_000:], atol=0.01)


def test_a_forecast_follows_chaos_for_a_while():
    signal = mackey_glass(4030)
    predictor = Predictor()
    predictor.run(signal[:4000])
    assert_allclose(predictor.forecast(30), signal[4000:], atol=0.02)


@pytest.mark.parametrize("steps", [0, -1, 20_001])
def test_a_forecast_out_of_range_is_refused(steps):
    with pytest.raises(ValueError, match="20,000"):
        Predictor().forecast(steps)


@pytest.mark.parametrize("values", [[], [1.0], [2.5] * 100])
def test_gains_are_undefined_until_the_signal_varies(values):
    predictor = Predictor()
    predictor.run(values)
    report = predictor.report()
    assert report.gain is report.baseline_gain is report.members[0].gain is None
    assert sum(member.weight for member in report.members) == pytest.approx(1)


def test_the_report_gives_the_recent_gains():
    signal = 100 + ar(6000)
    predictor = Predictor()
    predictor.run(signal)
    report = predictor.report()
    baseline = 10 * np.log10(signal[4000:].var() / np.mean(np.diff(signal)[4000:] ** 2))
    assert report.gain == pytest.approx(gain("auto", signal, 4000), abs=0.1)
    assert report.baseline_gain == pytest.approx(baseline, abs=0.1)
    assert report.restarts == 0


def test_the_weight_goes_to_the_member_that_earns_it():
    predictor = Predictor()
    predictor.run(henon(4000))
    members = {member.name: member for member in predictor.report().members}
    assert members["grbf"].weight > 0.9
    assert members["grbf"].gain > members["prnn"].gain > members["linear"].gain
    assert sum(member.weight for member in members.values()) == pytest.approx(1)


@pytest.mark.parametrize("size", [200, 2000])
def test_nothing_is_drawn_across_a_jump_in_time(size):
    times = 1.7e9 + np.arange(size) + 5000.0 * (np.arange(size) >= size - 50)
    middle = (times[-51] + 2500) / 86_400
    for panel in Predictor("linear").run(ar(size), times).plot().axes:
        for band in panel.collections:
            for path in band.get_paths():
                assert not path.vertices[:, 0].min() < middle < path.vertices[:, 0].max()
        assert all(np.isnan(line.get_ydata()[40:]).any() for line in panel.lines)

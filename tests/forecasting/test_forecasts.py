"""What a forecast holds, and how its intervals cover."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.signals import ar, henon, mackey_glass, weekly, with_noise
from phasewatch import Predictor
from phasewatch.forecasting import archive, forecaster


def taught(values, kind="linear", **options):
    predictor = Predictor(kind, **options)
    predictor.run(values)
    return predictor


@pytest.mark.parametrize("length", [200, 3000])
@pytest.mark.parametrize("noise", [0, 3])
def test_a_ramp_keeps_rising(length, noise):
    ramp = np.arange(length + 1000.0)
    ahead = taught((ramp + noise * ar(len(ramp), ()))[:length]).forecast(1000)
    assert_allclose(ahead, ramp[length:], atol=0.1 + 8 * noise)


def test_a_cycle_that_was_just_found_does_not_leap_on_smooth_chaos():
    values = mackey_glass(2500, seed=27)
    errors = Predictor().run(values).next[1000:-1] - values[1001:]
    assert np.abs(errors).max() < 0.1 * values.std()


def test_noise_free_chaos_is_followed_as_far_as_the_models_reach():
    values = mackey_glass(5048)
    predictor = taught(values[:5000], "auto")
    own = predictor._ensemble.rollout(48)[:, 0] - values[5000:]
    assert np.std(predictor.forecast(48) - values[5000:]) < 1.2 * np.std(own) < 0.1 * np.std(values)


def test_a_new_level_is_neither_continued_nor_undone():
    values = ar(3000) + 1e4 * (np.arange(3000) >= 2700)
    ahead = taught(values).forecast(300, interval=True)
    assert_allclose([ahead.lower, ahead.values, ahead.upper], 1e4, atol=10)


@pytest.mark.parametrize(
    "values", [ar(30_000), ar(30_000, (1.0,)), weekly(30_000, 24)], ids=["ar", "walk", "weekly"]
)
def test_intervals_hold_95_percent_near_and_far(values):
    predictor, held = Predictor("linear", lags=8), []
    for start in range(3000, len(values) - 48, 211):
        predictor.run(values[predictor.count : start])
        ahead, truth = predictor.forecast(48, interval=True), values[start:][:48]
        held.append((ahead.lower <= truth) & (truth <= ahead.upper))
    for horizons in (slice(1, 12), slice(12, 48)):
        assert 0.92 < np.mean(held, axis=0)[horizons].mean() < 0.98


@pytest.mark.parametrize("values", [henon(14_000), with_noise(henon(14_000), 20), ar(14_000)])
def test_intervals_hold_during_gaps(values):
    gappy = np.where(
        (np.arange(len(values)) % 50 >= 30) & (np.arange(len(values)) > 3000), np.nan, values
    )
    result = Predictor("grbf", terms=32).run(gappy)
    held = ((result.lower[:-1] <= values[1:]) & (values[1:] <= result.upper[:-1]))[3000:-49]
    by_step = held.reshape(-1, 50).mean(axis=0)[30:]
    assert 0.93 < by_step.mean() < 0.975
    assert by_step.min() > 0.89


def test_a_long_gap_follows_the_cycle():
    values = weekly(3000, 24)
    result = taught(values[:2500]).run(np.full(499, np.nan))
    assert np.std(result.next - values[2501:]) < 0.5 * np.std(values)


def test_intervals_are_lopsided_and_stay_above_zero_until_the_signal_does_not():
    values = np.random.default_rng(0).exponential(size=3000)
    predictor = Predictor("linear")
    assert np.nanmin(predictor.run(np.append(values, [np.nan] * 30)).lower) == 0
    ahead = predictor.forecast(48, interval=True)
    assert ahead.lower.min() >= 0
    assert np.median((ahead.upper - ahead.values) / (ahead.values - ahead.lower)) > 2
    assert predictor.run([-0.01, 0.1]).lower[-1] < 0


def test_a_forecast_starts_with_the_standing_row_and_is_the_same_with_no_interval():
    predictor = Predictor("linear")
    row = predictor.run(ar(1000)).rows[-1]
    ahead = predictor.forecast(60, interval=True)
    assert [ahead.values[0], ahead.lower[0], ahead.upper[0]] == row[:3].tolist()
    assert_array_equal(ahead.values, copy.deepcopy(predictor).forecast(60))
    assert (len(ahead), ahead.times) == (60, None)
    assert ahead.to_frame("polars").columns == ["step", "value", "lower", "upper"]


@pytest.mark.parametrize("length", [1, 7, 9, 20, 31, 45, 70])
def test_a_young_predictor_forecasts_with_bounds_only_after_the_warm_up(length):
    ahead = taught(5 + ar(length, ()) / 10).forecast(100, interval=True)
    assert_allclose(ahead.values, 5, atol=1.5)
    assert np.isfinite(ahead.lower).tolist() == [length > 31] * 100


def test_there_is_no_forecast_before_the_first_sample():
    with pytest.raises(ValueError, match="first sample"):
        taught([np.nan]).forecast(3)


def test_rows_without_times_move_the_clock_on():
    predictor = Predictor("linear")
    predictor.run(ar(100), times=10.0 * np.arange(100))
    predictor.update(0.5)
    predictor.run([0.1, 0.2])
    assert predictor.forecast(2, interval=True).times.tolist() == [1030, 1040]


def test_channels_are_forecast_on_their_clock():
    predictor, times = Predictor("linear", channels=["load", "$x^$"]), 60.0 * np.arange(700)
    predictor.run(np.column_stack([weekly(700, 24), ar(700)]), times)
    ahead = predictor.forecast("1h", interval=True)
    assert ahead.values.shape == ahead.lower.shape == ahead.upper.shape == (60, 2)
    assert_allclose(ahead.times, times[-1] + 60 * np.arange(1, 61))
    frame = ahead.to_frame("polars")
    assert frame.columns == ["step", "time", "channel", "value", "lower", "upper"]
    assert_array_equal(frame.filter(channel="load")["value"], ahead.values[:, 0])
    figure = ahead.plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert [panel.get_ylabel() for panel in figure.axes] == ["load", "$x^$"]
    assert_array_equal(figure.axes[1].lines[1].get_ydata(), ahead.values[:, 1])


def test_the_first_gap_is_bridged_from_its_own_start():
    values = henon(2006)
    result = taught(values[:2000]).run(np.full(5, np.nan))
    assert_allclose([result.lower, result.next, result.upper], [values[2001:]] * 3, atol=0.01)


@pytest.mark.parametrize("glitch", [99, -9999, 1e300])
@pytest.mark.parametrize("age", [1, 5, 60])
def test_a_glitch_before_a_gap_is_not_carried_into_it(glitch, age):
    values = 15 + np.sin(np.arange(1000) * np.pi / 12) + ar(1000, ()) / 10
    values[-age] = glitch
    result = taught(values).run(np.full(20, np.nan))
    assert_allclose(result.next, 15, atol=2)
    assert_allclose([result.lower, result.upper], 15, atol=7)


@pytest.mark.parametrize("jump", [5000, 1e9])
def test_a_forecast_just_after_a_long_jump_has_bounds(jump):
    predictor, steps = Predictor("linear", rate=1), np.arange(1005)
    predictor.run(ar(1005), times=steps + jump * (steps >= 1000))
    ahead = predictor.forecast(48, interval=True)
    assert ((ahead.lower < ahead.values) & (ahead.values < ahead.upper)).all()


@pytest.mark.parametrize("rows", [3, 24, 100, 5003, 70_001])
def test_a_jump_leaves_the_archive_as_missing_rows_do(rows):
    values, steps = ar(1010), np.arange(1010)
    jumped = Predictor("linear", lags=1, rate=1)
    jumped.run(values, times=steps + rows * (steps >= 1000))
    filled = taught(np.insert(values, 1000, np.full(rows, np.nan)), lags=1)
    ours, theirs = (p._forecaster._states[0]["archive"] for p in (jumped, filled))
    for name in set(archive.Archive.dtype.names) - {"residuals"}:
        assert ours[name].tobytes() == theirs[name].tobytes()


def test_frequent_jumps_do_not_bring_a_search_for_cycles_at_each_row(monkeypatch):
    searches = []
    monkeypatch.setattr(forecaster, "find_periods", lambda *_: searches.append(1) or [])
    Predictor("linear", rate=1).run(ar(300), times=5000.0 * np.arange(300))
    assert len(searches) < 3


@pytest.mark.parametrize("jump", [6000, 8100, 9000])
@pytest.mark.parametrize("since", [1, 9, 60, 480])
def test_a_forecast_after_a_long_jump_stays_near_the_signal(jump, since):
    values, steps = weekly(1000 + since, 24), np.arange(1000 + since)
    predictor = Predictor("linear", lags=8, rate=1)
    predictor.run(values, times=steps + jump * (steps >= 1000))
    assert_allclose(predictor.forecast(400), values.mean(), atol=2 * np.ptp(values))


@pytest.mark.parametrize("values", [ar(4100), weekly(4100, 24)], ids=["ar", "weekly"])
def test_intervals_hold_just_after_a_long_gap(values):
    gappy = np.where((np.arange(4100) >= 1000) & (np.arange(4100) < 4000), np.nan, values)
    predictor, held = Predictor("linear", lags=8), []
    for start in range(4001, 4050, 6):
        predictor.run(gappy[predictor.count : start])
        ahead, truth = predictor.forecast(48, interval=True), values[start:][:48]
        held.append((ahead.lower <= truth) & (truth <= ahead.upper))
        assert np.ptp([ahead.lower, ahead.upper], axis=0).mean() < 16
    assert np.mean(held) > 0.88


def test_a_fed_back_path_that_leaves_the_attractor_is_dropped():
    values, predictor, errors = henon(4048), Predictor("grbf"), []
    for start in range(3000, 4000, 50):
        predictor.run(values[predictor.count : start])
        errors.append(predictor.forecast(48) - values[start:][:48])
    assert np.std(errors, axis=0)[:5].max() < 0.01
    assert np.sqrt(np.mean(np.square(errors))) < np.std(values)

"""Cycles are found unaided and used from their third turn."""

import numpy as np
import pytest

from benchmarks.signals import ar, weekly
from phasewatch import Predictor
from phasewatch.forecasting.decomposition import profile
from phasewatch.forecasting.experts import weekdays
from phasewatch.forecasting.periods import find_periods
from phasewatch.forecasting.series import Series, Trials


def noise(n, seed=0):
    return np.random.default_rng(seed).standard_normal(n)


def sine(n, period):
    return np.sin(2 * np.pi * np.arange(n) / period + 1)


def spikes(n, period, height=20):
    return np.where(np.arange(n) % period == 700, height, 0.0)


def taught(values, times=None):
    predictor = Predictor("linear", lags=4)
    predictor.run(values, times)
    return predictor


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (weekly(400, 24), [24, 168]),
        (weekly(20_160, 1440), [1440, 10_080]),
        (sine(3000, 24) + sine(3000, 37) + 0.3 * noise(3000), [24, 37]),
        (spikes(21_000, 10_080) + noise(21_000), [10_080]),
        (np.tile(noise(24, 1), 375) * (2 + ar(9000, (0.99,)) / 9) + noise(9000) / 9, [24]),
        (np.delete(np.tile(sine(24, 24), 99), np.s_[::240]) + noise(2366), [24]),
        (noise(9000), []),
        (ar(9000, (1.0,)), []),
        (np.arange(5000.0), []),
    ],
    ids=[
        "week of hours",
        "week of minutes",
        "unrelated",
        "spikes",
        "out of step with the blocks",
        "a day with rows lost",
        "noise",
        "walk",
        "ramp",
    ],
)
def test_the_periods_are_found(values, expected):
    archive = taught(values)._forecaster._states[0]["archive"]
    assert find_periods(archive, None) == pytest.approx(expected, rel=0.002)


@pytest.mark.parametrize("period", [300, 5000, 20_000])
def test_the_third_turn_is_forecast(period):
    clean = 3 * sine(3 * period, period)
    predictor = taught((clean + noise(3 * period))[: 2 * period])
    assert rms(predictor.forecast(period) - clean[2 * period :]) < 0.75  # the mean errs by 2.1


def test_a_weekend_is_forecast_better_than_by_the_day_or_the_week_before():
    values, day = weekly(28 * 96, 96), 96
    saturday = 26 * day
    truth = values[saturday:][:day]
    error = rms(taught(values[:saturday]).forecast(day) - truth)
    assert error < 0.9 * min(rms(values[saturday - k * day :][:day] - truth) for k in (1, 7))


def test_a_cycle_helps_one_step_ahead():
    values = np.tile(3 * noise(500, 1), 12) + noise(6000)
    errors = Predictor("linear").run(values).next[:-1] - values[1:]
    assert rms(errors[-2000:]) < 2  # a short filter errs by 3.2


@pytest.mark.parametrize("background", [noise(9000), ar(9000, (0.9,)) / 2, np.zeros(9000)])
def test_a_recurring_spike_is_expected_and_its_absence_is_a_surprise(background):
    values = background + spikes(9000, 1440)
    third, absent, after = (700 + turn * 1440 for turn in (2, 4, 5))
    values[absent] = background[absent]
    result = Predictor("linear").run(values)
    for spike in (third, after):
        assert result.next[spike - 1 : spike + 1] == pytest.approx(values[spike:][:2], abs=5)
    assert values[absent] < result.lower[absent - 1]
    assert result.score[absent] > (3 if background.any() else 1)  # a stuck value is not ranked
    assert result.next[absent] == pytest.approx(values[absent + 1], abs=5)


def test_a_spike_is_in_the_forecast_and_a_glitch_is_not():
    values = noise(5000) + spikes(5000, 1440)
    values[3900] = 1e6
    ahead = taught(values).forecast(1440)
    assert np.flatnonzero(np.abs(ahead) > 5).tolist() == [20]
    assert ahead[20] == pytest.approx(20, abs=3)


def test_the_clock_keeps_the_phase_across_a_jump():
    values, times = weekly(2000, 24), 1.7e9 + 3600.0 * np.arange(2000)
    kept = np.r_[:1800, 1861:1870]
    ahead = taught(values[kept], times[kept]).forecast("2d")
    assert rms(ahead - values[1870:1918]) < 1.5


def test_a_known_cycle_as_long_as_the_outline_is_not_read_beyond_it(monkeypatch):
    def checked(values, period):
        assert period < len(values)
        return profile(values, period)

    archive = taught(noise(9000))._forecaster._states[0]["archive"]
    archive["count"] = 500_000
    monkeypatch.setattr("phasewatch.forecasting.periods.profile", checked)
    find_periods(archive, 1.3, [65_500.0])  # which is near a day, of 66,462 samples


def test_working_days_pool_their_pasts_and_leave_out_the_weekend():
    values, monday = weekly(24 * 30, 24), 24 * 28
    clean, state = values - noise(24 * 30), taught(values[:monday])._forecaster._states[0]
    series, horizons = Series(state["archive"], 0, [24.0]), np.arange(1, 49)
    (guess,) = weekdays(series, Trials(np.array([monday - 1]), horizons, horizons), None)
    ahead = (guess.ahead * series.scale + series.level) / state["unit"]
    assert rms(ahead - clean[monday:]) < 0.4  # the mean of four Mondays errs by 0.5


def test_a_cycle_that_returns_brings_back_no_errors_from_when_it_was_lost():
    predictor = taught(noise(300))
    seasonal = predictor._forecaster._states["seasonal"]
    assert not seasonal["cycles"]["period"].any()
    for name in ("bias", "usual", "match", "power"):  # as a burst of glitches leaves them
        seasonal[name] = 1e6
    seasonal["weights"][:, -2] = 0.3
    following = predictor.run(noise(2000, 1) + 3 * sine(2000, 24)).next
    assert seasonal["cycles"]["period"].any()
    assert np.abs(following).max() < 10

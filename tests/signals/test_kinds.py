"""Kinds of channel: what is recognised, and what a predictor makes of each."""

import numpy as np
import pytest
from scipy.signal import lfilter

from phasewatch import Predictor, sections
from phasewatch.forecasting import rows
from phasewatch.prediction import storage
from phasewatch.sections import Section
from phasewatch.signals import kinds, recognition
from phasewatch.signals.kinds import Kinds

N = 1200
T = np.arange(N)


def noise(memory=0.0, seed=0):
    white = np.random.default_rng(seed).standard_normal(N)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], white)


def every(rows, values):
    return np.where(T % rows == 0, values, np.nan)


def filled(rows, values):
    return values[np.ceil(T // rows * rows).astype(int)]


def lost(share, values):
    return np.where(np.random.default_rng(5).random(N) < share, np.nan, values)


def on_change(values, band):
    sent, last = np.full(N, np.nan), np.inf
    for row, value in enumerate(values):
        if abs(value - last) >= band:
            sent[row] = last = value
    return sent


RATE = 20 + 8 * np.sin(2 * np.pi * T / 96) + 2 * noise(0.7)
METER = 40_000 + RATE.cumsum()
BRIEF = 1000 + (13 + 5 * np.sin(2 * np.pi * T / 40) + 0.3 * noise()).cumsum()
DAILY = RATE.reshape(-1, 100).cumsum(axis=1).ravel()
HEADING = 10 * noise(0.9) % 360
SINE = np.sin(2 * np.pi * T / 250) + 0.01 * noise()
ROOM = 21 + 2 * np.sin(2 * np.pi * T / 288) + 0.1 * noise(0.95)
PUMP = 1.0 * (np.sin(2 * np.pi * T / 100 + 0.3 * noise(0.99)) > 0)
FILLING = np.minimum(40 + 0.052 * T + 0.05 * noise(), 100)

SPECIAL = {
    "meter": ("counter", METER),
    "whole units": ("counter", METER.round()),
    "rare ticks": ("counter", 1.0 * np.random.default_rng(0).poisson(0.3, N).cumsum()),
    "reset daily": ("counter", DAILY),
    "16 bits": ("counter", (METER + 15_000).round() % 65_536),
    "uptime after a reboot": ("counter", (T + 5000.0) % 5700),
    "slow meter": ("counter", every(5, METER)),
    "filled meter": ("counter", filled(3, METER)),
    "small meter": ("counter", METER / 10_000),
    "hour meter": ("counter", 1200 + T / 60),
    "hour meter in tenths": ("counter", (12_000 + T // 6) / 10),
    "hour meter that stops": ("counter", 70 + 0.0123 * (T % 300 < 150).cumsum()),
    "young hour meter": ("counter", 120 + T / 60),
    "meter with a brief cycle": ("counter", filled(5, BRIEF)),
    "heading": ("angle", HEADING),
    "longitude": ("angle", HEADING - 180),
    "rotor": ("angle", (3 * T + noise()) % 360),
    "phase": ("angle", (0.3 * T + 0.05 * noise(0.9)) % (2 * np.pi) - np.pi),
    "pump": ("state", PUMP),
    "mode": ("state", np.array([1.0, 4.0, 2.0])[T // 30 % 3]),
    "filling": ("bounded", FILLING),
    "slow": ("slow", every(10, SINE)),
    "filled": ("slow", filled(10, SINE)),
    "filled and rounded": ("slow", filled(10, SINE).round(1)),
    "filled unevenly": ("slow", filled(7.3, ROOM)),
    "room": ("on_change", on_change(ROOM, 0.2)),
}
ORDINARY = {
    "noise": noise(),
    "noise that fills a circle": np.random.default_rng(0).uniform(0, 360, N),
    "a long rise": np.sin(T / 1000),
    "a plain ramp": 1.0 * T,
    "a ramp up and down": 20 + 0.5 * np.minimum(T, 1400 - T),
    "a saw-tooth": T % 100.0,
    "a raised saw-tooth": 200 + T % 100.0,
    "a staircase": 5.0 * (T // 20),
    "a schedule of set points": np.array([20.0, 35, 50, 42, 60, 25])[T // 20 % 6],
    "a rounded ramp": (0.37 * T).round(),
    "a creep in single precision": np.float32(
        79 + 1e-6 * np.exp(2 * noise()).clip(0, 9).cumsum()
    ).astype(float),
    "smooth wear": 1 + 1e-3 * T + 2e-4 * noise(),
    "wear in large units": 5000 + 0.13 * T + 0.02 * noise(),
    "wear that speeds up": np.exp(T / 1000) + 2e-4 * noise(),
    "wear by fits and starts": 60 + np.random.default_rng(0).gamma(2, 0.02, N).cumsum(),
    "a sweep in steps": 2.5 * (T // 25),
    "a noisy trend": 30 + 0.005 * T + 0.03 * noise(),
    "whole degrees": (8 + 2 * np.sin(T / 60) + 0.2 * noise()).round(),
    "counts of rare events": 1.0 * np.random.default_rng(0).poisson(0.1, N),
    "spikes from zero": np.where(T % 100 == 50, 358.0, 0),
    "half lost": lost(0.5, ROOM),
    "mostly lost": lost(0.9, noise(0.9)),
    "constant": np.full(N, 3.0),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_each_kind_is_recognised_however_it_is_cut_and_saved(name):
    kind, values = SPECIAL[name]
    whole = Predictor("linear")
    expected = whole.run(values).rows
    assert whole.kinds == {"value": kind} and whole.report().channels[0].kind == kind
    predictor, parts = Predictor("linear"), []
    for part in np.split(values, [1, 30, *range(44, 60), 100, 101, 701, 702]):
        parts.append(predictor.run(part).rows)
        predictor = Predictor.from_bytes(predictor.to_bytes())
    np.testing.assert_array_equal(np.concatenate(parts), expected)
    np.testing.assert_array_equal(predictor.forecast(30), whole.forecast(30))


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_signal_passes_untouched(name):
    assert Kinds(1).encode(ORDINARY[name][:, None]) is None


def test_the_stage_and_the_models_agree_on_their_codes():
    assert kinds.NOT_DUE == rows.NOT_DUE
    assert [getattr(recognition, kind.upper()) for kind in kinds.KINDS] == [*range(7)]


@pytest.mark.parametrize("name", ["meter", "reset daily", "16 bits", "slow meter", "filled meter"])
def test_a_counter_is_forecast_in_its_own_terms(name):
    values, predictor = SPECIAL[name][1], Predictor()
    errors, outside = [], []
    for origin in range(530, 1071, 60):
        predictor.run(values[predictor.count : origin])
        forecast, truth = predictor.forecast(60, interval=True), values[origin : origin + 60]
        errors.append(forecast.values - truth)
        outside.append((truth < forecast.lower) | (truth > forecast.upper))
    assert np.nanmean(np.abs(errors)) < 40 and np.mean(outside) < 0.2  # it counts 1,200 meanwhile
    known = ~np.isnan(values[1001:1070])
    np.testing.assert_allclose(forecast.past[-69:][known], values[1001:1070][known])


@pytest.mark.parametrize("fallen", [np.where(T == 700, 0, METER), METER - METER[700] * (T >= 700)])
def test_a_glitch_or_a_reset_is_a_surprise_that_costs_a_row_or_two(fallen):
    found = Predictor().run(fallen)
    assert found.score[700] >= 5 and found.score[701:].max() < 4
    assert np.abs(fallen[702:] - found.next[701:-1]).max() < 8


def test_a_counter_that_proves_to_be_a_level_is_given_up():
    values, predictor = np.append(METER[:200], METER[200] + 30 * noise(0.9)), Predictor()
    predictor.run(values[:200])
    assert predictor.kinds["value"] == "counter"
    found = predictor.run(values[200:])
    assert predictor.kinds["value"] == "analog"
    assert np.std(values[401:] - found.next[200:-1]) < 15


def test_a_level_that_is_filled_and_drained_again_is_no_counter():
    values, predictor = 5000 + DAILY, Predictor("linear")
    predictor.run(values[:150])
    assert predictor.kinds["value"] == "counter"  # one such fall may be a glitch
    predictor.run(values[150:1170])
    assert predictor.kinds["value"] == "analog" and predictor.forecast(40)[-1] < 5600


def test_a_slow_counter_is_forecast_by_the_rate_that_leads_to_each_reading():
    values, predictor = filled(5, BRIEF), Predictor()
    errors = []
    for origin in range(1100, 1140, 7):
        predictor.run(values[predictor.count : origin])
        errors.append(predictor.forecast(40) - values[origin : origin + 40])
    assert np.sqrt(np.mean(np.square(errors))) < 4  # a reading adds 40 to 90


def test_a_ramp_with_a_pause_is_judged_as_it_came():
    values = np.minimum(T, 300.0) + np.maximum(T - 800, 0)
    assert kinds.in_hindsight(values)[0] == "analog"
    assert kinds.in_hindsight(values, "counter")[1][-1] == 1


@pytest.mark.parametrize(("decimals", "rows"), [(0, 300), (3, 300)])
def test_a_counter_that_starts_idle_is_known_before_its_next_rest(decimals, rows):
    values, predictor = 500 + (RATE * (T % 300 > 150)).cumsum(), Predictor("linear")
    predictor.run(values[:rows].round(decimals))
    assert predictor.kinds["value"] == "counter"


def test_the_interval_of_a_channel_sent_on_change_holds_its_next_reading():
    values = SPECIAL["room"][1]
    found, sent = Predictor().run(values), np.flatnonzero(np.isfinite(values) & (T > 500))
    lower, upper = found.lower[sent - 1], found.upper[sent - 1]
    assert np.mean((lower <= values[sent]) & (values[sent] <= upper)) > 0.93
    assert np.mean(upper - lower) < 1  # five deadbands


def test_an_angle_is_predicted_round_the_circle():
    predictor = Predictor()
    found = predictor.run(HEADING)
    errors = (HEADING[201:] - found.next[200:-1] + 180) % 360 - 180
    assert errors.std() < 4.7  # the shocks' own is 4.36
    ahead = np.append(found.next[200:], predictor.forecast(50))
    assert ahead.min() >= 0 and ahead.max() <= 360


def test_states_and_bounds_hold_in_forecasts():
    predictor = Predictor(channels=["pump", "disk"])
    found = predictor.run(np.column_stack([PUMP, FILLING]))
    forecast = predictor.forecast(100, interval=True)
    assert set(found.next[200:, 0]) == set(forecast.values[:, 0]) == {0, 1}
    assert forecast.upper[:, 1].max() == 100 and forecast.values[:, 1].min() > 99


@pytest.mark.parametrize("beside", [None, "fast"])
def test_a_slow_channel_is_forecast_as_the_curve_that_it_samples(beside):
    table = np.column_stack([every(10, SINE), noise(0.5, seed=3)])[:, : 2 if beside else 1]
    predictor = Predictor(channels=["slow", "fast"][: table.shape[1]])
    predictor.run(table[:1103])
    forecast = predictor.forecast(90, interval=True)
    assert np.abs(forecast.values[:, 0] - SINE[1103:1193]).max() < 0.1
    assert (forecast.upper - forecast.lower)[:, 0].max() < 0.3


def test_a_channel_that_is_filled_forward_is_predicted_and_forecast_in_steps():
    values, predictor = filled(10, SINE), Predictor()
    found = predictor.run(values[:1103])
    errors = (found.next[:-1] - values[1:1103])[600:]
    assert np.count_nonzero(errors) <= 50 and np.abs(errors).max() < 0.06  # its steps reach 0.25
    assert np.isfinite(found.score).all()
    forecast = predictor.forecast(90, interval=True)
    assert np.abs(forecast.values - values[1103:1193]).max() < 0.1
    np.testing.assert_allclose(forecast.past[-90:], values[1013:1103], atol=1e-4)


def test_a_filled_channel_that_comes_to_change_in_every_row_is_analog_again():
    predictor = Predictor("linear")
    predictor.run(np.where(T < 600, filled(10, SINE), SINE)[:620])
    assert predictor.kinds["value"] == "analog"


@pytest.mark.parametrize("name", ["meter", "rotor", "slow", "filled"])
def test_models_that_have_changed_relearn_a_log_in_the_terms_of_its_kind(name):
    (kind, values), saved = SPECIAL[name], Predictor("linear")
    saved.run(values[:1000])
    parts = sections.unpack(storage.MAGIC, storage.FORMAT, saved.to_bytes())
    outdated = sections.pack(storage.MAGIC, storage.FORMAT, parts | {"forecaster": Section(0, b"")})
    relearnt = Predictor.from_bytes(outdated, values[400:1000, None])
    assert relearnt.kinds == {"value": kind}
    ours, theirs = (np.unwrap(p.forecast(20), period=360) for p in (relearnt, saved))
    assert np.abs(ours - theirs).max() < 0.2 * np.ptp(theirs)


def test_a_kind_can_be_given_and_taken_back():
    given = Predictor(channels=["a", "b"], kinds={"a": "analog", "b": "counter"})
    found = given.run(np.column_stack([METER, 3.0 * T]))
    assert Predictor.from_bytes(given.to_bytes()).kinds == {"a": "analog", "b": "counter"}
    np.testing.assert_allclose(found.next[1:, 1], 3.0 * T[1:] + 3)
    given.override({})
    given.update([METER[-1] + 20, 3.0 * N])
    assert given.kinds == {"a": "counter", "b": "analog"}
    with pytest.raises(ValueError, match="there is no column 'c'"):
        given.override({"c": "angle"})
    with pytest.raises(ValueError, match="value must be 'analog', 'counter'"):
        Predictor(kinds={"value": "meter"})


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_any_readings_of_any_given_kind_get_finite_answers(kind):
    generator = np.random.default_rng(1)
    choices = [0.0, 1.0, -5.0, 359.0, 1e308, -1e308, 1e-310, np.nan]
    for values in generator.choice(choices, 150), np.append(generator.choice(choices, 9), T[:99]):
        predictor = Predictor("linear", kinds={"value": kind})
        found, forecast = predictor.run(values), predictor.forecast(20, interval=True)
        assert np.isfinite(found.next).all() and np.isfinite(forecast.values).all()
        assert not ((found.lower > found.next) | (found.next > found.upper)).any()
        assert not ((forecast.lower > forecast.values) | (forecast.values > forecast.upper)).any()

"""The alarms of counters, angles and channels that are sent on change."""

import numpy as np
import pytest

from phasewatch import detect, scan
from phasewatch.alarms.alarm import Feedback
from phasewatch.monitor.monitor import Monitor, Past
from phasewatch.monitor.options import Setup
from tests.signals.test_kinds import HEADING, METER, SINE, SPECIAL, T, filled, noise

READINGS = 40_000.0 + np.random.default_rng(0).poisson(20, T.size).cumsum()
RESET = READINGS - READINGS[700] * (T >= 700)
GLITCH = np.where(T == 700, 0, READINGS)


def reset_at(*rows):
    values = READINGS.copy()
    for row in rows:
        values[row:] -= values[row]
    return values


def onsets(values, first=300, **options):
    return [alarm.onset for alarm in detect(values, **options) if alarm.onset >= first]


def test_a_wrap_or_a_rollover_adds_no_alarm():
    assert onsets(HEADING) == onsets((HEADING + 180) % 360)
    assert onsets((READINGS + 15_000) % 65_536) == onsets(READINGS)
    assert not any("reset" in alarm.summary for alarm in detect(SPECIAL["rotor"][1]))


def test_a_quiet_night_is_no_outage_of_a_channel_that_is_sent_on_change():
    sent = np.concatenate([SPECIAL["room"][1], np.full(500, np.nan), SPECIAL["room"][1]])
    assert "missing" not in [alarm.kind for alarm in detect(sent)]
    assert "missing" in [alarm.kind for alarm in detect(sent, kinds={"value": "analog"})]


def test_repeated_outages_do_not_make_noise_a_channel_that_is_sent_on_change():
    random = np.random.default_rng(0)
    values, starts = random.normal(50, 1, 20_000), 1000 + np.cumsum(random.integers(600, 2000, 12))
    for start in starts:
        values[start : start + random.integers(40, 120)] = np.nan
    assert onsets(values) == starts.tolist()


def test_a_rotor_that_stops_is_one_alarm():
    (alarm,) = detect((7 * np.minimum(T, 800) + noise()) % 360, reference=300)
    assert abs(alarm.onset - 801) <= 1 and alarm.summary.startswith("value's rate fell")


@pytest.mark.parametrize(
    ("values", "said"),
    [(RESET, "value was reset from {:,.0f} to 0."), (GLITCH, "value fell to 0 ")],
)
def test_a_counters_fall_is_one_brief_alarm_that_says_what_it_was(values, said):
    found = detect(values, rate=1 / 60)
    (alarm,) = found
    assert (alarm.kind, alarm.index, alarm.onset, alarm.end) == ("anomaly", 701, 700, 701)
    assert alarm.summary.startswith(said.format(READINGS[699])) and found.score[700, 0] >= 1
    assert "Kinds of channel: value (counter)." in repr(found)


@pytest.mark.parametrize("end", [730, None])
def test_a_counter_that_stays_at_zero_is_one_alarm_until_it_is_back(end):
    values = READINGS.copy()
    values[700:end] = 0
    assert [(alarm.onset, alarm.end) for alarm in detect(values)] == [(700, end)]


def test_a_counter_is_watched_by_its_rate_and_limited_by_its_readings():
    leak = READINGS + 60 * np.maximum(T - 800, 0)
    (alarm,) = detect(leak)
    assert abs(alarm.onset - 801) <= 2 and alarm.end is None
    assert alarm.summary.startswith("value's rate rose")
    passed = [a for a in detect(METER, limits={"value": (None, METER[900])}) if a.kind == "limit"]
    assert [alarm.onset for alarm in passed] == [901]


@pytest.mark.parametrize("decimals", [1, 6])
def test_a_level_that_begins_to_climb_keeps_its_alarm(decimals):
    rises = np.random.default_rng(0).gamma(2, 0.02, T.size) * (T > 500)
    found = detect((60 + rises.cumsum()).round(decimals))
    assert found.kinds["value"] != "counter"
    assert ("trend", None) in [(alarm.kind, alarm.end) for alarm in found]


@pytest.mark.parametrize(
    ("rate", "starts"), [(1 / 60, []), (20 + 8 * np.sin(T / 15) + 2 * noise(), [151])]
)
def test_a_meter_that_began_idle_may_rest_again_but_not_for_good(rate, starts):
    assert onsets(500 + (rate * (T % 300 > 150)).cumsum(), 0) == starts
    *_, alarm = detect(500 + (rate * (T > 150) * (T < 700)).cumsum())
    assert abs(alarm.onset - 700) <= 1 and alarm.index >= 1000 and alarm.end is None


def test_an_hour_meter_is_quiet_until_its_machine_stops():
    (alarm,) = detect(1200 + np.minimum(T, 900) / 60)
    assert abs(alarm.onset - 901) <= 1 and alarm.contributions[0].quantity == "rate"


@pytest.mark.parametrize("values", [SINE, METER])
def test_a_filled_channel_is_quiet_until_it_is_no_longer_updated(values):
    assert len(detect(filled(4, values))) == 0
    assert 896 <= onsets(filled(4, values)[np.minimum(T, 900)])[0] <= 910


@pytest.mark.parametrize("kind", ["analog", "counter"])
def test_wear_from_the_first_row_is_warned_of_whatever_it_is_taken_for(kind):
    wear = 1 + 1e-3 * T + 2e-4 * noise()
    (alarm,) = detect(wear, limits={"value": (None, 2.3)}, kinds={"value": kind})
    assert alarm.eta == pytest.approx(1300, abs=30)


def test_an_angle_that_swings_away_is_one_alarm():
    (alarm,) = detect((5 * noise() + 120 * (T >= 800)) % 360)
    assert abs(alarm.onset - 800) <= 1 and alarm.end is None


def test_resets_are_normal_once_they_keep_time_come_all_day_or_lie_in_the_reference():
    assert onsets(reset_at(*range(100, 1200, 100)), 0, rate=1 / 864) == [100]
    uneven = reset_at(200, 270, 500, 540, 900, 1100)
    assert [alarm.repeats for alarm in detect(uneven, rate=1 / 3600)] == [*range(6)]
    assert len(detect(uneven, rate=1)) == 3
    assert len(detect(uneven, rate=1 / 3600, reference=250)) == 0


def test_a_reference_from_another_recording_is_no_fall():
    assert len(detect(READINGS - 39_000, reference=READINGS)) == 0


def test_a_reset_that_was_called_normal_is_not_raised_again():
    values, monitor = reset_at(300, 1000)[:, None], Monitor(Setup())
    rows = monitor.take(values[:500])
    *_, alarm = monitor.alarms()
    taught = Setup(feedback=(Feedback.on(alarm, "normal", 500),))
    monitor = monitor.changed(taught, Past(0, values[:500], rows, None))
    monitor.take(values[500:])
    assert monitor.alarms() == []


@pytest.mark.parametrize("cut", [20, 49, 701, 702])
def test_a_snapshot_anywhere_gives_the_same_alarms(cut):
    values = np.column_stack([RESET, HEADING])
    setup = Setup(channels=("energy", "heading"))
    whole, monitor = Monitor(setup), Monitor(setup)
    whole.take(values)
    rows = monitor.take(values[:cut])
    news = monitor.alarms()
    monitor = Monitor.restore(setup, monitor.snapshot(), None, Past(0, values[:cut], rows, None))
    monitor.take(values[cut:])
    assert news + monitor.alarms() == whole.alarms() != []


def test_a_kind_can_be_given_to_a_scan_or_to_a_running_monitor():
    assert scan(METER, alarms=False).kinds == {"value": "counter"}
    found = scan(HEADING, kinds={"value": "analog"}, alarms=False)
    assert found.kinds == {"value": "analog"} and found.windows[0].verdict == "nonlinear"
    with pytest.raises(ValueError, match="there is no column 'energy'"):
        detect(METER, kinds={"energy": "counter"})
    values, monitor = (T + 100.0 * (T >= 1000))[:, None], Monitor(Setup())
    rows = monitor.take(values[:500])
    given = Setup(kinds={"value": "counter", "later": "angle"})
    monitor = monitor.changed(given, Past(0, values[:500], rows, None))
    monitor.take(values[500:])
    assert monitor.alarms()[0].contributions[0].quantity == "rate"
    monitor.add_channels(("later",))
    assert monitor.predictor.kinds == {"value": "counter", "later": "angle"}

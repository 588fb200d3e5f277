"""What is raised, how soon, and in what words."""

import re
from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks.incidents import FAULTS, NORMAL, STEADY
from benchmarks.signals import ar
from phasewatch.signals.zones import local_seconds

ONSET = 2000
EXPECTED = {
    "Frozen": ("stuck", 100),
    "Missing": ("missing", 100),
    "A step of 6 deviations": ("shift", 100),
    "Three times as loud": ("shift", 200),
    "A third as loud": ("shift", 400),
}
TRIPS = [1500, 2230, 2710, 3900, 4420, 5310, 5750, 6980, 7600]


def after(alarms, row=ONSET):
    return [alarm for alarm in alarms if alarm.index > row]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("signal", ["White noise", "AR(4)", "Sine in noise"])
def test_a_fault_is_one_alarm_of_its_kind_and_soon_and_stays_open(recording, signal, fault):
    values = FAULTS[fault](NORMAL[signal](ONSET + 1500, np.random.default_rng(2)), ONSET)
    (alarm,) = after(recording(values).alarms())
    kind, delay = EXPECTED[fault]
    assert (alarm.kind, alarm.end) == (kind, None)
    assert alarm.index <= ONSET + delay
    assert abs(alarm.onset - ONSET) <= 50


def test_steady_signals_stay_quiet(recording):
    random = np.random.default_rng(3)
    counts = [len(recording(make(8000, random)).alarms()) for make in STEADY.values()]
    assert np.mean(counts) <= 2


@pytest.mark.parametrize("rows", [1, 10])
@pytest.mark.parametrize("size", [15, 1e9])
def test_a_spike_is_an_anomaly_that_ends_with_it(recording, noise, rows, size):
    values = noise(76, 1, 3000)
    values[ONSET : ONSET + rows] += size
    (alarm,) = recording(values).alarms()
    assert (alarm.kind, alarm.onset, alarm.index) == ("anomaly", ONSET, ONSET + 1)
    assert alarm.end == ONSET + rows
    assert re.match(r"flow rose to [\d,.]+ when about 7[567][.\d]* was expected", alarm.summary)


def test_a_shift_is_told_in_the_signals_figures_and_ends_with_it(recording, noise):
    values = noise(76, 0.5, 6000)
    values[4000:4300] -= 25
    (alarm,) = recording(values, 2.0 * np.arange(6000)).alarms()
    assert (alarm.onset, alarm.end, alarm.outcome) == (4000, 4300, "returned")
    assert alarm.summary == "flow fell from 76 to 51, and stayed there for 10 minutes."


def test_an_open_shift_hides_neither_a_spike_nor_another_shift(recording, noise):
    values = noise(size=7000) + 50 * (np.arange(7000) >= 2000) + 10 * (np.arange(7000) >= 5000)
    values[2600] -= 15
    alarms = recording(values).alarms()
    assert [(a.onset, a.end) for a in alarms] == [(2000, None), (2600, 2601), (5000, None)]


@pytest.mark.parametrize("rows", [5, 40, 150])
@pytest.mark.parametrize("size", [12, 150])
def test_nine_irregular_trips_are_nine_alarms(recording, noise, rows, size):
    values = noise(size=8000)
    for start in TRIPS:
        values[start : start + rows] -= size
    alarms = recording(values).alarms()
    assert [(alarm.onset, alarm.end) for alarm in alarms] == [(row, row + rows) for row in TRIPS]
    assert [alarm.repeats for alarm in alarms] == list(range(9))


@pytest.mark.parametrize(("lost", "kind"), [(np.nan, "missing"), (0.0, "stuck")])
def test_no_outage_excuses_the_next(recording, noise, lost, kind):
    values = noise(50, 1, 12_000)
    starts = range(2000, 12_000, 2000)
    for start in starts:
        values[start : start + 100] = lost
    found = [(alarm.kind, alarm.onset, alarm.end) for alarm in recording(values).alarms()]
    assert found == [(kind, start, start + 100) for start in starts]


@pytest.mark.parametrize("dwell", [30, 200])
def test_a_load_that_switches_all_day_goes_quiet_and_hides_no_surge(recording, noise, dwell):
    lengths = np.random.default_rng(2).integers(dwell // 2, 2 * dwell, 600)
    values = (
        noise(size=12_000) + 20 * np.r_[np.zeros(1000), np.repeat([0, 1] * 300, lengths)][:12_000]
    )
    values[11_000:11_005] = 90
    assert [alarm.onset for alarm in after(recording(values).alarms(), 4000)] == [11_000]


def test_the_local_clock_explains_a_nightly_job_but_not_one_at_noon(recording, noise):
    times = datetime(2024, 3, 18, tzinfo=UTC).timestamp() + 600.0 * np.arange(144 * 24)
    hours = local_seconds(times, "Europe/Berlin") % 86_400 / 3600
    values = noise(size=times.size) + 30 * ((hours >= 3) & (hours < 3.5) & (times > times[600]))
    values[144 * 20 + 60 : 144 * 20 + 63] += 30
    alarms = after(recording(values, times).alarms(zone="Europe/Berlin"), 1100)
    assert [alarm.onset for alarm in alarms] == [144 * 20 + 60]


@pytest.mark.parametrize(("rows", "onset", "rise"), [(6000, ONSET, 13), (200, 80, 6)])
def test_slow_wear_is_one_trend(recording, noise, rows, onset, rise):
    values = noise(size=rows) + rise * np.maximum(0, np.arange(rows) - onset) / (rows - onset)
    (alarm,) = recording(values).alarms()
    assert (alarm.kind, alarm.end) == ("trend", None)
    assert onset < alarm.index < onset + (rows - onset) * 5 / rise


def test_a_reference_is_not_outgrown_and_raises_nothing(recording, noise):
    values = noise(size=20_000) * np.linspace(1, 3, 20_000)
    values[500] = 6
    signal = recording(values)
    assert signal.alarms(reference=1000)[0].index > 1000
    assert signal.alarms(reference=1000)[-1].end is None


def test_a_steady_trend_is_normal_and_hides_no_drop(recording, noise):
    values = noise(size=6000) + np.arange(6000) / 10
    assert recording(values).alarms() == []
    values[1500:] -= 20
    assert [alarm.onset for alarm in recording(values).alarms()] == [1500]


@pytest.mark.parametrize("period", [12, 60, 400])
def test_an_odd_cycle_is_found_at_every_scale(recording, noise, period):
    phase, odd = np.arange(30 * max(period, 100)) / period, 25 * max(period, 100)
    values = np.sin(2 * np.pi * phase) + 0.5 * np.sin(4 * np.pi * phase)
    values[odd : odd + period] = values[odd + period : odd : -1]
    alarm, *_ = after(recording(values + noise(0, 0.1, phase.size)).alarms(), odd // 2)
    assert odd < alarm.index < odd + period + 24
    assert 0 < alarm.precedent < odd


def test_a_historians_straight_lines_are_no_trouble_and_hide_no_step(recording):
    random = np.random.default_rng(5)
    stored = np.cumsum(random.integers(20, 200, 200)) - 200
    values = np.interp(np.arange(15_000), stored, random.normal(80, 1, 200).round(1))
    values[12_000:] += 30
    assert [alarm.onset for alarm in after(recording(values).alarms(), 1500)] == [12_000]


@pytest.mark.parametrize("lag", [0.0, 0.7])
@pytest.mark.parametrize("exact", [False, True])
def test_a_commanded_stop_is_no_alarm_but_no_flow_while_running_is(recording, noise, lag, exact):
    running = np.ones(8000)
    for start, rows in [(1500, 200), (2600, 90), (3900, 600), (7000, 150)]:
        running[start : start + rows] = 0
    flow = lfilter([1 - lag], [1, -lag], 76 * running, zi=[76 * lag])[0]
    flow[6000:6100] = 0
    flow = (
        np.where(flow > 1, flow + noise(0, 0.5, 8000), 0) if exact else flow + noise(0, 0.5, 8000)
    )
    (alarm,) = recording(np.c_[flow, running], inputs=1).alarms()
    assert (alarm.onset, alarm.index, alarm.end) == (6000, 6001, 6100)


@pytest.mark.parametrize("inputs", [0, 1])
def test_a_broken_nonlinear_relation_is_found(recording, noise, inputs):
    cause = ar(4000, (0.9,))
    effect = np.tanh(cause / 2) ** 2 + noise(0, 0.02, 4000)
    effect[3000:3100] = effect[1000:1100]
    alarm, *_ = after(recording(np.c_[effect, cause], inputs=inputs).alarms(), 1000)
    assert 3000 < alarm.index < 3020
    assert "flow" in alarm.channels


def test_a_change_of_spectrum_alone_is_a_shift(recording, noise):
    slow = ar(1000, (0.8,))
    (alarm,) = recording(np.r_[noise(size=4000), slow / slow.std()]).alarms()
    assert alarm.kind == "shift"
    assert 4000 < alarm.index < 4400


def test_channels_that_part_are_a_shift(recording, noise):
    first = ar(3000, (0.8,))
    second = np.r_[first[:ONSET], ar(1000, (0.8,), seed=1)] + noise(0, 0.3, 3000)
    (alarm,) = recording(np.c_[first, second]).alarms()
    assert (alarm.kind, set(alarm.channels), alarm.end) == ("shift", {"flow", "b"}, None)
    assert ONSET < alarm.index < ONSET + 200


@pytest.mark.parametrize("period", [100, 1440])
def test_a_spike_that_always_comes_is_missed(recording, noise, period):
    rows, due = np.arange(14 * period), 12 * period + 50
    values = noise(size=rows.size) + 15 * ((rows % period == 50) & (rows != due))
    (alarm,) = after(recording(values).alarms(), 5 * period)
    assert due < alarm.index < due + 30
    assert "when its cycle always brings" in alarm.summary


def test_a_channel_that_rests_every_night_is_not_stuck_until_a_day_fails(recording, noise):
    rows = np.arange(12 * 288)
    values = np.maximum(0, np.sin(2 * np.pi * rows / 288)) * noise(10, 1, rows.size)
    assert recording(values).alarms() == []
    values[10 * 288 :] = 0
    assert [alarm.kind for alarm in recording(values).alarms()] == ["stuck"]


def test_an_outage_during_a_shift_has_its_own_alarm(recording, noise):
    values = noise(size=4600) + 8 * (np.arange(4600) >= 4000)
    values[4300:] = np.nan
    shift, outage = recording(values).alarms()
    assert (shift.kind, shift.end, outage.kind, outage.onset) == ("shift", None, "missing", 4300)


@pytest.mark.parametrize(("lost", "kind"), [(np.nan, "missing"), (0.0, "stuck")])
@pytest.mark.parametrize("offset", [0, 15])
def test_an_outage_ends_when_the_channel_returns_at_any_level(recording, noise, lost, kind, offset):
    values = noise(50, 1, 2700)
    values[ONSET : ONSET + 200] = lost
    values[ONSET + 200 :] += offset
    outage, *later = recording(values).alarms()
    assert (outage.kind, outage.end) == (kind, ONSET + 200)
    assert outage.summary.endswith("for 200 rows.")
    assert [alarm.summary[:23] for alarm in later] == ["flow rose from 50 to 65"] * bool(offset)


@pytest.mark.parametrize("gap", [20, 200])
def test_a_gap_that_turns_into_a_freeze_is_two_outages(recording, noise, gap):
    values = noise(50, 1, 2700)
    values[ONSET : ONSET + gap], values[ONSET + gap : ONSET + gap + 300] = np.nan, 0
    assert [alarm.summary for alarm in recording(values).alarms()] == [
        f"flow went missing, and stayed away for {gap} rows.",
        "flow froze at 0, and stayed there for 300 rows.",
    ]


def test_samples_that_go_missing_at_random_are_one_alarm(recording, noise):
    values = noise(50, 1, 5000)
    values[ONSET:4000][noise(size=2000) > 0] = np.nan
    (alarm,) = recording(values).alarms()
    assert alarm.kind == "missing" and alarm.index < ONSET + 100
    assert (alarm.onset, alarm.end) == pytest.approx((ONSET, 4000), abs=20)
    assert re.match(r"flow lost [45]\d% of its samples", alarm.summary)


def test_alarms_end_on_a_channel_that_fills_every_other_row(recording, noise):
    values = noise(50, 1, 4000)
    values[[3000, 3500]] += 30, -30
    values[1::2] = values[ONSET : ONSET + 200] = np.nan
    alarms = after(recording(values).alarms())
    assert [alarm.kind for alarm in alarms] == ["missing", "anomaly", "anomaly"]
    assert all(alarm.end < alarm.onset + 250 for alarm in alarms)


def test_an_outage_that_began_with_a_spike_is_one_alarm(recording, noise):
    values = noise(50, 1, 8200)
    values[8000], values[8001:8021] = 90, np.nan
    (alarm,) = after(recording(values).alarms(), 8000)
    assert (alarm.kind, alarm.end) == ("missing", 8021)


def test_a_jolt_in_calm_hours_is_not_hidden_by_the_busy_ones(recording, noise):
    rows = np.arange(3000)
    values = noise(size=3000) * (0.1 + 3 * np.sin(np.pi * rows / 500) ** 4)
    values[2530] += 8
    assert [alarm.index for alarm in after(recording(values).alarms())] == [2531]


def test_high_sensitivity_reports_a_slight_record(recording, noise):
    values = noise(size=2500)
    values[2400] = 1.15 * values.max()
    signal = recording(values)
    assert [len(after(signal.alarms(level), 2399)) for level in ("normal", "high")] == [0, 1]


def test_a_spike_within_the_range_of_a_large_cycle_is_an_anomaly(recording, noise):
    values = 30 * np.sin(np.arange(2600) * 2 * np.pi / 288) + noise(size=2600)
    values[2500] += 20
    (alarm,) = after(recording(values).alarms())
    assert (alarm.kind, alarm.onset) == ("anomaly", 2500)


def test_a_jump_in_time_is_missing_rows(recording, noise):
    times = np.arange(1000.0) + 7200 * (np.arange(1000) >= 600)
    (alarm,) = recording(noise(size=1000), times).alarms()
    assert (alarm.kind, alarm.index, alarm.gap) == ("missing", 601, 7200)


@pytest.mark.parametrize("values", [np.zeros(2000), np.full(2000, np.nan)])
def test_a_channel_that_never_moved_is_neither_stuck_nor_missing(recording, values):
    assert recording(values).alarms() == []


def test_channels_share_an_incident_but_not_an_unrelated_one(recording, noise):
    values = noise(size=(5000, 4))
    values[4000:, :3] += 8
    values[4500:, 3] = 0.5
    together, apart = recording(values).alarms()
    assert (together.kind, set(together.channels)) == ("shift", {"flow", "b", "c"})
    assert (apart.kind, apart.channels) == ("stuck", ("d",))


@pytest.mark.parametrize("change", [lambda v: v * 1e-100, lambda v: v * 1e100, lambda v: v + 1e9])
def test_units_do_not_matter(recording, noise, change):
    values = FAULTS["Three times as loud"](noise(size=3000), ONSET)
    (plain,), (changed,) = recording(values).alarms(), recording(change(values)).alarms()
    assert abs(changed.index - plain.index) <= 16


@pytest.mark.parametrize("row", [0, 20])
def test_a_glitch_at_the_start_blinds_nothing(recording, noise, row):
    values = FAULTS["Three times as loud"](noise(size=3000), ONSET)
    values[row] = 1e30
    (alarm,) = recording(values).alarms()
    assert "louder" in alarm.summary


def test_sensitivity_orders_the_counts_and_size_the_severity(recording, noise):
    values = noise(size=6000)
    values[[1000, 2500, 4000]] = 5, 9, 100
    low, normal, high = map(recording(values).alarms, ("low", "normal", "high"))
    assert len(low) <= len(normal) <= len(high) > len(low)
    assert normal[-1].severity > normal[-2].severity


def test_a_steep_ramp_is_one_trend(recording):
    random = np.random.default_rng(0)
    values = random.normal(60, 0.002, 2000)
    values[800:] += random.gamma(2, 0.01, 1200).cumsum()
    assert [alarm.kind for alarm in recording(values).alarms()] == ["trend"]


@pytest.mark.parametrize("timed", [True, False])
def test_weekly_trips_are_not_frequent_in_hourly_rows(recording, timed):
    random = np.random.default_rng(1)
    values, starts = random.normal(76, 0.5, 2200), 150 + np.cumsum(random.integers(110, 230, 9))
    for start in starts:
        values[start : start + 5] -= 76
    alarms = recording(values, 1.7e9 + 3600 * np.arange(2200) if timed else None).alarms()
    assert [alarm.onset for alarm in alarms] == starts.tolist()


def test_steps_that_never_come_back_are_not_frequent(recording, noise):
    starts = 500 + np.random.default_rng(1).integers(300, 800, 12).cumsum()
    values = noise(size=8000) + 60 * np.searchsorted(starts, np.arange(8000), "right")
    assert [(a.onset, a.end) for a in recording(values).alarms()] == [(s, None) for s in starts]


def test_a_repeat_of_a_fault_is_not_learnt_however_slight(recording, noise):
    values = noise(size=8000)
    for start, size in zip(TRIPS, [14, *[9] * 8], strict=True):
        values[start : start + 5] -= size
    assert [alarm.onset for alarm in after(recording(values).alarms(), 1000)] == TRIPS


@pytest.mark.parametrize("period", [140, 230, 290])
def test_a_heartbeat_is_soon_normal_and_hides_no_surge(recording, noise, period):
    lengths = np.random.default_rng(period).uniform(0.96, 1.04, 60) * period
    values = noise(0, 0.01, 6000)
    for beat in lengths.cumsum():
        values += np.exp(-(((np.arange(6000) - beat) / 4) ** 2))
    values[5950:5955] += 4
    assert [alarm.onset for alarm in after(recording(values).alarms(), 5 * period)] == [5950]


@pytest.mark.parametrize("phase", [0.25, 0.7])
def test_a_slow_cycle_is_normal_once_it_has_come_round(recording, noise, phase):
    values = 30 * np.sin(2 * np.pi * (np.arange(8000) / 1440 + phase)) + noise(size=8000)
    alarms = recording(values).alarms()
    assert all(alarm.end is not None and alarm.end < 1600 for alarm in alarms)


def test_wear_that_comes_again_after_a_repair_is_news_again(recording, noise):
    life = np.maximum(0, np.arange(3000) - 1000) / 100
    alarms = recording(noise(size=6500) + np.r_[life, life, np.zeros(500)]).alarms()
    assert [alarm.kind for alarm in alarms] == ["trend", "trend"]
    assert [alarm.end for alarm in alarms] == pytest.approx([3000, 6000], abs=10)


def test_a_machine_that_starts_after_a_long_rest_is_one_alarm(recording, noise):
    rows = np.arange(3000)
    values = (20 + 8 * np.sin(rows / 15) + noise(0, 2, 3000)) * (rows >= 600)
    assert [(alarm.onset, alarm.end) for alarm in recording(values).alarms()] == [(600, None)]


@pytest.mark.parametrize(("level", "count"), [(50.02, 0), (55, 1)])
def test_a_value_that_never_changed_may_move_by_a_trifle(recording, level, count):
    assert len(recording(np.r_[np.full(2000, 50.0), np.full(20, level)]).alarms()) == count


def test_an_offices_week_follows_the_local_clock_from_its_first_weekend(recording, noise):
    times = datetime(2024, 2, 19, tzinfo=UTC).timestamp() + 900.0 * np.arange(96 * 47)
    days, seconds = np.divmod(local_seconds(times, "Europe/Berlin"), 86_400)
    working = ((days + 3) % 7 < 5) & (seconds >= 8 * 3600) & (seconds < 18 * 3600)
    signal = recording(noise(20, 2, times.size) + 60 * working, times)
    assert after(signal.alarms(zone="Europe/Berlin"), 300) == []


@pytest.mark.parametrize("lag", [0.5, 0.8, 0.95])
def test_a_gradual_recovery_is_the_end_of_a_trip_and_no_other_alarm(recording, noise, lag):
    stopped = (np.arange(4000) >= 2000) & (np.arange(4000) < 2400)
    values = noise(76, 0.6, 4000) - lfilter([1 - lag], [1, -lag], 76.0 * stopped)
    (alarm,) = after(recording(values).alarms(), 1000)
    assert alarm.onset == 2000 and 2400 <= alarm.end < 2400 + 7 / (1 - lag)


@pytest.mark.parametrize("rows", [100, 400])
@pytest.mark.parametrize("ramp", [4, 20, 80])
def test_a_restart_that_takes_a_while_is_the_end_of_the_trip(recording, noise, rows, ramp):
    back = 1500 + rows + ramp
    values = noise(size=2600) + np.interp(
        np.arange(2600), [1499, 1500, 1500 + rows, back], [200, 50, 50, 200]
    )
    (alarm,) = recording(values).alarms()
    assert (alarm.onset, alarm.end) == (1500, pytest.approx(back, abs=3))


def test_a_leap_through_normal_ends_no_shift_and_the_return_ends_both(recording, noise):
    values = noise(size=4000) + np.repeat([0, 30, -30, 0], 1000)
    values[1500:1503] = -30
    found = [(alarm.onset, alarm.end) for alarm in recording(values).alarms()]
    assert found == [(1000, 3000), (1500, 1503), (2000, 3000)]


def test_a_spike_does_not_end_a_quiet_spell(recording, noise):
    values = noise(size=3600) / np.where(np.arange(3600) < ONSET, 1, 4)
    values[3000:3003] += 12
    assert [alarm.end for alarm in recording(values).alarms()] == [None, 3003]


def test_a_channel_that_joins_late_is_as_young_as_its_samples(recording, noise):
    values = noise(0, 0.01, 3000)
    for beat in np.random.default_rng(0).uniform(190, 210, 15).cumsum():
        values += np.exp(-(((np.arange(3000) - beat) / 4) ** 2))
    early, late = (recording(np.r_[np.full(n, np.nan), values]).alarms() for n in (0, 2000))
    assert [alarm.onset + 2000 for alarm in early] == [alarm.onset for alarm in late]


def test_a_constant_that_moves_twice_stays_out_twice(recording):
    values = np.repeat([50.0, 55, 50, 55, 50], [2000, 500, 1000, 300, 200])
    assert [(a.onset, a.end) for a in recording(values).alarms()] == [(2000, 2500), (3500, 3800)]


def test_early_outages_are_not_taken_for_first_nights(recording, noise):
    values, starts = noise(50, 1, 3000), [150, 900, 2400]
    for start in starts:
        values[start : start + 300] = 0
    found = [(one.onset, one.end) for one in recording(values).alarms() if one.kind == "stuck"]
    assert found == [(start, start + 300) for start in starts]


def test_a_mild_trip_is_news_however_often_it_has_come(recording, noise):
    starts = 1000 + np.cumsum(np.random.default_rng(0).integers(900, 2400, 15))
    values = noise(size=starts[-1] + 500)
    for start in starts:
        values[start : start + 40] -= 8
    assert [alarm.onset for alarm in recording(values).alarms()] == pytest.approx(starts, abs=2)


def test_a_long_outage_makes_no_habit_of_short_ones(recording, noise):
    values, outages = noise(size=6000), [(2000, 3000), (3400, 3460), (3910, 3970), (4700, 4760)]
    for start, stop in outages:
        values[start:stop] = np.nan
    assert [(alarm.onset, alarm.end) for alarm in recording(values).alarms()] == outages


@pytest.mark.parametrize(("cycle", "size"), [(0, 3), (0, 4), (0, 5), (10, 20)])
def test_the_return_from_a_slight_shift_is_no_other_alarm(recording, noise, cycle, size):
    values = noise(size=7000) + cycle * np.sin(np.arange(7000) / 8)
    values[3000:5000] += size
    (alarm,) = after(recording(values).alarms())
    assert abs(alarm.onset - 3000) < 10 and abs(alarm.end - 5000) < 10


def test_a_spike_down_to_the_old_level_is_no_return(recording, noise):
    values = noise(size=5000)
    values[2000:] += 30
    values[4000] -= 30
    shift, spike = recording(values).alarms()
    assert (shift.end, spike.onset, spike.end) == (None, 4000, 4001)


def test_a_swell_that_is_over_is_told_by_its_peak(recording, noise):
    values = noise(size=5000)
    values[3000:3600] += 20 * np.sin(np.linspace(0, np.pi, 600))
    (alarm,) = recording(values).alarms()
    assert alarm.contributions[0].value == pytest.approx(20, abs=1)


def test_a_failed_start_leaves_later_commands_quiet(recording, noise):
    running = np.ones(8000)
    for start, rows in [(500, 90), (1100, 200), (1900, 70), (2600, 150), (4000, 100), (4600, 120)]:
        running[start : start + rows] = 0
    working = running.copy()
    working[4100:4220] = 0
    flow = lfilter([0.5], [1, -0.5], 76 * working, zi=[38])[0] + noise(0, 0.5, 8000)
    (alarm,) = recording(np.c_[flow, running], inputs=1).alarms()
    assert 4100 < alarm.index < 4140 and abs(alarm.end - 4220) < 10


def test_wear_is_a_trend_where_the_inputs_move_a_channel_more(recording, noise):
    rows = np.arange(16_000)
    load = 50 + 20 * np.sin(rows / 90) + lfilter([1], [1, -0.98], noise(size=16_000))
    heat = 0.8 * load + noise(size=16_000) + np.maximum(rows - 10_000, 0) / 2000
    (alarm,) = recording(np.c_[heat, load], inputs=1).alarms()
    assert alarm.kind == "trend" and 10_000 < alarm.index < 14_000
    assert alarm.summary.startswith("flow drifted to")


def test_a_huge_spike_is_seen_on_a_channel_that_its_inputs_explain(recording, noise):
    load = noise(50, 5, 3000)
    heat = 2 * load + noise(size=3000)
    heat[2500] = 1e5
    assert [alarm.index for alarm in after(recording(np.c_[heat, load], inputs=1).alarms())] == [
        2501
    ]


def test_a_short_reference_allows_for_what_it_has_not_seen(recording):
    signals = (recording(np.random.default_rng(seed).normal(size=5000)) for seed in range(6))
    assert sum(len(signal.alarms(reference=300)) for signal in signals) <= 1


@pytest.mark.parametrize("rows", [400, 3000])
@pytest.mark.parametrize("fault", ["quieter", "louder", "ringing"])
@pytest.mark.parametrize("signal", ["White noise", "Sine in noise"])
def test_the_end_of_another_loudness_is_no_other_alarm(recording, signal, fault, rows):
    values = NORMAL[signal](4500 + rows, np.random.default_rng(2))
    during = values[3000 : 3000 + rows]
    during *= {"quieter": 0.15, "louder": 3}.get(fault, 1)
    during += (fault == "ringing") * 4 * np.sin(np.arange(rows) / 3)
    (alarm,) = after(recording(values).alarms())
    assert abs(alarm.end - 3000 - rows) < 100


def test_a_machine_that_was_first_seen_idle_trips_once_running_is_its_normal(recording, noise):
    values = noise(size=6000)
    values[500:] += 76
    values[5000:5100] -= 76
    start, trip = recording(values).alarms(accept_after=500)
    assert (start.outcome, trip.onset, trip.end) == ("accepted", 5000, 5100)


def test_wear_hides_no_trip_and_does_not_take_its_figures(recording, noise):
    rows = np.arange(14_000)
    speed = 50 + 20 * np.sin(rows / 90) + lfilter([1], [1, -0.98], noise(size=14_000))
    flow = 0.8 * speed + noise(size=14_000) - 3 * np.clip((rows - 6000) / 4000, 0, 1)
    flow[13_000:] -= 30
    signal = recording(np.c_[flow, speed], inputs=1)
    signal.feed(detectors := signal.detectors())
    wear, trip = detectors.open
    assert (wear.kind, trip.onset) == ("trend", 13_000)
    assert wear.expected - wear.value == pytest.approx(3, abs=1.5)


def test_a_quiet_spell_hides_no_change_of_pace(recording, noise):
    pace = np.where((np.arange(7000) // 400) == 15, 2.2, 1) / 8
    values = np.sin(pace.cumsum()) * np.where(np.arange(7000) > 3000, 0.3, 1) + noise(0, 0.05, 7000)
    assert 6000 < after(recording(values).alarms(), 4000)[0].index < 6100


@pytest.mark.parametrize("seed", [0, 4])
def test_a_swing_from_one_side_to_the_other_leaves_nothing_open(recording, seed):
    values = np.random.default_rng(seed).normal(size=7000)
    values[3000:5000] += np.repeat([8, -8], 1000)
    ends = [alarm.end for alarm in after(recording(values).alarms())]
    assert ends == pytest.approx([4000, 5000], abs=20)


def test_channels_that_trip_together_do_not_explain_each_other(recording, noise):
    running = np.ones(6000)
    for start in (350, 900, 1300, 1950, 2500, 3100):
        running[start : start + 150] = 0
    speed = lfilter([0.3], [1, -0.7], running * (np.arange(6000) < 3450), zi=[0.7])[0]
    values = np.c_[76 * speed + noise(0, 0.8, 6000), 4.2 * speed + noise(0, 0.05, 6000), running]
    (alarm,) = after(recording(values, inputs=1).alarms(), 3000)
    assert (alarm.kind, alarm.onset, alarm.end) == ("shift", 3450, None)

"""What is raised, how soon, and in what words."""

import re

import numpy as np
import pytest

from benchmarks.incidents import FAULTS, NORMAL, STEADY
from benchmarks.signals import ar

ONSET = 2000
EXPECTED = {
    "Frozen": ("stuck", 100),
    "Missing": ("missing", 100),
    "A step of 6 deviations": ("shift", 100),
    "Three times as loud": ("shift", 200),
    "A third as loud": ("shift", 400),
}


def after(alarms, row=ONSET):
    return [alarm for alarm in alarms if alarm.index > row]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("signal", ["White noise", "AR(4)", "Sine in noise"])
def test_a_fault_is_one_alarm_of_its_kind_and_soon(recording, signal, fault):
    values = FAULTS[fault](NORMAL[signal](ONSET + 1500, np.random.default_rng(2)), ONSET)
    (alarm,) = after(recording(values).alarms())
    kind, delay = EXPECTED[fault]
    assert alarm.kind == kind
    assert alarm.index <= ONSET + delay
    assert abs(alarm.onset - ONSET) <= 100


def test_steady_signals_stay_quiet(recording):
    random = np.random.default_rng(3)
    counts = [len(recording(make(8000, random)).alarms()) for make in STEADY.values()]
    assert np.mean(counts) <= 2


@pytest.mark.parametrize("rows", [1, 10])
@pytest.mark.parametrize("size", [15, 1e9])
def test_a_spike_is_an_anomaly_that_soon_ends(recording, noise, rows, size):
    values = noise(76, 1, 3000)
    values[ONSET : ONSET + rows] += size
    (alarm,) = recording(values).alarms()
    assert (alarm.kind, alarm.onset, alarm.index) == ("anomaly", ONSET, ONSET + 1)
    assert alarm.end < ONSET + 200
    assert re.fullmatch(r"flow rose to [\d,]+ when about 7[56] was expected\.", alarm.summary)


def test_a_shift_is_told_in_the_signals_figures_and_ends_with_it(recording, noise):
    values = noise(76, 0.5, 6000)
    values[4000:4300] -= 25
    news = recording(values, 2.0 * np.arange(6000)).news()
    assert len({alarm.key for alarm in news}) == 1
    assert news[-2].summary.startswith("flow fell from 76 to 51, and has stayed there for ")
    assert re.fullmatch(
        r"flow fell from 76 to 51, and stayed there for 1\d minutes\.", str(news[-1])
    )
    assert 4300 < news[-1].end < 4800


def test_a_new_normal_is_accepted_and_the_next_change_is_seen(recording, noise):
    values = noise(size=7000) + 8 * (np.arange(7000) >= 2000) + 8 * (np.arange(7000) >= 5000)
    first, second = recording(values).alarms()
    assert first.end < 3000
    assert first.summary.endswith("is the new normal.")
    assert 5000 < second.index < 5100


def test_a_slow_ramp_is_one_shift(recording, noise):
    values = noise(size=6000) + np.maximum(0, np.arange(6000) - ONSET) / 300
    (alarm,) = recording(values).alarms()
    assert (alarm.kind, alarm.end) == ("shift", None)
    assert ONSET < alarm.index < ONSET + 600


def test_a_steady_trend_is_normal(recording, noise):
    assert recording(noise(size=6000) + np.arange(6000) / 10).alarms() == []


def test_a_change_of_spectrum_alone_is_a_shift(recording, noise):
    slow = ar(1000, (0.8,))
    (alarm,) = recording(np.r_[noise(size=4000), slow / slow.std()]).alarms()
    assert alarm.kind == "shift"
    assert 4000 < alarm.index < 4400


def test_channels_that_part_are_a_shift(recording, noise):
    first = ar(3000, (0.8,))
    second = np.r_[first[:ONSET], ar(1000, (0.8,), seed=1)] + noise(0, 0.3, 3000)
    (alarm,) = recording(np.c_[first, second]).alarms()
    assert (alarm.kind, alarm.channels) == ("shift", ("flow", "b"))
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


def test_one_outage_does_not_excuse_the_next_but_a_routine_does(recording, noise):
    values = noise(size=12_000)
    for start in range(2000, 12_000, 2000):
        values[start : start + 100] = np.nan
    alarms = recording(values).alarms()
    assert [(alarm.kind, alarm.onset) for alarm in alarms] == [("missing", 2000), ("missing", 4000)]
    assert alarms[0].summary == "flow went missing, and stayed away for 100 rows."


def test_an_outage_during_a_shift_has_its_own_alarm(recording, noise):
    values = noise(size=4600) + 8 * (np.arange(4600) >= 4000)
    values[4300:] = np.nan
    shift, outage = recording(values).alarms()
    assert (shift.kind, outage.kind, outage.onset) == ("shift", "missing", 4300)
    assert re.search(r"for (29\d|30\d) rows", shift.summary)


@pytest.mark.parametrize(("lost", "kind"), [(np.nan, "missing"), (0.0, "stuck")])
@pytest.mark.parametrize("offset", [0, 15])
def test_an_outage_ends_when_the_channel_returns_at_any_level(recording, noise, lost, kind, offset):
    values = noise(50, 1, 2700)
    values[ONSET : ONSET + 200] = lost
    values[ONSET + 200 :] += offset
    outage, *later = recording(values).alarms()
    assert (outage.kind, outage.end) == (kind, ONSET + 208)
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


def test_alarms_end_on_a_channel_that_fills_every_other_row(recording, noise):
    values = noise(50, 1, 4000)
    values[[3000, 3500]] += 30, -30
    values[1::2] = values[ONSET : ONSET + 200] = np.nan
    alarms = after(recording(values).alarms())
    assert [alarm.kind for alarm in alarms] == ["missing", "anomaly", "anomaly"]
    assert all(alarm.end < alarm.onset + 250 for alarm in alarms)


def test_an_outage_that_began_with_a_spike_ends_as_soon_as_any(recording, noise):
    values = noise(50, 1, 8200)
    values[8000], values[8001:8021] = 90, np.nan
    (alarm,) = after(recording(values).alarms(), 8000)
    assert (alarm.kind, alarm.end) == ("missing", 8029)


def test_a_spike_is_not_accepted_with_a_new_normal(recording, noise):
    values = noise(size=2700) + 10 * (np.arange(2700) >= ONSET)
    values[2520] += 100
    shift, spike = recording(values).alarms()
    assert 2490 < shift.end < spike.onset == 2520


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
    assert (alarm.kind, alarm.index) == ("missing", 601)
    assert alarm.summary.endswith("for 2 hours.")


@pytest.mark.parametrize("values", [np.zeros(2000), np.full(2000, np.nan)])
def test_a_channel_that_never_moved_is_neither_stuck_nor_missing(recording, values):
    assert recording(values).alarms() == []


def test_channels_share_an_incident_but_not_an_unrelated_one(recording, noise):
    values = noise(size=(5000, 4))
    values[4000:, :3] += 8
    values[4500:, 3] = 0.5
    together, apart = recording(values).alarms()
    assert (together.kind, together.channels) == ("shift", ("flow", "b", "c"))
    assert (apart.kind, apart.channels) == ("stuck", ("d",))


@pytest.mark.parametrize("change", [lambda v: v * 1e-100, lambda v: v * 1e100, lambda v: v + 1e6])
def test_units_do_not_matter(recording, noise, change):
    values = FAULTS["Three times as loud"](noise(size=3000), ONSET)
    (plain,), (changed,) = recording(values).alarms(), recording(change(values)).alarms()
    assert abs(changed.index - plain.index) <= 16


def test_a_glitch_at_the_start_blinds_nothing(recording, noise):
    values = FAULTS["Three times as loud"](noise(size=3000), ONSET)
    values[0] = 1e30
    (alarm,) = recording(values).alarms()
    assert "louder" in alarm.summary


def test_sensitivity_orders_the_counts_and_size_the_severity(recording, noise):
    values = noise(size=6000)
    values[[1000, 2500, 4000]] = 5, 9, 100
    low, normal, high = map(recording(values).alarms, ("low", "normal", "high"))
    assert len(low) <= len(normal) <= len(high) > len(low)
    assert normal[-1].severity > normal[-2].severity

"""An alarm's life: what it says, what joins it, what ends it, and what it outlives."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from phasewatch import detect, scan
from phasewatch.alarms.alarm import Alarm, Feedback
from phasewatch.monitor.monitor import Monitor, Past
from phasewatch.monitor.options import Setup
from phasewatch.monitor.windows import judge_window

ROWS = np.arange(3000)
START = 1.8e9


@pytest.fixture
def noise():
    return np.random.default_rng(1).normal


def during(first, stop=10**9):
    return (first <= ROWS) & (stop > ROWS)


def incidents(*given, **options):
    return [alarm for alarm in detect(*given, **options) if alarm.contributions]


class Stream:
    """A monitor with its log and its alarms, as a session holds them. Rows are a minute apart."""

    def __init__(self, values, **setup):
        self.values = np.ascontiguousarray(values).reshape(len(values), -1)
        self.setup = {"channels": list("abc")[: self.values.shape[1]], "model": {"kind": "linear"}}
        self.setup |= setup
        self.monitor, self.answers, self.news = Monitor(Setup(**self.setup)), [], []

    @property
    def alarms(self):
        return list({alarm.key: alarm for alarm in self.news}.values())

    def past(self, start=0):
        count = self.monitor.count
        rows = self.values[:count], np.concatenate(self.answers), START + 60.0 * ROWS[:count]
        return Past(0, *rows).between(start, count)

    def until(self, stop, size=10**9):
        for first in range(self.monitor.count, stop, size):
            part = slice(first, min(stop, first + size))
            self.answers.append(self.monitor.take(self.values[part], START + 60.0 * ROWS[part]))
            self.news += self.monitor.alarms()
        return self

    def change(self, **setup):
        self.setup |= setup
        self.monitor = self.monitor.changed(Setup(**self.setup), self.past())
        self.news += self.monitor.alarms()
        return self

    def restart(self, snapshot=None, start=0):
        monitor, known = self.monitor, [alarm for alarm in self.alarms if alarm.end is None]
        state = snapshot or monitor.snapshot()
        self.monitor = Monitor.restore(monitor.setup, state, None, self.past(start))
        self.monitor.resume(known)
        self.news += self.monitor.alarms()
        return self

    def say(self, label, alarm):
        return self.change(feedback=[Feedback.on(alarm, label, self.monitor.count)])


def test_a_spike_is_one_row_long(noise):
    (alarm,) = incidents(noise(76, 1, 3000) + 20 * during(2000, 2001), times=START + 60 * ROWS)
    assert (alarm.kind, alarm.onset, alarm.end, alarm.outcome) == (
        "anomaly",
        2000,
        2001,
        "returned",
    )
    assert alarm.end_time - alarm.onset_time == timedelta(minutes=1)
    assert re.fullmatch(r"value rose to 9\d when about 7[56] was expected\.", alarm.summary)


def test_a_shift_stays_open_while_it_lasts_and_ends_where_it_came_back(noise):
    values = noise(76, 0.5, 3000) - 25 * during(600, 2700)
    (standing,) = incidents(values[:2400], rate=1 / 60)
    assert (standing.end, standing.outcome, standing.escalations) == (None, None, 0)
    assert standing.summary == "value fell from 76 to 51, and has stayed there for 30 hours."
    (ended,) = incidents(values, rate=1 / 60)
    assert (ended.key, ended.end, ended.outcome) == (standing.key, 2700, "returned")
    assert ended.summary == "value fell from 76 to 51, and stayed there for 35 hours."


@pytest.mark.parametrize("length", [600, "10h"])
def test_a_change_is_accepted_by_time_only_if_that_is_asked(noise, length):
    values = noise(size=3000) + 10 * during(1000) + 10 * during(2500)
    first, second = incidents(values, times=START + 60 * ROWS, accept_after=length)
    assert first.outcome == "accepted" and first.end in (1600, 1601)
    assert first.summary.endswith("was accepted after 10 hours.")
    assert (second.onset, second.end) == (2500, None)


def test_an_open_alarm_is_as_long_as_it_has_lasted_whenever_it_is_read(noise):
    (alarm,) = Stream(np.where(during(1000), 3.5, noise(size=3000))).until(1100).alarms
    later = alarm.dated(lambda row: START + 60 * row).at(7000, START + 60 * 6999)
    assert later.summary == "a froze at 3.5, and has stayed there for 4.2 days."
    assert Alarm.model_validate_json(later.model_dump_json()) == later


def test_a_growing_fault_escalates_and_keeps_its_figures_current_in_few_revisions(noise):
    stream = Stream(noise(0.06, 0.003, 3000) + 0.39 * np.maximum(0, ROWS - 1000) / 2000).until(3000)
    (alarm,) = stream.alarms
    assert 1 <= alarm.escalations <= 5 and alarm.severity > 0.8
    assert alarm.contributions[0].value == pytest.approx(0.45, rel=0.1)
    assert len(stream.news) < 100


@pytest.mark.parametrize("column", [0, 1])
def test_a_trip_is_not_hidden_by_a_nuisance_that_stands_open(noise, column):
    values = noise(76, 0.5, (3000, 2))
    values[2000:, 0] += 3
    values[2100:, column] -= 76
    nuisance, trip = incidents(values, channels=["a", "b"])
    assert (nuisance.channels, trip.channels, trip.onset) == (("a",), ("ab"[column],), 2100)
    assert trip.severity > nuisance.severity


def test_channels_come_in_the_order_in_which_they_left_normal(noise):
    steps = np.column_stack([16 * during(2020), 0 * ROWS, -9 * during(2000), 12 * during(2006)])
    (alarm,) = incidents(noise(50, 1, (3000, 4)) + steps, channels=list("abcd"))
    assert alarm.channels == ("c", "d", "a") and alarm.summary.startswith("c fell from ")
    parts = alarm.contributions
    assert [part.onset for part in parts] == pytest.approx([2000, 2006, 2020], abs=1)
    assert [part.value - part.expected for part in parts] == pytest.approx([-9, 12, 16], abs=1)
    assert sum(part.share for part in parts) == pytest.approx(1)


def test_wear_that_comes_in_small_steps_is_one_alarm():
    random, worn = np.random.default_rng(0), ROWS[:2000] > 800
    values = random.normal(60, 0.002, 2000) + (random.gamma(2, 0.01, 2000) * worn).cumsum()
    (alarm,) = incidents(values)
    assert alarm.summary.startswith("value rose steadily from 60 to 8")


def test_a_repeat_is_news_and_is_counted(noise):
    values = noise(size=3000) + 12 * (during(900, 940) | during(1530, 1570) | during(2710, 2750))
    assert [alarm.repeats for alarm in incidents(values)] == [0, 1, 2]


def test_a_gap_in_time_is_one_alarm_from_when_the_rows_stopped(noise):
    times = START + 60 * ROWS + 3 * 3600 * during(2000)
    gap, shift = incidents(noise(size=(3000, 2)) + 12 * during(2000)[:, None], times=times)
    assert (gap.kind, gap.key, gap.channels) == ("missing", "silent:2000", ("0", "1"))
    assert (gap.onset_time.timestamp(), gap.end_time.timestamp()) == (times[1999] + 60, times[2000])
    assert gap.summary == "No rows arrived for 3 hours; they usually come every 60 seconds."
    assert (shift.onset, shift.duration) == (2000, 60_000)


def test_every_revision_is_the_same_however_rows_are_cut_or_the_monitor_restarted(noise):
    values = noise(size=(3000, 2)) + np.column_stack([9 * during(700, 1500), ROWS / 100])
    values[1200:1300, 1] = np.nan
    options = {"limits": {"b": (None, 25)}, "accept_after": "9h"}
    whole = Stream(values, monitor=options).until(3000)
    cut = Stream(values, monitor=options).until(760, 1).restart().until(1250, 7).restart()
    assert cut.until(3000, 333).news == whole.news
    assert {"shift", "missing", "trend", "limit"} <= {alarm.kind for alarm in whole.news}


CHANGES = {
    "model": lambda stream: stream.change(model={"kind": "auto"}),
    "sensitivity": lambda stream: stream.change(monitor={"sensitivity": "low", "window": 300}),
    "reference": lambda stream: stream.change(monitor={"reference": 800}),
    "off and on": lambda stream: (
        stream.change(monitor=None).until(1500).restart().change(monitor={})
    ),
    "off": lambda stream: stream.change(monitor=None),
    "release": lambda stream: stream.restart(stream.monitor.predictor.to_bytes()),
    "short log": lambda stream: stream.restart(stream.monitor.predictor.to_bytes(), 1100),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("fault", [np.nan, 0.5, "shift"])
def test_no_change_of_settings_or_release_ends_an_alarm(noise, change, fault):
    values = noise(size=3000)
    values[1000:2400] = values[1000:2400] + 12 if fault == "shift" else fault
    stream = Stream(values).until(1300)
    (alarm,) = stream.alarms
    CHANGES[change](stream)
    assert [(one.key, one.end) for one in stream.until(2400).alarms] == [(alarm.key, None)]
    ended, *later = stream.until(3000).alarms
    assert all(change == "short log" and fault == "shift" for _ in later)
    assert (ended.kind, ended.onset, ended.outcome) == (alarm.kind, 1000, "returned")
    assert abs(ended.end - 2400) <= 2 and ended.duration == 60 * (ended.end - 1000)


@pytest.mark.parametrize("kind", ["stuck", "shift"])
def test_an_alarm_that_was_stored_as_a_sentence_is_carried_on(noise, kind):
    values = noise(size=3000)
    values[1000:2400] = 0.5 if kind == "stuck" else values[1000:2400] + 12
    stream = Stream(values).until(1300)
    old = {"kind": kind, "channels": ["a"], "index": 1017, "onset": 1000, "severity": 0.7}
    stream.news = [Alarm.model_validate(old | {"summary": "a went wrong for 31 minutes."})]
    assert stream.alarms[0].summary == "a went wrong for 31 minutes."
    (alarm,) = stream.restart(stream.monitor.predictor.to_bytes()).until(3000).alarms
    assert (alarm.index, alarm.kind) == (1017, kind) and abs(alarm.end - 2400) <= 2
    assert alarm.summary.endswith("for 23 hours.")


def test_older_rows_that_are_learnt_later_end_no_alarm_and_move_no_row(noise):
    values = noise(size=(3000, 2))
    values[300:, 0] = np.nan
    stream = Stream(values).until(400)
    older = noise(size=(2000, 2)), START + 60.0 * np.arange(-2000, 0)
    stream.monitor = stream.monitor.primed(*older, stream.past())
    stream.values[450, 1] = 12
    outage, spike = stream.until(600).alarms
    assert (outage.onset, outage.end, spike.onset, spike.end) == (300, None, 450, 451)


def test_inputs_can_be_changed_and_a_tag_retired(noise):
    values = noise(size=(3000, 3))
    values[1000:, 2] = values[1200:, 0] = np.nan
    stream = Stream(values).until(1300)
    stream.change(channels=["a", "c"], inputs=["b"])
    stream.values = np.ascontiguousarray(values[:, [0, 2, 1]])
    stream.answers = [np.concatenate(stream.answers)[:, [0, 2]]]
    stream.until(1500).change(retired=["c"]).until(2000)
    outcomes = [(alarm.channels, alarm.end, alarm.outcome) for alarm in stream.alarms]
    assert outcomes == [(("c",), 1500, "accepted"), (("a",), None, None)]
    assert stream.change(retired=[]).alarms[-1].channels == ("c",) and len(stream.alarms) == 3


@pytest.mark.parametrize("then", ["nothing", "model", "release", "reference", "short log"])
def test_normal_ends_an_alarm_and_stops_ones_like_it_and_nothing_else(noise, then):
    values = noise(size=(3000, 2))
    values[:, 0] += 12 * (during(1000, 1100) | during(1630, 1730)) - 12 * during(2200, 2300)
    values[:, 1] += 12 * during(2600, 2700)
    stream = Stream(values).until(1080)
    (taught,) = stream.say("normal", stream.alarms[0]).alarms
    assert (taught.end, taught.outcome) == (1080, "accepted")
    CHANGES.get(then, id)(stream.until(1500))
    assert [alarm.onset for alarm in stream.until(3000).alarms] == [1000, 2200, 2600]


@pytest.mark.parametrize("which", [0, 1])
def test_normal_leaves_another_alarm_on_the_channel_open(noise, which):
    stream = Stream(noise(size=3000) + 8 * during(1000) + 90 * during(1400)).until(1500)
    outcomes = [
        one.outcome for one in stream.say("normal", stream.alarms[which]).until(1600).alarms
    ]
    assert outcomes == [["accepted", None], [None, "accepted"]][which]


@pytest.mark.parametrize("then", ["nothing", "reference"])
def test_normal_can_be_taken_back(noise, then):
    stream = Stream(noise(size=3000) + 12 * during(1000)).until(1200)
    CHANGES.get(then, id)(stream.say("normal", stream.alarms[0]).until(1500))
    assert [one.outcome for one in stream.change(feedback=[]).until(1600).alarms] == [
        "accepted",
        None,
    ]


def test_a_fault_is_not_accepted_by_time(noise):
    stream = Stream(noise(size=3000) + 12 * during(1000), monitor={"accept_after": 300}).until(1200)
    (alarm,) = stream.say("fault", stream.alarms[0]).until(3000).alarms
    assert alarm.end is None


def test_a_passed_limit_outlives_other_settings_and_is_accepted_by_moving_it(noise):
    limits = {"limits": {"a": (None, 40)}}
    stream = Stream(noise(50, 1, 3000), monitor=limits).until(100)
    stream.change(monitor=limits | {"sensitivity": "low"}).until(200).change(monitor=None)
    stream.until(300).change(monitor=limits).change(monitor={"limits": {"a": (None, 42)}})
    (alarm,) = stream.until(400).alarms
    assert (alarm.end, alarm.limit) == (None, 42)
    (alarm,) = stream.change(monitor={"limits": {"a": (None, 60)}}).until(800).alarms
    assert (alarm.end, alarm.outcome) == (400, "accepted")


def test_a_limit_that_was_called_normal_is_raised_when_it_is_next_passed(noise):
    values = noise(50, 1, 3000) - 30 * during(60, 120)
    stream = Stream(values, monitor={"limits": {"a": (None, 40)}}).until(20)
    stream.say("normal", stream.alarms[0]).until(140)
    assert [(one.onset, one.end) for one in stream.alarms if one.limit] == [(0, 20), (120, None)]


def test_a_reference_is_the_same_in_every_form(noise):
    values = noise(size=1500) + 30 * during(300, 301)[:1500] + 10 * during(1000)[:1500]
    dates = pd.date_range("2026-03-01", periods=1500, freq="min", tz="Europe/Berlin")
    series = pd.Series(values, dates)
    expected = detect(series, reference=500)
    assert expected.alarms[0].onset > 500 and expected.alarms[-1].onset == 1000
    naive, unix = ("2026-03-01", "2026-03-01 08:20"), dates.to_numpy("datetime64[s]")[[0, 500]]
    for form in (0, 500), "500m", (dates[0], dates[500]), naive, tuple(unix.astype(float)):
        assert detect(series, reference=form).alarms == expected.alarms


def test_another_recording_is_a_reference_from_the_first_row(noise):
    healthy = pd.DataFrame(noise((5, 70), 1, (1000, 2)), columns=["a", "b"])
    faulty = pd.DataFrame(noise((70, 17), 1, (300, 2)), columns=["b", "a"])
    (alarm,) = detect(faulty, reference=healthy)
    assert (alarm.channels, alarm.onset, alarm.end) == (("a",), 0, None)
    assert detect(faulty - [0, 12], reference=healthy).alarms == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reference": (400, 500)}, "none of the recording's rows"),
        ({"reference": (50, 20)}, "start before it stops"),
        ({"reference": ("2026-01-01", "2026-01-02")}, "no times"),
        ({"reference": np.ones((99, 3))}, "does not fit"),
        ({"accept_after": "2h"}, "needs a rate"),
        ({"zone": "Mars/Olympus"}, "not a time zone"),
    ],
)
def test_options_that_cannot_hold_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        detect(np.zeros(100), **options)


def test_scores_reach_one_where_an_alarm_is_raised(noise):
    values = noise(size=(3000, 2))
    values[2000, 1] += 20
    found = detect(values)
    assert found.score.shape == (3000, 2)
    assert np.argwhere(found.score >= 1)[0].tolist() == [2000, 1]


def test_a_scan_has_the_same_table_of_alarms(noise):
    values = noise(size=900) + 20 * during(700)[:900]
    table = scan(values).to_frame("polars", of="alarms")
    assert len(table) == 1 and table.equals(detect(values).to_frame("polars"))


def test_dates_come_back_in_the_zone_that_went_in(noise):
    values = noise(size=3000) + 20 * during(2000, 2001)
    dates = pd.date_range("2026-07-01", periods=3000, freq="min")
    due = datetime(2026, 7, 2, 9, 20, tzinfo=ZoneInfo("Asia/Kolkata"))
    aware, naive = pd.Series(values, dates.tz_localize("Asia/Kolkata")), pd.Series(values, dates)
    for found in detect(aware), detect(naive, zone="Asia/Kolkata"):
        assert found.alarms[0].onset_time.isoformat() == due.isoformat()
        assert found.to_frame()["onset_time"][0].isoformat() == due.isoformat()
        assert "2026-07-02 09:20:00 IST" in str(found)


def test_a_channel_that_was_accepted_before_the_others_is_not_said_to_be_back(noise):
    values = noise(size=(3000, 2)) + 20 * np.column_stack([during(1000), during(1004)])
    (alarm,) = incidents(values[:1500], accept_after=300)
    assert [one.outcome for one in alarm.contributions] == ["accepted", "accepted"]
    assert "was accepted" in alarm.summary and "came back" not in alarm.summary


def test_a_limit_that_is_passed_from_the_first_row_has_a_length_by_the_clock(noise):
    options = {"times": START + 60 * ROWS[:300], "limits": {"value": (None, 5)}}
    (alarm,) = incidents(noise(50, 0.1, 300), **options)
    assert alarm.summary.endswith("and has stayed above for 5 hours.")


def test_a_limit_that_is_passed_on_and_off_is_not_said_to_stay_passed(noise):
    values = noise(size=200) + 20 * (ROWS[:200] % 10 == 0) * (ROWS[:200] <= 50)
    (alarm,) = (one for one in incidents(values, limits={"value": (None, 15)}) if one.limit)
    assert alarm.summary.endswith("and was above it on and off for 51 rows.")


def test_a_warning_that_has_stalled_does_not_take_in_a_later_incident():
    noise = np.random.default_rng(6).normal
    values = noise(0, 0.05, 9000) + np.clip((np.arange(9000) - 1000) / 500, 0, 4)
    values[7000:] += noise(0, 0.07, 2000)
    warning, later = incidents(values[:7400], limits={"value": (None, 8)})
    assert (warning.limit, warning.eta, warning.end) == (8, None, None) and later.index > 7000


@pytest.mark.parametrize("faulty", [False, True])
def test_a_drift_that_is_a_fault_is_not_accepted_by_time(noise, faulty):
    alarm = Alarm(kind="became_nonlinear", channels=("a",), index=100, onset=50, severity=0.5)
    stream = Stream(noise(size=3000), monitor={"window": 128, "accept_after": 200}).until(100)
    stream.monitor.windows.progress.channels["a"].alarm = alarm
    if faulty:
        stream.say("fault", alarm)
    windows = stream.until(600).monitor.windows
    while window := windows.cut():
        windows.observe(window, judge_window(window))
    assert (alarm in stream.monitor.open) == faulty

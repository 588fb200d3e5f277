from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import dateutil.tz
import numpy as np
import pandas as pd
import pytest

from phasewatch import Predictor, detect
from phasewatch.signals.clock import Clock, find_gaps, on_grid
from phasewatch.signals.frames import date_column
from phasewatch.signals.table import Table, TimeAxis, as_table
from phasewatch.signals.zone_names import zone_name
from phasewatch.signals.zones import local_seconds, unix_seconds, zone_with

ZONES = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "+05:30"]
SUNDAY_TO_THURSDAY = pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu")
STEPS = ["D", "2D", "B", "W", "MS", "ME", "BMS", "BME", "QS", "QE", "YS", SUNDAY_TO_THURSDAY]


def unix(index):
    return index.as_unit("s").asi8.astype(float)


@pytest.mark.parametrize("zone", ZONES)
def test_local_time_is_that_of_pandas_and_can_be_undone(zone):
    index = pd.date_range("2022-12-01", "2025-02-01", freq="15min", tz="UTC")
    local = local_seconds(unix(index), zone)
    np.testing.assert_array_equal(local, unix(index.tz_convert(zone).tz_localize(None)))
    np.testing.assert_array_equal(unix_seconds(local, zone), unix(index))
    assert np.isnan(local_seconds(np.array([np.nan]), zone)).all()
    assert local_seconds(np.empty(0), zone).size == 0


def test_an_hourly_reading_that_comes_twice_in_autumn_is_two_hours():
    times = unix(pd.date_range("2024-10-26", periods=60, freq="h", tz="UTC"))
    local = local_seconds(times, "Europe/Berlin")
    np.testing.assert_array_equal(unix_seconds(local, "Europe/Berlin"), times)


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Halifax", "Australia/Adelaide"])
def test_changing_offsets_find_a_zone_that_has_them(zone):
    times = unix(pd.date_range("2024-01-01", periods=9000, freq="h"))
    local = local_seconds(times, zone)
    np.testing.assert_array_equal(local_seconds(times, zone_with(times, local - times)), local)


@pytest.mark.parametrize("text", ["Mars/Olympus", "Europe", "../zone", "+25:00", ""])
def test_what_is_no_zone_is_refused(text):
    with pytest.raises(ValueError, match="not a time zone"):
        zone_name(text)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize("step", STEPS, ids=str)
def test_a_calendar_step_is_a_step_like_any_other(step, zone):
    times = unix(pd.date_range("2023-12-06", periods=160, freq=step, tz=zone and ZoneInfo(zone)))
    past = np.delete(times[:60], [40, 41, 42])
    clock, parts = Clock(zone=zone), []
    for part in np.array_split(past, 9):
        parts.append(clock.advance(part))
        clock = Clock.from_bytes(clock.to_bytes())
    skipped = np.concatenate(parts)
    np.testing.assert_array_equal(skipped, Clock(zone=zone).advance(past))
    assert {row: count for row, count in enumerate(skipped) if count and row > 15} == {40: 3}
    assert step == SUNDAY_TO_THURSDAY or skipped.sum() == 3
    assert find_gaps(past, zone)[1].sum() == 3
    assert on_grid(times, times)[1] is None
    np.testing.assert_array_equal(clock.following(100), times[60:])
    clock.coast(7)
    assert clock.last == times[66]


@pytest.mark.parametrize(
    ("step", "length", "rows"),
    [("B", "2w", 10), ("B", "3d", 1), ("MS", "1y", 12), ("QS", "2y", 8), ("D", "1w", 7)],
)
def test_a_duration_counts_the_rows_that_are_due(step, length, rows):
    clock = Clock()
    clock.advance(unix(pd.date_range(end="2024-07-26", periods=40, freq=step)))
    assert clock.rows(length) == rows


def test_a_lost_weekend_of_daily_rows_is_a_gap():
    times = np.delete(unix(pd.date_range("2024-01-01", periods=60)), [33, 34])
    assert Clock().advance(times).sum() == 2


def test_a_clock_saved_with_no_zone_loads():
    state = np.zeros(37)
    state[1:4], state[5] = (2, 70, 10), 10
    clock = Clock.from_bytes(state.astype("<f8").tobytes())
    assert (clock.zone, clock.following(2).tolist()) == (None, [80, 90])


@pytest.mark.parametrize(
    ("info", "zone"),
    [
        (timezone(timedelta(hours=-4), "EDT"), "-04:00"),
        (timezone(timedelta(hours=5.5)), "+05:30"),
        (dateutil.tz.gettz("Europe/Paris"), "Europe/Paris"),
        (ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"),
        (dateutil.tz.tzutc(), "UTC"),
    ],
)
def test_dates_come_back_in_the_zone_that_went_in(info, zone):
    index = pd.date_range(datetime(2024, 6, 1, 12, tzinfo=info), periods=3, freq="h")
    values = np.arange(3.0)
    for table in (
        as_table(pd.Series(values, index)),
        as_table(values, times=index),
        as_table(values, times=list(index.to_pydatetime())),
    ):
        assert (table.zone, table.times.tolist()) == (zone, unix(index).tolist())
    for library in ("pandas", "polars"):
        dates = date_column(table.times, library, table.zone).to_list()
        assert [date.isoformat() for date in dates] == [date.isoformat() for date in index]


def test_dates_with_no_zone_are_read_in_the_one_that_is_given():
    index = pd.date_range("2024-10-27", periods=30, freq="10min", tz="Europe/Berlin")
    table = as_table(pd.Series(1.0, index.tz_localize(None)), zone="Europe/Berlin")
    np.testing.assert_array_equal(table.times, unix(index))
    assert TimeAxis(table).label(18) == "2024-10-27 02:00:00+01:00"


def test_an_axis_dates_rows_across_blocks_and_past_the_end():
    times = unix(pd.date_range("2024-01-01", periods=12, freq="MS"))
    axis = TimeAxis(*(Table(np.ones((6, 1)), ("a",), t, dated=True) for t in np.split(times, 2)))
    labels = [axis.label(row)[:10] for row in (0, 7, 13)]
    assert labels == ["2024-01-01", "2024-08-01", "2025-02-01"]


def within(spells, freq, zone=None, start="2024-02-19", weeks=9):
    """The times in spells of (weekdays, first hour, hour of closing)."""
    index = pd.date_range(start, periods=weeks * 7 * 288, freq="5min", tz=zone)
    index = index[(index.hour * 60 + index.minute) % (pd.Timedelta(freq).seconds // 60) == 0]
    hour = index.hour + index.minute / 60
    kept = [index.day_of_week.isin(days) & (hour >= a) & (hour < b) for days, a, b in spells]
    return unix(index[np.any(kept, axis=0)])


WORK = range(5)
# Each with the number of breaks that count as gaps before the hours are learnt.
HOURS = {
    "office": ([(WORK, 8, 17)], 0),
    "market": ([(WORK, 9.5, 16)], 0),
    "lunch": ([(WORK, 9, 12), (WORK, 15, 19)], 1),
    "shop": ([(range(7), 8, 20)], 0),
    "short Saturday": ([(WORK, 9, 18), ([5], 9, 13)], 1),
    "short Friday": ([(range(4), 7, 16), ([4], 7, 12)], 1),
    "late Thursday": ([(WORK, 9, 17), ([3], 9, 21)], 0),
    "Sunday to Thursday": ([([6, 0, 1, 2, 3], 8, 16)], 1),
    "night shift": ([(WORK, 22, 24), (range(1, 6), 0, 6)], 1),
    "all week": ([(WORK, 0, 24)], 1),
}


@pytest.mark.parametrize("zone", [None, "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize("freq", ["5min", "30min"])
@pytest.mark.parametrize("name", HOURS)
def test_no_rows_are_due_outside_the_hours_that_a_signal_keeps(name, freq, zone):
    spells, unknown = HOURS[name]
    times = within(spells, freq, zone)
    cut = len(times) * 5 // 9 + 3
    lost = np.flatnonzero(np.diff(times) > 7200)[-1 - len(spells) * 2] - 1  # across a break
    clock, parts = Clock(zone=zone), []
    for part in np.array_split(times[:cut], 23):
        parts.append(clock.advance(part))
        clock = Clock.from_bytes(clock.to_bytes())
    np.testing.assert_array_equal(np.concatenate(parts), Clock(zone=zone).advance(times[:cut]))
    assert np.count_nonzero(np.concatenate(parts)) <= unknown
    np.testing.assert_array_equal(clock.following(len(times) - cut), times[cut:])
    assert clock.rows("2w") == pytest.approx(len(times) * 2 / 9, abs=3)
    skipped = clock.advance(np.delete(times, range(lost, lost + 5))[cut:])
    assert {cut + row: count for row, count in enumerate(skipped) if count} == {lost: 5}


def test_a_day_off_is_missing_but_sets_no_hours():
    times = within([(WORK, 8, 17)], "1h", start="2023-11-27")
    days = pd.to_datetime(times, unit="s").strftime("%m-%d")
    clock = Clock()
    skipped = clock.advance(times[~days.isin(["12-25", "01-01"]) & (times < 1_704_400_000)])
    assert skipped[skipped > 0].tolist() == [9, 9]
    np.testing.assert_array_equal(clock.following(90), times[times > clock.last][:90])


def test_a_silence_is_waited_out_over_the_break_that_it_runs_into():
    times, clock = within([(WORK, 8, 17)], "5min", weeks=2), Clock()
    clock.advance(times[:-30])
    assert clock.closed_within(900) == 0
    clock.advance(times[-30:-1])
    assert clock.closed_within(900) == 63 * 3600


def test_hours_that_are_kept_loosely_leave_few_rows_missing():
    rng = np.random.default_rng(0)
    days = unix(pd.date_range("2024-01-01", periods=40, freq="B"))
    ends = days[:, None] + 3600 * (np.array([8, 17]) + rng.normal(0, 0.25, (40, 2)))
    times = np.concatenate([np.arange(*pair, 60) for pair in ends])
    skipped = Clock().advance(times + rng.normal(0, 1, len(times)))
    assert not skipped[len(times) // 4 :].any()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("outages", "longest"), [(4, 200), (12, 30), (120, 5)])
def test_outages_set_no_hours(outages, longest, seed):
    rng, kept = np.random.default_rng(seed), np.ones(1500, bool)
    for start in rng.integers(40, 1300, outages):
        kept[start : start + rng.integers(1, longest)] = False
    times, clock = 1_700_000_000 + 3600.0 * np.flatnonzero(kept), Clock(1 / 3600)
    assert clock.advance(times).sum() == np.count_nonzero(~kept)
    assert clock.calendar is None


def without(times, *outages):
    """Each is a day from the first one's midnight, and the hours at which it begins and ends."""
    hours = (times - times[0] // 86400 * 86400) / 3600
    return times[~np.any([(hours >= 24 * d + a) & (hours < 24 * d + b) for d, a, b in outages], 0)]


ALWAYS = within([(range(7), 0, 24)], "5min")


@pytest.mark.parametrize("days", [(1, 2), (1, 2, 4, 20), (30, 31, 32, 40), (8, 15)])
def test_a_few_outages_at_one_hour_do_not_hide_the_next(days):
    skipped = Clock().advance(without(ALWAYS, *((day, 1, 5) for day in days)))
    assert skipped[skipped > 0].tolist() == [48] * len(days)


@pytest.mark.parametrize("history", ["saved by 0.2.0", "set back"])
def test_rows_vote_against_closing_after_a_clock_has_lost_its_breaks(history):
    times, clock = without(ALWAYS, (30, 1, 5), (31, 1, 5), (32, 1, 5)), Clock()
    if history == "set back":
        clock.advance(ALWAYS[-100:])
    else:
        clock.advance(times[:100])
        clock = Clock.from_bytes(clock.to_bytes()[:-17])
    skipped = clock.advance(times[100:], strict=False)
    assert skipped[skipped > 0].tolist() == [48] * 3


@pytest.mark.parametrize(("longer", "outage"), [((17, 17.25), (12, 17.05)), ((8.75, 9), (8.9, 14))])
def test_an_outage_that_reaches_into_a_break_is_missing(longer, outage):
    usual = within([(WORK, 9, 17)], "5min", weeks=4)
    extra = within([([1], *longer)], "5min", weeks=4)[-3:]
    skipped = Clock().advance(without(np.union1d(usual, extra), (22, *outage)))
    assert skipped.sum() == skipped.max() == pytest.approx(60, abs=1)


def test_a_night_is_watched_once_rows_go_on_through_it_but_one_long_shift_changes_nothing():
    office = within([(WORK, 9, 17)], "5min", weeks=5)
    always = without(np.union1d(office, ALWAYS[28 * 288 :]), (32, 1, 5))
    assert Clock().advance(always).sum() == 48
    stocktaking = np.union1d(office, ALWAYS[29 * 288 + 144 : 30 * 288 + 144])
    assert not Clock().advance(stocktaking).any()


@pytest.mark.parametrize("spells", [[(WORK, 9, 17)], [(range(7), 0, 24)]])
def test_an_axis_goes_on_as_the_whole_recording_does(spells):
    times, axis = within(spells, "5min", weeks=5), TimeAxis()
    for week, known in enumerate(np.split(times, 5)[:4], 1):
        for block in np.split(known, 4):
            axis.extend(Table(np.ones((len(block), 1)), ("a",), block, dated=True))
        if week > 1:
            assert axis.date(row := week * len(known) + 200) == times[row]


def test_hours_are_given_up_once_rows_go_on_through_the_night():
    clock = Clock()
    clock.advance(within([(WORK, 8, 17)], "1h", weeks=3))
    clock.advance(clock.last + 3600 * np.arange(1, 20))
    assert np.ptp(np.diff(clock.following(200))) == 0


@pytest.mark.parametrize("days", [(1, 15), (1, 16), (15, 31), (15, 30), (5, 20), (10, 20, 31)])
@pytest.mark.parametrize("zone", [None, "Europe/London"])
def test_several_dates_in_each_month_are_a_calendar(days, zone):
    months = pd.date_range("2022-01-01", periods=60, freq="MS")
    dates = [month.replace(day=min(day, month.days_in_month)) for month in months for day in days]
    times, clock = unix(pd.DatetimeIndex(dates).tz_localize(zone)), Clock(zone=zone)
    assert clock.advance(np.delete(times[:50], [40, 41])).sum() == 2
    np.testing.assert_array_equal(clock.following(60), times[50:110])
    assert clock.rows("1y") == 12 * len(days)


def test_pay_days_move_back_to_a_working_day():
    dates = pd.date_range("2022-01-01", periods=90, freq="SME").map(pd.offsets.BDay().rollback)
    clock = Clock()
    assert not clock.advance(unix(dates)[:30]).any()
    np.testing.assert_array_equal(clock.following(60), unix(dates)[30:])


def test_office_hours_raise_nothing_and_keep_their_cycle_through_summer_time():
    times = within([(range(7), 8, 20)], "15min", "Europe/London")  # which is like half a day
    values = np.arange(len(times)) % 48 + np.random.default_rng(0).normal(0, 0.1, len(times))
    series = pd.Series(
        values, pd.to_datetime(times, unit="s", utc=True).tz_convert("Europe/London")
    )
    assert "missing" not in {alarm.kind for alarm in detect(series)}
    predictor = Predictor()
    for stop in (39 * 48, 42 * 48):  # before the change, and after it
        predictor.run(series[predictor.count : stop])
        np.testing.assert_allclose(predictor.forecast("4d"), values[stop : stop + 192], atol=2)

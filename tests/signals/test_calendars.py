from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import dateutil.tz
import numpy as np
import pandas as pd
import pytest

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

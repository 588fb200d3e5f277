"""A file's clock is found, in whatever way it is written, or its absence is said."""

import numpy as np
import pandas as pd
import pytest

from phasewatch.files.errors import UnreadableFile
from phasewatch.files.reader import read_table
from phasewatch.signals.table import TimeAxis, as_table
from tests.files import writers

VALUES = np.random.default_rng(1).normal(50, 9, 2000).round(2)
HOURS = pd.date_range("2023-12-20 06:00", periods=400, freq="h")
EXCEL = pd.Timestamp("1899-12-30")


def text(names, cells):
    lines = [f"{cell},{value}\n" for cell, value in zip(cells, VALUES, strict=False)]
    return f"{names},flow\n" + "".join(lines)


def read(names, cells, **options):
    return read_table(text(names, cells).encode(), **options)


def unix(index):
    return index.as_unit("s").asi8.tolist()


def check(table, index):
    assert (table.channels, table.dated) == (("flow",), True)
    assert table.clock().round(3).tolist() == unix(index)
    assert table.values[:, 0].tolist() == VALUES[: len(index)].tolist()


@pytest.mark.parametrize(
    ("names", "form"),
    [
        *(
            ("time", form)
            for form in (
                *("%d %m %Y %H:%M", "%m %d %Y %H:%M", "%Y %m %d %H:%M", "%d. %m. %Y %H:%M"),
                *("%Y%m%d:%H%M", "%Y%m%dT%H%M%SZ", "%Y%m%d %H:%M", "%Y%m%d_%H%M%S", "%Y-%m-%dT%H"),
                *("%Y-%m-%d-%H-%M-%S", "%Y-%m-%d %H.%M", "%Y年%m月%d日 %H:%M", "%H:%M %d/%m/%Y"),
                *("%d%b%Y:%H:%M:%S", "[%d/%b/%Y:%H:%M:%S +0000]", "%d %B %Y %H:%M"),
                *('"%a, %d %b %Y %H:%M:%S GMT"', "%a %b %d %H:%M:%S %Y", "%Y-%b-%d %H:%M"),
                *('"%A, %B %d, %Y at %I:%M %p"', '"%d.%m.%Y, %H:%M:%S"', "%m/%d/%y %I:%M:%S %p"),
            )
        ),
        ("Date,Time", "%d/%m/%Y,%H:%M"),
        ("Date,Time", "%d/%m/%Y,%H.%M.%S"),
        ("Time,Date", "%I:%M %p,%m/%d/%Y"),
        ("Date,Time", "%Y-%m-%d 00:00:00,%H:%M:%S"),
        ("Date,site,Time", "%Y-%m-%d,north,%H:%M"),
        ("Date,Time", "%Y%m%d,%H:%M"),
        ("Date,Time", "%Y%m%d,%H%M"),
        ("Date,Time", "%Y-%m-%d,%H%M%S"),
        ("Date,Time,Half", "%m/%d/%Y,%I:%M,%p"),
        ("MTU", "%d.%m.%Y %H:%M - %d.%m.%Y %H:59"),
        ("Date,Hour", "%Y-%m-%d,%H"),
        ("YYYYMMDD,HH", "%Y%m%d,%H"),
        ("MESS_DATUM", "%Y%m%d%H"),
        ("YY,MM,DD,hh,mm", "%y,%m,%d,%H,%M"),
        ("YEAR,MO,DY,HR", "%Y,%m,%d,%H"),
        ("Day,Month,Year,Time", "%d,%m,%Y,%H:%M"),
        ("year,doy,hour", "%Y,%j,%H"),
    ],
)
@pytest.mark.parametrize("way", [1, -1])
def test_dates_in_any_spelling_and_either_direction(names, form, way):
    heading, *lines = text(names, HOURS.strftime(form)).splitlines(True)
    table = read_table("".join([heading, *lines[::way]]).encode())
    check(table, HOURS)
    assert any("newest to oldest" in note for note in table.notes) == (way < 0)


@pytest.mark.parametrize(
    ("step", "names", "write"),
    [
        *(
            ("MS", "month", lambda d, form=form: d.strftime(form))
            for form in ("%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%b-%y", "%B %Y", "%YM%m", "%Y%m")
        ),
        ("MS", "Year,Month", lambda d: f"{d.year},{d.month}"),
        ("QS", "period", lambda d: f"{d.year}Q{d.quarter}"),
        ("QS", "period", lambda d: f"Q{d.quarter} {d.year}"),
        ("QS", "year,quarter", lambda d: f"{d.year},{d.quarter}"),
        ("YS", "Year", lambda d: d.year),
        ("W-MON", "week", lambda d: d.strftime("%G-W%V")),
        ("B", "day", lambda d: d.strftime("%Y%m%d")),
    ],
)
def test_calendar_steps_leave_no_gap(step, names, write):
    index = pd.date_range("1990-01-01", periods=50, freq=step)
    table = read(names, map(write, index))
    check(table, index)
    assert table.notes == ()


@pytest.mark.parametrize("digits", [4, 5, 10])
@pytest.mark.parametrize("names", ["timestamp", "Time", "Date", "Date,Time"])
def test_a_spreadsheets_days(names, digits):
    days = ((HOURS - EXCEL) / pd.Timedelta(days=1)).to_numpy()
    cells = [f"{d // 1:.0f},{d % 1:.10f}" if "," in names else f"{d:.{digits}f}" for d in days]
    check(read(names, cells), HOURS)


def test_seconds_since_midnight_are_not_a_spreadsheets_days():
    table = read("time", (f"{45000 + i / 25:.2f}" for i in range(99)))
    assert (table.dated, table.rate) == (False, None)
    assert "no clock, since 'time' ('45000" in table.notes[0]
    assert read("time (s)", (f"{45000 + i / 25:.2f}" for i in range(99))).rate == 25


@pytest.mark.parametrize(
    ("form", "zone"),
    [
        ("%m/%d/%Y %I:%M:%S\u202f%p", None),
        ("%d/%m/%Y %Hh%M", None),
        ("%Y-%m-%d %I%p", None),
        ("%dth %B %Y %H:%M", None),
        ("%Y년 %m월 %d일 %H:%M", None),
        ("%Y年%m月%d日 %H时%M分", None),
        ('="%Y-%m-%d %H:%M"', None),
        ("%Y-%m-%d %H:%M:%S UTC+1", "+01:00"),
        ("%Y-%m-%d %H:%M:%S +0100 CET", "+01:00"),
        ("%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]", "+01:00"),
        ("%a %b %d %Y %H:%M:%S GMT+0100 (Central European Standard Time)", "+01:00"),
    ],
)
def test_dates_as_browsers_and_other_languages_write_them(form, zone):
    table = read("time", HOURS.strftime(form))
    assert table.zone == zone
    assert table.clock().tolist() == [time.timestamp() for time in HOURS.tz_localize(zone)]


def test_a_workbook_with_a_date_and_a_time_column():
    rows = [[d.normalize(), d.time(), v] for d, v in zip(HOURS, VALUES, strict=False)]
    data = writers.written(writers.workbook, {"a": [["Date", "Time", "flow"], *rows]})
    check(read_table(data), HOURS)


@pytest.mark.parametrize("form", [" %m/%d  %H:%M:%S", "%b %d %H:%M:%S", "%d.%m. %H:%M", "%m,%d,%H"])
@pytest.mark.parametrize(
    ("start", "year"), [("2022-12-20", 2001), ("2023-02-20", 2001), ("2024-02-20", 2004)]
)
def test_dates_with_no_year(form, start, year):
    index = pd.date_range(start, periods=400, freq="h")
    table = read("month,day,hour" if "," in form else "time", index.strftime(form))
    check(table, pd.date_range(index[0].replace(year=year), periods=400, freq="h"))
    assert str(year) in table.notes[0]


@pytest.mark.parametrize("years", [(2011, 2005, 1999), (1988, 1996, 1977)])
def test_a_typical_year_with_days_that_end_at_24(years):
    index = pd.date_range("2001-01-01", periods=1500, freq="h")
    table = read("Date,Time", (f"{d:%m/%d}/{years[d.month - 1]},{d.hour + 1}:00" for d in index))
    assert (table.rate, table.times, table.values[:, 0].tolist()) == (
        1 / 3600,
        None,
        [*VALUES[:1500]],
    )
    assert TimeAxis(table).label(1499)[5:] == "03-04 12:00:00"


@pytest.mark.parametrize("step", ["10min", "h"])
@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Europe/Paris", "2024-03-30"),
        ("Europe/Paris", "2024-10-26"),
        ("Europe/Dublin", "2024-10-26"),
        ("America/Denver", "2024-03-09"),
        ("America/Denver", "2024-11-02"),
        ("Australia/Sydney", "2024-04-06"),
    ],
)
def test_a_wall_clock_through_a_change_of_summer_time(zone, start, step):
    index = pd.date_range(start, periods=300, freq=step, tz=zone)
    local = index.strftime("%Y-%m-%d %H:%M:%S")
    guessed = read("time", local)
    assert (guessed.times, guessed.values[:, 0].tolist()) == (None, VALUES[:300].tolist())
    assert [TimeAxis(guessed).label(row)[:19] for row in range(300)] == local.tolist()
    for table in read("time", local, zone=zone), as_table(guessed, zone=zone):
        check(table, index)
        assert table.zone == zone
    with_offsets = read("time", index)
    check(with_offsets, index)
    assert TimeAxis(with_offsets).label(299) == str(index[299])


def test_series_of_a_long_table_share_the_hour_that_comes_twice():
    index = pd.date_range("2024-10-27", periods=60, freq="10min", tz="Europe/Berlin")
    table = read("time,tag", (f"{d:%F %T},{tag}" for d in index for tag in "ab"))
    assert (table.values.ravel().tolist(), table.times) == (VALUES[:120].tolist(), None)


def test_an_outage_of_an_hour_on_another_night_stays_one():
    index = pd.date_range("2024-03-24", periods=400, freq="min").delete(slice(120, 180))
    table = read("time", index)
    check(table, index)
    assert table.zone is None


def test_a_zone_that_the_dates_do_not_keep_is_refused_with_one_that_works():
    index = pd.date_range("2024-03-31", periods=60, freq="10min")
    with pytest.raises(UnreadableFile, match=r"Europe/Berlin skips .* such as \+01:00"):
        read("time", index, zone="Europe/Berlin")
    check(read("time", index, zone="+01:00"), index.tz_localize("+01:00"))


@pytest.mark.parametrize(
    ("name", "zone"),
    [("time(UTC)", "UTC"), ('"Time, GMT-05:00"', "-05:00"), ("time UTC+1", "+01:00")],
)
def test_a_zone_in_the_heading(name, zone):
    table = read(name, HOURS)
    check(table, HOURS.tz_localize(zone))
    assert table.zone == zone


def test_times_of_day_are_shown_as_they_were_written():
    axis = TimeAxis(read("time", HOURS.strftime("%H:%M")))
    assert (axis.label(3), axis.label(27)) == ("09:00:00", "09:00:00 on day 2")


@pytest.mark.parametrize(
    "heading",
    [
        "Start Time 08:00:00\nStart Date 3/21/2024\nEpoch Period (hh:mm:ss) 00:00:05\n---\nflow",
        "# start: 2024-03-21T08:00:00\n# interval: 5 s\nflow",
        "Saved,2025-01-01\nStart date,21.03.2024\nStart time,08:00\nInterval,00:00:05\n\nflow",
        "Date\t2024/03/21\nTime\t08:00:00\nSample rate\t0.2 Hz\nflow",
    ],
)
def test_a_start_and_a_step_in_the_heading(heading):
    table = read_table("\n".join([heading, *map(str, VALUES[:99])]).encode())
    check(table, pd.date_range("2024-03-21 08:00", periods=99, freq="5s"))


@pytest.mark.parametrize(
    ("name", "form"), [("time (s)", "{}"), ("time", "08:00:{:02}"), ("time", "0:00:{:02}")]
)
def test_times_count_from_a_start_in_the_heading(name, form):
    table = read(f"Start: 2024-03-21 08:00:00\n{name}", map(form.format, range(50)))
    check(table, pd.date_range("2024-03-21 08:00", periods=50, freq="s"))


@pytest.mark.parametrize(
    ("names", "write", "words"),
    [
        ("Datum", lambda i: f"{28 - i // 3}. Mrz 2024", "no clock, since 'Datum'"),
        ("when", lambda i: f"day 1 of 2024 at {i}h", "no clock, since 'when'"),
        ("index", lambda i: 60 - i, "counts down"),
    ],
)
def test_rows_that_may_run_backwards_are_not_read_without_a_word(names, write, words):
    table = read(names, map(write, range(60)))
    assert (table.clock(), words in table.notes[0]) == (None, True)


def test_a_total_beside_a_date_is_a_channel_and_a_row_number_is_not():
    table = read(
        "time,record,counter,energy",
        (f"{d},{i},{i * i},{1.3 * i:.1f}" for i, d in enumerate(HOURS)),
    )
    assert table.channels == ("counter", "energy", "flow")


def test_names_like_those_of_a_dates_parts_stay_channels():
    table = read(
        "date,hr,min,mm,dd",
        (f"{d},{60 + i * i % 7},{i * i % 5},{i * i % 3},{i * i % 11}" for i, d in enumerate(HOURS)),
    )
    assert table.channels == ("hr", "min", "mm", "dd", "flow")


def test_settings_among_the_first_rows_are_no_samples():
    rows = "".join(f"{i},{d},Reading,7QX,{VALUES[i]}\n" for i, d in enumerate(HOURS))
    top = "Index,Timestamp,Event,Device,flow\n1,,Name,,\n2,,Alert high,7QX,250\n"
    check(read_table((top + rows).encode()), HOURS)


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("", "\nflow: in l/s (0 = shut, 90 = open)\n\nWater Board, 2010-2024\n"),
        ("Markers,\n\ntime,marker\n2023-12-21 10:00:00,4\n\nColumn,Meaning\ntime:,Start\n\n", ""),
        ("", "\nday,mean\n2023-12-20,4\n2023-12-21,5\n"),
        ("time,limit\n2023-12-21 10:00:00,4\n2023-12-22 10:00:00,5\n\n", ""),
    ],
)
def test_a_legend_or_a_small_table_is_left_out(above, below):
    table = read_table((above + text("time", HOURS) + below).encode())
    check(table, HOURS)
    assert "Ignored" in table.notes[0]


def test_names_above_a_row_of_units_in_comments():
    lines = (f"{d:%Y %m %d %H %M} {v}\n" for d, v in zip(HOURS, VALUES, strict=False))
    table = read_table(("#YY MM DD hh mm flow\n#yr mo dy hr mn m/s\n" + "".join(lines)).encode())
    check(table, HOURS)
    assert table.units == ("m/s",)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("repeats", [1, 200])
def test_a_heading_keeps_its_accents(encoding, repeats):
    data = "Temperatur [°C]\n" + "".join(f"{v}\n" for v in VALUES[:500]) * repeats
    assert read_table(data.encode(encoding)).units == ("°C",)


@pytest.mark.parametrize("cell", ["{} rpm", "{} mbar"])
def test_a_number_with_its_unit_is_no_year_with_its_month(cell):
    assert read("speed", (cell.format(1200 + i * i % 7) for i in range(60))).values[1, 0] == 1201


def test_a_label_with_a_number_is_no_month_with_its_year():
    table = read("time,tag", (f"{d},{tag}" for d in HOURS for tag in ("pump-01", "fan 2000")))
    assert table.channels == ("pump-01", "fan 2000")


def test_the_sunrise_is_not_the_time_of_a_daily_row():
    days = pd.date_range("2024-01-01", periods=50)
    check(read("date,sunrise", (f"{d:%F},07:{d.day:02}" for d in days)), days)


def test_a_date_in_columns_with_no_names():
    lines = "".join(f"{d:%Y %m %d %H} {v}\n" for d, v in zip(HOURS, VALUES, strict=False))
    table = read_table(lines.encode())
    assert (table.channels, table.clock().tolist()) == (("column 5",), unix(HOURS))


@pytest.mark.parametrize("row", [50, 350])
def test_a_remark_among_the_rows_starts_no_other_table(row):
    lines = text("time", HOURS).splitlines(True)
    with pytest.raises(UnreadableFile, match=f"Line {row + 2}"):
        read_table("".join([*lines[:row], "\npump off,see log\n", *lines[row:]]).encode())


@pytest.mark.parametrize("names", ["t", "site,t"])
@pytest.mark.parametrize("below", ["Legend,codes\n0,ok\n1,fault", "flow: l/s (0 = shut, 9 = open)"])
def test_a_legend_that_looks_like_rows_adds_none(names, below):
    cells = ("A," * names.count(",") + f"{i / 10}" for i in range(99))
    table = read_table(f"{text(names, cells)}\n{below}\n".encode())
    assert table.values[:, 0].tolist() == VALUES[:99].tolist()


def test_advice_on_numbers_above_the_names_works():
    data = ("45.1,8.2\n" + text("t", (i / 10 for i in range(99)))).encode()
    with pytest.raises(UnreadableFile, match="skip option to 1"):
        read_table(data)
    assert read_table(data, skip=1).values[:, 0].tolist() == VALUES[:99].tolist()


@pytest.mark.parametrize("step", [20, 1, 0.5, 0.04, 0.01, 1 / 256])
@pytest.mark.parametrize("start", [43200, 43200.123456])
def test_an_uptime_is_not_a_spreadsheets_days(start, step):
    table = read("time", (f"{start + i * step:.6f}" for i in range(99)))
    assert (table.dated, table.rate) == (False, None)


def test_advice_on_a_spreadsheets_whole_days_works():
    assert "days 'date'" in read("time", range(45361, 45400)).notes[0]
    check(read("date", range(45361, 45400)), pd.date_range("2024-03-10", periods=39))


def test_a_year_that_gives_no_clock_says_so():
    table = read("year,week", (f"{2020 + i // 52},{i % 52 + 1}" for i in range(150)))
    assert "no clock, since 'year'" in table.notes[0]


def test_an_offset_in_the_heading_is_not_read_in_part():
    assert read("time (UTC+5.5)", HOURS).zone is None


@pytest.mark.parametrize("form", ["%Y-%m-%d_%H-%M-%S", "%Y-%m-%d %H.%M.%S", "%d %b %Y %H:%M:%S"])
def test_seconds_after_a_dash_are_no_offset_and_sept_is_a_month(form):
    index = pd.date_range("2024-08-31 23:30", periods=400, freq="10s")
    table = read("time", index.strftime(form).str.replace("Sep", "Sept"))
    check(table, index)
    assert table.zone is None


def test_an_odd_step_leaves_a_slow_rate_exact():
    assert read("time", HOURS.insert(200, HOURS[200])).rate == 1 / 3600
    index = pd.date_range("2024-03-01 01:00", periods=400, freq="3h")
    table = read("time", index, zone="Europe/Berlin")
    assert table.rate == 1 / 10800
    assert TimeAxis(table).label(399).startswith(str(index[-1]))


@pytest.mark.parametrize("between", ["\nRun B\n", "\nRun B\nt,flow\n"])
def test_a_short_second_run_is_not_left_out(between):
    lines = text("t", (i % 80 for i in range(110))).splitlines(True)
    with pytest.raises(UnreadableFile, match="Line 83"):
        read_table("".join([*lines[:81], between, *lines[81:]]).encode())


@pytest.mark.parametrize("start", ["2024-03-30 22:00:00", "2024-10-26 22:00:00"])
def test_a_start_and_a_step_run_on_through_summer_time(start):
    data = f"Start time: {start}\nInterval: 60 s\nflow\n" + "\n".join(map(str, VALUES[:400]))
    table = read_table(data.encode(), zone="Europe/Berlin")
    check(table, pd.date_range(start, periods=400, freq="min", tz="Europe/Berlin"))


@pytest.mark.parametrize(("name", "hour"), [("time", 60), ("time", 3600), ("hhmm", 100)])
def test_a_number_beside_the_date_gives_the_time_of_day(name, hour):
    check(read(f"date,{name}", (f"{d:%Y-%m-%d},{d.hour * hour}" for d in HOURS)), HOURS)


@pytest.mark.parametrize("rate", [10, 1000])
def test_seconds_beside_one_date_are_not_hours_or_days(rate):
    assert read("date,time", (f"2024-03-01,{i / rate}" for i in range(200))).rate == rate


def test_running_hours_are_not_left_out_unsaid():
    cells = (f"{d},{8 * (i // 24) + min(i % 24, 8)}" for i, d in enumerate(HOURS))
    assert "Took run time (h) for a time" in read("time,run time (h)", cells).notes[0]


@pytest.mark.parametrize(("names", "form"), [("date", "%d-%b-%y"), ("yy,mm,dd", "%y,%m,%d")])
def test_years_of_two_digits_reach_back_before_1970(names, form):
    index = pd.date_range("1966-03-01", periods=1900)
    check(read(names, index.strftime(form)), index)

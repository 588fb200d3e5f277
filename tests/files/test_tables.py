"""A text file as a table: its channels, units and clock, also where it is long or large."""

from datetime import UTC, timedelta

import numpy as np
import pytest

from phasewatch.files.errors import SeveralClocks, UnreadableFile
from phasewatch.files.reader import read_table
from phasewatch.files.text import table as finder
from tests.files.test_text import START, VALUES, rows

ORIGIN = START.replace(tzinfo=UTC).timestamp()
PAIR = np.column_stack([VALUES, 3 - VALUES / 2])


def read(text, **options):
    return read_table(text.encode(), **options)


def stamped(stamps):
    return "time,v\n" + "".join(
        f"{s},{v}\n" for s, v in zip(stamps, np.resize(VALUES, 9999), strict=False)
    )


def test_channels_by_name_pattern_and_number():
    text = 'when,"Temp, °C (S/N 1)",Flow [l/s],CO(GT)\n' + rows("{d},{v},{w},{v}")
    table = read(text)
    assert (table.units, table.values[:, :2].tolist()) == (("°C", "l/s", None), PAIR.tolist())
    assert read(text, column="*").channels == table.channels == table.columns
    assert read(text, column=[4, "temp", "f*", "Temp"]).channels == tuple(
        table.channels[i] for i in (2, 0, 1)
    )
    driven = read(text, input="flow")
    assert (driven.channels[1:], driven.inputs) == (("CO(GT)", "Flow [l/s]"), ("Flow [l/s]",))
    assert read("t,a,b\ns,mV,l/min\n" + rows("{t},{v},{w}")).units == ("mV", "l/min")


@pytest.mark.parametrize(
    ("template", "step", "zone", "start"),
    [
        ("{d}", 60, None, ORIGIN),
        ("{d:%Y-%m-%dT%H:%M:%S}+02:00", 60, "+02:00", ORIGIN - 7200),
        ("{d:%y/%m/%d %H:%M:%S}", 21600, None, ORIGIN),
        ("{d:%d/%m/%y %H:%M:%S}", 86400, None, ORIGIN),
        ("{d:%m/%d/%Y %H:%M:%S}", 3600, None, ORIGIN),
        ("{d:%d-%b-%y %H:%M:%S}", 1, None, ORIGIN),
        ('"{d:%b %d, %Y %H:%M:%S}"', 1, None, ORIGIN),
        ("17000000{i:02}000", 1, "UTC", 1.7e9),
    ],
)
def test_dates(template, step, zone, start):
    table = read("time,v\n" + rows(template + ",{v}", step=step))
    assert (table.dated, table.zone, table.rate) == (True, zone, pytest.approx(1 / step))
    assert table.clock().tolist() == pytest.approx(start + step * np.arange(60), abs=1e-3)


def test_dates_that_leave_their_order_open():
    assert read(stamped(f"24/07/{day:02}" for day in range(1, 29))).rate == 1 / 86400
    monthly = stamped(f"01/{month:02}/2024" for month in range(1, 13))
    assert np.diff(read(monthly, dates="dmy").times)[:2].tolist() == [31 * 86400, 29 * 86400]
    assert read(monthly, dates="mdy").rate == 1 / 86400
    one_day = read(stamped(f"01/02/2024 10:{minute:02}" for minute in range(60)))
    assert (one_day.rate, one_day.dated) == (1 / 60, False)
    assert "dates option" in one_day.notes[0]


@pytest.mark.parametrize(
    ("rate", "count", "write"),
    [
        (100, 600, lambda t: f"{t - 3:.1e}"),
        (2500, 5000, lambda t: f"{t:.2e}"),
        (256, 100, lambda t: f"0:{int(t * 1000) / 1000:06.3f}"),
        (256, 200, lambda t: f"{round(t * 256) // 10 * 10 / 256:.3f}"),
        (8, 99, lambda t: f"{START + timedelta(seconds=t)}"),
        (8, 99, lambda t: f"{START + timedelta(seconds=t + 0.125)}".replace("000", "")),
        (25, 99, lambda t: f"{START + timedelta(seconds=t):%F %T:%f}"[:-3]),
        (700, 900, lambda t: f"{t:.3f}"),
        (360, 900, lambda t: f"{t + 600:.3f}"),
        (50, 3000, lambda t: f"{START + timedelta(seconds=int(t + 0.3))}"),
    ],
)
def test_rounded_times_give_the_true_rate(rate, count, write):
    table = read(stamped(map(write, np.arange(count) / rate)))
    assert (table.rate, table.times, len(table)) == (rate, None, count)


@pytest.mark.parametrize("each", [1, 20])
def test_times_stay_right_after_a_gap(each):
    seconds = np.r_[0:50, 2050:2100].repeat(each)
    table = read(stamped(START + timedelta(seconds=int(second)) for second in seconds))
    assert (table.rate, table.date(50 * each)) == (each, ORIGIN + 2050)
    assert np.diff(table.times).min() > 0


def test_dated_rows_are_sorted_but_a_repeated_hour_is_not():
    lines = rows("{d},{v}").splitlines()
    shuffled = "\n".join(np.random.default_rng(0).permutation(lines))
    assert read(shuffled).values[:, 0].tolist() == VALUES.tolist()
    minutes = [10 * i - 60 * (i >= 30) + i / 60 for i in range(60)]
    table = read(stamped(START + timedelta(minutes=minute) for minute in minutes))
    assert table.values[:, 0].tolist() == VALUES.tolist()
    assert np.diff(table.times).min() > 0
    assert table.date(59) == pytest.approx(ORIGIN + 60 * minutes[59])


def test_the_rate_option_replaces_the_clock():
    table = read(stamped(START + timedelta(seconds=i * i) for i in range(60)), rate=5)
    assert (table.rate, table.times, table.date(5)) == (5, None, ORIGIN + 1)


LONG = {
    "by turns": ("time,tag,value\n" + rows("{d},a,{v}\n{d},b,{w}"), "a", "b"),
    "in blocks": (rows("{d},a,{v}") + rows("{d},b,{w}"), "a", "b"),
    "newest first": ("".join(reversed(rows("{d},b,{w}\n{d},a,{v}").splitlines(True))), "a", "b"),
    "with no time": ("sensor,v\n" + rows("a,{v}\nb,{w}"), "a", "b"),
    "by number": ("t,id,v\n" + rows("{t},1,{v}\n{t},2,{w}"), "id 1", "id 2"),
    "by number in blocks": (
        "date,shop,v\n" + rows("{d},7,{v}") + rows("{d},9,{w}"),
        "shop 7",
        "shop 9",
    ),
    "polled": ("time,tag,value\n" + rows("{d}.010,a,{v}\n{d}.035,b,{w}"), "a", "b"),
    "influx": (
        "#datatype,string,long\n,result,table,_start,_time,_value,_field,host\n"
        + rows(",,0,2024-01-01T00:00:00Z,{d:%Y-%m-%dT%H:%M:%SZ},{v},co,A")
        + rows(",,1,2024-01-01T00:00:00Z,{d:%Y-%m-%dT%H:%M:%SZ},{w},rh,A"),
        "co",
        "rh",
    ),
}


@pytest.mark.parametrize("case", LONG)
def test_a_long_table_becomes_channels(case):
    text, *names = LONG[case]
    table = read(text)
    assert (list(table.channels), table.values.tolist()) == (names, PAIR.tolist())
    assert read(text, column=names[0]).values[:, 0].tolist() == VALUES.tolist()


def test_series_told_apart_by_a_number_that_has_no_telling_name():
    table = read("date,store,sales\n" + rows("{d},1,{v}\n{d},2,9{i:03}", step=86400))
    assert (table.channels, table.rate) == (("store 1", "store 2"), 1 / 86400)
    hours = "date,hour,v\n" + "".join(
        f"2024-03-{i // 24 + 10},{i % 24},{v}\n" for i, v in enumerate(VALUES)
    )
    assert read(hours).channels == ("v",)
    turns = "probe,v\n" + rows("1,{v}\n2,9{i:03}")
    assert read(turns, tag="probe").channels == ("probe 1", "probe 2")
    assert len(read(turns, tag="none", column="v")) == 120


def test_series_told_apart_by_depth_with_one_label_lost():
    text = "date,depth,v\n" + rows("{d},0.5,{v}\n{d},1.5,9{i:03}").replace(",1.5,", ",,", 1)
    assert read(text).channels == ("depth 0.5", "depth ?", "depth 1.5")


def test_dates_in_parts_or_as_a_spreadsheets_days():
    parts = read("No,year,month,day,hour,v\n" + rows("{i},2024,2,{d.day},{d.hour},{v}", step=3600))
    assert (parts.channels, parts.rate, parts.start) == (("v",), 1 / 3600, ORIGIN - 3570)
    days = read("Date,v\n" + rows("453{i:02},{v}"))
    assert (days.rate, days.dated, days.start) == (1 / 86400, True, 1704758400)


def test_more_than_a_thousand_channels():
    text = "time,tag,v\n" + "".join(f"{i // 1001},s{i % 1001},{i}\n" for i in range(2002))
    assert read(text).values.tolist() == np.arange(2002).reshape(2, 1001).tolist()


def test_two_tags_and_two_values():
    lines = (f"{{d}},{site},{part},{{v}},{{w}}" for site in "AB" for part in "xy")
    table = read("time,site,part,in,out\n" + rows("\n".join(lines)), column="B x *")
    assert (table.channels, table.values.tolist()) == (("B x in", "B x out"), PAIR.tolist())


def test_series_with_times_of_their_own():
    text = (
        "time,tag,value\n"
        + rows("{d},a,{v}", step=10)
        + rows("{d}.5,b,{w}", step=7)
        + f"{START},door,open\n"
    )
    table = read(text, column=["a", "b"])
    for column, expected in zip(table.values.T, PAIR.T, strict=True):
        assert column[~np.isnan(column)].tolist() == expected.tolist()
    with pytest.raises(SeveralClocks):
        read(text, column=["a", "b"], apart=True)
    with pytest.raises(UnreadableFile, match="Line 122: 'open'"):
        read(text)


MANY = np.random.default_rng(5).normal(0, 40, 20_000).round(3)
LARGE = ("Pump 7\r\nwhen,v,note,w\r\n" + rows("{d},{v},fine,{w}\r", MANY)).splitlines(True)


def large(line=None):
    """`line` goes where no excerpt sees it."""
    return "".join([*LARGE[:1500], line or "", *LARGE[1500:]])


@pytest.mark.parametrize(
    "line",
    [
        None,
        "\r\n",
        "# remark\n",
        "#x,1,y,2\n",
        "when,v,note,w\n",
        f"{START},NA,,1\n",
        f'{START},1,"a,b",2\n',
        f"{START},,,\n",
    ],
)
def test_the_quick_way_gives_what_the_long_way_does(line, monkeypatch):
    text = large(line)
    with monkeypatch.context() as patch:
        if line is None:
            patch.delattr("phasewatch.files.text.body.read_columns")
        quick = read(text)
    monkeypatch.setattr(finder, "LONG", len(text) * 2)
    slow = read(text)
    np.testing.assert_array_equal(quick.values, slow.values)
    assert (quick.channels, quick.notes, quick.rate) == (("v", "w"), slow.notes, slow.rate)
    assert quick.values[-1, 0] == MANY[-1]


def test_a_fault_deep_in_a_large_file_has_its_line():
    with pytest.raises(UnreadableFile, match="Line 1501: 'ERR'"):
        read(large(f"{START},ERR,,1\n"))


@pytest.mark.parametrize("names", ["interval", "x,dt", "x,fs"])
def test_a_columns_name_and_the_first_sample_state_no_rate(names):
    template = ",".join(["{v}"] * len(names.split(",")))
    assert read(f"{names}\n" + rows(template, (0.8 + VALUES / 900).round(3))).rate is None


@pytest.mark.parametrize(
    "write",
    [
        lambda d, i: f"{d} {'CET' if i < 20 else 'CEST'}",
        lambda d, i: f"{d}Z" if i < 20 else f"{d + timedelta(hours=1)}+01:00",
        lambda d, i: f"{d}".removesuffix(" 00:00:00"),
        lambda d, i: f"{d}" if i < 45 else "",
        lambda d, i: f"{d:%Y%m%d%H}",
        lambda d, i: f"{d:%Y%m%d%H%M%S}",
    ],
)
def test_dates_in_several_spellings_or_run_together(write):
    first = START.replace(hour=0, minute=0, second=0)
    table = read(stamped(write(first + timedelta(hours=i), i) for i in range(60)))
    assert (table.rate, table.times, table.date(0)) == (1 / 3600, None, ORIGIN - 86370)


def test_minutes_and_seconds_where_the_heading_says_so():
    text = "".join(f"{i // 60:02}:{i % 60:02},{v}\n" for i, v in enumerate(VALUES, 30))
    assert (read("time (mm:ss),v\n" + text).rate, read("time (hh:mm),v\n" + text).rate) == (
        1,
        1 / 60,
    )


def test_times_of_day_from_newest_to_oldest_over_midnight():
    table = read("".join(reversed(rows("{d:%H:%M:%S},{v}").splitlines(True))))
    assert (table.values[:, 0].tolist(), table.rate, table.times) == (VALUES.tolist(), 1, None)


def test_a_signal_that_runs_one_way_is_not_taken_for_the_time():
    cooling = "".join(f"{90 * 0.95**i:.2f},{i},{v}\n" for i, v in enumerate(VALUES))
    table = read("T,time_s,p\n" + cooling)
    assert (table.channels, table.rate, table.values[0, 1]) == (("T", "p"), 1, VALUES[0])
    ramp = read("speed (m/s),force\n" + rows("{t},{v}"))
    assert (ramp.rate, ramp.notes) == (None, ("Took speed (m/s) for a time or an index.",))


def test_milliseconds_in_a_column_of_their_own_are_no_tag():
    lines = (f"10:00:{i // 5:02},{i % 5 * 200},{v}\n" for i, v in enumerate(VALUES))
    table = read("time,ms,v\n" + "".join(lines), column="v")
    assert (table.values[:, 0].tolist(), table.rate) == (VALUES.tolist(), 5)


def test_states_under_a_tags_name_are_not_split_on_a_guess():
    states = np.random.default_rng(0).choice(["buy", "sell", "hold"], 60)
    lines = zip(rows("{d},{v}").splitlines(), states, strict=True)
    text = "date,price,signal\n" + "".join(f"{line},{state}\n" for line, state in lines)
    with pytest.raises(UnreadableFile, match="tag option"):
        read(text)
    assert read(text, tag="none").values[:, 0].tolist() == VALUES.tolist()


@pytest.mark.parametrize("form", ["({})", "{}-"])
def test_negative_numbers_as_ledgers_write_them(form):
    lines = (f"{i},{form.format(-v) if v < 0 else v}\n" for i, v in enumerate(VALUES))
    assert read("n,v\n" + "".join(lines)).values[:, 0].tolist() == VALUES.tolist()

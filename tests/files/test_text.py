"""One signal, written as instruments, spreadsheets and locales write it."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasewatch.files.errors import UnreadableFile
from phasewatch.files.reader import read_signal

VALUES = np.random.default_rng(3).normal(0, 40, 60).round(2)
COUNTS = np.random.default_rng(4).integers(800, 1300, 60)
START = datetime(2024, 2, 1, 23, 59, 30)


def rows(template, values=VALUES, step=1):
    """A line for each value v, which has a number i, a time t at 250 Hz and a date d."""
    return "".join(
        template.format(v=v, w=3 - v / 2, i=i, t=i / 250, d=START + timedelta(seconds=i * step))
        + "\n"
        for i, v in enumerate(values.tolist())
    )


def commas(text):
    return text.replace(".", ",")


def read(text, **options):
    return read_signal(text if isinstance(text, bytes) else text.encode(), **options)


ONE_SIGNAL = {
    "bare": (rows("{v}"), None),
    "named": ("value\n" + rows("{v}"), None),
    "title and name": ('Pump 7 report\n""\nflow rate\n' + rows("{v}"), None),
    "padded": (rows("  {v:10}  "), None),
    "aligned from a zero": (rows("{i:<8}{v:<8}"), None),
    "exponents": (rows("{v:+.6E}"), None),
    "fortran": (rows("{v:.6E}").replace("E", "D"), None),
    "typographic minus": (rows("{v}").replace("-", "−"), None),
    "unit in each cell": ("t,u\n" + rows("{i},{v} mV"), None),
    "percent": ("load\n" + rows("{v}%"), None),
    "trailing separator": (rows("{v},"), None),
    "decimal comma alone": (commas(rows("{v:.2f}")), None),
    "decimal comma under a name": ("Spannung\n" + commas(rows("{v}")), None),
    "decimal comma under a name with a comma": ("U, V\n" + commas(rows("{v:.2f}")), None),
    "decimal comma quoted": ("t_s,u\n" + commas(rows('"{t}","{v}"')), 250),
    "decimal comma and spaces": (commas(rows("{t:.3f}  {v}")), None),
    "decimal comma and semicolons": ("Zeit [s];Wert\n" + commas(rows("{t};{v}")), 250),
    "sep line": ("sep=;\ntime (s);v\n" + rows("{t};{v}"), 250),
    "pipes": ("| time (s) | v |\n|---|---|\n" + rows("| {t} | {v} |"), 250),
    "comma and tab": (rows("{t},\t{v}"), None),
    "all quoted": ('"time_s","v"\n' + rows('"{t}","{v}"'), 250),
    "time last": ("v,seconds\n" + rows("{v},{t}"), 250),
    "milliseconds": ("time_ms,v\n" + rows("{i}0,{v}"), 100),
    "since 1970": ("timestamp,v\n" + rows("17000000{i:02}000,{v}"), 1),
    "units row": ("Time\tForce\nms\tN\n" + rows("{i}\t{v}"), 1000),
    "index and time": (",time,v\n" + rows("{i},{t},{v}"), 250),
    "pandas without names": (",0\n" + rows("{i},{v}"), None),
    "r table": ('"x"\n' + rows('"{i}" {v}'), None),
    "savetxt": ("# fs = 2 kHz\n# t v\n" + rows("{t:.18e} {v:.18e}"), 2000),
    "spaced names": ("Time (s)  Left arm\n--------  --------\n" + rows("{t:8}  {v:8}"), 250),
    "calendar": ("year,month,hour,v\n" + rows("2024,2,{d.second},{v}"), None),
    "iso": ("when,v\n" + rows("{d:%Y-%m-%dT%H:%M:%S}Z,{v}"), 1),
    "iso with zone": ("when,v\n" + rows("{d}.500+01:00,{v}", step=2), 0.5),
    "day first": (rows("{d:%d.%m.%Y %H:%M:%S};{v}"), 1),
    "month first": (rows("{d:%m/%d/%Y %I:%M:%S %p},{v}"), 1),
    "date and time apart": (rows("{d:%d/%m/%Y};{d:%H.%M.%S};{v}"), 1),
    "date and time spaced": (rows("{d} {v}"), 1),
    "over midnight": (rows("{d:%H:%M:%S} {v}"), 1),
    "serial monitor": (rows("{d:%H:%M:%S}.120 -> {v}"), 1),
    "elapsed": ("'Elapsed time','II'\n'hh:mm:ss.mmm','mV'\n" + rows("'0:{t:06.3f}',{v}"), 250),
    "text column with numbers": (rows("Pump 123456 north,{v}"), None),
    "text column with commas": ("site,v\n" + rows('"Bay 5, north",{v}'), None),
    "inch marks": ("i,pipe,v\n" + rows('{i},5" steel,{v}'), None),
    "line break in each remark": ("i,remark,v\n" + rows('{i},"one\ntwo",{v}'), None),
    "settings above": ("Model,X1\nPoints,60\nSample Rate,500\n\nt,v\n" + rows("{i},{v}"), 500),
    "many settings": ("".join(f"Key {c},{c}\n" for c in range(25)) + rows("{i},{v}"), None),
    "settings beside": (
        rows(",,,{t},{v},")
        .replace(",,,", "Length,60,,", 1)
        .replace("\n,,,", "\nSample Interval,4e-3,,", 1),
        250,
    ),
    "numbered channel": ("x-axis,1\nsecond,Volt\n" + rows("{t:+E},{v:+E}"), 250),
    "increment in the units row": (
        "X,CH1,Start,Increment,\nSequence,Volt,-6e-3,1e-5\n" + rows("{i},{v},"),
        1e5,
    ),
    "labview": (
        "LabVIEW Measurement\t\nWriter_Version\t2\n***End_of_Header***\t\n\nSamples\t60\t\n"
        "Delta_X\t0,004\t\n***End_of_Header***\t\t\nX_Value\tVoltage\tComment\n"
        + commas(rows("{t:.6f}\t{v:.6f}")),
        250,
    ),
    "empty time column": (
        "Channels\t1\nDate\t2024/02/01\nDelta_X\t0.004\nX_Value\tAccel\tComment\n" + rows("\t{v}"),
        250,
    ),
    "settings above each block": (
        "Block\t1\nt\tv\n"
        + rows("{i}\t{v}", VALUES[:30])
        + "Block\t2\nt\tv\n"
        + rows("{i}\t{v}", VALUES[30:]),
        None,
    ),
    "a setting as wide as the table": (
        "Sample Mode,Peak\nSource,CH1\nSecond,Volt\n" + rows("{t},{v}"),
        250,
    ),
    "a setting just above the rows": ("t,v\nOffset=,1.5\n" + rows("{i},{v}"), None),
    "a rate far along its line": (
        f'# {{"id": "{"x" * 300}", "sampling rate": 700}}\n' + rows("{v}"),
        700,
    ),
    "a unit in camel case": ("milliSec\tCH1\n" + rows("{i}\t{v}"), 1000),
    "a coarse clock": ("# fs = 12 Hz\n" + rows("{d:%H:%M:%S},{v}", step=1 / 12), 12),
    "a signal called error": ("Loop 3\nerror\n" + rows("{v}"), None),
    "a flag on the last row": (rows("{t} {v}")[:-1] + " *\n", None),
    "a state beside the signal": ("t,state,v\n" + rows("{i},s{d:%M},{v}"), None),
    "weekdays beside the signal": ("day,v\n" + rows("{d:%a},{v}", step=86400), None),
    "each row quoted whole": ('"time_s,v"\n' + rows('"{t},{v}"'), 250),
    "semicolons after each row": ("time_s,v;;\n" + rows("{t},{v};;"), 250),
    "a decimal comma quoted alone": (commas(rows('"{v}"')), None),
    "years for a time": ("time,v\n" + rows("1990.{i:02},{v}"), None),
    "an unknown unit of time": ("Time [d],v\n" + rows("{t},{v}"), None),
    "statistics under a text column": ("site,v\n" + rows("north,{v}") + "Min,-9\nMax,12\n", None),
    "statistics under the names": ("site,v\nMin,-9\nMax,12\n" + rows("north,{v}"), None),
    "statistics with their label last": ("v,kind\n-9.5,Min\n12.5,Max\n" + rows("{v},"), None),
    "a quoted decimal comma under a unit": ('"U, V"\n' + commas(rows('"{v}"')), None),
    "statistics above dates": ("when,v\nMin,-9.5\nMax,12.5\n" + rows("{d},{v}"), 1),
    "a label like a statistic": ("kind,v\n" + rows("total,{v}"), None),
    "sections": (
        "[Params]\nRate=2\n\n[Zones]\n180\n162\n\n[Data]\n" + rows("{v}") + "[End]\n7\n",
        None,
    ),
    "empatica": ("1700000000.000000\n4.000000\n" + rows("{v}"), 4),
    "rows of events": ("when,v,event\n" + rows("{d},{v}\n{d},,blink"), 1),
    "counts under the names": ("sec\tCH1\t\n\t60\t\n" + rows("{t}\t{v}\t"), 250),
    "settings above one column": ("Sample Rate,512 hertz\nUnit,µV\n\n" + rows("{v}"), 512),
    "sox": ("; Sample Rate 8000\n; Channels 1\n" + rows("  {t}   {v} "), 8000),
    "comments among the rows": (rows("{v} # ok\n# next\n% more"), None),
    "a row commented out": (rows("{i},{v}\n#{i},999"), None),
    "double spaced": ("t,v\n\n" + rows("{i},{v}\n"), None),
    "bare separators": ("t;v\n;\n" + rows("{i};{v}") + ";\n" * 2000, None),
    "footer": (rows("{v}") + "\n60 rows\nEnd of data\n\x1a", None),
    "totals": ("t,v\n" + rows("{i},{v}") + "Total,12\nMean,0.2\n", None),
    "totals without a label": ("t,v\n" + rows("{i},{v}") + ",12\n", None),
    "totals under a text column": ("site,v\n" + rows("north,{v}") + "Total,12\n", None),
    "last line cut short": (rows("{t} {v}") + "0.24", None),
    "repeated header": (
        2 * "value\n" + rows("{v}", VALUES[:30]) + "value\n" + rows("{v}", VALUES[30:]),
        None,
    ),
    "newest first": ("when,v\n" + rows("{d},{v}", VALUES[::-1], step=-10), 0.1),
    "one row": (",".join(map(str, VALUES)), None),
    "one row with a label": ("ecg\t" + "\t".join(map(str, VALUES)), None),
    "time row and signal row": (
        rows("{t}").replace("\n", " ") + "\n" + rows("{v}").replace("\n", " "),
        None,
    ),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("case", ONE_SIGNAL)
def test_finds_the_only_signal(case, ending):
    text, rate = ONE_SIGNAL[case]
    signal = read(text.replace("\n", ending))
    assert signal.values.tolist() == VALUES.tolist()
    assert signal.rate == (rate and pytest.approx(rate))
    assert read(text, column=signal.column).values.tolist() == VALUES.tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding):
    assert read(rows("{v}").encode(encoding)).values.tolist() == VALUES.tolist()
    text = "t\tTempérature °C\n" + rows("{i}\t{v}")
    assert read(text.encode(encoding)).values.tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    "column", ["Left (mV)", "left (MV)", " LEFT ", "2", 2, "column 2", "arm", "l*"]
)
def test_ways_to_name_a_column(column):
    signal = read("t,Left (mV),Right (mV)\n,arm,leg\n" + rows("{t},{v},{w}"), column=column)
    assert signal.values.tolist() == VALUES.tolist()
    assert (signal.column, signal.columns) == ("Left (mV)", ["Left (mV)", "Right (mV)"])


def test_names_are_found_among_other_heading_rows():
    heading = (
        "LOOP\tData\n8\t10\t2024-08-24 21:55:00\ntag\tF.MV\tF.PV\ndesc\t阀\t流量\nlo=0\thi=9\n"
    )
    for column in ("F.PV", "流量", "3"):
        signal = read(heading + rows("{d}\t{w}\t{v}"), column=column)
        assert (signal.column, signal.values.tolist()) == ("F.PV", VALUES.tolist())


@pytest.mark.parametrize(
    ("heading", "column"),
    [
        ("Title=\tECG\tBP\tResp\n", "ECG"),
        ("CH1\tCH2\tCH3\n60\t60\t60\n", "CH1"),
        ("#WSPD\tGST\tPRES\n#m/s\tm/s\thPa\n", "WSPD"),
    ],
)
def test_names_stand_above_their_own_column(heading, column):
    signal = read(heading + rows("{v}\t{w}\t{w}"), column=column)
    assert (signal.column, signal.values.tolist()) == (column, VALUES.tolist())


@pytest.mark.parametrize("first", [0.0, 12, 5000.25])
def test_an_odd_first_sample_is_kept(first):
    values = [first, *(COUNTS.tolist() if first == 12 else (VALUES / 7 + 0.1).tolist())]
    text = "".join(f"{value}\n" for value in values)
    assert read(text).values.tolist() == values


@pytest.mark.parametrize("template", ["{v:g}", "{i},{v:g}"])
def test_a_smooth_signal_may_start_at_a_bare_zero(template):
    values = (np.sin if template == "{v:g}" else np.cos)(np.arange(60) / 5).round(4)
    assert read(rows(template, values)).values.tolist() == values.tolist()


def test_three_decimals_are_simply_read():
    assert read("v\n1.234\n-200\n2.517\n").values.tolist() == [1.234, -200, 2.517]
    assert read("v\n99.234\n100\n101\n").values.tolist() == [99.234, 100, 101]


def test_a_unit_that_changes_its_prefix():
    assert read("t,P\n0,963 W\n1,1.05 kW\n2,\n3,999.5 W\n").values[[0, 1, 3]].tolist() == [
        963,
        1050,
        999.5,
    ]
    assert read("t,U\n0,1.2V\n1,950mV\n").values.tolist() == [1.2, 0.95]


@pytest.mark.parametrize("heading", ["", '"n,rr"\n', "n,rr\n"])
def test_two_integers_quoted_as_one_cell(heading):
    assert read(heading + rows('"{i},{v}"', COUNTS)).values.tolist() == COUNTS.tolist()


def test_the_advised_markers_keep_every_row():
    text = "t,v\n0,1.5\n1,Lost\n2,unavailable\n3,Cal\n4,2\n" + rows("1{i:02},{v}")
    with pytest.raises(UnreadableFile, match=r"each of 'Lost', 'Cal'\.$"):
        read(text)
    values = read(text, missing=["Lost", "Cal"]).values
    np.testing.assert_array_equal(values, [1.5, np.nan, np.nan, np.nan, 2, *VALUES])


def test_names_are_found_below_a_wider_row_of_details():
    heading = '"TOA5","Mast","CR1000","1","os"\n"TIMESTAMP","RECORD","AirT"\n"TS","RN","Deg C"\n'
    assert read(heading + rows('"{d}",{i},{v}')).column == "AirT"


@pytest.mark.parametrize("name", ["T", "time", "sample"])
def test_a_signal_may_have_the_name_of_a_clock(name):
    assert read(f"{name}\n" + rows("{v}")).values.tolist() == VALUES.tolist()


@pytest.mark.parametrize("text", ["1\n2\n3\n", "value\n1\n2\n3", "time,value\n0,1\n1,2\n2,3\n"])
def test_a_ramp_may_be_the_signal(text):
    assert read(text).values.tolist() == [1, 2, 3]


def test_an_index_that_wraps_round_is_no_signal():
    text = "".join(f"{i % 16}, {v}\n" for i, v in enumerate(VALUES))
    assert read(text).values.tolist() == VALUES.tolist()


@pytest.mark.parametrize("marker", ['""', "NaN", "nan", "NA", "n/a", "null", "#N/A", "#DIV/0!"])
@pytest.mark.parametrize("template", ["{v}", "{i},{v}", "{v};{t}", "{i} {v}"])
@pytest.mark.parametrize("place", [0, 30, 59])
def test_a_missing_sample_keeps_its_place(marker, template, place):
    cells = VALUES.astype(object)
    cells[place] = marker
    text = "".join(template.format(v=v, i=i, t=i / 250) + "\n" for i, v in enumerate(cells))
    expected = np.where(np.arange(60) == place, np.nan, VALUES)
    np.testing.assert_array_equal(read(text).values, expected)


def test_empty_cells_are_missing_and_blank_rows_are_not():
    signal = read("a,b\n1.5,\n\n2.5,7\n,\n,9\n3.5,4\n4.5\n", column="b")
    np.testing.assert_array_equal(signal.values, [np.nan, 7, 9, 4, np.nan])
    assert "Skipped blank line 3 and 1 more." in signal.notes


@pytest.mark.parametrize(("cell", "missing"), [("-200,0", -200), ("Bad", "Bad"), ("inf", "inf")])
def test_the_users_missing_marker(cell, missing):
    signal = read(f"t;v\n0;{cell}\n1;2,5\n2;{cell}\n3;1,5\n", missing=missing)
    np.testing.assert_array_equal(signal.values, [np.nan, 2.5, np.nan, 1.5])


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (lambda v: f"{v:,}.0", {}),
        (lambda v: f"{v:,}", {"decimal": "point"}),
        (lambda v: f"{v:,}".replace(",", ".") + ",0", {}),
        (lambda v: f"{v:,}".replace(",", "."), {"decimal": "comma"}),
        (lambda v: f"{v:,}".replace(",", "'"), {}),
        (lambda v: f"{v:,}".replace(",", "\xa0"), {}),
        (lambda v: f"{v:,}".replace(",", " "), {}),
    ],
)
def test_thousands(write, options):
    text = "i;rr\n" + "".join(f"{i};{write(v)}\n" for i, v in enumerate(COUNTS.tolist()))
    assert read(text, **options).values.tolist() == COUNTS.tolist()


def test_another_column_settles_the_decimal_mark():
    assert read("t;v\n0,5;1,234\n1,0;1,517\n", column="v").values.tolist() == [1.234, 1.517]
    assert read("t;v\n0,5;1.234\n1,0;1.517\n", column="v").values.tolist() == [1234, 1517]


def test_two_columns_of_integers_are_not_decimals():
    for heading in ("", "n,rr\n", "Export\n"):
        assert read(heading + rows("{i},{v}", COUNTS)).values.tolist() == COUNTS.tolist()


def test_the_decimal_option_settles_a_lone_comma():
    assert read("11,76\n12,31\n", decimal="comma").values.tolist() == [11.76, 12.31]
    assert read("11,76\n12,31\n", decimal="point", column="2").values.tolist() == [76, 31]


def test_a_signal_wrapped_over_lines():
    lines = (" ".join(map(str, VALUES[i : i + 5])) for i in range(0, 60, 5))
    assert (
        read("N= 60, DT= 0.5 SEC\n" + "\n".join(lines), column="all").values.tolist()
        == VALUES.tolist()
    )
    lines = (" ".join(map(str, VALUES[i : i + 7])) for i in range(0, 60, 7))
    assert read("\n".join(lines), column="all").values.tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("t,v\n" + rows("{i},{v}").replace("\n59,", "\n70,"), "jumps ahead in 1 of"),
        ("t,v\n" + rows("{i},{v}") + rows("{i},{v}"), "steps back in 1 of"),
        (rows("{v}") + "-9999\n", "set the missing option to -9999"),
        ("9000.5\n" + rows("{v}"), "line 1 ('9000.5') is far from all the others"),
        ("value\nabout 3.5\n" + rows("{v}"), "Took line 2 ('about 3.5') for a heading"),
        ("t,v\nMax,99\n" + rows("{i},{v}"), "Ignored 'Max,99' above"),
        ("t,v\n" + rows("{i},{v}\n{i},{w}"), "time repeats in 60 of"),
        (rows("{i},{v}"), "Took column 1 for a time"),
        (rows("{v}") + "End\n", "Ignored 'End'"),
    ],
)
def test_what_was_assumed_is_noted(text, note):
    assert note in " ".join(read(text).notes)


def test_options_override_the_file():
    signal = read("1,60\ntime_s,v\n" + rows("{t},{v}"), skip=1, rate=10)
    assert (signal.values.tolist(), signal.rate) == (VALUES.tolist(), 10)


def test_a_long_file_with_a_long_heading_and_a_late_column():
    values = np.random.default_rng(0).standard_normal(50_000)
    late = np.where(np.arange(50_000) < 30_000, np.nan, values)
    frame = pd.DataFrame(
        {"time_s": (np.arange(50_000) / 360).round(3), "early": values, "late": late}
    )
    text = "".join(f"Setting {i},{i},x\n" for i in range(900)) + frame.to_csv(index=False)
    signal = read(text, column="late")
    np.testing.assert_array_equal(signal.values, late)
    assert (signal.columns, signal.rate) == (["early", "late"], pytest.approx(360, rel=1e-4))


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30),
    st.sampled_from(",;\t| "),
)
def test_floats_are_read_exactly(values, separator):
    text = pd.DataFrame({"value": values}).to_csv(
        sep=separator, index_label="index", float_format="%.17e"
    )
    assert read(text, column="value").values.tolist() == values

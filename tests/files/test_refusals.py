"""A file that is open to two readings, or faulty, gives a message that names the cause."""

import gzip
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phasewatch.files.errors import UnreadableFile
from phasewatch.files.reader import read_signal
from tests.files.test_text import COUNTS, VALUES, commas, read, rows

TURNS = "".join(f"{i},{i % 2 + 1},{v + 900 * (i % 2)}\n" for i, v in enumerate(VALUES))
REFUSED = {
    "empty": ("", "is empty"),
    "only comments": ("# nothing\n\n", "no samples"),
    "only a header": ("time,value\n", "no column of numbers"),
    "only a time": ("time\n" + rows("{t}"), "look like a time or an index"),
    "a time and an empty column": ("time,v\n" + rows("{t},"), "look like a time or an index"),
    "a lone comma": ("11,76\n12,31\n", "'11,76' may be one number with a decimal comma"),
    "lone commas that rise": ("1,5\n2,5\n3,5\n", "decimal comma"),
    "lone commas under a title": ("Two sensor log\n512,498\n530,471\n", "decimal comma"),
    "lone commas under a setting": ("Unit,µV\n11,76\n12,05\n", "decimal comma"),
    "one decimal comma": (rows("{v}") + "11,76\n" + rows("{v}"), "Line 61: '11,76'"),
    "a decimal comma first": ("11,76\n" + rows("{v}"), "Line 1: '11,76'"),
    "commas for both jobs": ("t,v\n" + commas(rows("{i},{v:.2f}")), "decimal comma"),
    "one split number": ("t,v\n" + rows("{i},{v}") + "60,1,5\n61,2\n", "Line 62 ('60,1,5')"),
    "thousands or decimals": ("i;rr\n" + rows("{i};{v:,}", COUNTS), "thousands separator"),
    "thousands points": (rows("{v:,}", COUNTS).replace(",", "."), "thousands separator"),
    "a word among samples": ("1.5\n2.5\nERR\n" + rows("{v}"), "Line 3: 'ERR'"),
    "a damaged first sample": ("1.5*\n" + rows("{v}"), "Line 1: '1.5*'"),
    "wide digits first": ("－１．５\n" + rows("{v}"), "Line 1: '－１．５'"),
    "a damaged first row": ("t,v\n0,ERR\n" + rows("{i},{v}"), "Line 2: 'ERR'"),
    "infinity": (rows("{v}") + "inf\n", "Line 61: 'inf'"),
    "overflow": (rows("{v}") + "1e999\n", "Line 61: '1e999'"),
    "another quantity": (rows("{i},{v}mV") + "60,1.2A\n", "Line 61: '1.2A'"),
    "mixed units after a space": (rows("{v} mV") + "1.2 V\n", "Line 61"),
    "the size above": ("60\n" + rows("{t} {v}"), "set the skip option to 1"),
    "a gap in aligned columns": (rows("{t} {v}") + "0.24\n0.244 1\n", "Line 61 ('0.24')"),
    "two rows run together": ("t,v\n0,1.5,1,2.5,2\n" + rows("{i},{v}"), "Line 2"),
    "a second table": (rows("{t},{v}") + "Rate,250\n" + rows("{t},{v}"), "Line 61 ('Rate,250')"),
    "an open quote": ('i,v,note\n0,1,"oops\n' + rows("{i},{v},") + '60,1,"\n', "A quote opens"),
    "line numbers past a break": ('i,v,n\n0,1,"a\nb"\n1,x,\n' + rows("{i},{v},"), "Line 4: 'x'"),
    "sensors that may take turns": ("t,probe,v\n" + TURNS, "column 2 tells apart ('1', '2')"),
    "labels that may be series": (
        "t,what,v\n"
        + "".join(f"{i},{'ab'[c % 2]},{c % 2 * 900 + c % 7}\n" for i, c in enumerate(COUNTS)),
        "the tag option to 'column 2'",
    ),
    "months or days": (
        "date,v\n" + "".join(f"01/{i:02}/2024,{i % 3}\n" for i in range(1, 13)),
        "Set the dates option to dmy or mdy",
    ),
    "two integers in quotes, or one number": ('"11,76"\n"12,31"\n', "or two columns"),
    "a pdf": ("%PDF-1.4\n1 0 obj\n2 0 obj\n3 0 obj\n", "no recording"),
    "an svg": ("<svg>\n<path d='\n" + rows("L {v} {w}"), "no recording"),
    "prose": (
        "A manual\n" + rows("Words about it.\nAnd more words.\nSee page {i}\nThe end."),
        "no column",
    ),
    "wrapped": (rows("{v} {w} {v}"), "one signal written 3 values to a line"),
    "utf-16 without its mark": (rows("{v}").encode("utf-16-le"), "UTF-8"),
    "packed thrice": (gzip.compress(gzip.compress(gzip.compress(b"1\n2\n"))), "Unpack it"),
    "binary": (VALUES.round().tobytes(), "nor text"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_names_the_cause(case):
    text, cause = REFUSED[case]
    with pytest.raises(UnreadableFile, match=re.escape(cause)):
        read(text)


@pytest.mark.parametrize(
    ("top", "template", "column"),
    [
        ("0\n", "{v:.2f}", 1),
        ("0,1,2\n", "{v},{w},{w}", 1),
        ("0\n", "{v}", 1),
        ("0,1\n", "{w},{v}", 2),
        ("1700000000.5\n4000.0\n", "{v}", 1),
        ("12000\n", "{v}", 1),
        (",9001,9002\n", "{t},{v},{w}", 2),
        ("a,b\nx1,2.5\n", "{v},{w}", 1),
        ("a,b\nx1,2.5\n", "{w},{v}", 2),
        ("1700000000.0, IBI\n", "{t},{v}", 2),
        ("value\nOVER\n", "{v}", 1),
    ],
)
def test_a_line_that_may_be_heading_or_row(top, template, column):
    text = top + rows(template)
    with pytest.raises(UnreadableFile, match=f"the skip option to {top.count(chr(10))}\\b"):
        read(text, column=column)
    assert read(text, column=column, skip=top.count("\n")).values.tolist() == VALUES.tolist()


@pytest.mark.parametrize("first", [0, 60])
def test_skipping_nothing_keeps_a_first_row_in_doubt(first):
    text = f"{first}\n" + rows("{v}", COUNTS)
    with pytest.raises(UnreadableFile, match="0 to keep this one"):
        read(text)
    assert read(text, skip=0).values.tolist() == [first, *COUNTS.tolist()]


@pytest.mark.parametrize(
    "heading", ["t,a,b", "t,a,a", "t,a,A", "t,2,1", "t,,x", "t,\x1b[31ma,b" + "b" * 300]
)
def test_each_offered_column_is_accepted(heading):
    text = f"{heading}\n" + rows("{t},{v},{w}")
    with pytest.raises(UnreadableFile, match="2 signals") as refusal:
        read(text)
    first, second = (read(text, column=label).values for label in refusal.value.columns)
    assert (first.tolist(), second.tolist()) == (VALUES.tolist(), (3 - VALUES / 2).tolist())
    assert str(refusal.value).isprintable()


@pytest.mark.parametrize("column", ["c", "0", "4", "a b"])
def test_an_unknown_column_lists_the_others(column):
    with pytest.raises(UnreadableFile, match="has no column") as refusal:
        read("t,a,b\n" + rows("{t},{v},{w}"), column=column)
    assert refusal.value.columns == ["a", "b"]


def test_a_name_comes_before_a_position():
    text = "t,1,2\n" + rows("{t},{w},{v}")
    assert read(text, column="2").values.tolist() == VALUES.tolist()
    assert read(text, column="column 2").column == read(text, column="1").column == "1"


@pytest.mark.parametrize("text", ["1.5\n" * 200, "1.5," * 200])
def test_the_limit_on_samples(text):
    with pytest.raises(UnreadableFile, match="more than 100 "):
        read(text, limit=100)


def test_a_name_is_never_opened(tmp_path):
    other = tmp_path / "other.csv"
    other.write_text("7\n9\n8\n")
    assert read_signal(b"1.5\n", str(other)).values.tolist() == [1.5]
    with pytest.raises(UnreadableFile):
        read(str(other).encode())


CELLS = [
    "1",
    "2.5",
    "-3,5",
    "1,234",
    "1e400",
    "t",
    "x y",
    "",
    "NaN",
    '"',
    "#",
    "12:30",
    "2024-02-30",
    "5 mV",
]


@settings(max_examples=400)
@given(
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=8),
    st.sampled_from(",;\t| "),
    st.sampled_from([None, "1", "2", "t", "all"]),
)
def test_any_jumble_is_read_or_refused_on_purpose(table, separator, column):
    try:
        signal = read("\n".join(map(separator.join, table)), column=column)
    except UnreadableFile as refusal:
        assert refusal.__cause__ is None
    else:
        assert 0 < signal.values.size <= 4 * len(table)


def test_absent_cells_cannot_outgrow_the_file():
    block = (",".join(["1.5", "0.5", "7.5"] * 20) + "\n") * 30 + "\n" * 1500
    with pytest.raises(UnreadableFile, match="far fewer fields"):
        read(block * 100, column=1)

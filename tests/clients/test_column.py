"""What the pipe makes of the text that people give it."""

import math

import pytest

from phasewatch_client.column import Column


def read(text, choice=None, missing=(), decimal_comma=False, skipped=lambda note: None):
    column = Column(choice, missing, decimal_comma, skipped)
    samples = [sample for line in text.split("\n") for sample in column.read(line)]
    column.finish()
    return [None if math.isnan(sample) else sample for sample in samples]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1\n-2.5\n+3e2\n", {}, [1, -2.5, 300]),
        ("  .5  \n\n# note\n% note\n2", {}, [0.5, 2]),
        ('NaN\n1\nnull\n""\n#N/A', {}, [None, 1, None, None, None]),
        ("Heart rate\n60\n61", {}, [60, 61]),
        ("Heart rate\n60\n61", {"choice": "heart rate"}, [60, 61]),
        ("Channel 1\n60\n61", {}, [60, 61]),
        ("t,x\n0,5\n1,\n2,7", {"choice": "X"}, [5, None, 7]),
        ("x,X\n1,2", {"choice": "X"}, [2]),
        ("0,5\n1,6", {"choice": "2"}, [5, 6]),
        ("0,\n1,6", {"choice": "2"}, [None, 6]),
        ("0, 5\n1, 6", {"choice": "2"}, [5, 6]),
        ("  0   5\n 10  -6", {"choice": "2"}, [5, -6]),
        ("'t','ABP'\n0,5", {"choice": "abp"}, [5]),
        ("1\n-\n?\n2", {}, [1, None, None, 2]),
        ("23:59,1\n00:00,2\n00:01,3", {"choice": "2"}, [1, 2, 3]),
        ('"when, roughly",x\n"1 May, noon",5', {"choice": "x"}, [5]),
        ("2027-01-01 10:00,5\n2027-01-01 10:01,6", {"choice": "2"}, [5, 6]),
        ("left,1,2\nright,3,4", {"choice": "2"}, [1, 3]),
        ("left,1,2", {"choice": "2"}, [1]),
        ("time,1,2\n0,3,4", {"choice": "2"}, [3]),
        (",0\n0,5\n1,6", {"choice": "2"}, [5, 6]),
        ("11,76\n2", {"decimal_comma": True}, [11.76, 2]),
        (
            "t;x\n0;2,6\n1;-200,0",
            {"choice": "x", "decimal_comma": True, "missing": ["-200"]},
            [2.6, None],
        ),
        ("ERR\n1\n-9", {"missing": ["err", "-9"]}, [None, 1, None]),
    ],
)
def test_reads(text, options, expected):
    assert read(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "no samples"),
        ("word\n", {}, "no samples"),
        ("Run 7\nt\tx\n0\t5", {"choice": "x"}, "phasewatch stream"),
        ("t,x\ns,mV\n0,5", {"choice": "x"}, "line 2: 'mV'.*phasewatch stream"),
        ("t,x\n3,5\n2,6\n1,7", {"choice": "x"}, "newest rows come first"),
        ("1.3.2024,5\n29.2.2024,6\n28.2.2024,7\n27.2.2024,1", {"choice": "2"}, "newest rows"),
        ("11,76\n12,01", {}, "--decimal-comma"),
        ("11\n12,01", {}, "line 2.*--decimal-comma"),
        ("x\n11,76", {"choice": "x"}, "--decimal-comma"),
        ("x\n11,76", {"choice": "1"}, "--decimal-comma"),
        ("1,5 2,5", {"choice": "1"}, "--decimal-comma"),
        ("0;2,6", {"choice": "2"}, "--decimal-comma"),
        ("1.234", {"decimal_comma": True}, "not a finite number"),
        ("t,x\n0,5", {}, "1: 't', 2: 'x'.*--column"),
        ("1 2 3", {}, "one sample a line"),
        ("t,x\n0,5", {"choice": "y"}, "2: 'x'.*choose one"),
        ("t,x\n0,5", {"choice": "3"}, "2 column"),
        ("t,x\n0,5", {"choice": "0"}, "2 column"),
        ("x,x\n0,5", {"choice": "x"}, "choose one"),
        ("x y\n1 0.5 7", {"choice": "x"}, "line 2 has 3 column"),
        ("0,5\n6", {"choice": "1"}, "line 2 has 1 column"),
        ("1.5x\n2", {}, "line 1: '1.5x'"),
        ("−1\n2", {}, "line 1"),
        ("inf\n2", {}, "line 1: 'inf'"),
        ("1\n1e999", {}, "line 2"),
        ("1_000", {}, "line 1"),
        ("1\nERR", {}, "line 2: 'ERR'"),
        ("0,ERR\n1,5", {"choice": "2"}, "line 1: 'ERR'"),
    ],
)
def test_refuses_and_names_the_cause(text, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(text, **options)


def test_says_which_lines_it_skipped():
    notes = []
    assert read("ERR\n1", skipped=notes.append) == [1]
    assert notes == ["line 1 is a heading: 'ERR'"]

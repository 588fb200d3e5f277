from datetime import UTC, datetime, timedelta

import mne
import numpy as np
import pandas as pd
import polars as pl
import pytest

from phasewatch.signals.names import Columns
from phasewatch.signals.table import as_table
from phasewatch.signals.times import OutOfOrder, as_times

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
SECONDS = [NOON.timestamp() + 60 * minute for minute in range(3)]
DATES = [NOON + timedelta(minutes=minute) for minute in range(3)]


def test_one_sequence_is_one_channel_whichever_way_it_lies():
    for values in ([1, None, 3], [[1, None, 3]], [[1], [None], [3]]):
        table = as_table(values)
        assert table.channels == ("value",)
        np.testing.assert_array_equal(table.values, [[1], [np.nan], [3]])
    assert as_table([[1, 2, 3]], ["a", "b", "c"]).values.shape == (1, 3)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"b": [1, 2, 3], "a": pd.array([4, None, 6], "Int64"), "tag": "x"}, DATES),
        pd.DataFrame({"b": [1, 2, 3], "a": [4, None, 6]}, DATES).tz_convert("Asia/Tokyo"),
        pd.DataFrame({"when": DATES, "b": [1, 2, 3], "a": [4, None, 6]}),
        pl.DataFrame({"b": [1, 2, 3], "when": DATES, "a": [4, None, 6], "tag": "x"}),
    ],
)
def test_a_frame_is_matched_by_name_and_keeps_its_clock(frame):
    table = as_table(frame, ["a", "b"])
    np.testing.assert_array_equal(table.values, [[4, 1], [np.nan, 2], [6, 3]])
    assert table.times.tolist() == SECONDS
    assert table.date(2) == SECONDS[2]


def test_a_series_brings_its_name_and_an_index_of_numbers_is_no_clock():
    table = as_table(pd.Series([1.0, 2.0], index=[5, 9], name="flow"))
    assert (table.channels, table.clock()) == (("flow",), None)
    assert as_table(pd.Series([1.0, 2.0])).channels == ("value",)
    assert as_table(pd.DataFrame(np.eye(2))).channels == ("0", "1")


def test_a_raw_recording_brings_its_rate_and_date():
    raw = mne.io.RawArray([[1, 2, 3], [4, 5, 6]], mne.create_info(["C3", "C4"], 2), verbose=False)
    raw.set_meas_date(NOON)
    table = as_table(raw, ["C4"])
    assert table.values[:, 0].tolist() == [4, 5, 6]
    assert table.date(2) == NOON.timestamp() + 1


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (pd.DataFrame({"a": [1], "tag": ["x"]}), {}, "column 'tag' holds"),
        (pd.DataFrame({"a": [1]}), {"channels": ["b"]}, "no column 'b', only 'a'"),
        ([[1, 2], [3, 4]], {"channels": ["a", "b", "c"]}, "rows by 3 columns"),
        ([[1, 2], [3, np.inf]], {}, "sample 1 is infinite"),
        ([1, 2], {"times": [1]}, "as many times"),
        ([1, 2], {"times": [1.7e12, 1.8e12]}, "not milliseconds"),
        ([1], {"times": ["2026-03-01T12:00:00"]}, "with a zone"),
        ([1], {"rate": 0}, "positive"),
    ],
)
def test_bad_input_names_its_cause(values, options, cause):
    with pytest.raises(ValueError, match=cause):
        as_table(values, **options)


def test_times_must_rise():
    with pytest.raises(OutOfOrder, match=r"row 2 .* repeats"):
        as_table([1, 2, 3], times=[1, 2, 2])


def test_every_spelling_of_a_moment_agrees():
    spellings = ["2026-03-01T13:00:00+01:00", SECONDS[1], DATES[2]]
    assert as_times(spellings).tolist() == SECONDS
    assert as_times(np.array(["2026-03-01T12:00"], "datetime64[m]")).tolist() == SECONDS[:1]


@pytest.mark.parametrize(
    "columns",
    [{"channels": ["a"], "inputs": ["a"]}, {"inputs": ["a"]}, {"channels": ["a\n"]}],
)
def test_names_are_distinct_printable_text(columns):
    with pytest.raises(ValueError, match=r"twice|named channels|pattern"):
        Columns(**columns)

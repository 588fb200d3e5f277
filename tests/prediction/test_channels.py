"""Tables: several channels, inputs, times and data frames."""

import csv
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.signals import ar, henon, with_noise
from phasewatch import Predictor
from phasewatch.prediction import ensemble
from phasewatch.prediction.predictions import csv_header, csv_rows
from phasewatch.signals.times import OutOfOrder
from tests.prediction.kinds import every_kind, gain, plant

NAMES = {"channels": ["y", "other", "echo"], "inputs": ["u"]}
OUTPUT, DRIVE = plant(1200).T
TABLE = np.column_stack([OUTPUT, 1e9 + ar(1200), np.roll(OUTPUT, 2) * 1e-6, DRIVE])
TABLE[:40, 1] = TABLE[500:520, 0] = TABLE[::37, 3] = np.nan
TABLE[700, 2] = 1e300
TIMES = 1.7e9 + np.cumsum(np.where(np.arange(1200) % 97 == 96, np.arange(1200), 1))


def gains(table, channels, kind="auto"):
    """Each channel's gain over the second half; the other columns are inputs."""
    names = list(map(str, range(table.shape[1])))
    predictor = Predictor(kind, channels=names[:channels], inputs=names[channels:])
    values = table[len(table) // 2 :, :channels]
    errors = values - predictor.run(table).next[len(table) // 2 - 1 : -1]
    return 10 * np.log10(np.var(values, axis=0) / np.mean(errors**2, axis=0)), predictor


@every_kind
def test_cuts_restores_and_threads_change_no_bit(kind, monkeypatch):
    whole = Predictor(kind, **NAMES)
    expected = whole.run(TABLE, TIMES).rows
    monkeypatch.setattr(ensemble, "_WORTH_THREADS", np.inf)
    predictor, rows = Predictor(kind, **NAMES), []
    for part in np.split(np.arange(1200), [0, 1, 2, 31, 32, 96, 97, 256, 257, 510, 701, 1199]):
        rows.append(predictor.run(TABLE[part], TIMES[part]).rows)
        predictor = Predictor.from_bytes(predictor.to_bytes())
    assert_array_equal(np.concatenate(rows), expected)
    assert np.isfinite(expected[..., 0]).all()
    assert predictor.to_bytes() == whole.to_bytes()
    assert predictor.count == 1200


def test_no_column_is_read_ahead_of_its_row():
    other = np.concatenate([TABLE[:650], -TABLE[650:]])
    first, second = (Predictor(**NAMES).run(table).rows for table in (TABLE, other))
    assert_array_equal(first[:650], second[:650])


@pytest.mark.parametrize(
    ("kind", "least"), [("auto", 33), ("linear", 6), ("prnn", 30), ("grbf", 33)]
)
def test_an_input_reaches_every_kind(kind, least):
    table = plant(3000)
    assert gain(kind, table[:, 0], 1500) < 3
    assert gains(table, 1, kind)[0][0] > least


def test_a_dead_time_is_found():
    assert gains(plant(4000, delay=20), 1)[0][0] > 30


def test_the_one_column_that_matters_is_found_among_many():
    noise = np.random.default_rng(1).standard_normal((2500, 40))
    output, drive = plant(2500).T
    found, predictor = gains(np.column_stack([output, noise, drive]), 42, "linear")
    assert found[0] > 6
    assert [channel.companions for channel in predictor.report().channels[:3]] == [["41"], [], []]


def test_unrelated_and_dead_channels_cost_no_accuracy():
    own = [ar(3000), with_noise(henon(3000), 30), henon(3000, seed=1)]
    dying = np.where(np.arange(3000) < 1800, ar(3000, (1,), seed=5), np.nan)
    inputs = np.zeros(3000), ar(3000, (), seed=6)
    together = gains(np.column_stack([*own, dying, *inputs]), 3 + 1)[0][:3]
    assert (together > [gain("auto", values, 1500) - 0.1 for values in own]).all()


def test_the_report_counts_what_the_companions_add():
    found, predictor = gains(plant(4000), 1, "linear")
    (channel,) = predictor.report().channels
    assert channel.gain == pytest.approx(found[0], abs=0.5)
    assert (channel.name, channel.companions) == ("0", ["1"])


def test_a_forecast_follows_a_channel_that_leads():
    lead = ar(2004, ())
    predictor = Predictor(channels=["lead", "follower"])
    predictor.run(np.column_stack([lead[4:], lead[:-4]]))
    before = predictor.to_bytes()
    assert_allclose(predictor._ensemble.rollout(3)[:, 1], lead[-4:-1], atol=0.1)
    assert predictor.forecast(5).shape == (5, 2)
    assert predictor.to_bytes() == before


def test_a_new_channel_joins_before_the_inputs_and_disturbs_no_other():
    table, extra = plant(3000), ar(3000)
    predictor = Predictor(channels=["y"], inputs=["u"])
    predictor.run(table[:2000])
    predictor.add_channels(["new"])
    predictor = Predictor.from_bytes(predictor.to_bytes())
    following = predictor.run(np.insert(table, 1, extra, axis=1)[2000:]).next[:-1]
    assert np.std(following[:, 0] - table[2001:, 0]) < 0.02
    assert np.std(following[500:, 1] - extra[2501:]) < 1.2
    with pytest.raises(ValueError, match="twice"):
        predictor.add_channels(["u"])


def test_a_jump_in_time_is_missing_rows_that_take_no_index():
    values, kept = np.sin(np.arange(1000) / 5), np.r_[:600, 640:1000]
    jumped = Predictor(rate=10)
    following = jumped.run(values[kept], times=kept / 10).next
    values[600:640] = np.nan
    assert_array_equal(following, Predictor().run(values).next[kept])
    assert jumped.count == 960
    with pytest.raises(OutOfOrder):
        jumped.run([1.0], times=[50.0])
    assert jumped.count == 960


def test_jumps_add_a_bounded_number_of_rows():
    predictor = Predictor("linear", rate=1)
    predictor.run(ar(3000), times=np.arange(3000) * 1e6)
    assert predictor._ensemble.channels["signal"]["history"]["clock"] < 5 * 3000 + 1001


def test_a_pandas_frame_is_matched_by_name_and_comes_back_with_its_index():
    index = pd.date_range("2026-03-01", periods=100, freq="h", tz="Europe/Oslo", unit="us")
    frame = pd.DataFrame({"u": DRIVE[:100], "note": "x", "b": ar(100), "a": OUTPUT[:100]}, index)
    names = {"channels": ["a", "b"], "inputs": ["u"]}
    result = Predictor("linear", **names).run(frame)
    plain = Predictor("linear", **names).run(frame[["a", "b", "u"]].to_numpy())
    assert_array_equal(result.rows, plain.rows)
    tidy = result.to_frame()
    assert list(tidy) == ["index", "channel", "value", "next", "lower", "upper", "score"]
    assert tidy[tidy.channel == "b"].index.equals(index)
    assert_array_equal(tidy[tidy.channel == "b"].next, result.next[:, 1])


def test_a_polars_frame_comes_back_as_one():
    dates = np.datetime64("2026-01-01", "us") + np.arange(50) * np.timedelta64(1, "s")
    predictor = Predictor("linear")
    predictor.run([1.0, 2.0])
    tidy = predictor.run(pl.DataFrame({"when": dates, "flow": ar(50)})).to_frame()
    assert tidy.columns == ["index", "time", "value", "next", "lower", "upper", "score"]
    assert_array_equal(tidy["time"], dates)
    assert tidy["index"][0] == 2


def test_a_single_row_array_is_one_channel_and_a_wider_one_needs_names():
    assert_array_equal(Predictor().run(ar(50)[None]).rows, Predictor().run(ar(50)).rows)
    with pytest.raises(ValueError, match="channels="):
        Predictor().run(np.zeros((5, 2)))
    with pytest.raises(ValueError, match="4 columns"):
        Predictor(**NAMES).update([1, 2, 3])
    assert Predictor(**NAMES).update([1, 2, None, 4]).tolist() == [1, 2, 0]


def test_a_raw_recording_brings_its_rate():
    import mne

    info = mne.create_info(["Cz", "Fp1"], 100.0, "eeg")
    raw = mne.io.RawArray(np.array([ar(300), ar(300, seed=1)]), info, verbose=False)
    predictor = Predictor("linear", channels=["Fp1"])
    result = predictor.run(raw)
    assert_array_equal(result.values[:, 0], ar(300, seed=1))
    assert result.to_frame("polars")["time"][-1] == pytest.approx(2.99)
    assert predictor.forecast("100ms").shape == (10, 1)


def test_chosen_channels_are_plotted_against_their_dates():
    result = Predictor("linear", **NAMES).run(TABLE[:200], TIMES[:200])
    assert "200 rows of 3 channels" in repr(result)
    assert len(result.plot().axes) == 6
    signal, surprise = result.plot("other").axes
    assert (signal.get_ylabel(), surprise.get_xlabel()) == ("other", "time (UTC)")
    drawn = signal.lines[1].get_ydata()  # with a break at each jump in time
    assert_array_equal(drawn[~np.isnan(drawn)], result.next[:, 1])


def test_csv_keeps_names_as_text_and_numbers_exact():
    rows = np.random.default_rng(0).random((2, 1, 4))
    head = csv_header(['=SUM(1,"2")'], ["u"], timed=True)
    text = head + csv_rows(7, np.array([[0.1, np.nan], [3.0, 4.0]]), rows, np.array([5.0, 6.5]))
    names, first, second = csv.reader(io.StringIO(text.decode()))
    assert names[:5] == ["index", "time", '\'=SUM(1,"2")', "u", '\'=SUM(1,"2").next']
    assert first[:4] == ["7", "5.0", "0.1", ""]
    assert list(map(float, second[4:])) == rows[1, 0].tolist()


def test_several_rows_are_not_taken_for_one_nor_a_name_for_several():
    predictor = Predictor("linear", channels=["a"])
    with pytest.raises(ValueError, match="one row"):
        predictor.update([1, 2])
    with pytest.raises(ValueError, match="list"):
        predictor.add_channels("flow")
    assert (predictor.count, predictor.columns.channels) == (0, ("a",))


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_a_named_row_is_matched_by_name(kind):
    predictor = Predictor("linear", channels=["a", "b"], inputs=["u"])
    assert predictor.update(kind({"u": 3, "b": 2, "note": "x", "a": 1})).tolist() == [1, 2]
    assert predictor.update(pd.Series([4, 5, 6])).tolist() == [4, 5]
    with pytest.raises(ValueError, match="no column 'u'"):
        predictor.update(kind({"a": 1, "b": 2, "c": 3}))

"""Daily cycles keep to the wall clock when summer time begins and ends."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from phasewatch import Predictor

CHANGES = ["2025-03-30 01:00Z", "2025-10-26 01:00Z"]
BEFORE = 21 * 48


def half_hours(change, make):
    start = pd.Timestamp(change) - pd.Timedelta(minutes=30 * BEFORE)
    times = pd.date_range(start, periods=BEFORE + 200, freq="30min").tz_convert("Europe/Berlin")
    noise = 0.05 * np.random.default_rng(0).standard_normal(len(times))
    return pd.Series(make(times) + noise, times)


def office(times):
    return ((times.hour >= 8) & (times.hour < 17)).astype(float)


def forecast(series, count):
    predictor = Predictor()
    predictor.run(series[:count])
    return predictor.forecast(96)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("origin", [-20, 0, 4, 60], ids=["before", "at", "after", "next day"])
def test_an_office_opens_at_eight_on_both_sides_of_a_change(change, origin):
    series, count = half_hours(change, office), BEFORE + origin
    truth = office(series.index[count : count + 96])
    assert np.abs(forecast(series, count) - truth).max() < 0.35
    assert np.abs(forecast(series.tz_convert("UTC"), count) - truth).max() > 0.5


@pytest.mark.parametrize("change", CHANGES)
def test_a_machines_cycle_takes_no_notice(change):
    series = half_hours(change, lambda times: np.arange(len(times)) % 37 < 9)
    for count in (BEFORE - 20, BEFORE + 20):
        assert_array_equal(forecast(series, count), forecast(series.tz_convert("UTC"), count))


@pytest.mark.parametrize("change", CHANGES)
def test_neither_cuts_nor_saving_change_the_result(change):
    series, predictor = half_hours(change, office), Predictor()
    parts = [predictor.run(series[:BEFORE]).rows]
    predictor = Predictor.from_bytes(predictor.to_bytes())
    parts += [predictor.run(part).rows for part in (series[BEFORE:][:1], series[BEFORE + 1 :])]
    assert_array_equal(np.concatenate(parts), Predictor().run(series).rows)

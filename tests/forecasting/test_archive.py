"""What the archive gives back of what it was given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.signals import ar
from phasewatch import Predictor
from phasewatch.forecasting import archive, stream


def state_after(values):
    predictor = Predictor("linear", lags=1, kinds={"value": "analog"})
    predictor.run(values)
    return predictor._forecaster._states[0]


def held(state, count):
    return (archive.latest(state["archive"], count) + state["archive"]["anchor"]) / state["unit"]


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 1), (0, 1e-20)])
def test_samples_come_back_to_three_digits_beside_gaps_and_glitches(offset, unit):
    values = ar(9001, ())
    values[[2000, 2001, 5000]], values[3000:3100] = (-9999, -9999, 1e7), np.nan
    found = (held(state_after(offset + unit * values), archive.RECENT) - offset) / unit
    assert_allclose(found, values[-archive.RECENT :], rtol=1e-3, atol=1e-3)
    assert_allclose(found[-archive.EXACT :], values[-archive.EXACT :], atol=1e-6)


def test_the_outline_keeps_the_level_and_a_spike_to_the_sample():
    slow = np.sin(np.arange(30_000) / 500)
    values = slow + 0.01 * ar(30_000, ())
    values[[5003, 12_345]] += 1e4, -3
    errors = held(state_after(values), 30_000) - slow
    assert_allclose(errors[[5003, 12_345]], [1e4, -3], rtol=0.01)
    assert np.abs(np.delete(errors, [5003, 12_345])).max() < 0.07


@pytest.mark.parametrize("rows", [1, 60, 700, 3600])
def test_rows_that_are_taken_back_leave_those_before_them(rows):
    state = state_after(ar(20_000))
    before = held(state, rows + 2000)[:2000]
    stream.reschedule(state, -rows)
    assert_allclose(held(state, 2000), before, atol=1e-6)

"""What holds for every model: causal, independent of chunking, restorable, bounded, finite."""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from benchmarks.signals import henon, with_noise
from phasewatch import Predictor
from phasewatch.prediction import engine
from phasewatch.prediction.predictor import warm_up
from tests.prediction.kinds import every_kind, every_variant

SIGNAL = with_noise(henon(3000), 25)
SIGNAL[[0, 5, 700]] = np.nan
SIGNAL[900] = 1e6
SIGNAL[1200:1300] = np.nan
SIGNAL[1500:1600] = 0.25
SIGNAL[2400:] = 50 * SIGNAL[2400:] + 1e4


@every_variant
def test_predictions_do_not_depend_on_later_samples(options):
    other = np.concatenate([SIGNAL[:1000], -SIGNAL[1000:]])
    first, second = (Predictor(**options).run(values).rows for values in (SIGNAL, other))
    assert_array_equal(first[:1000], second[:1000])
    assert not np.array_equal(first[1000:1100], second[1000:1100])


@every_variant
def test_chunks_and_single_updates_give_the_same_bits(options):
    whole = Predictor(**options).run(SIGNAL)
    chunked, single = Predictor(**options), Predictor(**options)
    cuts = np.sort(np.random.default_rng(0).integers(0, len(SIGNAL), 200))
    assert_array_equal(np.vstack([chunked.run(c).rows for c in np.split(SIGNAL, cuts)]), whole.rows)
    assert_array_equal([single.update(value) for value in SIGNAL], whole.next)
    assert chunked.count == single.count == len(SIGNAL)
    assert chunked.to_bytes() == single.to_bytes()


@every_variant
def test_a_restored_predictor_carries_on_exactly(options):
    predictor, rows = Predictor(**options), []
    for chunk in np.split(SIGNAL, [0, 3, 100, 901, 1250, 1590, 2402]):
        rows.append(predictor.run(chunk).rows)
        predictor = Predictor.from_bytes(predictor.to_bytes())
    assert_array_equal(np.vstack(rows), Predictor(**options).run(SIGNAL).rows)
    assert predictor.count == len(SIGNAL)


@every_variant
def test_forecasts_leave_the_state_untouched(options):
    predictor = Predictor(**options)
    following = predictor.run(SIGNAL).next[-1]
    before = predictor.to_bytes()
    forecast = predictor.forecast(1000)
    assert predictor.to_bytes() == before
    assert forecast[0] == following
    assert_array_equal(forecast[:7], predictor.forecast(7))
    assert np.abs(forecast).max() < 2e4


@every_variant
def test_a_power_of_two_in_the_units_changes_nothing_else(options):
    plain, scaled = (Predictor(**options).run(SIGNAL * unit).rows for unit in (1, 2.0**-700))
    assert_array_equal(plain[:, :3], scaled[:, :3] * 2.0**700)
    assert_array_equal(plain[:, 3], scaled[:, 3])


_SHAPES = {
    "noise": lambda t, rng: rng.standard_normal(t.size),
    "outliers": lambda t, rng: rng.standard_cauchy(t.size),
    "any size": lambda t, rng: 10 ** rng.uniform(-30, 30, t.size),
    "constant": lambda t, rng: np.ones(t.size),
    "missing": lambda t, rng: t * np.nan,
    "sine": lambda t, rng: np.sin(t / 5),
    "ramp": lambda t, rng: t,
    "decay": lambda t, rng: 1.2**-t,
    "alternating": lambda t, rng: (-1) ** t,
}
_STRETCHES = st.tuples(
    st.sampled_from(list(_SHAPES)),
    st.sampled_from([1, 2, 5, 9, 40, 300]),
    st.sampled_from([1.0, 0.0, 5e-324, 1e-308, 1e-25, 1e9, 1e25, 1e100, 1e308]),
)


@every_variant
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(_STRETCHES, min_size=3, max_size=10))
def test_any_finite_input_gives_finite_output_and_a_loadable_state(options, stretches):
    predictor, rng = Predictor(**options), np.random.default_rng(0)
    for shape, length, unit in stretches:
        with np.errstate(over="ignore"):
            values = _SHAPES[shape](np.arange(float(length)), rng) * unit
        result = predictor.run(values.clip(-sys.float_info.max, sys.float_info.max))
        assert np.isfinite(result.next).all()
        assert not np.isinf(result.rows).any()
        assert not ((result.lower > result.next) | (result.upper < result.next)).any()
        assert_array_equal(np.isnan(result.score), np.isnan(values))
    assert np.isfinite(predictor.forecast(20)).all()
    assert Predictor.from_bytes(predictor.to_bytes()).report() == predictor.report()


@every_kind
@pytest.mark.parametrize("bad", [np.inf, -np.inf, "1.5", 1j, 10**400, [1, 2]])
def test_bad_input_is_refused_before_anything_is_learnt(kind, bad):
    predictor = Predictor(kind)
    predictor.run(SIGNAL[:50])
    before = predictor.to_bytes()
    with pytest.raises(ValueError, match="sample"):
        predictor.run([1.0, bad])
    with pytest.raises(ValueError, match="sample"):
        predictor.update(bad)
    assert predictor.to_bytes() == before


def test_predictors_in_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: Predictor().run(SIGNAL).rows, range(3))
    for rows in others:
        assert_array_equal(rows, first)


def test_a_copy_is_independent():
    original = Predictor("linear")
    original.run(SIGNAL[:100])
    twin = copy.deepcopy(original)
    rows = twin.run(SIGNAL[100:200]).rows
    assert (original.count, twin.count) == (100, 200)
    assert_array_equal(original.run(SIGNAL[100:200]).rows, rows)


@every_variant
def test_nothing_compiles_after_the_warm_up(options):
    warm_up()
    predictor = Predictor(**options)
    for values in ([], [1], range(9), SIGNAL[::2], np.frombuffer(SIGNAL.tobytes()), [None]):
        predictor.run(values)
    predictor.update(None)
    Predictor.from_bytes(predictor.to_bytes()).forecast(1)
    assert len(engine.run.signatures) == 1

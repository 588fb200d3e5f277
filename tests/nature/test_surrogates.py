import numpy as np
import pytest

from benchmarks.signals import ar, henon
from phasewatch.nature.autoregression import fit
from phasewatch.nature.fourier import iaaft, recoloured
from phasewatch.nature.results import Embedding
from phasewatch.nature.statistic import SQUARED_RADII, measure
from phasewatch.nature.window import standardise
from tests.nature import twins


@pytest.mark.parametrize("size", [499, 500, 1001, 1024])
@pytest.mark.parametrize("source", [ar, henon])
def test_iaaft_keeps_the_values_and_the_spectrum(source, size):
    series = standardise(source(size))
    rows = iaaft(series, 5, np.random.default_rng(0))
    amplitudes = np.abs(np.fft.rfft(series))
    for row in rows:
        np.testing.assert_array_equal(np.sort(row), np.sort(series))
        error = np.linalg.norm(np.abs(np.fft.rfft(row)) - amplitudes) / np.linalg.norm(amplitudes)
        assert error < 0.05
        assert abs(np.corrcoef(row, series)[0, 1]) < 0.4


@pytest.mark.parametrize("size", [515, 516])
def test_recoloured_rows_follow_the_model_and_keep_the_spectrum_of_its_errors(size):
    model = fit(ar(size))
    rows, errors = recoloured(model, 3, np.random.default_rng(0))
    for row, row_errors in zip(rows, errors, strict=True):
        whitened = np.convolve(row, model.whitener, "valid")
        np.testing.assert_allclose(whitened, row_errors[model.order :], atol=1e-3)
        kept, given = (np.abs(np.fft.rfft(e))[1:-1] for e in (row_errors, model.errors))
        np.testing.assert_allclose(kept, given, atol=1e-3)


def test_the_autoregression_is_least_squares():
    series = 3 + ar(600)
    model = fit(series)
    weights, errors = twins.autoregression(series, model.order)
    np.testing.assert_allclose(-model.whitener[1:], weights, atol=1e-7)
    np.testing.assert_allclose(model.errors, errors, atol=1e-7)


@pytest.mark.parametrize(
    ("dimension", "delay", "horizon"), [(1, 1, 1), (2, 1, 1), (3, 4, 6), (5, 2, 1)]
)
def test_the_statistic_matches_its_twin(dimension, delay, horizon):
    series = henon(125)
    model = fit(series)
    series = series[model.order :]
    view = Embedding(dimension=dimension, delay=delay, horizon=horizon)
    found = measure(series[None].astype("f4"), model.errors[None].astype("f4"), model, view)
    expected = twins.set_statistics(
        series, model.errors, -model.whitener[1:], *dict(view).values(), SQUARED_RADII[dimension]
    )
    np.testing.assert_allclose(found[0], expected, rtol=1e-3)

"""A small seeded part of `python -m benchmarks.calibration`."""

from statistics import fmean

import pytest

from benchmarks.artefacts import ARTEFACTS
from benchmarks.calibration import FALSE, draws, share
from benchmarks.families import LINEAR, NONLINEAR
from tests.nature.shapes import heartbeats


@pytest.mark.parametrize("name", LINEAR)
def test_linear_families_are_called_linear(name):
    assert share(draws(name, 1000, 50, seed=0), FALSE) <= 0.08


@pytest.mark.parametrize(("size", "trials"), [(256, 20), (8192, 2)])
def test_short_and_long_windows_hold_the_level_too(size, trials):
    windows = (window for name in LINEAR for window in draws(name, size, trials, seed=0))
    assert share(windows, FALSE) <= 0.08


def test_linear_signals_with_artefacts_are_called_linear():
    shares = {
        name: share([*draws(name, 256, 8, seed=0), *draws(name, 1000, 12, seed=0)], FALSE)
        for name in ARTEFACTS
    }
    assert fmean(shares.values()) <= 0.06
    assert max(shares.values()) <= 0.2, shares  # of 20 windows, chance alone can give that


@pytest.mark.parametrize("name", NONLINEAR)
def test_nonlinear_families_are_found(name):
    assert share(draws(name, 1000, 14, seed=0), {"nonlinear"}) >= 0.85


def test_heartbeats_are_found():
    assert share((heartbeats(1000, seed) for seed in range(14)), {"nonlinear"}) >= 0.85

"""Gains on generated signals. Those on chaos are held within a few dB of what was measured."""

import numpy as np
import pytest

from benchmarks.signals import PAPER_AR4, ar, henon, lorenz, mackey_glass, with_noise
from phasewatch import Predictor
from tests.prediction.kinds import gain

N = 6000
DRIFTING = mackey_glass(N, seed=1) + 0.3 * np.sin(2 * np.pi * np.arange(N) / 3000)


@pytest.mark.parametrize(
    ("kind", "margin"), [("auto", 0.1), ("linear", 0.1), ("prnn", 0.5), ("grbf", 0.5)]
)
def test_an_autoregression_is_predicted_nearly_as_well_as_by_its_own_equation(kind, margin):
    signal = ar(N, seed=1)
    noise = np.convolve(signal, [1, *(-c for c in PAPER_AR4)])[N // 5 : N]
    assert gain(kind, signal) > 10 * np.log10(signal[N // 5 :].var() / noise.var()) - margin


@pytest.mark.parametrize(
    ("kind", "signal", "least"),
    [
        ("auto", henon(N, seed=1), 77),
        ("auto", with_noise(henon(N, seed=1), 20), 14.5),
        ("auto", mackey_glass(N, seed=1), 52),
        ("auto", mackey_glass(N, seed=1, tau=30), 37),
        ("auto", lorenz(N, seed=1), 105),
        ("auto", DRIFTING, 44.5),
        ("grbf", DRIFTING, 44.5),
        ("grbf", henon(N, seed=1), 77),
        ("prnn", henon(N, seed=1), 31),
    ],
)
def test_chaos_is_predicted(kind, signal, least):
    assert gain(kind, signal) > least


def test_gradient_nodes_are_what_copes_with_drift():
    assert gain("grbf", DRIFTING) > gain("grbf", DRIFTING, order=0) + 3


def test_a_pattern_longer_than_any_filter_is_found():
    pattern = np.tile(np.random.default_rng(0).standard_normal(700), 10)
    assert gain("auto", with_noise(pattern, 20), start=4000) > 14


def test_plateaus_that_recur_are_not_taken_for_a_stuck_sensor():
    assert gain("auto", 1.0 * (np.arange(4000) % 120 < 60), start=2000) > 25


def test_the_papers_network_learns():
    assert gain("prnn", ar(N), form="paper", fir_taps=0) > 2


def test_the_prnn_keeps_its_gain_while_the_level_drifts():
    values = mackey_glass(6000, seed=7, tau=21, every=4) + 0.3 * np.sin(np.arange(6000) / 318)
    errors = Predictor("prnn").run(values).next[1199:-1] - values[1200:]
    assert 10 * np.log10(values.var() / np.mean(errors**2)) > 35

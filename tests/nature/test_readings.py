"""Verdicts on angles, counters, slow channels and dropouts."""

import numpy as np
import pytest

from benchmarks.artefacts import standard
from benchmarks.signals import henon
from phasewatch import analyze, scan

T = np.arange(1000)
MAP = standard(henon(1000))
LINEAR = np.convolve(np.random.default_rng(0).standard_normal(1004), np.ones(5) / 5**0.5, "valid")
DISGUISES = {
    "angle": ("kind", lambda x: 20 * x % 360),
    "counter": ("kind", lambda x: (x + 5).cumsum() % 3000),
    "slow": ("kind", lambda x: np.column_stack([x, np.full((1000, 4), np.nan)]).ravel()),
    "zeros": ("dropouts", lambda x: np.where(T % 37 < 4, 0, x + 4)),
}


@pytest.mark.parametrize("name", DISGUISES)
def test_the_verdict_is_that_of_the_signal_behind_the_readings(name):
    step, disguise = DISGUISES[name]
    linear, chaotic = analyze(disguise(LINEAR)), analyze(disguise(MAP))
    assert linear.verdict == "linear" and step in linear.steps
    assert chaotic.nonlinearity == pytest.approx(analyze(MAP).nonlinearity, abs=0.2)
    assert step not in analyze(disguise(LINEAR), skip=[step]).steps


def test_what_only_looks_alike_is_left_alone():
    rectified, filling = np.maximum(LINEAR + 1, 0), 359 * (MAP - MAP.min()) / np.ptp(MAP)
    for values in rectified, filling, (3 * LINEAR).round():
        assert not {"kind", "dropouts"} & set(analyze(values).steps)


def test_a_given_kind_is_obeyed_and_angles_are_unwrapped_before_they_are_averaged():
    heading = 20 * LINEAR % 360
    assert analyze(heading, kind="analog").verdict == "nonlinear"
    assert analyze(heading, decimation=2).verdict == "linear"
    assert analyze(np.column_stack([heading, LINEAR[::-1]])).verdict == "linear"


def test_a_slow_channel_gets_windows_that_hold_enough_readings():
    table = np.column_stack([MAP, np.full((1000, 9), np.nan)]).ravel()
    assert scan(table, alarms=False).windows[-1].verdict == "nonlinear"


def test_the_curve_is_that_of_the_stretch_that_earned_the_verdict():
    nature = analyze(np.concatenate([LINEAR, MAP[:600]]))
    assert nature.verdict == "nonlinear" and len(nature.conditioned) > 1
    assert np.nanmax(nature.curve.surrogate_mean - nature.curve.variance) > 0.2

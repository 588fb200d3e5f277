"""What equipment does to a signal neither makes it nonlinear nor hides that it is."""

import numpy as np
import pytest

from benchmarks.artefacts import low_passed, standard
from benchmarks.signals import ar, henon, with_noise
from phasewatch import analyze
from phasewatch.kernels.arithmetic import solve
from phasewatch.nature.conditioning.imputation import (
    bound,
    find_corners,
    find_stuck,
    fresh_samples,
    redraw,
)
from phasewatch.nature.conditioning.outliers import find_outliers, has_swells
from phasewatch.nature.conditioning.stationarity import separate_hum
from phasewatch.nature.window import rescale
from tests.nature.shapes import heartbeats

TIME = np.arange(1000)
HUM = sum(np.sin(2 * np.pi * 0.1003 * k * TIME + k) / k for k in (1, 2, 3))


def stuck(values):
    for start in range(100, 1000, 170):
        values[start : start + 12] = values[start]
    return values


def spiked(values):
    values[np.random.default_rng(0).choice(1000, 15, replace=False)] += 9
    return values


ARTEFACTS = {
    "polled": lambda x: np.repeat(x, 3)[1:1001],
    "interpolated": lambda x: np.interp(TIME / 3.7, TIME, x),
    "stuck": stuck,
    "spiked": spiked,
    "clipped": lambda x: np.clip(x, -1.2, 1.2),
    "hum": lambda x: x + HUM / 2,
}


@pytest.mark.parametrize("name", ARTEFACTS)
@pytest.mark.parametrize(("source", "verdict"), [(ar, "linear"), (henon, "nonlinear")])
def test_an_artefact_leaves_the_verdict(name, source, verdict):
    assert analyze(ARTEFACTS[name](standard(source(1000)))).verdict == verdict


def test_too_few_fresh_samples_are_inconclusive_and_say_why():
    nature = analyze(np.repeat(ar(16), 16))
    assert nature.verdict == "inconclusive" and "repeated" in nature.summary


def test_a_pollers_repeats_are_dropped_but_those_of_rounding_are_not():
    values = ar(300)
    polled = np.repeat(values, np.random.default_rng(0).integers(2, 7, 300))
    np.testing.assert_array_equal(polled[fresh_samples(polled)], values)
    rounded = np.round(ar(1000, (0.99,)) / 4)
    assert fresh_samples(rounded).size == 1000 and find_corners(rounded).size == 0


def test_the_corners_of_straight_lines_are_the_measurements():
    corners = find_corners(np.interp(TIME / 5, TIME, ar(1000, ())))
    assert set(corners % 5) == {0} and corners.size > 190


def test_any_number_of_stuck_runs_is_found_and_a_clip_is_not_one():
    assert find_stuck(stuck(ar(1000))) == [slice(k, k + 12) for k in range(100, 1000, 170)]
    assert find_stuck(np.clip(ar(1000, (0.9,)), -3, 3)) == []


def test_the_clipped_peaks_of_a_smooth_signal_are_restored():
    rng = np.random.default_rng(1)
    truth = low_passed(2000, rng)
    clipped = np.clip(truth, -2, 2)
    restored = redraw(bound(clipped, rng), rng).guess
    assert np.std(restored - truth) < np.std(clipped - truth) / 3


def test_outliers_are_told_from_shocks_that_drive_the_signal():
    values = ar(1000, (0.9,))
    shocks, outliers = values.copy(), values.copy()
    for start in range(50, 1000, 100):
        shocks[start:] += 10 * 0.9 ** TIME[: 1000 - start]
        outliers[start : start + 2] += 10, -10
    assert find_outliers(rescale(shocks)).size == 0
    assert {*range(50, 1000, 100), *range(51, 1000, 100)} <= set(find_outliers(rescale(outliers)))


def test_blinks_are_swells_and_heartbeats_are_not():
    blinks = sum(8 * np.exp(-(((TIME - at) / 20) ** 2)) for at in (90, 250, 800))
    assert has_swells(ar(1000, ()) + blinks)
    assert not has_swells(heartbeats(1500)) and not has_swells(ar(1000))


def test_hum_lies_on_a_signal_and_a_waveform_is_the_signal():
    np.testing.assert_allclose(separate_hum(HUM + standard(ar(1000)) / 2).waves, HUM, atol=0.25)
    assert separate_hum(with_noise(HUM, 20)) is None


def test_normal_equations_are_solved_even_with_a_column_too_many():
    columns = np.random.default_rng(0).standard_normal((50, 4))
    columns[:, 2] = columns[:, 0] - columns[:, 1]
    target = columns @ [1, 2, 3, 4]
    weights = solve(columns.T @ columns, columns.T @ target)
    np.testing.assert_allclose(weights, [4, -1, 0, 4], atol=1e-9)

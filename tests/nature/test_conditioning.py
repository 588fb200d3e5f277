import numpy as np
import pytest

from benchmarks.signals import PAPER_AR4, ar, henon
from phasewatch import analyze
from phasewatch.nature.autoregression import fit
from phasewatch.nature.conditioning.distortion import _ramp_products, find_straightener, peakedness
from phasewatch.nature.conditioning.imputation import _sweep, bound, find_stuck, redraw
from phasewatch.nature.conditioning.outliers import find_spikes
from phasewatch.nature.conditioning.stationarity import (
    between_changes,
    between_gaps,
    detrended,
    separate_tones,
)
from phasewatch.nature.window import rescale
from tests.nature import twins
from tests.nature.shapes import heartbeats

TIME = np.arange(1000)


def test_redrawn_samples_stay_in_their_step_and_come_closer_than_dither():
    truth, rng = ar(2000, (0.99,)), np.random.default_rng(0)
    rounded = 5 * np.round(truth / 5)
    dithered = bound(rounded, rng)
    redrawn = redraw(redraw(dithered, rng), rng).guess
    inner = (rounded > rounded.min()) & (rounded < rounded.max())
    assert np.abs(redrawn - rounded)[inner].max() <= 2.5
    assert abs(fit(redrawn).errors.std() - 1) < (fit(dithered.guess).errors.std() - 1) / 3


def test_a_sweep_draws_from_the_conditional_gaussian():
    """Between neighbours a and b, AR(1) has mean φ(a + b) / (1 + φ²), variance 1 / (1 + φ²)."""
    guess = np.tile([1.0, 0.0], 5001)[:-1]
    lower, upper = np.where(guess, guess, -np.inf), np.where(guess, guess, np.inf)
    whitener = np.array([1, -0.5])
    errors = np.convolve(guess, whitener, "valid")
    uniform = np.random.default_rng(0).random((20, errors.size, 2))
    _sweep(guess, lower, upper, whitener, errors, 1.0, uniform)
    assert guess[1::2].mean() == pytest.approx(0.8, abs=0.04)
    assert guess[1::2].var() == pytest.approx(0.8, abs=0.05)
    np.testing.assert_allclose(errors, np.convolve(guess, whitener, "valid"), atol=1e-9)


@pytest.mark.parametrize("where", [[0], [3], [500], [999], [100, 700]])
def test_spikes_are_found_wherever_they_are(where):
    values = ar(1000)
    values[where] += 40
    assert find_spikes(rescale(values)) == where


def test_beats_are_neither_spikes_nor_changes():
    values = rescale(heartbeats(1000))
    assert find_spikes(values) == []
    assert between_changes(values, slice(0, 1000)) == [slice(0, 1000)]


def test_a_stuck_value_is_told_from_a_signal_that_is_often_flat():
    values = ar(1000)
    values[400:440] = 9
    assert find_stuck(values) == [slice(400, 440)]
    assert find_stuck(TIME // 50 % 2 * 1.0) == []


@pytest.mark.parametrize("after", [3 * ar(400, seed=1), 30 + ar(400, seed=1), ar(400, (-0.9,))])
def test_a_window_is_cut_where_it_changes(after):
    first, second = between_changes(np.concatenate([ar(600), after]), slice(0, 1000))
    assert 560 < first.stop <= 600 <= second.start < 640


def test_only_long_gaps_cut_a_window():
    values = ar(1000)
    values[100:110] = values[500:550] = np.nan
    assert between_gaps(values) == [slice(0, 500), slice(550, 1000)]


@pytest.mark.parametrize("curve", [np.exp, np.tanh, lambda x: x**3])
def test_a_static_distortion_is_undone(curve):
    truth = ar(1000) / 2.5
    straighten = find_straightener(curve(truth))
    assert np.corrcoef(straighten(curve(truth)), truth)[0, 1] > 0.995


def test_a_histogram_that_is_not_gaussian_is_not_enough_to_straighten():
    tones = [np.sin(0.3 * TIME) + ar(1000, (), seed) / 20 for seed in range(40)]
    walks = [ar(1000, (1.0,), seed) for seed in range(40)]
    for family in (tones, walks):
        assert sum(find_straightener(series) is not None for series in family) <= 4


def test_ramp_products_match_their_twin():
    position, whitener = np.random.default_rng(0).uniform(0, 6, 200), -np.array([-1, *PAPER_AR4])
    expected = twins.ramp_products(position, 6, whitener)
    np.testing.assert_allclose(_ramp_products(position, 6, whitener), expected, atol=1e-8)


def test_a_tone_is_separated_but_a_waveform_and_a_resonance_are_not():
    noise, wave = ar(1000, ()) / 10, np.sin(2 * np.pi * 0.0123 * TIME + 1)
    tones = separate_tones(detrended(wave + noise + TIME / 300))
    assert tones.frequencies == pytest.approx([0.0123], rel=1e-3)
    np.testing.assert_allclose(tones.waves, wave, atol=0.03)
    assert separate_tones(wave + wave**2 + noise).frequencies == []
    assert separate_tones(ar(1000, (1.9, -0.98))).frequencies == []


def test_peakedness_tells_beats_from_noise_whatever_the_baseline_does():
    wandering = heartbeats(1000) + 0.6 * np.sin(TIME / 250)
    assert peakedness(wandering) == pytest.approx(peakedness(heartbeats(1000)), abs=0.1)
    assert peakedness(ar(1000)) < 0.01 < 0.3 < peakedness(heartbeats(1000))


@pytest.mark.parametrize(("source", "verdict"), [(ar, "linear"), (henon, "nonlinear")])
@pytest.mark.parametrize(
    ("where", "value", "note"),
    [
        (300, np.nan, "Missing samples (1)"),
        (slice(300, 600), np.nan, "Missing samples (300)"),
        (300, 1e300, "spikes, at sample 300"),
        (0, -1e6, "spikes, at sample 0"),
        (slice(400, 440), 9, "400 to 439, where the value is stuck"),
    ],
)
def test_a_fault_is_noted_and_leaves_the_verdict(source, verdict, where, value, note):
    values = source(1000)
    values[where] = value
    given = values.copy()
    nature = analyze(values)
    assert nature.verdict == verdict
    assert note in " ".join(nature.notes)
    np.testing.assert_array_equal(values, given)


def test_notes_number_the_samples_as_given_after_a_jump_in_time():
    values, times = ar(3000), np.arange(3000.0) + 180 * (np.arange(3000) >= 1300)
    values[2000] += 100
    assert "Replaced lone spikes, at sample 2010." in analyze(values, times=times, start=10).notes

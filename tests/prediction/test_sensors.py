"""Faults of real sensors, for every model."""

from functools import cache

import numpy as np
import pytest

from benchmarks.faults import FAULTS, JUDGED, LENGTH
from benchmarks.signals import ar, henon, ikeda, with_noise
from phasewatch import Predictor
from phasewatch.prediction import ensemble, members
from tests.prediction.kinds import every_kind, gain

SIGNALS = {"ar4": ar(LENGTH), "noisy henon": with_noise(henon(LENGTH), 20)}
SINE = np.sin(np.arange(4000) / 8)


@cache
def undisturbed(kind, signal):
    return gain(kind, SIGNALS[signal], JUDGED)


@every_kind
@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("fault", FAULTS)
def test_the_gain_comes_back_after_a_fault(kind, signal, fault):
    assert gain(kind, FAULTS[fault](SIGNALS[signal]), JUDGED) > undisturbed(kind, signal) - 2


@pytest.mark.parametrize("kind", ["auto", "prnn", "grbf"])
@pytest.mark.parametrize("fault", ["units up", "units down"])
def test_what_was_learnt_of_chaos_is_back_after_a_change_of_units(kind, fault):
    signal = with_noise(ikeda(LENGTH, seed=1), 30)
    assert gain(kind, FAULTS[fault](signal), JUDGED) > gain(kind, signal, JUDGED) - 1.5


@pytest.mark.parametrize("seed", [0, 1])
def test_a_network_that_idled_on_noise_takes_up_new_dynamics(seed):
    signal = FAULTS["was another autoregression"](henon(LENGTH, seed=seed))
    assert gain("auto", signal, JUDGED) > 70


@every_kind
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1e-3), (0, 1e-12), (0, 1e150)])
def test_offset_and_units_do_not_change_the_gain(kind, offset, unit):
    signal = ar(3000)
    assert gain(kind, offset + unit * signal) == pytest.approx(gain(kind, signal), abs=0.1)


@every_kind
def test_a_long_silence_is_as_good_as_a_fresh_start(kind):
    late = Predictor(kind).run(np.concatenate([np.zeros(100_000), SINE])).next
    np.testing.assert_array_equal(late[100_000:], Predictor(kind).run(SINE).next)
    assert np.abs(late[-1001:-1] - SINE[-1000:]).max() < 1e-3


@every_kind
@pytest.mark.parametrize("values", [[0.1] * 500 + [0.1000001] * 9, [0.0] * 10_000 + [1.0] * 9])
def test_the_end_of_a_constant_is_followed_and_scores_high(kind, values):
    result = Predictor(kind).run(values)
    np.testing.assert_array_equal(result.next, values)
    assert result.score.argmax() == len(values) - 9
    assert result.score.max() > 4


@every_kind
def test_a_glitch_scores_high_and_is_not_learnt(kind):
    clean = with_noise(SINE, 40)
    faulty = clean.copy()
    faulty[3000] = 1e6
    result = Predictor(kind).run(faulty)
    assert result.score[3000] > 10 > np.delete(result.score, 3000).max()
    assert np.abs(result.next[2900:]).max() < 1.1
    assert (result.upper - result.lower)[3000:].max() < 0.2
    assert gain(kind, faulty, 3001, 3200) > gain(kind, clean, 3001, 3200) - 1


@every_kind
def test_a_change_of_level_is_followed_at_once_in_a_smooth_signal(kind):
    stepped = with_noise(SINE, 40) + 15 * (np.arange(4000) >= 3000)
    assert np.abs(Predictor(kind).run(stepped).next[3000:-1] - stepped[3001:]).max() < 0.5


def test_heartbeats_are_signal():
    rng = np.random.default_rng(0)
    beats = np.zeros(9000)
    beats[np.cumsum(rng.integers(250, 330, 26))] = 1
    time = np.arange(-12, 13)
    ecg = np.convolve(beats, (1 - (time / 3) ** 2) * np.exp(-(time**2) / 18), "same")
    ecg += 0.003 * rng.standard_normal(ecg.size)
    result = Predictor().run(ecg)
    peaks = np.flatnonzero(beats)[8:]
    assert np.abs(result.next[peaks - 1] - 1).max() < 0.1
    assert np.median(result.score[peaks]) < 1


@every_kind
def test_learning_goes_on_through_scattered_gaps(kind):
    holed = np.where(np.random.default_rng(0).random(4000) < 0.2, np.nan, with_noise(SINE, 40))
    assert gain(kind, holed) > 30


@every_kind
def test_nothing_is_learnt_from_missing_samples(kind):
    predictor = Predictor(kind)
    predictor.run(ar(1000))
    before = predictor.report()
    result = predictor.run(np.full(5000, np.nan))
    assert predictor.report() == before
    assert predictor.count == 6000
    assert np.isnan(result.score).all()


@every_kind
def test_a_member_that_loses_the_signal_is_restarted_and_counted(kind):
    predictor = Predictor(kind)
    predictor.run(SINE)
    assert predictor.report().restarts == 0
    predictor.run(ar(1000, ()) / 2)
    report = predictor.report()
    assert report.restarts == sum(member.restarts for member in report.members) > 0


@every_kind
def test_a_member_whose_numbers_overflow_is_restarted_and_counted(kind):
    predictor, signal = Predictor(kind), ar(3000)
    predictor.run(signal[:1000])
    first, *_ = predictor._ensemble.layout.members.values()
    first.array(predictor._ensemble.memory[0, first.words], "fit")[:] = np.inf
    assert np.isfinite(predictor.run(signal[1000:]).rows).all()
    assert predictor.report().members[0].restarts == 1
    assert predictor.report().gain > 7


def squared_error(kind, values, start):
    return np.mean((Predictor(kind).run(values).next[start - 1 : -1] - values[start:]) ** 2)


@every_kind
def test_sparse_counts_are_predicted_as_well_as_by_their_mean(kind):
    assert gain(kind, np.random.default_rng(0).poisson(0.1, LENGTH).astype(float)) > -0.2


@every_kind
def test_long_plateaus_are_predicted_as_well_as_by_the_last_value(kind):
    square = np.arange(LENGTH) // 500 % 2.0
    assert squared_error(kind, square, 1600) < 1.03 * np.mean(np.diff(square)[1599:] ** 2)


@every_kind
def test_a_jump_in_noise_is_followed_from_its_second_sample(kind):
    stepped = ar(2100, ()) + 100 * (np.arange(2100) >= 2000)
    assert np.abs(Predictor(kind).run(stepped).next[2001:] - 100).max() < 5


@every_kind
def test_a_jump_like_the_last_is_followed_at_once_but_a_far_larger_one_is_not(kind):
    stepped = ar(3001, ()) + 1e4 * (np.arange(3001) // 1000)
    stepped[3000] = 1e9
    result = Predictor(kind).run(stepped)
    assert result.next[[2000, 3000]] == pytest.approx(2e4, abs=10)


@every_kind
def test_a_long_stuck_value_does_not_make_what_follows_surprising(kind):
    score = (
        Predictor(kind).run(np.concatenate([ar(2000), np.zeros(50_000), ar(3000, seed=2)])).score
    )
    assert np.mean(score[-2500:] >= 1) == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("fault", ["stuck value", "scattered gaps", "was chaos"])
def test_a_fault_leaves_the_grbf_all_but_exact_on_noise_free_chaos(fault):
    assert gain("grbf", FAULTS[fault](henon(LENGTH, seed=3, a=1.38)), JUDGED) > 75


def test_a_member_that_was_poor_leads_as_soon_as_it_is_best(monkeypatch):
    # A member that has idled selects other nodes than its twin alone.
    never_idle = {name: member._replace(idle_below=0) for name, member in members.AUTO.items()}
    assert gain("auto", FAULTS["was a sine"](henon(5000)), 4500) > 75
    monkeypatch.setattr(members, "AUTO", never_idle)
    monkeypatch.setattr("phasewatch.prediction.predictor.layout_of", ensemble.layout_of.__wrapped__)
    signal = FAULTS["was a sine"](henon(5000))
    mixed = gain("auto", signal, 4500)
    monkeypatch.setattr(members, "AUTO", {"grbf": never_idle["grbf"]})
    assert mixed > gain("auto", signal, 4500) - 1 > 40


@every_kind
def test_rare_events_are_predicted_nearly_as_well_as_by_their_mean(kind):
    events = (np.random.default_rng(4).random(12_000) < 1 / 300).astype(float)
    assert gain(kind, events) > -0.2


def test_a_large_step_after_small_flickers_is_followed():
    values = np.append(np.arange(2000) % 100 == 50, [100.0] * 3)
    assert Predictor().run(values).next[2000] > 90


@every_kind
def test_a_huge_step_is_followed_at_once_unless_the_signal_has_had_a_glitch(kind):
    stepped = ar(2001, ()) + 1000 * (np.arange(2001) == 2000)
    assert Predictor(kind).run(stepped).next[-1] == stepped[-1]
    stepped[1000] = 1000
    assert abs(Predictor(kind).run(stepped).next[-1]) < 1


@pytest.mark.parametrize("unit", [1e3, 1e-3])
def test_the_prnn_keeps_what_it_has_learnt_through_a_change_of_units(unit):
    clean = with_noise(ikeda(9000), 30)
    changed = np.where(np.arange(9000) < 3000, unit, 1) * clean
    assert gain("prnn", changed, 7000) > gain("prnn", clean, 7000) - 2

"""Limits, and the time until they are reached."""

import re

import numpy as np
import pytest

from phasewatch import detect
from phasewatch.alarms.limits import Limits

NO_TIMES, NO_SCORES = np.empty(0), np.empty((0, 0))


@pytest.fixture
def noise():
    return np.random.default_rng(1).normal


def breaches(values, low=None, high=None, size=10**9):
    limits, rows = Limits(), values[:, None].copy()
    limits.set({0: (low, high)}, 0)
    news = []
    for start in range(0, len(rows), size):
        news += limits.take(start, rows[start : start + size], NO_TIMES, NO_SCORES)
        limits = Limits(limits.to_bytes(), 1)
    return news


def passings(*given, **levels):
    return list({one.index: one for one in breaches(*given, **levels) if one.passed}.values())


def wear(noise, power=1, rows=2000, healthy=500):
    return np.r_[np.zeros(healthy), 30 * (np.arange(rows) / rows) ** power] + noise(
        60, 0.6, healthy + rows
    )


def test_a_limit_holds_from_the_first_row_and_ends_where_the_channel_came_back(noise):
    values = noise(20, 0.3, 200) - 15 * (np.arange(200) < 40)
    found = detect(values, rate=1, channels=["flow"], limits={"flow": (10, None)})
    (alarm,) = (one for one in found if one.kind == "limit")
    assert (alarm.index, alarm.onset, alarm.end, alarm.outcome) == (1, 0, 40, "returned")
    assert re.fullmatch(
        r"flow fell to 4\.\d, below its limit of 10, and stayed below for 40 seconds\.", str(alarm)
    )
    assert (found.score[:40] > 1).all()


def test_a_channel_that_hovers_at_its_limit_or_creeps_through_it_does_not_chatter(noise):
    assert len(passings(noise(size=20_000), high=1.5)) == 1
    assert len(passings(noise(size=20_000) + np.arange(20_000) / 1000, high=10)) <= 2
    assert len(passings(np.sin(np.arange(5000) / 8), high=0.9)) == 1


def test_passings_far_apart_are_each_an_alarm(noise):
    values = noise(size=1500)
    values[[300, 800, 801, 1200]] = 50, 50, -50, 50
    found = [(one.onset, one.end, one.repeats) for one in passings(values, -20, 20)]
    assert sorted(found) == [(300, 301, 0), (800, 801, 1), (801, 802, 0), (1200, 1201, 2)]


def test_missing_samples_do_not_end_a_passing(noise):
    (passing,) = passings(np.r_[noise(size=50), 30, np.full(1000, np.nan)], high=20)
    assert passing.end is None


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("sign", [1, -1])
def test_wear_is_foretold_from_half_way(noise, power, sign):
    half = 500 + int(2000 * 0.5 ** (1 / power))
    level = {"high" if sign > 0 else "low": sign * 90}
    last = breaches(sign * wear(noise, power)[:half], **level)[-1]
    assert abs(last.eta - 2500) < 0.3 * (2500 - half)
    assert last.eta_range[0] <= 2500 <= last.eta_range[1]


def test_a_warning_is_dated_and_worded(noise):
    times = 1.8e9 + 300 * np.arange(1500)
    found = detect(wear(noise)[:1500], times=times, limits={"value": (None, 90)})
    (alarm,) = (one for one in found if one.eta)
    assert (alarm.kind, alarm.limit, alarm.end) == ("trend", 90, None)
    assert alarm.eta_time.timestamp() == times[0] + 300 * alarm.eta
    assert re.search(r"reaches 90 in about 3\.\d days \([23][.\d]* to [34][.\d]*\)\.$", str(alarm))


def test_a_repair_ends_the_warning_and_the_next_wear_is_foretold_too(noise):
    news = breaches(np.r_[wear(noise)[:2000], wear(noise)[:1500]], high=90)
    first, second = {one.index: one for one in news}.values()
    assert first.end in (2000, 2001) and first.eta is None
    assert second.repeats == 1 and abs(second.eta - 4500) < 300


def test_a_rise_that_levels_off_loses_its_eta(noise):
    news = breaches(np.r_[wear(noise)[:1500], noise(75, 0.6, 1500)], high=90)
    assert len({one.index for one in news}) == 1
    assert (news[-1].end, news[-1].eta) == (None, None)


def test_steady_signals_steps_and_known_cycles_get_no_eta(noise):
    rows = np.arange(8000)
    for values in noise(size=8000), noise(size=8000) + 8 * (rows > 3000), np.zeros(8000):
        assert breaches(values, -13, 13) == []
    cycle = 5 * np.sin(2 * np.pi * rows / 500) + noise(0, 0.3, 8000)
    assert not [one for one in breaches(cycle, -8, 8) if one.eta and one.seen > 500]


def test_the_runs_of_a_random_walk_get_no_eta(noise):
    for walk in noise(size=(8, 10_000)).cumsum(axis=1):
        assert breaches(walk, walk.min() - walk.std() / 3, walk.max() + walk.std() / 3) == []


def test_the_range_allows_for_wear_that_has_yet_to_speed_up(noise):
    last = breaches(wear(noise)[:1300], high=90)[-1]  # a line that gets there at row 2,500
    assert last.eta_range[0] < 2100 and abs(last.eta - 2500) < 200


def test_breaches_do_not_depend_on_how_rows_are_cut(noise):
    values = wear(noise, rows=600, healthy=100) + 1
    assert repr(breaches(values, high=90, size=7)) == repr(breaches(values, high=90))


@pytest.mark.parametrize(
    ("limits", "cause"),
    [({"flo": (1, 2)}, "no column 'flo'"), ({"value": (2, 1)}, "not below the high limit")],
)
def test_a_limit_that_cannot_hold_is_refused(limits, cause):
    with pytest.raises(ValueError, match=cause):
        detect([1.0], limits=limits)

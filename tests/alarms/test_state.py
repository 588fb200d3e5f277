"""Alarms do not depend on chunks, restarts or upgrades."""

from itertools import pairwise

import numpy as np
import pytest

from phasewatch.alarms.legacy_detectors import Detectors
from phasewatch.alarms.measures import peaks
from phasewatch.alarms.registry import DETECTORS
from phasewatch.sections import Section


@pytest.fixture(scope="module")
def eventful(recording):
    random = np.random.default_rng(4)
    values = random.normal(size=(5000, 2))
    values[700, 0], values[1200:1300, 1], values[1800:1900, 0] = 30, np.nan, 0.25
    values[2500:] += 9
    values[4000:, 1] *= 5
    return recording(values, np.arange(5000.0) + 500 * (np.arange(5000) >= 3600))


def test_chunks_and_restarts_change_nothing(eventful):
    whole = eventful.news()
    assert {alarm.kind for alarm in whole} == {"anomaly", "shift", "stuck", "missing"}
    cuts = sorted({0, 5000, *range(690, 720), *np.random.default_rng(0).integers(5000, size=60)})
    detectors, news = Detectors(eventful.names), []
    for start, stop in pairwise(map(int, cuts)):
        news += detectors.take(*eventful.part(start, stop))
        before = detectors.open
        detectors = Detectors.from_sections(eventful.names, "normal", detectors.to_sections(), stop)
        latest = {alarm.key: alarm for alarm in news}.values()
        assert detectors.open == before == [alarm for alarm in latest if alarm.end is None]
    assert news == whole


@pytest.mark.parametrize("changed", [None, "episodes", *(detector.name for detector in DETECTORS)])
def test_an_upgrade_raises_nothing_and_misses_nothing(recording, changed):
    values = np.random.default_rng(5).normal(size=4000) + 9 * (np.arange(4000) >= 1900)
    values[3500] = 60
    signal = recording(values)
    old = Detectors(signal.names)
    known = {alarm.key for alarm in old.take(*signal.part(0, 2000))}
    sections = {**old.to_sections(), changed: Section(0, b"older")} if changed else {}
    new = Detectors.from_sections(signal.names, "normal", sections, 2000, signal.part(0, 2000)[:3])
    assert {a.index for a in new.take(*signal.part(2000)) if a.key not in known} == {3501}


def test_an_added_channel_is_watched_from_then_on(recording, noise):
    values = noise(size=(2000, 2))
    values[1500:, 1] = np.nan
    signal, detectors = recording(values), Detectors(["flow"])
    detectors.take(*(np.ascontiguousarray(part[:, :1]) for part in signal.part(0, 1000)[:2]))
    detectors.add_channels(["b"])
    (alarm,) = detectors.take(*signal.part(1000))
    assert (alarm.kind, alarm.channels, alarm.onset) == ("missing", ("b",), 1500)


def test_the_state_has_a_fixed_size_within_100_kb_a_channel(eventful):
    detectors = Detectors(eventful.names)
    detectors.take(*eventful.part())
    assert detectors.nbytes == Detectors(eventful.names).nbytes
    assert sum(len(section.data) for section in detectors.to_sections().values()) <= 2 * 100_000


@pytest.mark.parametrize(
    ("name", "data"),
    [("cycle", b"short"), ("incidents", b"{"), ("incidents", b'{"open":[{"index":1,"onset":0}]}')],
)
def test_a_damaged_section_is_refused(name, data):
    sections = Detectors(["flow"]).to_sections()
    sections[name] = sections[name]._replace(data=data)
    with pytest.raises(ValueError):
        Detectors.from_sections(["flow"], "normal", sections, 0)


def test_rows_of_the_wrong_shape_are_refused(eventful):
    with pytest.raises(ValueError, match="do not match"):
        Detectors(["one"]).take(*eventful.part())


def test_wild_samples_give_sound_alarms(recording):
    random = np.random.default_rng(6)
    wild = [0, 1, -1e308, 1e149, -1e149, 5e-324, np.nan]
    values = np.repeat(random.choice(wild, 300), random.integers(1, 40, 300))
    alarms = recording(np.r_[random.normal(size=500), values]).alarms()
    assert alarms
    for alarm in alarms:
        assert alarm.onset < alarm.index <= (alarm.end or np.inf)
        assert not {"nan", "inf"} & set(alarm.summary.replace(",", "").split())


def test_peaks_agree_with_block_maxima_taken_plainly():
    from numba import njit

    @njit
    def summarise(state, figures):
        for figure in figures:
            peaks.add(state[0], figure, 1, 1)
        peaks.review(state[0])

    figures = np.random.default_rng(7).standard_t(3, 20 * 64)
    state = np.zeros(1, peaks.PEAKS)
    summarise(state, figures)
    blocks = figures.reshape(20, 64)
    centre, highs = np.sort(blocks.mean(axis=1))[9], np.sort(blocks.max(axis=1))[::-1]
    found = [state["centre"][0], *(state[name][0, 0] for name in ("record", "usual", "spread"))]
    assert found == pytest.approx(
        [centre, highs[0] - centre, highs[5] - centre, highs[5] - highs[15]]
    )

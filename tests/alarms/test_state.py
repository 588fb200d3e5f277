"""Episodes do not depend on chunks, restarts or upgrades, and people can teach the detectors."""

from itertools import pairwise

import numpy as np
import pytest

from phasewatch.alarms.detectors.bank import Detectors
from phasewatch.alarms.detectors.episode import Episode, Lesson
from phasewatch.alarms.detectors.gauges import CUES, GAUGES, plans
from phasewatch.monitor.options import MonitorOptions, Setup
from phasewatch.monitor.watch import Rows, Watch


@pytest.fixture(scope="module")
def eventful(recording):
    random = np.random.default_rng(4)
    values = random.normal(size=(5000, 2))
    values[700, 0], values[1200:1300, 1], values[1800:1900, 0] = 30, np.nan, 0.25
    values[2500:] += 9
    values[4000:, 1] *= 5
    return recording(values, np.arange(5000.0) + 500 * (np.arange(5000) >= 3600))


def onsets(news):
    return list({one.key: one.onset for one in news}.values())


def test_chunks_and_restarts_change_nothing(eventful):
    scores, again = np.empty((2, 5000, 2))
    whole = eventful.feed(eventful.detectors(), scores=scores)
    assert {one.kind for one in whole} == {"anomaly", "shift", "stuck", "missing"}
    cuts = sorted({0, 5000, *range(690, 720), *np.random.default_rng(0).integers(5000, size=60)})
    detectors, news = eventful.detectors(), []
    for _, stop in pairwise(map(int, cuts)):
        news += eventful.feed(detectors, stop, again)
        before = detectors.open
        detectors = Detectors.from_sections(detectors.to_sections(), stop, channels=2)
        assert repr(detectors.open) == repr(before)
    assert repr(news) == repr(whole)
    np.testing.assert_array_equal(again, scores)


def test_a_row_scores_one_or_more_just_when_it_is_in_an_episode(recording, noise):
    values, scores = noise(size=3000), np.empty((3000, 1))
    values[1000] += 30
    values[2000:2300] += 20
    signal = recording(values)
    signal.feed(signal.detectors(), scores=scores)
    assert scores[1000] > 1 and (scores[2000:2300] >= 1).all()
    assert np.r_[scores[:1000], scores[1001:2000], scores[2305:]].max() < 1
    assert scores[200:1000].mean() > 0.1


@pytest.mark.parametrize("logged", [2000, 50])
def test_an_upgrade_ends_nothing_raises_nothing_and_misses_nothing(recording, noise, logged):
    values = noise(size=4000)
    values[1800:3000] += 9
    values[3500] = 60
    signal = recording(values)
    old = signal.detectors()
    signal.feed(old, 2000)
    sections = old.to_sections()
    sections["memory"] = sections["memory"]._replace(version=0)
    past = signal.part(2000 - logged, 2000)[:3]
    new = Detectors.from_sections(sections, 2000, past, channels=1)
    assert [one.key for one in new.open] == [one.key for one in old.open] != []
    latest = {one.key: one for one in signal.feed(new)}
    assert latest[old.open[0].key].end == pytest.approx(3000, abs=3)
    assert list(latest.values())[-1].onset == 3500


def test_an_episode_with_no_figures_and_no_log_waits_for_a_person(recording, noise):
    signal = recording(noise(size=1500))
    lost = Episode(0, "shift", "shape", 100, 90, np.nan, 1000, np.nan, np.nan, 2.0)
    detectors = Detectors.from_sections({}, 1000, signal.part(500, 1000)[:3], [lost], channels=1)
    signal.feed(detectors)
    (still,) = detectors.open
    assert detectors.accept(still).key == lost.key
    assert detectors.open == []


def test_normal_stops_ones_like_it_and_nothing_else_until_it_is_taken_back(recording, noise):
    values = noise(size=7000)
    for start, size in [(1000, 20), (1900, 21), (2500, -20), (3400, 90), (4700, 20)]:
        values[start : start + 10] += size
    signal = recording(values)
    detectors = signal.detectors()
    signal.feed(detectors, 1500)
    detectors.teach([Lesson(0, 1000, 1009, True)])
    assert onsets(signal.feed(detectors, 4000)) == [2500, 3400]
    detectors.teach([])
    assert onsets(signal.feed(detectors)) == [4700]


def test_a_shift_that_was_called_normal_comes_back_when_that_is_taken_back(recording, noise):
    signal = recording(noise(size=3000) + 10 * (np.arange(3000) >= 1000))
    detectors = signal.detectors()
    signal.feed(detectors, 1500)
    (ended,) = detectors.teach([Lesson(0, 1000, 1499, True)])
    assert (ended.end, ended.outcome) == (1500, "accepted")
    assert signal.feed(detectors, 2500) == []
    (back,) = detectors.teach([])
    assert (back.onset, back.index, back.end) == (1000, 2500, None)


def test_a_fault_is_not_explained_away_by_coming_regularly(recording, noise):
    signal = recording(noise(size=5000) + 30 * (np.arange(5000) % 700 == 600))
    plain, taught = signal.detectors(), signal.detectors()
    signal.feed(taught, 800)
    taught.teach([Lesson(0, 600, 600, False)])
    assert onsets(signal.feed(plain)) == [600, 1300]
    assert onsets(signal.feed(taught)) == list(range(1300, 5000, 700))


def test_another_recording_is_a_reference(recording, noise):
    healthy, worn = recording(noise(size=1000)), recording(noise(4, 1, 200))
    detectors = worn.detectors()
    detectors.prime(healthy.values, healthy.rows)
    assert onsets(worn.feed(detectors))[0] < 10


def test_an_added_channel_is_watched_from_then_on(recording, noise):
    values = noise(size=(2000, 2))
    values[1500:, 1] = np.nan
    detectors = Detectors(1)
    recording(values[:1000, 0]).feed(detectors)
    detectors.add_channels(1)
    first, *_ = recording(values).feed(detectors)
    assert (first.kind, first.channel, first.onset) == ("missing", 1, 1500)


def test_the_state_has_a_fixed_size_of_under_100_kb_a_channel(eventful):
    detectors = eventful.detectors()
    eventful.feed(detectors)
    assert detectors.nbytes == eventful.detectors().nbytes
    assert sum(len(section.data) for section in detectors.to_sections().values()) <= 2 * 100_000


@pytest.mark.parametrize(
    ("name", "data"), [("memory", b"short"), ("history", b"{"), ("history", b"[]")]
)
def test_a_damaged_section_is_refused(name, data):
    sections = Detectors(1).to_sections()
    sections[name] = sections[name]._replace(data=data)
    with pytest.raises(ValueError):
        Detectors.from_sections(sections, 0, channels=1)


def test_rows_of_the_wrong_shape_are_refused(eventful):
    with pytest.raises(ValueError, match="do not match"):
        Detectors(1).take(*eventful.part())


@pytest.mark.parametrize(
    "gauges",
    [
        (*GAUGES, GAUGES[0]._replace(cue=CUES)),
        [gauge for gauge in GAUGES if gauge.cue != CUES - 1],
        GAUGES[::-1],
    ],
)
def test_the_registry_refuses_what_does_not_fit(gauges):
    with pytest.raises(ValueError):
        plans(gauges)


@pytest.mark.parametrize("inputs", [0, 1])
def test_wild_samples_give_sound_alarms(recording, inputs):
    random = np.random.default_rng(6)
    wild = [0, 1, -1e308, 1e149, -1e149, 5e-324, np.nan]
    values = np.repeat(random.choice(wild, (300, 2)), random.integers(1, 40, 300), axis=0)
    alarms = recording(np.r_[random.normal(size=(500, 2)), values], inputs=inputs).alarms()
    assert alarms
    for alarm in alarms:
        assert alarm.onset < alarm.index and alarm.onset <= (alarm.end or np.inf)
        assert not {"nan", "inf"} & set(alarm.summary.replace(",", "").split())


def test_a_nightly_job_that_is_learnt_from_the_log_keeps_its_local_time(recording, noise):
    rows = np.arange(144 * 12)
    runs = np.isin(rows, [144 * day + 130 for day in (2, 7, 8, 11)])  # at no even pace
    signal = recording(noise(size=rows.size) + 30 * runs, 1.7e9 + 600.0 * rows)
    monitor, count = MonitorOptions(zone="Asia/Tokyo"), 144 * 9
    watch = Watch(Setup(channels=signal.names, monitor=monitor))
    watch.relearn(count, Rows(*signal.part(0, count)))
    assert watch.take(Rows(*signal.part(count))) == []


def test_a_shift_that_was_normal_for_long_can_still_be_called_a_fault(recording, noise):
    values = noise(size=10_000)
    values[1000:7000] -= 10
    values[9000:9500] -= 10
    signal = recording(values)
    signal.feed(detectors := signal.detectors(), 1200)
    detectors.teach([Lesson(0, 1000, 1199, True)])
    signal.feed(detectors, 6000)
    (back,) = detectors.teach([Lesson(0, 1000, 1199, False)])
    ended = [(one.onset, one.end) for one in signal.feed(detectors) if one.outcome]
    assert back.end is None and np.allclose(ended, [(1000, 7000), (9000, 9500)], atol=10)

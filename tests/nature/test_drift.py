import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.drift import SIGNALS, fading_henon, false_events, scan, standard
from benchmarks.families import generator_for
from benchmarks.signals import ar, henon, lorenz, mackey_glass, with_noise
from phasewatch import analyze
from phasewatch.alarms.drift import MEMORY, DriftDetector, WindowVerdict, compare
from phasewatch.monitor.progress import ChannelProgress, Progress
from tests.nature.shapes import heartbeats


def joined(*parts):
    return np.concatenate([standard(part) for part in parts])


def kinds(events):
    return [event.kind for event in events]


@pytest.mark.parametrize(
    "name",
    [
        "AR(1) at 0.99",
        "Hénon at 5 dB",
        "Oversampled Lorenz",
        "AR, changing level, loudness and spectrum",
        "Hénon, changing level and loudness",
    ],
)
def test_no_event_without_a_change_of_nature(name):
    assert name in SIGNALS
    assert false_events(name, None, 200, seed=0) == 0


@pytest.mark.parametrize("source", [ar, henon, heartbeats])
def test_overlapping_windows_raise_no_event_either(source):
    assert scan(source(20_000), hop=200).events == []


def test_a_window_that_passes_for_an_artefact_does_not_end_a_nonlinear_run():
    values = SIGNALS["Bilinear"](50_000, generator_for("Bilinear", 250, 2027))[:9000]
    found = scan(values, hop=250)
    (odd,) = (window for window in found.windows if window.verdict == "linear")
    assert odd.nonlinearity < 0.1 and odd.nonlinearity_upper > 0.25
    assert found.events == []


@pytest.mark.parametrize("hop", [None, 1000, 300, 1500])
@pytest.mark.parametrize("at", [6000, 6300, 6800])
def test_there_and_back_is_two_prompt_events(at, hop):
    events = scan(joined(ar(at), henon(6000), ar(5000, seed=1)), hop=hop).events
    assert kinds(events) == ["became_nonlinear", "became_linear"]
    for event, change in zip(events, (at, at + 6000), strict=True):
        assert change < event.index <= change + 3000
        assert abs(event.onset - change) <= 1000
    assert events[0].before < 0.1 < 0.6 < events[1].before


def test_a_sudden_change_of_degree():
    noisy = with_noise(henon(6500, seed=1), 5)
    events = scan(joined(noisy, henon(6000), noisy)).events
    assert kinds(events) == ["more_nonlinear", "less_nonlinear"]


def test_a_change_too_slow_for_the_detectors_memory_still_adds_up():
    values = fading_henon(4 * MEMORY * 1000, np.random.default_rng(0))
    assert set(kinds(scan(values).events)) == {"less_nonlinear"}


def test_beats_that_give_way_to_an_equally_nonlinear_wave():
    (event,) = scan(joined(heartbeats(10_000), lorenz(4000))).events
    assert event.kind == "less_nonlinear"
    assert event.onset == 10_000 and event.index <= 13_000


@pytest.mark.parametrize(
    ("baseline", "current", "kind"),
    [
        (ar(1000), henon(1000), "became_nonlinear"),
        (ar(4000), mackey_glass(700), "became_nonlinear"),
        (henon(500), ar(2000), "became_linear"),
        (with_noise(henon(1000), 5), henon(1000), "more_nonlinear"),
        (henon(1000), with_noise(henon(1000), 5), "less_nonlinear"),
        (ar(1000), 50 + 9 * ar(1000, (0.99,), seed=1), None),
        (henon(300), henon(3000, seed=1), None),
        (np.zeros(1000), henon(1000), None),
        (henon(1000), np.zeros(1000), None),
    ],
)
def test_a_window_against_a_baseline(baseline, current, kind):
    drift = compare(analyze(baseline), analyze(current))
    assert (drift.changed, drift.kind) == (kind is not None, kind)


def test_single_glaring_windows_fire_at_once_and_unjudged_ones_are_passed_over():
    windows = [ar(1000), np.zeros(1000), henon(1000), ar(1000, seed=1)]
    readings = [WindowVerdict.of(analyze(window), 1000 * k) for k, window in enumerate(windows)]
    drifts = map(DriftDetector().observe, readings)
    assert kinds(drifts) == [None, None, "became_nonlinear", "became_linear"]


def events_of(degrees, peaks):
    detector = DriftDetector()
    for k, (degree, peakedness) in enumerate(zip(degrees, peaks, strict=True)):
        verdict = "nonlinear" if degree else "linear"
        figures = {"nonlinearity": degree, "chance": 0.025, "peakedness": peakedness}
        drift = detector.observe(
            WindowVerdict(start=1000 * k, index=1000 * (k + 1), verdict=verdict, **figures)
        )
        if drift.changed:
            yield drift


def test_a_fall_to_linear_is_not_reported_as_a_change_of_degree():
    degrees = [0.8] * 6 + [0.7, 0.68, 0.68, 0, 0, 0]
    assert kinds(events_of(degrees, [0.06] * 12)) == ["became_linear"]


def test_one_weak_window_of_a_nonlinear_signal_is_no_fall():
    assert kinds(events_of([0.77] * 8 + [0.11] + [0.77] * 3, [0.06] * 12)) == []


def test_one_peaked_window_is_no_baseline():
    assert kinds(events_of([0.25] * 6, [0.3] + [0.03] * 5)) == []


def test_a_detector_restored_at_every_window_raises_the_same_events():
    found = scan(joined(ar(20_000), henon(5000), ar(4000)), window=500, hop=200)
    state, events = DriftDetector().model_dump_json(), []
    for reading in found.windows:
        detector = DriftDetector.model_validate_json(state)
        if (drift := detector.observe(reading)).changed:
            events.append(drift)
        state = detector.model_dump_json()
        assert len(state) < 4000
    assert events == found.events and len(events) == 2


index = st.integers(0, 5000) | st.integers(0, 2**63 - 1)
fraction = st.floats(0, 1)
marks = st.tuples(index, index, st.booleans(), fraction, fraction, fraction, fraction)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None)
@given(st.lists(marks, max_size=MEMORY), st.none() | index, index, fraction)
def test_any_state_that_validates_can_go_on(marks, settling_until, start, degree):
    detector = DriftDetector(marks=marks, settling_until=settling_until)
    reading = WindowVerdict(start=start, index=start, verdict="nonlinear", nonlinearity=degree)
    assert detector.observe(reading).index == start
    assert DriftDetector.model_validate_json(detector.model_dump_json()) == detector


@pytest.mark.parametrize(
    "marks", [[[0, 1, True, 2, 0, 0, 0]], [[0, 1]], [[0, 1, True, 0, 0, 0, 0]] * (MEMORY + 1)]
)
def test_a_damaged_state_is_refused(marks):
    with pytest.raises(ValueError, match="marks"):
        DriftDetector(marks=marks)


def followed(degrees, progress=None, first=0, accept_after=None):
    """The events and the last state of each alarm, for windows of these degrees."""
    progress, events, alarms = progress or ChannelProgress(), [], {}
    for k, degree in enumerate(degrees, first):
        verdict = "nonlinear" if degree > 0.12 else "linear"
        figures = {"nonlinearity": degree, "chance": 0.02, "peakedness": 0}
        window = WindowVerdict(start=1000 * k, index=1000 * (k + 1), verdict=verdict, **figures)
        found = progress.observe(window, window.index, accept_after=accept_after)
        events += [found.drift] * found.drift.changed
        alarms |= {alarm.key: alarm for alarm in found.alarms}
    return events, list(alarms.values())


def test_a_high_linear_window_does_not_make_the_onset_early():
    (event,), _ = followed([0, 0, 0.07, 0, 0, 0.11, 0.16, 0.75, 0.74])
    assert (event.onset, event.onset_range) == (6000, (5000, 7000))
    assert "between samples 5,000 and 7,000" in event.summary


def test_a_drift_alarm_lasts_until_the_nature_is_back_and_the_return_is_no_alarm():
    lasting = [0] * 6 + [0.5] * 20 + [0] + [0.5] * 20
    assert [alarm.end for alarm in followed(lasting)[1]] == [None]
    events, (alarm,) = followed([0] * 6 + [0.5] * 20 + [0] * 6)
    assert [event.kind for event in events] == ["became_nonlinear", "became_linear"]
    assert (alarm.onset, alarm.end, alarm.outcome) == (6000, 26_000, "returned")


def test_a_further_drift_escalates_the_open_alarm_and_a_partial_return_does_not_end_it():
    _, (alarm,) = followed([0] * 6 + [0.25] * 8 + [0.8] * 8 + [0.4] * 8)
    assert (alarm.end, alarm.escalations, alarm.kind) == (None, 1, "became_nonlinear")
    assert alarm.summary == "value became nonlinear: nonlinearity went from 0.00 to 0.40."


def test_an_accepted_nature_is_the_normal_one():
    _, (first, second) = followed([0] * 6 + [0.5] * 10 + [0] * 2, accept_after=3000)
    assert (first.end - first.index, first.outcome) == (3000, "accepted")
    assert (second.kind, second.end) == ("became_linear", None)


@pytest.mark.parametrize("departure", [True, False])
def test_a_drift_alarm_outlives_a_change_of_windows(departure):
    progress = Progress(channels={"value": ChannelProgress()})
    followed([0] * 6 + [0.5] * 3, progress.channels["value"])
    kept = progress.restarted(9000).channels["value"]
    kept.departure = kept.departure if departure else None
    assert followed([0.5] * 5, kept, first=9) == ([], []) and kept.alarm
    _, (alarm,) = followed([0] * 4, kept, first=14)
    assert (alarm.end, alarm.outcome) == (14_000, "returned")

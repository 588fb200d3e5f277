"""The detectors' kernels against slow, obvious twins."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.signals import ar
from phasewatch.alarms.detectors.gauges import GAUGES, SCALES, Cue


def state_after(recording, values, **options):
    """With all the rows as its reference, so that every one is learnt at once."""
    signal = recording(values, **options)
    detectors = signal.detectors(reference=(0, len(values)))
    signal.feed(detectors)
    return detectors._channels[0]


def in_units(state, values):
    """The samples after those that chose the origin and the unit."""
    return (values[5:] - state["course"]["origin"]) / state["course"]["unit"]


@pytest.mark.parametrize("rows", [36 * 30, 36 * 160])
def test_shapes_agree_with_a_plain_search(recording, rows):
    values = ar(rows + 5, (1.2, -0.5))
    state = state_after(recording, values)
    for scale, (step, length) in enumerate([(1, 8), (1, 24), (3, 24), (9, 24)]):
        assert SCALES[scale] == step * length
        points = in_units(state, values).reshape(-1, step).mean(axis=1)
        latest = points[-length:] - points[-length:].mean()
        oldest = max(0, len(points) - 3008) // 8 * 8
        stop = (len(points) - 39) // 8 * 8 + 15  # candidates end in whole groups of eight
        earlier = sliding_window_view(points[oldest:stop], length)
        earlier = earlier - earlier.mean(axis=1, keepdims=True)
        distances = np.sqrt(((earlier - latest) ** 2).mean(axis=1))
        likest = max(np.corrcoef(one, latest)[0, 1] for one in earlier)
        assert state["cues"][Cue.DISTANCE + scale] == pytest.approx(distances.min(), rel=0.02)
        if scale:
            form = state["cues"][Cue.FORM + scale - 1]
            assert form == pytest.approx(np.sqrt(1 - likest), rel=0.02)
            row = 5 + (oldest + distances.argmin()) * step
            assert state["shapes"]["histories"]["nearest"][scale - 1] == row


def test_the_memory_holds_block_extremes_and_crossings_taken_plainly(recording):
    values = np.random.default_rng(7).standard_t(5, 5 + 20 * 64)
    state = state_after(recording, values)
    blocks, memory = in_units(state, values).reshape(20, 64), state["normal"]
    plain = [blocks.max(axis=1), blocks.min(axis=1), blocks.mean(axis=1)]
    np.testing.assert_allclose(memory["blocks"][:, 0, :20], plain, atol=1e-5)
    centre = np.median(plain[2])
    assert memory["limits"]["centre"][0] == pytest.approx(centre, abs=1e-5)
    assert memory["crossings"][0] == pytest.approx(
        np.sum(np.diff(blocks.ravel() > centre)), rel=0.05
    )
    high, low = memory["limits"]["bounds"][:, 0]
    assert low < np.sort(plain[1])[1] and np.sort(plain[0])[-2] < high


def test_a_gauge_is_a_running_mean_that_turns_exponential(recording):
    values = ar(305)
    state = state_after(recording, values)
    for number, gauge in enumerate(GAUGES):
        if gauge.cue == Cue.LEVEL:
            mean = 0.0
            for count, value in enumerate(in_units(state, values), 1):
                mean += (value - mean) / min(count, (gauge.window + 1) / 2)
            assert state["figures"][number] == pytest.approx(mean)


def test_what_is_implied_agrees_with_least_squares_on_the_other_columns(recording):
    random = np.random.default_rng(8)
    values = random.normal(size=(100, 4))
    values[:, 0] = values[:, 1:] @ [2, -1, 0.5] + random.normal(5, 0.3, 100)
    values[-1] = 0.1
    state = state_after(recording, values)
    terms = np.c_[np.ones(100), values[:, 1:]]
    weights = np.linalg.lstsq(terms[:96], values[:96, 0])[0]
    implied = state["course"]["origin"] + state["course"]["unit"] * state["implied"]
    assert implied == pytest.approx(terms[-1] @ weights, abs=0.01)

"""No finite window makes `analyze` raise, however clean or however wild."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.signals import ar
from phasewatch import analyze
from phasewatch.nature.options import STEPS
from phasewatch.nature.results import Nature

# Each takes the sample numbers and a number from 0 to 1 that sets its pace.
SHAPES = {
    "decay": lambda t, pace: (0.3 + 0.7 * pace) ** t,
    "growth": lambda t, pace: np.exp(200 * pace * t / t.size),
    "ringing": lambda t, pace: (0.7 + 0.3 * pace) ** t * np.cos(t * pace),
    "step": lambda t, pace: 1.0 * (t > pace * t.size),
    "step response": lambda t, pace: 1 - (0.5 + pace / 2) ** np.maximum(t - t.size // 3, 0),
    "ramp": lambda t, pace: np.minimum(t, 2 * pace * t.size),
    "power": lambda t, pace: (t + 1) ** (16 * pace - 8),
    "pulses": lambda t, pace: 1.0 * (t % (2 + int(200 * pace)) == 0),
    "bell": lambda t, pace: np.exp(-(((t - t.size / 2) * pace) ** 2)),
    "levels": lambda t, pace: t // (1 + int(60 * pace)) % 3,
    "stairs": lambda t, pace: t // (1 + int(30 * pace)),
    "flat": lambda t, pace: 0 * t,
    "missing": lambda t, pace: np.nan * t,
    "wild": lambda t, pace: np.exp(10 * pace * ar(t.size)),
    "noise": lambda t, pace: ar(t.size),
}
pieces = st.builds(
    lambda shape, n, pace, unit, offset: SHAPES[shape](np.arange(float(n)), pace) * unit + offset,
    st.sampled_from(list(SHAPES)),
    st.integers(1, 300) | st.integers(128, 1200),
    st.integers(0, 100).map(lambda percent: percent / 100),
    st.sampled_from([1, -5, 1e-200, 1e-9, 1e6, 1e200]),
    st.sampled_from([0, 1, 20, 1e9]),
)
choices = [
    {},
    {"method": "textbook", "span": 0.1, "points": 2},
    {"dimension": 7, "delay": 20},
    {"conditioning": STEPS},
    {"conditioning": "none"},
    {"decimation": 3},
]


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(pieces, min_size=1, max_size=3), st.just({}) | st.sampled_from(choices))
@example([np.tile([1.7e308, -1.7e308, 0], 100)], {"decimation": 2})
def test_any_window_gets_an_answer_that_survives_json(parts, options):
    nature = analyze(np.concatenate(parts), surrogates=19, **options)
    text = nature.model_dump_json()
    json.loads(text, parse_constant=pytest.fail)
    assert Nature.model_validate_json(text) == nature


@pytest.mark.parametrize("pole", np.linspace(0.6, 0.99, 14))
def test_a_clean_step_response_gets_an_answer(pole):
    assert analyze(20 + 5 * pole ** np.arange(1000)).summary

"""A validation error is one plain sentence, which names the field and what it takes."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from phasewatch import Predictor, analyze, detect, dvv_curve, surrogate_test
from phasewatch.monitor.options import MonitorOptions
from phasewatch.refusal import cause
from phasewatch.store.schemas import SessionOptions

CONTROL = "must hold no tab, line break or other control character"


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"monitor": {"window": 100}}, "monitor.window must be at least 128"),
        ({"monitor": {"window": "100"}}, "monitor.window must be at least 128"),
        ({"monitor": {"window": []}}, "monitor.window must be a whole number or text"),
        ({"monitor": {"hop": 10**10}}, "monitor.hop must be at most 1,000,000,000"),
        (
            {"monitor": {"window": "soon"}},
            'monitor.window: \'soon\' is not a duration such as "500ms", "10s", "1h30m" or "2d"',
        ),
        ({"monitor": {"windwo": 1}}, "monitor.windwo is not a known field"),
        ({"monitor": 3}, "monitor must be an object with named fields"),
        ({"labels": {"site": "a\tb"}}, f"labels.site {CONTROL}"),
        ({"labels": {"a\tb": "c"}}, f"a name in labels {CONTROL}"),
        ({"labels": {"int": 1}}, "labels.int must be text"),
        ({"channels": [""]}, "channels[0] must not be empty"),
        ({"channels": ["a", "a"]}, "the name 'a' is used twice"),
        ({"model": {"kind": "prnn", "modules": "x"}}, "model.modules must be a whole number"),
        (
            {"model": {"kind": "lstm"}},
            "model must have one of the kinds 'auto', 'linear', 'prnn', 'grbf'",
        ),
        ({"rate": 0, "id": 7}, "rate must be at least 1e-12; id must be text"),
    ],
)
def test_the_sentence(options, sentence):
    with pytest.raises(ValidationError) as caught:
        SessionOptions(**options)
    assert cause(caught.value) == sentence


@pytest.mark.parametrize(
    ("call", "options", "sentence"),
    [
        (detect, {"window": 100}, "window must be at least 128"),
        (detect, {"rate": "fast"}, "rate must be a number"),
        (detect, {"limits": {"value": 5}}, "limits.value must be a list"),
        (detect, {"kinds": "angle"}, "kinds must be an object with named fields"),
        (analyze, {"surogates": 19}, "surogates is not a known field"),
        (dvv_curve, {"dimension": 0}, "dimension must be at least 1"),
        (surrogate_test, {"statistic": max, "seed": -1}, "seed must be at least 0"),
        (lambda _, **given: Predictor("linear", **given), {"lags": 0}, "lags must be at least 1"),
    ],
)
def test_the_library_says_the_same(call, options, sentence):
    with pytest.raises(ValueError, match=f"^{sentence}$"):
        call([1.0, 2.0], **options)


@pytest.mark.parametrize(
    "length", [timedelta(minutes=1.5), pd.Timedelta("90s"), np.timedelta64(90 * 10**9, "ns")]
)
def test_a_timedelta_is_a_duration_and_none_is_no_limit(length):
    options = MonitorOptions(window=length, reference=length, limits=None)
    assert (options.window, options.reference, options.limits) == ("90s", "90s", {})

"""A validation error is one plain sentence, which names the field and what it takes."""

import pytest
from pydantic import ValidationError

from phasewatch.refusal import cause
from phasewatch.store.options import SessionOptions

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

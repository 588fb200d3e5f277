"""The reader of long JSON bodies agrees with a whole parser, and stops at the first fault."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phasewatch.api import documents
from phasewatch.refusal import Refusal

LISTS = {"values": documents.samples, "times": documents.moments}
SAMPLES = st.none() | st.floats(allow_nan=False, allow_infinity=False) | st.integers(-9, 2**53)
ROWS = st.lists(SAMPLES, max_size=40) | st.lists(st.lists(SAMPLES, min_size=2, max_size=2))
TEXT = st.text('a"\\[],{}:é\n', max_size=4)
OPTIONS = st.recursive(TEXT | SAMPLES, lambda inner: st.lists(inner, max_size=3))


def parse(text, limit=10**6):
    return documents.parse_recording(text.encode(), LISTS, limit)


@settings(max_examples=40)
@given(ROWS, st.dictionaries(TEXT, OPTIONS, max_size=3), st.sampled_from([None, 1]))
def test_any_layout_in_any_slices_gives_the_same_fields(values, options, indent):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "SLICE", 100)
        text = json.dumps(
            {**options, "values": values, "last": 1}, indent=indent, ensure_ascii=False
        )
        fields = parse(text)
    np.testing.assert_array_equal(fields.pop("values"), np.array(values, float), strict=True)
    assert fields == {**options, "last": 1}


def test_times_are_numbers_or_dates_with_a_zone():
    assert parse('{"times": [1.5, "1970-01-01T01:00:02+01:00"]}')["times"].tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "expected '{' at byte 0"),
        ('{"values": [1, 2', "at byte 14"),
        ('{"values": [1,]}', "a number"),
        ('{"values": [1 2]}', "a number"),
        ('{"values": [1],}', "a field's name"),
        ('{"values": [1]} x', "the end"),
        ('{"values": [1], "values": [2]}', "twice"),
        ('{"values": [01]}', "not valid JSON"),
        ('{"values": [1e999]}', "finite"),
        ('{"values": [true]}', "values[0]"),
        ('{"values": [[1], 2]}', "differ in length"),
        ('{"values": [[1], [1, 2]]}', "differ in length"),
        ('{"values": [' + "1," * 40_000 + '"x"]}', "values[40000]"),
        ('{"values": [' + "[1]," * 8192 + "[1,2]]}", "differ in length"),
        ('{"times": [null]}', "neither Unix seconds"),
        ('{"times": [[1]]}', "times"),
        ('{"times": ["2026-01-01T00:00:00"]}', "with a zone"),
        ('{"window": NaN}', "not valid JSON"),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_is_named(text, words):
    with pytest.raises(Refusal) as refusal:
        parse(text)
    assert words in refusal.value.message


@pytest.mark.parametrize(
    "body",
    [
        b'{"values":' + b"[" * 10**7,
        b'{"values":[' + b"[[]]," * 2 * 10**6,
        b'{"values":[' + b"[]," * 3 * 10**6,
        b'{"values":[[' + b"0," * 5 * 10**6,
        b'{"window":[' + b"[]," * 3 * 10**6,
        b'{"window":' + b'{"a":' * 2 * 10**6,
    ],
    ids=lambda body: body[:16].decode(),
)
def test_a_large_wrong_body_is_refused_without_being_built(body):
    tracemalloc.start()
    with pytest.raises(Refusal):
        documents.parse_recording(body, LISTS, 100_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(body) / 2

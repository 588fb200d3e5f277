"""InfluxDB's line protocol: `measurement,tag=value field=1.5,other=2i 1700000000000000000`.

As in InfluxDB and Telegraf, a backslash escapes only the signs that would end the name it is in,
and a quoted text may hold line breaks.
"""

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from phasewatch.connectors.inputs.points import Fields, Points, Series, session_id
from phasewatch.refusal import Refusal
from phasewatch.signals.times import EARLIEST, LATEST

Precision = Literal["ns", "us", "ms", "s"]

SOURCE = "line_protocol"
TICKS_A_SECOND: dict[Precision, int] = {"ns": 10**9, "us": 10**6, "ms": 10**3, "s": 1}
MAX_LINES = 100_000
# Room for InfluxDB's longest text, and short enough to be matched within a few milliseconds.
MAX_LINE = 128 * 1024
# Tags are parsed once for each series, of as many as a large plant has.
CACHED_SERIES, CACHED_LENGTH = 50_000, 256

_MEASUREMENT = r"(?:[^\\, \n]++|\\[, ]?+)++"
_NAME = r"(?:[^\\,= \n]++|\\[,= ]?+)++"
_NUMBER = r"-?(?:\d++[iu]|(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+)"
_OTHER = r'"(?:[^"\\]++|\\[\s\S])*+"|true|True|TRUE|false|False|FALSE|[tTfF]'
_FIELD = rf"{_NAME}=(?:{_NUMBER}|{_OTHER})"
_SERIES = rf"[ \t]*+(?!#)({_MEASUREMENT}(?:,{_NAME}={_NAME})*+) ++"
_FIELDS = rf"({_FIELD}(?:,{_FIELD})*+)"
_END = r"[ \t\r]*+\n"

_line = re.compile(rf"{_SERIES}{_FIELDS}(?: ++(-?\d{{1,19}}+))?{_END}", re.ASCII).match
_nothing = re.compile(rf"[ \t]*+(?:#[^\n]*+)?{_END}").match
_fields = re.compile(rf"({_NAME})=(?:({_NUMBER})|{_OTHER}),?", re.ASCII).findall
_tags = re.compile(rf",({_NAME})=({_NAME})").findall
# Each is a longer start of a line. The first that a bad line fails says what it lacks.
_FAULTS = (
    (_SERIES, "expected a measurement, any tags as ,name=value and then a space"),
    (
        rf"{_SERIES}{_FIELDS}[ \t\r\n]",
        "expected fields as name=value, with a number or quoted text",
    ),
)


@dataclass
class Lines:
    points: Points = field(default_factory=lambda: Points(SOURCE))
    faults: dict[int, str] = field(default_factory=dict)
    """What is wrong with each bad line, by its number."""
    first_lines: dict[str, int] = field(default_factory=dict)
    """Where each session is first met."""


def parse(body: bytes, precision: Precision) -> Lines:
    """A bad line costs only itself. Raises Refusal if there are too many lines."""
    if body.count(b"\n") > MAX_LINES:
        raise Refusal("too_large", f"a write holds at most {MAX_LINES:,} lines")
    text = body.decode(errors="surrogateescape") + "\n"
    lines, ticks = Lines(), TICKS_A_SECOND[precision]
    at, number = 0, 1
    while at < len(text):
        if found := _line(text, at, at + MAX_LINE):
            stop = found.end()
            try:
                _take(lines, number, ticks, *found.groups())
            except ValueError as error:
                lines.faults[number] = str(error)
            number += text.count("\n", at, stop)
        else:
            stop = text.index("\n", at) + 1
            if not _nothing(text, at, stop):
                lines.faults[number] = _fault(text[at:stop])
            number += 1
        at = stop
    return lines


def _take(lines: Lines, number: int, ticks: int, key: str, pairs: str, stamp: str | None) -> None:
    moment = None if stamp is None else int(stamp) / ticks
    if moment is not None and not EARLIEST <= moment <= LATEST:
        raise ValueError(f"the time {stamp} is no date at this precision")
    series = (_cached_series if len(key) <= CACHED_LENGTH else _series)(key)
    fields: Fields = {}
    for name, digits in _fields(pairs):
        if not digits:
            lines.points.passed_over += 1
        elif math.isinf(value := float(digits.rstrip("iu"))):
            raise ValueError(f"the field {name[:40]!r} is out of range")
        else:
            fields[name if name.isidentifier() else _unescaped(name)] = value
    if fields:
        lines.points.add(series, moment, fields)
        lines.first_lines.setdefault(series.id, number)


def _series(key: str) -> Series:
    """The id is the series' key as InfluxDB writes it, with its tags in order."""
    measurement = re.match(_MEASUREMENT, key)
    assert measurement
    tags = sorted(_tags(key, measurement.end()))
    labels = {_unescaped(name): _unescaped(value) for name, value in tags}
    if len(labels) < len(tags):
        raise ValueError("a tag is given twice")
    return Series(session_id(",".join([_checked(measurement[0]), *map("=".join, tags)])), labels)


_cached_series = lru_cache(CACHED_SERIES)(_series)


def _unescaped(name: str) -> str:
    return re.sub(r"\\([,= ])", r"\1", _checked(name)) if "\\" in name else _checked(name)


def _checked(name: str) -> str:
    if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", name):
        raise ValueError(f"the name {name[:40]!r} holds a control character, or is not UTF-8")
    return name


def _fault(line: str) -> str:
    if len(line) > MAX_LINE:
        return f"it is longer than {MAX_LINE:,} characters"
    faults = (words for start, words in _FAULTS if not re.match(start, line, re.ASCII))
    return f"{next(faults, 'expected a time in whole ticks')}, in {line.strip()[:80]!r}"

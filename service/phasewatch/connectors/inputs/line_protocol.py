"""InfluxDB's line protocol: `measurement,tag=value field=1.5,other=2i 1700000000000000000`.

As in InfluxDB and Telegraf, a backslash escapes only the signs that would end the name it is in,
and a quoted text may hold line breaks.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from typing import Literal, NamedTuple

from phasewatch.connectors.inputs.points import Fields, Point
from phasewatch.connectors.inputs.series import Series, session_id
from phasewatch.signals.names import MAX_NAME
from phasewatch.signals.times import EARLIEST, LATEST

Precision = Literal["ns", "us", "ms", "s", "n", "u", "m", "h", ""]

SOURCE = "line_protocol"
# So many ticks make so many seconds. InfluxDB 1 has the shorter names, minutes and hours.
TICKS = {"ns": (10**9, 1), "us": (10**6, 1), "ms": (10**3, 1), "s": (1, 1), "m": (1, 60)}
TICKS |= {"h": (1, 3600), "u": TICKS["us"], "n": TICKS["ns"], "": TICKS["ns"]}
# Room for InfluxDB's longest text, and short enough to be matched within a few milliseconds.
MAX_LINE = 128 * 1024
# Tags are parsed once for each series, of as many as a large plant has.
CACHED_SERIES, CACHED_LENGTH = 50_000, 256

_MEASUREMENT = r"(?:[^\\, \n]++|\\[, ]?+)++"
_NAME = r"(?:[^\\,= \n]++|\\[,= ]?+)++"
_NUMBER = r"-?(?:\d++[iu]|(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+)"
_TEXT = r'"(?:[^"\\]++|\\[\s\S])*+"'
_TRUTH = r"true|True|TRUE|false|False|FALSE|[tTfF]"
_FIELD = rf"{_NAME}=(?:{_NUMBER}|{_TRUTH}|{_TEXT})"
_SERIES = rf"[ \t]*+(?!#)({_MEASUREMENT}(?:,{_NAME}={_NAME})*+) ++"
_FIELDS = rf"({_FIELD}(?:,{_FIELD})*+)"
_EQUALS = repeat("=")
_END = r"[ \t\r]*+\n"

_line = re.compile(rf"{_SERIES}{_FIELDS}(?: ++(-?\d{{1,19}}+))?{_END}", re.ASCII).match
_nothing = re.compile(rf"[ \t]*+(?:#[^\n]*+)?{_END}").match
_start = re.compile(_SERIES).match
_fields = re.compile(rf"({_NAME})(=)({_TEXT}|[^,]++),?").findall
_tags = re.compile(rf",({_NAME})=({_NAME})").findall
# Each is a longer start of a line. The first that a bad line fails says what it lacks.
_FAULTS = (
    (_SERIES, "expected a measurement, any tags as ,name=value and then a space"),
    (
        rf"{_SERIES}{_FIELDS}[ \t\r\n]",
        "expected fields as name=value, with a number, true, false or quoted text",
    ),
)


class Malformed(NamedTuple):
    why: str
    series: Series | None
    """If the line is sound that far."""


def read(
    body: bytes, precision: Precision, bucket: str = ""
) -> Iterator[tuple[int, Point | Malformed]]:
    """Each line's number, with its point or what is wrong with it. It costs only itself."""
    text = body.decode(errors="surrogateescape") + "\n"
    ticks, seconds = TICKS[precision]
    at, number, end, quoted = 0, 1, len(text), '"' in text
    while at < end:
        if found := _line(text, at, at + MAX_LINE):
            stop = found.end()
            try:
                key, pairs, stamp = found.groups()
                yield number, _point(key, pairs, stamp, ticks, seconds, bucket)
            except ValueError as error:
                yield number, _malformed(str(error), found[0], bucket)
            number += text.count("\n", at, stop) if quoted else 1
        else:
            stop = text.index("\n", at) + 1
            if not _nothing(text, at, stop):
                yield number, _malformed(_fault(line := text[at:stop]), line, bucket)
            number += 1
        at = stop


def measurement(key: str) -> str:
    found = re.match(_MEASUREMENT, key)
    assert found
    return found[0]


def _point(key: str, pairs: str, stamp: str | None, ticks: int, seconds: int, bucket: str) -> Point:
    moment = None if stamp is None else int(stamp) * seconds / ticks
    if moment is not None and not EARLIEST <= moment <= LATEST:
        raise ValueError(f"the time {stamp} is no date at this precision")
    series = (_cached_series if len(key) <= CACHED_LENGTH else _series)(key, bucket)
    fields: Fields = {}
    passed_over = []
    plain = '"' not in pairs and "\\" not in pairs  # and so far quicker to take apart
    parts = map(str.partition, pairs.split(","), _EQUALS) if plain else _fields(pairs)
    for name, _, given in parts:
        if not name.isidentifier() or len(name) > MAX_NAME:
            name = _unescaped(name)
        if given >= "A":  # a number or a quote sorts before every letter
            fields[name] = float(given[0] in "tT")
        elif given[0] == '"':
            passed_over.append(name)
        elif math.isinf(value := float(given.rstrip("iu"))):
            raise ValueError(f"the field {name[:40]!r} is out of range")
        else:
            fields[name] = value
    return tuple.__new__(Point, (series, moment, fields, passed_over))  # quicker than Point(...)


def _series(key: str, bucket: str) -> Series:
    """The id is the series' key as InfluxDB writes it, with its tags in order."""
    head = measurement(key)
    tags = sorted(_tags(key, len(head)))
    labels = {_unescaped(name): _unescaped(value) for name, value in tags}
    if len(labels) < len(tags):
        raise ValueError("a tag is given twice")
    id = session_id(",".join([_checked(head), *map("=".join, tags)]))
    return Series(id, labels, (("_bucket", bucket),) if bucket else ())


_cached_series = lru_cache(CACHED_SERIES)(_series)


def _unescaped(name: str) -> str:
    name = re.sub(r"\\([,= ])", r"\1", _checked(name)) if "\\" in name else _checked(name)
    if len(name) > MAX_NAME:
        raise ValueError(f"the name {name[:40]!r} is longer than {MAX_NAME} characters")
    return name


def _checked(name: str) -> str:
    if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", name):
        raise ValueError(f"the name {name[:40]!r} holds a control character, or is not UTF-8")
    return name


def _malformed(why: str, line: str, bucket: str) -> Malformed:
    with suppress(ValueError):
        if found := _start(line, 0, MAX_LINE):
            return Malformed(why, _series(found[1], bucket))
    return Malformed(why, None)


def _fault(line: str) -> str:
    if len(line) > MAX_LINE:
        return f"it is longer than {MAX_LINE:,} characters"
    faults = (words for start, words in _FAULTS if not re.match(start, line, re.ASCII))
    return f"{next(faults, 'expected a time in whole ticks')}, in {line.strip()[:80]!r}"

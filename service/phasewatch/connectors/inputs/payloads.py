"""The readings in a message: a number, or JSON with fields and a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError

from phasewatch.connectors.inputs.points import Fields
from phasewatch.signals.names import MAX_COLUMNS, ONLY_CHANNEL, Name
from phasewatch.signals.times import LATEST, as_times

MAX_PAYLOAD = 256 * 1024
MAX_SAMPLES = MAX_PAYLOAD // 2  # as many as fit where none is missing
MAX_DEPTH = 8
TIME_KEYS = ("time", "timestamp", "ts")

_PLAIN = (str, int, float, bool)
_NAMES = TypeAdapter(set[Name])


class Point(NamedTuple):
    time: float | None
    fields: Fields
    labels: dict[str, str]
    passed_over: int
    """Fields that hold no number."""


def parse(payload: bytes) -> list[Point]:
    """Raises ValueError for anything else. A list holds several readings."""
    if len(payload) > MAX_PAYLOAD:
        raise ValueError(f"a payload holds at most {MAX_PAYLOAD:,} bytes")
    try:
        content = orjson.loads(payload)
    except orjson.JSONDecodeError:
        try:
            content = float(payload)  # as devices print them: 007, +1.5, .5, nan
        except ValueError:
            raise ValueError("the payload is neither a number nor JSON") from None
    points = [_point(each) for each in (content if isinstance(content, list) else [content])]
    names = {name for point in points for name in point.fields}
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"a message has at most {MAX_COLUMNS} fields")
    if len(points) * len(names) > MAX_SAMPLES:
        raise ValueError(f"a message holds at most {MAX_SAMPLES:,} samples, missing ones included")
    try:  # here, or the sound messages of its topic would be refused with it
        _NAMES.validate_python(names)
    except ValidationError as error:
        raise ValueError(f"a field's name: {error.errors()[0]['msg']}") from None
    return points


def _point(content: Any) -> Point:
    if not isinstance(content, dict):
        content = {ONLY_CHANNEL: content}
    key = next((key for key in TIME_KEYS if key in content), None)
    moment = None if key is None else _moment(content.pop(key))
    tags = content.pop("tags") if isinstance(content.get("tags"), dict) else {}
    leaves = dict(
        _leaves(content["fields"] if isinstance(content.get("fields"), dict) else content)
    )
    fields = {
        name: float("nan" if value is None else value)
        for name, value in leaves.items()
        if value is None or type(value) in (int, float)
    }
    if any(abs(value) == float("inf") for value in fields.values()):
        raise ValueError("a field is infinite")
    labels = {name: str(value) for name, value in tags.items() if type(value) in _PLAIN}
    return Point(moment, fields, labels, len(leaves) - len(fields))


def _leaves(content: dict[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    for name, value in content.items():
        if isinstance(value, dict) and depth < MAX_DEPTH:
            yield from _leaves(value, f"{prefix}{name}.", depth + 1)
        else:
            yield prefix + name, value


def _moment(given: Any) -> float | None:
    """A count that would be past the year 9998 in seconds is in thousandths of them, and so on."""
    if given is None:
        return None
    if type(given) in (int, float):
        given = next(
            (given / ticks for ticks in (1, 1e3, 1e6, 1e9) if given / ticks < LATEST), given
        )
    elif not isinstance(given, str):
        raise ValueError("the time is neither a number nor ISO 8601")
    return float(as_times([given])[0])

"""The readings in an MQTT message: a number, JSON as devices write it, or line protocol."""

import math
import re
from collections.abc import Iterator
from typing import Any

import orjson

from phasewatch.connectors.inputs import line_protocol
from phasewatch.connectors.inputs.points import Fields, Point
from phasewatch.connectors.inputs.series import Series, Tags, session_id
from phasewatch.signals.names import MAX_NAME, ONLY_CHANNEL
from phasewatch.signals.times import LATEST, as_times

MAX_PAYLOAD = 256 * 1024
MAX_SAMPLES = MAX_PAYLOAD // 2  # as many as fit where none is missing
MAX_DEPTH = 8
MAX_ITEMS = 64  # a longer list of numbers is a waveform or a spectrum, and not a set of channels
TIME_KEYS = ("time", "timestamp", "ts")
# What tells the devices on rtl_433's topic of events apart.
RADIO_KEYS = ("type", "model", "subtype", "channel", "id")

_TRUTH = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
_DECIMAL = re.compile(r"[-+]?(\d{1,99}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII).fullmatch
_NAME = re.compile(rf"[^\x00-\x1f\x7f]{{1,{MAX_NAME}}}").fullmatch
_HOUSEKEEPING = re.compile(
    r"""
      .*/config | .+/\$.*  # the discovery of Home Assistant and of Homie
    | zigbee2mqtt[^/]*/(bridge/.* | .+/[gs]et(/[^/]+)?)
    | .+/bridge/(devices|groups|info|definitions|extensions|converters|request/.*|response/.*)
    | tasmota/discovery/.* | (.+/)?cmnd/.* | (.+/)?tele/(.+/)?INFO\d
    | esphome/discover/.* | (shellies(/.+)?|shelly[^/]*)/(announce|info|command(/.*)?|rpc)
    | rtl_433/(.+/)?(states | devices/.+/(time|id|channel|subtype|protocol))
    """,
    re.VERBOSE,
).fullmatch


def is_housekeeping(topic: str) -> bool:
    """Whether a well-known program uses the topic for settings or commands."""
    return bool(_HOUSEKEEPING(topic))


def parse(topic: str, payload: bytes) -> tuple[list[Point], str]:
    """The readings, and why any part of the payload gave none."""
    if topic.startswith("spBv1.0/"):
        return [], "Sparkplug B is not supported"
    if len(payload) > MAX_PAYLOAD:
        return [], f"a payload holds at most {MAX_PAYLOAD:,} bytes"
    try:
        content = orjson.loads(payload)
    except orjson.JSONDecodeError:
        if b"=" in payload and not payload.lstrip().startswith((b"{", b"[")):
            return _within_limit(*_of_lines(topic, payload))
        content = payload.decode(errors="replace")
    items = content if isinstance(content, list) else [content]
    if len({pair and pair[0] for pair in map(_as_pair, items)}) > 1:
        items = [_as_reading(item) for item in items]
    points = [point for item in items for point in _of_json(topic, item)]
    return _within_limit(points, "")


def _within_limit(points: list[Point], trouble: str) -> tuple[list[Point], str]:
    names = {name for point in points for name in point.fields}
    if len(points) * len(names) > MAX_SAMPLES:
        return [], f"a message holds at most {MAX_SAMPLES:,} samples, missing ones included"
    return (points, trouble) if names else ([], trouble or "the payload holds no number")


def _of_lines(topic: str, payload: bytes) -> tuple[list[Point], str]:
    """Telegraf's default."""
    points, faults = [], []
    for number, point in line_protocol.read(payload, "ns"):
        if isinstance(point, line_protocol.Malformed):
            faults.append(f"line {number}: {point.why}")
        else:
            name = line_protocol.measurement(point.series.id)
            points.append(point._replace(series=_metric(topic, name, dict(point.series.labels))))
    return points, faults[0] if faults else ""


def _of_json(topic: str, content: Any, outermost: bool = True) -> Iterator[Point]:
    if not isinstance(content, dict):
        content = {ONLY_CHANNEL: content}
    if content.get("method") == "NotifyEvent":  # a Shelly's button, whose numbers are ids
        return
    for name, value in list(content.items()):
        if outermost and _is_batch(value):
            for item in content.pop(name):
                yield from _of_json(topic, item, outermost=False)
        elif outermost and isinstance(value, list):
            for item in _superseded(value):
                yield from _of_json(topic, _as_reading(item, f"{name}."), outermost=False)
    moment, series = _take_time(content), _take_series(topic, content)
    fields: Fields = {}
    passed_over = []
    body = content["fields"] if isinstance(content.get("fields"), dict) else content
    for name, value in _leaves(body):
        if (number := _number(value)) is None or not _NAME(name):
            passed_over.append(name[:80])
        else:
            fields[name] = number
    yield Point(series, moment, fields, passed_over)


def _is_batch(value: Any) -> bool:
    """A list of whole readings, such as Telegraf's `metrics`."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(item, dict) and not _as_pair(item) for item in value)
        and all("fields" in item or not item.keys().isdisjoint(TIME_KEYS) for item in value)
    )


def _take_time(content: dict[str, Any]) -> float | None:
    """None, for the time of arrival, unless it names a moment: a local time does not."""
    for holder in (content, content.get("params")):  # the second is Shelly's
        for key in TIME_KEYS:
            if isinstance(holder, dict) and key in holder:
                return _moment(holder.pop(key))
    tasmota = isinstance(content.get("Time"), str) and not _DECIMAL(content["Time"])
    return _moment(content.pop("Time")) if tasmota else None


def _moment(given: Any) -> float | None:
    """A count that would be past the year 9998 in seconds is in thousandths of them, and so on."""
    if isinstance(given, str) and _DECIMAL(given):
        given = float(given)
    if type(given) in (int, float):
        given = next((given / n for n in (1, 1e3, 1e6, 1e9) if given / n < LATEST), given)
    elif not isinstance(given, str):
        return None
    try:
        return float(as_times([given])[0])
    except ValueError:
        return None


def _take_series(topic: str, content: dict[str, Any]) -> Series:
    tags = content.pop("tags") if isinstance(content.get("tags"), dict) else {}
    labels = _as_labels(tags)
    if isinstance(content.get("fields"), dict) and isinstance(content.get("name"), str):
        return _metric(topic, _printable(content["name"]), labels)
    if isinstance(content.get("model"), str) and re.search("rtl_?433|/events$", topic):
        labels |= _as_labels({key: content.pop(key) for key in RADIO_KEYS if key in content})
        return Series(session_id(topic), labels, _sorted(labels), one_of_many=True)
    return Series(session_id(topic), labels, _sorted(labels))


def _metric(topic: str, name: str, labels: dict[str, str]) -> Series:
    """One of Telegraf's, whose default topic ends in its name."""
    if name not in topic.split("/"):
        labels["_measurement"] = name
    return Series(session_id(topic), labels, _sorted(labels), one_of_many=True)


def _as_labels(tags: dict[str, Any]) -> dict[str, str]:
    plain = ((name, value) for name, value in tags.items() if isinstance(value, str | int | float))
    return {_printable(name): _printable(str(value)) for name, value in plain if name}


def _printable(text: str) -> str:
    return session_id(re.sub(r"[\x00-\x1f\x7f]", " ", text))


def _sorted(labels: dict[str, str]) -> Tags:
    return tuple(sorted(labels.items()))


def _leaves(content: dict[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    for name, value in content.items():
        if isinstance(value, list) and value:
            if all(pairs := [_as_pair(item) for item in value]):
                value = dict(filter(None, pairs))
            elif len(value) <= MAX_ITEMS:
                value = {str(place): item for place, item in enumerate(value)}
        if isinstance(value, dict) and depth < MAX_DEPTH:
            yield from _leaves(value, f"{prefix}{name}.", depth + 1)
        else:
            yield prefix + name, value


def _as_pair(item: Any) -> tuple[str, Any] | None:
    """Gateways list their tags as {"name": "flow", "value": 7} or {"id": "flow", "v": 7}."""
    if isinstance(item, dict):
        name = next((item[key] for key in ("name", "id", "n") if key in item), None)
        for key in ("value", "v"):
            if isinstance(name, str) and key in item:
                return name, item[key]
    return None


def _as_reading(item: Any, prefix: str = "") -> Any:
    if not (pair := _as_pair(item)):
        return item
    moment = next((item[key] for key in (*TIME_KEYS, "t") if key in item), None)
    return {"time": moment, "fields": {prefix + pair[0]: pair[1]}}


def _superseded(items: list[Any]) -> list[Any]:
    """The earlier values of tags that a list holds twice. The last belong to the message's row."""
    named = [(pair[0], item) for item in items if (pair := _as_pair(item))]
    last = dict(named)
    return [item for name, item in named if item is not last[name]]


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        word = value.strip().lower()
        return math.nan if word == "nan" else float(word) if _DECIMAL(word) else _TRUTH.get(word)
    if value is None:
        return math.nan
    return float(value) if isinstance(value, int | float) else None

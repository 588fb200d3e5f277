"""The socket's frames: rows from text or bytes, and everything that the server sends.

A session with no channel names keeps one-dimensional shapes throughout.
"""

import asyncio
import math
import struct
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, Strict, TypeAdapter, ValidationError

from phasewatch import metrics
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.api import documents
from phasewatch.api.documents import Samples
from phasewatch.prediction.predictions import FIELDS
from phasewatch.refusal import Refusal, cause, invalid
from phasewatch.sessions.session import Frame
from phasewatch.sessions.viewers import Page
from phasewatch.signals.names import Columns
from phasewatch.signals.samples import Floats, as_rows
from phasewatch.signals.times import as_date, as_times
from phasewatch.store.log import SAMPLE_BYTES, Log
from phasewatch.store.schemas import Finding, Index, SessionOptions, StoredAlarm

MAX_ROWS = 10_000
MAX_VALUES = 100_000
MAX_TEXT = 4 * 2**20
SHORT_TEXT = 256 * 1024  # a longer one is parsed in slices, on a thread

_HEAD = struct.Struct("<4sQ")
_ONE = struct.Struct("<d")
_UNNUMBERED = 2**64 - 1
_REPLY_HEAD = struct.Struct("<QQ")
_INDEX: TypeAdapter[int | None] = TypeAdapter(Annotated[Index, Strict()] | None)
_LISTS = {"values": documents.samples, "times": documents.moments}
_FORMS = 'a frame is a number, a list or {"index": N, "values": [...], "times": [...]}'


class FrameSchema(BaseModel):
    model_config = ConfigDict(extra="forbid", title="Frame")

    index: Index | None = Field(None, description="Of the first row.")
    values: Samples | list[Samples] = Field(description="Samples, or rows by channels and inputs.")
    times: list[float | str] | None = Field(None, description="Unix seconds, or ISO 8601.")


def parse_text(text: str | bytes) -> Frame:
    """A frame whose values have yet to be `fitted` to their session."""
    try:
        content = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        message = f"not valid JSON: {error}. Numbers must be finite; null marks a missing sample"
        raise Refusal("invalid", message) from None
    if type(content) is float:
        return Frame(np.array((content,)))
    if not isinstance(content, dict):
        content = {"values": content if isinstance(content, list) else [content]}
    for name, convert in _LISTS.items():
        if isinstance(items := content.get(name), list):
            try:
                content[name] = convert(items) if items else np.empty(0)
            except ValidationError as error:
                raise Refusal("invalid", f"{cause(error, name)} ({_FORMS})") from None
            except ValueError as error:
                raise Refusal("invalid", f"{name}: {error}") from None
    return _frame(content)


async def parse_long_text(text: str | bytes) -> Frame:
    if len(text) > MAX_TEXT:
        raise Refusal("too_large", f"a frame holds at most {MAX_TEXT // 2**20} MiB of JSON")

    def parse() -> Frame:
        data = (text.encode() if isinstance(text, str) else text).strip()
        bare = not data.startswith(b"{")
        whole = b'{"values":%b}' % data if bare else data
        content = documents.parse_recording(whole, _LISTS, MAX_TEXT)
        if bare and len(content) > 1:
            raise Refusal("invalid", f"not valid JSON ({_FORMS})")
        return _frame(content)

    return await asyncio.to_thread(parse)


def _frame(content: dict[str, Any]) -> Frame:
    values, times = content.pop("values", None), content.pop("times", None)
    try:
        index = _INDEX.validate_python(content.pop("index", None))
    except ValidationError as error:
        raise invalid(error, "index") from None
    if content:
        raise Refusal("invalid", f"{next(iter(content))[:40]}: no such field ({_FORMS})")
    if not isinstance(values, np.ndarray) or not isinstance(times, np.ndarray | None):
        raise Refusal("invalid", f"values and times must be lists ({_FORMS})")
    if times is not None and len(times) != len(values):
        raise Refusal("invalid", f"{len(values):,} rows need as many times, not {len(times):,}")
    _check_size(len(values), values.size)
    return Frame(values, times, index)


def fitted(frame: Frame, columns: Columns) -> Frame:
    """A frame from text, with its values as rows by the session's columns."""
    values = frame.values
    if columns.channels is None:
        if values.ndim > 1:
            raise Refusal("invalid", "this session has no channels, so values is a flat list")
        return Frame(values[:, None], frame.times, frame.first)
    width = len(columns.columns)
    if values.shape[1:] != (width,) and not (values.ndim == 1 and (width == 1 or not len(values))):
        names = ", ".join(columns.columns)[:200]
        raise Refusal("invalid", f"values must be a list of rows, each of {width} values: {names}")
    return Frame(values.reshape(-1, width), frame.times, frame.first)


def parse_binary(data: bytes, columns: Columns) -> Frame:
    width, kind, index, offset = len(columns.columns), b"ROWS", _UNNUMBERED, 0
    if width == 1 and len(data) == _ONE.size and not math.isinf((row := _ONE.unpack(data))[0]):
        return Frame(np.array((row,)))
    if len(data) % SAMPLE_BYTES == _HEAD.size % SAMPLE_BYTES and data[:4] in (b"ROWS", b"TIME"):
        (kind, index), offset = _HEAD.unpack_from(data.ljust(_HEAD.size)), _HEAD.size
    timed = kind == b"TIME"
    rows, rest = divmod(len(data) - offset, SAMPLE_BYTES * (width + timed))
    _check_size(rows, rows * width)
    if rest or rows < 0:
        what = f"rows of {width + timed} float64" if width + timed > 1 else "float64 samples"
        raise Refusal("invalid", f"{len(data)} bytes are not a whole number of {what}")
    numbers = np.frombuffer(data, "<f8", offset=offset)
    try:
        times = as_times(numbers[:rows]) if timed else None
        values = as_rows(numbers[rows * timed :].reshape(rows, width), width)
    except ValueError as error:
        raise Refusal("invalid", str(error)) from None
    return Frame(values, times, None if index == _UNNUMBERED else index)


def _check_size(rows: int, values: int) -> None:
    if rows > MAX_ROWS:
        raise Refusal("too_large", f"a frame holds at most {MAX_ROWS:,} rows, not {rows:,}")
    if values > MAX_VALUES:
        raise Refusal("too_large", f"a frame holds at most {MAX_VALUES:,} values, not {values:,}")


def encode(content: dict[str, Any]) -> str:
    """JSON in which arrays are lists and NaN is null."""
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def shaped(table: Floats, columns: Columns) -> Floats:
    """Rows by columns as a caller sees them."""
    return np.ascontiguousarray(table if columns.channels else table[:, 0])


def fields(start: int, rows: Floats, columns: Columns) -> dict[str, Any]:
    by_field = rows.transpose(2, 0, 1) if columns.channels else rows[:, 0].T
    # Lists are quicker for a few samples, and arrays for many.
    four = by_field.tolist() if rows.size < 64 else np.ascontiguousarray(by_field)
    return {"index": start, **dict(zip(FIELDS, four, strict=True))}


def logged(log: Log, columns: Columns) -> dict[str, Any]:
    own = {"values": shaped(log.values, columns), "times": log.times}
    return fields(log.start, log.predictions, columns) | own


def predictions(start: int, rows: Floats, stored: int, columns: Columns) -> str:
    if rows.size == 4 and columns.channels is None:  # the round trip that is timed in microseconds
        numbers = orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY)[3:-3].split(b",")
        return (_ONE_PREDICTION % (start, *numbers, stored)).decode()
    return encode({"type": "predictions", **fields(start, rows, columns), "stored": stored})


_ONE_PREDICTION = (
    b'{"type":"predictions","index":%d,"next":[%b],"lower":[%b],"upper":[%b],"score":[%b],'
    b'"stored":%d}'
)


def binary_predictions(start: int, rows: Floats, stored: int, _: Columns) -> bytes:
    return _REPLY_HEAD.pack(start, stored) + rows.tobytes()


def of_page(page: Page) -> list[str]:
    """What a replay or a viewer is sent. It is encoded once for all who share the page."""
    if not page.frames:
        # Alarms come first, since the page's `stored` may already cover them.
        page.frames += (finding(each) for each in page.findings if isinstance(each, StoredAlarm))
        if len(page.log):
            content = logged(page.log, page.options)
            page.frames.append(encode({"type": "predictions", **content, "stored": page.stored}))
        page.frames += (
            finding(each) for each in page.findings if not isinstance(each, StoredAlarm)
        )
    return page.frames


def ready(
    options: SessionOptions, created: float, index: int, stored: int, last_time: float | None
) -> str:
    columns = options.model_dump(include={"channels", "inputs", "rate"})
    dates = {"created": as_date(created), "last_time": last_time}
    content = {"type": "ready", "index": index, "stored": stored, **columns, **dates}
    return orjson.dumps(content, option=orjson.OPT_UTC_Z).decode()


def stored(index: int) -> str:
    return encode({"type": "stored", "index": index})


def finding(found: Finding) -> str:
    kind = (
        "alarm"
        if isinstance(found, StoredAlarm)
        else "nature"
        if isinstance(found, WindowVerdict)
        else "drift"
    )
    return encode({"type": kind, **found.model_dump(mode="json", exclude={"source"})})


def report(index: int, stored_json: str) -> str:
    content = orjson.loads(stored_json)
    content["reports"] = content.pop("channels", [])
    return encode({"type": "report", "index": index, **content})


HEARTBEAT = encode({"type": "heartbeat"})


def error(refusal: Refusal) -> str:
    metrics.REFUSALS.labels(refusal.code).inc()
    return encode({"type": "error", "code": refusal.code, "message": refusal.message})

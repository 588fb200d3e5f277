"""The socket's frames: samples from text or bytes, and everything that the server sends."""

import struct
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, Strict, TypeAdapter, ValidationError

from phasewatch.alarms.drift import Drift, Reading
from phasewatch.api.problems import invalid
from phasewatch.sessions import metrics
from phasewatch.sessions.log import SAMPLE_BYTES, Log
from phasewatch.sessions.options import Index
from phasewatch.sessions.refusal import Refusal
from phasewatch.signals.samples import Floats, as_samples

MAX_SAMPLES = 10_000
MAX_TEXT = 2**20

Sample = Annotated[float, Field(strict=True, allow_inf_nan=False)] | None
Samples = Annotated[list[Sample], Field(fail_fast=True)]


class Frame(BaseModel):
    model_config = ConfigDict(extra="forbid")

    index: Annotated[Index, Strict()] | None = Field(None, description="Of the first sample.")
    values: Samples


_SAMPLES: TypeAdapter[list[float | None]] = TypeAdapter(Samples)
_FORMS = 'a frame is a number, a list of numbers or {"index": N, "values": [...]}'


def parse_json(data: str | bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        message = f"not valid JSON: {error}. Numbers must be finite; null marks a missing sample"
        raise Refusal("invalid", message) from None


def parse_text(text: str | bytes) -> tuple[int | None, Floats]:
    """The frame's number, if it has one, and its samples."""
    if len(text) > MAX_TEXT:
        raise Refusal(
            "too_large", f"a frame holds at most {MAX_SAMPLES:,} samples in 1 MiB of JSON"
        )
    content = parse_json(text)
    if type(content) is float:
        return None, np.array((content,))
    if isinstance(content, dict) and len(content) > 2:  # pydantic would report every one
        raise Refusal("invalid", f"{len(content):,} fields are too many ({_FORMS})")
    index = None
    try:
        if isinstance(content, dict):
            frame = Frame.model_validate(content)
            index, values = frame.index, frame.values
        else:
            values = _SAMPLES.validate_python(content if isinstance(content, list) else [content])
    except ValidationError as error:
        raise Refusal("invalid", f"{invalid(error.errors())} ({_FORMS})") from None
    _check_length(len(values))
    return index, to_array(values)


def to_array(values: list[float | None]) -> Floats:
    return np.array(values, dtype=np.float64)


def parse_binary(data: bytes) -> tuple[None, Floats]:
    _check_length(len(data) // SAMPLE_BYTES)
    if len(data) % SAMPLE_BYTES:
        raise Refusal("invalid", f"{len(data)} bytes are not a whole number of float64 samples")
    try:
        return None, as_samples(np.frombuffer(data, "<f8"))
    except ValueError as error:
        raise Refusal("invalid", str(error)) from None


def _check_length(count: int) -> None:
    if count > MAX_SAMPLES:
        raise Refusal("too_large", f"a frame holds at most {MAX_SAMPLES:,} samples, not {count:,}")


def encode(content: dict[str, Any]) -> str:
    """JSON in which arrays are lists and NaN is null."""
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def columns(log: Log) -> dict[str, Any]:
    # Lists are quicker for a few samples, and arrays for many.
    by_column = log.rows.T.tolist() if len(log.rows) < 16 else np.ascontiguousarray(log.rows.T)
    next, lower, upper, score = by_column
    return {"index": log.start, "next": next, "lower": lower, "upper": upper, "score": score}


def predictions(log: Log, stored: int) -> str:
    return encode({"type": "predictions", **columns(log), "stored": stored})


def binary_predictions(log: Log, stored: int) -> bytes:
    return struct.pack("<QQ", log.start, stored) + log.rows.tobytes()


def replayed(log: Log, stored: int) -> str:
    return encode({"type": "predictions", **columns(log), "values": log.values, "stored": stored})


def ready(index: int, stored: int) -> str:
    return encode({"type": "ready", "index": index, "stored": stored})


def stored(index: int) -> str:
    return encode({"type": "stored", "index": index})


def finding(found: Reading | Drift) -> str:
    kind, shape = ("nature", Reading) if isinstance(found, Reading) else ("drift", Drift)
    return encode({"type": kind, **found.model_dump(mode="json", include=set(shape.model_fields))})


def report(index: int, stored_json: str) -> str:
    return encode({"type": "report", "index": index, **orjson.loads(stored_json)})


def error(refusal: Refusal) -> str:
    metrics.REFUSALS.labels(refusal.code).inc()
    return encode({"type": "error", "code": refusal.code, "message": refusal.message})

"""JSON bodies, read in slices so short that no other thread waits long for the interpreter.

A parser that is given a whole body builds all of it before anything is checked. Here long lists
become arrays slice by slice, and reading stops at the first item that does not belong.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import to_json

from phasewatch.refusal import Refusal, explain
from phasewatch.signals.samples import Floats
from phasewatch.signals.times import as_times

# Room for the names of the widest table, with every character escaped.
MAX_OPTIONS = 2**20
MAX_PARTS = 10_000
MAX_FIELDS = 100
# Under a millisecond of parsing, and several times the widest row.
SLICE = 32 * 1024

Sample = Annotated[float, Field(strict=True, allow_inf_nan=False)] | None
Samples = Annotated[list[Sample], Field(fail_fast=True)]
Converter = Callable[[list[Any]], Floats]

_FINITE = "numbers must be finite, and null marks a missing sample"
_SAMPLES: TypeAdapter[Any] = TypeAdapter(Samples)
_ROWS: TypeAdapter[Any] = TypeAdapter(Annotated[list[Samples], Field(fail_fast=True)])
_ITEM = rb'\s*(?:[-+.\w]+|"[^"\\]*"|\[[^][{"]*\])\s*'
_ITEMS = re.compile(rb"(?:%b,)+" % _ITEM)
_LAST_ITEM = re.compile(rb"%b\]" % _ITEM)
_KEY = re.compile(rb'\s*("(?:[^"\\]|\\.){0,200}")\s*:\s*')
_FIRST_PARTS = re.compile(rb"(?:[^,[{]*+[,[{]){0,%d}+[^,[{]*" % MAX_PARTS)
_MARK = re.compile(rb"\s*(.?)", re.DOTALL)


def encode(content: dict[str, Any]) -> bytes:
    """JSON in which arrays are lists and NaN is null."""
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def encode_in_slices(result: BaseModel) -> bytes:
    """The JSON of a result that holds long lists."""
    lists = {
        name: [orjson.Fragment(to_json(item)) for item in value]
        for name, value in result
        if isinstance(value, list)
    }
    return encode(result.model_dump(mode="json", exclude=set(lists)) | lists)


def parse_options(data: bytes) -> Any:
    """A small document. Counting its parts is far quicker than building and checking them."""
    if sum(map(data.count, b",[{")) > MAX_PARTS:
        raise Refusal("invalid", f"options hold at most {MAX_PARTS:,} parts")
    return _parse(data)


def samples(items: list[Any]) -> Floats:
    """Numbers and nulls, or rows of them."""
    checked = (_ROWS if isinstance(items[0], list) else _SAMPLES).validate_python(items)
    try:
        return np.array(checked, np.float64)
    except ValueError:
        raise ValueError("the rows differ in length") from None


def moments(items: list[Any]) -> Floats:
    return as_times(np.array(items, None if set(map(type, items)) <= {int, float} else object))


def parse_recording(data: bytes, lists: Mapping[str, Converter], limit: int) -> dict[str, Any]:
    """An object whose fields named in `lists` become arrays of at most `limit` numbers."""
    return _Reader(data).fields(lists, limit)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0
        self._room = MAX_OPTIONS

    def fields(self, lists: Mapping[str, Converter], limit: int) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        self._expect(b"{")
        more = not self._skip(b"}")
        while more:
            if not (key := self._match(_KEY)):
                raise self._unexpected("a field's name")
            if (name := _parse(key[1])) in fields:
                raise Refusal("invalid", f"{name[:40]}: the field is given twice")
            if len(fields) == MAX_FIELDS:
                raise Refusal("invalid", f"a body holds at most {MAX_FIELDS} fields; send a list")
            listed = name in lists and self._skip(b"[")
            fields[name] = self._array(name, lists[name], limit) if listed else self._option()
            if not (more := self._skip(b",")):
                self._expect(b"}")
        if not self._skip(b"") or self._at < len(self._data):
            raise self._unexpected("the end")
        return fields

    def _array(self, name: str, convert: Converter, limit: int) -> Floats:
        parts: list[Floats] = []
        count = 0
        for text in self._slices(name):
            try:
                part = convert(_parse(b"[%b]" % text, name))
                if parts and part.shape[1:] != parts[0].shape[1:]:
                    raise ValueError("the rows differ in length")
            except ValidationError as error:
                fault = error.errors(include_input=False)[0]
                place = (name, count + int(fault["loc"][0]), *fault["loc"][1:])
                raise Refusal("invalid", explain([{**fault, "loc": place}])) from None
            except ValueError as error:
                where = f", counted from item {count:,}" if count else ""
                raise Refusal("invalid", f"{name}{where}: {error}") from None
            parts.append(part)
            count += len(part)
            if count * max(1, part[0].size) > limit:
                raise Refusal("invalid", f"{name}: give at most {limit:,} samples")
        return np.concatenate(parts) if parts else np.empty(0)

    def _slices(self, name: str) -> Iterator[bytes]:
        if self._skip(b"]"):
            return
        while items := self._match(_ITEMS):
            yield items[0][:-1]
        if not (last := self._match(_LAST_ITEM)):
            raise self._unexpected(f"a number or a row of numbers in {name}")
        yield last[0][:-1]

    def _option(self) -> Any:
        # Latin-1 has a character for each byte, so the value's end is found in bytes.
        ahead = self._data[self._at : self._at + self._room]
        cut = _FIRST_PARTS.match(ahead)
        assert cut
        try:
            _, size = json.JSONDecoder().raw_decode(cut[0].decode("latin-1"))
        except (ValueError, RecursionError):
            raise self._unexpected("an option's value") from None
        self._at += size
        self._room -= size
        return _parse(ahead[:size])

    def _match(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        if found := pattern.match(self._data, self._at, self._at + SLICE):
            self._at = found.end()
        return found

    def _skip(self, mark: bytes) -> bool:
        before = self._at
        found = self._match(_MARK)
        if found and found[1] == mark:
            return True
        self._at = before
        return False

    def _expect(self, mark: bytes) -> None:
        if not self._skip(mark):
            raise self._unexpected(repr(mark.decode()))

    def _unexpected(self, wanted: str) -> Refusal:
        return Refusal(
            "invalid", f"not the JSON of this call: expected {wanted} at byte {self._at:,}"
        )


def _parse(data: bytes, name: str = "") -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        cause = f"{name}: not valid JSON: {error.msg}" if name else f"not valid JSON: {error}"
        raise Refusal("invalid", f"{cause}; {_FINITE}") from None

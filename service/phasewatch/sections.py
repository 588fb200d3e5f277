"""Saved state as named sections, each with a version of its own.

Whoever loads a section keeps it if the version is its own, and otherwise learns again from the
samples at hand. So no release needs an older one's models. Nothing here is code or compressed.
"""

import struct
import zlib
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

_HEAD = struct.Struct("<8sII")  # what it is, its format, the length of the list of sections
_CHECKSUM = struct.Struct("<I")
_CONTENTS = TypeAdapter(dict[str, tuple[int, Annotated[int, Field(ge=0)]]])  # version, length


class Section(NamedTuple):
    version: int
    data: bytes | memoryview


def pack(magic: bytes, format: int, sections: Mapping[str, Section]) -> bytes:
    """The bytes that `unpack` reads. `magic` is eight bytes that say what they are."""
    bodies = [memoryview(section.data) for section in sections.values()]
    entries = [(s.version, body.nbytes) for s, body in zip(sections.values(), bodies, strict=True)]
    contents = _CONTENTS.dump_json(dict(zip(sections, entries, strict=True)))
    whole = b"".join([_HEAD.pack(magic, format, len(contents)), contents, *bodies])
    return whole + _CHECKSUM.pack(zlib.crc32(whole))


def format_of(magic: bytes, data: bytes | memoryview) -> int | None:
    """The format that the head states, or None if the bytes are something else."""
    if len(data) < _HEAD.size + _CHECKSUM.size or data[:8] != magic:
        return None
    return int(_HEAD.unpack_from(data)[1])


def unpack(magic: bytes, format: int, data: bytes | memoryview) -> dict[str, Section]:
    """The sections, as views of `data`. Raises ValueError if it is damaged or of another format."""
    if (found := format_of(magic, data)) != format:
        raise ValueError(f"its format is {found or 'unknown'}, and this release reads {format}")
    body = memoryview(data)[: -_CHECKSUM.size]
    if _CHECKSUM.unpack_from(data, len(body)) != (zlib.crc32(body),):
        raise ValueError("its checksum does not match")
    start = _HEAD.size + _HEAD.unpack_from(data)[2]
    try:
        contents = _CONTENTS.validate_json(bytes(body[_HEAD.size : start]))
    except ValidationError:
        raise ValueError("its list of sections cannot be read") from None
    sections = {}
    for name, (version, length) in contents.items():
        sections[name] = Section(version, body[start : start + length])
        start += length
    if start != len(body):
        raise ValueError("its size does not match its list of sections")
    return sections

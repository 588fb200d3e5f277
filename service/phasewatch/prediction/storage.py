"""The saved form of a predictor: a header, its options as JSON, its memory, and a checksum.

Nothing in it is code, compressed or self-describing in size: the options decide how long the
memory must be. Any change to a record's fields, or to what they mean, needs a new `VERSION`.
"""

import struct
import zlib

import numpy as np
from pydantic import TypeAdapter

from phasewatch.prediction.layout import Layout
from phasewatch.prediction.options import ModelOptions
from phasewatch.signals.samples import Floats

VERSION = 1
LARGEST = 1 << 20
"""No saved predictor has more bytes than this."""

OPTIONS: TypeAdapter[ModelOptions] = TypeAdapter(ModelOptions)

_MAGIC = b"PWPREDIC"
_HEADER = struct.Struct("<8sII")  # magic, version, length of the options
_CHECKSUM = struct.Struct("<I")


def encode(options: ModelOptions, memory: Floats) -> bytes:
    """The bytes that `decode` reads."""
    text = options.model_dump_json().encode()
    head = _HEADER.pack(_MAGIC, VERSION, len(text)) + text
    checksum = zlib.crc32(memory.data, zlib.crc32(head))
    return b"".join((head, memory.data, _CHECKSUM.pack(checksum)))


def decode(data: bytes) -> tuple[ModelOptions, Floats]:
    """The options and the memory of a saved predictor. Raises ValueError for anything else."""
    if not _HEADER.size + _CHECKSUM.size <= len(data) <= LARGEST or data[:8] != _MAGIC:
        raise ValueError("this is not a saved predictor")
    _, version, length = _HEADER.unpack_from(data)
    if version != VERSION:
        raise ValueError(
            f"the predictor was saved in format {version}; this release reads {VERSION}"
        )
    body = memoryview(data)[: -_CHECKSUM.size]
    try:
        if _CHECKSUM.unpack_from(data, len(body)) != (zlib.crc32(body),):
            raise ValueError("its checksum does not match")
        start = _HEADER.size + length
        options = OPTIONS.validate_json(bytes(body[_HEADER.size : start]))
        layout = Layout(options)
        if len(body) - start != 8 * layout.size:
            raise ValueError("its size does not match its options")
        memory = np.frombuffer(body[start:])
        layout.check(memory)
    except ValueError as error:
        raise ValueError(f"the saved predictor is damaged: {error}") from None
    return options, memory

"""The saved form of a predictor: a header, its options as JSON, its memory, and a checksum.

Nothing in it is code, compressed or self-describing in size: the options decide how long the
memory must be. Any change to a record's fields, or to what they mean, needs a new `VERSION`.
"""

import struct
import zlib

import numpy as np
from pydantic import TypeAdapter

from phasewatch import sections
from phasewatch.prediction.layout import Layout
from phasewatch.prediction.options import ModelOptions
from phasewatch.sections import Section
from phasewatch.signals.clock import Clock
from phasewatch.signals.names import MAX_COLUMNS, Columns
from phasewatch.signals.samples import Floats

VERSION = 2
LARGEST = MAX_COLUMNS << 20
"""No saved predictor has more bytes than this."""

OPTIONS: TypeAdapter[ModelOptions] = TypeAdapter(ModelOptions)

_MAGIC = b"PWPREDIC"


def encode(
    options: ModelOptions,
    columns: Columns,
    clock: Clock,
    memory: Floats,
    others: dict[str, Section],
) -> bytes:
    """The bytes that `decode` reads."""
    parts = {
        "options": Section(1, options.model_dump_json().encode()),
        "columns": Section(1, columns.model_dump_json().encode()),
        "clock": Section(Clock.VERSION, clock.to_bytes()),
        "memory": Section(1, memory.data),
    }
    return sections.pack(_MAGIC, VERSION, parts | others)


def decode(data: bytes) -> tuple[ModelOptions, Columns, Clock, Floats, dict[str, Section]]:
    """The parts of a saved predictor. Raises ValueError for anything else."""
    version = sections.format_of(_MAGIC, data)
    if version is None or len(data) > LARGEST:
        raise ValueError("this is not a saved predictor")
    try:
        parts = _first_format(data) if version == 1 else sections.unpack(_MAGIC, VERSION, data)
        options = OPTIONS.validate_json(bytes(parts["options"].data))
        columns = Columns.model_validate_json(bytes(parts["columns"].data))
        layout = Layout(options)
        if len(parts["memory"].data) != 8 * layout.size * len(columns.watched):
            raise ValueError("its size does not match its options")
        memory = np.frombuffer(parts["memory"].data).reshape(-1, layout.size)
        for channel in memory:
            layout.check(channel)
        return options, columns, Clock.from_bytes(bytes(parts["clock"].data)), memory, parts
    except (ValueError, KeyError) as error:
        raise ValueError(f"the saved predictor is damaged: {error}") from None


def _first_format(data: bytes) -> dict[str, Section]:
    if zlib.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
        raise ValueError("its checksum does not match")
    start = 16 + struct.unpack_from("<I", data, 12)[0]
    return {
        "options": Section(1, data[16:start]),
        "columns": Section(1, b"{}"),
        "clock": Section(1, Clock().to_bytes()),
        "memory": Section(1, data[start:-4]),
    }

"""What 0.1.0 stored: one channel with no times, in chunks that are read in place until trimmed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sqlalchemy import Connection, Integer, func, select

from phasewatch.signals.names import ONLY_CHANNEL
from phasewatch.store.log import SAMPLE_BYTES, Log, Shape
from phasewatch.store.tables import WHICH, chunks, covering

_UNTIMED = np.float64(np.nan).tobytes()
_CHUNKS = covering(select(*chunks.c["stop", "samples", "predictions"]), chunks)
_CHUNKS = _CHUNKS.execution_options(yield_per=200)

OLDEST = (
    select(chunks.c.stop - func.length(chunks.c.samples, type_=Integer) // SAMPLE_BYTES)
    .where(chunks.c.key == WHICH)
    .order_by(chunks.c.stop)
    .limit(1)
    .scalar_subquery()
)


def read(connection: Connection, key: int, start: int, stop: int) -> Iterator[Log]:
    with connection.execute(_CHUNKS, {"which": key, "first": start, "until": stop}) as found:
        for end, samples, predictions in found:
            yield log(end - len(samples) // SAMPLE_BYTES, samples, predictions)


def log(start: int, samples: bytes, predictions: bytes) -> Log:
    times = _UNTIMED * (len(samples) // SAMPLE_BYTES)
    return Log.from_bytes(start, Shape(1, 0), times, samples, predictions)


def progress(stored: Any) -> Any:
    """The windows' progress as parsed JSON, which was that of the only channel."""
    one = isinstance(stored, dict) and "start" in stored
    return {"channels": {ONLY_CHANNEL: stored}} if one else stored

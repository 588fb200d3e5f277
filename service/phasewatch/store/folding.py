"""Moving rows from the journal, or from memory, into their sessions' segments."""

import math
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Row, select

from phasewatch.store import segments, statements
from phasewatch.store.keeping import Keeping
from phasewatch.store.log import SAMPLE_BYTES, Log
from phasewatch.store.saved import TRACE_ROWS
from phasewatch.store.tables import sessions, summaries

# The log is trimmed each time that it has grown by this many rows.
TRIM_ROWS = 5_000

_TRACES = select(summaries.c.key, summaries.c.trace).where(summaries.c.key.in_(statements.KEYS))


def fold(
    connection: Connection,
    rows: Mapping[int, Row[Any]],
    tails: Mapping[int, Log],
    now: float,
    keeping: Keeping,
) -> None:
    """`rows` are the sessions', locked. What their segments have already is passed over."""
    parts = {key: tail.between(rows[key].folded, tail.stop) for key, tail in tails.items()}
    if not (logs := {key: log for key, log in parts.items() if len(log)}):
        return
    # Retention drops whole segments, so none may be kept open for much of it.
    segments.append(connection, logs, now, (keeping.retention or math.inf) / 10)
    short = [key for key, log in logs.items() if len(log) < TRACE_ROWS]
    earlier = dict(connection.execute(_TRACES, {"keys": short}).all()) if short else {}
    traces = [{"which": key, "trace": trace(earlier.get(key), log)} for key, log in logs.items()]
    statements.update(connection, summaries, traces)
    ends = [
        {"which": key, "folded": log.stop, "last_time": log.times.item(-1)}
        for key, log in logs.items()
    ]
    statements.update(connection, sessions, ends)


def trace(earlier: bytes | None, log: Log) -> bytes:
    """The first channel's latest values."""
    return ((earlier or b"") + log.values[-TRACE_ROWS:, 0].tobytes())[-TRACE_ROWS * SAMPLE_BYTES :]

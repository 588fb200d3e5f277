"""Reading back a session's samples, readings, events and state."""

from sqlalchemy import Connection, func, select

from phasewatch.alarms.drift import Reading
from phasewatch.sessions.log import SAMPLE_BYTES, Log
from phasewatch.sessions.monitor import Progress
from phasewatch.sessions.records import Event
from phasewatch.sessions.refusal import reading_state_of
from phasewatch.sessions.session import Saved, Snapshot
from phasewatch.sessions.store.appending import CHUNK_SAMPLES
from phasewatch.sessions.store.catalogue import SessionRow, options_of
from phasewatch.sessions.store.tables import chunks, events, snapshots, windows

ROWS_AT_ONCE = 2_000


def oldest(connection: Connection, row: SessionRow) -> int:
    """The index of the oldest sample that is kept."""
    start = chunks.c.stop - func.length(chunks.c.samples) // SAMPLE_BYTES
    query = select(start).where(chunks.c.key == row.key).order_by(chunks.c.stop).limit(1)
    first = connection.execute(query).scalar()
    return int(row.taken if first is None else first)


def log(connection: Connection, row: SessionRow, start: int, limit: int) -> Log:
    """Up to `limit` samples from `start`, or from the oldest one kept if that is later."""
    start = min(max(start, oldest(connection, row)), row.taken)
    stop = min(start + limit, row.taken)
    if start == stop:
        return Log.from_bytes(start, b"", b"")
    ours = chunks.c.key == row.key
    near = chunks.c.stop.between(stop, stop + CHUNK_SAMPLES)
    last = select(func.min(chunks.c.stop)).where(ours, near).scalar_subquery()
    columns = chunks.c["stop", "samples", "predictions"]
    query = select(*columns).where(ours, chunks.c.stop > start, chunks.c.stop <= last)
    # A slow sensor has a row for each sample, too many to hold at once.
    query = query.order_by(chunks.c.stop).execution_options(yield_per=ROWS_AT_ONCE)
    values, rows, reached = bytearray(), bytearray(), None
    with connection.execute(query) as parts, reading_state_of(row.id):
        for end, samples, predictions in parts:
            if reached not in (None, end - len(samples) // SAMPLE_BYTES):
                break
            values += samples
            rows += predictions
            reached = end
        first = (reached or 0) - len(values) // SAMPLE_BYTES
        if reached is None or first > start or reached < stop:
            raise ValueError(f"its log has a hole between samples {start} and {stop}")
        return Log.from_bytes(first, bytes(values), bytes(rows)).between(start, stop)


def readings(
    connection: Connection, row: SessionRow, after: int, until: int, limit: int | None = None
) -> list[Reading]:
    """The monitor's readings with an index in (after, until]."""
    query = select(windows.c.reading).where(
        windows.c.key == row.key, windows.c.stop.between(after + 1, until)
    )
    found = connection.execute(query.order_by(windows.c.stop).limit(limit)).scalars()
    with reading_state_of(row.id):
        return [Reading.model_validate_json(text) for text in found]


def monitor_events(connection: Connection, row: SessionRow, after: int, until: int) -> list[Event]:
    """The monitor's events with an index in (after, until]."""
    query = select(events.c.event).where(
        events.c.key == row.key,
        events.c.source == "monitor",
        events.c.stop.between(after + 1, until),
    )
    with reading_state_of(row.id):
        return [Event.model_validate_json(text) for text in connection.execute(query).scalars()]


def all_events(
    connection: Connection, row: SessionRow, offset: int = 0, limit: int | None = None
) -> tuple[list[Event], int]:
    """A page of events from both sources, oldest first, and how many there are."""
    ours = events.c.key == row.key
    total = connection.execute(select(func.count()).where(ours)).scalar_one()
    query = select(events.c.event).where(ours).order_by(events.c.time, events.c.stop)
    found = connection.execute(query.offset(offset).limit(limit)).scalars()
    with reading_state_of(row.id):
        return [Event.model_validate_json(text) for text in found], total


def saved(connection: Connection, row: SessionRow, *, whole_log: bool = False) -> Saved:
    options = options_of(row)
    query = select(snapshots.c.taken, snapshots.c.predictor).where(snapshots.c.key == row.key)
    found = connection.execute(query).first()
    snapshot = Snapshot(*found) if found else None
    with reading_state_of(row.id):
        progress = Progress.model_validate_json(row.progress)
    start = snapshot.at if snapshot and not whole_log else 0
    if options.monitor:
        start = min(start, progress.start)
    return Saved(options, snapshot, progress, log(connection, row, start, row.taken))

"""A whole session as one file, to move it between servers. Neither way holds its log in memory.

The file is an uncompressed ZIP of `session.json` (the manifest below), `predictor` (as
`Predictor.save` writes it), `detectors`, and the log as little-endian float64 in `times`, `values`
and `predictions`. `late` and `ahead` hold the unwatched rows, as `Rows.pack` gives them.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from typing import IO, Any, Literal, NamedTuple
from zipfile import ZIP_STORED, BadZipFile, ZipFile

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator
from sqlalchemy import Connection, select

from phasewatch.alarms.drift import WindowVerdict
from phasewatch.monitor.monitor import Monitor, joined_snapshot, split_snapshot
from phasewatch.monitor.progress import ChannelProgress, Progress
from phasewatch.refusal import Refusal, cause, reading_state_of
from phasewatch.sessions import cache
from phasewatch.sessions.session import report_of
from phasewatch.signals.names import MAX_COLUMNS
from phasewatch.signals.samples import Floats
from phasewatch.signals.times import EARLIEST, LATEST
from phasewatch.store import alarms, catalogue, commits, listing, segments, tables
from phasewatch.store.history import StoredSession
from phasewatch.store.legacy import first_release
from phasewatch.store.log import SAMPLE_BYTES, Log, Rows, Shape, Span, Tail
from phasewatch.store.saved import RELEARNT_ROWS, Intake, Snapshot, past_of
from phasewatch.store.schemas import Event, ExportedAlarm, Index, SessionLimits, SessionOptions
from phasewatch.store.tables import update

LOG = ("times", "values", "predictions")
MAX_MANIFEST = 64 * 2**20
MAX_PARTS = 2_500_000  # of its JSON, which is parsed whole before any of it is checked


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Literal[1, 2, 3]
    options: SessionOptions
    created: float = Field(ge=0, lt=1e11)
    start: Index = Field(description="The index of the log's first row.")
    stop: Index | None = Field(None, description="That of the row after its last.")
    timed_from: Index | None = Field(None, description="The first row that brought its own time.")
    progress: Progress
    submitted: ChannelProgress
    windows: list[WindowVerdict] = Field(fail_fast=True)
    events: list[Event] = Field(fail_fast=True)
    alarms: list[ExportedAlarm] = Field([], fail_fast=True)
    intake: Intake = Field(default_factory=Intake)

    _either_format = field_validator("progress", mode="before")(first_release.progress)

    @property
    def judged(self) -> int:
        return max((series.index for series in self.progress.channels.values()), default=0)


class Checked(NamedTuple):
    packed: ZipFile
    manifest: Manifest
    snapshot: Snapshot
    report: str
    last_time: float | None


def largest(history: int) -> int:
    """The bytes of an export of the widest session with a full log."""
    return history * sum(Shape(MAX_COLUMNS, 0).widths) + MAX_MANIFEST


def pack(connection: Connection, id: str, file: IO[bytes]) -> None:
    """Write a session whose log can be read. Any other part that is damaged is left out."""
    stored = StoredSession(connection, catalogue.find(connection, id))
    row = stored.row
    with reading_state_of(id), ZipFile(file, "w") as packed:
        stored.options = _or(lambda: stored.options, None) or _plain_options(stored)
        monitor, _ = stored.saved().restore()
        manifest = Manifest(
            format=3,
            options=stored.options,
            created=row.created,
            start=stored.oldest,
            stop=stored.count,
            timed_from=row.timed_from,
            progress=monitor.windows.progress if monitor.windows else Progress(),
            submitted=_or(
                lambda: ChannelProgress.model_validate_json(row.submitted), ChannelProgress()
            ),
            windows=_or(lambda: listing.readings(connection, row.key, 0, row.judged), []),
            events=_or(lambda: listing.all_events(connection, row.key)[0], []),
            alarms=_or(lambda: alarms.exported(connection, row.key), []),
            intake=replace(
                stored.intake, widenings=(), late=stored.intake.late + len(stored.behind.times)
            ),
        )
        packed.writestr("session.json", manifest.model_dump_json())
        for name, data in zip(
            ("predictor", "detectors"), split_snapshot(monitor.snapshot()), strict=True
        ):
            packed.writestr(name, data)
        for name in LOG:
            with packed.open(name, "w", force_zip64=True) as member:
                for piece in stored.pieces(stored.oldest, stored.count):
                    member.write(getattr(piece, name).tobytes())
        with packed.open("late", "w", force_zip64=True) as member:
            for block in stored.blocks(Span()):
                member.write(stored.block(block, Span()).pack())
            member.write(stored.behind.pack())
        packed.writestr("ahead", stored.ahead.pack())


def _or(read: Callable[[], Any], otherwise: Any) -> Any:
    try:
        return read()
    except (ValueError, TypeError, Refusal):
        return otherwise


def _plain_options(stored: StoredSession) -> SessionOptions:
    """The defaults, with numbers for names, in place of options that cannot be read."""
    table = tables.segments
    query = select(table.c.channels, table.c.extremes).where(table.c.key == stored.row.key)
    channels, extremes = stored.connection.execute(query.order_by(table.c.stop.desc())).first() or (
        1,
        b"",
    )
    names = tuple(map(str, range(len(extremes) // (2 * SAMPLE_BYTES))))
    if len(names) <= 1:
        return SessionOptions(id=stored.row.id)
    return SessionOptions(id=stored.row.id, channels=names[:channels], inputs=names[channels:])


def unpack(file: IO[bytes], id: str | None) -> Checked:
    """Read and check an uploaded file, under a new id if one is given."""
    try:
        return _unpack(ZipFile(file), id)
    except (ValueError, KeyError, BadZipFile, EOFError, RuntimeError, OverflowError) as error:
        message = f"this is not an export that this version can read: {cause(error)}"
        raise Refusal("invalid", message) from error


def _unpack(packed: ZipFile, id: str | None) -> Checked:
    if any(member.compress_type != ZIP_STORED for member in packed.infolist()):
        raise ValueError("it is compressed")
    text = _member(packed, "session.json", MAX_MANIFEST)
    if sum(map(text.count, b",[{")) > MAX_PARTS:
        raise ValueError("its session.json has too many parts")
    manifest = Manifest.model_validate_json(text)
    manifest.options = options = manifest.options.model_copy(
        update={"id": id or manifest.options.id}
    )
    shape = Shape.of(options)
    stop = manifest.start + packed.getinfo("values").file_size // shape.widths[1]
    if manifest.stop not in (None, stop):
        raise ValueError("its log is not as long as it says")
    starts = [series.start for series in manifest.progress.channels.values() if options.monitor]
    recent = Tail(max(manifest.start, min([stop - RELEARNT_ROWS, *starts])), shape)
    last = -math.inf
    for piece in _pieces(packed, manifest):
        last = _check_rows(piece, last, manifest)
        recent.add(piece)
    for name in ("late", "ahead"):
        for rows in _unwatched(packed, manifest, name):
            if np.isinf(rows.values).any() or not _dates(rows.times).all() or rows.places.min() < 0:
                raise ValueError(f"its rows in {name} are not sound")
    intake = manifest.intake
    if intake.widenings or intake.restarted > stop or not 0 <= intake.late < 2**53:
        raise ValueError("its intake does not match its log")
    _check_findings(manifest, stop)
    most = 4 * cache.size_of(options) + 2**20
    state = _member(packed, "predictor", most)
    if manifest.format > 1:
        state = joined_snapshot(state, _member(packed, "detectors", most))
    past = past_of(recent.log(), manifest.timed_from)
    monitor = Monitor.restore(options, state, manifest.progress, past)
    last_time = last if math.isfinite(last) else None
    return Checked(
        packed, manifest, Snapshot(stop, monitor.snapshot()), report_of(monitor), last_time
    )


def _member(packed: ZipFile, name: str, most: int) -> bytes:
    if packed.getinfo(name).file_size > most:
        raise ValueError(f"its {name} is too long")
    return packed.read(name)


def _pieces(packed: ZipFile, manifest: Manifest) -> Iterator[Log]:
    shape, start = Shape.of(manifest.options), manifest.start
    rows = min(segments.MOST_ROWS, segments.MOST_BYTES // sum(shape.widths))
    with ExitStack() as files:
        names = LOG if manifest.format > 1 else LOG[1:]
        members = [files.enter_context(packed.open(name)) for name in names]
        widths = shape.widths[-len(names) :]
        while any(parts := [m.read(rows * w) for m, w in zip(members, widths, strict=True)]):
            first = manifest.format == 1
            yield (
                first_release.log(start, *parts) if first else Log.from_bytes(start, shape, *parts)
            )
            start += rows


def _unwatched(packed: ZipFile, manifest: Manifest, name: str) -> Iterator[Rows]:
    if manifest.format > 2:
        width = len(manifest.options.columns)
        with packed.open(name) as member:
            while data := member.read(segments.MOST_ROWS * (2 + width) * SAMPLE_BYTES):
                yield Rows.unpack(data, width)


def _dates(times: Floats) -> np.ndarray:
    return (times >= EARLIEST) & (times <= LATEST)


def _check_rows(log: Log, last: float, manifest: Manifest) -> float:
    """Returns the last time. Only the oldest rows, which 0.1.0 stored, may have none."""
    if np.isinf(log.values).any() or np.isinf(log.predictions[..., 0]).any():
        raise ValueError("its log holds numbers that are not finite")
    times = np.append(last, np.where(np.isnan(log.times), -np.inf, log.times))
    rows, timed_from = np.arange(log.start, log.stop), manifest.timed_from
    timed = rows >= (math.inf if timed_from is None else timed_from)
    in_order = np.where(timed, times[1:] > times[:-1], times[1:] >= times[:-1])
    in_order |= (rows <= manifest.intake.restarted) & _dates(log.times)
    if not (in_order & (_dates(log.times) | np.isnan(log.times))).all():
        raise ValueError("its times are out of order, or are not dates")
    return float(times[-1])


def _check_findings(manifest: Manifest, stop: int) -> None:
    channels = manifest.progress.channels
    starts = {series.start for series in channels.values()}
    early = any(each.latest and each.start <= each.latest.start for each in channels.values())
    if (
        manifest.judged > stop
        or early
        or len(starts) > 1
        or set(channels) - set(manifest.options.watched)
    ):
        raise ValueError("its monitor does not match its log")
    if (
        manifest.windows
        and channels
        and not manifest.judged
        and min(starts) < manifest.windows[-1].index
    ):
        raise ValueError("its monitor does not match its windows")
    if manifest.submitted.start != manifest.submitted.index:
        raise ValueError("its submitted windows do not follow each other")
    for last, series in (
        (stop, manifest.windows),
        (stop, [e for e in manifest.events if e.source == "monitor"]),
        (manifest.submitted.index, [e for e in manifest.events if e.source == "submitted"]),
    ):
        indices = [1, *(item.index for item in series), max(last, 1)]
        repeated = len({(item.index, item.channel) for item in series}) < len(series)
        if repeated or any(a > b for a, b in pairwise(indices)):
            raise ValueError("its windows or events are repeated or out of range")
    alarmed = [each.alarm for each in manifest.alarms]
    in_range = all(0 <= row < 2**53 for each in alarmed for row in (each.index, each.end or 0))
    if len({each.name for each in manifest.alarms}) < len(alarmed) or not in_range:
        raise ValueError("its alarms are repeated or out of range")


def store(connection: Connection, checked: Checked, limits: SessionLimits) -> None:
    packed, manifest, snapshot, report, last_time = checked
    key = catalogue.create(connection, manifest.options, limits.max_sessions).key
    head: dict[str, Any] = {
        "which": key,
        "created": manifest.created,
        "folded": snapshot.at,
        "judged": max([manifest.judged, *(reading.index for reading in manifest.windows)]),
        "last_time": last_time,
        "timed_from": manifest.timed_from,
    }
    intake, columns = manifest.intake, manifest.options.columns
    ahead = b"".join(rows.pack() for rows in _unwatched(packed, manifest, "ahead"))
    update(connection, tables.sessions, [head | {"wake": 0.0 if ahead else None}])
    count = max(0, intake.late - sum(len(r.times) for r in _unwatched(packed, manifest, "late")))
    for rows in _unwatched(packed, manifest, "late"):
        segments.add_late(
            connection, key, rows, count := count + len(rows.times), columns, time.time(), 0
        )
    intake.late = count
    progress, submitted = manifest.progress.model_dump_json(), manifest.submitted.model_dump_json()
    summary = {"which": key, "report": report, "progress": progress, "submitted": submitted}
    update(
        connection,
        tables.summaries,
        [summary | {"trace": None, "intake": intake.to_json(), "ahead": ahead}],
    )
    commits.put_snapshot(connection, key, snapshot)
    for piece in _pieces(packed, manifest):
        segments.append(connection, {key: piece}, time.time(), 0, {})
    commits.add_windows(connection, key, manifest.windows)
    commits.add_events(connection, key, manifest.events)
    alarms.restore(connection, key, manifest.alarms)

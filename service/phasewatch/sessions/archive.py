"""A whole session as one file, to move it between servers.

The file is an uncompressed ZIP of `session.json` (the manifest below), `predictor` (as
`Predictor.save` writes it), and `values` and `predictions` (the log, as little-endian float64).
"""

import io
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal
from zipfile import ZIP_STORED, BadZipFile, ZipFile

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from phasewatch.alarms.drift import Reading
from phasewatch.sessions.log import Log
from phasewatch.sessions.monitor import Progress
from phasewatch.sessions.options import Index, SessionOptions
from phasewatch.sessions.records import Event
from phasewatch.sessions.refusal import Refusal, cause, reading_state_of
from phasewatch.sessions.session import Saved, Session, Snapshot
from phasewatch.sessions.store import appending, catalogue, reading, tables
from phasewatch.sessions.store.catalogue import SessionRow

MEMBERS = ("session.json", "predictor", "values", "predictions")


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1]
    options: SessionOptions
    created: float = Field(ge=0, lt=1e11)
    start: Index = Field(description="The index of the log's first sample.")
    progress: Progress
    submitted: Progress
    windows: list[Reading]
    events: list[Event]


@dataclass(frozen=True)
class Archive:
    manifest: Manifest
    saved: Saved


def collect(connection: Connection, row: SessionRow) -> Archive:
    saved = reading.saved(connection, row, whole_log=True)
    with reading_state_of(row.id):
        manifest = Manifest(
            format=1,
            options=saved.options,
            created=row.created,
            start=saved.log.start,
            progress=saved.progress,
            submitted=Progress.model_validate_json(row.submitted),
            windows=reading.readings(connection, row, 0, row.taken),
            events=reading.all_events(connection, row)[0],
        )
    return Archive(manifest, saved)


def pack(archive: Archive) -> bytes:
    with reading_state_of(archive.saved.options.id):
        session = Session(archive.saved)
    log = archive.saved.log
    contents = (
        archive.manifest.model_dump_json().encode(),
        session.predictor.to_bytes(),
        log.values.tobytes(),
        log.rows.tobytes(),
    )
    file = io.BytesIO()
    with ZipFile(file, "w") as packed:
        for name, content in zip(MEMBERS, contents, strict=True):
            packed.writestr(name, content)
    return file.getvalue()


def unpack(data: bytes, id: str | None) -> tuple[Archive, Session]:
    """Read and check an uploaded file, under a new id if one is given."""
    try:
        with ZipFile(io.BytesIO(data)) as packed:
            if any(member.compress_type != ZIP_STORED for member in packed.infolist()):
                raise ValueError("it is compressed")
            text, predictor, values, rows = map(packed.read, MEMBERS)
        manifest = Manifest.model_validate_json(text)
        log = Log.from_bytes(manifest.start, values, rows)
        _check(manifest, log)
        options = manifest.options.model_copy(update={"id": id or manifest.options.id})
        saved = Saved(options, Snapshot(log.stop, predictor), manifest.progress, log)
        session = Session(saved)
    except (ValueError, KeyError, BadZipFile, EOFError, RuntimeError, OverflowError) as error:
        message = f"this is not an export that this version can read: {cause(error)}"
        raise Refusal("invalid", message) from error
    return Archive(manifest, saved), session


def store(connection: Connection, archive: Archive, report: str, limit: int) -> SessionRow:
    manifest, saved = archive.manifest, archive.saved
    key = catalogue.create(connection, saved.options, limit).key
    update = tables.sessions.update().where(tables.sessions.c.key == key)
    connection.execute(
        update.values(
            created=manifest.created,
            taken=saved.log.stop,
            monitored=saved.progress.index,
            report=report,
            progress=saved.progress.model_dump_json(),
            submitted=manifest.submitted.model_dump_json(),
        )
    )
    assert saved.snapshot
    appending.put_snapshot(connection, key, saved.snapshot)
    appending.insert(connection, tables.chunks, appending.chunk_rows(key, saved.log))
    appending.insert(connection, tables.windows, appending.window_rows(key, manifest.windows))
    appending.insert(connection, tables.events, appending.event_rows(key, manifest.events))
    return catalogue.find(connection, saved.options.id)


def _check(manifest: Manifest, log: Log) -> None:
    if np.isinf(log.values).any() or not np.isfinite(log.rows[:, 0]).all():
        raise ValueError("its log holds numbers that are not finite")
    progress, monitor = manifest.progress, manifest.options.monitor
    next_start = 0
    if monitor and progress.latest:
        next_start = progress.index - monitor.window + monitor.step
    if progress.index > log.stop or progress.start != next_start:
        raise ValueError("its monitor does not match its log")
    if manifest.submitted.start != manifest.submitted.index:
        raise ValueError("its submitted windows do not follow each other")
    for last, series in (
        (progress.index, manifest.windows),
        (progress.index, [e for e in manifest.events if e.source == "monitor"]),
        (manifest.submitted.index, [e for e in manifest.events if e.source == "submitted"]),
    ):
        indices = sorted(item.index for item in series)
        if any(a >= b for a, b in pairwise([0, *indices, last + 1])):
            raise ValueError("its windows or events are repeated or out of range")

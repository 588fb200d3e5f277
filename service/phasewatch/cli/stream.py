"""`phasewatch stream`."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from phasewatch.cli.sources import STDIN, Source, blaming
from phasewatch.cli.terminal import USAGE, Bar, Failure, show, tell
from phasewatch.files.options import Request
from phasewatch.files.reader import ARCHIVE_SUFFIXES
from phasewatch.signals.samples import Floats
from phasewatch.signals.times import date_text
from phasewatch_client import Client, PhasewatchError

BLOCK_SAMPLES = 50_000
TICK = 0.02  # seconds between two frames in real time, at least
HINTS = {
    "unauthorized": " Set PHASEWATCH_TOKEN.",
    "out_of_order": " The session has later rows already. Choose another --session, or add --now.",
}


@dataclass(frozen=True)
class Target:
    url: str
    session: str | None
    model: str | None


def stream_file(
    path: str, reading: Request, target: Target, speed: float | None, now: bool
) -> None:
    """Send the rows, tell of each alarm, and return once all are stored."""
    if path == STDIN and not target.session:
        raise Failure("give --session, since standard input has no name", USAGE)
    session = target.session or _stem(Path(path))
    source = Source(path, reading)
    first = source.first
    if speed and first.clock(0, 1) is None:
        raise Failure(f"{source.name} has no clock to keep pace with. Add --rate.")
    tell(*source.introduction())

    bar = Bar("Sending", first.total)
    told = set()

    def announce(alarm: dict[str, Any]) -> None:
        if alarm["id"] not in told:
            told.add(alarm["id"])
            kind = alarm["kind"].replace("_", " ").capitalize()
            when = f"sample {alarm['onset']:,}"
            if alarm["onset_time"]:
                seconds = datetime.fromisoformat(alarm["onset_time"]).timestamp()
                when = date_text(seconds, first.zone if first.dated and not now else "UTC")
            with bar.aside():
                show(f"{kind} near {when}: {alarm['summary']}")

    try:
        with (
            blaming(source.name),
            Client(target.url, token=os.environ.get("PHASEWATCH_TOKEN")) as client,
        ):
            columns = _columns(client, session, source, target.model)
            with (
                client.stream(session, model=target.model, on_alarm=announce, **columns) as stream,
                bar,
            ):
                for values, times in _frames(source, speed, now):
                    stream.send(values if columns.get("channels") else values[:, 0], times)
                    bar.advance(len(values))
                stream.flush()
    except PhasewatchError as error:
        raise Failure(f"{str(error).rstrip('.')}.{HINTS.get(error.code, '')}") from None
    tell(f"Stored {first.total:,} rows in the session '{session}'. Alarms: {len(told):,}.")


def _stem(path: Path) -> str:
    """`run-1.5V` for `run-1.5V.csv.gz`."""
    return Path(path.stem).stem if path.suffix.lower() in ARCHIVE_SUFFIXES else path.stem


def _columns(client: Client, session: str, source: Source, model: str | None) -> dict[str, Any]:
    """The file's names and rate. One channel also fits a session whose channel has no name."""
    named = {"channels": source.channels, "inputs": source.inputs}
    try:
        existing = client.session(session)
    except PhasewatchError as error:
        if error.status != 404:
            raise
        options = named | {"rate": source.first.rate}
        if source.first.zone not in (None, "UTC"):  # so that its cycles follow local time
            monitor, kind = {"zone": source.first.zone}, {"kind": model or "auto"}
            client.create_session(session, **options, model=kind, monitor=monitor)
        return options
    return named if existing["channels"] or len(source.first.channels) > 1 else {}


def _frames(
    source: Source, speed: float | None, now: bool
) -> Iterator[tuple[Floats, Floats | None]]:
    """Rows and their Unix times, each when it is due."""
    first, began = source.first, time.monotonic()
    shift = _shift(source, speed, now)
    size = max(1, BLOCK_SAMPLES // len(first.channels))
    for block in source.blocks():
        clock, sent = block.clock(), 0
        while sent < len(block):
            due = min(len(block), sent + size)
            if speed and clock is not None:
                wait = (clock[sent] - first.start) / speed - (time.monotonic() - began)
                time.sleep(max(wait, TICK) if wait > 0 else 0)
                reached = first.start + (time.monotonic() - began) * speed
                due = min(due, max(sent + 1, int(np.searchsorted(clock, reached, "right"))))
            times = None if clock is None or shift is None else clock[sent:due] + shift
            yield block.values[sent:due], times
            sent = due


def _shift(source: Source, speed: float | None, now: bool) -> float | None:
    """What turns the file's times into Unix seconds; None leaves the times to the session."""
    first = source.first
    if first.dated and not now:
        return 0.0
    if first.clock(0, 1) is None or (first.times is None and not now):
        return None
    # The last row is sent on time, and none is dated in the future.
    if first.times is None:
        length = (first.total - 1) / (first.rate or 1)
    else:
        length = (
            max(float(b.times[-1]) for b in source.blocks() if b.times is not None) - first.start
        )
    return time.time() - first.start - length * (1 - 1 / speed if speed else 1)

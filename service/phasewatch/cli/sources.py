"""The files that a command is given, and what it says about them."""

import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from phasewatch.cli.terminal import Failure, show_json, tell
from phasewatch.files.errors import SeveralClocks, UnreadableFile
from phasewatch.files.formats.registry import PART_SUFFIXES, recordings_among
from phasewatch.files.options import Reading, Request
from phasewatch.files.reader import ARCHIVE_SUFFIXES, Recording, read_blocks, read_table
from phasewatch.refusal import cause
from phasewatch.signals.durations import spoken
from phasewatch.signals.steps import find_calendar
from phasewatch.signals.table import TimeAxis

STDIN = "-"
OPTION = re.compile(rf"the ({'|'.join(Reading.model_fields)}) option")
NAMED = 4  # channels in a file's first line

if sys.platform != "win32":  # importing Polars makes Ctrl-C wait for the end of any system call
    signal.siginterrupt(signal.SIGINT, True)


class Source:
    """Some channels of a file that were sampled together. Its `first` block is read at once."""

    def __init__(self, path: str, request: Request) -> None:
        self.path, self.name, self._request = path, name_of(path), request
        self._rest: Iterator[Recording] | None = self._read()
        self.first = next(self._rest)
        self.inputs = self.first.inputs
        self.channels = tuple(name for name in self.first.channels if name not in self.inputs)

    def blocks(self) -> Iterator[Recording]:
        """All the rows. A long file is read again for each further pass."""
        rest, self._rest = self._rest, None
        if rest is None and len(self.first) < self.first.total:
            yield from self._read()
        else:
            yield self.first
            yield from rest or ()

    def whole(self) -> Recording:
        if len(self.first) == self.first.total:
            return self.first
        with _explained(self.path):
            return read_table(self._content(), **self._request.model_dump())

    def introduction(self) -> list[str]:
        """Lines that say what was read, and what was assumed."""
        first = self.first
        more = f" and {len(self.channels) - NAMED} more" if len(self.channels) > NAMED else ""
        inputs = f" from {', '.join(self.inputs[:NAMED])}" if self.inputs else ""
        size = f"{first.total:,} samples{' each' * (len(first.channels) > 1)}"
        dates = first.clock(0, 1000) if first.dated else None
        if dates is not None and (calendar := find_calendar(dates, first.zone)):
            size += f", {calendar.name}"
        elif first.rate:
            size += _rate_text(first.rate)
        elif first.times is None:
            size += " with no clock"
        if first.times is not None and len(first) == first.total:
            size += (
                f" ({_length_text(np.ptp(first.times) + (1 / first.rate if first.rate else 0))})"
            )
        elif first.rate:
            size += f" ({_length_text(first.total / first.rate)})"
        if first.dated or first.of_day:
            size += f", from {TimeAxis(first).label(0)}"
        notes = [f"  Note: {_with_flags(note)}" for note in first.notes]
        return [f"{self.name}: {', '.join(self.channels[:NAMED])}{more}{inputs}, {size}", *notes]

    def facts(self) -> dict[str, Any]:
        """The same for `--json`. Units, inputs and a start are there if the file has them."""
        first = self.first
        units = {
            n: unit for n, unit in zip(first.channels, first.units or (), strict=False) if unit
        }
        known = {"units": units, "inputs": self.inputs, "start": first.start, "dated": first.dated}
        known["zone"] = first.zone
        return {
            "file": self.name,
            "column": self.channels[0],
            "rate": first.rate,
            "file_notes": list(map(_with_flags, first.notes)),
            **{name: fact for name, fact in known.items() if fact},
        }

    def _content(self) -> bytes | str:
        return _piped(self.path) if _is_pipe(self.path) else self.path

    def _read(self) -> Iterator[Recording]:
        with _explained(self.path):
            yield from read_blocks(self._content(), **self._request.model_dump(exclude={"blocks"}))


class Failures:
    """Of several files, one that fails does not stop the others."""

    def __init__(self, files: int, as_json: bool) -> None:
        self._files, self._as_json, self._failed = files, as_json, set[str]()

    def add(self, path: str, failure: Failure) -> None:
        self._failed.add(path)
        tell(f"Error: {failure}")
        if self._as_json:
            show_json({"file": name_of(path), "error": str(failure)})

    def raise_any(self) -> None:
        if failed := len(self._failed):
            raise Failure(f"{failed:,} of {self._files:,} files failed." * (self._files > 1))


def by_clock(path: str, request: Request) -> list[Source]:
    """A source for each group of the chosen channels that were sampled together."""
    try:
        return [Source(path, request.model_copy(update={"apart": not request.input}))]
    except Failure as failure:
        if request.input or not isinstance(clocks := failure.__context__, SeveralClocks):
            raise
        return [Source(path, request.model_copy(update={"column": own})) for own in clocks.groups]


def expand(source: str) -> list[str]:
    """The source itself or, for a folder, the recordings in and below it."""
    folder = Path(source)
    if source == STDIN or not os.path.isdir(source):  # noqa: PTH112 - Path's may raise
        return [source]
    files = sorted(
        path
        for path in folder.rglob("*")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )
    recordings = recordings_among(list(map(str, files)), ARCHIVE_SUFFIXES)
    taken = set(recordings)
    if others := [
        f for f in files if str(f) not in taken and f.suffix.lower() not in PART_SUFFIXES
    ]:
        tell(
            f"{name_of(source)}: passed over {len(others):,} of {len(files):,} files for their "
            f"suffix, such as {others[0]}. A file that is named on the command line is always read."
        )
    return recordings or [source]


def name_of(source: str) -> str:
    # A name that is not valid in the system's encoding could not be written as JSON.
    return "standard input" if source == STDIN else source.encode(errors="replace").decode()


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """The library's ValueErrors are mistakes that the user can mend."""
    try:
        yield
    except ValueError as error:
        raise Failure(f"{name}: {_with_flags(cause(error)).rstrip('.')}.") from None


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except IsADirectoryError:
        advice = "Give a file or, to `scan` and `analyze`, a folder that holds recordings"
        raise Failure(f"{name_of(path)} is a folder. {advice}.") from None
    except OSError as error:
        raise Failure(f"{name_of(path)}: {error.strerror}.") from None
    except UnreadableFile as error:
        raise Failure(f"{name_of(path)}: {_with_flags(str(error))}") from None


def _is_pipe(path: str) -> bool:
    return path == STDIN or Path(path).is_fifo()


def _piped(path: str) -> bytes:
    return _drained(sys.stdin if path == STDIN else Path(path))


@cache
def _drained(pipe: Any) -> bytes:
    """A pipe can be read only once."""
    return bytes(pipe.read_bytes() if isinstance(pipe, Path) else pipe.buffer.read())


def _with_flags(message: str) -> str:
    """The reader's messages serve the dashboard too, so they name options and not flags."""
    return OPTION.sub(r"--\1", message)


def _rate_text(rate: float) -> str:
    return f" at {rate:,.9g} Hz" if rate >= 1 else f", {spoken(1 / rate)} apart"


def _length_text(seconds: float) -> str:
    return spoken(seconds) if seconds >= 1e4 else f"{seconds:,.6g} s"

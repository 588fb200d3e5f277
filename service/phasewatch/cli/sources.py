"""The files that a command is given, and what it says about them."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from phasewatch.cli.terminal import Failure, duration, tell
from phasewatch.files.errors import UnreadableFile
from phasewatch.files.formats.registry import SUFFIXES
from phasewatch.files.options import FileOptions
from phasewatch.files.reader import Signal, read_signal

STDIN = "-"
OPTION = re.compile(rf"the ({'|'.join(FileOptions.model_fields)}) option")


def load(source: str, options: FileOptions) -> Signal:
    """Read a file, or standard input for `-`."""
    try:
        data = sys.stdin.buffer.read() if source == STDIN else Path(source).read_bytes()
        return read_signal(data, source, **options.model_dump())
    except IsADirectoryError:
        advice = "Give a file or, to `scan`, a folder that holds recordings"
        raise Failure(f"{name_of(source)} is a folder. {advice}.") from None
    except OSError as error:
        raise Failure(f"{name_of(source)}: {error.strerror}.") from None
    except UnreadableFile as error:
        raise Failure(f"{name_of(source)}: {_with_flags(str(error))}") from None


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
    if others := [path for path in files if path.suffix.lower() not in SUFFIXES]:
        tell(
            f"{name_of(source)}: passed over {len(others):,} of {len(files):,} files for their "
            f"suffix, such as {others[0]}. A file that is named on the command line is always read."
        )
    return [str(path) for path in files if path.suffix.lower() in SUFFIXES] or [source]


def name_of(source: str) -> str:
    # A name that is not valid in the system's encoding could not be written as JSON.
    return "standard input" if source == STDIN else source.encode(errors="replace").decode()


def introduction(source: str, signal: Signal) -> list[str]:
    """Lines that say what was read, and what was assumed."""
    size = f"{signal.values.size:,} samples"
    if signal.rate:
        size += f" at {signal.rate:,g} Hz ({duration(signal.values.size, signal.rate)})"
    notes = [f"  Note: {_with_flags(note)}" for note in signal.notes]
    return [f"{name_of(source)}: {signal.column}, {size}", *notes]


def facts(source: str, signal: Signal) -> dict[str, Any]:
    """The same for `--json`."""
    notes = list(map(_with_flags, signal.notes))
    return {
        "file": name_of(source),
        "column": signal.column,
        "rate": signal.rate,
        "file_notes": notes,
    }


def _with_flags(message: str) -> str:
    """The reader's messages serve the dashboard too, so they name options and not flags."""
    return OPTION.sub(r"--\1", message)

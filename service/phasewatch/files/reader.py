"""The one reader behind the library, the command line and the upload."""

import io
import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from phasewatch.files.archives import extract, is_packed, unpack
from phasewatch.files.block import Block, finished
from phasewatch.files.errors import UnreadableFile
from phasewatch.files.formats.registry import explained, format_of, header_of
from phasewatch.files.isolation import read_isolated
from phasewatch.files.options import MAX_SAMPLES, Request
from phasewatch.files.recording import Recording, Signal
from phasewatch.files.source import File, bare

__all__ = ["MAX_SAMPLES", "Recording", "Signal", "read_blocks", "read_signal", "read_table"]

Source = bytes | str | os.PathLike[str] | Mapping[str, bytes]
MAX_WRAPPINGS = 2  # as in an archive of compressed files


def read_table(source: Source, name: str = "", **options: Any) -> Recording:
    """Read a file's channels, with their names, units and times.

    `source` is a path, a file's contents, or the contents of a recording's files by name. `name`
    is a hint at the format of contents; nothing is opened by it. `options` are the fields of
    `FileOptions`, and `limit`, the most samples to decode. Raises UnreadableFile, with the cause,
    for a file that is damaged, too large or open to more than one reading.
    """
    first, *rest = blocks = list(_recordings(source, name, Request(**options)))
    if not rest:
        return first
    times = [block.times for block in blocks if block.times is not None]
    return replace(
        first,
        values=np.concatenate([block.values for block in blocks]),
        times=np.concatenate(times) if times else None,
        notes=tuple(dict.fromkeys(note for block in blocks for note in block.notes)),
    )


def read_blocks(source: Source, name: str = "", **options: Any) -> Generator[Recording]:
    """`read_table` as blocks of rows. An EDF or BDF file of any length takes little memory."""
    return _recordings(source, name, Request(**options, blocks=True))


def read_signal(data: Source, name: str = "", **options: Any) -> Signal:
    """`read_table` for one channel: the one that `column` names, or else the file's only signal."""
    table = read_table(data, name, **options, take="one")
    values = table.values.reshape(-1)
    return Signal(values, table.rate, table.channels[0], list(table.columns), list(table.notes))


def _recordings(source: Source, name: str, request: Request) -> Generator[Recording]:
    with ExitStack() as stack:
        file = _unwrapped(source, name, request, stack)
        kind = format_of(file)
        blocks: Iterator[Block]
        with explained(kind.name, file, request):
            if kind.isolated and isinstance(file.content, bytes):
                path = _folder(stack) / f"recording{kind.suffixes[0]}"
                path.write_bytes(file.content)
                file = File(file.name, path)
            blocks = (
                read_isolated(kind, file, request)
                if kind.isolated
                else kind.reader()(file, request)
            )
        rows = 0
        while True:
            # Not round the `yield`: what the caller does with a block is no fault of the file's.
            with explained(kind.name, file, request), np.errstate(all="ignore"):
                if not (block := next(blocks, None)):
                    return
                recording = finished(block, request, rows)
            del block
            rows += len(recording)
            yield recording


def _unwrapped(source: Source, name: str, request: Request, stack: ExitStack) -> File:
    """The file to read: out of its archive, and the header if it is another part of a recording."""
    if isinstance(source, Mapping):
        file = File(name, b"")
        with explained("a recording", file, request):
            members = {name: partial(io.BytesIO, data) for name, data in source.items()}
            file = extract(members, _folder(stack), request)
    elif isinstance(source, str | os.PathLike):
        path = Path(os.path.abspath(source))  # noqa: PTH100 - a link's name may tell its format
        file = File(path.name, path if path.is_file() else path.read_bytes())  # or a pipe
    else:
        file = File(bare(name), bytes(source))
    for wrappings in range(MAX_WRAPPINGS + 1):
        if not file.head:
            raise UnreadableFile("The file is empty.")
        with explained("an archive", file, request):
            if not is_packed(file := header_of(file)):
                return file
            if wrappings < MAX_WRAPPINGS:
                file = unpack(file, _folder(stack), request)
    raise UnreadableFile("The file is an archive within archives. Unpack it first.")


def _folder(stack: ExitStack) -> Path:
    return Path(stack.enter_context(TemporaryDirectory(prefix="phasewatch-")))

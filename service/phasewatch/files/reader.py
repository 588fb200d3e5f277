"""The one reader behind the library, the command line and the upload.

It unpacks compressed files and ZIP archives into a folder, within a limit.
"""

import bz2
import gzip
import io
import lzma
import os
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from phasewatch.files.errors import TooLarge, UnreadableFile, pick, printable
from phasewatch.files.formats.registry import (
    PART_SUFFIXES,
    explained,
    format_of,
    header_of,
    recordings_among,
)
from phasewatch.files.isolation import read_isolated
from phasewatch.files.options import MAX_SAMPLES, Request
from phasewatch.files.recording import Block, Recording, Signal, finished
from phasewatch.files.source import File, bare, open_zip
from phasewatch.refusal import plainly

__all__ = ["MAX_SAMPLES", "Recording", "Signal", "read_blocks", "read_signal", "read_table"]

Source = bytes | str | os.PathLike[str] | Mapping[str, bytes]
MAX_WRAPPINGS = 2  # as in an archive of compressed files
COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
ZIP = b"PK\x03\x04"
ARCHIVE_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
MAX_MEMBERS = 10_000
BYTES_A_SAMPLE = 32  # a number in full, or a short one with its time
SMALL = 2**20  # bytes that any file may unpack to
CHUNK = 2**20

Members = Mapping[str, Callable[[], IO[bytes]]]


@plainly()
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


@plainly()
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


def is_packed(file: File) -> bool:
    if file.head.startswith(ZIP):  # as are a workbook and an NPZ file
        return format_of(file).name == "text"
    return file.head.startswith(tuple(COMPRESSIONS))


def unpack(file: File, folder: Path, request: Request) -> File:
    """The file inside, in `folder`."""
    with file.open() as stream:
        for signature, opener in COMPRESSIONS.items():
            if file.head.startswith(signature):
                name = Path(file.name).stem if file.suffix in ARCHIVE_SUFFIXES else "data"
                return _write({name: partial(opener, stream)}, name, folder, request)
        with open_zip(stream) as archive:
            names = [member.filename for member in archive.infolist() if not member.is_dir()]
            if {"[Content_Types].xml", "mimetype"} & set(names):
                raise UnreadableFile(
                    "The file is a document, not a recording. Paste its table into a spreadsheet."
                )
            members: Members = {name: partial(archive.open, name) for name in names}
            return extract(members, folder, request)


def extract(members: Members, folder: Path, request: Request) -> File:
    """The recording among these files, in `folder`, with any others that it may need."""
    if len(members) > MAX_MEMBERS:
        raise UnreadableFile(f"The archive holds more than {MAX_MEMBERS:,} files.")
    names = [name for name in members if not bare(name).startswith(".") and "__MACOSX" not in name]
    if not names:
        raise UnreadableFile("The archive holds no file.")
    choices = names if request.member else recordings_among(names, ARCHIVE_SUFFIXES) or names
    short = [name for name in choices if bare(name) == request.member]
    main = short[0] if len(short) == 1 else pick(choices, request.member, "member")
    place = PurePosixPath(main)
    beside = [name for name in names if PurePosixPath(name).parent == place.parent]
    needed = beside if place.suffix.lower() in PART_SUFFIXES else [main]
    return _write({name: members[name] for name in needed}, main, folder, request)


def check_unpacked(size: int, request: Request) -> None:
    if size > (most := SMALL + BYTES_A_SAMPLE * request.limit):
        raise TooLarge(
            f"The file unpacks to over {most / 1e6:,.0f} MB, which stands for more than "
            f"{request.limit:,} samples, the limit."
        )


def _write(members: Members, main: str, folder: Path, request: Request) -> File:
    """Only a member's bare name is used, and only its bytes: no folder, link or mode."""
    size = 0
    for name, opener in members.items():
        if bare(name) in ("", "..") or (folder / bare(name)).exists():
            raise UnreadableFile(f"The archive's file '{printable(name)}' has no name of its own.")
        with opener() as source, (folder / bare(name)).open("wb") as target:
            while chunk := source.read(CHUNK):
                check_unpacked(size := size + len(chunk), request)
                target.write(chunk)
    return File(bare(main), folder / bare(main))

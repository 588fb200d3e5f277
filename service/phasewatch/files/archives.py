"""Compressed files and ZIP archives, unpacked into a folder within a limit."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from phasewatch.files.errors import UnreadableFile, pick, printable
from phasewatch.files.formats.registry import PART_SUFFIXES, format_of, recordings_among
from phasewatch.files.options import Request
from phasewatch.files.source import File, bare, open_zip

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
        raise UnreadableFile(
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

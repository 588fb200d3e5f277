"""A file to read: on the disk, or only in memory."""

import io
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from phasewatch.files.errors import UnreadableFile, printable

HEAD = 2048  # bytes that tell a format
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # unless a byte-order mark says otherwise


def decoded(data: bytes) -> str:
    """The text, with each line ending in a line feed."""
    from bs4.dammit import UnicodeDammit  # which binary formats need not wait for

    text = UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup or ""
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def bare(name: str) -> str:
    """A name that came from outside, without its folders, whichever system wrote it."""
    return PureWindowsPath(name).name


@dataclass(frozen=True)
class File:
    name: str
    content: bytes | Path

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.path.stat().st_size

    @property
    def path(self) -> Path:
        assert isinstance(self.content, Path), "only isolated formats are sure of a path"
        return self.content

    @cached_property
    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(HEAD)

    def open(self) -> BinaryIO:
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else self.path.open("rb")

    def read(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else self.path.read_bytes()

    def sibling(self, suffix: str) -> "File | None":
        """The file of the same name with this suffix, if it lies beside this one."""
        path = self.content.with_suffix(suffix) if isinstance(self.content, Path) else None
        return File(path.name, path) if path and path.is_file() else None

    def part(self, name: str, suffix: str = "") -> Path:
        """Another file of the recording, which lies beside this one wherever the header puts it.

        Renaming a recording leaves the old `name` in its header; then `suffix` finds the part.
        """
        if (path := self.path.parent / bare(name)).is_file():
            return path
        if suffix and (renamed := self.sibling(suffix)):
            return renamed.path
        raise lacking(name)


def open_zip(stream: BinaryIO) -> zipfile.ZipFile:
    """Python unpacks a member of another method whole, however little of it is asked for."""
    archive = zipfile.ZipFile(stream)
    methods = {member.compress_type for member in archive.infolist()}
    if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise UnreadableFile("The ZIP archive is not compressed with Deflate. Unpack it first.")
    return archive


def lacking(name: str) -> UnreadableFile:
    return UnreadableFile(
        f"The recording also needs '{printable(bare(name))}'. Keep its files in one folder, and "
        "upload them together or as a ZIP archive."
    )

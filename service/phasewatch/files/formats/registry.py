"""The formats, and how a file shows which it has. A new one is a module and a line here."""

import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from pkgutil import resolve_name

from polars.exceptions import PanicException

from phasewatch.files.errors import UnreadableFile, check_size, printable
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.source import File, lacking

Reader = Callable[[File, Request], Iterator[Block]]


@dataclass(frozen=True)
class Format:
    name: str
    function: str
    """The one that reads it, whose module is imported only when needed."""
    suffixes: tuple[str, ...]
    signature: bytes = b""
    """A pattern for the first bytes."""
    by_suffix: bool = False
    """Whether a file that has the signature must have one of the suffixes too."""
    member: str = ""
    """A pattern for a file inside, if the format is a ZIP archive."""
    parts: tuple[str, ...] = ()
    """The suffixes of the other files of a recording, which this one is the header of."""
    isolated: bool = False
    """Whether it is read in a process of its own; see `isolation`."""

    def reader(self) -> Reader:
        try:
            return resolve_name(f"phasewatch.files.{self.function}")  # type: ignore[no-any-return]
        except ModuleNotFoundError as error:
            raise UnreadableFile(
                f"Reading {self.name} needs {error.name}, which comes with the extra 'formats': "
                "pip install 'phasewatch[formats]'."
            ) from None

    def fits(self, file: File) -> bool:
        if not re.match(self.signature, file.head, re.DOTALL):
            return False
        if self.member:
            with file.open() as stream, zipfile.ZipFile(stream) as archive:
                return bool(re.search(self.member, "\n".join(archive.namelist())))
        return not self.by_suffix or file.suffix in self.suffixes


_ZIP, _HDF5 = rb"PK\x03\x04", rb"MATLAB 7\.3|(.{512}|.{1024})?\x89HDF\r\n"
# The first that fits is taken.
FORMATS = (
    Format(
        "WFDB", "formats.physionet:read", (".hea",), by_suffix=True, parts=(".dat",), isolated=True
    ),
    Format(
        "BrainVision",
        "formats.eeg:read_brainvision",
        (".vhdr",),
        rb".{0,3}Brain ?Vision.{0,30} Header File",
        parts=(".eeg", ".vmrk", ".dat"),
        isolated=True,
    ),
    Format(
        "EEGLAB",
        "formats.eeg:read_eeglab",
        (".set",),
        b"MATLAB",
        by_suffix=True,
        parts=(".fdt",),
        isolated=True,
    ),
    Format(
        "FIF",
        "formats.eeg:read_fif",
        (".fif",),
        rb"\0\0\0\x64\0\0\0\x1f\0\0\0\x14",
        parts=(".fif",),
        isolated=True,
    ),
    Format("WAV", "formats.sound:read", (".wav",), b"RIFF|RIFX|RF64"),
    Format("FLAC", "formats.sound:read", (".flac",), b"fLaC"),
    # EDF opens with a padded zero, as an aligned table may; but its long header is one line.
    Format(
        "EDF",
        "formats.edf:read",
        (".edf", ".bdf"),
        rb"\xffBIOSEMI|0 {7}(?=.{176} *\d+ )[^\r\n]{248}",
    ),
    Format(
        "HDF5", "formats.hdf5:read", (".h5", ".hdf5", ".hdf", ".nc", ".nwb"), _HDF5, isolated=True
    ),
    Format("MAT", "formats.arrays:read_matlab", (".mat",), b"MATLAB 5.0", isolated=True),
    # Version 4 has no signature. MATLAB's `save -ascii` writes text under the same suffix.
    Format(
        "MAT 4",
        "formats.arrays:read_matlab",
        (".mat",),
        rb".{0,19}\0",
        by_suffix=True,
        isolated=True,
    ),
    Format("TDMS", "formats.tdms:read", (".tdms",), b"TDSm", isolated=True),
    Format("Parquet", "formats.parquet:read", (".parquet",), rb"PAR1[\0-\x1f]", isolated=True),
    Format(
        "Excel",
        "formats.excel:read",
        (".xlsx", ".xlsm", ".xlsb", ".ods"),
        _ZIP + rb"(?!.{26}mimetype[^P]*opendocument\.(text|presentation|graphics))",
        member=r"(?m)^(xl/workbook\.|content\.xml$)",
        isolated=True,
    ),
    Format("Excel 97", "formats.excel:read", (".xls",), rb"\xd0\xcf\x11\xe0", isolated=True),
    Format("NPY", "formats.arrays:read_numpy", (".npy",), rb"\x93NUMPY"),
    Format("NPZ", "formats.arrays:read_numpy", (".npz",), _ZIP, member=r"\A(.*\.npy(\n|\Z))+\Z"),
    Format(
        "Octave",
        "formats.arrays:read_octave",
        (),
        rb"(# Created by Octave[^\n]*\n)?# name: [^\n]*\n# type: ",
    ),
    Format(
        "Empatica",
        "text.table:read_empatica",
        (),
        rb"(1\d{9}\.0+)(, ?\1)*[\r\n]+(\d{1,4}\.0+)(, ?\3)*[\r\n]",
    ),
    Format(
        "text",
        "text.table:read_delimited",
        (".csv", ".tsv", ".txt", ".dat", ".asc", ".lvm", ".hrm"),
    ),
)
SUFFIXES = frozenset(suffix for kind in FORMATS for suffix in kind.suffixes)
PART_SUFFIXES = frozenset(s for kind in FORMATS if kind.parts for s in kind.suffixes + kind.parts)


def format_of(file: File) -> Format:
    return next(kind for kind in FORMATS if kind.fits(file))


def header_of(file: File) -> File:
    """The header of the recording that this file is a part of, or else the file itself."""
    kinds = [kind for kind in FORMATS if file.suffix in kind.parts]
    for kind in kinds:
        if header := file.sibling(kind.suffixes[0]):
            return header
    # Such a part has no signature or, as WFDB's FLAC does, one that gives the wrong rate.
    bare_samples = b"\0" in file.head and format_of(file).name == "text"
    utf16 = file.head.startswith((b"\xff\xfe", b"\xfe\xff")) and b"\n" in file.head
    if kinds and (file.head.startswith(b"fLaC") or (bare_samples and not utf16)):
        raise lacking(Path(file.name).stem + kinds[0].suffixes[0])
    return file


def recordings_among(names: Sequence[str], also: Sequence[str] = ()) -> list[str]:
    """The names with a known suffix, less those that are parts of another's recording."""
    paths = {name: PurePosixPath(name) for name in names}
    parts = {
        path.with_suffix(part)
        for path in paths.values()
        for kind in FORMATS
        for part in kind.parts
        if path.suffix.lower() in kind.suffixes and part not in kind.suffixes
    }
    known = SUFFIXES.union(also)
    return [n for n, path in paths.items() if path.suffix.lower() in known and path not in parts]


@contextmanager
def explained(kind: str, file: File, request: Request) -> Iterator[None]:
    """The libraries raise all sorts for a damaged file. Make each an UnreadableFile."""
    try:
        yield
    except UnreadableFile:
        raise
    except (Exception, PanicException) as error:
        if isinstance(error, MemoryError):
            check_size(request.limit + 1, request.limit)
        if isinstance(error, FileNotFoundError) and error.filename:
            raise lacking(str(error.filename)) from error
        folder = f"{file.path.parent}/" if isinstance(file.content, Path) else ""
        reason = printable(str(error).replace(folder, ""), 160).rstrip(".")
        message = f"The file cannot be read as {kind}: {reason or type(error).__name__}."
        raise UnreadableFile(message) from error

"""EEGLAB's datasets, through MNE. The samples are in the .set file, or in a .fdt beside it."""

from collections.abc import Iterator
from pathlib import Path

from mne.io import read_raw_eeglab

from phasewatch.files.block import Block
from phasewatch.files.errors import UnreadableFile
from phasewatch.files.formats.raw import read_raw
from phasewatch.files.options import Request
from phasewatch.files.source import File, lacking


def read(file: File, request: Request) -> Iterator[Block]:
    if file.head.startswith(b"MATLAB 7.3"):  # MNE would follow HDF5's links to any other file
        raise UnreadableFile("The dataset is a MAT file of version 7.3. Save it as version 7.")
    try:
        raw = read_raw_eeglab(file.path, verbose="error")
    except FileNotFoundError:
        raise lacking(Path(file.name).stem + ".fdt") from None
    yield read_raw(raw, request)

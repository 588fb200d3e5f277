"""FIF recordings, through MNE."""

from collections.abc import Iterator

from mne.io import read_raw_fif

from phasewatch.files.block import Block
from phasewatch.files.formats.raw import read_raw
from phasewatch.files.options import Request
from phasewatch.files.source import File


def read(file: File, request: Request) -> Iterator[Block]:
    yield read_raw(read_raw_fif(file.path, allow_maxshield="yes", verbose="error"), request)

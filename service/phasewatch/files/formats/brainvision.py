"""BrainVision recordings, through MNE: a header, the samples, and markers that give the date."""

import re
from collections.abc import Iterator

from mne.io import read_raw_brainvision

from phasewatch.files.block import Block
from phasewatch.files.formats.raw import read_raw
from phasewatch.files.options import Request
from phasewatch.files.source import File


def read(file: File, request: Request) -> Iterator[Block]:
    named = re.search(r"(?im)^DataFile *= *(.*\S)", file.read().decode(errors="replace"))
    markers = file.sibling(".vmrk")
    parts = {
        "data_fname": file.part(named[1] if named else "", ".eeg"),
        "marker_fname": markers.path if markers else False,
    }
    yield read_raw(read_raw_brainvision(file.path, overrides=parts, verbose="error"), request)

"""BrainVision, EEGLAB and FIF recordings, through MNE."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mne.io import read_raw_brainvision, read_raw_eeglab, read_raw_fif
from mne.io.constants import FIFF

from phasewatch.files.channels import Channel, choose
from phasewatch.files.errors import UnreadableFile, check_size
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.series import starting
from phasewatch.files.source import File, lacking

UNITS = {FIFF.FIFF_UNIT_V: "V", FIFF.FIFF_UNIT_T: "T", FIFF.FIFF_UNIT_T_M: "T/m"}


def read_brainvision(file: File, request: Request) -> Iterator[Block]:
    named = re.search(r"(?im)^DataFile *= *(.*\S)", file.read().decode(errors="replace"))
    markers = file.sibling(".vmrk")
    parts = {
        "data_fname": file.part(named[1] if named else "", ".eeg"),
        "marker_fname": markers.path if markers else False,
    }
    yield _block(read_raw_brainvision(file.path, overrides=parts, verbose="error"), request)


def read_eeglab(file: File, request: Request) -> Iterator[Block]:
    if file.head.startswith(b"MATLAB 7.3"):  # MNE would follow HDF5's links to any other file
        raise UnreadableFile("The dataset is a MAT file of version 7.3. Save it as version 7.")
    try:
        raw = read_raw_eeglab(file.path, verbose="error")
    except FileNotFoundError:
        raise lacking(Path(file.name).stem + ".fdt") from None
    yield _block(raw, request)


def read_fif(file: File, request: Request) -> Iterator[Block]:
    yield _block(read_raw_fif(file.path, allow_maxshield="yes", verbose="error"), request)


def _block(raw: Any, request: Request) -> Block:
    """The values are MNE's, so in volts and teslas."""
    channels = [Channel(one["ch_name"], unit=UNITS.get(one["unit"])) for one in raw.info["chs"]]
    choice = choose(channels, request)
    check_size(raw.n_times * len(choice.positions), request.limit)
    opened = starting(raw.info["meas_date"], float(raw.info["sfreq"]))
    timing = replace(opened, start=opened.start + raw.first_time)
    return Block(choice, list(raw.get_data(choice.positions)), timing)

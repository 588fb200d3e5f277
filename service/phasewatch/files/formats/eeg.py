"""BrainVision, EEGLAB and FIF recordings, through MNE."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from mne.io import read_raw_brainvision, read_raw_eeglab, read_raw_fif
from mne.io.constants import FIFF

from phasewatch.files.channels import Channel, choose
from phasewatch.files.errors import UnreadableFile, check_size, printable
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.series import starting
from phasewatch.files.source import File, decoded, lacking
from phasewatch.files.timing import Times, Timing, read_timing

UNITS = {FIFF.FIFF_UNIT_V: "V", FIFF.FIFF_UNIT_T: "T", FIFF.FIFF_UNIT_T_M: "T/m"}
CHANNEL_UNIT = re.compile(r"(?m)^Ch(\d+)=[^,\n]*,[^,\n]*,[^,\n]*,([^,\s]+)")
SEGMENT = re.compile(rb"(?m)^Mk\d+=New Segment,[^,]*,([1-9]\d*),[^,]*,[^,]*,([12]\d{19})")


def read_brainvision(file: File, request: Request) -> Iterator[Block]:
    header = decoded(file.read())
    named = re.search(r"(?im)^DataFile *= *(.*\S)", header)
    markers = file.sibling(".vmrk")
    parts = {
        "data_fname": file.part(named[1] if named else "", ".eeg"),
        "marker_fname": markers.path if markers else False,
    }
    raw = read_raw_brainvision(file.path, overrides=parts, verbose="error")
    block = _block(raw, request)
    # MNE scales what is no voltage too, and drops its unit. Such channels get both back.
    units = {int(n) - 1: unit for n, unit in CHANNEL_UNIT.findall(header)}
    channels, columns = list(block.choice.channels), list(block.columns)
    for place, position in enumerate(block.choice.positions):
        if not channels[place].unit and units.get(position, "n/a") != "n/a":
            channels[place] = replace(channels[place], unit=printable(units[position]))
            columns[place] = columns[place] / raw.info["chs"][position]["range"]
    timing = _segmented(block.timing, markers.read() if markers else b"", raw.n_times)
    yield Block(replace(block.choice, channels=channels), columns, timing)


def _segmented(timing: Timing, markers: bytes, count: int) -> Timing:
    """Each `New Segment` gives the time of a sample, on the recorder's wall clock."""
    found = {int(n) - 1: date.decode() for n, date in SEGMENT.findall(markers) if int(n) <= count}
    timing = replace(timing, zone=None)
    if len(found) < 2 or not timing.rate:
        return timing
    times = timing.start + np.arange(count) / timing.rate
    for first, stop in pairwise([*sorted(found), count]):
        start = starting(datetime.strptime(found[first], "%Y%m%d%H%M%S%f"), timing.rate).start
        times[first:stop] = start + np.arange(stop - first) / timing.rate
    return read_timing(Times(times, dated=True), timing.rate)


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

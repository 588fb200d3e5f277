"""What the formats that MNE reads have in common."""

from dataclasses import replace
from typing import Any

from mne.io.constants import FIFF

from phasewatch.files.block import Block
from phasewatch.files.channels import Channel, choose
from phasewatch.files.errors import check_size
from phasewatch.files.options import Request
from phasewatch.files.series import starting

UNITS = {FIFF.FIFF_UNIT_V: "V", FIFF.FIFF_UNIT_T: "T", FIFF.FIFF_UNIT_T_M: "T/m"}


def read_raw(raw: Any, request: Request) -> Block:
    """The values are MNE's, so in volts and teslas."""
    channels = [Channel(one["ch_name"], unit=UNITS.get(one["unit"])) for one in raw.info["chs"]]
    choice = choose(channels, request)
    check_size(raw.n_times * len(choice.positions), request.limit)
    opened = starting(raw.info["meas_date"], float(raw.info["sfreq"]))
    timing = replace(opened, start=opened.start + raw.first_time)
    return Block(choice, list(raw.get_data(choice.positions)), timing)

"""LabVIEW's TDMS files, through npTDMS, with their scaling applied."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from nptdms import TdmsFile

from phasewatch.files.channels import SECONDS, Channel
from phasewatch.files.errors import check_size, printable
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.series import Series, gather, read_arrays
from phasewatch.files.source import File
from phasewatch.files.timing import Timing


def read(file: File, request: Request) -> Iterator[Block]:
    with file.open() as stream, TdmsFile.open(stream) as tdms:
        groups = [group for group in tdms.groups() if any(map(len, group.channels()))]
        named = {
            f"{group.name}.{channel.name}" if len(groups) > 1 else channel.name: channel
            for group in groups
            for channel in group.channels()
            if len(channel) and channel.dtype.kind in "fiubM"
        }
        units = {name: str(one.properties.get("unit_string", "")) for name, one in named.items()}
        waveforms = {name: one for name, one in named.items() if "wf_increment" in one.properties}
        if waveforms and len(waveforms) == len(named):
            series = [
                Series(
                    Channel(name, aliases=(one.name,), unit=units[name]),
                    len(one),
                    one.read_data,
                    _timing(one),
                )
                for name, one in named.items()
            ]
            yield gather(series, request)
        else:  # the time, if any, is one of the channels
            check_size(sum(map(len, named.values())), request.limit)
            arrays = [(name, one[:]) for name, one in named.items()]
            rates = {name: _timing(one).rate for name, one in waveforms.items()}
            arrays += [(f"{name}.fs", np.array(rate)) for name, rate in rates.items() if rate]
            yield read_arrays(arrays, request, units)


def _timing(channel: Any) -> Timing:
    facts = channel.properties
    unit = str(facts.get("wf_xunit_string") or "s").strip().lower()
    if not (tick := SECONDS.get(unit)) or not facts["wf_increment"]:
        return Timing(notes=[f"The rows have no clock: they are steps of '{printable(unit)}'."])
    timing = Timing(1 / (facts["wf_increment"] * tick), facts.get("wf_start_offset", 0) * tick)
    start = facts.get("wf_start_time")
    if not isinstance(start, np.datetime64) or start < np.datetime64("1905"):  # 1904 is unset
        return timing
    seconds = (start - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return replace(timing, start=timing.start + seconds, dated=True, zone="UTC")

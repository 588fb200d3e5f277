"""HDF5 files through h5py, and so netCDF-4 (by the CF conventions), NWB and MAT 7.3."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any

import cftime
import h5py
import numpy as np
from numpy.typing import NDArray

from phasewatch.files.errors import check_size, printable
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.series import RATE_NAME, read_arrays, starting
from phasewatch.files.source import File
from phasewatch.files.timing import Times, Timing, read_timing

NOT_NUMBERS = (b"char", b"function_handle", b"string", b"datetime", b"table")  # MATLAB's classes
PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset")
VALID = ("valid_min", "valid_max", "valid_range")
UNWRITTEN = 9.96e36  # netCDF fills floats with a little more, if no other marker is named
SINCE = re.compile(r"(?i)\s*\w+ +since +-?\d")


def read(file: File, request: Request) -> Iterator[Block]:
    with file.open() as stream, h5py.File(stream) as root:
        nodes = [("", root)]
        root.visititems(lambda *node: nodes.append(node))  # follows no link, so none to other files
        nodes = [(path.replace("/", "."), n) for path, n in nodes if "#subsystem#" not in path]
        datasets = [(name, node) for name, node in nodes if _holds_numbers(node)]
        check_size(sum(max(node.size, node.nbytes // 8) for _, node in datasets), request.limit)
        clocks = {name: timing for name, node in datasets if (timing := _timing(node))}
        if (
            clocks
        ):  # the other datasets then describe the recording, as a grid or a time's bounds do
            bounds = {_text(node.attrs.get("bounds")) for _, node in datasets}
            datasets = [(n, node) for n, node in datasets if n in clocks and n not in bounds]
        datasets = [(name, node) for name, node in datasets if not SINCE.match(_unit(node))]
        arrays = [(name, _values(node)) for name, node in datasets]
        arrays += [rate for name, node in nodes for rate in _rates(name, node)]
        units = {name: unit for name, node in datasets if (unit := _unit(node))}
    yield read_arrays(arrays, request, units, clocks)


def _holds_numbers(node: Any) -> bool:
    """Datasets whose values lie in other files are passed over."""
    return (
        isinstance(node, h5py.Dataset)
        and not (node.external or node.is_virtual or node.dtype.hasobject or not node.size)
        and node.attrs.get("MATLAB_class") not in NOT_NUMBERS
        and "MATLAB_empty" not in node.attrs
        and not _text(node.attrs.get("NAME")).startswith("This is a netCDF dimension but not")
    )


def _values(node: Any) -> NDArray[Any]:
    """With the markers and scales applied that netCDF and NWB give as attributes."""
    values = np.asarray(node[()])
    if values.dtype.kind not in "fiu":
        return values
    if "conversion" in node.attrs and "nwb_version" in node.file.attrs:
        each = _beside(node, "channel_conversion")
        scale = float(node.attrs["conversion"]) * (1.0 if each is None else each[()])
        return np.asarray(values.astype(np.float64) * scale + float(node.attrs.get("offset", 0)))
    facts = {key: np.ravel(node.attrs[key]) for key in PACKING + VALID if key in node.attrs}
    facts = {key: fact for key, fact in facts.items() if fact.size and fact.dtype.kind in "fiu"}
    if not facts and "DIMENSION_LIST" not in node.attrs:
        return values
    missing = np.isin(values, [*facts.get("_FillValue", ()), *facts.get("missing_value", ())])
    if _text(node.attrs.get("_Unsigned")) == "true" and values.dtype.kind == "i":
        unsigned = values.dtype.str.replace("i", "u")
        values = values.view(unsigned)
        facts |= {key: facts[key].astype(unsigned) for key in VALID if key in facts}
    low = facts.get("valid_range", facts.get("valid_min", np.array([-np.inf])))
    high = facts.get("valid_range", facts.get("valid_max", np.array([UNWRITTEN])))
    scale, offset = facts.get("scale_factor", [1])[0], facts.get("add_offset", [0])[0]
    unpacked = values.astype(np.float64) * scale + offset
    # The range should be of the stored values, but one of another type is of the unpacked ones.
    for bound, outside in (low[0], np.less), (high[-1], np.greater):
        missing |= outside(values if bound.dtype.kind == values.dtype.kind else unpacked, bound)
    return np.where(missing, np.nan, unpacked)


def _timing(node: Any) -> Timing | None:
    """The clock of a dataset's first axis, where netCDF or NWB gives it one."""
    if not node.ndim or SINCE.match(_unit(node)):
        return None
    if "nwb_version" in node.file.attrs:
        return _nwb_timing(node) if node.name.endswith("/data") else None
    scales = node.dims[0].values() if "DIMENSION_LIST" in node.attrs else []
    for axis in (*scales, *(_beside(node, name) for name in _time_names(node))):
        if _holds_numbers(axis) and axis.shape == node.shape[:1] and SINCE.match(_unit(axis)):
            return _cf_timing(axis)
    return None


def _time_names(node: Any) -> list[str]:
    return [*_text(node.attrs.get("coordinates")).split(), "time", "Time", "TIME"]


@lru_cache(8)
def _cf_timing(axis: Any) -> Timing:
    """As in `hours since 1900-01-01`, in UTC unless it names an offset."""
    counts, units = _values(axis).astype(np.float64), _unit(axis)
    calendar = _text(axis.attrs.get("calendar")).lower() or "standard"
    first = np.floor(np.nanmin(counts))
    try:
        dates = cftime.num2date([first, first + 1], units, calendar)
    except ValueError:  # such as months, which have no one length
        return Timing(notes=[f"The rows have no clock: '{printable(units)}' gives no dates."])
    seconds = (counts - first) * (dates[1] - dates[0]).total_seconds()
    if calendar not in ("standard", "gregorian", "proleptic_gregorian", "julian"):
        note = f"The calendar '{printable(calendar)}' has no real dates, so times count from 0."
        return read_timing(Times(seconds, notes=(note,)))
    origin = cftime.date2num(dates[0].change_calendar("standard"), "seconds since 1970-01-01")
    return read_timing(Times((origin + seconds).round(6), dated=True, zone="UTC"))


def _nwb_timing(data: Any) -> Timing | None:
    """A series has timestamps, or a start and a rate. Both count from the file's reference time."""
    stamps, start = _beside(data, "timestamps"), _beside(data, "starting_time")
    if stamps is not None and stamps.shape == data.shape[:1]:
        timing = read_timing(Times(stamps[()].astype(np.float64)))
    elif start is not None and "rate" in start.attrs:
        timing = Timing(float(start.attrs["rate"]), float(start[()]))
    else:
        return None
    for name in "timestamps_reference_time", "session_start_time":
        if (text := _beside(data, f"/{name}")) is not None:
            origin = starting(datetime.fromisoformat(_text(text[()])), 1)
            times = None if timing.times is None else timing.times + origin.start
            moved = replace(timing, start=timing.start + origin.start, times=times)
            return replace(moved, dated=True, zone=origin.zone)
    return timing


def _beside(node: Any, name: str) -> Any:
    """The dataset of this name in the node's group, if its values are in this file."""
    link = node.parent.get(name, getlink=True) if "/" not in name[1:] else None
    found = node.parent.get(name) if isinstance(link, h5py.HardLink | h5py.SoftLink) else None
    own = isinstance(found, h5py.Dataset) and found.file == node.file
    return found if own and not (found.external or found.is_virtual) else None  # type: ignore[union-attr]


def _rates(name: str, node: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    for key in node.attrs:
        if RATE_NAME.fullmatch(word := key.replace(" ", "_")):
            yield f"{name}.{word}".lstrip("."), np.asarray(node.attrs[key])


def _unit(node: Any) -> str:
    return _text(node.attrs.get("units", node.attrs.get("unit")))


def _text(value: Any) -> str:
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return value if isinstance(value, str) else ""

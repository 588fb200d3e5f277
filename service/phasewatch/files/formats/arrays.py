"""NumPy and MATLAB files: named arrays, each a series or a table of series."""

import io
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasewatch.files.channels import Channel, Role, choose
from phasewatch.files.errors import UnreadableFile, check_size, printable
from phasewatch.files.options import FileOptions
from phasewatch.files.signal import Signal
from phasewatch.files.text.clock import read_timing, tick, with_roles

RATE_NAME = re.compile(r"(?i)fs|sr|s?rate|sfreq|sampl(e|ing)_?(rate|freq(uency)?)")
MAX_SERIES = 5000
MATLAB_SECONDS = 120


def read_npy(data: bytes, options: FileOptions, limit: int) -> Signal:
    return _read_arrays({"": np.load(io.BytesIO(data), allow_pickle=False)}, options, limit)


def read_npz(data: bytes, options: FileOptions, limit: int) -> Signal:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
    if not all(member.filename.endswith(".npy") for member in members):
        raise UnreadableFile(
            "The file is a workbook or a ZIP archive. Save the sheet as CSV, or unpack the archive."
        )
    check_size(sum(max(1, member.file_size // 8 - 16) for member in members), limit)
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return _read_arrays(arrays, options, limit)


def read_mat(data: bytes, options: FileOptions, limit: int) -> Signal:
    """SciPy's reader can crash the interpreter on a damaged file, so it gets its own process."""
    if data.startswith(b"MATLAB 7.3"):
        raise UnreadableFile("MAT files of version 7.3 are not read. Save it again with -v7.")
    converter = Path(__file__).with_name("matlab.py")
    done = subprocess.run(
        [sys.executable, "-P", converter, str(limit)],
        input=data,
        capture_output=True,
        timeout=MATLAB_SECONDS,
        check=False,
    )
    if done.returncode:
        reason = printable(done.stdout.decode(errors="replace"), 200) or "it cannot be decoded"
        raise UnreadableFile(f"The MAT file is damaged or too large: {reason}.")
    return read_npz(done.stdout, options, limit)


def _read_arrays(arrays: Mapping[str, NDArray[Any]], options: FileOptions, limit: int) -> Signal:
    rates, names, series, refused = {}, [], [], []
    for name, array in _fields(arrays):
        check_size(array.size, limit)
        array = array.squeeze()
        if array.dtype.kind not in "fiub" or array.ndim > 2:
            refused.append(f"{array.dtype.name} values in the shape {array.shape}")
        elif array.ndim == 0 and RATE_NAME.fullmatch(name.rpartition(".")[2]):
            rates[name] = float(array)
        elif array.ndim == 1:
            names.append(name)
            series.append(array)
        elif array.ndim == 2 and array.size:
            # Time runs along the longer side.
            side, lanes = ("row", array) if array.shape[0] < array.shape[1] else ("column", array.T)
            names += [name and f"{name} {side} {i + 1}" for i in range(len(lanes))]
            series += list(lanes)
        if len(series) > MAX_SERIES:
            raise UnreadableFile(f"The file holds more than {MAX_SERIES:,} signals.")
    if refused and not series:
        raise UnreadableFile(
            f"The file holds {refused[0]}. Save a vector or a matrix of real numbers."
        )

    channels = with_roles([Channel(name) for name in names], [_runs(values) for values in series])
    choice = choose(channels, options.column)
    values, notes = series[choice.position].astype(np.float64), choice.notes
    rate = _rate_of(names[choice.position], rates)
    for channel, times in zip(channels, series, strict=True):
        if (
            channel.role is Role.CLOCK
            and len(times) == len(values)
            and (unit := tick(channel, times))
        ):
            timing = read_timing(times.astype(np.float64))
            rate = rate or (timing.rate and timing.rate / unit)
    return Signal(values, rate, choice.label, choice.labels, notes)


def _rate_of(signal: str, rates: dict[str, float]) -> float | None:
    """The rate in the signal's own structure, or else the one that the whole file agrees on."""
    # Beside a sample rate, a plain "rate" is something else, such as a shaft's.
    rates = {name: r for name, r in rates.items() if name.split(".")[-1].lower() != "rate"} or rates
    own = [r for name, r in rates.items() if name.split(".")[:-1] == signal.split(".")[:-1]]
    found = set(own or rates.values())
    return found.pop() if len(found) == 1 else None


def _runs(values: NDArray[Any]) -> NDArray[np.float64]:
    """Runs of values from all through a series."""
    return np.concatenate([part[:200] for part in np.array_split(values, 8)]).astype(np.float64)


def _fields(arrays: Mapping[str, NDArray[Any]]) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, array in arrays.items():
        for field in array.dtype.names or ():
            yield f"{name}.{field}".lstrip("."), array[field]
        if not array.dtype.names:
            yield name, array

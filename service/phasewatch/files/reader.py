"""The one reader behind the command line and the upload: a file's bytes in, a signal out."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from phasewatch.files.errors import UnreadableFile, check_size, printable
from phasewatch.files.options import FileOptions
from phasewatch.files.signal import Signal, lies_apart
from phasewatch.signals.samples import Floats, as_samples

__all__ = ["MAX_SAMPLES", "SUFFIXES", "Signal", "read_signal"]

MAX_SAMPLES = 100_000_000

# Format: how its files begin, their suffixes, and its reader, which is imported only when needed.
FORMATS: dict[str, tuple[tuple[bytes, ...], tuple[str, ...], str]] = {
    "WAV": ((b"RIFF", b"RIFX", b"RF64"), (".wav",), "recordings.read_sound"),
    "FLAC": ((b"fLaC",), (".flac",), "recordings.read_sound"),
    "EDF": ((b"\xffBIOSEMI",), (".edf", ".bdf"), "recordings.read_edf"),
    "MAT": ((b"MATLAB 5.0", b"MATLAB 7.3"), (".mat",), "arrays.read_mat"),
    "NPY": ((b"\x93NUMPY",), (".npy",), "arrays.read_npy"),
    "NPZ": ((b"PK\x03\x04",), (".npz",), "arrays.read_npz"),
    "text": ((), (".csv", ".tsv", ".txt", ".dat", ".asc", ".lvm"), "table.read_text"),
}
SUFFIXES = frozenset(suffix for _, suffixes, _ in FORMATS.values() for suffix in suffixes)
COMPRESSED = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
USUAL_MARKERS = (-99, -200, -999, -999.25, -9999, -99999, -32768, 9999, 99999, 9.9e37, 9.91e37)


def read_signal(data: bytes, name: str = "", *, limit: int = MAX_SAMPLES, **options: Any) -> Signal:
    """Read one signal from the contents of a text, WAV, FLAC, EDF, MAT, NPY or NPZ file.

    `options` are the fields of `FileOptions`, and `limit` is the most samples to decode. The
    `name` is only a hint at the format; nothing is opened. Raises UnreadableFile, with the cause,
    for a file that is damaged, too large or open to more than one reading.
    """
    settings = FileOptions(**options)
    kind = _format_of(data, name)
    module, function = FORMATS[kind][2].split(".")
    read: Callable[[bytes, FileOptions, int], Signal]
    read = getattr(import_module(f"phasewatch.files.{module}"), function)
    try:
        with np.errstate(all="ignore"):
            signal = read(data, settings, limit)
            check_size(signal.values.size, limit)
            return _finished(signal, settings)
    except UnreadableFile:
        raise
    except Exception as error:  # the libraries raise all sorts for a damaged file
        reason = printable(str(error), 160).rstrip(".") or type(error).__name__
        raise UnreadableFile(f"The file cannot be read as {kind}: {reason}.") from error


def _format_of(data: bytes, name: str) -> str:
    if not data:
        raise UnreadableFile("The file is empty.")
    if data.startswith(COMPRESSED):
        raise UnreadableFile("The file is compressed. Unpack it first.")
    for kind, (signatures, _, _) in FORMATS.items():
        if data.startswith(signatures):
            return kind
    # EDF opens with a padded zero, as an aligned table may; but its long header is one line.
    if (
        data.startswith(b"0       ")
        and data[184:192].strip().isdigit()
        and not {10, 13} & set(data[:256])
    ):
        return "EDF"
    # Version 4 has no signature. MATLAB's `save -ascii` writes text under the same suffix.
    return "MAT" if name.lower().endswith(".mat") and b"\0" in data[:20] else "text"


def _finished(signal: Signal, options: FileOptions) -> Signal:
    """Apply the options that every format shares, and point out what looks wrong."""
    values = np.require(signal.values, np.float64, ["C", "W"])
    if isinstance(options.missing, float):
        # A marker such as -999.9 is a slightly different number in a file of float32.
        values[(values == options.missing) | (values == float(np.float32(options.missing)))] = (
            np.nan
        )
    elif options.missing and options.missing.lower().lstrip("+-") in ("inf", "infinity"):
        values[np.isinf(values)] = np.nan
    if np.isinf(values).any():
        raise UnreadableFile(
            f"Sample {np.isinf(values).argmax() + 1} of '{signal.column}' is infinite. Set the "
            "missing option to inf to treat such samples as missing."
        )
    gaps = np.isnan(values)
    if gaps.all():
        raise UnreadableFile(f"'{signal.column}' holds no samples.", signal.columns)
    notes = [*signal.notes, *_marker_notes(values)]
    if gaps.any():
        notes.append(f"Missing samples: {np.count_nonzero(gaps):,} of {values.size:,}.")
    rate = float(f"{signal.rate:.9g}") if signal.rate and 1e-12 < signal.rate < 1e15 else None
    return replace(signal, values=as_samples(values), rate=options.rate or rate, notes=notes)


def _marker_notes(values: Floats) -> list[str]:
    """A note on a number outside the signal's range that loggers write for a missing sample."""
    return [
        f"The value {extreme:g} stands apart from the rest. If it marks a missing sample, "
        f"set the missing option to {extreme:g}."
        for extreme in (np.nanmin(values), np.nanmax(values))
        if extreme in USUAL_MARKERS and lies_apart(extreme, values[values != extreme], 0.05)
    ]

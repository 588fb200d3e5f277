"""What a format hands over, and what reading a file gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phasewatch.files.channels import Choice
from phasewatch.files.errors import UnreadableFile, check_size, listing
from phasewatch.files.options import Request
from phasewatch.files.timing import Timing
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table
from phasewatch.signals.times import EARLIEST, LATEST

ENOUGH = 20  # fewer samples than this show no range
USUAL_MARKERS = (-99, -200, -999, -999.25, -9999, -99999, -32768, 9999, 99999, 9.9e37, 9.91e37)
FASTEST_DATED = 1e6  # Unix seconds in float64 cannot tell faster rows apart
NUMERIC = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.ASCII)


@dataclass(frozen=True, eq=False)
class Recording(Table):
    """The chosen channels of a file, or a block of their rows, on the file's own clock."""

    inputs: tuple[str, ...] = ()
    """Those of the `channels`, at their end, that were asked for as inputs."""
    columns: tuple[str, ...] = ()
    """The labels of all the file's signals; each is accepted as `column`."""
    notes: tuple[str, ...] = ()
    """What was skipped or assumed, in sentences for the user."""
    total: int = 0
    """The rows of all blocks together."""


@dataclass(frozen=True)
class Signal:
    """One channel of a file."""

    values: Floats
    """The samples, oldest first; NaN is a missing one."""
    rate: float | None
    """Samples a second, when the file says."""
    column: str
    """The label of the column that was read."""
    columns: list[str]
    """The labels of all the file's signals; each is accepted as `column`."""
    notes: list[str]
    """What was skipped or assumed, in sentences for the user."""


@dataclass(frozen=True)
class Block:
    """Rows of the chosen channels: all of them, or the next of `total`."""

    choice: Choice
    columns: Sequence[pl.Series | NDArray[Any]]
    timing: Timing
    notes: list[str] = field(default_factory=list)
    total: int | None = None


def lies_apart(value: float, others: Floats, ranges: float) -> bool:
    """Whether the value is outside the others' range by more than this many times its width."""
    if others.size < ENOUGH:
        return False
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    return bool(high > low and max(low - value, value - high) > ranges * (high - low))


def finished(block: Block, request: Request, before: int) -> Recording:
    """The block as a table. `before` rows came in earlier blocks."""
    choice, timing, rows = block.choice, block.timing, len(block.columns[0])
    total = rows if block.total is None else block.total
    check_size((rows if request.blocks else total) * len(block.columns), request.limit)
    names = tuple(channel.name for channel in choice.channels)
    named = zip(names, block.columns, strict=True)
    frame = pl.DataFrame([_samples(name, column, request, before) for name, column in named])
    gaps = [column.null_count() for column in frame]
    if rows == total and min(gaps) == rows:
        raise UnreadableFile(f"{listing(names, 3)} holds no samples.", choice.offered)
    notes = [*choice.notes, *block.notes, *timing.notes]
    notes += dict.fromkeys(note for column in frame for note in _marker_notes(column))
    if any(gaps):
        notes.append(f"Missing samples: {sum(gaps):,} of {rows * len(names):,}.")
    values = frame.to_numpy(order="c", writable=True)
    recording = Recording(
        values if timing.order is None else values[timing.order],
        names,
        units=tuple(channel.unit for channel in choice.channels),
        inputs=names[len(names) - choice.inputs :],
        columns=tuple(choice.offered),
        notes=tuple(notes),
        total=total,
        **_clock(timing, request.rate, before, rows),
    )
    try:
        if before and recording.times is None and timing.dated and not timing.zone:
            # Each block moves as the first did.
            first = replace(recording, start=timing.start, values=values[:1]).in_zone(request.zone)
            start = recording.start + first.start - timing.start
            return replace(recording, start=start, zone=first.zone, naive=first.naive)
        return recording.in_zone(request.zone)
    except ValueError as error:
        raise UnreadableFile(f"The zone does not fit: {error}.") from None


def _samples(
    name: str, cells: pl.Series | NDArray[Any], request: Request, before: int
) -> pl.Series:
    """Finite numbers, with null for a missing one."""
    column = pl.Series(name, cells if isinstance(cells, pl.Series) else cells.astype(np.float64))
    if markers := [float(m.replace(",", ".")) for m in request.words if NUMERIC.fullmatch(m)]:
        # A marker such as -999.9 is a slightly different number in a file of float32.
        markers += np.array(markers, np.float32).tolist()
        column = column.set(column.is_in(markers).fill_null(False), None)
    if np.isfinite(float(column.sum())):
        return column
    infinite = column.is_infinite().fill_null(False)
    if infinite.any() and not {word.lstrip("+-") for word in request.words} & {"inf", "infinity"}:
        raise UnreadableFile(
            f"Sample {before + infinite.arg_true()[0] + 1} of '{name}' is infinite. Set the "
            "missing option to inf to treat such samples as missing."
        )
    return column.set(infinite, None).fill_nan(None)


def _marker_notes(column: pl.Series) -> list[str]:
    """A note on a number outside the signal's range that loggers write for a missing sample."""
    extremes = (column.min(), column.max())
    return [
        f"The value {marker:g} stands apart from the rest. If it marks a missing sample, "
        f"set the missing option to {marker:g}."
        for marker in USUAL_MARKERS
        if marker in extremes
        and lies_apart(marker, column.filter(column != marker).to_numpy(), 0.05)
    ]


def _clock(timing: Timing, given: float | None, before: int, rows: int) -> dict[str, Any]:
    """The fields of a `Table` that make its clock. `timing.start` is that of the first block."""
    rate = given or (timing.rate if timing.rate and 1e-12 < timing.rate < 1e15 else None)
    times = None if given else timing.times
    start = timing.start + before / rate if rate else timing.start
    ends = (start, start + rows / (rate or np.inf)) if times is None else (times[0], times[-1])
    if not EARLIEST <= ends[0] <= ends[1] <= LATEST or (times is None and not rate):
        return {"rate": rate}
    if timing.dated and times is None and rate and rate > FASTEST_DATED:
        return {"rate": rate, "start": before / rate}
    return {
        "rate": rate,
        "start": float(ends[0]),
        "times": None if times is None else np.require(times, np.float64, ["C", "W"]),
        "dated": timing.dated,
        "zone": timing.zone,
        "naive": timing.naive,
        "of_day": timing.of_day,
    }

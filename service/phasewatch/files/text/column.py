"""Reading the chosen column down a table, with the times beside it."""

import re

import numpy as np
import polars as pl

from phasewatch.files.channels import Channel, Choice, Role
from phasewatch.files.errors import UnreadableFile
from phasewatch.files.options import FileOptions
from phasewatch.files.signal import Signal
from phasewatch.files.text.cells import Kind
from phasewatch.files.text.clock import JUMPS, Timing, is_called_time, read_timing, tick
from phasewatch.files.text.fields import SPACES, read_columns
from phasewatch.files.text.heading import Heading, stated_rate
from phasewatch.files.text.layout import Layout
from phasewatch.files.text.numbers import Mark, marks_in, to_numbers
from phasewatch.files.text.rows import Rows
from phasewatch.files.text.stamps import seconds_of
from phasewatch.files.text.top import check_first_row
from phasewatch.signals.samples import Floats

DATES = 1000  # a larger time may be a year, or a spreadsheet's count of days
SOURCE = re.compile(
    r"(?i)(sensor|device|channel|tag|node|station|series|variable|metric)?[ _]?(?P<id>id|name)?"
)


def read_column(
    layout: Layout,
    heading: Heading,
    channels: list[Channel],
    choice: Choice,
    sampled: list[list[str]],
    options: FileOptions,
) -> Signal:
    """`sampled` holds the cells of some rows, from the first to the last."""
    marks = marks_in(cell for row in sampled[:: len(sampled) // 200 + 1] for cell in row)
    shape, width = layout.shape, len(channels)
    clocks = _clock_columns(channels, shape.kinds, choice.position)
    tags = _tag_columns(channels, shape.kinds, choice.position)
    last = shape.keys[-1:] if shape.separator == SPACES else []
    after = choice.position + 1
    needed = [0, choice.position, after, *clocks, *tags, *last, width]
    table = read_columns(layout.body, shape.separator, needed)
    values = to_numbers(table[str(choice.position)], options.decimal, marks, layout.first_line)

    rows = Rows(layout, table)
    rows.skip_non_rows(suspect=values.is_null())
    rows.check_widths(width, strict=bool(heading.names) or width <= 2)
    rows.check_cells(choice, values, options.missing)
    if shape.kinds[after : after + 1] == [Kind.TEXT]:
        rows.check_units(after)

    counted = rows.skip_count(sampled[0])

    timing = Timing(stated_rate(layout, heading), False, [])
    times = np.arange(rows.count if tags else 0, dtype=np.float64)
    if clocks:
        stamped = shape.kinds[clocks[0]] is Kind.STAMP
        cells = rows.kept(table.select(pl.concat_str(map(str, clocks), separator=" ")).to_series())
        times = seconds_of(cells) if stamped else _numeric_times(cells, options.decimal, marks)
        rows.check_times(clocks[0], times)
        times = times[: rows.count]
        timing = _timing(channels[clocks[0]], times, stamped, timing.rate)
    for tag, named in tags.items() if rows.count > 1 else ():
        rows.check_sources(tag, np.diff(times), named)

    samples = rows.kept(values).to_numpy(writable=True)
    notes = [*choice.notes, *layout.notes, *rows.notes, *timing.notes]
    if options.skip is None and not counted and samples.size:
        notes += check_first_row(layout, heading, sampled, choice.position, samples)
    ordered = samples[::-1] if timing.newest_first else samples
    return Signal(ordered, timing.rate, choice.label, choice.labels, notes)


def _clock_columns(channels: list[Channel], kinds: list[Kind], chosen: int) -> list[int]:
    """The column that best tells the time, or the two that hold a date and a time of day."""
    if stamps := [i for i, kind in enumerate(kinds) if kind is Kind.STAMP]:
        return stamps[:2] if stamps[1:2] == [stamps[0] + 1] else stamps[:1]
    clocks = [i for i, channel in enumerate(channels) if channel.role is Role.CLOCK and i != chosen]
    return sorted(clocks, key=lambda i: not is_called_time(channels[i]))[:1]


def _tag_columns(channels: list[Channel], kinds: list[Kind], chosen: int) -> dict[int, bool]:
    """Columns that may say which sensor a row is from, and whether their name does say so."""
    tags = dict.fromkeys([i for i, kind in enumerate(kinds) if kind is Kind.TEXT][:3], False)
    for position, channel in enumerate(channels):
        if position != chosen and channel.name and (name := SOURCE.fullmatch(channel.name)):
            # Numbers under "sensor" may be its readings.
            tags[position] = kinds[position] is Kind.TEXT or bool(name["id"])
    return tags


def _numeric_times(cells: pl.Series, given: Mark | None, marks: set[Mark]) -> Floats:
    try:
        return np.asarray(to_numbers(cells, given, marks, 0).to_numpy())
    except UnreadableFile:  # doubt about the times costs the rate, not the signal
        return np.full(len(cells), np.nan)


def _timing(clock: Channel, times: Floats, stamped: bool, stated: float | None) -> Timing:
    """What the times say, with the rate in hertz; `stated` is the rate that the heading gives."""
    found = read_timing(times)
    unit = 1.0 if stamped else tick(clock, times)
    if found.rate and unit:
        # Rounded times give a slightly wrong rate, so a stated rate that agrees with them wins.
        # A clock that ticks more slowly than the samples come is rougher still.
        tolerance = 0.25 if stated and (np.diff(times) == 0).any() else 0.02
        agrees = stated and abs(stated * unit / found.rate - 1) < tolerance
        return Timing(stated if agrees else found.rate / unit, found.newest_first, found.notes)
    if not stamped and not is_called_time(clock):
        # An index may wrap round, and a column that merely falls may be no index at all.
        return Timing(stated, False, [note for note in found.notes if note.startswith(JUMPS)])
    unitless = not stated and not clock.name.endswith((")", "]"))
    if unitless and (found.rate or 0) > 1.01 and abs(times[0]) < DATES:
        note = "The time column has no unit; it was taken to be in seconds."
        return Timing(found.rate, found.newest_first, [*found.notes, note])
    return Timing(stated, found.newest_first, found.notes)

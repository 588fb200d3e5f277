"""From a table's lines to its channels and their times.

Each line gives a sample, is noted as skipped, or is an error.
"""

import re
from dataclasses import replace
from functools import cached_property
from itertools import chain, zip_longest

import numpy as np
import polars as pl

from phasewatch.files.channels import PARTS, Channel, Role, with_roles
from phasewatch.files.errors import UnreadableFile, listing, printable
from phasewatch.files.options import Request
from phasewatch.files.recording import Block
from phasewatch.files.tables import Columns, tabulate
from phasewatch.files.text.cells import (
    BLANK,
    COMMENT,
    MISSING,
    NUMBER,
    PADDING,
    SCALED,
    SPACES,
    Kind,
    kind_of,
    marks_in,
    read_columns,
    roughly,
    sample,
    split,
    to_numbers,
    unit_of,
)
from phasewatch.files.text.heading import (
    check_first_row,
    check_last_heading,
    read_heading,
    stated_rate,
    stated_start,
)
from phasewatch.files.text.layout import Layout
from phasewatch.files.times import find_times
from phasewatch.files.timing import Times
from phasewatch.signals.samples import Counts, Floats
from phasewatch.signals.zones import DAY

ROLES = {Kind.NUMBER: Role.SIGNAL, Kind.QUANTITY: Role.SIGNAL, Kind.STAMP: Role.CLOCK}
Some = Counts | None  # of the rows that are kept; None is all
FEW_ROWS = 20
HEADING_DEPTH = 3  # a word further down than this is no part of the heading


class Body:
    """What the heading and some of the rows say of a table."""

    def __init__(self, layout: Layout, request: Request) -> None:
        self.layout, self.request, self.heading = layout, request, read_heading(layout)
        self.sampled = [split(line, layout.shape.separator) for line in sample(layout.body)]
        self.marks = marks_in(chain(*self.sampled[:: len(self.sampled) // 100 + 1]))
        self.notes = list(layout.notes)
        if request.skip is None:
            self.notes += check_last_heading(layout, self.heading, self.sampled)
        channels, samples = [], []
        names = self.heading.names or _date_names(self.sampled)
        for i, (kind, name) in enumerate(zip_longest(layout.shape.kinds, names)):
            cells = [row[i] for row in self.sampled if i < len(row)]
            unit = unit_of(pl.Series(cells)) if kind is Kind.QUANTITY else self.heading.unit(i)
            role = ROLES.get(kind, Role.OTHER)
            channels.append(Channel(name or "", role, self.heading.above(i), unit))
            samples.append(roughly(cells))
        self.channels = with_roles(channels, samples)

    def read(self, clean: pl.DataFrame | None = None) -> Block:
        """`clean` is the whole table, if every line is a row and the numbers are parsed."""
        layout, shape, width = self.layout, self.layout.shape, len(self.channels)
        table = read_columns(layout.body, shape.separator, width + 1) if clean is None else clean
        rows, rate = Rows(layout, table), stated_rate(layout, self.heading)
        if clean is None:
            rows.skip_non_rows()
            rows.check_widths(width, strict=bool(self.heading.names) or width <= 2)
        channels = [self._filled(i, table[:, i]) for i in range(width)]
        if any(channel.role is Role.CLOCK for channel in channels):
            rows.skip_events([channel.role for channel in channels])
            rows.skip_settings()
        doubted = not rows.skip_count(self.sampled[0]) and self.request.skip is None
        times, clock = self._times(table.filter(rows.keep), rate)
        if times and clock is not None and np.isnan(times.values).any():
            rows.check_times(clock)
            times = replace(times, values=times.values[: int(rows.keep.sum())])
        cells, count, notes = table.filter(rows.keep), int(rows.keep.sum()), self.notes

        def numbers(position: int, some: Counts | None) -> pl.Series:
            column = cells[:, position] if some is None else cells[:, position].gather(some)
            values = self._parsed(column)
            if column.dtype == pl.String:
                label = printable(channels[position].name) or f"column {position + 1}"
                rows.check_cells(position, label, some, values, self.request.words)
            if shape.kinds[position + 1 : position + 2] == [Kind.TEXT]:
                rows.check_units(position + 1, some)
            if doubted and some is None:
                notes.extend(check_first_row(layout, self.heading, self.sampled, position, count))
            return values

        block = tabulate(Columns(channels, cells, numbers, times, rate), self.request)
        return replace(block, notes=[*dict.fromkeys(notes), *rows.notes, *block.notes])

    def _parsed(self, cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String:
            return cells
        return to_numbers(cells, self.request.decimal, self.marks, self.layout.first_line)

    def _filled(self, position: int, cells: pl.Series) -> Channel:
        """A named column is a signal also if its only numbers are in rows that were not sampled."""
        channel, kinds = self.channels[position], self.layout.shape.kinds
        unseen = channel.name and kinds[position : position + 1] == [Kind.MISSING]
        if unseen and 2 * cells.str.contains(r"^[-+]?[\d.,]+$").sum() > cells.count():
            return replace(channel, role=Role.SIGNAL)
        return channel

    def _times(self, cells: pl.DataFrame, rate: float | None) -> tuple[Times | None, int | None]:
        def numbers(position: int) -> Floats:
            try:
                return self._parsed(cells[:, position]).to_numpy()
            except UnreadableFile:  # doubt about the times costs the clock, not the signal
                return np.full(cells.height, np.nan)

        kinds, request = self.layout.shape.kinds, self.request
        stamps = {i: cells[:, i] for i, kind in enumerate(kinds) if kind is Kind.STAMP}
        for i in stamps.keys() & {i - 1 for i, kind in enumerate(kinds) if kind is Kind.TEXT}:
            if cells[:100, i + 1].str.contains("(?i)^[AP]M$").all():
                stamps[i] += " " + cells[:, i + 1]
        times, clock = find_times(self.channels, stamps, numbers, request, rate)
        if times and times.dated:
            return times, clock
        if times and times.scale == "seconds":
            offsets = times.values
        elif rate := rate or request.rate:
            offsets = np.arange(cells.height) / rate
        else:
            return times, clock
        if not (start := stated_start(self.layout, request)):
            return times, clock
        if request.zone and start.dated and not start.zone and not (times and times.of_day):
            start = replace(start.in_zone(request.zone), naive=True)  # steps ignore summer time
        # Times of day belong to the start's date. Others count from the start.
        origin, first = start.values[0], np.fmin.reduce(offsets, initial=np.inf)
        if times and times.of_day and abs(first - origin % DAY) < first:
            origin -= origin % DAY
        return replace(start, values=origin + offsets), clock


def _date_names(rows: list[list[str]]) -> list[str]:
    """Names for the first columns of a table that has none, if they count through the calendar."""
    names: list[str] = []
    for part in "year", "month", "day", "hour", "minute", "second":
        low, width = 1800 if part == "year" else 0, len(names) + 1
        tops = [tuple(row[:width]) for row in rows if len(row) > width]
        if not tops or not all(
            re.fullmatch("[0-9]{1,4}", top[-1]) and low <= int(top[-1]) <= min(PARTS[part][1], 2100)
            for top in tops
        ):
            break
        names.append(part)
        if width > 1 and len(set(tops)) > 0.9 * len(tops):  # which tells the rows apart
            return names
    return []


class Rows:
    """The lines of a table, and which of them are rows."""

    def __init__(self, layout: Layout, table: pl.DataFrame) -> None:
        self.layout = layout
        self.table = table
        self.keep = pl.repeat(True, table.height, eager=True)
        self.notes: list[str] = []

    def skip_non_rows(self) -> None:
        """Leave out comments, blank rows and repeats of the heading."""
        comment = self.table["0"].str.contains("^" + COMMENT.pattern).fill_null(False)
        if comment.any():
            self.keep &= ~comment | self.table["0"].str.to_lowercase().is_in(MISSING)
        # A line that opens with a number or a time is a row, and needs no closer look.
        opening = self.table[:, self.layout.shape.keys[0]]
        suspect = ~opening.str.contains(r"^[-+]?\d[-\d.,/: T]*$").fill_null(False)
        if not suspect.any():
            return
        lines = pl.Series([self.layout.body]).str.split("\n")[0][: len(suspect)]
        quote = '"' * (len(self.layout.shape.kinds) > 1)  # in a single column, "" is an empty cell
        blank = lines.str.strip_chars(BLANK + quote) == ""
        heading, shape = self.layout.heading, self.layout.shape
        repeated = lines.str.strip_chars(PADDING).is_in([line.strip(PADDING) for line in heading])
        repeated &= suspect & ~blank
        if repeated.any() and shape.kinds[0] is not Kind.TEXT:
            # Each block of a recording may repeat the settings too, with other values.
            labels = [cell for line in heading for cell in split(line, shape.separator)[:1]]
            words = [label for label in labels if kind_of(label) is Kind.TEXT]
            repeated |= self.table["0"].is_in(words).fill_null(False)
        self._skip(blank & suspect, "blank")
        self._skip(repeated, "repeated heading")

    def skip_events(self, roles: list[Role]) -> None:
        """Leave out rows that hold a remark in place of all their samples, as no other row does."""
        signals = [self.table[:, i] for i, role in enumerate(roles) if role is Role.SIGNAL]
        for position in (i for i, role in enumerate(roles) if role is Role.OTHER):
            remarks = self.keep & (self.table[:, position] != "").fill_null(False)
            if signals and not any((remarks & cells.is_not_null()).any() for cells in signals):
                self._skip(remarks, "event")

    def skip_settings(self) -> None:
        """Leave out rows at the top that have no time, and a label that no timed row has."""
        kinds = self.layout.shape.kinds
        stamps = [i for i, kind in enumerate(kinds) if kind is Kind.STAMP]
        if not stamps or any(self.table[0, i] for i in stamps):
            return
        timed = (
            self.table.select(pl.any_horizontal(pl.nth(stamps) != "")).to_series().fill_null(False)
        )
        for position in (i for i, kind in enumerate(kinds) if kind is Kind.TEXT):
            labels = self.table[:, position]
            apart = ~labels.is_in(labels.filter(timed).unique().implode())
            self._skip((timed.cum_sum() == 0) & apart.fill_null(False), "settings in")

    def check_widths(self, width: int, strict: bool) -> None:
        """A surplus number, or a gap in aligned columns, may have moved a row's other cells."""
        shape = self.layout.shape
        surplus = self.keep & self.table[str(width)].str.contains(r"^[-+.]?\d").fill_null(False)
        if surplus.any() and strict:
            cause = "A decimal comma or a lost line break can cause that; correct the line"
            raise self._fault(surplus.arg_true()[0], f"has more than {width} fields. {cause}")
        if surplus.any():
            self.notes.append(f"Ignored surplus fields in {self._count_lines(surplus)}.")
        if shape.separator == SPACES and width > 1:
            short = self.keep & self.table[str(shape.keys[-1])].is_null()
            if short[:-1].any():
                problem = "has too few fields to tell which is which. Write NaN in the empty ones"
                raise self._fault(short.arg_true()[0], problem)
            if short[-1]:
                self._drop_last("it is cut short")

    def check_cells(
        self, position: int, label: str, rows: Some, values: pl.Series, markers: frozenset[str]
    ) -> None:
        """Each cell that gave these values is a finite number, or says that it is missing."""
        if not (odd := values.is_null() | values.is_infinite()).any():
            return
        lines = self._lines(rows)[odd.arg_true().to_numpy()]
        cells = self.table[:, position].gather(lines)
        known = cells.str.to_lowercase().is_in([*MISSING, *markers])
        if (bad := ~known.fill_null(True)).any():
            row, words = lines[bad.arg_true()[0]], cells.filter(bad).unique(maintain_order=True)
            line = self.layout.first_line + row
            others = self.table.row(row)[: position or 1]
            alone = line == 1 or not any(map(NUMBER.match, filter(None, others)))
            raise UnreadableFile(
                f"Line {line}: '{printable(words[0])}' in '{label}' is not a finite number. "
                "Correct it or, for missing samples, set the missing option to "
                f"{'each of ' * (len(words) > 1)}{listing(words.to_list(), 6)}."
                + f" If it is part of the heading, set the skip option to {line}."
                * bool(alone and self.keep[:row].sum() < HEADING_DEPTH)
            )

    def skip_count(self, first: list[str]) -> bool:
        """Leave out a first row that gives the number of rows below it for each column."""
        below = int(self.keep.sum()) - 1
        if counts := len(first) > 1 and below >= FEW_ROWS and set(first) - {""} == {str(below)}:
            self.keep[0] = False
            self.notes.append(f"Ignored line {self.layout.first_line}: it counts the rows.")
        return counts

    def check_units(self, position: int, rows: Some) -> None:
        """A meter that changes its range writes mV and then V in the column beside its numbers."""
        cells = self.table[:, position].gather(lines := self._lines(rows))
        units = cells.drop_nulls().unique(maintain_order=True)
        if len(units) > 1 and all(SCALED.fullmatch(re.sub(" ?[AD]C$", "", u)) for u in units[:9]):
            row = lines[(cells == units[1]).arg_true()[0]]
            raise self._fault(row, f"is not in {units[0]} like those above. Use one unit")

    def check_times(self, position: int) -> None:
        """Rows with a label for a time are no samples."""
        cells = self.table[:, position].cast(pl.String)
        worded = cells.str.contains(r"^\p{L}\D*$") & ~cells.str.to_lowercase().is_in(MISSING)
        if (worded := self.keep & worded.fill_null(False)).any():
            row, problem = worded.arg_true()[0], "has text in place of a time. Remove the line"
            if row < FEW_ROWS:
                above = self.layout.first_line + row - 1
                problem += f" or, if the rows begin below it, set the skip option to {above}"
            raise self._fault(row, problem)
        if (self.keep & cells.is_null()).sum() == 1 and cells[-1] is None and self.keep[-1]:
            self._drop_last("it has no time, like a row of totals")

    def _lines(self, rows: Some) -> Counts:
        return self._kept if rows is None else self._kept[rows]

    @cached_property
    def _kept(self) -> Counts:
        """Not to be asked for until all skipping is done."""
        return self.keep.arg_true().to_numpy()

    def _skip(self, lines: pl.Series, what: str) -> None:
        if (lines := lines & self.keep).any():
            self.keep &= ~lines
            self.notes.append(f"Skipped {what} {self._count_lines(lines)}.")

    def _drop_last(self, reason: str) -> None:
        self.keep[-1] = False
        self.notes.append(f"Ignored line {self.layout.first_line + len(self.keep) - 1}: {reason}.")

    def _count_lines(self, lines: pl.Series) -> str:
        first, count = self.layout.first_line + lines.arg_true()[0], lines.sum()
        return f"line {first}" + (f" and {count - 1:,} more" if count > 1 else "")

    def _fault(self, row: int, problem: str) -> UnreadableFile:
        cells = filter(None, self.table.slice(row, 1).cast(pl.String).row(0))
        text = printable(self.layout.shape.separator.join(cells))
        return UnreadableFile(f"Line {self.layout.first_line + row} ('{text}') {problem}.")

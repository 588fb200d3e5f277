"""From a table's cells to its channels and their times."""

import re
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np
import polars as pl

from phasewatch.files.block import Block
from phasewatch.files.channels import Channel, Role
from phasewatch.files.columns import Columns, tabulate
from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.options import Request
from phasewatch.files.roles import clock_among, with_roles
from phasewatch.files.text.cells import Kind, roughly
from phasewatch.files.text.fields import read_columns, sample, split
from phasewatch.files.text.heading import read_heading, stated_rate
from phasewatch.files.text.layout import Layout
from phasewatch.files.text.numbers import marks_in, to_numbers, unit_of
from phasewatch.files.text.rows import Rows
from phasewatch.files.text.stamps import read_stamps
from phasewatch.files.text.top import check_first_row, check_last_heading
from phasewatch.files.timing import Times, numeric_times
from phasewatch.signals.samples import Counts

ROLES = {Kind.NUMBER: Role.SIGNAL, Kind.QUANTITY: Role.SIGNAL, Kind.STAMP: Role.CLOCK}
OFFSET = re.compile(r"(?:GMT|UTC) ?([-+])(\d\d):?(\d\d)")  # in a name, as HOBO's loggers write it

MINUTES = re.compile(r"(?i)(?<![\w:])(mm?|min):(ss?|sec)\b")  # or else 12:30 is half past twelve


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
        for i, (kind, name) in enumerate(zip_longest(layout.shape.kinds, self.heading.names)):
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
        if clocks := self._clock_columns(table):
            rows.skip_events([channel.role for channel in channels])
        doubted = not rows.skip_count(self.sampled[0]) and self.request.skip is None
        times = self._times(clocks, table.filter(rows.keep), rate) if clocks else None
        if times and np.isnan(times.values).any():
            rows.check_times(clocks[0])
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

    def _clock_columns(self, table: pl.DataFrame) -> list[int]:
        """The column that best tells the time, or the two that hold a date and a time of day."""
        stamps = [i for i, kind in enumerate(self.layout.shape.kinds) if kind is Kind.STAMP]
        texts = [str(table[:, i].drop_nulls().first()) for i in stamps[:2]]
        if len(texts) > 1 and stamps[1] == stamps[0] + 1 and sum(":" in t for t in texts) < 2:
            return stamps[:2]
        if stamps:  # InfluxDB puts the ends of the query's range first
            return [max(stamps, key=lambda i: table[:1000, i].n_unique())]
        return [] if (clock := clock_among(self.channels)) is None else [clock]

    def _times(self, clocks: list[int], cells: pl.DataFrame, rate: float | None) -> Times | None:
        clock = self.channels[clocks[0]]
        if self.layout.shape.kinds[clocks[0]] is not Kind.STAMP:
            try:
                return numeric_times(clock, self._parsed(cells[:, clocks[0]]).to_numpy(), rate)
            except UnreadableFile:  # doubt about the times costs the clock, not the signal
                return None
        stamps = cells.select(pl.concat_str(pl.nth(clocks), separator=" ")).to_series()
        if MINUTES.search(" ".join((clock.name, *clock.aliases))):
            stamps = stamps.str.replace(r"^(\d+:\d\d)$", "0:$1")
        times = read_stamps(stamps, self.request)
        if times and times.dated and not times.zone and (offset := OFFSET.search(clock.name)):
            ahead = int(offset[1] + "60") * (60 * int(offset[2]) + int(offset[3]))
            return replace(times, values=times.values - ahead, zone="UTC")
        return times

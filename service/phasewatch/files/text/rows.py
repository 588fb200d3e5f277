"""Checking a table's lines. Each gives a sample, is noted as skipped, or is an error."""

import re
from functools import cached_property

import polars as pl

from phasewatch.files.channels import Role
from phasewatch.files.errors import UnreadableFile, listing, printable
from phasewatch.files.text.cells import COMMENT, MISSING, NUMBER, PADDING, Kind, kind_of
from phasewatch.files.text.fields import BLANK, SPACES, split
from phasewatch.files.text.layout import Layout
from phasewatch.files.text.numbers import SCALED
from phasewatch.signals.samples import Counts

Some = Counts | None  # of the rows that are kept; None is all
FEW_ROWS = 20
HEADING_DEPTH = 3  # a word further down than this is no part of the heading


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
                * bool(alone and row < HEADING_DEPTH)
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
            raise self._fault(worded.arg_true()[0], "has text in place of a time. Remove the line")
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

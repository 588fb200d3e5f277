"""Checking a table's lines. Each gives a sample, is noted as skipped, or is an error."""

import re

import numpy as np
import polars as pl

from phasewatch.files.channels import Choice
from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.text.cells import (
    COMMENT,
    MISSING_MARKS,
    MISSING_WORDS,
    PADDING,
    Kind,
    kind_of,
)
from phasewatch.files.text.fields import BLANK, SPACES, split
from phasewatch.files.text.layout import Layout
from phasewatch.signals.samples import Floats

NEAR_THE_TOP = 20


class Rows:
    """The lines of a table, and which of them are rows."""

    def __init__(self, layout: Layout, table: pl.DataFrame) -> None:
        self.layout = layout
        self.table = table
        self.keep = pl.repeat(True, table.height, eager=True)
        self.notes: list[str] = []

    @property
    def count(self) -> int:
        return int(self.keep.sum())

    def kept(self, column: pl.Series) -> pl.Series:
        return column.filter(self.keep)

    def skip_non_rows(self, suspect: pl.Series) -> None:
        """Leave out comments, blank rows and repeats of the heading."""
        if any(mark in self.layout.body for mark in "#%/"):
            first = self.table["0"]
            comment = first.str.contains("^" + COMMENT.pattern).fill_null(False)
            if comment.any():
                self.keep &= ~comment | first.str.to_lowercase().is_in(MISSING_WORDS)
        if suspect.any():  # an empty cell beside a time is common, and needs no look at its line
            suspect &= ~self.table["0"].str.contains(r"^\d[-\d.,/: T]*$").fill_null(False)
        if not suspect.any():
            return
        lines = (
            pl.Series([self.layout.body])
            .str.split("\n")
            .explode(empty_as_null=False)[: len(suspect)]
        )
        blank = lines.str.strip_chars(BLANK) == ""
        if len(self.layout.shape.kinds) > 1:  # in a single column, "" is an empty cell
            blank = lines.str.strip_chars(BLANK + '"') == ""
        heading, shape = self.layout.heading, self.layout.shape
        repeated = lines.str.strip_chars(PADDING).is_in([line.strip(PADDING) for line in heading])
        repeated &= suspect & ~blank
        if repeated.any() and shape.kinds[0] is not Kind.TEXT:
            # Each block of a recording may repeat the settings too, with other values.
            labels = [cell for line in heading for cell in split(line, shape.separator)[:1]]
            words = [label for label in labels if kind_of(label) is Kind.TEXT]
            repeated |= self.table["0"].is_in(words).fill_null(False)
        for skipped, what in ((blank & suspect, "blank"), (repeated, "repeated heading")):
            skipped = skipped & self.keep
            if skipped.any():
                self.keep &= ~skipped
                self.notes.append(f"Skipped {what} {self._count_lines(skipped)}.")

    def check_widths(self, width: int, strict: bool) -> None:
        """A surplus number, or a gap in aligned columns, may have moved a row's other cells."""
        shape = self.layout.shape
        surplus = self.keep & self.table[str(width)].str.contains(r"^[-+.]?\d").fill_null(False)
        if surplus.any() and strict:
            raise self._fault(
                surplus,
                f"has more fields than the table's {width}. A decimal comma or a lost line break "
                "can cause that; correct the line",
            )
        if surplus.any():
            self.notes.append(f"Ignored surplus fields in {self._count_lines(surplus)}.")
        if shape.separator == SPACES and width > 1:
            short = self.keep & self.table[str(shape.keys[-1])].is_null()
            if short[:-1].any():
                raise self._fault(
                    short, "has too few fields to tell which is which. Write NaN in the empty ones"
                )
            if short[-1]:
                self._drop_last("it is cut short")

    def check_cells(self, choice: Choice, values: pl.Series, marker: float | str | None) -> None:
        """Each cell of the signal is a finite number or says that it is missing."""
        cells = self.table[str(choice.position)]
        odd = self.keep & cells.is_not_null() & (values.is_null() | values.is_infinite())
        if not odd.any():
            return
        markers = [*MISSING_WORDS, *MISSING_MARKS, str(marker).strip(PADDING).lower()]
        bad = odd & ~cells.str.to_lowercase().is_in(markers).fill_null(True)
        if bad.any():
            row = bad.arg_true()[0]
            line = self.layout.first_line + row
            skip = f" If it is part of the heading, set the skip option to {line - (row > 0)}."
            raise UnreadableFile(
                f"Line {line}: '{printable(cells[row])}' in '{choice.label}' is not a finite "
                "number. Correct it or, if it marks a missing sample, set the missing option to "
                f"it.{skip if row < NEAR_THE_TOP else ''}",
                choice.labels if bad.sum() > self.count / 2 else (),
            )

    def skip_count(self, first: list[str]) -> bool:
        """Leave out a first row that gives the number of rows below it for each column."""
        if (
            len(first) < 2
            or self.count < NEAR_THE_TOP
            or set(first) - {""} != {str(self.count - 1)}
        ):
            return False
        self.keep[0] = False
        self.notes.append(f"Ignored line {self.layout.first_line}: it counts the rows.")
        return True

    def check_units(self, position: int) -> None:
        """A meter that changes its range writes 950 mV and then 1.2 V."""
        cells = self.table[str(position)]
        units = self.kept(cells).drop_nulls().unique(maintain_order=True)
        scaled = [
            re.fullmatch(r"[pnuµμmkM]?(V|A|W|s|g|Pa|Hz|Ohm|Ω) ?(AC|DC)?", unit)
            for unit in units[:9]
        ]
        if len(units) > 1 and all(scaled):
            other = self.keep & (cells == units[1]).fill_null(False)
            raise self._fault(other, f"is not in {units[0]} like those above. Use one unit")

    def check_times(self, position: int, times: Floats) -> None:
        """Rows with a label for a time are no samples."""
        cells = self.table[str(position)]
        if np.isnan(times).any():
            worded = cells.str.contains(r"^\p{L}\D*$") & ~cells.str.to_lowercase().is_in(
                MISSING_WORDS
            )
            if (worded := self.keep & worded.fill_null(False)).any():
                raise self._fault(worded, "has text in place of a time. Remove the line")
            if cells.null_count() == 1 + (~self.keep & cells.is_null()).sum() and cells[-1] is None:
                self._drop_last("it has no time, like a row of totals")

    def check_sources(self, position: int, steps: Floats, named: bool) -> None:
        """Several sensors' rows are not one signal, whether they take turns or follow each other.

        The column may tell the sensors apart, and is `named` if its name says so. The `steps` are
        those of the time from row to row.
        """
        same, back = steps == 0, steps < 0
        if not named and same.mean() < 0.3 and not back.any():
            return
        labels = self.kept(self.table[str(position)])
        if not 1 < labels.drop_nulls().n_unique() <= len(labels) / 2:
            return
        changes = (labels[1:] != labels[:-1]).fill_null(False).to_numpy()
        restarts = min(back, steps > 0, key=np.count_nonzero)  # the newest may come first
        if (
            (named and changes.mean() > 0.3)
            or (same.mean() >= 0.3 and changes[same].mean() > 0.9)
            or (restarts.any() and np.array_equal(restarts, changes))
        ):
            examples = ", ".join(
                map(printable, labels.drop_nulls().unique(maintain_order=True)[:2])
            )
            raise UnreadableFile(
                f"The rows belong to several signals, which column {position + 1} tells apart "
                f"({examples}). Give each signal its own column or file."
            )

    def _drop_last(self, reason: str) -> None:
        self.keep[-1] = False
        self.notes.append(f"Ignored line {self.layout.first_line + len(self.keep) - 1}: {reason}.")

    def _count_lines(self, lines: pl.Series) -> str:
        first, count = self.layout.first_line + lines.arg_true()[0], lines.sum()
        return f"line {first}" + (f" and {count - 1:,} more" if count > 1 else "")

    def _fault(self, lines: pl.Series, problem: str) -> UnreadableFile:
        row = lines.arg_true()[0]
        text = self.layout.body.split("\n", row + 1)[row]
        return UnreadableFile(
            f"Line {self.layout.first_line + row} ('{printable(text)}') {problem}."
        )

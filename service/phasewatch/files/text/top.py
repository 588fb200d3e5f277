"""The line where heading and samples meet, which may belong to either.

A heading can hold numbers, and a first row can hold a word. Where the rows below give reason to
doubt, the user is asked for `skip`, which settles the matter.
"""

import re

import numpy as np

from phasewatch.files.block import ENOUGH, lies_apart
from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.roles import is_unix_time
from phasewatch.files.text.cells import NUMBER, roughly
from phasewatch.files.text.fields import has_content, split
from phasewatch.files.text.heading import INTERVAL, RATE, Heading
from phasewatch.files.text.layout import Layout

FEWEST = 6  # rows that show how a column is written
# A column may well be called "error" or "fault".
FAULT = re.compile(r"ERROR|(?i:err|over(flow|load|range)?|bad|invalid|timeout)")


def check_last_heading(layout: Layout, heading: Heading, rows: list[list[str]]) -> list[str]:
    """Refuse a line like `ERR,1.5` right above the rows: but for a word, it is one of them."""
    line, number = "".join(layout.heading[-1:]), layout.first_line - 1
    cells = split(line, layout.shape.separator)
    if not has_content(line) or cells[0].endswith(("=", ":")):
        return []
    if RATE.search(line) or INTERVAL.search(line):
        return []

    def is_sample(position: int) -> bool:
        cell, below = cells[position], _column(rows, position)
        if not NUMBER.fullmatch(cell):
            return len(heading.rows) > 1 and bool(FAULT.fullmatch(cell))
        alike = 2 * sum(_is_bare(other) == _is_bare(cell) for other in below) > len(below)
        return alike and not any(lies_apart(v, roughly(below), 0.5) for v in roughly([cell]))

    keys = layout.shape.keys
    if layout.shape.fits(cells) and 2 * sum(map(is_sample, keys)) >= len(keys):
        raise UnreadableFile(
            f"Line {number} ('{printable(line)}') may be a damaged first row. Correct it or, if it "
            f"is no sample, set the skip option to {number}."
        )
    if len(keys) == 1 and re.search(r"\d[.,]\d", line):
        return [f"Took line {number} ('{printable(line)}') for a heading, not a sample."]
    return []


def check_first_row(
    layout: Layout, heading: Heading, rows: list[list[str]], position: int, count: int
) -> list[str]:
    """Refuse a first row that looks like a count, a rate, a start time or pandas' names `0,1,2`.

    `rows` are some of the table's `count`, and the column at `position` is one that was chosen.
    """
    if heading.names and count - 1 not in roughly(_column(rows[:1], position)):
        return []
    values = roughly(cells := _column(rows, position))
    if values.size < FEWEST or not NUMBER.fullmatch(cells[0]):
        return []
    first, rest = values[0], values[2:]  # the second may be a setting too
    decimals = not any(map(_is_bare, cells[2:]))
    doubtful = first == count - 1 and lies_apart(first, rest, 0)
    odd = not heading.names and lies_apart(first, rest, 3)
    if not heading.names and rows[0] == list(map(str, range(len(rows[0])))):
        smooth = any(_leads_into(_column(rows, key)) for key in layout.shape.keys)
        fractions = 2 * sum(map(_is_bare, cells)) < len(cells)
        doubtful, odd = (
            doubtful or (not smooth and (fractions or lies_apart(first, rest, 1))),
            False,
        )
    rate = bool(is_unix_time(first) and values[1] % 1 == 0 and lies_apart(values[1], rest, 0))
    line = f"{layout.first_line} ('{printable(layout.body[:200].partition(chr(10))[0])}')"
    if doubtful or (odd and ((decimals and _is_bare(cells[0])) or is_unix_time(first))):
        raise UnreadableFile(
            f"Line {line} is unlike the rows below, and may be a header, a count or a start time. "
            f"Set the skip option to {layout.first_line + rate} if it is no "
            "sample, or to 0 to keep this one."
        )
    return [f"The sample in line {line} is far from all the others."] if odd else []


def _leads_into(cells: list[str]) -> bool:
    """Whether the first value is where a smooth signal or a counter would have begun."""
    values = roughly(cells)
    if values.size < FEWEST or any(re.fullmatch(r"-?\d+\.0+", cell) for cell in cells):
        return False  # a program that writes 2.0 does not write 0
    bends = np.abs(np.diff(values[:ENOUGH], 2))
    return bool(bends[0] <= 2 * bends[1:].max() + 1e-9 and np.median(bends) < 0.7 * values.std())


def _column(rows: list[list[str]], position: int) -> list[str]:
    return [row[position] for row in rows if position < len(row)]


def _is_bare(cell: str) -> bool:
    """Whether the number is written without decimals."""
    return cell.lstrip("+-").isdigit()

"""The line where heading and samples meet, which may belong to either.

A heading can hold numbers, and a first row can hold a word. Where the rows below give reason to
doubt, the user is asked for `skip`, which settles the matter. A slighter doubt gets a note.
"""

import re

from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.signal import lies_apart
from phasewatch.files.text.cells import NUMBER, roughly
from phasewatch.files.text.clock import is_unix_time
from phasewatch.files.text.fields import has_content, split
from phasewatch.files.text.heading import INTERVAL, RATE, Heading
from phasewatch.files.text.layout import Layout
from phasewatch.signals.samples import Floats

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
        cell, below = cells[position], [row[position] for row in rows if position < len(row)]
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
    layout: Layout, heading: Heading, rows: list[list[str]], position: int, values: Floats
) -> list[str]:
    """Refuse a first row that looks like a count, a rate, a start time or pandas' names `0,1,2`."""
    first, rest = values[0], values[2:]  # the second may be a setting too
    doubtful = first == values.size - 1 and lies_apart(first, rest, 0)
    slightly = False
    if not heading.names:
        below = [row[position] for row in rows[2:] if position < len(row)]
        decimals = bool(below) and not any(map(_is_bare, below))
        if rows[0] == list(map(str, range(len(rows[0])))):
            # Many a signal starts with 0 or 0,1; but not if its program writes 2.0 or 2.50.
            padded = any(re.search(r"\.\d*0$", cell) for cell in below)
            doubtful |= (decimals and (padded or len(rows[0]) > 2)) or lies_apart(first, rest, 1)
            slightly = decimals
        elif slightly := lies_apart(first, rest, 3):
            bare = decimals and _is_bare(rows[0][position])
            doubtful |= bare or is_unix_time(first)

    number, line = layout.first_line, printable(layout.body[:200].partition("\n")[0])
    if doubtful:
        raise UnreadableFile(
            f"Line {number} ('{line}') is unlike the rows below, and may be a header, a count or a "
            "start time. Set the skip option to the number of lines above the samples "
            f"({number} or more), or to 0 to keep this one."
        )
    if slightly:
        return [
            f"Took line {number} ('{line}') for a sample. If it is none, set the skip option to "
            f"{number}."
        ]
    return []


def _is_bare(cell: str) -> bool:
    """Whether the number is written without decimals."""
    return cell.lstrip("+-").isdigit()

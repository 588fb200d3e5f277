"""What the lines above a table say: the columns' names and units, the rate and the start.

A heading can hold numbers, and a first row can hold a word. Where the rows below give reason to
doubt, the user is asked for `skip`, which settles the matter.
"""

import re
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from phasewatch.files.channels import PART_NAMES, SECONDS, UNIT, UNIT_OF_TIME, is_unix_time
from phasewatch.files.dates import as_stamp, read_stamps
from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.options import Request
from phasewatch.files.recording import ENOUGH, lies_apart
from phasewatch.files.text.cells import (
    NUMBER,
    PADDING,
    SPACES,
    Kind,
    filled_width,
    has_content,
    is_comment,
    kind_of,
    roughly,
    split,
)
from phasewatch.files.text.layout import Layout, Shape
from phasewatch.files.timing import Times

NEAREST = 8
NAME = re.compile(r"[\w%]")
_VALUE = r"(?P<value>\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
_THEN = r"[ _]?(?:[(\[]?(?P<before>{0})\b[)\]]?)?[\s:=,;\"']{{1,40}}{1} ?(?P<after>[a-zµμ/]*)"
_EPOCH = r"epoch[ _]?(?:period|length)|(?:log(?:ging)?|recording)[ _]interval|time[ _]?step"
RATE = re.compile(
    r"(?i)(?:sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)|\bfs|\bsrate|abtastrate|date format \S+ at)"
    + _THEN.format("[kmg]?hz", _VALUE)
)
INTERVAL = re.compile(
    r"(?i)(?:sampl(?:e|ing)[ _]?(?:interval|period)|\bdelta[ _]?[xt]|\bdt"
    r"|\bincrement|\btinc|^\W{0,3}interval|" + _EPOCH + ")" + _THEN.format(UNIT_OF_TIME, _VALUE),
    re.MULTILINE,
)
CLOCK_INTERVAL = re.compile(
    rf"(?i)(?:{_EPOCH}|interval)(?: ?\(h+:mm:ss\))?[\s:=,;\"']{{1,40}}(\d+):(\d\d):(\d\d(?:\.\d+)?)"
)
# A line's label, and the date or time after it.
START = re.compile(
    r"(?i)^\W*(?P<label>(?:(?:recording|measurement|data|log(?:ging)?)[ _])?(?:start(?:ed)?|begin)"
    r"(?:[ _]?(?:date|time|at|and|/))*|date|time)(?: ?\([^)]*\))?[\s:=,;\"']+(?P<value>.*\w)"
)
HERTZ = {
    **dict.fromkeys(("", "hz", "hertz", "sps", "s/s", "sa/s", "samples/s", "samples/sec"), 1.0),
    **dict.fromkeys(("khz", "ks/s", "ksa/s"), 1e3),
    **dict.fromkeys(("mhz", "ms/s", "msa/s"), 1e6),
}
FEWEST = 6  # rows that show how a column is written
# A column may well be called "error" or "fault".
FAULT = re.compile(r"ERROR|(?i:err|over(flow|load|range)?|bad|invalid|timeout)")


@dataclass(frozen=True)
class Heading:
    names: list[str]
    """Empty when the table has no row of names."""
    rows: list[list[str]]
    """All rows that label the columns: groups, names, descriptions, units."""

    def above(self, position: int) -> tuple[str, ...]:
        return tuple(row[position] for row in self.rows if position < len(row) and row[position])

    def unit(self, position: int) -> str | None:
        """The column's cell in a row of units, which is one where some cell is a common unit."""
        for row in self.rows:
            units = row is not self.names and any(cell and UNIT.fullmatch(cell) for cell in row)
            if units and position < len(row) and kind_of(row[position]) is Kind.TEXT:
                return row[position].strip("()[]-")
        return None


def read_heading(layout: Layout) -> Heading:
    """Find the rows that have a cell over every column, and the one among them that names them."""
    shape = layout.shape
    lines = [line for line in layout.heading if line.strip(PADDING + shape.separator)][-NEAREST:]
    # NumPy and gnuplot write the names as a comment, but a row of names that is no comment wins.
    plain = _label_rows([line for line in lines if not is_comment(line)], shape)
    rows = plain or _label_rows([line.lstrip("#%/ ") for line in lines[-2:]], shape)
    if plain and is_comment(lines[-1]):  # units, of which the first is `#` or `%`
        units = split(lines[-1], shape.separator)
        if len(units) == len(shape.kinds) > 1 and units[0] in ("#", "%"):
            rows = [*rows, units]
    if not rows:
        return Heading([], [])

    def merit(row: list[str]) -> tuple[int, bool, int]:
        words = {cell for cell in row if kind_of(cell) is Kind.TEXT}
        names = {row[key] for key in shape.keys if not UNIT.fullmatch(row[key])} & words
        parts = {name for name in names if name.lower() in PART_NAMES}
        names -= parts if len(parts) > 2 else set()  # `yr mo dy` may be units
        return (len(names), len(row) <= len(shape.kinds), len(words)) if names else (0, False, 0)

    # Among equals, the names come before descriptions and units. But they come after comments, and
    # after a narrow table's titles and settings, which are as wide as it is.
    last = (len(shape.kinds) <= 2 or not plain) and any(merit(row)[0] for row in rows)
    return Heading(max(reversed(rows) if last else rows, key=merit), rows)


def _label_rows(lines: list[str], shape: Shape) -> list[list[str]]:
    width, last = len(shape.kinds), shape.keys[-1]
    rows = []
    for line in lines:
        cells = split(line, shape.separator)
        if len(cells) == width - 1 and line.startswith('"') and shape.separator != ",":
            cells.insert(0, "")  # R writes no name above its row names
        elif filled_width(cells) > width > 1 and cells[0].endswith(("=", ":")):
            del cells[0]  # the label of the line, as in `Title=  ECG  BP`, is above no column
        elif shape.separator == SPACES and len(cells) != width:
            cells = _spaced_names(line.strip(PADDING), width)
        if len(cells) > last and NAME.search(cells[last]) and not _is_setting(cells, width):
            rows.append(cells[: max(width, filled_width(cells))])
    return rows


def _is_setting(cells: list[str], width: int) -> bool:
    """Whether the line is one like `gain=2` or, above a single column, `Unit,µV`."""
    if width == 1:
        return bool(re.match(r"[^(\[]*(=|: |[,;](\S|$))", cells[0]))
    return 3 * sum("=" in cell for cell in cells) > max(3, filled_width(cells))


def _spaced_names(line: str, width: int) -> list[str]:
    """Names above aligned columns may hold spaces themselves: `Time (s)  Left arm`."""
    readings = ([line], re.split(r"\s{2,}|\t", line), re.split(r"\s+(?![\s(\[])", line))
    return next((cells for cells in readings if len(cells) == width), [])


def stated_rate(layout: Layout, heading: Heading) -> float | None:
    """The sample rate, if the file gives it or the interval above or beside the table."""
    stacked = (" ".join(heading.above(i)) for i in range(len(heading.names)))
    # The mark keeps a column called `interval` from taking the first sample as its value.
    lines = [*layout.heading, *stacked, "#", *layout.body[:2000].split("\n")]
    text = "\n".join(line[:2000] for line in lines)
    if found := CLOCK_INTERVAL.search(text):
        seconds = 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3])
        if seconds:
            return 1 / seconds
    for found in chain(RATE.finditer(text), INTERVAL.finditer(text)):
        value = float(found["value"].replace(",", "."))
        unit = (found["before"] or found["after"]).lower()
        unit += "s" * (unit in ("minute", "hour", "day"))
        if not value or re.fullmatch(r"[1-9]\d{0,2},\d{3}", found["value"]):
            continue  # 1,000 may be one or a thousand
        if found.re is RATE and unit in HERTZ:
            return value * HERTZ[unit]
        if found.re is INTERVAL and (unit in SECONDS or (not unit and value < 1)):
            return 1 / value / SECONDS.get(unit, 1)
    return None


def stated_start(layout: Layout, request: Request) -> Times | None:
    """The date and time of the first row, if the lines above the table give both."""
    facts: dict[str, str] = {}
    lines = (START.match(line[:200]) for line in layout.heading)
    # A bare date may be that of the export, so it counts only beside a time, and after a start.
    for line in sorted(filter(None, lines), key=lambda line: len(line["label"]) == 4):
        value = re.sub(r"[\"']*[,;\t][\"']*(?=\d+:)", " ", line["value"])
        value = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", value)
        if stamp := as_stamp(value):
            date, time = stamp["date"] or stamp["then"], stamp["time"] or stamp["first"]
            if len(line["label"]) > 4 or not (date and time):
                facts = {k: v for k, v in (("date", date), ("time", time)) if v} | facts
    if len(facts) < 2:
        return None
    stamp_text = pl.Series([f"{facts['date']} {facts['time']}"])
    start = read_stamps(stamp_text, request)
    return start if start and np.isfinite(start.values[0]) else None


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

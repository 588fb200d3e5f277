"""Finding the table in an instrument's export: its columns, and where its rows begin and end.

The shape of a row is learnt from the depth of the file, where there are only rows. The table then
runs from the first line of that shape to the last, and anything between must be a row.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.text.cells import DAMAGED, LONGEST, MISSING_WORDS, Kind, kind_of
from phasewatch.files.text.fields import BLANK, filled_width, has_content, lines_of, split

MAX_COLUMNS = 5000
MAX_HEADING = 20_000
MAX_FOOTER = 1000
SUMMARY = re.compile(
    r"(?i)((grand )?totals?|sum|summe|count|mean|average|avg|median|"
    r"(min|max)(imum)?|std ?(dev)?)\W*"
)


@dataclass(frozen=True)
class Shape:
    """What the rows of a table look like."""

    separator: str
    kinds: list[Kind]
    keys: list[int]
    """The columns in which most rows have a number or a time."""
    marker: str | None
    """The user's word for a missing sample."""

    def resembles(self, cells: list[str]) -> bool:
        """Whether the line opens as a row does. A line of settings opens with its label."""
        for position in (key for key in self.keys if key < len(cells)):
            cell = cells[position]
            kind = Kind.MISSING if cell == self.marker else kind_of(cell)
            if kind is not Kind.MISSING:
                # A damaged first sample must be reported, not dropped as a heading.
                damaged = kind is Kind.TEXT and len(cell) < LONGEST and DAMAGED.fullmatch(cell)
                return kind is self.kinds[position] or bool(damaged)
        return cells == [""] or any(
            cell.lower() in MISSING_WORDS or cell == self.marker for cell in cells[self.keys[0] :]
        )

    def fits(self, cells: list[str]) -> bool:
        return len(cells) > self.keys[-1] and filled_width(cells) <= len(self.kinds)


@dataclass(frozen=True)
class Layout:
    shape: Shape
    heading: list[str]
    """The lines above the first row."""
    body: str
    first_line: int
    notes: list[str]


def find_shape(lines: list[str], separator: str, marker: str | None) -> Shape:
    """The shape of the rows among some lines of a file."""
    if any(line.count(separator) > 20 * MAX_COLUMNS for line in lines):
        raise UnreadableFile(f"The table has more than {MAX_COLUMNS:,} columns.")
    rows = [split(line, separator) for line in lines]
    kinds = [[Kind.MISSING if cell == marker else kind_of(cell) for cell in row] for row in rows]
    numbers = Counter[int]()
    for row in kinds:
        numbers[len(row)] += sum(kind not in (Kind.TEXT, Kind.MISSING) for kind in row)
    usual = max(numbers, key=numbers.__getitem__)
    if usual > MAX_COLUMNS:
        raise UnreadableFile(f"The table has more than {MAX_COLUMNS:,} columns.")
    # A width that only the odd line has belongs to a footer, or to a fault that must be reported.
    widths = Counter(map(len, kinds))
    width = max(w for w in widths if w == usual or widths[w] > max(2, len(kinds) / 10))
    kinds = [row for row in kinds if usual <= len(row) <= width]

    columns, shares = [], {}
    for position in range(width):
        seen = Counter(row[position] for row in kinds if position < len(row))
        seen.pop(Kind.MISSING, None)
        # A signal with many unreadable cells is still a signal, and not a column of text.
        kind = max(seen, key=lambda k: seen[k] / (4 if k is Kind.TEXT else 1), default=Kind.MISSING)
        columns.append(kind)
        if kind not in (Kind.TEXT, Kind.MISSING):
            shares[position] = seen[kind] / len(kinds)
    if not {Kind.NUMBER, Kind.QUANTITY} & set(columns):
        raise UnreadableFile(
            f"The file holds no column of numbers; it ends with: {printable(lines[-1])}"
        )
    keys = [position for position, share in shares.items() if 2 * share >= max(shares.values())]
    return Shape(separator, columns, keys, marker)


def find_layout(text: str, shape: Shape, skipped: int) -> Layout:
    """Cut the text into heading, rows and footer. `skipped` lines came before the text."""
    heading: list[str] = []
    run: list[tuple[int, int, bool]] = []  # lines that open like rows: number, offset, and fit
    named = False
    for number, (offset, line) in enumerate(islice(lines_of(text), MAX_HEADING)):
        heading.append(line)
        if not has_content(line):
            continue
        cells = split(line, shape.separator)
        if not shape.resembles(cells) or _is_numbering(cells):
            run, named = [], len(cells) > max(1, shape.keys[-1])
            continue
        run.append((number, offset, shape.fits(cells)))
        # Text in a column that is empty further down is a setting, beside the rows or above them.
        labelled = shape.kinds[0] is Kind.MISSING and kind_of(cells[0]) is Kind.TEXT
        filled = any(kind_of(cell) is not Kind.MISSING for cell in cells)
        if shape.fits(cells) and filled and not labelled:
            break
    if not run:
        raise UnreadableFile("Found no row of numbers near the top. Set the skip option.")
    first, start, fits = run[0]
    if not fits and not named:  # a title or the table's size, or else a short row
        raise UnreadableFile(
            f"Line {skipped + first + 1} ('{printable(heading[first])}') has another number of "
            "fields than the rows below. If it is no sample, set the skip option to "
            f"{skipped + run[-1][0]}."
        )

    end, footer = _find_end(text, start, shape)
    notes = []
    if footer:
        more = f" and {len(footer) - 1} more lines" if len(footer) > 1 else ""
        notes.append(f"Ignored '{printable(footer[-1])}'{more} below the table.")
    return Layout(shape, heading[:first], text[start:end], skipped + first + 1, notes)


def _is_numbering(cells: list[str]) -> bool:
    """Whether this is the header that pandas writes above an index and unnamed columns."""
    return len(cells) > 1 and cells == ["", *map(str, range(len(cells) - 1))]


def _find_end(text: str, start: int, shape: Shape) -> tuple[int, list[str]]:
    """Where the last row ends, and the lines with content below it, from the bottom up."""
    end = text.find("\n", len(text.rstrip(BLANK + "\n")))
    end = len(text) if end < 0 else end
    footer = []
    for _ in range(MAX_FOOTER):
        begin = text.rfind("\n", 0, end) + 1
        line = text[begin:end]
        if begin <= start:
            break
        if has_content(line):
            cells = split(line, shape.separator)
            # "60 rows" is prose, but a full row with a flag after it is a row.
            surplus = cells[len(shape.kinds) :][:1]
            prose = any(kind_of(cell) is Kind.TEXT for cell in surplus if cell[:1] != "#")
            prose = prose and sum(kind_of(cell) is not Kind.TEXT for cell in cells) < 2
            if shape.resembles(cells) and not prose and not SUMMARY.fullmatch(cells[0]):
                break
            footer.append(line)
        end = begin - 1
    return end, footer

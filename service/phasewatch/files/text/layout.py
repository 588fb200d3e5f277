"""Finding the table in an instrument's export: its columns, and where its rows begin and end.

The shape of a row is learnt from the depth of the file, where there are only rows. The table then
runs from the first line of that shape to the last, and anything between must be a row.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise

from phasewatch.files.channels import MAX_CHANNELS, UNIT
from phasewatch.files.dates import LONGEST
from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.text.cells import (
    BLANK,
    DAMAGED,
    MISSING_WORDS,
    NUMBER,
    QUANTITY,
    SPACES,
    Kind,
    Mark,
    filled_width,
    has_content,
    kind_of,
    lines_of,
    split,
)

MAX_HEADING = 20_000
MAX_FOOTER = 1000
SUMMARY = r"(grand )?totals?|sum(me)?|count|mean|average|avg|median|m(in|ax)(imum)?|std ?(dev)?|sd"
NEAR, RUN = 4000, 6  # the characters beside a blank line that are looked at, and the rows of them
_BLANK_LINE = re.compile(r"\n(?:[ \t,;]*\n)+")
SECTION = re.compile(r"^\[[A-Za-z][^\]\n]*\][ \t]*$", re.MULTILINE)
COUNTED = 8  # fewer rows than this may rise by chance


@dataclass(frozen=True)
class Shape:
    """What the rows of a table look like."""

    separator: str
    kinds: list[Kind]
    keys: list[int]
    """The columns in which most rows have a number or a time."""
    markers: frozenset[str]
    """The user's words for a missing sample."""
    labels: frozenset[str]
    """The words that several rows have."""

    def summarises(self, cells: list[str]) -> bool:
        """Whether the line is one like `Max,12`, above the rows or below them."""
        filled = list(filter(None, cells))
        ends = [*filled[:1], *(cell for cell in filled[-1:] if cell.lower()[:3] in ("min", "max"))]
        worded = any(
            re.fullmatch(rf"(?i)({SUMMARY})( value)?\W*", e) for e in {*ends} - self.labels
        )
        return worded and any(map(NUMBER.match, cells))

    def resembles(self, cells: list[str]) -> bool:
        """Whether the line opens as a row does. A line of settings opens with its label."""
        for position in (key for key in self.keys if key < len(cells)):
            cell = cells[position]
            kind = kind_of(cell, self.markers)
            if kind is not Kind.MISSING:
                # A damaged first sample must be reported, not dropped as a heading.
                damaged = kind is Kind.TEXT and len(cell) < LONGEST and DAMAGED.fullmatch(cell)
                return kind is self.kinds[position] or bool(damaged)
        return cells == [""] or any(
            cell.lower() in (*MISSING_WORDS, *self.markers) for cell in cells[self.keys[0] :]
        )

    def names_columns(self, cells: list[str]) -> bool:
        worded = self.fits(cells) and all(kind_of(cells[key]) is Kind.TEXT for key in self.keys)
        return worded and sum(map(bool, cells)) > 1

    def is_sound(self, cells: list[str]) -> bool:
        return self.fits(cells) and all(kind_of(cells[k]) is self.kinds[k] for k in self.keys)

    def runs_on(self, rows: list[list[str]]) -> bool:
        """Whether these are rows, each with a later time or number than the one before."""
        if not all(self.fits(row) and self.resembles(row) for row in rows):
            return False
        firsts = [(len(row[self.keys[0]]), row[self.keys[0]]) for row in rows]
        return all(before < after for before, after in pairwise(firsts))

    def rows_of(self, text: str) -> list[list[str]]:
        return [split(line, self.separator) for line in text.split("\n") if has_content(line)]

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


def find_shape(lines: list[str], separator: str, markers: frozenset[str]) -> Shape:
    """The shape of the rows among some lines of a file."""
    rows = [split(line, separator)[: MAX_CHANNELS + 1] for line in lines]
    kinds = [[kind_of(cell, markers) for cell in row] for row in rows]
    numbers = Counter[int]()
    for row in kinds:
        numbers[len(row)] += sum(kind not in (Kind.TEXT, Kind.MISSING) for kind in row)
    usual = max(numbers, key=numbers.__getitem__)
    if usual > MAX_CHANNELS:
        raise UnreadableFile(f"The table has more than {MAX_CHANNELS:,} columns.")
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
        if kind is Kind.QUANTITY and _is_code(
            {row[position] for row in rows if position < len(row)}
        ):
            kind = Kind.TEXT
        columns.append(kind)
        if kind not in (Kind.TEXT, Kind.MISSING):
            shares[position] = seen[kind] / len(kinds)
    keys = [position for position, share in shares.items() if 2 * share >= max(shares.values())]
    uses = Counter(cell for row in rows for cell in row if cell[:1].isalpha())
    shape = Shape(separator, columns, keys, markers, frozenset(c for c in uses if uses[c] > 1))
    # Prose, markup and code hold numbers too, but not in most of their lines.
    alike = (shape.fits(row) and shape.resembles(row) for row in rows if keys)
    prose = separator == SPACES and 3 * sum(alike) < len(rows)
    if prose or not {Kind.NUMBER, Kind.QUANTITY} & set(columns):
        last = printable(lines[-1])
        raise UnreadableFile(f"The file holds no column of numbers; it ends with: {last}")
    return shape


def _is_code(cells: set[str]) -> bool:
    """Whether a column holds a device's number such as 42QRST, and no reading with its unit."""
    found = [quantity for cell in cells if (quantity := QUANTITY.fullmatch(cell))]
    return len(found) == 1 and found[0]["unit"].isalpha() and not UNIT.fullmatch(found[0]["unit"])


def longest_section(text: str) -> str:
    """Of a file in `[Sections]`, the one that holds most of it. Those above become comments."""
    marks = SECTION.finditer(text if SECTION.search(text[:2000]) else "")
    starts = [mark.start() for mark in marks]
    spans = sorted(pairwise([*starts, len(text)]), key=lambda span: text.count("\n", *span))
    if len(spans) < 2 or 2 * text.count("\n", *spans[-2]) > text.count("\n", *spans[-1]):
        return text
    start, end = spans[-1]
    return "#" + text[:start].replace("\n", "\n#") + text[start:end]


def find_layout(text: str, shape: Shape, skipped: int) -> Layout:
    """Cut the text into heading, rows and footer. `skipped` lines came before the text."""
    heading: list[str] = []
    run: list[tuple[int, int, bool]] = []  # lines that open like rows: number, offset, and fit
    named, notes = False, []
    if above := _table_above(text, shape):
        lines = text.count("\n", 0, above)
        notes.append(f"Ignored another table above line {skipped + lines + 1}.")
        text = "#" + text[:above].replace("\n", "\n#")[:-1] + text[above:]
    for number, (offset, line) in enumerate(islice(lines_of(text), MAX_HEADING)):
        heading.append(line)
        if not has_content(line):
            continue
        cells = split(line, shape.separator)
        if shape.summarises(cells):
            heading[-1], run = "", []
            notes.append(f"Ignored '{printable(line)}' above the table.")
            continue
        numbering = len(cells) > 1 and cells == ["", *map(str, range(len(cells) - 1))]  # pandas'
        if numbering or not shape.resembles(cells):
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
    if legend := _legend_below(text, start, end, shape, heading):
        end, footer = legend, list(filter(has_content, text[legend:].split("\n")))[::-1]
    if footer:
        more = f" and {len(footer) - 1} more lines" if len(footer) > 1 else ""
        notes.append(f"Ignored '{printable(footer[-1])}'{more} below the table.")
    return Layout(shape, heading[:first], text[start:end], skipped + first + 1, notes)


def _table_above(text: str, shape: Shape) -> int:
    """Where the table's own names begin, if rows under other names come first. Otherwise 0."""
    top = text[: min(len(text) // 3, 100 * MAX_HEADING)]
    if not (blanks := [found.end() for found in _BLANK_LINE.finditer(top)]):
        return 0
    start, latest, names, first, above = 0, 0, None, None, list[str]()
    for offset, line in islice(lines_of(text), top.count("\n", 0, blanks[-1]) + 20):
        cells = split(line, shape.separator)
        if not has_content(line) or not shape.fits(cells):
            continue
        if shape.names_columns(cells):
            latest, names = offset, cells
        elif shape.resembles(cells):
            if above and names != first and not shape.runs_on([above, cells]):
                rows = shape.rows_of(text[offset : offset + NEAR])[:RUN]
                start = latest if shape.runs_on(rows) else start
            first, above = names, cells
    return start


def _legend_below(text: str, start: int, end: int, shape: Shape, heading: list[str]) -> int:
    """Where a blank line near the end parts the rows from words or another table. Otherwise 0."""
    first = end - min((end - start) // 3, 100 * MAX_FOOTER)
    known = [split(line, shape.separator) for line in heading[-RUN:]]
    for blank in islice(_BLANK_LINE.finditer(text, first, end), MAX_FOOTER):
        rest = text[blank.end() : min(end, blank.end() + NEAR)]
        line = rest.partition("\n")[0]
        cells = split(line, shape.separator)
        keys = [kind_of(cells[key], shape.markers) for key in shape.keys if key < len(cells)]
        if not has_content(line) or line in heading or keys[:1] != [Kind.TEXT]:
            continue
        below = list(filter(shape.is_sound, rows := shape.rows_of(rest)))
        # Rows under no names of their own are more of this table, such as a second run.
        named = any(shape.names_columns(row) and row not in known for row in rows)
        above = shape.rows_of(text[max(start, blank.start() - NEAR) : blank.start()])[-RUN:]
        anew = named and shape.runs_on(above) and not shape.runs_on(above[-1:] + below[:1])
        if anew if below else end < blank.end() + NEAR:
            return blank.start()
    return 0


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
            if shape.resembles(cells) and not prose and not shape.summarises(cells):
                break
            footer.append(line)
        end = begin - 1
    return end, footer


def commas_separate(text: str, sampled: list[str], given: Mark | None) -> bool:
    """Decide from the user's word, the names above, or digits that only one reading explains."""
    numeric = [line.strip() for line in sampled if re.match(r"\s*[-+−]?[\d,]", line)]
    if not numeric or not all(map(_is_one_number, numeric)):
        return True
    above, leading = _top(text)
    rows = [line.split(",") for line in max(leading, numeric, key=len)]
    pairs = [row for row in rows if len(row) > 1]
    if given:
        return given == "point"
    if not pairs or len(rows) - len(pairs) > (len(rows[-1]) == 1) + len(rows) // 50:
        return False
    left, right = ([row[side] for row in pairs] for side in (0, 1))
    if _counts(left, beside=right) or _counts(right, beside=left):
        return True
    named = len(split(above, ",")) > 1
    fractions = "-0" in left or any(re.match(r"0\d|\d+[eE]", digits) for digits in right)
    if fractions and (not named or ", " in above or "-0" in left):  # "Voltage, V" is one name
        return False
    if not fractions and (named or len(pairs[0]) > 2):
        return True
    if not named and (
        len(above.split()) == 1 or above.rstrip().endswith((")", "]"))
    ):  # one name, not a title
        return False
    raise UnreadableFile(
        f"'{printable(','.join(pairs[0]))}' may be one number with a decimal comma, or two columns."
        " Set the decimal option to comma for one number, or to point for two columns."
    )


def refuse_split_numbers(layout: Layout) -> None:
    """Refuse `0,11,76` under `time,value`: decimal commas in a file that commas also separate."""
    above = [line for line in layout.heading if has_content(line)]
    if layout.shape.separator != "," or not above:
        return
    names, (_, row) = split(above[-1], ","), next(lines_of(layout.body))
    worded = len(names) > 1 and all(kind_of(name) is Kind.TEXT for name in names)
    if worded and re.search(r"\d,\d+(,|$)", row):
        raise UnreadableFile(
            f"Line {layout.first_line} ('{printable(row)}') has more fields than the {len(names)} "
            "names above it, as when numbers have a decimal comma. Save the file with semicolons "
            f"or, if those are no names, set the skip option to {layout.first_line - 1}."
        )


def _is_one_number(line: str) -> bool:
    return len(line) < LONGEST and " " not in line and bool(NUMBER.fullmatch(line))


def _top(text: str) -> tuple[str, list[str]]:
    """The line above the numbers, and the first few of them."""
    above, leading = "", list[str]()
    for _, line in islice(lines_of(text), MAX_HEADING):
        if _is_one_number(line.strip()):
            leading.append(line.strip())
        elif has_content(line) and not leading:
            above = line
        if len(leading) == 2 * COUNTED:
            break
    return above, leading


def _counts(column: list[str], beside: list[str]) -> bool:
    """Whether the column is an index or a time, with a signal beside it."""
    if len(column) < COUNTED or len(set(beside)) < 2 or not all(map(str.isdigit, column)):
        return False
    return sum(int(a) < int(b) for a, b in pairwise(column)) >= 0.95 * (len(column) - 1)

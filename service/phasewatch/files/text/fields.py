"""Splitting text into fields: `csv` for single lines, Polars for the body of a table."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.text.cells import PADDING, Kind, is_comment, kind_of

SPACES = " "
SEPARATORS = ("\t", ";", "|", ",", SPACES)  # in order of preference
BLANK = " \t,;|\0\x1a\x1f\xa0"
BLOCKS, BLOCK_SIZE, RUN = 8, 6000, 60
LONGEST_LINE = 2**19  # more than any row within the limit on columns
SPARE_CELLS = 2**22  # beyond one for each character, since an absent cell takes memory too


def split(line: str, separator: str, longest: int | None = LONGEST_LINE) -> list[str]:
    """The cells of one line, without their padding."""
    line = line[:longest].replace("\t", " ").strip() if separator == SPACES else line[:longest]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip(PADDING) for cell in cells]


def filled_width(cells: list[str]) -> int:
    """The number of cells up to the last that holds anything."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip(BLANK)), 0)


def has_content(line: str) -> bool:
    return line[:1].isdigit() or (bool(line.strip(BLANK)) and not is_comment(line))


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its offset, without splitting more of the text than is asked for."""
    return ((line.start(), line[0]) for line in re.finditer(r"^.*$", text, re.MULTILINE))


def sample(text: str) -> list[str]:
    """Runs of lines from all through the text, without blanks and comments."""
    if len(text) > BLOCKS * BLOCK_SIZE:
        blocks, end = [], 0
        for offset in spread(len(text), BLOCK_SIZE):
            start = max(end, text.rfind("\n", 0, offset) + 1)
            end = text.find("\n", start + BLOCK_SIZE) + 1 or len(text)
            blocks.append(text[start:end])
        text = "".join(blocks)
    lines = list(filter(has_content, text.split("\n")))
    if len(lines) <= BLOCKS * RUN:
        return lines
    return [line for first in spread(len(lines), RUN) for line in lines[first : first + RUN]]


def spread(total: int, size: int) -> list[int]:
    """Where blocks of this size start, if they are spread evenly from one end to the other."""
    return [block * (total - size) // (BLOCKS - 1) for block in range(BLOCKS)]


def find_separator(lines: list[str]) -> str:
    """The separator that leaves the most digits in cells that are whole numbers, dates or times."""
    lines = [line[:BLOCK_SIZE] for line in lines[:: len(lines) // 50 + 1]]

    def score(separator: str) -> float:
        rows = [split(line, separator) for line in lines]
        if separator != SPACES and 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            return -1
        digits = Counter[bool]()
        glued = 0
        for cell in (cell for row in rows for cell in row):
            understood = kind_of(cell) is not Kind.TEXT
            digits[understood] += sum(map(str.isdigit, cell))
            glued += not understood and bool(re.search(r"\d[,;|]|[,;|][-\d]", cell))
        # Spaces also occur inside the text cells of other tables: "Pump 1234 north,5".
        return digits[True] / (100 if separator == SPACES and 2 * glued > len(rows) else 1)

    return max(SEPARATORS, key=score)


def unwrapped(text: str, lines: list[str]) -> str:
    """Undo the quotes or semicolons that a spreadsheet adds when it takes each row for one cell."""
    for wrapper in (r'^"([^",\n]*,[^"\n]*)"$', r"^([^;,\n]*,[^;\n]*);+$"):
        cells = [row[1] for line in lines if (row := re.match(wrapper, line))]
        if 2 * len(cells) <= len(lines):
            continue
        # "7,812" may be two integers. It is, under `a,b`; under one name, it is one number.
        top = next(line for _, line in lines_of(text) if has_content(line)).strip('";')
        pairs = all(re.fullmatch(r"-?\d+,-?\d+", cell) for cell in cells)
        grouped = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in cells)
        open_pair = not grouped if kind_of(top) is not Kind.TEXT else re.search(r"\S,\S", top)
        if (pairs and open_pair) or 2 * sum(kind_of(c) is Kind.TEXT for c in cells) > len(lines):
            return re.sub(wrapper, r"\1", text, flags=re.MULTILINE)
    return text


def join_quoted_lines(text: str, separator: str) -> str:
    """Put each row on one line. Comments fill the lines it leaves, so that line numbers hold."""
    if not _has_quoted(r"\n", text, separator):
        return text
    lines = text.split("\n")
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    first = 0
    for _ in rows:
        if rest := lines[first + 1 : rows.line_num]:
            if any(re.match(rf'"?[-+]?\d[-+.:/\d ]*("?[{separator}]|$)', line) for line in rest):
                raise UnreadableFile(
                    f"A quote opens in '{printable(lines[first])}' and runs on over other rows. "
                    "Close it."
                )
            lines[first : rows.line_num] = [" ".join([lines[first], *rest]), *"#" * len(rest)]
        first = rows.line_num
    return "\n".join(lines)


def read_columns(body: str, separator: str, width: int) -> pl.DataFrame:
    """The first columns of a table as text, named by position, with one row for each line."""
    if body.count("\n") * (width - 1) > len(body) + SPARE_CELLS:
        raise UnreadableFile(f"Most lines have far fewer fields than the table's {width - 1:,}.")
    if separator == SPACES:
        body = body.replace("\t", " ")
        while "  " in body:
            body = body.replace("  ", " ")
        body = body.replace("\n ", "\n").lstrip(" ")
    if _has_quoted(f"[{separator}]", body, separator):
        # Polars would refuse the whole file for one stray quote in a remark.
        rows = csv.reader(
            body.replace("\x1f", " ").split("\n"), delimiter=separator, skipinitialspace=True
        )
        body, separator = "\n".join("\x1f".join(row) for row in rows), "\x1f"
    ragged = {"truncate_ragged_lines": True, "extra_columns": "ignore"}
    table = read_csv(body.encode(), separator, [pl.String] * width, **ragged)
    padding = "".join(pad for pad in PADDING if pad != separator and pad in body)
    return table.select(pl.all().str.strip_chars(padding)) if padding else table


def read_csv(source: Any, separator: str, types: list[Any], **more: Any) -> pl.DataFrame:
    schema = {str(position): kind for position, kind in enumerate(types)}
    options = {"has_header": False, "quote_char": None, "missing_columns": "insert", **more}
    return pl.read_csv(source, separator=separator, schema=schema, **options)


def _has_quoted(pattern: str, text: str, separator: str) -> bool:
    """Whether the pattern occurs inside some quoted field."""
    inside = rf'(?m)(^|[{separator}]) *"([^"\n]|"")*{pattern}'
    return '"' in text and bool(pl.Series([text]).str.contains(inside).item())

"""The cells of a text table: splitting lines into them, their kinds, and each locale's numbers.

`csv` splits single lines, and Polars the body of a table.
`1,234` is never read without evidence of what it means.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any, Literal

import numpy as np
import polars as pl

from phasewatch.files.dates import LONGEST, as_stamp
from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.signals.samples import Floats

SPACES = " "
SEPARATORS = ("\t", ";", "|", ",", SPACES)  # in order of preference
BLANK = " \t,;|\0\x1a\x1f\xa0"
BLOCKS, BLOCK_SIZE, RUN = 8, 6000, 60
LONGEST_LINE = 2**19  # more than any row within the limit on columns
SPARE_CELLS = 2**22  # beyond one for each character, since an absent cell takes memory too
PADDING = " \t\"'\0\x1a\ufeff\xa0\u200b\u202f"
GROUPING = "'’ \xa0\u202f\u2009"

# Lower case. The ones with a hash are spreadsheet errors, and must not be taken for comments.
MISSING_WORDS = (
    *("nan", "-nan", "+nan", "na", "n/a", "<na>", "null", "none", "nat", "\\n", "?"),
    *("#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!"),
    *("unavailable", "unknown"),  # Home Assistant's; those below are plant historians'
    *("i/o timeout", "bad input", "shutdown", "no data", "comm fail", "calc failed", "scan off"),
)
MISSING = (*MISSING_WORDS, "", ".", "-", "--", "---", "–", "—")
_MISSING = frozenset(MISSING)

_DIGITS = rf"(?:[1-9]\d{{0,2}}(?:[.,{GROUPING}]\d{{3}})+|\d+)(?:\.\d*|,\d+)?|[.,]\d+"
_NUMBER = rf"[-+−]?(?:{_DIGITS})(?:[eEdD][-+−]?\d+)?"

NUMBER = re.compile(rf"{_NUMBER}|[-+]?(?i:inf|infinity)", re.ASCII)
QUANTITY = re.compile(rf"{_NUMBER}(?P<unit> ?[%°µΩ€A-Za-z][A-Za-zΩ/²³]{{0,5}})", re.ASCII)
DAMAGED = re.compile(rf"[^\w\s]{{0,3}}{_NUMBER}[^\w\s]{{0,3}}|[^\w\s]*\d[-+.,．，\d]*")
COMMENT = re.compile(r"[ \t\"]*(?:#|%|//)")
_ROUGH = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", re.ASCII)
Mark = Literal["point", "comma"]

POWERS = {"p": -12, "n": -9, "u": -6, "µ": -6, "μ": -6, "m": -3, "k": 3, "M": 6, "G": 9}
SCALED = re.compile(f"([{''.join(POWERS)}]?)(V|A|W|Wh|VA|s|g|N|Pa|bar|Hz|Ohm|Ω)")
_GROUPS = r"^[-+]?[1-9]\d{0,2}(?:%s\d{3})+"
EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
PROVES: dict[Mark, str] = {
    "point": r"^[-+]?[\d,]*\.\d*(?:[eE][-+]?\d+)?$|^[-+]?\d{1,3}(?:,\d{3}){2,}$",
    "comma": r"^[-+]?[\d.]*,\d+(?:[eE][-+]?\d+)?$|^[-+]?\d{1,3}(?:\.\d{3}){2,}$",
}


class Kind(Enum):
    NUMBER = auto()
    QUANTITY = auto()  # a number with its unit: 12 mV
    STAMP = auto()  # a date, a time of day or both
    MISSING = auto()
    TEXT = auto()


def kind_of(cell: str, markers: frozenset[str] = frozenset()) -> Kind:
    """The kind of a cell from which the padding has been stripped."""
    if len(cell) > LONGEST:
        return Kind.TEXT
    if NUMBER.fullmatch(cell):
        return Kind.NUMBER
    if (word := cell.lower()) in _MISSING or word in markers:
        return Kind.MISSING
    if as_stamp(cell):
        return Kind.STAMP
    return Kind.QUANTITY if QUANTITY.fullmatch(cell) else Kind.TEXT


def roughly(cells: list[str]) -> Floats:
    """The values of the cells that have one, near enough to see their range and direction."""
    numbers = map(_ROUGH.match, cells)
    return np.array([float(number[0].replace(",", ".")) for number in numbers if number])


def is_comment(line: str) -> bool:
    return bool(COMMENT.match(line)) and not line.lstrip(PADDING).lower().startswith(MISSING_WORDS)


def marks_in(cells: Iterable[str]) -> set[Mark]:
    """The decimal marks that some cell can only have."""
    telling = [cell for cell in cells if NUMBER.fullmatch(cell) and not re.match(EITHER, cell)]
    return {mark for mark in PROVES if any(map(re.compile(PROVES[mark]).match, telling))}


def to_numbers(
    cells: pl.Series, given: Mark | None, table: set[Mark], first_line: int
) -> pl.Series:
    """A column of text as float64, with null for each cell that is no number.

    The decimal mark is the one `given`, else the one that the column proves, else the one that
    the rest of the `table` proves.
    """
    plain = cells.cast(pl.Float64, strict=False)
    if given != "comma" and plain.null_count() == cells.null_count():
        if given or not may_be_thousands(cells, table):
            return plain
    elif unit := unit_of(cells):
        return _in_unit(cells, unit, given, table, first_line)
    cells = cells.str.replace_all("−", "-", literal=True)
    if (cells.str.ends_with(")") | cells.str.ends_with("-")).any():  # negative, as ledgers write it
        cells = cells.str.replace(r"^(?:\((\d+[.,][\d.,]+)\)|(\d[\d.,]*)-)$", "-$1$2")
    if cells.str.contains(f"[dD{GROUPING}]").any():
        grouped = cells.str.contains(_GROUPS % f"[{GROUPING}]" + r"(?:[.,]\d*)?$")
        cells = cells.str.replace_all(f"[{GROUPING}]", "").zip_with(grouped.fill_null(False), cells)
        cells = cells.str.replace(r"(\d)[dD]([-+]\d)", "${1}e$2")  # Fortran's exponent

    mark = given or _decimal_mark(cells, table, first_line)
    thousands = "," if mark == "point" else "."
    if (has_thousands := cells.str.contains(thousands, literal=True)).any():
        grouped = cells.str.contains(_GROUPS % re.escape(thousands) + r"(?:[.,]\d*)?$")
        cells = cells.str.replace_all(thousands, "", literal=True).set(
            has_thousands & ~grouped, None
        )
    if mark == "comma":
        cells = cells.str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _in_unit(cells: pl.Series, unit: str, *context: Any) -> pl.Series:
    """A meter that changes its range writes 950 mV and then 1.2 V. Another unit is an error."""
    scaled = SCALED.fullmatch(unit)
    parts = cells.str.extract_groups(
        rf"^(.*?) ?([{''.join(POWERS)}]?){scaled[2]}$" if scaled else rf"^(.*?) ?(){unit}$"
    )
    number, prefix = parts.struct.unnest()
    power = prefix.replace_strict(POWERS, default=0) - (POWERS.get(scaled[1], 0) if scaled else 0)
    bare = number.fill_null(cells)
    values = to_numbers(bare.set(bare.str.contains(r"[^\d.]$").fill_null(False), None), *context)
    power = power.zip_with(number.is_not_null(), power * 0)
    return (values * 10.0**power).round_sig_figs(15) if power.abs().sum() else values


def unit_of(cells: pl.Series) -> str:
    """The unit that follows the column's first numbers, as in `12 mV`."""
    for cell in cells.drop_nulls()[:100]:
        if kind_of(cell) is Kind.NUMBER:
            break
        if kind_of(cell) is Kind.QUANTITY and (quantity := QUANTITY.fullmatch(cell)):
            return quantity["unit"].strip()
    return ""


def may_be_thousands(cells: pl.Series, table: set[Mark]) -> bool:
    """Whether the points in a column such as 987, 1.023, 1.114 may be marking thousands."""
    for some in (cells[:100], cells):  # the first few nearly always settle it
        dotted = some.str.contains(".", literal=True)
        if not some.filter(dotted).str.contains(EITHER).all():
            return False
    if not dotted.any():
        return False
    # Only if those without a point would then lie just below the others, and are no one marker.
    hundreds = cells.filter(cells.str.contains(r"^-?[1-9]\d\d$"))
    small = cells.filter(dotted).str.contains(r"^-?\d\.").any()
    return "comma" in table or (
        hundreds.n_unique() > 1 and small and not cells.str.contains(r"\d{4}").any()
    )


def _decimal_mark(cells: pl.Series, table: set[Mark], first_line: int) -> Mark:
    if not cells.str.contains(r",|\d\.\d{3}\.").any() and not may_be_thousands(cells, table):
        return "point"
    for some in (cells[:1000], cells):
        either = some.str.contains(EITHER)
        votes = {mark: (some.str.contains(PROVES[mark]) & ~either).sum() for mark in PROVES}
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    if len(table) == 1:
        return next(iter(table))
    if not either.any():
        return "point"
    row = either.arg_true()[0]
    raise UnreadableFile(
        f"Line {first_line + row}: '{cells[row]}' may have a decimal mark or a thousands "
        "separator. Set the decimal option to comma or point."
    )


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

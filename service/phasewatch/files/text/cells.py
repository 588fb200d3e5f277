"""What one cell of a text table holds."""

import re
from enum import Enum, auto

import numpy as np

from phasewatch.signals.samples import Floats

PADDING = " \t\"'\0\x1a\ufeff\xa0\u200b\u202f"
GROUPING = "'’ \xa0\u202f\u2009"
LONGEST = 64

# Lower case. The ones with a hash are spreadsheet errors, and must not be taken for comments.
MISSING_WORDS = (
    *("nan", "-nan", "+nan", "na", "n/a", "<na>", "null", "none", "nat", "\\n", "?"),
    *("#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!"),
    *("unavailable", "unknown"),  # Home Assistant's; those below are plant historians'
    *("i/o timeout", "bad input", "shutdown", "no data", "comm fail", "calc failed", "scan off"),
)
MISSING = (*MISSING_WORDS, "", ".", "-", "--", "---", "–", "—")

_DIGITS = rf"(?:[1-9]\d{{0,2}}(?:[.,{GROUPING}]\d{{3}})+|\d+)(?:\.\d*|,\d+)?|[.,]\d+"
_NUMBER = rf"[-+−]?(?:{_DIGITS})(?:[eEdD][-+−]?\d+)?"
_DATE = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{4}-\d\d"
    r"|\d\d?[- ][A-Z]{3,9}[- ]\d{2,4}|[A-Z]{3,9} \d\d?,? \d{4}"
)
_TIME = r"\d{1,4}(?::\d\d?){1,2}(?:[.,:]\d+)? ?(?:[AP]M)?(?:Z| ?[-+]\d\d(?::?\d\d)?| [A-Z]{3,4})?"

NUMBER = re.compile(rf"{_NUMBER}|[-+]?(?i:inf|infinity)", re.ASCII)
QUANTITY = re.compile(rf"{_NUMBER}(?P<unit> ?[%°µΩ€A-Za-z][A-Za-zΩ/²³]{{0,5}})", re.ASCII)
STAMP = re.compile(
    rf"\[?(?:(?:{_DATE})(?:,?[ T_]+{_TIME})?|{_TIME}(?: (?:{_DATE}))?)\]?", re.ASCII | re.IGNORECASE
)
DAMAGED = re.compile(rf"[^\w\s]{{0,3}}{_NUMBER}[^\w\s]{{0,3}}|[^\w\s]*\d[-+.,．，\d]*")
COMMENT = re.compile(r"[ \t\"]*(?:#|%|//)")
_ROUGH = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", re.ASCII)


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
    if cell.lower() in MISSING or cell.lower() in markers:
        return Kind.MISSING
    if STAMP.fullmatch(cell):
        return Kind.STAMP
    return Kind.QUANTITY if QUANTITY.fullmatch(cell) else Kind.TEXT


def roughly(cells: list[str]) -> Floats:
    """The values of the cells that have one, near enough to see their range and direction."""
    numbers = map(_ROUGH.match, cells)
    return np.array([float(number[0].replace(",", ".")) for number in numbers if number])


def is_comment(line: str) -> bool:
    return bool(COMMENT.match(line)) and not line.lstrip(PADDING).lower().startswith(MISSING_WORDS)

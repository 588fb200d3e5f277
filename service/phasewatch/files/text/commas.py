"""Whether the comma in a line like `11,76` separates two fields or belongs to one number."""

import re
from itertools import islice, pairwise

from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.text.cells import LONGEST, NUMBER, Kind, kind_of
from phasewatch.files.text.fields import has_content, lines_of, split
from phasewatch.files.text.layout import MAX_HEADING, Layout
from phasewatch.files.text.numbers import Mark

COUNTED = 8  # fewer rows than this may rise by chance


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

"""One column of numbers from lines that may still be arriving.

The first line fixes the separator and the width, and may name the columns. Finding the table in an
export is the job of `phasewatch stream`, which can look ahead.
"""

import csv
import math
import re
from collections.abc import Callable, Iterator

MISSING = frozenset({"", "-", "?", "nan", "-nan", "null", "none", "na", "n/a", "#n/a"})
NAME = re.compile(r"(?!inf(inity)?$)[^\W\d]", re.IGNORECASE)
SPACED = re.compile(r"[-+.\d]+(,\d+)?( +[-+.\d]+(,\d+)?)+")
STAMP = re.compile(r"\d+([-/.]\d+[-/.]|:)\d")
TIME_NAME = re.compile(r"t$|time", re.IGNORECASE)
OPENING = 5  # rows in which their order is checked
COMMA_HINT = "; if a comma is the decimal mark, add --decimal-comma"
EXPORT_HINT = "; for an export with more in it than one table, use `phasewatch stream FILE`"


class Column:
    """`choice` is a name or a number from 1. `skipped` is told of a line of names."""

    def __init__(
        self,
        choice: str | None,
        missing: list[str],
        decimal_comma: bool,
        skipped: Callable[[str], object],
    ) -> None:
        self._skipped = skipped
        self._choice, self._decimal_comma = choice, decimal_comma
        self._words = MISSING | {marker.casefold() for marker in missing}
        self._marks = {self._number(marker) for marker in missing}
        self._line = self._width = self._position = self._samples = 0
        self._separator = " "
        self._timed = False
        self._times: list[list[float]] = []

    def read(self, line: str) -> Iterator[float]:
        """Yield this line's sample, if it has one. Raises ValueError."""
        self._line += 1
        if not line.strip() or (line[0] in "#%" and line[:4].casefold() != "#n/a"):
            return
        if not self._width and self._start(line):
            self._skipped(f"line {self._line} is a heading: {line[:60]!r}")
            return
        cells = self._split(line)
        if len(cells) != self._width:
            hint = COMMA_HINT if "," in line and self._width == 1 else EXPORT_HINT
            raise ValueError(
                f"line {self._line} has {len(cells)} column(s), not {self._width}{hint}"
            )
        self._check_order(cells[0])
        yield self._sample(cells[self._position])
        self._samples += 1

    def finish(self) -> None:
        if not self._samples:
            raise ValueError("the input has no samples")

    def _start(self, line: str) -> bool:
        """Fix the layout, and return whether this first line names the columns."""
        marks = "\t;" if self._decimal_comma or SPACED.fullmatch(line.strip()) else "\t;,"
        self._separator = next((mark for mark in marks if mark in line), " ")
        names, wanted = self._split(line), self._choice or ""
        whole = line.strip().casefold()
        if self._separator == " " and NAME.match(whole) and wanted.casefold() in ("", whole):
            names = [line.strip()]  # as in `Heart rate`
        places = [at for at, name in enumerate(names) if name == wanted] or [
            at for at, name in enumerate(names) if name.casefold() == wanted.casefold()
        ]
        if wanted.isdecimal() or not wanted:
            places = [at for at in range(len(names)) if not wanted or at + 1 == int(wanted)]
        if len(places) != 1:
            listed = ", ".join(f"{n}: {name[:30]!r}" for n, name in enumerate(names[:30], 1))
            hint = COMMA_HINT if re.search(r"\d,\d", line) else EXPORT_HINT
            raise ValueError(
                f"line {self._line} has {len(names)} column(s) ({listed}); "
                f"choose one with --column, or give one sample a line{hint}"
            )
        self._width, (self._position,) = len(names), places
        self._timed = bool(TIME_NAME.match(names[0]))
        cell = names[self._position]
        numbering = names == ["", *map(str, range(len(names) - 1))] and len(names) > 1  # pandas'
        named = cell.casefold() == wanted.casefold() != "" and not wanted.isdecimal()
        if named or numbering or self._number(names[0]) is not None:
            return named or numbering
        worded = bool(NAME.match(cell)) and cell.casefold() not in self._words
        return worded or (self._timed and self._position > 0)

    def _split(self, line: str) -> list[str]:
        text = " ".join(line.split()) if self._separator == " " else line
        cells = next(csv.reader([text], delimiter=self._separator, skipinitialspace=True))
        return [cell.strip().strip("'") for cell in cells]

    def _check_order(self, cell: str) -> None:
        """A pipe cannot be read from its end. One step back may be midnight, but two are not."""
        if self._position and self._samples < OPENING and (self._timed or STAMP.match(cell)):
            number = self._number(cell)
            fields = re.findall(r"\d+", cell) if number is None else [number]
            self._times.append(list(map(float, fields)))
            if len(self._times) > 2 and self._times[-3] > self._times[-2] > self._times[-1]:
                raise ValueError(
                    f"line {self._line}: the newest rows come first; "
                    "`phasewatch stream FILE` sends such a file in order"
                )

    def _sample(self, cell: str) -> float:
        if (value := self._number(cell)) is not None:
            return math.nan if value in self._marks else value
        if cell.casefold() in self._words:
            return math.nan
        hint = COMMA_HINT if "," in cell and not self._decimal_comma else ""
        hint = hint or EXPORT_HINT * (not self._samples)
        raise ValueError(f"line {self._line}: {cell[:40]!r} is not a finite number{hint}")

    def _number(self, cell: str) -> float | None:
        if "_" in cell or (self._decimal_comma and "." in cell):
            return None
        try:
            value = float(cell.replace(",", ".") if self._decimal_comma else cell)
        except ValueError:
            return None
        return value if math.isfinite(value) else None

"""Rows by columns of floats, without NumPy."""

import math
import sys
from array import array
from collections.abc import Iterator
from typing import Any, TypeAlias

Floats: TypeAlias = "array[float]"
Block: TypeAlias = "Floats | Rows"
"""Samples of a session: one array if it has no named channels, and otherwise rows."""


class Rows:
    """`rows[i]` is a row, `rows[i, j]` a number, and `numpy.asarray(rows)` makes no copy."""

    __slots__ = ("flat", "width")

    def __init__(self, flat: Floats, width: int) -> None:
        self.flat, self.width = flat, width

    def __len__(self) -> int:
        return len(self.flat) // self.width

    def __iter__(self) -> Iterator[Floats]:
        return (self.flat[i : i + self.width] for i in range(0, len(self.flat), self.width))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return (
                self.column(key[1])[key[0]] if isinstance(key[0], slice) else self[key[0]][key[1]]
            )
        rows = range(len(self))[key]
        if isinstance(rows, int):
            return self.flat[rows * self.width : (rows + 1) * self.width]
        if rows.step != 1:
            return Rows(array("d", [value for row in rows for value in self[row]]), self.width)
        return Rows(self.flat[rows.start * self.width : rows.stop * self.width], self.width)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        numpy = sys.modules["numpy"]  # which is the caller
        return numpy.array(self.flat, dtype, copy=copy).reshape(-1, self.width)

    def __repr__(self) -> str:
        return f"Rows({self.tolist()})"

    def column(self, number: int) -> Floats:
        return self.flat[range(self.width)[number] :: self.width]

    def tolist(self) -> list[list[float]]:
        return [row.tolist() for row in self]


def block(flat: Floats, width: int | None) -> Block:
    return flat if width is None else Rows(flat, width)


def flat(samples: Block) -> Floats:
    return samples.flat if isinstance(samples, Rows) else samples


def floats(numbers: list[Any]) -> Floats:
    """None becomes NaN."""
    try:
        return array("d", numbers)
    except TypeError:
        return array("d", [math.nan if number is None else number for number in numbers])

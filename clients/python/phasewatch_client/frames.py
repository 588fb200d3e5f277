"""Rows and predictions as arrays of floats, without NumPy, and their form on the wire."""

import json
import math
import struct
import sys
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias, cast

Json: TypeAlias = dict[str, Any]
Floats: TypeAlias = "array[float]"
Block: TypeAlias = "Floats | Rows"
"""Samples of a session: one array if it has no named channels, and otherwise rows."""

COLUMNS = ("next", "lower", "upper", "score")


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


@dataclass(slots=True)
class Predictions:
    """The samples from `index` on, and what the session made of them. NaN is undefined.

    `next[i]` predicts the sample after `values[i]`, between `lower[i]` and `upper[i]`; `score[i]`
    is how surprising `values[i]` was. With named channels each is `Rows`, by channels, and
    `values` has the inputs too. `numpy.asarray` takes any of them without a copy. `times` are Unix
    seconds: the session's to a viewer, and to a producer its own, or NaN where it gave none.
    """

    index: int
    values: Block
    next: Block
    lower: Block
    upper: Block
    score: Block
    times: Floats

    def __len__(self) -> int:
        return len(self.next)

    @property
    def columns(self) -> tuple[Any, ...]:
        return self.values, self.next, self.lower, self.upper, self.score, self.times

    def between(self, start: int, stop: int) -> "Predictions":
        """Return those of the session's samples `start` to `stop` that are here."""
        if start <= self.index and self.index + len(self) <= stop:
            return self
        start = max(start, self.index)
        part = slice(start - self.index, max(0, stop - self.index))
        return Predictions(start, *(column[part] for column in self.columns))


@dataclass(frozen=True, slots=True)
class Shape:
    """A session's columns, from its `ready` frame."""

    channels: tuple[str, ...] | None = None
    inputs: tuple[str, ...] = ()

    @classmethod
    def of(cls, session: Json) -> "Shape":
        return cls(session["channels"] and tuple(session["channels"]), tuple(session["inputs"]))

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.channels and self.channels + self.inputs

    def given(self, numbers: Floats) -> Block:
        """Samples in this shape."""
        return block(numbers, len(self.channels) + len(self.inputs) if self.channels else None)

    def answered(self, numbers: Floats) -> Block:
        """One of the four arrays of a reply, in this shape."""
        return block(numbers, len(self.channels) if self.channels else None)

    def joined(self, index: int, parts: Sequence[Predictions]) -> Predictions:
        """Consecutive parts, the first of which starts at `index`, as one."""
        if len(parts) == 1:
            return parts[0]
        columns = [array("d") for _ in range(6)]
        for part in parts:
            for column, more in zip(columns, part.columns, strict=True):
                column.extend(flat(more))
        return self.predictions(index, *columns)

    def predictions(self, index: int, values: Floats, *rest: Floats) -> Predictions:
        """`rest` is the four arrays of a reply, and the times."""
        following, lower, upper, score = map(self.answered, rest[:4])
        return Predictions(index, self.given(values), following, lower, upper, score, rest[4])


def with_listed_names(options: Json) -> Json:
    """`channels` and `inputs` may be one name or any collection, such as a data frame's columns."""
    listed = {
        key: [names] if isinstance(names, str) else list(map(str, names))
        for key in ("channels", "inputs", "retired")
        if (names := options.get(key)) is not None
    }
    return {**options, **listed}


def encode(index: int, values: Block, times: "Floats | None", binary: bool) -> bytes | str:
    if binary:
        head = struct.pack("<4sQ", b"TIME" if times else b"ROWS", index)
        return b"".join((head, times or b"", flat(values)))
    frame = {"index": index, "values": values.tolist()} | ({"times": list(times)} if times else {})
    return json.dumps(frame).replace("NaN", "null")


def decode(message: bytes | str, shape: Shape) -> Json:
    """Return a server frame. A reply of either encoding has its rows under "predictions"."""
    frame: Json
    if isinstance(message, bytes):
        index, stored = struct.unpack_from("<QQ", message)
        numbers = array("d", message[16:])
        frame = {"type": "predictions", "index": index, "stored": stored}
        values, *answers = array("d"), numbers[0::4], numbers[1::4], numbers[2::4], numbers[3::4]
    elif (frame := json.loads(message))["type"] == "predictions":
        lists = (frame.pop(name, []) for name in ("values", *COLUMNS))
        values, *answers = (
            floats(list(chain(*rows)) if shape.channels else rows) for rows in lists
        )
    else:
        return cast(Json, frame)
    times = floats(frame.pop("times", None) or [])
    frame["predictions"] = shape.predictions(frame["index"], values, *answers, times)
    return frame

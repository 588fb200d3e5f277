"""Predictions, and the form that rows have on the wire."""

import json
import struct
from array import array
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias, cast

from phasewatch_client.rows import Block, Floats, block, flat, floats

Json: TypeAlias = dict[str, Any]

COLUMNS = ("next", "lower", "upper", "score")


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

    def empty(self, index: int) -> Predictions:
        return self.predictions(index, *(array("d") for _ in range(6)))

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

"""A stretch of a session's rows with their times and predictions, and how it is packed."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from phasewatch.signals.names import Columns
from phasewatch.signals.samples import Counts, Floats

SAMPLE_BYTES = 8
ROW_BYTES = 4 * SAMPLE_BYTES
"""Of one channel's next, lower, upper and score."""
END = 2**53
"""The place of a row that lies far in the future."""

Buffer = bytes | bytearray | memoryview


class Shape(NamedTuple):
    channels: int
    inputs: int

    @classmethod
    def of(cls, columns: Columns) -> Self:
        return cls(len(columns.watched), len(columns.inputs))

    @property
    def widths(self) -> tuple[int, int, int]:
        """The bytes of a row's time, of its values and of its predictions."""
        return SAMPLE_BYTES, SAMPLE_BYTES * (self.channels + self.inputs), ROW_BYTES * self.channels

    def widen(self, values: Floats, channels: int) -> Floats:
        """Values from when there were only `channels`, with the later ones missing."""
        if channels == self.channels:
            return values
        return np.insert(values, [channels] * (self.channels - channels), np.nan, axis=1)


def arranged(table: Floats, names: Sequence[str], wanted: Sequence[str]) -> Floats:
    """Rows by `names` as rows by `wanted`, with NaN for those that it lacks."""
    if tuple(names) == tuple(wanted):
        return table
    places = {name: place for place, name in enumerate(names)}
    found = np.full((len(table), len(wanted), *table.shape[2:]), np.nan)
    shared = [place for place, name in enumerate(wanted) if name in places]
    found[:, shared] = table[:, [places[wanted[place]] for place in shared]]
    return found


class Rows(NamedTuple):
    """Rows that are not in the log: they wait for their turn, or came too late for it."""

    places: Counts
    """The index of the log's row that each comes before, where that is known."""
    times: Floats
    values: Floats

    @classmethod
    def of(cls, times: Floats, values: Floats, place: int = 0) -> Self:
        return cls(np.full(len(times), place), times, values)

    @classmethod
    def unpack(cls, data: Buffer | None, width: int) -> Self:
        table = np.frombuffer(data or b"", "<f8").reshape(-1, 2 + width)
        return cls(table[:, 0].astype(np.int64), table[:, 1], table[:, 2:])

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def pack(self) -> bytes:
        return np.column_stack(self).tobytes()

    def only(self, chosen: Any) -> "Rows":
        return Rows(self.places[chosen], self.times[chosen], self.values[chosen])

    def merged(self) -> "Rows":
        """By place and time. Rows that share both become one, with each field's last value."""
        rows = self.only(np.lexsort((self.times, self.places)))
        lasts = np.ones(len(rows.times), bool)
        lasts[:-1] = (rows.times[1:] != rows.times[:-1]) | (rows.places[1:] != rows.places[:-1])
        if lasts.all():
            return rows
        whole = rows.only(lasts)
        row, column = np.nonzero(~np.isnan(rows.values))
        whole.values[(lasts.cumsum() - lasts)[row], column] = rows.values[row, column]
        return whole


@dataclass(slots=True)
class Log:
    start: int
    times: Floats
    """Unix seconds, which fall only where a clock went back. NaN for the rows of 0.1.0."""
    values: Floats
    """Rows by channels and then inputs."""
    predictions: Floats
    """Rows by channels by next, lower, upper and score."""

    @classmethod
    def empty(cls, start: int, shape: Shape) -> Self:
        return cls.from_bytes(start, shape, b"", b"", b"")

    @classmethod
    def from_bytes(
        cls, start: int, shape: Shape, times: Buffer, values: Buffer, predictions: Buffer
    ) -> Self:
        count = len(times) // SAMPLE_BYTES
        if (len(times), len(values), len(predictions)) != tuple(count * w for w in shape.widths):
            raise ValueError(f"the rows from {start} on do not match their predictions")
        return cls(
            start,
            np.frombuffer(times, "<f8"),
            np.frombuffer(values, "<f8").reshape(count, sum(shape)),
            np.frombuffer(predictions, "<f8").reshape(count, shape.channels, 4),
        )

    @classmethod
    def joined(cls, parts: Sequence["Log"]) -> Self:
        names = "times", "values", "predictions"
        return cls(parts[0].start, *(np.concatenate([getattr(p, n) for p in parts]) for n in names))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def stop(self) -> int:
        return self.start + len(self.values)

    @property
    def shape(self) -> Shape:
        channels = self.predictions.shape[1]
        return Shape(channels, self.values.shape[1] - channels)

    def between(self, start: int, stop: int) -> "Log":
        """The part of this log with indices in [start, stop)."""
        if start <= self.start and stop >= self.stop:
            return self
        start = min(max(start, self.start), self.stop)
        part = slice(start - self.start, max(start, stop) - self.start)
        return Log(start, self.times[part], self.values[part], self.predictions[part])

    def runs(self) -> Iterator["Log"]:
        """Its parts in which the times do not fall."""
        edges = self.start + 1 + np.flatnonzero(self.times[1:] < self.times[:-1])
        for start, stop in pairwise([self.start, *edges.tolist(), self.stop]):
            yield self.between(start, stop)

    def arranged(self, had: Columns, wanted: Columns) -> "Log":
        """This log, of the inputs and the first channels of `had`, in other columns."""
        channels = had.watched[: self.predictions.shape[1]]
        if channels == wanted.watched and had.inputs == wanted.inputs:
            return self
        values = arranged(self.values, channels + had.inputs, wanted.columns)
        predictions = arranged(self.predictions, channels, wanted.watched)
        return Log(self.start, self.times, values, predictions)

    def widened(self, shape: Shape) -> "Log":
        """This log with the channels that were added since, as missing."""
        if (added := shape.channels - self.shape.channels) == 0:
            return self
        predictions = np.pad(self.predictions, ((0, 0), (0, added), (0, 0)), constant_values=np.nan)
        values = shape.widen(self.values, self.shape.channels)
        return Log(self.start, self.times, values, predictions)


class Tail:
    """A log that grows at its end, a row at a time if need be, and is cut at its start."""

    __slots__ = ("_ahead", "_widths", "predictions", "shape", "start", "times", "values")

    def __init__(self, start: int, shape: Shape) -> None:
        self.start, self.shape, self._widths = start, shape, shape.widths
        self.times, self.values, self.predictions = bytearray(), bytearray(), bytearray()
        self._ahead = bytearray()

    @property
    def stop(self) -> int:
        return self.start + len(self.times) // SAMPLE_BYTES

    @property
    def ahead(self) -> Rows:
        """What the journal has of rows that had to wait for their turn, and are after its last."""
        rows = Rows.unpack(bytes(self._ahead), sum(self.shape))
        last = np.frombuffer(self.times[-SAMPLE_BYTES:])
        return rows.only(rows.times > last) if last.size else rows

    def add(self, log: Log) -> None:
        """Append the rows that are new. Raises ValueError if some before them are missing."""
        if len(log) and log.start > self.stop:
            raise ValueError(f"its log has a hole between rows {self.stop} and {log.start}")
        log = log.between(self.stop, log.stop).widened(self.shape)
        self.times += log.times.tobytes()
        self.values += log.values.tobytes()
        self.predictions += log.predictions.tobytes()

    def add_packed(self, start: int, count: int, shape: tuple[int, int], data: Buffer) -> None:
        """`add`, for rows as `packed` gives them."""
        usual = start == self.stop and shape == self.shape
        time, values, _ = self._widths if usual else Shape(*shape).widths
        first, second = count * time, count * (time + values)
        if usual:
            self.times += data[:first]
            self.values += data[first:second]
            self.predictions += data[second:]
        elif start + count > self.stop:
            parts = data[:first], data[first:second], data[second:]
            self.add(Log.from_bytes(start, Shape(*shape), *parts))

    def add_ahead(self, shape: tuple[int, int], data: Buffer) -> None:
        if shape != self.shape:
            rows = Rows.unpack(data, sum(shape))
            data = rows._replace(values=self.shape.widen(rows.values, shape[0])).pack()
        self._ahead += data

    def packed(self, start: int) -> bytearray:
        """The times, the values and then the predictions from row `start` on."""
        skipped, (time, values, predictions) = start - self.start, self._widths
        return (
            self.times[skipped * time :]
            + self.values[skipped * values :]
            + self.predictions[skipped * predictions :]
        )

    def log(self, start: int = 0) -> Log:
        """A copy of the rows from `start` on."""
        skipped, buffers = max(0, start - self.start), (self.times, self.values, self.predictions)
        parts = (each[skipped * width :] for each, width in zip(buffers, self._widths, strict=True))
        return Log.from_bytes(self.start + skipped, self.shape, *parts)

    def forget(self, stop: int) -> None:
        """Drop the rows before `stop`."""
        buffers = self.times, self.values, self.predictions
        for buffer, width in zip(buffers, self._widths, strict=True):
            del buffer[: (stop - self.start) * width]
        self.start = stop


class Span(NamedTuple):
    """The rows with a place in [start, stop) and a time in [since, until)."""

    start: int = 0
    stop: int = END + 1
    since: float = -math.inf
    until: float = math.inf
    resume: float = -math.inf
    """The earliest time at the place `start`."""

    def holds(self, places: Counts, times: Floats) -> np.ndarray:
        early = (times < self.since) | ((places == self.start) & (times < self.resume))
        return np.asarray(
            (places >= self.start) & (places < self.stop) & ~early & ~(times >= self.until)
        )


class Known(NamedTuple):
    """What a session has at and around the times of some rows."""

    places: Counts
    previous: Floats
    """The time of the watched row before each, or minus infinity."""
    following: Floats
    """That of the watched row at its place, or infinity."""
    repeated: np.ndarray
    differs: np.ndarray
    """Whether a field has another value at that time."""
    shares_field: np.ndarray
    """Whether the watched row at its place has one of its fields."""


def compare(
    rows: Rows, logs: Iterable[Log], others: Iterable[Rows], restarted: int, count: int
) -> Known:
    """Hold rows with rising times against pieces of the log, and then against unwatched rows.

    Before the row `restarted` the sender's clock was another, and only repeats are looked for.
    """
    times, size = rows.times, len(rows.times)
    places, values = np.full(size, count), np.full(rows.values.shape, np.nan)
    previous, following = np.full(size, -np.inf), np.full(size, np.inf)
    absent, (repeated, shares) = np.isnan(rows.values), np.zeros((2, size), bool)

    def matches(other: Log | Rows) -> tuple[Counts, Floats]:
        found = times.searchsorted(other.times).clip(max=size - 1)
        same = times[found] == other.times
        return found[same], other.values[same]

    def runs() -> Iterator[Log]:
        for log in logs:
            found, theirs = matches(log.between(log.start, restarted))
            repeated[found[((rows.values[found] == theirs) | absent[found]).all(axis=1)]] = True
            yield log.between(restarted, log.stop)

    for log in filter(len, runs()):
        theirs = np.nan_to_num(log.times, nan=-np.inf)
        rank, unplaced = theirs.searchsorted(times), np.isinf(following)
        previous = np.where(unplaced & (rank > 0), theirs[rank - 1], previous)
        here = unplaced & (rank < len(log))
        places[here], following[here] = log.start + rank[here], theirs[rank[here]]
        shares[here] = ~(absent[here] | np.isnan(log.values[rank[here]])).all(axis=1)
        exact = here & (following == times)
        values[exact] = log.values[rank[exact]]
    for other in others:
        found, theirs = matches(other)
        row, column = np.nonzero(~np.isnan(theirs))
        values[found[row], column] = theirs[row, column]
    same = (rows.values == values) | absent
    repeated |= same.all(axis=1) & ((following == times) | ~absent.all(axis=1))
    differs = (~same & ~np.isnan(values)).any(axis=1)
    return Known(places, previous, following, repeated, differs, shares)


def pack_integers(numbers: Counts) -> bytes:
    """Small for numbers that are small: like bytes stand together, and most are zero."""
    unsigned = (numbers << 1) ^ (numbers >> 63)
    return zlib.compress(
        unsigned.astype("<i8").view(np.uint8).reshape(-1, 8).T.tobytes(), wbits=-15
    )


def unpack_integers(data: bytes) -> Counts:
    planes = np.frombuffer(_inflated(data), np.uint8).reshape(8, -1)
    unsigned = planes.T.copy().view("<u8").ravel()
    return np.asarray((unsigned >> 1) ^ -(unsigned & 1)).view(np.int64)


def pack_times(times: Floats) -> bytes:
    """The second differences of the bits, which for regular times are only their rounding."""
    bits = np.concatenate([np.zeros(2, np.int64), times.view(np.int64)])
    return pack_integers(np.diff(bits, 2))


def unpack_times(data: bytes) -> Floats:
    return unpack_integers(data).cumsum().cumsum().view(np.float64)


def pack_floats(table: Floats) -> bytes:
    """Only the signs, exponents and first digits are compressed. The rest of a float is noise."""
    words = table.astype("<f8", copy=False).reshape(len(table), -1, 1).view("<u2")
    leading = zlib.compress(words[..., 3].T.tobytes(), level=1, wbits=-15)
    return words[..., :3].tobytes() + leading


def unpack_floats(data: bytes, rows: int, columns: int) -> bytes:
    words = np.empty((rows, columns, 4), "<u2")
    words[..., :3] = np.frombuffer(data, "<u2", rows * columns * 3).reshape(rows, columns, 3)
    leading = _inflated(data[rows * columns * 6 :])
    words[..., 3] = np.frombuffer(leading, "<u2").reshape(columns, rows).T
    return words.tobytes()


def _inflated(data: bytes) -> bytes:
    try:
        return zlib.decompress(data, wbits=-15)
    except zlib.error as error:
        raise ValueError(f"packed numbers cannot be read: {error}") from None

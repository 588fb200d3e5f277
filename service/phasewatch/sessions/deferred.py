"""A connector's rows that are in the journal before their monitor has taken them.

Their sender waits for the disk and for no prediction. Taking one row costs a session ten times its
arithmetic, in Python and in cold memory, so the sessions of a large fleet take several at a time.
A session that is being loaded keeps its rows waiting in the same way.
"""

import math
from array import array
from collections.abc import Callable, Sequence
from operator import le
from typing import NamedTuple, Self

import numpy as np

from phasewatch.signals.samples import Floats
from phasewatch.store.log import Shape
from phasewatch.store.saved import AHEAD, Entry
from phasewatch.store.schemas import SessionOptions

LEAST_ROWS, MOST_ROWS = 16, 128  # that a range is taken from


class Range(NamedTuple):
    """Readings that are no cause for haste, by column. No result depends on it."""

    low: Sequence[float]
    high: Sequence[float]

    @classmethod
    def of(cls, values: Floats, options: SessionOptions) -> Self:
        """Twice the range of these rows, within the limits."""
        least, greatest = np.fmin.reduce(values).tolist(), np.fmax.reduce(values).tolist()
        limits, sides = options.monitor.limits if options.monitor else {}, []
        for name, a, b in zip(options.columns, least, greatest, strict=True):
            low, high = limits.get(name, (None, None))
            a, b = a - (b - a) / 2, b + (b - a) / 2
            sides.append((a if low is None else max(a, low), b if high is None else min(b, high)))
        return cls(*zip(*sides, strict=True))


class Deferred:
    """Takes rows whose times rise from `last` by at most `longest`, and that lie within a range."""

    __slots__ = (
        *("_durable", "_longest", "_most", "_range", "_rows", "_stored", "_void"),
        *("arrivals", "arrived", "columns", "key", "last", "shape"),
    )

    def __init__(
        self,
        key: int,
        columns: Sequence[str],
        shape: Shape,
        last: float,
        longest: float = math.inf,
        within: Range | None = None,
        most_rows: float = math.inf,
    ) -> None:
        self.key, self.columns, self.shape, self.last = key, columns, shape, last
        self.arrivals, self.arrived = 0, 0.0
        self._longest, self._range, self._most = longest, within, most_rows * (2 + len(columns))
        self._rows = array("d")  # as `Rows.pack` has them
        self._durable, self._void = 0, False
        self._stored: Callable[[], bool] | None = None

    def add(self, values: Floats, times: Floats, now: float) -> int:
        """Take all of these rows or none. Returns a mark for `has_stored`, or else 0."""
        last, within, rows = self.last, self._range, self._rows
        if len(rows) + values.size + 2 * len(times) > self._most:
            return 0
        packed: list[float] = []
        for time, row in zip(times.tolist(), values.tolist()):  # noqa: B905
            if not 0 < time - last <= self._longest:
                return 0
            if within and not (all(map(le, within[0], row)) and all(map(le, row, within[1]))):
                return 0
            last = time
            packed += (0.0, time, *row)
        rows.fromlist(packed)
        self.last, self.arrived = last, now
        self.arrivals += 1
        return len(rows)

    def entry(self) -> Entry | None:
        """The rows that the journal lacks."""
        if fresh := self._rows[self._durable :]:
            count = len(fresh) // (2 + len(self.columns))
            return tuple.__new__(Entry, (self.key, AHEAD, count, self.shape, fresh.tobytes()))
        return None

    def confirm(self, entry: Entry) -> None:
        self._durable += entry.rows * (2 + len(self.columns))

    def has_stored(self, mark: int) -> bool:
        return (mark <= self._durable and not self._void) or bool(self._stored and self._stored())

    def hand_over(self, stored: Callable[[], bool]) -> tuple[Floats, Floats]:
        """Give up the values and times to a session, which then tells whether they are `stored`."""
        table = np.frombuffer(self._rows).reshape(-1, 2 + len(self.columns))
        self._rows, self._stored = array("d"), stored
        return table[:, 2:].copy(), table[:, 1].copy()

    def abandon(self) -> None:
        """Its session is gone, or is another process's."""
        self._rows, self._void = array("d"), True

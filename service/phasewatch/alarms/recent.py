"""A signal's latest rows: their pace, and which of its channels move together."""

from collections.abc import Sequence

import numpy as np

from phasewatch.signals.clock import RECENT
from phasewatch.signals.samples import Floats

KEPT = 512  # rows, where there are columns to compare
_CORRELATED = 5.0  # standard errors, which chance does not reach at any of the lags
_UNTIMED = np.full(1, np.nan).tobytes()


class Recent:
    def __init__(self, width: int, state: bytes | memoryview = b"") -> None:
        """Raises ValueError unless `state` is that of so many columns."""
        parts = np.frombuffer(state).reshape(1 + width, -1)
        self._width = width
        self._times, self._values = bytearray(parts[0].tobytes()), bytearray(parts[1:].tobytes())

    def to_bytes(self) -> bytes:
        return bytes(self._times + self._values)

    def extend(self, values: Floats, times: Floats | None, length: int) -> None:
        """Take the first `length` of these rows."""
        most = KEPT if self._width > 1 else RECENT
        kept = slice(max(0, length - most), length)
        self._values += values[kept].tobytes()
        self._times += _UNTIMED * (length - kept.start) if times is None else times[kept].tobytes()
        del self._values[: -most * 8 * self._width], self._times[: -most * 8]

    def insert_columns(self, place: int, count: int) -> None:
        wider = np.insert(self._rows(), [place] * count, np.nan, axis=1)
        self._values, self._width = bytearray(wider.tobytes()), self._width + count

    def time(self, back: int = 0) -> float:
        """That of the row so many before the latest, or NaN."""
        stop = len(self._times) - 8 * back
        return float(np.frombuffer(self._times[stop - 8 : stop] if stop > 0 else _UNTIMED)[0])

    def value(self, column: int) -> float:
        """That of the latest row, or NaN."""
        return float(self._rows()[-1, column]) if self._values else np.nan

    def step(self) -> float | None:
        """The usual seconds from row to row. A predictor's clock may be ahead of these rows."""
        steps = np.diff(np.frombuffer(self._times[-8 * RECENT :]))
        steps = np.sort(steps[steps > 0])
        return float(f"{steps[(len(steps) - 1) // 2]:.6g}") if steps.size else None

    def move_together(self, column: int, others: Sequence[int], back: int) -> bool:
        """Whether, until so many rows back, a column's ups and downs followed any other's."""
        rows = self._rows()
        rows = rows[: max(0, len(rows) - back), [column, *others]]
        if len(rows) < 2 * RECENT:
            return False
        moves = np.nan_to_num(np.sign(np.diff(rows, axis=0)))
        own, *rest = (moves - moves.mean(axis=0)).T
        return any(
            np.abs(np.correlate(own, other, "full")).max()
            > _CORRELATED * np.sqrt(len(own) * own.var() * other.var())
            for other in rest
        )

    def _rows(self) -> Floats:
        return np.frombuffer(bytes(self._values)).reshape(-1, self._width)

"""A stretch of a session's samples, with what was predicted after each."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phasewatch.signals.samples import Floats

SAMPLE_BYTES = 8
ROW_BYTES = 4 * SAMPLE_BYTES


@dataclass(slots=True)
class Log:
    start: int
    values: Floats
    rows: Floats
    """For each value: next, lower, upper, score."""

    @classmethod
    def from_bytes(cls, start: int, values: bytes, rows: bytes) -> Self:
        if len(rows) * SAMPLE_BYTES != len(values) * ROW_BYTES:
            raise ValueError(f"the samples from {start} on do not match their predictions")
        return cls(start, np.frombuffer(values, "<f8"), np.frombuffer(rows, "<f8").reshape(-1, 4))

    @property
    def stop(self) -> int:
        return self.start + len(self.values)

    def between(self, start: int, stop: int) -> "Log":
        """The part of this log with indices in [start, stop)."""
        start = min(max(start, self.start), self.stop)
        part = slice(start - self.start, max(start, stop) - self.start)
        return Log(start, self.values[part], self.rows[part])

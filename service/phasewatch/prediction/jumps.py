"""Jumps in time as missing rows, at a bounded cost for each real row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from phasewatch.prediction.gate import LONGEST_GAP
from phasewatch.signals.samples import Counts, Floats

_ALLOWANCE = 4  # missing rows that each real one pays for
_BLOCK = 1024  # real rows at a time, which bounds the memory


@dataclass
class Jumps:
    """A token bucket. A rare jump is filled in as far as any gap is, and frequent ones in part."""

    spent: int = 0
    row: int = 0
    """The index of the row after the last jump."""

    def fill(
        self, start: int, values: Floats, skipped: Counts
    ) -> Iterator[tuple[slice, Floats, Counts]]:
        """Blocks of rows from index `start`: their place, all their rows, and the real ones'."""
        for first in range(0, len(values), _BLOCK):
            part = slice(first, first + _BLOCK)
            missing = skipped[part].copy()
            for i in np.flatnonzero(missing).tolist():
                row = start + first + i
                spent = max(0, self.spent - _ALLOWANCE * max(1, row - self.row))
                missing[i] = granted = min(int(missing[i]), LONGEST_GAP + 1 - spent)
                self.spent, self.row = spent + granted, row
            real = np.cumsum(missing + 1) - 1
            filled = np.full((real[-1] + 1, values.shape[1]), np.nan)
            filled[real] = values[part]
            yield part, filled, real

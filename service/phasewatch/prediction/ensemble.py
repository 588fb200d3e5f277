"""Every channel's members and their mix: the predictor's one-step part, with no intervals."""

import copy
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Self

import numpy as np

from phasewatch.kernels.compiling import Counts, Floats, Vector, record_at
from phasewatch.pool import share_out
from phasewatch.prediction import engine, members
from phasewatch.prediction.companions import lines
from phasewatch.prediction.companions.panel import Panel
from phasewatch.prediction.gate import LONGEST_GAP
from phasewatch.prediction.members import Layout, aligned
from phasewatch.prediction.models.contract import WORKSPACE
from phasewatch.prediction.options import ModelOptions

# Samples in a block that are worth other threads, for `auto`: a few milliseconds of work.
_WORTH_THREADS = 256
_NO_LINES = np.zeros(0)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.workspace = aligned(WORKSPACE)


_THREAD = _Thread()


@lru_cache(64)
def layout_of(options: ModelOptions) -> Layout:
    return Layout(members.members(options.model_dump()))


class Ensemble:
    def __init__(self, layout: Layout, channels: int, inputs: int) -> None:
        self.layout, self.width = layout, channels + inputs
        self.memory = self.layout.allocate(channels)
        self.panel = Panel(channels, inputs) if channels + inputs > 1 else None

    @property
    def channels(self) -> Vector:
        """The `engine.Channel` record of each."""
        return record_at(self.memory, engine.Channel)

    @property
    def nbytes(self) -> int:
        return self.memory.nbytes + (self.panel.nbytes if self.panel else 0)

    @property
    def next(self) -> Floats:
        """Each channel's standing prediction."""
        source = self.panel.filters if self.panel and self.panel.rows else self.channels["signal"]
        return np.array(source["next"])

    def take(self, values: Floats, rows: Floats, imagined: bool = False) -> None:
        """Learn rows by columns, and write a `Step` for each channel."""
        panel = self.panel
        if panel is None:
            plans, workspace = self.layout.plans, _THREAD.workspace
            engine.run(plans, self.memory, workspace, _NO_LINES, 0, values, rows, 0, 1, imagined)
            return
        while len(values):
            size = min(len(values), panel.room)
            block, answers, values, rows = values[:size], rows[:size], values[size:], rows[size:]
            lines.enter_values(panel.columns, panel.head, block, panel.inputs)
            self._spread(size, partial(self._run, panel, block, answers, imagined))
            lines.enter_errors(panel.columns, panel.head, answers, imagined)
            self._spread(size // 16, partial(panel.correct, answers, imagined))
            panel.advance(size, None if imagined or size < panel.room else self.channels["drivers"])

    def _run(
        self, panel: Panel, values: Floats, rows: Floats, imagined: bool, first: int, stop: int
    ) -> None:
        arrays = self.layout.plans, self.memory, _THREAD.workspace, panel.flat
        engine.run(*arrays, panel.head, values, rows, first, stop, imagined)

    def _spread(self, rows: int, work: Callable[[int, int], None]) -> None:
        if rows * len(self.memory) < _WORTH_THREADS:
            work(0, len(self.memory))
        else:
            share_out(work, len(self.memory))

    def restart(self, channel: int) -> None:
        """Forget what a channel has learnt."""
        self.memory[channel, engine.WIPED :] = 0.0
        if self.panel:
            self.panel.restart(channel)

    def rollout(self, steps: int) -> Floats:
        """The next `steps` rows, each from the predictions before it. Nothing is learnt."""
        twin, channels = self.widened(0), len(self.memory)
        rows = np.empty((steps, channels, 4))
        rows[0, :, 0] = self.next
        if self.panel is None:
            twin.take(np.full((steps - 1, 1), np.nan), rows[1:])
        else:
            for step, inputs in enumerate(self.panel.continuation(steps - 1)):
                row = np.append(rows[step, :, 0], inputs)[None]
                twin.take(row, rows[step + 1 : step + 2], imagined=True)
        return rows[:, :, 0].copy()

    def widened(self, channels: int) -> Self:
        """A copy with more channels, or with none more."""
        twin, total = copy.copy(self), len(self.memory) + channels
        twin.memory, twin.width = self.layout.allocate(total), self.width + channels
        twin.memory[: len(self.memory)] = self.memory
        if self.panel:
            twin.panel = self.panel.widened(channels)
        elif total > 1:
            twin.panel = Panel(total, 0)
        if twin.panel and channels:
            twin.panel.connect(twin.channels["drivers"])
        return twin


_ALLOWANCE = 4  # missing rows that each real one pays for
Block = 1024  # real rows at a time, which bounds the memory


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
        for first in range(0, len(values), Block):
            part = slice(first, first + Block)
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

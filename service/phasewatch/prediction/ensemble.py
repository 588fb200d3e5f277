"""Every channel's members and their mix: the predictor's one-step part, and its report."""

import copy
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from statistics import fmean
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from phasewatch.kernels.compiling import Counts, Floats, Vector, record_at
from phasewatch.pool import share_out
from phasewatch.prediction import engine, mixing
from phasewatch.prediction.companions import lines
from phasewatch.prediction.companions.panel import Panel
from phasewatch.prediction.gate import LONGEST_GAP
from phasewatch.prediction.members import Layout, aligned, members
from phasewatch.prediction.models.contract import WORKSPACE
from phasewatch.prediction.options import ModelOptions
from phasewatch.signals.names import ChannelKind, Columns

# Samples in a block that are worth other threads, for `auto`: a few milliseconds of work.
_WORTH_THREADS = 256
_NO_LINES = np.zeros(0)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.workspace = aligned(WORKSPACE)


_THREAD = _Thread()


@lru_cache(64)
def layout_of(options: ModelOptions) -> Layout:
    return Layout(members(options.model_dump()))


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


class MemberReport(BaseModel):
    """One of the models that a predictor mixes."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    name: str = Field(description="The member's name, unique within the predictor.")
    gain: float | None = Field(description="Its running prediction gain in dB; null if undefined.")
    weight: float = Field(description="Its share of the mix. The shares add up to 1.")
    restarts: int = Field(description="Times that it diverged and was restarted.")


class Gains(BaseModel):
    """Running prediction gains: the signal's variance over the mean squared error, in dB."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    gain: float | None = Field(description="The predictor's gain; null while undefined.")
    baseline_gain: float | None = Field(description="The gain of repeating the last value.")
    restarts: int = Field(description="Restarts of all members together.")
    members: list[MemberReport] = Field(description="The models in the mix.")


class ChannelReport(Gains):
    """How one channel has been predicted."""

    name: str = Field(description="The channel's name.")
    kind: ChannelKind = Field("analog", description="A counter's gains are those of its rate.")
    companions: list[str] = Field([], description="The other columns that its prediction reads.")


class Report(Gains):
    """Running prediction gains in dB: each channel's, and their mean."""

    channels: list[ChannelReport] = Field([], description="Each channel by itself.")


def report(ensemble: Ensemble, columns: Columns, kinds: Sequence[ChannelKind]) -> Report:
    mixes, names, panel = ensemble.channels["mix"], list(ensemble.layout.members), ensemble.panel
    size, order = len(names), columns.inputs + columns.watched
    gains, restarts = mixing.gains(mixes["losses"]), mixes["restarts"][:, :size].tolist()
    weights = mixes["mixer"]["weights"][:, :size].tolist()
    channels = []
    for i, channel in enumerate(columns.watched):
        shares = weights[i] if any(weights[i]) else [1 / size] * size  # no sample yet
        members = [
            MemberReport(name=name, gain=gain, weight=share, restarts=count)
            for name, gain, share, count in zip(names, gains[i], shares, restarts[i], strict=False)
        ]
        mixed = gains[i][mixing.MIX]
        channels.append(
            ChannelReport(
                name=channel,
                kind=kinds[i],
                gain=mixed + panel.gain(i) if panel and mixed is not None else mixed,
                baseline_gain=gains[i][mixing.BASELINE],
                restarts=sum(restarts[i]),
                members=members,
                companions=[order[column] for column in panel.read_by(i)] if panel else [],
            )
        )
    return _combined(channels)


def _combined(channels: list[ChannelReport]) -> Report:
    """The mean gains and weights of the channels, and the sum of their restarts."""
    members = [
        MemberReport(
            name=same[0].name,
            gain=_mean(member.gain for member in same),
            weight=fmean(member.weight for member in same),
            restarts=sum(member.restarts for member in same),
        )
        for same in zip(*(channel.members for channel in channels), strict=True)
    ]
    return Report(
        gain=_mean(channel.gain for channel in channels),
        baseline_gain=_mean(channel.baseline_gain for channel in channels),
        restarts=sum(channel.restarts for channel in channels),
        members=members,
        channels=channels,
    )


def _mean(gains: Iterable[float | None]) -> float | None:
    known = [gain for gain in gains if gain is not None]
    return fmean(known) if known else None

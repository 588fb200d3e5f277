"""Cuts a stream into the windows that `scan` would, and feeds their readings to the detector."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from phasewatch.alarms.drift import Drift, DriftDetector, Reading
from phasewatch.nature.options import MonitorOptions
from phasewatch.sessions.log import SAMPLE_BYTES
from phasewatch.sessions.options import Index
from phasewatch.signals.samples import Floats


class Finding(NamedTuple):
    reading: Reading
    drift: Drift


class Progress(BaseModel):
    """How far a series of windows has been judged."""

    model_config = ConfigDict(extra="forbid")

    start: Index = Field(0, description="Where the next window starts.")
    detector: DriftDetector = Field(default_factory=DriftDetector)
    latest: Reading | None = None

    @property
    def index(self) -> int:
        """Where the latest window ended."""
        return self.latest.index if self.latest else 0

    def observe(self, reading: Reading, step: int) -> Finding:
        drift = self.detector.observe(reading)
        self.start += step
        self.latest = reading
        return Finding(reading, drift)


class Monitor:
    """Holds the samples of the windows not yet judged. The caller does the analysing."""

    def __init__(self, options: MonitorOptions, progress: Progress, count: int) -> None:
        """`count` is the index of the first sample that `extend` will be given."""
        self.options = options
        self.progress = progress
        self._count = count
        self._held = bytearray()

    @property
    def due(self) -> int:
        """The number of samples that completes the next window."""
        return self.progress.start + self.options.window

    @property
    def backlog(self) -> int:
        """The number of complete windows that wait for a reading."""
        return max(0, (self._count - self.due) // self.options.step + 1)

    def extend(self, values: Floats) -> None:
        self._held += values.data
        self._count += len(values)
        if self._count <= self.progress.start + len(values):
            self._forget()

    def next_window(self) -> Floats:
        return np.frombuffer(self._held[: self.options.window * SAMPLE_BYTES])

    def observe(self, reading: Reading) -> Finding:
        finding = self.progress.observe(reading, self.options.step)
        self._forget()
        return finding

    def _forget(self) -> None:
        wanted = max(0, self._count - self.progress.start) * SAMPLE_BYTES
        del self._held[: len(self._held) - wanted]

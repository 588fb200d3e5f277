"""Cuts each channel into the windows whose nature is judged. The caller does the analysing."""

from typing import NamedTuple

import numpy as np

from phasewatch.alarms.drift import Reading
from phasewatch.monitor.options import DEFAULT_WINDOW, MonitorOptions
from phasewatch.monitor.progress import Judgement, Progress, Series
from phasewatch.nature.analysis import figures_of
from phasewatch.nature.options import MAX_WINDOW, MIN_WINDOW
from phasewatch.signals import durations
from phasewatch.signals.grid import on_grid
from phasewatch.signals.names import Columns
from phasewatch.signals.samples import Floats

_UNTIMED = np.float64(np.nan).tobytes()


class Window(NamedTuple):
    """A piece of work that any thread or machine can do, with `read_window`."""

    channel: str
    start: int
    following: int
    """Where the channel's next window starts."""
    values: Floats
    times: Floats | None


def read_window(window: Window) -> Reading:
    samples = window.values if window.times is None else on_grid(window.values, window.times)[0]
    place = {"start": window.start, "index": window.start + len(window.values)}
    return Reading(channel=window.channel, **place, **dict(figures_of(samples[-MAX_WINDOW:])))


class Windows:
    """Holds the rows that are not yet in a window.

    `cut` may run ahead of `observe`, which must get each channel's readings in order.
    """

    def __init__(
        self, options: MonitorOptions, columns: Columns, progress: Progress, count: int
    ) -> None:
        """`count` is the first row that `extend` will be given. No window starts before it."""
        self.options = options
        self.progress = progress
        self._rate = columns.rate
        self._count = self._first = count
        self._values, self._times = bytearray(), bytearray()
        self._uncut: dict[str, int] = {}  # where each channel's next window to cut starts
        self._sizes: tuple[int, int] | None = None
        self.add_channels(columns.watched)

    @property
    def needed_from(self) -> int:
        """The first row of any window that is not yet observed. Restoring needs the rest."""
        return self._needed_from

    @property
    def due(self) -> int:
        """The count of rows that completes the earliest window not yet observed."""
        return self._needed_from + self._size()[0]

    @property
    def backlog(self) -> int:
        """The complete windows not yet observed, of the channel that has most."""
        return max(0, (self._count - self.due) // self._size()[1] + 1)

    def extend(self, values: Floats, times: Floats | None) -> None:
        """Take rows by channels, which must be contiguous."""
        self._values += values.data
        self._times += _UNTIMED * len(values) if times is None else times.data
        self._count += len(values)
        if self._count <= self._needed_from + len(values):  # a long hop is passing over these
            self._forget()

    def add_channels(self, names: tuple[str, ...]) -> None:
        """Their windows start in step with the first channel's."""
        held = np.full((self._count - self._first, len(self._uncut) + len(names)), np.nan)
        held[:, : len(self._uncut)] = self._held()
        start = min(self._uncut.values(), default=self._first)
        for name in names:
            series = self.progress.channels.setdefault(name, Series(start=start))
            self._uncut[name] = series.start = max(series.start, self._first)
        self._values = bytearray(held.tobytes())
        self._settle()

    def cut(self) -> Window | None:
        """The earliest complete window that has not been handed out."""
        channel = min(self._uncut, key=self._uncut.__getitem__)
        start, (length, hop) = self._uncut[channel], self._size()
        if start + length > self._count:
            return None
        rows = slice(start - self._first, start - self._first + length)
        values = self._held()[rows, list(self._uncut).index(channel)].copy()
        times = np.frombuffer(self._times)[rows].copy()
        self._uncut[channel] = start + hop
        self._forget()
        return Window(channel, start, start + hop, values, None if np.isnan(times).any() else times)

    def observe(self, window: Window, reading: Reading) -> Judgement:
        judgement = self.progress.channels[window.channel].observe(reading, window.following)
        self._settle()
        return judgement

    def _size(self) -> tuple[int, int]:
        """The rows of a window and of a hop. Durations wait for the shortest window's times."""
        if self._sizes:
            return self._sizes
        window = self.options.window or DEFAULT_WINDOW
        lengths = window, self.options.hop or window
        step = 1 / self._rate if self._rate else self.progress.step
        if step is None and any(isinstance(length, str) for length in lengths):
            if self._count - self._first < MIN_WINDOW:
                return MIN_WINDOW, MIN_WINDOW
            steps = np.diff(np.frombuffer(self._times, count=MIN_WINDOW))
            if np.isnan(steps).any():
                return self._fixed(*(DEFAULT_WINDOW if isinstance(n, str) else n for n in lengths))
            step = self.progress.step = float(np.median(steps))
        return self._fixed(*(durations.rows(length, step) for length in lengths))

    def _fixed(self, length: int, hop: int) -> tuple[int, int]:
        within = min(max(length, MIN_WINDOW), MAX_WINDOW)
        self._sizes = within, hop if self.options.hop else within
        return self._sizes

    def _held(self) -> Floats:
        return np.frombuffer(self._values).reshape(self._count - self._first, len(self._uncut))

    def _settle(self) -> None:
        self._needed_from = min(series.start for series in self.progress.channels.values())

    def _forget(self) -> None:
        rows = min(*self._uncut.values(), self._count) - self._first
        del self._values[: rows * 8 * len(self._uncut)]
        del self._times[: rows * 8]
        self._first += rows

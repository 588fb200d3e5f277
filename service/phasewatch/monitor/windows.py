"""Cuts each channel into the windows whose nature is judged. The caller does the analysing."""

import math
from statistics import median_high
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from phasewatch.alarms.drift import WindowVerdict
from phasewatch.monitor.options import DEFAULT_WINDOW, MAX_OVERLAP, MonitorOptions, Setup
from phasewatch.monitor.progress import ChannelProgress, Progress, WindowFindings
from phasewatch.nature.analysis import figures_of
from phasewatch.nature.conditioning.readings import as_signal
from phasewatch.nature.options import MAX_WINDOW, MIN_WINDOW, AnalysisOptions, MethodOptions
from phasewatch.nature.screening import Screen, sketch
from phasewatch.nature.window import decimate, rescale
from phasewatch.signals import durations
from phasewatch.signals.clock import on_grid
from phasewatch.signals.kinds import in_hindsight
from phasewatch.signals.samples import Counts, Floats

LOOKS = 4  # windows: the first may fall between two beats
WEIGHED_CHANNELS = 16
_UNTIMED = np.float64(np.nan).tobytes()

MAX_MULTIPLE = 16
SLOW_SHARE = 2  # a slow channel makes do with half as many samples
CYCLES = 3.3  # so that three heartbeats fall in every window
LAGS = 2 ** np.arange(7)
# Each doubling of the lag multiplies a curve's growth by 4, and a random walk's by 2. Long lags are
# measured less surely.
SMOOTH = np.array([2.7, 2.7, 2.7, 3.1, 3.1])
ABOVE_NOISE = 1.5  # times the differences at a lag of one
SHARP = 6.5  # the kurtosis of the slopes of a train of pulses; a chaotic flow's is about 4
STEEP, STEEP_IF_SHARP = 0.4, 0.65  # of the steepest slope
LONGEST_PAUSE = 5000  # samples: a pulse that is not repeated by then was a single event
SECONDS = 4  # where the rate is known, a smooth signal gets a window of up to this length


class Window(NamedTuple):
    """A piece of work that any thread or machine can do, with `judge_window`."""

    channel: str
    start: int
    following: int
    """Where the channel's next window starts."""
    values: Floats
    times: Floats | None
    options: AnalysisOptions
    last: bool = False
    screen: Screen | None = None
    """The channel's, after this window."""
    steady: bool = False
    """Whether it is too like the windows before it to be tested."""


def judge_window(window: Window) -> WindowVerdict | None:
    """A steady window has no verdict of its own."""
    return None if window.steady else _tested(window)


def _tested(window: Window) -> WindowVerdict:
    samples, note = _on_grid(window)
    return WindowVerdict(
        channel=window.channel,
        start=window.start,
        index=window.start + len(window.values),
        decimation=window.options.decimation or 1,
        note=note,
        **dict(figures_of(samples[-MAX_WINDOW:], window.options)),
    )


def _on_grid(window: Window) -> tuple[Floats, str | None]:
    return (window.values, None) if window.times is None else on_grid(window.values, window.times)


def _carried(latest: WindowVerdict, window: Window) -> WindowVerdict:
    place = {"start": window.start, "index": window.start + len(window.values)}
    tested = latest.tested or latest.index
    return latest.model_copy(update=place | {"note": _on_grid(window)[1], "tested": tested})


class Windows:
    """Holds the rows that are not yet in a window.

    `cut` may run ahead of `observe`, which must get each channel's verdicts in order.
    """

    def __init__(
        self, options: MonitorOptions, setup: Setup, progress: Progress, count: int
    ) -> None:
        """`count` is the first row that `extend` will be given. No window starts before it."""
        self.options = options
        self.progress = progress
        self.keep_end = False
        """Whether to hold on to the rows that `cut_end` needs."""
        self._rate = setup.rate
        self._kinds = setup.kinds
        self._faults = {one.key for one in setup.feedback if one.label == "fault"}
        self._count = self._first = count
        self._values, self._times = bytearray(), bytearray()
        self._uncut: dict[str, int] = {}  # where each channel's next window to cut starts
        self._screens: dict[str, Screen | None] = {}  # after the windows that have been cut
        self._sizes: tuple[int, int] | None = None
        self._due = self._needed_from = 0
        self._reached = count  # the end of the last window cut
        self.add_channels(setup.watched)

    @property
    def needed_from(self) -> int:
        """The first row of any window that is not yet observed. Restoring needs the rest."""
        return self._needed_from

    @property
    def due(self) -> int:
        """The count of rows that completes the earliest window not yet observed."""
        return self._due if self._count < self._due else self._span(self._needed_from)[0]

    @property
    def backlog(self) -> int:
        """The complete windows not yet observed, of the channel that has most."""
        stop, following = self._span(self._needed_from)
        return max(0, (self._count - stop) // (following - self._needed_from) + 1)

    def extend(self, values: Floats, times: Floats | None) -> None:
        """Take rows by channels, which must be contiguous."""
        self._values += values.data
        self._times += _UNTIMED * len(values) if times is None else times.data
        self._count += len(values)
        if self._count >= self._due:  # which most calls, of a row or two, do not reach
            self._choose_scale()
            self._due = self._span(self._needed_from)[0]
        if self._count <= self._needed_from + len(values):  # a long hop is passing over these
            self._forget()

    def add_channels(self, names: tuple[str, ...]) -> None:
        """Their windows start in step with the first channel's."""
        held = np.full((self._count - self._first, len(self._uncut) + len(names)), np.nan)
        held[:, : len(self._uncut)] = self._held()
        start = min(self._uncut.values(), default=self._first)
        for name in names:
            own = self.progress.channels.setdefault(name, ChannelProgress(start=start))
            self._uncut[name] = own.start = max(own.start, self._first)
            self._screens[name] = own.screen
        self._values = bytearray(held.tobytes())
        self._settle()

    def cut(self) -> Window | None:
        """The earliest complete window that has not been handed out."""
        channel = min(self._uncut, key=self._uncut.__getitem__)
        start = self._uncut[channel]
        stop, following = self._span(start)
        if stop > self._count:
            return None
        window = self._screened(self._window(channel, start, stop, following))
        self._uncut[channel], self._reached = following, stop
        self._choose_scale()
        self._forget()
        return window

    def cut_round(self) -> list[Window]:
        """`cut` for each channel whose next window starts first."""
        starts = list(self._uncut.values())
        return [window for _ in range(starts.count(min(starts))) if (window := self.cut())]

    def cut_end(self) -> list[Window]:
        """Once `cut` has no more: each channel's window that ends with the recording, if needed."""
        start = min(self._uncut.values())
        length = self._span(start)[0] - start
        first = max(self._first, self._count - length)
        passed_over = start > self._reached  # by a hop that is longer than a window
        if passed_over or self._reached == self._count or self._count - first < MIN_WINDOW:
            return []
        ends = (self._window(name, first, self._count, self._count) for name in self._uncut)
        return [window._replace(last=True) for window in ends]

    def observe(self, window: Window, verdict: WindowVerdict | None) -> WindowFindings:
        """A window with no verdict takes the figures of the one before, if those are settled.

        So one that was cut before that was known may have to be tested here.
        """
        own = self.progress.channels[window.channel]
        if verdict is None:
            verdict = _carried(own.settled, window) if own.settled else _tested(window)
        own.screen = window.screen
        is_fault = own.alarm is not None and own.alarm.key in self._faults
        patience = None if is_fault else self.options.accept_after
        if isinstance(patience, str):
            times = np.full(2, np.nan) if window.times is None else window.times
            patience = durations.rows(patience, step) if (step := self._step(times)) else None
        findings = own.observe(verdict, window.following, window.last, patience)
        self._settle()
        return findings

    def _screened(self, window: Window) -> Window:
        """Windows that the options have fixed are all tested."""
        if self.options.window or self.options.hop:
            return window
        screen = self._screens[window.channel]
        size = len(window.values), window.options.decimation or 1
        if screen is None or screen.size != size:
            screen = Screen(size=size)
        signal = as_signal(window.values, window.options).samples
        screen = self._screens[window.channel] = screen.after(sketch(decimate(signal, size[1])))
        own = self.progress.channels[window.channel]
        in_doubt = own.start == window.start and not own.settled
        return window._replace(screen=screen, steady=screen.rested > 0 and not in_doubt)

    def _window(self, channel: str, start: int, stop: int, following: int) -> Window:
        rows = slice(start - self._first, stop - self._first)
        values = self._held()[rows, list(self._uncut).index(channel)].copy()
        times = np.frombuffer(self._times)[rows].copy()
        method = {name: getattr(self.options, name) for name in MethodOptions.model_fields}
        if following > (scaling := self.progress.scaling).start:
            method["decimation"] = scaling.decimations.get(channel, self.options.decimation)
        method["kind"] = self._kinds.get(channel)
        timed = times if (np.diff(times) > 0).all() else None  # not if the clock was set back
        return Window(channel, start, following, values, timed, AnalysisOptions(**method))

    def _span(self, start: int) -> tuple[int, int]:
        """Where the window that begins at `start` ends, and where the next one begins."""
        (length, hop), scaling = self._size(), self.progress.scaling
        stop = start + length
        if start >= scaling.start:
            length *= scaling.multiple
            stop = max(start + length, scaling.seen)
        hop = max(hop, -(-length // MAX_OVERLAP)) if self.options.hop else length
        return stop, stop - length + hop

    def _choose_scale(self) -> None:
        """Lengthen the next window until it holds enough cycles, unless the options fix it."""
        scaling = self.progress.scaling
        if scaling.settled or self.options.window or self.options.decimation:
            return
        start = min(self._uncut.values())
        while start >= scaling.unweighed and (stop := self._span(start)[0]) <= self._count:
            rows = slice(start - self._first, stop - self._first)
            step = self._step(np.frombuffer(self._times)[rows])
            heads = zip(self._uncut, self._held()[rows, :WEIGHED_CHANNELS].T, strict=False)
            scales = {name: scale for name, head in heads if (scale := choose_scale(head, step))}
            wanted = median_high([scale.multiple for scale in scales.values()] or [1])
            scaling.decimations = {n: min(s.decimation, wanted) for n, s in scales.items()}
            scaling.start, scaling.seen = start, stop
            if wanted * DEFAULT_WINDOW > stop - start:
                scaling.seen += DEFAULT_WINDOW
                continue
            scaling.unweighed, scaling.multiple = start + 1, wanted
            scaling.looks += bool(scales)
            scaling.settled = stop - start > DEFAULT_WINDOW or scaling.looks >= LOOKS

    def _size(self) -> tuple[int, int]:
        """The rows of a window and of a hop. Durations wait for the shortest window's times."""
        if self._sizes:
            return self._sizes
        window = self.options.window or DEFAULT_WINDOW * (self.options.decimation or 1)
        lengths = window, self.options.hop or window
        step = 1 / self._rate if self._rate else self.progress.step
        if step is None and any(isinstance(length, str) for length in lengths):
            if self._count - self._first < MIN_WINDOW:
                return MIN_WINDOW, MIN_WINDOW
            step = self.progress.step = self._step(np.frombuffer(self._times, count=MIN_WINDOW))
            if step is None:
                return self._fixed(*(DEFAULT_WINDOW if isinstance(n, str) else n for n in lengths))
        return self._fixed(*(durations.rows(length, step) for length in lengths))

    def _step(self, times: Floats) -> float | None:
        if self._rate:
            return 1 / self._rate
        step = float(np.median(np.diff(times)))
        return step if step > 0 else None

    def _fixed(self, length: int, hop: int) -> tuple[int, int]:
        self._sizes = min(max(length, MIN_WINDOW), MAX_WINDOW), hop
        return self._sizes

    def _held(self) -> Floats:
        return np.frombuffer(self._values).reshape(self._count - self._first, len(self._uncut))

    def _settle(self) -> None:
        self._due = 0  # as last worked out
        self._needed_from = min(own.start for own in self.progress.channels.values())

    def _forget(self) -> None:
        start = min(self._uncut.values())
        kept = self._span(start)[0] - start if self.keep_end else 0
        rows = max(0, min(start, self._count - kept) - self._first)
        del self._values[: rows * 8 * len(self._uncut)]
        del self._times[: rows * 8]
        self._first += rows


class WindowScale(NamedTuple):
    """How long a channel's windows must be.

    The default length suits most signals. One that is sampled far faster than it moves, such as an
    ECG at 1 kHz, needs a multiple of it to hold several cycles, and can spare the extra samples.
    """

    multiple: int
    """Of the default window."""
    decimation: int


def choose_scale(head: Floats, step: float | None) -> WindowScale | None:
    """The scale that these samples call for. If it is longer than they are, ask again with more.

    `step` is the seconds between samples, if known. A flat or mostly missing head has no scale.
    """
    known = np.flatnonzero(~np.isnan(head))
    if 0 < 2 * known.size <= head.size and in_hindsight(head)[0] == "slow":
        return WindowScale(min(round(head.size / known.size / SLOW_SHARE), MAX_MULTIPLE) or 1, 1)
    if 2 * known.size < head.size or head[known].min() == head[known].max():
        return None
    series = np.interp(np.arange(head.size), known, rescale(head[known]))
    spare = _smooth_span(series)
    if spare == 1:
        return WindowScale(1, 1)
    smooth = uniform_filter1d(series, 2 * spare)
    slopes = smooth[spare:] - smooth[:-spare]
    slopes -= np.median(slopes)
    cycle = max(_wave_period(smooth, slopes, spare), _pulse_period(slopes))
    multiple = math.ceil(CYCLES * cycle / DEFAULT_WINDOW)
    if step:
        multiple = max(multiple, int(min(spare, SECONDS / step / DEFAULT_WINDOW + 0.5)))
    multiple = min(max(multiple, 1), MAX_MULTIPLE)
    return WindowScale(multiple, min(multiple, spare))


def _smooth_span(series: Floats) -> int:
    """The samples that can be averaged with little loss, because they lie on a smooth curve."""
    spread = np.array([np.var(series[lag:] - series[:-lag]) for lag in LAGS])
    growth = np.diff(spread)
    smooth = (growth[1:] > SMOOTH * np.abs(growth[:-1])) & (spread[2:] > ABOVE_NOISE * spread[0])
    if not smooth[:-1].any():  # at the longest lags alone, it is a drift or chance
        return 1
    first = int(smooth.argmax())
    return int(LAGS[first + np.append(smooth[first:], False).argmin()])


def _wave_period(series: Floats, slopes: Floats, lag: int) -> float:
    """The period of a sine with these slopes, and this deviation from a straight line."""
    time = np.arange(series.size) - (series.size - 1) / 2
    variance = series.var() - np.mean(series * time) ** 2 / time.var()
    return 2 * math.pi * lag * math.sqrt(max(variance, 0) / (slopes.var() + 1e-300))


def _pulse_period(slopes: Floats) -> float:
    """The length of the pause between steep slopes in which a sample typically lies."""
    size = np.abs(slopes)
    sharp = np.mean(size**4) > SHARP * np.mean(size**2) ** 2
    steep = np.flatnonzero(size >= (STEEP_IF_SHARP if sharp else STEEP) * np.quantile(size, 0.995))
    pauses = np.diff(steep, prepend=0, append=size.size)
    # The first and the last are cut short, so they may only lengthen the answer.
    return 0 if pauses.max() > LONGEST_PAUSE else max(_typical(pauses), _typical(pauses[1:-1]))


def _typical(pauses: Counts) -> float:
    ordered = np.sort(np.append(pauses, 0))
    return float(ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)])

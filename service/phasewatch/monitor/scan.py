"""A whole recording through a monitor, with its windows on threads or on a Dask cluster."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Any

import numpy as np

from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.detectors.episode import Sensitivity
from phasewatch.alarms.drift import Drift, WindowVerdict
from phasewatch.monitor.monitor import Monitor
from phasewatch.monitor.options import MonitorOptions, Setup
from phasewatch.monitor.progress import Progress
from phasewatch.monitor.timeline import Detection, Scan
from phasewatch.monitor.windows import Window, Windows, judge_window
from phasewatch.pool import spread
from phasewatch.refusal import plainly
from phasewatch.signals import durations
from phasewatch.signals.kinds import Kinds
from phasewatch.signals.names import MAX_COLUMNS, ChannelKind, as_names, positions
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table, TimeAxis, as_table, as_tables
from phasewatch.signals.times import dated
from phasewatch.signals.zone_names import zone_info

TASK_SAMPLES = 8000  # enough work to hide the cost of sending a task
LONG_SCAN = 64_000  # samples in windows, after which more processes are worth starting
TASKS_AHEAD = 64  # enough to fill a cluster, while memory stays bounded
WORKER_PATIENCE = 10  # seconds in which a cluster that is starting gets its first worker
BLOCK_SAMPLES = 4000  # predicted between two looks at the tasks


@contextmanager
def dask_executor(scheduler: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at this address; scans on any threads may share it."""
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("a scheduler needs Dask: pip install 'dask[distributed]'") from None
    with Client(scheduler, set_as_default=False, timeout=10) as client:
        try:
            client.wait_for_workers(1, timeout=WORKER_PATIENCE)
        except TimeoutError:
            raise OSError(f"the scheduler at {scheduler} has no workers") from None
        yield client.get_executor(pure=False)


@plainly("rate", "kinds")
def scan(
    values: Any,
    *,
    channels: Sequence[str] | None = None,
    inputs: Sequence[str] = (),
    rate: float | None = None,
    times: Any = None,
    kinds: Mapping[str, ChannelKind] | None = None,
    alarms: bool = True,
    last_window: bool = True,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: Callable[[int], None] | None = None,
    on_window: Callable[[WindowVerdict], None] | None = None,
    cancel: threading.Event | None = None,
    scores: list[Floats] | None = None,
    **options: Any,
) -> Scan:
    """Find the nature of each window of a recording, where that changes, and its alarms.

    `values` is anything that `as_table` reads, or an iterator of such parts of a recording too
    long to hold. `options` are the fields of `MonitorOptions`, and `reference` may also be another
    recording of the same channels. Windows are spread over this machine's CPUs, over `executor`, or
    over the Dask cluster at `scheduler`, with the same result.
    `kinds` gives channels' kinds by name, in place of those that would be recognised.
    Alarms other than drift need a predictor to run through the recording, which takes several times
    as long as the windows. `alarms=False` leaves them out.
    `last_window` adds a window that ends with the recording, which a stream would not have.
    `progress` is called with the number of samples just finished, counting each channel's.
    `on_window` is given each window in place of the result, whose size then follows the alarms.
    `scores` is given the scores of each stretch of rows. Setting `cancel` raises CancelledError.
    """
    if executor and scheduler:
        raise ValueError("give an executor or a scheduler, not both")
    channels, inputs = as_names(channels), as_names(inputs)
    healthy = options.pop("reference") if _is_recording(options.get("reference")) else None
    settings = MonitorOptions(**options)
    named = channels and channels + inputs
    tables = as_tables(values, named, rate=rate, times=times, zone=settings.zone)
    first = next(tables)
    if not channels and len(first.channels) > MAX_COLUMNS:
        raise ValueError(
            f"a recording is rows by at most {MAX_COLUMNS} channels, not shape {first.values.shape}"
        )
    watched = channels or tuple(name for name in first.channels if name not in inputs)
    settings = settings.model_copy(update={"zone": settings.zone or first.zone})
    setup = Setup(
        channels=watched, inputs=inputs, rate=first.rate, monitor=settings, kinds=dict(kinds or {})
    )
    positions(list(setup.kinds), watched)
    _check_options(settings, watched, first)
    with dask_executor(scheduler) if scheduler else nullcontext(executor) as pool:
        run = _Run(setup, alarms, pool, progress, cancel, on_window)
        try:
            if run.monitor and run.monitor.watch:
                run.monitor.watch.scores = scores
                if healthy is not None:
                    run.monitor.prime(_reference(healthy, first).select(setup.columns).values)
            for table in chain([first], tables):
                run.take(table.select(setup.columns))
            found = run.finish(last_window)
        finally:
            for _, task in run.pending:
                task.cancel()
            run.predicting.shutdown()
    if settings.window and not run.filled:
        raise ValueError(
            f"{found.samples:,} samples do not fill one window of {settings.window}; "
            "choose a shorter window"
        )
    if settings.reference and run.monitor and run.monitor.watch:
        start, stop = run.monitor.watch.reference
        if start >= min(stop, found.samples):
            raise ValueError("the reference holds none of the recording's rows")
    return found


@plainly("rate")
def detect(
    values: Any,
    rate: float | None = None,
    times: Any = None,
    sensitivity: Sensitivity = "normal",
    *,
    channels: Sequence[str] | None = None,
    inputs: Sequence[str] = (),
    **options: Any,
) -> Detection:
    """Find the anomalies, shifts, outages and drifts of a recording, with no look-ahead.

    `values` is one channel, rows by channels, a pandas or Polars frame or series, or MNE's `Raw`.
    `rate` (rows a second) or `times` put durations into the sentences, and `times` date the alarms.
    `channels` names the columns of an array, or chooses among those of a frame. `inputs` help to
    predict the channels, and are not watched. `options` are those of `scan`, such as `reference`,
    `limits`, `kinds`, `accept_after` and `zone`.
    """
    channels, inputs = as_names(channels), as_names(inputs)
    named = channels and channels + inputs
    table = as_table(values, named, rate=rate, times=times, zone=options.get("zone"))
    scores: list[Floats] = []
    found = scan(
        table,
        channels=channels,
        inputs=inputs,
        sensitivity=sensitivity,
        last_window=False,
        on_window=lambda window: None,
        scores=scores,
        **options,
    )
    score = np.concatenate([np.empty((0, len(found.channels))), *scores])
    return Detection(found.alarms, table.select(found.channels), score, found.kinds)


def _is_recording(reference: Any) -> bool:
    """Whether a reference is more than a length, or a start and a stop."""
    if isinstance(reference, list | tuple):
        return len(reference) > 2
    return isinstance(reference, Table) or hasattr(reference, "ch_names") or np.ndim(reference) > 0


def _reference(healthy: Any, first: Table) -> Table:
    try:
        table = as_table(healthy, first.channels)
    except ValueError as error:
        raise ValueError(f"the reference does not fit the recording: {error}") from None
    if not np.isfinite(table.values).any():
        raise ValueError("the reference holds no samples")
    return table


def _check_options(options: MonitorOptions, watched: Sequence[str], first: Table) -> None:
    positions(list(options.limits), watched)
    if first.clock(0, 1) is None:
        for length in options.window, options.hop, options.accept_after, options.reference:
            if isinstance(length, str):
                durations.rows(length, None)  # refuses a duration
        if options.reference_times(0):
            raise ValueError("the recording has no times, so give the reference in rows")


class _Run:
    """One thread predicts and the calling one detects, while the pool reads the windows."""

    def __init__(
        self,
        setup: Setup,
        alarms: bool,
        pool: Executor | None,
        progress: Callable[[int], None] | None,
        cancel: threading.Event | None,
        on_window: Callable[[WindowVerdict], None] | None,
    ) -> None:
        self.pending: deque[tuple[list[Window], Future[list[WindowVerdict | None]]]] = deque()
        assert setup.monitor
        self.monitor = Monitor(setup) if alarms else None
        self.predicting = ThreadPoolExecutor(1, thread_name_prefix="phasewatch-predictor")
        own = self.monitor and self.monitor.windows
        self._windows = own or Windows(setup.monitor, setup, Progress(), 0)
        self._windows.keep_end = True
        self._channels, self._count = setup.watched, 0
        self._pool, self._progress, self._cancel = pool, progress, cancel
        self._axis, self._kinds = TimeAxis(), Kinds(len(setup.watched))
        self._kinds.override(setup.kinds, setup.watched)
        self._verdicts: list[WindowVerdict] = []
        self._keep = on_window or self._verdicts.append
        self._events: list[Drift] = []
        self._alarms: dict[str, Alarm] = {}
        self._reported = self._submitted = 0
        self.filled = False
        """Whether there has been a whole window."""

    def take(self, table: Table) -> None:
        self._axis.extend(table)
        size = max(256, BLOCK_SAMPLES // len(table.channels))
        for start in range(0, len(table), size):
            self._check()
            values, times = table.values[start : start + size], table.clock(start, start + size)
            self._count += len(values)
            learning = self.monitor and self.predicting.submit(self.monitor.learn, values, times)
            self._windows.extend(values[:, : len(self._channels)].copy(), times)
            if not self.monitor:  # whose predictor knows them
                self._kinds.encode(values)
            while batch := _next_batch(self._windows):
                self.filled = True
                self._submit(batch)
            if self.monitor and learning:
                self._note(self.monitor.alarms())  # those of the block before, meanwhile
                learning.result()

    def finish(self, last_window: bool) -> Scan:
        self._note(self.monitor.alarms() if self.monitor else [])
        for window in self._windows.cut_end() if last_window else ():
            self._submit([window])
        while self.pending:
            self._collect()
        self._report(self._count)
        self._note(self.monitor.open if self.monitor else [])
        alarms = sorted(self._alarms.values(), key=lambda one: (one.index, not one.gap, one.key))
        date, zone = self._axis.date, self._axis.zone
        alarms = [alarm.dated(date, zone_info(zone)) for alarm in alarms]
        recognised = dict(zip(self._channels, self._kinds.current(), strict=True))
        return Scan(
            samples=self._count,
            channels=list(self._channels),
            kinds=self.monitor.predictor.kinds if self.monitor else recognised,
            windows=self._verdicts,
            events=[dated(event, date, zone) for event in self._events],
            alarms=[alarm.at(self._count, date(self._count - 1)) for alarm in alarms],
        )

    def _submit(self, batch: list[Window]) -> None:
        tested = [window for window in batch if not window.steady]
        self._submitted += sum(len(window.values) for window in tested)
        if self._pool:
            task = self._pool.submit(_read_batch, tested)
        else:
            task = spread(_read_batch, tested, long=self._submitted > LONG_SCAN)
        self.pending.append((batch, task))
        while self.pending and (len(self.pending) >= TASKS_AHEAD or self.pending[0][1].done()):
            self._collect()

    def _collect(self) -> None:
        self._check()
        batch, task = self.pending.popleft()
        verdicts = iter(task.result())
        for window in batch:
            findings = self._windows.observe(window, None if window.steady else next(verdicts))
            self._keep(dated(findings.verdict, self._axis.date, self._axis.zone))
            self._events += [findings.drift] * findings.drift.changed
            self._note(findings.alarms)
        self._report(min(self._windows.needed_from, self._count))

    def _note(self, alarms: list[Alarm]) -> None:
        self._alarms.update((alarm.key, alarm) for alarm in alarms)

    def _report(self, rows: int) -> None:
        if self._progress and rows > self._reported:
            self._progress((rows - self._reported) * len(self._channels))
        self._reported = rows

    def _check(self) -> None:
        if self._cancel and self._cancel.is_set():
            raise CancelledError


def _next_batch(windows: Windows) -> list[Window]:
    batch, samples = [], 0
    while samples < TASK_SAMPLES and (window := windows.cut()):
        batch.append(window)
        samples += len(window.values) * (not window.steady)
    return batch


def _read_batch(windows: list[Window]) -> list[WindowVerdict | None]:
    return [judge_window(window) for window in windows]

"""The nature of a long recording, window by window, on threads or on a Dask cluster."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import closing, contextmanager, nullcontext
from typing import Any

from numpy.typing import ArrayLike

from phasewatch.alarms.drift import DriftDetector, Reading
from phasewatch.monitor.timeline import Scan
from phasewatch.nature.analysis import assess
from phasewatch.nature.options import MonitorOptions
from phasewatch.pool import shared_pool
from phasewatch.signals.samples import Floats, as_samples

TASK_SAMPLES = 8000  # enough work to hide the cost of sending a task
TASKS_AHEAD = 64  # enough to fill a cluster, while memory stays bounded


def read_window(values: ArrayLike, start: int, options: MonitorOptions) -> Reading:
    """Analyse the window at the head of `values`, which begin at sample `start` of their signal."""
    samples = as_samples(values)[: options.window]
    return Reading(start=start, index=start + samples.size, **dict(assess(samples)))


@contextmanager
def dask_executor(scheduler: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at this address; scans on any threads may share it."""
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("a scheduler needs Dask: pip install 'dask[distributed]'") from None
    with Client(scheduler, set_as_default=False, timeout=10) as client:
        yield client.get_executor(pure=False)


def scan(
    values: ArrayLike,
    *,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: Callable[[int], None] | None = None,
    cancel: threading.Event | None = None,
    **options: Any,
) -> Scan:
    """Analyse each whole window of a recording, and find where its nature changes.

    `options` are the fields of `MonitorOptions`. Windows are spread over our own threads, over
    `executor`, or over the Dask cluster at `scheduler`, with the same result. `progress` is called
    with the number of windows just finished. Setting `cancel` raises CancelledError.
    """
    settings = MonitorOptions(**options)
    samples = as_samples(values)
    if samples.size < settings.window:
        raise ValueError(
            f"{samples.size:,} samples do not fill one window of {settings.window:,}; "
            "choose a shorter window"
        )
    if executor and scheduler:
        raise ValueError("give an executor or a scheduler, not both")
    windows: list[Reading] = []
    with (
        dask_executor(scheduler) if scheduler else nullcontext(executor or shared_pool()) as pool,
        closing(_read_in_order(samples, settings, pool)) as batches,
    ):
        for batch in batches:
            if cancel and cancel.is_set():
                raise CancelledError
            windows += batch
            if progress:
                progress(len(batch))
    drifts = map(DriftDetector().observe, windows)
    return Scan(samples=samples.size, windows=windows, events=[d for d in drifts if d.changed])


def _read_in_order(
    samples: Floats, options: MonitorOptions, pool: Executor
) -> Generator[list[Reading], None, None]:
    starts = range(0, samples.size - options.window + 1, options.step)
    size = max(1, TASK_SAMPLES // options.window)
    pending: deque[Future[list[Reading]]] = deque()
    try:
        for first in range(0, len(starts), size):
            batch = {s: samples[s : s + options.window] for s in starts[first : first + size]}
            pending.append(pool.submit(_read_batch, batch, options))
            if len(pending) == TASKS_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for task in pending:
            task.cancel()


def _read_batch(windows: dict[int, Floats], options: MonitorOptions) -> list[Reading]:
    return [read_window(window, start, options) for start, window in windows.items()]

"""The threads and processes that analyses share, and that keep work off the event loop."""

import asyncio
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")

MAX_PROCESSES = 7  # each holds its own copy of the libraries
IDLE_SECONDS = 30


def usable_cpus(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """The CPUs that this process may run on, or its container's quota if that is less."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, quota_file.read_text().split())
    except (OSError, ValueError):  # no such controller, or a quota of "max"
        return cpus
    return min(cpus, math.ceil(quota / period))


@cache
def shared_pool() -> ThreadPoolExecutor:
    """One thread a CPU. Its tasks must never wait for each other, which rules out deadlock."""
    return ThreadPoolExecutor(usable_cpus(), thread_name_prefix="phasewatch-nature")


def spread(work: Callable[[Job], Answer], job: Job, long: bool) -> Future[Answer]:
    """Do a job on any of this machine's CPUs.

    Threads take turns at the interpreter's lock, so jobs that are part of a `long` run also go to
    other processes. No job waits for those to start, and the threads do without them if they die.
    """
    team = _helpers().team(work, job, long)
    return shared_pool().submit(team.do, work, job) if team else shared_pool().submit(work, job)


class _Team:
    """Processes that were started together. Each loads what it needs by doing one job in vain."""

    def __init__(self, work: Callable[[Job], Any], job: Job) -> None:
        self._free = threading.Semaphore(0)  # processes that have done a job and have none now
        self._processes: Executor | None = None
        self._used = math.inf  # until one has started
        count = min(usable_cpus() - 1, MAX_PROCESSES)
        # A frozen program has no interpreter to start but itself.
        if not count or getattr(sys, "frozen", False):
            return
        # Unlike the standard library's, these neither fork nor import the caller's script.
        from loky import ProcessPoolExecutor

        # A sandbox may forbid processes, and multiprocessing's own workers may have none.
        with suppress(OSError, AssertionError, BrokenExecutor):
            self._processes = processes = ProcessPoolExecutor(
                count,
                timeout=IDLE_SECONDS,
                initializer=signal.signal,
                initargs=(signal.SIGINT, signal.SIG_IGN),
                # With no safe path, a random.py among the recordings would be imported.
                env={"OPENBLAS_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"},
            )
            for _ in range(count):
                processes.submit(work, job).add_done_callback(lambda _: self._release())

    @property
    def spent(self) -> bool:
        """Whether they have ended, or are about to. A job would then wait for new ones to start."""
        return time.monotonic() - self._used > 0.9 * IDLE_SECONDS

    def do(self, work: Callable[[Job], Answer], job: Job) -> Answer:
        if self._processes and self._free.acquire(blocking=False):
            with suppress(RuntimeError, OSError):  # they have died or been dismissed
                answer = self._processes.submit(work, job).result()
                self._release()
                return answer
        return work(job)

    def dismiss(self) -> None:
        if self._processes:
            self._processes.shutdown(wait=False)

    def _release(self) -> None:
        self._used = time.monotonic()
        self._free.release()


class _Helpers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._team: _Team | None = None

    def team(self, work: Callable[[Job], Any], job: Job, long: bool) -> _Team | None:
        """The one that is at work, or a new one for a long run."""
        with self._lock:
            if self._team and self._team.spent:
                self._team.dismiss()
                self._team = None
            if long and not self._team:
                self._team = _Team(work, job)
            return self._team


_helpers = cache(_Helpers)
_cpus = cache(usable_cpus)


def share_out(work: Callable[[int, int], None], count: int) -> None:
    """Call `work(start, stop)` on the parts of `range(count)`, here and on threads that are free.

    The caller takes every part that no thread has begun, so it never waits in the pool's queue.
    """
    size = min(count, 2 * _cpus())
    parts = iter(list(pairwise(count * part // size for part in range(size + 1))))

    def drain() -> None:
        for start, stop in parts:
            work(start, stop)

    helpers = [shared_pool().submit(drain) for _ in range(min(count, _cpus()) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


if hasattr(os, "register_at_fork"):  # a forked child inherits the pools but none of their workers
    os.register_at_fork(after_in_child=shared_pool.cache_clear)
    os.register_at_fork(after_in_child=_helpers.cache_clear)


class Threads(ThreadPoolExecutor):
    """A pool whose threads, and the threads that they start, give way to the event loop."""

    def __init__(self, name: str, count: int, niceness: int = 0) -> None:
        super().__init__(count, name, _lower_priority, (niceness,))

    def run(self, work: Callable[..., Answer], *arguments: object) -> "asyncio.Future[Answer]":
        return asyncio.get_running_loop().run_in_executor(self, work, *arguments)

    def close(self) -> None:
        self.shutdown(wait=False, cancel_futures=True)


class TimeSlice:
    """Lets a long loop on the event loop give way to others every millisecond or two."""

    SECONDS = 0.002

    def __init__(self) -> None:
        self._until = time.perf_counter() + self.SECONDS

    def over(self) -> bool:
        return time.perf_counter() > self._until

    async def pause(self) -> None:
        await asyncio.sleep(0)
        self._until = time.perf_counter() + self.SECONDS


def _lower_priority(niceness: int) -> None:
    if sys.platform == "linux":  # elsewhere it would apply to the whole process
        os.nice(niceness)

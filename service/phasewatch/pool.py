"""The threads that analyses share."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path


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


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but none of its threads
    os.register_at_fork(after_in_child=shared_pool.cache_clear)

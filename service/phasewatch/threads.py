"""The threads that keep heavy work off the event loop."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


class Threads(ThreadPoolExecutor):
    """A pool whose threads, and the threads that they start, give way to the event loop."""

    def __init__(self, name: str, count: int, niceness: int = 0) -> None:
        super().__init__(count, name, _lower_priority, (niceness,))

    def run(self, work: Callable[..., Result], *arguments: object) -> "asyncio.Future[Result]":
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

"""The bounded queue of work that callers wait for: analyses, scans, forecasts and files."""

import asyncio
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from starlette.requests import Request

from phasewatch.pool import usable_cpus
from phasewatch.refusal import Refusal
from phasewatch.signals.times import OutOfOrder
from phasewatch.store import metrics
from phasewatch.store.threads import Threads

Result = TypeVar("Result")

# Lower in priority than the monitors, whose producers have to keep up with real time.
NICENESS = 10


class Analyses:
    def __init__(self, limit: int) -> None:
        self.short = Threads("analysis", usable_cpus(), NICENESS)
        # Long jobs have threads of their own, so that one recording cannot hold up every window.
        self.long = Threads("recording", usable_cpus(), NICENESS)
        self.windows = Threads("scan", usable_cpus(), NICENESS)
        self.forecasts = Threads("forecast", usable_cpus(), NICENESS)
        self._limit = limit
        self._count = 0

    async def run(
        self, request: Request, threads: Threads, work: Callable[[threading.Event], Result]
    ) -> Result:
        """Run `work` for as long as its caller waits; its argument is set when to stop."""
        if self._count >= self._limit:
            message = f"the server has its limit of {self._limit} queued analyses (max_analyses)"
            raise Refusal("too_many_analyses", message)
        cancel = threading.Event()
        job = threads.run(work, cancel)
        departure = asyncio.create_task(_departure(request))
        either: list[asyncio.Future[Any]] = [job, departure]
        self._count += 1
        metrics.ANALYSES.inc()
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not job.done():
                raise Refusal("invalid", "the caller left before the answer")
            return job.result()
        except asyncio.CancelledError:  # by uvicorn, which would answer with a bare 500
            raise Refusal("stopping", "the server is shutting down; send this again") from None
        except ValueError as error:
            if type(error) not in (ValueError, OutOfOrder):  # the others are ours, or have handlers
                raise
            raise Refusal("invalid", str(error)) from error
        finally:
            cancel.set()
            job.cancel()
            departure.cancel()
            self._count -= 1
            metrics.ANALYSES.dec()

    def close(self) -> None:
        for threads in (self.short, self.long, self.windows, self.forecasts):
            threads.close()


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass

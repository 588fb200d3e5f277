"""Judges the windows of all sessions, and shares the processors fairly between them."""

import asyncio
import logging
from collections.abc import Sequence

from phasewatch import metrics
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.monitor.windows import Window, judge_window
from phasewatch.pool import Threads, usable_cpus

logger = logging.getLogger(__name__)

# A longer window takes so long that it must not stand in the queue of the usual ones.
LONG_WINDOW = 5_000


class WindowPool:
    """No session has more windows in a queue than there are threads, so sessions take turns."""

    def __init__(self) -> None:
        self._at_once = max(1, usable_cpus() - 1)  # which leaves one for the replies
        self._usual = Threads("monitor", self._at_once, niceness=5)
        self._long = Threads("monitor-long", max(1, self._at_once // 2), niceness=8)

    async def judge(self, session: str, windows: Sequence[Window]) -> list[WindowVerdict | None]:
        threads = self._long if len(windows[0].values) > LONG_WINDOW else self._usual
        slots = asyncio.Semaphore(self._at_once)

        async def read(window: Window) -> WindowVerdict | None:
            if window.steady:  # which leaves nothing to do
                return _read(session, window)
            async with slots:
                return await threads.run(_read, session, window)

        return await asyncio.gather(*map(read, windows))

    def close(self) -> None:
        self._usual.close()
        self._long.close()


def _read(session: str, window: Window) -> WindowVerdict | None:
    index = window.start + len(window.values)
    try:
        reading = judge_window(window)
    except Exception:
        logger.exception("a window could not be judged", extra={"session": session, "index": index})
        metrics.WINDOW_FAILURES.inc()
        place = {"channel": window.channel, "start": window.start, "index": index}
        reading = WindowVerdict.model_validate(place | {"verdict": "inconclusive"})
    metrics.WINDOWS.labels(reading.verdict if reading else "steady").inc()
    return reading

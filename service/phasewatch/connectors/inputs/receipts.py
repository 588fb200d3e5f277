"""Which messages are stored already, for those that have no time to tell a repeat by.

A broker sends again what was stored but not yet acknowledged. So before each commit, the receipts
of its messages are recorded with the time. If the process then dies, its successor learns from each
session's last arrival whether that commit reached it.
"""

import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Self

from phasewatch.connectors.inputs.points import Places
from phasewatch.connectors.inputs.series import Key, Series
from phasewatch.refusal import Refusal
from phasewatch.sessions.hub import Hub
from phasewatch.store.history import StoredSession

# Acknowledgements can be lost with the connection for this many commits.
COMMITS_IN_DOUBT = 2


class Receipts:
    def __init__(self, stored: list[int], save: Callable[[Any], Awaitable[None]]) -> None:
        self._recovered = set(stored)
        self._stored = deque([stored], COMMITS_IN_DOUBT)
        self._pending: dict[Key, list[int]] = {}
        self._save = save

    @classmethod
    async def recovered(cls, hub: Hub, notes: Any, save: Callable[[Any], Awaitable[None]]) -> Self:
        if not notes:
            return cls([], save)
        await hub.writer.flush()  # the rows of a commit that failed are kept for the next
        stored = notes["stored"]
        for id, receipts in notes["pending"].items():
            if await _last_arrival(hub, id) >= notes["time"]:
                stored += receipts
        await save({"stored": stored, "pending": {}})
        return cls(stored, save)

    def __contains__(self, receipt: int) -> bool:
        """Only what an earlier connection brought can come again."""
        return receipt in self._recovered

    def add(self, series: Key, receipt: int) -> None:
        self._pending.setdefault(series, []).append(receipt)

    async def record(self, places: Places) -> None:
        """Before each commit, and only once the one before has succeeded."""
        pending: dict[str, list[int]] = {}
        for key, receipts in self._pending.items():
            if isinstance(place := places.get(key), Series):
                pending.setdefault(place.id, []).extend(receipts)
        self._pending = {}
        if pending:
            stored = [receipt for commit in self._stored for receipt in commit]
            await self._save({"stored": stored, "pending": pending, "time": time.time()})
            self._stored.append([receipt for each in pending.values() for receipt in each])


async def _last_arrival(hub: Hub, id: str) -> float:
    try:
        return await hub.read(id, _arrival)
    except Refusal as refusal:
        if refusal.code in ("not_found", "session_damaged"):
            return 0.0
        raise


def _arrival(stored: StoredSession) -> float:
    """A session also counts as updated when it is created, and only some times are arrivals."""
    if stored.last_time is None:
        return 0.0
    updated = max(stored.row.updated, stored.recent.arrived)
    clocked = stored.options.rate or stored.row.timed_from is not None
    return updated if clocked else min(updated, stored.last_time)

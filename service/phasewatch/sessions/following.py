"""Following a session through the store, which works alike from any process."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection

from phasewatch.alarms.drift import Drift, Reading
from phasewatch.sessions.log import Log
from phasewatch.sessions.refusal import Refusal, deleted
from phasewatch.sessions.store import catalogue, ownership, reading
from phasewatch.sessions.store.catalogue import SessionRow
from phasewatch.sessions.store.database import Database
from phasewatch.sessions.store.ownership import Head

# With their values, this many predictions stay under 1 MiB as JSON.
PAGE_SAMPLES = 5_000


class Page(NamedTuple):
    log: Log
    findings: list[Reading | Drift]
    row: SessionRow
    stored: int
    """The findings up to this sample were on earlier pages."""


@dataclass
class Cursor:
    """How much of a session a reader has been given."""

    id: str
    key: int
    taken: int
    monitored: int

    async def advance(self, database: Database, taken: int, monitored: int) -> AsyncIterator[Page]:
        """The pages up to a point that the store has reached."""
        while self.taken < taken or self.monitored < monitored:
            yield await database.read(self._turn_page, taken, monitored)

    def _turn_page(self, connection: Connection, taken: int, monitored: int) -> Page:
        row = catalogue.find(connection, self.id)
        if row.key != self.key:
            raise deleted(self.id)
        log = reading.log(connection, row, self.taken, PAGE_SAMPLES).between(self.taken, taken)
        self.taken = max(self.taken, log.stop)
        span = (self.monitored, min(monitored, self.taken))
        findings: list[Reading | Drift] = []
        if span[0] < span[1]:
            findings += reading.readings(connection, row, *span)
            findings += reading.monitor_events(connection, row, *span)
            self.monitored = span[1]
        stored = span[0] if catalogue.options_of(row).monitor else self.taken
        return Page(log, sorted(findings, key=lambda finding: finding.index), row, stored)


class Viewers:
    """One poll of the store tells all viewers in this process whether there is more to read."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._watched: Counter[int] = Counter()
        self._heads: dict[int, Head | None] = {}
        self._polled = asyncio.Event()

    async def poll(self) -> None:
        if keys := list(self._watched):
            heads = await self._database.read(ownership.heads, keys)
            self._heads = {key: heads.get(key) for key in keys}
            self._polled.set()
            self._polled.clear()

    async def follow(self, cursor: Cursor) -> AsyncGenerator[Page, None]:
        """Pages until the session is deleted. An outage of the store is only a pause."""
        self._watched[cursor.key] += 1
        try:
            while True:
                await self._polled.wait()
                if cursor.key not in self._heads:
                    continue
                if (head := self._heads[cursor.key]) is None:
                    raise deleted(cursor.id)
                try:
                    async for page in cursor.advance(self._database, head.taken, head.monitored):
                        yield page
                except Refusal as refusal:
                    if refusal.code != "store_unavailable":
                        raise
        finally:
            self._watched -= Counter([cursor.key])

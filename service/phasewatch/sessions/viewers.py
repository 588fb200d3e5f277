"""Following a session through the store, which works alike from any process."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from phasewatch.refusal import Refusal, deleted
from phasewatch.sessions.hub import Hub
from phasewatch.store import alarms, journal, listing
from phasewatch.store.history import Recent, StoredSession
from phasewatch.store.log import Log, Tail
from phasewatch.store.schemas import Finding, SessionOptions

# With their values and times, this many predictions stay under 1 MiB as JSON.
PAGE_SAMPLES = 5_000
REVIEW_SECONDS = 1  # between two fresh reports of a watched session


class Cursor(NamedTuple):
    """How much of a session a reader has been given."""

    id: str
    key: int
    rows: int
    judged: int
    revision: int | None = None
    """Of its alarms. None stands for all that can have changed since `rows`."""

    @classmethod
    def at_end(cls, stored: StoredSession) -> "Cursor":
        row = stored.row
        return cls(row.id, row.key, stored.count, row.judged, row.revision)


@dataclass(eq=False)
class Page:
    options: SessionOptions
    log: Log
    findings: list[Finding]
    stored: int
    """The findings up to this row were on earlier pages."""
    report: str
    count: int
    """The rows that the session had."""
    owner: int | None
    after: Cursor
    frames: list[str] = field(default_factory=list)
    """Its encoding, which all its viewers share."""

    @property
    def last(self) -> bool:
        return self.after.rows >= self.count


def turn_page(stored: StoredSession, cursor: Cursor, most: float = math.inf) -> Page:
    """`most` is the last index of the readings to give."""
    connection, row = stored.connection, stored.row
    if row.key != cursor.key:
        raise deleted(cursor.id)
    start = cursor.rows if cursor.rows >= row.folded else max(cursor.rows, stored.oldest)
    log = stored.log(start, start + max(1, PAGE_SAMPLES // sum(stored.shape)))
    count = max(cursor.rows, log.stop)
    judged = max(cursor.judged, int(min(row.judged, count, most)))
    found: list[Finding] = []
    if cursor.judged < judged:
        found += listing.readings(connection, row.key, cursor.judged, judged)
        found += listing.monitor_events(connection, row.key, cursor.judged, judged)
        found.sort(key=lambda finding: finding.index)
    # Ahead of their rows if there are more pages, so that no `stored` passes an alarm unsent.
    if cursor.revision is None:
        found += alarms.above(connection, row.key, cursor.rows)
    elif cursor.revision < row.revision:
        found += alarms.revised(connection, row.key, cursor.revision)
    safe = min(cursor.judged, count) if stored.options.monitor else count
    after = Cursor(cursor.id, cursor.key, count, judged, row.revision)
    report = stored.recent.report or row.report
    return Page(stored.options, log, found, safe, report, stored.count, row.owner, after)


async def replay(hub: Hub, cursor: Cursor, told: int) -> AsyncIterator[Page]:
    """The pages for a producer, whose mailbox gets the readings beyond `told`."""
    while True:
        page = await hub.peek(cursor.id, partial(turn_page, cursor=cursor, most=told))
        yield page
        if page.last:
            return
        cursor = page.after


class _Follower:
    """What the viewers of one session share."""

    def __init__(self) -> None:
        self.pages: dict[Cursor, asyncio.Task[Page]] = {}
        self.turn = asyncio.Lock()
        self.stale = True
        self.reviewed = 0.0
        self.review: asyncio.Task[None] | None = None
        self._tail: Tail | None = None
        self._begun: tuple[int, int] | None = None
        self._position = 0

    def turn_page(self, stored: StoredSession, cursor: Cursor) -> Page:
        """Of a session that another process holds, only the journal's new records are read."""
        row = stored.row
        if row.journal is not None and not stored.knows_recent:
            tail, self._tail = self._tail, None
            position = self._position
            if tail is None or (self._begun, tail.shape) != (
                (row.journal, row.folded),
                stored.shape,
            ):
                tail, position = Tail(row.folded, stored.shape), row.journal
            _, position = journal.replay(stored.connection, {row.key: position}, {row.key: tail})
            stored.recent = Recent(row.key, tail.log(), 0.0)
            self._begun, self._position, self._tail = (row.journal, row.folded), position, tail
        return turn_page(stored, cursor)


class Viewers:
    """Viewers at the same place share one read of the store, and one encoding of it."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._viewers: Counter[int] = Counter()
        self._followers: dict[int, _Follower] = {}
        self._ticked = asyncio.Event()

    async def tick(self) -> None:
        for follower in self._followers.values():
            follower.pages = {at: page for at, page in follower.pages.items() if not page.done()}
        self._ticked.set()
        self._ticked.clear()

    async def follow(self, cursor: Cursor) -> AsyncGenerator[Page, None]:
        """Pages until the session is deleted. An outage of the store is only a pause."""
        key = cursor.key
        self._viewers[key] += 1
        follower = self._followers.setdefault(key, _Follower())
        try:
            while True:
                try:
                    page = await asyncio.shield(self._page(follower, cursor))
                except Refusal as refusal:
                    if refusal.code != "store_unavailable":
                        gone = refusal.code == "not_found"
                        raise (deleted(cursor.id) if gone else refusal.again()) from None
                    await self._ticked.wait()
                    continue
                cursor = page.after
                yield page
                if page.last:
                    await self._ticked.wait()
        finally:
            self._viewers -= Counter([key])
            if key not in self._viewers:
                del self._followers[key]

    def _page(self, follower: _Follower, cursor: Cursor) -> asyncio.Task[Page]:
        if cursor not in follower.pages:
            follower.pages[cursor] = asyncio.create_task(self._read(follower, cursor))
        return follower.pages[cursor]

    async def _read(self, follower: _Follower, cursor: Cursor) -> Page:
        async with follower.turn:
            page = await self._hub.peek(
                cursor.id, lambda stored: follower.turn_page(stored, cursor)
            )
        follower.stale |= len(page.log) > 0
        if follower.stale and time.monotonic() - follower.reviewed > REVIEW_SECONDS:
            follower.reviewed, follower.stale = time.monotonic(), False
            follower.review = asyncio.create_task(self._hub.review(cursor.id, page.owner))
        return page

"""Delivers each drift event to the operator's URL, at least once."""

import asyncio
import logging

import httpx

from phasewatch.sessions import metrics
from phasewatch.sessions.store import outbox
from phasewatch.sessions.store.database import Database
from phasewatch.sessions.store.outbox import Delivery

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
LONGEST_PAUSE_SECONDS = 300


class Webhook:
    def __init__(self, database: Database, url: str) -> None:
        self._database = database
        self._url = url
        self._client = httpx.AsyncClient(timeout=None, headers={"content-type": "application/json"})

    async def deliver_due(self) -> None:
        while await self._database.read(outbox.due):
            borrowed = await self._database.write(outbox.borrow, TIMEOUT_SECONDS + 2)
            if not borrowed:
                break
            await asyncio.gather(*map(self._deliver, borrowed))

    async def _deliver(self, delivery: Delivery) -> None:
        failure = await self._post(delivery.payload)
        metrics.WEBHOOKS.labels("failed" if failure else "delivered").inc()
        if failure:
            logger.warning("the webhook failed", extra={"delivery": delivery.id, "cause": failure})
            pause = min(2**delivery.attempts, LONGEST_PAUSE_SECONDS)
            await self._database.write(outbox.postpone, delivery, pause)
        else:
            await self._database.write(outbox.remove, delivery)

    async def _post(self, payload: str) -> str | None:
        """What went wrong, in words that leave out the URL, which may hold a secret."""
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._client.stream("POST", self._url, content=payload) as response,
            ):
                return None if response.is_success else f"status {response.status_code}"
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__

"""What every kind of target has in common, and a made-up alarm to try one with."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, ClassVar
from uuid import uuid4

import httpx

from phasewatch import metrics
from phasewatch.connectors.options import ConnectorOptions, Destination, is_loopback
from phasewatch.store.outbox import Fields, Message, Told
from phasewatch.store.schemas import StoredAlarm

TIMEOUT_SECONDS = 10
LONGEST_RETRY_AFTER = 86_400
ANSWER_BYTES = 300
# Of the caller's faults, these pass by themselves, or when the operator mends an address or a key.
PASSING = {401, 403, 404, 405, 407, 408, 409, 423, 425, 429}


class Undelivered(Exception):
    """Its words leave out the target's URL, which may hold a secret."""

    def __init__(self, answer: str, *, final: bool = False, pause: float = 0) -> None:
        super().__init__(answer)
        self.final = final
        """Whether the same message would always be refused."""
        self.pause = pause
        """Seconds for which the target has asked to be left alone."""


class Target(ABC):
    batch = 1
    """The most messages in one call of `send`."""
    lasting: ClassVar[tuple[str, ...]] = ()
    """The fields that it identifies an alarm by, which stay as they were at the opening."""
    repeats: ClassVar[bool] = False
    """Whether it must hear of an open alarm again and again."""
    timeout: ClassVar[float] = TIMEOUT_SECONDS
    gather = 0.0
    """Seconds without a new message that it waits for, so that a burst goes in one call."""

    def __init__(self, name: str, destination: Destination, options: ConnectorOptions) -> None:
        self.name = name
        self._destination = destination
        self.dashboard = str(options.public_url).rstrip("/") + "/"

    @abstractmethod
    async def send(self, messages: Sequence[Message]) -> None:
        """Raises Undelivered."""

    def is_news(self, alarm: Fields, told: Told | None) -> bool:
        """Whether the target has yet to hear that this alarm has opened or escalated."""
        if alarm["muted"] or alarm.get("backfill"):
            return False
        if told is None:
            return self._destination.wants(alarm)
        return bool(alarm["escalations"] > told.opening["stages"][-1])

    def continued(self, alarm: Fields, told: Told) -> dict[str, Any]:
        opening = told.opening
        kept = {name: opening[name] for name in (*self.lasting, "id", "stages", "sessions")}
        if (sessions := opening["sessions"]) == 1:
            return {**alarm, **kept}
        if alarm["state"] == "open":
            return dict(opening)
        ending = {name: alarm[name] for name in ("state", "outcome", "end_time")}
        return {**opening, **ending, "summary": f"The outage of {sessions:,} sessions is over."}

    def count(self, outcome: str, messages: int) -> None:
        metrics.NOTIFICATIONS.labels(self.name, outcome).inc(messages)

    def link(self, alarm: Fields) -> str:
        return f"{self.dashboard}#/alarms/{alarm['id']}"


class Endpoint:
    """A URL that takes JSON by POST. Redirects are not followed."""

    def __init__(self, url: httpx.URL) -> None:
        self._url = url
        self._client = httpx.AsyncClient(timeout=None, trust_env=not is_loopback(url.host))

    async def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        headers = {"content-type": "application/json", **(headers or {})}
        response, head = None, b""
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._client.stream("POST", self._url, content=body, headers=headers) as response,
            ):
                head = await anext(response.aiter_bytes(ANSWER_BYTES), b"")
        except (httpx.HTTPError, TimeoutError) as error:
            if response is None:  # or else its status counts, whatever became of its body
                raise Undelivered(type(error).__name__) from None
        assert response is not None
        if not response.is_success:
            raise Undelivered(
                f"status {response.status_code} {self._without_secrets(head)}".strip(),
                final=response.is_client_error and response.status_code not in PASSING,
                pause=_retry_after(response.headers.get("retry-after", "")),
            )

    def _without_secrets(self, answer: bytes) -> str:
        """Error pages like to quote the path."""
        text, url = answer.decode(errors="replace"), self._url
        if len(answer) == ANSWER_BYTES:  # its last word may be the start of a secret
            text = text.rpartition(" ")[0]
        sent = re.split("[/?&=]", url.raw_path.decode())
        for part in (*sent, *url.path.split("/"), *url.params.values(), url.username, url.password):
            if len(part) >= 8:
                text = text.replace(part, "...")
        return " ".join(text.split())


def _retry_after(header: str) -> float:
    """RFC 9110 allows seconds or a date."""
    with suppress(ValueError, OverflowError):
        until = None if header.isdecimal() else parsedate_to_datetime(header).timestamp()
        seconds = float(header) if until is None else until - time.time()
        return min(max(0.0, seconds), LONGEST_RETRY_AFTER)
    return 0


async def try_target(target: Target) -> str | None:
    """What went wrong, if anything. The target's limits do not apply."""
    now = datetime.now(UTC)
    alarm = StoredAlarm(
        id=f"test-{uuid4()}",
        session="phasewatch-test",
        labels={"test": "true"},
        kind="anomaly",
        channels=("value",),
        index=1,
        onset=0,
        time=now,
        onset_time=now,
        severity=0.5,
        summary="This is a test of phasewatch's notifications. Nothing is wrong.",
        state="open",
        acknowledged=False,
        muted=False,
    )
    fields = alarm.model_dump(mode="json") | {"type": "alarm.opened", "stages": [0]}
    try:
        await target.send([Message(0, str(uuid4()), fields, 1, time.time())])
    except Undelivered as failure:
        return str(failure)
    return None

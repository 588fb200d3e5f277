"""What every kind of target has in common."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import ClassVar

import httpx

from phasewatch import metrics
from phasewatch.connectors.options import ConnectorOptions, Destination, is_loopback
from phasewatch.connectors.outputs.routing import Route
from phasewatch.store.outbox import Fields, Message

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
    """See `Route`."""
    repeats: ClassVar[bool] = False
    """Whether it must hear of an open alarm again and again."""
    timeout: ClassVar[float] = TIMEOUT_SECONDS
    gather = 0.0
    """Seconds without a new message that it waits for, so that a burst goes in one call."""

    def __init__(self, name: str, destination: Destination, options: ConnectorOptions) -> None:
        self.name = name
        self.route = Route(name, destination.wants, self.lasting)
        self.dashboard = str(options.public_url).rstrip("/") + "/"

    @abstractmethod
    async def send(self, messages: Sequence[Message]) -> None:
        """Raises Undelivered."""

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

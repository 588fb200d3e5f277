"""One POST for each opening, escalation and ending, signed as Standard Webhooks specifies."""

import hmac
import time
from base64 import b64decode, b64encode
from collections.abc import Sequence
from datetime import UTC, datetime

import httpx
import orjson

from phasewatch import metrics
from phasewatch.connectors.options import ConnectorOptions, Destination
from phasewatch.connectors.outputs.target import Endpoint, Target
from phasewatch.store.outbox import Message

_PRIVATE = ("stages", "backfill")


class Webhook(Target):
    def __init__(self, name: str, destination: Destination, options: ConnectorOptions) -> None:
        super().__init__(name, destination, options)
        assert options.webhook_secret
        self._key = b64decode(options.webhook_secret.removeprefix("whsec_"))
        self._endpoint = Endpoint(httpx.URL(destination.url))

    async def send(self, messages: Sequence[Message]) -> None:
        (message,) = messages
        body, now = self._body(message), str(int(time.time()))
        signature = hmac.digest(self._key, f"{message.id}.{now}.".encode() + body, "sha256")
        headers = {
            "webhook-id": message.id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{b64encode(signature).decode()}",
        }
        await self._endpoint.post(body, headers)

    def count(self, outcome: str, messages: int) -> None:
        super().count(outcome, messages)
        metrics.WEBHOOKS.labels("delivered" if outcome == "delivered" else "failed").inc(messages)

    def _body(self, message: Message) -> bytes:
        body = {name: value for name, value in message.alarm.items() if name not in _PRIVATE}
        sent = {"timestamp": datetime.fromtimestamp(message.queued, UTC), "url": self.link(body)}
        return orjson.dumps(sent | body, option=orjson.OPT_UTC_Z)

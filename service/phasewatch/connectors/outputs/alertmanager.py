"""Alerts for Prometheus's Alertmanager, by version 2 of its interface."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
import orjson

from phasewatch.connectors.options import ConnectorOptions, Destination
from phasewatch.connectors.outputs.target import Endpoint, Target
from phasewatch.metrics import label_name
from phasewatch.store.outbox import Message

PATH = "/api/v2/alerts"
# An alert that is no longer repeated resolves after this long. It outlasts a restart.
LIFETIME = timedelta(minutes=5)


class Alertmanager(Target):
    batch = 500
    lasting = ("kind", "labels")  # an alert is its labels
    repeats = True

    def __init__(self, name: str, destination: Destination, options: ConnectorOptions) -> None:
        super().__init__(name, destination, options)
        url = httpx.URL(destination.url)
        self._endpoint = Endpoint(
            url.copy_with(path=url.path.rstrip("/").removesuffix(PATH) + PATH)
        )

    async def send(self, messages: Sequence[Message]) -> None:
        # Of an opening and its ending only the latter, or the two would be merged into a live one.
        latest = {message.alarm["id"]: message for message in messages}
        alerts = [self._alert(message) for message in latest.values()]
        await self._endpoint.post(orjson.dumps(alerts))

    def _alert(self, message: Message) -> dict[str, Any]:
        """Its times are the server's: a replayed signal's own would have it resolved at once."""
        alarm, now = message.alarm, datetime.now(UTC)
        own = {
            "alertname": "Phasewatch" + alarm["kind"].title().replace("_", ""),
            "kind": alarm["kind"],
            "session": alarm["session"],
            "alarm": str(alarm["id"]),
        }
        labels = {label_name(name, own): value for name, value in alarm["labels"].items() if value}
        return {
            "labels": labels | own,
            "annotations": {
                "summary": alarm["summary"],
                "channels": ", ".join(alarm["channels"]),
                "severity": f"{alarm['severity']:.2f}",
                "onset": str(alarm["onset_time"] or alarm["onset"]),
            },
            "startsAt": min(now, datetime.fromtimestamp(message.queued, UTC)),
            "endsAt": now if alarm["state"] == "ended" else now + LIFETIME,
            "generatorURL": self.link(alarm),
        }

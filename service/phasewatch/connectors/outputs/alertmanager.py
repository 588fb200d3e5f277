"""Alerts for Prometheus's Alertmanager, by version 2 of its interface."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
import orjson

from phasewatch.connectors.options import ConnectorOptions, Destination
from phasewatch.connectors.outputs.target import Endpoint, Target
from phasewatch.metrics import label_names
from phasewatch.store.outbox import Message

PATH = "/api/v2/alerts"
# An alert that is no longer repeated resolves after this long, which outlasts a restart. None is
# resolved sooner: Alertmanager tells a receiver only of alerts that still fire when their group is
# next sent, which by default is up to five minutes later.
LIFETIME = timedelta(minutes=6)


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
        self._fired: dict[tuple[str, int], tuple[datetime, datetime]] = {}
        """When each alert was first and last delivered."""

    async def send(self, messages: Sequence[Message]) -> None:
        """Each escalation is one more alert, so that receivers are woken again."""
        now = datetime.now(UTC)
        latest = {message.alarm["id"]: message for message in messages}
        firing = {(id, n): each for id, each in latest.items() for n in each.alarm["stages"]}
        since = {key: self._fired.get(key, (now, now))[0] for key in firing}
        alerts = [self._alert(each, key[1], since[key], now) for key, each in firing.items()]
        await self._endpoint.post(orjson.dumps(alerts))
        self._fired = {key: seen for key, seen in self._fired.items() if seen[1] > now - LIFETIME}
        self._fired |= {key: (first, now) for key, first in since.items()}

    def _alert(
        self, message: Message, stage: int, since: datetime, now: datetime
    ) -> dict[str, Any]:
        """Its times are the server's: a replayed signal's own would have it resolved at once."""
        alarm = message.alarm
        own = {
            "alertname": "Phasewatch" + alarm["kind"].title().replace("_", ""),
            "kind": alarm["kind"],
            "session": alarm["session"],
            "alarm": str(alarm["id"]),
        } | ({"escalation": str(stage)} if stage else {})
        labels = label_names(alarm["labels"], [*own, "escalation"])
        return {
            "labels": {name: value for name, value in labels.items() if value} | own,
            "annotations": {
                "summary": alarm["summary"],
                "state": alarm["state"],
                "channels": ", ".join(alarm["channels"]),
                "severity": f"{alarm['severity']:.2f}",
                "onset": str(alarm["onset_time"] or alarm["onset"]),
            },
            "startsAt": min(now, datetime.fromtimestamp(message.queued, UTC)),
            "endsAt": max(now, (since if alarm["state"] == "ended" else now) + LIFETIME),
            "generatorURL": self.link(alarm),
        }

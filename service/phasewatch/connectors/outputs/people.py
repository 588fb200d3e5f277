"""Messages to people on Slack, Teams, mail and the other services that Apprise knows."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence

from phasewatch.connectors.options import BadSetting, ConnectorOptions, Destination
from phasewatch.connectors.outputs.target import Target, Undelivered
from phasewatch.store.outbox import Fields, Message

LISTED = 10
LONGEST_NAME = 80
LONGEST_SUMMARY = 300


class People(Target):
    batch = 20_000
    timeout = 120  # Apprise has timeouts of its own, for each recipient

    def __init__(self, name: str, destination: Destination, options: ConnectorOptions) -> None:
        super().__init__(name, destination, options)
        try:
            import apprise
        except ImportError:
            raise BadSetting("--notify needs Apprise, which the 'notify' extra installs") from None
        self.gather = options.gather
        self._services = apprise.Apprise(
            asset=apprise.AppriseAsset(app_id="phasewatch", app_desc="phasewatch")
        )
        if not self._services.add(destination.url):
            raise BadSetting(f"Apprise does not understand the URL of {name}")

    async def send(self, messages: Sequence[Message]) -> None:
        alarms = list({message.alarm["id"]: message.alarm for message in messages}.values())
        opened = any(message.alarm["state"] != "ended" for message in messages)
        title, body = self._single(alarms[0]) if len(alarms) == 1 else self._digest(alarms)
        kind = "warning" if opened else "success"
        if not await asyncio.to_thread(self._services.notify, body, title, kind, "text"):
            raise Undelivered("Apprise could not deliver it; its own warning has the answer")

    def _single(self, alarm: Fields) -> tuple[str, str]:
        labels = ", ".join(f"{name}={value}" for name, value in alarm["labels"].items())
        began = alarm["onset_time"] and f"Began {alarm['onset_time'][:19].replace('T', ' ')} UTC"
        lines = [
            _plain(line, LONGEST_SUMMARY) for line in (alarm["summary"], began, labels) if line
        ]
        return _heading(alarm), "\n".join([*lines, self.link(alarm)])

    def _digest(self, alarms: list[Fields]) -> tuple[str, str]:
        ended = sum(alarm["state"] == "ended" for alarm in alarms)
        sessions = len({alarm["session"] for alarm in alarms})
        title = f"{len(alarms):,} alarms in {sessions:,} session{'s' * (sessions > 1)}"
        kinds = Counter(_kind(alarm) for alarm in alarms).most_common()
        lines = [", ".join(f"{count:,} {kind}" for kind, count in kinds)]
        ranked = sorted(alarms, key=lambda alarm: (alarm["state"] == "ended", -alarm["severity"]))
        for alarm in ranked[:LISTED]:
            summary = _plain(alarm["summary"], LONGEST_SUMMARY)
            lines += ["", f"{_heading(alarm)}. {summary}", self.link(alarm)]
        if len(alarms) > LISTED:
            lines += ["", f"And {len(alarms) - LISTED:,} more: {self.dashboard}"]
        return title + (f", of which {ended:,} ended" if ended else ""), "\n".join(lines)


def _heading(alarm: Fields) -> str:
    ended = " (ended)" * (alarm["state"] == "ended")
    return f"{_plain(alarm['session'], LONGEST_NAME)}: {_kind(alarm)}{ended}"


def _kind(alarm: Fields) -> str:
    return str(alarm["kind"]).replace("_", " ")


def _plain(text: str, length: int) -> str:
    """One line, in which a space of no width breaks up what chats read as mentions or links."""
    line = " ".join(text.split())
    line = line if len(line) <= length else line[: length - 1] + "…"
    return re.sub(r"[<@]|\](?=\()", "\\g<0>\u200b", line)

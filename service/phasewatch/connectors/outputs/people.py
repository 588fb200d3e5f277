"""Messages to people on Slack, Teams, mail, pagers and the other services that Apprise knows."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from phasewatch.connectors.options import BadSetting, ConnectorOptions, Destination
from phasewatch.connectors.outputs.target import Target, Undelivered
from phasewatch.store.outbox import Fields, Message

LISTED = 10
LONGEST_NAME = 80
LONGEST_SUMMARY = 300
BURST = 20_000
MARGIN = 16  # characters that Apprise may put between a title and its body
# Mentions, tags, Markdown's links, and the addresses that chats make links of.
_LIVE = re.compile(r"[<@]|\](?=\()|:(?=//)|\.(?=[^\W\d]|\d+\.\d)")
_MARKDOWN = re.compile(r"[\\`*_~|#&<>\[\]]")


class People(Target):
    """A chat gets a burst as one message. A pager gets an incident for each alarm, and its end."""

    timeout = 120  # Apprise has timeouts of its own, for each recipient

    def __init__(self, name: str, destination: Destination, options: ConnectorOptions) -> None:
        super().__init__(name, destination, options)
        try:
            import apprise
        except ImportError:
            raise BadSetting("--notify needs Apprise, which the 'notify' extra installs") from None
        asset = apprise.AppriseAsset(app_id="phasewatch", app_desc="phasewatch")
        service: Any = apprise.Apprise.instantiate(destination.url, asset)
        if not service:
            raise BadSetting(f"Apprise does not understand the URL of {name}")
        self._services = apprise.Apprise(service, asset=asset)
        self._room = service.body_maxlen - MARGIN
        self._markdown = service.resolve_format("text") == "markdown"
        if service.overflow_mode == "upstream":
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        # Under `map`, a pager opens an incident by its title, and a success resolves it.
        self._pager = "map" in service.template_args.get("action", {}).get("values", ())
        if not self._pager:
            self.batch, self.gather = BURST, options.gather
        elif not re.search("[?&]action=", destination.url):
            service.action = "map"

    async def send(self, messages: Sequence[Message]) -> None:
        if self._pager:
            (message,) = messages
            alarm, ended = message.alarm, message.alarm["type"] == "alarm.ended"
            for stage in alarm["stages"] if ended else alarm["stages"][-1:]:
                title = f"Alarm {alarm['id']}{f'.{stage}' * bool(stage)} in {self._place(alarm)}"
                await self._notify(title, self._single(alarm, title), ended)
            return
        alarms = list({message.alarm["id"]: message.alarm for message in messages}.values())
        title = self._heading(alarms[0]) if len(alarms) == 1 else _digest_title(alarms)
        body = self._single(alarms[0], title) if len(alarms) == 1 else self._digest(alarms, title)
        await self._notify(title, body, all(m.alarm["type"] == "alarm.ended" for m in messages))

    async def _notify(self, title: str, body: str, ended: bool) -> None:
        kind, form = "success" if ended else "warning", "markdown" if self._markdown else "text"
        if not await asyncio.to_thread(self._services.notify, body, title, kind, form):
            raise Undelivered("Apprise could not deliver it; its own warning has the answer")

    def _single(self, alarm: Fields, title: str) -> str:
        labels = ", ".join(f"{name}={value}" for name, value in alarm["labels"].items())
        onset = alarm["onset_time"] and datetime.fromisoformat(alarm["onset_time"])
        began = onset and f"Began {onset:%Y-%m-%d %H:%M:%S %Z}"
        lines = [self._text(line) for line in (alarm["summary"], began, labels) if line]
        link = self._link(self.link(alarm))
        return self._fitting(title, ([*lines[:n], link] for n in range(len(lines), 0, -1)))

    def _digest(self, alarms: list[Fields], title: str) -> str:
        kinds = Counter(_kind(alarm) for alarm in alarms).most_common()
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds)
        ranked = sorted(alarms, key=lambda alarm: (alarm["state"] == "ended", -alarm["severity"]))
        listed = [
            f"{self._heading(alarm)}. {self._text(alarm['summary'])} {self._link(self.link(alarm))}"
            for alarm in ranked[:LISTED]
        ]

        def drafts() -> Iterator[list[str]]:
            for shown in range(len(listed), -1, -1):
                rest = f"And {len(alarms) - shown:,} more: {self._link(self.dashboard)}"
                yield [counts, *listed[:shown], *[rest] * (shown < len(alarms))]

        return self._fitting(title, drafts())

    def _fitting(self, title: str, drafts: Iterator[list[str]]) -> str:
        """The first draft that the service takes whole, or else the last, for Apprise to cut."""
        bodies = ["\n\n".join(paragraphs) for paragraphs in drafts]
        fitting = (body for body in bodies if len((title + body).encode()) <= self._room)
        return next(fitting, bodies[-1])

    def _heading(self, alarm: Fields) -> str:
        news = {"alarm.ended": " (ended)", "alarm.escalated": " (graver)"}.get(alarm["type"], "")
        return f"{self._place(alarm)}: {_kind(alarm)}{news}"

    def _place(self, alarm: Fields) -> str:
        several = alarm["sessions"] > 1
        return (
            f"{alarm['sessions']:,} sessions"
            if several
            else self._text(alarm["session"], LONGEST_NAME)
        )

    def _text(self, text: str, length: int = LONGEST_SUMMARY) -> str:
        """One line, in which a space of no width breaks up whatever a chat would act on."""
        line = " ".join(text.split())
        line = _LIVE.sub("\\g<0>\u200b", line if len(line) <= length else line[: length - 1] + "…")
        return _MARKDOWN.sub(r"\\\g<0>", line) if self._markdown else line

    def _link(self, url: str) -> str:
        return f"[Open]({url})" if self._markdown else url


def _digest_title(alarms: list[Fields]) -> str:
    ended = sum(alarm["state"] == "ended" for alarm in alarms)
    sessions = sum({alarm["session"]: alarm["sessions"] for alarm in alarms}.values())
    title = f"{len(alarms):,} alarms in {sessions:,} session{'s' * (sessions > 1)}"
    return title + (f", of which {ended:,} ended" if ended else "")


def _kind(alarm: Fields) -> str:
    return str(alarm["kind"]).replace("_", " ")

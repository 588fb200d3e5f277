"""Carries the outbox's messages to their targets, at least once.

A target hears of an alarm's opening, each escalation, and then its ending. The alarms of one outage
are told as one, under the id of the first. It ends with the last.
"""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from phasewatch.connectors.options import ConnectorOptions, destinations
from phasewatch.connectors.outputs.alertmanager import Alertmanager
from phasewatch.connectors.outputs.people import People
from phasewatch.connectors.outputs.target import Target, Undelivered
from phasewatch.connectors.outputs.webhook import Webhook
from phasewatch.refusal import Refusal
from phasewatch.store import alarms, outbox, tables
from phasewatch.store.database import Database
from phasewatch.store.outbox import Fields, Message, Told

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.2
REVIEW_SECONDS = 30
CALLS_AT_ONCE = 20
LONGEST_PAUSE_SECONDS = 300
GIVE_UP_SECONDS = 3 * 86_400  # a receiver that fails on Friday is mended on Monday
# However steadily alarms come, a target that gathers them waits at most this many times as long.
LONGEST_GATHERING = 6
NAMED = 5  # sessions in the summary of an outage
# The kinds of target, each under the name of its setting.
TARGETS: dict[str, type[Target]] = {
    "webhook": Webhook,
    "alertmanager": Alertmanager,
    "notify": People,
}


def targets(options: ConnectorOptions) -> list[Target]:
    """Each is named by its place, so what waits for it survives the mending of its URL."""
    return [
        kind(setting if place == 1 else f"{setting}-{place}", destination, options)
        for setting, kind in TARGETS.items()
        for place, destination in enumerate(destinations(getattr(options, setting)), 1)
    ]


class Courier:
    """Each target has a task of its own, so a slow one holds up no other."""

    def __init__(self, database: Database, targets: Sequence[Target]) -> None:
        self._database = database
        self._targets = targets
        self._busy: dict[str, asyncio.Task[None]] = {}
        self._paused: dict[str, float] = {}

    async def poll(self) -> None:
        due = await self._database.read(outbox.due_times)
        while outbox.UNROUTED in due and await self._database.write(route, self._targets):
            due = await self._database.read(outbox.due_times)
        now = time.time()
        for target in filter(self._is_free, self._targets):
            first, last = due.get(target.name, (now, now + 1))
            if now - last >= target.gather or now - first > LONGEST_GATHERING * target.gather:
                self._busy[target.name] = asyncio.create_task(self._deliver_due(target))

    async def review(self) -> None:
        """Tell of open alarms whose mute or backfill is over, and repeat others where needed."""
        if expired := await self._database.write(outbox.expire, time.time() - GIVE_UP_SECONDS):
            logger.error("notifications were given up after 3 days", extra={"count": expired})
        untold, repeated = await self._database.read(self._open_alarms)
        for start in range(0, len(untold), outbox.ROUTING_BATCH):
            await self._database.write(_enqueue_still_open, untold[start:][: outbox.ROUTING_BATCH])
        for target, again in repeated.items():
            if again and self._is_free(target):
                self._busy[target.name] = asyncio.create_task(self._repeat(target, again))

    def close(self) -> None:
        for task in self._busy.values():
            task.cancel()

    def _is_free(self, target: Target) -> bool:
        task = self._busy.get(target.name)
        return (not task or task.done()) and self._paused.get(target.name, 0) <= time.time()

    def _open_alarms(self, connection: Connection) -> tuple[list[int], dict[Target, list[Fields]]]:
        audible = [a.model_dump(mode="json") for a in alarms.current(connection) if not a.muted]
        untold, repeated, waiting = set(), {}, outbox.waiting_subjects(connection)
        for target in self._targets:
            told, again = outbox.told_of(connection, target.name), {}
            for alarm in audible:
                known = told.get(subject := outbox.subject_of(alarm), {}).get(alarm["id"])
                if target.is_news(alarm, known) and subject not in waiting:
                    untold.add(int(alarm["id"]))
                elif known and target.repeats:
                    message = target.continued(alarm, known)
                    again[message["id"]] = message
            repeated[target] = list[Fields](again.values())
        return sorted(untold), repeated

    async def _repeat(self, target: Target, again: list[Fields]) -> None:
        """Past the outbox, since the next review makes up for a failure."""
        for start in range(0, len(again), target.batch):
            part = again[start : start + target.batch]
            if await self._send(target, [Message(0, "", alarm, 1, time.time()) for alarm in part]):
                return

    async def _deliver_due(self, target: Target) -> None:
        together = target.batch > 1
        count, seconds = max(target.batch, CALLS_AT_ONCE), target.timeout + 2
        with suppress(Refusal):  # the store is away; what was borrowed falls due again
            while borrowed := await self._database.write(
                outbox.borrow, target.name, count, seconds, together
            ):
                calls = [borrowed] if together else [[message] for message in borrowed]
                failures = await asyncio.gather(*(self._send(target, call) for call in calls))
                await self._database.write(self._settle, target, calls, failures)
                if any(failures) or target.gather:
                    return

    async def _send(self, target: Target, messages: list[Message]) -> Undelivered | None:
        try:
            await target.send(messages)
        except Undelivered as error:
            failure = error
        except Exception as error:
            logger.exception("a target failed", extra={"target": target.name})
            failure = Undelivered(type(error).__name__)
        else:
            target.count("delivered", len(messages))
            return None
        target.count("dropped" if failure.final else "failed", len(messages))
        first = messages[0]
        about = {"session": first.alarm["session"], "alarm": first.alarm["id"]}
        about |= {"target": target.name, "count": len(messages), "attempt": first.attempts}
        fate = "was refused for good" if failure.final else "failed"
        logger.warning("a notification %s", fate, extra=about | {"answer": str(failure)})
        if failure.pause:
            self._paused[target.name] = time.time() + failure.pause
        return failure

    def _settle(
        self,
        connection: Connection,
        target: Target,
        calls: list[list[Message]],
        failures: list[Undelivered | None],
    ) -> None:
        for call, failure in zip(calls, failures, strict=True):
            if failure and not failure.final:
                attempts = min(message.attempts for message in call)
                pause = min(2 ** (attempts - 1), LONGEST_PAUSE_SECONDS)
                outbox.postpone(connection, call, time.time() + pause)
            else:
                outbox.remove(connection, call)
        if any(failure and failure.pause for failure in failures):
            outbox.pause(connection, target.name, self._paused[target.name])


def _enqueue_still_open(connection: Connection, ids: Sequence[int]) -> None:
    """They were read a moment ago, and an opening that follows its ending is never ended."""
    alarms.locked(connection, tables.alarms.c.id.in_(ids))
    still = [alarm.model_dump(mode="json") for alarm in alarms.current(connection, ids)]
    outbox.enqueue(connection, still, alarms.LEAST_GATHERING)


def route(connection: Connection, targets: Sequence[Target]) -> bool:
    """Copy queued alarms to the targets that want them, and return whether there were any."""
    subjects = outbox.take_unrouted(connection)
    for target in targets:
        before = outbox.told_of(connection, target.name, subjects)
        after = {subject: dict(before.get(subject, {})) for subject in subjects}
        news = [
            (key, message)
            for subject, changes in subjects.items()
            for life in _lives(changes)
            for key, message in _news(target, life, after[subject])
        ]
        outbox.address(connection, target.name, news, before, after)
    return bool(subjects)


def _lives(changes: Sequence[tuple[int, Fields]]) -> Iterable[list[tuple[int, Fields]]]:
    """The changes up to each alarm's ending, then those after it reopened, and so on."""
    lives, endings = defaultdict(list), Counter[str]()
    for key, alarm in changes:
        lives[endings[alarm["id"]]].append((key, alarm))
        endings[alarm["id"]] += alarm["state"] == "ended"
    return lives.values()


def _news(
    target: Target, changes: Sequence[tuple[int, Fields]], told: dict[str, Told]
) -> Iterator[tuple[int, Fields]]:
    """The messages for the changes of one alarm or outage. `told` is brought up to date."""
    untold: dict[str, tuple[int, Fields]] = {}
    for key, alarm in changes:
        if alarm["id"] not in told and target.is_news(alarm, None):
            untold.setdefault(alarm["id"], (key, alarm))
    if untold:
        opening = _opening([alarm for _, alarm in untold.values()])
        told |= {id: Told(key, opening) for id, (key, _) in untold.items()}
        yield untold[opening["id"]][0], {**opening, "type": "alarm.opened"}
    members = Counter(each.opening["id"] for each in told.values())
    for key, alarm in changes:
        if not (known := told.get(alarm["id"])):
            continue
        if target.is_news(alarm, known):
            stages = [*known.opening["stages"], alarm["escalations"]]
            known = told[alarm["id"]] = Told(key, {**known.opening, "stages": stages})
            yield key, target.continued(alarm, known) | {"type": "alarm.escalated"}
        if alarm["state"] == "ended":
            del told[alarm["id"]]
            members[known.opening["id"]] -= 1
            if not members[known.opening["id"]]:
                yield key, target.continued(alarm, known) | {"type": "alarm.ended"}


def _opening(alarms: Sequence[Fields]) -> dict[str, Any]:
    """`stages` lists the counts of escalations at which the target has been woken."""
    first, count = alarms[0], len(alarms)
    opening = {**first, "stages": [first["escalations"]], "sessions": count}
    if count == 1:
        return opening
    names = [alarm["session"] for alarm in alarms[:NAMED]]
    names += [f"and {count - NAMED:,} more"] * (count > NAMED)
    shared = set.intersection(*(set(alarm["labels"].items()) for alarm in alarms))
    summary = f"The rows of {count:,} sessions stopped together: {', '.join(names)}."
    return opening | {"labels": dict(sorted(shared)), "summary": summary}

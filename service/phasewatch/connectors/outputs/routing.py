"""Which target hears what of an alarm: its opening, each escalation, and then its ending.

The alarms of one outage are told as one, under the id of the first. It ends with the last.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from phasewatch.store import outbox
from phasewatch.store.outbox import Fields, Told

NAMED = 5  # sessions in the summary of an outage


class Route(NamedTuple):
    target: str
    wants: Callable[[Fields], bool]
    lasting: Collection[str]
    """The fields that the target identifies an alarm by, which stay as they were at its opening."""

    def is_news(self, alarm: Fields, told: Told | None) -> bool:
        """Whether the target has yet to hear that this alarm has opened or escalated."""
        if alarm["muted"] or alarm.get("backfill"):
            return False
        if told is None:
            return self.wants(alarm)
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


def route(connection: Connection, routes: Sequence[Route]) -> bool:
    """Copy queued alarms to the targets that want them, and return whether there were any."""
    subjects = outbox.take_unrouted(connection)
    for way in routes:
        before = outbox.told_of(connection, way.target, subjects)
        after = {subject: dict(before.get(subject, {})) for subject in subjects}
        news = [
            (key, message)
            for subject, changes in subjects.items()
            for key, message in _news(way, changes, after[subject])
        ]
        outbox.address(connection, way.target, news, before, after)
    return bool(subjects)


def _news(
    way: Route, changes: Sequence[tuple[int, Fields]], told: dict[str, Told]
) -> Iterator[tuple[int, Fields]]:
    """The messages for the changes of one alarm or outage. `told` is brought up to date."""
    untold: dict[str, tuple[int, Fields]] = {}
    for key, alarm in changes:
        if alarm["id"] not in told and way.is_news(alarm, None):
            untold.setdefault(alarm["id"], (key, alarm))
    if untold:
        opening = _opening([alarm for _, alarm in untold.values()])
        told |= {id: Told(key, opening) for id, (key, _) in untold.items()}
        yield untold[opening["id"]][0], {**opening, "type": "alarm.opened"}
    members = Counter(each.opening["id"] for each in told.values())
    for key, alarm in changes:
        if not (known := told.get(alarm["id"])):
            continue
        if way.is_news(alarm, known):
            stages = [*known.opening["stages"], alarm["escalations"]]
            known = told[alarm["id"]] = Told(key, {**known.opening, "stages": stages})
            yield key, way.continued(alarm, known) | {"type": "alarm.escalated"}
        if alarm["state"] == "ended":
            del told[alarm["id"]]
            members[known.opening["id"]] -= 1
            if not members[known.opening["id"]]:
                yield key, way.continued(alarm, known) | {"type": "alarm.ended"}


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

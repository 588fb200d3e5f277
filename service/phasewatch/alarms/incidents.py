"""Incidents: which channels' episodes are one alarm, and when that alarm is news again."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from phasewatch.alarms.alarm import Alarm, Contribution, IncidentKind
from phasewatch.alarms.limits import next_look
from phasewatch.alarms.parts import GRAVE, Part

# An episode joins an incident if it left normal within so many rows of the last channel to join:
AT_ONCE = 8  # whatever its size
SOON = 32  # unless it is much graver, or the incident is slight or brief
SPREAD = 128  # if its channel moves with one of the incident's, or the incident is wide
WIDE = 4  # channels that are out
SLIGHT = 1.5  # a score
GRAVER = 4.0  # times the score, or the distance from normal

_RANKS: list[IncidentKind] = ["anomaly", "shift", "trend", "stuck", "missing", "limit"]
_FURTHER = 0.05  # of a departure: a step that is more of the same
_NOTICEABLE = 0.04  # of a departure or of the time left: a change that is worth reporting


@dataclass(slots=True)
class Incident:
    index: int
    number: int
    parts: list[Part]
    grown: int
    """The row at which a channel last joined."""
    look: int = 0
    """The count of rows at which its figures are next compared with those reported."""
    reported: Alarm | None = None
    announced: float = 0.0
    """Its severity when it was raised or last escalated."""
    sizes: dict[str, float] = field(default_factory=dict)
    """Its parts' sizes then, or when they first stood out in that way."""
    foretold: bool = False

    @property
    def active(self) -> list[Part]:
        return [part for part in self.parts if part.end is None]

    @property
    def first(self) -> Part:
        return min(self.parts, key=lambda part: part.left)


Related = Callable[[str, Incident], bool]
"""Whether a channel moved with any of an incident's before it began."""


@dataclass(slots=True)
class Incidents:
    """Those that are open. These fields are the whole state."""

    open: list[Incident] = field(default_factory=list)
    raised: tuple[int, int] = (-1, 0)
    """The last row at which alarms were raised, and how many."""

    def revise(self, part: Part) -> bool:
        """Take a part's latest figures. Returns whether it belongs to an open incident."""
        for incident in self.open:
            for place, known in enumerate(incident.parts):
                if known.key == part.key and known.end is None:
                    part.score = max(part.score, known.score)
                    if part.limit is not None:  # whose onset may have been learnt anew
                        part.onset, part.onset_time = known.onset, known.onset_time
                    incident.parts[place] = part
                    return True
        return False

    def add(self, part: Part, count: int, related: Related) -> None:
        """Join a new part to the latest incident that it belongs to, or else open one."""
        for incident in reversed(self.open):
            if _belongs(part, incident, related):
                if all(part.channel != other.channel for other in incident.parts):
                    incident.grown = count
                incident.parts.append(part)
                return
        number = self.raised[1] if self.raised[0] == count else 0
        self.raised = count, number + 1
        self.open.append(Incident(count, number, [part], count))

    def report(self, count: int, now: float | None, step: float | None) -> list[Alarm]:
        """The alarms that are news after `count` rows, of which the last came at `now`."""
        news = []
        for incident in self.open:
            last, due = incident.reported, count >= incident.look
            if due:
                incident.look = count + next_look(count - incident.first.onset)
            if last and not due and not _has_turned(incident, last):
                continue
            alarm = _alarm(incident, count, now, step)
            foretold = alarm.eta is not None and not incident.foretold
            if not last or (alarm.end is None and (_is_graver(incident) or foretold)):
                alarm = alarm.model_copy(update={"escalations": alarm.escalations + bool(last)})
                incident.announced, incident.sizes = _severity(incident), {}
                incident.foretold |= foretold
            for part in incident.active:
                incident.sizes.setdefault(_way(part), part.size)
            if not last or _differs(alarm, last):
                incident.reported = alarm
                news.append(alarm)
        self.open = [incident for incident in self.open if incident.active]
        return news


def gap_alarm(channels: Sequence[str], row: int, seconds: float, step: float | None) -> Alarm:
    """A jump in time before a row is one alarm, which is over by the time that it is seen."""
    if step and seconds > step:  # it began when the first absent row was due
        seconds = round(seconds - step, 6)
    shared: dict[str, Any] = {"kind": "missing", "onset": row, "end": row, "outcome": "returned"}
    parts = (
        Contribution(channel=name, feature="presence", share=1 / len(channels), **shared)
        for name in channels
    )
    return Alarm(
        channels=tuple(channels),
        index=row + 1,
        seen=row + 1,
        severity=GRAVE,
        contributions=tuple(parts),
        duration=round(seconds, 6),
        gap=seconds,
        step=step,
        **shared,
    )


def _belongs(part: Part, incident: Incident, related: Related) -> bool:
    active = incident.active
    if not active or "limit" in (part.kind, active[0].kind):
        return False
    own = [other for other in active if other.channel == part.channel]
    if any((part.limit is None) != (other.limit is None) for other in own):
        # A channel's wear and the warning of its limit are one.
        wearing = part.feature in ("value", "level", "relation") and any(one.eta for one in own)
        slow = part.kind == "trend" or (wearing and part.index - part.onset > AT_ONCE)
        return slow and not any(one.is_outage for one in (part, *own))
    if any(_goes_on(other, part) for other in own):
        return True
    delay = max(part.left - incident.grown, min(other.onset for other in active) - part.left)
    is_wide = len({other.channel for other in active if other.kind != "anomaly"}) >= WIDE
    if delay > SPREAD or (own and not is_wide):
        return False
    if delay <= AT_ONCE:
        return True
    top = max(other.score for other in incident.parts)
    lasts = any(other.kind in ("shift", "trend") for other in active)
    if top < SLIGHT or not (lasts or (delay <= 2 * AT_ONCE and not active[0].is_outage)):
        return False
    is_alike = part.score < GRAVER * top
    if is_wide:
        return is_alike
    if part.is_outage or any(part.channel == other.channel for other in incident.parts):
        return False
    return (is_alike and delay <= SOON) or related(part.channel, incident)


def _goes_on(standing: Part, part: Part) -> bool:
    """Whether a part is only a small further step of a departure that is still under way."""
    if not {standing.feature, part.feature} <= {"value", "level"} or standing.kind == "anomaly":
        return False
    moving = standing.kind == "trend" or part.onset - standing.onset <= SPREAD
    steps = [(one.value or 0) - (one.expected or 0) for one in (standing, part)]
    return moving and steps[0] * steps[1] > 0 and abs(steps[1]) < _FURTHER * abs(steps[0])


def _severity(incident: Incident) -> float:
    return max(part.severity for part in incident.parts)


def _way(part: Part) -> str:
    return f"{part.key}:{'level' if part.feature == 'value' else part.feature}"


def _is_graver(incident: Incident) -> bool:
    """A score also grows as evidence gathers, so a channel must itself have moved further."""
    active = incident.active
    for part in active:
        if any(
            (other.channel, other.feature, other.limit) == (part.channel, part.feature, part.limit)
            and other.size > part.size
            for other in active
        ):
            continue
        size = incident.sizes.get(_way(part))
        if size is None:
            is_new = part.is_outage or not any(way.startswith(part.key) for way in incident.sizes)
            is_new = is_new and bool(incident.sizes)  # one that was resumed has none yet
            if is_new and 1 - part.severity <= (1 - incident.announced) / GRAVER**0.5:
                return True
        elif part.size > GRAVER * size and part.severity > incident.announced:
            return True
    return False


def _accounts(parts: Iterable[Part]) -> dict[str, tuple[int, Part]]:
    """Each channel's onset and the part that says most of it, in the order that they left normal.

    No onset is put before that of a channel which is more surely first.
    """
    accounts: dict[str, tuple[int, Part]] = {}
    latest = 0
    for part in sorted(parts, key=lambda part: part.left):
        if part.channel not in accounts:
            latest = max(latest, part.onset)
        onset, other = accounts.get(part.channel, (latest, part))
        accounts[part.channel] = onset, max(other, part, key=_telling)
    return accounts


def _telling(part: Part) -> tuple[bool, bool, int, float]:
    weight = part.size if part.kind == "trend" else part.score
    return part.end is None, part.limit is not None, _RANKS.index(part.kind), weight


def _kind(accounts: dict[str, tuple[int, Part]]) -> IncidentKind:
    """That of the first channel whose trouble lasted."""
    return next((part.kind for _, part in accounts.values() if part.kind != "anomaly"), "anomaly")


def _has_turned(incident: Incident, last: Alarm) -> bool:
    """Whether more than its figures has changed, so that it cannot wait for its next look."""
    accounts = _accounts(incident.parts)
    return (
        not incident.active
        or (_kind(accounts), tuple(accounts)) != (last.kind, last.channels)
        or _is_graver(incident)
        or _severity(incident) - last.severity > (1 - last.severity) / 5
        or any(part.eta for part in incident.parts) != (last.eta is not None)
    )


def _alarm(incident: Incident, count: int, now: float | None, step: float | None) -> Alarm:
    accounts, parts = _accounts(incident.parts), incident.parts
    scores = dict.fromkeys(accounts, 0.0)
    for part in parts:
        scores[part.channel] = max(scores[part.channel], part.score)
    total = sum(scores.values())
    contributions = [
        Contribution(
            channel=channel,
            onset=onset,
            end=part.end,
            outcome=part.outcome,
            kind=part.kind,
            feature=part.feature,
            quantity=part.quantity,
            value=part.value,
            expected=part.expected,
            limit=part.limit,
            eta=part.eta,
            share=scores[channel] / total,
        )
        for channel, (onset, part) in accounts.items()
    ]
    first, lead = incident.first, next(iter(accounts.values()))[1]
    soonest = min(parts, key=lambda part: (part.eta is None, part.limit is None, part.eta))
    last = None if incident.active else max(parts, key=lambda part: part.end or 0)
    stop, until = count, None if now is None else now + (step or 0)
    if last and last.end is not None:
        stop, until = last.end, until if last.end == count else last.end_time
    duration = step and step * (stop - first.onset)
    if until is not None and first.onset_time is not None and until > first.onset_time:
        duration = until - first.onset_time
    return Alarm(
        kind=_kind(accounts),
        channels=tuple(accounts),
        index=incident.index,
        number=incident.number,
        onset=first.onset,
        end=last and last.end,
        outcome=last and last.outcome,
        severity=round(_severity(incident), 3),
        contributions=tuple(contributions),
        repeats=lead.repeats,
        escalations=incident.reported.escalations if incident.reported else 0,
        precedent=next((p.precedent for p in (lead, *parts) if p.precedent is not None), None),
        limit=soonest.limit,
        eta=soonest.eta,
        eta_range=soonest.eta_range,
        seen=count,
        duration=duration and round(duration, 6),
        step=step,
    )


def _differs(alarm: Alarm, last: Alarm) -> bool:
    """Whether a reader would be misled by the alarm as it was last reported."""

    def outline(one: Alarm) -> object:
        parts = [(c.channel, c.kind, c.feature, c.end, c.limit) for c in one.contributions]
        unknown = one.eta is None, one.step is None
        return one.end, one.onset, one.escalations, one.repeats, unknown, parts

    if outline(alarm) != outline(last) or alarm.severity - last.severity > _NOTICEABLE / 2:
        return True
    if alarm.eta and alarm.eta_range and last.eta and last.eta_range:
        rows = zip((alarm.eta, *alarm.eta_range), (last.eta, *last.eta_range), strict=True)
        if any(abs(new - old) > _NOTICEABLE / 2 * (new - (alarm.seen or 0)) for new, old in rows):
            return True
    return any(
        old.value is None
        or abs(new.value - old.value) > _NOTICEABLE * abs(new.value - new.expected)
        for new, old in zip(alarm.contributions, last.contributions, strict=True)
        if new.value is not None and new.expected is not None
    )

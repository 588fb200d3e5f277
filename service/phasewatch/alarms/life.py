"""An alarm's life: the episodes of channels that begin together are one incident, and one alarm."""

from typing import Any, Self

from pydantic import BaseModel, Field, NonNegativeInt

from phasewatch.alarms.alarm import Alarm, IncidentKind
from phasewatch.alarms.measures.contract import ANOMALY
from phasewatch.alarms.sentences import Finding, cut_duration, duration, finding

TOGETHER = 128  # rows after an alarm was raised, within which another channel's onset joins it
WORSE = 2.0  # an open alarm is reported again once it lies this many times as far out
_KINDS: tuple[IncidentKind, ...] = ("anomaly", "shift", "stuck", "missing")
_NAMED = 3  # other channels in a sentence
_LEAST_SEVERITY = (0.2, 0.4, 0.7, 0.7)  # of each kind, at its threshold


class _Part(BaseModel):
    """One channel's episode, as it was when it last had news."""

    kind: int = Field(ge=0, lt=len(_KINDS))
    finding: Finding
    number: int
    """Which of the channel's episodes it is."""
    duration: str = ""
    excess: float = Field(1.0, ge=1)
    active: bool = True
    accepted: bool = False


class _Incident(BaseModel):
    index: int
    onset: int
    parts: dict[NonNegativeInt, _Part] = {}
    reported: Alarm | None = None
    reported_excess: float = 1.0


class Incidents(BaseModel):
    """Those that are open. The model is the whole state."""

    open: list[_Incident] = []

    @classmethod
    def load(cls, data: bytes, channels: int) -> Self:
        """Raises ValueError unless these are incidents of a signal with so many channels."""
        incidents = cls.model_validate_json(data)
        if any(not one.parts or max(one.parts) >= channels for one in incidents.open):
            raise ValueError("an open alarm names a channel that the signal does not have")
        return incidents

    def update(self, channels: Any, names: tuple[str, ...], count: int) -> list[Alarm]:
        """Take the episodes' news after `count` rows, and return the alarms that it changes."""
        for own in channels["episode"]["news"].nonzero()[0].tolist():
            self._note(channels[own], own, names, count)
        news = []
        for incident in self.open:
            alarm, last = _alarm(incident, names, count), incident.reported
            excess = max(part.excess for part in incident.parts.values())
            changed = not last or (alarm.kind, alarm.channels) != (last.kind, last.channels)
            if changed or alarm.end or excess > WORSE * incident.reported_excess:
                incident.reported, incident.reported_excess = alarm, excess
                news.append(alarm)
        self.open = [one for one in self.open if one.reported and one.reported.end is None]
        return news

    def _note(self, channel: Any, own: int, names: tuple[str, ...], count: int) -> None:
        episode = channel["episode"]
        kind, onset, active = int(episode["kind"]), int(episode["onset"]), bool(episode["active"])
        parts = (one.parts[own] for one in self.open if own in one.parts)
        part = next((part for part in parts if part.active), None)
        if part and part.number != episode["number"]:
            part.active, part.duration = False, cut_duration(channel)
            part = None
        found = finding(channel, own, names) if active or episode["accepted"] else None
        if part is None:
            if found is None or not episode["fresh"]:
                return
            going = (one for one in self.open if any(p.active for p in one.parts.values()))
            near = (one for one in going if onset <= one.index + TOGETHER)
            incident = next(near, None)
            if incident is None:
                self.open.append(incident := _Incident(index=count, onset=onset))
            part = incident.parts.setdefault(own, _Part(kind=kind, finding=found, number=0))
            part.number = int(episode["number"])
        if found and (kind, -found.rank) >= (part.kind, -part.finding.rank):
            part.kind, part.finding = kind, found
        if kind == part.kind:
            part.duration = duration(channel, part.finding)
        part.excess = max(part.excess, min(float(episode["excess"]), 1e9))
        part.active, part.accepted = active, bool(episode["accepted"])


def _alarm(incident: _Incident, names: tuple[str, ...], count: int) -> Alarm:
    parts = incident.parts
    lead = max(parts, key=lambda own: (parts[own].kind, parts[own].excess))
    active = any(part.active for part in parts.values())
    excess = max(part.excess for part in parts.values())
    others = [names[own] for own in sorted(parts) if own != lead]
    return Alarm(
        kind=_KINDS[parts[lead].kind],
        channels=tuple(names[own] for own in sorted(parts)),
        index=incident.index,
        onset=incident.onset,
        end=None if active else count,
        severity=round(1 - (1 - _LEAST_SEVERITY[parts[lead].kind]) / excess**0.5, 3),
        text=f"{_clause(parts[lead])}{_company(others)}.",
    )


def _clause(part: _Part) -> str:
    if part.kind == ANOMALY:
        return part.finding.clause
    if part.accepted:
        return f"{part.finding.clause}, which after {part.duration} is the new normal"
    stayed = "has stayed" if part.active else "stayed"
    return f"{part.finding.clause}, and {stayed} {part.finding.stays} for {part.duration}"


def _company(others: list[str]) -> str:
    if len(others) > _NAMED:
        others = [*others[: _NAMED - 1], f"{len(others) - _NAMED + 1} more channels"]
    listed = " and ".join(filter(None, [", ".join(others[:-1]), *others[-1:]]))
    return f"; {listed} also took part" if others else ""

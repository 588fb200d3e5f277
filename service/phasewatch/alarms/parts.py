"""The parts that incidents are made of: one form for an episode and for a breach of a limit."""

import math
from dataclasses import dataclass
from typing import Self

from phasewatch.alarms.alarm import Alarm, Contribution, Feature, IncidentKind, Outcome, Quantity
from phasewatch.alarms.detectors.episode import Aspect, Episode
from phasewatch.alarms.limits import Breach

_LEAST_SEVERITY = {"anomaly": 0.2, "shift": 0.4, "trend": 0.4}
GRAVE = 0.7  # the least severity of the other kinds
_FEATURES: dict[Aspect, Feature] = {
    "level": "level",
    "loudness": "spread",
    "error": "error",
    "shape": "shape",
    "relation": "relation",
    "cycle": "cycle",
    "outage": "presence",
}
_ASPECTS = {feature: aspect for aspect, feature in _FEATURES.items()}


@dataclass(slots=True)
class Part:
    """One channel's trouble, as it was last seen. The fields are those of its alarm."""

    key: str
    channel: str
    kind: IncidentKind
    feature: Feature
    index: int
    onset: int
    onset_time: float | None
    value: float | None
    expected: float | None
    score: float
    repeats: int = 0
    precedent: int | None = None
    end: int | None = None
    end_time: float | None = None
    outcome: Outcome | None = None
    limit: float | None = None
    eta: int | None = None
    eta_range: tuple[int, int] | None = None
    quantity: Quantity = "value"

    @classmethod
    def of_episode(cls, episode: Episode, channel: str, quantity: Quantity) -> Self:
        feature, precedent = _FEATURES[episode.aspect], episode.precedent
        return cls(
            str(episode.key),
            channel,
            episode.kind,
            "value" if (feature, episode.kind) == ("level", "anomaly") else feature,
            episode.index,
            max(0, episode.onset),
            finite(episode.onset_time),
            finite(episode.value),
            finite(episode.expected),
            _bounded(episode.score),
            episode.repeats,
            None if precedent is None or precedent < 0 else precedent,
            episode.end,
            finite(episode.end_time),
            episode.outcome,
            quantity=quantity,
        )

    @classmethod
    def of_breach(cls, breach: Breach, channel: str) -> Self:
        kind: IncidentKind = "limit" if breach.passed else "trend"
        return cls(
            _limit_key(channel, kind, breach.high),
            channel,
            kind,
            "value" if breach.intermittent else "level",
            breach.index,
            breach.onset,
            finite(breach.onset_time),
            breach.value,
            breach.expected,
            _bounded(breach.score),
            breach.repeats,
            end=breach.end,
            end_time=finite(breach.end_time),
            outcome=None if breach.end is None else "returned",
            limit=breach.limit,
            eta=breach.eta,
            eta_range=breach.eta_range,
        )

    @classmethod
    def of_contribution(cls, one: Contribution, index: int, score: float = 1.0) -> Self:
        """As much as can be told from an alarm. An episode's has no key yet."""
        high = (one.value or 0) > (one.expected or 0)
        key = "" if one.limit is None else _limit_key(one.channel, one.kind, high)
        what, figures = (one.channel, one.kind, one.feature), (one.value, one.expected)
        part = cls(key, *what, index, one.onset, None, *figures, _bounded(score))
        part.limit, part.quantity = one.limit, one.quantity
        if one.end is not None:
            part.close(one.end, one.outcome or "returned")
        return part

    @classmethod
    def of_alarm(cls, alarm: Alarm, began: float) -> list[Self]:
        """Those of an alarm that began at this time, or NaN."""
        feature = "presence" if alarm.kind in ("stuck", "missing") else "shape"
        bare = {"onset": alarm.onset, "kind": alarm.kind, "feature": feature}
        told = alarm.contributions or [
            Contribution.model_validate(bare | {"channel": name}) for name in alarm.channels
        ]
        least = _LEAST_SEVERITY.get(alarm.kind, GRAVE)
        score = ((1 - least) / max(1 - alarm.severity, 1e-3)) ** 2
        top = max(one.share for one in told) or 1
        parts = [
            cls.of_contribution(one, max(alarm.index, one.onset + 1), score * one.share / top)
            for one in told
        ]
        for part in parts:
            part.onset_time = finite(began + (part.onset - alarm.onset) * (alarm.step or 0))
            part.repeats, part.precedent = alarm.repeats, alarm.precedent
        return parts

    @property
    def is_outage(self) -> bool:
        return self.kind in ("stuck", "missing")

    @property
    def is_high(self) -> bool:
        """Of the two limits, which it is about."""
        return self.key.endswith(":high")

    @property
    def left(self) -> float:
        """When it had surely left normal. An onset that was seen late is only an estimate."""
        return self.onset if self.is_outage else (self.onset + self.index - 1) / 2

    @property
    def size(self) -> float:
        """How far it is from normal: in the channel's units, where it has figures in them."""
        if self.is_outage:
            return 1.0
        if self.limit is not None or self.feature == "shape":
            return self.score
        return abs((self.value or 0) - (self.expected or 0))

    @property
    def severity(self) -> float:
        return float(1 - (1 - _LEAST_SEVERITY.get(self.kind, GRAVE)) / self.score**0.5)

    def as_episode(self, column: int, number: int, count: int) -> Episode:
        """What detectors that have lost their state need to carry it on."""
        assert self.kind != "limit"
        time, value, expected = (
            math.nan if figure is None else figure
            for figure in (self.onset_time, self.value, self.expected)
        )
        aspect = _ASPECTS.get(self.feature, "level")
        place = self.index, self.onset, time, count
        episode = Episode(column, self.kind, aspect, *place, value, expected, self.score)
        return episode._replace(precedent=self.precedent, repeats=self.repeats, number=number)

    def close(self, row: int, outcome: Outcome) -> None:
        self.end, self.outcome, self.eta, self.eta_range = row, outcome, None, None


def finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def _limit_key(channel: str, kind: str, high: bool) -> str:
    return f"{channel}:{kind}:{'high' if high else 'low'}"


def _bounded(score: float) -> float:
    return min(float(score), 1e9) if score > 1 else 1.0

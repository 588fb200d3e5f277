"""An alarm: its facts, and the sentence that follows from them.

The same model is the library's result and the service's JSON.
"""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Literal, Self, get_args

from pydantic import (
    AliasChoices,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    computed_field,
    model_validator,
)

from phasewatch.signals.durations import spoken
from phasewatch.signals.names import MAX_COLUMNS, Name
from phasewatch.signals.times import EARLIEST, LATEST

Sensitivity = Literal["low", "normal", "high"]
IncidentKind = Literal["anomaly", "shift", "trend", "stuck", "missing", "limit"]
DriftKind = Literal["became_nonlinear", "became_linear", "more_nonlinear", "less_nonlinear"]
Kind = Literal[IncidentKind, "silent", "clock", DriftKind]
Outcome = Literal["returned", "accepted"]
Label = Literal["normal", "fault"]
Feature = Literal["value", "level", "spread", "shape", "relation", "presence"]

INCIDENT_KINDS: tuple[IncidentKind, ...] = get_args(IncidentKind)
DRIFT_KINDS: tuple[DriftKind, ...] = get_args(DriftKind)

_NAMED = 3  # other channels in a sentence


class Contribution(BaseModel):
    """One channel's part in an alarm."""

    model_config = ConfigDict(frozen=True)

    channel: str
    onset: int = Field(description="The row at which it left normal")
    end: int | None = Field(None, description="The row at which it came back")
    kind: IncidentKind = "anomaly"
    feature: Feature = Field("value", description="What stood out")
    value: float | None = Field(None, description="Now; or at its worst, once it is back")
    expected: float | None = Field(None, description="What was normal, or the limit that it passed")
    share: float = Field(1.0, ge=0, le=1, description="Of the alarm's evidence")


class Alarm(BaseModel):
    """One incident, however many channels and detectors see it.

    While it is open, more channels may join it, it may worsen, and an anomaly may prove to be a
    shift or an outage. Its `key`, `index` and `onset` never change.
    """

    model_config = ConfigDict(frozen=True, populate_by_name=True)

    kind: Kind
    channels: tuple[str, ...] = Field(description="In the order in which they left normal")
    index: int = Field(description="Rows seen when it was raised")
    onset: int = Field(description="The row at which it began")
    end: int | None = Field(
        None, description="The row at which the signal was back or accepted; null while it is open"
    )
    time: AwareDatetime | None = Field(None, description="When it was raised")
    onset_time: AwareDatetime | None = Field(None, description="When it began")
    end_time: AwareDatetime | None = Field(None, description="When it ended")
    severity: float = Field(ge=0, le=1, description="From 0 to 1, for ranking")
    outcome: Outcome | None = Field(None, description="How it ended; null while it is open")
    contributions: tuple[Contribution, ...] = Field((), description="Each channel's part")
    repeats: int = Field(0, description="How many like it came before")
    escalations: int = Field(0, description="How often it has become much graver")
    precedent: int | None = Field(None, description="The first row of the nearest normal stretch")
    limit: float | None = Field(None, description="The limit that is passed or approached")
    eta: int | None = Field(None, description="The row at which this pace reaches the limit")
    eta_time: AwareDatetime | None = Field(None, description="The same as a date")
    eta_range: tuple[int, int] | None = Field(None, description="Holds that row nine times in ten")
    seen: int | None = Field(None, description="Rows seen when it was last brought up to date")
    duration: float | None = Field(None, description="Seconds that it has lasted, given a clock")
    step: float | None = Field(None, description="The usual seconds from row to row")
    gap: float = Field(0.0, description="Seconds without rows before the row `onset`")
    number: int = Field(0, description="Tells apart alarms that were raised at one row")
    text: str | None = Field(
        None,
        validation_alias=AliasChoices("text", "summary"),
        description="Its summary, where that does not follow from its figures",
    )

    @model_validator(mode="before")
    @classmethod
    def _with_outcome(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("end") is not None and not given.get("outcome"):
            said = str(given.get("summary"))
            accepted = "is the new normal" in said or given.get("kind") in DRIFT_KINDS
            return given | {"outcome": "accepted" if accepted else "returned"}
        return given

    @classmethod
    def silence(
        cls, channels: Sequence[str], count: int, since: float, now: float, step: float | None
    ) -> Self:
        """No row has followed the first `count` from the Unix time `since` until `now`."""
        return cls(
            kind="silent",
            channels=tuple(channels),
            index=count,
            onset=count,
            time=_date(now, UTC),
            onset_time=_date(since, UTC),
            severity=0.8,
            duration=now - since,
            step=step,
        )

    @classmethod
    def clock_trouble(
        cls, channels: Sequence[str], count: int, text: str, now: float | None = None
    ) -> Self:
        """The sender's times went wrong after `count` rows, in the way that `text` says."""
        return cls(
            kind="clock",
            channels=tuple(channels),
            index=count,
            onset=count,
            time=_date(now, UTC),
            onset_time=_date(now, UTC),
            severity=0.6,
            text=text,
        )

    @property
    def key(self) -> str:
        """What tells this alarm from the others of its signal, throughout its life.

        A gap in the rows' times has the key of the silence that it was while it lasted.
        """
        if self.gap:
            return f"silent:{self.onset}"
        if self.kind in INCIDENT_KINDS:
            return f"incident:{self.index}" + f":{self.number}" * bool(self.number)
        if self.kind in DRIFT_KINDS:
            return f"drift:{self.index}:{','.join(self.channels)}"
        return f"{self.kind}:{self.index}"

    @computed_field(description="What happened, in one sentence")  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        if self.kind == "silent" or self.gap:
            return _absence(self)
        return _incident(self) if self.contributions else self.text or ""

    def at(self, rows: int, time: float | None = None) -> Self:
        """The alarm as of `rows` rows and a Unix time, if it is still open."""
        if self.end is not None:
            return self
        seen, duration = max(rows, self.seen or self.index), self.duration
        if time is not None and self.onset_time:
            lasted = time - self.onset_time.timestamp()
            duration = lasted + (self.step or 0) * bool(self.contributions)
        elif duration is not None and self.step:
            duration += (seen - (self.seen or seen)) * self.step
        return self.model_copy(update={"seen": seen, "duration": duration})

    def ended(self, row: int, outcome: Outcome = "returned", time: float | None = None) -> Self:
        """The alarm once it is over, at this row and Unix time."""
        over = {"end": row, "end_time": _date(time, UTC), "outcome": outcome}
        foreseen = dict.fromkeys(["eta", "eta_time", "eta_range"])
        return self.at(row, time).model_copy(update=over | foreseen)

    def dated(self, date: Callable[[int], float | None], zone: tzinfo = UTC) -> Self:
        """A copy with the dates that it lacks. `date` gives a row's Unix time."""

        def time(row: int, later: float = 0.0) -> datetime | None:
            seconds = date(max(0, row))
            return None if seconds is None else _date(seconds + later, zone)

        dates = {
            "time": self.time or time(self.index - 1),
            "onset_time": self.onset_time or time(self.onset, -self.gap),
        }
        if self.end is not None:
            # What is accepted ends after the latest row, and the next has no time yet.
            back = time(self.end) if self.outcome == "returned" else None
            dates["end_time"] = self.end_time or back or time(self.end - 1)
        if self.eta is not None and self.seen and self.step:
            ahead = (self.eta - self.seen + 1) * self.step
            dates["eta_time"] = self.eta_time or time(self.seen - 1, ahead)
        return self.model_copy(update=dates)

    def __str__(self) -> str:
        return self.summary


class Feedback(BaseModel):
    """What a person said of an alarm, and the rows that they said it of."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    key: str = Field(max_length=200_000, description="The alarm's")
    label: Label
    channels: tuple[Name, ...] = Field(max_length=MAX_COLUMNS)
    first: int = Field(ge=0, le=2**53)
    last: int = Field(ge=-1, le=2**53)

    @classmethod
    def on(cls, alarm: Alarm, label: Label, count: int) -> Self:
        """Feedback that is given once the alarm's signal has `count` rows."""
        last = (count if alarm.end is None else alarm.end) - 1
        return cls(
            key=alarm.key, label=label, channels=alarm.channels, first=alarm.onset, last=last
        )


def figures(*values: float) -> list[str]:
    """Numbers for a sentence, with just enough digits to tell them apart."""
    size, gap = max(map(abs, values)), max(values) - min(values)
    if not 1e-4 <= size < 1e12:
        digits = 3 + (int(math.log10(size / gap)) if 0 < gap < size else 0)
        return [f"{value:.{digits}g}" for value in values]
    places = max(0, 1 - math.floor(math.log10(min(gap, size) or size / 1000)))
    texts = [f"{round(value, places) + 0.0:,.{places}f}" for value in values]
    return [text.rstrip("0").rstrip(".") if places else text for text in texts]


def _date(seconds: float | None, zone: tzinfo) -> datetime | None:
    if seconds is None:
        return None
    since_epoch = timedelta(seconds=min(max(seconds, EARLIEST), LATEST))
    return (datetime.fromtimestamp(0, UTC) + since_epoch).astimezone(zone)


def _absence(alarm: Alarm) -> str:
    seconds = alarm.duration
    if seconds is None and alarm.end_time and alarm.onset_time:
        seconds = (alarm.end_time - alarm.onset_time).total_seconds()
    if seconds is None:
        return alarm.text or ""
    arrived = "have arrived" if alarm.end is None else "arrived"
    usual = f"; they usually come every {spoken(alarm.step)}" if alarm.step else ""
    return f"No rows {arrived} for {spoken(seconds)}{usual}."


def _incident(alarm: Alarm) -> str:
    return alarm.text or ""

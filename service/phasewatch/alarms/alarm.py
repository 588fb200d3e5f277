"""An alarm: its facts, and the sentence that follows from them.

The same model is the library's result and the service's JSON.
"""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal, Self, get_args

from pydantic import (
    AliasChoices,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    computed_field,
)

from phasewatch.signals.durations import spoken, spoken_unit
from phasewatch.signals.names import MAX_COLUMNS, Name
from phasewatch.signals.zone_names import EARLIEST, LATEST

IncidentKind = Literal["anomaly", "shift", "trend", "stuck", "missing", "limit"]
DriftKind = Literal["became_nonlinear", "became_linear", "more_nonlinear", "less_nonlinear"]
Kind = Literal[IncidentKind, "silent", "clock", DriftKind]
Outcome = Literal["returned", "accepted"]
Label = Literal["normal", "fault"]
Feature = Literal["value", "level", "spread", "error", "shape", "relation", "cycle", "presence"]
Quantity = Literal["value", "rate", "reset"]

INCIDENT_KINDS: tuple[IncidentKind, ...] = get_args(IncidentKind)
DRIFT_KINDS: tuple[DriftKind, ...] = get_args(DriftKind)

_NAMED = 3  # other channels in a sentence
_BRIEF = 16  # rows: an anomaly that is no longer needs no length


class Contribution(BaseModel):
    """One channel's part in an alarm."""

    model_config = ConfigDict(frozen=True)

    channel: str
    onset: int = Field(description="The row at which it left normal")
    end: int | None = Field(None, description="The row at which it came back or was accepted")
    outcome: Outcome | None = Field(None, description="Which of those; null while it is out")
    kind: IncidentKind = "anomaly"
    feature: Feature = Field("value", description="What stood out")
    quantity: Quantity = Field("value", description="Of a counter, its rate or its reset")
    value: float | None = Field(None, description="Now; or at its worst, once it is back")
    expected: float | None = Field(None, description="What was normal, or the limit that it passed")
    limit: float | None = Field(None, description="The limit that it has passed or is heading for")
    eta: int | None = Field(None, description="The row at which it will reach that")
    share: float = Field(1.0, ge=0, le=1, description="Of the alarm's evidence")


class Alarm(BaseModel):
    """One incident, however many channels and detectors see it.

    While it is open, more channels may join it, it may worsen, and an anomaly may prove to be a
    shift or an outage. Its `key` and `index` never change.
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
    eta_range: tuple[int, int] | None = Field(
        None, description="Holds it 9 times in 10, unless the pace changes at a stroke"
    )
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
            source = "limit" if self.kind == "limit" else "incident"
            return f"{source}:{self.index}" + f":{self.number}" * bool(self.number)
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
        if self.contributions and duration is not None:
            duration += (seen - (self.seen or seen)) * (self.step or 0)
        if (
            time is not None
            and self.onset_time
            and (duration is not None or not self.contributions)
        ):
            lasted = (
                time - self.onset_time.timestamp() + (self.step or 0) * bool(self.contributions)
            )
            duration = lasted if lasted > 0 else duration  # a clock may have been set back
        duration = duration and round(duration, 6)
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
    contributions: tuple[Contribution, ...] = Field(
        (), max_length=MAX_COLUMNS, description="What it was like, for when its rows are gone"
    )

    @classmethod
    def on(cls, alarm: Alarm, label: Label, count: int) -> Self:
        """Feedback that is given once the alarm's signal has `count` rows."""
        last = (count if alarm.end is None else alarm.end) - 1
        facts = {"key": alarm.key, "channels": alarm.channels, "contributions": alarm.contributions}
        return cls.model_validate(facts | {"label": label, "first": alarm.onset, "last": last})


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
    """The first channel, then the one of the rest that matters most, then their names."""
    first, *rest = alarm.contributions
    rows = (alarm.seen or alarm.index if alarm.end is None else alarm.end) - alarm.onset
    length = spoken(alarm.duration) if alarm.duration else _rows(rows)
    (sentence, stays), lasted = _clause(first), ""
    if alarm.outcome == "accepted" and first.end == alarm.end:
        sentence += f", which was accepted after {length}"
    elif first.end != alarm.end or first.kind == "anomaly":
        if first.outcome == "accepted":
            sentence += ", which was accepted"
        elif first.kind != "anomaly":
            sentence += ", and came back"
        if rows > _BRIEF:
            lasted = f"; {'in all ' * bool(rest)}it {'has ' * (alarm.end is None)}lasted {length}"
    elif first.kind == "trend":
        sentence += f" in {length}" if alarm.end is None else f", and was back after {length}"
    else:
        stayed = "has stayed" if alarm.end is None else "stayed"
        if (first.kind, first.feature) == ("limit", "value"):
            stayed, stays = "has been" if alarm.end is None else "was", f"{stays} it on and off"
        sentence += f", and {stayed} {stays} for {length}"
    sentence += _outlook(alarm, first)
    if rest:
        chief = max(rest, key=lambda one: (one.eta == alarm.eta is not None, one.share))
        if chief.share > 1.5 * first.share or chief.eta or first.end != alarm.end:
            rest.remove(chief)
            sentence += f"; {'then ' * (chief.onset > first.onset)}{_clause(chief)[0]}"
            sentence += _outlook(alarm, chief)
    names = [one.channel for one in rest]
    if len(names) > _NAMED:
        names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} more channels"]
    if listed := " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])):
        sentence += f"; {listed} also took part"
    return f"{sentence}{lasted}."


def _clause(part: Contribution) -> tuple[str, str]:
    """What a channel did, and the word for going on like that."""
    name = part.channel + "'s rate" * (part.quantity == "rate")
    value, expected, brief = part.value, part.expected, part.kind == "anomaly"
    if part.kind == "missing":
        if value and expected and 0 < value < expected <= 1:
            return f"{name} lost {1 - value / expected:.0%} of its samples", "so"
        return f"{name} went missing", "away"
    if part.kind == "stuck":
        at = "" if value is None else f" at {value:,.6g}"
        return f"{part.channel} froze" + at * (part.quantity == "value"), "there"
    if value is None or expected is None:
        return f"{name} left its usual course", "off it"
    now, usual = figures(value, expected)
    moved = "rose" if value > expected else "fell"
    if part.quantity == "reset":
        return f"{name} was reset from {usual} to {now}", "so"
    if part.kind == "limit":
        side = "above" if value > expected else "below"
        return f"{name} {moved} to {now}, {side} its limit of {expected:,.12g}", side
    if part.feature == "spread":
        grew = "louder" if value > expected else "quieter"
        return f"{name} grew {grew}, swinging by about {now} instead of {usual}", "so"
    if part.feature == "error":
        grew = "harder" if value > expected else "easier"
        return f"{name} grew {grew} to predict, with errors of about {now} instead of {usual}", "so"
    if part.feature == "shape" or now == usual:
        return f"{name} took an unfamiliar course", "on it"
    if part.feature == "relation":
        was = "drifted to" if part.kind == "trend" else "was"
        return f"{name} {was} {now} when the other channels implied about {usual}", "out of step"
    if part.feature == "cycle":
        return f"{name} was {now} when its cycle always brings about {usual}", "off its cycle"
    if brief:
        return f"{name} {moved} to {now} when about {usual} was expected", "there"
    if part.kind == "trend":
        return f"{name} {moved} steadily from {usual} to {now}", "there"
    return f"{name} {moved} from {usual} to {now}", "there"


def _outlook(alarm: Alarm, part: Contribution) -> str:
    """As in ", and at this pace reaches 90 in about 3 days (2 to 5)"."""
    if alarm.eta is None or alarm.eta_range is None or part.eta != alarm.eta:
        return ""
    limit = f"{alarm.limit:,.12g}"
    left = [max(0, row - (alarm.seen or 0)) for row in (alarm.eta, *alarm.eta_range)]
    if not left[0]:
        return f", and is about to reach {limit}"
    sizes = [rows * (alarm.step or 1) for rows in left]
    size, unit = spoken_unit(sizes[0]) if alarm.step else (1, "row")
    about, early, late = (f"{float(f'{each / size:.2g}'):,.12g}" for each in sizes)
    within = f" ({early} to {late})" * (early != late)
    return (
        f", and at this pace reaches {limit} in about {about} {unit}{'s' * (about != '1')}{within}"
    )


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"

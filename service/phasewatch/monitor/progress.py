"""How far each channel's windows have been judged, and the alarms that their drift raises."""

import re
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from phasewatch.alarms.alarm import Alarm, DriftKind
from phasewatch.alarms.drift import (
    ANCHOR,
    Drift,
    DriftDetector,
    Figure,
    Fraction,
    Index,
    WindowVerdict,
    named,
    standard_error,
)
from phasewatch.nature.options import MAX_DECIMATION
from phasewatch.nature.screening import Screen

GRAVER = 1.5  # times as far from normal, for a further drift to be notified
BACK, MOST_OF_A_WINDOW = 7.0, 4.0  # nats that a nature is normal again; no one window shows that


class WindowFindings(NamedTuple):
    """What one window brought."""

    verdict: WindowVerdict
    drift: Drift
    alarms: list[Alarm]
    """The one that it ended, and then the one that it opened or revised."""


class Departure(BaseModel):
    """How a channel's nature differs from its normal one, and the evidence that it is back.

    That evidence is Page's cumulative sum of log-likelihood ratios (Biometrika 41, 1954).
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    figure: Figure
    normal: Fraction
    now: Fraction
    nonlinear: bool = Field(description="The normal verdict")
    windows: int = Field(1, ge=1, description="Of which `now` is the mean")
    evidence: float = Field(0, ge=0)
    since: Index = Field(0, description="The start of the first window that gave some")
    seen: Index = Field(0, description="The end of the latest window")

    @classmethod
    def of(cls, drift: Drift) -> Self:
        normal, now = drift.step or (0, 0)
        nonlinear = drift.kind != "became_nonlinear"
        return cls(
            figure=drift.figure, normal=normal, now=now, nonlinear=nonlinear, seen=drift.index
        )

    @property
    def is_over(self) -> bool:
        return self.evidence >= BACK

    def is_undone_by(self, drift: Drift) -> bool:
        """Whether an event led to the normal nature, which is then no news."""
        if drift.figure != self.figure or not drift.step:
            return False
        if not self.nonlinear:
            return drift.kind == "became_linear"
        return abs(drift.step[1] - self.normal) < abs(self.now - self.normal) / 2

    def observe(self, verdict: WindowVerdict) -> None:
        value = getattr(verdict, self.figure)
        if value is None or verdict.tested is not None or self.is_over:
            return
        length = max(1, verdict.index - verdict.start)
        fresh, self.seen = min(max(verdict.index - self.seen, 0) / length, 1), verdict.index
        error = standard_error(verdict, self.figure)
        ratio = ((value - self.now) ** 2 - (value - self.normal) ** 2) / (2 * error**2)
        alike = (verdict.verdict == "nonlinear") == self.nonlinear
        if not alike or abs(value - self.normal) > abs(self.now - self.normal):
            ratio = -abs(ratio)
        if not self.evidence:
            self.since = verdict.start
        self.evidence = max(0, self.evidence + fresh * min(ratio, MOST_OF_A_WINDOW))
        if not self.evidence:
            self.windows = min(self.windows + 1, ANCHOR)
            self.now += (value - self.now) / self.windows


class ChannelProgress(BaseModel):
    """One channel's windows."""

    model_config = ConfigDict(extra="forbid")

    start: Index = Field(0, description="Where the next window starts.")
    detector: DriftDetector = Field(default_factory=DriftDetector)
    latest: WindowVerdict | None = None
    screen: Screen | None = Field(None, description="Says which windows are to be tested.")
    alarm: Alarm | None = Field(None, description="Open until its nature is back or accepted.")
    accepted: Alarm | None = Field(None, description="One that stands, but was called normal.")
    departure: Departure | None = Field(None, description="What either is, or was, about.")

    @property
    def index(self) -> int:
        """Where the latest window ended."""
        return self.latest.index if self.latest else 0

    @property
    def settled(self) -> WindowVerdict | None:
        """The latest verdict, if steady windows may carry it. Any doubt calls for another test."""
        judged = self.latest is not None and self.latest.verdict != "inconclusive"
        returning = self.departure is not None and 0 < self.departure.evidence < BACK
        return self.latest if judged and self.detector.is_settled and not returning else None

    def observe(
        self,
        verdict: WindowVerdict,
        following: int,
        last: bool = False,
        accept_after: int | None = None,
    ) -> WindowFindings:
        """Take the next window's verdict. The window after it starts at row `following`."""
        drift = self.detector.observe(verdict, last=last)
        drift = drift.model_copy(update={"channel": verdict.channel})
        self.start, self.latest = following, verdict
        if standing := self.alarm or self.accepted:
            self.departure = self.departure or _departure_in(standing)
        elif self.departure and not self.departure.is_over:
            self.departure = None  # its alarm was ended for it
        alarms, undone = [], False
        if departure := self.departure:
            undone = not self.accepted and departure.is_undone_by(drift)
            departure.observe(verdict)
            if self.alarm and departure.is_over:
                alarms.append(self.alarm.ended(max(departure.since, self.alarm.onset + 1)))
                self.alarm = None
            elif self.accepted and departure.is_over:
                self.accepted = self.departure = None
        if drift.changed and not undone:
            alarms.append(self._follow(drift))
        elif self.alarm and accept_after and verdict.index - self.alarm.index >= accept_after:
            alarms.append(self.alarm.ended(verdict.index, "accepted"))
            self.alarm = self.departure = None
        return WindowFindings(verdict, drift, alarms)

    def _follow(self, drift: Drift) -> Alarm:
        """Open an alarm, or bring the open one up to date with a further change."""
        opened, new, old = alarm_of(drift), Departure.of(drift), self.departure
        if not (self.alarm and old):
            self.alarm, self.accepted, self.departure = opened, None, new
            return opened
        update: dict[str, Any] = {"seen": drift.index}
        if new.figure == old.figure:
            was, now = old.now - old.normal, new.now - old.normal
            graver = was * now < 0 or abs(now) > GRAVER * abs(new.normal - old.normal)
            kind = _kind_from(old.nonlinear, now > 0, drift.kind == "became_linear")
            old.now, old.windows, old.evidence = new.now, 1, 0
            update |= {"kind": kind, "text": _text(drift.channel, kind, old)}
            update["severity"] = _severity(now)
        else:
            graver = True
            update["text"] = f"{_text(drift.channel, self.alarm.kind, old)} {drift.summary}"
        update["escalations"] = self.alarm.escalations + graver
        self.alarm = self.alarm.model_copy(update=update)
        return self.alarm


class Scaling(BaseModel):
    """What the signal's own windows are like, where the options leave that open."""

    model_config = ConfigDict(extra="forbid")

    start: Index = Field(0, description="Windows before this row had the default length.")
    seen: Index = Field(0, description="The end of the rows that were weighed, and of a window.")
    multiple: int = Field(1, ge=1, le=MAX_DECIMATION, description="Of the default length.")
    decimations: dict[str, Annotated[int, Field(ge=1, le=MAX_DECIMATION)]] = {}
    unweighed: Index = Field(0, description="Windows from this row on have not been weighed.")
    looks: int = Field(0, ge=0, description="The windows that have been weighed.")
    settled: bool = False


class Progress(BaseModel):
    """Small enough to store after every window."""

    model_config = ConfigDict(extra="forbid")

    channels: dict[str, ChannelProgress] = {}
    scaling: Scaling = Field(default_factory=Scaling)
    step: float | None = Field(
        None, gt=0, description="The seconds a row by which durations were turned into rows."
    )

    def restarted(self, start: int) -> "Progress":
        """For windows that are cut or judged in another way from this row. Alarms stay open."""
        kept = {
            name: ChannelProgress(
                start=start, alarm=own.alarm, accepted=own.accepted, departure=own.departure
            )
            for name, own in self.channels.items()
        }
        return Progress(channels=kept)


def alarm_of(drift: Drift) -> Alarm:
    """A drift event as an open alarm, the more severe the larger its step."""
    change = drift.summary.partition(": ")[2]
    return Alarm(
        **drift.model_dump(include={"kind", "index", "onset"}),
        text=f"{drift.channel} became {named(drift.kind or '')}: {change}",
        channels=(drift.channel,),
        severity=_severity((drift.after or 0) - (drift.before or 0)),
    )


def _severity(step: float) -> float:
    return round(0.4 + 0.6 * abs(step), 3)


def _kind_from(nonlinear: bool, higher: bool, linear_now: bool) -> DriftKind:
    """What a channel has become, seen from its normal nature."""
    if not nonlinear:
        return "became_nonlinear"
    return "became_linear" if linear_now else "more_nonlinear" if higher else "less_nonlinear"


def _text(channel: str, kind: str, departure: Departure) -> str:
    figures = f"{departure.normal:.2f} to {departure.now:.2f}"
    return f"{channel} became {named(kind)}: {departure.figure} went from {figures}."


def _departure_in(alarm: Alarm) -> Departure | None:
    """That of an alarm which was kept without its windows' progress, as its sentence gives it."""
    said = re.search(r": (nonlinearity|peakedness) went from (\d\.\d+) to (\d\.\d+)", alarm.summary)
    if said is None:
        return None
    fields = dict(zip(("figure", "normal", "now"), said.groups(), strict=True))
    return Departure.model_validate(fields | {"nonlinear": alarm.kind != "became_nonlinear"})

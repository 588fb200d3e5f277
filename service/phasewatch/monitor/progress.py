"""How far each channel's windows have been judged, and the alarms that their drift raises."""

from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.drift import Drift, DriftDetector, Index, WindowVerdict, named
from phasewatch.nature.options import MAX_DECIMATION

# A drift's alarm stays open for this many window lengths. Then the new nature is the normal one.
ACCEPTED_AFTER = 8


class WindowFindings(NamedTuple):
    """What one window brought."""

    reading: WindowVerdict
    drift: Drift
    alarms: list[Alarm]
    """Those that it ended, and then the one that it opened."""


class ChannelProgress(BaseModel):
    """One channel's windows."""

    model_config = ConfigDict(extra="forbid")

    start: Index = Field(0, description="Where the next window starts.")
    detector: DriftDetector = Field(default_factory=DriftDetector)
    latest: WindowVerdict | None = None
    alarm: Alarm | None = Field(None, description="That of the last drift, while it is open.")

    @property
    def index(self) -> int:
        """Where the latest window ended."""
        return self.latest.index if self.latest else 0

    def observe(self, reading: WindowVerdict, following: int, last: bool = False) -> WindowFindings:
        """Take the next window's reading. The window after it starts at row `following`."""
        drift = self.detector.observe(reading, last=last)
        drift = drift.model_copy(update={"channel": reading.channel})
        self.start, self.latest = following, reading
        alarms = []
        accepted_from = reading.index - ACCEPTED_AFTER * (reading.index - reading.start)
        if self.alarm and (drift.changed or self.alarm.index <= accepted_from):
            alarms.append(self.alarm.model_copy(update={"end": reading.index}))
            self.alarm = None
        if drift.changed:
            self.alarm = alarm_of(drift)
            alarms.append(self.alarm)
        return WindowFindings(reading, drift, alarms)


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


def alarm_of(drift: Drift) -> Alarm:
    """A drift event as an open alarm, the more severe the larger its step."""
    step = abs((drift.after or 0) - (drift.before or 0))
    shared = drift.model_dump(include={"kind", "index", "onset"})
    summary = (
        f"{drift.channel} became {named(drift.kind or '')}: {drift.summary.partition(': ')[2]}"
    )
    return Alarm(
        **shared, summary=summary, channels=(drift.channel,), severity=round(0.4 + 0.6 * step, 3)
    )

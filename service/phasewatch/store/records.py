"""What callers are told about stored sessions, alarms and mutes."""

from datetime import datetime
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.drift import Drift, WindowVerdict
from phasewatch.prediction.report import ChannelReport, Gains
from phasewatch.signals.durations import Duration
from phasewatch.store.options import Labels, SessionId, SessionOptions, State

Source = Literal["monitor", "submitted"]


class SessionInfo(Gains, SessionOptions):
    index: int = Field(description="The number of rows taken.")
    reports: list[ChannelReport] = Field(description="Each named channel's gains.")
    nature: WindowVerdict | None = Field(
        description="The latest reading of its most nonlinear channel."
    )
    created: datetime
    updated: datetime
    last_time: float | None = Field(description="The last row's time, in Unix seconds.")
    clock: Literal["times", "rate", "arrival"] = Field(description="What dates its rows.")
    state: State
    open_alarms: int
    trace: list[float | None] | None = Field(
        None, description="The first channel's latest values, if asked for."
    )


class DamagedSession(BaseModel):
    id: str
    damaged: str = Field(description="Why the session cannot be read.")


class Event(Drift):
    source: Source = Field(description="The live monitor, or windows submitted to /v1/dvv.")


class StoredAlarm(Alarm):
    id: str
    session: str
    labels: dict[str, str] = Field(description="The session's, as they are now.")
    state: Literal["open", "ended"]
    acknowledged: bool
    muted: bool = Field(description="Whether a mute covers the session now.")


Finding = WindowVerdict | Drift | StoredAlarm


class _Scope(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    labels: Labels = Field({}, description="Covers the sessions that have all of these.")
    session: SessionId | None = Field(None, description="Covers this session only.")

    def covers(self, session: str, labels: dict[str, str]) -> bool:
        return self.session in (None, session) and self.labels.items() <= labels.items()


class MuteRequest(_Scope):
    duration: Duration

    @model_validator(mode="after")
    def _not_everything(self) -> Self:
        if not (self.labels or self.session):
            raise ValueError("give the labels or the session to mute")
        return self


class Mute(_Scope):
    id: str
    until: AwareDatetime

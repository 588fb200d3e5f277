"""What callers are told of stored sessions and alarms, and what they say of alarms."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from phasewatch.alarms.alarm import Alarm, Kind, Label
from phasewatch.alarms.drift import Drift, WindowVerdict
from phasewatch.prediction.report import ChannelReport, Gains
from phasewatch.signals.durations import Duration
from phasewatch.signals.names import Name
from phasewatch.store.legacy import second_release
from phasewatch.store.options import (
    Labels,
    Moment,
    Selection,
    SessionId,
    SessionOptions,
    State,
    Text,
)

Source = Literal["monitor", "submitted"]


class Readings(BaseModel):
    """The rows that were not watched."""

    late: int = Field(description="Stored at their time, after later ones had been watched.")
    repeated: int = Field(description="Passed over, since they were stored already.")
    refused: int = Field(description="Not stored; their sender was told why.")
    cause: str | None = Field(description="What was the matter with the latest of these.")
    text: int = Field(description="Fields that held no number, and were left out of their rows.")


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
    readings: Readings
    trace: list[float | None] | None = Field(
        None, description="The first channel's latest values, if asked for."
    )


class DamagedSession(BaseModel):
    id: str
    damaged: str = Field(description="Why the session cannot be read.")


class Event(Drift):
    source: Source = Field(description="The live monitor, or windows submitted to /v1/dvv.")


Comment = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]


class Remark(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    by: Text | None = Field(None, description="Who says so.")
    comment: Comment | None = None


class FeedbackRequest(Remark):
    label: Label = Field(
        description="Normal ends the alarm and stops ones like it. A fault is never learnt."
    )


class Acknowledgement(Remark):
    time: AwareDatetime


class StoredFeedback(FeedbackRequest):
    time: AwareDatetime


class Handling(BaseModel):
    """What people have said of an alarm."""

    acknowledgement: Acknowledgement | None = None
    feedback: StoredFeedback | None = None


class StoredAlarm(Handling, Alarm):
    id: str
    session: str
    labels: dict[str, str] = Field(description="The session's, as they are now.")
    state: Literal["open", "ended"]
    acknowledged: bool
    muted: bool = Field(description="Whether a mute covers the session now.")
    mutes: list[str] = Field([], description="The ids of those mutes.")
    outage: str | None = Field(None, description="Shared by sessions whose rows stopped together.")
    sessions: int = Field(1, description="How many it stands for, where an outage is given once.")


class ExportedAlarm(Handling):
    model_config = ConfigDict(extra="forbid")

    alarm: Annotated[Alarm, BeforeValidator(second_release.alarm)]
    name: str = Field(max_length=1000, pattern=r"^[^\x00]*$")
    acknowledged: bool
    outage: float | None = Field(None, allow_inf_nan=False)


class AlarmFilter(Selection):
    text: Text | None = Field(
        None, description="Words, each part of the id, a label, the kind or a channel, in any case."
    )
    state: Literal["open", "ended", "acknowledged"] | None = None
    kind: Kind | None = None
    session: SessionId | None = None
    channel: Name | None = None
    since: Moment | None = Field(None, description="Raised at this time or later.")
    until: Moment | None = Field(None, description="Raised before this time.")
    min_severity: float | None = Field(None, ge=0, le=1)
    acknowledged: bool | None = None
    outage: float | None = None


class AlarmCount(BaseModel):
    session: str
    alarms: int
    open: int
    unacknowledged: int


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


Finding = WindowVerdict | Drift | StoredAlarm

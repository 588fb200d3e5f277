"""What callers are told about stored alarms, what they say of them, and how they pick them out."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from phasewatch.alarms.alarm import Alarm, Kind
from phasewatch.signals.names import Name
from phasewatch.store.options import Moment, Selection, SessionId, Text

Comment = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]


class Remark(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    by: Text | None = Field(None, description="Who says so.")
    comment: Comment | None = None


class FeedbackRequest(Remark):
    label: Literal["normal", "fault"] = Field(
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

    alarm: Alarm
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

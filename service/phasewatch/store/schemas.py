"""What callers choose for sessions, say of alarms and search by, and what they are told."""

import math
from contextlib import suppress
from datetime import datetime
from secrets import token_hex
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from phasewatch.alarms.alarm import Alarm, Feedback, Kind, Label
from phasewatch.alarms.drift import Drift, WindowVerdict
from phasewatch.monitor.options import MAX_FEEDBACK, MonitorOptions, Setup
from phasewatch.prediction.ensemble import ChannelReport, Gains
from phasewatch.prediction.options import ModelOptions
from phasewatch.signals.durations import Duration
from phasewatch.signals.names import MAX_COLUMNS, MAX_NAME, ChannelKind, Name
from phasewatch.signals.times import as_times
from phasewatch.store.legacy import second_release

MAX_LABELS = 64


def _not_dots(id: str) -> str:
    if id in (".", ".."):
        raise ValueError("a URL's path cannot hold this id")
    return id


def _named(label: str) -> str:
    if "=" not in label[1:]:
        raise ValueError("give a label as name=value")
    return label


def _moment(given: Any) -> float:
    """Unix seconds, from those or from ISO 8601 with a zone."""
    with suppress(ValueError, TypeError):
        given = float(given)
    try:
        return as_times([given]).item()
    except ValueError:
        raise ValueError("give Unix seconds, or ISO 8601 with a zone") from None


SessionId = Annotated[Name, Field(examples=["pump-7"]), AfterValidator(_not_dots)]
Text = Annotated[str, Field(max_length=MAX_NAME, pattern=r"^[^\x00-\x1f\x7f]*$")]
Labels = Annotated[dict[Name, Text], Field(max_length=MAX_LABELS, examples=[{"site": "north"}])]
LabelPair = Annotated[
    str, Field(max_length=2 * MAX_NAME + 1, pattern=r"^[^\x00]*$"), AfterValidator(_named)
]
# Indices stay exact in JavaScript and fit the store's 64-bit columns.
Index = Annotated[int, Field(ge=0, le=2**53)]
Moment = Annotated[float, BeforeValidator(_moment, json_schema_input_type=float | str)]
State = Literal["active", "idle", "silent"]


class _Choices(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class SessionOptions(Setup):
    id: SessionId = Field(
        default_factory=lambda: token_hex(8), description="The session's name; random if left out."
    )
    labels: Labels = Field({}, description="Free text to find, route and mute it by.")
    expires: Duration | None = Field(None, description="Delete it after this long without rows.")


class Amendment(_Choices):
    """What is left out stays as it is, within `monitor` too."""

    labels: Labels | None = Field(None, description="Replaces the labels.")
    model: ModelOptions | None = Field(None, description="A new model, which learns from the log.")
    monitor: MonitorOptions | None = Field(None, description="Options to change; null for none.")
    inputs: tuple[Name, ...] | None = Field(
        None,
        max_length=MAX_COLUMNS,
        description="The columns that are only read. All the others are channels.",
    )
    retired: tuple[Name, ...] | None = Field(
        None, max_length=MAX_COLUMNS, description="Replaces the channels that are not watched."
    )
    kinds: dict[Name, ChannelKind] | None = Field(
        None, max_length=MAX_COLUMNS, description="Replaces the kinds that are given, by channel."
    )
    teach: SkipJsonSchema[Feedback | None] = None
    """Takes the place of any earlier feedback on its alarm."""
    unteach: SkipJsonSchema[str | None] = None
    """The key of an alarm whose feedback is taken back."""

    @field_validator("model", mode="before")
    @classmethod
    def _auto_by_default(cls, model: Any) -> Any:
        return {"kind": "auto", **model} if isinstance(model, dict) else model

    @property
    def relearns(self) -> bool:
        given = {name for name, value in self if value is not None} - {"labels"}
        return bool(given) or "monitor" in self.model_fields_set

    def applied_to(self, options: SessionOptions) -> SessionOptions:
        """The options but for their labels. Raises ValueError if the changes do not fit."""
        changes: dict[str, Any] = {"model": self.model or options.model}
        changes |= {n: v for n in ("retired", "kinds") if (v := getattr(self, n)) is not None}
        if self.inputs is not None and self.inputs != options.inputs:
            channels = tuple(name for name in options.columns if name not in self.inputs)
            changes |= {"channels": channels, "inputs": self.inputs}
        if self.teach or self.unteach:
            keys = self.unteach, self.teach and self.teach.key
            kept = [each for each in options.feedback if each.key not in keys]
            changes["feedback"] = (kept + [self.teach] * bool(self.teach))[-MAX_FEEDBACK:]
        if "monitor" in self.model_fields_set:
            before = options.monitor.model_dump() if options.monitor else {}
            changes["monitor"] = self.monitor and before | self.monitor.model_dump(
                exclude_unset=True
            )
        return SessionOptions(**dict(options) | changes)

    def to_json(self) -> Any:
        given = self.model_dump(mode="json", exclude_unset=True)
        return given | ({"model": self.model.model_dump(mode="json")} if self.model else {})


class Selection(_Choices):
    label: list[LabelPair] = Field(
        [], max_length=MAX_LABELS, description="name=value. Repeat it to require several."
    )
    text: Text | None = Field(None, description="Part of the id or of a label, in any case.")


class SessionFilter(Selection):
    state: State | None = None
    attention: bool | None = Field(
        None, description="Whether an alarm is open, and neither acknowledged nor muted."
    )


class SessionLimits(NamedTuple):
    history: int = 1_000_000
    """Rows kept of each session."""
    max_sessions: int = 100_000
    deliveries: bool = False
    """Whether alarms are queued for notification."""
    retention: float | None = None
    """Seconds that rows and ended alarms are kept."""
    idle: float = 60
    """Seconds until an unused session leaves memory."""
    memory: float = math.inf
    """Bytes of sessions in this process."""
    silence: float = 10
    """The shortest pause that raises an alarm."""
    lease: float = 5
    """Seconds without a sign of life after which another process counts as dead."""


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

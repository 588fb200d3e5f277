"""What a caller chooses for a session, and how sessions are picked out."""

import math
from contextlib import suppress
from secrets import token_hex
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from phasewatch.alarms.alarm import Feedback
from phasewatch.monitor.options import MAX_FEEDBACK, MonitorOptions, Setup
from phasewatch.prediction.options import ModelOptions
from phasewatch.signals.durations import Duration
from phasewatch.signals.names import MAX_COLUMNS, MAX_NAME, ChannelKind, Name
from phasewatch.signals.times import as_times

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

"""What a caller chooses for a monitor."""

from datetime import UTC, datetime
from numbers import Integral, Real
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from phasewatch.alarms.alarm import Feedback
from phasewatch.alarms.detectors.episode import Sensitivity
from phasewatch.nature.options import MAX_WINDOW, MIN_WINDOW, MethodOptions
from phasewatch.prediction.options import MODELS, ModelOptions
from phasewatch.signals.durations import Duration, as_text, seconds
from phasewatch.signals.names import MAX_COLUMNS, ChannelKind, Columns, Name
from phasewatch.signals.zone_names import Zone, zone_info

DEFAULT_WINDOW = 1000
MAX_OVERLAP = 32  # windows that hold any one sample, which bounds the work that it causes
MAX_FEEDBACK = 1000
_FIRST_TIME = 10**9  # a whole number from here on is Unix seconds, and not a row


def _row_or_time(given: Any) -> Any:
    if isinstance(given, Integral) and int(given) < _FIRST_TIME:
        return int(given)
    if isinstance(given, Real) or hasattr(given, "dtype"):
        from phasewatch.signals.times import as_date, as_times  # --help does without NumPy

        return as_date(as_times([given]).item())
    return given


def _in_order(period: tuple[Any, Any]) -> tuple[Any, Any]:
    if isinstance(period[0], int) != isinstance(period[1], int):
        raise ValueError("give two rows or two times")
    start, stop = (
        end if isinstance(end, int) else end.replace(tzinfo=end.tzinfo or UTC).timestamp()
        for end in period
    )
    if start >= stop:
        raise ValueError("a reference must start before it stops")
    return period


def _low_then_high(limit: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = limit
    if low is not None and high is not None and low >= high:
        raise ValueError(f"the low limit {low:g} is not below the high limit {high:g}")
    return limit


Rows = Annotated[int, Field(ge=1, le=2**53)]
Place = Annotated[Annotated[int, Field(ge=0)] | datetime, BeforeValidator(_row_or_time)]
Period = Annotated[tuple[Place, Place], AfterValidator(_in_order)]
Level = Annotated[float, Field(allow_inf_nan=False)]
Limit = Annotated[tuple[Level | None, Level | None], AfterValidator(_low_then_high)]


class MonitorOptions(MethodOptions):
    """How readily alarms are raised, and how a long signal is cut into windows for drift."""

    window: Annotated[int, Field(ge=MIN_WINDOW, le=MAX_WINDOW)] | Duration | None = Field(
        None, description="Samples in a window, or its duration; unset follows the signal"
    )
    hop: Annotated[int, Field(ge=1, le=10**9)] | Duration | None = Field(
        None,
        description=f"Samples or time between window starts, raised to 1/{MAX_OVERLAP} of a window "
        "if shorter; unset means one window. With either set, steady windows are tested too",
    )
    sensitivity: Sensitivity = Field("normal", description="How readily alarms are raised")
    reference: Rows | Duration | Period | None = Field(
        None,
        description="What was healthy: so many first rows or so long, or START,STOP as "
        "rows or times; unset keeps learning",
    )
    limits: dict[Name, Limit] = Field(
        {}, max_length=MAX_COLUMNS, description="The low and high limit of a channel, or null"
    )
    accept_after: Rows | Duration | None = Field(
        None, description="Rows or time after which a lasting change is normal; unset means never"
    )
    zone: Zone | None = Field(
        None, description="The time zone whose days and weeks the signal follows"
    )

    @field_validator("window", "hop", "reference", "accept_after", mode="before")
    @classmethod
    def _timedelta_as_text(cls, given: Any) -> Any:
        """Before the union, which would take NumPy's for a count."""
        return as_text(given)

    @field_validator("limits", mode="before")
    @classmethod
    def _none_is_no_limit(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: limit for name, limit in given.items() if limit is not None}
        return {} if given is None else given

    @field_validator("reference", mode="before")
    @classmethod
    def _period_as_text(cls, given: Any) -> Any:
        """START,STOP, as a query or a command line gives it."""
        if isinstance(given, str) and "," in given:
            return [
                int(end) if end.isdecimal() else end for end in map(str.strip, given.split(","))
            ]
        return given

    @model_validator(mode="after")
    def _enough_after_decimation(self) -> Self:
        if isinstance(self.window, int) and self.window < MIN_WINDOW * (self.decimation or 1):
            raise ValueError(f"a window must hold {MIN_WINDOW} samples after its decimation")
        return self

    def reference_times(self, first_time: float) -> list[float]:
        """The start and stop of a reference that is a duration or two dates; else nothing."""
        if isinstance(self.reference, str):
            return [first_time, first_time + seconds(self.reference)]
        ends = self.reference if isinstance(self.reference, tuple) else ()
        dates = (end for end in ends if isinstance(end, datetime))
        return [end.replace(tzinfo=end.tzinfo or zone_info(self.zone)).timestamp() for end in dates]

    def cuts_like(self, other: "MonitorOptions") -> bool:
        """Whether the readings under both options can be compared."""
        names = *MethodOptions.model_fields, "window", "hop"
        return all(getattr(self, name) == getattr(other, name) for name in names)


class Setup(Columns):
    """Everything that decides what a monitor predicts and reports."""

    model: ModelOptions = Field(MODELS["auto"](), description="The predictor and its options.")
    monitor: MonitorOptions | None = Field(
        MonitorOptions(), description="Alarms and drift windows; null for neither."
    )
    feedback: tuple[Feedback, ...] = Field(
        (), max_length=MAX_FEEDBACK, description="What people have said of its alarms."
    )
    retired: tuple[Name, ...] = Field(
        (), max_length=MAX_COLUMNS, description="Channels that are no longer watched."
    )
    kinds: dict[Name, ChannelKind] = Field(
        {}, max_length=MAX_COLUMNS, description="A channel's kind, in place of the one found."
    )

    @field_validator("model", mode="before")
    @classmethod
    def _auto_by_default(cls, model: Any) -> Any:
        return {"kind": "auto", **model} if isinstance(model, dict) else model

"""What a caller chooses for a monitor."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from phasewatch.alarms.alarm import Sensitivity
from phasewatch.nature.options import MAX_WINDOW, MIN_WINDOW, MethodOptions
from phasewatch.prediction.options import MODELS, ModelOptions
from phasewatch.signals.durations import Duration
from phasewatch.signals.names import Columns

DEFAULT_WINDOW = 1000
MAX_OVERLAP = 32  # windows that hold any one sample, which bounds the work that it causes


class MonitorOptions(MethodOptions):
    """How readily alarms are raised, and how a long signal is cut into windows for drift."""

    window: Annotated[int, Field(ge=MIN_WINDOW, le=MAX_WINDOW)] | Duration | None = Field(
        None, description="Samples in a window, or its duration; unset follows the signal"
    )
    hop: Annotated[int, Field(ge=1, le=10**9)] | Duration | None = Field(
        None,
        description=f"Samples or time between window starts, raised to 1/{MAX_OVERLAP} of a window "
        "if shorter; unset means one window",
    )
    sensitivity: Sensitivity = Field("normal", description="How readily alarms are raised")

    @model_validator(mode="after")
    def _enough_after_decimation(self) -> Self:
        if isinstance(self.window, int) and self.window < MIN_WINDOW * (self.decimation or 1):
            raise ValueError(f"a window must hold {MIN_WINDOW} samples after its decimation")
        return self

    def cuts_like(self, other: "MonitorOptions") -> bool:
        """Whether the readings under both options can be compared."""
        return self == other.model_copy(update={"sensitivity": self.sensitivity})


class Setup(Columns):
    """Everything that decides what a monitor predicts and reports."""

    model: ModelOptions = Field(MODELS["auto"](), description="The predictor and its options.")
    monitor: MonitorOptions | None = Field(
        MonitorOptions(), description="Alarms and drift windows; null for neither."
    )

    @field_validator("model", mode="before")
    @classmethod
    def _auto_by_default(cls, model: Any) -> Any:
        return {"kind": "auto", **model} if isinstance(model, dict) else model

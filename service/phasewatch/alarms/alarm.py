"""What the detectors report. The same model is the library's result and the service's JSON."""

from typing import Literal, get_args

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

Sensitivity = Literal["low", "normal", "high"]
IncidentKind = Literal["anomaly", "shift", "stuck", "missing"]
DriftKind = Literal["became_nonlinear", "became_linear", "more_nonlinear", "less_nonlinear"]
Kind = Literal[IncidentKind, "silent", DriftKind]

INCIDENT_KINDS: tuple[IncidentKind, ...] = get_args(IncidentKind)
DRIFT_KINDS: tuple[DriftKind, ...] = get_args(DriftKind)


class Alarm(BaseModel):
    """One incident, however many channels and detectors see it.

    While it is open, more channels may join it, it may worsen, and an anomaly may prove to be a
    shift or an outage. Its `key`, `index` and `onset` never change.
    """

    model_config = ConfigDict(frozen=True)

    kind: Kind
    channels: tuple[str, ...] = Field(description="The channels that take part")
    index: int = Field(description="Rows seen when it was raised")
    onset: int = Field(description="The row at which it began")
    end: int | None = Field(None, description="Rows seen when it ended; null while it is open")
    time: AwareDatetime | None = Field(None, description="When it was raised")
    onset_time: AwareDatetime | None = Field(None, description="When it began")
    end_time: AwareDatetime | None = Field(None, description="When it ended")
    severity: float = Field(ge=0, le=1, description="From 0 to 1, for ranking")
    summary: str = Field(description="What happened, in one sentence")

    @property
    def key(self) -> str:
        """What tells this alarm from the others of its signal, throughout its life."""
        if self.kind in INCIDENT_KINDS:
            return f"incident:{self.index}"
        if self.kind in DRIFT_KINDS:
            return f"drift:{self.index}:{','.join(self.channels)}"
        return f"{self.kind}:{self.index}"

    def __str__(self) -> str:
        return self.summary

"""What callers are told about a stored session."""

from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from phasewatch.alarms.drift import Drift, Reading
from phasewatch.prediction.report import Report
from phasewatch.sessions.options import SessionOptions

Source = Literal["monitor", "submitted"]


class SessionInfo(Report, SessionOptions):
    index: int = Field(description="The number of samples taken.")
    nature: Reading | None = Field(description="The monitor's latest reading.")
    created: datetime
    updated: datetime


class DamagedSession(BaseModel):
    id: str
    damaged: str = Field(description="Why the session cannot be read.")


class Event(Drift):
    source: Source = Field(description="The live monitor, or windows submitted to /v1/dvv.")
    time: AwareDatetime = Field(description="When the event was stored.")

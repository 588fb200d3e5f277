"""What callers are told about stored sessions."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from phasewatch.alarms.drift import Drift, WindowVerdict
from phasewatch.prediction.report import ChannelReport, Gains
from phasewatch.store.alarm_records import StoredAlarm
from phasewatch.store.options import SessionOptions, State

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


Finding = WindowVerdict | Drift | StoredAlarm

"""Routes that read what a session has seen, found and learnt."""

import threading
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from phasewatch.alarms.drift import Reading
from phasewatch.api import frames
from phasewatch.api.frames import Samples
from phasewatch.api.routes.sessions import Predicted
from phasewatch.api.routing import json_response, rest_router
from phasewatch.api.service import Served
from phasewatch.nature.fidelity import Fidelity, fidelity
from phasewatch.prediction.predictor import MAX_STEPS
from phasewatch.prediction.table import CSV_HEADER, csv_rows
from phasewatch.sessions.log import Log
from phasewatch.sessions.options import Index, SessionId
from phasewatch.sessions.records import Event
from phasewatch.sessions.refusal import reading_state_of
from phasewatch.sessions.store import reading
from phasewatch.sessions.store.catalogue import SessionRow

router = rest_router("records")

FIDELITY_SAMPLES = 2_000

Limit = Annotated[int, Query(ge=1, le=10_000)]


class History(Predicted):
    values: Samples
    more: int | None = Field(description="The next page's `start`.")


class Events(BaseModel):
    events: list[Event]
    total: int


class Windows(BaseModel):
    windows: list[Reading]


class Forecast(BaseModel):
    index: int = Field(description="The sample that the first value predicts.")
    values: list[float]


@router.get(
    "/sessions/{id}/history",
    response_model=History,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
async def history(
    id: SessionId,
    service: Served,
    start: Index = 0,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 10_000,
    format: Literal["json", "csv"] = "json",
) -> Response:
    """Samples and their predictions from `start`, or from the oldest that is kept."""

    def page(connection: Connection, row: SessionRow) -> Response:
        log = reading.log(connection, row, start, limit)
        more = log.stop if log.stop < row.taken else None
        if format == "json":
            return json_response({**frames.columns(log), "values": log.values, "more": more})
        link = f'<history?start={more}&limit={limit}&format=csv>; rel="next"'
        table = CSV_HEADER + csv_rows(log.start, log.values, log.rows)
        return Response(table, headers={"Link": link} if more else None, media_type="text/csv")

    return await service.hub.read(id, page)


@router.get("/sessions/{id}/events")
async def events(
    id: SessionId, service: Served, offset: Index = 0, limit: Limit = 10_000
) -> Events:
    """The session's drift events, oldest first."""
    found, total = await service.hub.read(
        id, lambda connection, row: reading.all_events(connection, row, offset, limit)
    )
    return Events(events=found, total=total)


@router.get("/sessions/{id}/windows")
async def windows(
    id: SessionId, service: Served, after: Index = 0, limit: Limit = 10_000
) -> Windows:
    """The monitor's readings of the windows that end after a sample."""
    found = await service.hub.read(
        id, lambda connection, row: reading.readings(connection, row, after, row.taken, limit)
    )
    return Windows(windows=found)


@router.get("/sessions/{id}/forecast")
async def forecast(
    id: SessionId,
    request: Request,
    service: Served,
    steps: Annotated[int, Query(ge=1, le=MAX_STEPS)] = 10,
) -> Forecast:
    """Predict several samples ahead, and leave the session as it is."""
    copy = await service.hub.copier(id)

    def work(_: threading.Event) -> Forecast:
        with reading_state_of(id):
            predictor = copy()
        return Forecast(index=predictor.count, values=predictor.forecast(steps).tolist())

    return await service.analyses.run(request, service.analyses.forecasts, work)


@router.get("/sessions/{id}/fidelity", response_model=Fidelity)
async def session_fidelity(id: SessionId, request: Request, service: Served) -> Response:
    """Whether the recent predictions have the nature of the recent samples."""

    def recent(connection: Connection, row: SessionRow) -> Log:
        return reading.log(connection, row, row.taken - FIDELITY_SAMPLES - 1, FIDELITY_SAMPLES + 1)

    log = await service.hub.read(id, recent)
    found = await service.analyses.run(
        request, service.analyses.short, lambda _: fidelity(log.values[1:], log.rows[:-1, 0])
    )
    return json_response(found.model_dump_json())

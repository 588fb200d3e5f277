"""Routes that create, feed, list, move and delete sessions."""

from typing import Annotated, Literal

from fastapi import Body, Query, Request, Response
from pydantic import BaseModel, Field, TypeAdapter

from phasewatch.api import frames
from phasewatch.api.bodies import receive_file
from phasewatch.api.frames import Frame, Samples
from phasewatch.api.routing import BINARY, OCTETS, json_response, request_body, rest_router
from phasewatch.api.service import Served
from phasewatch.sessions import archive
from phasewatch.sessions.options import SessionId, SessionOptions
from phasewatch.sessions.records import DamagedSession, SessionInfo
from phasewatch.sessions.store import catalogue

router = rest_router("sessions")

ZIP = "application/zip"


class SessionPage(BaseModel):
    sessions: list[SessionInfo | DamagedSession]
    more: str | None = Field(description="The next page's `after`.")


class Predicted(BaseModel):
    index: int = Field(description="The first sample of the arrays.")
    next: list[float] = Field(description="The prediction of the following sample.")
    lower: Samples
    upper: Samples
    score: Samples = Field(description="How surprising each sample was.")


class Reply(Predicted):
    type: Literal["predictions"]
    stored: int


@router.post("/sessions", status_code=201)
async def create_session(
    service: Served, response: Response, options: Annotated[SessionOptions | None, Body()] = None
) -> SessionInfo:
    limit = service.settings.max_sessions
    row = await service.database.write(catalogue.create, options or SessionOptions(), limit)
    response.headers["Location"] = f"/v1/sessions/{row.id}"
    return catalogue.describe(row)


@router.get("/sessions")
async def list_sessions(
    service: Served,
    after: SessionId | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
) -> SessionPage:
    await service.hub.settle()
    found = await service.database.read(catalogue.page, after, limit + 1)
    more = found[limit - 1].id if len(found) > limit else None
    return SessionPage(sessions=found[:limit], more=more)


@router.post("/sessions/import", status_code=201, openapi_extra=request_body({OCTETS: BINARY}))
async def import_session(
    request: Request, service: Served, id: SessionId | None = None
) -> SessionInfo:
    """Add a session from an export, under its own id or the one given."""
    settings, analyses = service.settings, service.analyses
    file = await receive_file(request, settings.max_body + settings.history * 40)
    found, session = await analyses.run(
        request, analyses.long, lambda _: archive.unpack(file.read(), id)
    )
    limit = service.settings.max_sessions
    return catalogue.describe(
        await service.database.write(archive.store, found, session.report(), limit)
    )


@router.get("/sessions/{id}")
async def inspect_session(id: SessionId, service: Served) -> SessionInfo:
    return await service.hub.read(id, lambda _, row: catalogue.describe(row))


@router.delete("/sessions/{id}", status_code=204)
async def delete_session(id: SessionId, service: Served) -> None:
    """Delete a session with its history and events."""
    await service.hub.delete(id)


_FRAME = {"anyOf": [Frame.model_json_schema(), TypeAdapter(Samples | float | None).json_schema()]}


@router.post(
    "/sessions/{id}/samples",
    response_model=Reply,
    responses={200: {"content": {OCTETS: BINARY}}},
    openapi_extra=request_body({"application/json": {"schema": _FRAME}, OCTETS: BINARY}),
)
async def post_samples(id: SessionId, request: Request, service: Served) -> Response:
    """Take one socket frame, and answer once it is stored."""
    body = await request.body()
    if request.headers.get("content-type", "").startswith(OCTETS):
        taken = await service.hub.post(id, *frames.parse_binary(body))
        return Response(frames.binary_predictions(*taken), media_type=OCTETS)
    return json_response(frames.predictions(*await service.hub.post(id, *frames.parse_text(body))))


@router.get(
    "/sessions/{id}/export", response_class=Response, responses={200: {"content": {ZIP: BINARY}}}
)
async def export_session(id: SessionId, request: Request, service: Served) -> Response:
    """The session's options, learned state, history and events as one file."""
    found, analyses = await service.hub.read(id, archive.collect), service.analyses
    data = await analyses.run(request, analyses.long, lambda _: archive.pack(found))
    disposition = f'attachment; filename="{id}.phasewatch.zip"'
    return Response(data, headers={"Content-Disposition": disposition}, media_type=ZIP)

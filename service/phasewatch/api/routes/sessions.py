"""Routes that create, feed, list, change, move and delete sessions."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import IO, Annotated, Literal

from fastapi import Body, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, TypeAdapter

from phasewatch.api import frames
from phasewatch.api.documents import Samples
from phasewatch.api.routing import (
    BINARY,
    OCTETS,
    example,
    json_response,
    request_body,
    rest_router,
    segment,
)
from phasewatch.api.service import ServiceDep
from phasewatch.api.transport.requests import PIECE, receive_file, temporary_file
from phasewatch.refusal import Refusal
from phasewatch.sessions import export
from phasewatch.store import listing
from phasewatch.store.schemas import (
    Amendment,
    DamagedSession,
    SessionFilter,
    SessionId,
    SessionInfo,
    SessionOptions,
)

router = rest_router("sessions")

ZIP = "application/zip"

Table = Samples | list[Samples]
"""Samples, or rows by channels where they have names."""


class SessionQuery(SessionFilter):
    trace: bool = Field(False, description="Add each session's latest values.")
    after: SessionId | None = Field(None, description="The last page's `more`.")
    limit: int = Field(1000, ge=1, le=1000)


class SessionPage(BaseModel):
    sessions: list[SessionInfo | DamagedSession]
    more: str | None = Field(description="The next page's `after`.")
    total: int = Field(description="All that match, on any page.")


class Deleted(BaseModel):
    deleted: int


class Predicted(BaseModel):
    index: int = Field(description="The first row of the arrays.")
    next: Table = Field(description="The prediction of the following row.")
    lower: Table
    upper: Table
    score: Table = Field(description="How surprising each sample was.")


class Reply(Predicted):
    type: Literal["predictions"]
    stored: int


@router.post("/sessions", status_code=201, openapi_extra=example({"id": "pump-7"}))
async def create_session(
    service: ServiceDep,
    response: Response,
    options: Annotated[SessionOptions | None, Body()] = None,
) -> SessionInfo:
    options = service.profiles.declared(options or SessionOptions())
    info = await service.database.write(listing.create, options, service.hub.limits)
    response.headers["Location"] = f"/v1/sessions/{segment(info.id)}"
    return info


@router.get("/sessions", response_model=SessionPage)
async def list_sessions(query: Annotated[SessionQuery, Query()], service: ServiceDep) -> Response:
    found, more, total = await service.hub.page(query, query.after, query.limit, query.trace)
    page = SessionPage(sessions=list(found), more=more, total=total)
    return json_response(page.model_dump_json())


@router.delete("/sessions")
async def delete_sessions(
    chosen: Annotated[SessionFilter, Query()], service: ServiceDep
) -> Deleted:
    """Delete every session that the same filters would list."""
    if not (chosen.label or chosen.text or chosen.state or chosen.attention is not None):
        raise Refusal("invalid", "give at least one of label, text, state and attention")
    return Deleted(deleted=await service.hub.delete(chosen))


@router.post("/sessions/import", status_code=201, openapi_extra=request_body({OCTETS: BINARY}))
async def import_session(
    request: Request, service: ServiceDep, id: SessionId | None = None
) -> SessionInfo:
    """Add a session from an export, under its own id or the one given."""
    settings, analyses = service.settings, service.analyses
    file = await receive_file(request, settings.max_body + export.largest(settings.history))
    checked = await analyses.run(request, analyses.long, lambda _: export.unpack(file, id))
    await service.database.write(export.store, checked, service.hub.limits)
    return await service.hub.read(checked.manifest.options.id, listing.describe)


@router.get("/sessions/{id}")
async def inspect_session(id: SessionId, service: ServiceDep) -> SessionInfo:
    return await service.hub.read(id, listing.describe)


@router.patch("/sessions/{id}", openapi_extra=example({"labels": {"site": "north"}}))
async def amend_session(id: SessionId, amendment: Amendment, service: ServiceDep) -> SessionInfo:
    """Change the labels, the monitor or the model. The session's producer carries on."""
    await service.profiles.amend(service.hub, id, amendment)
    return await service.hub.read(id, listing.describe)


@router.delete("/sessions/{id}", status_code=204)
async def delete_session(id: SessionId, service: ServiceDep) -> None:
    """Delete a session with its history, events and alarms."""
    await service.hub.delete(id)


_FRAME = {
    "anyOf": [
        frames.FrameSchema.model_json_schema(),
        TypeAdapter(Table | float | None).json_schema(),
    ]
}


@router.post(
    "/sessions/{id}/samples",
    response_model=Reply,
    responses={200: {"content": {OCTETS: BINARY}}},
    openapi_extra=request_body(
        {"application/json": {"schema": _FRAME, "example": [0.42, 0.4]}, OCTETS: BINARY}
    ),
)
async def post_samples(id: SessionId, request: Request, service: ServiceDep) -> Response:
    """Take one socket frame, and answer once it is stored."""
    body = await request.body()
    if request.headers.get("content-type", "").startswith(OCTETS):
        posted = await service.hub.post(id, partial(frames.parse_binary, body))
        return Response(frames.binary_predictions(*posted), media_type=OCTETS)
    short = len(body) <= frames.SHORT_TEXT
    frame = frames.parse_text(body) if short else await frames.parse_long_text(body)
    return json_response(
        frames.predictions(*await service.hub.post(id, partial(frames.fitted, frame)))
    )


@router.get(
    "/sessions/{id}/export", response_class=Response, responses={200: {"content": {ZIP: BINARY}}}
)
async def export_session(id: SessionId, request: Request, service: ServiceDep) -> Response:
    """The session's options, learned state, history, events and alarms as one file."""
    await service.hub.read(id, lambda _: None)
    file, analyses = temporary_file(request.state.files), service.analyses
    await analyses.run(
        request, analyses.long, lambda _: service.database.read_here(export.pack, id, file)
    )
    name = f"{segment(id)}.phasewatch.zip"
    headers = {
        "Content-Disposition": f"attachment; filename=\"{name}\"; filename*=UTF-8''{name}",
        "Content-Length": str(file.tell()),
    }
    return StreamingResponse(_pieces(file), headers=headers, media_type=ZIP)


async def _pieces(file: IO[bytes]) -> AsyncIterator[bytes]:
    file.seek(0)
    while piece := await asyncio.to_thread(file.read, PIECE):
        yield piece

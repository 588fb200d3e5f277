"""Routes that analyse a window or a recording."""

import threading
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from phasewatch.alarms.drift import Drift, compare
from phasewatch.api.access import limited
from phasewatch.api.bodies import receive_file
from phasewatch.api.documents import Samples, encode_in_slices
from phasewatch.api.recordings import DvvRequest, ScanRequest, receive_recording
from phasewatch.api.routing import (
    BINARY,
    MAX_RECORDING,
    OCTETS,
    json_response,
    request_body,
    rest_router,
)
from phasewatch.api.service import Served
from phasewatch.files.options import FileOptions
from phasewatch.monitor.scan import scan
from phasewatch.monitor.timeline import Scan
from phasewatch.nature.analysis import analyze
from phasewatch.nature.results import Nature
from phasewatch.sessions.live import announce
from phasewatch.sessions.store import appending

router = rest_router("analysis")


class DvvAnswer(Nature):
    drift: Drift | None = Field(description="Null without a baseline or a session.")


@router.post("/dvv", response_model=DvvAnswer, openapi_extra=DvvRequest.documented())
async def analyse_window(request: Request, service: Served) -> Response:
    """Say whether a window is linear or nonlinear, and whether that has changed."""
    file = await receive_recording(request, service.settings.max_body)

    def work(cancel: threading.Event) -> tuple[str | None, Nature, Drift | None]:
        body = DvvRequest.read(file)
        if body.session is not None and request.state.right != "all":
            raise limited(request.state.right)
        nature = analyze(body.table(), start=body.start, cancel=cancel, **body.options)
        if body.baseline is None:
            return body.session, nature, None
        return None, nature, compare(analyze(body.baseline, cancel=cancel, **body.options), nature)

    session, nature, drift = await service.analyses.run(request, service.analyses.short, work)
    if session is not None:
        keeping = service.hub.keeping
        drift = await service.database.write(appending.submit, session, nature, keeping)
        announce(session, drift)
    return json_response(DvvAnswer(**dict(nature), drift=drift).model_dump_json())


@router.post("/dvv/scan", response_model=Scan, openapi_extra=ScanRequest.documented())
async def scan_recording(request: Request, service: Served) -> Response:
    """Find a long recording's alarms, the nature of each window, and where that changes."""
    file = await receive_recording(request, service.settings.max_body)
    analyses = service.analyses

    def work(cancel: threading.Event) -> bytes:
        body = ScanRequest.read(file)
        table = body.table()
        body.refuse_excess(table)
        found = scan(
            table, inputs=body.inputs, executor=analyses.windows, cancel=cancel, **body.options
        )
        return encode_in_slices(found)

    return json_response(await analyses.run(request, analyses.long, work))


class FileQuery(FileOptions):
    name: str = Field("", max_length=255, description="The file's name, for messages.")


class FileSignal(BaseModel):
    values: Samples
    rate: float | None = Field(description="Samples a second, if the file gives it.")
    column: str
    columns: list[str] = Field(description="The columns that can be chosen.")
    notes: list[str]


@router.post(
    "/files/read",
    response_model=FileSignal,
    openapi_extra=request_body({OCTETS: BINARY}),
)
async def read_file(
    query: Annotated[FileQuery, Query()], request: Request, service: Served
) -> Response:
    """Find the signal in delimited text, WAV, EDF, MAT or NPY. Nothing is stored."""
    file = await receive_file(request, service.settings.max_body)

    def work(_: threading.Event) -> Response:
        from phasewatch.files.reader import read_signal  # its libraries would slow the start

        signal = read_signal(file.read(), limit=MAX_RECORDING, **query.model_dump())
        return json_response({name: getattr(signal, name) for name in FileSignal.model_fields})

    return await service.analyses.run(request, service.analyses.long, work)

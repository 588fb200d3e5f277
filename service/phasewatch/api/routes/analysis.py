"""Routes that analyse a window, a recording or a file."""

import threading
from typing import Annotated, Self

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field, model_validator

from phasewatch.alarms.drift import Drift, compare
from phasewatch.api.frames import Samples, to_array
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
from phasewatch.nature.options import MAX_WINDOW, AnalysisOptions, MonitorOptions
from phasewatch.nature.results import Nature
from phasewatch.sessions.live import announce
from phasewatch.sessions.options import SessionId
from phasewatch.sessions.refusal import Refusal
from phasewatch.sessions.store import appending

router = rest_router("analysis")

MAX_SCAN_WINDOWS = 20_000

Window = Annotated[Samples, Field(max_length=MAX_WINDOW)]


class DvvRequest(AnalysisOptions):
    values: Window = Field(description="The window; null is a missing sample.")
    baseline: Window | None = Field(None, description="An earlier window to compare with.")
    session: SessionId | None = Field(
        None, description="Compare with the windows submitted under this id before."
    )

    @model_validator(mode="after")
    def _one_comparison(self) -> Self:
        if self.baseline is not None and self.session is not None:
            raise ValueError("give a baseline or a session, not both")
        return self


class DvvAnswer(Nature):
    drift: Drift | None = Field(description="Null without a baseline or a session.")


class ScanRequest(MonitorOptions):
    values: Samples = Field(max_length=MAX_RECORDING, description="The recording.")


class FileQuery(FileOptions):
    name: str = Field("", max_length=255, description="The file's name, for messages.")


class FileSignal(BaseModel):
    values: Samples
    rate: float | None = Field(description="Samples a second, if the file gives it.")
    column: str
    columns: list[str] = Field(description="The columns that can be chosen.")
    notes: list[str]


@router.post("/dvv", response_model=DvvAnswer)
async def analyse_window(body: DvvRequest, request: Request, service: Served) -> Response:
    """Say whether a window is linear or nonlinear, and whether that has changed."""
    options = body.model_dump(include=set(AnalysisOptions.model_fields))

    def work(cancel: threading.Event) -> tuple[Nature, Drift | None]:
        nature = analyze(to_array(body.values), cancel=cancel, **options)
        if body.baseline is None:
            return nature, None
        return nature, compare(analyze(to_array(body.baseline), cancel=cancel, **options), nature)

    nature, drift = await service.analyses.run(request, service.analyses.short, work)
    if body.session is not None:
        keeping = service.hub.keeping
        drift = await service.database.write(appending.submit, body.session, nature, keeping)
        announce(body.session, drift)
    return json_response(DvvAnswer(**dict(nature), drift=drift).model_dump_json())


@router.post("/dvv/scan", response_model=Scan)
async def scan_recording(body: ScanRequest, request: Request, service: Served) -> Response:
    """Analyse a long recording window by window, and find where its nature changes."""
    if (len(body.values) - body.window) // body.step >= MAX_SCAN_WINDOWS:
        message = f"a scan is limited to {MAX_SCAN_WINDOWS:,} windows; choose a longer hop"
        raise Refusal("too_large", message)
    analyses = service.analyses
    options = body.model_dump(exclude={"values"})

    def work(cancel: threading.Event) -> str:
        found = scan(to_array(body.values), executor=analyses.windows, cancel=cancel, **options)
        return found.model_dump_json()

    return json_response(await analyses.run(request, analyses.long, work))


@router.post(
    "/files/read",
    response_model=FileSignal,
    openapi_extra=request_body({OCTETS: BINARY}),
)
async def read_file(
    query: Annotated[FileQuery, Query()], request: Request, service: Served
) -> Response:
    """Find the signal in delimited text, WAV, EDF, MAT or NPY. Nothing is stored."""
    data = await request.body()

    def work(_: threading.Event) -> Response:
        from phasewatch.files.reader import read_signal  # its libraries would slow the start

        signal = read_signal(data, limit=MAX_RECORDING, **query.model_dump())
        return json_response({name: getattr(signal, name) for name in FileSignal.model_fields})

    return await service.analyses.run(request, service.analyses.long, work)

"""The route that scans an uploaded file, and writes its report."""

import threading
from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from phasewatch.alarms.alarm import Alarm, Sensitivity
from phasewatch.alarms.drift import Drift, WindowVerdict
from phasewatch.api.routes.files import UPLOAD, FileQuery, receive_upload
from phasewatch.api.routing import json_response, rest_router
from phasewatch.api.service import Served
from phasewatch.monitor.options import MonitorOptions
from phasewatch.monitor.scan import scan
from phasewatch.nature.options import MAX_WINDOW, MIN_WINDOW
from phasewatch.report.findings import Channel, Findings, gather
from phasewatch.report.page import html_report
from phasewatch.report.tables import alarms_csv, windows_csv
from phasewatch.signals.durations import Duration

router = rest_router("analysis")

DOCUMENTS: dict[str, tuple[Callable[[Findings], str], str]] = {
    "report": (lambda found: html_report([found]), "text/html"),
    "alarms_csv": (alarms_csv, "text/csv"),
    "windows_csv": (windows_csv, "text/csv"),
}


class ScanQuery(FileQuery):
    window: Annotated[int, Field(ge=MIN_WINDOW, le=MAX_WINDOW)] | Duration | None = Field(
        None, description="Samples in a window, or its duration."
    )
    sensitivity: Sensitivity = "normal"
    format: Literal["json", "report", "alarms_csv", "windows_csv"] = Field(
        "json", description="Everything as JSON, or one of its documents alone."
    )


class FileScan(BaseModel):
    channels: list[Channel]
    windows: list[WindowVerdict]
    events: list[Drift]
    alarms: list[Alarm]
    notes: list[str] = Field(description="How the file was read and cut into windows.")
    report: str = Field(description="One self-contained HTML page.")
    alarms_csv: str
    windows_csv: str


@router.post(
    "/files/scan",
    response_model=FileScan,
    responses={200: {"content": {"text/html": {}, "text/csv": {}}}},
    openapi_extra=UPLOAD,
)
async def scan_file(
    query: Annotated[ScanQuery, Query()], request: Request, service: Served
) -> Response:
    """Read a file, find its alarms and its nature, and write the report. Nothing is stored."""
    options = MonitorOptions(window=query.window, sensitivity=query.sensitivity)
    upload, analyses = await receive_upload(request, service), service.analyses

    def work(cancel: threading.Event) -> Response:
        table = upload.read(query)
        result = scan(table, executor=analyses.windows, cancel=cancel, **options.model_dump())
        found = gather(query.name or "Recording", [table], result, options, table.notes, cancel)
        if query.format in DOCUMENTS:
            write, media_type = DOCUMENTS[query.format]
            return Response(write(found), media_type=media_type)
        documents = {name: write(found) for name, (write, _) in DOCUMENTS.items()}
        fields = {**dict(result), "channels": found.channels, "notes": found.notes, **documents}
        return json_response(FileScan(**fields).model_dump_json())

    return await analyses.run(request, analyses.long, work)

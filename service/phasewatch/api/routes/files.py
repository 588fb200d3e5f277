"""Routes that read an uploaded file, or scan it and write its report."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Annotated, Any, Literal

import orjson
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field, ValidationError
from python_multipart import parse_form
from python_multipart.exceptions import FormParserError

from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.detectors.episode import Sensitivity
from phasewatch.alarms.drift import Drift, WindowVerdict
from phasewatch.api.routing import (
    BINARY,
    MAX_RECORDING,
    OCTETS,
    json_response,
    request_body,
    rest_router,
)
from phasewatch.api.service import ServiceDep
from phasewatch.api.transport.requests import receive_file
from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.options import FileOptions
from phasewatch.monitor.options import MonitorOptions
from phasewatch.monitor.scan import scan
from phasewatch.nature.options import MAX_WINDOW, MIN_WINDOW
from phasewatch.refusal import Refusal, invalid
from phasewatch.report.documents import alarms_csv, html_report, windows_csv
from phasewatch.report.findings import Channel, Findings, gather
from phasewatch.signals.durations import Duration

if TYPE_CHECKING:
    from phasewatch.files.recording import Recording

router = rest_router("analysis")

MULTIPART = "multipart/form-data"
MAX_PARTS = 200
_FILES = {"type": "object", "properties": {"file": {"type": "array", "items": BINARY["schema"]}}}
UPLOAD = request_body({OCTETS: BINARY, MULTIPART: {"schema": _FILES}})


class FileQuery(FileOptions):
    name: str = Field("", max_length=255, description="The file's name, a hint at its format.")


class FileTable(BaseModel):
    values: list[float | None] | list[list[float | None]] = Field(
        description="One channel's samples, or the rows of several; null is a missing sample."
    )
    channels: list[str]
    units: list[str | None]
    times: list[float] | None = Field(
        description="Each row's time in seconds, if there is a clock."
    )
    start: float = Field(description="The first of the times.")
    dated: bool = Field(description="Whether the times are Unix seconds.")
    of_day: bool = Field(description="Whether they are times of day, from the first midnight.")
    zone: str | None = Field(description="The dates' zone; null if they were only taken as UTC.")
    rate: float | None = Field(description="Samples a second, if the file gives it.")
    column: str = Field(description="The first of the channels.")
    columns: list[str] = Field(description="The columns that can be chosen.")
    notes: list[str]


@dataclass(frozen=True)
class Upload:
    """A request's body: a file, or a form with the files of one recording."""

    body: IO[bytes]
    media_type: str

    def read(self, query: FileQuery, **more: Any) -> "Recording":
        """Not for the event loop. `more` goes to `read_table`."""
        from phasewatch.files.reader import read_table  # its libraries would slow the start

        options = query.model_dump(include=set(FileQuery.model_fields))
        options |= {"limit": MAX_RECORDING, "take": "asked", **more}
        self.body.seek(0)
        is_form = self.media_type.lower().startswith(MULTIPART)
        return read_table(self._parts() if is_form else self.body.read(), **options)

    def _parts(self) -> dict[str, bytes]:
        parts: dict[str, bytes] = {}

        def take(part: Any) -> None:
            name = (part.file_name or b"").decode(errors="replace")
            if name in parts or len(parts) == MAX_PARTS:
                problem = f"'{printable(name)}' twice" if name in parts else "too many files"
                raise UnreadableFile(f"The form holds {problem}.")
            part.file_object.seek(0)
            parts[name] = part.file_object.read()

        def refuse(_: Any) -> None:
            raise UnreadableFile("The form may hold only files. Options go in the query.")

        try:
            parse_form({"Content-Type": self.media_type.encode()}, self.body, refuse, take)
        except FormParserError as error:
            raise UnreadableFile(f"The form cannot be read: {printable(str(error))}.") from None
        return parts


async def receive_upload(request: Request, service: ServiceDep) -> Upload:
    body = await receive_file(request, service.settings.max_body)
    return Upload(body, request.headers.get("content-type", ""))


@router.post("/files/read", response_model=FileTable, openapi_extra=UPLOAD)
async def read_file(
    query: Annotated[FileQuery, Query()], request: Request, service: ServiceDep
) -> Response:
    """Read the channels of a file, of an archive, or of a recording's files. Nothing is stored."""
    upload = await receive_upload(request, service)

    def work(_: threading.Event) -> Response:
        table = upload.read(query)
        found = {
            "values": table.values.reshape(-1) if len(table.channels) == 1 else table.values,
            "times": table.clock(),
            "column": table.channels[0],
        }
        rest = {name: getattr(table, name) for name in FileTable.model_fields if name not in found}
        return json_response(found | rest)

    return await service.analyses.run(request, service.analyses.long, work)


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
    reference: str | None = Field(
        None,
        max_length=100,
        description="What was healthy: so many first rows, a duration, or START,STOP as rows or "
        "times.",
    )
    limits: str | None = Field(None, description='JSON such as {"flow": [10, null]}: low and high.')
    accept_after: str | None = Field(
        None, description="Rows or a duration after which a lasting change is normal."
    )
    format: Literal["json", "report", "alarms_csv", "windows_csv"] = Field(
        "json", description="Everything as JSON, or one of its documents alone."
    )

    def monitor(self) -> MonitorOptions:
        given = self.model_dump(exclude={*FileQuery.model_fields, "format"}, exclude_none=True)
        try:
            if self.limits is not None:
                given["limits"] = orjson.loads(self.limits)
            return MonitorOptions(**given)
        except orjson.JSONDecodeError:
            raise Refusal("invalid", 'limits must be JSON such as {"flow": [10, null]}') from None
        except ValidationError as error:
            raise invalid(error) from None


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
    query: Annotated[ScanQuery, Query()], request: Request, service: ServiceDep
) -> Response:
    """Read a file, find its alarms and its nature, and write the report. Nothing is stored."""
    options = query.monitor()
    upload, analyses = await receive_upload(request, service), service.analyses

    def work(cancel: threading.Event) -> Response:
        table = upload.read(query)
        result = scan(table, executor=analyses.windows, cancel=cancel, **options.model_dump())
        name = query.name or "Recording"
        found = gather(name, [table], result, options, table.notes, cancel, query.missing)
        if query.format in DOCUMENTS:
            write, media_type = DOCUMENTS[query.format]
            return Response(write(found), media_type=media_type)
        documents = {name: write(found) for name, (write, _) in DOCUMENTS.items()}
        fields = {**dict(result), "channels": found.channels, "notes": found.notes, **documents}
        return json_response(FileScan(**fields).model_dump_json())

    return await analyses.run(request, analyses.long, work)

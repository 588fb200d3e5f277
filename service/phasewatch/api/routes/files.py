"""The route that reads an uploaded file."""

import threading
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from python_multipart import parse_form
from python_multipart.exceptions import FormParserError

from phasewatch.api.bodies import receive_file
from phasewatch.api.routing import (
    BINARY,
    MAX_RECORDING,
    OCTETS,
    json_response,
    request_body,
    rest_router,
)
from phasewatch.api.service import Served
from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.options import FileOptions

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
    zone: str | None = Field(description="UTC; or null if the file's dates were only taken as UTC.")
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


async def receive_upload(request: Request, service: Served) -> Upload:
    body = await receive_file(request, service.settings.max_body)
    return Upload(body, request.headers.get("content-type", ""))


@router.post("/files/read", response_model=FileTable, openapi_extra=UPLOAD)
async def read_file(
    query: Annotated[FileQuery, Query()], request: Request, service: Served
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

"""The part of InfluxDB's interfaces, 1 and 2, that writers use."""

import gzip
import re
import zlib
from contextlib import nullcontext
from typing import IO, Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.datastructures import QueryParams

from phasewatch import metrics
from phasewatch.api.problems import InfluxError, influx_error
from phasewatch.api.routing import MAX_RECORDING, ORDINARY_BODY, request_body, rest_router
from phasewatch.api.service import ServiceDep
from phasewatch.api.transport.requests import PIECE, receive_file
from phasewatch.connectors.inputs import line_protocol
from phasewatch.connectors.inputs.line_protocol import Precision
from phasewatch.connectors.inputs.points import Point, Points
from phasewatch.refusal import Refusal
from phasewatch.store.schemas import Text

router = rest_router("connectors", "", {"model": InfluxError})

MAX_LINES = 100_000
NAMED_LINES = 5
# The release that has both of these interfaces.
VERSION = "1.8.0+phasewatch"
HEADERS = {"X-Influxdb-Version": VERSION, "X-Influxdb-Build": "OSS"}

_EXAMPLE = {"schema": {"type": "string"}, "example": "pump,site=north flow=0.42,level=7i"}
_LINES = request_body({"text/plain": _EXAMPLE})

Ignored = Annotated[str | None, Field(description="Taken for InfluxDB's clients, and not used.")]


class Database(BaseModel):
    db: Text = Field("", description="InfluxDB 1's name for the bucket.")
    rp: Text = Field("", description="Its retention policy, which makes the bucket `db/rp`.")
    u: Ignored = None
    p: str | None = Field(None, description="The token, for a client that can send no header.")


class Write(Database):
    precision: Precision = "ns"
    bucket: Text = Field("", description="Keeps a series apart from its namesake in another.")
    org: Ignored = None
    orgID: Ignored = None
    consistency: Ignored = None

    @property
    def destination(self) -> str:
        return (self.bucket or f"{self.db}/{self.rp}").removesuffix("/autogen").removesuffix("/")


class Statement(Database):
    q: str = ""
    epoch: Ignored = None


@router.post("/api/v2/write", status_code=204, openapi_extra=_LINES)
@router.post("/write", status_code=204, openapi_extra=_LINES)
async def write_lines(
    query: Annotated[Write, Query()], request: Request, service: ServiceDep
) -> Response:
    """Take InfluxDB's line protocol, and answer once it is stored. Sound lines always are."""
    limit = min(service.settings.max_body, ORDINARY_BODY)
    text = _decoded(await receive_file(request, limit), request)
    head = await service.parsing.run(_read, text, PIECE)
    points = Points(line_protocol.SOURCE)
    malformed: dict[int, str] = {}

    def parse() -> None:
        if len(body := head + _read(text, limit)) > limit:
            raise Refusal("too_large", f"a write holds at most {limit:,} bytes of lines")
        if body.count(b"\n") > MAX_LINES:
            raise Refusal("too_large", f"a write holds at most {MAX_LINES:,} lines")
        for number, point in line_protocol.read(body, query.precision, query.destination):
            if isinstance(point, Point):
                points.add(number, point)
                continue
            malformed[number] = point.why
            if point.series:
                points.add_malformed(point.series, point.why)
        points.gather(MAX_RECORDING)

    async with service.large_writes if len(head) == PIECE else nullcontext():
        await service.parsing.run(parse)
        refused = await points.write(service.series, await points.place(service.series))
    metrics.BAD_MESSAGES.labels(line_protocol.SOURCE).inc(len(malformed))
    if not (malformed or refused):
        return Response(status_code=204, headers=HEADERS)
    faults = malformed | {n: f"session {id[:80]!r}: {why}" for n, (id, why) in refused.items()}
    refusal = Refusal("invalid", _partial_write(faults, stored=len(points) - len(refused)))
    return influx_error(refusal, min(faults), 400 if malformed or query.db else 422)


@router.get("/ping", status_code=204, responses={200: {"description": "With `verbose`."}})
@router.head("/ping", status_code=204, include_in_schema=False)
async def ping(verbose: bool = False, wait_for_leader: str | None = None) -> Response:
    """What InfluxDB's clients ask to see whether the server is up."""
    if verbose:
        return JSONResponse({"version": VERSION}, headers=HEADERS)
    return Response(status_code=204, headers=HEADERS)


@router.get("/health")
async def health() -> Response:
    """The same, for its newer clients."""
    state = {"name": "phasewatch", "status": "pass", "checks": [], "version": VERSION}
    return JSONResponse(state, headers=HEADERS)


@router.post("/query", include_in_schema=False)
@router.get("/query", include_in_schema=False)
async def create_database(query: Annotated[Statement, Query()], request: Request) -> Response:
    """Writers for InfluxDB 1 begin by creating their database, which needs no creating here."""
    form = QueryParams((await request.body()).decode(errors="replace"))
    if not re.match(r"\s*create\s+database\s", query.q or form.get("q", ""), re.IGNORECASE):
        raise Refusal("invalid", "q must be CREATE DATABASE; read rows from a session's history")
    return JSONResponse({"results": [{"statement_id": 0}]}, headers=HEADERS)


def _decoded(file: IO[bytes], request: Request) -> Any:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding in ("gzip", "x-gzip"):
        return gzip.GzipFile(fileobj=file, mode="rb")
    if encoding not in ("", "identity"):
        raise Refusal("invalid", "Content-Encoding must be gzip or identity")
    return file


def _read(text: IO[bytes], size: int) -> bytes:
    try:
        return text.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Refusal("invalid", f"the body is not sound gzip: {error}") from None


def _partial_write(faults: dict[int, str], stored: int) -> str:
    """Telegraf looks for these first two words, and then does not send the lines again."""
    named = [f"line {number}: {faults[number]}" for number in sorted(faults)[:NAMED_LINES]]
    named += [f"and {len(faults) - NAMED_LINES:,} more"] * (len(faults) > NAMED_LINES)
    kept = "the other lines are stored" if stored else "no line is stored"
    return f"partial write, {kept}: {'; '.join(named)}"

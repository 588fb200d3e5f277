"""The part of InfluxDB's interface that writers use."""

import gzip
import zlib
from contextlib import nullcontext
from typing import IO, Annotated, Any, Literal

from fastapi import Header, Query, Request, Response

from phasewatch import metrics
from phasewatch.api.problems import INFLUX_PREFIX, InfluxError, influx_error
from phasewatch.api.routing import MAX_RECORDING, ORDINARY_BODY, request_body, rest_router
from phasewatch.api.service import ServiceDep
from phasewatch.api.transport.bodies import PIECE, receive_file
from phasewatch.connectors.inputs import line_protocol
from phasewatch.connectors.inputs.line_protocol import Lines, Precision
from phasewatch.refusal import Refusal
from phasewatch.sessions.ingest import Batch

router = rest_router("connectors", INFLUX_PREFIX, {"model": InfluxError})

NAMED_LINES = 5
_EXAMPLE = {"schema": {"type": "string"}, "example": "pump,site=north flow=0.42,level=7i"}

Ignored = Annotated[str | None, Query(description="Taken for InfluxDB's clients, and not used.")]


@router.post("/write", status_code=204, openapi_extra=request_body({"text/plain": _EXAMPLE}))
async def write_lines(
    request: Request,
    service: ServiceDep,
    precision: Precision = "ns",
    content_encoding: Annotated[Literal["gzip", "identity"], Header()] = "identity",
    bucket: Ignored = None,
    org: Ignored = None,
    orgID: Ignored = None,
    consistency: Ignored = None,
) -> Response:
    """Take InfluxDB's line protocol, and answer once it is stored. Sound lines always are."""
    limit = min(service.settings.max_body, ORDINARY_BODY)
    file = await receive_file(request, limit)
    text: Any = gzip.GzipFile(fileobj=file, mode="rb") if content_encoding == "gzip" else file
    head = await service.parsing.run(_read, text, PIECE)

    def parse() -> tuple[Lines, list[Batch]]:
        if len(body := head + _read(text, limit)) > limit:
            raise Refusal("too_large", f"a write holds at most {limit:,} bytes of lines")
        lines = line_protocol.parse(body, precision)
        return lines, lines.points.batches(MAX_RECORDING)

    async with service.large_writes if len(head) == PIECE else nullcontext():
        lines, batches = await service.parsing.run(parse)
        refused = await lines.points.write(service.hub, batches)
    metrics.BAD_MESSAGES.labels(line_protocol.SOURCE).inc(len(lines.faults))
    faults = lines.faults | {
        lines.first_lines[id]: f"session {id[:80]!r}: {why}" for id, why in refused.items()
    }
    if not faults:
        return Response(status_code=204)
    numbers = sorted(faults)
    named = [f"line {number}: {faults[number]}" for number in numbers[:NAMED_LINES]]
    named += [f"and {len(numbers) - NAMED_LINES:,} more"] * (len(numbers) > NAMED_LINES)
    message = f"partial write, the other lines are stored: {'; '.join(named)}"
    return influx_error(Refusal("invalid", message), numbers[0], 400 if lines.faults else 422)


def _read(text: IO[bytes], size: int) -> bytes:
    try:
        return text.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Refusal("invalid", f"the body is not sound gzip: {error}") from None

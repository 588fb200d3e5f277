"""Routes that analyse a window or a recording."""

import threading

from fastapi import Request, Response
from pydantic import Field

from phasewatch.alarms.drift import Drift
from phasewatch.api.access import limited
from phasewatch.api.documents import encode_in_slices
from phasewatch.api.recordings import DvvRequest, ScanRequest, receive_recording
from phasewatch.api.routing import (
    json_response,
    rest_router,
)
from phasewatch.api.service import Served
from phasewatch.monitor.scan import scan
from phasewatch.monitor.timeline import Scan
from phasewatch.nature.results import Nature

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
        return body.session, *body.analyse(cancel)

    session, nature, drift = await service.analyses.run(request, service.analyses.short, work)
    if session is not None:
        drift = await service.hub.submit(session, nature)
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
            table,
            inputs=body.inputs,
            alarms=body.alarms,
            executor=analyses.windows,
            cancel=cancel,
            **body.options,
        )
        return encode_in_slices(found)

    return json_response(await analyses.run(request, analyses.long, work))

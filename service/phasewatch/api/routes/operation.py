"""Routes for supervisors, load balancers and Prometheus."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from psutil import pid_exists

from phasewatch.api.gauges import SessionGauges
from phasewatch.api.routing import BoundedRoute
from phasewatch.api.service import ServiceDep
from phasewatch.refusal import Refusal
from phasewatch.store import replicas

router = APIRouter(tags=["operation"], route_class=BoundedRoute)

PING_SECONDS = 2
GAUGE_SECONDS = 5  # half of what Prometheus waits for a scrape


@router.get("/healthz")
async def liveness() -> dict[str, str]:
    return {"status": "alive"}


@router.get("/readyz", responses={503: {"description": "Compiling, or the store is away."}})
async def readiness(service: ServiceDep) -> dict[str, str]:
    """Whether the kernels are compiled and the store works."""
    if not service.ready.is_set():
        raise Refusal("starting", service.delay)
    try:
        async with asyncio.timeout(PING_SECONDS):
            if service.database.write_failed:  # a full disk can still be read
                await service.database.write(replicas.probe)
            await service.database.read(replicas.ping)
        if not service.hub.writer.failure:
            return {"status": "ready"}
    except (Refusal, TimeoutError):
        pass
    # Without the cause, which can name the database's host, since this route needs no token.
    raise Refusal("store_unavailable", "the store is unavailable")


@router.get("/metrics", response_class=Response)
async def prometheus_metrics(service: ServiceDep) -> Response:
    own = CollectorRegistry()
    with suppress(Refusal, TimeoutError):  # the process's own figures matter most just then
        async with asyncio.timeout(GAUGE_SECONDS), service.scraping:
            own.register(await SessionGauges.read(service.hub, service.settings.max_series))
    text = await asyncio.to_thread(lambda: generate_latest(_of_workers()) + generate_latest(own))
    return Response(text, media_type=CONTENT_TYPE_LATEST)


def _of_workers() -> CollectorRegistry:
    registry = REGISTRY
    if folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
        for file in Path(folder).glob("gauge_live*.db"):
            pid = int(file.stem.rpartition("_")[2])
            if not pid_exists(pid):
                mark_process_dead(pid)
        registry = CollectorRegistry()
        MultiProcessCollector(registry)
    return registry

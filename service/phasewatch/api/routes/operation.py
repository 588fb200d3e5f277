"""Routes for supervisors, load balancers and Prometheus."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from fastapi import APIRouter, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    REGISTRY,
    CollectorRegistry,
    Metric,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.registry import Collector
from psutil import pid_exists

from phasewatch.api.routing import BoundedRoute
from phasewatch.api.service import ServiceDep
from phasewatch.metrics import label_names
from phasewatch.refusal import Refusal
from phasewatch.sessions.hub import Hub
from phasewatch.store import replicas
from phasewatch.store.schemas import SessionFilter, SessionInfo

router = APIRouter(tags=["operation"], route_class=BoundedRoute)

PING_SECONDS = 2
GAUGE_SECONDS = 5  # half of what Prometheus waits for a scrape
PAGE = 500
# Prometheus adds the last two to each series that it scrapes.
OWN_LABELS = ("session", "job", "instance")
FIGURES: dict[str, tuple[str, Callable[[SessionInfo], float | None]]] = {
    "open_alarms": ("Alarms that are open.", lambda info: info.open_alarms),
    "nonlinearity": (
        "The latest reading of its most nonlinear channel, from 0 to 1.",
        lambda info: info.nature.nonlinearity if info.nature else None,
    ),
    "late_readings": (
        "Rows that were stored but not watched.",
        lambda info: info.readings.late or None,
    ),
    "repeated_readings": ("Rows that came again.", lambda info: info.readings.repeated or None),
    "refused_readings": ("Rows that were refused.", lambda info: info.readings.refused or None),
    "gain_decibels": ("Its prediction gain.", lambda info: info.gain),
    "age_seconds": (
        "Since its last row came.",
        lambda info: time.time() - info.updated.timestamp(),
    ),
}
SERIES_A_SESSION = len(FIGURES) + 1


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


class SessionGauges(Collector):
    """The metrics of single sessions, read from the store so that every replica gives the same."""

    def __init__(self, shown: Iterable[SessionInfo], total: int, attention: int) -> None:
        self._shown, self._total, self._attention = list(shown), total, attention

    @classmethod
    async def read(cls, hub: Hub, series: int) -> Self:
        """Those that need attention come first, and then the others by id."""
        shown: dict[str, SessionInfo] = {}
        totals = []
        for attention in (True, False):
            chosen, after = SessionFilter(attention=attention), None
            while True:
                room = min(PAGE, series // SERIES_A_SESSION - len(shown))
                found, after, total = await hub.page(chosen, after, max(1, room), False)
                shown |= {each.id: each for each in found[:room] if isinstance(each, SessionInfo)}
                if not (after and room):
                    break
            totals.append(total)
        return cls(shown.values(), sum(totals), totals[0])

    def collect(self) -> Iterator[Metric]:
        counts = {
            "sessions": ("Sessions in the store.", self._total),
            "sessions_needing_attention": ("Those with an unheeded alarm.", self._attention),
            "sessions_left_out": ("Those past max_series.", self._total - len(self._shown)),
        }
        for name, (meaning, count) in counts.items():
            yield GaugeMetricFamily(f"phasewatch_{name}", meaning, count)
        labelled = GaugeMetricFamily("phasewatch_session_info", "A session's labels.")
        for info in self._shown:
            labels = label_names(info.labels, OWN_LABELS)
            labelled.add_sample(labelled.name, labels | {"session": info.id}, 1)
        yield labelled
        for name, (meaning, figure) in FIGURES.items():
            family = GaugeMetricFamily(f"phasewatch_session_{name}", meaning, labels=["session"])
            for info in self._shown:
                if (value := figure(info)) is not None:
                    family.add_metric([info.id], value)
            yield family

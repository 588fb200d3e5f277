"""Routes that read what a session has seen, found and learnt."""

import math
import threading
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import numpy as np
from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from phasewatch.alarms.drift import WindowVerdict
from phasewatch.api import frames
from phasewatch.api.documents import Samples
from phasewatch.api.routes.sessions import Predicted, Table
from phasewatch.api.routing import json_response, rest_router
from phasewatch.api.service import ServiceDep
from phasewatch.nature.fidelity import Fidelity, fidelity
from phasewatch.prediction.predictions import csv_header, csv_rows
from phasewatch.refusal import Refusal, reading_state_of
from phasewatch.signals import durations
from phasewatch.signals.durations import Duration
from phasewatch.signals.names import Columns, Name, positions
from phasewatch.store import listing
from phasewatch.store.history import StoredSession, envelope, page
from phasewatch.store.log import END, Log, Span
from phasewatch.store.schemas import Event, Index, Moment, SessionId

router = rest_router("records")

FIDELITY_SAMPLES = 2_000
PAGE_VALUES = 100_000
MAX_FORECAST_VALUES = 200_000

Limit = Annotated[int, Query(ge=1, le=10_000)]
Resumed = Annotated[str, Field(pattern=r"^\d{1,16}@-?\d{1,20}(\.\d{1,20})?(e-?\d\d)?$")]


class HistoryQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    start: Index | Resumed = Field(0, description="The first row, or the last page's `more`.")
    stop: Index | None = Field(None, description="The row after the last.")
    from_: Moment | None = Field(None, alias="from", description="Rows from this time on.")
    to: Moment | None = Field(None, description="Rows before this time.")
    channel: list[Name] = Field([], description="Only this channel. Repeat it for several.")
    limit: int = Field(10_000, ge=1, le=PAGE_VALUES, description="Rows in a page.")
    points: int | None = Field(
        None, ge=1, le=10_000, description="The whole range, as at most this many stretches."
    )
    format: Literal["json", "csv"] = "json"
    late: bool = Field(True, description="Include the rows that were stored but not watched.")

    def span(self) -> Span:
        start, _, resume = str(self.start).partition("@")
        return Span(
            start=int(start),
            stop=END + 1 if self.stop is None else self.stop,
            since=-math.inf if self.from_ is None else self.from_,
            until=math.inf if self.to is None else self.to,
            resume=float(resume or "-inf"),
        )


class History(Predicted):
    values: Table
    times: Samples = Field(description="Unix seconds.")
    rows: list[int | None] | None = Field(
        None,
        description="Each row's index, or null if unwatched. Left out if they count up.",
    )
    more: int | str | None = Field(description="The next page's `start`.")


class Stretches(BaseModel):
    index: list[int] = Field(description="Each stretch's first row.")
    stop: int = Field(description="The row after the last stretch.")
    count: int = Field(description="The rows in all the stretches.")
    times: Samples
    least: Table
    greatest: Table


class Events(BaseModel):
    events: list[Event]
    total: int


class Windows(BaseModel):
    windows: list[WindowVerdict]


class Forecast(BaseModel):
    index: int = Field(description="The row that the first value predicts.")
    values: Table
    lower: Table
    upper: Table
    times: list[float] | None = Field(description="Unix seconds, given a rate or times.")


@router.get(
    "/sessions/{id}/history",
    response_model=History | Stretches,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
async def history(
    id: SessionId, query: Annotated[HistoryQuery, Query()], service: ServiceDep
) -> Response:
    """Rows and their predictions, or the least and greatest values of a long range."""
    if query.points and query.format == "csv":
        raise Refusal("invalid", "points are given as JSON only")
    return await service.hub.read(id, lambda s: (_stretches if query.points else _page)(s, query))


def _page(stored: StoredSession, query: HistoryQuery) -> Response:
    limit = min(query.limit, 10 * PAGE_VALUES // sum(stored.shape))
    found = page(stored, query.span(), limit, query.late)
    log = Log(found.start, found.rows.times, found.rows.values, found.predictions)
    indices = np.where(found.watched, found.rows.places, -1)
    usual = np.array_equal(indices, np.arange(log.start, log.stop))
    rows = None if usual else [None if index < 0 else index for index in indices.tolist()]
    columns: Columns = stored.options
    if query.channel:
        chosen = _positions(query.channel, columns.watched)
        log = Log(log.start, log.times, log.values[:, chosen], log.predictions[:, chosen])
        columns = columns.model_copy(
            update={"channels": columns.channels and query.channel, "inputs": ()}
        )
    more: int | str | None = None
    if rest := found.more:
        more = f"{rest.start}@{rest.resume!r}" if math.isfinite(rest.resume) else rest.start
    if query.format == "json":
        return json_response(
            frames.logged(log, columns) | {"more": more} | ({"rows": rows} if rows else {})
        )
    timed = bool(columns.channels or columns.rate) or stored.row.timed_from is not None
    table = csv_header(columns.channels, columns.inputs, timed=timed)
    lines = csv_rows(log.start, log.values, log.predictions, log.times if timed else None)
    table += _renumbered(lines, rows) if rows else lines
    following = query.model_dump(by_alias=True, exclude_defaults=True) | {"start": more}
    link = f'<history?{urlencode(following, doseq=True)}>; rel="next"'
    return Response(table, headers={"Link": link} if more else None, media_type="text/csv")


def _renumbered(lines: bytes, indices: list[int | None]) -> bytes:
    numbers = (b"" if index is None else b"%d" % index for index in indices)
    rests = (line[line.index(b",") :] for line in lines.splitlines(keepends=True))
    return b"".join(map(bytes.__add__, numbers, rests))


def _stretches(stored: StoredSession, query: HistoryQuery) -> Response:
    assert query.points
    span, options = query.span(), stored.options
    found = envelope(stored, span, query.points, query.late)
    chosen = _positions(query.channel or list(options.columns), options.columns)
    least, greatest = (frames.shaped(each[:, chosen], options) for each in found[2:4])
    content = {
        "index": found.starts.clip(max=stored.count),
        "stop": stored.indices(span)[1],
        "times": found.times,
        "count": int(found.counts.sum()),
    }
    return json_response(content | {"least": least, "greatest": greatest})


def _positions(wanted: list[str], names: tuple[str, ...]) -> list[int]:
    try:
        if len(set(wanted)) < len(wanted):
            raise ValueError("one is named twice")
        return positions(wanted, names)
    except ValueError as error:
        raise Refusal("invalid", f"channel: {error}"[:1000]) from None


@router.get("/sessions/{id}/events")
async def events(
    id: SessionId, service: ServiceDep, offset: Index = 0, limit: Limit = 10_000
) -> Events:
    """The session's drift events, oldest first."""
    found, total = await service.hub.read(
        id, lambda stored: listing.all_events(stored.connection, stored.row.key, offset, limit)
    )
    return Events(events=found, total=total)


@router.get("/sessions/{id}/windows", response_model=Windows)
async def windows(
    id: SessionId,
    service: ServiceDep,
    after: Index = 0,
    before: Annotated[Index | None, Query(description="The last that end by this row.")] = None,
    channel: Name | None = None,
    limit: Limit = 10_000,
) -> Response:
    """The monitor's readings of the windows that end after a row."""

    def read(stored: StoredSession) -> str:
        place = _positions([channel], stored.options.watched)[0] if channel else None
        until, newest = (stored.count, False) if before is None else (before, True)
        found = listing.readings(
            stored.connection, stored.row.key, after, until, limit, place, newest
        )
        return Windows(windows=found).model_dump_json()

    return json_response(await service.hub.read(id, read))


@router.get("/sessions/{id}/forecast", response_model=Forecast)
async def forecast(
    id: SessionId,
    request: Request,
    service: ServiceDep,
    steps: Annotated[Annotated[int, Field(ge=1)] | Duration, Query()] = 10,
) -> Response:
    """Predict several rows ahead, or a duration such as `10s`, and leave the session as it is."""
    copy = await service.hub.copier(id)

    def work(_: threading.Event) -> Response:
        with reading_state_of(id):
            predictor, count, last_time = copy()
        if not count:
            raise ValueError(f"session '{id}' has no samples yet, so there is nothing to forecast")
        step = predictor.clock.step
        rows = durations.rows(steps, step)
        if rows * len(predictor.columns.watched) > MAX_FORECAST_VALUES:
            raise ValueError(f"a forecast holds at most {MAX_FORECAST_VALUES:,} values")
        found = predictor.forecast(rows, interval=True)
        content: dict[str, Any] = {"index": count, "times": None}
        if step and last_time is not None:
            content["times"] = last_time + step * np.arange(1, rows + 1)
        bounds = {n: np.ascontiguousarray(getattr(found, n)) for n in ("values", "lower", "upper")}
        return json_response(content | bounds)

    return await service.analyses.run(request, service.analyses.forecasts, work)


@router.get("/sessions/{id}/fidelity", response_model=Fidelity)
async def session_fidelity(
    id: SessionId, request: Request, service: ServiceDep, channel: Name | None = None
) -> Response:
    """Whether the recent predictions of a channel, by default the first, keep its nature."""

    def recent(stored: StoredSession) -> tuple[Log, int]:
        place = _positions([channel], stored.options.watched)[0] if channel else 0
        return stored.log(stored.count - FIDELITY_SAMPLES - 1, stored.count), place

    log, place = await service.hub.read(id, recent)
    samples, predicted = log.values[1:, place], log.predictions[:-1, place, 0]
    found = await service.analyses.run(
        request, service.analyses.short, lambda _: fidelity(samples, predicted)
    )
    return json_response(found.model_dump_json())

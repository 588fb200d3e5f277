"""Routes for the alarms of all sessions, and for muting them."""

import csv
import io
from collections.abc import AsyncIterator, Iterable
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Path, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from phasewatch.api.routing import example, json_response, rest_router
from phasewatch.api.service import Service, ServiceDep
from phasewatch.refusal import Refusal
from phasewatch.signals.names import Name, as_cell
from phasewatch.store import alarms, listing, outbox
from phasewatch.store.schemas import (
    AlarmCount,
    AlarmFilter,
    FeedbackRequest,
    Index,
    Mute,
    MuteRequest,
    Remark,
    StoredAlarm,
)

router = rest_router("alarms")

AlarmId = Annotated[str, Path(examples=["1"])]
WholeOutage = Annotated[bool, Query(description="Also for the other alarms of its outage.")]


CSV_PAGE = 1000
CSV_COLUMNS = (
    *("id", "session", "kind", "channels", "severity", "state", "outcome"),
    *("onset_time", "time", "end_time", "duration", "summary"),
)
CSV_REMARKS = {"acknowledgement": ("time", "by", "comment"), "feedback": ("label", "by", "comment")}


class AlarmQuery(AlarmFilter):
    order: Literal["time", "attention"] = Field(
        "time", description="The latest first; or the unheeded and gravest, with each outage once."
    )
    after: Index | None = Field(None, description="The last page's `more`.")
    limit: int = Field(200, ge=1, le=1000)


class CountQuery(AlarmFilter):
    limit: int = Field(200, ge=1, le=1000)


class AlarmCounts(BaseModel):
    sessions: list[AlarmCount]


class AlarmPage(BaseModel):
    alarms: list[StoredAlarm]
    more: str | None = Field(description="The next page's `after`.")
    total: int = Field(description="All that match, on any page.")


class Mutes(BaseModel):
    mutes: list[Mute]


@router.get("/alarms", response_model=AlarmPage)
async def list_alarms(query: Annotated[AlarmQuery, Query()], service: ServiceDep) -> Response:
    """The alarms of all sessions."""
    await service.hub.settle()
    limit, read = query.limit, service.database.read
    if query.order == "attention":
        skipped = query.after or 0
        found, total = await read(listing.alarms_by_attention, query, skipped, limit)
        more = str(skipped + limit) if skipped + limit < total else None
    else:
        found, total = await read(listing.alarms_by_time, query, query.after, limit + 1)
        more = found[limit - 1].id if len(found) > limit else None
    return json_response(AlarmPage(alarms=found[:limit], more=more, total=total).model_dump_json())


@router.get(
    "/alarms.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}}
)
async def download_alarms(query: Annotated[AlarmFilter, Query()], service: ServiceDep) -> Response:
    """All that match, the latest first, for a spreadsheet."""
    await service.hub.settle()
    found, _ = await service.database.read(listing.alarms_by_time, query, None, CSV_PAGE)

    async def lines(found: list[StoredAlarm]) -> AsyncIterator[str]:
        remarks = [f"{name}_{part}" for name, parts in CSV_REMARKS.items() for part in parts]
        yield "\ufeff" + _csv([[*CSV_COLUMNS, "acknowledged", *remarks, "labels"]])
        while found:
            yield _csv(map(_cells, found))
            found, _ = await service.database.read(
                listing.alarms_by_time, query, int(found[-1].id), CSV_PAGE
            )

    disposition = {"content-disposition": 'attachment; filename="alarms.csv"'}
    return StreamingResponse(lines(found), headers=disposition, media_type="text/csv")


@router.get("/alarms/counts")
async def count_alarms(query: Annotated[CountQuery, Query()], service: ServiceDep) -> AlarmCounts:
    """The sessions with the most alarms that match."""
    await service.hub.settle()
    return AlarmCounts(
        sessions=await service.database.read(listing.alarm_counts, query, query.limit)
    )


@router.get("/alarms/{id}")
async def inspect_alarm(id: AlarmId, service: ServiceDep) -> StoredAlarm:
    return await service.database.read(alarms.find, _number(id))


@router.post("/alarms/{id}/acknowledge", openapi_extra=example({"by": "Kim", "comment": "On it"}))
async def acknowledge_alarm(
    id: AlarmId, service: ServiceDep, remark: Remark | None = None, outage: WholeOutage = False
) -> StoredAlarm:
    """Mark an alarm as seen. It stays open for as long as its cause lasts."""
    return await service.database.write(alarms.acknowledge, _number(id), remark or Remark(), outage)


@router.delete("/alarms/{id}/acknowledge")
async def undo_acknowledgement(
    id: AlarmId, service: ServiceDep, outage: WholeOutage = False
) -> StoredAlarm:
    return await service.database.write(alarms.acknowledge, _number(id), None, outage)


@router.post("/alarms/{id}/feedback", openapi_extra=example({"label": "normal", "by": "Kim"}))
async def give_feedback(id: AlarmId, feedback: FeedbackRequest, service: ServiceDep) -> StoredAlarm:
    """Say whether it was normal or a fault. That acknowledges it too."""
    return await _teach(service, _number(id), feedback)


@router.delete("/alarms/{id}/feedback")
async def take_back_feedback(id: AlarmId, service: ServiceDep) -> StoredAlarm:
    return await _teach(service, _number(id), None)


@router.post(
    "/mutes", status_code=201, openapi_extra=example({"session": "pump-7", "duration": "2h"})
)
async def create_mute(wish: MuteRequest, service: ServiceDep) -> Mute:
    """For a time, notify nobody of the alarms of one session, or of all with some labels."""
    return await service.database.write(outbox.add_mute, wish)


@router.get("/mutes")
async def list_mutes(service: ServiceDep) -> Mutes:
    return Mutes(mutes=await service.database.read(outbox.active_mutes))


@router.delete("/mutes/{id}", status_code=204)
async def lift_mute(id: Name, service: ServiceDep) -> None:
    await service.database.write(outbox.lift_mute, id)


async def _teach(service: Service, id: int, feedback: FeedbackRequest | None) -> StoredAlarm:
    """The monitor learns first, so that no alarm shows feedback which had no effect."""
    alarm = await service.database.read(alarms.find, id)
    if await service.database.read(alarms.is_monitored, id):
        if feedback and feedback.label == "fault" and alarm.outcome == "accepted":
            await service.hub.teach(alarm.session, alarm, None)  # it may reopen, with another key
            alarm = await service.database.read(alarms.find, id)
        await service.hub.teach(alarm.session, alarm, feedback.label if feedback else None)
    return await service.database.write(alarms.record_feedback, id, feedback, service.hub.limits)


def _cells(alarm: StoredAlarm) -> list[Any]:
    said = (
        getattr(getattr(alarm, name), part, None)
        for name, parts in CSV_REMARKS.items()
        for part in parts
    )
    labels = tuple(map("=".join, alarm.labels.items()))
    return [*(getattr(alarm, name) for name in CSV_COLUMNS), alarm.acknowledged, *said, labels]


def _csv(rows: Iterable[list[Any]]) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, datetime):
            return value.isoformat(" ", "seconds")
        value = "; ".join(value) if isinstance(value, tuple) else value
        return as_cell(value) if isinstance(value, str) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue()


def _number(id: str) -> int:
    if not (id.isascii() and id.isdecimal() and len(id) < 18):
        raise Refusal("not_found", f"there is no alarm '{id[:40]}'")
    return int(id)

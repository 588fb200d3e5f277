"""Routes for the alarms of all sessions, and for muting them."""

from typing import Annotated

from fastapi import Path, Query, Response
from pydantic import BaseModel, Field

from phasewatch.api.routing import example, json_response, rest_router
from phasewatch.api.service import ServiceDep
from phasewatch.refusal import Refusal
from phasewatch.signals.names import Name
from phasewatch.store import alarms, mutes
from phasewatch.store.alarm_records import AlarmFilter, StoredAlarm
from phasewatch.store.mutes import Mute, MuteRequest
from phasewatch.store.options import Index

router = rest_router("alarms")

AlarmId = Annotated[str, Path(examples=["1"])]


class AlarmQuery(AlarmFilter):
    after: Index | None = Field(None, description="The last page's `more`.")
    limit: int = Field(200, ge=1, le=1000)


class AlarmPage(BaseModel):
    alarms: list[StoredAlarm]
    more: str | None = Field(description="The next page's `after`.")
    total: int = Field(description="All that match, on any page.")


class Mutes(BaseModel):
    mutes: list[Mute]


@router.get("/alarms", response_model=AlarmPage)
async def list_alarms(query: Annotated[AlarmQuery, Query()], service: ServiceDep) -> Response:
    """The alarms of all sessions, newest first."""
    await service.hub.settle()
    limit = query.limit
    found, total = await service.database.read(alarms.page, query, query.after, limit + 1)
    more = found[limit - 1].id if len(found) > limit else None
    return json_response(AlarmPage(alarms=found[:limit], more=more, total=total).model_dump_json())


@router.get("/alarms/{id}")
async def inspect_alarm(id: AlarmId, service: ServiceDep) -> StoredAlarm:
    return await service.database.read(alarms.find, _number(id))


@router.post("/alarms/{id}/acknowledge")
async def acknowledge_alarm(id: AlarmId, service: ServiceDep) -> StoredAlarm:
    """Mark an alarm as seen. It stays open for as long as its cause lasts."""
    return await service.database.write(alarms.acknowledge, _number(id))


@router.post(
    "/mutes", status_code=201, openapi_extra=example({"session": "pump-7", "duration": "2h"})
)
async def create_mute(wish: MuteRequest, service: ServiceDep) -> Mute:
    """For a time, notify nobody of the alarms of one session, or of all with some labels."""
    return await service.database.write(mutes.add, wish)


@router.get("/mutes")
async def list_mutes(service: ServiceDep) -> Mutes:
    return Mutes(mutes=await service.database.read(mutes.active))


@router.delete("/mutes/{id}", status_code=204)
async def lift_mute(id: Name, service: ServiceDep) -> None:
    await service.database.write(mutes.lift, id)


def _number(id: str) -> int:
    if not (id.isascii() and id.isdecimal() and len(id) < 18):
        raise Refusal("not_found", f"there is no alarm '{id[:40]}'")
    return int(id)

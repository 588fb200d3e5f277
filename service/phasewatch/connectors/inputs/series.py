"""Which session a series is written to.

Two buckets can hold the same series, and one topic can carry several devices. The first to use an
id keeps it, and the others get their origin appended. That is recorded in the store, so it holds
for all replicas and for good.
"""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from hashlib import sha256
from operator import itemgetter
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, func, select

from phasewatch.refusal import Refusal
from phasewatch.sessions.hub import Hub
from phasewatch.signals.names import MAX_NAME
from phasewatch.store import catalogue, tables
from phasewatch.store.tables import facts, sessions

DIGEST = 16
CACHED_SERIES = 200_000
IDS_A_QUERY = 5_000
RESERVE = 0.1  # of max_sessions, which series that are seen only once cannot take
CENSUS_SECONDS = 10
BLAMED_IDS = 1_000
CLAIM = "series:"

Tags = tuple[tuple[str, str], ...]
Key = tuple[str, Tags]


class Series(NamedTuple):
    id: str
    labels: Mapping[str, str]
    origin: Tags = ()
    """Tells it from others with this id."""
    one_of_many: bool = False
    """Whether others are expected. It then keeps the id only for a session that exists."""

    def qualified(self) -> "Series":
        escaped = ("=".join(re.sub("([,= ])", r"\\\1", part) for part in t) for t in self.origin)
        return Series(
            session_id(",".join([self.id, *escaped])), {**self.labels, **dict(self.origin)}
        )


class Sighting(NamedTuple):
    series: Series
    lone: float | None
    """The time of its row, if it brings only one."""


def session_id(name: str) -> str:
    """A name that is too long for an id ends in its digest instead."""
    if len(name) <= MAX_NAME:
        return name
    return f"{name[: MAX_NAME - DIGEST - 1]}~{sha256(name.encode()).hexdigest()[:DIGEST]}"


def family(id: str) -> str:
    """A series' measurement, or a topic's first level."""
    return re.split(r"(?<=[^\\])[,/]", id, maxsplit=1)[0]


class SeriesIndex:
    def __init__(self, hub: Hub) -> None:
        self.hub = hub
        self._known: dict[Key, Series] = {}
        self._turned_away: dict[Key, float] = {}
        self._families: dict[str, list[str]] = {}
        self._counted = -math.inf

    async def place(
        self, keys: Collection[Key], sighting: Callable[[Key], Sighting]
    ) -> dict[Key, Series | Refusal]:
        """The session of each series, or why it gets none."""
        if len(self._known) > CACHED_SERIES:
            self._known = {}
        known = self._known
        unknown = {key: sighting(key) for key in keys if key not in known}
        refused = await self._admit(unknown, known) if unknown else {}
        return {key: refused[key] if key in refused else known[key] for key in keys}

    async def find(self, wanted: Mapping[Key, Series]) -> dict[Key, Series]:
        """The sessions of those series that have one. None is made."""
        found = {key: self._known[key] for key in wanted if key in self._known}
        if unknown := {key: series for key, series in wanted.items() if key not in found}:
            plan = await self.hub.database.read(_plan, unknown)
            found |= {key: plan.places[key] for key in unknown.keys() - plan.new}
        return found

    async def _admit(
        self, sightings: Mapping[Key, Sighting], known: dict[Key, Series]
    ) -> dict[Key, Refusal]:
        database = self.hub.database
        if len(self._turned_away) > CACHED_SERIES:
            self._turned_away.clear()
        while True:
            plan = await database.read(_plan, {key: seen.series for key, seen in sightings.items()})
            new = {key: Sighting(plan.places[key], sightings[key].lone) for key in plan.new}
            refused = await self._refuse_excess(new, plan.sessions)
            claims = [claim for key, claim in plan.claims.items() if key not in refused]
            if not claims or await database.write(_record, claims):
                known |= {k: place for k, place in plan.places.items() if k not in refused}
                return refused

    async def _refuse_excess(self, new: Mapping[Key, Sighting], total: int) -> dict[Key, Refusal]:
        """A tag that changes with every reading would fill the store, and shut real sensors out.

        So near the limit, a new series of a large family is admitted at its second reading.
        """
        limit = self.hub.limits.max_sessions
        reserve = int(RESERVE * limit)
        if not new or total + len(new) <= limit - reserve:
            return {}
        if time.monotonic() > self._counted + CENSUS_SECONDS or total < limit - reserve:
            self._families = await self.hub.database.read(_families)
            self._counted = time.monotonic()
        families, refused = self._families, {}
        blame = cache(lambda name: _blame(name, families[name]))
        largest = cache(lambda: max(families, key=lambda name: len(families[name])))
        for key, (series, lone) in new.items():
            kin = families.setdefault(name := family(series.id), [])
            crowded = total >= limit - reserve and len(kin) > reserve
            if total >= limit:
                words = str(catalogue.too_many(limit))
                words += f"; {blame(largest())}" if len(families[largest()]) > 1 else ""
            elif crowded and lone is not None and self._turned_away.get(key, lone) == lone:
                self._turned_away[key] = lone
                words = (
                    f"the store is near its limit of {limit:,} sessions (max_sessions) and "
                    f"{blame(name)}, so a new one is made only at its second reading"
                )
            else:
                kin.append(series.id)
                total += 1
                continue
            refused[key] = Refusal("too_many_sessions", words)
        return refused


class _Plan(NamedTuple):
    places: dict[Key, Series]
    new: list[Key]
    """Those whose session does not exist yet."""
    claims: dict[Key, dict[str, str]]
    sessions: int


def _plan(connection: Connection, wanted: Mapping[Key, Series]) -> _Plan:
    labels = _look_up(connection, sessions.c["id", "labels"], (s.id for s in wanted.values()))
    names = (CLAIM + series.id for series in wanted.values() if series.origin)
    holders = _look_up(connection, facts.c["name", "value"], names)
    places, claims = dict(wanted), {}
    for key, series in wanted.items():
        if series.origin:
            name, origin = CLAIM + series.id, orjson.dumps(series.origin).decode()
            if name not in holders and _may_claim(series, labels.get(series.id)):
                holders[name], claims[key] = origin, {"name": name, "value": origin}
            if holders.get(name) != origin:
                places[key] = series.qualified()
    moved = (place.id for key, place in places.items() if place is not wanted[key])
    labels |= _look_up(connection, sessions.c["id", "labels"], moved)
    new = [key for key, place in places.items() if place.id not in labels]
    count = connection.execute(select(func.count()).select_from(sessions)).scalar_one()
    return _Plan(places, new, claims, count)


def _may_claim(series: Series, stored_labels: str | None) -> bool:
    if not series.one_of_many or stored_labels is None:
        return not series.one_of_many
    labels = orjson.loads(stored_labels)
    return all(labels.get(name, value) == value for name, value in series.origin)


def _record(connection: Connection, claims: tables.Rows) -> bool:
    """False if another process was first for some."""
    ordered = sorted(claims, key=itemgetter("name"))  # so that no two replicas lock each other out
    return len(tables.insert_new(connection, facts, ordered, "name")) == len(claims)


def _look_up(connection: Connection, columns: Any, names: Iterable[str]) -> dict[str, str]:
    name, value = columns
    wanted = list(set(names))
    found: dict[str, str] = {}
    for start in range(0, len(wanted), IDS_A_QUERY):
        query = select(name, value).where(name.in_(wanted[start : start + IDS_A_QUERY]))
        found |= {row[0]: row[1] for row in connection.execute(query)}
    return found


def _families(connection: Connection) -> dict[str, list[str]]:
    families = defaultdict(list)
    for id in connection.scalars(select(sessions.c.id).order_by(sessions.c.key)):
        families[family(id)].append(id)
    return families


def _blame(name: str, ids: list[str]) -> str:
    """Names the part of the latest ids that varies most."""
    values = defaultdict(set)
    for id in ids[-BLAMED_IDS:]:
        head, *tags = re.split(r"(?<!\\),", id)
        for level, part in enumerate(head.split("/"), 1):
            values[f"level {level} of the topic"].add(part)
        for tag, _, value in (each.partition("=") for each in tags):
            values[f"the tag {tag[:40]!r}"].add(value)
    part = max(values, key=lambda part: len(values[part]))
    return f"{name[:40]!r} has {len(ids):,} sessions, which differ in {part}"

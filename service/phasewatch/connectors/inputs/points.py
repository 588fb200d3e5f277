"""Single readings of many series, gathered into the batches that the hub takes."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from phasewatch import metrics
from phasewatch.connectors.inputs.series import Key, Series, SeriesIndex, Sighting, family
from phasewatch.refusal import Refusal
from phasewatch.sessions.ingest import Batch
from phasewatch.signals.names import MAX_COLUMNS
from phasewatch.store.saved import Unstored

logger = logging.getLogger(__name__)

# After these, the sender should try again.
PASSING = ("superseded", "stopping")
MAX_COMPLAINTS = 10_000

Fields = dict[str, float]
Slot = float | tuple[float, int]
"""A row's time, with a number if it gives a field of that time again."""
Places = Mapping[Key, Series | Refusal]

_TOO_WIDE = Refusal("invalid", f"a session has at most {MAX_COLUMNS} fields")
_complaints: set[tuple[str, str]] = set()


class Point(NamedTuple):
    series: Series
    time: float | None
    fields: Fields
    """NaN is a missing sample."""
    passed_over: list[str]
    """The names of fields that hold no number."""


class Points:
    """Different fields of one series and time form one row. Rows stay in the order they came.

    `add` them, `gather` them on a thread, and `write` them where `place` says.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        self._series: dict[Key, Series] = {}
        self._timed: dict[Key, dict[Slot, Fields]] = {}
        self._untimed: dict[Key, list[Fields]] = {}
        self._numbered: list[tuple[int, Fields]] = []
        self._gathered: list[tuple[Key, list[Fields], Batch]] = []
        self._refused: dict[int, tuple[str, Refusal]] = {}
        """By the identity of a row."""
        self._malformed: dict[Key, list[str]] = defaultdict(list)
        """What was wrong with each."""
        self._text: dict[Key, list[str]] = defaultdict(list)
        """The name of each field that held no number."""

    def __len__(self) -> int:
        return len(self._numbered)

    def add(self, number: int, point: Point) -> None:
        """`number` is that of the line or message, by which a refusal is reported."""
        series, moment, fields, passed_over = point
        key, row = (series.id, series.origin), fields
        self._series[key] = series
        if passed_over:
            self._text[key] += passed_over
        if not fields:
            return
        if len(fields) > MAX_COLUMNS:
            self._refuse_wide(key, row)
        elif moment is None:
            rows = self._untimed.setdefault(key, [])
            if rows and rows[-1].keys().isdisjoint(fields):
                row = rows[-1]
            else:
                rows.append(row)
        elif (timed := self._timed.get(key)) is None:
            self._timed[key] = {moment: row}
        elif (first := timed.setdefault(moment, row)) is not row:
            row = (
                first
                if first.keys().isdisjoint(fields)
                else timed.setdefault((moment, len(timed)), row)
            )
        if row is not fields:
            row.update(fields)
        self._numbered.append((number, row))

    def add_malformed(self, series: Series, why: str) -> None:
        """A reading that gave no point, which its session is to show."""
        key = series.id, series.origin
        self._series.setdefault(key, series)
        self._malformed[key].append(why)

    def gather(self, limit: float = np.inf) -> list[Batch]:
        """Raises Refusal past `limit` samples, missing ones included."""
        # By names, so that the tables of many sessions are views of one, which costs far less.
        tables: dict[tuple[str, ...], tuple[list[float], list[Slot], list[Any]]] = {}
        untimed = ((key, dict(enumerate(rows))) for key, rows in self._untimed.items())
        groups: Iterable[tuple[Key, dict[Any, Fields]]] = chain(self._timed.items(), untimed)
        size, timed = 0, len(self._timed)
        for place, (key, by_time) in enumerate(groups):
            rows = [*by_time.values()]
            names = tuple(rows[0] if len(rows) == 1 else dict.fromkeys(chain.from_iterable(rows)))
            if len(names) > MAX_COLUMNS:
                names = self._narrow(key, by_time)
                rows = [*by_time.values()]
            if (size := size + len(rows) * len(names)) > limit:
                raise Refusal("too_large", "the rows hold too many samples; send fewer at a time")
            samples, moments, parts = tables.get(names) or tables.setdefault(names, ([], [], []))
            parts.append((place, key, rows, slice(len(moments), len(moments) + len(rows))))
            moments += by_time
            for row in rows:
                samples += row.values() if len(rows) == 1 else map(row.get, names, repeat(np.nan))
        gathered: list[Any] = [None] * (timed + len(self._untimed))
        for names, (samples, moments, parts) in tables.items():
            values = np.array(samples).reshape(len(moments), -1)
            stamps = np.array(_times(moments), float)
            for place, key, rows, part in parts:
                times = stamps[part] if place < timed else None
                fields = key[0], self._series[key].labels, names, values[part], times
                gathered[place] = key, rows, tuple.__new__(Batch, fields)  # quicker than Batch(...)
        self._gathered = gathered
        return [batch for _, _, batch in gathered]

    async def place(self, index: SeriesIndex) -> Places:
        return await index.place([key for key, _, _ in self._gathered], self._sighting)

    async def write(
        self, index: SeriesIndex, places: Places, resent: bool = True
    ) -> dict[int, tuple[str, Refusal]]:
        """Store and count the rows. Returns the session and refusal of each number that failed."""
        batches, their_rows = [], []
        for key, rows, batch in self._gathered:
            if isinstance(place := places[key], Refusal):
                self._refuse(batch.id, rows, place)
            else:
                moved = place.id != batch.id
                batches.append(batch._replace(id=place.id, labels=place.labels) if moved else batch)
                their_rows.append(rows)
        taken = skipped = 0
        outcomes = await index.hub.write(batches, resent)
        for batch, rows, outcome in zip(batches, their_rows, outcomes, strict=True):
            taken += outcome.taken
            skipped += outcome.repeated
            if outcome.refusal:
                if outcome.refusal.code in PASSING:
                    raise outcome.refusal
                some = rows if outcome.refused is None else [rows[n] for n in outcome.refused]
                self._refuse(batch.id, some, outcome.refusal)
        refused = self._refused
        for name, count in {"taken": taken, "skipped": skipped, "refused": len(refused)}.items():
            metrics.ROWS.labels(self._source, name).inc(count)
        metrics.PASSED_OVER.labels(self._source).inc(sum(map(len, self._text.values())))
        if self._text or self._malformed:
            await self._show_unstored(index)
        if not refused:
            return {}
        return {number: refused[id(row)] for number, row in self._numbered if id(row) in refused}

    async def _show_unstored(self, index: SeriesIndex) -> None:
        causes = {}
        for key, names in self._text.items():
            causes[key] = f"the field {names[-1][:80]!r} holds no number, and is not stored"
            for name in set(names):
                complain("a field holds no number, and is not stored", family(key[0]), field=name)
        causes |= {key: whys[-1] for key, whys in self._malformed.items()}
        with suppress(Refusal):  # the rows are stored, so their sender must not be told otherwise
            found = await index.find({key: self._series[key] for key in causes})
            counts = [
                Unstored(place.id, len(self._malformed[key]), len(self._text[key]), causes[key])
                for key, place in found.items()
            ]
            await index.hub.ingest.count(counts)

    def _sighting(self, key: Key) -> Sighting:
        times = _times(self._timed.get(key, ()))
        times += (time.time() for _ in self._untimed.get(key, ()))
        return Sighting(self._series[key], times[0] if len(times) == 1 else None)

    def _narrow(self, key: Key, rows: dict[Any, Fields]) -> tuple[str, ...]:
        """Take out the rows that bring a field too many, and return the names in the rest."""
        names: Fields = {}
        for moment, row in list(rows.items()):
            if len(names) + len(row.keys() - names.keys()) > MAX_COLUMNS:
                self._refuse_wide(key, rows.pop(moment))
            else:
                names |= row
        return tuple(names)

    def _refuse_wide(self, key: Key, row: Fields) -> None:
        self._refuse(key[0], [row], _TOO_WIDE)
        self.add_malformed(self._series[key], _TOO_WIDE.message)

    def _refuse(self, session: str, rows: list[Fields], refusal: Refusal) -> None:
        self._refused |= {id(row): (session, refusal) for row in rows}


def _times(slots: Iterable[Slot]) -> list[float]:
    return [slot[0] if isinstance(slot, tuple) else slot for slot in slots]


def complain(words: str, about: str, **details: str) -> None:
    """Once, since a device that sends the wrong thing keeps sending it."""
    complaint = about, details.get("field", words)
    if complaint not in _complaints and len(_complaints) < MAX_COMPLAINTS:
        _complaints.add(complaint)
        logger.warning(words, extra={"series": about, **details})

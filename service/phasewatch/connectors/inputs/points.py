"""Single readings of many sessions, gathered into the batches that the hub takes."""

import time
from collections.abc import Mapping
from hashlib import sha256
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from phasewatch import metrics
from phasewatch.refusal import Refusal
from phasewatch.sessions.hub import Hub
from phasewatch.sessions.ingest import Batch
from phasewatch.signals.names import MAX_COLUMNS, MAX_NAME

DIGEST = 16
TICK_SECONDS = 1e-6  # between rows that arrive together
# After these, the sender should try again.
PASSING = ("superseded", "stopping")

Fields = dict[str, float]


class Series(NamedTuple):
    id: str
    labels: Mapping[str, str]


def session_id(name: str) -> str:
    """A name that is too long for an id ends in its digest instead."""
    if len(name) <= MAX_NAME:
        return name
    return f"{name[: MAX_NAME - DIGEST - 1]}~{sha256(name.encode()).hexdigest()[:DIGEST]}"


class Points:
    """Fields of one series with the same time form one row. Rows are put in order of time."""

    def __init__(self, source: str) -> None:
        self.passed_over = 0
        """Fields that hold no number."""
        self._source = source
        self._refused: dict[str, Refusal] = {}
        self._timed: dict[str, dict[float, Fields]] = {}
        self._untimed: dict[str, list[Fields]] = {}
        self._labels: dict[str, Mapping[str, str]] = {}

    def add(self, series: Series, moment: float | None, fields: Fields) -> None:
        id = series.id
        self._labels[id] = series.labels
        if moment is None:
            rows = self._untimed.setdefault(id, [])
            if rows and rows[-1].keys().isdisjoint(fields):
                rows[-1].update(fields)
            else:
                rows.append(fields)
        elif (timed := self._timed.get(id)) is None:
            self._timed[id] = {moment: fields}
        elif (row := timed.setdefault(moment, fields)) is not fields:
            row.update(fields)

    def batches(self, limit: float = np.inf) -> list[Batch]:
        """For a thread. Raises Refusal past `limit` samples, missing ones included."""
        shapes, now = [], time.time()
        samples: list[float] = []
        moments: list[float] = []
        for id, labels in self._labels.items():
            rows, times = self._rows(id, now)
            names = tuple(rows[0] if len(rows) == 1 else dict.fromkeys(chain.from_iterable(rows)))
            if len(names) > MAX_COLUMNS:
                message = f"a session has at most {MAX_COLUMNS} fields"
                self._refused[id] = Refusal("invalid", message)
                metrics.ROWS.labels(self._source, "refused").inc(len(rows))
                continue
            if len(samples) + len(rows) * len(names) > limit:
                raise Refusal("too_large", "the rows hold too many samples; send fewer at a time")
            shapes.append(
                (id, labels, names, len(samples), len(rows), len(moments) if times else None)
            )
            moments += times
            for row in rows:
                samples += row.values() if len(rows) == 1 else map(row.get, names, repeat(np.nan))
        # Views of two arrays cost a fraction of two arrays for each session.
        values, stamps = np.array(samples), np.array(moments)
        return [
            Batch(
                id,
                labels,
                names,
                values[start : start + count * len(names)].reshape(count, -1),
                None if first is None else stamps[first : first + count],
            )
            for id, labels, names, start, count, first in shapes
        ]

    def _rows(self, id: str, now: float) -> tuple[list[Fields], list[float]]:
        """With their times, unless none has one."""
        if (timed := self._timed.get(id)) is None:
            return self._untimed[id], []
        if len(timed) == 1 and not self._untimed:
            return [*timed.values()], [*timed]
        for place, row in enumerate(self._untimed.get(id, ())):
            timed[now + place * TICK_SECONDS] = row
        times = sorted(timed)
        return [timed[moment] for moment in times], times

    async def write(self, hub: Hub, batches: list[Batch]) -> dict[str, Refusal]:
        """Store and count the batches. Returns why each session that took nothing did not."""
        taken = skipped = refused = 0
        for batch, outcome in zip(batches, await hub.write(batches), strict=True):
            taken += outcome.taken
            skipped += outcome.skipped
            if outcome.refusal:
                if outcome.refusal.code in PASSING:
                    raise outcome.refusal
                self._refused[batch.id] = outcome.refusal
                refused += len(batch.values)
        for name, count in {"taken": taken, "skipped": skipped, "refused": refused}.items():
            metrics.ROWS.labels(self._source, name).inc(count)
        metrics.PASSED_OVER.labels(self._source).inc(self.passed_over)
        return self._refused

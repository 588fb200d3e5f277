"""Every detector over every channel of one signal: rows in, episodes out."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Self

import numpy as np

from phasewatch.alarms import engine
from phasewatch.alarms.detectors.episode import Episode, EpisodeKind, Lesson, Sensitivity
from phasewatch.sections import Section
from phasewatch.signals.samples import Counts, Floats

Past = tuple[Floats, Floats, Floats | None]
"""A log's values, the predictor's rows for them, and their times."""

_KINDS: tuple[EpisodeKind, ...] = ("anomaly", "shift", "stuck", "missing")
_plans = cache(engine.plans)


class Detectors:
    """The same rows give the same episodes, however they are cut into calls."""

    def __init__(
        self,
        channels: int,
        inputs: int = 0,
        sensitivity: Sensitivity = "normal",
        reference: tuple[int, int] | None = None,
    ) -> None:
        self.sensitivity = sensitivity
        self.count = 0
        self._memory = np.zeros(channels, engine.CHANNEL)
        self._open: dict[int, Episode] = {}

    @property
    def open(self) -> list[Episode]:
        return [episode._replace(seen=self.count) for episode in self._open.values()]

    @property
    def nbytes(self) -> int:
        return self._memory.nbytes

    def add_channels(self, count: int) -> None:
        self._memory = np.concatenate([self._memory, np.zeros(count, engine.CHANNEL)])

    def prime(self, values: Floats, rows: Floats) -> None:
        self.take(values, rows)
        engine.accept(self._memory, _plans(self.sensitivity))
        self.count, self._open = 0, {}

    def take(
        self,
        values: Floats,
        rows: Floats,
        times: Floats | None = None,
        skipped: Counts | None = None,
        local: Floats | None = None,
        scores: Floats | None = None,
    ) -> list[Episode]:
        values = np.ascontiguousarray(values[:, : len(self._memory)])
        times = np.empty(0) if times is None else times
        skipped = np.empty(0, np.int64) if skipped is None else skipped
        memory, plans, stop = self._memory, _plans(self.sensitivity), self.count + len(values)
        if scores is not None:
            scores[:] = 0
        news = []
        while taken := engine.run(memory, plans, self.count, values, rows, times, skipped):
            self.count += taken
            for channel in memory["episode"]["news"].nonzero()[0].tolist():
                news += self._news(channel)
            values, rows = values[taken:], rows[taken:]
            times, skipped = times[taken:], skipped[taken:]
        self.count = stop
        return news

    def accept(self, episode: Episode) -> Episode:
        del self._open[episode.channel]
        return episode._replace(seen=self.count, end=self.count, outcome="accepted")

    def teach(self, lessons: Sequence[Lesson]) -> list[Episode]:
        return [
            self.accept(one)
            for one in self.open
            if any(
                lesson.normal and lesson.channel == one.channel and one.onset <= lesson.last
                for lesson in lessons
            )
        ]

    def to_sections(self) -> dict[str, Section]:
        episodes = json.dumps(list(self._open.values())).encode()
        return {"memory": Section(1, self._memory.tobytes()), "open": Section(1, episodes)}

    @classmethod
    def from_sections(
        cls, sections: Mapping[str, Section], count: int, past: Past | None = None, **options: Any
    ) -> Self:
        detectors = cls(**options)
        if "memory" in sections:
            detectors._memory = np.frombuffer(sections["memory"].data, engine.CHANNEL).copy()
            episodes = json.loads(bytes(sections["open"].data))
            detectors._open = {one[0]: Episode(*one) for one in episodes}
        elif past:
            detectors.prime(np.array(past[0], order="C"), np.array(past[1], order="C"))
        detectors.count = count
        return detectors

    def _news(self, channel: int) -> list[Episode]:
        state, last = self._memory["episode"][channel], self._open.pop(channel, None)
        kind, onset, news = _KINDS[state["kind"]], int(state["onset"]), []
        outage = kind in ("stuck", "missing")
        if last and (last.onset != onset or outage != (last.aspect == "outage")):
            news.append(last._replace(seen=self.count, end=self.count - 1, outcome="returned"))
            last = None
        if last or state["fresh"]:
            one = Episode(
                channel,
                kind,
                "outage" if outage else "level",
                last.index if last else self.count,
                onset,
                float(state["onset_time"]),
                self.count,
                float(state["since" if kind == "shift" else "value"]),
                float(state["before" if kind == "shift" else "expected"]),
                min(float(state["excess"]), 1e9),
            )
            if state["active"]:
                self._open[channel] = one
            else:
                one = one._replace(end=int(state["last"]) + 1, outcome="returned")
            news.append(one)
        return news

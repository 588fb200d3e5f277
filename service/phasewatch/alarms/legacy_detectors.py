"""Every detector over every channel of one signal: rows in, alarms out."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Self

import numpy as np

from phasewatch.alarms import engine
from phasewatch.alarms.alarm import Alarm, Sensitivity
from phasewatch.alarms.life import Incidents
from phasewatch.alarms.registry import DETECTORS
from phasewatch.sections import Section
from phasewatch.signals.samples import Counts, Floats

Past = tuple[Floats, Floats, Floats | None]
"""A log's values, the predictor's rows for them, and their times."""

_VERSION = 2  # of the context, the episodes and the incidents
_NO_TIMES, _NO_JUMPS = np.empty(0), np.empty(0, np.int64)
_plans = cache(engine.plans)


class Detectors:
    """The same rows give the same alarms, however they are cut into calls."""

    def __init__(self, channels: Sequence[str], sensitivity: Sensitivity = "normal") -> None:
        self.channels = tuple(channels)
        self.sensitivity = sensitivity
        self.count = 0
        self._memory = np.zeros(len(self.channels), engine.CHANNEL)
        self._incidents = Incidents()

    @property
    def open(self) -> list[Alarm]:
        """The alarms that have not ended, as they were last reported."""
        return [incident.reported for incident in self._incidents.open if incident.reported]

    @property
    def nbytes(self) -> int:
        return self._memory.nbytes

    def add_channels(self, names: Sequence[str]) -> None:
        """Watch more channels, after the present ones."""
        self.channels += tuple(names)
        memory = np.zeros(len(self.channels), engine.CHANNEL)
        memory[: len(self._memory)] = self._memory
        self._memory = memory

    def take(
        self,
        values: Floats,
        rows: Floats,
        times: Floats | None = None,
        skipped: Counts | None = None,
    ) -> list[Alarm]:
        """Return the alarms that opened, were revised or ended in these rows, in that order."""
        length = len(values)
        times = _NO_TIMES if times is None else times
        skipped = _NO_JUMPS if skipped is None else skipped
        fits = rows.shape[:2] == values.shape == (length, len(self.channels))
        if not fits or len(times) not in (0, length) or len(skipped) not in (0, length):
            raise ValueError("the values, rows and times do not match each other and the channels")
        memory, plans, stop = self._memory, _plans(self.sensitivity), self.count + length
        news: list[Alarm] = []
        while taken := engine.run(memory, plans, self.count, values, rows, times, skipped):
            self.count += taken
            news += self._incidents.update(memory, self.channels, self.count)
            values, rows = values[taken:], rows[taken:]
            times, skipped = times[taken:], skipped[taken:]
        self.count = stop
        return news

    def to_sections(self) -> dict[str, Section]:
        sections = {"incidents": Section(_VERSION, self._incidents.model_dump_json().encode())}
        for name, version, parts in self._parts():
            sections[name] = Section(version, b"".join(part.tobytes() for part in parts))
        return sections

    @classmethod
    def from_sections(
        cls,
        channels: Sequence[str],
        sensitivity: Sensitivity,
        sections: Mapping[str, Section],
        count: int,
        past: Past | None = None,
    ) -> Self:
        """Carry on after `count` rows. What `sections` lack is learnt from `past`, silently.

        Raises ValueError if a section is damaged.
        """
        detectors = cls(channels, sensitivity)
        wanted = {name: version for name, version, _ in detectors._parts()}
        kept = {n for n in wanted if n in sections and sections[n].version == wanted[n]}
        if past and kept != set(wanted):
            detectors._learn(past, count)
        detectors.count = count
        for name, _, parts in detectors._parts():
            if name in kept:
                _load(name, sections[name].data, parts)
        if "episodes" not in kept:
            engine.accept(detectors._memory, _plans(sensitivity))
        elif "incidents" in sections:
            detectors._incidents = Incidents.load(bytes(sections["incidents"].data), len(channels))
        return detectors

    def _learn(self, past: Past, count: int) -> None:
        """Whatever stands out as the past ends is accepted, and no alarm belongs to it."""
        values, rows, times = (part if part is None else np.array(part, order="C") for part in past)
        assert values is not None and rows is not None
        self.count = count - len(values)
        self.take(values, rows, times)
        engine.accept(self._memory, _plans(self.sensitivity))
        self._incidents = Incidents()

    def _parts(self) -> Iterator[tuple[str, int, list[Any]]]:
        """Each section's name and version, and the views of the memory that it holds."""
        memory, first = self._memory, 0
        yield "episodes", _VERSION, [memory["context"], memory["episode"]]
        for detector in DETECTORS:
            gauges = memory["gauges"][:, first : first + len(detector.gauges)]
            first += len(detector.gauges)
            yield detector.name, detector.version, [memory[detector.name], gauges]


def _load(name: str, data: bytes | memoryview, parts: list[Any]) -> None:
    if len(data) != sum(part.nbytes for part in parts):
        raise ValueError(f"the detectors' section {name!r} has the wrong size")
    start = 0
    for part in parts:
        part[...] = np.frombuffer(data, part.dtype, part.size, start).reshape(part.shape)
        start += part.nbytes

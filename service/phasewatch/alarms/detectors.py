"""Every detector over every channel of one signal: rows in, alarms out."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import TypeAdapter

from phasewatch.alarms.alarm import Alarm, Sensitivity
from phasewatch.sections import Section
from phasewatch.signals.samples import Counts, Floats

Past = tuple[Floats, Floats, Floats | None]
"""A log's values, the predictor's rows for them, and their times."""

LEAST_RUN = 32
_STATE = TypeAdapter(tuple[list[tuple[str, int, int]], Alarm | None])


class Detectors:
    """The same rows give the same alarms, however they are cut into calls."""

    def __init__(self, channels: Sequence[str], sensitivity: Sensitivity = "normal") -> None:
        self.channels: tuple[str, ...] = ()
        self.sensitivity = sensitivity
        self.count = 0
        self._runs: list[tuple[str, int, int]] = []  # the value, its run, the longest run before
        self._open: Alarm | None = None
        self.add_channels(channels)

    @property
    def open(self) -> list[Alarm]:
        """The alarms that have not ended, as they were last reported."""
        return [self._open] if self._open else []

    def add_channels(self, names: Sequence[str]) -> None:
        """Watch more channels, after the present ones."""
        self.channels += tuple(names)
        self._runs += [("", 0, 0)] * len(names)

    def take(
        self,
        values: Floats,
        rows: Floats,
        times: Floats | None = None,
        skipped: Counts | None = None,
    ) -> list[Alarm]:
        """Return the alarms that opened, were revised or ended in these rows, in that order."""
        news = []
        for row in values.tolist():
            self.count += 1
            for i, (text, (last, run, longest)) in enumerate(
                zip(map(repr, row), self._runs, strict=True)
            ):
                same = text == last
                self._runs[i] = (text, run + 1, longest) if same else (text, 1, max(run, longest))
            flat = [i for i, (_, n, most) in enumerate(self._runs) if 0 < most < n / LEAST_RUN]
            if flat and not self._open:
                name, run = self.channels[flat[0]], self._runs[flat[0]][1]
                gone = np.isnan(row[flat[0]])
                self._open = Alarm(
                    kind="missing" if gone else "stuck",
                    channels=tuple(self.channels[i] for i in flat),
                    index=self.count,
                    onset=self.count - run,
                    severity=0.5,
                    summary=f"{name} has been {'missing' if gone else 'stuck'} for {run} rows.",
                )
                news.append(self._open)
            elif self._open and not flat:
                news.append(self._open.model_copy(update={"end": self.count}))
                self._open = None
        return news

    def to_sections(self) -> dict[str, Section]:
        return {"runs": Section(1, _STATE.dump_json((self._runs, self._open)))}

    @classmethod
    def from_sections(
        cls,
        channels: Sequence[str],
        sensitivity: Sensitivity,
        sections: Mapping[str, Section],
        count: int,
        past: Past | None = None,
    ) -> Self:
        """Carry on after `count` rows. What `sections` lack is learnt from `past`, silently."""
        detectors = cls(channels, sensitivity)
        if "runs" in sections:
            detectors._runs, detectors._open = _STATE.validate_json(bytes(sections["runs"].data))
        elif past:
            detectors.take(*past)
            detectors._open = None
        detectors.count = count
        return detectors

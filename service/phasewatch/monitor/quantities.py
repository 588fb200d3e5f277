"""What the detectors watch of each kind of channel, and the news that only its kind can give."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from phasewatch.alarms.alarm import Quantity
from phasewatch.alarms.parts import Part
from phasewatch.alarms.recent import Recent
from phasewatch.sections import Section
from phasewatch.signals import kinds
from phasewatch.signals.kinds import Kinds
from phasewatch.signals.names import ChannelKind
from phasewatch.signals.recognition import BACK, FALL, RESET
from phasewatch.signals.samples import Counts, Floats

_FALL_SCORE = 2.0


class Mark(NamedTuple):
    """Something that a row showed of a channel's kind."""

    seen: int
    """Rows seen with that one."""
    channel: int
    news: int
    reformed: bool
    """Whether what is watched of it has changed."""
    may_rest: bool
    quantity: Quantity
    reading: float
    top: float
    time: float | None

    @property
    def is_on_change(self) -> bool:
        return self.news == kinds.SENT_ON_CHANGE

    def fall(self, name: str, repeats: int) -> Part | None:
        """A counter's fall, which is raised before the next reading shows what it was."""
        if self.news != FALL:
            return None
        return Part(
            fall_key(name),
            name,
            "anomaly",
            "value",
            index=self.seen,
            onset=self.seen - 1,
            onset_time=self.time,
            value=self.reading,
            expected=self.top,
            score=_FALL_SCORE,
            repeats=repeats,
        )

    def close(self, fall: Part) -> None:
        """End that fall, if the counter has come back or counts on from there."""
        if self.news in (RESET, BACK):
            fall.end, fall.end_time, fall.outcome = self.seen - 1, self.time, "returned"
            fall.quantity = "reset" if self.news == RESET else "value"


def fall_key(name: str) -> str:
    return f"{name}:fall"


class Quantities:
    """It recognises kinds apart from the predictor, whose answers come in the readings' terms.

    So the detectors can learn again from any log, whichever predictor wrote it.
    """

    def __init__(self, names: Sequence[str], given: Mapping[str, ChannelKind]) -> None:
        self._kinds, self._names = Kinds(0), tuple[str, ...]()
        self.rates: set[int] = set()
        """The channels that are watched by their rate, as of the latest mark that was followed."""
        self._resting: set[int] = set()
        self.widen(names, given)

    @property
    def on_change(self) -> list[int]:
        return self._kinds.sent_on_change()

    def widen(self, names: Sequence[str], given: Mapping[str, ChannelKind]) -> None:
        self._kinds.add_channels(len(names) - len(self._names))
        self._kinds.override({name: given[name] for name in names if name in given}, names)
        self._names = tuple(names)

    def take(
        self,
        first: int,
        values: Floats,
        answers: Floats,
        times: Floats | None,
        skipped: Counts | None,
    ) -> tuple[Floats, Floats, list[Mark]]:
        """The rows from index `first` as the detectors should see them, and their marks."""
        encoded = self._kinds.encode(values, skipped)
        if encoded is None:
            return values, answers, []
        values, answers = values.copy(), answers.copy()
        values[:, : answers.shape[1]] = encoded.field("watched")
        kinds.as_watched(encoded.terms, answers)
        news, reformed, marks = encoded.field("news"), encoded.field("reformed"), []
        for row, channel in np.argwhere(news | reformed).tolist() if encoded.eventful else ():
            by_rate, reading, top = (
                encoded.field(n)[row, channel] for n in ("by_rate", "reading", "top")
            )
            time = None if times is None or math.isnan(times[row]) else float(times[row])
            may_rest = bool(encoded.field("may_rest")[row, channel])
            what = int(news[row, channel]), bool(reformed[row, channel]), may_rest
            quantity: Quantity = "rate" if by_rate else "value"
            if what[1]:
                values[row, channel] = np.nan  # the detectors hear of it only after this row
            marks.append(
                Mark(first + row + 1, channel, *what, quantity, float(reading), float(top), time)
            )
        return values, answers, marks

    def recall(self, values: Floats, answers: Floats) -> tuple[Floats, Floats]:
        """`take` for rows that are only learnt. A channel's rows in earlier terms are left out."""
        values, answers, marks = self.take(0, values, answers, None, None)
        for mark in marks:
            if mark.reformed:
                values[: mark.seen, mark.channel] = np.nan
            self.follow(mark)
        return values, answers

    def interrupt(self) -> None:
        """The next rows do not follow these, so a counter's next step means nothing."""
        self._kinds.interrupt()

    def follow(self, mark: Mark) -> None:
        (self.rates.add if mark.quantity == "rate" else self.rates.discard)(mark.channel)
        (self._resting.add if mark.may_rest else self._resting.discard)(mark.channel)

    def is_rest(self, part: Part, recent: Recent) -> bool:
        """Whether a counter merely stands still, as it did before its rate was watched."""
        resting = (channel for channel in self._resting if self._names[channel] == part.channel)
        return part.quantity == "rate" and any(recent.value(channel) == 0 for channel in resting)

    def to_sections(self) -> dict[str, Section]:
        return self._kinds.to_sections()

    def restore(self, sections: Mapping[str, Section]) -> bool:
        restored = self._kinds.restore(sections)
        self.rates = set(self._kinds.watched_by_rate())
        self._resting = set(np.flatnonzero(self._kinds.channels["may_rest"]).tolist())
        return restored

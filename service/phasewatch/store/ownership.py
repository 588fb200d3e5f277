"""Who holds a session: the rules alone, with no I/O and no clock.

One process, the owner, holds a session in memory and writes it. Another that wants it asks, and
the owner stores all that it has answered before it hands over. Only an owner that has stopped
showing signs of life is fenced: the store then refuses its writes, and its sessions are free.
"""

from enum import Enum, auto
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from phasewatch.refusal import Refusal, superseded
from phasewatch.signals.names import Columns
from phasewatch.store.options import SessionOptions


class Tenure(Enum):
    """The states of a session in its owner's memory."""

    HELD = auto()
    POSTING = auto()
    """Held, with a frame whose caller will be told if it cannot be stored."""
    LEAVING = auto()
    """Takes no more rows, and waits for the commit that gives it up."""
    ENDED = auto()

    def after(self, event: "Turn") -> "Tenure":
        return _TRANSITIONS.get((self, event), Tenure.ENDED if event is Turn.LOST else self)


class Turn(Enum):
    """What can happen to a tenure."""

    POSTED = auto()
    ANSWERED = auto()
    ASKED_TO_LEAVE = auto()
    COMMIT_FAILED = auto()
    LEFT = auto()
    LOST = auto()
    """It was deleted, or its owner was fenced."""


_TRANSITIONS = {
    (Tenure.HELD, Turn.POSTED): Tenure.POSTING,
    (Tenure.POSTING, Turn.ANSWERED): Tenure.HELD,
    # A refused frame must not be stored later. All other answered rows wait for the store.
    (Tenure.POSTING, Turn.COMMIT_FAILED): Tenure.ENDED,
    (Tenure.HELD, Turn.ASKED_TO_LEAVE): Tenure.LEAVING,
    (Tenure.LEAVING, Turn.LEFT): Tenure.ENDED,
}


class Standing(NamedTuple):
    """What a claim is checked against."""

    options: SessionOptions
    rows: int
    producer: str | None


class Claim(BaseModel):
    """A wish to write to a session. If it is refused, the present producer is undisturbed."""

    model_config = ConfigDict(frozen=True)

    id: str
    create: SessionOptions | None = None
    """Its options, should it not exist."""
    kind: str | None = None
    columns: Columns = Columns()
    """Those that are set must be the session's."""
    producer: str | None = None
    returning: bool = False
    """Whether `producer` must have been the last one."""
    index: int = 0
    """The row that the producer will start from."""

    def check(self, standing: Standing) -> None:
        options = standing.options
        if self.kind not in (None, options.model.kind):
            message = f"session '{self.id}' runs {options.model.kind}, not {self.kind}"
            raise Refusal("model_mismatch", message)
        for name, wanted in self.columns:
            if wanted and wanted != (actual := getattr(options, name)):
                message = f"session '{self.id}' has the {name} {actual}, not {wanted}"
                raise Refusal("columns_mismatch", message[:1000])
        if self.returning and self.producer != standing.producer:
            raise superseded(self.id)
        refuse_gap(self.index, standing.rows)


def refuse_gap(index: int, count: int) -> None:
    if index > count:
        raise Refusal("gap", f"the frame starts at sample {index}, but the next sample is {count}")


class FailureDetector:
    """Decides from another process's pulse whether it is dead.

    Only time in which the watcher could see the store counts, so an outage kills nobody, and
    no two machines' clocks are compared.
    """

    def __init__(self, lease: float, interval: float) -> None:
        self._lease, self._longest_look = lease, 4 * interval
        self._pulse: int | None = None
        self._looked = self._still = 0.0

    def dead(self, pulse: int, now: float) -> bool:
        """Take a look at the pulse. They should come about `interval` apart."""
        unseen, self._looked = now - self._looked, now
        self._still = self._still + min(unseen, self._longest_look) if pulse == self._pulse else 0.0
        self._pulse = pulse
        return self._still >= self._lease

"""What the detectors report of one channel, and what a person can tell them about it."""

import math
from typing import Literal, NamedTuple, get_args

Sensitivity = Literal["low", "normal", "high"]
EpisodeKind = Literal["anomaly", "shift", "trend", "stuck", "missing"]
Aspect = Literal["level", "loudness", "error", "shape", "relation", "cycle", "outage"]

KINDS: tuple[EpisodeKind, ...] = get_args(EpisodeKind)
ASPECTS: tuple[Aspect, ...] = get_args(Aspect)


class Episode(NamedTuple):
    """A stretch in which one channel is not normal. Times are Unix seconds, or NaN."""

    channel: int
    kind: EpisodeKind
    """An anomaly may prove to be a shift, a trend or the start of being stuck."""
    aspect: Aspect
    """What stands out."""
    index: int  # type: ignore[assignment]  # as in an alarm, though it hides a tuple's method
    """Rows seen when it was raised."""
    onset: int
    onset_time: float
    seen: int
    """Rows seen when these figures were true."""
    value: float
    """The sample or the level; for `loudness` the mean swing, and for `error` the mean error."""
    expected: float
    """What would have been normal, in the same terms."""
    score: float
    """The highest so far. The threshold is 1."""
    precedent: int | None = None
    """The first row of the normal stretch that is most like it."""
    repeats: int = 0
    """How many like it came before."""
    end: int | None = None
    """The first row that was normal again, or the one after which it was accepted."""
    end_time: float = math.nan
    outcome: Literal["returned", "accepted"] | None = None
    number: int = 0
    """Among those of its channel."""

    @property
    def key(self) -> tuple[int, int, int]:
        """What tells it from the others, throughout its life."""
        return self.channel, self.index, self.number


class Lesson(NamedTuple):
    """A person's word on the episodes of a channel between two rows, both included."""

    channel: int
    first: int
    last: int
    normal: bool
    like: Episode | None = None
    """Its figures, for detectors that have not seen those rows."""

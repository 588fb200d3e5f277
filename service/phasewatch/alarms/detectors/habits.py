"""What explains an episode away, and what lets it into the memory of what is normal.

A person's word explains it, or the clock, or that it happens all the time. Coming again explains
nothing, so a pump that trips now and then is news every time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from phasewatch.alarms.detectors.episode import Episode

Reason = Literal["taught", "clock", "frequent"]

DAY, WEEK = 86_400, 7 * 86_400
_A_SATURDAY = 2 * DAY  # in Unix seconds
_PUNCTUAL = 900  # seconds
_ALIKE = 1.6  # the factor within which two sizes are alike
_LONGER = 2  # and two lengths, beyond a few rows
_FEW_ROWS = 32
_OFTEN = 3  # earlier ones that make a habit
_DUTY = 0.25  # the share of the rows that they must fill
_SOON = 64  # or the rows within which they must follow each other
_MANY, _COMMON = 9, 2000  # or the rows of a channel's whole life for each, once there are so many
_GRAVE = 10.0  # the score from which being that common makes no habit
_PULSE, _UNJUDGED = 512, 100  # rows: the longest period of a pulse; before any is raised
FADED = 0.7  # of its greatest size: what is left of a swing as it ends
_YOUNG = 4000  # rows up to which a memory may be too narrow by half


@dataclass
class Occurrence:
    """What is kept of an episode, to tell whether another is like it."""

    number: int
    onset: int
    clock: float | None
    """Local seconds at the onset."""
    gradual: bool = False
    """Whether it had only just passed the limit when it was first seen."""
    born: int = 0
    """The row of its channel's first sample."""
    length: int = 0
    score: float = 1.0
    over: bool = False
    sizes: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The least and the greatest, for each way in which it stood out."""
    latest: tuple[str, float] = ("", 0.0)
    index: int | None = None
    """Rows seen when it was raised; None while it is hushed."""
    serial: int = 0
    """The number under which it is reported, which outlives the kernel's state."""
    repeats: int = 0
    stood: bool = False
    dwelt: bool = False
    """It stayed where it had jumped to, as a trip does and a beat or a spike does not."""
    accepted: bool = False
    """It was ended by time, which says nothing of others."""
    normal: bool | None = None
    """A person's word."""
    reason: Reason | None = None
    lapse: int = 0
    """The channel's age up to which they count. If they go on, the memory has them by then."""
    learnt: list[tuple[int, int, float]] = field(default_factory=list)
    """The side, gauge and figure of each peak that it left in the memory."""

    def note(self, episode: Episode, stop: int) -> None:
        """Take the figures of its episode, which has lasted up to row `stop`."""
        departure = episode.value - episode.expected
        way: str
        if episode.aspect == "outage":
            way, size = "loss" if episode.kind == "missing" and episode.value else episode.kind, 1.0
        elif episode.aspect in ("shape", "cycle"):
            way, size = episode.aspect, episode.score
        else:
            way = "level" if episode.aspect == "relation" else episode.aspect
            way, size = way + "+-"[departure < 0], abs(departure)
        least, greatest = self.sizes.get(way, (size, size))
        self.sizes[way] = min(least, size), max(greatest, size)
        self.score = episode.score
        self.latest, self.length = (way, size), stop - self.onset

    @property
    def age(self) -> int:
        """Its channel's at the onset, in rows."""
        return max(self.onset - self.born, 0)

    @property
    def is_outage(self) -> bool:
        return self.latest[0] in ("stuck", "missing")

    @property
    def has_swelled(self) -> bool:
        least, greatest = self.sizes.get(self.latest[0], (0.0, 0.0))
        return self.gradual and least < FADED * greatest

    @property
    def is_swing(self) -> bool:
        """It came and went gradually, and the memory was too short to have held its like."""
        way, size = self.latest
        faded = way.startswith("level") and size < FADED * self.sizes[way][1]
        return self.gradual and (faded or not self.stood) and self.length > self.age / 2

    def is_like(self, earlier: "Occurrence") -> bool:
        way, size = self.latest
        least, greatest = earlier.sizes.get(way, (math.inf, 0.0))
        return least / _ALIKE <= size <= greatest * _ALIKE

    def is_within(self, earlier: "Occurrence") -> bool:
        """Like it, or smaller in the same way, as it may be while it begins."""
        way, size = self.latest
        return size <= earlier.sizes.get(way, (0.0, -1.0))[1] * _ALIKE

    def outlasts(self, earlier: "Occurrence") -> bool:
        return earlier.over and self.length > _LONGER * earlier.length + _FEW_ROWS


def explain(
    one: Occurrence, earlier: Sequence[Occurrence], step: float, pinned: bool
) -> Reason | None:
    """`earlier` are its channel's, oldest first, and `step` is the seconds in a row.

    Nothing is frequent that a `pinned` memory does not hold.
    """
    alike = [other for other in earlier if one.is_like(other)]
    if one.normal is not None:
        return "taught" if one.normal else None
    if words := [other for other in alike if other.normal is not None]:
        return "taught" if words[-1].normal and not one.outlasts(words[-1]) else None
    if not pinned and _is_first_weekend(one, step):
        return "frequent"
    alike = [other for other in earlier if one.is_within(other)]
    if all(one.outlasts(other) for other in alike):
        return None
    if not pinned and _is_pulse(one, alike, step):
        return "frequent"
    if _on_the_clock(one, [other for other in alike if not one.outlasts(other)], step):
        return "clock"
    # What was kept out of the memory for its size comes back as an odd shape, so those count too.
    odd = one.latest[0] == "shape" and len(alike) >= 2
    many = len(earlier) if odd else sum(not other.dwelt for other in alike)
    if not pinned and _is_frequent(one, alike, many, step):
        return "frequent"
    periodic = not one.is_outage and _periodic([o.onset for o in (*alike[-_OFTEN:], one)])
    return "clock" if periodic else None


def _is_frequent(one: Occurrence, alike: Sequence[Occurrence], many: int, step: float) -> bool:
    latest = alike[-_OFTEN:]
    rows = one.onset - latest[0].onset if len(latest) == _OFTEN else math.inf
    # Slow swings excuse no sudden jump, and one long outage does not excuse the next.
    lengths = [o.length * (o.over and (one.gradual or not o.has_swelled)) for o in latest]
    if (_OFTEN * min(lengths) if one.is_outage else sum(lengths)) >= _DUTY * rows:
        return True
    way, size = one.latest
    if one.is_outage or _is_rare(one, len(alike), step):
        return False
    if size > 1.1 * max(other.sizes[way][1] for other in alike):
        return False
    return rows <= _OFTEN * _SOON or (
        many >= _MANY and many * _COMMON > one.age and one.score < _GRAVE
    )


def _is_pulse(one: Occurrence, alike: Sequence[Occurrence], step: float) -> bool:
    """It has come at a quick and nearly even pace since the first row, as a heartbeat does."""
    way = one.latest[0]
    greatest = max(other.sizes[way][1] for other in alike)
    beats = [other.onset for other in alike if other.sizes[way][1] * _ALIKE >= greatest]
    periods = [b - a for a, b in pairwise((*beats[-_OFTEN:], one.onset))]
    if len(periods) < 2 or one.is_outage or _is_rare(one, len(alike), step):
        return False
    shortest, longest = min(periods), max(periods)
    steady = longest <= shortest * (1.2 if len(periods) > 2 else 1.06)
    return steady and longest <= _PULSE and beats[0] - one.born <= longest + _UNJUDGED


def _is_rare(one: Occurrence, earlier: int, step: float) -> bool:
    """Under twice a day, however few rows that is. With no clock, `step` is 0 and nothing is."""
    return one.age * step > (earlier + 1) * DAY / 2


def is_learnt(one: Occurrence, history: Sequence[Occurrence], score: float, over: bool) -> bool:
    """Whether an episode enters the memory. `score` is its highest in any gauge.

    It does if it is frequent, or shows that the memory is too narrow: it is a swing, or lies so
    little beyond the limits that it is the tail of what is normal. One like a fault is a fault.
    """
    alike = [other for other in history if one.is_like(other)]
    if any(other.normal is False for other in alike):
        return False
    if one.reason:
        return one.reason == "frequent"
    if over and one.is_swing:
        return True
    faults = (other for other in alike if other.index is not None and not other.learnt)
    tail = 1 + math.sqrt(_YOUNG / max(one.age, _YOUNG))
    return score < tail and all(other is one for other in faults)


def _is_first_weekend(one: Occurrence, step: float) -> bool:
    """A lull from Saturday to Monday at most, on a channel that has known only working days."""
    if one.clock is None or not DAY < one.age * step < WEEK:
        return False
    began = (one.clock - _A_SATURDAY) % WEEK
    lull = one.latest[0] in ("loudness-", "shape")
    return lull and began < 2 * DAY and began + one.length * step < 3 * DAY


def _on_the_clock(one: Occurrence, alike: Sequence[Occurrence], step: float) -> bool:
    """At this time on two of the last four days, which spans a weekend, or the last three weeks."""
    if one.clock is None:
        return False
    ago = [one.clock - other.clock for other in alike if other.clock is not None]
    for period, within in ((DAY, 4), (WEEK, 3)):
        slack = max(_PUNCTUAL, min(1.01 * step, period / 16))
        times = {
            round(since / period) for since in ago if abs(math.remainder(since, period)) <= slack
        }
        if period > 4 * step and sum(1 <= count <= within for count in times) >= 2:
            return True
    return False


def _periodic(onsets: Sequence[int]) -> bool:
    """Two periods that are equal to the row, or three that nearly are. One may be skipped."""
    *earlier, last = (b - a for a, b in pairwise(onsets)) if len(onsets) > 2 else (0, 0)
    if not min(last, *earlier) > 0:
        return False
    shortest = min(last, *earlier)
    beats = [period / min(round(period / shortest), 3) for period in (*earlier, last)]
    exact = abs(last - earlier[-1]) <= 1 or (len(beats) > 2 and max(beats) - min(beats) <= 1)
    return exact or (len(beats) > 2 and max(last, *earlier) <= 1.03 * shortest + 1)

"""How fast a session's rows arrive, and so how long a pause is silence. It reads no clock."""

from dataclasses import dataclass
from typing import Self

import orjson

LEAST_PAUSES = 4  # before which a session has no pace to speak of
MEMORY = 16  # pauses in the running means
USUAL_PAUSES = 5  # of silence are an alarm,
LONGEST_PAUSES = 2  # and so many of the longest that is remembered
LONGEST_KEPT = 0.999  # of the longest pause at each arrival: a day's break outlasts a day of them
# An upload outruns its own clock by this factor or, if it has none, these rows a second.
UPLOAD_SPEED = 3.0
UPLOAD_RATE = 2_000.0
HELD_BACK = 0.8  # or it spends this part of its time waiting for the server


@dataclass(slots=True)
class Pace:
    arrived: float = 0.0
    """When rows last came."""
    reached: float = 0.0
    """How far they had then got, in seconds of signal."""
    pauses: int = 0
    span: float = 0.0
    """The sum of the pauses."""
    usual: float = 0.0
    longest: float = 0.0
    advance: float = 0.0
    """The seconds of signal that a usual pause brings."""

    @classmethod
    def from_json(cls, text: str | None, **changes: float) -> Self:
        """A pace that cannot be read is learnt again."""
        try:
            return cls(**orjson.loads(text or "{}") | changes)
        except (ValueError, TypeError):
            return cls()

    def to_json(self) -> str:
        return orjson.dumps(self).decode()

    def arrive(self, now: float, rows: int, last_time: float | None, waited: float = 0) -> None:
        """Rows have come, after waiting so long for the server. `last_time` is by their clock."""
        reached = self.reached + rows * UPLOAD_SPEED / UPLOAD_RATE
        reached = reached if last_time is None else last_time
        pause, advance = now - self.arrived, reached - self.reached
        if self.arrived and pause >= 0:
            fastest = UPLOAD_SPEED**2 * pause  # a bound, so that a backfill is soon forgotten
            advance = fastest if waited > HELD_BACK * pause else min(advance, fastest)
            if self.pauses >= LEAST_PAUSES:
                # One outage must not make the next look usual; a break that recurs soon will.
                bound = 2 * max(USUAL_PAUSES * self.usual, LONGEST_PAUSES * self.longest)
                pause, advance = min(pause, bound), advance * bound / max(pause, bound, 1e-9)
            self.pauses += 1
            self.span += pause
            weight = 1 / min(self.pauses, MEMORY)
            self.usual += weight * (pause - self.usual)
            self.advance += weight * (advance - self.advance)
            self.longest = max(pause, LONGEST_KEPT * self.longest)
        self.arrived, self.reached = now, reached

    def next_by(self) -> float:
        """The pause after which the next rows are plainly late; 0 while there is no pace."""
        return 2 * self.usual if self.pauses >= LEAST_PAUSES else 0.0

    def expected(self, least: float) -> float:
        """The longest pause that is nothing unusual."""
        return max(least, USUAL_PAUSES * self.usual, LONGEST_PAUSES * self.longest)

    def patience(self, least: float) -> float | None:
        """The seconds without rows that raise an alarm; None unless their source is live."""
        steady = self.pauses >= LEAST_PAUSES and self.span >= least / 4
        return self.expected(least) if steady and self.advance < UPLOAD_SPEED * self.usual else None

"""A stream's clock: its usual step, and the rows that a jump in time has left out."""

import math
from typing import Self

import numpy as np

from phasewatch.kernels.cache import compiled
from phasewatch.signals.samples import Counts, Floats
from phasewatch.signals.times import refuse_disorder

RECENT = 32  # steps that the usual one is learnt from
REVIEW = 16  # rows between two looks at them
# A step is a jump only beyond this many median deviations, so that jitter leaves no row out.
JITTER = 8.0
_MOST_SKIPPED = 2.0**40
_GIVEN, _COUNT, _LAST, _STEP, _SPREAD, _STEPS = range(6)


class Clock:
    """The same times give the same answers, however they are cut into calls."""

    VERSION = 1

    def __init__(self, rate: float | None = None) -> None:
        self._state = np.zeros(_STEPS + RECENT)
        self._state[_GIVEN] = self._state[_STEP] = 1 / rate if rate else 0.0

    @property
    def step(self) -> float | None:
        """Seconds from row to row: by the rate, or else as learnt so far."""
        return self._state.item(_STEP) or None

    @property
    def last(self) -> float | None:
        """The latest row's time."""
        return self._state.item(_LAST) if self._state.item(_COUNT) else None

    def check(self, times: Floats) -> None:
        """Raise OutOfOrder unless `advance` would take these times."""
        refuse_disorder(times, -math.inf if self.last is None else self.last)

    def advance(self, times: Floats) -> Counts:
        """Take the next rows' times, and return how many rows are missing before each.

        Raises OutOfOrder, and changes nothing, if a time is not after the one before.
        """
        skipped = np.zeros(times.size, np.int64)
        if not _advance(self._state, times, skipped):
            self.check(times)
        return skipped

    def coast(self, rows: int) -> None:
        """Take rows that came with no time as having come on time."""
        if self._state.item(_COUNT):
            self._state[_LAST] += rows * self._state[_STEP]

    def following(self, rows: int) -> Floats | None:
        """The times at which the next rows are due, once that is known."""
        if self.last is None or self.step is None:
            return None
        return self.last + self.step * np.arange(1, rows + 1)

    def to_bytes(self) -> bytes:
        return self._state.astype("<f8").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        clock = cls()
        state = np.frombuffer(data, "<f8")
        sound = state.shape == clock._state.shape and np.isfinite(state).all()
        if not sound or np.delete(state, _LAST).min() < 0 or state[_COUNT] > 2**53:
            raise ValueError("the clock is damaged")
        clock._state[:] = state
        return clock


@compiled
def _review(state: Floats, steps: Floats) -> None:
    """The mean of the ordinary steps. A median alone would keep the rounding of one time."""
    middle = (steps.size - 1) // 2
    median = _ranked(steps, middle)
    deviations = np.abs(steps - median)
    state[_SPREAD] = _ranked(deviations, middle)
    total = count = 0.0
    for i in range(steps.size):
        if deviations[i] <= max(median / 4, JITTER * state[_SPREAD]):
            total, count = total + steps[i], count + 1
    state[_STEP] = state[_GIVEN] or total / count


@compiled
def _ranked(values: Floats, rank: int) -> float:
    """The value of this rank. Counting is as fast as sorting so few, and compiles far sooner."""
    best = math.inf
    for value in values:
        below = 0
        for other in values:
            below += other <= value
        if below > rank:
            best = min(best, value)
    return best


@compiled
def _advance(state: Floats, times: Floats, skipped: Counts) -> bool:
    last = state[_LAST] if state[_COUNT] else -math.inf
    for time in times:
        if not time > last:
            return False
        last = time
    for row in range(times.size):
        count = int(state[_COUNT])
        if count:
            step, usual = times[row] - state[_LAST], state[_STEP]
            if usual and step > usual + max(usual / 2, JITTER * state[_SPREAD]):
                skipped[row] = round(min(step / usual, _MOST_SKIPPED)) - 1
            state[_STEPS + (count - 1) % RECENT] = step
            if count < RECENT or count % REVIEW == 0:
                _review(state, state[_STEPS : _STEPS + min(count, RECENT)])
        state[_COUNT], state[_LAST] = count + 1, times[row]
    return True

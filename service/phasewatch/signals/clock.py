"""The one clock: the usual step, what a gap is, and when the next rows are due.

`Clock` follows a stream, and `find_gaps` and `on_grid` look at a whole stretch at once.
"""

import math
from bisect import bisect_right
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from phasewatch.kernels.cache import compiled
from phasewatch.signals import durations, hours
from phasewatch.signals.samples import Counts, Floats
from phasewatch.signals.steps import (
    JITTER,
    SHORTEST_STEP,
    Calendar,
    find_calendar,
    longest_after,
    longest_step,
)
from phasewatch.signals.times import refuse_disorder
from phasewatch.signals.zone_names import EARLIEST, LATEST, zone_name
from phasewatch.signals.zones import HOUR, local_seconds

RECENT = 32  # steps that the usual one is learnt from
REVIEW = 16  # rows between two looks at them
# On a grid, longer gaps are shortened to this. No analysis fills one, and memory must not grow.
LONGEST_GAP = 32
_MOST_SKIPPED = 2.0**40
_MOST_DUE = 10**7  # rows that are counted on a calendar
_BREAK = 16  # bytes
_GIVEN, _COUNT, _LAST, _STEP, _SPREAD, _STEPS = range(6)


class Clock:
    """The same times give the same answers, however they are cut into calls."""

    VERSION = 1

    def __init__(self, rate: float | None = None, zone: str | None = None) -> None:
        self.zone = zone and zone_name(zone)
        """Whose wall clock days and months follow. It may be set at any time."""
        self._state = np.zeros(_STEPS + RECENT)
        self._state[_GIVEN] = self._state[_STEP] = 1 / rate if rate else 0.0
        self._breaks = b""  # the latest, as `find_hours` takes them

    @property
    def step(self) -> float | None:
        """Seconds from row to row: by the rate, or else as learnt so far."""
        return self._state.item(_STEP) or None

    @property
    def last(self) -> float | None:
        """The latest row's time."""
        return self._state.item(_LAST) if self._state.item(_COUNT) else None

    @property
    def calendar(self) -> Calendar | hours.Hours | None:
        """What the latest rows keep: a calendar if they are days apart, or else opening hours."""
        if (step := self._state.item(_STEP)) >= SHORTEST_STEP:
            return find_calendar(self._recent(self._state), self.zone)
        if len(self._breaks) > _BREAK and (kept := hours.find_hours(self._breaks, self.zone)):
            since = self._state[_LAST] - np.frombuffer(self._breaks)[-1]
            return replace(kept, step=step) if kept.allows(since) else None
        return None

    def check(self, times: Floats) -> None:
        """Raise OutOfOrder unless `advance` would take these times."""
        refuse_disorder(times, -math.inf if self.last is None else self.last)

    def advance(self, times: Floats, strict: bool = True) -> Counts:
        """Take the next rows' times, and return how many rows are missing before each.

        Raises OutOfOrder, and changes nothing, if a time is not after the one before. Unless
        `strict`, such a time is taken as that of a clock that was set back, with no row missing.
        """
        skipped, before = np.zeros(times.size, np.int64), self._state.copy()
        jumps = _advance(self._state, times, skipped)
        if jumps >= 0 and times.size and not before.item(_COUNT):
            self._breaks = _beginning(times[0])
        if jumps < 0 and strict:
            self.check(times)
        elif jumps < 0:
            last = -math.inf if self.last is None else self.last
            backs = np.flatnonzero(np.diff(times, prepend=last) <= 0)
            skipped[: backs[0]] = self.advance(times[: backs[0]])
            for back, stop in pairwise([*backs, times.size]):
                self._state[_LAST] = times[back]
                if times[back] < np.frombuffer(self._breaks).max(initial=-math.inf):
                    self._breaks = _beginning(times[back])
                skipped[back + 1 : stop] = self.advance(times[back + 1 : stop])
        elif jumps:
            known = np.append(self._recent(before), times)
            steps = np.diff(known, prepend=known[0])
            offset = known.size - times.size
            for row in np.flatnonzero((skipped > 0) & (steps[offset:] > hours.SHORTEST_BREAK)):
                recent = known[max(0, offset + row - RECENT) : offset + row + 1]
                skipped[row] = self._missed(recent, int(skipped[row]))
        return skipped

    def _missed(self, recent: Floats, rows: int) -> int:
        """How many were due of the `rows` that the last step left out. A weekend may have none."""
        before, time = recent[-2:].tolist()
        if time - before > 2 * SHORTEST_STEP and (calendar := find_calendar(recent, self.zone)):
            return int(calendar.missing(recent[-2:])[0])
        step = (time - before) / (rows + 1)
        brief = rows < hours.LEAST_ROWS or rows * step < hours.SHORTEST_BREAK
        if brief or step >= SHORTEST_STEP or not EARLIEST <= before < time <= LATEST:
            return rows
        self._breaks += np.array([before + step, time]).tobytes()
        self._breaks = self._breaks[-_BREAK * hours.MOST_BREAKS :]
        missed = hours.rows_missed(np.frombuffer(self._breaks), self.zone, step)
        return rows if missed is None else missed

    def coast(self, rows: int) -> None:
        """Take rows that came with no time as having come on time."""
        if not self._state.item(_COUNT):
            return
        if calendar := self.calendar:
            self.advance(calendar.after(self._state[_LAST], np.arange(1, rows + 1)))
        else:
            self._state[_LAST] += rows * self._state[_STEP]

    def due(self, rows: Counts) -> Floats | None:
        """The times of the rows that are so many after the latest, once that is known."""
        if self.last is None or self.step is None:
            return None
        calendar = self.calendar
        return calendar.after(self.last, rows) if calendar else self.last + self.step * rows

    def following(self, rows: int) -> Floats | None:
        """The times at which the next rows are due."""
        return self.due(np.arange(1, rows + 1))

    def closed_within(self, seconds: float) -> float:
        """The length of the breaks that come before so many seconds' more rows are due."""
        if not isinstance(kept := self.calendar, hours.Hours):
            return 0.0
        last, rows = self._state.item(_LAST), math.ceil((seconds + kept.slack) / kept.step)
        closed = kept.after(last, np.array([rows])).item() - last - rows * kept.step
        return closed + kept.slack if closed > hours.SHORTEST_BREAK / 2 else 0.0

    def closed_between(self, start: float, stop: float) -> float:
        """The length of the breaks between two times."""
        if stop - start > hours.SHORTEST_BREAK and isinstance(kept := self.calendar, hours.Hours):
            return kept.closed(*local_seconds(np.array([start, stop]), self.zone))
        return 0.0

    def changes(self, last: float, times: Floats, skipped: Counts | None = None) -> Floats | None:
        """How far the wall clock has been put forward since `last` at each time, or None if never.

        A change while no rows are due does not count: they go on from the same place in the day.
        """
        quarter = HOUR / 4  # clocks are changed only on one
        if not self.zone or last // quarter == times[-1] // quarter:
            return None
        moments = np.append(last, times)
        changes = np.diff((local_seconds(moments, self.zone) - moments).round())
        due = (self.step or math.inf) * (1 if skipped is None else 1 + skipped)
        changes[np.diff(moments) > due + 2 * HOUR] = 0
        return changes.cumsum() if changes.any() else None

    def rows(self, length: int | str) -> int:
        """A count as it is, or the rows that are due within a duration: ten working days in 2w."""
        count = durations.rows(length, self.step)
        if not isinstance(length, str) or count > _MOST_DUE or not (calendar := self.calendar):
            return count
        last = self._state.item(_LAST)

        def wall(rows: int) -> float:
            times = calendar.after(last, np.array([rows])) if rows else np.array([last])
            return float(local_seconds(times, self.zone)[0])

        end = wall(0) + durations.seconds(length) + calendar.step / 2
        return max(1, bisect_right(range(1, 2 * count + 1), end, key=wall))

    def to_bytes(self) -> bytes:
        zone = (self.zone or "").encode()
        return self._state.astype("<f8").tobytes() + zone + b"\0" + self._breaks

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        size = 8 * (_STEPS + RECENT)
        state = np.frombuffer(data[:size], "<f8")
        sound = len(data) >= size and np.isfinite(state).all()
        if not sound or np.delete(state, _LAST).min() < 0 or state[_COUNT] > 2**53:
            raise ValueError("the clock is damaged")
        zone, _, breaks = data[size:].partition(b"\0")
        if len(breaks) % _BREAK or not np.isfinite(np.frombuffer(breaks)).all():
            raise ValueError("the clock is damaged")
        clock = cls(zone=zone.decode() or None)
        clock._state[:], clock._breaks = state, breaks
        if state[_COUNT] and not breaks:  # as 0.2.0 saved it
            clock._breaks = _beginning(state[_LAST])
        return clock

    @staticmethod
    def _recent(state: Floats) -> Floats:
        """The latest rows' times, from the steps between them."""
        count = int(state[_COUNT])
        steps = state[_STEPS + (count - 2 - np.arange(min(count - 1, RECENT))) % RECENT]
        return np.asarray(state[_LAST] - np.append(0, np.cumsum(steps))[:count][::-1])


def _beginning(time: float) -> bytes:
    """The empty break from which rows count as a vote against closing."""
    return np.full(2, time, float).tobytes()


def find_gaps(times: Floats, zone: str | None = None) -> tuple[float, Counts]:
    """The usual step of two or more rising times, and the rows missing from each to the next."""
    steps = np.diff(times)
    some = steps[:: steps.size // 5000 + 1]
    usual = np.quantile(some, 0.5, method="lower")
    jumps = steps > longest_step(some)
    step = float(steps[~jumps].mean())
    if usual >= SHORTEST_STEP and (calendar := find_calendar(times, zone)):
        return step, calendar.missing(times)
    missing = np.zeros(steps.size, np.int64)
    missing[jumps] = np.maximum(np.rint(np.minimum(steps[jumps] / step, _MOST_SKIPPED)) - 1, 1)
    return step, missing


def on_grid(values: Floats, times: Floats) -> tuple[Floats, str | None]:
    """Evenly spaced samples (or rows), with NaN in the gaps, and a note of what that took.

    No value is ever made up. Where the times are truly uneven, the grid has their mean step and
    each point takes the nearest sample. The result has at most twice as many rows as were given.
    """
    if times.size < 2:
        return values, None
    step, missing = find_gaps(times)
    slots, apart = np.diff(times) / step, durations.spoken(step)
    if np.mean(np.abs(slots - np.maximum(np.rint(slots), 1)) <= 0.25) >= 0.9 or (
        step >= SHORTEST_STEP and find_calendar(times, None)
    ):
        if not missing.any():
            return values, None
        note = f"Jumps in time count as {missing.sum():,} missing samples of {apart}."
        return _with_gaps(values, missing), note
    places = np.append(0, np.cumsum(np.where(missing, 1, slots)))
    nearest = np.searchsorted((places[:-1] + places[1:]) / 2, np.arange(len(values)))
    missing = np.diff(np.append(0, np.cumsum(missing))[nearest])
    note = f"The times are uneven, so the nearest sample was taken every {apart}."
    return _with_gaps(values[nearest], missing), note


def _with_gaps(values: Floats, missing: Counts) -> Floats:
    """Put `missing[i]` empty rows after row i, or fewer where the result would grow too long."""
    longest = LONGEST_GAP
    while np.minimum(missing, longest).sum() > len(values):
        longest //= 2
    places = np.append(0, np.cumsum(np.minimum(missing, longest) + 1))
    spread = np.full((places[-1] + 1, *values.shape[1:]), np.nan, values.dtype)
    spread[places] = values
    return spread


_longest_after = compiled(longest_after)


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
def _advance(state: Floats, times: Floats, skipped: Counts) -> int:
    """The number of jumps, or -1 if the times do not rise."""
    last = state[_LAST] if state[_COUNT] else -math.inf
    for time in times:
        if not time > last:
            return -1
        last = time
    jumps = 0
    for row in range(times.size):
        count = int(state[_COUNT])
        if count:
            step, usual = times[row] - state[_LAST], state[_STEP]
            if usual and step > _longest_after(usual, state[_SPREAD]):
                skipped[row] = round(min(step / usual, _MOST_SKIPPED)) - 1
                jumps += 1
            state[_STEPS + (count - 1) % RECENT] = step
            if count < RECENT or count % REVIEW == 0:
                _review(state, state[_STEPS : _STEPS + min(count, RECENT)])
        state[_COUNT], state[_LAST] = count + 1, times[row]
    return jumps

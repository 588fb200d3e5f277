"""Gives every row of a session a time: its own, or one from the rate, or that of its arrival."""

import math
import struct

import numpy as np

from phasewatch.refusal import Refusal
from phasewatch.signals.samples import Floats
from phasewatch.signals.times import LATEST, OutOfOrder, refuse_disorder

_TIME = struct.Struct("<d")
_TICK = 1e-6  # between rows that arrive together, where times have to rise
_LEAP = 400 * 86_400  # longer than the step of a yearly series


def check_order(times: Floats, last: float | None) -> None:
    if len(times) != 1 or (last is not None and times[0] <= last):
        try:
            refuse_disorder(times, -math.inf if last is None else last)
        except OutOfOrder as error:
            raise Refusal("out_of_order", str(error)) from None


class Dating:
    """The monitor is told the times from the first row that brought its own, and none before."""

    __slots__ = ("_anchor", "_rate", "last", "timed_from")

    def __init__(self, rate: float | None, last: float | None, timed_from: int | None) -> None:
        self.last, self.timed_from, self._rate = last, timed_from, rate
        # The row that a rate counts from, and its time: adding up steps would add up their errors.
        self._anchor: tuple[int, float] | None = None

    @property
    def own_time(self) -> float | None:
        """The last row's time, unless it is only that of its arrival."""
        return self.last if self._rate or self.timed_from is not None else None

    def check_leap(self, times: Floats, now: float) -> None:
        """One row from a clock that ran wild would make every later row a late one."""
        if len(times) and times[-1] > now + _LEAP:
            steps = np.diff(times, prepend=times[0] if self.last is None else self.last)
            if (wild := (steps > _LEAP) & (times > now + _LEAP)).any():
                row = wild.argmax()
                message = (
                    f"the time of row {row} ({times[row]}) leaps over 400 days into the future"
                )
                raise Refusal("invalid", f"{message}; check its source's clock")

    def times(self, start: int, count: int, now: float) -> bytes:
        """The float64 times of rows that come without any."""
        last = self.last
        if self._rate:
            if self._anchor is None or last is None:
                self._anchor = (start, now) if last is None else (start - 1, last)
            row, time = self._anchor
            if time + (start - row + count - 1) / self._rate > LATEST:
                message = "at the session's rate these rows would come after the year 9998"
                raise Refusal("invalid", f"{message}; give their times")
            if count == 1:
                return _TIME.pack(time + (start - row) / self._rate)
            return (time + np.arange(start - row, start - row + count) / self._rate).tobytes()
        if last is None or self.timed_from is None:
            return _TIME.pack(now if last is None or now > last else last) * count
        tick = max(_TICK, 2 * math.ulp(last))
        return (max(now, last + tick) + tick * np.arange(count)).tobytes()

    def advance(self, start: int, times: bytes, own: bool) -> None:
        (self.last,) = _TIME.unpack_from(times, len(times) - _TIME.size)
        if own:
            self._anchor = None
            if self.timed_from is None:
                self.timed_from = start

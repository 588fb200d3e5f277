"""Steps from row to row: which are jumps, and the calendars of those that differ in length."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from phasewatch.signals.samples import Counts, Floats
from phasewatch.signals.zone_names import EARLIEST, LATEST
from phasewatch.signals.zones import DAY, HOUR, local_seconds, unix_seconds

Days = NDArray[np.datetime64]
# A step is a jump only beyond this many median deviations, so that jitter leaves no row out.
JITTER = 8.0
SHORTEST_STEP = 20 * HOUR  # of a calendar
_LEEWAY = 2 * HOUR  # for the time of day, which summer time moves where the zone is not known
_EPOCH = np.datetime64(0, "D")
_EVERY_DAY, _WORKING_DAYS = "1111111", "1111100"
_NAMES = {
    ("day", 1): "daily",
    ("day", 7): "weekly",
    ("month", 1): "monthly",
    ("month", 3): "quarterly",
    ("month", 12): "yearly",
}


def longest_after(usual: Any, spread: float = 0.0) -> Any:
    """The longest step that is no jump: the one rule for streams, windows and files.

    It is over half as long again, since times that are rounded may step by 2, 2 and 3.
    """
    return usual + np.maximum(0.51 * usual, JITTER * spread)


def longest_step(steps: Floats) -> float:
    """Among steps like these, a longer one is a jump."""
    usual = np.quantile(steps, 0.5, method="lower")
    return float(longest_after(usual, np.quantile(np.abs(steps - usual), 0.5, method="lower")))


@dataclass(frozen=True)
class Calendar:
    """A row at `time_of_day` of every so many days, or months, on the wall clock of `zone`."""

    zone: str | None
    time_of_day: float
    unit: Literal["day", "month"] = "day"
    every: int = 1
    weekdays: str = _EVERY_DAY
    """From Monday, 1 for each day that has rows."""
    day: int = 1
    """Of the month, or its last if it is shorter. It moves inwards to one of the `weekdays`."""

    @property
    def name(self) -> str:
        if self.unit == "day" and self.weekdays != _EVERY_DAY:
            working = self.weekdays == _WORKING_DAYS
            return "on working days" if working else f"on {self.weekdays.count('1')} days a week"
        return _NAMES.get((self.unit, self.every), f"every {self.every} {self.unit}s")

    @property
    def step(self) -> float:
        """Seconds from row to row: the mean for months, and a day for working days."""
        return self.every * (DAY * 365.2425 / 12 if self.unit == "month" else DAY)

    def missing(self, times: Floats) -> Counts:
        """How many rows are missing between each time and the next."""
        steps = np.diff(self._numbers(self._days(times))) / self.every
        return np.asarray(np.maximum(np.rint(steps) - 1, 0), np.int64)

    def after(self, last: float, rows: Counts) -> Floats:
        """The times that are so many rows after the one at `last`."""
        days = self._days(np.array([last]))
        numbers = self._numbers(days + 1) - 1 if self.unit == "day" else self._numbers(days)
        local = self._dates(numbers + self.every * rows).astype(np.float64) * DAY + self.time_of_day
        return unix_seconds(local, self.zone)

    def _days(self, times: Floats) -> Days:
        return _EPOCH + np.rint((local_seconds(times, self.zone) - self.time_of_day) / DAY).astype(
            np.int64
        )

    def _numbers(self, days: Days) -> Any:
        if self.unit == "month":
            return days.astype("datetime64[M]").astype(np.int64)
        monday = np.datetime64("0001-01-01")
        return np.busday_count(monday, days, self.weekdays)

    def _dates(self, numbers: Counts) -> Any:
        if self.unit == "day":
            return np.busday_offset("0001-01-01", numbers, "forward", self.weekdays)
        first, following = (
            (numbers + later).astype("datetime64[M]").astype("datetime64[D]") for later in (0, 1)
        )
        days = np.minimum(first + (self.day - 1), following - 1)
        return np.busday_offset(days, 0, "backward" if self.day > 15 else "forward", self.weekdays)


def find_calendar(times: Floats, zone: str | None) -> Calendar | None:
    """The calendar that these rising times keep, if any. Rows may be missing."""
    if times.size < 2 or times[-1] - times[-2] < SHORTEST_STEP:
        return None
    if not EARLIEST <= times[0] < times[-1] <= LATEST:
        return None
    if not (times % DAY).any() and (local_seconds(times, zone) % DAY).any():
        zone = None  # UTC's days, seen from elsewhere
    local = local_seconds(times, zone)
    daily = Calendar(zone, float(local[-1] % DAY))
    days = daily._days(times)
    error = np.abs(local - days.astype(np.float64) * DAY - daily.time_of_day).max()
    steps = np.diff(days).astype(np.int64)
    if error > _LEEWAY or steps.min() < 1:
        return None
    if steps.min() >= 26 and (monthly := _monthly(daily, days)):
        return monthly
    if _usual(steps) < 7 and (weekdays := _weekdays(days)) != _EVERY_DAY:
        weekly = replace(daily, weekdays=weekdays)
        if _usual(weekly.missing(times)) == 0:
            return weekly
    whole = error < 1 and not (steps % _usual(steps)).any()
    return replace(daily, every=_usual(steps)) if whole else None


def _usual(counts: Counts) -> int:
    return int(np.sort(counts)[(counts.size - 1) // 2])


def _monthly(daily: Calendar, days: Days) -> Calendar | None:
    months = days.astype("datetime64[M]")
    numbers, latest = months.astype(np.int64), int((days - months).astype(np.int64).max()) + 1
    if not (every := _usual(np.diff(numbers))):
        return None
    for day, weekdays in (
        (31, _EVERY_DAY),
        (latest, _EVERY_DAY),
        *((d, _WORKING_DAYS) for d in (1, 31)),
    ):
        monthly = replace(daily, unit="month", every=every, day=day, weekdays=weekdays)
        if np.array_equal(monthly._dates(numbers), days):
            return monthly
    return None


def _weekdays(days: Days) -> str:
    """The days that have rows at least half as often as the commonest does.

    It takes three weeks to tell. Until then, only a weekend that has passed is taken as one.
    """
    counts = np.bincount((days.astype(np.int64) + 3) % 7, minlength=7)
    if counts.max() > 3:
        return "".join("01"[int(2 * count >= counts.max())] for count in counts)
    passed = np.busday_count(days[0], days[-1], "0000011") > 0
    return _WORKING_DAYS if passed and not counts[5:].any() else _EVERY_DAY

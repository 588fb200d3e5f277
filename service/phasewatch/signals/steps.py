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
    days: tuple[int, ...] = (1,)
    """Of the month, or its last if it is shorter. They move inwards to one of the `weekdays`."""

    @property
    def name(self) -> str:
        if self.unit == "day" and self.weekdays != _EVERY_DAY:
            working = self.weekdays == _WORKING_DAYS
            return "on working days" if working else f"on {self.weekdays.count('1')} days a week"
        if len(self.days) > 1:
            return "twice a month" if len(self.days) == 2 else f"{len(self.days)} times a month"
        return _NAMES.get((self.unit, self.every), f"every {self.every} {self.unit}s")

    @property
    def step(self) -> float:
        """Seconds from row to row: the mean for months, and a day for working days."""
        return self.every * (DAY * 365.2425 / 12 / len(self.days) if self.unit == "month" else DAY)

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
            first = days.astype("datetime64[M]").astype(np.int64) * len(self.days)
            return first + sum(self._dates(first + i) <= days for i in range(1, len(self.days)))
        monday = np.datetime64("0001-01-01")
        return np.busday_count(monday, days, self.weekdays)

    def _dates(self, numbers: Counts) -> Any:
        if self.unit == "day":
            return np.busday_offset("0001-01-01", numbers, "forward", self.weekdays)
        months, which = np.divmod(numbers, len(self.days))
        first, following = (
            (months + later).astype("datetime64[M]").astype("datetime64[D]") for later in (0, 1)
        )
        days = np.minimum(first + (np.array(self.days)[which] - 1), following - 1)
        return np.busday_offset(
            days, 0, "backward" if 31 in self.days else "forward", self.weekdays
        )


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
    return replace(daily, every=_usual(steps)) if whole else _within_months(daily, days)


def _usual(counts: Counts) -> int:
    return int(np.sort(counts)[(counts.size - 1) // 2])


def _monthly(daily: Calendar, days: Days) -> Calendar | None:
    months = days.astype("datetime64[M]")
    numbers, latest = months.astype(np.int64), int((days - months).astype(np.int64).max()) + 1
    if not (every := _usual(np.diff(numbers))):
        return None
    monthly = replace(daily, unit="month", every=every)
    return _fitting(monthly, days, [(31,), (latest,)], [(1,), (31,)])


def _within_months(daily: Calendar, days: Days) -> Calendar | None:
    """Two to four dates in each month, such as the 15th and the last."""
    dates = (days - days.astype("datetime64[M]")).astype(np.int64) + 1
    last = (days + 1).astype("datetime64[M]") > days.astype("datetime64[M]")
    sets = [np.where(last, end, dates) for end in (31, dates.max())]
    found = sorted((tuple(np.unique(each).tolist()) for each in sets), key=len)
    found = [each for each in found if 1 < len(each) <= min(4, len(days) / 2)]
    monthly = _fitting(replace(daily, unit="month"), days, found, [(1, 15), (1, 16), (15, 31)])
    return monthly if monthly and _usual(np.diff(monthly._numbers(days))) == 1 else None


def _fitting(
    monthly: Calendar, days: Days, fixed: list[tuple[int, ...]], working: list[tuple[int, ...]]
) -> Calendar | None:
    """With the first of these days of the month that fit: as they are, or on working days."""
    for weekdays, choices in ((_EVERY_DAY, fixed), (_WORKING_DAYS, working)):
        for choice in choices:
            calendar = replace(monthly, days=choice, weekdays=weekdays)
            if np.array_equal(calendar._dates(calendar._numbers(days)), days):
                return calendar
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

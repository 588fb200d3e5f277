"""Time zones: from Unix seconds to a wall clock's, and back."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, timezone, tzinfo
from functools import lru_cache
from zoneinfo import available_timezones

import numpy as np

from phasewatch.signals.samples import Floats
from phasewatch.signals.zone_names import EARLIEST, LATEST, offset_at, offset_name, zone_info

HOUR, DAY = 3600, 86_400
# One zone for each widespread rule of summer time. They stand in for a zone that is not named.
COMMON = (
    *("Europe/Berlin", "Europe/London", "Europe/Helsinki", "America/New_York", "America/Chicago"),
    *("America/Denver", "America/Los_Angeles", "Australia/Sydney", "Pacific/Auckland"),
    *("America/Santiago", "America/Sao_Paulo", "America/Mexico_City", "Asia/Jerusalem"),
    *("Africa/Cairo", "Europe/Moscow", "Asia/Kolkata"),
)
_SPAN = 512 * DAY  # a zone's changes are looked up, and remembered, for so long at a time


def local_seconds(times: Floats, zone: str | None) -> Floats:
    """What the zone's wall clock shows at these Unix times, as seconds since its own 1970.

    `% DAY` is then the time of day, and `(// DAY + 3) % 7` the weekday from Monday. NaN stays NaN.
    """
    info = zone_info(zone)
    if isinstance(info, timezone):
        return times if info is UTC else times + offset_at(info, 0)
    spans = np.floor(np.fmin(np.fmax(times, EARLIEST), LATEST) / _SPAN)
    changes = [change for span in np.unique(spans) for change in _changes(info, int(span))]
    starts, offsets = np.array(changes, np.float64).reshape(-1, 2).T
    return times + offsets[np.searchsorted(starts[1:], times, "right")]


def unix_seconds(local: Floats, zone: str | None) -> Floats:
    """The Unix times of a wall clock's readings, which are in the order that they were taken.

    In the hour that comes twice in autumn, a reading is of the second pass once the clock has
    stepped back or stood still. One in the hour that spring leaves out is taken as winter time.
    """
    if isinstance(zone_info(zone), timezone):
        return local - local_seconds(np.zeros(1), zone)
    before, after = (
        local - (local_seconds(local + side, zone) - (local + side)).round() for side in (-DAY, DAY)
    )
    near = np.flatnonzero(np.abs(before - after) > 0)
    shown = local[near]
    first, second = (np.abs(local_seconds(t[near], zone) - shown) < 1 for t in (before, after))
    before[near[second & ~first]] = after[near[second & ~first]]
    twice = near[first & second]
    for rows in np.split(twice, np.flatnonzero(np.diff(twice) > 1) + 1):
        steps = np.diff(local[rows])
        if steps.size and steps.min() <= 0:
            # Of several rows for each reading of the clock, half are of the second pass.
            turn = steps.argmin() + 1 if steps.min() < 0 else len(rows) // 2
            if steps.min() < 0 or not steps.any():
                before[rows[turn:]] = after[rows[turn:]]
    return before


def from_wall_clock(local: Floats, zone: str) -> Floats:
    """`unix_seconds`, which raises ValueError for a clock that does not keep the zone's time."""
    times = unix_seconds(local, zone)
    if (
        crossed := (np.diff(times) <= 0) & (np.diff(local) > 0) & (np.diff(times - local) < 0)
    ).any():
        row = int(crossed.argmax())
        raise ValueError(
            f"the dates include {np.datetime64(int(local[row]), 's')}, which {zone} skips for "
            f"summer time; give the zone that they are in, such as "
            f"{offset_name(local[row] - times[row])} or UTC"
        )
    return times


def zone_with(times: Floats, offsets: Floats, named: bool = False) -> str:
    """A zone that has these offsets at these times, as in dates that end in +01:00 and +02:00.

    It is the offset itself if that never changes, unless a `named` zone is wanted. If no zone
    fits, it is the last offset.
    """
    changes = np.flatnonzero(np.diff(offsets))[:8]
    if changes.size or named:
        rows = [*changes, *changes + 1, 0, -1]
        for zone in _all_zones():
            fits = all(offset_at(zone_info(zone), times[row]) == offsets[row] for row in rows)
            if fits and np.abs(local_seconds(times, zone) - times - offsets).max() < 1:
                return zone
    return "UTC" if named else offset_name(offsets[-1])


def zone_of(info: tzinfo, times: Floats) -> str:
    """The text for any library's zone, which holds at these times and for a year after them."""
    if info.utcoffset(None) is not None:
        return offset_name(offset_at(info, 0))
    # The standard library's and pytz's say their name, and dateutil's the path of their file.
    if (name := re.sub(r"^tzfile\('(.*/zoneinfo/)?|'\)$", "", str(info))) in _zone_names():
        return name
    probes = np.linspace(times.min(initial=LATEST), times.max(initial=EARLIEST) + 366 * DAY, 2000)
    return zone_with(probes, np.array([offset_at(info, probe) for probe in probes]))


@lru_cache(1)
def _zone_names() -> frozenset[str]:
    return frozenset(available_timezones() - {"localtime"})


def _all_zones() -> Iterator[str]:
    yield from COMMON
    yield from sorted(_zone_names(), key=lambda name: ("/" not in name, name))


@lru_cache(4096)
def _changes(info: tzinfo, span: int) -> list[tuple[int, float]]:
    """The start of a span and each change within it, with the offset from then on."""
    changes = [(span * _SPAN, offset_at(info, span * _SPAN))]
    for end in range(span * _SPAN + 4 * DAY, (span + 1) * _SPAN + 1, 4 * DAY):
        if (offset := offset_at(info, end)) != changes[-1][1]:
            seconds = range(end - 4 * DAY, end + 1)
            place = bisect_left(seconds, True, key=lambda time: offset_at(info, time) == offset)
            changes.append((seconds[place], offset))
    return changes

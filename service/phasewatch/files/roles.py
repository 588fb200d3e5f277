"""Telling a time or an index from a signal."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasewatch.files.channels import Channel, Role
from phasewatch.signals.samples import Floats

SECONDS = {
    name: seconds
    for names, seconds in (
        ("ps picoseconds", 1e-12),
        ("ns nsec nanos nanoseconds", 1e-9),
        ("us µs μs usec micros microseconds", 1e-6),
        ("ms msec millis milliseconds", 1e-3),
        ("s sec secs second seconds", 1.0),
        ("min minutes", 60.0),
        ("h hours", 3600.0),
        ("days", 86400.0),
    )
    for name in names.split()
}
UNIT_OF_TIME = "|".join(SECONDS)
TIME_WORDS = {
    *("t", "ts", "time", "times", "timestamp", "timestamps", "datetime", "elapsed", "epoch"),
    *("zeit", "temps", "tiempo", "tempo", "tijd", "время", "时间", "時間"),
}
INDEX_WORDS = {
    *("index", "idx", "i", "n", "no", "nr", "id", "row", "sample", "samples", "frame", "step"),
    *("seq", "sequence", "counter", "tick", "beat", "date", "unnamed"),
}
CALENDAR = {"year", "month", "day", "hour", "minute", "second", "week", "weekday"}
SAMPLED_RUNS, RUN = 8, 200


def with_roles(channels: Sequence[Channel], samples: Sequence[Floats | None]) -> list[Channel]:
    """Mark the numeric columns that are clocks; `samples` has some values of each, in order.

    A name is not enough, since `T` may be a temperature and `time` a reaction time. A steady rise
    is enough, unless that leaves no signal and the column's name does not suggest a clock either.
    """
    named, steady = set(), set()
    for position, (channel, values) in enumerate(zip(channels, samples, strict=True)):
        if values is None or channel.role is not Role.SIGNAL:
            continue
        values = values[np.isfinite(values)]
        words = _words(channel)
        hinted = bool(words & (TIME_WORDS | INDEX_WORDS)) or (bool(words) and words <= set(SECONDS))
        if re.match(r"T(?![^\W\d_])", channel.name) and not words & set(SECONDS):
            hinted = len(words & TIME_WORDS) > 1  # a body that cools runs one way too
        calendar = channel.name.lower() in CALENDAR and np.array_equal(values, values.round())
        if calendar or (hinted and _is_ordered(values, both_ways=len(channels) > 1)):
            named.add(position)
        elif _is_steady(values):
            steady.add(position)
    signals = {i for i, channel in enumerate(channels) if channel.role is Role.SIGNAL} - named
    if signals == steady:
        has_clock = named or any(channel.role is Role.CLOCK for channel in channels)
        steady = {i for i in steady if not channels[i].name and len(channels) > 1}
        if not has_clock and len(signals) > 1:
            steady = set()
    guessed = {i for i in steady if _words(channels[i]) and not is_called_time(channels[i])}
    return [
        replace(channel, role=Role.CLOCK, guessed=i in guessed) if i in named | steady else channel
        for i, channel in enumerate(channels)
    ]


def runs_of(values: NDArray[Any]) -> Floats:
    """Runs of values from all through a series."""
    parts = np.array_split(values, SAMPLED_RUNS)
    return np.concatenate([part[:RUN] for part in parts]).astype(np.float64)


def _words(channel: Channel) -> set[str]:
    text = " ".join((channel.name, *channel.aliases))
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower()
    text = re.sub(r"\b(milli|micro|nano)[- ]?sec(ond)?s?\b", r"\1seconds", text)
    text = re.sub(r"\b(?!t/)\w{1,3}/(s|sec|min|h)\b", "per", text)  # `time/s` is a time, m/s none
    return set(re.findall(r"[^\W\d_]+", text))


def _is_ordered(values: Floats, both_ways: bool) -> bool:
    """Whether the values move one way, apart from the odd restart."""
    steps = np.diff(values)
    up, down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(up > 9 * down or (both_ways and down > 9 * up))


def _is_steady(values: Floats) -> bool:
    """Whether the values count in even steps, allowing for rounding, gaps and wrapping round."""
    steps = np.diff(values)
    if steps.size < 2 or not (step := np.median(steps)):
        return False
    tolerance = 0.55 if steps.size >= 20 else 0.01
    return bool(np.mean(np.abs(steps - step) <= tolerance * abs(step)) >= 0.9)


def tick(channel: Channel, first: float) -> float | None:
    """The seconds in one unit of a numeric time column, if its heading or its size tells."""
    words = _words(channel)
    if "sample" in _words(Channel(channel.name)):
        return None
    if units := {SECONDS[word] for word in words & set(SECONDS)}:
        return units.pop() if len(units) == 1 else None
    if words & TIME_WORDS:
        since_1970 = (unit for unit in (1, 1e-3, 1e-6, 1e-9) if is_unix_time(first * unit))
        return next(since_1970, None)
    return None


def is_unix_time(seconds: float) -> bool:
    """Whether this many seconds since 1970 is a time from 1998 to 2065."""
    return bool(9e8 < seconds < 3e9)


def is_called_time(channel: Channel) -> bool:
    return bool(_words(channel) & TIME_WORDS)


def is_called_count(channel: Channel) -> bool:
    """Whether the name is that of a counter, or of a part of the second, day or year."""
    words = _words(channel)
    counts = INDEX_WORDS | CALENDAR | {"quarter", "period", "slot"}
    return bool(words & counts) or (bool(words) and words <= set(SECONDS))


def clock_among(channels: Sequence[Channel]) -> int | None:
    """The position of the column that best tells the time."""
    clocks = [i for i, channel in enumerate(channels) if channel.role is Role.CLOCK]
    return min(clocks, key=lambda i: not is_called_time(channels[i]), default=None)

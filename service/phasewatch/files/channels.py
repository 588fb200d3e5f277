"""A file's columns, channels or variables: which are clocks, and which the user has chosen."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasewatch.files.errors import UnreadableFile, listing, printable
from phasewatch.files.options import Request
from phasewatch.files.timing import run_together
from phasewatch.signals.samples import Floats

MAX_CHANNELS = 5000
UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|-*|%|.?[CF]|deg ?[CF]?|hPa|[pnuµμmk]?(s|V|A|g|m|N|W|Pa|Hz|bar|m/s.{0,2})"
    r"|(milli|micro)?(sec(ond)?|volt|amp(ere)?)s?|min|mmHg|bpm|rpm|dB|ppm|counts|units?|sequence"
    r"|[hms:.]{5,}|[-\d.e]+ ?[mu]?s(ec)?"
)
# As in `Flow (l/s)`, `Flow[l/s]` and `Temp, °C (S/N 1)`.
_AFTER_NAME = re.compile(r"(?<=.)( \(|\[|, |\()([^\s()\[\],]{1,12})(?:[)\]]?$| \()")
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
    *("unix", "unixtime", "utc", "created", "hhmm", "hhmmss", "hrmn"),
    *("zeit", "temps", "tiempo", "tempo", "tijd", "время", "时间", "時間"),
}
INDEX_WORDS = {
    *("index", "idx", "i", "n", "no", "nr", "id", "row", "sample", "samples", "frame", "step"),
    *("seq", "sequence", "counter", "tick", "beat", "date", "datum", "fecha", "yyyymm", "unnamed"),
}
DATE_WORDS = {"date", "datetime", "datum", "fecha", "yyyymm", "yearmonth", "month", "period"}
CALENDAR = {"year", "month", "day", "hour", "minute", "second", "week", "weekday"}
# The parts of a date that may have columns of their own: their other names, and greatest value.
PARTS = {
    "year": ("yr yy yyyy jahr", 9999),
    "month": ("mo mon mm monat", 12),
    "quarter": ("qtr", 4),
    "day": ("dy dd da tag", 31),
    "day of year": ("doy jday dayofyear day_of_year", 366),
    "hour": ("hr hh stunde", 24),
    "minute": ("min mn mi mm", 59),
    "second": ("sec ss", 60),
}
PART_NAMES = {name for part, (others, _) in PARTS.items() for name in (part, *others.split())}
SAMPLED_RUNS, RUN = 8, 200


class Role(Enum):
    SIGNAL = auto()
    CLOCK = auto()  # a time or an index
    OTHER = auto()  # text, or nothing


@dataclass(frozen=True)
class Channel:
    name: str = ""
    role: Role = Role.SIGNAL
    aliases: tuple[str, ...] = ()
    unit: str | None = None
    guessed: bool = False
    """Whether it is a clock only for its rise, which a meter's reading has too."""


@dataclass(frozen=True)
class Choice:
    positions: list[int]
    """Those of the channels, and then those of the inputs."""
    channels: list[Channel]
    """Each under its label: a name that finds it again."""
    inputs: int
    offered: list[str]
    notes: list[str]


def choose(channels: Sequence[Channel], request: Request) -> Choice:
    """The channels that the user asked for, or else the signals. Never a guess."""
    if len(channels) > MAX_CHANNELS:
        raise UnreadableFile(f"The file holds more than {MAX_CHANNELS:,} signals.")
    labels = _labels(channels)
    signals = [i for i, channel in enumerate(channels) if channel.role is Role.SIGNAL]
    clocks = [i for i, channel in enumerate(channels) if channel.role is Role.CLOCK]

    def refusal(problem: str, among: list[int], option: str = "column") -> UnreadableFile:
        names = [labels[i] for i in among]
        every = ", or to '*' for all" if len(names) > 1 and request.take != "one" else ""
        advice = f" Set the {option} option to one of: {listing(names)}{every}." if names else ""
        return UnreadableFile(f"{problem}.{advice}", names)

    def find(wanted: str, option: str) -> list[int]:
        found = _named(channels, labels, wanted)
        several = not found and request.take != "one"
        found = found or _matching(labels, signals, wanted) or _matching(labels, clocks, wanted)
        if not found:
            raise refusal(
                f"The file has no column '{printable(wanted)}'", signals or clocks, option
            )
        if len(found) > 1 and not several:
            raise refusal(f"'{printable(wanted)}' fits several columns", found, option)
        return found

    inputs = dict.fromkeys(i for wanted in request.input for i in find(wanted, "input"))
    asked = dict.fromkeys(i for wanted in request.column for i in find(wanted, "column"))
    chosen = [i for i in asked or signals if i not in inputs]
    if len(chosen) > 1 and (
        request.take == "one" or not (asked or inputs or request.take == "all")
    ):
        raise refusal(f"The file has {len(signals)} signals", signals)
    if not chosen and inputs:
        raise refusal("The inputs leave no channel", [i for i in signals if i not in inputs])
    if not chosen and clocks:
        raise refusal("The file's only numbers look like a time or an index", clocks)
    if not chosen:
        raise refusal("The file holds no series of real numbers", [])
    notes = [
        f"'{labels[i]}' looks like a time or an index, not a signal." for i in asked if i in clocks
    ]
    if not asked or "*" in request.column:
        notes += [
            f"Took {labels[i]} for a time or an index."
            for i in clocks
            if channels[i].guessed or not channels[i].name
        ]
    chosen += inputs
    named = [replace(channels[i], name=labels[i], unit=_unit(channels[i])) for i in chosen]
    return Choice(chosen, named, len(inputs), [labels[i] for i in signals or clocks], notes)


def _labels(channels: Sequence[Channel]) -> list[str]:
    """Each channel's name, with its position added where the name alone would not find it."""
    names = [printable(channel.name) for channel in channels]
    uses = Counter(names)
    labels = []
    for number, name in enumerate(names, 1):
        if not name:
            name = f"column {number}"
        elif uses[name] > 1 or re.search(r"(^column \d+|\(column \d+\))$", name):
            name = f"{name} (column {number})"
        labels.append(name)
    return labels


def _unit(channel: Channel) -> str | None:
    if channel.unit and channel.unit.strip():
        return printable(channel.unit)
    found = _AFTER_NAME.search(channel.name[:200])
    # `CO(GT)` and `Flow, north` have no unit.
    sure = found and (found[1] in (" (", "[") or UNIT.fullmatch(found[2]))
    return printable(found[2]) if found and sure else None


def _named(channels: Sequence[Channel], labels: list[str], wanted: str) -> list[int]:
    """Positions that `wanted` names, by the strictest reading that fits any."""
    if wanted in labels:
        return [labels.index(wanted)]
    key = _folded(wanted)
    number = re.fullmatch(r"(column )?([0-9]+)", key)
    if number and 1 <= int(number[2]) <= len(channels):
        return [int(number[2]) - 1]
    for spellings in (
        ([c.name] for c in channels),
        (list(c.aliases) for c in channels),
        ([re.sub(r"[(\[][^(\[]*$", "", c.name)] for c in channels),  # without its unit
        (re.split(r"[(\[,]", c.name)[:1] for c in channels),
    ):
        if found := [i for i, names in enumerate(spellings) if key in map(_folded, names)]:
            return found
    return []


def _matching(labels: list[str], among: list[int], wanted: str) -> list[int]:
    pattern = re.sub(r"[\[?]", r"[\g<0>]", _folded(wanted))
    return [i for i in among if "*" in pattern and fnmatchcase(_folded(labels[i]), pattern)]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).strip("'\"")


def with_roles(channels: Sequence[Channel], samples: Sequence[Floats | None]) -> list[Channel]:
    """Mark the numeric columns that are clocks; `samples` has some values of each, in order.

    A name is not enough, since `T` may be a temperature and `time` a reaction time. A steady rise
    is enough, unless that leaves no signal and the column's name does not suggest a clock either.
    """
    named, steady, counting, uneven = set(), set(), set(), set()
    timed = {i for i, channel in enumerate(channels) if channel.role is Role.CLOCK}
    stamped = bool(timed)
    parts = {place: part for part, place in calendar_parts(channels).items()}
    for position, (channel, values) in enumerate(zip(channels, samples, strict=True)):
        if values is None or channel.role is not Role.SIGNAL:
            continue
        values, words = values[np.isfinite(values)], _words(channel)
        in_seconds = bool(words) and words <= set(SECONDS)
        hinted = in_seconds or bool(words & (TIME_WORDS | INDEX_WORDS))
        if re.match(r"T(?![^\W\d_])", channel.name) and not words & set(SECONDS):
            hinted = len(words & TIME_WORDS) > 1  # a body that cools runs one way too
        ordered = _is_ordered(values, both_ways=len(channels) > 1)
        part = parts.get(position)
        if part in ("minute", "second") and position - 1 not in named:
            part = None
        if channel.name.lower() == "hr" and not _is_ordered(values, both_ways=True, times=2):
            part = None  # a heart rate
        if _is_calendar(channel, values, part, ordered):
            named.add(position)
            timed.add(position)
        elif hinted and ordered:
            named.add(position)
            timed |= {position} if in_seconds or words & (TIME_WORDS | DATE_WORDS) else set()
            if words & set(SECONDS) and not _is_steady(values):
                uneven.add(position)
        elif _is_steady(values):
            steady.add(position)
        if position in named | steady and (not words or _counts_rows(values, hinted)):
            counting.add(position)
    if timed:  # beside a time, what rises is a meter's total, unless it only numbers the rows
        named, steady = named & (timed | counting), steady & counting
    signals = {i for i, channel in enumerate(channels) if channel.role is Role.SIGNAL} - named
    if signals == steady:
        has_clock = named or any(channel.role is Role.CLOCK for channel in channels)
        steady = {i for i in steady if not channels[i].name and len(channels) > 1}
        if not has_clock and len(signals) > 1:
            steady = set()
    guessed = {i for i in steady if _words(channels[i]) and not is_called_time(channels[i])}
    guessed |= uneven & named if stamped else set()  # as a pump's running hours are
    return [
        replace(channel, role=Role.CLOCK, guessed=i in guessed) if i in named | steady else channel
        for i, channel in enumerate(channels)
    ]


def calendar_parts(channels: Sequence[Channel]) -> dict[str, int]:
    """The columns whose names are those of a date's parts. `min` is one only after the hour."""
    parts: dict[str, int] = {}
    for position, channel in enumerate(channels):
        name = channel.name.lower()
        before = next((part for part in parts if parts[part] == position - 1), None)
        for part, (others, _) in PARTS.items():
            short = name in others.split() and not (
                name == "mm" and (part == "month") == ("hour" in parts)
            )
            placed = before == {"minute": "hour", "second": "minute"}.get(part, before)
            if part not in parts and (name == part or (short and placed)):
                parts[part] = position
                break
    if "year" in parts and len(parts.keys() & {"month", "quarter", "day", "day of year"}):
        return parts
    timely = ("hour", "minute", "second")
    return {
        p: i for p, i in parts.items() if p in timely or channels[i].name.lower() == p in CALENDAR
    }


def _is_calendar(channel: Channel, values: Floats, part: str | None, ordered: bool) -> bool:
    """Whether the column holds a part of the date, or dates such as 20240321."""
    if not np.array_equal(values, values.round()):
        return False
    if channel.name.lower() in CALENDAR or (ordered and np.isfinite(run_together(values)).all()):
        return True
    return part is not None and bool(((values >= 0) & (values <= PARTS[part][1])).all())


def _counts_rows(values: Floats, hinted: bool) -> bool:
    """Whether the values step by one or, under an index's name, by one and the same number."""
    steps = np.diff(values)
    step = np.median(steps) if steps.size else 0
    return bool(np.mean(steps == step) >= 0.9 and (hinted or abs(step) == 1)) if step else hinted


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


def _is_ordered(values: Floats, both_ways: bool, times: int = 9) -> bool:
    """Whether the values move one way, apart from the odd restart."""
    steps = np.diff(values)
    up, down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(up > times * down or (both_ways and down > times * up))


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
    if words & (TIME_WORDS | DATE_WORDS):
        since_1970 = (unit for unit in (1, 1e-3, 1e-6, 1e-9) if is_unix_time(first * unit))
        return next(since_1970, None)
    return None


def is_unix_time(seconds: float) -> bool:
    """Whether this many seconds since 1970 is a time from 1998 to 2065."""
    return bool(9e8 < seconds < 3e9)


def is_called_time(channel: Channel) -> bool:
    return bool(_words(channel) & TIME_WORDS)


def is_called_date(channel: Channel) -> bool:
    return "date" in channel.name.lower() or bool(_words(channel) & DATE_WORDS)


def is_called_count(channel: Channel) -> bool:
    """Whether the name is that of a counter, or of a part of the second, day or year."""
    words = _words(channel)
    counts = INDEX_WORDS | CALENDAR | {"quarter", "period", "slot"}
    return bool(words & counts) or (bool(words) and words <= set(SECONDS))

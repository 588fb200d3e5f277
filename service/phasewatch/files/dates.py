"""Dates and times of day that are written as text. Polars parses them; this finds their format."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.options import Request
from phasewatch.files.timing import Times, runs_backwards, without_year
from phasewatch.signals.samples import Floats
from phasewatch.signals.zones import DAY, HOUR, zone_with

LONGEST = 80  # characters in a date or a number
TRIED = 5000
SPELLINGS = 4  # in one column
YEAR = 365 * DAY
PIVOT = 50  # from here, a year of two digits is in the 1900s
CLEARLY = 1.5  # times as uneven as the best order of day and month, which rules another out
UNREAD = 0.1  # of the cells: with more, the format is not theirs

# The ways to write a date, in strptime's letters. `-` stands for any mark between two fields, `/`
# for one that is no space, and `|` for one that is no point either: 1.2.24 is written one way only.
# `b` is a month's name, and `B` any word in its place: a date that cannot be read is still a date.
_MONTH = (
    r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?i:uary|ruary|ch|il|e|y|ust|\w*ber)?"
)
_FIELDS = {
    "Y": r"\d{4}",
    "y": r"\d\d",
    "m": r"\d\d?",
    "d": r"\d\d?",
    "b": _MONTH,
    "B": r"[^\W\d_]{3,9}",
}
_MARKS = {"-": r"(?:[-/.]|[.,]? +)", "/": "[-/.]", "|": "[-/]", "_": "[-/ ]", " ": " +"}
_DATES = {
    "dmy": ("d-m-Y", "d/m/y", "d-B-Y", "d_B_y", "dbY", "m|Y", "b-Y", "b|y", "d-b"),
    "mdy": ("m_d_Y", "m|d|y", "B d-Y", "b-d-Y", "b d"),
    "ymd": ("Y-m-d", "y|m|d", "Y-b-d", "Y|m", "Y-b"),
}
_WITH_TIME = {"dmy": ("d/m",), "mdy": ("m|d",), "ymd": ("Ymd",)}  # alone, these may be numbers
_ZONE = r"(?: ?[AP]M)?(?:Z| ?[-+]\d\d(?::?\d\d)?| [A-Z]{3,4})?"
_TIME = rf"\d{{1,4}}(?::\d\d?){{1,2}}(?:\.\d+)?{_ZONE}"
_TIME_AFTER_DATE = rf"{_TIME}|(?:\d\d?(?:[-.]\d\d){{1,2}}|\d{{4}}|\d{{6}}){_ZONE}"
# Other spellings, each with the plain one that it stands for. Python and Polars both read these.
_REWRITES = (
    (r'^="+(.*)', "${1}"),  # as a spreadsheet is told to leave text alone
    ("[\xa0\u202f]", " "),
    (r"(?i)^(\[?)(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", "${1}"),
    (r" - \d[-\d./: ]+$", ""),  # an interval stands at its start
    (r"(\d)(?:st|nd|rd|th)\b", "${1}"),
    (r"(\d) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]?", "${1}-${2}-${3}"),
    (r"( \d\d?)[h时時](\d\d)分?$", "${1}:${2}"),
    (r"(:\d\d),(\d)", "${1}.${2}"),
    (r"([ T]\d\d?:\d\d:\d\d|^\d\d?:\d\d:\d\d):(\d+)", "${1}.${2}"),
    (r"(?i)([AP])\.M\.?", "${1}M"),
    (r"(?i)(T\d\d| \d\d?)( ?[AP]M)$|(T\d\d)$", "${1}${3}:00${2}"),
    (r"(?:GMT|UTC)([-+])(\d)(:\d\d)?$", "${1}0${2}${3}"),
    # Beside an offset, the zone's name adds nothing.
    (r"(:\d\d[.\d]* ?)(?:GMT|UTC)?([-+][\d:]+)(?: \(.*\)|\[.*\]| [A-Z]+)?$", "${1}${2}"),
    (r"^(\[?\w+ +\d+) ([\d:.]+)( \w+)? (\d{4})(\]?)$", "${1} ${4} ${2}${3}${5}"),  # C's ctime
    (r"^(\d{4})[- ]?M(\d\d)$", "${1}-${2}"),
    (r"(?i)^(Q\d)[- ](\d{4})$", "${2}${1}"),
    *((rf"(?i)^(\d{{4}})[- ]?Q{n + 1}$", f"${{1}}-{3 * n + 1:02}") for n in range(4)),
    (r"^(\d{4})[- ]?W(\d\d)$", "${1}-W${2}-1"),
)
_IN_PYTHON = [(re.compile(old), re.sub(r"\$\{(\d)\}", r"\\g<\1>", new)) for old, new in _REWRITES]


@cache
def _pattern(spelling: str, group: str = "(?:{})") -> str:
    marks = {**_MARKS, "m": r"\d\d", "d": r"\d\d"} if spelling == "Ymd" else _MARKS
    fields = _FIELDS | marks
    return "".join(group.format(fields[c]) if c in _FIELDS else marks[c] for c in spelling)


_DATE, _SHORT = (
    "|".join(_pattern(spelling) for spellings in table.values() for spelling in spellings)
    for table in (_DATES, _WITH_TIME)
)
_STAMP = re.compile(
    rf"\[?(?:(?P<date>{_DATE}|(?:{_SHORT})(?=\.?,? +\d\d?:|(?<=\d{{8}})[ T_:]\d))"
    rf"(?:(?:\.?,?[ T_:-]+| at )(?P<time>{_TIME_AFTER_DATE}))?"
    rf"|(?P<first>{_TIME})(?:,? (?P<then>{_DATE}))?|\d{{4}}-W\d\d-\d)\]?",
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"(?i)\d\d?(\D?)\d\d?(?:(\1|[.:])\d\d?(\.\d+)?)?( ?[AP]M)?( ?[-+]\d\d(?::?\d\d)?)?(Z| [A-Z]+)?"
)
MIDNIGHT = r"([ T]|^|\d{8}:)24(:\d\d|00$)"
SEPT = r"(?i)(sep)t\b"  # as British English shortens it
_OFFSET = r"([-+])(\d\d):?(\d\d)?\]?$"


def as_stamp(cell: str) -> re.Match[str] | None:
    """The cell's `date` and `time`, or its time `first` and `then` its date, if it has either."""
    if len(cell) > LONGEST or not re.search(r"\d\d|\d:\d|\d[-/.]\d", cell):
        return None
    if found := _STAMP.fullmatch(cell):
        return found
    for spelling, plain in _IN_PYTHON:
        cell = spelling.sub(plain, cell)
    return _STAMP.fullmatch(cell)


def read_stamps(stamps: pl.Series, request: Request) -> Times | None:
    """The times of a column of stamps, or None if they cannot be read.

    01/02/2024 is read in the order of day and month that makes the times run evenly.
    """
    if not stamps.count():
        return None
    written, *_ = top = stamps.drop_nulls()[:4].to_list()
    for rewrite, (spelling, plain) in zip(_REWRITES, _IN_PYTHON, strict=True):
        if any(spelling.sub(plain, stamp[:LONGEST]) != stamp[:LONGEST] for stamp in top):
            stamps = stamps.str.replace_all(*rewrite)
            top = stamps.drop_nulls()[:4].to_list()
    first = top[0]
    if re.fullmatch(r"\d+(:\d\d?){1,2}(\.\d+)?", first):
        return _of_day(_elapsed(stamps, first))
    if not (formats := _formats(first)):
        return None
    formats = {request.dates: formats[request.dates]} if request.dates in formats else formats
    some = stamps.gather_every(len(stamps) // TRIED + 1)
    readings = _likely({order: _seconds(some, order, formats[order]) for order in formats})
    (order, best), *rivals = readings.items()
    seconds = best if len(some) == len(stamps) else _seconds(stamps, order, formats[order])
    if np.isnan(seconds).sum() - stamps.null_count() > max(1, UNREAD * len(stamps)):
        return None
    if not order:
        return _of_day(seconds)
    if all(np.array_equal(best, rival, equal_nan=True) for _, rival in rivals):
        zone = _zone(stamps, seconds, formats[order])
        if re.search("%[YyG]", formats[order]):
            return Times(seconds, dated=True, zone=zone)
        return replace(without_year(seconds), zone=zone)
    doubt = (
        f"The date in '{printable(written)}' can be read in several orders. Set the dates option "
        f"to {' or '.join(readings)}"
    )
    if request.rate or all(np.nanmax(abs(np.diff(best - r)), initial=0) < 1 for _, r in rivals):
        origin = np.nanmin(seconds) // DAY * DAY
        return Times(seconds - origin, of_day=True, notes=(f"{doubt} for dates in the results.",))
    raise UnreadableFile(f"{doubt}.")


def _likely(readings: dict[str, Floats]) -> dict[str, Floats]:
    """Those that explain the most cells, do not step by years, and are not clearly less even."""
    ranks = {}
    for order, seconds in readings.items():
        steps = np.diff(np.unique(seconds[np.isfinite(seconds)]))
        usual = np.median(steps) if steps.size else 0
        unevenness = np.nansum(np.abs(np.diff(seconds))) / (usual * steps.size) if usual else 1
        ranks[order] = (np.isnan(seconds).sum(), usual >= YEAR), unevenness
    best, evenest = min(ranks.values())
    return {o: readings[o] for o, (r, u) in ranks.items() if r == best and u <= CLEARLY * evenest}


def _elapsed(stamps: pl.Series, first: str) -> Floats:
    """h:m:s, m:s.f or h:m, where the hours may pass 24."""
    count = first.count(":")
    parts = stamps.str.split_exact(":", 2).struct.unnest().cast(pl.Float64, strict=False)
    left, middle, right = (part.to_numpy() for part in parts)
    minutes = 60 * left + middle
    short = minutes * (60 if count == 1 and "." not in first else 1)
    return np.asarray(np.where(np.isnan(right), short, 60 * minutes + right))


def _of_day(seconds: Floats) -> Times:
    """Times with no date, carried on over each midnight."""
    way, known = -1 if runs_backwards(seconds) else 1, np.isfinite(seconds)
    steps = way * np.diff(seconds[known], prepend=seconds[known][:1])
    usual = np.median(np.abs(steps[:TRIED])) if steps.size else 0
    midnights = steps < max(-80_000, min(usual + 1 - DAY, -DAY / 3))
    days = np.zeros(seconds.size)
    days[known] = way * np.cumsum(midnights)
    return Times(seconds + DAY * (days - days.min()), of_day=True)


def _formats(stamp: str) -> dict[str, str]:
    """The strptime formats that the stamp may have, by their order of day, month and year."""
    if re.fullmatch(r"\d{4}-W\d\d-\d", stamp):
        return {"ymd": "%G-W%V-%u"}
    if len(stamp) > LONGEST or not (found := _STAMP.fullmatch(stamp)):
        return {}
    date, time = ("date", "time") if found["date"] else ("then", "first")
    clock = {}
    if found[time]:
        if not (parts := _CLOCK.fullmatch(found[time])):
            return {}
        mark, _, _, half, offset, name = parts.groups("")
        hours = f"%{'I' if half else 'H'}{mark}%M" + (
            "" if parts[2] is None else f"{parts[2]}%S%.f"
        )
        zone = (offset and " " * offset.count(" ") + "%#z") + name
        clock = {found.span(time): hours + (half and half[:-2] + "%p") + zone}
    if not found[date]:
        return {"": _filled_in(stamp, clock)} if clock else {}
    formats: dict[str, str] = {}
    for order in _DATES:
        for spelling in _DATES[order] + _WITH_TIME[order]:
            if fields := re.compile(_pattern(spelling, "({})")).fullmatch(stamp, *found.span(date)):
                letters = enumerate(filter(str.isalpha, spelling), 1)
                spans = {
                    fields.span(number): "%" + letter.replace("b", "B")
                    for number, letter in letters
                }
                formats.setdefault(order, _filled_in(stamp, spans | clock))
    return formats


def _filled_in(stamp: str, spans: dict[tuple[int, int], str]) -> str:
    for (start, end), directive in sorted(spans.items(), reverse=True):
        stamp = stamp[:start] + directive + stamp[end:]
    return stamp


def _seconds(stamps: pl.Series, order: str, form: str) -> Floats:
    """The spelling may change: CET becomes CEST, Z an offset, and midnight a bare date or 24:00."""
    seconds = _parsed(stamps, form)
    odd = np.flatnonzero(np.isnan(seconds))
    if not odd.size:
        return seconds
    rest = stamps.gather(odd)
    if rest.str.contains(MIDNIGHT).any():
        seconds[odd] = _parsed(rest.str.replace(MIDNIGHT, "${1}00$2"), form) + DAY
    if rest.str.contains(SEPT).any():
        seconds[odd] = np.fmax(
            seconds[odd], _seconds(rest.str.replace_all(SEPT, "$1"), order, form)
        )
    some = rest.gather_every(odd.size // 50 + 1).drop_nulls().str.replace_all(r"\d", "0")
    for shape, _ in Counter(some).most_common(SPELLINGS):
        other = _formats(shape).get(order, "")
        if other != form and re.search("%[Yy]", other) and re.search("%[Yy]", form):
            seconds[odd] = np.fmax(seconds[odd], _parsed(rest, other))
    return seconds


def _parsed(stamps: pl.Series, form: str) -> Floats:
    if form.endswith("%#z") and re.search(r"[-+]\d\d:\d\d$", str(stamps.first())):
        # Polars is slow with offsets, of which a column has few.
        endings = stamps.str.slice(-6).rle().struct.unnest()
        offsets = np.repeat(_offsets(endings["value"]), endings["len"].to_numpy())
        if endings["value"].str.contains(r"^[-+]\d\d:\d\d$").fill_null(True).all():
            return np.asarray(_parsed(stamps.str.head(-6), form[:-3]) - offsets)
    dated = re.search("%[mBG]", form)
    lacking = {"%Y": "2000" if dated else "1970", "%m": "01", "%d": "01"}
    for field, present in ("%Y", "%[YyG]"), ("%m", "%[mBG]"), ("%d", "%[dG]"):
        if not re.search(present, form):
            stamps, form = f"{lacking[field]} " + stamps, f"{field} {form}"
    # Polars is seven times as fast if told the number of decimals, which mostly stays the same.
    decimals = re.search(r":\d\d\.(\d{9}|\d{6}|\d{3})", str(stamps.first()))
    fixed = form.replace("%.f", f".%{len(decimals[1])}f" if decimals else "")
    short = fixed.replace("%B", "%b")  # which is faster too
    for tried in dict.fromkeys((short, fixed, form)):
        try:
            moments = stamps.str.to_datetime(tried, time_unit="us", strict=False, cache=False)
        except pl.exceptions.PolarsError:  # an unusual spelling costs the clock, not the signal
            return np.full(len(stamps), np.nan)
        if moments.null_count() == stamps.null_count():
            break
    if "%y" in form and (early := moments.dt.year() >= 2000 + PIVOT).any():
        moments = moments.dt.offset_by("-100y").zip_with(early.fill_null(False), moments)
    return np.asarray(moments.dt.epoch("us").to_numpy() / 1e6)


def _zone(stamps: pl.Series, seconds: Floats, form: str) -> str | None:
    """The zone that the stamps' endings tell. A name such as CET tells none."""
    if not re.search(r"(%#z|Z|UTC|GMT)\]?$", form):
        return None
    tails = stamps.str.slice(-6) if "%#z" in form else stamps[:1]
    changes = (tails != tails.shift()).fill_null(True).arg_true().to_numpy().astype(np.int64)
    rows = np.unique(np.append(changes, changes - 1) % len(stamps))
    rows = rows[np.isfinite(seconds[rows])]
    if not rows.size:
        return None
    return zone_with(seconds[rows], np.nan_to_num(_offsets(stamps.gather(rows))))


def _offsets(stamps: pl.Series) -> Floats:
    """The seconds by which each is ahead of UTC; NaN for one that does not end in an offset."""
    sign, hours, minutes = stamps.str.extract_groups(_OFFSET).struct.unnest()
    ahead = HOUR * (sign + hours).cast(pl.Float64, strict=False)
    return (ahead + 60 * (sign + minutes).cast(pl.Float64, strict=False).fill_null(0)).to_numpy()

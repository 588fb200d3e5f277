"""Finding the times in a table: dates in one column or several, as text or as numbers."""

import re
from collections import Counter

import numpy as np
import polars as pl

from phasewatch.files.errors import UnreadableFile, printable
from phasewatch.files.options import Request
from phasewatch.files.timing import Times
from phasewatch.signals.samples import Floats

DATE = re.compile(r"(\d{1,4})([-/. ])(\d\d?|[A-Za-z]{3})\2(\d{1,4})")
TIME = re.compile(r"(?i)(?<![\d.])\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AP]M)?( ?[-+]\d\d(?::?\d\d)?)?")
COLON_FRACTION = r"(\d:\d\d:\d\d):(\d{3})"
LONGEST = 64  # characters in a date or a number
TRIED = 5000
SPELLINGS = 4  # in one column
YEAR = 365 * 86400
CLEARLY = 1.5  # times as uneven as the best order of day and month, which rules another out


def read_stamps(stamps: pl.Series, request: Request) -> Times | None:
    """The times of a column of stamps. Dates with no zone are taken as UTC.

    01/02/2024 is read in the order of day and month that makes the times run evenly.
    """
    if not (first := stamps.drop_nulls().first()):
        return None
    for written, plain in ((r"(\d),(\d)", "$1.$2"), (r"( \d\d)\.(\d\d)\.(\d\d)$", "$1:$2:$3")):
        if re.search(written, str(first)) and (":" in str(first)) != (":" in plain):
            stamps = stamps.str.replace(written, plain)
    if re.search(COLON_FRACTION, str(first)):
        stamps = stamps.str.replace(COLON_FRACTION, "$1.$2")
    first = str(stamps.drop_nulls().first())
    if re.fullmatch(r"\d+(:\d\d?){1,2}(\.\d+)?", first):
        return Times(_elapsed(stamps, first))
    patterns = _patterns(first)
    patterns = {request.dates: patterns[request.dates]} if request.dates in patterns else patterns
    some = stamps.gather_every(len(stamps) // TRIED + 1)
    readings = _likely({order: _seconds(some, order, patterns[order]) for order in patterns})
    (order, best), *rivals = readings.items()
    seconds = _seconds(stamps, order, pattern := patterns[order])
    if not re.search("%[Yy]", pattern):
        return Times(seconds)
    if all(np.array_equal(best, rival, equal_nan=True) for _, rival in rivals):
        zoned = "%#z" in pattern or first.endswith(("Z", "UTC", "GMT"))
        return Times(seconds, dated=True, zone="UTC" if zoned else None)
    doubt = (
        f"The date in '{printable(first)}' can be read in several orders. Set the dates option to "
        f"{' or '.join(readings)}"
    )
    if request.rate or all(np.nanmax(abs(np.diff(best - r)), initial=0) < 1 for _, r in rivals):
        return Times(seconds - np.nanmin(seconds), notes=(f"{doubt} for dates in the results.",))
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
    """h:m:s, m:s.f or h:m, where the hours may pass 24 or start again at midnight."""
    parts = stamps.str.split(":").list.reverse().cast(pl.List(pl.Float64), strict=False)
    second, minute, hour = (parts.list.get(place, null_on_oob=True) for place in range(3))
    seconds = (second + 60 * minute + 3600 * hour.fill_null(0)).to_numpy(writable=True)
    if first.count(":") == 1 and "." not in first:
        seconds *= 60
    steps = np.diff(seconds)
    way = -1 if (steps < 0).sum() > 9 * (steps > 0).sum() else 1  # the newest may come first
    seconds[1:] += way * 86400 * np.cumsum(way * steps < -80000)
    return seconds


def _patterns(stamp: str) -> dict[str, str]:
    """The strptime formats that the stamp may have, by their order of day, month and year."""

    def clock(time: re.Match[str]) -> str:
        seconds, _, half, zone = time.groups("")
        hours = ("%I:%M" if half else "%H:%M") + (seconds and ":%S%.f")
        return hours + (half and half[:-2] + "%p") + (zone and " " * zone.count(" ") + "%#z")

    pattern = TIME.sub(clock, stamp.replace("%", "%%"), count=1)
    if not (date := DATE.search(pattern)):
        pattern = re.sub(r"^[A-Za-z]{3,9} \d\d?(,?) \d{4}", r"%B %d\1 %Y", pattern)
        return {"": re.sub(r"^\d{4}-\d\d$", "%Y-%m", pattern)}
    left, mark, middle, right = date.groups()
    month, year = "%m" if middle.isdigit() else "%b", "%Y" if 4 in (len(left), len(right)) else "%y"
    fields = {"d": "%d", "m": month, "y": year}
    orders = ["dmy", "mdy", "ymd"][: 2 if len(right) == 4 else 3]
    if len(left) == 4 or mark == "." or not middle.isdigit():  # these are written one way only
        orders = ["ymd" if len(left) == 4 else "dmy"]
    return {o: pattern.replace(date[0], mark.join(fields[f] for f in o), 1) for o in orders}


def _seconds(stamps: pl.Series, order: str, pattern: str) -> Floats:
    """The spelling may change: CET becomes CEST, Z an offset, and midnight a bare date."""
    seconds = _parsed(stamps, pattern)
    odd = np.flatnonzero(np.isnan(seconds))
    some = stamps.gather(odd[:: odd.size // 50 + 1]).drop_nulls()
    others = Counter(_patterns(stamp).get(order, "") for stamp in some if len(stamp) <= LONGEST)
    for other, _ in others.most_common(SPELLINGS):
        if other != pattern and re.search("%[Yy]", other) and re.search("%[Yy]", pattern):
            seconds[odd] = np.fmax(seconds[odd], _parsed(stamps.gather(odd), other))
    return seconds


def _parsed(stamps: pl.Series, pattern: str) -> Floats:
    if "%d" not in pattern:
        day, form = ("01 ", "%d ") if "%Y" in pattern else ("1970-01-01 ", "%Y-%m-%d ")
        stamps, pattern = day + stamps, form + pattern
    # Polars is seven times as fast if told the number of decimals, which mostly stays the same.
    decimals = re.search(r":\d\d\.(\d{9}|\d{6}|\d{3})", str(stamps.first()))
    fixed = pattern.replace("%.f", f".%{len(decimals[1])}f" if decimals else "")
    for form in dict.fromkeys((fixed, pattern)):
        try:
            moments = stamps.str.to_datetime(form, time_unit="us", strict=False, cache=False)
        except pl.exceptions.PolarsError:  # an unusual spelling costs the clock, not the signal
            return np.full(len(stamps), np.nan)
        if moments.null_count() == stamps.null_count():
            break
    return np.asarray(moments.dt.epoch("us").to_numpy() / 1e6)

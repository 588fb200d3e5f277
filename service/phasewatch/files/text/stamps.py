"""Dates and times of day as seconds."""

import re

import numpy as np
import polars as pl

from phasewatch.signals.samples import Floats

DATE = re.compile(r"(\d{1,4})([-/. ])(\d\d?|[A-Za-z]{3})\2(\d{1,4})")
TIME = re.compile(
    r"(?<![\d.])\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AP]M)?( ?[-+]\d\d:?\d\d)?", re.IGNORECASE
)
TRIED = 5000


def seconds_of(stamps: pl.Series) -> Floats:
    """Seconds from an arbitrary origin; NaN for a cell that is not written like the first.

    01/02/2024 is read in whichever order of day and month makes the times run more evenly.
    """
    first = stamps.drop_nulls().first()
    if not isinstance(first, str):
        return np.full(len(stamps), np.nan)
    if "," in first:
        stamps, first = (
            stamps.str.replace(r"(\d),(\d)", "$1.$2"),
            re.sub(r"(\d),(\d)", r"\1.\2", first),
        )
    if re.search(r" \d\d\.\d\d\.\d\d$", first) and ":" not in first:  # 18.00.00
        stamps = stamps.str.replace(r"\.(\d\d)\.(\d\d)$", ":$1:$2")
        first = first[:-6] + first[-6:].replace(".", ":")
    if re.fullmatch(r"\d+(:\d\d?){1,2}(\.\d+)?", first):
        return _elapsed(stamps, first)

    def unevenness(pattern: str) -> tuple[int, float]:
        seconds = _parsed(stamps[:TRIED], pattern)
        return int(np.isnan(seconds).sum()), float(np.nansum(np.abs(np.diff(seconds))))

    return _parsed(stamps, min(_patterns(first), key=unevenness))


def _elapsed(stamps: pl.Series, first: str) -> Floats:
    """h:m:s, m:s.f or h:m, where the hours may pass 24 or start again at midnight."""
    parts = stamps.str.split(":").list.reverse()
    seconds = np.zeros(len(stamps))
    for place in range(3):
        part = parts.list.get(place, null_on_oob=True)
        seconds += (
            60**place
            * (part.fill_null("0") if place == 2 else part)
            .cast(pl.Float64, strict=False)
            .to_numpy()
        )
    if first.count(":") == 1 and "." not in first:
        seconds *= 60
    seconds[1:] += 86400 * np.cumsum(np.diff(seconds) < -80000)
    return seconds


def _patterns(stamp: str) -> list[str]:
    """The strptime formats that the stamp may have."""

    def clock(time: re.Match[str]) -> str:
        seconds, _, half, zone = time.groups("")
        hours = "%I:%M" if half else "%H:%M"
        return (
            hours
            + (seconds and ":%S%.f")
            + (half and half[:-2] + "%p")
            + (zone and " " * zone.count(" ") + "%z")
        )

    pattern = TIME.sub(clock, stamp.replace("%", "%%"), count=1)
    date = DATE.search(pattern)
    if not date:
        return [pattern]
    left, mark, middle, right = date.groups()
    year, month = "%Y" if 4 in (len(left), len(right)) else "%y", "%m" if middle.isdigit() else "%b"
    orders = [(year, month, "%d")] if len(left) == 4 else [("%d", month, year), (month, "%d", year)]
    return [pattern.replace(date[0], mark.join(order), 1) for order in orders]


def _parsed(stamps: pl.Series, pattern: str) -> Floats:
    if "%d" not in pattern:
        stamps, pattern = "2000-01-01 " + stamps, "%Y-%m-%d " + pattern
    try:
        moments = stamps.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:  # an unusual spelling costs the rate, not the signal
        return np.full(len(stamps), np.nan)
    ticks = moments.cast(pl.Int64)
    return np.asarray((ticks - ticks.min()).cast(pl.Float64).to_numpy() / 1e6)

"""Finding a table's times: in a column of stamps or of numbers, or spread over several."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from phasewatch.files.channels import (
    Channel,
    Role,
    calendar_parts,
    is_called_date,
    is_called_time,
    is_unix_time,
    tick,
)
from phasewatch.files.dates import PIVOT, read_stamps
from phasewatch.files.options import Request
from phasewatch.files.timing import Times, run_together, runs_backwards, without_year
from phasewatch.signals.samples import Floats
from phasewatch.signals.zones import DAY, HOUR

DATES = 1000  # a larger time with no unit may be a year, or a spreadsheet's count of days
SERIAL_EPOCH = 25_569  # 1970 in a spreadsheet's count of days, which is 20,000 in 1954
CLOCK_STEPS = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300, 600, 900, 1200, 1800, 3600)  # seconds
NAMED_ZONE = re.compile(
    r"(?<![A-Za-z])(?:GMT|UTC) ?([-+]\d\d?(?::?[0-5]\d)?)?(?![A-Za-z\d]| ?[-+.]\d)"
)
MINUTES = re.compile(r"(?i)(?<![\w:])(mm?|min):(ss?|sec)\b")  # or else 12:30 is half past twelve


def find_times(
    channels: Sequence[Channel],
    stamps: Mapping[int, pl.Series],
    numbers: Callable[[int], Floats],
    request: Request,
    stated: float | None = None,
) -> tuple[Times | None, int | None]:
    """A table's times, and the column that tells most of them.

    `stamps` are its columns of dates or times of day, as text or typed, and `numbers` reads any
    other. `stated` is a rate that the file gives elsewhere.
    """
    numbers = cache(numbers)
    parts = {
        name: i
        for name, i in calendar_parts(channels).items()
        if channels[i].role is Role.CLOCK and i not in stamps and not (numbers(i)[:9] > 9999).any()
    }
    others = [
        i
        for i, channel in enumerate(channels)
        if channel.role is Role.CLOCK and i not in stamps and i not in parts.values()
    ]
    others.sort(key=lambda i: not is_called_time(channels[i]))
    dates, time = _date_and_time(channels, stamps)
    main = next((i for i in (dates, time, *others, *parts.values()) if i is not None), None)
    if main is None:
        return None, None

    @cache
    def counted(position: int) -> Times:
        return numeric_times(channels[position], numbers(position), stated)

    if dates is not None:
        column = stamps[dates] if time is None else _joined(stamps[dates], stamps[time])
        times = _read_column(column, channels[dates], request)
    else:
        dated = (found for found in map(counted, others[:4]) if found.dated)
        times = next(dated, None) or _from_parts(parts, numbers)
        if time is not None and not times:
            times = _read_column(stamps[time], channels[time], request)
        elif time is not None and times and _at_midnight(times):
            days = pl.Series(times.values // DAY).cast(pl.Int32, strict=False).cast(pl.Date)
            times = read_stamps(_joined(days, stamps[time]), request)
    if times and _at_midnight(times):
        times = replace(times, values=times.values + _time_of_day(channels, parts, others, numbers))
    # One date in every row, beside the seconds since the start, is no clock.
    if others and not (times and (_moves(times) or counted(others[0]).scale != "seconds")):
        return counted(others[0]), others[0]
    if times and times.dated and not times.zone:
        times = _in_named_zone(times, [channels[i] for i in (main, time) if i is not None])
    return times, main


def numeric_times(clock: Channel, values: Floats, stated: float | None) -> Times:
    """Times from numbers. `stated` is a rate that the file gives elsewhere."""
    known = values[:5000][np.isfinite(values[:5000])]
    if known.size < 2:
        return Times(values, "index")
    if np.isfinite(run_together(known, months=is_called_date(clock))).all():
        return Times(run_together(values, months=True), dated=True)
    if unit := tick(clock, known[0]):
        dated = is_unix_time(known[0] * unit)
        seconds = values if unit == 1 else values * unit
        return Times(seconds, dated=dated, zone="UTC" if dated else None)
    step = _usual_step(known)
    if known.min() > 2e4 and known.max() < 7e4 and _counts_days(clock, step):
        seconds = (values - SERIAL_EPOCH) * DAY
        # Four decimals of a day miss a whole minute by up to five seconds.
        minutes = step * DAY > 30 and not (abs(seconds - (seconds / 60).round() * 60) > 5).any()
        note = f"'{clock.name[:80]}' was read as a spreadsheet's count of days."
        return Times(
            (seconds / 60).round() * 60 if minutes else seconds.round(3),
            dated=True,
            notes=() if is_called_date(clock) else (note,),
        )
    if not is_called_time(clock):
        return Times(values, "index")
    fractional = 0 < step < 0.99 and abs(known[0]) < DATES
    if fractional and not stated and not clock.name.endswith((")", "]")):
        return Times(values, notes=("The time column has no unit; it was taken to be in seconds.",))
    return Times(values, "unknown")


def _counts_days(clock: Channel, step: float) -> bool:
    """45361.25 may also be seconds, so under a time's name it must step as a clock would."""
    return is_called_date(clock) or (is_called_time(clock) and _ticks(step * DAY))


def _ticks(step: float) -> bool:
    """Whether loggers are set to this many seconds."""
    return any(abs(step / usual - 1) < 0.02 for usual in CLOCK_STEPS)


def _usual_step(values: Floats) -> float:
    steps = np.diff(np.unique(values[:5000][np.isfinite(values[:5000])]))
    return float(np.median(steps)) if steps.size else 0.0


def _date_and_time(
    channels: Sequence[Channel], stamps: Mapping[int, pl.Series]
) -> tuple[int | None, int | None]:
    """The column with the dates, and the one with the times of day if those lack them."""
    tops = {i: column[:1000].drop_nulls().cast(pl.String) for i, column in stamps.items()}
    # 18.00.00 is no date, if another column has those.
    marks = r"^\d+:\d\d?([:.,][\d:.,]+)?(\D*$|[-+])" + r"|^\d\d?\.(00|[2-5]\d)\.\d\d$" * (
        len(tops) > 1
    )
    clocks = [i for i in tops if tops[i].str.contains(marks).mean() > 0.3]  # type: ignore[operator]
    # InfluxDB puts the ends of the query's range first.
    dates = max(tops.keys() - clocks, key=lambda i: (tops[i].n_unique(), -i), default=None)
    if dates is None:
        return None, max(clocks, key=lambda i: tops[i].n_unique(), default=None)
    if (tops[dates].str.contains(":") & ~tops[dates].str.contains(r"[ T]00:00")).any():
        return dates, None
    if tops[dates].is_unique().all():  # then 6:42 may be the sunrise
        clocks = [i for i in clocks if not channels[i].name or is_called_time(channels[i])]
    return dates, min(clocks, key=lambda i: (abs(i - dates), -i), default=None)


def _joined(dates: pl.Series, times: pl.Series) -> pl.Series:
    days = dates.cast(pl.String)
    if days[:1000].str.contains(":", literal=True).any():
        days = days.str.replace(r"[ T]00:00(:00[.0]*)?$", "")
    return days + " " + times.cast(pl.String)


def _read_column(column: pl.Series, clock: Channel, request: Request) -> Times | None:
    if column.dtype in (pl.Duration, pl.Time):
        seconds = column.cast(pl.Duration("ns")).cast(pl.Int64).to_numpy() / 1e9
        return Times(seconds, of_day=column.dtype == pl.Time)
    if column.dtype.is_temporal():
        zone = getattr(column.dtype, "time_zone", None)
        return Times(column.dt.epoch("us").to_numpy() / 1e6, dated=True, zone=zone)
    if MINUTES.search(" ".join((clock.name, *clock.aliases))):
        column = column.str.replace(r"^(\d+:\d\d)$", "0:$1")
    return read_stamps(column, request)


def _at_midnight(times: Times) -> bool:
    """Whether these are days, which another column may give the time of."""
    return (
        times.dated
        and not (times.values[:9] % DAY > 0).any()
        and not (times.values % DAY > 0).any()
    )


def _moves(times: Times) -> bool:
    return bool((times.values[1:] > times.values[:-1]).any() or runs_backwards(times.values))


def _from_parts(parts: Mapping[str, int], numbers: Callable[[int], Floats]) -> Times | None:
    """Days from a month and a day, or from a year with its day, month or quarter, or alone."""
    given = {name: numbers(position) for name, position in parts.items()}
    daily = {"day", "day of year"} & given.keys()
    if not ("year" in given or given.keys() >= {"month", "day"}) or ("hour" in given and not daily):
        return None
    one = np.ones(len(next(iter(given.values()))))
    year, month, day = given.get("year", 2000 * one), given.get("month", one), given.get("day", one)
    if np.nanmax(year, initial=0) < 100 and "month" in given:
        year = year + np.where(year < PIVOT, 2000, 1900)
    later = year % 1 * 365.2425  # as in 1958.208
    if "month" not in given and daily:
        day, later = one, given[max(daily)] - 1
    elif "month" not in given and "quarter" in given:
        month = 3 * given["quarter"] - 2
    elif "month" not in given and 2 * np.count_nonzero(np.diff(year)) < year.size - 1:
        return None
    fields = pl.DataFrame([year, month, day], orient="col").cast(pl.Int32, strict=False)
    texts = fields.select(pl.concat_str(pl.all(), separator="-")).to_series()
    seconds = (texts.str.to_date("%Y-%m-%d", strict=False).dt.epoch("d").to_numpy() + later) * DAY
    if not np.nanmin(year, initial=np.inf) > DATES or np.isnan(seconds).all():
        return None
    return Times(seconds, dated=True) if "year" in given else without_year(seconds)


def _time_of_day(
    channels: Sequence[Channel],
    parts: Mapping[str, int],
    others: list[int],
    numbers: Callable[[int], Floats],
) -> Floats | float:
    """From the hour, minute and second, or from a time such as 0.25, 6, 360, 600 or 60000."""
    if "hour" in parts:
        sizes = {"hour": HOUR, "minute": 60, "second": 1}
        return sum(
            (size * numbers(parts[name]) for name, size in sizes.items() if name in parts), 0.0
        )
    for position in (i for i in others if is_called_time(channels[i])):
        values = numbers(position)
        most, unit = np.nanmax(values, initial=0), tick(channels[position], 0)
        daily = (np.diff(values) < 0).any()
        if np.nanmin(values, initial=0) < 0 or (unit and not daily):
            continue  # seconds that never start again count from the recording's start
        digits = values * (100 if most <= 2400 else 1)
        hour, minute, second = digits // 10_000, digits // 100 % 100, digits % 100
        if unit or most <= 24:
            seconds = values * (unit or (DAY if most <= 1 else HOUR))
        elif np.nanmax(minute) < 60 and np.nanmax(second) < 60:
            seconds = HOUR * hour + 60 * minute + second
        elif daily:
            seconds = values * (60 if most <= 1440 else 1)
        else:
            continue
        if np.nanmax(seconds, initial=0) <= DAY and (daily or _ticks(_usual_step(seconds))):
            return np.asarray(seconds.round(3))
    return 0.0


def _in_named_zone(times: Times, clocks: list[Channel]) -> Times:
    """As in `time (UTC)`, or `Date Time, GMT-05:00` as HOBO's loggers write it."""
    named = NAMED_ZONE.search(" ".join(n for c in clocks for n in (c.name, *c.aliases)))
    if not named:
        return times
    offset = re.sub(r"^([-+])(\d(:|$))", r"\g<1>0\2", named[1] or "+00")
    return times.in_zone(offset) if re.match(r"[-+][01]\d", offset) else times

"""What a column of times says: the rows' order, their rate, and a rising time for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phasewatch.files.channels import Channel, is_called_time, is_unix_time, tick
from phasewatch.signals.samples import Counts, Floats

JUMP = 1.75  # times the usual step
JUMPS = "The time or index jumps ahead"
FEW = 0.1  # of the steps: more repeats are a coarse clock, and more jumps an uneven one
DATES = 1000  # a larger time with no unit may be a year, or a spreadsheet's count of days
HOUR, DAY = 3600, 86_400
SERIAL_EPOCH = 25_569  # 1970 in a spreadsheet's count of days, which is 20,000 in 1954
CALENDAR = ("year", "month", "day", "hour", "minute", "second")


@dataclass(frozen=True)
class Times:
    """A table's column of times, as written. NaN is one that could not be read."""

    values: Floats
    scale: Literal["seconds", "unknown", "index"] = "seconds"
    dated: bool = False
    zone: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Timing:
    """The clock of a `Table`, for the rows taken in this `order`."""

    rate: float | None = None
    start: float = 0.0
    times: Floats | None = None
    dated: bool = False
    zone: str | None = None
    order: Counts | None = None
    notes: list[str] = field(default_factory=list)


def numeric_times(clock: Channel, values: Floats, stated: float | None) -> Times:
    """Times from numbers. `stated` is a rate that the file gives elsewhere."""
    known = values[:5000][np.isfinite(values[:5000])]
    called = is_called_time(clock) or "date" in clock.name.lower()
    if known.size > 1 and called and np.isfinite(_run_together(known)).all():
        return Times(_run_together(values), dated=True)
    if known.size > 1 and (unit := tick(clock, known[0])):
        dated = is_unix_time(known[0] * unit)
        return Times(
            values if unit == 1 else values * unit, dated=dated, zone="UTC" if dated else None
        )
    if known.size > 1 and "date" in clock.name.lower() and known.min() > 2e4 and known.max() < 7e4:
        return Times(((values - SERIAL_EPOCH) * DAY).round(3), dated=True)
    if known.size < 2 or not is_called_time(clock):
        return Times(values, "index")
    steps = np.abs(np.diff(np.unique(known)))
    fractional = steps.size and np.median(steps) < 0.99 and abs(known[0]) < DATES
    if fractional and not stated and not clock.name.endswith((")", "]")):
        return Times(values, notes=("The time column has no unit; it was taken to be in seconds.",))
    return Times(values, "unknown")


def _run_together(values: Floats) -> Floats:
    """The seconds of dates such as 20240329 and 202403291530; NaN for any other number."""
    digits = pl.Series(values).cast(pl.String).str.strip_suffix(".0")
    dates = digits.str.extract(r"^((?:19|20)\d\d(?:\d\d){2,5})$").str.pad_end(14, "0")
    seconds = dates.str.to_datetime("%Y%m%d%H%M%S", strict=False).dt.epoch("s")
    return seconds.cast(pl.Float64).to_numpy()


def calendar_times(channels: Sequence[Channel], cells: pl.DataFrame) -> Times | None:
    """Times from columns called year, month and day, and perhaps hour, minute and second."""
    places = {channel.name.lower(): place for place, channel in enumerate(channels)}
    if not places.keys() >= set(CALENDAR[:3]):
        return None
    parts = [
        pl.nth(places[n]).cast(pl.Float64, strict=False) if n in places else pl.lit(0)
        for n in CALENDAR
    ]
    text = pl.concat_str([part.cast(pl.Int32, strict=False) for part in parts[:3]], separator="-")
    midnight = text.str.to_date("%Y-%m-%d", strict=False).dt.epoch("s")
    seconds = cells.select(midnight + HOUR * parts[3] + 60 * parts[4] + parts[5])
    return Times(seconds.to_series().cast(pl.Float64).to_numpy(), dated=True)


def filled(times: Times) -> Times | None:
    """The times with the unreadable ones put between their neighbours; None if all but one are."""
    known = np.isfinite(times.values)
    if known.all():
        return times
    if known.sum() < 2:
        return None
    rows = np.arange(known.size)
    note = f"{(~known).sum():,} of the rows have no time; they were put between their neighbours."
    places, found = rows[known], times.values[known]
    beyond = rows - rows.clip(places[0], places[-1])  # there, the times go on at their usual pace
    values = np.interp(rows, places, found) + beyond * np.median(np.diff(found) / np.diff(places))
    return replace(times, values=values, notes=(*times.notes, note))


def read_timing(times: Times | None, stated: float | None = None) -> Timing:
    """`stated` is a rate that the file gives elsewhere. It wins where the times agree with it."""
    if not (times := times and filled(times)) or not times.values.size:
        return Timing(stated)
    order, notes = _order(times)
    ordered = times.values if order is None else times.values[order]
    found = _spacing(ordered, stated if times.scale == "seconds" else None)
    if times.scale == "index":  # it may wrap round, and a column that merely falls may be none
        return Timing(stated, notes=[note for note in found.notes if note.startswith(JUMPS)])
    notes += [*found.notes, *times.notes]
    if times.scale == "unknown":
        return Timing(stated, order=order, notes=notes)
    return replace(found, dated=times.dated, zone=times.zone, order=order, notes=notes)


def _order(times: Times) -> tuple[Counts | None, list[str]]:
    values = times.values
    back = values[1:] < values[:-1]
    if not back.any():
        return None, []
    steps = np.diff(values)
    if back.sum() > 9 * np.count_nonzero(steps > 0):
        note = "The rows run from newest to oldest, so they were read from the bottom up."
        return np.arange(values.size)[::-1], [note]
    # Only dates say where a row belongs, and not even they in the hour that winter time repeats.
    hour = (steps[back] > -HOUR) & (steps[back] < -HOUR + JUMP * np.median(np.abs(steps)))
    if (
        times.dated
        and np.unique(values).size == values.size
        and not (back.sum() < 9 and hour.all())
    ):
        return np.argsort(values), ["The rows were not in order of time, and were sorted."]
    return None, []


def _spacing(times: Floats, stated: float | None) -> Timing:
    steps, start = np.diff(times), float(times[0])
    if not steps.size or steps.max() <= 0:
        return Timing(stated, start)
    rounding = 4 * np.spacing(max(abs(start), abs(times[-1])))
    if steps.min() > 0 and steps.max() - steps.min() <= rounding:
        span = times[-1] - start
        return Timing(_rate(span / steps.size, rounding / span, stated, 0.02), start)

    back, repeats, forward = steps < 0, steps == 0, steps[steps > 0]
    usual = np.quantile(forward[:: forward.size // 5000 + 1], 0.5, method="lower")
    jumps = steps >= JUMP * usual
    if coarse := repeats.mean() > FEW:
        # The clock ticks more slowly than the rows come, and its tick may grow with the time.
        beside = np.maximum(np.append(usual, forward[:-1]), np.append(forward[1:], usual))
        jumps[steps > 0] = forward >= JUMP * beside
    uneven = not coarse and jumps.mean() > FEW
    step, misfit, error = _fit(times, back if uneven else back | jumps, bool(coarse))
    if uneven and usual < 1 and misfit <= 1.01 * forward.min():  # 700 Hz, in whole milliseconds
        uneven, jumps, misfit = False, np.zeros_like(jumps), 0.0

    counted = (
        (back, "The time steps back in {:,} of the rows; they were kept in file order."),
        (repeats, "The time repeats in {:,} of the rows; each was kept as a sample."),
        (jumps & (not uneven), JUMPS + " in {:,} of the rows."),
    )
    notes = [note.format(rows.sum()) for rows, note in counted if rows.any()]
    if uneven or not step > 0:
        return Timing(stated, start, _rising(times, usual), notes=[*notes, "The times are uneven."])
    rate = _rate(step, error, stated, 0.25 if coarse else 0.02)
    # Rounding is undone. Slower rows keep their dates, since months and days differ in length.
    rounded = 2 * steps[~jumps].max() if coarse else step / 2 if step < 1 else rounding
    regular = misfit <= rounded and not jumps.any() and not back.any()
    return Timing(rate, start, None if regular else _rising(times, step), notes=notes)


def _fit(times: Floats, breaks: NDArray[np.bool_], coarse: bool) -> tuple[float, float, float]:
    """The step of parallel lines through the runs of times, the misfit, and the relative error."""
    starts = np.append(0, np.flatnonzero(breaks) + 1)
    lengths = np.diff(starts, append=times.size)
    rows, offsets = (
        values - np.repeat(np.add.reduceat(values, starts) / lengths, lengths)
        for values in (np.arange(times.size, dtype=np.float64), times - times[0])
    )
    spread = np.square(rows).sum()
    shared = (rows * offsets).sum()
    # A tick is exact and its rows are spread round it, so then the rows are regressed on the times.
    step = np.square(offsets).sum() / shared if coarse else shared / spread
    offsets -= step * rows
    return step, float(np.ptp(offsets)), 3 * offsets.std() / np.sqrt(spread) / step


def _rate(step: float, error: float, stated: float | None, agreement: float) -> float:
    """The roundest rate or step within the error, since instruments are set to round ones."""
    if stated and abs(stated * step - 1) < agreement:
        return stated
    for digits in range(1, 10):
        by_step = 1 / float(f"{step:.{max(1, digits - (step < 1))}g}")
        for rate in (float(f"{1 / step:.{digits}g}"), by_step) if step <= 1 else (by_step,):
            if abs(rate * step - 1) <= max(error, 1e-12):
                return rate
    return float(1 / step)


def _rising(times: Floats, step: float) -> Floats | None:
    """The times, carried on over each step back, and with repeats spread up to the next time."""
    steps = np.diff(times)
    if steps.min() > 0:
        return times
    times = times + np.append(0, np.cumsum(np.where(steps < 0, step - steps, 0)))
    ticks, firsts, counts = np.unique(times, return_index=True, return_counts=True)
    room = np.minimum(np.diff(ticks, append=np.inf) / counts, step)
    times += (np.arange(times.size) - np.repeat(firsts, counts)) * np.repeat(room, counts)
    return times if np.diff(times).min() > 0 else None

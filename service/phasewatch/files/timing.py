"""What a column of times says: the rows' order, their rate, and a rising time for each."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phasewatch.files.errors import UnreadableFile
from phasewatch.signals.samples import Counts, Floats
from phasewatch.signals.steps import SHORTEST_STEP, find_calendar, longest_after, longest_step
from phasewatch.signals.zone_names import zone_name
from phasewatch.signals.zones import COMMON, DAY, HOUR, from_wall_clock, unix_seconds

JUMPS = "The time or index jumps ahead"
FEW = 0.1  # of the steps: more repeats are a coarse clock, and more jumps an uneven one


@dataclass(frozen=True)
class Times:
    """A table's column of times, as written. NaN is one that could not be read."""

    values: Floats
    scale: Literal["seconds", "unknown", "index"] = "seconds"
    dated: bool = False
    zone: str | None = None
    notes: tuple[str, ...] = ()
    of_day: bool = False
    """Whether they are hours, minutes and seconds with no date."""
    naive: bool = False
    """Whether the `zone` is one that the dates were taken to be in, and not their own."""

    def in_zone(self, zone: str) -> Self:
        """These dates, which have no zone, as those of its wall clock."""
        way = -1 if runs_backwards(self.values) else 1
        try:
            values = from_wall_clock(self.values[::way], zone)[::way]
        except ValueError as error:
            raise UnreadableFile(f"The zone does not fit: {error}.") from None
        return replace(self, values=values, zone=zone_name(zone))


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
    of_day: bool = False
    naive: bool = False


def runs_backwards(times: Floats) -> bool:
    """Whether the newest comes first, apart from the odd restart."""
    back = np.count_nonzero(times[1:] < times[:-1])
    return bool(back and back > 3 * np.count_nonzero(times[1:] > times[:-1]))


def run_together(values: Floats, months: bool = False) -> Floats:
    """The seconds of dates such as 20240329, 202403291530 and perhaps 202403; or else NaN."""
    if not (values[:100] > 190_000).any():
        return np.full(values.size, np.nan)
    digits = pl.Series(values).cast(pl.String).str.strip_suffix(".0")
    digits = digits.str.replace(r"^(\d{6})$", "${1}01") if months else digits
    parts = digits.str.extract_groups(r"^((?:1[89]|20)\d{6})([01]\d|2[0-4])?([0-5]\d)?([0-5]\d)?$")
    day, *clock = parts.struct.unnest()
    seconds = day.str.to_date("%Y%m%d", strict=False).dt.epoch("s")
    for part, size in zip(clock, (HOUR, 60, 1), strict=True):
        seconds += size * part.cast(pl.Int64).fill_null(0)
    return seconds.cast(pl.Float64).to_numpy()


def without_year(times: Floats) -> Times:
    """Dates whose year stands for none."""
    moved = _in_typical_year(times, 2001)
    note = f"The dates have no year. They were given {_year(np.fmin.reduce(moved))}."
    return Times(moved, dated=True, notes=(note,))


def _year(time: float) -> int:
    return int(np.array(time).astype("datetime64[s]").astype("datetime64[Y]").astype(int)) + 1970


def _in_typical_year(times: Floats, year: int) -> Floats:
    """The same months, days and hours from this year on, or the next in which 29 February fits."""
    known, way = np.isfinite(times), -1 if runs_backwards(times) else 1
    months = times[known][::way].astype("datetime64[s]").astype("datetime64[M]")
    within = times[known][::way] - months.astype("datetime64[s]").astype(np.float64)
    numbers = months.astype(np.int64) % 12
    numbers += 12 * np.cumsum(np.diff(numbers, prepend=numbers[:1]) < 0)

    def starting(first: int) -> Floats:
        starts = (numbers + 12 * (first - 1970)).astype("datetime64[M]").astype("datetime64[s]")
        return np.asarray(starts.astype(np.float64) + within)

    moved = times.copy()
    choices = map(starting, range(year, year + 4))
    moved[known] = min(
        choices,
        key=lambda choice: np.abs(np.diff(choice)).sum() + DAY * (np.diff(choice) == 0).sum() * 2,
    )[::way]
    return moved


def located(times: Times, zone: str | None) -> Times:
    """Dates with no zone, put in the given one or in one whose summer time they show."""
    if not times.dated or times.values.size < 2:
        return times
    values, rising = times.values, (times.values[1:] >= times.values[:-1]).all()
    if not rising and (np.diff(values) < -300 * DAY).any() and not runs_backwards(values):
        typical = _in_typical_year(values, _year(values[0]))
        steps = np.diff(typical)
        if typical[-1] - typical[0] <= 366 * DAY and 0 < steps.min() <= steps.max() <= longest_step(
            steps
        ):
            note = "The months are of different years, and were read as one typical year."
            return replace(times, values=typical, notes=(*times.notes, note))
    if times.zone or not (found := zone or _summer_time(values)):
        return times
    try:
        moved = replace(times.in_zone(found), naive=True)
    except UnreadableFile:
        if zone:
            raise
        return times
    note = f"The clock changes for summer time as in {found}. Set the zone option if it is another."
    return moved if zone else replace(moved, notes=(*times.notes, note))


def _summer_time(local: Floats) -> str | None:
    """A zone that explains why the clock skips an hour, or goes through one twice."""
    local = local[:: -1 if runs_backwards(local) else 1]
    rows = np.linspace(0, local.size - 1, min(local.size, 5000)).astype(int)
    if np.ptp(local[rows] - rows * (local[-1] - local[0]) / rows[-1]) < HOUR / 3:
        return None  # they lie on one line
    steps = np.diff(local)
    some = steps[:: steps.size // 5000 + 1]
    if not (some > 0).any() or (longest := longest_step(some[some > 0])) > SHORTEST_STEP:
        return None
    skips = (steps > max(HOUR, longest)) & (steps <= HOUR + longest)
    hourly = longest > HOUR and np.mean(some == 0) < FEW
    repeats = (steps > -HOUR) & (steps < 0) | (hourly & (steps == 0))
    rows = np.flatnonzero(skips | repeats)
    if not rows.size or repeats.mean() > FEW:
        return None
    rows = rows[(local[rows] + 2 * HOUR) % DAY < 7 * HOUR][:200]  # clocks are changed at night
    # A NaN keeps the pairs apart.
    pairs = np.column_stack([local[rows], local[rows + 1], np.full(rows.size, np.nan)]).ravel()

    def explained(zone: str) -> float:
        after = np.diff(unix_seconds(pairs, zone))[::3]
        mended = rows[(after > 0) & (abs(abs(after - steps[rows]) - HOUR) < 1) & (after <= longest)]
        # Among many outages of an hour, one may fall on that night by chance.
        return float(repeats[mended].sum() + skips[mended].sum() / max(1, skips.sum()))

    best = max(COMMON, key=explained)
    return best if explained(best) >= 1 / 3 else None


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
    found = _spacing(ordered, stated if times.scale == "seconds" else None, times)
    if times.scale == "index":  # it may wrap round, and a column that merely falls may be none
        notes = [note for note in found.notes if note.startswith(JUMPS)]
        falls = ["The index counts down, but the rows were taken in the file's order."]
        return Timing(stated, notes=notes + falls * (order is not None))
    notes += [*found.notes, *times.notes]
    if times.scale == "unknown":
        return Timing(stated, order=order, notes=notes)
    facts = {name: getattr(times, name) for name in ("dated", "zone", "of_day", "naive")}
    return replace(found, order=order, notes=notes, **facts)


def _order(times: Times) -> tuple[Counts | None, list[str]]:
    values = times.values
    back = values[1:] < values[:-1]
    if not back.any():
        return None, []
    steps = np.diff(values)
    if runs_backwards(values):
        note = "The rows run from newest to oldest, so they were read from the bottom up."
        return np.arange(values.size)[::-1], [note]
    # Only dates say where a row belongs, and not even they in the hour that winter time repeats.
    hour = (steps[back] > -HOUR) & (steps[back] < -HOUR + longest_step(np.abs(steps)))
    if (
        times.dated
        and np.unique(values).size == values.size
        and not (back.sum() < 9 and hour.all())
    ):
        return np.argsort(values), ["The rows were not in order of time, and were sorted."]
    return None, []


def _spacing(times: Floats, stated: float | None, given: Times) -> Timing:
    steps, start = np.diff(times), float(times[0])
    if not steps.size or steps.max() <= 0:
        return Timing(stated, start)
    rounding = 4 * np.spacing(max(abs(start), abs(times[-1])))
    if steps.min() > 0 and steps.max() - steps.min() <= rounding:
        span = times[-1] - start
        return Timing(_rate(span / steps.size, rounding / span, stated, 0.02), start)

    if given.dated and steps.min() > 0 and (calendar := find_calendar(times, given.zone)):
        gaps = np.count_nonzero(calendar.missing(times))
        notes = [f"{JUMPS} in {gaps:,} of the rows."] * bool(gaps)
        return Timing(1 / calendar.step, start, times, notes=notes)

    back, repeats, forward = steps < 0, steps == 0, steps[steps > 0]
    usual = np.quantile(forward[:: forward.size // 5000 + 1], 0.5, method="lower")
    jumps = steps > longest_after(usual)
    if coarse := repeats.mean() > FEW:
        # The clock ticks more slowly than the rows come, and its tick may grow with the time.
        beside = np.maximum(np.append(usual, forward[:-1]), np.append(forward[1:], usual))
        jumps[steps > 0] = forward > longest_after(beside)
    uneven = not coarse and jumps.mean() > FEW
    step, misfit, error = _fit(times, back if uneven else back | jumps, bool(coarse))
    if not coarse and usual >= 60 and np.mean(steps == usual) > 1 - FEW:
        step, error = usual, 0.0  # a doubled row, or summer time, would tilt the line
    if uneven and usual < 1 and misfit <= 1.01 * forward.min():  # 700 Hz, in whole milliseconds
        uneven, jumps, misfit = False, np.zeros_like(jumps), 0.0

    counted = (
        (back, "The time steps back in {:,} of the rows; they were kept in file order."),
        (repeats, "The time repeats in {:,} of the rows; each was kept as a sample."),
        (jumps & (not uneven), JUMPS + " in {:,} of the rows."),
    )
    notes = [note.format(rows.sum()) for rows, note in counted if rows.any()]
    if given.dated and steps.min() < -HOUR:
        notes.append("From there the clock was carried on, so later dates are not the file's.")
    if uneven or not step > 0:
        return Timing(
            stated,
            start,
            _rising(times, usual, given.dated),
            notes=[*notes, "The times are uneven."],
        )
    rate = _rate(step, error, stated, 0.25 if coarse else 0.02)
    # Rounding is undone. Slower rows keep their dates, since months and days differ in length.
    rounded = 2 * steps[~jumps].max() if coarse else step / 2 if step < 1 else rounding
    regular = misfit <= rounded and not jumps.any() and not back.any()
    return Timing(rate, start, None if regular else _rising(times, step, given.dated), notes=notes)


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


def _rising(times: Floats, step: float, dated: bool) -> Floats | None:
    """The times, carried on over each step back, and with repeats spread up to the next time.

    Dates that are put back by up to an hour wait for the clock instead, so later ones stay true.
    """
    steps = np.diff(times)
    if steps.min() > 0:
        return times
    times = times + np.append(0, np.cumsum(np.where(steps < -HOUR * dated, step - steps, 0)))
    times = np.maximum.accumulate(times)
    ticks, firsts, counts = np.unique(times, return_index=True, return_counts=True)
    room = np.minimum(np.diff(ticks, append=np.inf) / counts, step)
    times += (np.arange(times.size) - np.repeat(firsts, counts)) * np.repeat(room, counts)
    return times if np.diff(times).min() > 0 else None

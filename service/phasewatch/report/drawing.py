"""The geometry of the report's pictures. Every place is in percent of its picture's side."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.nature.results import ComparedCurve
from phasewatch.report.findings import Axis, Excerpt, Findings
from phasewatch.signals.samples import Floats
from phasewatch.signals.zones import DAY, local_seconds, unix_seconds

Ticks = list[tuple[float, str]]

GAP = 5  # usual steps with no row, across which no line is drawn
MARGIN = 0.06  # of a signal's range, left free above and below it
_CLOCK_STEPS = [n * unit for unit in (1, 60) for n in (1, 2, 5, 10, 15, 30)]
_CLOCK_STEPS += [hours * 3600 for hours in (1, 2, 3, 6, 12)]


class Scale(NamedTuple):
    low: float
    high: float

    def __call__(self, values: Floats | float) -> Floats:
        # Halved, so that no difference overflows.
        span = self.high / 2 - self.low / 2 or 1.0
        places: Floats = np.round((np.asarray(values) / 2 - self.low / 2) / span * 100, 2)
        return places

    def ticks(self, most: int, unit: str = "") -> Ticks:
        return [(float(self(x)), f"{x:,.14g}{unit}") for x in self.every(self.step(most))]

    def step(self, most: int) -> float:
        """A round step that gives no more than this many stretches."""
        least = self.high / most - self.low / most or 1.0
        decade = 10.0 ** math.floor(math.log10(least))
        return next((n * decade for n in (1, 2, 5) if n * decade >= least), 10 * decade)

    def every(self, step: float) -> list[float]:
        return [
            n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]


class Picture(NamedTuple):
    lines: dict[str, str]
    """The path of each kind of line."""
    upright: Ticks
    across: Ticks
    marks: Sequence[tuple[float, float]] = ()
    """Where each alarm begins and ends."""
    limits: Sequence[float] = ()
    """The heights of the limits that are in sight."""


def lane(found: Findings, excerpt: Excerpt, channel: str, alarms: Sequence[Alarm]) -> Picture:
    """A line that visits the least and the greatest of each stretch looks like all its samples."""
    column, across = excerpt.channels.index(channel), _across(excerpt)
    pairs = np.column_stack([excerpt.least[:, column], excerpt.greatest[:, column]])
    pairs[1::2] = pairs[1::2, ::-1].copy()
    at_stake = [a.limit for a in alarms if a.limit in found.options.limits.get(channel, ())]
    upright = _around(np.append(pairs[~np.isnan(pairs)], [x for x in at_stake if x is not None]))
    steps = np.diff(excerpt.places, prepend=excerpt.places[0])
    gaps = 2 * np.flatnonzero(steps > GAP * np.median(steps))
    x = np.insert(across(excerpt.places).repeat(2), gaps, np.nan)
    y = np.insert(upright(pairs.ravel()), gaps, np.nan)
    ticks = _clock_ticks(across, found.axis)
    marks = [_mark(alarm, across, found.axis) for alarm in alarms if channel in alarm.channels]
    levels = [level for level in found.options.limits.get(channel, ()) if level is not None]
    limits = [float(upright(level)) for level in levels if upright.low <= level <= upright.high]
    return Picture({"ink": _path(x, y)}, upright.ticks(5), ticks, marks, limits)


def timeline(overview: Excerpt, windows: Sequence[WindowVerdict], axis: Axis) -> Picture:
    """A point at the middle of each window, at its nonlinearity. An untested one's is small."""
    across, upright = _across(overview), Scale(-0.08, 1.08)
    points: dict[str, dict[str, None]] = {}
    for window in windows:
        x = across((axis.at(window.start) + axis.at(window.index - 1)) / 2)
        dot = f"M{x:.1f} {upright(window.nonlinearity or 0):.0f}h0"
        kind = f"dot {window.verdict}" + " untested" * (window.tested is not None)
        points.setdefault(kind, {})[dot] = None  # once, of many that coincide
    lines = {kind: "".join(dots) for kind, dots in points.items()}
    return Picture(lines, upright.ticks(3), _clock_ticks(across, axis))


def dvv_plot(curve: ComparedCurve) -> Picture:
    mean, deviation = curve.surrogate_mean, curve.surrogate_std
    across = Scale(curve.distance[0], curve.distance[-1])
    upright = Scale(0, 1.05 * np.nanmax([1, *curve.variance, *(mean + deviation)]))
    x = across(curve.distance)
    lines = {
        "faint": _path(x, upright(mean - deviation)) + _path(x, upright(mean + deviation)),
        "muted": _path(x, upright(mean)),
        "ink bold": _path(x, upright(curve.variance)),
    }
    return Picture(lines, upright.ticks(5), across.ticks(5))


def _mark(alarm: Alarm, across: Scale, axis: Axis) -> tuple[float, float]:
    end = across.high if alarm.end is None else min(axis.at(alarm.end), across.high)
    return float(across(axis.onset(alarm))), float(across(end))


def _across(excerpt: Excerpt) -> Scale:
    return Scale(float(excerpt.places[0]), float(excerpt.places[-1]))


def _around(values: Floats) -> Scale:
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    margin = MARGIN * high - MARGIN * low or 0.01 * abs(high) or 1.0
    largest = float(np.finfo(float).max)
    return Scale(max(low - margin, -largest), min(high + margin, largest))


def _clock_ticks(across: Scale, axis: Axis, most: int = 7) -> Ticks:
    if not (axis.dated or axis.of_day):
        return across.ticks(most, " s" * axis.timed)
    least = (across.high - across.low) / most
    local = Scale(*local_seconds(np.array(across), axis.zone).tolist())
    days = Scale(local.low / DAY, local.high / DAY)
    step = next((n for n in _CLOCK_STEPS if n >= least), DAY * max(1, days.step(most)))
    step = across.step(most) if least < 1 else step

    def text(place: float) -> str:
        moment = datetime.fromtimestamp(round(place, 3), UTC)
        if step >= 60 and axis.of_day:
            return f"{moment:%H:%M}"
        if step >= DAY:
            return f"{moment:%Y-%m-%d}"
        if step >= 60:
            return f"{moment.day} {moment:%b %H:%M}"
        return moment.time().isoformat("seconds" if step >= 1 else "milliseconds")

    shown = local.every(step)
    places = across(unix_seconds(np.array(shown, float), axis.zone))
    return list(zip(places.tolist(), map(text, shown), strict=True))


def _path(x: Floats, y: Floats) -> str:
    """An SVG path, broken at each NaN. A point between two breaks shows as a dot."""
    pieces, last = [], None
    for point in zip(x.tolist(), np.round(y, 1).tolist(), strict=True):
        if math.isnan(sum(point)):
            last = None
        elif point != last:
            pieces.append(("L{:g} {:g}" if last else "M{:g} {:g}h0").format(*point))
            last = point
    return "".join(pieces)

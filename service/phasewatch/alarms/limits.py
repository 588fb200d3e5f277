"""A channel's limits: when one is passed, and when the channel is heading for one.

A low limit is a high limit on the negated channel, so each `Bound` only ever looks upwards. A
kernel follows every row, and stops where there is news to report or a rise for `eta` to examine.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from phasewatch.alarms import eta
from phasewatch.alarms.eta import add_row
from phasewatch.kernels.compiling import (
    REAL,
    Floats,
    Struct,
    array,
    entry_point,
    kernel,
)

VERSION = 2

# A passing is over once the channel has been inside for so many samples: if it is then well clear
# of the limit, and if it is not. Both grow when the limit is soon passed again.
HOLD, NEAR_HOLD = 16, 256
CLEAR = 5.0  # mean deviations from the limit


class Passing(Struct):
    index: int  # rows seen when it was raised, or 0 while the channel is within the limit
    onset: int
    onset_time: float
    worst: float
    unit: float  # the distance beyond the limit that doubles the score
    back: int  # the first row of the present run inside the limit
    back_time: float
    quiet: int  # the samples of that run
    mean: float  # of the present run, on either side
    run: int
    returns: int  # runs inside the limit since it was raised, the present one included
    hold: int
    near_hold: int
    news: int
    look: int  # the count of rows at which its figures are next reported
    count: int


class Approach(Struct):
    index: int  # rows seen when it was raised, or 0
    onset: int
    onset_time: float
    scale: int
    base: float
    top: float
    top_row: int  # the last row at which the channel was near the top
    foretold: int
    look: int
    count: int


class Bound(Struct):
    column: int
    sign: float
    level: float
    lapsed: int  # the limit is no longer set, and only its open alarms are followed
    rising: int  # a bit for each scale that asks for a fit at this row
    news: int
    samples: int
    latest: Floats = array(REAL, 2)
    smooth: float
    noise: float  # the mean distance from `smooth`
    passing: Passing
    approach: Approach
    bins: eta.Bins


@dataclass(frozen=True, slots=True)
class Breach:
    """A limit that is passed or approached, in the channel's own terms. Times may be NaN."""

    channel: int
    passed: bool
    high: bool
    limit: float
    index: int
    onset: int
    onset_time: float
    seen: int
    value: float
    expected: float
    score: float
    repeats: int
    end: int | None = None
    end_time: float = math.nan
    eta: int | None = None
    eta_range: tuple[int, int] | None = None
    intermittent: bool = False
    """Whether the channel has also been within the limit while this stood."""


def next_look(age: int) -> int:
    """The rows until the figures of something so old are next brought up to date."""
    return max(4, min(age // 16, 64), age // 256)


class Limits:
    """The same rows give the same breaches, however they are cut into calls."""

    def __init__(self, state: bytes = b"", channels: int = 0) -> None:
        """Raises ValueError unless `state` is that of a signal with so many channels."""
        bounds = np.frombuffer(bytearray(state), Bound.dtype)
        self._bounds: Any = bounds
        columns, scales = bounds["column"], bounds["approach"]["scale"]
        if ((columns < 0) | (columns >= channels) | (scales < 0) | (scales >= eta.SCALES)).any():
            raise ValueError("the state of its limits is damaged")

    def to_bytes(self) -> bytes:
        return bytes(self._bounds.tobytes())

    def set(self, limits: Mapping[int, Sequence[float | None]], count: int) -> None:
        """Take each column's low and high limit. One that is left out is followed while open."""
        wanted = {
            (column, sign): sign * level
            for column, levels in limits.items()
            for sign, level in zip((-1.0, 1.0), levels, strict=True)
            if level is not None
        }
        bounds = self._bounds
        if not (wanted or len(bounds)):
            return  # as for most signals, and joining records is slow
        for bound in bounds:
            level = wanted.pop((int(bound["column"]), float(bound["sign"])), None)
            bound["lapsed"] = level is None
            if level is not None and level != bound["level"]:
                if bound["level"] < level and bound["latest"][1] <= level:
                    bound["passing"]["index"] = 0
                bound["level"] = level
                bound["passing"]["look"] = bound["approach"]["look"] = count
        needed = (bounds["lapsed"] == 0) | _open(bounds)
        added = np.zeros(len(wanted), Bound.dtype)
        for bound, ((column, sign), level) in zip(added, wanted.items(), strict=True):
            bound["column"], bound["sign"], bound["level"] = column, sign, level
        self._bounds = np.concatenate([bounds[needed], added])

    def is_passed(self, column: int, high: bool) -> bool:
        own = (self._bounds["column"] == column) & ((self._bounds["sign"] > 0) == high)
        return bool(self._bounds["passing"]["index"][own].any())

    def take(self, count: int, values: Floats, times: Floats, scores: Floats) -> list[Breach]:
        """Follow the rows after the first `count`, and raise their `scores`, if those are given."""
        news: list[Breach] = []
        while len(self._bounds) and (taken := _follow(self._bounds, count, values, times, scores)):
            count += taken
            for place in self._bounds["news"].nonzero()[0]:
                news += _look(self._bounds[place], count)
            values, times, scores = values[taken:], times[taken:], scores[taken:]
        return news

    def standing(self, count: int) -> Iterator[Breach]:
        """The open breaches after `count` rows, whether or not a look at them is due."""
        for bound in self._bounds:
            if bound["passing"]["index"]:
                yield _passed(bound, count)
            if bound["approach"]["index"] and (breach := _approached(bound, count)):
                yield breach


def _open(bounds: np.ndarray) -> np.ndarray:
    return np.asarray((bounds["passing"]["index"] > 0) | (bounds["approach"]["index"] > 0))


def _look(bound: Bound, count: int) -> Iterator[Breach]:
    if bound["passing"]["news"]:
        yield _passed(bound, count)
    due = bound["approach"]["index"] and count >= bound["approach"]["look"]
    if (due or bound["rising"]) and (breach := _approached(bound, count)):
        yield breach


def _passed(bound: Bound, count: int) -> Breach:
    passing, sign, level = bound["passing"], float(bound["sign"]), float(bound["level"])
    value = passing["worst"] if passing["quiet"] else passing["mean"]
    breach = Breach(
        int(bound["column"]),
        True,
        sign > 0,
        sign * level,
        int(passing["index"]),
        int(passing["onset"]),
        float(passing["onset_time"]),
        count,
        sign * float(value),
        sign * level,
        1 + max(0.0, float((passing["worst"] - level) / passing["unit"])),
        int(passing["count"]) - 1,
        intermittent=int(passing["returns"]) > int(passing["news"] == _OVER),
    )
    passing["look"] = count + next_look(count - breach.onset)
    if passing["news"] != _OVER:
        return breach
    passing["index"] = 0
    return replace(breach, end=int(passing["back"]), end_time=float(passing["back_time"]))


def _approached(bound: Bound, count: int) -> Breach | None:
    """Raise, revise or end the warning of an approach."""
    approach, sign, level = bound["approach"], float(bound["sign"]), float(bound["level"])
    bins, scale = bound["bins"], int(approach["scale"])
    ahead = None
    if not (bound["passing"]["index"] or bound["lapsed"]):
        followed = scale if approach["index"] else None
        ahead = eta.outlook(bins, level, int(bound["rising"]), followed, bool(approach["foretold"]))
    approach["foretold"] = ahead is not None
    if ahead:
        approach["scale"] = scale = ahead.scale
    if not approach["index"]:
        if ahead is None:
            return None
        approach["index"], approach["count"] = count, approach["count"] + 1
        approach["onset"], approach["onset_time"] = ahead.onset, ahead.onset_time
        approach["base"], approach["top"] = ahead.base, ahead.now
    approach["look"] = count + max(2 * 4**scale, (count - approach["onset"]) // 32)
    base, lately = float(approach["base"]), eta.finished(bins, "means", scale)[-4:].mean()
    # The latest samples overrule the bins where they leave no doubt.
    smooth, noise = bound["smooth"], bound["noise"]
    now = float(np.clip(ahead.now if ahead else lately, smooth - noise, smooth + noise))
    top = approach["top"] = max(float(approach["top"]), now)
    if now - base > 0.7 * (top - base):
        approach["top_row"] = count
    way = min((top - base) / max(level - base, top - base), 0.9)
    breach = Breach(
        int(bound["column"]),
        False,
        sign > 0,
        sign * level,
        int(approach["index"]),
        int(approach["onset"]),
        float(approach["onset_time"]),
        count,
        sign * now,
        sign * base,
        1 / (1 - way),
        int(approach["count"]) - 1,
    )
    if now - base < 0.3 * (top - base):
        end, end_time = eta.last_above(bins, (base + top) / 2, noise)
        approach["index"] = approach["foretold"] = 0
        # A sudden return is a repair. After a slow one, the ground that it covered is known.
        if 8 * (count - approach["top_row"]) < approach["top_row"] - approach["onset"]:
            bins["rows"] = 0
        return replace(breach, value=sign * top, end=max(end, breach.index), end_time=end_time)
    if ahead is None:
        return breach
    early, due, late = (max(count, row) for row in ahead.rows)
    return replace(breach, eta=due, eta_range=(early, late))


_LOOK, _OVER = 1, 2


@entry_point
def _follow(
    bounds: Sequence[Bound], count: int, values: Floats, times: Floats, scores: Floats
) -> int:
    """Take rows until a bound has news. Returns the number taken then, or else 0."""
    for row in range(len(values)):
        news, time = 0, times[row] if times.size else math.nan
        for place in range(len(bounds)):
            bound = bounds[place]
            value = bound.sign * values[row, bound.column]
            bound.rising, bound.passing.news, sample = 0, 0, bound.smooth
            if abs(value) < 1e150:
                sample = _smooth(bound, value)
                _pass(bound, value, count + row, time)
                if scores.size and value > bound.level and bound.passing.index:
                    score = 1 + (value - bound.level) / bound.passing.unit
                    if not scores[row, bound.column] > score:
                        scores[row, bound.column] = score
            passing, approach = bound.passing, bound.approach
            if bound.samples:
                followed = approach.scale if approach.index else eta.SCALES
                bound.rising = add_row(bound.bins, sample, count + row, time, bound.level, followed)
            if passing.index and count + row + 1 >= passing.look:
                passing.news = max(passing.news, _LOOK)
            due = approach.index > 0 and count + row + 1 >= approach.look
            bound.news = passing.news | bound.rising | due
            news |= bound.news
        if news:
            return row + 1
    return 0


@kernel
def _smooth(bound: Bound, value: float) -> float:
    """Learn the level and the noise. Returns the sample, with a lone spike taken off."""
    if bound.samples == 0:
        bound.latest[0] = bound.latest[1] = bound.smooth = value
    bound.samples += 1
    first, second = bound.latest[0], bound.latest[1]
    bound.latest[0], bound.latest[1] = second, value
    median = max(min(first, second), min(max(first, second), value))
    sample = median if abs(value - median) > 6 * bound.noise > 0 else value
    distance = abs(sample - bound.smooth)
    if bound.noise > 0 and bound.samples > 16:
        distance = min(distance, 4 * bound.noise)
    bound.noise += (distance - bound.noise) / min(bound.samples, 256)
    bound.smooth += (sample - bound.smooth) / min(bound.samples, 16)
    return sample


@kernel
def _pass(bound: Bound, value: float, row: int, time: float) -> None:
    passing, beyond = bound.passing, value > bound.level
    if beyond == (passing.quiet > 0):
        passing.run = 0
    passing.run += 1
    passing.mean += (value - passing.mean) / min(passing.run, 8)
    if not beyond:
        if passing.quiet == 0:
            passing.back, passing.back_time = row, time
            passing.returns += 1
        passing.quiet += 1
        clear = bound.level - passing.mean > CLEAR * bound.noise
        if passing.index and passing.quiet >= (passing.hold if clear else passing.near_hold):
            passing.news = _OVER
        return
    quiet, passing.quiet = passing.quiet, 0
    if passing.index == 0:
        if bound.lapsed:
            return
        if passing.count == 0 or quiet > 16 * passing.near_hold:
            passing.hold, passing.near_hold, quiet = HOLD, NEAR_HOLD, 0
        passing.index, passing.onset, passing.onset_time = row + 1, row, time
        passing.returns = 0
        passing.worst, passing.count, passing.news = value, passing.count + 1, _LOOK
        passing.unit = max(abs(bound.level) / 20, 10 * bound.noise) or value - bound.level
    if quiet <= 2 * passing.hold:
        passing.hold = min(max(passing.hold, 2 * quiet), NEAR_HOLD)
    passing.near_hold = max(passing.near_hold, 4 * quiet)
    if value - bound.level > 2 * (passing.worst - bound.level) + passing.unit:
        passing.news = _LOOK
    passing.worst = max(passing.worst, value)

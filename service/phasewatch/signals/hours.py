"""Opening hours: the breaks, such as nights and weekends, in which a signal is not recorded.

Each moment of the week is put to the vote of the same moment on earlier days and in earlier weeks.
Only breaks that begin and end about when others did have a vote, and closing takes more than two
thirds, so outages set no hours.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from phasewatch.signals.samples import Counts, Floats
from phasewatch.signals.steps import JITTER
from phasewatch.signals.zones import DAY, HOUR, local_seconds, unix_seconds

SHORTEST_BREAK, LEAST_ROWS = 0.75 * HOUR, 3  # anything less is a few missing rows
MOST_BREAKS = 64  # four weeks of nights and lunch hours
_WEEK = 7 * DAY
_WEEKS = 4  # so that Christmas and New Year's Day are no majority
_PUNCTUAL = 0.1  # of a break, or of a night if it is longer: how far its ends may lie from others'
_NIGHT = 15 * HOUR
_OVERTIME = 1.5  # times the longest opening; rows that go on for longer keep those hours no more


@dataclass(frozen=True)
class Hours:
    """A row every `step` seconds from each of `opens` until its entry in `closes`.

    Both are seconds of the zone's wall clock, and repeat every week.
    """

    zone: str | None
    opens: Floats
    closes: Floats
    slack: float = 0.0
    """Seconds by which a break may be longer, since the hours are kept no better."""
    step: float = 1.0

    def allows(self, seconds: float) -> bool:
        """Whether rows that go on for so long with no break may still be keeping these hours."""
        return bool(seconds < _OVERTIME * (self.closes - self.opens).max())

    def closed(self, start: float, stop: float) -> float:
        """The seconds between two local times in which no rows are due."""
        lengths = self.closes - self.opens
        weeks, since = np.divmod(np.array([[start], [stop]]) - self.opens, _WEEK)
        before, after = (weeks * lengths + np.minimum(since, lengths)).sum(axis=1)
        return max(0.0, float(stop - start - (after - before)))

    def overrun(self, starts: Any, stops: Any) -> Any:
        """By how many seconds breaks in local time outlast the usual ones that they touch."""
        ends = np.append(self.opens[1:], self.opens[0] + _WEEK)
        begun = np.ceil((np.asarray(stops)[..., None] - self.closes) / _WEEK)
        over = np.floor((np.asarray(starts)[..., None] - ends) / _WEEK) + 1
        return stops - starts - (begun - over) @ (ends - self.closes)

    def after(self, last: float, rows: Counts) -> Floats:
        """The times that are so many rows after the one at `last`."""
        counts = np.maximum(np.rint((self.closes - self.opens) / self.step), 1)
        firsts, local = counts.cumsum() - counts, local_seconds(np.array([last]), self.zone).item()
        week, since = np.divmod(local + self.step / 2 - self.opens, _WEEK)
        now = since.argmin()
        numbers = firsts[now] + min(since[now] // self.step, counts[now] - 1) + rows
        weeks, numbers = np.divmod(numbers, counts.sum())
        spell = np.searchsorted(firsts, numbers, "right") - 1
        start = (week[now] + weeks) * _WEEK + self.opens[spell]
        return unix_seconds(start + (numbers - firsts[spell]) * self.step, self.zone)


def rows_missed(breaks: Floats, zone: str | None, step: float) -> int | None:
    """Of those that were due in the last of the `breaks`; None if no hours explain any of it."""
    local = local_seconds(breaks, zone).reshape(-1, 2)
    (first, began), (start, stop) = local[0], local[-1]
    hours = find_hours(breaks.tobytes(), zone)
    if hours and (closed := hours.closed(start, stop)) > step / 2:
        length, overrun = stop - start, hours.overrun(start, stop)
        if overrun < -length and not hours.allows(start - local[-2, 1]):
            return None  # under half of a break that is no longer taken
        # A break may move by an hour, as with summer time, but not by all that it touches.
        missed = max(overrun, length - closed - min(closed, HOUR))
        return 0 if missed <= hours.slack else round(missed / step)
    # A first night has no like, but it ends at the time of day at which the rows began.
    days, monday = round((stop - first) / DAY), (stop // DAY + 3) % 7 == 0
    night = first == began and (first - start) % DAY > _NIGHT / 2 and start - first < DAY
    punctual = abs(stop - first - days * DAY) < step / 2
    return 0 if night and punctual and (days == 1 or (days == 3 and monday)) else None


@lru_cache(256)
def find_hours(breaks: bytes, zone: str | None) -> Hours | None:
    """The hours that these breaks show, if any.

    They are pairs of Unix times: when a row was due, and when the next came. An empty break
    stands for the first row.
    """
    edges = np.maximum.accumulate(local_seconds(np.frombuffer(breaks), zone))
    starts, stops = edges[::2], edges[1::2]
    lengths, now = stops - starts, edges[-1]
    usual = (lengths > 0) & (lengths < _WEEK)
    for times in (starts, stops):
        apart = np.abs((times - times[lengths > 0, None] + DAY / 2) % DAY - DAY / 2)
        usual &= (apart <= _PUNCTUAL * np.minimum(lengths, _NIGHT)).sum(axis=0) > 1
    if usual.sum() < 2:
        return None
    cuts = (np.unique(edges % DAY) + DAY * np.arange(7)[:, None]).ravel()
    moments = (cuts + np.append(cuts[1:], cuts[0] + _WEEK)) / 2

    def votes(period: int, turns: int) -> tuple[Counts, Counts]:
        """For closed and for open. A weekend counts once among days, as a night."""
        times = now - (now - moments) % period - period * np.arange(turns)[:, None]
        places = np.searchsorted(edges, times) - 1
        which, rows = places // 2, places % 2 == 1
        closed = ~rows & usual[which] & (times - starts[which] < lengths[which] % period)
        return closed.sum(axis=0), (rows & (places >= 0)).sum(axis=0)

    (nights, days), (off, on) = votes(DAY, 7), votes(_WEEK, _WEEKS)
    nightly = nights > np.maximum(2 * days, 1)
    weekend = nightly.any() & ((moments // DAY + 3) % 7 >= 5)  # which is believed at first sight
    closed = nightly & ((days == 0) | (on <= np.maximum(off, 1)))
    closed |= off > np.maximum(2 * on, ~weekend)
    opens, closes = (cuts[(closed != np.roll(closed, 1)) & side] for side in (~closed, closed))
    if not opens.size:
        return None
    hours = Hours(zone, opens, np.sort(opens[0] + (closes - opens[0]) % _WEEK))
    overruns = np.abs(hours.overrun(starts, stops))
    if np.median(overruns[lengths > 0] / lengths[lengths > 0]) > 2 * _PUNCTUAL:
        return None  # a few of many outages have met by chance
    return replace(hours, slack=JITTER * float(np.median(overruns[usual])))

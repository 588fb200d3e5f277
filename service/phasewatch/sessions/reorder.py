"""Puts a sender's rows in the order of their times. It has no I/O and reads no clock.

A row that is later than the last watched one goes *ahead*. It is watched at once, unless something
may yet come before it, or its time leaps and may be wild. Something may if its sender has been late
before, or if it follows a gap and its sender seldom leaves one.

An older row is a repeat, or is stored as *late*, or shows that the sender's clock went back. While
that is in doubt it waits *behind*. A wrong guess costs a false or a delayed alarm, and never a row.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from phasewatch.signals.durations import spoken
from phasewatch.signals.samples import Floats
from phasewatch.signals.times import as_date
from phasewatch.store.log import END, Known, Log, Rows, compare
from phasewatch.store.saved import MEMORY, UPLOAD_SPEED, Intake

MARGIN = 3  # times the lateness that was seen is allowed for,
ALLOWANCE_KEPT = 0.999  # and this much of the allowance is left after each arrival
LEAST_WAIT, LONGEST_WAIT = 2.0, 60.0  # seconds, unless the sender's own pauses are longer
MOST_AHEAD, MOST_BEHIND = 200_000, 10_000  # values
CONVINCING = 3  # rows on another clock, which one wild time is not
PERSISTENT = 16  # arrivals on another clock
LEAP_STEPS, LEAP_SECONDS = 100, 60.0  # a step that is longer than both is a leap
FAR = 1800.0  # seconds by which a clock that runs ahead is plainly wrong
SET_BACK = 26 * 3600.0  # the most that zones differ by
UPTIME = 3e8  # a smaller time counts from a reboot, or from a clock's reset to 1970
BULK = 4  # times the usual number of rows in an arrival
LIVE_ROWS = 500  # in an arrival, beyond which it is more like a piece of a file
OLD_CLOCK_ROWS = 10_000  # for which rows may be sent again that were dated before a trouble
GAP = 1.5  # steps, beyond which a row is missing
REGULAR = 16  # rows with no gap, after which one may be a batch that was overtaken
TICK = 1e-6  # seconds between rows that arrive together, where times have to rise


class Line(NamedTuple):
    """Where the watched rows stand."""

    rows: int
    last: float
    """The time that the next must be after."""
    step: float | None
    now: float


class Trouble(NamedTuple):
    row: int
    text: str


@dataclass(slots=True)
class _Run:
    """Older rows whose times rise, with no newer row between them."""

    began: float
    first: float
    """The last time of its first arrival."""
    last: float = 0.0
    arrivals: int = 0
    rows: int = 0
    contradictions: int = 0


def pieces(times: Floats, values: Floats, line: Line) -> list[tuple[Rows, float]]:
    """A batch in order, cut where its clock went back. Each piece has the time that came last."""
    rows, cuts = Rows.of(times, values), [0]
    falls = (np.flatnonzero(times[1:] < times[:-1]) + 1).tolist()
    if len(falls) <= CONVINCING:
        for start, stop in pairwise([*falls, len(times)]):
            earlier, later = rows.only(slice(cuts[-1], start)), rows.only(slice(start, stop))
            if _another_clock(earlier.merged(), later.merged(), line):
                cuts.append(start)
    bounds = pairwise([*cuts, len(times)])
    return [(rows.only(slice(a, b)).merged(), times.item(b - 1)) for a, b in bounds]


def _another_clock(earlier: Rows, later: Rows, line: Line) -> bool:
    if len(earlier.times) < CONVINCING:  # so the watched rows have to speak for them
        return bool((later.times <= line.last).sum() >= CONVINCING)
    step = line.step or _step(earlier.times) or 1.0
    log = Log(0, earlier.times, earlier.values, earlier.values)
    apart = earlier.times[0] - later.times[-1] > _leap(step)
    known = compare(later, [log], (), 0, len(log))
    return bool(apart or _contradictions(later, known, step) >= CONVINCING)


def _contradictions(rows: Rows, known: Known, step: float) -> int:
    """At how many places they give a field another value, or a reading where none was missing."""
    between = (known.following > rows.times) & (known.following - known.previous <= GAP * step)
    crowding = between & known.shares_field & ~known.repeated
    return int(known.differs.sum()) + len(np.unique(known.places[crowding & ~known.differs]))


class Reorder:
    def __init__(self, intake: Intake, ahead: Rows | None, behind: Rows | None, now: float) -> None:
        self.intake = intake
        self.ahead, self.behind = _some(ahead), _some(behind)
        self.late: list[Rows] = []
        """Until they are stored."""
        self.unjournaled: list[Rows] = []
        """What has gone ahead since the last commit."""
        self.troubles: list[Trouble] = []
        self.changed = False
        """Whether more has changed than the journal can hold."""
        self._run: _Run | None = None
        if self.behind is not None:
            last = self.behind.times.item(-1)
            self._run = _Run(now, last, last, 1, len(self.behind.times))
        self.stirred = now
        """When rows last came out of order, or the session was loaded."""
        self._held_since = now  # when the first of the rows ahead became the first
        self._pause = 0.0  # before the latest arrival
        self._reached = self._flushed = -math.inf
        self._gapped = 0  # the latest row that followed a gap
        self._overtaken = self._restarting = self._parked = False

    @property
    def holds(self) -> bool:
        return self.ahead is not None or self.behind is not None

    @property
    def is_orderly(self) -> bool:
        """Whether a row that follows the last by a step has nothing to wait for."""
        return not self.intake.allowance and self.ahead is None and self.behind is None

    def passes(self, times: Floats, line: Line) -> bool:
        """Whether these rows are plainly the next, in which case they are counted as such."""
        if not self.is_orderly:
            return False
        first, last, gap = times.item(0), times.item(-1), GAP * (line.step or 0)
        longest = gap if self._unsettled(line) else _leap(line.step)
        if first <= line.last or first - longest > line.last > -math.inf:
            return False
        gapped = first - gap > line.last > -math.inf and gap > 0
        if gapped and self._is_regular(line):
            return False
        if len(times) > 1:
            steps = np.diff(times)
            shortest, widest = steps.min(), steps.max()
            if shortest <= 0 or widest > min(longest, _leap(line.step or shortest)):
                return False
            gapped |= widest > gap > 0
        if gapped:
            self._note_gaps(times, line)
        self.passed(last, len(times), line.now)
        return True

    def passed(self, reached: float, rows: int, now: float, arrivals: int = 1) -> None:
        """Count rows that were plainly the next, and that came in so many parts."""
        self._run = None
        self._arrive(reached, rows, now, arrivals)

    def dates(self, count: int, line: Line) -> Floats:
        """Times for rows that have none, by the sender's clock while that is known."""
        time, since, step = line.now, line.now - self.intake.arrived, line.step or math.inf
        trusted = abs(self._reached - time) < SET_BACK or 0 <= self._reached < UPTIME
        if trusted and since < max(LONGEST_WAIT, 5 * self.intake.pause):
            # Short of the time that the sender's next row will have.
            time = self._reached + (min(since, step / 2) if since < 2 * step else since)
        tick = max(TICK, 2 * math.ulp(time), 2 * math.ulp(max(0, line.last)))
        return max(time, self._newest(line) + tick) + tick * np.arange(count)

    def needs_lookup(self, rows: Rows, line: Line) -> bool:
        """Whether rows that are ahead may be repeats from before a trouble with the clock."""
        return self._unsettled(line) and rows.times[0] - self._newest(line) > GAP * (line.step or 0)

    def add_newer(self, rows: Rows, latest: float | None, line: Line) -> None:
        """Take rows in order that are after the line. `latest` came last; None if we dated them."""
        if self.ahead is not None and rows.times[0] <= self.ahead.times[-1]:
            rows = self.without_repeats(rows, compare(rows, (), [self.ahead], 0, 0))
            if not len(rows.times):
                return
            self._allow(self._newest(line) - rows.times[0], line)
        if self.ahead is None or self._parked:
            self._held_since = line.now
        self.unjournaled.append(rows)
        self.ahead = rows if self.ahead is None else Rows.joined([self.ahead, rows]).merged()
        self.stirred, self._parked = line.now, False
        if latest is None:
            self._gapped = line.rows
            return
        self._end_run(line)
        self._pause = max(0.0, line.now - self.intake.arrived) if self.intake.size else 0.0
        if (newest := self._newest(line)) > self._reached:
            self._arrive(newest, len(rows.times), line.now)
            self.intake.allowance *= ALLOWANCE_KEPT * (self.intake.allowance >= (line.step or 0))
        doubted = self._doubted(line)
        self._overtaken = bool(doubted) and latest < self.ahead.times[-doubted]
        if self._overtaken and self.ahead.times[-doubted] > min(
            line.now + LEAP_SECONDS, newest + SET_BACK
        ):
            self._set_aside(doubted, line)

    def add_older(self, rows: Rows, known: Known, line: Line) -> None:
        """Take rows in order that are not after the line."""
        placed, fresh = rows._replace(places=known.places), ~known.repeated
        if not fresh.any():
            self.without_repeats(rows, known)
            return
        fits, bulk = self._fits(rows, known, line), self._bulk(rows, line)
        went_back, doubtful = False, False
        if not ((known.following == rows.times) & ~known.differs)[fresh].all():
            run = self._extend_run(rows, known, line)
            doubtful = not bulk and self._near(rows, line) and fits[fresh].mean() <= 0.5
            doubtful &= run.rows * rows.values.shape[1] <= MOST_BEHIND
            # Rows before the first may yet lead up to it, however many they are.
            among = run.arrivals >= PERSISTENT and np.isfinite(known.previous[-1])
            # A correction contradicts the log as well, but does not go on.
            short = (
                0.0 if known.differs[-1] else line.step or 0.0
            )  # of the line, as its next is not
            goes_on = run.arrivals > 1 or run.last >= line.last - short
            proved = among or (goes_on and run.contradictions >= CONVINCING)
            went_back = (doubtful and proved) or self._surely_back(run, rows, known, line)
        self.changed, self.stirred = True, line.now
        if went_back:  # and then a value that was there at the same time is chance
            self._hold_behind(placed.only(slice(fresh.argmax(), None)))
            self._restarting = True
        elif doubtful:
            self._hold_behind(self.without_repeats(placed, known))
        else:
            self._settle_behind(line)
            self._store_late(self.without_repeats(placed, known), line, teaches=not bulk)
            if (leading := fresh & np.isinf(known.previous) & (known.following > rows.times)).any():
                self.intake.unlearnt += int(leading.sum())
                self.intake.earliest = rows.times.item(0)

    def frame_went_back(self, rows: Rows, known: Known, line: Line) -> bool:
        """Whether a frame of older rows, which cannot wait, starts a new clock."""
        if known.repeated.all():
            return False
        run = self._extend_run(rows, known, line)
        after_wild = line.rows - known.places[0] < CONVINCING and (
            _leap(line.step or _step(rows.times)) < known.following[0] - rows.times[-1] < math.inf
        )
        persists = run.arrivals > 1 and run.rows >= CONVINCING
        if not (after_wild or persists or self._surely_back(run, rows, known, line)):
            return False
        self._restart(rows.times.item(0), line)
        return True

    def without_repeats(self, rows: Rows, known: Known) -> Rows:
        if repeats := int(known.repeated.sum()):
            self.intake.repeated += repeats
            self.intake.cause = f"the row of {_when(rows.times[known.repeated][-1])} came again"
        return rows.only(~known.repeated)

    def ready(self, line: Line, expected: list[int]) -> Rows | None:
        """The rows to watch next. `expected` are the columns that a whole row has."""
        if self._restarting and self.behind is not None:
            self._set_aside(self._doubted(line), line)
            if self.ahead is None:
                self.behind = self._without_strays(self.behind, line)
                self._restart(self.behind.times.item(0), line)
                self.ahead, self.behind = Rows.of(*self.behind[1:]).merged(), None
                self._flushed = self._reached = self.ahead.times.item(-1)
            return self.ahead
        if self.ahead is None:
            return None
        times, values = self.ahead.times, self.ahead.values
        due = times <= self._flushed
        count = max(int(due.sum()), len(times) - self._doubted(line))
        if count and self.intake.allowance:
            due |= times <= times[count - 1] - min(self.intake.allowance, self._most_late(line))
            due[: -max(1, MOST_AHEAD // values.shape[1])] = True
            steps = times - np.append(line.last, times[:-1])
            follows = (steps <= GAP * (line.step or math.inf)) | np.isinf(steps)
            due |= follows & ~np.isnan(values[:, expected]).any(axis=1)
            count = count if due[:count].all() else int(due.argmin())
        elif count and not due[0] and self._awaits_overtaken(self.ahead, line):
            count = 0
        return self.ahead.only(slice(count)) if count else None

    def watched(self, count: int, line: Line) -> None:
        """The first `count` rows that were ready have been watched, and `line` is from before."""
        assert self.ahead is not None
        times, self.ahead = self.ahead.times[:count], _some(self.ahead.only(slice(count, None)))
        self._held_since = line.now
        self._note_gaps(times, line)
        if times[-1] - line.last <= LEAP_SECONDS:
            return
        before = np.append(line.last if math.isfinite(line.last) else times[0], times[:-1])
        leaps = times - before > _leap(line.step or _step(times))
        into_future = (before <= line.now + LEAP_SECONDS) & (times > line.now + FAR)
        into_dates = (before < UPTIME) & (times - before > UPTIME)
        for row in np.flatnonzero(leaps & into_future | into_dates)[:1].tolist():
            jump = f"{spoken(times[row] - before[row])}, to {_when(times[row])}"
            self._trouble(line.rows + row, f"The sender's clock jumped ahead by {jump}.")

    def deadline(self, step: float | None) -> float | None:
        """When to stop waiting for more rows."""
        if self.behind is None and (self.ahead is None or self._parked):
            return None
        intake = self.intake
        allowed = min(LONGEST_WAIT, intake.allowance / self._speed(step))
        wait = max(LEAST_WAIT, MARGIN * intake.pause, allowed)
        if self.behind is not None:
            return self.stirred + wait
        if intake.allowance:
            longest = max(wait, LONGEST_WAIT) + intake.pause
        else:
            longest = wait = min(wait, LONGEST_WAIT)
        # Further rows put it off, but not for ever: after an upload they seem few for a long time.
        return min(
            max(intake.arrived + wait, self.stirred + LEAST_WAIT), self._held_since + longest
        )

    def expire(self, line: Line, everything: bool = False) -> None:
        """Wait no longer. But for `everything`, a leap into the future still waits for a sequel."""
        if self.behind is not None and len(self.behind.times) >= CONVINCING and not everything:
            self._restarting = True
        elif not self._restarting:
            self._settle_behind(line)
        if self.ahead is not None:
            doubted = self._doubted(line)
            future = bool(doubted) and self.ahead.times[-doubted] > line.now + LEAP_SECONDS
            self._flushed = (
                self._newest(line) if future or self._overtaken else self.ahead.times[-1]
            )
            if self._overtaken or (future and everything):
                self._set_aside(doubted, line)
            self._parked, self.changed = future, True

    def rearrange(self, arrange: Callable[[Floats], Floats]) -> None:
        """The session's columns have changed."""

        def arranged(rows: Rows) -> Rows:
            return rows._replace(values=arrange(rows.values))

        self.ahead, self.behind = (rows and arranged(rows) for rows in (self.ahead, self.behind))
        self.late[:], self.unjournaled, self.changed = map(arranged, self.late), [], True

    def _arrive(self, reached: float, rows: int, now: float, arrivals: int = 1) -> None:
        intake, weight = self.intake, min(1.0, arrivals / MEMORY)
        if intake.size:
            pause = max(0.0, now - intake.arrived) / arrivals
            # One outage must not make the next wait long.
            pause = min(pause, MEMORY * intake.pause + LEAST_WAIT) if intake.pause else pause
            intake.pause += (pause - intake.pause) * (weight if intake.pause else 1)
        intake.size = max(rows / arrivals, intake.size * (1 - weight))
        intake.arrived, self._reached = now, reached

    def _is_regular(self, line: Line) -> bool:
        return line.rows - self._gapped >= REGULAR

    def _note_gaps(self, times: Floats, line: Line) -> None:
        if line.step and line.last > -math.inf:
            gaps = np.flatnonzero(times - np.append(line.last, times[:-1]) > GAP * line.step)
            self._gapped = line.rows + int(gaps[-1]) if gaps.size else self._gapped

    def _awaits_overtaken(self, ahead: Rows, line: Line) -> bool:
        """Whether they follow a rare gap, and only a few more arrivals have followed them."""
        if not (line.step and GAP * line.step < ahead.times[0] - line.last < math.inf):
            return False
        few = len(ahead.times) <= (MARGIN + 1) * self.intake.size
        few |= ahead.times[-1] - ahead.times[0] < LEAST_WAIT * self._speed(line.step)
        return bool(few and self._is_regular(line) and ahead.values.size < MOST_AHEAD)

    def _without_strays(self, behind: Rows, line: Line) -> Rows:
        """Late rows that came just before a clock went back lie apart from the new clock's."""
        steps = np.diff(behind.times)
        for count in range(min(CONVINCING, len(steps)) - 1, 0, -1):
            if steps[count - 1] > MARGIN * max(line.step or 0, np.median(steps[count:])):
                self._store_late(behind.only(slice(count)), line, teaches=False)
                return behind.only(slice(count, None))
        return behind

    def _allow(self, lateness: float, line: Line) -> None:
        if lateness <= self._most_late(line):
            wanted = MARGIN * float(lateness + (line.step or self.intake.pause or 1))
            self.changed |= wanted > 2 * self.intake.allowance
            self.intake.allowance = max(self.intake.allowance, wanted)

    def _speed(self, step: float | None) -> float:
        """Seconds of signal for each second; over one in a replay."""
        intake = self.intake
        return max(1.0, intake.size * (step or 0) / intake.pause) if intake.pause else 1.0

    def _most_late(self, line: Line) -> float:
        arrivals = MARGIN * self.intake.size * (line.step or 1)
        return max(LONGEST_WAIT * self._speed(line.step), arrivals)

    def _unsettled(self, line: Line) -> bool:
        troubled = self.intake.troubled
        return troubled is not None and line.rows - troubled < OLD_CLOCK_ROWS

    def _doubted(self, line: Line) -> int:
        """How many of the last rows ahead follow a leap that the time since explains in no way."""
        if self.ahead is None:
            return 0
        times = [line.last, *self.ahead.times[-CONVINCING:].tolist()][-CONVINCING:]
        leap = _leap(line.step or _step(self.ahead.times)) + 2 * self._pause
        steps = [after - before for before, after in pairwise(times)]
        return next((len(steps) - n for n, step in enumerate(steps) if leap < step < math.inf), 0)

    def _newest(self, line: Line) -> float:
        """The greatest time that is not in doubt."""
        sure = 0 if self.ahead is None else len(self.ahead.times) - self._doubted(line)
        return self.ahead.times.item(sure - 1) if self.ahead is not None and sure else line.last

    def _set_aside(self, count: int, line: Line) -> None:
        """Store the last rows ahead, whose times are wild, with no watching."""
        if self.ahead is None or not count:
            return
        wild, newest = self.ahead.only(slice(-count, None)), self._newest(line)
        self.ahead, self._overtaken = _some(self.ahead.only(slice(-count))), False
        place = line.rows + (0 if self.ahead is None else len(self.ahead.times))
        self.late.append(wild._replace(places=np.where(wild.times > newest + SET_BACK, END, place)))
        self.intake.late += count
        self._wild(wild.times.item(0), newest, line)

    def _wild(self, time: float, others: float, line: Line) -> None:
        apart = f"{spoken(abs(time - others))} {'ahead of' if time > others else 'behind'}"
        self.intake.cause = f"a row is dated {_when(time)}, {apart} the others"
        self._trouble(line.rows, f"{self.intake.cause[0].upper()}{self.intake.cause[1:]}.")

    def _fits(self, rows: Rows, known: Known, line: Line) -> np.ndarray:
        """Whether each row adds fields, fills a hole, or is among those that lead up to the log."""
        times, step = rows.times, line.step or _step(rows.times) or 1.0
        leading = np.isinf(known.previous) & (known.following > times)
        fits = (known.following == times) | ~leading & (
            known.following - known.previous > GAP * step
        )
        if leading.any():
            start = min(known.following[0], self.intake.earliest or math.inf)
            fits |= leading & (times[leading][-1] >= start - CONVINCING * step)
        return np.asarray(fits & ~known.differs)

    def _bulk(self, rows: Rows, line: Line) -> bool:
        """Whether these are far more rows than the sender brings at a time while it is live."""
        rebooted = rows.times[0] < UPTIME and len(rows.times) <= line.rows
        return len(rows.times) > max(PERSISTENT, BULK * self.intake.size) and not rebooted

    def _near(self, rows: Rows, line: Line) -> bool:
        """Whether they come as live rows do, or have such times as a clock is set back to."""
        few = line.rows - self.intake.restarted < CONVINCING
        usual = len(rows.times) <= min(2 * self.intake.size, LIVE_ROWS)
        return few or usual or not UPTIME <= rows.times[0] < line.last - SET_BACK

    def _surely_back(self, run: _Run, rows: Rows, known: Known, line: Line) -> bool:
        """Whether the times are back from the future, or go on by themselves at a live pace."""
        lasted, future = line.now - run.began, line.now + LEAP_SECONDS
        live = run.arrivals >= CONVINCING and lasted >= max(LEAST_WAIT, MARGIN * self.intake.pause)
        if live and run.last - run.first < UPLOAD_SPEED * lasted:
            return True
        following, previous = known.following[0], known.previous[0]
        returned = future + FAR < following < math.inf and following - rows.times[-1] > FAR
        few = line.rows - known.places[0] < CONVINCING
        return bool(
            returned and previous <= future and (few or abs(run.last - line.now) < SET_BACK)
        )

    def _extend_run(self, rows: Rows, known: Known, line: Line) -> _Run:
        fresh = rows.times[~known.repeated]
        if self._run is None or fresh[0] <= self._run.last:
            self._end_run(line)
        run = self._run = self._run or _Run(line.now, rows.times.item(-1))
        run.last, run.arrivals, run.rows = (
            rows.times.item(-1),
            run.arrivals + 1,
            run.rows + len(fresh),
        )
        run.contradictions += _contradictions(rows, known, line.step or 0.0)
        return run

    def _end_run(self, line: Line) -> None:
        run, self._run = self._run, None
        self._settle_behind(line)
        if run and run.rows < CONVINCING and line.last - run.last > UPTIME / 10:
            self._wild(run.last, line.last, line)

    def _hold_behind(self, rows: Rows) -> None:
        self.behind = rows if self.behind is None else Rows.joined([self.behind, rows])

    def _settle_behind(self, line: Line) -> None:
        if self.behind is not None and not self._restarting:
            self._store_late(self.behind, line, teaches=True)
            self.behind = None

    def _store_late(self, rows: Rows, line: Line, teaches: bool) -> None:
        self.late.append(rows)
        self.intake.late += len(rows.times)
        self.intake.newest_late = max(self.intake.newest_late, rows.times.item(-1))
        lateness, self.changed = max(0.0, self._newest(line) - rows.times.item(0)), True
        after = f"after rows up to {spoken(lateness)} newer" if lateness else "in parts"
        self.intake.cause = f"the row of {_when(rows.times[0])} came {after}"
        if teaches:
            self._allow(lateness, line)

    def _restart(self, time: float, line: Line) -> None:
        self.intake.restarted, self.intake.earliest, self._run = line.rows, None, None
        self._restarting, self._reached, self._flushed = False, -math.inf, -math.inf
        jump = f"{spoken(max(0.0, line.last - time))}, to {_when(time)}"
        self._trouble(line.rows, f"The sender's clock went back by {jump}.")

    def _trouble(self, row: int, text: str) -> None:
        self.troubles.append(Trouble(row, text))
        self.intake.troubled, self.changed = row, True


def _some(rows: Rows | None) -> Rows | None:
    return rows if rows is not None and len(rows.times) else None


def _step(times: Floats) -> float | None:
    return float(np.quantile(np.diff(times), 0.5, method="lower")) if len(times) > 2 else None


def _leap(step: float | None) -> float:
    return max(LEAP_SECONDS, LEAP_STEPS * step) if step else math.inf


def _when(time: float) -> str:
    return f"{time:g} s" if 0 <= time < UPTIME else f"{as_date(float(time)):%Y-%m-%d %H:%M:%S} UTC"

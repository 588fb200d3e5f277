"""One channel's state, and its gauges: their figures, their limits and their scores."""

import math
from collections.abc import Sequence

from phasewatch.alarms.detectors import memory
from phasewatch.alarms.detectors.course import Course
from phasewatch.alarms.detectors.gauges import (
    COUNT_OF_GAUGES,
    CUES,
    ERROR,
    FIRST_DEPARTURE,
    FIRST_SWING,
    LOUDNESS,
    REACHES,
    RELATION,
    SOURCES,
    WINDOWS,
    Cue,
    Plan,
)
from phasewatch.alarms.detectors.memory import HIGH, LOW, Limits, Memory, Rule
from phasewatch.alarms.detectors.outages import Outages
from phasewatch.alarms.detectors.shapes import Shapes
from phasewatch.kernels.compiling import (
    REAL,
    SINGLE,
    Floats,
    Struct,
    Vector,
    array,
    inlined,
    kernel,
)

ANOMALY, SHIFT, TREND, STUCK, MISSING = range(5)  # as in `KINDS`
GAP, FREEZE, FRESH, STANDING = range(4)  # places among the tracks; the rest stand too
TRACKS = STANDING + 5
BRIEF = 16  # the longest window that goes on during a fresh episode
DELAY = 16  # samples that a figure waits to be learnt, in case it leads into an episode
LINGERING = 0.7  # the score that keeps an episode going
GRAVER = 1.5  # the rise of the score that is news
WOUND_UP = 3.0  # the score that a gauge falls to once its cue is back, or it would echo for long


class Moment(Struct):
    row: int
    time: float
    before: float  # the time of the row before
    ahead: float  # the seconds by which local time is
    skipped: int  # rows that a jump in time left out before it
    healthy: int  # it lies in the reference
    pinned: int  # or after it


class Track(Struct):
    """One episode. Values are in the course's units."""

    open: int
    news: int
    hushed: int  # a clock, a habit or a person explains it
    accepted: int  # as what is normal from now on
    established: int  # and for so long that going back would be news
    number: int
    kind: int
    aspect: int
    onset: int
    onset_time: float
    end: int  # the row after the last that was not normal
    end_time: float
    value: float
    expected: float
    score: float  # the highest
    now: float
    reported: float  # the score at the last news
    refresh: int  # the row of the next
    precedent: int
    samples: int  # since it opened, or since it has stood
    held: int  # that count when it last stood out
    jump: float  # from what was expected, in its first sample
    stayed: int  # samples that kept over half of that
    homeward: int  # the place of a shift that it may only be the end of, and so no news; or 0
    reached: float  # the share of the way back from that one
    advanced: int  # the sample at which that share last grew
    ramp: float  # its slope while it was fresh, if that was steep
    sudden: int  # whether it was fresh for a while before it stood
    gauge: int  # that which opened it, and then its witness
    cue: int
    centre: float
    reach: float  # from there to the limit, with its sign
    size: float  # the mean of the cue, in reaches
    largest: float  # of those means
    unit: float  # the size that scores 1
    milestone: float  # the size when it had stood half as long
    growths: int
    deficit: float
    lately: Floats = array(REAL, 3)  # means of the size, the sample and what is implied
    means: Floats = array(REAL, 3)  # the course's, before it


class Channel(Struct):
    course: Course
    outages: Outages
    born: int  # the row of its first sample
    gap: int  # unwatched rows before this one
    news: int
    episodes: int
    standing: int
    returning: int  # samples on end that look like the end of what stands
    calm: int  # samples to come that are no news, as they follow that end
    meeting: int  # samples in which only the sample itself is heard, as the rest meet a new habit
    waited: int
    paused: int  # the fresh episode's sample from which the long windows are unheard, or 0
    prediction: float  # of the next sample
    interim: float  # the departure that scores 1 until the second memory knows better
    driven: int  # whether the inputs explain most of it
    resting: int  # and that it stays at one end of its range
    implied: float  # by the other columns
    tracks: Sequence[Track] = array(Track, TRACKS)
    limits: Limits  # those in force
    gains: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # scores for a unit beyond the centre
    earlier: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # the bounds before what stands
    tolerated: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # peaks of episodes that were learnt
    lapses: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # the age up to which each counts
    before: Floats = array(REAL, COUNT_OF_GAUGES)  # the figures before this sample, or a pause
    latest: Floats = array(REAL, COUNT_OF_GAUGES)  # the figures that this sample gave, or NaN
    cues: Floats = array(REAL, CUES)
    figures: Floats = array(REAL, COUNT_OF_GAUGES)
    taken: Floats = array(REAL, COUNT_OF_GAUGES)  # since a restart; below 0 while it is deaf
    scores: Floats = array(REAL, COUNT_OF_GAUGES)  # negative below the centre
    totals: Floats = array(REAL, COUNT_OF_GAUGES)  # of them, in the fresh episode
    peaks: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # of the figures, in the latest episode
    extremes: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # and since the first that stands began
    rises: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # Page's cumulative sums, which date an onset
    starts: Floats = array(REAL, 2, COUNT_OF_GAUGES)
    start_times: Floats = array(REAL, 2, COUNT_OF_GAUGES)
    waiting: Vector = array(SINGLE, DELAY, COUNT_OF_GAUGES)
    normal: Memory
    recent: Memory
    shapes: Shapes


@kernel
def begin(channel: Channel, track: Track, kind: int, aspect: int, onset: int, time: float) -> None:
    channel.episodes += 1
    track.open, track.hushed, track.number = 1, 0, channel.episodes
    track.kind, track.aspect, track.onset, track.onset_time = kind, aspect, onset, time
    track.score = track.reported = 0.0
    track.precedent, track.end = -1, onset
    track.samples = track.held = track.accepted = track.established = track.homeward = 0


@kernel
def note(channel: Channel, track: Track, score: float, row: int) -> None:
    """Take an open episode's present score, and say if it has news."""
    track.now, track.score = score, max(track.score, score)
    if track.homeward:
        return
    if track.score > GRAVER * track.reported or (track.hushed and row >= track.refresh):
        track.reported, track.refresh = track.score, row + max((row - track.onset) // 4, BRIEF)
        track.news = channel.news = 1


@kernel
def finish(channel: Channel, track: Track) -> None:
    track.open, track.news, channel.news = 0, 1, 1


@kernel
def restart(channel: Channel, longest: float) -> None:
    """Empty the windows up to this length, and those whose cue still tells of the past."""
    for gauge in range(COUNT_OF_GAUGES):
        if WINDOWS[gauge] <= longest or REACHES[gauge]:
            channel.taken[gauge] = min(channel.taken[gauge], -REACHES[gauge])


@kernel
def review(channel: Channel, plans: Sequence[Plan], rule: Rule, pinned: bool) -> None:
    """While something stands, a figure must also lie beyond the limits that held before."""
    known, limits = channel.recent if channel.standing else channel.normal, channel.limits
    pinned &= not channel.standing
    memory.review(known, plans, rule, channel.course, pinned)
    for gauge in range(COUNT_OF_GAUGES):
        centre = limits.centre[gauge] = known.limits.centre[gauge]
        if gauge == FIRST_DEPARTURE and math.isnan(centre) and channel.standing and channel.interim:
            limits.centre[gauge] = 0.0
            for side in range(2):
                limits.bounds[side, gauge] = channel.interim * (1 - 2 * side)
                channel.gains[side, gauge] = 1 / limits.bounds[side, gauge]
            continue
        for side in range(2):
            sign = 1.0 - 2.0 * side
            reach = sign * (known.limits.bounds[side, gauge] - centre)
            if channel.course.seen >= channel.lapses[side, gauge] and not plans[gauge].early:
                channel.tolerated[side, gauge] = math.nan
            beyond = 1 + rule.tolerance * (rule.caution if gauge else rule.keenness)
            reach = max(reach, beyond * sign * (channel.tolerated[side, gauge] - centre))
            if channel.standing:
                reach = max(reach, sign * (channel.earlier[side, gauge] - centre))
            limits.bounds[side, gauge] = centre + sign * reach
            channel.gains[side, gauge] = sign / reach


@kernel
def measure(channel: Channel, plans: Sequence[Plan], moment: Moment) -> int:
    """Move every gauge on and score it. Returns the quickest that stands out, or else -1."""
    fresh, scores, lead = channel.tracks[FRESH], channel.scores, -1
    longest = _longest(channel) if fresh.open and channel.paused else math.inf
    channel.meeting = max(channel.meeting - 1, 0)
    audible = 1 if channel.meeting else COUNT_OF_GAUGES
    row, time, out = float(moment.row), moment.time, 0
    for gauge in range(COUNT_OF_GAUGES):
        scores[gauge] = channel.cues[SOURCES[gauge]]
    for gauge in range(COUNT_OF_GAUGES):  # with no branch, so that it is vectorised
        cue, window, figure = scores[gauge], WINDOWS[gauge], channel.figures[gauge]
        moving = cue == cue
        taken = channel.taken[gauge] = channel.taken[gauge] + (1.0 if moving else 0.0)
        weight = 1 / (taken if 2 * taken < window + 1 else (window + 1) / 2)
        moved = figure + weight * (cue - figure) if taken > 1 else cue
        channel.before[gauge] = figure if window <= longest else channel.before[gauge]
        channel.figures[gauge] = moved if moving else figure
        figure = moved if moving & (4 * taken >= 3 * window) else math.nan
        channel.latest[gauge] = figure
        centre = channel.limits.centre[gauge]
        high, low = channel.gains[HIGH, gauge], channel.gains[LOW, gauge]
        score = (figure - centre) * (high if figure > centre else -low)
        heard = (figure == figure) & (window <= longest) & (gauge < audible)
        score = scores[gauge] = score if heard & (score == score) else 0.0
        out += abs(score) >= 1
        offset = cue - centre if heard else math.nan
        _date(channel, HIGH, gauge, offset * high, row, time)
        _date(channel, LOW, gauge, offset * low, row, time)
    for gauge in range(COUNT_OF_GAUGES if out else 0):
        score = scores[gauge]
        quicker = lead < 0 or WINDOWS[gauge] < WINDOWS[lead]
        if abs(score) >= 1 and quicker and not stands_already(channel, plans[gauge], score):
            lead = gauge
        offset = channel.figures[gauge] - channel.limits.centre[gauge]
        back = (channel.cues[SOURCES[gauge]] - channel.figures[gauge]) / offset < -0.75
        if fresh.open and abs(score) > WOUND_UP and back:
            channel.figures[gauge] += (WOUND_UP / abs(score) - 1) * offset
    return lead


@kernel
def _longest(channel: Channel) -> float:
    """The longest window that goes on while the others are paused."""
    return max(BRIEF, WINDOWS[channel.tracks[FRESH].gauge % COUNT_OF_GAUGES])


@kernel
def pause(channel: Channel) -> None:
    """Stop heeding the long windows as a clear episode fills them. Their peaks are still noted."""
    longest, highest = _longest(channel), 0.0
    for gauge in range(COUNT_OF_GAUGES):
        if WINDOWS[gauge] <= BRIEF and not REACHES[gauge] and SOURCES[gauge] != Cue.ERROR.value:
            highest = max(highest, abs(channel.scores[gauge]))
    channel.paused = channel.tracks[FRESH].samples if highest >= GRAVER else 0
    for gauge in range(COUNT_OF_GAUGES):
        if channel.paused and WINDOWS[gauge] > longest:
            channel.scores[gauge] = 0.0


@kernel
def resume(channel: Channel) -> None:
    """Take an episode that is over out of the windows that were paused."""
    for gauge in range(COUNT_OF_GAUGES):
        if channel.paused and WINDOWS[gauge] > _longest(channel):
            channel.figures[gauge] = channel.before[gauge]
            offset = channel.figures[gauge] - channel.limits.centre[gauge]
            if offset * channel.gains[HIGH if offset > 0 else LOW, gauge] > LINGERING:
                channel.taken[gauge] = 0  # it was filling before it was paused


@inlined
def _date(channel: Channel, side: int, gauge: int, score: float, row: float, time: float) -> None:
    """Page's cumulative sum, which began to rise where the change did."""
    rise, most = channel.rises[side, gauge], 2 * WINDOWS[gauge]
    channel.starts[side, gauge] = channel.starts[side, gauge] if rise > 0 else row
    channel.start_times[side, gauge] = channel.start_times[side, gauge] if rise > 0 else time
    rise += score - 0.5
    channel.rises[side, gauge] = (rise if rise < most else most) if rise > 0 else 0.0


@kernel
def _follows_from_loudness(channel: Channel, track: Track, plan: Plan) -> bool:
    """Whether a gauge stands out for a loud or a quiet spell itself, or for its end."""
    if plan.reach:  # what is louder lies further from its precedents
        louder = channel.figures[FIRST_SWING] > GRAVER * channel.limits.centre[FIRST_SWING]
        return bool(track.deficit > 0 or (plan.in_units if track.reach > 0 else louder))
    return plan.aspect == ERROR or (plan.cue == Cue.JOLT.value and track.reach < 0)


@kernel
def stands_already(channel: Channel, plan: Plan, score: float) -> bool:
    """Whether a gauge only sees an open episode creep further, or end."""
    for place in range(STANDING, TRACKS):
        track = channel.tracks[place]
        if not track.open or track.hushed:
            continue
        # On a driven channel, only the residual itself can show a trip.
        related = track.aspect == RELATION and (plan.window > 1 or not channel.driven)
        if plan.aspect == RELATION and (related or track.cue == Cue.LEVEL.value):
            return True
        if plan.reach and track.cue == Cue.LEVEL.value and track.deficit > BRIEF:
            return True  # the way back is a shape too
        if track.aspect == LOUDNESS and _follows_from_loudness(channel, track, plan):
            return True
        if track.reach * score <= 0:
            continue
        if track.cue == Cue.LEVEL.value and plan.cue in (Cue.DEPARTURE.value, Cue.SWING.value):
            # The running means lag ever further behind a ramp, which is no new step.
            lag = channel.cues[Cue.DEPARTURE.value]
            if track.ramp and abs(channel.course.step) < abs(lag) / 4 and lag * score > 0:
                return True
        if track.cue == plan.cue:
            return plan.window > 1 or plan.cue == Cue.LEVEL.value
    return False

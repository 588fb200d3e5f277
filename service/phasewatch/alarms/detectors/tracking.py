"""A channel's episodes: when one begins, what it is, and when the signal is back.

An episode is *fresh* at first, and nothing is learnt while it is. If it lasts, it *stands*: it then
watches one cue, its witness, against the limit that held before it, and the gauges carry on with a
second memory that starts there. So what stands hides nothing, and is forgotten when it is over.
"""

import math
from collections.abc import Sequence

from phasewatch.alarms.detectors import memory
from phasewatch.alarms.detectors.course import LOCAL, LONG, NEAR, Course
from phasewatch.alarms.detectors.gauges import (
    COUNT_OF_GAUGES,
    CUES,
    CYCLE,
    ERROR,
    FIRST_DEPARTURE,
    LEVEL,
    LOUDNESS,
    OUTAGE,
    REACHES,
    RELATION,
    SCALES,
    SHAPE,
    SOURCES,
    WINDOWS,
    Cue,
    Plan,
)
from phasewatch.alarms.detectors.memory import HIGH, LOW, Limits, Memory, Rule
from phasewatch.alarms.detectors.outages import Outages, informative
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
GAP, FREEZE, FRESH, STANDING = range(4)  # places among a channel's tracks; the last is the first of
TRACKS = STANDING + 5
BRIEF = 16  # the longest window that goes on during a fresh episode
LASTING = 48  # samples after which an episode stands, if a gauge bears witness to it
RESTLESS = 256  # and after which it stands in any case
LINGERING = 0.7  # the score that keeps an episode going
DELAY = 16  # samples that a figure waits to be learnt, in case it leads into an episode
GRAVER = 1.5  # the rise of the score that is news
_WOUND_UP = 3.0  # the score that a gauge falls to once its cue is back, or it would echo for long
_ECHO = 20  # rows in which a brief gauge may still stand out for what is over
_ECHO_IN_ERRORS = 64  # and in which the predictor may
_RETURN = 0.6  # the score at which a witness is as likely back as not


class Moment(Struct):
    row: int
    time: float
    before: float  # the time of the row before
    healthy: int  # it lies in the reference
    pinned: int  # or after it


class Track(Struct):
    """One episode. Values are in the course's units."""

    open: int
    news: int
    hushed: int  # a clock, a habit or a person explains it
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
    gauge: int  # that which opened it, and then its witness
    cue: int
    centre: float
    reach: float  # from there to the limit, with its sign
    size: float  # the mean of the cue, in reaches
    unit: float  # the size that scores 1
    milestone: float  # the size when it had stood half as long
    growths: int
    deficit: float
    lately: Floats = array(REAL, 3)  # means of the size, the sample and what is implied
    means: Floats = array(REAL, 3)  # the course's, before it


class Channel(Struct):
    course: Course
    outages: Outages
    gap: int  # unwatched rows before this one
    news: int
    episodes: int
    standing: int
    returning: int  # samples on end that look like the end of what stands
    calm: int  # samples to come that are no news, as they follow that end
    waited: int
    paused: int  # whether the long windows wait for the fresh episode to end
    prediction: float  # of the next sample
    interim: float  # the departure that scores 1 until the second memory knows better
    implied: float  # by the other columns
    tracks: Sequence[Track] = array(Track, TRACKS)
    limits: Limits  # those in force
    gains: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # scores for a unit beyond the centre
    earlier: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # the bounds before what stands
    tolerated: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # peaks of episodes that were learnt
    lapses: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # the age up to which each counts
    before: Floats = array(REAL, COUNT_OF_GAUGES)  # the figures without this sample
    latest: Floats = array(REAL, COUNT_OF_GAUGES)  # the figures that this sample gave, or NaN
    cues: Floats = array(REAL, CUES)
    figures: Floats = array(REAL, COUNT_OF_GAUGES)
    taken: Floats = array(REAL, COUNT_OF_GAUGES)  # since a restart; below 0 while it is deaf
    scores: Floats = array(REAL, COUNT_OF_GAUGES)  # negative below the centre
    totals: Floats = array(REAL, COUNT_OF_GAUGES)  # of them, in the fresh episode
    peaks: Floats = array(REAL, 2, COUNT_OF_GAUGES)  # of the figures, in the latest episode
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
    track.precedent, track.samples, track.held, track.end = -1, 0, 0, onset


@kernel
def note(channel: Channel, track: Track, score: float, row: int) -> None:
    """Take an open episode's present score, and say if it has news."""
    track.now, track.score = score, max(track.score, score)
    if track.score > GRAVER * track.reported or (track.hushed and row >= track.refresh):
        track.reported, track.refresh = track.score, row + max((row - track.onset) // 4, BRIEF)
        track.news = channel.news = 1


@kernel
def finish(channel: Channel, track: Track) -> None:
    track.open, track.news, channel.news = 0, 1, 1


@kernel
def restart(channel: Channel, plans: Sequence[Plan], longest: int) -> None:
    """Empty the windows up to this length, and those whose cue still tells of the past."""
    for gauge in range(COUNT_OF_GAUGES):
        if plans[gauge].window <= longest or plans[gauge].reach:
            channel.taken[gauge] = -REACHES[gauge]


@kernel
def review(channel: Channel, plans: Sequence[Plan], rule: Rule, pinned: bool) -> None:
    """While something stands, a figure must also lie beyond the limits that held before."""
    known, limits = channel.recent if channel.standing else channel.normal, channel.limits
    memory.review(
        known,
        plans,
        rule,
        channel.course.resolution,
        pinned and not channel.standing,
        rule.k[21] if channel.standing else rule.k[8],
    )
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
            if channel.course.seen >= channel.lapses[side, gauge]:
                channel.tolerated[side, gauge] = math.nan
            reach = max(reach, rule.k[16] * sign * (channel.tolerated[side, gauge] - centre))
            if channel.standing:
                share = rule.k[20] if known.known[gauge] > RESTLESS else 1.0
                reach = max(reach, share * sign * (channel.earlier[side, gauge] - centre))
            limits.bounds[side, gauge] = centre + sign * reach
            channel.gains[side, gauge] = sign / reach


@kernel
def measure(channel: Channel, plans: Sequence[Plan], moment: Moment) -> int:
    """Move every gauge on and score it. Returns the quickest that stands out, or else -1."""
    fresh, scores, lead = channel.tracks[FRESH], channel.scores, -1
    longest = _longest(channel) if fresh.open and channel.paused else math.inf
    row, time, out = float(moment.row), moment.time, 0
    for gauge in range(COUNT_OF_GAUGES):
        scores[gauge] = channel.cues[SOURCES[gauge]]
    for gauge in range(COUNT_OF_GAUGES):  # with no branch, so that it is vectorised
        cue, window, figure = scores[gauge], WINDOWS[gauge], channel.figures[gauge]
        moving = (cue == cue) & (window <= longest)
        taken = channel.taken[gauge] = channel.taken[gauge] + (1.0 if moving else 0.0)
        weight = 1 / (taken if 2 * taken < window + 1 else (window + 1) / 2)
        moved = figure + weight * (cue - figure) if taken > 1 else cue
        channel.before[gauge], channel.figures[gauge] = figure, moved if moving else figure
        figure = moved if moving & (4 * taken >= 3 * window) else math.nan
        channel.latest[gauge] = figure
        centre = channel.limits.centre[gauge]
        high, low = channel.gains[HIGH, gauge], channel.gains[LOW, gauge]
        score = (figure - centre) * (high if figure > centre else -low)
        scores[gauge] = score if score == score else 0.0
        out += abs(score) >= 1
        offset = cue - centre if figure == figure else math.nan
        _date(channel, HIGH, gauge, offset * high, row, time)
        _date(channel, LOW, gauge, offset * low, row, time)
    for gauge in range(COUNT_OF_GAUGES if out else 0):
        score = scores[gauge]
        quicker = lead < 0 or WINDOWS[gauge] < WINDOWS[lead]
        if abs(score) >= 1 and quicker and not _stands_already(channel, plans[gauge], score):
            lead = gauge
        offset = channel.figures[gauge] - channel.limits.centre[gauge]
        back = (channel.cues[SOURCES[gauge]] - channel.figures[gauge]) / offset < -0.75
        if fresh.open and abs(score) > _WOUND_UP and back:
            channel.figures[gauge] += (_WOUND_UP / abs(score) - 1) * offset
    return lead


@kernel
def _longest(channel: Channel) -> float:
    """The longest window that goes on while the others are paused."""
    return max(BRIEF, WINDOWS[channel.tracks[FRESH].gauge % COUNT_OF_GAUGES])


@kernel
def _pause(channel: Channel) -> None:
    """Stop the long windows before a clear episode fills them, and take its last sample out."""
    longest, highest = _longest(channel), 0.0
    for gauge in range(COUNT_OF_GAUGES):
        if WINDOWS[gauge] <= BRIEF and not REACHES[gauge]:
            highest = max(highest, abs(channel.scores[gauge]))
    channel.paused = highest >= GRAVER
    for gauge in range(COUNT_OF_GAUGES):
        if channel.paused and WINDOWS[gauge] > longest:
            channel.figures[gauge] = channel.before[gauge]
            channel.scores[gauge], channel.latest[gauge] = 0.0, math.nan


@inlined
def _date(channel: Channel, side: int, gauge: int, score: float, row: float, time: float) -> None:
    """Page's cumulative sum, which began to rise where the change did."""
    rise, most = channel.rises[side, gauge], 2 * WINDOWS[gauge]
    channel.starts[side, gauge] = channel.starts[side, gauge] if rise > 0 else row
    channel.start_times[side, gauge] = channel.start_times[side, gauge] if rise > 0 else time
    rise += score - 0.5
    channel.rises[side, gauge] = (rise if rise < most else most) if rise > 0 else 0.0


@kernel
def _stands_already(channel: Channel, plan: Plan, reach: float) -> bool:
    """Whether a gauge only sees an open episode creep further."""
    for place in range(STANDING, TRACKS):
        track = channel.tracks[place]
        if track.open and not track.hushed and track.cue == plan.cue and track.reach * reach > 0:
            return plan.window > 1 or plan.cue == Cue.LEVEL.value
    return False


@kernel
def advance(channel: Channel, plans: Sequence[Plan], rule: Rule, moment: Moment, lead: int) -> None:
    """Follow the episodes through a sample whose gauges were measured."""
    fresh, explained = channel.tracks[FRESH], moment.healthy > 0
    if channel.standing:
        explained |= _follow_standing(channel, plans, rule, moment)
    if channel.calm:
        channel.calm, explained = channel.calm - 1, True
    if lead >= 0 and fresh.open and fresh.end < moment.row - BRIEF // 2:
        sudden = WINDOWS[lead] < BRIEF and abs(channel.scores[lead]) > _WOUND_UP * fresh.score
        if sudden and channel.standing < TRACKS - STANDING:  # it must not be lost in a mild one
            finish(channel, fresh)
            _set_aside(channel)
    if lead >= 0 and not fresh.open and not explained:
        _open(channel, plans, moment, lead)
    if fresh.open:
        _follow_fresh(channel, plans, rule, moment, lead)
    latest, peaks = channel.latest, channel.peaks
    if fresh.open or channel.standing:
        for gauge in range(COUNT_OF_GAUGES):
            figure, high, low = latest[gauge], peaks[HIGH, gauge], peaks[LOW, gauge]
            peaks[HIGH, gauge] = figure if figure > high else high
            peaks[LOW, gauge] = figure if figure < low else low
    if fresh.open or (lead >= 0 and not moment.healthy):
        _discard(channel)
        return
    channel.waited += 1
    slot = channel.waited % DELAY
    for gauge in range(0 if moment.healthy else COUNT_OF_GAUGES):
        latest[gauge], channel.waiting[slot, gauge] = channel.waiting[slot, gauge], latest[gauge]
    known = channel.recent if channel.standing else channel.normal
    known.informative += informative(channel.outages)
    if memory.learn(known, latest):
        review(channel, plans, rule, moment.pinned > 0)


@kernel
def _discard(channel: Channel) -> None:
    for sample in range(DELAY):
        for gauge in range(COUNT_OF_GAUGES):
            channel.waiting[sample, gauge] = math.nan


@kernel
def _open(channel: Channel, plans: Sequence[Plan], moment: Moment, lead: int) -> None:
    for gauge in range(COUNT_OF_GAUGES):  # a slow rise may first be seen in one of its samples
        if (
            plans[gauge].early
            and abs(channel.scores[lead]) < GRAVER
            and plans[lead].aspect == LEVEL
        ):
            side = HIGH if channel.scores[lead] > 0 else LOW
            slow = moment.row - channel.starts[side, gauge] >= plans[gauge].window
            if slow and channel.scores[gauge] * (1 - 2 * side) > LINGERING:
                lead = gauge
    fresh, plan, course = channel.tracks[FRESH], plans[lead], channel.course
    side = HIGH if channel.scores[lead] > 0 else LOW
    onset, time = int(channel.starts[side, lead]), channel.start_times[side, lead]
    if plan.window == 1 and plan.aspect != CYCLE:
        onset, time = moment.row, moment.time
    elif plan.reach:  # the stretch began before its distance rose
        back = min(plan.reach // 2, onset)
        time -= back * (moment.time - moment.before)
        onset -= back
    sudden = plan.window < BRIEF and plan.aspect == ERROR
    begin(channel, fresh, ANOMALY, LEVEL if sudden else plan.aspect, onset, time)
    fresh.gauge, fresh.value = lead, course.value
    fresh.expected = course.predicted if plan.window == 1 else course.means[LOCAL]
    if plan.window == 1 and abs(course.value - course.predicted) < abs(course.step) / 2:
        fresh.expected = course.means[LOCAL]
    if plan.cue == Cue.LEVEL.value and abs(course.value - fresh.expected) < channel.normal.span / 4:
        fresh.expected = channel.limits.centre[lead]
    if plan.aspect == CYCLE:
        fresh.expected = course.means[LONG] + course.beat.height
    history = max((plan.cue - Cue.DISTANCE.value) % len(SCALES) - 1, 0) if plan.reach else 0
    fresh.precedent = channel.shapes.histories[history].nearest
    for i in range(3):
        fresh.means[i] = course.means[i]
    for gauge in range(COUNT_OF_GAUGES):
        channel.totals[gauge] = 0.0
        channel.peaks[HIGH, gauge], channel.peaks[LOW, gauge] = -math.inf, math.inf


@kernel
def _follow_fresh(
    channel: Channel, plans: Sequence[Plan], rule: Rule, moment: Moment, lead: int
) -> None:
    fresh, limits, value = channel.tracks[FRESH], channel.limits, channel.course.value
    first = plans[fresh.gauge % COUNT_OF_GAUGES]
    fresh.samples += 1
    if fresh.samples == 1 or not channel.paused:
        _pause(channel)
    if channel.paused and first.aspect != ERROR:
        channel.course.settling = _ECHO_IN_ERRORS
    highest, witness, weight = 0.0, fresh.gauge % COUNT_OF_GAUGES, LINGERING * fresh.samples
    out = fresh.samples == 1
    for gauge in range(COUNT_OF_GAUGES):
        plan, score = plans[gauge], channel.scores[gauge]
        channel.totals[gauge] += min(max(score, -1.5), 1.5)
        highest = max(highest, abs(score))
        if abs(score) <= LINGERING or (plan.reach and not first.reach):
            continue
        if plan.window >= BRIEF and not plan.early and abs(channel.totals[gauge]) > 1.2 * weight:
            witness, weight = gauge, abs(channel.totals[gauge])
        # A mean remembers what is over, so the cue itself must be out too.
        centre = limits.centre[gauge]
        reach = limits.bounds[HIGH if score > 0 else LOW, gauge] - centre
        if (channel.cues[plan.cue] - centre) / reach > LINGERING:
            fresh.held = fresh.samples
            alike = plan.aspect == first.aspect and plan.cue != Cue.JOLT.value
            out |= plan.window <= first.window and (alike or gauge == fresh.gauge)
            out |= moment.row - fresh.end > _ECHO + first.reach
    if out:
        fresh.held, fresh.end = fresh.samples, max(moment.row + 1 - first.reach, fresh.onset + 1)
        fresh.end_time = moment.time - (moment.row - fresh.end) * (moment.time - moment.before)
        _describe_fresh(channel, fresh, first)
    note(channel, fresh, highest, moment.row)
    slow = fresh.gauge % COUNT_OF_GAUGES if fresh.samples == 1 else lead
    if slow >= 0 and (plans[slow].reach or not (plans[slow].early or WINDOWS[slow] > BRIEF)):
        slow = -1
    if slow >= 0 and fresh.samples > 1 and (first.reach or channel.paused):
        slow = -1
    lasting = out and fresh.samples > LASTING + 3 * first.reach
    lasting &= witness != fresh.gauge or first.window >= BRIEF
    if slow >= 0 or lasting or fresh.held > RESTLESS + 3 * first.reach:
        _stand(channel, plans, rule, slow if slow >= 0 else witness, moment)
    elif fresh.samples - fresh.held > _lull(channel, rule):
        finish(channel, fresh)
        restart(channel, plans, BRIEF)
        channel.course.means[NEAR] = value


@kernel
def _lull(channel: Channel, rule: Rule) -> int:
    """The calm that ends an episode. Among many rows, events that near are seldom unrelated."""
    return int(min(max(channel.course.seen // 100, rule.k[13]), rule.k[14]))


@kernel
def _describe_fresh(channel: Channel, fresh: Track, first: Plan) -> None:
    value = channel.course.value
    if fresh.aspect in (LOUDNESS, ERROR):
        fresh.value = channel.figures[fresh.gauge % COUNT_OF_GAUGES]
        fresh.expected = channel.limits.centre[fresh.gauge % COUNT_OF_GAUGES]
        return
    expected = channel.implied if fresh.aspect == RELATION else fresh.expected
    if fresh.samples == 1 or abs(value - expected) > abs(fresh.value - fresh.expected):
        fresh.value, fresh.expected = value, expected


@kernel
def _stand(channel: Channel, plans: Sequence[Plan], rule: Rule, gauge: int, moment: Moment) -> None:
    fresh, plan, limits = channel.tracks[FRESH], plans[gauge], channel.limits
    fresh.gauge, fresh.cue, fresh.centre = gauge, plan.cue, limits.centre[gauge]
    fresh.reach = limits.bounds[HIGH if channel.totals[gauge] > 0 else LOW, gauge] - fresh.centre
    fresh.kind = MISSING if plan.aspect == OUTAGE else SHIFT
    if plan.cue == Cue.DEPARTURE.value:
        fresh.cue, fresh.centre = Cue.LEVEL.value, fresh.means[LONG] + fresh.centre
    if fresh.cue == Cue.LEVEL.value:
        fresh.value = channel.figures[gauge] if fresh.samples == 1 else channel.course.value
        fresh.expected = fresh.centre if fresh.samples == 1 else fresh.means[LONG]
        if plan.early:
            fresh.kind = TREND
    elif plan.aspect in (LOUDNESS, ERROR, OUTAGE):
        fresh.value, fresh.expected = channel.figures[gauge], fresh.centre
    fresh.aspect = SHAPE if plan.cue == Cue.JOLT.value else plan.aspect
    fresh.size, fresh.unit = max(abs(channel.scores[gauge]), 1.0), 1.0
    fresh.lately[0], fresh.lately[1], fresh.lately[2] = fresh.size, fresh.value, fresh.expected
    fresh.deficit, fresh.milestone, fresh.growths = 0.0, math.inf, 0
    fresh.held = fresh.samples > 1  # whether its size is yet to be measured
    fresh.samples, fresh.news, channel.news = 0, 1, 1
    fresh.end = moment.row + 1
    for side in range(2):
        for i in range(COUNT_OF_GAUGES):
            if not (channel.standing and math.isnan(channel.recent.limits.centre[i])):
                channel.earlier[side, i] = limits.bounds[side, i]
    _set_aside(channel)
    high, low = channel.earlier[HIGH, FIRST_DEPARTURE], channel.earlier[LOW, FIRST_DEPARTURE]
    channel.interim = 0.0 if math.isnan(limits.centre[FIRST_DEPARTURE]) else max(high, -low)
    if fresh.cue != Cue.LEVEL.value and channel.interim:
        high, low = channel.peaks[HIGH, FIRST_DEPARTURE], channel.peaks[LOW, FIRST_DEPARTURE]
        channel.interim = max(channel.interim, high, -low)
    channel.interim *= GRAVER
    if fresh.cue == Cue.LEVEL.value or fresh.held:
        channel.course.followed = 0
    _start_again(channel, plans, rule, moment)


@kernel
def _set_aside(channel: Channel) -> None:
    """Free the fresh track. If too many stand, the newest take turns in the last place."""
    tracks, place = channel.tracks, STANDING
    while place < TRACKS - 1 and tracks[place].open | tracks[place].news:
        place += 1
    channel.standing += tracks[FRESH].open - tracks[place].open
    tracks[place] = tracks[FRESH]  # type: ignore[index]
    tracks[FRESH].open = tracks[FRESH].news = 0


@kernel
def _start_again(channel: Channel, plans: Sequence[Plan], rule: Rule, moment: Moment) -> None:
    memory.clear(channel.recent)
    channel.recent.span = channel.normal.span
    restart(channel, plans, 2**62)
    _discard(channel)
    review(channel, plans, rule, moment.pinned > 0)


@kernel
def _follow_standing(channel: Channel, plans: Sequence[Plan], rule: Rule, moment: Moment) -> bool:
    """Returns whether this sample looks like the way back from one of them."""
    returning, course = False, channel.course
    for place in range(STANDING, TRACKS):
        track = channel.tracks[place]
        if not track.open or track.cue < 0 or math.isnan(channel.cues[track.cue % CUES]):
            continue
        plan = plans[track.gauge % COUNT_OF_GAUGES]
        size = (channel.cues[track.cue % CUES] - track.centre) / track.reach
        track.samples += 1
        # Page's cumulative sum for the way back gives both the decision and its date.
        track.deficit = max(track.deficit + _RETURN - size, 0.0)
        patience = max(2 * plan.window, _lull(channel, rule), min(track.samples // 8, 4 * LASTING))
        if track.deficit == 0:
            track.end = moment.row + 1
        if track.cue == Cue.LEVEL.value or track.aspect == RELATION:
            back = abs(size) < track.size / 2 and channel.returning < patience + LASTING
            returning |= back
        _describe_standing(channel, track, plan, size)
        note(channel, track, track.size / track.unit, moment.row)
        if track.deficit > _RETURN * patience and moment.row - track.end >= BRIEF // 2:
            finish(channel, track)
            channel.standing -= 1
            if track.cue == Cue.LEVEL.value and track.held:
                course.means[LOCAL] = course.means[LONG] = track.means[LONG]
                course.followed = 2**30
            course.settling = _ECHO_IN_ERRORS
            course.means[NEAR], channel.calm = course.value, BRIEF // 2
            restart(channel, plans, 2**62)
            review(channel, plans, rule, moment.pinned > 0)
    channel.returning = channel.returning + 1 if returning else 0
    return returning


@kernel
def _describe_standing(channel: Channel, track: Track, plan: Plan, size: float) -> None:
    """Keep its figures up to date, and see whether it grows steadily."""
    window = max(plan.window, 2 * BRIEF)
    weight = 1 / (min(track.samples, window) if track.held else window)
    lately = track.lately
    for i, latest in enumerate((size, channel.course.value, channel.implied)):
        lately[i] += weight * (latest - lately[i])
    if track.deficit == 0:  # or else it may be on its way back, which is not what happened
        track.size = lately[0]
        if track.held and track.samples <= window:
            track.unit = max(track.size / track.score, 1.0)
        if track.aspect in (LOUDNESS, ERROR, OUTAGE):
            track.value = track.centre + track.size * track.reach
        elif track.aspect == RELATION:
            track.value, track.expected = lately[1], lately[2]
        elif track.aspect == LEVEL:
            track.value = lately[1]
    if track.samples >= 2 * window and track.samples & (track.samples - 1) == 0:
        track.growths = track.growths + 1 if track.size > 1.15 * track.milestone else 0
        track.milestone = track.size
        if track.growths == 2 and track.kind == SHIFT and track.aspect != SHAPE:
            track.kind, track.news, channel.news = TREND, 1, 1

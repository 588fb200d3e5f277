"""A channel's episodes: when one begins, what it is, and when the signal is back.

An episode is *fresh* at first, and nothing is learnt while it is. If it lasts, it *stands*: it then
watches one cue, its witness, against the limit that held before it, and the gauges carry on with a
second memory that starts there. So what stands hides nothing, and is forgotten when it is over.
"""

import math
from collections.abc import Sequence

from phasewatch.alarms.detectors import memory
from phasewatch.alarms.detectors.channel import (
    ANOMALY,
    BRIEF,
    DELAY,
    FRESH,
    GRAVER,
    LINGERING,
    MISSING,
    SHIFT,
    STANDING,
    TRACKS,
    TREND,
    Channel,
    Moment,
    Track,
    begin,
    finish,
    note,
    pause,
    restart,
    resume,
    review,
    stands_already,
)
from phasewatch.alarms.detectors.course import LOCAL, LONG, NEAR
from phasewatch.alarms.detectors.gauges import (
    COUNT_OF_GAUGES,
    CUES,
    CYCLE,
    ERROR,
    FIRST_DEPARTURE,
    LEVEL,
    LONG_LEVEL,
    LOUDNESS,
    OUTAGE,
    RELATION,
    SCALES,
    SHAPE,
    SHORT_SHAPE,
    WINDOWS,
    Cue,
    Plan,
)
from phasewatch.alarms.detectors.memory import HIGH, LOW, Rule
from phasewatch.alarms.detectors.outages import informative
from phasewatch.kernels.compiling import kernel

LASTING = 48  # samples after which an episode stands, if a gauge bears witness to it
RESTLESS = 256  # and after which it stands in any case
_ECHO = 20  # rows in which a brief gauge may still stand out for what is over
_ECHO_IN_ERRORS = 64  # and in which the predictor may
_LONG_LULL = 3  # times the calm that ends an odd shape, as what disturbed one disturbs the next
_ESTABLISHED = 2000  # samples that a new normal must have lasted, and longer than the old
_UNDONE = 4  # samples after which a jump back from a shift was no spike
_RETURN = 0.6  # the score at which a witness is as likely back as not


@kernel
def advance(channel: Channel, plans: Sequence[Plan], rule: Rule, moment: Moment, lead: int) -> None:
    """Follow the episodes through a sample whose gauges were measured."""
    fresh, explained = channel.tracks[FRESH], moment.healthy > 0
    if channel.standing:
        explained |= _follow_standing(channel, plans, rule, moment, lead >= 0)
    if channel.calm:
        channel.calm, explained = channel.calm - 1, True
    if lead >= 0 and fresh.open and fresh.end < moment.row - BRIEF // 2:
        sudden = WINDOWS[lead] < BRIEF and abs(channel.scores[lead]) > 2 * fresh.score
        if sudden and channel.standing < TRACKS - STANDING:  # it must not be lost in a mild one
            finish(channel, fresh)
            resume(channel)
            _set_aside(channel)
    if lead >= 0 and not fresh.open and not explained:
        _open(channel, plans, moment, _slower(channel, plans, moment.row, lead))
    if fresh.open:
        _follow_fresh(channel, plans, rule, moment, lead)
    latest, peaks = channel.latest, channel.peaks if fresh.open else channel.extremes
    if fresh.open or channel.standing:
        for gauge in range(COUNT_OF_GAUGES):
            figure, high, low = latest[gauge], peaks[HIGH, gauge], peaks[LOW, gauge]
            peaks[HIGH, gauge] = figure if figure > high or high != high else high
            peaks[LOW, gauge] = figure if figure < low or low != low else low
    if fresh.open or (lead >= 0 and not moment.healthy):
        _discard(channel)
        return
    channel.waited += 1
    slot = channel.waited % DELAY
    for gauge in range(0 if moment.healthy else COUNT_OF_GAUGES):
        latest[gauge], channel.waiting[slot, gauge] = channel.waiting[slot, gauge], latest[gauge]
    known = channel.recent if channel.standing else channel.normal
    known.informative += informative(channel.outages)
    known.travel += abs(channel.course.step) * (channel.outages.straight > 1)
    if memory.learn(known, latest):
        review(channel, plans, rule, moment.pinned > 0)


@kernel
def holds_shapes(channel: Channel) -> bool:
    """Whether no shape may be learnt now, as an odd one would soon be its own precedent."""
    held = bool(channel.taken[SHORT_SHAPE] < WINDOWS[SHORT_SHAPE])  # or one would go unseen
    for place in range(FRESH, TRACKS):
        track = channel.tracks[place]
        slight = track.score < GRAVER and (place == FRESH or track.aspect == SHAPE)
        odd = track.aspect in (LOUDNESS, ERROR) or not slight
        held |= track.open > track.hushed and odd
    return held


@kernel
def _discard(channel: Channel) -> None:
    for sample in range(DELAY):
        for gauge in range(COUNT_OF_GAUGES):
            channel.waiting[sample, gauge] = math.nan


@kernel
def _slower(channel: Channel, plans: Sequence[Plan], row: int, lead: int) -> int:
    """A slow rise may first be seen in one of its samples. Then this is the gauge of that rise."""
    if plans[lead].aspect != LEVEL or abs(channel.scores[lead]) >= GRAVER:
        return lead
    side = HIGH if channel.scores[lead] > 0 else LOW
    for gauge in range(COUNT_OF_GAUGES):
        slow = plans[gauge].early and row - channel.starts[side, gauge] >= WINDOWS[gauge]
        if slow and channel.scores[gauge] * (1 - 2 * side) > LINGERING:
            return gauge
    return lead


@kernel
def _open(channel: Channel, plans: Sequence[Plan], moment: Moment, lead: int) -> None:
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
    # The prediction is what was expected only if it is normal itself, and says more than the mean.
    low, high = channel.limits.bounds[LOW, 0], channel.limits.bounds[HIGH, 0]
    foreseen = abs(course.value - course.predicted) < abs(course.step) / 2
    vague = course.settling or abs(course.predicted - course.means[LOCAL]) < course.steps[1]
    telling = plan.window == 1 and low < course.predicted < high and not (foreseen or vague)
    fresh.expected = course.predicted if telling else course.means[LOCAL]
    if plan.cue == Cue.LEVEL.value and abs(course.value - fresh.expected) < channel.normal.span / 4:
        fresh.expected = channel.limits.centre[lead]
    if plan.aspect == CYCLE:
        fresh.expected = course.means[LONG] + course.beat.height
    history = (plan.reach > SCALES[1]) + (plan.reach > SCALES[2])
    fresh.precedent = channel.shapes.histories[history].nearest
    fresh.jump, fresh.stayed = course.value - fresh.expected, 0
    for i in range(3):
        fresh.means[i] = course.means[i]
    fresh.reached, fresh.advanced, start, farthest = 0.0, 0, course.means[LOCAL], 0.0
    for place in range(STANDING, TRACKS):
        track = channel.tracks[place]
        way = (track.centre - start) * fresh.jump
        if track.open > track.established and track.cue == Cue.LEVEL.value and way > farthest:
            fresh.homeward, farthest = place, way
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
    fresh.stayed += (value - fresh.means[NEAR]) / fresh.jump > 0.5
    if fresh.samples == 1 or not channel.paused:
        pause(channel)
    if 0 < channel.paused < BRIEF // 2 and first.aspect != ERROR:
        channel.course.settling = _ECHO_IN_ERRORS
    highest, witness, weight = 0.0, fresh.gauge % COUNT_OF_GAUGES, LINGERING * fresh.samples
    out = fresh.samples == 1
    for gauge in range(COUNT_OF_GAUGES):
        plan, score = plans[gauge], channel.scores[gauge]
        channel.totals[gauge] += min(max(score, -1.5), 1.5)
        highest = max(highest, abs(score))
        if abs(score) <= LINGERING or plan.reach > first.reach:
            continue
        if plan.cue == Cue.LEVEL.value and stands_already(channel, plan, score):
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
            late = moment.row - fresh.end > _ECHO + first.reach
            out |= late and abs(score) >= min(GRAVER, fresh.score)
    if out:
        fresh.held = fresh.samples
        fresh.end = max(moment.row + 1 - first.reach, fresh.onset + max(first.reach // 2, 1))
        fresh.end_time = moment.time - (moment.row - fresh.end) * (moment.time - moment.before)
        _describe_fresh(channel, fresh)
    recovering = fresh.homeward and _is_recovery(channel, plans, rule, moment)
    note(channel, fresh, highest, moment.row)
    if recovering:
        return
    slow = fresh.gauge % COUNT_OF_GAUGES if fresh.samples == 1 else lead
    if slow >= 0 and (plans[slow].reach or not (plans[slow].early or WINDOWS[slow] > BRIEF)):
        slow = -1
    if slow >= 0 and fresh.samples > 1 and (first.reach or channel.paused):
        slow = -1
    lasting = out and fresh.samples > LASTING + 3 * first.reach
    lasting &= witness != fresh.gauge or first.window >= BRIEF
    if slow >= 0 or lasting or fresh.held > RESTLESS + 3 * first.reach:
        _stand(channel, plans, rule, slow if slow >= 0 else witness, moment)
    elif fresh.samples - fresh.held > _lull(channel) * (_LONG_LULL if first.reach else 1):
        finish(channel, fresh)
        resume(channel)
        restart(channel, float(BRIEF))
        channel.course.means[NEAR] = value


@kernel
def _is_recovery(channel: Channel, plans: Sequence[Plan], rule: Rule, moment: Moment) -> bool:
    """Whether the fresh episode is, so far, only a shift on its way back. If not, it is news."""
    fresh = channel.tracks[FRESH]
    shift, start = channel.tracks[fresh.homeward % TRACKS], fresh.means[LOCAL]
    share = (start - channel.course.value) / (start - shift.centre)
    if share > 1.1 * fresh.reached:
        fresh.reached, fresh.advanced = share, fresh.samples
    stalled = fresh.samples > 2 * fresh.advanced + BRIEF // 2
    noise = channel.normal.span / 4 / abs(start - shift.centre)
    astray = not fresh.reached / 2 - noise < share < 1.5 or _has_leapt_over(channel, shift)
    # Within a cycle the share says little, but a jump of the whole way that holds does.
    whole = abs(fresh.jump / (shift.centre - start) - 1) < 0.5 and fresh.samples <= _UNDONE
    whole &= channel.course.step / fresh.jump > -0.5
    if not whole and (astray or (stalled and share < 0.5)):
        fresh.homeward = 0
        return False
    if stalled or (whole and fresh.samples == _UNDONE):  # the shift's own figures tell the rest
        fresh.open = channel.course.followed = 0
        _start_again(channel, plans, rule, moment)
    return True


@kernel
def _lull(channel: Channel) -> int:
    """The calm that ends an episode. Among many rows, events that near are seldom unrelated."""
    return min(max(channel.course.seen // 100, LASTING // 4), LASTING)


@kernel
def _describe_fresh(channel: Channel, fresh: Track) -> None:
    value, gauge = channel.course.value, fresh.gauge % COUNT_OF_GAUGES
    expected = channel.implied if fresh.aspect == RELATION else fresh.expected
    if fresh.aspect in (LOUDNESS, ERROR):
        value, expected = channel.figures[gauge], channel.limits.centre[gauge]
    if fresh.samples == 1 or abs(value - expected) > abs(fresh.value - fresh.expected):
        fresh.value, fresh.expected = value, expected


@kernel
def _stand(channel: Channel, plans: Sequence[Plan], rule: Rule, gauge: int, moment: Moment) -> None:
    fresh, limits = channel.tracks[FRESH], channel.limits
    distance = channel.cues[plans[SHORT_SHAPE].cue] - limits.centre[SHORT_SHAPE]
    if plans[gauge].aspect == ERROR and distance * channel.gains[HIGH, SHORT_SHAPE] > LINGERING:
        gauge, channel.totals[SHORT_SHAPE] = SHORT_SHAPE, 1.0  # the predictor would soon learn it
    plan = plans[gauge]
    fresh.gauge, fresh.cue, fresh.centre = gauge, plan.cue, limits.centre[gauge]
    fresh.reach = limits.bounds[HIGH if channel.totals[gauge] > 0 else LOW, gauge] - fresh.centre
    stayed = fresh.aspect == LEVEL and fresh.stayed > 0.8 * fresh.samples > BRIEF
    if stayed and plan.aspect in (LOUDNESS, ERROR):  # a step within the range of a cycle
        plan = plans[LONG_LEVEL]
        fresh.gauge, fresh.cue, fresh.centre = LONG_LEVEL, plan.cue, fresh.means[LONG]
        fresh.reach = _RETURN * fresh.jump
    fresh.kind = MISSING if plan.aspect == OUTAGE else TREND if plan.early else SHIFT
    if plan.cue == Cue.DEPARTURE.value:
        fresh.cue, fresh.centre = Cue.LEVEL.value, fresh.means[LONG] + fresh.centre
    if fresh.cue == Cue.LEVEL.value:
        fresh.value = channel.figures[gauge] if fresh.samples == 1 else channel.course.value
        if fresh.samples == 1:
            fresh.expected = fresh.centre
        elif abs(fresh.expected - fresh.means[LONG]) < 2 * channel.course.steps[1]:
            fresh.expected = fresh.means[LONG]
    elif plan.aspect in (LOUDNESS, ERROR, OUTAGE):
        fresh.value, fresh.expected = channel.figures[gauge], fresh.centre
    fresh.aspect = SHAPE if plan.cue == Cue.JOLT.value else plan.aspect
    fresh.size, fresh.unit = max(abs(channel.scores[gauge]), 1.0), 1.0
    fresh.lately[0], fresh.lately[1], fresh.lately[2] = fresh.size, fresh.value, fresh.expected
    fresh.largest = fresh.size
    fresh.deficit, fresh.milestone, fresh.growths = 0.0, math.inf, 0
    fresh.sudden = fresh.samples > 1
    rise = channel.course.value - fresh.means[NEAR] - fresh.jump
    steep = fresh.sudden and fresh.cue == Cue.LEVEL.value and rise / fresh.jump > 4
    fresh.ramp = rise / fresh.samples if steep else 0.0
    fresh.samples, fresh.news, channel.news = 0, 1, 1
    fresh.end = moment.row + 1
    for side in range(2):
        for i in range(COUNT_OF_GAUGES):
            if not channel.standing:
                channel.extremes[side, i] = (
                    channel.peaks[side, i] if fresh.sudden else channel.latest[i]
                )
            if not (channel.standing and math.isnan(channel.recent.limits.centre[i])):
                channel.earlier[side, i] = limits.bounds[side, i]
    _set_aside(channel)
    high, low = channel.earlier[HIGH, FIRST_DEPARTURE], channel.earlier[LOW, FIRST_DEPARTURE]
    spread = channel.peaks[HIGH, 0] - channel.peaks[LOW, 0] if fresh.sudden else 0.0
    known = not math.isnan(limits.centre[FIRST_DEPARTURE])
    channel.interim = GRAVER * max(high, -low, spread) if known else 0.0
    if fresh.cue == Cue.LEVEL.value or fresh.sudden:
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
    restart(channel, math.inf)
    _discard(channel)
    review(channel, plans, rule, moment.pinned > 0)


@kernel
def _follow_standing(
    channel: Channel, plans: Sequence[Plan], rule: Rule, moment: Moment, stirred: bool
) -> bool:
    """Returns whether this sample looks like the way back from one of them.

    One that is `stirred` by something new says nothing of them.
    """
    returning, course, fresh = False, channel.course, channel.tracks[FRESH]
    for place in range(STANDING, TRACKS):
        track = channel.tracks[place]
        if not track.open or track.cue < 0 or math.isnan(channel.cues[track.cue % CUES]):
            continue
        plan = plans[track.gauge % COUNT_OF_GAUGES]
        accepted = track.accepted and track.hushed
        outlived = channel.recent.samples > max(channel.normal.samples, _ESTABLISHED)
        track.established = accepted and (track.established or outlived)
        if track.established or (accepted and plan.reach):
            continue  # it is the normal now, or its own precedent, which is no return
        size = (channel.cues[track.cue % CUES] - track.centre) / track.reach
        if track.cue == Cue.LEVEL.value and _has_leapt_over(channel, track):
            track.end = moment.row + 1
            continue
        if track.aspect == LOUDNESS and track.reach < 0 and (stirred or fresh.open):
            continue  # a spike or a step is no end of a quiet spell
        track.samples += 1
        # Page's cumulative sum for the way back gives both the decision and its date.
        track.deficit = max(track.deficit + _RETURN - size, 0.0)
        most = LASTING if _has_faded(track) else 4 * LASTING
        plain = max(track.size / 2, 1.0) if track.cue == Cue.LEVEL.value else 1.0
        patience = max(2 * plan.window / plain, _lull(channel), min(track.samples // 8, most))
        if track.deficit == 0:
            track.end = moment.row + 1
        # A leap towards home may be a spike, so it is followed as a fresh episode.
        leapt = stirred and track.end == moment.row and course.step / track.reach < -track.size / 2
        if (track.cue == Cue.LEVEL.value and not leapt) or track.aspect == RELATION:
            hopeful = track.deficit > 0 or channel.returning < patience + LASTING
            # What stirs a slight shift or a relation may be only a part of the way back.
            partly = stirred and (track.deficit > 0 or track.aspect == RELATION)
            returning |= hopeful and abs(size) < track.size * (1 if partly else 0.5)
        hidden = returning or stirred or _is_overlaid(channel, track)
        _describe_standing(channel, track, plan, math.nan if hidden else size)
        note(channel, track, track.size / track.unit, moment.row)
        if track.deficit > _RETURN * patience and moment.row - track.end >= BRIEF // 2:
            finish(channel, track)
            channel.standing -= 1
            left_home = track.sudden and abs(track.means[LONG] - track.centre) < abs(track.reach)
            if track.cue == Cue.LEVEL.value and left_home:
                course.means[LOCAL] = course.means[LONG] = track.means[LONG]
                course.followed = 2**30
            elif track.cue == Cue.LEVEL.value or track.aspect == RELATION:
                course.followed = 0
            course.settling = _ECHO_IN_ERRORS
            course.means[NEAR], channel.calm = course.value, BRIEF // 2
            if track.cue == Cue.LEVEL.value:
                memory.clear(channel.recent)
                _end_recoveries(channel, track)
            restart(channel, math.inf)
            review(channel, plans, rule, moment.pinned > 0)
    channel.returning = channel.returning + 1 if returning else 0
    return returning


@kernel
def _end_recoveries(channel: Channel, shift: Track) -> None:
    """A shift is over, and so is whatever led back from it."""
    if channel.tracks[FRESH].homeward:
        channel.tracks[FRESH].open = 0
    for place in range(STANDING, TRACKS):
        track = channel.tracks[place]
        back = track.cue == Cue.LEVEL.value and track.reach * shift.reach < 0
        later = track.number > shift.number
        if track.open and back and later and (track.centre - shift.centre) / shift.reach > 1:
            track.end, track.end_time = shift.end, shift.end_time
            finish(channel, track)
            channel.standing -= 1


@kernel
def _is_overlaid(channel: Channel, track: Track) -> bool:
    """Whether a later episode of its kind is open, whose figures are not this one's."""
    for place in range(FRESH, TRACKS):
        later = channel.tracks[place]
        if later.open and later.number > track.number and later.aspect == track.aspect:
            return True
    return False


@kernel
def _has_leapt_over(channel: Channel, track: Track) -> bool:
    """Whether a level has not come back through normal, but jumped out on its other side."""
    normal = channel.normal.limits
    far_side = normal.bounds[LOW if track.reach > 0 else HIGH, 0] + track.centre - normal.centre[0]
    return bool(not _has_faded(track) and (channel.course.value - far_side) * track.reach < 0)


@kernel
def _has_faded(track: Track) -> bool:
    """Whether it had already come most of the way back when it was last out."""
    return bool(track.size < track.largest / 2)


@kernel
def _describe_standing(channel: Channel, track: Track, plan: Plan, size: float) -> None:
    """Keep its figures up to date, with a size unless it is NaN, and see whether it grows."""
    window = max(plan.window, 2 * BRIEF)
    weight = 1 / (min(track.samples, window) if track.sudden else window)
    lately = track.lately
    for i, latest in enumerate((size, channel.course.value, channel.implied)):
        lately[i] += 0.0 if math.isnan(size) else weight * (latest - lately[i])
    if track.deficit == 0:  # or else it may be on its way back, which is not what happened
        track.size, track.largest = lately[0], max(track.largest, lately[0])
        if track.sudden and track.samples <= window:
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

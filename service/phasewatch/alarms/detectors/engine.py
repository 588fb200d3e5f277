"""The kernel that takes every channel through a row: outages, cues, gauges and episodes."""

import math
from collections.abc import Sequence

from phasewatch.alarms.detectors import course, outages, relations, shapes, tracking
from phasewatch.alarms.detectors.channel import (
    BRIEF,
    FREEZE,
    FRESH,
    GAP,
    MISSING,
    STANDING,
    STUCK,
    TRACKS,
    Channel,
    Moment,
    Track,
    begin,
    finish,
    measure,
    note,
    restart,
    review,
)
from phasewatch.alarms.detectors.gauges import (
    COUNT_OF_GAUGES,
    EARLY_RESIDUAL,
    ERROR,
    FIRST_DEPARTURE,
    FIRST_RESIDUAL,
    OUTAGE,
    REACHES,
    RELATION,
    STEPS,
    Cue,
    Plan,
)
from phasewatch.alarms.detectors.memory import Rule
from phasewatch.alarms.detectors.outages import Runs
from phasewatch.alarms.detectors.relations import Column, Relations
from phasewatch.kernels.compiling import Counts, Floats, Struct, entry_point, kernel

BELOW = 0.999  # the highest score of a row that is in no episode
_LARGEST = 1e150  # beyond which a sample counts as missing
_CONFIRMING = 8  # samples after which a channel has returned from an outage
_DEFIANT = 10  # repeats that are too many, where the inputs call for another value
_MOST_LOST = 4  # rows that one gap counts for, among the samples that go missing here and there
_DRIVEN = tuple(map(int, (Cue.LEVEL, Cue.SWING, Cue.STEP, Cue.OVERDUE)))


class Signal(Struct):
    """What all the channels share."""

    count: int
    start: int  # of the reference
    stop: int
    primed: int  # whether it was another recording
    stale: int  # whether the limits must be reviewed before the next row
    moment: Moment
    rule: Rule
    relations: Relations


@entry_point
def run(
    signals: Sequence[Signal],
    channels: Sequence[Channel],
    columns: Sequence[Column],
    plans: Sequence[Plan],
    values: Floats,
    rows: Floats,
    times: Floats,
    local: Floats,
    skipped: Counts,
    scores: Floats,
) -> int:
    """Take rows until an episode has news or the relations are due for a fit.

    Returns their number, negated if it stopped for either. `columns`, `times`, `local`,
    `skipped` and `scores` may be empty.
    """
    signal = signals[0]
    moment, shared = signal.moment, signal.relations
    for row in range(len(values)):
        moment.row, moment.before = signal.count, moment.time
        moment.time = times[row] if len(times) else math.nan
        moment.skipped = skipped[row] if len(skipped) else 0
        moment.healthy = signal.start <= moment.row < signal.stop
        signal.count += 1
        if len(local) and abs(local[row] - moment.time - moment.ahead) > 1:
            _change_clock(channels, moment, local[row] - moment.time)
        if len(columns):
            relations.arrive(shared, columns, len(channels), values[row])
        if moment.row == signal.stop or signal.stale:
            for own in range(len(channels)):
                review(channels[own], plans, signal.rule, moment.pinned > 0)
        signal.stale, moment.pinned = 0, moment.row >= signal.stop or signal.primed
        news, normal = 0, not moment.pinned or not shared.pieces or shared.unfamiliar > 0
        for own in range(len(channels)):
            channel, value, score = channels[own], values[row, own], 0.0
            if len(columns):
                _relate(channel, plans, shared, columns[own], len(columns))
            if _watch_outages(channel, moment, value):
                score = _watch_sample(channel, plans, signal.rule, moment, value)
            channel.prediction = rows[row, own, 0]
            for place in range(TRACKS):
                track = channel.tracks[place]
                if track.open and track.end == moment.row:
                    track.end_time = moment.time
                if track.open and not (track.hushed or track.homeward):
                    out = track.end > moment.row
                    score = max(score, max(track.now, 1) if out else min(track.now, BELOW))
                    normal &= place >= STANDING and track.aspect != RELATION
            if len(scores):
                scores[row, own] = score
            news |= channel.news
        if len(columns):
            relations.offer(shared, columns, normal)
        if news or (len(columns) and shared.offered >= shared.due):
            return -row - 1
    return len(values)


@kernel
def _change_clock(channels: Sequence[Channel], moment: Moment, ahead: float) -> None:
    """A day of 23 or 25 hours is no odd shape."""
    rows = (ahead - moment.ahead) / (moment.time - moment.before)
    moment.ahead = ahead
    for own in range(len(channels) if abs(rows) < _LARGEST else 0):
        restart(channels[own], 0.0)
        shapes.realign(channels[own].shapes, round(rows % (2**20 * STEPS[-1])))


@kernel
def _relate(
    channel: Channel, plans: Sequence[Plan], shared: Relations, column: Column, columns: int
) -> None:
    """Find the cues that other columns give, and deafen the gauges for what the inputs cause."""
    residual, cues = relations.residual(shared, column, columns), channel.cues
    channel.implied = course.scaled(channel.course, column.expected)
    channel.resting, channel.driven = relations.rests(shared, column), column.driven
    cues[Cue.DEFIANCE.value] = relations.defiance(column, residual)
    if channel.resting and column.value == channel.outages.value:
        residual = math.nan  # a rest says nothing of the spread
    cues[Cue.RESIDUAL.value], cues[Cue.MISFIT.value] = residual, abs(residual)
    if not column.driven:  # its own level shows its wear
        channel.taken[EARLY_RESIDUAL] = -1
    moved = shared.unfamiliar or (column.driven and shared.moved)
    for gauge in range(COUNT_OF_GAUGES if moved or column.driven else 0):
        plan = plans[gauge]
        if moved and plan.aspect not in (RELATION, OUTAGE):
            channel.taken[gauge] = -relations.SETTLING - REACHES[gauge]
        elif plan.cue in _DRIVEN or (plan.aspect == ERROR and plan.window >= BRIEF):
            channel.taken[gauge] = -1
        elif plan.cue == Cue.DEPARTURE.value and column.alone:
            # One that is fitted to other channels keeps these, as they may all trip together.
            channel.taken[gauge] = -1


@kernel
def _watch_sample(
    channel: Channel, plans: Sequence[Plan], rule: Rule, moment: Moment, value: float
) -> float:
    """Returns its score, if it is in no episode."""
    own, gap, channel.gap = channel.course, channel.gap, 0
    if not course.arrive(own, value, channel.prediction, gap):
        return 0.0
    course.find_cues(own, gap, channel.cues)
    pinned, held = moment.pinned > 0, tracking.holds_shapes(channel)
    shapes.find_cues(channel.shapes, own.value, moment.row, pinned or held, channel.cues)
    judge = FIRST_RESIDUAL if channel.driven else FIRST_DEPARTURE
    if math.isnan(channel.limits.centre[judge]) and course.is_glitch(own):
        channel.gap = 1
        return 0.0
    lead, highest = measure(channel, plans, moment), 0.0
    for gauge in range(COUNT_OF_GAUGES):
        score = abs(channel.scores[gauge])
        highest = score if score > highest else highest
    tracking.advance(channel, plans, rule, moment, lead)
    if not (channel.tracks[FRESH].open and channel.paused):
        course.follow(own)
        if own.step and not channel.returning:
            own.resolution = min(own.resolution or math.inf, abs(own.step))
    if channel.taken[FIRST_DEPARTURE] < -relations.SETTLING / 4:  # it is following its inputs
        own.followed = 0
    return min(highest, BELOW)


@kernel
def _watch_outages(channel: Channel, moment: Moment, value: float) -> bool:
    """Follow the gaps and the repeats. Returns whether there is a sample for the gauges."""
    state, present = channel.outages, abs(value) <= _LARGEST
    channel.born = channel.born if state.gaps.ended else moment.row
    began = moment.before if moment.skipped else moment.time
    outages.note_gap(state, present, moment.skipped, moment.row, began)
    _follow_outage(channel, channel.tracks[GAP], state.gaps, MISSING, moment, present)
    if present:
        lost = state.gaps.length if outages.score(state.gaps) < 1 else 0
        channel.cues[Cue.LOSS.value] = math.nan if state.on_change else min(lost, _MOST_LOST)
        outages.end_gap(state, moment.healthy > 0)
    watched = present and not _is_frozen(channel, moment, value)
    channel.gap += moment.skipped + (not watched)
    return watched


@kernel
def _is_frozen(channel: Channel, moment: Moment, value: float) -> bool:
    repeats, track, fresh = channel.outages.repeats, channel.tracks[FREEZE], channel.tracks[FRESH]
    frozen = outages.note_sample(channel.outages, value, moment.row, moment.time, channel.resting)
    if channel.driven:  # its inputs can judge it sooner than its past can
        if abs(channel.cues[Cue.DEFIANCE.value]) == 1 and repeats.length >= _DEFIANT:
            repeats.allowed = min(repeats.allowed, _DEFIANT)
        frozen = outages.score(repeats) >= 1
    if moment.healthy:
        repeats.longest = max(repeats.longest, repeats.length)
        repeats.allowed, frozen = max(repeats.allowed, 2 * repeats.length), False
    expected = fresh.expected if fresh.open else channel.course.means[course.LONG]
    was_open = track.open
    _follow_outage(channel, track, repeats, STUCK, moment, not frozen)
    for place in range(FRESH, TRACKS if frozen else 0):  # what was out is held there
        held = channel.tracks[place]
        if held.open and (place == FRESH or held.end == moment.row):
            held.end = moment.row + 1
    if track.open and not was_open:
        track.value, track.expected = course.scaled(channel.course, value), expected
    return frozen


@kernel
def _follow_outage(
    channel: Channel, track: Track, runs: Runs, kind: int, moment: Moment, alive: bool
) -> None:
    score = outages.score(runs)
    if score >= 1 and not moment.healthy:
        if not track.open:
            begin(channel, track, kind, OUTAGE, runs.onset, runs.onset_time)
            track.value, track.expected = 0.0, 1.0
            for gauge in range(COUNT_OF_GAUGES):  # what led into it must not stand out later
                channel.taken[gauge] = min(channel.taken[gauge], -REACHES[gauge])
            fresh = channel.tracks[FRESH]
            if fresh.open and fresh.onset > track.onset - BRIEF and not alive:
                track.number, fresh.open = fresh.number, 0  # it was the start of this
        track.end, track.samples = moment.row + (not alive), 0
        note(channel, track, 1 + math.log(score), moment.row)
    if track.open and alive:
        track.samples += 1
        track.now = 0.0
        if track.end == moment.row:
            track.end_time = moment.time
        if track.samples >= _CONFIRMING or track.end == track.onset:
            finish(channel, track)

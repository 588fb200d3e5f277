"""The kernel that takes every channel through a row: outages, cues, gauges and episodes."""

import math
from collections.abc import Sequence

from phasewatch.alarms.detectors import course, outages, relations, shapes, tracking
from phasewatch.alarms.detectors.gauges import (
    COUNT_OF_GAUGES,
    ERROR,
    FIRST_DEPARTURE,
    OUTAGE,
    REACHES,
    RELATION,
    Cue,
    Plan,
)
from phasewatch.alarms.detectors.memory import Rule
from phasewatch.alarms.detectors.outages import Runs
from phasewatch.alarms.detectors.relations import Column, Relations
from phasewatch.alarms.detectors.tracking import (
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
)
from phasewatch.kernels.compiling import Counts, Floats, Struct, entry_point, kernel

BELOW = 0.999  # the highest score of a row that is in no episode
_LARGEST = 1e150  # beyond which a sample counts as missing
_CONFIRMING = 8  # samples after which a channel has returned from an outage
_DEFIANT = 10  # repeats that are too many, where the inputs call for another value
_MOST_LOST = 4  # rows that one gap counts for, among the samples that go missing here and there
_DRIVEN = tuple(map(int, (Cue.LEVEL, Cue.SWING, Cue.CROSSING, Cue.OVERDUE)))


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
    skipped: Counts,
    scores: Floats,
) -> int:
    """Take rows until an episode has news or the relations are due for a fit.

    Returns their number, negated if it stopped for either.
    `columns`, `times`, `skipped` and `scores` may be empty.
    """
    signal = signals[0]
    moment, shared = signal.moment, signal.relations
    for row in range(len(values)):
        moment.row, moment.before = signal.count, moment.time
        moment.time = times[row] if len(times) else math.nan
        moment.healthy = signal.start <= moment.row < signal.stop
        moment.pinned = moment.row >= signal.stop or signal.primed
        signal.count += 1
        if len(columns):
            relations.arrive(shared, columns, len(channels), values[row])
        news, normal = 0, not moment.pinned or not shared.pieces or shared.unfamiliar > 0
        for own in range(len(channels)):
            channel, value = channels[own], values[row, own]
            if signal.stale or moment.row == signal.stop:
                tracking.review(
                    channel, plans, signal.rule, moment.row > signal.stop or signal.primed > 1
                )
            resting = driven = False
            if len(columns):
                column = columns[own]
                residual = relations.residual(shared, column, len(columns))
                channel.implied = course.scaled(channel.course, column.expected)
                resting, driven = relations.rests(shared, column), column.driven > 0
                held = (
                    resting and value == channel.outages.value
                )  # which says nothing of the spread
                channel.cues[Cue.RESIDUAL.value] = math.nan if held else residual
                channel.cues[Cue.MISFIT.value] = abs(channel.cues[Cue.RESIDUAL.value])
                channel.cues[Cue.DEFIANCE.value] = relations.defiance(column, residual)
                if shared.unfamiliar or (driven and shared.moved):
                    _excuse(channel, plans)
            score = 0.0
            jump = skipped[row] if len(skipped) else 0
            if _watch_outages(channel, moment, value, jump, resting, driven):
                if course.arrive(channel.course, value, channel.prediction, channel.gap):
                    course.find_cues(channel.course, channel.gap, channel.cues)
                    pinned = moment.pinned > 0
                    shapes.find_cues(
                        channel.shapes, channel.course.value, moment.row, pinned, channel.cues
                    )
                    score = _watch_sample(channel, plans, signal.rule, moment, driven)
                channel.gap = 0
            channel.prediction = rows[row, own, 0]
            for place in range(TRACKS):
                track = channel.tracks[place]
                if track.open and track.end == moment.row:
                    track.end_time = moment.time
                if track.open and not track.hushed:
                    score = max(score, track.now if track.end <= moment.row else max(track.now, 1))
                    normal &= place >= STANDING and track.aspect != RELATION
            if len(scores):
                scores[row, own] = score
            news |= channel.news
        signal.stale, signal.primed = 0, 2 * (signal.primed > 0)
        if len(columns):
            relations.offer(shared, columns, normal)
        if news or (len(columns) and shared.offered >= shared.due):
            return -row - 1
    return len(values)


@kernel
def _excuse(channel: Channel, plans: Sequence[Plan]) -> None:
    """The inputs have moved, so the channel's own past says nothing until it has followed them."""
    for gauge in range(COUNT_OF_GAUGES):
        if plans[gauge].aspect not in (RELATION, OUTAGE):
            channel.taken[gauge] = -relations.SETTLING - REACHES[gauge]


@kernel
def _watch_sample(
    channel: Channel, plans: Sequence[Plan], rule: Rule, moment: Moment, driven: bool
) -> float:
    if driven:  # its level, its swings and its rhythm are the inputs' doing
        for gauge in range(COUNT_OF_GAUGES):
            lagging = plans[gauge].aspect == ERROR and plans[gauge].window >= tracking.BRIEF
            if lagging or plans[gauge].cue in _DRIVEN:
                channel.taken[gauge] = -1
    if math.isnan(channel.limits.centre[FIRST_DEPARTURE]) and course.is_glitch(channel.course):
        return 0.0
    lead = tracking.measure(channel, plans, moment)
    highest = 0.0
    for gauge in range(COUNT_OF_GAUGES):
        score = abs(channel.scores[gauge])
        highest = score if score > highest else highest
    tracking.advance(channel, plans, rule, moment, lead)
    fresh = channel.tracks[FRESH]
    if not (fresh.open and channel.paused):
        course.follow(channel.course)
    if channel.taken[FIRST_DEPARTURE] < -relations.SETTLING / 4:
        channel.course.followed = 0
    return min(highest, BELOW)


@kernel
def _watch_outages(
    channel: Channel, moment: Moment, value: float, skipped: int, resting: bool, driven: bool
) -> bool:
    """Follow the gaps and the repeats. Returns whether there is a sample for the gauges."""
    state, present, healthy = channel.outages, abs(value) <= _LARGEST, moment.healthy > 0
    outages.note_gap(state, present, skipped, moment.row, moment.before if skipped else moment.time)
    _follow_outage(channel, channel.tracks[GAP], state.gaps, MISSING, moment, present)
    frozen = False
    if present:
        lost = state.gaps.length if outages.score(state.gaps) < 1 else 0
        channel.cues[Cue.LOSS.value] = math.nan if state.on_change else min(lost, _MOST_LOST)
        outages.end_gap(state, healthy)
        frozen = outages.note_sample(state, value, moment.row, moment.time, resting)
        if (
            driven
            and abs(channel.cues[Cue.DEFIANCE.value]) == 1
            and state.repeats.length >= _DEFIANT
        ):
            state.repeats.allowed = min(state.repeats.allowed, _DEFIANT)
        frozen &= not driven or outages.score(state.repeats) >= 1  # its inputs can judge it sooner
        if healthy:
            state.repeats.longest = max(state.repeats.longest, state.repeats.length)
            state.repeats.allowed = max(state.repeats.allowed, 2 * state.repeats.length)
            frozen = False
        track, fresh = channel.tracks[FREEZE], channel.tracks[FRESH]
        was_open, expected = (
            track.open,
            fresh.expected if fresh.open else channel.course.means[course.LONG],
        )
        _follow_outage(channel, track, state.repeats, STUCK, moment, not frozen)
        if frozen and fresh.open:
            fresh.end = moment.row + 1
        if track.open and not was_open:
            track.value, track.expected = course.scaled(channel.course, value), expected
    channel.gap += skipped + (frozen or not present)
    return present and not frozen


@kernel
def _follow_outage(
    channel: Channel, track: Track, runs: Runs, kind: int, moment: Moment, alive: bool
) -> None:
    score = outages.score(runs)
    if score >= 1 and not moment.healthy:
        if not track.open:
            tracking.begin(channel, track, kind, OUTAGE, runs.onset, runs.onset_time)
            track.value, track.expected = 0.0, 1.0
            for gauge in range(COUNT_OF_GAUGES):  # what led into it must not stand out later
                channel.taken[gauge] = min(channel.taken[gauge], -REACHES[gauge])
            fresh = channel.tracks[FRESH]
            if fresh.open and fresh.onset > track.onset - tracking.BRIEF and not alive:
                track.number, fresh.open = fresh.number, 0  # it was the start of this
        track.end, track.samples, track.held = moment.row + (not alive), 0, runs.length
        tracking.note(channel, track, 1 + math.log(score), moment.row)
    if track.open and alive:
        track.samples += 1
        track.now = 0.0
        if track.end == moment.row:
            track.end_time = moment.time
        if track.samples >= _CONFIRMING or track.end == track.onset:
            tracking.finish(channel, track)

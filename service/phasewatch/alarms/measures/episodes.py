"""An episode is one channel's part in an incident: when it begins, what it is, when it is over."""

import numpy as np

from phasewatch.alarms.measures.context import long_mean
from phasewatch.alarms.measures.contract import ANOMALY, SHIFT
from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel

WARM_UP = 150  # samples before any gauge is believed
# An episode is over after a lull of a hundredth of the channel's age, within these rows: among
# many rows, events that near each other are seldom unrelated.
SHORTEST_LULL, LONGEST_LULL, LULL_SHARE = 8, 200, 100
BRIEF = 16  # the longest window that sees anomalies; longer ones see shifts
LASTING = 32  # rows after which what still stands out is a shift
RISE = 8  # rows beyond its window in which a sudden event may build up
DWARFING = 2.0  # times an episode's largest error: an error beyond it is not more of the same
TYPICAL = 6.0  # mean swings of an open episode: an error within them is part of it
LINGERING = 0.6  # the excess that keeps an episode going, once it has begun
CLEAR = 5.0  # the excess below which a shift wavers, and gets a whole window to show itself again
# A change is accepted as normal after a quarter of the channel's age, within these rows.
SOONEST_ACCEPTANCE, LATEST_ACCEPTANCE = 64, 1024
GROWING = 1.3  # a change that has grown by this factor in the second half of that wait gets longer
LONGEST_GROWTH = 16_384  # rows
_BASELINES = (256, 2048)  # samples in the mean before an onset, for brief windows and for long
_LATELY = 32  # and at least, in the mean since

EPISODE = np.dtype(
    [
        ("active", COUNT),
        ("fresh", COUNT),  # it has begun or changed its kind at this row
        ("news", COUNT),  # that, or it has been reviewed or has ended
        ("kind", COUNT),
        ("accepted", COUNT),  # it ended by becoming the new normal
        ("onset", COUNT),
        ("onset_time", REAL),
        ("last", COUNT),  # the last row that was part of it
        ("last_time", REAL),  # of an outage
        ("sharp", COUNT),  # the last row at which a brief window stood out
        ("number", COUNT),  # of episodes so far
        ("cut_rows", COUNT),  # how long the one before had lasted, if this one cut it short
        ("cut_seconds", REAL),
        ("until", COUNT),  # the row at which it is over, unless more stands out
        ("review", COUNT),  # the row of the next look at whether to accept it
        ("reviewed", REAL),  # the excess at the last look, or 0
        ("excess", REAL),  # the largest
        ("value", REAL),  # the sample furthest from what was expected
        ("expected", REAL),
        ("error", REAL),  # the predictor's largest, before this row
        ("baselines", REAL, 2),
        ("before", REAL),
        ("since", REAL),
        ("swing", REAL),  # the mean distance from `since`
        ("samples", COUNT),  # since it began; between episodes, since `value`
    ]
)


@kernel
def follow(episode: Record, context: Record) -> None:
    """Keep the figures for a sentence. Between episodes the worst sample is soon forgotten."""
    episode.samples += 1
    worse = abs(context.value - context.expected) >= abs(episode.value - episode.expected)
    if episode.active:
        if context.jumped and episode.kind == ANOMALY:
            episode.samples = 1  # the samples so far were tamed
        memory = min(episode.samples, max(_LATELY, episode.samples // 4))
        episode.since += (context.tamed - episode.since) / memory
        episode.swing += (abs(context.tamed - episode.since) - episode.swing) / memory
        # The return to normal surprises the predictor too, but it is not what happened.
        if worse and abs(context.value - episode.before) > abs(episode.value - episode.before):
            episode.value, episode.expected = context.value, context.expected
        return
    for i in range(2):
        episode.baselines[i] = long_mean(context, episode.baselines[i], _BASELINES[i])
    if worse or episode.samples > BRIEF:
        episode.value, episode.expected, episode.samples = context.value, context.expected, 0


@kernel
def dwarfed(episode: Record, context: Record) -> bool:
    """Whether this sample surprises far more than any of the latest episode."""
    return bool(abs(context.value - context.expected) > DWARFING * episode.error)


@kernel
def _begin(episode: Record, context: Record, kind: int, onset: int, time: float) -> None:
    outage = episode.kind > SHIFT
    episode.cut_rows = (episode.last + 1 if outage else onset) - episode.onset
    episode.cut_seconds = (episode.last_time if outage else time) - episode.onset_time
    episode.active, episode.fresh, episode.kind, episode.accepted = 1, 1, kind, 0
    episode.number, episode.until = episode.number + 1, context.row
    episode.onset, episode.onset_time, episode.last = onset, time, onset
    episode.excess, episode.samples, episode.reviewed = 1.0, 0, 0.0
    episode.before = episode.baselines[1 if kind == SHIFT else 0]
    episode.since, episode.swing, episode.error = context.local, 0.0, 0.0
    wait = min(max(context.seen // 4, SOONEST_ACCEPTANCE), LATEST_ACCEPTANCE)
    episode.review = context.row + wait // 2


@kernel
def notice(episode: Record, context: Record, gauge: Record, plan: Record) -> None:
    """Take a gauge's new figure, which lies beyond its usual peaks."""
    row, excess, window = context.row, gauge.excess, plan.window
    brief, oldest = window <= BRIEF, row - window - plan.delay
    if episode.active and episode.kind > SHIFT:
        return  # what is amiss once an outage is over is another incident
    lull = min(max(context.seen // LULL_SHARE, SHORTEST_LULL), LONGEST_LULL)
    # A sudden event after a lull is an incident of its own, even while a mild shift goes on.
    sudden = excess > 1 and window < BRIEF and gauge.calm_row > oldest - RISE
    sudden = sudden and abs(context.value - context.expected) >= TYPICAL * episode.swing
    lulled = oldest >= episode.sharp + lull and oldest > episode.onset + LASTING
    if brief and excess > (1 if lulled or not episode.active else LINGERING):
        episode.sharp = row
    if episode.active and not (sudden and lulled):
        if not _belongs(episode, gauge, window, row):
            return
    elif excess > 1 and context.seen >= WARM_UP and (episode.active or oldest >= episode.last):
        earliest = oldest if episode.active else episode.until
        onset = min(max(gauge.calm_row - (0 if brief else window // 2), earliest), row)
        time = context.time - (row - onset + 1) * context.pace
        _begin(episode, context, ANOMALY if brief else SHIFT, onset, time)
    else:
        return
    tripped = gauge.tripped >= episode.onset
    wavering = episode.kind == SHIFT and tripped and episode.excess < CLEAR
    hold = window if wavering else window // 2 if brief else plan.stride
    episode.until = max(episode.until, row + max(lull, hold) + 1)
    last = row if episode.fresh else row - (window - 1 if brief else window // 2)
    episode.last = max(episode.last, last)
    if excess > 1 or tripped:
        gauge.tripped, episode.excess = row, max(episode.excess, excess)
    lasting = excess > 1 and window >= BRIEF and oldest >= episode.onset + LASTING
    if lasting and episode.kind == ANOMALY:
        episode.kind, episode.fresh = SHIFT, 1


@kernel
def _belongs(episode: Record, gauge: Record, window: int, row: int) -> bool:
    """Whether a figure keeps the episode going. A long window would only echo a short one.

    One that is still moving out may yet show the episode to be the start of a shift.
    """
    age, centre = row - episode.onset, gauge.peaks.centre
    if gauge.excess > 1:
        return bool(window <= BRIEF + 4 * age)
    building = abs(gauge.newest - centre) > abs(gauge.figure - centre)
    if building and BRIEF < window <= BRIEF + 2 * age:
        return True
    involved = window <= BRIEF or gauge.tripped >= episode.onset
    fits = window <= BRIEF + 4 * (episode.last - episode.onset)
    return bool(involved and fits and gauge.excess > LINGERING)


@kernel
def advance(episode: Record, context: Record) -> None:
    """Finish a row: take in an outage, and end an episode that is over or accepted."""
    row = context.row
    if context.outage:
        # An outage after one of another kind, or well into a shift, is an incident of its own.
        later = episode.kind > SHIFT or context.outage_onset > episode.onset + LASTING
        if not episode.active or (later and episode.kind != context.outage):
            _begin(episode, context, context.outage, context.outage_onset, context.outage_time)
        elif episode.kind < context.outage:
            episode.kind, episode.fresh = context.outage, 1
        episode.last, episode.last_time, episode.until = row, context.time, row + SHORTEST_LULL
    if not episode.active:
        return
    episode.news = episode.fresh
    if context.watched:
        episode.error = max(episode.error, abs(context.value - context.expected))
    else:
        # The end of a lull is counted in samples, which need not come in every row.
        episode.until += episode.until < row + SHORTEST_LULL
        episode.review += 1
    if row >= episode.review and episode.kind <= SHIFT:
        age = row - episode.onset
        growing = episode.excess > GROWING * episode.reviewed and age < LONGEST_GROWTH
        episode.accepted = episode.reviewed > 0 and not growing
        episode.reviewed, episode.news = episode.excess, 1
        episode.review = row + min(age, LONGEST_GROWTH // 2)
    if episode.accepted or row >= episode.until:
        finish(episode, row)


@kernel
def finish(episode: Record, row: int) -> None:
    episode.active, episode.news, episode.until, episode.samples = 0, 1, row, BRIEF
    if episode.accepted:
        episode.baselines[0] = episode.baselines[1] = episode.since

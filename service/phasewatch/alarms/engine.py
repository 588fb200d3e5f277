"""The kernel that runs every detector over every channel, and the memory that it works in."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from phasewatch.alarms.measures import episodes, gauges, peaks
from phasewatch.alarms.measures.context import CONTEXT, admit, arrive, review
from phasewatch.alarms.measures.contract import Detector
from phasewatch.alarms.registry import DETECTORS, GAUGED, OUTAGES
from phasewatch.kernels.compiling import REAL, Record, entry_point, inlined, kernel
from phasewatch.signals.samples import Counts, Floats

MOST_CUES = 3  # of one detector

GAUGES = [(detector, gauge) for detector in GAUGED for gauge in detector.gauges]
CHANNEL = np.dtype(
    [
        ("context", CONTEXT),
        ("episode", episodes.EPISODE),
        ("cues", REAL, MOST_CUES * len(GAUGED)),
        *[(detector.name, detector.record) for detector in DETECTORS],
        ("gauges", gauges.GAUGE, len(GAUGES)),
    ]
)


def plans(sensitivity: str) -> Any:
    """Every gauge, with its cue counted through all the detectors'."""
    placed = [g._replace(cue=g.cue + MOST_CUES * GAUGED.index(owner)) for owner, g in GAUGES]
    return gauges.plan(placed, sensitivity)


def _chain(detectors: Sequence[Detector], first_cue: int = 0) -> Callable[..., None]:
    """A kernel that calls each detector's with its own record and its own cues."""
    if not detectors:
        return inlined(lambda channels, own: None)
    name, step = detectors[0].name, detectors[0].step
    rest = _chain(detectors[1:], first_cue + MOST_CUES)

    def steps(channels: Record, own: int) -> None:
        step(channels[own][name], channels, own, channels[own].cues[first_cue:])
        rest(channels, own)

    return inlined(steps)


_find_outages, _find_cues = _chain(OUTAGES), _chain(GAUGED)


@entry_point
def run(
    channels: Record,
    plans: Record,
    count: int,
    values: Floats,
    rows: Floats,
    times: Floats,
    skipped: Counts,
) -> int:
    """Take rows, from row `count` of the signal on, until an episode has news.

    Returns the number taken then, or 0 if all were taken with none. `times` and `skipped` may be
    empty.
    """
    for row in range(len(values)):
        time = times[row] if times.size else math.nan
        jump = skipped[row] if skipped.size else 0
        for own in range(channels.size):
            context = channels[own].context
            arrive(context, count + row, time, jump, values[row, own])
            _find_outages(channels, own)
            if context.watched:
                admit(context)
        news = 0
        for own in range(channels.size):
            channel = channels[own]
            channel.episode.news = channel.episode.fresh = 0
            if channel.context.watched:
                for cue in range(channel.cues.size):
                    channel.cues[cue] = math.nan
                _find_cues(channels, own)
                episodes.follow(channel.episode, channel.context)
                _read_gauges(channel, plans, channels.size)
            episodes.advance(channel.episode, channel.context)
            if channel.episode.news and channel.episode.accepted:
                _accept(channel, plans)
            if channel.episode.fresh and channel.context.outage:
                _empty_windows(channel)
            channel.context.expected = rows[row, own, 0]
            news |= channel.episode.news
        if news:
            return row + 1
    return 0


@entry_point
def accept(channels: Record, plans: Record) -> None:
    """Take the present state of every channel as normal. An outage goes on, with no alarm."""
    for own in range(channels.size):
        channel = channels[own]
        unusual = channel.episode.active
        for number in range(plans.size):
            unusual |= channel.gauges[number].excess > 1
        if unusual and not channel.context.outage:
            channel.episode.accepted = 1
            episodes.finish(channel.episode, channel.context.row)
            _accept(channel, plans)


@kernel
def _read_gauges(channel: Record, plans: Record, channels: int) -> None:
    """The windows that see shifts keep their norm during an episode, or it would excuse itself."""
    context, episode = channel.context, channel.episode
    if context.peaks.stale and not episode.active:
        review(context)
    for number in range(plans.size):
        plan, gauge = plans[number], channel.gauges[number]
        if math.isnan(channel.cues[plan.cue]):
            continue
        gauge.sum += channel.cues[plan.cue]
        gauge.taken += 1
        if gauge.taken < plan.stride or not gauges.move(gauge, plan):
            continue
        if gauge.peaks.stale and not (episode.active and plan.window >= episodes.BRIEF):
            peaks.review(gauge.peaks)
        gauge.excess = gauges.excess(gauge, plan, context, channels)
        peaks.add(gauge.peaks, gauge.figure, plan.window, plan.stride)
        if context.row < gauge.accepting and not episodes.dwarfed(episode, context):
            gauge.calm_row = context.row + 1
            if gauge.excess > episodes.LINGERING:
                peaks.accept(gauge.peaks)
        elif gauge.excess > 0:
            episodes.notice(episode, context, gauge, plan)
        else:
            gauge.calm_row = context.row + 1


@kernel
def _empty_windows(channel: Record) -> None:
    """The samples that led into an outage must not stand out again once it is over."""
    for gauge in channel.gauges:
        gauge.sum, gauge.taken, gauge.moves, gauge.excess = 0.0, 0, 0, 0.0


@kernel
def _accept(channel: Record, plans: Record) -> None:
    """A new normal is learnt by each gauge once it fills that gauge's window."""
    peaks.accept(channel.context.peaks)
    for number in range(plans.size):
        rows = 2 * plans[number].window + plans[number].delay + episodes.LASTING
        channel.gauges[number].accepting = channel.context.row + rows

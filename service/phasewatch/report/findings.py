"""Everything that a report says of one recording, in little memory however long that is."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel, Field

from phasewatch.alarms.alarm import DRIFT_KINDS, Alarm
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.monitor.options import MonitorOptions
from phasewatch.monitor.timeline import Scan
from phasewatch.nature.analysis import analyze
from phasewatch.nature.options import MAX_WINDOW, MethodOptions
from phasewatch.nature.results import Nature, Verdict
from phasewatch.report.excerpts import Axis, Excerpt, places_of
from phasewatch.signals.table import Table

STRETCHES = 800  # of a picture: about one for each pixel
MOST_EVIDENCE = 24  # alarms that get pictures of their own; all are listed
MOST_INVOLVED = 6  # channels in those pictures
LEAST_CONTEXT = 120  # rows on each side of an onset
LONGEST = 20  # times its way from the onset to the alarm, beyond which its end is left out


class Channel(BaseModel):
    """What a scan found in one channel, and how much of it was judged."""

    name: str
    unit: str | None
    verdict: Verdict = Field(description="Of the whole channel, or else of most of its windows.")
    reason: str
    whole: Nature | None = Field(description="The test of all its samples, if one window can be.")
    judged: int = Field(description="The samples in windows that were compared for drift.")
    drift: str = Field(description="Its changes of nature, and what was not judged.")
    alarms: int = Field(description="The alarms that it took part in.")


class Evidence(NamedTuple):
    alarm: Alarm
    signal: Excerpt
    sides: list[tuple[str, WindowVerdict, Nature]]
    """For drift, the windows before and after the onset."""


@dataclass(frozen=True)
class Findings:
    name: str
    notes: Sequence[str]
    options: MonitorOptions
    scan: Scan
    axis: Axis
    overview: Excerpt
    channels: list[Channel]
    evidence: list[Evidence]


def gather(
    name: str,
    blocks: Iterable[Table],
    scan: Scan,
    options: MonitorOptions,
    notes: Sequence[str] = (),
    cancel: threading.Event | None = None,
) -> Findings:
    """Pass once more over the `blocks` of the recording that gave `scan` under `options`."""
    length, readings = scan.samples, by_channel(scan)
    gravest = sorted(scan.alarms, key=lambda alarm: -alarm.severity)[:MOST_EVIDENCE]
    signals = {alarm: _around(alarm, length) for alarm in scan.alarms if alarm in gravest}
    sides = {alarm: _sides(alarm, readings) for alarm in signals}
    overview = Excerpt(scan.channels, 0, length, STRETCHES)
    whole = Excerpt(scan.channels, 0, length * (length <= MAX_WINDOW), MAX_WINDOW)
    rows = [row for window in scan.windows for row in (window.start, window.index - 1)]
    for alarm in scan.alarms:
        rows += [alarm.onset, alarm.index - 1, (alarm.end or length) - 1, alarm.end or length]
    axis = Axis(rows, length)

    windows = [window for pair in sides.values() for _, _, window in pair]
    offset, units, stamped = 0, dict[str, str | None](), False
    for table in blocks:
        places = places_of(table, offset)
        axis.take(table, offset, places)
        for excerpt in (overview, whole, *signals.values(), *windows):
            excerpt.take(table, offset, places)
        units.update(zip(table.channels, table.units or (), strict=False))
        offset += len(table)
        stamped |= table.times is not None

    method = options.model_dump(include=set(MethodOptions.model_fields))

    def test(rows: Excerpt, column: int = 0, **changes: int) -> Nature:
        times = rows.places if stamped else None  # so that jumps are gaps, as in the scan
        samples = rows.least[:, column]
        return analyze(samples, times=times, start=rows.start, cancel=cancel, **method | changes)

    evidence = [
        Evidence(
            alarm,
            signal,
            [(side, at, test(rows, decimation=at.decimation)) for side, at, rows in sides[alarm]],
        )
        for alarm, signal in signals.items()
    ]
    channels = []
    for column, channel in enumerate(scan.channels):
        nature = test(whole, column) if whole.stop else None
        channels.append(_describe(channel, units.get(channel), nature, readings[channel], scan))
    return Findings(name, [*notes, *scan.notes], options, scan, axis, overview, channels, evidence)


def by_channel(scan: Scan) -> dict[str, list[WindowVerdict]]:
    readings = defaultdict(list)
    for reading in scan.windows:
        readings[reading.channel].append(reading)
    return readings


def _around(alarm: Alarm, length: int) -> Excerpt:
    lag = max(alarm.index - alarm.onset, LEAST_CONTEXT)
    lasted = (alarm.end or alarm.index) - alarm.onset
    reach = 3 * (max(lag, lasted) if lasted < LONGEST * lag else lag) // 2
    start, stop = max(0, alarm.onset - reach), min(length, alarm.onset + reach)
    return Excerpt(alarm.channels[:MOST_INVOLVED], start, stop, STRETCHES)


def _sides(
    alarm: Alarm, readings: dict[str, list[WindowVerdict]]
) -> list[tuple[str, WindowVerdict, Excerpt]]:
    if alarm.kind not in DRIFT_KINDS:
        return []
    channel, sides = alarm.channels[0], []
    for side, limit in ("Before", alarm.onset), ("After", alarm.index):
        for at in [reading for reading in readings[channel] if reading.index <= limit][-1:]:
            sides.append((side, at, Excerpt([channel], at.start, at.index, at.index - at.start)))
    return sides


def _describe(
    name: str, unit: str | None, whole: Nature | None, readings: list[WindowVerdict], scan: Scan
) -> Channel:
    conclusive = [reading for reading in readings if reading.verdict != "inconclusive"]
    judged = _covered(conclusive) if len(conclusive) > 1 else 0
    changes = sum(event.channel == name for event in scan.events)
    found = f"{changes or 'No'} change{'s' * (changes > 1)} of nature"
    drift = f"{found} in {len(conclusive):,} windows."
    if not judged:
        cause = "it is too short" if len(readings) < 2 else "too few windows are conclusive"
        drift = f"Not judged for drift: {cause} to compare two."
    elif judged < scan.samples:
        drift += f" {scan.samples - judged:,} of its {scan.samples:,} samples were not judged."

    tally = Counter(reading.verdict for reading in readings)
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in tally.most_common())
    by_windows = f"Too long for one test, so by its windows: {counts or 'none is full'}."
    return Channel(
        name=name,
        unit=unit,
        verdict=whole.verdict
        if whole
        else max(tally, key=tally.__getitem__, default="inconclusive"),
        reason=whole.summary if whole else by_windows,
        whole=whole and whole.model_copy(update={"conditioned": []}),
        judged=judged,
        drift=drift,
        alarms=sum(name in alarm.channels for alarm in scan.alarms),
    )


def _covered(readings: list[WindowVerdict]) -> int:
    """The samples in at least one of these windows, which are in order."""
    total = reached = 0
    for reading in readings:
        total += reading.index - max(reading.start, reached)
        reached = reading.index
    return total

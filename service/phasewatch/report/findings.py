"""Everything that a report says of one recording, which passes by once, block after block."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from phasewatch.alarms.alarm import DRIFT_KINDS, Alarm
from phasewatch.alarms.drift import WindowVerdict
from phasewatch.monitor.options import MonitorOptions
from phasewatch.monitor.timeline import Scan
from phasewatch.nature.analysis import analyze
from phasewatch.nature.options import MAX_WINDOW, MethodOptions
from phasewatch.nature.results import Nature, Verdict
from phasewatch.signals.durations import spoken
from phasewatch.signals.names import positions
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table, TimeAxis

STRETCHES = 800  # of a picture: about one for each pixel
MOST_EVIDENCE = 24  # alarms that get pictures of their own; all are listed
MOST_INVOLVED = 6  # channels in those pictures
LEAST_CONTEXT = 120  # rows on each side of an onset
LONGEST = 20  # times its way from the onset to the alarm, beyond which its end is left out


def places_of(table: Table, offset: int) -> Floats:
    """Where the rows of a block that begins at row `offset` lie: their times, or their numbers."""
    times = table.clock()
    return offset + np.arange(len(table), dtype=np.float64) if times is None else times


class Excerpt:
    """The least and greatest of each stretch of some rows. Stretches of one row are the rows."""

    def __init__(self, channels: Sequence[str], start: int, stop: int, stretches: int) -> None:
        self.channels, self.start, self.stop = tuple(channels), start, stop
        self._each = max(1, -(-(stop - start) // stretches))
        self.places = np.full(-(-(stop - start) // self._each), np.nan)
        self.least = np.full((len(self.places), len(channels)), np.nan)
        self.greatest = self.least.copy()

    def take(self, table: Table, offset: int, places: Floats) -> None:
        low, high = max(self.start, offset), min(self.stop, offset + len(table))
        if low >= high:
            return
        first, last = (low - self.start) // self._each, (high - 1 - self.start) // self._each
        edges = np.maximum(self.start + self._each * np.arange(first, last + 1), low) - low
        rows, mine = slice(low - offset, high - offset), slice(first, last + 1)
        values = table.values[rows, positions(self.channels, table.channels)]
        self.least[mine] = np.fmin(self.least[mine], np.fmin.reduceat(values, edges))
        self.greatest[mine] = np.fmax(self.greatest[mine], np.fmax.reduceat(values, edges))
        self.places[mine] = np.fmin(self.places[mine], places[rows][edges])


class Axis(TimeAxis):
    """Where rows lie in a picture: at their times, or with no clock at their numbers."""

    @property
    def timed(self) -> bool:
        return self.seconds(0) is not None

    @property
    def of_day(self) -> bool:
        return self.timed and self._parts[0].of_day

    def at(self, row: int) -> float:
        seconds = self.seconds(row)
        return row if seconds is None else seconds

    def text(self, row: int) -> str:
        return self.label(row) or f"sample {row:,}"

    def onset(self, alarm: Alarm) -> float:
        """Where an alarm began. A gap in time lies before its onset's row."""
        return self.at(alarm.onset) - alarm.gap

    def began(self, alarm: Alarm) -> str:
        return self.label(alarm.onset, -alarm.gap) or self.text(alarm.onset)

    def lasted(self, alarm: Alarm) -> str:
        if alarm.end is None:
            return "To the end"
        if self.timed:
            return spoken(self.at(alarm.end) - self.onset(alarm))
        rows = alarm.end - alarm.onset
        return f"{rows:,} sample{'s' * (rows != 1)}"


class Channel(BaseModel):
    """What a scan found in one channel, and how much of it was judged."""

    name: str
    unit: str | None
    verdict: Verdict = Field(description="Of the whole channel, or else of most of its windows.")
    reason: str
    whole: Nature | None = Field(
        description="The test of all its samples, if one window can hold them and they are alike."
    )
    changes: int = Field(description="How often it changes its nature.")
    judged: int = Field(description="The samples in windows that were compared for drift.")
    drift: str = Field(description="Its changes of nature, and what was not judged.")
    alarms: int = Field(description="The alarms that it took part in.")


class Tested(NamedTuple):
    """A stretch of one channel, and its nature."""

    start: int
    stop: int
    nature: Nature


class Evidence(NamedTuple):
    alarm: Alarm
    signal: Excerpt
    sides: dict[str, Tested]
    """For drift, the windows before and after the onset."""


@dataclass(frozen=True)
class Findings:
    name: str
    notes: Sequence[str]
    rate: float | None
    markers: Sequence[str]
    """The numbers and words that were read as missing samples."""
    options: MonitorOptions
    scan: Scan
    axis: Axis
    overview: Excerpt
    channels: list[Channel]
    grounds: dict[str, Tested]
    """The test that each channel's verdict rests on, or its last window with that verdict."""
    evidence: list[Evidence]


def gather(
    name: str,
    blocks: Iterable[Table],
    scan: Scan,
    options: MonitorOptions,
    notes: Sequence[str] = (),
    cancel: threading.Event | None = None,
    markers: Sequence[str] = (),
) -> Findings:
    """Pass once more over the `blocks` of the recording that gave `scan` under `options`."""
    length, windows = scan.samples, by_channel(scan)
    gravest = sorted(scan.alarms, key=lambda alarm: -alarm.severity)[:MOST_EVIDENCE]
    signals = {alarm: _around(alarm, length) for alarm in scan.alarms if alarm in gravest}
    sides = {alarm: _sides(alarm, windows) for alarm in signals}
    changing = {event.channel for event in scan.events}
    parted = [name for name in scan.channels if length > MAX_WINDOW or name in changing]
    typical = {name: _typical(windows[name]) for name in parted if windows[name]}
    chosen = [*typical.values(), *(window for pair in sides.values() for window in pair.values())]
    samples = {
        (at.channel, at.start): Excerpt([at.channel], at.start, at.index, at.index - at.start)
        for at in chosen
    }
    overview = Excerpt(scan.channels, 0, length, STRETCHES)
    whole = Excerpt(scan.channels, 0, length * (length <= MAX_WINDOW), MAX_WINDOW)

    axis, offset, units, stamped, rate = Axis(), 0, dict[str, str | None](), False, None
    for table in blocks:
        places = places_of(table, offset)
        axis.extend(table)
        for excerpt in (overview, whole, *signals.values(), *samples.values()):
            excerpt.take(table, offset, places)
        units.update(zip(table.channels, table.units or (), strict=False))
        offset += len(table)
        stamped |= table.times is not None
        rate = rate or table.rate

    method = options.model_dump(include=set(MethodOptions.model_fields))

    def test(rows: Excerpt, column: int = 0, **changes: int) -> Tested:
        times = rows.places if stamped else None  # so that jumps are gaps, as in the scan
        values, kind = rows.least[:, column], scan.kinds.get(rows.channels[column])
        given: dict[str, Any] = method | changes | {"kind": kind}
        nature = analyze(values, times=times, start=rows.start, cancel=cancel, **given)
        return Tested(rows.start, rows.stop, nature)

    def retest(window: WindowVerdict) -> Tested:
        return test(samples[window.channel, window.start], decimation=window.decimation)

    evidence = [
        Evidence(alarm, signal, {side: retest(window) for side, window in sides[alarm].items()})
        for alarm, signal in signals.items()
    ]
    wholes = {name: test(whole, i) for i, name in enumerate(scan.channels) if name not in parted}
    grounds = wholes | {channel: retest(window) for channel, window in typical.items()}
    channels = [
        _describe(channel, units.get(channel), wholes.get(channel), windows[channel], scan)
        for channel in scan.channels
    ]
    notes = [*notes, *scan.notes]
    return Findings(
        name, notes, rate, markers, options, scan, axis, overview, channels, grounds, evidence
    )


def by_channel(scan: Scan) -> dict[str, list[WindowVerdict]]:
    windows = defaultdict(list)
    for window in scan.windows:
        windows[window.channel].append(window)
    return windows


def _around(alarm: Alarm, length: int) -> Excerpt:
    lag = max(alarm.index - alarm.onset, LEAST_CONTEXT)
    lasted = (length if alarm.end is None else alarm.end) - alarm.onset
    whole = alarm.kind == "trend" or lasted < LONGEST * lag
    reach = 3 * (max(lag, lasted) if whole else lag) // 2
    start, stop = max(0, alarm.onset - reach), min(length, alarm.onset + reach)
    return Excerpt(alarm.channels[:MOST_INVOLVED], start, stop, STRETCHES)


def _sides(alarm: Alarm, windows: dict[str, list[WindowVerdict]]) -> dict[str, WindowVerdict]:
    """The change lies within a window's length of the onset, so nearer ones are a last resort."""
    if alarm.kind not in DRIFT_KINDS:
        return {}
    own = windows[alarm.channels[0]]
    before = [window for window in own if window.index <= alarm.onset]
    after = [window for window in own if window.index >= alarm.index]

    def is_clear(at: WindowVerdict) -> bool:
        return max(alarm.onset - at.index, at.start - alarm.onset) >= at.index - at.start

    before = list(filter(is_clear, before)) or before
    after = list(filter(is_clear, after)) or after[-1:]
    sides = {"Before": before[-1:], "After": after[:1]}
    return {side: window for side, found in sides.items() for window in found}


def _typical(windows: list[WindowVerdict]) -> WindowVerdict:
    """The last of those with the commonest verdict."""
    ((verdict, _),) = Counter(window.verdict for window in windows).most_common(1)
    return next(window for window in reversed(windows) if window.verdict == verdict)


def _describe(
    name: str, unit: str | None, whole: Tested | None, windows: list[WindowVerdict], scan: Scan
) -> Channel:
    conclusive = [window for window in windows if window.verdict != "inconclusive"]
    judged = _covered(conclusive) if len(conclusive) > 1 else 0
    changes = sum(event.channel == name for event in scan.events)
    found = f"{changes or 'No'} change{'s' * (changes > 1)} of nature"
    drift = f"{found} in {len(conclusive):,} windows."
    if not judged:
        cause = "it is too short" if len(windows) < 2 else "too few windows are conclusive"
        drift = f"Not judged for drift: {cause} to compare two."
    elif judged < scan.samples:
        drift += f" {scan.samples - judged:,} of its {scan.samples:,} samples were not judged."

    tally = Counter(window.verdict for window in windows)
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in tally.most_common())
    why = "Its nature changes" if changes else "Too long for one test"
    by_windows = f"{why}, so by its windows: {counts or 'none is full'}."
    return Channel(
        name=name,
        unit=unit,
        verdict=whole.nature.verdict
        if whole
        else max(tally, key=tally.__getitem__, default="inconclusive"),
        reason=whole.nature.summary if whole else by_windows,
        whole=whole.nature.model_copy(update={"conditioned": []}) if whole else None,
        changes=changes,
        judged=judged,
        drift=drift,
        alarms=sum(name in alarm.channels for alarm in scan.alarms),
    )


def _covered(windows: list[WindowVerdict]) -> int:
    """The samples in at least one of these windows, which are in order."""
    total = reached = 0
    for window in windows:
        total += window.index - max(window.start, reached)
        reached = window.index
    return total

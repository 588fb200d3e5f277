"""The alarms of a whole recording: those that a session would raise, were it streamed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.detectors.episode import Sensitivity
from phasewatch.monitor.scan import scan
from phasewatch.monitor.timeline import alarms_frame, said_of
from phasewatch.refusal import plainly
from phasewatch.signals.names import ChannelKind, as_names, positions
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table, as_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PRINTED = 40  # alarms
_DRAWN = 8  # channels


@dataclass(frozen=True, repr=False)
class Detection:
    """What `detect` found."""

    alarms: list[Alarm]
    """In the order they were raised, each as it was when it ended or when the recording did."""
    table: Table = field(compare=False)
    """The channels that were watched."""
    score: Floats = field(compare=False)
    """Rows by channels: how far each sample lay from normal, where 1 is the threshold."""
    kinds: dict[str, ChannelKind] = field(compare=False)
    """Each channel's, as the recording ends."""

    def __iter__(self) -> Iterator[Alarm]:
        return iter(self.alarms)

    def __len__(self) -> int:
        return len(self.alarms)

    def __repr__(self) -> str:
        count = len(self.alarms)
        shown = self.alarms[:_PRINTED]
        places = [_place(alarm, self.table.zone) for alarm in shown]
        widths = max(map(len, places), default=0), max((len(a.kind) for a in shown), default=0)
        lines = [f"{count or 'No'} alarm{'s' * (count != 1)} in {len(self.table):,} rows."]
        lines += said_of(self.kinds)
        for place, alarm in zip(places, shown, strict=True):
            lines.append(f"{place:>{widths[0]}}  {alarm.kind:{widths[1]}}  {alarm.summary}")
        return "\n".join(lines + [f"... and {count - _PRINTED:,} more"] * (count > _PRINTED))

    def to_frame(self, library: str | None = None) -> Any:
        """One row an alarm: in "pandas" or "polars", by default that of the recording."""
        return alarms_frame(self.alarms, library or self.table.library)

    def plot(self, channels: Sequence[str] | None = None) -> "Figure":
        """Draw the signal with its alarms. Of many channels, the eight with the gravest."""
        from phasewatch.monitor.plots import plot_alarms

        names = self.table.channels
        if channels is None:
            ranked = sorted(self.alarms, key=lambda alarm: -alarm.severity)
            wanted = dict.fromkeys([*(name for a in ranked for name in a.channels), *names])
            channels = [names[i] for i in sorted(positions(list(wanted)[:_DRAWN], names))]
        return plot_alarms(self.table.select(as_names(channels)), self.alarms)


@plainly("rate")
def detect(
    values: Any,
    rate: float | None = None,
    times: Any = None,
    sensitivity: Sensitivity = "normal",
    *,
    channels: Sequence[str] | None = None,
    inputs: Sequence[str] = (),
    **options: Any,
) -> Detection:
    """Find the anomalies, shifts, outages and drifts of a recording, with no look-ahead.

    `values` is one channel, rows by channels, a pandas or Polars frame or series, or MNE's `Raw`.
    `rate` (rows a second) or `times` put durations into the sentences, and `times` date the alarms.
    `channels` names the columns of an array, or chooses among those of a frame. `inputs` help to
    predict the channels, and are not watched. `options` are those of `scan`, such as `reference`,
    `limits`, `kinds`, `accept_after` and `zone`.
    """
    channels, inputs = as_names(channels), as_names(inputs)
    named = channels and channels + inputs
    table = as_table(values, named, rate=rate, times=times, zone=options.get("zone"))
    scores: list[Floats] = []
    found = scan(
        table,
        channels=channels,
        inputs=inputs,
        sensitivity=sensitivity,
        last_window=False,
        on_window=lambda window: None,
        scores=scores,
        **options,
    )
    score = np.concatenate([np.empty((0, len(found.channels))), *scores])
    return Detection(found.alarms, table.select(found.channels), score, found.kinds)


def _place(alarm: Alarm, zone: str | None) -> str:
    if alarm.time is None:
        return f"row {alarm.index - 1:,}"
    return alarm.time.strftime("%Y-%m-%d %H:%M:%S" + " %Z" * bool(zone))

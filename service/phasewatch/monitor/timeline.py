"""What `scan` and `detect` return."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field, computed_field

from phasewatch.alarms.alarm import DRIFT_KINDS, Alarm
from phasewatch.alarms.drift import Drift, WindowVerdict
from phasewatch.nature.results import Result
from phasewatch.signals.frames import records_frame
from phasewatch.signals.names import ChannelKind, as_names, positions
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table, as_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NAMED = _DRAWN = 8  # channels
_PRINTED = 40  # alarms


class WindowNotes:
    """How the windows were chosen, put on a grid and tested, gathered without keeping them."""

    def __init__(self) -> None:
        self._gridded, self._first, self._factor, self._length = 0, "", 1, 0
        self._untested = 0

    def add(self, window: WindowVerdict) -> None:
        self._untested += window.tested is not None
        if window.note:
            self._gridded, self._first = self._gridded + 1, self._first or window.note
        if window.decimation > self._factor:
            self._factor, self._length = window.decimation, window.index - window.start

    def sentences(self) -> list[str]:
        gridded = f"Windows put on an even grid: {self._gridded:,}. The first: {self._first}"
        coarse = f"Windows hold {self._length:,} samples, averaged {self._factor} at a time."
        steady = (
            f"Steady windows that carry an earlier one's verdict: {self._untested:,}. "
            "Set a window or a hop to test them all."
        )
        said = {gridded: self._gridded, coarse: self._factor > 1, steady: self._untested}
        return [sentence for sentence, applies in said.items() if applies]


def said_of(kinds: dict[str, ChannelKind]) -> list[str]:
    """A line that names the channels which are not analog, if there are any."""
    named = [
        f"{name} ({kind.replace('_', ' ')})" for name, kind in kinds.items() if kind != "analog"
    ]
    more = f" and {len(named) - _NAMED:,} more" * (len(named) > _NAMED)
    return [f"Kinds of channel: {', '.join(named[:_NAMED])}{more}."] * bool(named)


class _Row(BaseModel):
    """The columns of a frame of alarms."""

    kind: str
    channels: tuple[str, ...]
    index: int
    onset: int
    end: int | None
    time: datetime | None
    onset_time: datetime | None
    end_time: datetime | None
    severity: float
    summary: str
    outcome: str | None
    duration: float | None
    repeats: int
    eta: int | None
    eta_time: datetime | None


def _alarms_frame(alarms: Sequence[Alarm], library: str | None) -> Any:
    rows = [_Row.model_validate(alarm, from_attributes=True) for alarm in alarms]
    return records_frame(_Row, rows, library)


class Scan(Result):
    """The nature of a recording, window by window, and its changes."""

    samples: int = Field(description="Length of the recording")
    channels: list[str] = Field(description="Those that were watched")
    kinds: dict[str, ChannelKind] = Field({}, description="Each one's, as the recording ends")
    windows: list[WindowVerdict]
    events: list[Drift]
    alarms: list[Alarm] = Field(description="In the order they were raised; drift is among them")

    @computed_field(description="How the windows were chosen and tested")  # type: ignore[prop-decorator]
    @property
    def notes(self) -> list[str]:
        notes = WindowNotes()
        for window in self.windows:
            notes.add(window)
        return notes.sentences()

    def __str__(self) -> str:
        verdicts = Counter(window.verdict for window in self.windows).most_common()
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts) or "none"
        several = len(self.channels) > 1
        events = [f"{event.channel}: " * several + event.summary for event in self.events]
        steady = "No change of nature." if self.windows else "Too short to judge its nature."
        others = [alarm.summary for alarm in self.alarms if alarm.kind not in DRIFT_KINDS]
        opening = f"Windows in {self.samples:,} samples: {counts}."
        return "\n".join(
            [opening, *said_of(self.kinds), *self.notes, *(events or [steady]), *others]
        )

    def to_frame(
        self, library: str | None = None, of: Literal["windows", "events", "alarms"] = "windows"
    ) -> Any:
        """One row a window, or else a drift event or an alarm."""
        kinds: dict[str, type[BaseModel]] = {"windows": WindowVerdict, "events": Drift}
        if of == "alarms":
            return _alarms_frame(self.alarms, library)
        if of not in kinds:
            raise ValueError(f"a scan has tables of windows, events, alarms, not of {of!r}")
        return records_frame(kinds[of], getattr(self, of), library)

    def plot(
        self, values: Any = None, rate: float | None = None, channel: str | None = None
    ) -> "Figure":
        """Draw a channel's timeline, by default that of the first one to drift.

        It goes under the recording if that is given, and is in seconds if its `rate` is (Hz).
        """
        from phasewatch.monitor.plots import plot_scan

        shown = channel or (self.events[0].channel if self.events else self.channels[0])
        (column,) = positions([shown], self.channels)
        trace = None
        if values is not None:
            named = shown in as_names(getattr(values, "columns", None))
            table = as_table(values, [shown] if named else None)
            if len(table.channels) == 1:
                column = 0
            elif shown in table.channels:
                column = table.channels.index(shown)
            trace, rate = table.values[:, column], rate or table.rate
        return plot_scan(
            [window for window in self.windows if window.channel == shown],
            [event for event in self.events if event.channel == shown],
            trace,
            rate,
            shown if len(self.channels) > 1 else None,
        )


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
        return _alarms_frame(self.alarms, library or self.table.library)

    def plot(self, channels: Sequence[str] | None = None) -> "Figure":
        """Draw the signal with its alarms. Of many channels, the eight with the gravest."""
        from phasewatch.monitor.plots import plot_alarms

        names = self.table.channels
        if channels is None:
            ranked = sorted(self.alarms, key=lambda alarm: -alarm.severity)
            wanted = dict.fromkeys([*(name for a in ranked for name in a.channels), *names])
            channels = [names[i] for i in sorted(positions(list(wanted)[:_DRAWN], names))]
        return plot_alarms(self.table.select(as_names(channels)), self.alarms)


def _place(alarm: Alarm, zone: str | None) -> str:
    if alarm.time is None:
        return f"row {alarm.index - 1:,}"
    return alarm.time.strftime("%Y-%m-%d %H:%M:%S" + " %Z" * bool(zone))

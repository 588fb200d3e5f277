"""What a scan returns."""

from collections import Counter
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike
from pydantic import Field

from phasewatch.alarms.alarm import Alarm
from phasewatch.alarms.drift import Drift, Reading
from phasewatch.nature.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Scan(Result):
    """The nature of a recording, window by window, and its changes."""

    samples: int = Field(description="Length of the recording")
    channels: list[str] = Field(description="Those that were watched")
    windows: list[Reading]
    events: list[Drift]
    alarms: list[Alarm] = Field(description="In the order they were raised; drift is among them")

    def __str__(self) -> str:
        verdicts = Counter(window.verdict for window in self.windows).most_common()
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts)
        events = [event.summary for event in self.events] or ["No change of nature."]
        return "\n".join([f"Windows in {self.samples:,} samples: {counts}.", *events])

    def plot(self, values: ArrayLike | None = None, rate: float | None = None) -> "Figure":
        """Draw the timeline: under the recording if given, in seconds if its `rate` is (Hz)."""
        from phasewatch.plots.scan import plot_scan

        return plot_scan(self.windows, self.events, values, rate)

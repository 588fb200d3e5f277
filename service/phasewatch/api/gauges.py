"""The metrics of single sessions. They are read from the store, so every replica gives the same."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from phasewatch.metrics import label_names
from phasewatch.sessions.hub import Hub
from phasewatch.store.options import SessionFilter
from phasewatch.store.records import SessionInfo

PAGE = 500
# Prometheus adds the last two to each series that it scrapes.
OWN_LABELS = ("session", "job", "instance")
FIGURES: dict[str, tuple[str, Callable[[SessionInfo], float | None]]] = {
    "open_alarms": ("Alarms that are open.", lambda info: info.open_alarms),
    "nonlinearity": (
        "The latest reading of its most nonlinear channel, from 0 to 1.",
        lambda info: info.nature.nonlinearity if info.nature else None,
    ),
    "late_readings": (
        "Rows that were stored but not watched.",
        lambda info: info.readings.late or None,
    ),
    "repeated_readings": ("Rows that came again.", lambda info: info.readings.repeated or None),
    "refused_readings": ("Rows that were refused.", lambda info: info.readings.refused or None),
    "gain_decibels": ("Its prediction gain.", lambda info: info.gain),
    "age_seconds": (
        "Since its last row came.",
        lambda info: time.time() - info.updated.timestamp(),
    ),
}
SERIES_A_SESSION = len(FIGURES) + 1


class SessionGauges(Collector):
    def __init__(self, shown: Iterable[SessionInfo], total: int, attention: int) -> None:
        self._shown, self._total, self._attention = list(shown), total, attention

    @classmethod
    async def read(cls, hub: Hub, series: int) -> Self:
        """Those that need attention come first, and then the others by id."""
        shown: dict[str, SessionInfo] = {}
        totals = []
        for attention in (True, False):
            chosen, after = SessionFilter(attention=attention), None
            while True:
                room = min(PAGE, series // SERIES_A_SESSION - len(shown))
                found, after, total = await hub.page(chosen, after, max(1, room), False)
                shown |= {each.id: each for each in found[:room] if isinstance(each, SessionInfo)}
                if not (after and room):
                    break
            totals.append(total)
        return cls(shown.values(), sum(totals), totals[0])

    def collect(self) -> Iterator[Metric]:
        counts = {
            "sessions": ("Sessions in the store.", self._total),
            "sessions_needing_attention": ("Those with an unheeded alarm.", self._attention),
            "sessions_left_out": ("Those past max_series.", self._total - len(self._shown)),
        }
        for name, (meaning, count) in counts.items():
            yield GaugeMetricFamily(f"phasewatch_{name}", meaning, count)
        labelled = GaugeMetricFamily("phasewatch_session_info", "A session's labels.")
        for info in self._shown:
            labels = label_names(info.labels, OWN_LABELS)
            labelled.add_sample(labelled.name, labels | {"session": info.id}, 1)
        yield labelled
        for name, (meaning, figure) in FIGURES.items():
            family = GaugeMetricFamily(f"phasewatch_session_{name}", meaning, labels=["session"])
            for info in self._shown:
                if (value := figure(info)) is not None:
                    family.add_metric([info.id], value)
            yield family

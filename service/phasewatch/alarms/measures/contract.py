"""What a detector is. Adding one takes a module with a `Detector`, and a line in `registry`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from phasewatch.alarms.measures.gauges import Gauge
from phasewatch.kernels.compiling import COUNT

ANOMALY, SHIFT, STUCK, MISSING = range(4)  # as in `INCIDENT_KINDS`; a later one outranks
NO_STATE = np.dtype([("unused", COUNT)])


class Evidence(NamedTuple):
    """What a sentence can be made from."""

    name: str
    value: float
    """The newest sample, or in an anomaly the one furthest from what was expected."""
    expected: float
    before: float
    """The channel's mean before the onset."""
    since: float
    """Its mean of late."""
    swing: float
    """Its mean distance from that."""
    figure: float
    """That of the gauge which stands out."""
    centre: float
    """That gauge's usual figure."""
    cue: int
    state: Any
    """The detector's own record for this channel."""
    channels: tuple[str, ...]


class Detector(NamedTuple):
    name: str
    """Also that of its saved section."""
    version: int
    """Raise it when the record, the cues or the gauges' windows change."""
    record: np.dtype[Any]
    """Its state for one channel, which starts as zeros. Any bytes must be safe to run on."""
    step: Callable[..., None]
    """A kernel of (record, all the channels, this one's number, cues to write or leave NaN)."""
    gauges: tuple[Gauge, ...] = ()
    lasting: Callable[[Evidence], str] | None = None
    """The clause for a change that stays, if this detector can see one."""
    stays: str = "so"
    """What follows that clause: "and has stayed so for 12 minutes"."""
    fits: Callable[[Evidence], bool] = lambda seen: True
    """Whether that clause would give the gist. If not, another detector's is preferred."""
    brief: Callable[[Evidence], str] | None = None
    """The clause for an anomaly, if the worst sample does not tell it."""


def figures(*values: float) -> list[str]:
    """Numbers for a sentence, with just enough digits to tell them apart."""
    size, gap = max(map(abs, values)), max(values) - min(values)
    if not 1e-4 <= size < 1e12:
        digits = 3 + (int(np.log10(size / gap)) if 0 < gap < size else 0)
        return [f"{value:.{digits}g}" for value in values]
    places = max(0, 1 - int(np.floor(np.log10(min(gap, size) or size / 1000))))
    texts = [f"{round(value, places) + 0.0:,.{places}f}" for value in values]
    return [text.rstrip("0").rstrip(".") if places else text for text in texts]

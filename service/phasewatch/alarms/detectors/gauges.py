"""The registry. A cue is a number that a sample gives, and a gauge is its mean over a window.

To add a detector, name its cue here, list its gauges, and write the cue from `engine.py`.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasewatch.alarms.detectors.episode import ASPECTS, Aspect
from phasewatch.kernels.compiling import Struct

STEPS = (1, 3, 9)  # samples in a point, for each history of shapes
THIRD, STRETCH = 8, 24  # points
SCALES = (THIRD, *(step * STRETCH for step in STEPS))  # samples in each shape


class Cue(IntEnum):
    LEVEL = 0  # the sample
    DEPARTURE = 1  # from the mean of the last few hundred
    JOLT = 2  # from the last few, as a multiple of what that has lately been
    RESIDUAL = 3  # from what the other columns imply, in spreads
    SWING = 4  # the distance from the local mean
    ERROR = 5  # the predictor's
    STEP = 6  # the size of the step from the sample before
    LOSS = 7  # rows with no sample before this one
    OVERDUE = 8  # 1 where a regular peak should have come
    DEFIANCE = 9  # 1 where the sample is far above what its inputs imply, and -1 far below
    MISFIT = 10  # the size of the residual
    DISTANCE = 11  # to the nearest earlier stretch, less the means; one for each scale
    FORM = DISTANCE + len(SCALES)  # the same whatever the size; one for each but the shortest


CUES = Cue.FORM + len(STEPS)
_STRETCHES = list(enumerate(SCALES))[1:]


class Gauge(NamedTuple):
    cue: int
    window: int
    aspect: Aspect
    margin: float
    """Beyond the normal peaks, as a share of their distance from the centre. With none, the
    floor alone is the limit, and nothing is learnt."""
    floor: float
    """Added to that: in spans of the signal, or as it is if not `in_units`."""
    in_units: bool = True
    both_sides: bool = True
    reach: int = 0
    """Samples for which the cue may still tell of what is over."""
    early: bool = False
    """Whether only the early memory counts, so that a slow change is not learnt as it goes."""


GAUGES = (
    Gauge(Cue.LEVEL, 1, "level", 1, 0.2),
    *(Gauge(Cue.LEVEL, w, "level", 0.4, 0.05) for w in (4, 16, 64, 256)),
    *(Gauge(Cue.DEPARTURE, w, "level", 0.8, 0.1) for w in (1, 16)),
    *(Gauge(Cue.LEVEL, w, "level", 1.3, 0.28, early=True) for w in (16, 256)),
    *(Gauge(Cue.RESIDUAL, w, "relation", 0.4, 0.4, False) for w in (1, 4, 16)),
    Gauge(Cue.RESIDUAL, 256, "relation", 1.3, 0.4, False, early=True),
    Gauge(Cue.MISFIT, 16, "relation", 0.7, 0.4, False, False),
    Gauge(Cue.DEFIANCE, 16, "relation", 0.0, 0.65, False),
    Gauge(Cue.JOLT, 1, "level", 0.7, 0.7, False),
    *(Gauge(Cue.SWING, w, "loudness", 0.6, 0.02, both_sides=w > 16) for w in (16, 64, 256, 1024)),
    *(Gauge(Cue.STEP, w, "loudness", 1.2, 0.01, both_sides=w > 16) for w in (16, 64)),
    *(Gauge(Cue.ERROR, w, "error", 1.2, 0.03, both_sides=False) for w in (1, 4, 16)),
    Gauge(Cue.DISTANCE, THIRD, "shape", 0.4, 0.03, True, False, THIRD),
    *(Gauge(Cue.DISTANCE + i, n, "shape", 0.3, 0.01, True, False, n) for i, n in _STRETCHES),
    *(Gauge(Cue.FORM + i - 1, n, "shape", 0.15, 0.03, False, False, n) for i, n in _STRETCHES),
    Gauge(Cue.OVERDUE, 1, "cycle", 0.0, 0.5, False, False),
    Gauge(Cue.LOSS, 64, "outage", 0.6, 0.3, False, False),
)
"""From the plainest account of a change to the vaguest. The first is the sample itself."""

COUNT_OF_GAUGES = len(GAUGES)
WINDOWS = np.array([gauge.window for gauge in GAUGES], float)
SOURCES = np.array([int(gauge.cue) for gauge in GAUGES])
REACHES = np.array([1.25 * gauge.reach for gauge in GAUGES])  # with the wait for the next search
FIRST_DEPARTURE = [gauge.cue for gauge in GAUGES].index(Cue.DEPARTURE)
FIRST_RESIDUAL = [gauge.cue for gauge in GAUGES].index(Cue.RESIDUAL)
FIRST_SWING = [gauge.cue for gauge in GAUGES].index(Cue.SWING)
LONG_LEVEL = [gauge[:2] for gauge in GAUGES].index((Cue.LEVEL, 256))
EARLY_RESIDUAL = [gauge[:2] for gauge in GAUGES].index((Cue.RESIDUAL, 256))
SHORT_SHAPE = [gauge.cue for gauge in GAUGES].index(Cue.DISTANCE + 1)
QUICKEST = np.array([list(SOURCES).index(cue) for cue in SOURCES])  # of each one's cue
LEVEL, LOUDNESS, ERROR, SHAPE, RELATION, CYCLE, OUTAGE = range(len(ASPECTS))


class Plan(Struct):
    """A gauge, as kernels read it."""

    cue: int
    window: int
    aspect: int
    margin: float
    floor: float
    in_units: int
    both_sides: int
    reach: int
    early: int


def plans(gauges: Sequence[Gauge]) -> NDArray[Any]:
    """Raises ValueError if a gauge reads no cue, or a cue has no gauge."""
    if odd := {gauge.cue for gauge in gauges} ^ set(range(CUES)):
        raise ValueError(f"the gauges and the cues differ in cue {min(odd)}")
    if gauges[0][:2] != (Cue.LEVEL, 1) or min(gauge.window for gauge in gauges) < 1:
        raise ValueError("the first gauge must be the sample, and every window hold one")
    return np.array([(*g[:2], ASPECTS.index(g.aspect), *g[3:]) for g in gauges], Plan)

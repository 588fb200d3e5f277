"""The second pass over the models' rows, which adds intervals and the score."""

import math
import sys
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from phasewatch.prediction import gate, uncertainty
from phasewatch.prediction.kernels.arithmetic import clip
from phasewatch.prediction.kernels.compiling import COUNT, REAL, Record, entry_point, kernel
from phasewatch.sections import Section
from phasewatch.signals.clock import Clock
from phasewatch.signals.samples import Counts, Floats

MAX_STEPS = 1000
_LARGEST = sys.float_info.max
_NO_JUMPS = np.zeros(0, np.int64)
_CHANNEL = np.dtype(
    [
        ("uncertainty", uncertainty.UNCERTAINTY),
        ("unit", REAL),
        ("next", REAL),
        ("width", REAL),
        ("gap", COUNT),
    ]
)


class Forecaster:
    """What every channel keeps beside its one-step models."""

    def __init__(self, channels: int, coverage: float) -> None:
        self._states, self._coverage = np.zeros(channels, _CHANNEL), coverage

    @property
    def nbytes(self) -> int:
        return self._states.nbytes

    def add_channels(self, count: int) -> None:
        self._states = np.concatenate([self._states, np.zeros(count, _CHANNEL)])

    def take(self, values: Floats, rows: Floats, skipped: Counts | None, clock: Clock) -> None:
        """Turn rows of next, residual, verdict and unit into next, lower, upper and score."""
        _run(self._states, self._coverage, values, _NO_JUMPS if skipped is None else skipped, rows)

    def forecast(self, steps: int, rollout: Callable[[int], Floats]) -> Floats:
        """Values, lower and upper bounds, each as steps by channels."""
        values = rollout(steps)
        width = self._states["width"] * np.sqrt(np.arange(1, steps + 1))[:, None]
        return np.stack([values, values - width, values + width])

    def latest(self, count: int) -> Floats:
        return np.empty((0, len(self._states)))

    def to_sections(self) -> dict[str, Section]:
        return {"forecaster": Section(0, self._states.tobytes())}

    def restore(self, sections: Mapping[str, Section]) -> bool:
        """Take up saved state, or return False if there is none of this version."""
        if "forecaster" not in sections or sections["forecaster"].version != 0:
            return False
        self._states[:] = np.frombuffer(sections["forecaster"].data, _CHANNEL)
        return True

    def adopt_uncertainty(self, data: bytes) -> None:
        """Take over the intervals and scores of a predictor saved in format 1."""
        self._states["unit"][0] = self._states["unit"][0] or -1.0
        self._states["uncertainty"][0] = np.frombuffer(data, uncertainty.UNCERTAINTY)[0]


@kernel
def _take(state: Record, coverage: float, sample: float, skipped: int, row: Floats) -> None:
    following, residual, verdict, unit = row[0], row[1], row[2], row[3]
    errors, score, step = state.uncertainty, sample, 0.0
    if state.unit < 0:
        state.unit, state.next = unit, sample - residual / unit
    if unit != state.unit:
        state.unit, errors.seen = unit, 0
        errors.larger[:] = 0.0
        uncertainty.begin_uncertainty(errors, coverage)
    state.gap = state.gap + 1 if math.isnan(sample) else 0
    if not state.gap:
        error = clip(abs(residual if skipped else sample * unit - state.next * unit), 0.0, 1e60)
        if verdict != gate.WAIT:
            uncertainty.calibrate(errors, error, coverage)
            error = min(error, abs(residual))
        score = 0.0 if verdict == gate.WAIT and error == 0 else uncertainty.surprise(errors, error)
        if verdict != gate.IMPUTE:
            uncertainty.track(errors, error)
        step = clip(abs(following * unit - sample * unit), 0.0, 1e60)
    floor = 1e-15 * min(abs(following * unit), 1e60) + 1e-60
    width = uncertainty.half_width(errors, step, state.gap, 1e60, floor) / unit
    state.next, state.width = following, width
    row[1] = -_LARGEST if following - width < -_LARGEST else following - width
    row[2] = _LARGEST if following + width > _LARGEST else following + width
    row[3] = score


@entry_point
def _run(
    states: NDArray[np.void], coverage: float, values: Floats, skipped: Counts, rows: Floats
) -> None:
    for channel in range(len(states)):
        for i in range(len(values)):
            jump = skipped[i] if skipped.size else 0
            _take(states[channel], coverage, values[i, channel], jump, rows[i, channel])

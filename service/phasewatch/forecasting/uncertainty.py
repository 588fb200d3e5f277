"""Prediction intervals by adaptive conformal inference, and the surprise score.

Each error is divided by the size that was expected of it. The interval is that size times a factor
which rises after a miss and falls after a hit, by steps that balance only at the wanted coverage,
whatever the errors' distribution. The score is −log10 of the share of earlier scaled errors that
were at least as large: a conformal p-value.
"""

import math

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import REAL, Floats, Struct, array, kernel
from phasewatch.kernels.lanes import WIDTH, load, splat, store

WARM_UP = 32
_RATES = (0.5, 0.1, 0.01)  # of the running absolute errors
_CUES = len(_RATES) + 1  # and the size of the predicted step
_BINS = 96
_HUGE = 50.0
_SCORE_MEMORY = 20_000


class Uncertainty(Struct):
    larger: Floats = array(REAL, _BINS)  # scaled errors that reached each bin
    cues: Floats = array(REAL, _CUES)
    weights: Floats = array(REAL, _CUES)
    usual_step: float
    size: float  # expected of the coming error
    factor: float
    seen: int
    ranked: int


def begin_uncertainty(state: Uncertainty, coverage: float) -> None:
    """Start from a factor between those of Gaussian and Laplace errors."""
    state["factor"] = 1.5 * (-math.log(1 - coverage)) ** 0.55
    state["weights"] = 0.1
    state["weights"][len(_RATES) - 1] = 0.7


@kernel
def surprise(state: Uncertainty, error: float) -> float:
    """Score an error, and rank it among the others."""
    if state.seen < WARM_UP:
        return 0.0
    scaled = clip(error / state.size, 0.0, 1e100)
    # Bins are narrow among ordinary errors and widen through the tail.
    place = min(10 * math.log1p(scaled / 2), _BINS - 1.0)
    index = int(place)
    above = state.larger[index + 1] if index + 1 < _BINS else 0.0
    rivals = state.larger[index] + (above - state.larger[index]) * (place - index)
    # The error itself counts as one, or as less if it is huge, so that records can be compared.
    share = (rivals + 1 / max(1.0, scaled / _HUGE) ** 2) / (state.larger[0] + 1)
    for i in range(index + 1):
        state.larger[i] += 1
    state.ranked += 1
    if state.ranked % 100 == 0:
        # The first errors come from models that are still learning, so they fade sooner.
        kept = splat(1 - 100 / min(state.ranked + 100, _SCORE_MEMORY))
        for i in range(0, _BINS, WIDTH):
            store(state.larger, i, load(state.larger, i) * kept)
    return max(0.0, -math.log10(share))


@kernel
def calibrate(state: Uncertainty, error: float, coverage: float) -> None:
    """Move the factor by whether the interval held, and the cues' weights by the error's size."""
    if state.seen < WARM_UP:
        return
    miss = 1.0 if error > state.factor * state.size else 0.0
    rate = (0.008 + 1 / state.seen) / math.sqrt(coverage * (1 - coverage))
    factor = state.factor * (1 + rate * miss) / (1 + rate) ** (1 - coverage)
    state.factor = clip(factor, 1e-3, 1e4)
    # A gradient step on the Laplace likelihood, in the logarithms of the weights.
    excess = (min(error / state.size, 5.0) - 1) / state.size
    weights = 0.0
    for cue in range(_CUES):
        weight = state.weights[cue]
        weight *= 1 + clip(0.03 * excess * (state.cues[cue] - state.size) * weight**0.5, -0.2, 0.2)
        state.weights[cue] = max(weight, 0.003)
        weights += state.weights[cue]
    for cue in range(_CUES):
        state.weights[cue] *= 1 / weights


@kernel
def track(state: Uncertainty, error: float) -> None:
    """Add an error to the running sizes."""
    state.seen += 1
    for cue in range(len(_RATES)):
        state.cues[cue] += max(_RATES[cue], 1 / state.seen) * (error - state.cues[cue])
    state.cues[2] = min(state.cues[2], 30 * state.cues[1])  # or a loud past would linger


@kernel
def half_width(state: Uncertainty, step: float, floor: float) -> float:
    """Half the interval about a prediction that lies `step` from the last value."""
    state.usual_step += 0.01 * (step - state.usual_step)
    state.cues[_CUES - 1] = state.cues[2] * step / (state.usual_step + floor)
    state.size = floor
    return gap_width(state, 0)


@kernel
def gap_width(state: Uncertainty, gap: int) -> float:
    """The same after `gap` missing samples, if errors add up as a random walk's do."""
    size = 0.0
    for cue in range(_CUES):
        size += state.weights[cue] * state.cues[cue]
    state.size = max(state.size, size * math.sqrt(1 + gap))
    return float(state.factor * state.size) if state.seen >= WARM_UP else math.nan


@kernel
def expect(state: Uncertainty, width: float) -> None:
    """Score the next error against an interval of this half width, which was found otherwise."""
    state.size = width / state.factor + 1e-60

"""A last, small regression on the mix's error, whose weights are free of its constraints.

Weights that add up to one must choose between members whose corrections would better be added, and
cannot lean away from a member. So the error is regressed on how far each lies from the mix, and on
the latest errors. Every term is cut at one typical error, which keeps rare moments from deciding,
and the result is applied only as far as it has lately helped.
"""

import math

from phasewatch.kernels import regression
from phasewatch.kernels.arithmetic import clip, padded
from phasewatch.kernels.compiling import SINGLE, Floats, Struct, Vector, array, kernel
from phasewatch.prediction.mixing import MOST_MEMBERS

VERSION = 1

_LAST, _BIAS, _SIZE, _DISCORD = range(MOST_MEMBERS, MOST_MEMBERS + 4)
_TERMS = padded(_DISCORD + 1)
_PRIOR, _DRIFT = 0.03, 3e-6  # the variance of a weight at first, and what it gains with each sample
_OUTLIER = 3.0  # typical errors; beyond, a sample counts less and less
_OUTDATED = 0.01  # errors that have fallen below this power are not those that it learnt from
_BIAS_RATE, _POWER_RATE, _TRUST_RATE = 0.2, 0.1, 0.002


class Adjustment(Struct):
    """All but the first two are in units of `scale`."""

    mixed: float  # the prediction before it was adjusted
    scale: float  # the typical error at that time; 0 if nothing was proposed
    proposed: float
    last: float  # error, with its running mean and square
    bias: float
    power: float
    agreement: float  # running means of proposal × error and of proposal²
    energy: float
    fit: Vector = array(SINGLE, regression.fit_size(_TERMS))


@kernel
def learn(state: Adjustment, value: float) -> None:
    """Learn from the sound sample that followed the last proposal."""
    if not state.scale:
        return
    error = clip((value - state.mixed) / state.scale, -1e3, 1e3)
    noise = max(1.0, ((error - state.proposed) / _OUTLIER) ** 2)
    regression.learn(state.fit, _TERMS, _TERMS, error, noise, 1.0, _DRIFT, _PRIOR)
    state.agreement += _TRUST_RATE * (state.proposed * error / noise - state.agreement)
    state.energy += _TRUST_RATE * (state.proposed**2 / noise - state.energy) + 1e-30
    state.last = error
    state.bias += _BIAS_RATE * (error - state.bias) + 1e-30
    state.power += _POWER_RATE * (min(error * error, 50.0) - state.power) + 1e-30


@kernel
def propose(state: Adjustment, predictions: Floats, mixed: float, noise: float) -> float:
    """What to add to the mix of these predictions, whose mean squared error has been `noise`."""
    fit, scale, discord = state.fit, math.sqrt(noise), 0.0
    if fit[regression.FACTOR * _TERMS] != 1:  # it is new, or its numbers have overflowed
        for i in range(fit.size):
            fit[i] = 0.0
        regression.begin(fit, _TERMS, _PRIOR)
    for member in range(predictions.size):
        away = (predictions[member] - mixed) / scale
        fit[member] = clip(away, -1.0, 1.0)
        discord += abs(away) / predictions.size
    fit[_LAST], fit[_BIAS] = clip(state.last, -1.0, 1.0), clip(state.bias, -1.0, 1.0)
    size = math.sqrt(state.power)
    fit[_SIZE], fit[_DISCORD] = 0.3 * size, min(discord, 1.0)
    regression.project(fit, _TERMS, _TERMS)
    proposed = 0.0
    for term in range(_TERMS):
        weight = fit[regression.COEFFICIENT * _TERMS + term]
        proposed += weight * fit[regression.ORTHOGONAL * _TERMS + term]
    if not math.isfinite(proposed):
        fit[regression.FACTOR * _TERMS] = proposed = scale = 0.0
    proposed = clip(proposed, -size, size)
    state.mixed, state.scale, state.proposed = mixed, scale, proposed
    trust = clip(state.agreement / state.energy, 0.0, 1.0) * min(state.power / _OUTDATED, 1.0)
    return proposed * scale * trust

"""Recursive least squares in Bierman's factored form, shared by every model that learns weights.

The covariance of the weights is kept as P = U D Uᵀ, with U unit upper triangular and D diagonal.
It cannot lose symmetry or positive definiteness, which is how plain RLS diverges on smooth
signals, and a ceiling on D stops wind-up when the input excites only some directions.

The factors also hold every smaller model: Uᵀx are the inputs made orthogonal to those before them,
so the first k terms of the prediction are the least-squares model on the first k inputs. `blend`
mixes those nested models by their recent errors. A long filter then starts as quickly as a short
one, and inputs that carry nothing add no noise.

A fit of n inputs (a multiple of 8) is a flat array: the vectors named below, then Uᵀ as a lower
triangle of 8 × 8 tiles. Only the first `used` inputs (a multiple of 8 too) cost time. In single
precision the caller scales the inputs and the target to about 1, by any factor at each sample.
"""

import numpy as np
from numba.extending import register_jitable

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import Vector, kernel
from phasewatch.kernels.lanes import (
    WIDTH,
    any_below,
    cumulate,
    fma,
    load,
    minimum,
    preceding,
    splat,
    splat_like,
    store,
    totals,
)

INPUT = 0  # x, which the caller writes before each `project`
LOSS = 1  # the recent squared error of the model that ends at each input
ORTHOGONAL = 2  # f = Uᵀx
GAIN = 3  # P x, after `learn`
_SCALED = 4  # D f, and other working values
_PULL = 5  # how far each column of U moves along the gain
_BIAS = 6  # recent sums of error × f,
_SCATTER = 7  # and of their squares
VARIANCE = 8  # D
COEFFICIENT = 9  # θ, the weights of the orthogonal inputs: w = U θ
FACTOR = 10  # where Uᵀ starts

TILE = WIDTH * WIDTH
_STALE = 30.0  # a t statistic of 5.5, squared
_STALE_DECAY = 0.998
LEAST_NOISE, _MOST_NOISE = 1e-15, 1e20  # what single precision can resolve, and can square


@register_jitable
def triangle_size(n: int) -> int:
    """The slots of a tiled lower triangle of n rows."""
    return n * (n + WIDTH) // 2


@register_jitable
def fit_size(n: int) -> int:
    """The slots of a fit of n inputs."""
    return FACTOR * n + triangle_size(n)


@kernel
def cell(row: int, column: int) -> int:
    """Where an element lies in a tiled lower triangle."""
    band = row // WIDTH
    return (band * (band + 1) // 2 + column // WIDTH) * TILE + row % WIDTH * WIDTH + column % WIDTH


@kernel
def begin(fit: Vector, n: int, variance: float) -> None:
    """Start a zeroed fit with P = variance × I."""
    for j in range(n):
        fit[VARIANCE * n + j] = variance
        fit[FACTOR * n + cell(j, j)] = 1.0


@kernel
def project(fit: Vector, n: int, used: int) -> None:
    """Make the inputs orthogonal, ready for `blend` and `learn`."""
    tile = FACTOR * n
    for top in range(0, used, WIDTH):
        a = b = c = d = e = f = g = h = splat_like(fit, 0.0)
        for left in range(0, top + WIDTH, WIDTH):
            inputs = load(fit, left)
            a = fma(load(fit, tile), inputs, a)
            b = fma(load(fit, tile + WIDTH), inputs, b)
            c = fma(load(fit, tile + 2 * WIDTH), inputs, c)
            d = fma(load(fit, tile + 3 * WIDTH), inputs, d)
            e = fma(load(fit, tile + 4 * WIDTH), inputs, e)
            f = fma(load(fit, tile + 5 * WIDTH), inputs, f)
            g = fma(load(fit, tile + 6 * WIDTH), inputs, g)
            h = fma(load(fit, tile + 7 * WIDTH), inputs, h)
            tile += TILE
        store(fit, ORTHOGONAL * n + top, totals((a, b, c, d, e, f, g, h)))


@kernel
def learn(
    fit: Vector,
    n: int,
    used: int,
    target: float,
    noise: float,
    forgetting: float,
    drift: float,
    most: float,
) -> float:
    """Learn the target of the projected inputs, and return the variance of its innovation.

    `noise` is the target's variance. D is then divided by `forgetting`, raised by `drift` (process
    noise, in the orthogonal basis) and held under `most`.
    """
    noise = clip(noise, LEAST_NOISE, _MOST_NOISE)
    zero, one = splat_like(fit, 0.0), splat_like(fit, 1.0)
    growth, weight = splat_like(fit, 1 / forgetting), splat_like(fit, 1 / noise)
    variances, precisions, errors = splat_like(fit, noise), weight, splat_like(fit, target)
    for j in range(0, used, WIDTH):
        orthogonal, spread = load(fit, ORTHOGONAL * n + j), load(fit, VARIANCE * n + j)
        coefficients, scaled = load(fit, COEFFICIENT * n + j), spread * orthogonal
        earlier, earlier_precisions = variances, precisions
        variances = cumulate(scaled * orthogonal, earlier)
        precisions = one / variances
        errors = cumulate(zero - coefficients * orthogonal, errors)
        kept = preceding(variances, earlier) * precisions
        spread = fma(spread * kept, growth, splat_like(fit, drift))
        store(fit, VARIANCE * n + j, minimum(spread, splat_like(fit, most)))
        store(fit, COEFFICIENT * n + j, fma(scaled * precisions, errors, coefficients))
        store(fit, LOSS * n + j, fma(errors * weight, errors, load(fit, LOSS * n + j)))
        store(fit, _PULL * n + j, zero - orthogonal * preceding(precisions, earlier_precisions))
        store(fit, _SCALED * n + j, scaled)
        store(fit, GAIN * n + j, zero)
    store(fit, INPUT * n, variances)

    tile = FACTOR * n
    for top in range(0, used, WIDTH):
        pulls, scales = fit[_PULL * n + top :], fit[_SCALED * n + top :]
        for left in range(0, top + WIDTH, WIDTH):
            gain = load(fit, GAIN * n + left)
            for row in range(WIDTH):
                old = load(fit, tile + row * WIDTH)
                store(fit, tile + row * WIDTH, fma(splat(pulls[row]), gain, old))
                gain = fma(old, splat(scales[row]), gain)
            store(fit, GAIN * n + left, gain)
            tile += TILE
    variance = fit[WIDTH - 1]
    store(fit, INPUT * n, zero)
    return float(variance)


@kernel
def forget_if_stale(fit: Vector, n: int, used: int, error: float, usual: float) -> bool:
    """Cut the weight of the past to a quarter if recent errors follow one of the inputs.

    The errors of a model that fits are uncorrelated with its inputs. After a change of regime they
    are not, even when they are no larger than before. The test is a t statistic beyond 5.5,
    which one large error cannot reach. Its variance is half each error's own square and half the
    `usual` square, or the small, one-sided errors between rare events would pass for a change.
    Call it after `learn`, with the error in any steady unit.
    """
    errors, size = splat_like(fit, error), splat_like(fit, ((error * error + usual) / 2) ** 0.5)
    decay, stale = splat_like(fit, _STALE_DECAY), False
    for j in range(0, used, WIDTH):
        inputs = load(fit, ORTHOGONAL * n + j)
        bias = fma(load(fit, _BIAS * n + j), decay, inputs * errors)
        sized = inputs * size
        scatter = fma(load(fit, _SCATTER * n + j), decay * decay, sized * sized)
        store(fit, _BIAS * n + j, bias)
        store(fit, _SCATTER * n + j, scatter)
        limit = fma(scatter, splat_like(fit, _STALE), splat_like(fit, 1e-30))
        stale |= any_below(limit, bias * bias)
    if stale:
        for j in range(0, used, WIDTH):
            store(fit, VARIANCE * n + j, load(fit, VARIANCE * n + j) * splat_like(fit, 4.0))
            store(fit, _BIAS * n + j, splat_like(fit, 0.0))
            store(fit, _SCATTER * n + j, splat_like(fit, 0.0))
    return stale


@kernel
def blend(fit: Vector, n: int, used: int, memory: float) -> float:
    """Predict with a ladder of the nested models, weighted by their last `memory` errors."""
    nested, losses = fit[_SCALED * n :], fit[LOSS * n :]
    predictions = splat_like(fit, 0.0)
    for j in range(0, used, WIDTH):
        terms = load(fit, COEFFICIENT * n + j) * load(fit, ORTHOGONAL * n + j)
        predictions = cumulate(terms, predictions)
        store(nested, j, predictions)
        fading = load(losses, j) * splat_like(fit, 1 - 1 / memory)
        store(losses, j, fading + splat_like(fit, 1e-30))
    best, rung = losses[used - 1], 0
    while rung < used:
        best = min(best, losses[rung])
        rung += 1 + rung // 2
    power = 8 + int(memory / 8)
    mixed = weights = 0.0
    rung = 0
    while True:
        weight = (np.float64(best) / losses[rung]) ** power
        mixed += weight * nested[rung]
        weights += weight
        if rung == used - 1:
            return float(mixed / weights)
        rung = min(rung + 1 + rung // 2, used - 1)

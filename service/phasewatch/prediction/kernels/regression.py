"""Recursive least squares in Bierman's factored form, shared by every model that learns weights.

The covariance of the weights is kept as P = U D Uᵀ, with U unit upper triangular and D diagonal.
It cannot lose symmetry or positive definiteness, which is how plain RLS diverges on smooth
signals, and a ceiling on D stops wind-up when the input excites only some directions.

The factors also hold every smaller model: Uᵀx are the inputs made orthogonal to those before them,
so the first k terms of the prediction are the least-squares model on the first k inputs. `blend`
mixes those nested models by their recent errors. A long filter then starts as quickly as a short
one, and inputs that carry nothing add no noise.

A fit of n inputs (a multiple of 8) is a flat array: the vectors named below, then Uᵀ as a lower
triangle of 8 × 8 tiles.
"""

from numba.extending import register_jitable

from phasewatch.prediction.kernels.compiling import kernel
from phasewatch.prediction.kernels.lanes import WIDTH, any_below, fma, load, splat, store, total
from phasewatch.signals.samples import Floats

INPUT = 0  # x, which the caller writes
LOSS = 1  # the recent squared error of the model that ends at each input
ORTHOGONAL = 2  # f = Uᵀx
GAIN = 3  # P x, after `learn`
_SCALED = 4  # D f
_PULL = 5  # how far each column of U moves along the gain
_BIAS = 6  # recent sums of error × f,
_SCATTER = 7  # and of their squares
VARIANCE = 8  # D
COEFFICIENT = 9  # θ, the weights of the orthogonal inputs: w = U θ
FACTOR = 10  # where Uᵀ starts

TILE = WIDTH * WIDTH
_STALE = 30.0
_STALE_DECAY = 0.998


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
def begin(fit: Floats, n: int, variance: float) -> None:
    """Start a zeroed fit with P = variance × I."""
    for j in range(n):
        fit[VARIANCE * n + j] = variance
        fit[FACTOR * n + cell(j, j)] = 1.0


@kernel
def project(fit: Floats, n: int) -> None:
    """Make the inputs orthogonal, ready for `blend` and `learn`."""
    band = FACTOR * n
    for top in range(0, n, WIDTH):
        for row in range(WIDTH):
            sums = splat(0.0)
            for left in range(0, top + WIDTH, WIDTH):
                sums = fma(load(fit, band + (left + row) * WIDTH), load(fit, left), sums)
            fit[ORTHOGONAL * n + top + row] = total(sums)
        band += (top + WIDTH) * WIDTH


@kernel
def learn(
    fit: Floats, n: int, target: float, noise: float, forgetting: float, drift: float, most: float
) -> float:
    """Learn the target of the projected inputs, and return the variance of its innovation.

    `noise` is the target's variance. D is then divided by `forgetting`, raised by `drift` (process
    noise, in the orthogonal basis) and held under `most`.
    """
    growth = 1 / forgetting
    variance, precision = noise, 1 / noise
    error = target
    for j in range(n):
        orthogonal, spread = fit[ORTHOGONAL * n + j], fit[VARIANCE * n + j]
        scaled = spread * orthogonal
        fit[_SCALED * n + j] = scaled
        fit[_PULL * n + j] = -orthogonal * precision
        fit[GAIN * n + j] = 0.0
        before = variance
        variance += scaled * orthogonal
        precision = 1 / variance
        fit[VARIANCE * n + j] = min(spread * (before * precision) * growth + drift, most)
        error -= fit[COEFFICIENT * n + j] * orthogonal
        fit[COEFFICIENT * n + j] += scaled * precision * error
        fit[LOSS * n + j] += error * error * (1 / noise)

    tile = FACTOR * n
    for top in range(0, n, WIDTH):
        pulls, scales = fit[_PULL * n + top :], fit[_SCALED * n + top :]
        for left in range(0, top + WIDTH, WIDTH):
            gain = load(fit, GAIN * n + left)
            for row in range(WIDTH):
                old = load(fit, tile + row * WIDTH)
                store(fit, tile + row * WIDTH, fma(splat(pulls[row]), gain, old))
                gain = fma(old, splat(scales[row]), gain)
            store(fit, GAIN * n + left, gain)
            tile += TILE
    return variance


@kernel
def forget_if_stale(fit: Floats, n: int, error: float, usual: float) -> bool:
    """Cut the weight of the past to a quarter if recent errors follow one of the inputs.

    The errors of a model that fits are uncorrelated with its inputs. After a change of regime they
    are not, even when they are no larger than before. The test is a t statistic beyond 5.5,
    which one large error cannot reach. Its variance is half each error's own square and half the
    `usual` square, or the small, one-sided errors between rare events would pass for a change.
    Call it after `learn`, with the error in any steady unit.
    """
    stale, square = False, splat((error * error + usual) / 2)
    for j in range(0, n, WIDTH):
        inputs = load(fit, ORTHOGONAL * n + j)
        bias = fma(load(fit, _BIAS * n + j), splat(_STALE_DECAY), inputs * splat(error))
        scatter = fma(load(fit, _SCATTER * n + j), splat(_STALE_DECAY**2), inputs * inputs * square)
        store(fit, _BIAS * n + j, bias)
        store(fit, _SCATTER * n + j, scatter)
        stale |= any_below(fma(scatter, splat(_STALE), splat(1e-200)), bias * bias)
    if stale:
        for j in range(n):
            fit[VARIANCE * n + j] *= 4
            fit[_BIAS * n + j] = fit[_SCATTER * n + j] = 0.0
    return stale


@kernel
def blend(fit: Floats, n: int, memory: float) -> float:
    """Predict with a ladder of the nested models, weighted by their last `memory` errors."""
    best = fit[LOSS * n + n - 1]
    for j in range(n):
        best = min(best, fit[LOSS * n + j])
    power = 8 + int(memory / 8)
    prediction = mixed = weights = 0.0
    rung = 0
    for j in range(n):
        prediction += fit[COEFFICIENT * n + j] * fit[ORTHOGONAL * n + j]
        if j == rung or j == n - 1:
            weight = ((best + 1e-30) / (fit[LOSS * n + j] + 1e-30)) ** power + 1e-300
            mixed += weight * prediction
            weights += weight
            rung += 1 + j // 2
    for j in range(LOSS * n, LOSS * n + n, WIDTH):
        store(fit, j, load(fit, j) * splat(1 - 1 / memory))
    return mixed / weights

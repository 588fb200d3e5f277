"""The candidate terms of the gradient RBF network: linear lags, RBF nodes and gradient nodes.

After Chng, Chen and Mulgrew, "Improving the radial basis function networks for homogeneous
nonstationary time series prediction". A node of order k compares the latest k-th differences with
its centre, through a Gaussian (their equation 3 prints the norm unsquared; the text says Gaussian).
Order 0 is the classical RBF node.

The paper multiplies a first-order node by its local prediction y + δ, which ties it to the signal's
level. This network predicts the next *step*, so the local prediction is δ alone, which the output
weight absorbs, and a drifting level does not reach it. A node with a trend multiplies by the
extrapolated step plus δ: the local prediction of the paper's higher orders.
"""

import numpy as np

from phasewatch.prediction.kernels.arithmetic import uniform
from phasewatch.prediction.kernels.compiling import REAL, Record, kernel
from phasewatch.prediction.kernels.lanes import WIDTH, fma, load, minimum, splat, store
from phasewatch.signals.samples import Floats

MOST_DIMENSIONS = 12
MOST_ORDER = 3

# Eight nodes of each: order, share of the dimension, sharpness against the mean squared distance
# between inputs, and whether it has a trend. The options cap the order and set the dimension.
_PLAIN = ((0.25, 1), (0.25, 6), (0.375, 2), (0.5, 1), (0.5, 2), (0.75, 0.7), (0.75, 1.5), (0.75, 2))
_WIDE = ((1, 0.7), (1, 1), (1, 1.5), (1, 2.5))
_FAMILIES = np.array(
    [(order, share, sharpness, 0) for order in (0, 1) for share, sharpness in _PLAIN + _WIDE]
    + [(0, 1, 2, 1), (0, 1, 6, 1), (1, 1, 2, 1), (2, 0.5, 2, 1), (3, 1, 1, 1)],
    dtype=float,
)
FAMILIES = len(_FAMILIES)

# A row of terms is the target, a constant, the level, the latest steps, and then the nodes.
TARGET = 0
FIRST_NODE = 24
TERMS = FIRST_NODE + FAMILIES * WIDTH

NODES = np.dtype(
    [
        ("centres", REAL, (FAMILIES, MOST_DIMENSIONS, WIDTH)),
        ("sharpness", REAL, (FAMILIES, WIDTH)),  # α
        ("offsets", REAL, (FAMILIES, WIDTH)),  # δ
        ("level", REAL),
        ("scale", REAL),
        ("padding", REAL, WIDTH - 2),
    ]
)
DIFFERENCES = (MOST_ORDER + 1, 32)


@kernel
def embed(values: Floats, differences: Floats) -> None:
    """Fill row k with the k-th differences of `values`, newest first."""
    length = DIFFERENCES[1]
    for i in range(0, length, WIDTH):
        a, b = load(values, i), load(values, i + 1)
        c, d = load(values, i + 2), load(values, i + 3)
        store(differences, i, a)
        store(differences, length + i, a - b)
        store(differences, 2 * length + i, (a - b) - (b - c))
        store(differences, 3 * length + i, ((a - b) - (b - c)) - ((b - c) - (c - d)))


@kernel
def shape(plan: Record, family: int) -> tuple[int, int]:
    """The order and the dimension of a family's nodes."""
    order = min(int(_FAMILIES[family, 0]), plan.order)
    return order, max(1, int(_FAMILIES[family, 1] * plan.dimension + 0.5))


@kernel
def _trend(differences: Floats, order: int) -> float:
    return float(differences[1, 0] + (differences[2, 0] if order == 3 else 0.0))


@kernel
def place(
    plan: Record,
    nodes: Record,
    term: int,
    differences: Floats,
    step: float,
    variances: Floats,
    key: int,
) -> None:
    """Centre a node on an embedded input, as a perfect predictor of the `step` that followed."""
    family, lane = (term - FIRST_NODE) // WIDTH, term % WIDTH
    order, dimension = shape(plan, family)
    for i in range(dimension):
        nodes.centres[family, i, lane] = differences[order, i]
    sharpness = _FAMILIES[family, 2] * 2 ** (2 * uniform(key) - 1)
    nodes.sharpness[family, lane] = sharpness / (2 * dimension * variances[order])
    nodes.offsets[family, lane] = step - _trend(differences, order)


@kernel
def translate(plan: Record, nodes: Record, jump: float) -> None:
    """Follow the signal to a new level. Only classical nodes depend on it."""
    nodes.level += jump
    for family in range(FAMILIES):
        if shape(plan, family)[0] == 0:
            for i in range(MOST_DIMENSIONS):
                at = (family * MOST_DIMENSIONS + i) * WIDTH
                store(nodes.centres, at, load(nodes.centres, at) + splat(jump))


@kernel
def evaluate(plan: Record, nodes: Record, differences: Floats, weight: float, row: Floats) -> None:
    """Write `weight` times every term of an embedded input into `row`, all but the target."""
    row[1] = weight
    row[2] = (differences[0, 0] - nodes.level) * nodes.scale * weight
    for lag in range(FIRST_NODE - 3):
        row[3 + lag] = differences[1, lag] * nodes.scale * weight
    for family in range(FAMILIES):
        order, dimension = shape(plan, family)
        distances = splat(0.0)
        for i in range(dimension):
            centres = load(nodes.centres, (family * MOST_DIMENSIONS + i) * WIDTH)
            gaps = centres - splat(differences[order, i])
            distances = fma(gaps, gaps, distances)
        # exp(−x) as a cubic in x / 256, squared eight times: smooth, and eight nodes at once.
        x = minimum(distances * load(nodes.sharpness, family * WIDTH), splat(40.0)) * splat(
            -1 / 256
        )
        responses = fma(fma(fma(x, splat(1 / 6), splat(0.5)), x, splat(1.0)), x, splat(1.0))
        for _ in range(8):
            responses = responses * responses
        if _FAMILIES[family, 3] and plan.order:
            steps = load(nodes.offsets, family * WIDTH) + splat(_trend(differences, order))
            responses = responses * steps * splat(nodes.scale)
        store(row, FIRST_NODE + family * WIDTH, responses * splat(weight))

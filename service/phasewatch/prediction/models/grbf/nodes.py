"""The candidate terms of the gradient RBF network: linear lags, RBF nodes and gradient nodes.

After Chng, Chen and Mulgrew, "Improving the radial basis function networks for homogeneous
nonstationary time series prediction". A node of order k compares the latest k-th differences with
its centre, through a Gaussian (their equation 3 prints the norm unsquared; the text says Gaussian).
Order 0 is the classical RBF node.

The paper multiplies a first-order node by its local prediction y + δ, which ties it to the signal's
level. This network predicts the next *step*, so the local prediction is δ alone, which the output
weight absorbs, and a drifting level does not reach it. A node with a trend multiplies by the
extrapolated step plus δ: the local prediction of the paper's higher orders.

Where a channel has drivers, two thirds of the families compare a vector that joins the signal's
past with theirs, and their latest values replace the oldest linear lags.

Everything here is standardised by the level and scale of the last selection.
"""

import numpy as np

from phasewatch.kernels.arithmetic import clip, uniform
from phasewatch.kernels.compiling import REAL, SINGLE, Floats, Struct, Vector, array, kernel
from phasewatch.kernels.lanes import WIDTH, doubled, fma, load, minimum, splat, store
from phasewatch.prediction.companions.lines import Drivers, drive
from phasewatch.prediction.models.contract import Span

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
EVERY_FAMILY = (1 << FAMILIES) - 1
_JOINT_SHARPNESS = 0.3  # a plant's response to its input is smoother than an attractor's folds

# A row of terms is the target, a constant, the level, the latest steps, and then the nodes.
TARGET = 0
FIRST_NODE = 24
TERMS = FIRST_NODE + FAMILIES * WIDTH
_DRIVER_LAGS = 4

# An embedded input has a row for each order of differences, two joint rows, and the drivers' lags.
JOINT = MOST_ORDER + 1
_DRIVEN = JOINT + 2
EMBEDDING = (_DRIVEN + 1, 24)
_LARGEST = 1e30  # for single precision


class Plan(Struct):
    terms: int
    dimension: int
    order: int
    adapted: int  # inputs of the fit, if fewer than the terms
    centres: Span
    fit: Span
    bundles: Span


class Nodes(Struct):
    sharpness: Vector = array(SINGLE, FAMILIES, WIDTH)  # α
    offsets: Vector = array(SINGLE, FAMILIES, WIDTH)  # δ
    variances: Floats = array(REAL, _DRIVEN)  # of each row of the embedding
    level: float
    scale: float
    drivers: int


@kernel
def embed(nodes: Nodes, values: Floats, embedding: Floats) -> None:
    """Fill row k with the k-th differences of `values`, newest first."""
    length, level, scale = EMBEDDING[1], splat(nodes.level), splat(nodes.scale)
    for i in range(0, length, WIDTH):
        a, b = load(values, i), load(values, i + 1)
        c, d = load(values, i + 2), load(values, i + 3)
        store(embedding, i, (a - level) * scale)
        store(embedding, length + i, (a - b) * scale)
        store(embedding, 2 * length + i, ((a - b) - (b - c)) * scale)
        store(embedding, 3 * length + i, (((a - b) - (b - c)) - ((b - c) - (c - d))) * scale)


@kernel
def join(
    plan: Plan, nodes: Nodes, drivers: Drivers, lines: Floats, age: int, embedding: Floats
) -> None:
    """After `embed`, add the drivers as they were `age` rows ago.

    The signal and each driver take turns. The first joint row has the signal's level and then its
    steps, and the second has its steps alone.
    """
    turn, step_scale = 1 + nodes.drivers, nodes.variances[1] ** -0.5
    for lag in range(max(_DRIVER_LAGS, plan.dimension // turn + 1)):
        for driver in range(nodes.drivers):
            value = drive(drivers, lines, driver, age + lag)
            embedding[_DRIVEN, lag * nodes.drivers + driver] = value
            embedding[JOINT, lag * turn + 1 + driver] = value
            embedding[JOINT + 1, lag * turn + 1 + driver] = value
        embedding[JOINT, lag * turn] = embedding[1, max(lag - 1, 0)] * step_scale
        embedding[JOINT + 1, lag * turn] = embedding[1, lag] * step_scale
    embedding[JOINT, 0] = embedding[0, 0]


@kernel
def shape(plan: Plan, nodes: Nodes, family: int) -> tuple[int, int]:
    """The row of the embedding that a family's nodes compare, and how much of it."""
    order = min(int(_FAMILIES[family, 0]), plan.order)
    if nodes.drivers and family % 3 != 1:
        order = JOINT + family % 3 // 2 * min(order, 1)
    return order, max(1, int(_FAMILIES[family, 1] * plan.dimension + 0.5))


@kernel
def _trend(embedding: Floats, order: int) -> float:
    return float(embedding[1, 0] + (embedding[2, 0] if order == 3 else 0.0))


@kernel
def place(
    plan: Plan,
    nodes: Nodes,
    centres: Vector,
    term: int,
    embedding: Floats,
    step: float,
    key: int,
) -> None:
    """Centre a node on an embedded input, as a perfect predictor of the `step` that followed."""
    family, lane = (term - FIRST_NODE) // WIDTH, term % WIDTH
    order, dimension = shape(plan, nodes, family)
    for i in range(dimension):
        centres[(family * plan.dimension + i) * WIDTH + lane] = _single(embedding[order, i])
    sharpness = _FAMILIES[family, 2] * 2 ** (2 * uniform(key) - 1)
    variance = nodes.variances[order] if order < JOINT else 1 / _JOINT_SHARPNESS
    nodes.sharpness[family, lane] = _single(sharpness / (2 * dimension * variance))
    nodes.offsets[family, lane] = _single(step - _trend(embedding, order))


@kernel
def reframe(plan: Plan, nodes: Nodes, centres: Vector, level: float, scale: float) -> None:
    """Take another level and scale, and leave each node where it is."""
    ratio = scale / nodes.scale if nodes.scale else 1.0
    shift, size = (nodes.level - level) * scale, plan.dimension * WIDTH
    nodes.level, nodes.scale = level, scale
    for family in range(FAMILIES):
        order = shape(plan, nodes, family)[0]
        stretch = ratio if order < JOINT else 1.0
        for at in range(family * size, (family + 1) * size):
            centres[at] = _single(centres[at] * stretch + (0.0 if order else shift))
        for lane in range(WIDTH):
            nodes.sharpness[family, lane] = _single(nodes.sharpness[family, lane] / stretch**2)
            nodes.offsets[family, lane] = _single(nodes.offsets[family, lane] * ratio)


@kernel
def _single(value: float) -> float:
    return clip(value, -_LARGEST, _LARGEST)


@kernel
def evaluate(
    plan: Plan, nodes: Nodes, centres: Vector, embedding: Floats, families: int, row: Floats
) -> None:
    """Write an embedded input's linear terms into `row`, and the `families` whose bits are set."""
    row[1] = 1.0
    row[2] = embedding[0, 0]
    for lag in range(FIRST_NODE - 3):
        row[3 + lag] = embedding[1, lag]
    for i in range(_DRIVER_LAGS * nodes.drivers):
        row[FIRST_NODE - 1 - i] = embedding[_DRIVEN, i]
    for family in range(FAMILIES):
        if not families >> family & 1:
            continue
        order, dimension = shape(plan, nodes, family)
        distances, inputs = splat(0.0), embedding[order]
        for i in range(dimension):
            gaps = doubled(load(centres, (family * plan.dimension + i) * WIDTH)) - splat(inputs[i])
            distances = fma(gaps, gaps, distances)
        x = minimum(distances * doubled(load(nodes.sharpness, family * WIDTH)), splat(40.0))
        store(row, FIRST_NODE + family * WIDTH, x * splat(-1 / 256))
    # exp(−x) as a cubic in x / 256, squared eight times: smooth, and eight nodes at once. In a loop
    # of its own, the CPU overlaps one family's chain of products with the next.
    for family in range(FAMILIES):
        if not families >> family & 1:
            continue
        x = load(row, FIRST_NODE + family * WIDTH)
        responses = fma(fma(fma(x, splat(1 / 6), splat(0.5)), x, splat(1.0)), x, splat(1.0))
        for _ in range(8):
            responses = responses * responses
        if _FAMILIES[family, 3] and plan.order:
            trend = _trend(embedding, shape(plan, nodes, family)[0])
            responses = responses * (doubled(load(nodes.offsets, family * WIDTH)) + splat(trend))
        store(row, FIRST_NODE + family * WIDTH, responses)

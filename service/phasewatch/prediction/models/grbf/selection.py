"""How the gradient RBF network renews itself from the latest samples.

1. Keep the live nodes, and centre other candidates on past inputs, favouring those that were
   predicted badly. A small network, as noise allows, gets fewer candidates.
2. Sum the candidates over the window into their Gram matrix.
3. Select by orthogonal least squares, until Akaike's criterion stops it.

It is done within one sample, so the matrix is no part of a channel's state.

Each step of orthogonal least squares (Chen, Cowan and Grant) takes the candidate that removes the
most error and sweeps it out of the matrix, which leaves the others orthogonal to it. The swept
columns are the factors that recursive least squares needs, so the finished model carries on
learning exactly where the batch fit ended.
"""

import math

import numpy as np

from phasewatch.kernels import regression
from phasewatch.kernels.arithmetic import padded, uniform
from phasewatch.kernels.compiling import (
    COUNT,
    REAL,
    SINGLE,
    Counts,
    Floats,
    Struct,
    Vector,
    array,
    kernel,
    overlay,
)
from phasewatch.kernels.delay import recent
from phasewatch.kernels.lanes import WIDTH, fma, load, splat, store
from phasewatch.kernels.regression import TILE, cell
from phasewatch.prediction.history import EXACT, History, past
from phasewatch.prediction.models.contract import Context
from phasewatch.prediction.models.grbf import nodes

MOST_CHOSEN = 128
BATCH = 16


class Selection(Struct):
    """Column 0 is the target, and `width` columns (a multiple of 8) are in use.

    The Gram matrix is a lower triangle of tiles, as in `regression`.
    """

    gram: Floats = array(REAL, regression.triangle_size(nodes.TERMS))
    rows: Floats = array(REAL, BATCH * nodes.TERMS)  # the caller's batch; a column during selection
    floors: Floats = array(
        REAL, nodes.TERMS
    )  # the energy below which a candidate is rounding error
    chosen: Counts = array(COUNT, MOST_CHOSEN)
    size: int
    width: int


@kernel
def accumulate(selection: Selection) -> None:
    """Add the batch of rows to the Gram matrix."""
    gram, rows = selection.gram, selection.rows
    tile = 0
    for top in range(0, selection.width, WIDTH):
        for left in range(0, top + WIDTH, WIDTH):
            # Half a tile at a time, so that the sums stay in registers on narrower CPUs too.
            for row in range(0, WIDTH, 4):
                at = tile + row * WIDTH
                a, b = load(gram, at), load(gram, at + WIDTH)
                c, d = load(gram, at + 2 * WIDTH), load(gram, at + 3 * WIDTH)
                for start in range(0, BATCH * nodes.TERMS, nodes.TERMS):
                    columns, own = load(rows, start + left), np.uint64(start + top + row)
                    a = fma(splat(rows[own]), columns, a)
                    b = fma(splat(rows[own + np.uint64(1)]), columns, b)
                    c = fma(splat(rows[own + np.uint64(2)]), columns, c)
                    d = fma(splat(rows[own + np.uint64(3)]), columns, d)
                store(gram, at, a)
                store(gram, at + WIDTH, b)
                store(gram, at + 2 * WIDTH, c)
                store(gram, at + 3 * WIDTH, d)
            tile += TILE


@kernel
def regularise(selection: Selection, ridge: float) -> None:
    """Close the sums, before the first step of selection."""
    for term in range(1, selection.width):
        energy = selection.gram[cell(term, term)]
        selection.floors[term] = 1e-12 * energy + 2 * ridge
        selection.gram[cell(term, term)] = energy * (1 + 1e-13) + ridge


@kernel
def choose(selection: Selection, fit: Vector, n: int, least_share: float) -> bool:
    """Add the best candidate to `fit`, unless it removes under `least_share` of the error."""
    gram, column = selection.gram, selection.rows
    best, saving = nodes.TARGET, least_share * abs(gram[cell(nodes.TARGET, nodes.TARGET)])
    for term in range(1, selection.width):
        energy, product = gram[cell(term, term)], gram[cell(term, nodes.TARGET)]
        if energy > selection.floors[term] and product * product > saving * energy:
            best, saving = term, product * product / energy
    if best == nodes.TARGET:
        return False

    for term in range(selection.width):
        column[term] = gram[cell(max(term, best), min(term, best))]
    precision = 1 / column[best]
    size = selection.size
    fit[regression.VARIANCE * n + size] = precision
    fit[regression.COEFFICIENT * n + size] = column[nodes.TARGET] * precision
    for earlier in range(size):
        fit[regression.FACTOR * n + cell(size, earlier)] = -column[selection.chosen[earlier]]
    selection.chosen[size] = best
    selection.size += 1

    tile = 0
    for top in range(0, selection.width, WIDTH):
        own = column[top:]
        for left in range(0, top + WIDTH, WIDTH):
            pulls = load(column, left) * splat(-precision)
            for row in range(WIDTH):
                store(gram, tile, fma(splat(own[row]), pulls, load(gram, tile)))
                tile += WIDTH
    for term in range(selection.width):
        gram[cell(max(term, best), min(term, best))] = column[term] * precision
    gram[cell(best, best)] = -precision
    return True


WINDOW = 2048
FORGETTING = 0.9997
LOSS_MEMORY = 200.0
OUTLIER = 1e4  # times the typical squared error; beyond it a row counts less and less
_COMMON = 0.1  # tainted rows blur the dynamics, so they are used only above this share
_RIDGE = 1e-3  # times the typical squared error
_LEAST_RIDGE = 1e-14
_ROWS_A_TERM = 3
_LEAST_CANDIDATES, _CANDIDATES_A_TERM = 64, 1.5
_WORST_LOSS = 100.0  # of a nested size that is carried over, against the best
_STRIDE = 89  # coprime to the number of nodes, so that it visits each in a scattered order


class Network(Struct):
    nodes: nodes.Nodes
    terms: Counts = array(COUNT, MOST_CHOSEN)
    size: int
    families: int  # a bit for each that has a live node
    # each row's, squared, over the typical; negative if tainted
    errors: Vector = array(SINGLE, WINDOW)
    typical: float  # a running squared error that outliers barely move
    tainted: float  # the recent share of tainted rows
    window: int  # past rows that are fit to use
    age: int


class Work(Struct):
    selection: Selection
    values: Floats = array(REAL, WINDOW + 32)  # newest first: row i has the target values[i]
    row: Floats = array(REAL, nodes.TERMS)
    embedding: Floats = array(REAL, *nodes.EMBEDDING)
    candidates: Counts = array(COUNT, nodes.TERMS)


@kernel
def weight_of(error: float) -> float:
    """The weight of a row whose squared error is `error` times the typical; 0 means not learnt."""
    return min(1.0, OUTLIER / abs(error)) ** 2 if error else 0.0


@kernel
def _row_weight(network: Network, age: int) -> float:
    error = np.float64(network.errors[(network.age - age) % WINDOW])
    return weight_of(error) if error > 0 or network.tainted > _COMMON else 0.0


@kernel
def _badness(network: Network, age: int) -> float:
    error = np.float64(network.errors[(network.age - age) % WINDOW])
    return math.sqrt(min(abs(error), OUTLIER)) * weight_of(error)


@kernel
def renew(
    plan: nodes.Plan,
    network: Network,
    centres: Floats,
    fit: Vector,
    history: History,
    context: Context,
) -> None:
    """Replace the network's terms and their fit."""
    work = overlay(context.workspace, Work)
    exact, standard = past(history), recent(history.standard, history.clock)
    for age in range(network.window + 32):
        rough = history.level + history.spread * standard[age]
        work.values[age] = exact[age] if age < EXACT else rough
    _measure(network, history, work)
    _propose(plan, network, centres, context, work)
    rows = _scan(plan, network, centres, context, work)
    _select(plan, network, fit, work, rows, context.noise)


@kernel
def _measure(network: Network, history: History, work: Work) -> None:
    """Find the level, the scale, and the variance of each order of differences."""
    variances, embedding, weights = network.nodes.variances, work.embedding, 1e-30
    network.nodes.level, network.nodes.scale = history.mean, 1 / history.deviation
    for order in range(nodes.JOINT):
        variances[order] = 0.0
    for age in range(network.window):
        weight = _row_weight(network, age)
        weights += weight
        nodes.embed(work.values[age:], embedding)
        embedding[0, 0] -= history.mean
        for order in range(nodes.JOINT):
            variances[order] += weight * embedding[order, 0] ** 2
    for order in range(nodes.JOINT):
        variances[order] = variances[order] / weights + (1e-9 * history.deviation) ** 2


@kernel
def _embed_row(plan: nodes.Plan, network: Network, context: Context, work: Work, age: int) -> float:
    """Embed the input of a past row, and return the step that followed it."""
    nodes.embed(work.values[age + 1 :], work.embedding)
    if network.nodes.drivers:
        nodes.join(plan, network.nodes, context.drivers, context.lines, age + 1, work.embedding)
    return float(work.values[age] - work.values[age + 1])


@kernel
def _propose(
    plan: nodes.Plan, network: Network, centres: Floats, context: Context, work: Work
) -> None:
    """List the candidates: the target, the linear terms, the live nodes, and new ones."""
    listed, count = work.row, 0
    for term in range(nodes.TERMS):
        listed[term] = term < nodes.FIRST_NODE
    for i in range(network.size):
        listed[network.terms[i]] = 1.0
    for term in range(nodes.TERMS):
        if listed[term]:
            work.candidates[count] = term
            count += 1
    wanted = _LEAST_CANDIDATES + int(_CANDIDATES_A_TERM * network.size)
    width = work.selection.width = min(padded(max(wanted, count)), nodes.TERMS)

    errors = 0.0
    for age in range(network.window):
        errors += _badness(network, age)
    key, new = network.age * 2 * nodes.TERMS, width - count
    age, passed, slot = 0, 0.0, network.age
    for i in range(new):  # at evenly spaced quantiles of the errors
        while age < network.window - 1 and passed < errors * (i + uniform(key + i)) / new:
            age += 1
            passed += _badness(network, age)
        term = nodes.TARGET
        while listed[term]:
            slot += _STRIDE
            term = nodes.FIRST_NODE + slot % (nodes.TERMS - nodes.FIRST_NODE)
        listed[term], work.candidates[count + i] = 1.0, term
        change = _embed_row(plan, network, context, work, age)
        nodes.place(plan, network.nodes, centres, term, work.embedding, change, key + new + i)


@kernel
def _scan(
    plan: nodes.Plan, network: Network, centres: Floats, context: Context, work: Work
) -> float:
    """Sum the window's rows, the older ones faded, and return how many they count as."""
    selection, row, candidates = work.selection, work.row, work.candidates
    selection.gram[: regression.triangle_size(selection.width)] = 0.0
    rows, fading = 0.0, 1.0
    for first in range(0, network.window, BATCH):
        for age in range(first, first + BATCH):
            weight = _row_weight(network, age) if age < network.window else 0.0
            root, columns = (
                math.sqrt(weight * fading),
                selection.rows[(age - first) * nodes.TERMS :],
            )
            rows, fading = rows + weight, fading * FORGETTING
            if weight:
                change = _embed_row(plan, network, context, work, age)
                nodes.evaluate(
                    plan, network.nodes, centres, work.embedding, nodes.EVERY_FAMILY, row
                )
                row[nodes.TARGET] = change * network.nodes.scale
            for i in range(selection.width):
                columns[i] = root * row[np.uint64(candidates[i])]
        accumulate(selection)
    return rows


@kernel
def _select(
    plan: nodes.Plan, network: Network, fit: Vector, work: Work, rows: float, noise: float
) -> None:
    """Choose the terms, and start their fit. The nested sizes keep their relative losses."""
    selection, n, square = work.selection, padded(plan.terms), network.nodes.scale**2
    losses, relative, last = fit[regression.LOSS * n :], work.row, max(network.size - 1, 0)
    least = math.inf
    for i in range(n):
        relative[i] = losses[min(i, last)] + 1e-30
        least = min(least, relative[i])
    fit[:] = 0.0
    regression.begin(fit, n, 0.0)
    for i in range(n):
        losses[i] = min(min(relative[i] / least, _WORST_LOSS) * LOSS_MEMORY * noise * square, 1e30)

    regularise(selection, max(_RIDGE * network.typical * square, _LEAST_RIDGE))
    selection.size = network.families = 0
    while selection.size < min(plan.terms, rows / _ROWS_A_TERM):
        if not choose(selection, fit, n, 2 / rows):
            break
    network.size = selection.size
    for i in range(network.size):
        term = network.terms[i] = work.candidates[selection.chosen[i]]
        if term >= nodes.FIRST_NODE:
            network.families |= 1 << (term - nodes.FIRST_NODE) // WIDTH

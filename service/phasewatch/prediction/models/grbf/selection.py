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

Those factors grow with the square of the terms. So a fit may have fewer inputs than there are
terms: the last terms then come in bundles, each of which is what its terms add to the prediction
of those before. It is orthogonal to them, and only its overall weight goes on learning.
"""

import math

import numpy as np

from phasewatch.kernels import regression
from phasewatch.kernels.arithmetic import padded, uniform
from phasewatch.kernels.compiling import (
    COUNT,
    REAL,
    Counts,
    Floats,
    Struct,
    Vector,
    array,
    kernel,
    overlay,
)
from phasewatch.kernels.lanes import WIDTH, fma, from_bits, load, splat, store, to_bits
from phasewatch.kernels.regression import TILE, cell
from phasewatch.prediction.history import EXACT, History, past, recent
from phasewatch.prediction.models.contract import Context, doubles, singles
from phasewatch.prediction.models.grbf import nodes

MOST_CHOSEN = 160
BUNDLES = 2
BATCH = 16


class Selection(Struct):
    """Column 0 is the target, and `width` columns (a multiple of 8) are in use.

    The Gram matrix is a lower triangle of tiles, as in `regression`.
    """

    gram: Floats = array(REAL, regression.triangle_size(nodes.TERMS))
    rows: Floats = array(REAL, BATCH * nodes.TERMS)  # the caller's batch; a column during selection
    floors: Floats = array(REAL, nodes.TERMS)  # energies below which a candidate is rounding error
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
def choose(selection: Selection, least_share: float) -> bool:
    """Take the best candidate, unless it removes under `least_share` of the error."""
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
    selection.chosen[selection.size] = best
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


@kernel
def adopt(selection: Selection, fit: Vector, n: int) -> None:
    """Make the term that was just chosen an input of the fit."""
    column, last = selection.rows, selection.size - 1
    precision = 1 / column[selection.chosen[last]]
    fit[regression.VARIANCE * n + last] = precision
    fit[regression.COEFFICIENT * n + last] = column[nodes.TARGET] * precision
    for earlier in range(last):
        fit[regression.FACTOR * n + cell(last, earlier)] = -column[selection.chosen[earlier]]


@kernel
def bundle(selection: Selection, weights: Floats, fit: Vector, n: int, place: int) -> None:
    """Add the term that was just chosen to a bundle's `weights`, which is this input of the fit."""
    column, last = selection.rows, selection.size - 1
    weight = weights[last] = column[nodes.TARGET] / column[selection.chosen[last]]
    for earlier in range(last):
        weights[earlier] -= weight * column[selection.chosen[earlier]]
    variance = fit[regression.VARIANCE * n + place]
    energy = weight * column[nodes.TARGET] + (1 / variance if variance else 0.0)
    fit[regression.VARIANCE * n + place] = min(1 / energy, MOST_VARIANCE)
    fit[regression.COEFFICIENT * n + place] = 1.0


@kernel
def fit_width(plan: nodes.Plan) -> int:
    return plan.adapted or padded(plan.terms)


@kernel
def unbundled(plan: nodes.Plan) -> int:
    """The terms that are each an input of the fit."""
    return plan.adapted - BUNDLES if plan.adapted else plan.terms


@kernel
def inputs_of(plan: nodes.Plan, size: int) -> int:
    """The inputs of the fit that so many terms make."""
    alone = unbundled(plan)
    bundled = size - alone
    return alone + 1 + (bundled - 1) * BUNDLES // (plan.terms - alone) if bundled > 0 else size


WINDOW = 2048
FORGETTING = 0.9997
LOSS_MEMORY = 200.0
MOST_VARIANCE = 1e18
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
    errors: Vector = array("i1", WINDOW)  # each row's, as `note_error` writes it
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
    return min(1.0, OUTLIER / error) ** 2 if error else 0.0


@kernel
def note_error(network: Network, error: float, tainted: bool) -> None:
    """Keep the newest row's squared error over the typical, to an octave: 64 is 1, and 0 none."""
    octave = max((to_bits(error * 2**0.5) >> 23) - 63, 1) if 0 < error < 2.0**63 else 0
    network.errors[network.age % WINDOW] = -octave if tainted else octave


@kernel
def _error(network: Network, age: int) -> float:
    octave = network.errors[(network.age - age) % WINDOW]
    return float(from_bits(abs(np.int64(octave)) + 63 << 23)) if octave else 0.0


@kernel
def _row_weight(network: Network, age: int) -> float:
    usable = network.errors[(network.age - age) % WINDOW] > 0 or network.tainted > _COMMON
    return weight_of(_error(network, age)) if usable else 0.0


@kernel
def _badness(network: Network, age: int) -> float:
    error = _error(network, age)
    return math.sqrt(min(error, OUTLIER)) * weight_of(error)


@kernel
def renew(
    plan: nodes.Plan, network: Network, memory: Floats, history: History, context: Context
) -> None:
    """Replace the network's terms and their fit."""
    work, centres = overlay(context.workspace, Work), singles(memory, plan.centres)
    exact, standard = past(history), recent(history.standard, history.clock)
    for age in range(network.window + 32):
        rough = history.level + history.spread * standard[age]
        work.values[age] = exact[age] if age < EXACT else rough
    nodes.reframe(plan, network.nodes, centres, history.mean, 1 / history.deviation)
    _measure(network, work)
    _propose(plan, network, centres, context, work)
    rows = _scan(plan, network, centres, context, work)
    _select(plan, network, memory, work, rows, context.noise)


@kernel
def _measure(network: Network, work: Work) -> None:
    """Find the variance of each order of differences."""
    variances, embedding, weights = network.nodes.variances, work.embedding, 1e-30
    for order in range(nodes.JOINT):
        variances[order] = 0.0
    for age in range(network.window):
        weight = _row_weight(network, age)
        weights += weight
        nodes.embed(network.nodes, work.values[age:], embedding)
        for order in range(nodes.JOINT):
            variances[order] += weight * embedding[order, 0] ** 2
    for order in range(nodes.JOINT):
        variances[order] = variances[order] / weights + 1e-18


@kernel
def _embed_row(plan: nodes.Plan, network: Network, context: Context, work: Work, age: int) -> float:
    """Embed the input of a past row, and return the step that followed it."""
    nodes.embed(network.nodes, work.values[age + 1 :], work.embedding)
    if network.nodes.drivers:
        nodes.join(plan, network.nodes, context.drivers, context.lines, age + 1, work.embedding)
    return float((work.values[age] - work.values[age + 1]) * network.nodes.scale)


@kernel
def _propose(
    plan: nodes.Plan, network: Network, centres: Vector, context: Context, work: Work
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
    plan: nodes.Plan, network: Network, centres: Vector, context: Context, work: Work
) -> float:
    """Sum the window's rows, the older ones faded, and return how many they count as."""
    selection, row, candidates = work.selection, work.row, work.candidates
    selection.gram[: regression.triangle_size(selection.width)] = 0.0
    rows, fading = 0.0, 1.0
    for first in range(0, network.window, BATCH):
        for age in range(first, first + BATCH):
            weight = _row_weight(network, age) if age < network.window else 0.0
            root = math.sqrt(weight * fading)
            columns = selection.rows[(age - first) * nodes.TERMS :]
            rows, fading = rows + weight, fading * FORGETTING
            if weight:
                change = _embed_row(plan, network, context, work, age)
                nodes.evaluate(
                    plan, network.nodes, centres, work.embedding, nodes.EVERY_FAMILY, row
                )
                row[nodes.TARGET] = change
            for i in range(selection.width):
                columns[i] = root * row[np.uint64(candidates[i])]
        accumulate(selection)
    return rows


@kernel
def _select(
    plan: nodes.Plan, network: Network, memory: Floats, work: Work, rows: float, noise: float
) -> None:
    """Choose the terms, and start their fit. The nested sizes keep their relative losses."""
    selection, n, square = work.selection, fit_width(plan), network.nodes.scale**2
    fit, bundles = singles(memory, plan.fit), doubles(memory, plan.bundles)
    losses, relative = fit[regression.LOSS * n :], work.row
    last = max(inputs_of(plan, network.size) - 1, 0)
    least = math.inf
    for i in range(n):
        relative[i] = losses[min(i, last)] + 1e-30
        least = min(least, relative[i])
    fit[:], bundles[:] = 0.0, 0.0
    regression.begin(fit, n, 0.0)
    for i in range(n):
        losses[i] = min(min(relative[i] / least, _WORST_LOSS) * LOSS_MEMORY * noise * square, 1e30)

    regularise(selection, max(_RIDGE * network.typical * square, _LEAST_RIDGE))
    selection.size = network.families = 0
    while selection.size < min(plan.terms, rows / _ROWS_A_TERM):
        if not choose(selection, 2 / rows):
            break
        place = inputs_of(plan, selection.size) - 1
        if place < unbundled(plan):
            adopt(selection, fit, n)
        else:
            bundle(selection, bundles[(place - unbundled(plan)) * plan.terms :], fit, n, place)
    network.size = selection.size
    for i in range(network.size):
        term = network.terms[i] = work.candidates[selection.chosen[i]]
        if term >= nodes.FIRST_NODE:
            network.families |= 1 << (term - nodes.FIRST_NODE) // WIDTH

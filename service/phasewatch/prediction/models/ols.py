"""Orthogonal least squares (Chen, Cowan and Grant), on a Gram matrix.

Rows of candidate terms are summed into their Gram matrix, a batch at a time. Each step of selection
then takes the candidate that removes the most error and sweeps it out of the matrix, which leaves
the others orthogonal to it. The swept columns are the factors that recursive least squares needs,
so the finished model carries on learning exactly where the batch fit ended.

Column 0 is the target, and `width` columns (a multiple of 8) are in use. The matrix is a lower
triangle of tiles, as in `regression`.
"""

import numpy as np

from phasewatch.kernels import regression
from phasewatch.kernels.compiling import COUNT, REAL, Record, Vector, kernel
from phasewatch.kernels.lanes import WIDTH, fma, load, splat, store
from phasewatch.kernels.regression import TILE, cell
from phasewatch.prediction.models.nodes import TARGET, TERMS

MOST_CHOSEN = 128
BATCH = 16

SELECTION = np.dtype(
    [
        ("gram", REAL, regression.triangle_size(TERMS)),
        ("rows", REAL, BATCH * TERMS),  # the caller's batch; a column during selection
        ("floors", REAL, TERMS),  # the energy below which a candidate is rounding error
        ("chosen", COUNT, MOST_CHOSEN),
        ("size", COUNT),
        ("width", COUNT),
    ]
)


@kernel
def accumulate(selection: Record) -> None:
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
                for start in range(0, BATCH * TERMS, TERMS):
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
def regularise(selection: Record, ridge: float) -> None:
    """Close the sums, before the first step of selection."""
    for term in range(1, selection.width):
        energy = selection.gram[cell(term, term)]
        selection.floors[term] = 1e-12 * energy + 2 * ridge
        selection.gram[cell(term, term)] = energy * (1 + 1e-13) + ridge


@kernel
def choose(selection: Record, fit: Vector, n: int, least_share: float) -> bool:
    """Add the best candidate to `fit`, unless it removes under `least_share` of the error."""
    gram, column = selection.gram, selection.rows
    best, saving = TARGET, least_share * abs(gram[cell(TARGET, TARGET)])
    for term in range(1, selection.width):
        energy, product = gram[cell(term, term)], gram[cell(term, TARGET)]
        if energy > selection.floors[term] and product * product > saving * energy:
            best, saving = term, product * product / energy
    if best == TARGET:
        return False

    for term in range(selection.width):
        column[term] = gram[cell(max(term, best), min(term, best))]
    precision = 1 / column[best]
    size = selection.size
    fit[regression.VARIANCE * n + size] = precision
    fit[regression.COEFFICIENT * n + size] = column[TARGET] * precision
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

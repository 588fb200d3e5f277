"""Least squares that can be tried fairly on the samples that it was fitted to."""

from itertools import pairwise

import numpy as np

from phasewatch.signals.samples import Counts, Floats

FOLDS = 4


def cross_fit(table: Floats, inputs: int, ridge: float, floor: float = 0.0) -> Floats:
    """Regress the last lines of `table` on its first `inputs`; a column is a moment.

    Returns weights as fits by inputs by outputs. Each of the first
    `FOLDS` fits leaves one stretch of the moments out, and the last fit uses them all.
    """
    edges = np.arange(FOLDS + 1) * table.shape[1] // FOLDS
    parts = np.stack([table[:, a:b] @ table[:, a:b].T for a, b in pairwise(edges)])[:, :inputs]
    whole = parts.sum(axis=0)
    products = np.concatenate([whole - parts, whole[None]])
    grams, diagonal = products[:, :, :inputs], np.arange(inputs)
    sizes = whole[diagonal, diagonal]
    grams[:, diagonal, diagonal] += ridge * sizes + 1e-14 * sizes.max() + floor + 1e-100
    return np.asarray(np.linalg.solve(grams, products[:, :, inputs:]))


def fold_of(origins: Counts, moments: Counts) -> Counts:
    """The fit that has not seen what followed each origin."""
    inside = (origins >= moments[0]) & (origins <= moments[-1])
    inside[-1] = False  # the present
    return np.where(inside, np.searchsorted(moments, origins) * FOLDS // len(moments), FOLDS)

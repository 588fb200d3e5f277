"""Whether the errors of a linear regression depend on where the signals stand.

As in the test of one channel, neighbouring delay vectors form sets, and a set's errors should not
share a sign. The vectors here mix channels, and inputs can be anything, so no surrogate signal can
be made. Instead the signals stay as they are and the errors get random signs (Wu's wild
bootstrap, Ann. Statist. 14, 1986). That asks nothing of their distribution or their loudness.
"""

import threading
from collections.abc import Iterable
from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from phasewatch.nature.surrogates.fourier import Singles
from phasewatch.signals.samples import Floats

REFERENCES = 48
SET_SHARE = 0.2  # of all vectors
# Directions of the regressors, or of a view, this much weaker than the strongest are rounding.
FAINT = 1e-6
FAINT_VIEW = 1e-2


class Dependence(NamedTuple):
    p_value: float
    nonlinearity: float
    chance: float
    target: int


def dependence(
    targets: Floats,
    regressors: Floats,
    views: Iterable[Floats],
    negligible: float,
    surrogates: int,
    generator: np.random.Generator,
    cancel: threading.Event | None,
) -> Dependence:
    """Rank the most unusual of all views and targets. Every array has a row for each moment.

    A share of `negligible` of the errors' variance is let pass, however long the window.
    """
    count = len(targets)
    basis = _basis(np.column_stack([regressors, np.ones(count)]), FAINT)
    errors = targets - basis @ (basis.T @ targets)
    # A fit draws each error in by its leverage. The bootstrap needs them at their true size.
    sizes = errors / np.sqrt(np.maximum(1 - np.square(basis).sum(axis=1, keepdims=True), 0.05))
    signs = generator.integers(2, size=(count, 1, surrogates), dtype=np.int8) * 2 - 1
    series = np.empty((*errors.shape, 1 + surrogates), np.float32)
    series[..., 0] = errors
    np.multiply(sizes[..., None], signs, out=series[..., 1:], casting="same_kind")
    series, singles = series.reshape(count, -1), basis.astype(np.float32)
    measured = []
    for view in views:
        if cancel and cancel.is_set():
            raise CancelledError
        sets = _sets(view)
        sets -= (sets @ singles) @ singles.T  # what the regression cannot have used
        variance = np.square(sets) @ np.square(sizes, dtype=np.float32) + 1e-20
        totals = (sets @ series).reshape(REFERENCES, -1, 1 + surrogates)
        measured.append((np.square(totals) / variance[..., None]).mean(axis=0))
    table = np.array(measured, np.float64)
    members = SET_SHARE * count
    common = table[..., 1:].mean(-1, keepdims=True) + table[..., 1:].std(-1, keepdims=True)
    degrees = np.sqrt(np.clip((table - common) / members, 0, 1).max(axis=(0, 1)))
    table[..., 0] -= negligible * members
    # A cube root makes a sum of squares nearly Gaussian, so that views compete on equal terms.
    roots = np.cbrt(table)
    scores = (roots - roots.mean(-1, keepdims=True)) / (roots.std(-1, keepdims=True) + 1e-9)
    peaks = scores.max(axis=(0, 1))
    target = table[..., 0].max(axis=0).argmax()
    chance = float(np.sqrt(np.square(degrees[1:]).mean()))
    p_value = float(np.mean(peaks >= peaks[0]))
    return Dependence(p_value, float(degrees[0]), chance, int(target))


def _basis(columns: Floats, faint: float) -> Floats:
    """Orthonormal columns that span these."""
    squares, directions = np.linalg.eigh(columns.T @ columns)
    kept = squares > faint**2 * squares[-1]
    basis: Floats = columns @ (directions[:, kept] / np.sqrt(squares[kept]))
    return basis


def _sets(view: Floats) -> Singles:
    """For each reference vector, 1 at its nearest vectors. Whitening weighs slope like level."""
    vectors = _basis(view - view.mean(axis=0), FAINT_VIEW).astype(np.float32)
    centres = vectors[(2 * np.arange(REFERENCES) + 1) * len(view) // (2 * REFERENCES)]
    apart = np.square(vectors).sum(axis=1) - 2 * centres @ vectors.T
    rank = int(SET_SHARE * len(view))
    sets: Singles = (apart <= np.partition(apart, rank, axis=1)[:, rank, None]).astype(np.float32)
    return sets

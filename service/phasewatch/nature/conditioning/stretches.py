"""Where a window must be cut so that each stretch can be one stationary linear signal."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasewatch.signals.samples import Floats

MIN_STRETCH = 20
GOOD_STRETCH = 64  # shorter ones are used only where there is no other
MAX_GAP = 16
ORDER = 6
BLOCKS = 64
MAJORITY = 0.55  # of a side's blocks, or of those near the cut, must prefer its own model
LASTING = 128  # samples that count as near
PIECE = 4  # blocks
EVIDENCE = 24  # in nats, which a steady Gaussian signal almost never gives


def between_gaps(samples: Floats) -> list[slice]:
    """The stretches, long enough to test, that long gaps leave.

    Where cutting would waste most of the samples, longer gaps are filled.
    """
    known = np.flatnonzero(~np.isnan(samples))
    for gap, least in (MAX_GAP, GOOD_STRETCH), (4 * MAX_GAP, MIN_STRETCH):
        runs = np.split(known, np.flatnonzero(np.diff(known) > gap + 1) + 1)
        runs = [run for run in runs if run.size >= least]
        if 2 * sum(run.size for run in runs) > known.size:
            break
    return [slice(run[0], run[-1] + 1) for run in runs]


def between_changes(series: Floats, stretch: slice, depth: int = 2) -> list[slice]:
    """Cut a stretch, by binary segmentation, where its level, loudness or spectrum changes."""
    length = stretch.stop - stretch.start
    change = _find_change(series[stretch]) if depth and length >= 2 * GOOD_STRETCH + 32 else None
    if change is None:
        return [stretch]
    before = slice(stretch.start, stretch.start + change.start)
    after = slice(stretch.start + change.stop, stretch.stop)
    sides = [side for side in (before, after) if side.stop - side.start >= GOOD_STRETCH]
    return [steady for side in sides for steady in between_changes(series, side, depth - 1)]


def _find_change(series: Floats) -> slice | None:
    """The samples around the point where two autoregressions fit far better than one."""
    series = (series - series.mean()) / (series.std() or 1)
    rows = sliding_window_view(series, ORDER + 1)
    length = max(12, -(-len(rows) // BLOCKS))
    rows = rows[: len(rows) // length * length]
    blocks = np.column_stack([np.ones(len(rows)), rows]).reshape(-1, length, ORDER + 2)
    each = blocks.transpose(0, 2, 1) @ blocks
    products = np.cumsum(each, axis=0)
    edge = 1 if length > 24 else 2  # blocks that an autoregression needs
    whole, before = products[-1], products[edge - 1 : -edge]
    evidence = _cost(whole) - _cost(before) - _cost(whole - before)
    block = edge + int(evidence.argmax())
    if evidence.max() < EVIDENCE or evidence.max() < EVIDENCE * _restlessness(products, block):
        return None
    # One beat among quiet samples gives evidence too, but a change lasts.
    earlier = _misfit(each, each[:block].sum(0)) < _misfit(each, each[block:].sum(0))
    near = max(4, LASTING // length)
    sides = earlier[:block][::-1], ~earlier[block:]
    if any(max(side.mean(), side[:near].mean()) < MAJORITY for side in sides):
        return None
    return slice(ORDER + (block - 1) * length, ORDER + (block + 1) * length)


def _restlessness(products: Floats, block: int) -> float:
    """The usual evidence for a change between neighbouring pieces, away from `block`.

    It is under one nat in a steady linear signal. A heartbeat or an orbit looks different from
    moment to moment without having changed, and needs that much more evidence.
    """
    edges = np.concatenate([np.zeros_like(products[:1]), products[PIECE - 1 :: PIECE]])
    single = _cost(edges[1:] - edges[:-1])
    evidence = _cost(edges[2:] - edges[:-2]) - single[1:] - single[:-1]
    away = np.abs(PIECE * np.arange(1, evidence.size + 1) - block) > PIECE
    # One more real change would touch two pairs.
    usual = np.sort(evidence[away])[: max(3, away.sum() - 2)]
    return float(usual.mean()) / 1.5 if usual.size else 0.0


def _misfit(blocks: Floats, side: Floats) -> Floats:
    """Minus the log-likelihood of each block under the autoregression that fits `side`."""
    whitener = np.linalg.inv(_factor(side))[-1] * np.sqrt(side[0, 0])
    misfit: Floats = blocks @ whitener @ whitener / 2 - blocks[:, 0, 0] * np.log(whitener[-1])
    return misfit


def _factor(products: Floats) -> Floats:
    """The Cholesky factor, whose last entry is the root of the best fit's squared error."""
    ridge = 1e-10 * products[..., :1, :1] * np.eye(ORDER + 2)
    return np.linalg.cholesky(products + ridge).astype(np.float64)


def _cost(products: Floats) -> Floats:
    """Minus the log-likelihood of the best autoregression, from its Gram matrix."""
    count = products[..., 0, 0]
    squared_error = _factor(products)[..., -1, -1] ** 2
    cost: Floats = count / 2 * np.log(squared_error / (count - ORDER - 1))
    return cost

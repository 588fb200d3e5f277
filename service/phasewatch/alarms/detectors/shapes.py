"""How far the latest stretch lies from its nearest precedent: a left matrix profile at each scale.

Each stretch gives two distances: with the means removed, and z-normalised (Yeh et al., Matrix
Profile I, 2016). They are found at every fourth point by brute force, so the past is all the state.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from phasewatch.alarms.detectors.gauges import STEPS, STRETCH, THIRD, Cue
from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import (
    COUNT,
    SINGLE,
    Counts,
    Floats,
    Struct,
    Vector,
    array,
    kernel,
)
from phasewatch.kernels.lanes import WIDTH, any_below, fma, load, minimum, splat, store

LENGTH = 3072  # points that each history holds
_HOP = 4  # points between two searches
_MARK = 64  # points between two whose rows are noted
_LEAST_PINNED = 16 * STRETCH  # a reference with fewer points goes on growing
_FLAT = 1e-9  # the power below which a stretch has no form


class History(Struct):
    """The signal's means over a number of samples. A point that was not normal is NaN."""

    total: float
    taken: int
    made: int  # points so far
    kept: int  # of them, which is all unless the memory is pinned
    nearest: int  # the row at which the latest stretch's precedent begins
    latest: Vector = array(SINGLE, STRETCH)
    points: Vector = array(SINGLE, LENGTH + 2 * WIDTH)  # a ring, and its start again
    rows: Counts = array(COUNT, LENGTH // _MARK)


class Shapes(Struct):
    histories: Sequence[History] = array(History, len(STEPS))
    query: Vector = array(SINGLE, STRETCH)
    lanes: Vector = array(SINGLE, WIDTH)


@kernel
def find_cues(shapes: Shapes, value: float, row: int, pinned: bool, cues: Floats) -> None:
    """A cue stays as it is between two searches."""
    for number in range(len(STEPS) - 1, -1, -1):
        history = shapes.histories[number]
        history.total += value
        history.taken += 1
        if history.taken < STEPS[number]:
            continue
        _add(history, history.total / history.taken, row + 1 - history.taken, pinned)
        if history.kept >= 4 * STRETCH and history.made % _HOP == 0:
            _search(shapes, number, cues)


@kernel
def realign(shapes: Shapes, rows: int) -> None:
    """Keep the points on the local clock, which has been put forward by so many rows."""
    for number in range(len(STEPS)):
        history = shapes.histories[number]
        mean = (
            history.total / history.taken
            if history.taken
            else history.latest[(history.made - 1) % STRETCH]
        )
        history.taken = (history.taken + rows) % STEPS[number]
        history.total = mean * history.taken


@kernel
def _add(history: History, point: float, row: int, pinned: bool) -> None:
    history.latest[history.made % STRETCH] = point
    history.total, history.taken, history.made = 0.0, 0, history.made + 1
    if pinned and history.kept >= _LEAST_PINNED:
        return
    place = history.kept % LENGTH
    history.points[place] = point
    if place < 2 * WIDTH:
        history.points[LENGTH + place] = point
    if place % _MARK == 0:
        history.rows[place // _MARK] = row
    history.kept += 1


@kernel
def _search(shapes: Shapes, number: int, cues: Floats) -> None:
    """Compare the latest stretch, and its last third, with all the earlier ones.

    Each pass takes eight places at once and one third of a stretch, whose sums then serve as the
    last, the middle and the first third of three groups of candidates.
    """
    history, query = shapes.histories[number], shapes.query
    mean = power = tail = tail_power = 0.0
    for i in range(STRETCH):
        query[i] = history.latest[(history.made + i) % STRETCH]
        mean += query[i] / STRETCH
    for i in range(STRETCH):
        query[i] -= mean
        power += query[i] * query[i]
    for i in range(2 * THIRD, STRETCH):
        tail += query[i] / THIRD
        tail_power += query[i] * query[i]
    tail_power -= THIRD * tail * tail
    zero, level = splat(np.float32(0)), splat(np.float32(mean))
    nearest = likest = tail_nearest = splat(np.float32(np.inf))
    total_1 = total_2 = squares_1 = squares_2 = begun = half = splat(np.float32(np.nan))
    # The newest stretches overlap this one, and the oldest marks are being written over.
    first, best = max(0, history.kept - LENGTH + _MARK) // WIDTH * WIDTH, 0
    for start in range(first, history.kept - STRETCH - 2 * WIDTH + 2, WIDTH):
        total = squares = opening = zero
        middle, whole, closing = begun, half, zero
        for i in range(THIRD):
            point = load(history.points, start % LENGTH + i) - level
            total, squares = total + point, fma(point, point, squares)
            opening = fma(point, splat(query[i]), opening)
            middle = fma(point, splat(query[THIRD + i]), middle)
            closing = fma(point, splat(query[2 * THIRD + i]), closing)
        begun, half, whole = opening, middle, whole + closing
        sums = total + total_1 + total_2
        powers = squares + squares_1 + squares_2 - sums * sums * splat(np.float32(1 / STRETCH))
        total_1, total_2, squares_1, squares_2 = total, total_1, squares, squares_1
        distances = powers - whole - whole
        likest = minimum(_unlikeness(whole, powers, power), likest)
        if any_below(distances, nearest):
            least = _least(shapes, minimum(distances, nearest))
            nearest, best = splat(least), start - 2 * THIRD
            while shapes.lanes[(best - start) % WIDTH] != least and best < start:
                best += 1
        if number == 0:
            powers = squares - total * total * splat(np.float32(1 / THIRD))
            closing = closing - total * splat(np.float32(tail))
            tail_nearest = minimum(powers - closing - closing, tail_nearest)
    history.nearest = history.rows[best % LENGTH // _MARK] + best % _MARK * STEPS[number]
    distance = _distance(_least(shapes, nearest), power, STRETCH)
    correlation = math.sqrt(clip(-float(_least(shapes, likest)) / power, 0.0, 1.0))
    formed = power > _FLAT and not math.isnan(distance)
    cues[Cue.DISTANCE.value + 1 + number] = distance
    cues[Cue.FORM.value + number] = math.sqrt(1 - correlation) if formed else math.nan
    if number == 0:
        cues[Cue.DISTANCE.value] = _distance(_least(shapes, tail_nearest), tail_power, THIRD)


@kernel
def _unlikeness(products: Any, powers: Any, power: float) -> Any:
    """Minus the correlation times its size and the query's power, which needs no root."""
    zero, flat = splat(np.float32(0)), splat(np.float32(_FLAT + 1e-4 * power))
    return products * minimum(products, zero - products) / (flat - minimum(zero - powers, zero))


@kernel
def _least(shapes: Shapes, lanes: Any) -> np.float32:
    store(shapes.lanes, 0, lanes)
    least: np.float32 = shapes.lanes[0]
    for lane in range(1, WIDTH):
        least = min(least, shapes.lanes[lane])
    return least


@kernel
def _distance(nearest: Any, power: float, points: int) -> float:
    return math.sqrt(max(nearest + power, 0.0) / points) if nearest < math.inf else math.nan


def forget(shapes: Any, first: int, stop: int) -> None:
    """Take these rows out of the histories, but never more than half of one."""
    for history, step in zip(shapes["histories"], STEPS, strict=True):
        kept = int(history["kept"])
        points = np.arange(kept - min(kept, LENGTH) // 2, kept) % LENGTH
        rows = history["rows"][points // _MARK] + points % _MARK * step
        history["points"][points[(rows + step > first) & (rows < stop)]] = np.nan
        history["points"][LENGTH:] = history["points"][: 2 * WIDTH]

"""The search for earlier stretches like a given one."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import entry_point, kernel
from phasewatch.signals.samples import Counts, Floats

Singles = NDArray[np.float32]

PARTS = 16  # means that describe a stretch
_CHUNK = 32  # distances that are dismissed at once
_TRIAL_REACH = 3000  # places
_MOST_TURNS = 60
_FAR = 1e30
_lowest_bit: Any = trailing_zeros


@compiled(error_model="numpy")
def describe(sums: Floats, places: Counts, window: int, level: float) -> Singles:
    """The `window` samples up to each place as means, which widen with age.

    Only the share `level` of their common level is left in.
    """
    means, levels = np.empty((PARTS, len(places)), np.float32), np.zeros(len(places), np.float32)
    far = -1
    for part in range(PARTS):
        near, far = far, part + round((window - PARTS) * ((part + 1) / PARTS) ** 2)
        line, share = means[part], 1 / (far - near)
        for i in range(len(places)):
            newer, older = max(places[i] - near, 0), max(places[i] - far, 0)
            line[i] = (sums[np.uint64(newer)] - sums[np.uint64(older)]) * share
        for i in range(len(places)):
            levels[i] += line[i]
    for part in range(PARTS):
        line, removed = means[part], np.float32((1 - level) / PARTS)
        for i in range(len(places)):
            line[i] -= removed * levels[i]
    return means


def nearest(
    library: Singles, places: Counts, wanted: Singles, origins: Counts, count: int, period: float
) -> tuple[Counts, Floats]:
    """Each origin's nearest earlier places and their distances, with no two side by side.

    With a `period`, places must be consecutive, and only those whole turns back are searched.
    """
    found = np.repeat(np.maximum(origins - 1, 0)[:, None], count, axis=1)
    least, points = np.full(found.shape, _FAR), np.ascontiguousarray(wanted.T)
    if period:
        _search_turns(library, places[0], points, origins, period, found, least)
    else:
        stops, spare = np.searchsorted(places, origins - 2), np.empty(len(places), np.float32)
        _search(library, places, points, stops, spare, found, least)
    return found, least


@compiled
def distances_to(library: Singles, point: Singles) -> Singles:
    distances = np.empty(library.shape[1], np.float32)
    _measure(library, 0, point, distances)
    return distances


@entry_point
def _search_turns(
    library: Singles,
    first: int,
    points: Singles,
    origins: Counts,
    period: float,
    found: Counts,
    least: Floats,
) -> None:
    for row, origin in enumerate(origins):
        for turn in range(1, min(int((origin - first) / period), _MOST_TURNS) + 1):
            place, distance = origin - int(turn * period + 0.5), np.float32(0)
            for part in range(PARTS):
                difference = library[part, np.uint64(max(place - first, 0))] - points[row, part]
                distance += difference * difference
            if distance < least[row, -1]:
                _rank(found[row], least[row], place, float(distance))


@entry_point
def _search(
    library: Singles,
    places: Counts,
    points: Singles,
    stops: Counts,
    spare: Singles,
    found: Counts,
    least: Floats,
) -> None:
    """The last point is the present, and searches all before its stop. Trials search less."""
    for row, stop in enumerate(stops):
        start = 0 if row == len(stops) - 1 else max(0, stop - _TRIAL_REACH)
        distances, bound = spare[: stop - start], np.float32(_FAR)
        _measure(library, start, points[row], distances)
        for end in range(len(distances) - 1, _CHUNK, -_CHUNK):
            chunk, near = distances[end - _CHUNK - 1 :], 0
            for i in range(_CHUNK):
                dip = (
                    (chunk[i + 1] < bound)
                    & (chunk[i + 1] <= chunk[i])
                    & (chunk[i + 1] <= chunk[i + 2])
                )
                near |= np.int64(dip) << i  # type: ignore[assignment]
            while near:
                i, near = _lowest_bit(near), near & (near - 1)
                _rank(found[row], least[row], places[start + end - _CHUNK + i], chunk[i + 1])
                bound = np.float32(least[row, -1])


@kernel
def _measure(library: Singles, start: int, point: Singles, distances: Singles) -> None:
    for i in range(len(distances)):
        distances[i] = 0
    for part in range(0, PARTS, 4):
        a, b = library[part, start:], library[part + 1, start:]
        c, d = library[part + 2, start:], library[part + 3, start:]
        w, x, y, z = point[part], point[part + 1], point[part + 2], point[part + 3]
        for i in range(len(distances)):
            p, q, r, s = a[i] - w, b[i] - x, c[i] - y, d[i] - z
            distances[i] += (p * p + q * q) + (r * r + s * s)


@kernel
def _rank(found: Counts, least: Floats, place: int, distance: float) -> None:
    rank = len(least) - 1
    if distance < least[rank]:
        while rank and least[rank - 1] > distance:
            least[rank], found[rank] = least[rank - 1], found[rank - 1]
            rank -= 1
        least[rank], found[rank] = distance, place

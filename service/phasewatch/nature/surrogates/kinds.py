"""The registry of surrogates, and the call that draws them."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasewatch.nature.surrogates import periodic, plain
from phasewatch.nature.surrogates.fourier import batches
from phasewatch.pool import shared_pool, usable_cpus
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import as_table, split_complex

MIN_SAMPLES = 8
MAX_COUNT = 1_000_000


class Kind(NamedTuple):
    null: str
    """What the signal is, if it is like its surrogates."""
    prepare: Callable[[Floats], periodic.Draw]


def _direct(draw: Callable[..., Floats]) -> Callable[[Floats], periodic.Draw]:
    return partial(partial, draw)


_LINEAR = "a stationary linear Gaussian process"
_DISTORTED = f"{_LINEAR}, seen through a static monotone curve"
KINDS = {
    "shuffled": Kind("independent draws from one distribution", _direct(plain.shuffled)),
    "phase": Kind(_LINEAR, _direct(plain.phase_randomised)),
    "aaft": Kind(_DISTORTED, _direct(plain.amplitude_adjusted)),
    "iaaft": Kind(_DISTORTED, _direct(plain.iterated)),
    "cycles": Kind("cycles that do not depend on each other", periodic.cycle_shuffled),
    "pseudo-periodic": Kind("a periodic orbit with uncorrelated noise", periodic.pseudo_periodic),
}


def surrogates(values: Any, kind: str = "iaaft", count: int = 99, seed: int = 0) -> NDArray[Any]:
    """Random copies of a series that obey the null hypothesis of `kind`: count by samples.

    Rows by channels give count by rows by channels, and a complex series gives complex copies.
    Both keep the cross-spectra. The same arguments give the same copies.
    """
    source = Source(values, kind)
    copies = np.empty((checked_count(count), *source.series.shape), source.series.dtype)
    done = 0
    for batch in source.draw(count, seed):
        copies[done : done + len(batch)] = batch
        done += len(batch)
    return copies


def checked_count(count: int) -> int:
    if not 1 <= operator.index(count) <= MAX_COUNT:
        raise ValueError(f"count must be from 1 to {MAX_COUNT:,}, not {count}")
    return count


class Source:
    """A series, and what its surrogates of one kind have in common."""

    def __init__(self, values: Any, kind: str) -> None:
        if kind not in KINDS:
            raise ValueError(f"unknown kind of surrogate {kind!r}; choose from {', '.join(KINDS)}")
        parts = split_complex(values)
        rows = as_table(values if parts is None else parts).values
        if len(rows) < MIN_SAMPLES:
            raise ValueError(f"surrogates need {MIN_SAMPLES} samples, not {len(rows)}")
        if np.isnan(rows).any():
            row = np.argwhere(np.isnan(rows))[0, 0]
            raise ValueError(f"sample {row} is missing; surrogates need a stretch with no gap")
        self._complex, self._size = parts is not None, rows.size
        self._draw = KINDS[kind].prepare(np.ascontiguousarray(rows.T))
        self.series = self._as_given(rows.T[None])[0]

    def draw(self, count: int, seed: int) -> Iterator[NDArray[Any]]:
        """Batches of surrogates, made on all cores. Each has a random stream of its own."""
        sizes = list(batches(count, self._size, None))
        generators = np.random.default_rng(seed).spawn(len(sizes))
        ahead = 4 * usable_cpus()
        for first in range(0, len(sizes), ahead):
            part = slice(first, first + ahead)
            yield from map(
                self._as_given, shared_pool().map(self._draw, sizes[part], generators[part])
            )

    def _as_given(self, copies: Floats) -> NDArray[Any]:
        if self._complex:
            return copies[:, 0] + 1j * copies[:, 1]
        return copies[:, 0] if copies.shape[1] == 1 else copies.swapaxes(1, 2)

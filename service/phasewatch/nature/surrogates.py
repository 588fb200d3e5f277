"""The kinds of surrogate that users can draw, and a test of any statistic against them.

Those that keep a signal's cycle take it from the first channel, and the others follow.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt
from scipy import fft
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks
from scipy.spatial import KDTree

from phasewatch.nature import fourier
from phasewatch.nature.results import VERSION, JsonArray, Result
from phasewatch.pool import shared_pool, usable_cpus
from phasewatch.refusal import plainly
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import as_table, split_complex

Draw = Callable[[int, Generator], Floats]

LEAST_CYCLES = 4
NEAR_BEST = 0.7  # a shorter period wins with this share of the best one's autocorrelation
DIMENSION = 4  # a quarter of a period apart, so a vector spans most of a cycle
NEIGHBOURS = 32  # further vectors would hardly ever be drawn

MIN_SAMPLES = 8
MAX_COUNT = 1_000_000

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Alternative = Literal["two-sided", "greater", "less"]


def cycle_shuffled(channels: Floats) -> Draw:
    """Theiler, Phys. Lett. A 196 (1995): whole cycles, from peak to peak, in a random order."""
    series = fourier.standard(channels[0])
    period = _period(series)
    peaks, _ = find_peaks(gaussian_filter1d(series, period / 8), distance=max(1, 0.6 * period))
    if peaks.size <= LEAST_CYCLES:
        raise ValueError(f"cycle-shuffled surrogates need {LEAST_CYCLES} whole cycles")
    head, *cycles, tail = np.split(np.arange(series.size), peaks)

    def draw(count: int, generator: Generator) -> Floats:
        orders = (generator.permutation(len(cycles)) for _ in range(count))
        rows = [np.concatenate([head, *(cycles[i] for i in order), tail]) for order in orders]
        return channels[:, rows].swapaxes(0, 1)

    return draw


def pseudo_periodic(channels: Floats) -> Draw:
    """Small, Yu and Harrison, Phys. Rev. Lett. 87 (2001): a noisy walk along the attractor.

    Each step goes on from a delay vector drawn with a weight of exp(−distance / ρ). We take the ρ
    at which half the steps leave their own path, since that gives the most short stretches.
    """
    series = fourier.standard(channels[0])
    delay = max(1, round(_period(series) / 4))
    reach = (DIMENSION - 1) * delay
    vectors = np.lib.stride_tricks.sliding_window_view(series, reach + 1)[:, ::delay]
    distances, near = KDTree(vectors[:-1]).query(vectors, min(NEIGHBOURS, len(vectors) - 1))
    distances -= distances[:, :1]
    radii = (distances[:, 1:].mean() + 1e-12) * np.geomspace(0.01, 1, 15)
    radius = min(radii, key=lambda r: abs(np.mean(1 / np.exp(-distances / r).sum(axis=1)) - 0.5))
    odds = np.exp(-distances / radius).cumsum(axis=1)

    def draw(count: int, generator: Generator) -> Floats:
        rows = np.empty((series.size, count), np.int64)
        here = generator.integers(len(vectors), size=count)
        for step, luck in enumerate(generator.random((series.size, count, 1))):
            rows[step], own = here, odds[here]
            here = near[here, (own < luck * own[:, -1:]).sum(axis=1)] + 1
        return channels[:, rows.T + reach].swapaxes(0, 1)

    return draw


def _period(series: Floats) -> int:
    """The shortest lag at which the autocorrelation peaks nearly as high as it ever does."""
    power = np.abs(fft.rfft(series, 2 * series.size)) ** 2
    correlation = fft.irfft(power)[: series.size // LEAST_CYCLES] / series.size
    lags, _ = find_peaks(correlation, height=0.1, prominence=0.2)
    if not lags.size:
        raise ValueError(f"this kind of surrogate needs a signal with {LEAST_CYCLES} clear cycles")
    return int(lags[(correlation[lags] >= NEAR_BEST * correlation[lags].max()).argmax()])


class Method(NamedTuple):
    null: str
    """What the signal is, if it is like its surrogates."""
    prepare: Callable[[Floats], Draw]


def _direct(draw: Callable[..., Floats]) -> Callable[[Floats], Draw]:
    return partial(partial, draw)


_LINEAR = "a stationary linear Gaussian process"
_DISTORTED = f"{_LINEAR}, seen through a static monotone curve"
KINDS = {
    "shuffled": Method("independent draws from one distribution", _direct(fourier.shuffled)),
    "phase": Method(_LINEAR, _direct(fourier.phase_randomised)),
    "aaft": Method(_DISTORTED, _direct(fourier.amplitude_adjusted)),
    "iaaft": Method(_DISTORTED, _direct(fourier.iterated)),
    "cycles": Method("cycles that do not depend on each other", cycle_shuffled),
    "pseudo-periodic": Method("a periodic orbit with uncorrelated noise", pseudo_periodic),
}


@plainly("kind", "count", "seed")
def surrogates(
    values: Any, kind: str = "iaaft", count: int = 99, seed: NonNegativeInt = 0
) -> NDArray[Any]:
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
        sizes = list(fourier.batches(count, self._size, None))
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


class SurrogateTest(Result):
    """Where a series' statistic ranks among those of its surrogates."""

    p_value: float
    statistic: float = Field(description="That of the series")
    distribution: JsonArray = Field(description="That of each surrogate")
    alternative: Alternative
    kind: str
    null: str = Field(description="The null hypothesis")
    seed: int
    version: str = Field(description="Of phasewatch")

    def __str__(self) -> str:
        return (
            f"p = {self.p_value:.2g} ({self.alternative}) for the null hypothesis of {self.null}: "
            f"the statistic is {self.statistic:.3g}, and {self.distribution.min():.3g} to "
            f"{self.distribution.max():.3g} in {self.distribution.size:,} {self.kind} surrogates."
        )

    def plot(self) -> "Figure":
        """Draw the statistic against a histogram of the surrogates'."""
        from phasewatch.plots.nature import plot_ranking

        return plot_ranking(self.statistic, self.distribution, str(self))


@plainly("statistic", "kind", "count", "seed")
def surrogate_test(
    values: Any,
    statistic: Callable[[Any], float],
    kind: str = "iaaft",
    count: int = 99,
    seed: NonNegativeInt = 0,
    alternative: Alternative = "two-sided",
) -> SurrogateTest:
    """Rank `statistic(values)` among its values for `surrogates(values, kind, count, seed)`.

    The series counts as one of them and ties count against it, so p is never 0 and is exact where
    the series could be one of its surrogates. `statistic` is called on this thread.
    """
    if alternative not in ("two-sided", "greater", "less"):
        raise ValueError(f"alternative must be two-sided, greater or less, not {alternative!r}")
    source = Source(values, kind)
    found = [float(statistic(source.series.copy()))]
    for batch in source.draw(checked_count(count), seed):
        found += [float(statistic(np.ascontiguousarray(copy))) for copy in batch]
    table = np.array(found)
    if not np.isfinite(table).all():
        raise ValueError(
            f"the statistic must be a finite number, not {table[~np.isfinite(table)][0]}"
        )
    # A statistic that the surrogates keep differs only by rounding, which is no evidence.
    tied = np.isclose(table, table[0], rtol=1e-12, atol=0)
    greater, less = np.mean(tied | (table > table[0])), np.mean(tied | (table < table[0]))
    tails = {"greater": greater, "less": less, "two-sided": min(1, 2 * min(greater, less))}
    return SurrogateTest(
        p_value=tails[alternative],
        statistic=table[0],
        distribution=table[1:],
        alternative=alternative,
        kind=kind,
        null=KINDS[kind].null,
        seed=seed,
        version=VERSION,
    )

"""Surrogates that keep a signal's cycle. The first channel sets it, and the others follow."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import fft
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks
from scipy.spatial import KDTree

from phasewatch.nature.surrogates.plain import standard
from phasewatch.signals.samples import Floats

Draw = Callable[[int, Generator], Floats]

LEAST_CYCLES = 4
NEAR_BEST = 0.7  # a shorter period wins with this share of the best one's autocorrelation
DIMENSION = 4  # a quarter of a period apart, so a vector spans most of a cycle
NEIGHBOURS = 32  # further vectors would hardly ever be drawn


def cycle_shuffled(channels: Floats) -> Draw:
    """Theiler, Phys. Lett. A 196 (1995): whole cycles, from peak to peak, in a random order."""
    series = standard(channels[0])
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
    series = standard(channels[0])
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

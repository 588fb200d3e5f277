"""Lone samples that come from a fault of the sensor, and not from the signal."""

import numpy as np

from phasewatch.nature.autoregression import fit
from phasewatch.signals.samples import Floats

MAX_SPIKES = 5
SPIKE_DEVIATIONS = 4.5
MIN_SPIKE = 0.05  # of the typical distance from the median


def find_spikes(series: Floats) -> list[int]:
    """The few samples of a rescaled series that their neighbours explain far worse than the rest.

    Heartbeats and impacts come in numbers, so none of their samples stands out from the others.
    Nor is a sample a spike if its neighbours stay unexplained without it.
    """
    series = np.clip(series, -1e3, 1e3)  # so that one absurd sample cannot blind the fit
    sizes: dict[int, float] = {}
    half = series.size // 2
    for _ in range(2 * MAX_SPIKES):
        whitener = fit(series).whitener
        backward, forward = _misfits(series[::-1], whitener), _misfits(series, whitener)
        excess, weight = np.hstack([backward[:, ::-1][:, :half], forward[:, half:]])
        size = np.abs(excess) * np.sqrt(weight)
        worst = int(size.argmax())
        deviation = np.partition(size, 9 * size.size // 10)[9 * size.size // 10] / 1.645
        if size[worst] <= SPIKE_DEVIATIONS * deviation or len(sizes) == MAX_SPIKES:
            break
        if abs(excess[worst]) < MIN_SPIKE:
            break
        sizes.setdefault(worst, size[worst])
        series[worst] -= excess[worst]
    return [
        index
        for index, found in sorted(sizes.items())
        if found > 1.5 * size[worst]
        and size[max(0, index - 2) : index + 3].max() < max(3 * deviation, found / 10)
    ]


def _misfits(series: Floats, whitener: Floats) -> Floats:
    """How far each sample is from its best interpolation, and the precision of that."""
    errors = np.convolve(series, whitener, "valid")
    weight = np.correlate(np.ones(errors.size), whitener**2, "full") + 1e-12
    return np.array([np.correlate(errors - errors.mean(), whitener, "full") / weight, weight])

"""The surrogates of Theiler, Eubank, Longtin, Galdrikian and Farmer, Physica D 58 (1992).

Several channels get the same shuffle or the same phases, which keeps what they have in common
(Prichard and Theiler, Phys. Rev. Lett. 73, 1994). Arrays are channels by samples.
"""

import numpy as np
from numpy.random import Generator
from scipy import fft
from scipy.special import ndtri

from phasewatch.nature.surrogates.iterated import iaaft_ranks
from phasewatch.signals.samples import Floats


def shuffled(channels: Floats, count: int, generator: Generator) -> Floats:
    orders = generator.permuted(np.tile(np.arange(channels.shape[1]), (count, 1)), axis=1)
    return channels[:, orders].swapaxes(0, 1)


def phase_randomised(channels: Floats, count: int, generator: Generator) -> Floats:
    size = channels.shape[-1]
    turns = np.exp(2j * np.pi * generator.random((count, 1, size // 2 + 1)))
    turns[..., 0] = 1
    if size % 2 == 0:  # the highest frequency has only a sign
        turns[..., -1] = np.sign(turns[..., -1].real)
    copies: Floats = fft.irfft(fft.rfft(channels) * turns, size)
    return copies


def amplitude_adjusted(channels: Floats, count: int, generator: Generator) -> Floats:
    size = channels.shape[1]
    # Ties are broken at random, or a run of equal values would become a ramp.
    ranks = np.lexsort((generator.random(channels.shape), channels)).argsort()
    gaussian = phase_randomised(ndtri((ranks + 0.5) / size), count, generator)
    return np.take_along_axis(np.sort(channels)[None], gaussian.argsort().argsort(), -1)


def iterated(channels: Floats, count: int, generator: Generator) -> Floats:
    ranks = iaaft_ranks(standard(channels).astype(np.float32), count, generator)
    return np.take_along_axis(np.sort(channels)[None], ranks, -1)


def standard(channels: Floats) -> Floats:
    """Each channel with a mean of 0 and a variance of 1, or 0 if it is constant."""
    scaled = channels / (np.abs(channels).max(axis=-1, keepdims=True) + 1e-300)
    centred = scaled - scaled.mean(axis=-1, keepdims=True)
    unit: Floats = centred / (centred.std(axis=-1, keepdims=True) + 1e-300)
    return unit

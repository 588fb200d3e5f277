"""Surrogates that are linear by construction: shuffled, or with random phases.

The plain kinds are those of Theiler, Eubank, Longtin, Galdrikian and Farmer, Physica D 58 (1992).
The iterated amplitude-adjusted kind (iAAFT) is Schreiber and Schmitz's, Phys. Rev. Lett. 77 (1996)
and, for several channels, Physica D 142 (2000). Channels get the same shuffle or the same phases,
which keeps what they have in common (Prichard and Theiler, Phys. Rev. Lett. 73, 1994). Arrays are
channels by samples.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft
from scipy.special import ndtri

from phasewatch.kernels.cache import compiled
from phasewatch.nature.autoregression import Autoregression
from phasewatch.nature.window import Singles
from phasewatch.signals.samples import Floats

BATCH_SAMPLES = 2**16
PHASES = np.exp(2j * np.pi * np.arange(256) / 256).astype(np.complex64)

Spectra = NDArray[np.complex64]

MAX_ROUNDS = 200
SETTLED = 0.985  # a round that leaves this share of the spectral error is the last
SHORT = 2**12  # up to this length, a 32-bit key has room for a position and 20 bits of value


def batches(count: int, length: int, cancel: threading.Event | None) -> Iterator[int]:
    """Sizes that add up to `count` surrogates and fit the CPU's cache; stops on `cancel`."""
    size = max(1, BATCH_SAMPLES // length)
    for done in range(0, count, size):
        if cancel and cancel.is_set():
            raise CancelledError
        yield min(size, count - done)


def random_phases(count: int, size: int, generator: np.random.Generator) -> NDArray[np.complex64]:
    return PHASES.take(generator.integers(PHASES.size, size=(count, size), dtype=np.uint8))


def recoloured(
    model: Autoregression, count: int, generator: np.random.Generator
) -> tuple[Singles, Singles]:
    """Rows of a linear signal, and rows of its prediction errors.

    Null hypothesis: a stationary linear Gaussian signal. The model's errors get random phases and
    pass back through the model. Randomising the series itself would spread the jump between its
    ends over all frequencies, and drown the tiny errors of a smooth or resonant signal.
    """
    size = model.errors.size
    spectrum = fft.rfft(model.errors).astype(np.complex64)
    spectra = spectrum * random_phases(count, spectrum.size, generator)
    colour = 1 / (fft.rfft(model.whitener, size) + 1e-12)
    colour[0] = 0
    return fft.irfft(spectra * colour.astype(np.complex64), size), fft.irfft(spectra, size)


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


def iaaft(series: Singles, count: int, generator: np.random.Generator) -> Singles:
    """Rows with exactly the values of a standardised `series`, and nearly its spectrum.

    The series may be channels by samples, and then so is each row.
    """
    channels = np.atleast_2d(series)
    ranks = iaaft_ranks(channels, count, generator)
    return np.take_along_axis(np.sort(channels)[None], ranks, -1).reshape(count, *series.shape)


def iaaft_ranks(channels: Singles, count: int, generator: np.random.Generator) -> NDArray[Any]:
    """For each surrogate, channel and position, the rank of the value that stands there.

    Each round imposes the spectrum and then the values. Extrapolating between rounds would converge
    sooner, but to copies so like the series' own spectrum that tests reject twice as many true
    nulls.
    """
    size = channels.shape[1]
    wanted, ordered = fft.rfft(channels), np.sort(channels)
    spectra = wanted * random_phases(count, wanted.shape[1], generator)[:, None]
    keys = np.empty((count, *channels.shape), np.uint32 if size <= SHORT else np.uint64)
    places, error = (size - 1).bit_length(), np.inf
    for _ in range(MAX_ROUNDS):
        rows = fft.irfft(spectra, size)
        # Sorting keys that hold a value above its position is several times faster than `argsort`.
        _pack(rows, places, min(31, 8 * keys.itemsize - places), keys)
        keys.sort()
        _arrange(keys, places, ordered, rows)
        previous, error = error, _impose(wanted, fft.rfft(rows), spectra)
        if error >= SETTLED * previous:
            break
    ranks = np.empty(keys.shape, np.int64)
    np.put_along_axis(ranks, (keys & (2**places - 1)).astype(np.int64), np.arange(size), -1)
    return ranks


@compiled(fastmath={"reassoc", "contract", "nnan", "nsz"})
def _pack(rows: Singles, places: int, bits: int, keys: NDArray[Any]) -> None:
    for copy in range(rows.shape[0]):
        for channel in range(rows.shape[1]):
            row, own = rows[copy, channel], keys[copy, channel]
            reach = np.float32(1e-30)
            for i in range(row.size):
                reach = max(reach, abs(row[i]))
            scale = np.float32(0.499 * 2.0**bits) / reach
            for i in range(row.size):
                own[i] = np.int64(np.int32((row[i] + reach) * scale)) << places | i


@compiled
def _arrange(keys: NDArray[Any], places: int, ordered: Singles, rows: Singles) -> None:
    mask = np.uint64((1 << places) - 1)
    for copy in range(rows.shape[0]):
        for channel in range(rows.shape[1]):
            row, own, values = rows[copy, channel], keys[copy, channel], ordered[channel]
            for i in range(row.size):
                row[np.uint64(own[i]) & mask] = values[i]


@compiled(fastmath={"reassoc", "contract", "arcp", "nnan", "nsz"}, error_model="numpy")
def _impose(wanted: Spectra, reached: Spectra, spectra: Spectra) -> float:
    """Turn all channels of `wanted` by the one phase that brings them nearest to `reached`,
    which keeps the cross-spectra. Returns the spectral error of `reached`."""
    size, error = wanted.shape[1], 0.0
    real, imaginary = np.empty(size, np.float32), np.empty(size, np.float32)
    for copy in range(reached.shape[0]):
        real[:], imaginary[:], total = 1e-18, 0, np.float32(0)
        for channel in range(wanted.shape[0]):
            goal, now = wanted[channel], reached[copy, channel]
            for k in range(size):
                a, b, c, d = now[k].real, now[k].imag, goal[k].real, goal[k].imag
                apart = np.sqrt(a * a + b * b) - np.sqrt(c * c + d * d)
                total += apart * apart
                real[k] += a * c + b * d
                imaginary[k] += b * c - a * d
        for k in range(size):
            length = np.sqrt(real[k] * real[k] + imaginary[k] * imaginary[k]) + np.float32(1e-30)
            real[k], imaginary[k] = real[k] / length, imaginary[k] / length
        for channel in range(wanted.shape[0]):
            goal, turned = wanted[channel], spectra[copy, channel]
            for k in range(size):
                turned[k] = goal[k] * complex(real[k], imaginary[k])
        error += float(total)
    return float(np.sqrt(error))

"""Iterated amplitude-adjusted Fourier transform surrogates.

Schreiber and Schmitz, Phys. Rev. Lett. 77 (1996); for several channels, Physica D 142 (2000).
Each round imposes the spectrum and then the values. Extrapolating between rounds would converge
sooner, but to copies so like the series' own spectrum that tests reject twice as many true nulls.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from phasewatch.kernels.cache import compiled
from phasewatch.nature.surrogates.fourier import Singles, random_phases

Spectra = NDArray[np.complex64]

MAX_ROUNDS = 200
SETTLED = 0.985  # a round that leaves this share of the spectral error is the last
SHORT = 2**12  # up to this length, a 32-bit key has room for a position and 20 bits of value


def iaaft(series: Singles, count: int, generator: np.random.Generator) -> Singles:
    """Rows with exactly the values of a standardised `series`, and nearly its spectrum.

    The series may be channels by samples, and then so is each row.
    """
    channels = np.atleast_2d(series)
    ranks = iaaft_ranks(channels, count, generator)
    return np.take_along_axis(np.sort(channels)[None], ranks, -1).reshape(count, *series.shape)


def iaaft_ranks(channels: Singles, count: int, generator: np.random.Generator) -> NDArray[Any]:
    """For each surrogate, channel and position, the rank of the value that stands there."""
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

"""Surrogates: random copies of a series that are linear by construction."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from phasewatch.nature.autoregression import Autoregression

Singles = NDArray[np.float32]

BATCH_SAMPLES = 2**16
PHASES = np.exp(2j * np.pi * np.arange(256) / 256).astype(np.complex64)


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

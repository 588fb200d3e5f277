"""The latest samples in single precision, newest first, always in one piece."""

from typing import Any

import numpy as np

from phasewatch.kernels.compiling import COUNT, Record, inlined, kernel

LENGTH = 2048
_SLACK = 64  # samples that are written between two moves of the whole history


def history_of(length: int) -> np.dtype[Any]:
    return np.dtype([("count", COUNT), ("samples", "<f4", length + _SLACK)])


@kernel
def push(history: Record, value: Any) -> None:
    samples = history.samples
    if history.count % _SLACK == 0:
        for i in range(samples.size - _SLACK - 1, -1, -1):
            samples[i + _SLACK] = samples[i]
    history.count += 1
    samples[-history.count % _SLACK] = value


@inlined
def latest(history: Record) -> Any:
    start = -history.count % _SLACK
    return history.samples[start : start + min(history.count, history.samples.size - _SLACK)]

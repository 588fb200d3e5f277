"""How much memory sessions take and may take, and giving it back."""

import ctypes
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import psutil

from phasewatch.monitor.options import Setup
from phasewatch.prediction.options import ModelOptions
from phasewatch.prediction.predictor import Predictor

# Beside its predictor a channel has detectors, a window and a tail; a session has its objects.
CHANNEL_BYTES = 110_000
SESSION_BYTES = 20_000
TRIED_CHANNELS = 8  # a wider predictor is not built just to be measured
WORTH_RETURNING = 8 * 2**20


def size_of(setup: Setup) -> int:
    """The bytes that a session grows to."""
    channels = len(setup.watched)
    tried = min(channels, TRIED_CHANNELS)
    learnt = _predictor_bytes(setup.model, tried, len(setup.inputs)) * channels // tried
    return learnt + channels * CHANNEL_BYTES + SESSION_BYTES


@lru_cache(maxsize=256)
def _predictor_bytes(model: ModelOptions, channels: int, inputs: int) -> int:
    names = [str(column) for column in range(channels + inputs)]
    columns: dict[str, Any] = {"channels": names[:channels], "inputs": names[channels:]}
    return Predictor(**columns, **model.model_dump()).nbytes


def available(limit_file: Path = Path("/sys/fs/cgroup/memory.max")) -> int:
    """The machine's memory, or its container's limit if that is less."""
    total: int = psutil.virtual_memory().total
    try:
        return min(total, int(limit_file.read_text()))
    except (OSError, ValueError):  # no such controller, or a limit of "max"
        return total


def give_back() -> None:
    """glibc keeps freed memory for itself unless it is asked. Other allocators do not."""
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)

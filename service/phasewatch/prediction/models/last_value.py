"""The last sample, which is the best guess for a random walk."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from phasewatch.kernels.compiling import COUNT, Record, kernel
from phasewatch.prediction.history import past
from phasewatch.prediction.models.contract import Blueprint, Context
from phasewatch.signals.samples import Floats

VERSION = 1
PLAN = STATE = np.dtype([("unused", COUNT)])


def blueprint(settings: Mapping[str, Any]) -> Blueprint:
    return Blueprint()


@kernel
def step(plan: Record, state: Record, memory: Floats, history: Record, context: Context) -> float:
    return float(past(history)[0])

"""A channel's drivers: the one or two other columns that its nonlinear members read."""

import numpy as np

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import COUNT, REAL, Record, kernel
from phasewatch.signals.samples import Floats

MOST_DRIVERS = 2
REACH = 2048 + 32  # rows of a driver's past that may be read
FARTHEST = 30.0  # deviations at which another column is clipped, since it may have glitches

DRIVERS = np.dtype(
    [
        ("count", COUNT),
        ("key", COUNT),  # differs when the columns or their delays do
        ("head", COUNT),  # where the present row lies in every line
        ("starts", COUNT, MOST_DRIVERS),  # of each one's line, with its delay added
        ("levels", REAL, MOST_DRIVERS),
        ("scales", REAL, MOST_DRIVERS),
    ]
)


@kernel
def drive(drivers: Record, lines: Floats, driver: int, lag: int) -> float:
    """A driver's value `lag` rows ago, standardised."""
    value = lines[drivers.starts[driver] + drivers.head + lag]
    return clip((value - drivers.levels[driver]) * drivers.scales[driver], -FARTHEST, FARTHEST)

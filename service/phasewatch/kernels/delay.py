"""A delay line whose contents are always contiguous, newest first.

It is an array of its length plus SLACK, a multiple of 8 in all, and a clock that the caller raises
before each `push`. For a long past that is only read here and there, a ring is cheaper.
"""

from phasewatch.kernels.compiling import Vector, inlined, kernel
from phasewatch.kernels.lanes import WIDTH, load, store

SLACK = 128


@inlined
def recent(line: Vector, clock: int) -> Vector:
    """The contents of a delay line, newest first."""
    return line[SLACK - 1 - clock % SLACK :]


@kernel
def push(line: Vector, clock: int, value: float) -> None:
    """Put a value into a delay line, which moves once in SLACK samples."""
    if clock % SLACK == 0:
        for i in range(line.size - WIDTH, SLACK - 1, -WIDTH):
            store(line, i, load(line, i - SLACK))
    line[SLACK - 1 - clock % SLACK] = value

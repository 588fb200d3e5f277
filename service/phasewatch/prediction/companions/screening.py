"""Which other columns a channel reads: those whose past follows its errors.

Each review tests a fixed number of columns against every channel, so the cost grows only with the
channels. The evidence is the largest squared t statistic over the lags. Its variance comes from
the products themselves, so that neither a glitch nor a shared burst can raise it.
"""

import numpy as np

from phasewatch.kernels.compiling import Vector, entry_point
from phasewatch.kernels.lanes import WIDTH, fma, load, splat_like, total
from phasewatch.prediction.companions import lines
from phasewatch.prediction.companions.drivers import FARTHEST, MOST_DRIVERS
from phasewatch.prediction.companions.lines import LAGS

MOST_COMPANIONS = 8
LINK = np.dtype([("evidence", "<f4"), ("delay", "u1"), ("companion", "?"), ("driver", "?")])
"""What a channel knows of a column."""

_TESTED = 32  # columns a review
_ERROR_LAGS = 4  # of another channel's errors; the first lags of its steps count as prompt too
_SIGNIFICANT, _CHANCE = 30.0, 9.0  # t statistics of 5.5 and 3, squared
_DECAY = 0.98
_INCUMBENT = 2.0  # how much stronger the evidence for a column must be to replace another
_UNEXPLAINED = 0.4  # mean error over mean step
_EARLY = 2  # lags that are read before a dead time ends


@entry_point
def _evidence(errors: Vector, others: Vector, found: Vector) -> None:
    """Fill `found[channel, other, lag]` for the other's value `lag + 1` rows before an error."""
    for channel in range(len(errors)):
        own = errors[channel]
        for other in range(len(others)):
            earlier = others[other]
            for lag in range(found.shape[2]):
                sums = squares = splat_like(own, 0.0)
                for i in range(0, (own.size - LAGS) // WIDTH * WIDTH, WIDTH):
                    products = load(own, i) * load(earlier, i + 1 + lag)
                    sums, squares = sums + products, fma(products, products, squares)
                found[channel, other, lag] = total(sums) ** 2 / (total(squares) + 1e-30)


def warm_up() -> None:
    nothing = np.zeros((0, 0), np.float32)
    _evidence(nothing, nothing, nothing[None])


def screen(links: Vector, columns: Vector, head: int, turn: int) -> None:
    """Add to the evidence in `links`, which is channels by columns."""
    channels, width = links.shape
    errors = columns["lines"][:, lines.ERRORS][:, head:]
    tested = (turn * _TESTED + np.arange(min(_TESTED, width))) % width
    steps = -np.diff(columns["lines"][tested, head : head + errors.shape[1] + 1])
    errors, steps = _normalised(errors), _normalised(steps)
    by_steps = np.empty((channels, len(tested), LAGS), np.float32)
    by_errors = np.empty((channels, len(tested), _ERROR_LAGS), np.float32)
    _evidence(errors[width - channels :], steps, by_steps)
    _evidence(errors[width - channels :], errors[tested], by_errors)
    prompt = np.maximum(by_steps[..., :_ERROR_LAGS], by_errors).max(axis=2)
    found = np.maximum(prompt, by_steps.max(axis=2))

    known = links[:, tested]
    # A dead time is set when a column first shows its worth, unless members have used that up.
    first = (found > _SIGNIFICANT) & (known["evidence"] == 0) & ~known["driver"]
    late = np.maximum((by_steps > found[..., None] / 2).argmax(axis=2) - _EARLY, 0)
    known["delay"] = np.where(first, np.where(prompt < _CHANCE, late, 0), known["delay"])
    faded = np.maximum(_DECAY * known["evidence"], _SIGNIFICANT) * (known["evidence"] > 0)
    known["evidence"] = np.maximum(faded, found * (found > _SIGNIFICANT))
    links[:, tested] = known


def unexplained(columns: Vector, channels: int, head: int) -> Vector:
    """Whether each channel's own past says so little that drivers can do it no harm."""
    own = columns["lines"][-channels:]
    errors, steps = (
        own[:, lines.ERRORS][:, head:][:, : lines.PAGE],
        np.diff(own[:, head:][:, : lines.PAGE]),
    )
    sizes = [np.abs(series / lines.PAGE).sum(axis=1) for series in (errors, steps)]
    return np.asarray(sizes[0] > _UNEXPLAINED * sizes[1])


def choose(links: Vector, hopeful: Vector) -> None:
    """Mark each channel's companions and drivers.

    Inputs need no evidence to be companions, and nor does any column of a narrow table. The
    evidence misses rare and nonlinear effects, so an input also drives where that is `hopeful`.
    """
    channels, width = links.shape
    is_input = np.arange(width) < width - channels
    others = np.arange(width) != np.arange(width - channels, width)[:, None]
    evidence = links["evidence"]
    narrow = width - 1 <= MOST_COMPANIONS
    for role, most, eligible in (
        ("companion", MOST_COMPANIONS, is_input | narrow | (evidence > 0)),
        ("driver", MOST_DRIVERS, (is_input & hopeful) | (evidence > 0)),
    ):
        merit = (evidence + is_input * _CHANCE + 1) * np.where(links[role], _INCUMBENT, 1.0)
        merit *= others & (eligible | links[role])
        best = np.argsort(-merit, axis=1, kind="stable")[:, :most]
        links[role] = False
        np.put_along_axis(links[role], best, np.take_along_axis(merit, best, axis=1) > 0, axis=1)


def _normalised(series: Vector) -> Vector:
    sizes = np.abs(series / series.shape[1]).sum(axis=1, keepdims=True)
    scaled = np.divide(series, sizes, out=np.zeros_like(series), where=sizes > 0)
    return np.ascontiguousarray(scaled.clip(-FARTHEST, FARTHEST), np.float32)

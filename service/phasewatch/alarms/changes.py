"""The most likely step in a short run of figures, and how sure it is."""

from typing import NamedTuple

import numpy as np

from phasewatch.signals.samples import Floats

STRAY_WINDOW = 0.4  # taken off the later run: single figures have long tails, and means do not
PRIOR_WINDOWS = 4  # what the expected noise is worth beside the noise that was seen


class Step(NamedTuple):
    """A step from the mean of the figures before `position` to that of the rest."""

    position: int
    before: float
    after: float
    score: float  # in standard errors


def best_step(figures: Floats, noise: Floats, weights: Floats, least: float) -> Step:
    """The two-sample t statistic at its best split, among steps of at least `least`.

    `noise` is each figure's expected deviation, and `weights` the share of its window that the one
    before did not cover. A signal that proves more restless than expected needs a larger step.
    """
    sums = np.cumsum([np.ones_like(figures), weights, figures, figures**2, noise**2], axis=1)
    sides = np.array([sums[:, :-1], sums[:, -1:] - sums[:, :-1]])
    count, windows, total, squares, expected = sides.transpose(1, 0, 2)
    windows[1] += 1 - weights[1:]  # the first window of a run is new to it throughout
    means, expected = total / count, expected / count
    seen = (squares - total * means)[0] * windows[0] / count[0]
    variance = (PRIOR_WINDOWS * expected[0] + seen) / (PRIOR_WINDOWS + windows[0] - 1)
    later = np.maximum(variance, expected[1]) / (windows[1] - STRAY_WINDOW)
    error = np.sqrt(variance / windows[0] + later)
    size = np.abs(means[1] - means[0])
    scores = np.where(size >= least, size / error, 0)
    best = int(scores.argmax())
    return Step(best + 1, float(means[0, best]), float(means[1, best]), float(scores[best]))

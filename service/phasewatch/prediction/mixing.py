"""Weights for the members' predictions: never negative, and adding up to one.

Two rules run side by side. Stacking finds the weights with the least squared error over the last
thousand samples, so it uses members that are poor alone but err differently from the rest. The
race gives nearly everything to whoever was best in the last fifty, so it follows a sudden change
and is not held back by members that are thousands of times worse. The two then race each other.
"""

import math

import numpy as np

from phasewatch.prediction.kernels.arithmetic import clip
from phasewatch.prediction.kernels.compiling import REAL, Record, kernel
from phasewatch.prediction.ledger import MOST_MEMBERS
from phasewatch.signals.samples import Floats

_STACK_DECAY = 0.999
_RACE_DECAY = 0.98
_FINAL_DECAY = 0.997
_RIDGE = 3.0

MIXER = np.dtype(
    [
        ("products", REAL, (MOST_MEMBERS, MOST_MEMBERS)),  # of the members' scaled errors
        ("errors", REAL, MOST_MEMBERS),
        ("slopes", REAL, MOST_MEMBERS),
        ("losses", REAL, MOST_MEMBERS),
        ("stacked", REAL, MOST_MEMBERS),
        ("raced", REAL, MOST_MEMBERS),
        ("weights", REAL, MOST_MEMBERS),
        ("stack_loss", REAL),
        ("race_loss", REAL),
    ]
)


@kernel
def begin_mixing(mixer: Record, members: int) -> None:
    """Start with equal weights."""
    for i in range(members):
        mixer.stacked[i] = mixer.raced[i] = mixer.weights[i] = 1 / members


@kernel
def reweigh(mixer: Record, predictions: Floats, value: float, noise: float) -> None:
    """Learn from a sample. Errors count in units of the mix's `noise`, so old scales drop out."""
    members = predictions.size
    scale = 1 / math.sqrt(noise)
    stack_error = race_error = 0.0
    best = math.inf
    for i in range(members):
        error = clip((value - predictions[i]) * scale, -1e4, 1e4)
        stack_error += mixer.stacked[i] * error
        race_error += mixer.raced[i] * error
        mixer.errors[i] = clip(error, -50.0, 50.0)
        mixer.losses[i] = _RACE_DECAY * mixer.losses[i] + error * error + 1e-20
        # On a plateau all are exact, and the long-run error breaks the tie. Its cap, three samples'
        # worth, lets a member that was poor win as soon as it is good.
        mixer.raced[i] = mixer.losses[i] + min((1 - _STACK_DECAY) * mixer.products[i, i], 3.0)
        best = min(best, mixer.raced[i])
    mixer.stack_loss = _FINAL_DECAY * mixer.stack_loss + stack_error**2 + 1e-20
    mixer.race_loss = _FINAL_DECAY * mixer.race_loss + race_error**2 + 1e-20

    _restack(mixer, members)
    shares = 0.0
    for i in range(members):
        mixer.raced[i] = (best / mixer.raced[i]) ** 6
        shares += mixer.raced[i]
    trust = 1 / (1 + (mixer.stack_loss / mixer.race_loss) ** 24)
    for i in range(members):
        mixer.raced[i] /= shares
        mixer.weights[i] = clip(trust * mixer.stacked[i] + (1 - trust) * mixer.raced[i], 0.0, 1.0)


@kernel
def _restack(mixer: Record, members: int) -> None:
    """Two steps towards the least wᵀCw, each moving weight between the best pair of members."""
    products, weights, slopes = mixer.products, mixer.stacked, mixer.slopes
    for i in range(members):
        slope = _RIDGE * weights[i]
        for j in range(members):
            products[i, j] = _STACK_DECAY * products[i, j] + mixer.errors[i] * mixer.errors[j]
            slope += products[i, j] * weights[j]
        slopes[i] = slope
    for _ in range(2):
        taker = 0
        for i in range(members):
            if slopes[i] < slopes[taker]:
                taker = i
        giver, moved, saving = taker, 0.0, 0.0
        for i in range(members):
            curvature = (
                products[i, i] + products[taker, taker] - 2 * products[taker, i] + 2 * _RIDGE
            )
            descent = slopes[i] - slopes[taker]
            step = min(weights[i], descent / curvature)
            if step * (2 * descent - step * curvature) > saving:
                giver, moved, saving = i, step, step * (2 * descent - step * curvature)
        weights[taker] += moved
        weights[giver] -= moved
        for i in range(members):
            slopes[i] += moved * (products[taker, i] - products[giver, i])
        slopes[taker] += moved * _RIDGE
        slopes[giver] -= moved * _RIDGE

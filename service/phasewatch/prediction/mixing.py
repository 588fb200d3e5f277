"""Weights for the members' predictions: never negative, and adding up to one.

Two rules run side by side. Stacking finds the weights with the least squared error over the last
thousand samples, so it uses members that are poor alone but err differently from the rest. The
tracker gives nearly everything to whoever was best in the last fifty, so it follows a sudden change
and is not held back by members that are thousands of times worse. The better rule lately prevails.
"""

import math

import numpy as np

from phasewatch.kernels.arithmetic import clip
from phasewatch.kernels.compiling import REAL, Record, kernel
from phasewatch.prediction.losses import MOST_MEMBERS
from phasewatch.signals.samples import Floats

_STACK_DECAY = 0.999
_TRACK_DECAY = 0.98
_FINAL_DECAY = 0.997
_RIDGE = 3.0  # samples' worth of pull towards equal weights
_TRACK_POWER, _FINAL_POWER = 6, 24  # a weight falls with this power of the loss

MIXER = np.dtype(
    [
        ("products", REAL, (MOST_MEMBERS, MOST_MEMBERS)),  # of the members' scaled errors
        ("errors", REAL, MOST_MEMBERS),
        ("slopes", REAL, MOST_MEMBERS),
        ("losses", REAL, MOST_MEMBERS),
        ("stacked", REAL, MOST_MEMBERS),
        ("tracked", REAL, MOST_MEMBERS),
        ("weights", REAL, MOST_MEMBERS),
        ("stack_loss", REAL),
        ("track_loss", REAL),
    ]
)


@kernel
def begin_mixing(mixer: Record, members: int) -> None:
    """Start with equal weights."""
    for i in range(members):
        mixer.stacked[i] = mixer.tracked[i] = mixer.weights[i] = 1 / members


@kernel
def reweigh(mixer: Record, predictions: Floats, value: float, noise: float) -> None:
    """Learn from a sample. Errors count in units of the mix's `noise`, so old scales drop out."""
    members = predictions.size
    scale = 1 / math.sqrt(noise)
    stack_error = track_error = 0.0
    best = math.inf
    for i in range(members):
        error = clip((value - predictions[i]) * scale, -1e4, 1e4)
        stack_error += mixer.stacked[i] * error
        track_error += mixer.tracked[i] * error
        mixer.errors[i] = clip(error, -50.0, 50.0)
        mixer.losses[i] = _TRACK_DECAY * mixer.losses[i] + error * error + 1e-20
        # On a plateau all are exact, and the long-run error breaks the tie. Its cap, three samples'
        # worth, lets a member that was poor win as soon as it is good.
        mixer.tracked[i] = mixer.losses[i] + min((1 - _STACK_DECAY) * mixer.products[i, i], 3.0)
        best = min(best, mixer.tracked[i])
    mixer.stack_loss = _FINAL_DECAY * mixer.stack_loss + stack_error**2 + 1e-20
    mixer.track_loss = _FINAL_DECAY * mixer.track_loss + track_error**2 + 1e-20

    _restack(mixer, members)
    shares = 0.0
    for i in range(members):
        mixer.tracked[i] = (best / mixer.tracked[i]) ** _TRACK_POWER
        shares += mixer.tracked[i]
    trust = 1 / (1 + (mixer.stack_loss / mixer.track_loss) ** _FINAL_POWER)
    for i in range(members):
        mixer.tracked[i] /= shares
        mixer.weights[i] = clip(trust * mixer.stacked[i] + (1 - trust) * mixer.tracked[i], 0.0, 1.0)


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

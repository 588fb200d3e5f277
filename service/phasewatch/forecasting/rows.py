"""The four numbers that a channel has for each row, before and after the forecaster's pass.

The one-step models write a `Step`, and the forecaster puts an `Answer` in its place.
"""

import math

from phasewatch.kernels.compiling import Struct

LEARN = 0  # a sound sample
FOLLOW = 1  # a sound sample after a break, whose error says nothing about the models
IMPUTE = 2  # missing or suspect: the prediction takes its place
WAIT = 3  # the models stand still

NOT_DUE = math.inf
"""In place of a sample: this channel has none in this row, and misses none."""


class Step(Struct):
    next: float  # in the caller's units
    residual: float  # of this sample, in working units
    action: float  # one of the four above
    unit: float  # working units are the caller's times this


class Answer(Struct):
    next: float
    lower: float
    upper: float
    score: float

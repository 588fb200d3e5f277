"""The registry: which members each kind of predictor has, and the kernel that runs each one."""

import numpy as np

from phasewatch.prediction.history import past
from phasewatch.prediction.kernels.compiling import COUNT, Record, kernel
from phasewatch.prediction.models import analogue, echo, grbf, linear, prnn, prnn_paper
from phasewatch.prediction.models.contract import Blueprint, Lesson
from phasewatch.prediction.options import (
    AutoOptions,
    GrbfOptions,
    LinearOptions,
    ModelOptions,
    PrnnOptions,
)
from phasewatch.signals.samples import Floats

_LAST_VALUE = Blueprint(0, {}, np.dtype([]), 0, {})

_FIELDS = {"model": COUNT, "start": COUNT, "stop": COUNT}
for _model in (linear, prnn, prnn_paper, grbf, analogue, echo):
    _FIELDS |= _model.SETTINGS
PLAN = np.dtype(list(_FIELDS.items()))
"""A member's model, its part of the memory, and its settings. It comes from the options alone."""


def blueprints(options: ModelOptions) -> dict[str, Blueprint]:
    """The members of a predictor by name. The first leads: others may correct its prediction."""
    sizes = options.model_dump(exclude={"kind", "coverage", "form"}, exclude_none=True)
    match options:
        case LinearOptions():
            return {"linear": linear.blueprint(**sizes)}
        case PrnnOptions():
            return {"prnn": (prnn_paper if options.form == "paper" else prnn).blueprint(**sizes)}
        case GrbfOptions():
            return {"grbf": grbf.blueprint(**sizes)}
        case AutoOptions():
            return {
                "linear": linear.blueprint(lags=128, forgetting=0.9995),
                "linear-fast": linear.blueprint(lags=24, forgetting=0.993),
                "prnn": prnn.blueprint(modules=2, neurons=9, taps=6, fir_taps=14),
                **blueprints(GrbfOptions()),
                "analogue-short": analogue.blueprint(4096, neighbours=8, order=1, forgetting=0.7),
                "analogue-long": analogue.blueprint(4096, neighbours=8, order=0, forgetting=0.95),
                "analogue-near": analogue.blueprint(256, neighbours=3, order=0, forgetting=0.95),
                "analogue-alone": analogue.blueprint(1024, 4, order=1, forgetting=0.5, alone=True),
                "echo": echo.blueprint(),
                "last-value": _LAST_VALUE,
            }


@kernel
def step(plan: Record, memory: Floats, history: Record, lesson: Lesson) -> float:
    """Run one member for one sample."""
    if plan.model == linear.MODEL:
        return linear.step(plan, memory, history, lesson)
    if plan.model == prnn.MODEL:
        return prnn.step(plan, memory, history, lesson)
    if plan.model == prnn_paper.MODEL:
        return prnn_paper.step(plan, memory, history, lesson)
    if plan.model == grbf.MODEL:
        return grbf.step(plan, memory, history, lesson)
    if plan.model == analogue.MODEL:
        return analogue.step(plan, memory, history, lesson)
    if plan.model == echo.MODEL:
        return echo.step(plan, memory, history, lesson)
    return float(past(history)[0])

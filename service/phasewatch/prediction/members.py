"""The registry: which members each kind of predictor has, and the kernel that runs each one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from phasewatch.kernels.compiling import COUNT, REAL, Record, inlined, overlay
from phasewatch.prediction.models import analogue, echo, grbf, last_value, linear, prnn, prnn_paper
from phasewatch.prediction.models.contract import Context, Model
from phasewatch.signals.samples import Floats


class Member(NamedTuple):
    model: Model
    settings: Mapping[str, Any] = {}
    idle_below: float = 0.0
    """With less of the mix than this, it is mostly told to idle."""


def _analogue(reach: int, neighbours: int, **settings: float) -> Member:
    return Member(analogue, {"reach": reach, "neighbours": neighbours, **settings})


AUTO = {
    "linear": Member(linear, {"lags": 128, "forgetting": 0.9995}),
    "linear-fast": Member(linear, {"lags": 24, "forgetting": 0.993}),
    "prnn": Member(prnn, {"modules": 2, "neurons": 9, "taps": 6, "fir_taps": 14}, idle_below=0.3),
    "grbf": Member(grbf, {"terms": 128, "dimension": 8, "order": 2}, idle_below=0.3),
    "analogue-short": _analogue(4096, neighbours=8, order=1, forgetting=0.7),
    "analogue-long": _analogue(4096, neighbours=8, order=0, forgetting=0.95),
    "analogue-near": _analogue(256, neighbours=3, order=0, forgetting=0.95),
    "analogue-alone": _analogue(1024, neighbours=4, order=1, forgetting=0.5, alone=True),
    "echo": Member(echo),
    "last-value": Member(last_value),
}
"""The members of `auto`. The first leads: others may correct its prediction."""

ALONE: dict[str, Model] = {"linear": linear, "prnn": prnn, "paper": prnn_paper, "grbf": grbf}
"""The one model of each other kind, or of a form of it."""

MODELS = list(dict.fromkeys([*ALONE.values(), *(member.model for member in AUTO.values())]))

PLACE = np.dtype([("model", COUNT), ("start", COUNT), ("stop", COUNT), ("idle_below", REAL)])
"""How a member's plan begins: its index in MODELS, and its part of a channel's memory."""
SETTINGS_AT = PLACE.itemsize // 8


def members(options: Mapping[str, Any]) -> dict[str, Member]:
    """The members of a predictor with these options, by name."""
    kind = options["kind"]
    if kind == "auto":
        return dict(AUTO)
    model = ALONE.get(options.get("form", kind), ALONE[kind])
    settings = {name: options[name] for name in model.PLAN.names or () if name in options}
    return {kind: Member(model, settings)}


def _dispatcher(models: Sequence[Model]) -> Callable[[int, Floats, Floats, Record, Context], float]:
    """A kernel that runs `models[index]`. Numba cannot index a list of functions and be cached."""
    *earlier, model = models
    own, settings, state, last = model.step, model.PLAN, model.STATE, len(earlier)

    @inlined
    def run(index: int, plan: Floats, memory: Floats, history: Record, context: Context) -> float:
        return own(overlay(plan, settings), overlay(memory, state), memory, history, context)

    if not earlier:
        return run
    others = _dispatcher(earlier)

    @inlined
    def choose(
        index: int, plan: Floats, memory: Floats, history: Record, context: Context
    ) -> float:
        if index == last:
            return run(index, plan, memory, history, context)
        return others(index, plan, memory, history, context)

    return choose


step = _dispatcher(MODELS)

"""Online signal prediction and nonlinearity drift detection."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from phasewatch.monitor.scan import detect, scan
    from phasewatch.nature.analysis import analyze
    from phasewatch.nature.curve import dvv_curve
    from phasewatch.nature.surrogates import surrogate_test, surrogates
    from phasewatch.prediction.predictor import Predictor

__all__ = ["Predictor", "analyze", "detect", "dvv_curve", "scan", "surrogate_test", "surrogates"]

# Imported on first use, so that `phasewatch --help` does not wait for Numba.
_HOMES = {
    "Predictor": "prediction.predictor",
    "analyze": "nature.analysis",
    "detect": "monitor.scan",
    "dvv_curve": "nature.curve",
    "scan": "monitor.scan",
    "surrogate_test": "nature.surrogates",
    "surrogates": "nature.surrogates",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

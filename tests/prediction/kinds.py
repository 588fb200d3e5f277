"""The models that the shared suites run over, and the measures that they use."""

import numpy as np
import pytest

from phasewatch import Predictor
from phasewatch.prediction.options import MODELS

VARIANTS = [{"kind": kind} for kind in MODELS] + [
    {"kind": "prnn", "form": "paper"},
    {"kind": "prnn", "form": "paper", "fir_taps": 0, "learning_rate": 10},
    {"kind": "prnn", "modules": 1, "neurons": 1, "taps": 1, "fir_taps": 0},
    {"kind": "linear", "lags": 1, "forgetting": 1},
    {"kind": "linear", "lags": 100, "forgetting": 0.9},
    {"kind": "grbf", "terms": 3, "dimension": 1, "order": 3},
]

every_kind = pytest.mark.parametrize("kind", MODELS)
every_variant = pytest.mark.parametrize(
    "options", VARIANTS, ids=lambda options: "-".join(map(str, options.values()))
)


def gain(kind, values, start=None, stop=None, **options):
    """A fresh predictor's gain in dB on values[start:stop]; by default the last 80%."""
    predictions = Predictor(kind, **options).run(values).next
    assert np.isfinite(predictions).all()
    part = slice(start or len(values) // 5, stop)
    errors = (values - np.roll(predictions, 1))[part]
    return 10 * np.log10(np.nanvar(values[part]) / np.nanmean(errors**2))


def plant(n, delay=0, seed=0):
    """Rows of a nonlinear plant's output and the random input that drives it."""
    rng = np.random.default_rng(seed)
    drive, output = rng.uniform(-1, 1, n), 0.01 * rng.standard_normal(n)
    for t in range(delay + 2, n):
        u = drive[t - 1 - delay]
        output[t] += 0.6 * output[t - 1] + u + 0.8 * u * u - 0.3 * output[t - 1] * u
    return np.column_stack([output, drive])

"""Records `first_format.npz`: predictors saved by release 0.1.0, and how they went on.

Run it with that release installed, and never with a later one.
"""

import json
from pathlib import Path

import numpy as np

from benchmarks.signals import mackey_glass, with_noise
from phasewatch import Predictor

FILE = Path(__file__).with_name("first_format.npz")
CASES = {  # options, and samples learnt
    "auto": ({}, 9000),
    "linear": ({"kind": "linear", "lags": 20, "forgetting": 1}, 9000),
    "prnn": ({"kind": "prnn", "neurons": 5, "coverage": 0.8}, 9000),
    "paper": ({"kind": "prnn", "form": "paper"}, 700),
    "grbf": ({"kind": "grbf", "terms": 40}, 18),
    "unopened": ({"kind": "linear"}, 5),
    "empty": ({"kind": "linear"}, 0),
}

if __name__ == "__main__":
    signal = (500 + 100 * with_noise(mackey_glass(13_000, tau=30), 45)).round(3)
    signal[[8500, 8501, 8990]] = np.nan
    arrays, facts = {"signal": signal}, {}
    for name, (options, count) in CASES.items():
        predictor = Predictor(**options)
        predictor.run(signal[:count])
        arrays[name] = np.frombuffer(predictor.to_bytes(), np.uint8)
        report, later = predictor.report().model_dump(), signal[count : count + 4000]
        errors = later[1:] - predictor.run(later).next[:-1]
        facts[name] = {"report": report, "error": np.mean(errors**2)}
    np.savez_compressed(FILE, facts=json.dumps(facts), **arrays)

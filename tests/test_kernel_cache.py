"""A first start, which compiles, gives the same numbers as the later ones, which do not.

The engine takes too long to compile here. It leaves the compiler no freedom to reorder arithmetic,
so one kernel of its kind stands for it, beside kernels that do leave that freedom.
"""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import uncompiled

SCRIPT = """
import hashlib
import numpy as np
from benchmarks.signals import ar, henon
from phasewatch import analyze, precompiling
from phasewatch.prediction.companions.panel import _evidence
from phasewatch.forecasting.decomposition import profile

precompiling.HELPERS.enabled = False  # or this process would load some kernels, not compile them
values = np.concatenate([henon(1000), np.exp(ar(1000) / 3).round(1), ar(1001)])
values[5::97] = np.nan
for window in np.array_split(values, 3):
    print(analyze(window).model_dump_json(), analyze(window, dimension=3).model_dump_json())
series, found = ar(1024).astype(np.float32).reshape(2, -1), np.zeros((2, 2, 8), np.float32)
_evidence(series, series, found)
for result in (found, np.hstack(profile(np.resize(ar(24), 1000) + ar(1000), 24.0))):
    assert result.any()
    print(hashlib.sha256(result).hexdigest())
"""


def test_fresh_and_cached_kernels_agree_to_the_bit(tmp_path):
    env = {**os.environ, **uncompiled(tmp_path)}
    fresh, cached = (
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT], env=env, cwd=Path(__file__).parents[1]
        )
        for _ in range(2)
    )
    assert list(tmp_path.rglob("*.nbc"))
    assert fresh == cached

"""Steady signals and the faults that befall them, for alarms. The tests use them too."""

import numpy as np
from scipy.signal import lfilter

from benchmarks.signals import ar, henon, mackey_glass


def _seed(random):
    return int(random.integers(2**31))


def _day(n, rows=288):
    return np.maximum(0, np.sin(2 * np.pi * np.arange(n) / rows))


STEADY = {
    "White noise": lambda n, random: random.normal(size=n),
    "AR(4)": lambda n, random: ar(n, seed=_seed(random)),
    "AR(1) at 0.99": lambda n, random: ar(n, (0.99,), _seed(random)),
    "Student's t, 3 degrees": lambda n, random: random.standard_t(3, n),
    "AR(1) of t, 4 degrees": lambda n, random: lfilter([1], [1, -0.7], random.standard_t(4, n)),
    "Log-normal": lambda n, random: random.lognormal(size=n),
    "Counts, mean 3": lambda n, random: random.poisson(3, n).astype(float),
    "Counts, mean 0.05": lambda n, random: random.poisson(0.05, n).astype(float),
    "Counts by day, zero by night": lambda n, random: random.poisson(50 * _day(n)).astype(float),
    "Sine in noise": lambda n, random: np.sin(np.arange(n) / 8) + random.normal(0, 0.1, n),
    "A spike every 288 rows": lambda n, random: random.normal(20 * (np.arange(n) % 288 == 150)),
    "Hénon map": lambda n, random: henon(n, _seed(random)),
    "Mackey-Glass": lambda n, random: mackey_glass(n, _seed(random), every=2),
}
NORMAL = {
    name: STEADY[name]
    for name in ("White noise", "AR(4)", "Student's t, 3 degrees", "Sine in noise", "Hénon map")
}


def _from_onset(change):
    def fault(values, onset):
        return np.r_[values[:onset], change(values[onset:], values[:onset])]

    return fault


FAULTS = {
    "Frozen": _from_onset(lambda after, before: np.full_like(after, before[-1])),
    "Missing": _from_onset(lambda after, before: np.full_like(after, np.nan)),
    "A step of 6 deviations": _from_onset(lambda after, before: after + 6 * before.std()),
    "Three times as loud": _from_onset(lambda after, before: 3 * after - 2 * before.mean()),
    "A third as loud": _from_onset(lambda after, before: (after + 2 * before.mean()) / 3),
}

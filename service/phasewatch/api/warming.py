"""Runs every kernel once, so that no caller waits while Numba compiles or loads one."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from phasewatch.monitor.scan import scan
from phasewatch.nature import analysis
from phasewatch.nature.options import MIN_WINDOW
from phasewatch.prediction import predictor

ROWS = 2 * MIN_WINDOW

under_way = threading.Lock()


def warm_up() -> None:
    with under_way:
        _run_kernels()


def _run_kernels() -> None:
    predictor.warm_up()
    analysis.warm_up()
    values = np.random.default_rng(0).standard_normal((ROWS, 3))
    times = np.delete(np.arange(ROWS + 2.0), [ROWS // 4, ROWS // 4 + 1])
    limits = {"value": (None, 2.0)}
    with ThreadPoolExecutor(1) as here:  # or helper processes would be the ones to warm up
        scan(values, channels=["a", "b"], inputs=["u"], times=times, alarms=True, executor=here)
        scan(values[:, 0], kinds={"value": "counter"}, limits=limits, executor=here)
    analysis.analyze(values[:, :2], surrogates=19)
    analysis.analyze(values[:, 0], inputs=values[:, 1], surrogates=19)
    trained = predictor.Predictor()
    trained.run(values[:, 0])
    trained.forecast(2, interval=True)

"""What `detect` costs with everything on, and what a second core gains.

python -m benchmarks.detect_speed --data DIR
"""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from benchmarks.families import load
from benchmarks.publishing import publish
from phasewatch import detect

SAMPLES = 250_000  # of a corpus, from recordings that are spread over it
CORPORA = ("fibrillation", "shapes", "nab", "cloud", "tapwater", "waterworks", "wells", "pump")


def recordings(data, name):
    if name not in CORPORA:
        return [load(data / "signals" / f"{name}.csv")]
    with np.load(data / "incidents" / f"{name}.npz") as arrays:
        keys = [key.removesuffix(":windows") for key in arrays.files if key.endswith(":windows")]
        found = [arrays[key].astype(float) for key in keys]
    stride = -(-sum(values.size for values in found) // SAMPLES)
    return [values[: SAMPLES * len(values) // values.size] for values in found[::stride]]


def cpu_seconds():
    """Those of helper processes too."""
    helpers = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(helper.cpu_times()[:2]) for helper in helpers)


def costs(data, names, cpus):
    """Microseconds a sample, of CPU and elapsed, in a process that is held to so many CPUs."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cpus])
    detect(np.random.default_rng(0).standard_normal((10_000, 2)).round(1))  # loads the kernels
    found = []
    for name in names:
        tables = recordings(data, name)
        began = np.array([cpu_seconds(), time.perf_counter()])
        for values in tables:
            detect(values)
        spent = np.array([cpu_seconds(), time.perf_counter()]) - began
        found.append(1e6 * spent / sum(values.size for values in tables))
    return found


def rows(data, names):
    runs = []
    for cpus in (1, 2):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            runs.append(process.submit(costs, data, names, cpus).result())
    for name, (cpu, one), (_, two) in zip(names, *runs, strict=True):
        yield f"`{name}`", f"{cpu:.1f}", f"{two:.1f}", f"{one / two:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public signals")
    parser.add_argument("names", nargs="*", default=["ecg_mitdb100", *CORPORA])
    given = parser.parse_args()
    headings = "Recordings", "CPU on one core, µs a sample", "Elapsed on two", "Times as fast"
    publish("detect cost", headings, rows(given.data, given.names))

"""Time `analyze` beside the textbook DVV test in vectorised NumPy, and as windows grow."""

import argparse
import statistics
import subprocess
import sys
import time
import tracemalloc

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.spatial.distance import cdist

from benchmarks.publishing import publish
from benchmarks.signals import ar, henon, mackey_glass, with_noise
from phasewatch import analyze
from phasewatch.nature.analysis import warm_up
from phasewatch.nature.options import MAX_WINDOW

SCANNED = 200  # windows
HELPER_START = 4  # seconds


def numpy_iaaft(values, count, rng):
    """All surrogates at once, until the spectral error falls by less than 1%."""
    amplitudes, ordered = np.abs(fft.rfft(values)), np.sort(values)
    rows, error = rng.permuted(np.tile(values, (count, 1)), axis=1), np.inf
    for _ in range(50):
        spectra = fft.rfft(rows)
        sizes = np.abs(spectra)
        previous, error = error, np.linalg.norm(sizes - amplitudes)
        if error > 0.99 * previous:
            break
        shaped = fft.irfft(spectra * (amplitudes / (sizes + 1e-300)), values.size)
        np.put_along_axis(rows, np.argsort(shaped), ordered, axis=1)
    return rows


def numpy_curve(values, references=200, points=25):
    """One `cdist` and three `bincount`s, with no loop over references or radii."""
    vectors, targets = sliding_window_view(values[:-1], 2), values[2:]
    apart = cdist(vectors[np.linspace(0, targets.size - 1, references).astype(int)], vectors)
    radii = apart.mean() + apart.std() * np.linspace(-2, 2, points)
    shells = np.ceil((apart - radii[0]) / (radii[1] - radii[0])).clip(0, points).astype(np.intp)
    cells = (shells + (points + 1) * np.arange(references)[:, None]).ravel()
    count, total, squares = (
        np.bincount(cells, weights, references * (points + 1)).reshape(references, -1).cumsum(1)
        for weights in (None, np.tile(targets, references), np.tile(targets**2, references))
    )
    counted = count >= 30
    with np.errstate(invalid="ignore", divide="ignore"):
        variances = np.where(counted, (squares - total**2 / count) / (count - 1), 0)
        return (variances.sum(0) / counted.sum(0))[:points] / values.var(ddof=1)


def numpy_test(values, surrogates=99):
    """The p-value of the textbook test: dimension 2, 200 references, 25 radii."""
    copies = numpy_iaaft(values, surrogates, np.random.default_rng(0))
    curves = np.array([numpy_curve(series) for series in (values, *copies)])
    curves = curves[:, np.isfinite(curves).all(0)]
    gaps = np.square(curves - curves.mean(0)).mean(1)
    return np.mean(gaps >= gaps[0])


def milliseconds(clock, repeats, work, *arguments, **options):
    times = []
    for _ in range(repeats):
        began = clock()
        work(*arguments, **options)
        times.append(clock() - began)
    return 1000 * statistics.median(times)


def peak_megabytes(values):
    tracemalloc.start()
    analyze(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def noisy(size, seed):
    """The slowest kind: nonlinear, yet worth testing again for artefacts."""
    return with_noise(mackey_glass(size, seed), 20)


def peer_rows(clock):
    for size in (1000, 4096):
        peer = milliseconds(clock, 3, numpy_test, ar(size, seed=size))
        for name, source in (("AR(4)", ar), ("Hénon", henon), ("Mackey-Glass at 20 dB", noisy)):
            values = source(size, seed=size)
            ours = milliseconds(clock, 9, analyze, values)
            textbook = milliseconds(clock, 3, analyze, values, method="textbook")
            times = f"{peer:.0f} ms", f"{ours:.1f} ms", f"{peer / ours:.1f}", f"{textbook:.0f} ms"
            yield f"{name}, {size:,}", *times


def growth_rows(clock):
    for size in (1000, 10_000, MAX_WINDOW):
        values = henon(size, seed=1)
        ours = milliseconds(clock, 3, analyze, values)
        cost = f"{ours:.0f} ms", f"{1000 * ours / size:.1f} µs", f"{peak_megabytes(values):.1f} MB"
        yield f"{size:,}", *cost


def scan_milliseconds(cpus, alarms):
    """A window's share of a scan, in a new process that is held to this many CPUs."""
    script = f"""
import os, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cpus}])
from benchmarks.signals import ar
from phasewatch import scan
values = ar(1000 * {SCANNED})
scan(values[:80_000], window=1000, alarms={alarms})
time.sleep({HELPER_START if cpus > 1 else 0})
began = time.perf_counter()
scan(values, window=1000, alarms={alarms})
print(time.perf_counter() - began)
"""
    return 1000 * float(subprocess.check_output([sys.executable, "-c", script])) / SCANNED


def scan_rows():
    for name, alarms in (("`scan`", True), ("`scan(alarms=False)`", False)):
        one, two = (scan_milliseconds(cpus, alarms) for cpus in (1, 2))
        yield name, f"{one:.1f} ms", f"{two:.1f} ms", f"{one / two:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    busy = parser.parse_args().cpu
    clock = time.process_time if busy else time.perf_counter
    warm_up()
    headings = "Window", "NumPy textbook test", "`analyze`", "Times as fast", "Our textbook test"
    publish("analysis", headings, peer_rows(clock))
    headings = "Samples", "`analyze`", "A sample", "Peak memory"
    publish("analysis growth", headings, growth_rows(clock))
    if not busy:
        publish("scan", ("A window of", "One core", "Two cores", "Times as fast"), scan_rows())


if __name__ == "__main__":
    main()

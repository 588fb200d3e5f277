"""The researcher's tools: error rates, power, and iAAFT beside other packages.

python -m benchmarks.research [--trials N] [--only speed|rates]
"""

import argparse
import time
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.signal import lfilter

from benchmarks.loops import CONDITIONS, loop
from benchmarks.publishing import publish
from benchmarks.signals import ar, henon, mackey_glass
from phasewatch import analyze, surrogate_test, surrogates

FIRST_SEED = 1000  # lower ones guided the design


def mixed_noise(n, seed, channels=3):
    """Linear channels: resonances, mixed and delayed."""
    rng = np.random.default_rng(seed)
    poles = rng.uniform(0.3, 0.98, channels) * np.exp(1j * rng.uniform(0.05, 2.5, channels))
    noise = rng.standard_normal((channels, n + 200))
    sources = np.array(
        [lfilter([1], np.poly([p, p.conj()]).real, e) for p, e in zip(poles, noise, strict=True)]
    )
    sources /= sources.std(axis=1, keepdims=True)
    now, late = rng.standard_normal((2, channels, channels))
    return (now @ sources + late @ np.roll(sources, rng.integers(1, 5), 1)).T[200:]


def as_complex(rows):
    return rows[:, 0] + 1j * rows[:, 1]


def coupled(n, seed):
    """Two channels that are each linear alone: the second follows the first one's size."""
    rng = np.random.default_rng(seed)
    driver = lfilter([1], [1, -rng.uniform(0, 0.8)], rng.standard_normal(n + 1))
    return np.column_stack([driver[1:], np.abs(driver[:-1]) + rng.standard_normal(n)])


def ikeda(n, seed):
    rng = np.random.default_rng(seed)
    orbit = [complex(*rng.uniform(0, 0.3, 2))]
    while len(orbit) < n + 100:
        orbit.append(1 + 0.9 * orbit[-1] * np.exp(0.4j - 6j / (1 + abs(orbit[-1]) ** 2)))
    return np.array(orbit[100:]) + 0.1 * as_complex(rng.standard_normal((n, 2)))


def cycles(n, seed, memory=0.0):
    """Bumps whose heights are independent or, with `memory`, follow each other."""
    rng = np.random.default_rng(seed)
    heights = 1 + 0.1 * lfilter([1], [1, -memory], rng.standard_normal(n // 20 + 1))
    return np.outer(heights, -(np.sin(np.pi * np.arange(20) / 20) ** 2)).ravel()[:n]


def orbit(n, seed, memory=0.0):
    """A tone in white or, with `memory`, correlated noise."""
    rng = np.random.default_rng(seed)
    noise = lfilter([1], [1, -memory], rng.standard_normal(n))
    return np.sin(np.arange(n) / rng.uniform(3, 6)) + 0.2 * noise / noise.std()


def lag_one(series):
    return np.corrcoef(series[1:], series[:-1])[0, 1]


def asymmetry(series):
    return np.mean(np.diff(series) ** 3)


def likeness(series):
    return np.mean(np.abs(series[20:] - series[:-20]))


def roughness(series):
    return np.std(np.diff(series, 2))


def white(n, seed):
    return np.random.default_rng(seed).exponential(size=n)


def distorted(n, seed):
    return np.exp(0.5 * (series := ar(n, seed=seed)) / series.std())


# For each kind: a statistic, a signal that obeys its null hypothesis, and one that does not.
NULLS = {
    "shuffled": (lag_one, white, lambda n, seed: ar(n, seed=seed)),
    "phase": (asymmetry, lambda n, seed: ar(n, seed=seed), lambda n, seed: henon(n, seed=seed)),
    "aaft": (asymmetry, distorted, lambda n, seed: henon(n, seed=seed)),
    "iaaft": (asymmetry, distorted, lambda n, seed: henon(n, seed=seed)),
    "cycles": (likeness, cycles, partial(cycles, memory=0.9)),
    "pseudo-periodic": (roughness, orbit, partial(orbit, memory=0.9)),
}
JOINT = {
    "Three linear channels": mixed_noise,
    "The same through `exp` and rounding": lambda n, seed: np.exp(mixed_noise(n, seed) / 4).round(
        2
    ),
    "Eight linear channels": partial(mixed_noise, channels=8),
    "Complex linear noise": lambda n, seed: as_complex(mixed_noise(n, seed, 2)),
    "A channel that follows another's size": coupled,
    "Complex Ikeda map in noise": ikeda,
}


def share(found):
    return f"{np.mean(list(found)):.1%}"


def rates(trials):
    seeds = range(FIRST_SEED, FIRST_SEED + trials)

    def rejected(kind, statistic, source):
        tests = (surrogate_test(source(1000, s), statistic, kind, 39, s) for s in seeds)
        return share(test.p_value <= 0.05 for test in tests)

    def nonlinear(judge):
        for n in (300, 1000, 4000):
            yield share(judge(n, seed).verdict == "nonlinear" for seed in seeds)

    def respond(condition, n, seed):
        measured, output = loop(condition, n, seed)
        return analyze(measured.round(2), inputs=output.round(2))

    publish(
        "surrogate-rates",
        ["Kind", "Rejected under its null", "Rejected otherwise"],
        ((f"`{k}`", *(rejected(k, f, s) for s in sources)) for k, (f, *sources) in NULLS.items()),
    )
    judges = {name: lambda n, s, f=source: analyze(f(n, s)) for name, source in JOINT.items()}
    judges |= {f"Loop: {condition}": partial(respond, condition) for condition in CONDITIONS}
    rows = ((name, *nonlinear(judge)) for name, judge in judges.items())
    publish("joint-rates", ["Called nonlinear", "300 rows", "1,000", "4,000"], rows)


def spectral_error(copies, series):
    wanted = np.abs(np.fft.rfft(series - series.mean()))
    reached = np.abs(np.fft.rfft(copies - series.mean()))
    return np.linalg.norm(reached - wanted, axis=1).mean() / np.linalg.norm(wanted)


def peers():
    """Each takes a series, a count and a number of iterations."""
    found = {}
    with suppress(ImportError):
        from neurokit2 import signal_surrogate

        found["NeuroKit2"] = lambda x, count, rounds: np.array(
            [signal_surrogate(x, "IAAFT", max_iter=rounds) for _ in range(count)]
        )
    with suppress(ImportError):
        from pyunicorn.timeseries import Surrogates

        found["pyunicorn"] = lambda x, count, rounds: Surrogates(
            np.tile(x, (count, 1)), silence_level=2
        ).refined_AAFT_surrogates(rounds)
    return found


def timed(draw, series, count):
    started = time.perf_counter()
    copies = draw(series, count=count)
    return count / (time.perf_counter() - started), spectral_error(copies, series)


def speed():
    """A peer gets the fewest iterations that reach our error or, failing that, nearly its best."""
    sources = {"AR(4)": ar, "Mackey-Glass": mackey_glass}
    for name, n in ((name, n) for name in sources for n in (1000, 16_384)):
        series = sources[name](n, seed=7)
        surrogates(series, count=2)
        ours, error = timed(surrogates, series, 1_000_000 // n)
        results = []
        for peer, draw in peers().items():
            count = max(3, 20_000 // n)
            runs = [timed(partial(draw, rounds=r), series, count) for r in (4, 8, 16, 32, 64)]
            goal = max(error, 1.1 * min(reached for _, reached in runs))
            results.append((*next(run for run in runs if run[1] <= goal), peer))
        for theirs, reached, peer in sorted(results)[-1:]:
            cells = f"{ours:,.0f}", f"{error:.2%}", f"{ours / theirs:.1f}× {peer}", f"{reached:.2%}"
            yield f"{name}, {n:,}", *cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--only", choices=["speed", "rates"])
    arguments = parser.parse_args()
    if arguments.only != "speed":
        rates(arguments.trials)
    if arguments.only != "rates":
        publish("iaaft-speed", ["Series", "A second", "Error", "Lead", "Its error"], speed())


if __name__ == "__main__":
    main()

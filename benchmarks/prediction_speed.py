"""Time and memory of each predictor, beside its peer in the same run.

python -m benchmarks.prediction_speed [--data DIR] [--samples 2000000]
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks import held_out
from benchmarks.measuring import medians, seconds, signal
from benchmarks.peers import padasip_rls, reservoirpy_esn
from benchmarks.publishing import publish
from phasewatch import Predictor
from phasewatch.prediction.predictor import warm_up

SIZE = 10_000


def beside_peers(values):
    standard = (values - values.mean()) / values.std()
    reservoir = "reservoirpy, 100 units, online RLS", lambda: reservoirpy_esn(standard)
    cases = [({"kind": kind}, *reservoir) for kind in ("auto", "prnn", "grbf")] + [
        (
            {"kind": "linear", "lags": n},
            f"padasip RLS, {n} lags",
            lambda n=n: padasip_rls(standard, n),
        )
        for n in (8, 32, 128)
    ]
    for options, name, peer in cases:
        ours, theirs = medians(3, lambda o=options: Predictor(**o).run(values), peer) / SIZE * 1e6
        label = f"`{options['kind']}`" + (f", {options['lags']} lags" if "lags" in options else "")
        yield label, f"{ours:.2f}", name, f"{theirs:.1f}", f"{theirs / ours:.1f}"


def on_recordings(data):
    """`auto` against reservoirpy on each recording, by CPU time."""

    def cost(work, values):
        started = time.process_time()
        work(values)
        return (time.process_time() - started) / len(values) * 1e6

    paths = sorted((data / "signals").glob("*.csv"))
    signals = [held_out.read(p)[:12_000] for p in paths if not p.name.startswith("synthetic")]
    reservoirpy_esn(signals[0][:10])  # its import
    costs = np.array(
        [
            (cost(Predictor().run, v), cost(reservoirpy_esn, (v - v.mean()) / v.std()))
            for v in signals
        ]
    )
    figures = np.column_stack([costs, costs[:, 1] / costs[:, 0]])
    for name, summary in (("Median", np.median), ("Least", np.min), ("Greatest", np.max)):
        yield name, *(f"{figure:.1f}" for figure in summary(figures, axis=0))


def widths(values):
    """Every channel is the signal from another start, with noise of its own."""
    for width in (1, 8, 64, 256):
        rows, rng = 1024, np.random.default_rng(0)
        table = np.column_stack([np.roll(values, 37 * i)[:rows] for i in range(width)])
        table += 0.01 * rng.standard_normal(table.shape)
        predictor = Predictor(channels=list(map(str, range(width))))
        started = time.process_time()
        wall = seconds(predictor.run, table)
        costs = (f"{cost / table.size * 1e6:.1f}" for cost in (time.process_time() - started, wall))
        yield width, *costs, predictor.nbytes // width // 1000


def one_by_one(kind, values):
    update = Predictor(kind).update
    for value in values:
        update(value)


def slowest(kind, chunks):
    """The slowest call in ms. Each call is taken at its best of three, to leave out the OS."""
    runs = [
        [seconds(p.run, chunk) for chunk in chunks] for p in [Predictor(kind) for _ in range(3)]
    ]
    return np.min(runs, axis=0).max() * 1e3


def calls(values):
    floats = values.tolist()
    for kind in ("auto", "linear", "prnn", "grbf"):
        single, batch = medians(
            7, lambda k=kind: one_by_one(k, floats), lambda k=kind: Predictor(k).run(values)
        )
        predictor = Predictor(kind)
        predictor.run(values)
        yield (
            f"`{kind}`",
            f"{(single - batch) / SIZE * 1e6:.2f}",
            f"{slowest(kind, values.reshape(-1, 1)):.2f}",
            f"{slowest(kind, values[: SIZE // 64 * 64].reshape(-1, 64)):.2f}",
            f"{medians(21, predictor.to_bytes)[0] * 1e3:.2f}",
            f"{medians(21, partial(Predictor.from_bytes, predictor.to_bytes()))[0] * 1e3:.2f}",
            len(predictor.to_bytes()) // 1000,
        )


def long_run(samples):
    predictor, rng, values = Predictor(), np.random.default_rng(0), signal(SIZE)
    for goal in (samples // 100, samples // 10, samples):
        started, before = time.perf_counter(), predictor.count
        while predictor.count < goal:
            predictor.run(values + 0.01 * rng.standard_normal(SIZE))
        cost = (time.perf_counter() - started) / max(predictor.count - before, 1) * 1e6
        memory, report = psutil.Process().memory_info().rss / 1e6, predictor.report()
        yield (
            f"{predictor.count:,}",
            f"{memory:.1f}",
            f"{cost:.1f}",
            f"{report.gain:.1f}",
            report.restarts,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=2_000_000, help="length of the long run")
    parser.add_argument("--data", type=Path, help="the folder of public signals")
    arguments = parser.parse_args()
    warm_up()
    values, cost = signal(SIZE), "µs a sample"
    if arguments.data:
        headings = "Over 16 recordings", f"`auto`, {cost}", f"reservoirpy, {cost}", "Times as fast"
        publish("prediction on recordings", headings, on_recordings(arguments.data))
    publish("prediction", ("Model", cost, "Peer", cost, "Times as fast"), beside_peers(values))
    headings = (
        "Model", "`update()` over `run()`, µs", "Slowest sample, ms", "Slowest 64 samples, ms",
        "`to_bytes()`, ms", "`from_bytes()`, ms", "State, kB",
    )  # fmt: skip
    publish("prediction calls", headings, calls(values))
    headings = "Channels", f"CPU, {cost}", f"Elapsed, {cost}", "kB a channel"
    publish("prediction channels", headings, widths(values))
    headings = "Samples through `auto`", "Resident memory, MB", cost, "Gain, dB", "Restarts"
    publish("prediction long run", headings, long_run(arguments.samples))


if __name__ == "__main__":
    main()

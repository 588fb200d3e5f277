"""Forecasts against Chronos-2, and the intervals' coverage.

    python -m benchmarks.forecasts DATA [accuracy | left-out | coverage | speed] [--recorded]

DATA holds `signals/`, `cycles/` and `chronos2_errors.csv`. With the extra `chronos` installed the
model is run here, which takes about a quarter of an hour; without it, or with `--recorded`, its
errors are read from that file. `left-out` also reads `files/` and `incidents/`, and always runs it.
"""

import argparse
import copy
import csv
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.publishing import publish
from benchmarks.signals import ar, henon, lorenz, mackey_glass, weekly, with_noise
from phasewatch import Predictor
from phasewatch.files.reader import read_table

STEPS = 48
ORIGINS = 100
LENGTH = 12_000
CONTEXT = 2048  # samples that Chronos-2 sees
MEASURES = ("mse_1", "mse_12", "mse_48", "interval_score_80")
HORIZONS = (slice(1, 5), slice(5, 20), slice(20, STEPS))
# Recordings with a day or a week, on which nothing was chosen.
AIR = ("CO(GT)", "NO2(GT)", "T", "RH")
SERVICES = {
    "nab": ("realAdExchange/exchange-4_cpm_results", "realTweets/Twitter_volume_KO"),
    "cloud": ("consumer-purchase-rate/purchase-04", "mongodb-machine-rps/machine-01"),
}
MADE = {
    "AR(4)": ar,
    "Random walk": lambda n: ar(n, (1.0,)),
    "Heavy tails": lambda n: np.random.default_rng(0).standard_t(3, n),
    "Day and week": lambda n: weekly(n, 24),
    "Hénon": henon,
    "Hénon, 20 dB": lambda n: with_noise(henon(n), 20),
    "Mackey-Glass": mackey_glass,
    "Lorenz": lorenz,
}


def load(folder, name):
    path = folder / (name if "/" in name else f"signals/{name}")
    column = pl.read_csv(path.with_suffix(".csv"), schema={"value": pl.Float64})["value"]
    return prepared(column.to_numpy())


def prepared(values):
    values = values[:LENGTH].astype(float).ravel()
    (seen,) = np.nonzero(~np.isnan(values))
    return np.interp(np.arange(len(values)), seen, values[seen])


def origins(values, count=ORIGINS):
    return np.linspace(len(values) // 5, len(values) - STEPS, count).astype(int)


def outcomes(values, starts):
    return values[starts[:, None] + np.arange(STEPS)]


def at_each(values, starts, ask, coverage=0.95):
    """What `ask` makes of one predictor, which has seen the samples before each start in turn."""
    predictor, answers = Predictor(coverage=coverage), []
    for start in starts:
        predictor.run(values[predictor.count : start])
        answers.append(ask(predictor))
    return np.array(answers)


def forecast(predictor, steps=STEPS):
    ahead = predictor.forecast(steps, interval=True)
    return ahead.values, ahead.lower, ahead.upper


def through_a_gap(predictor):
    """The same as `forecast`, from the rows that a copy sends while its samples are missing."""
    rows = copy.deepcopy(predictor).run(np.full(STEPS - 1, np.nan)).rows
    return np.hstack([forecast(predictor, 1), rows[:, :3].T])


def errors(truth, forecasts):
    """`MEASURES` of forecasts as origins by (value, lower, upper) by steps."""
    values, lower, upper = forecasts.transpose(1, 0, 2)
    misses = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    squares = [np.mean((values - truth)[:, :steps] ** 2) for steps in (1, 12, STEPS)]
    return np.array([*squares, np.mean(upper - lower + 10 * misses)])


def chronos():
    """A function from a signal and its origins to Chronos-2's forecasts."""
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")

    def run(values, starts):
        pasts = [values[max(0, start - CONTEXT) : start].astype(np.float32) for start in starts]
        levels = [decile / 10 for decile in range(1, 10)]
        quantiles, _ = pipeline.predict_quantiles(pasts, STEPS, quantile_levels=levels)
        deciles = np.array([each[0].numpy() for each in quantiles])
        return np.stack([deciles.mean(axis=2), deciles[..., 0], deciles[..., -1]], axis=1)

    return run


def accuracy(folder, recorded):
    peer = None if recorded or not find_spec("chronos") else chronos()
    with (folder / "chronos2_errors.csv").open() as file:
        table = {row["signal"]: [float(row[m]) for m in MEASURES] for row in csv.DictReader(file)}
    ratios = {}
    for name, theirs in table.items():
        values = load(folder, name)
        starts = origins(values)
        truth = outcomes(values, starts)
        theirs = errors(truth, peer(values, starts)) if peer else theirs
        ratios[name] = errors(truth, at_each(values, starts, forecast, 0.8)) / theirs

    cycles = [name for name in ratios if "/" in name]
    recordings = [name for name in ratios if name not in cycles and "synthetic" not in name]
    groups = {f"{len(recordings)} recordings": recordings, "`cycles/`": cycles, "All": ratios}
    behind = [name for name in ratios if name in cycles or ratios[name][2] > 1]
    publish_leads("forecast accuracy", ratios, groups, behind)


def left_out(folder):
    air = read_table(folder / "files/AirQualityUCI.csv", column=AIR, missing=-200)
    recordings, peer, ratios = dict(zip(AIR, air.values.T, strict=True)), chronos(), {}
    for corpus, names in SERVICES.items():
        with np.load(folder / f"incidents/{corpus}.npz") as arrays:
            recordings |= {name.partition("/")[2]: arrays[name] for name in names}
    for name, recording in recordings.items():
        starts = origins(values := prepared(recording), ORIGINS // 2)
        truth, ours = outcomes(values, starts), at_each(values, starts, forecast, 0.8)
        ratios[name] = errors(truth, ours) / errors(truth, peer(values, starts))
    publish_leads("forecast left out", ratios, {"All": ratios}, ratios)


def publish_leads(table, ratios, groups, singles):
    def row(label, names):
        *squares, score = np.log10([ratios[name] for name in names]).mean(axis=0)
        return label, *(f"{-10 * square:+.2f}" for square in squares), f"{10**score:.2f}"

    rows = [row(f"**{label}**", names) for label, names in groups.items()]
    rows += [row(f"`{name}`", [name]) for name in singles]
    publish(table, ("Signal", "1 step", "12 steps", "48 steps", "Interval score"), rows)


def coverage():
    def rows():
        for name, make in MADE.items():
            values = make(LENGTH)
            starts = origins(values, 240)
            both = at_each(values, starts, lambda p: (forecast(p), through_a_gap(p)))
            truth = outcomes(values, starts)[:, None]
            held = ((both[:, :, 1] <= truth) & (truth <= both[:, :, 2])).mean(axis=0)
            yield name, *(f"{100 * kind[steps].mean():.1f}" for kind in held for steps in HORIZONS)

    publish(
        "forecast coverage", ("Signal", "2–5", "6–20", "21–48", "Gap: 2–5", "6–20", "21–48"), rows()
    )


def speed():
    def milliseconds(predictor, steps):
        started = time.perf_counter()
        predictor.forecast(steps, interval=True)
        return 1e3 * (time.perf_counter() - started)

    def rows():
        for name in ("AR(4)", "Day and week", "Mackey-Glass"):
            predictor = Predictor()
            predictor.run(MADE[name](LENGTH))
            times = [[milliseconds(predictor, n) for _ in range(15)] for n in (48, 1000, 20_000)]
            yield name, *(f"{median:.1f} ms" for median in np.median(times, axis=1))

    for row in [("Signal", "48 steps", "1,000 steps", "20,000 steps"), *rows()]:
        print(*row, sep="\t")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("table", nargs="?", choices=("accuracy", "left-out", "coverage", "speed"))
    parser.add_argument("--recorded", action="store_true", help="never run Chronos-2")
    given = parser.parse_args()
    tables = {
        "accuracy": lambda: accuracy(given.data, given.recorded),
        "coverage": coverage,
        "speed": speed,
    }
    if given.table == "left-out":
        left_out(given.data)
    else:
        for table in [given.table] if given.table else tables:
            tables[table]()

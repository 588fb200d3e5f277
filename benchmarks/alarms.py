"""How well alarms catch incidents, how quiet they stay, and what they cost.

python -m benchmarks.alarms [DATA] [--only cost,corpora,...] [--seeds 1] [--cache FOLDER]

Only the cost is measured by default. The other tables are `steady` and `faults`, and with DATA, the
folder of public signals, `corpora`, `left-out`, `peers` and `transitions`. `--cache` keeps what is
slow and does not depend on the detectors: predictions, drift alarms and the peers' scores.
"""

import argparse
import functools
import pickle
import runpy
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.incidents import FAULTS, NORMAL, STEADY
from benchmarks.publishing import publish
from phasewatch import Predictor, scan
from phasewatch.alarms.detectors import bank
from phasewatch.alarms.detectors.episode import ASPECTS
from phasewatch.monitor.options import MonitorOptions, Setup
from phasewatch.monitor.watch import Rows, Watch

SENSITIVITIES = ("low", "normal", "high")
STEADY_SAMPLES = 300_000
ONSETS = (1000, 3000, 20_000)
CORPORA = (
    *("shapes", "chemical", "waterworks", "tapwater", "turbine", "engines", "wells"),
    *("nab", "cloud", "pump", "fibrillation"),
)
FALSE_ALARM = 0.11  # of an incident, as in NAB's standard profile


def predicted(values, channels=None, inputs=(), rate=None):
    """A setup's columns, and the rows that a watch takes."""
    values = np.ascontiguousarray(values, float).reshape(len(values), -1)
    channels = channels or [str(channel) for channel in range(values.shape[1])]
    columns = {"channels": channels, "inputs": inputs, "rate": rate}
    return columns, Rows(values, Predictor(**columns).take(values, None), None)


def raised(columns, rows, **options):
    """The positions of the samples that raised an alarm other than drift."""
    alarms = Watch(Setup(**columns, monitor=MonitorOptions(**options))).take(rows)
    return sorted({alarm.key: alarm.index - 1 for alarm in alarms}.values())


class Corpora:
    def __init__(self, data, cache):
        self.scorer = runpy.run_path(str(data / "incidents" / "score.py"))
        self.scorer["load"] = functools.cache(self.scorer["load"])
        self.cache = cache

    def kept(self, name, make):
        path = self.cache / f"{name}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())

    def alarms(self, corpus, **options):
        """Each recording's, with those of drift, as `detect` raises them."""
        told, recordings = self.scorer["OPTIONS"].get(corpus, {}), self.scorer["load"](corpus)

        def predict():
            return {name: predicted(values, **told) for name, (values, _) in recordings.items()}

        def drift():
            found = (
                scan(v, alarms=False, last_window=False, **told) for v, _ in recordings.values()
            )
            return dict(
                zip(recordings, ([a.index - 1 for a in f.alarms] for f in found), strict=True)
            )

        runs, drifts = self.kept(f"{corpus}-rows", predict), self.kept(f"{corpus}-drift", drift)
        return {name: raised(*runs[name], **options) + drifts[name] for name in runs}

    def score(self, corpus, alarms):
        """The result in words, and as a share of its incidents, less the false alarms."""
        scorer = self.scorer
        recordings = scorer["load"](corpus)
        if corpus in ("nab", "cloud"):
            points, hits, count, false = scorer["nab"](recordings, alarms)
            text = f"{points:.1f} ({hits} of {count}, {false} false)"
        elif corpus in ("pump", "fibrillation"):
            within, timing = (120, (400, 0)) if corpus == "pump" else (2500, (7500, 2500))
            delays, false = scorer["onsets"](recordings, alarms, *timing)
            hits, count = int(np.sum(delays <= within)), len(delays)
            text = f"{hits} of {count}, {false} early"
        else:
            hits, count, delay, false = scorer["caught"](
                recordings, alarms, scorer["healthy"](corpus)
            )
            after = f" after {delay:g}" if hits and corpus in ("chemical", "waterworks") else ""
            text = f"{hits} of {count}{after}, {false} false"
        return text, (hits - FALSE_ALARM * false) / count

    def table(self):
        cases = [(corpus, {}) for corpus in CORPORA]
        cases.insert(CORPORA.index("engines") + 1, ("engines", {"reference": 50}))
        for corpus, options in cases:
            found = (self.alarms(corpus, sensitivity=level, **options) for level in SENSITIVITIES)
            name = ", ".join([f"`{corpus}`", *(f"`{k}={v}`" for k, v in options.items())])
            yield name, *(self.score(corpus, alarms)[0] for alarms in found)

    def left_out(self):
        """Each corpus's score with the constants that suit the other ten best."""
        results = {}
        for name, changes in variants():
            with patch.multiple(bank, **changes):
                results[name] = {c: self.score(c, self.alarms(c)) for c in CORPORA}
        for corpus in CORPORA:
            others = {v: sum(r[c][1] for c in r if c != corpus) for v, r in results.items()}
            best = max(others, key=others.get)
            yield f"`{corpus}`", best, results[best][corpus][0]

    def peers(self):
        parts = {
            corpus: {name: values for name, (values, _) in self.scorer["load"](corpus).items()}
            for corpus in ("shapes", "nab")
        }
        yield "phasewatch", *(self.score(c, self.alarms(c))[0] for c in parts), next(cost())[1]
        for name, method, streamed in (
            ("STUMPY `stumpi`", left_profile, stumpi),
            ("River half-space trees", half_space, half_space),
        ):
            cells = []
            for corpus, part in parts.items():
                scores = self.kept(
                    f"{corpus}-{method.__name__}",
                    lambda part=part, method=method: {n: method(v) for n, v in part.items()},
                )
                tried = (
                    self.score(corpus, {n: _beyond(s, ratio) for n, s in scores.items()})
                    for ratio in (1.0, 1.02, 1.05, 1.1, 1.2, 1.5)
                )
                cells.append(max(tried, key=lambda result: result[1])[0])
            yield name, *cells, f"{_timed(streamed):.0f}"


def variants():
    """The defaults, and then each of the rule's constants and each aspect's margins changed."""
    yield "The defaults", {"RULE": bank.RULE}
    for factor in (0.7, 1.4):
        for name, constant in bank.RULE.items():
            yield f"`{name}` × {factor}", {"RULE": bank.RULE | {name: factor * constant}}
        for aspect in ("level", "loudness", "error", "shape", "relation"):
            plans = bank.PLANS.copy()
            plans["margin"][plans["aspect"] == ASPECTS.index(aspect)] *= factor
            yield f"Margins of {aspect} × {factor}", {"PLANS": plans}


def stumpi(values, window=64, history=3072):
    import stumpy

    stream = stumpy.stumpi(np.resize(values[::-1], history), window)
    for value in values:
        stream.update(value)


def left_profile(values, window=64):
    """The distance from each stretch to its nearest earlier one: `stumpi`'s, but all at once."""
    import stumpy

    nearest = stumpy.stump(values, window).left_I_
    stretches = stumpy.core.z_norm(sliding_window_view(values, window), axis=1)
    distances = np.linalg.norm(stretches - stretches[nearest], axis=1) * (nearest >= 0)
    return np.r_[np.zeros(window - 1), np.nan_to_num(distances)]


def half_space(values, lags=4):
    """River's defaults, on the last few samples scaled to their range so far."""
    from river import anomaly, preprocessing

    model, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0), [0.0] * lags
    for row in range(lags, len(values)):
        latest = dict(enumerate(values[row + 1 - lags : row + 1].tolist()))
        scores.append(model.score_one(latest))
        model.learn_one(latest)
    return np.array(scores)


def _timed(method):
    """Microseconds a sample."""
    values = np.random.default_rng(0).normal(size=4000)
    method(values[:300])
    start = time.process_time()
    method(values)
    return (time.process_time() - start) / len(values) * 1e6


def _beyond(scores, ratio, wait=100):
    """Where a score first passes `ratio` times its record in the last four fifths of the past."""
    alarms = [-wait]
    for start in range(3 * wait, len(scores), wait):
        record = scores[start // 5 : start - wait].max()
        rows = start + np.flatnonzero(scores[start : start + wait] > ratio * record)
        alarms += rows[rows >= alarms[-1] + wait][:1].tolist()
    return alarms[1:]


def steady(seeds):
    for name, make in STEADY.items():
        counts = []
        for seed in range(100, 100 + seeds):
            run = predicted(make(STEADY_SAMPLES, np.random.default_rng(seed)))
            found = [raised(*run, sensitivity=level) for level in SENSITIVITIES]
            counts.append([*map(len, found), sum(row >= 10_000 for row in found[1])])
        yield name, *(f"{mean:.1f}" for mean in np.mean(counts, axis=0))


def faults():
    for name, fault in FAULTS.items():
        delays = []
        for seed, make in enumerate(NORMAL.values()):
            for onset in ONSETS:
                values = fault(make(onset + 600, np.random.default_rng([seed, onset])), onset)
                later = [row - onset for row in raised(*predicted(values)) if row >= onset]
                delays.append(min(later, default=np.inf))
        found = [delay for delay in delays if delay < np.inf]
        yield name, f"{len(found)} of {len(delays)}", f"{np.median(found):.0f}", max(found)


def transitions(data):
    def column(name):
        return np.loadtxt(data / f"{name}.csv", skiprows=1)

    eeg = np.load(data / "eeg_bonn.npz")
    bearings = [column(f"signals/bearing_cwru_{name}") for name in ("normal", "inner007")]
    cases = {
        "Atrial fibrillation": [(column("transitions/rr_sinus_to_af_vitaldb5844"), 710)],
        "Ventricular fibrillation": [(column("transitions/ecg_sinus_to_vf_cu01"), 15_000)],
        "Healthy EEG, then a seizure": [
            (np.r_[healthy, ill], len(healthy))
            for healthy, ill in zip(eeg["A"][10:30], eeg["E"][10:30], strict=True)
        ],
        "Sound bearing, then a faulty one": [(np.concatenate(bearings), len(bearings[0]))],
        "A level that freezes": [(column("cases/flatline"), 1100)],
    }
    for name, recordings in cases.items():
        runs = [(np.array(raised(*predicted(values))), onset) for values, onset in recordings]
        delays = [min(rows[rows >= onset] - onset, default=np.inf) for rows, onset in runs]
        early = np.mean([np.sum(rows < onset) for rows, onset in runs])
        yield name, len(runs), f"{np.median(delays):.0f}", f"{max(delays):.0f}", f"{early:.1f}"


def cost():
    _, (values, rows, *_) = predicted(STEADY["AR(4)"](160_000, np.random.default_rng(0)))
    bank.Detectors(1).take(values[:10], rows[:10])

    def measured(values, rows, size):
        detectors, start = bank.Detectors(values.shape[1]), time.process_time()
        while (done := detectors.count) < len(values):
            detectors.take(values[done : done + size], rows[done : done + size])
        spent = (time.process_time() - start) / values.size * 1e6
        return f"{spent:.1f}", f"{detectors.nbytes / values.shape[1] / 1000:.0f}"

    yield "One channel, 1,000 rows a call", *measured(values, rows, 1000)
    yield "One row a call", *measured(values, rows, 1)
    folded = [
        np.ascontiguousarray(a.reshape(16, -1, *a.shape[2:]).swapaxes(0, 1)) for a in (values, rows)
    ]
    yield "16 channels", *measured(*folded, 1000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--only", default="cost")
    parser.add_argument("--seeds", type=int, default=1, help="steady signals of each kind")
    parser.add_argument("--cache", type=Path, help="a folder for predictions and drift alarms")
    given = parser.parse_args()
    tables = {
        "steady": (["Signal", *SENSITIVITIES, "normal, after row 10,000"], steady(given.seeds)),
        "faults": (["Fault", "Found", "Median delay", "Longest"], faults()),
        "cost": (["Rows", "µs a sample", "kB a channel"], cost()),
    }
    with tempfile.TemporaryDirectory() as scratch:
        if given.data:
            corpora = Corpora(given.data, given.cache or Path(scratch))
            delays = ["Change", "Recordings", "Median delay", "Longest", "Earlier alarms, each"]
            tables["corpora"] = ["Corpus", *SENSITIVITIES], corpora.table()
            tables["left-out"] = (
                ["Left out", "Chosen on the others", "Its score"],
                corpora.left_out(),
            )
            tables["peers"] = ["Method", "`shapes`", "`nab`", "µs a sample"], corpora.peers()
            tables["transitions"] = delays, transitions(given.data)
        for name in given.only.split(","):
            if name in tables:
                publish(f"detection {name}", *tables[name])


if __name__ == "__main__":
    main()

"""How well alarms catch incidents, how quiet they stay, and what they cost.

python -m benchmarks.alarms [DATA] [--only cost,corpora,steady,faults,transitions] [--seeds 1]

Only the cost is measured by default. `corpora` and `transitions` need DATA, the folder of public
signals.
"""

import argparse
import functools
import runpy
import time
from pathlib import Path

import numpy as np

from benchmarks.incidents import FAULTS, NORMAL, STEADY
from benchmarks.publishing import publish
from phasewatch import Predictor, scan
from phasewatch.alarms.detectors.bank import Detectors

SENSITIVITIES = ("low", "normal", "high")
STEADY_SAMPLES = 300_000
ONSETS = (1000, 3000, 20_000)


def predicted(values):
    """Rows by channels, and the predictor's rows for them."""
    values = np.ascontiguousarray(values, float).reshape(len(values), -1)
    return values, Predictor(channels=_names(values)).take(values, None)


def _names(values):
    return [str(channel) for channel in range(values.shape[1])]


def raised(values, rows, sensitivity="normal"):
    """The positions of the samples that raised an alarm other than drift."""
    alarms = Detectors(_names(values), sensitivity).take(values, rows)
    return sorted({alarm.index - 1 for alarm in alarms})


def drifts(values):
    """The same for drift, which no sensitivity changes."""
    return [alarm.index - 1 for alarm in scan(values, alarms=False, last_window=False).alarms]


def corpora(data):
    """Every third recording, by name, was set aside while the detectors were designed."""
    score = runpy.run_path(str(data / "incidents" / "score.py"))

    def windows(recordings, alarms):
        points, hits, labelled, false = score["nab"](recordings, alarms)
        return f"{points:.1f} ({hits} of {labelled}, {false} false)"

    def onsets(recordings, alarms, within, **timing):
        delays, early = score["onsets"](recordings, alarms, **timing)
        return f"{np.sum(delays <= within)} of {len(delays)}, {early} early"

    scorers = {
        "nab": windows,
        "cloud": windows,
        "pump": functools.partial(onsets, within=120, learning=400),
        "fibrillation": functools.partial(onsets, within=2500, learning=7500, grace=2500),
    }
    for corpus, scorer in scorers.items():
        whole = score["load"](corpus)
        aside = sorted(whole)[2::3]
        parts = [
            whole,
            {n: whole[n] for n in whole if n not in aside},
            {n: whole[n] for n in aside},
        ]
        runs = {name: (predicted(values), drifts(values)) for name, (values, _) in whole.items()}
        for sensitivity in SENSITIVITIES:
            alarms = {name: raised(*run, sensitivity) + slow for name, (run, slow) in runs.items()}
            yield f"`{corpus}`", sensitivity, *(scorer(part, alarms) for part in parts)


def steady(seeds):
    for name, make in STEADY.items():
        counts = []
        for seed in range(100, 100 + seeds):
            run = predicted(make(STEADY_SAMPLES, np.random.default_rng(seed)))
            found = [raised(*run, sensitivity) for sensitivity in SENSITIVITIES]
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
    values, rows = predicted(STEADY["AR(4)"](100_000, np.random.default_rng(0)))
    raised(values[:10], rows[:10])

    def microseconds(detectors, values, rows, size):
        calls = [(values[i : i + size], rows[i : i + size]) for i in range(0, len(values), size)]
        start = time.process_time()
        for call in calls:
            detectors.take(*call)
        return f"{(time.process_time() - start) / values.size * 1e6:.2f}"

    def size(detectors):
        return f"{detectors.nbytes / len(detectors.channels) / 1000:.0f}"

    one = Detectors(["value"])
    spent = [microseconds(one, values, rows, 1000) for _ in range(100)]
    yield "The first 100,000 samples", spent[0], size(one)
    yield "The last 100,000 of ten million", spent[-1], size(one)
    yield "One row a call", microseconds(one, values, rows, 1), size(one)
    wide = Detectors([str(channel) for channel in range(16)])
    folded = [
        np.ascontiguousarray(a.reshape(16, -1, *a.shape[2:]).swapaxes(0, 1)) for a in (values, rows)
    ]
    yield "16 channels", microseconds(wide, *folded, 1000), size(wide)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--only", default="cost")
    parser.add_argument("--seeds", type=int, default=1, help="steady signals of each kind")
    given = parser.parse_args()
    tables = {
        "steady": (["Signal", *SENSITIVITIES, "normal, after row 10,000"], steady(given.seeds)),
        "faults": (["Fault", "Found", "Median delay", "Longest"], faults()),
        "cost": (["Rows", "µs a sample", "kB a channel"], cost()),
    }
    if given.data:
        parts = ["Corpus", "Sensitivity", "All", "Design part", "Set aside"]
        delays = ["Change", "Recordings", "Median delay", "Longest", "Earlier alarms, each"]
        tables["corpora"] = parts, corpora(given.data)
        tables["transitions"] = delays, transitions(given.data)
    for name in given.only.split(","):
        if name in tables:
            publish(f"alarm {name}", *tables[name])


if __name__ == "__main__":
    main()

"""How often the default analysis calls linear signals nonlinear, and nonlinear ones so."""

import argparse
from pathlib import Path

import numpy as np
from scipy.signal import butter, sosfiltfilt

from benchmarks.artefacts import ARTEFACTS, standard
from benchmarks.families import LINEAR, NONLINEAR, generator_for, load
from benchmarks.publishing import publish
from phasewatch.nature.analysis import figures_of
from phasewatch.nature.options import AnalysisOptions

SIZES = (256, 1000, 8192)
FALSE = {"nonlinear", "inconclusive"}
TABLES = {
    "linear": (LINEAR, FALSE),
    "artefact": (ARTEFACTS, FALSE),
    "nonlinear": (NONLINEAR, {"nonlinear"}),
}
BONN_RATE = 173.61
RECORDINGS = {
    "Laser": "laser_santafe",
    "ECG": "ecg_mitdb100",
    "Faulty bearing": "bearing_cwru_inner007",
    "Normal bearing": "bearing_cwru_normal",
}


def textbook(window):
    return figures_of(window, AnalysisOptions(method="textbook"))


def draws(name, size, trials, seed):
    family, rng = (LINEAR | ARTEFACTS | NONLINEAR)[name], generator_for(name, size, seed)
    return (family(size, rng) for _ in range(trials))


def share(windows, verdicts, test=figures_of):
    return np.mean([test(window).verdict in verdicts for window in windows])


def percent(share):
    return f"{share:.1%}"


def families_table(table, names, verdicts, trials, seed):
    """`trials` holds the windows at each of the sizes, and then those of the textbook test."""

    def cells(name):
        tests = [*((size, figures_of) for size in SIZES), (1000, textbook)]
        for (size, test), count in zip(tests, trials, strict=True):
            yield share(draws(name, size, count, seed), verdicts, test)

    def row(name):
        *default, theirs = cells(name)
        return (
            name,
            *map(percent, [max(default)] if verdicts is FALSE else default),
            percent(theirs),
        )

    lengths = ["Default"] if verdicts is FALSE else [f"{size:,}" for size in SIZES]
    publish(table, [table.capitalize(), *lengths, "Textbook"], map(row, names))


def recordings(data):
    for name, file in RECORDINGS.items():
        values = load(data / "signals" / f"{file}.csv")
        starts = np.linspace(0, values.size - 1000, 100).astype(int)
        yield name, [values[start : start + 1000] for start in starts]
    with np.load(data / "eeg_bonn.npz") as eeg:
        for name, key in (("EEG, seizure (set E)", "E"), ("EEG, healthy (set A)", "A")):
            yield name, eeg[key][:, :4096].reshape(-1, 2048).astype(float)
        band = butter(4, (0.5, 40), "bandpass", fs=BONN_RATE, output="sos")
        passed = sosfiltfilt(band, eeg["A"][:, :4096].astype(float)).reshape(-1, 2048)
        yield "Set A, band-passed and clipped", [np.clip(standard(x), -2.5, 2.5) for x in passed]


def recordings_table(data):
    rows = ([name, percent(share(windows, {"nonlinear"}))] for name, windows in recordings(data))
    publish("recorded verdicts", ["Recording", "Nonlinear"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*TABLES, "recordings"])
    parser.add_argument("--trials", type=int, nargs=4, default=(200, 200, 25, 25), metavar="N")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--data", type=Path, help="folder with signals/ and eeg_bonn.npz")
    given = parser.parse_args()
    for table in given.tables:
        if table in TABLES:
            families_table(table, *TABLES[table], given.trials, given.seed)
        elif given.data:
            recordings_table(given.data)


if __name__ == "__main__":
    main()

"""How often the default analysis calls linear signals nonlinear, and nonlinear ones so."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import measuring
from benchmarks.families import LINEAR, NONLINEAR, generator_for, load
from phasewatch import analyze
from phasewatch.nature.analysis import figures_of

SIZES = (256, 1000, 8192)
TEXTBOOK_TRIALS = 100
RECORDINGS = {
    "Laser": "laser_santafe",
    "ECG": "ecg_mitdb100",
    "Faulty bearing": "bearing_cwru_inner007",
    "Normal bearing": "bearing_cwru_normal",
}


def textbook(window):
    return analyze(window, method="textbook")


def draws(name, size, trials, seed):
    family, rng = (LINEAR | NONLINEAR)[name], generator_for(name, size, seed)
    return (family(size, rng) for _ in range(trials))


def share(windows, verdicts, test=figures_of):
    """`figures_of` gives the figures of `analyze` without drawing its curves."""
    return np.mean([test(window).verdict in verdicts for window in windows])


def row(*cells):
    measuring.row(*(f"{cell:.1%}" if isinstance(cell, float) else cell for cell in cells))


def header(*cells):
    print()
    measuring.table(*cells)


def families_table(title, names, verdicts, trials, seed):
    header(title, *(f"{size:,}" for size in SIZES), "Textbook, 1,000")
    for name in names:
        shares = [share(draws(name, size, trials, seed), verdicts) for size in SIZES]
        few = draws(name, 1000, min(trials, TEXTBOOK_TRIALS), seed)
        row(name, *shares, share(few, verdicts, textbook))


def recordings_table(data):
    header("Recording", "Samples", "Nonlinear", "Textbook")
    sets = {}
    for name, file in RECORDINGS.items():
        values = load(data / "signals" / f"{file}.csv")
        starts = np.linspace(0, values.size - 1000, 100).astype(int)
        sets[name] = [values[start : start + 1000] for start in starts]
    with np.load(data / "eeg_bonn.npz") as eeg:
        for name, key in (("EEG, seizure (set E)", "E"), ("EEG, healthy (set A)", "A")):
            sets[name] = eeg[key][:, :4096].reshape(-1, 2048).astype(float)
    for name, windows in sets.items():
        shares = [share(windows, {"nonlinear"}, test) for test in (figures_of, textbook)]
        row(name, f"{len(windows[0]):,}", *shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--data", type=Path, help="folder with signals/ and eeg_bonn.npz")
    given = parser.parse_args()
    families_table("Linear", LINEAR, {"nonlinear", "inconclusive"}, given.trials, given.seed)
    families_table("Nonlinear", NONLINEAR, {"nonlinear"}, given.trials, given.seed)
    if given.data:
        recordings_table(given.data)


if __name__ == "__main__":
    main()

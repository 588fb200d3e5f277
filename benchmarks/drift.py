"""False drift events on steady signals, and the delay and onset of real ones."""

import argparse
from functools import partial
from itertools import combinations, product
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

import phasewatch
from benchmarks.artefacts import low_passed, standard
from benchmarks.calibration import percent
from benchmarks.families import LINEAR, NONLINEAR, generator_for, load, noisy, seed_from, some_ar
from benchmarks.publishing import publish
from benchmarks.signals import henon, mackey_glass
from phasewatch.alarms.drift import compare_verdicts

WINDOW = 1000
HOPS = (None, 250)
RATES = (125, 250, 500, 1000, 2000)
RUN = 50  # window lengths in one steady signal

scan = partial(phasewatch.scan, alarms=False)


def clean(source):
    return lambda n, rng: source(n, seed_from(rng))


def restless(family, level=0, loudness=1):
    """A new draw every few windows, at a new level and loudness."""

    def signal(n, rng):
        pieces = []
        while sum(map(len, pieces)) < n:
            piece = standard(family(int(rng.integers(2 * WINDOW, 6 * WINDOW)), rng))
            pieces.append(piece * loudness ** rng.uniform(-1, 1) + level * rng.uniform(-1, 1))
        return np.concatenate(pieces)[:n]

    return signal


def fading_henon(n, rng):
    """Noise that rises steadily from 20 dB below the map to 3 dB below it."""
    noise = rng.standard_normal(n) * np.linspace(0.1, 0.7, n)
    return standard(henon(n, seed_from(rng))) + noise


def into_the_clip(n, rng):
    """Filtered noise that grows louder, until it is clipped at two deviations."""
    return np.clip(low_passed(n, rng) * np.linspace(0.2, 0.5, n), -1, 1)


SIGNALS = (
    LINEAR
    | NONLINEAR
    | {
        "Hénon": clean(henon),
        "Hénon at 10 dB": noisy(henon, 10),
        "Mackey-Glass": clean(mackey_glass),
        "Filtered noise, growing into its clip": into_the_clip,
        "AR, changing spectrum": restless(some_ar),
        "AR, changing level, loudness and spectrum": restless(some_ar, 20, 10),
        "Hénon, changing level and loudness": restless(clean(henon), 20, 10),
    }
)
AR4 = "The paper's AR(4)"
CHANGES = [
    *((AR4, other, "became_nonlinear", "became_linear") for other in ("Hénon", *NONLINEAR)),
    ("Hénon at 10 dB", "Hénon", "more_nonlinear", "less_nonlinear"),
]


def false_events(name, hop, windows, seed):
    """Events in this many window lengths of a signal."""
    rng = generator_for(name, hop or WINDOW, seed)
    runs = (SIGNALS[name](RUN * WINDOW, rng) for _ in range(windows // RUN))
    return sum(len(scan(values, hop=hop).events) for values in runs)


def change(first, second, hop, rng):
    """The events of a signal that changes at a random sample, and that sample."""
    at = int(rng.integers(8 * WINDOW, 9 * WINDOW))
    parts = standard(SIGNALS[first](at, rng)), standard(SIGNALS[second](6 * WINDOW, rng))
    return scan(np.concatenate(parts), hop=hop).events, at


def false_events_table(windows, seed):
    """Only the signals that raised any, since nearly none does."""
    counts = {
        name: [
            false_events(name, hop, max(RUN, windows * (hop or WINDOW) // WINDOW), seed)
            for hop in HOPS
        ]
        for name in SIGNALS
    }
    rows = [[name, *row] for name, row in counts.items() if any(row)]
    quiet = f"Each of the {'other ' * bool(rows)}{len(counts) - len(rows)} signals"
    rows.append([quiet, *[0] * len(HOPS)])
    publish(
        "false drift", ["False events", *(f"Hop {hop}" if hop else "Default" for hop in HOPS)], rows
    )


def change_figures(first, second, kind, trials, seed):
    rng = generator_for(first + second, seed)
    runs = [change(first, second, HOPS[trial % 2], rng) for trial in range(trials)]
    right = [(events[0], at) for events, at in runs if [e.kind for e in events] == [kind]]
    delays = np.array([event.index - at for event, at in right])
    errors = [abs(event.onset - at) for event, at in right]
    prompt = np.count_nonzero((delays > 0) & (delays <= 3 * WINDOW))
    return f"{prompt / trials:.0%}", *(f"{np.median(column):,.0f}" for column in (delays, errors))


def changes_rows(trials, seed):
    for first, second, rise, fall in CHANGES:
        there = change_figures(first, second, rise, trials, seed)
        back = change_figures(second, first, fall, trials, seed)
        name = f"{first} to {second}".removeprefix(f"{AR4} to ")
        yield name, *map("; ".join, zip(there, back, strict=True))


def baseline_readings(name, signals, seed):
    """Four windows of each of these many draws."""
    rng = generator_for(name, seed)
    return [scan(SIGNALS[name](4 * WINDOW, rng), window=WINDOW).windows for _ in range(signals)]


def share_of(kinds, pairs):
    return np.mean([compare_verdicts(*pair).kind in kinds for pair in pairs])


def baseline_rows(signals, seed):
    linear = [run[0] for run in baseline_readings(AR4, signals, seed)]
    for name in (AR4, "White noise", "Random walk", *NONLINEAR):
        runs = baseline_readings(name, signals, seed + 1)
        unchanged = share_of({None}, (pair for run in runs for pair in combinations(run, 2)))
        pairs = product(linear[:20], (reading for run in runs for reading in run))
        found = percent(share_of({"became_nonlinear"}, pairs)) if name in NONLINEAR else ""
        yield name, found, percent(1 - unchanged)


def recordings_rows(data):
    steady = ("ecg_mitdb100", "laser_santafe", "bearing_cwru_inner007", "bearing_cwru_normal")
    changing = ("ecg_sinus_to_vf_cu01", "rr_sinus_to_af_vitaldb5844")
    for file in [f"signals/{n}" for n in steady] + [f"transitions/{n}" for n in changing]:
        events = scan(load(data / f"{file}.csv")).events
        if listed := "; ".join(f"`{e.kind}` ({e.index:,}, {e.onset:,})" for e in events):
            yield f"`{Path(file).name}`", listed


def rates_rows(data):
    """The same ECGs at several rates, with neither the window nor the rate given."""
    leads = np.genfromtxt(data / "channels/ecg_8_leads.csv", delimiter=",", skip_header=1).T
    record = load(data / "signals/ecg_mitdb100.csv")
    sets = {"MIT-BIH record 100": ([record], 360), "PTB record s0010, 8 leads": (leads, 1000)}
    for name, (signals, own) in sets.items():
        figures = np.array([rate_figures(signals, own, rate) for rate in RATES])
        (short, least, low, _), (long, _, high, _) = figures.min(axis=0), figures.max(axis=0)
        spans = f"{short:,.0f}–{long:,.0f}", percent(least), f"{low:.2f}–{high:.2f}"
        yield name, *spans, int(figures[:, 3].sum())


def rate_figures(signals, own, rate):
    scans = [scan(resample_poly(x - x.mean(), rate, own)) for x in signals]
    windows = [window for found in scans for window in found.windows]
    return (
        np.median([window.index - window.start for window in windows]),
        np.mean([window.verdict == "nonlinear" for window in windows]),
        np.median([window.nonlinearity or 0 for window in windows]),
        sum(len(found.events) for found in scans),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["false", "changes", "baseline", "recordings"])
    parser.add_argument("--windows", type=int, default=200, help="of each steady signal")
    parser.add_argument("--trials", type=int, default=20, help="of each change")
    parser.add_argument("--signals", type=int, default=100, help="of each kind, for baselines")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--data", type=Path, help="folder with signals/, channels/, transitions/")
    given = parser.parse_args()
    if "false" in given.tables:
        false_events_table(given.windows, given.seed)
    if "changes" in given.tables:
        headings = "Signal", "Found", "Delay", "Onset error"
        publish("drift found", headings, changes_rows(given.trials, given.seed))
    if "baseline" in given.tables:
        publish("baseline", ("Signal", "Found", "False"), baseline_rows(given.signals, given.seed))
    if "recordings" in given.tables and given.data:
        headings = "Recording", "Events (index, onset)"
        publish("recorded drift", headings, recordings_rows(given.data))
        headings = "ECG", "Window", "Nonlinear, at least", "Nonlinearity", "Events"
        publish("sample rates", headings, rates_rows(given.data))


if __name__ == "__main__":
    main()

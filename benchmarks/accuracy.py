"""Prediction gain against the peers, coverage, and recovery from faults, as Markdown tables.

python -m benchmarks.accuracy --data DIR [published] [held-out] [channels] [faults]
"""

import argparse
import csv
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import held_out
from benchmarks.faults import FAULTS, JUDGED, LENGTH
from benchmarks.peers import PEERS
from benchmarks.publishing import publish
from benchmarks.signals import ar, henon, ikeda, with_noise
from phasewatch import Predictor

KINDS = ("auto", "linear", "prnn", "grbf")
DISTURBED = ("ecg_mitdb100", "bearing_cwru_normal", "resp_mimic037", "laser_santafe")
DRAWS = 16  # of noise-free chaos, on which the gain of one run varies by 4 dB
CROWDED = 4000  # rows of the table of unrelated channels


def gain(values, predictions, start=None):
    """The gain in dB from sample `start` on; by default over the last 80%."""
    start = start or len(values) // 5
    errors = values[start:] - predictions[start - 1 : -1]
    return 10 * np.log10(values[start:].var() / np.mean(errors**2))


def measured(values, best):
    """The gain of `auto`, its lead over the `best` peer's, and its coverage."""
    result, start = Predictor().run(values), len(values) // 5
    lower, upper = result.rows[start - 1 : -1, 1:3].T
    mixed = gain(values, result.next)
    return mixed, mixed - best, np.mean((lower <= values[start:]) & (values[start:] <= upper))


def compare(title, signals):
    """Publish a table for signals given as (name, values, the best peer's gain)."""

    def rows():
        leads = []
        for name, values, best in signals:
            mixed, lead, _ = measured(values, best)
            alone = (f"{gain(values, Predictor(kind).run(values).next):.2f}" for kind in KINDS[1:])
            leads.append(lead)
            yield name, f"{mixed:.2f}", f"{lead:+.2f}", *alone
        yield (
            "**Mean, median**",
            "",
            f"{np.mean(leads):+.2f}, {np.median(leads):+.2f}",
            *[""] * 3,
        )

    headings = "Signal", "`auto`", "Lead", *(f"`{k}`" for k in KINDS[1:])
    publish(title.lower(), headings, rows())


def published(data):
    with (data / "peer_gains.csv").open() as file:
        best = {line["signal"]: float(line["best"]) for line in csv.DictReader(file)}
    for title, generated in (("Recorded signals", False), ("Generated signals", True)):
        names = [name for name in best if name.startswith("synthetic") == generated]
        compare(
            title,
            ((n, held_out.read(data / "signals" / f"{n}.csv")[:12_000], best[n]) for n in names),
        )


def best_peer(values):
    standard = (values - values.mean()) / values.std()
    with np.errstate(all="ignore"):  # a peer may diverge
        return np.nanmax([gain(standard, peer(standard)) for peer in PEERS.values()])


def unseen(data):
    groups = {
        "Recordings": held_out.recorded(data),
        "Chaotic systems": held_out.chaotic(),
        "Noisy signals": held_out.noisy(),
        "Switches and counts": held_out.switching(),
    }

    def rows():
        for title, signals in groups.items():
            _, leads, held = np.array([measured(v, best_peer(v)) for v in signals.values()]).T
            print(
                *(f"{name}: {lead:+.2f}" for name, lead in zip(signals, leads, strict=True)),
                sep="\n",
            )
            middle = f"{leads.mean():+.2f}", f"{np.median(leads):+.2f}"
            least = f"{leads.min():+.2f} ({list(signals)[leads.argmin()]})"
            yield title, len(leads), *middle, least, f"{held.min():.1%} to {held.max():.1%}"

    headings = "Signals", "Count", "Mean lead", "Median", "Least", "Coverage"
    publish("other signals", headings, rows())


def channels(data):
    """Each recording as a table, and again beside 60 unrelated channels of which one dies."""
    with (data / "channels" / "peer_gains.csv").open() as file:
        recordings = [
            list(lines) for _, lines in groupby(csv.DictReader(file), itemgetter("recording"))
        ]

    def rows():
        for lines in recordings:
            name, inputs = lines[0]["recording"], lines[0]["inputs"].split()
            names = [line["channel"] for line in lines]
            frame = pl.read_csv(data / "channels" / f"{name}.csv", infer_schema_length=None)
            following = Predictor(channels=names, inputs=inputs).run(frame).next
            gains = []
            for line, predicted in zip(lines, following.T, strict=True):
                values = frame[line["channel"]].to_numpy().astype(float)
                alone, joint = gain(values, Predictor().run(values).next), gain(values, predicted)
                peers = ("rls_4", "rls_16", "reservoir", "cubic_narx")
                best = max(float(line[peer]) for peer in peers if line[peer])
                gains.append((best, alone, joint, joint - max(best, alone)))
            *means, lead = np.mean(gains, axis=0)
            leads = f"{lead:+.2f}", f"{np.min(gains, axis=0)[-1]:+.2f}"
            yield name, len(lines), *(f"{mean:.2f}" for mean in means), *leads

    headings = "Recording", "Channels", "Best peer", "Alone", "Together", "Lead", "Least"
    publish("channels", headings, rows())
    own = {n: held_out.read(data / "signals" / f"{n}.csv")[:CROWDED] for n in DISTURBED}
    own |= {"Hénon, noise-free": henon(CROWDED)}
    crowd = [ar(CROWDED, (1,) if seed % 2 else (0.5,), seed + 1) for seed in range(60)]
    crowd[0][CROWDED // 2 :] = np.nan
    table = np.column_stack([*own.values(), *crowd])
    following = Predictor(channels=list(map(str, range(table.shape[1])))).run(table).next
    changes = [
        gain(values, beside) - gain(values, Predictor().run(values).next)
        for values, beside in zip(own.values(), following.T, strict=False)
    ]
    cells = len(own), f"{min(changes):+.2f}", f"{max(changes):+.2f}"
    publish("unrelated channels", ("Signals", "Least change", "Greatest"), [cells])


def faults(data):
    signals = {"AR(4)": ar(LENGTH), "Hénon at 20 dB": with_noise(henon(LENGTH), 20)}
    signals["Ikeda at 30 dB"] = with_noise(ikeda(LENGTH), 30)
    signals |= {n: held_out.read(data / "signals" / f"{n}.csv")[:LENGTH] for n in DISTURBED}
    draws = {name: [values] for name, values in signals.items()}
    draws["Hénon, noise-free"] = [henon(LENGTH, seed) for seed in range(DRAWS)]

    def worst(kind, cleans):
        def after(fault):
            return np.mean([gain(c, Predictor(kind).run(fault(c)).next, JUDGED) for c in cleans])

        usual = after(np.copy)
        losses = {label: usual - after(fault) for label, fault in FAULTS.items()}
        label, units = max(losses, key=losses.get), max(losses["units up"], losses["units down"])
        named = f" ({label})" if losses[label] > 2 else ""
        return f"{units:.1f}, {losses[label]:.1f}{named} of {usual:.0f}"

    rows = ((name, *(worst(kind, cleans) for kind in KINDS)) for name, cleans in draws.items())
    publish("recovery from faults", ("Signal", *(f"`{kind}`" for kind in KINDS)), rows)


def main():
    parts = {"published": published, "held-out": unseen, "channels": channels, "faults": faults}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public signals")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part](arguments.data)


if __name__ == "__main__":
    main()

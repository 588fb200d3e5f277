"""What recognising a channel's kind gains, and what is recognised in recordings."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from benchmarks.publishing import publish
from phasewatch import Predictor
from phasewatch.signals.kinds import Kinds

ROWS, STEPS, ORIGINS = 3000, 48, 30


def made_up(rng):
    """Readings, the values that they stand for, and the period of an angle."""
    t = np.arange(ROWS)

    def noise(memory):
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(ROWS))

    meter = 5e4 + (20 + 10 * np.sin(2 * np.pi * t / 96) + 2 * noise(0.7)).cumsum()
    heading, sine = 10 * noise(0.95) % 360, np.sin(2 * np.pi * t / 250) + 0.01 * noise(0)
    yield "A meter with a daily cycle", meter, meter, None
    yield "The same, read every fifth row", np.where(t % 5, np.nan, meter), meter, None
    yield "A heading about north", heading, heading, 360
    yield "A sine in every tenth row", np.where(t % 10, np.nan, sine), sine, None


def forecast_figures(readings, truth, period, kinds):
    predictor, errors, held = Predictor(kinds=kinds), [], []
    for origin in np.linspace(ROWS // 2, ROWS - STEPS, ORIGINS).astype(int):
        predictor.run(readings[predictor.count : origin])
        forecast = predictor.forecast(STEPS, interval=True)
        error = truth[origin : origin + STEPS] - forecast.values
        errors.append((error + period / 2) % period - period / 2 if period else error)
        reached = forecast.values + errors[-1]
        held.append((forecast.lower <= reached) & (reached <= forecast.upper))
    return f"{np.sqrt(np.mean(np.square(errors))):,.3g}", f"{np.mean(held):.0%}"


def recorded(data):
    for folder in "signals", "channels", "cycles":
        for file in sorted(set((data / folder).glob("*.csv")) - {data / folder / "peer_gains.csv"}):
            yield np.genfromtxt(file, delimiter=",", skip_header=1)
    for file in sorted((data / "incidents").glob("*.npz")):
        with np.load(file) as arrays:
            names = (key.removesuffix(":windows") for key in arrays if key.endswith(":windows"))
            yield from (arrays[name].astype(float) for name in names)


def recognised(data):
    """How many channels were taken for each kind at any of a hundred looks."""
    counts = Counter()
    for values in recorded(data):
        rows = values.reshape(len(values), -1)
        kinds, seen = Kinds(rows.shape[1]), set()
        for part in np.array_split(rows, 100):
            kinds.encode(part.copy())
            seen |= set(enumerate(kinds.current()))
        counts.update(kind for _, kind in seen if kind != "analog")
        counts["Channels"] += rows.shape[1]
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="folder with signals/, incidents/ and others")
    given = parser.parse_args()
    rows = (
        [name, forecast_figures(*case, {"value": "analog"})[0], *forecast_figures(*case, None)]
        for name, *case in made_up(np.random.default_rng(2027))
    )
    publish("kinds", ["Signal", "Error as `analog`", "Recognised", "Within the interval"], rows)
    if given.data:
        counts = recognised(given.data)
        names = "Channels", "counter", "angle", "state", "bounded", "slow", "on_change"
        headings = [names[0], *(f"`{name}`" for name in names[1:])]
        publish("recognised", headings, [[f"{counts[name]:,}" for name in names]])


if __name__ == "__main__":
    main()

"""What an alarm tells besides that something is wrong: the time until a limit, and the cause."""

import argparse

import numpy as np
from scipy.signal import lfilter

from benchmarks.publishing import publish
from phasewatch import detect
from phasewatch.alarms.limits import Limits

WEAR = {
    "Linear": lambda u: u,
    "Quadratic": lambda u: u**2,
    "Cubic": lambda u: u**3,
    "Exponential": lambda u: np.expm1(3 * u) / np.expm1(3),
    "Linear, then faster": lambda u: 0.6 * u + 0.4 * u**4,
    "Three times as fast from 70% of its life": lambda u: (u + 2 * np.maximum(u - 0.7, 0)) / 1.6,
    "A crack, by Paris's law": lambda u: ((1 - 0.6 * u) ** -2 - 1) / 5.25,
    "Slowing": lambda u: u**0.7,
}
STEADY = {
    "White noise": lambda random, n: random.normal(size=n),
    "Student's t, 3 degrees": lambda random, n: random.standard_t(3, n),
    "AR(1) at 0.9": lambda random, n: coloured(random, n, 0.9),
    "AR(1) at 0.99": lambda random, n: coloured(random, n, 0.99),
    "A daily cycle": lambda random, n: (
        np.sin(2 * np.pi * (np.arange(n) / 288 + random.random())) + random.normal(0, 0.1, n)
    ),
    "A random walk": lambda random, n: random.normal(size=n).cumsum(),
    "A random walk under noise": lambda random, n: (
        random.normal(size=n).cumsum() + random.normal(0, 5, n)
    ),
    "A random walk behind a lag": lambda random, n: coloured(random, n, 0.8).cumsum(),
}
FAULTS = {
    "A step": lambda random, age: 10.0 * (age >= 0),
    "A ramp": lambda random, age: np.maximum(age, 0) / 15,
    "An oscillation": lambda random, age: 10 * np.sin(np.maximum(age, 0) / 12),
    "More noise": lambda random, age: 6 * coloured(random, age.size, 0.8) * (age >= 0),
}
ONSET = 1500


def coloured(random, n, memory):
    return np.sqrt(1 - memory**2) * lfilter([1], [1, -memory], random.normal(size=n))


def warnings(values, limit):
    """What the limits alone say of rows that are five minutes apart."""
    limits = Limits()
    limits.set({0: (None, limit)}, 0)
    times = 300.0 * np.arange(len(values))
    news = limits.take(0, values[:, None].copy(), times, np.empty((0, 0)))
    return [one for one in news if not one.passed]


def wear(runs, random):
    for name, curve in WEAR.items():
        cells = []
        for by_time in False, True:
            near = held = given = 0
            for _ in range(runs):
                life, healthy = int(np.exp(random.uniform(6, 9))), random.choice([0, 500, 2000])
                way = np.r_[np.zeros(healthy), curve(np.arange(life) / life)]
                rows = healthy + life // 2 if by_time else int(np.argmax(way >= 0.5))
                noise = random.uniform(0.005, 0.05) * coloured(
                    random, rows, random.choice([0, 0.5])
                )
                last, due = warnings(way[:rows] + noise, 1.0)[-1:], healthy + life
                if last and last[0].eta:
                    given += 1
                    near += abs(last[0].eta - due) <= 0.3 * (due - rows)
                    held += last[0].eta_range[0] <= due <= last[0].eta_range[1]
            cells += [f"{near / runs:.0%}", f"{held / max(given, 1):.0%}"]
        yield name, *cells


def steady(runs, random):
    for name, make in STEADY.items():
        signals = (make(random, 20_000) for _ in range(runs))
        found = [warnings(values, values.max() + values.std() / 3) for values in signals]
        yield name, f"{sum(map(bool, found))} of {runs}"


def plant(random, fault):
    """Rows by tags, and the faulty one. Each of five others follows one before it, with a lag."""
    age = np.arange(ONSET + 600) - ONSET
    states = [coloured(random, age.size, 0.8) + random.choice([-1, 1]) * fault(random, age)]
    for _ in range(5):
        source, delay = states[random.integers(len(states))], random.integers(2, 25)
        memory = 1 - 1 / random.uniform(1, 15)
        followed = lfilter([0] * delay + [1 - memory], [1, -memory], source)
        gain = random.choice([-1, 1]) * random.uniform(0.6, 2)
        states.append(gain * followed + 0.3 * coloured(random, age.size, 0.8))
    states += [coloured(random, age.size, 0.8) for _ in range(4)]
    order = random.permutation(len(states))
    values = np.column_stack(states)[:, order] + random.normal(0, 0.2, (age.size, len(states)))
    return values * 10 ** random.uniform(-1, 2, len(states)), str(order.argmin())


def causes(runs, random):
    for name, fault in FAULTS.items():
        first, counts = 0, []
        for _ in range(runs):
            values, cause = plant(random, fault)
            found = detect(values)
            alarms = [one for one in found if one.index > ONSET and one.contributions]
            first += bool(alarms) and alarms[0].channels[0] == cause
            counts.append(len(alarms))
        yield name, f"{first} of {runs}", f"{np.mean(counts):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="wear,steady,causes")
    parser.add_argument(
        "--runs", type=int, default=100, help="a quarter as many where they are long"
    )
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    halves = [
        f"{half}: {cell}"
        for half in ("Half the way", "Half the time")
        for cell in ("within 30%", "in range")
    ]
    tables = {
        "wear": (wear, given.runs, ["Wear", *halves]),
        "steady": (steady, given.runs // 4, ["Signal", "Recordings with a warning"]),
        "causes": (causes, given.runs // 4, ["Fault", "The cause is first", "Alarms a fault"]),
    }
    for name in given.only.split(","):
        measure, runs, headings = tables[name]
        publish(f"advice {name}", headings, measure(runs, np.random.default_rng(given.seed)))


if __name__ == "__main__":
    main()

"""Simulated PI loops around a first-order plant with dead time, with parameters drawn at random."""

import numpy as np

CONDITIONS = ("healthy", "set point steps", "tuned too tightly", "sine disturbance", "sticking")


def loop(condition, n, seed):
    """The measured value and the controller's output.

    A sticking valve follows the model of Choudhury, Thornhill and Shah (2005): it stays until the
    output has moved by the dead band and the jump, slips, and then follows until it is turned.
    """
    rng = np.random.default_rng(seed)
    gain, lag, dead = rng.uniform(0.5, 3), rng.uniform(3, 20), int(rng.integers(0, 4))
    pole = np.exp(-1 / lag)
    kp = lag / gain / (dead + 1 + lag * rng.uniform(0.3, 1.5))
    reset = lag * rng.uniform(0.4, 1)
    if condition == "tuned too tightly":
        kp = _critical_gain(gain, pole, dead, reset) * rng.uniform(0.8, 0.97)
    band = rng.uniform(1, 5)
    jump = band * rng.uniform(0.3, 1)
    total = n + 300
    noise = gain * rng.uniform(0.01, 0.06) * rng.standard_normal((2, total))
    load = np.zeros(total)
    if condition == "sine disturbance":
        load = (
            gain * rng.uniform(0.5, 3) * np.sin(2 * np.pi * np.arange(total) / rng.uniform(20, 150))
        )
    goal = np.full(total, 5.0)
    if condition == "set point steps":
        goal += np.repeat(rng.normal(0, 2, total), rng.integers(100, 300))[:total]
    measured, output, valve = np.zeros(total), np.zeros(total), np.zeros(total + dead + 1)
    state = integral = position = direction = 0.0
    for t in range(total):
        state = pole * state + (1 - pole) * gain * valve[t] + 0.5 * noise[0, t]
        measured[t] = state + load[t] + noise[1, t]
        integral += (goal[t] - measured[t]) / reset
        output[t] = wanted = kp * (goal[t] - measured[t] + integral)
        if condition != "sticking":
            position = wanted
        else:
            way, slack = np.sign(wanted - position), (band - jump) / 2
            if abs(wanted - position) > (slack if way == direction else slack + jump):
                position, direction = wanted - way * slack, way
            else:
                direction = 0
        valve[t + dead + 1] = position
    return measured[-n:], output[-n:]


def _critical_gain(gain, pole, dead, reset):
    plant = np.polymul(np.polymul([1, -pole], [1, -1]), [1] + [0] * dead)
    controller = (1 - pole) * gain * np.array([1 + 1 / reset, -1])
    gains = np.geomspace(0.05, 100, 200)
    stable = [np.abs(np.roots(np.polyadd(plant, k * controller))).max() < 1 for k in gains]
    return gains[np.argmin(stable) - 1]

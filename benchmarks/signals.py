"""Seeded benchmark signals, generated from their equations. The tests use them too."""

import cmath

import numpy as np
from scipy.signal import lfilter

PAPER_AR4 = (1.79, -1.85, 1.27, -0.41)
SETTLE = 1000


def ar(n, coefficients=PAPER_AR4, seed=0):
    """A Gaussian autoregression; by default the AR(4) of Chen, Mandic, Gautama and Van Hulle."""
    noise = np.random.default_rng(seed).standard_normal(n + SETTLE)
    return lfilter([1.0], [1.0, *(-c for c in coefficients)], noise)[SETTLE:]


def henon(n, seed=0, a=1.4, b=0.3):
    """The x component of the Hénon map."""
    x, y = np.random.default_rng(seed).uniform(-0.1, 0.1, 2).tolist()
    out = np.empty(n + SETTLE)
    for i in range(out.size):
        x, y = 1 - a * x * x + y, b * x
        out[i] = x
    return out[SETTLE:]


def ikeda(n, seed=0):
    """The real part of the Ikeda map."""
    z, out = 0.1j + 0.01 * seed, np.empty(n + SETTLE)
    for i in range(out.size):
        z = 1 + 0.9 * z * cmath.exp(1j * (0.4 - 6 / (1 + abs(z) ** 2)))
        out[i] = z.real
    return out[SETTLE:]


def mackey_glass(n, seed=0, tau=17, every=6):
    """The Mackey-Glass delay equation by Heun's method, sampled `every` time units."""
    step = 0.25
    lag, stride = round(tau / step), round(every / step)
    x = (1.2 + np.random.default_rng(seed).uniform(-0.1, 0.1, lag + 1)).tolist()
    for _ in range(n * stride + 8 * SETTLE):
        before, after = (0.2 * v / (1 + v**10) for v in (x[-lag - 1], x[-lag]))
        slope = before - 0.1 * x[-1]
        x.append(x[-1] + step * (slope + after - 0.1 * (x[-1] + step * slope)) / 2)
    return np.array(x[-n * stride :: stride])


def lorenz(n, seed=0, step=0.01):
    """The x component of the Lorenz system by the midpoint rule; the default step oversamples."""
    x, y, z = (np.random.default_rng(seed).uniform(-1, 1, 3) + np.array([1, 1, 20])).tolist()
    h = step / 4
    out = np.empty(n + SETTLE)
    for i in range(out.size):
        for _ in range(4):
            u = x + h / 2 * 10 * (y - x)
            v = y + h / 2 * (x * (28 - z) - y)
            w = z + h / 2 * (x * y - 8 / 3 * z)
            x, y, z = x + h * 10 * (v - u), y + h * (u * (28 - w) - v), z + h * (u * v - 8 / 3 * w)
        out[i] = x
    return out[SETTLE:]


def weekly(n, day, seed=0):
    """A load that peaks once in `day` samples, and less at weekends, in noise of deviation 1."""
    t = np.arange(n)
    peaks = np.maximum(np.sin(2 * np.pi * t / day), -0.3) * np.where(t // day % 7 < 5, 10, 4)
    return 50 + peaks + np.random.default_rng(seed).standard_normal(n)


def with_noise(values, snr_db, seed=0):
    """Add white Gaussian noise at a signal-to-noise ratio in dB."""
    noise = np.random.default_rng([seed, 1]).standard_normal(len(values))
    return values + noise * np.std(values) * 10 ** (-snr_db / 20)

"""Pure tones. Their steady amplitude is linear, yet no random-phase surrogate has it."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from phasewatch.nature.autoregression import fit, solve
from phasewatch.signals.samples import Floats

MAX_TONES = 2
REFINEMENTS = 3


class Tones(NamedTuple):
    """A series less its straight-line trend, as steady sinusoids plus the rest."""

    frequencies: list[float]  # cycles a sample
    waves: Floats
    rest: Floats


def separate_tones(series: Floats, most: int = MAX_TONES) -> Tones:
    """Take out the trend, then each strongest sinusoid that no resonance explains as well.

    A tone with a harmonic stays in: that is a waveform, such as a pulse or a limit cycle.
    """
    time = np.linspace(-0.5, 0.5, series.size, dtype=np.float64) * (series.size - 1)
    rest = series - series.mean() - time * (time * series).sum() / (time * time).sum()
    tones = toneless = Tones([], np.zeros(series.size), rest)
    for _ in range(most):
        frequency, wave, rest = _strongest(tones.rest, time)
        if any(_harmonic(frequency, other, series.size) for other in tones.frequencies):
            return toneless
        # The largest of n chance peaks gains a little over log n.
        if fit(rest).log_likelihood - fit(tones.rest).log_likelihood < np.log(series.size) + 5:
            break
        tones = Tones([*tones.frequencies, frequency], tones.waves + wave, rest)
    return tones


def _harmonic(frequency: float, other: float, size: int) -> bool:
    low, high = sorted((frequency, other))
    return any(abs(high - multiple * low) < 0.5 / size for multiple in (2, 3))


def _strongest(series: Floats, time: Floats) -> tuple[float, Floats, Floats]:
    """Fit the periodogram's peak by Gauss-Newton: its frequency, its wave and what is left."""
    padded = fft.next_fast_len(4 * series.size, real=True)
    frequency = np.abs(fft.rfft(series, padded)).argmax() / padded
    ramp = time / series.size
    for _ in range(REFINEMENTS):
        cosine, sine = np.cos(2 * np.pi * frequency * time), np.sin(2 * np.pi * frequency * time)
        basis = np.array([cosine, sine, ramp * cosine, ramp * sine, ramp, np.ones(series.size)])
        products = np.einsum("in,jn->ij", basis, basis)
        weights = solve(products, np.einsum("in,n->i", basis, series))
        a, b, slope_a, slope_b = weights[:4]
        turn = (b * slope_a - a * slope_b) / (a * a + b * b + 1e-300)
        frequency += np.clip(turn, -1, 1) / (2 * np.pi * series.size)
    wave = a * cosine + b * sine
    return abs(float(frequency)), wave, series - wave - weights[4] * ramp - weights[5]

"""Pure tones. Their steady amplitude is linear, yet no random-phase surrogate has it."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import median_filter

from phasewatch.nature.autoregression import fit, solve
from phasewatch.signals.samples import Floats

MAX_TONES = 2
TONE_GAIN = 9  # nats
REFINEMENTS = 3
MAX_LINES = 8
LINE = 20  # times the median power around it, which chance reaches once in a million
LINE_SURROUNDINGS = 49  # half-bins
LEAST_HUM = 0.02  # cycles a sample: 50 Hz at 2.5 kHz
NEAR = 6  # cycles a window
UNSTEADY = 0.3  # a line beside the strongest, as a share of those found
WHITE = 0.9  # of its variance is left by a forecast of white noise
FAINT_NOISE, NOTHING = 0.3, 0.03  # of the deviation


class Tones(NamedTuple):
    """A series as steady sinusoids plus the rest."""

    frequencies: list[float]  # cycles a sample
    waves: Floats
    rest: Floats


def detrended(series: Floats) -> Floats:
    """Less its mean and its straight-line trend."""
    time = _time(series.size)
    rest: Floats = series - series.mean() - time * (time * series).sum() / (time * time).sum()
    return rest


def separate_hum(series: Floats) -> Tones | None:
    """Take out a steady tone with harmonics, if it lies on a signal and is not itself the signal.

    A waveform, such as a limit cycle, leaves next to nothing or only faint white noise.
    """
    time, hum = _time(series.size), Tones([], np.zeros(series.size), series)
    for _ in range(MAX_LINES):
        if (frequency := _sharpest(hum.rest)) is None:
            break
        frequency, wave, rest = _refined(hum.rest, time, frequency)
        beside = hum.frequencies and abs(frequency - hum.frequencies[0]) < NEAR / series.size
        if beside and wave.std() > UNSTEADY * hum.waves.std():
            return None  # a rhythm that wanders, as the mains does not
        hum = Tones([*hum.frequencies, frequency], hum.waves + wave, rest)
    if not any(_harmonic(*pair, series.size) for pair in combinations(hum.frequencies, 2)):
        return None
    left = hum.rest.std() / series.std()
    white = fit(hum.rest).errors.var() > WHITE * hum.rest.var()
    return None if left < (FAINT_NOISE if white else NOTHING) else hum


def _sharpest(series: Floats) -> float | None:
    """The frequency of the strongest line that stands far above the spectrum on both its sides."""
    padded = fft.next_fast_len(2 * series.size, real=True)
    power = np.square(np.abs(fft.rfft(series * np.hanning(series.size), padded)))
    around = median_filter(power, LINE_SURROUNDINGS, mode="mirror")
    lines = np.where(power > LINE * around, power, 0)
    lines[: max(LINE_SURROUNDINGS // 2, int(padded * LEAST_HUM))] = 0
    return float(lines.argmax() / padded) if lines.any() else None


def _time(size: int) -> Floats:
    return np.arange(size, dtype=np.float64) - (size - 1) / 2


def separate_tones(series: Floats) -> Tones:
    """Take out each strongest sinusoid that no resonance explains as well.

    A tone with a harmonic stays in: that is a waveform, such as a pulse or a limit cycle.
    """
    time, padded = _time(series.size), fft.next_fast_len(4 * series.size, real=True)
    tones = toneless = Tones([], np.zeros(series.size), series)
    for _ in range(MAX_TONES):
        peak = np.abs(fft.rfft(tones.rest, padded)).argmax() / padded
        frequency, wave, rest = _refined(tones.rest, time, float(peak))
        if any(_harmonic(frequency, other, series.size) for other in tones.frequencies):
            return toneless
        # The largest of n chance peaks gains a little over log n, and a nearly steady cycle more.
        if (
            fit(rest).log_likelihood - fit(tones.rest).log_likelihood
            < np.log(series.size) + TONE_GAIN
        ):
            break
        tones = Tones([*tones.frequencies, frequency], tones.waves + wave, rest)
    return tones


def _harmonic(frequency: float, other: float, size: int) -> bool:
    """Whether one is twice or thrice the other, as it is or folded back by the sampling."""
    multiples = np.outer([frequency, other], [2, 3])
    folded = np.abs(multiples - np.rint(multiples))
    return bool((np.abs(folded - [[other], [frequency]]) < 0.5 / size).any())


def _refined(series: Floats, time: Floats, frequency: float) -> tuple[float, Floats, Floats]:
    """Fit a sinusoid near a frequency by Gauss-Newton: its frequency, its wave and what is left."""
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

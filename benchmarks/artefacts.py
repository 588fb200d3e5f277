"""Linear signals as equipment leaves them. Each draw has its own random parameters."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import butter, lfilter, sosfilt, sosfiltfilt

from benchmarks.families import resonance, sharp_resonance, some_ar
from benchmarks.signals import PAPER_AR4, SETTLE


def standard(values):
    return (values - values.mean()) / values.std()


def low_passed(n, rng):
    sections = butter(rng.integers(2, 9), 10 ** rng.uniform(-1.4, -0.4), output="sos")
    passing = sosfilt if rng.integers(2) else sosfiltfilt
    return standard(passing(sections, rng.standard_normal(n + 2 * SETTLE))[SETTLE:-SETTLE])


def eeg(n, rng, rate):
    """A falling spectrum with an alpha rhythm, band-passed half of the time."""
    size = n + 2 * SETTLE
    slow = standard(lfilter([1], [1, -np.exp(-rng.uniform(5, 30) / rate)], rng.normal(size=size)))
    alpha = standard(resonance(size, rng, np.exp(-rng.uniform(3, 10) / rate), 10 / rate))
    values = slow + rng.uniform(0.2, 1.2) * alpha
    if rng.integers(2):
        values = sosfiltfilt(butter(4, (0.5, 40), "bandpass", fs=rate, output="sos"), values)
    return standard(values[SETTLE:-SETTLE])


def intervals(n, rng):
    """RR intervals in milliseconds, swayed by breathing and by blood pressure."""
    waves = (standard(resonance(n, rng, rng.uniform(0.7, 0.95), f)) for f in (0.09, 0.25))
    sway = sum(rng.uniform(0.4, 1) * wave for wave in waves) + 0.3 * rng.standard_normal(n)
    return rng.uniform(650, 1000) + rng.uniform(15, 50) * standard(sway)


def clipped(n, rng):
    level = rng.uniform(1.5, 2.8)
    return np.clip(low_passed(n, rng), -level if rng.integers(3) else None, level)


def clipped_eeg(n, rng):
    band = butter(4, (rng.uniform(0.5, 8), rng.uniform(13, 40)), "bandpass", fs=174, output="sos")
    values = sosfiltfilt(band, eeg(n + 2 * SETTLE, rng, 174))[SETTLE:-SETTLE]
    level = rng.uniform(1.8, 2.8)
    return np.clip(standard(values), -level, level)


def saturated(n, rng):
    curve = np.tanh if rng.integers(2) else np.arctan
    return curve(low_passed(n, rng) / rng.uniform(1, 3))


def polled(n, rng):
    """Each value two to six times: evenly, at a ratio that is no whole number, or at random."""
    values = some_ar(n, rng)
    if rng.integers(3) == 0:
        values = values.round(rng.integers(1, 3))
    match rng.integers(3):
        case 0:
            return np.repeat(values, rng.integers(2, 7))[1 : n + 1]
        case 1:
            return values[(np.arange(n) / rng.uniform(2, 6)).astype(int)]
        case _:
            return np.repeat(values, rng.integers(2, 7, n))[:n]


def upsampled(n, rng):
    factor = rng.integers(2, 11) if rng.integers(2) else rng.uniform(2, 10)
    return np.interp(np.arange(n) / factor, np.arange(n), some_ar(n, rng))


def splined(n, rng):
    beats = intervals(n // 2, rng)
    times = beats.cumsum() / 1000
    return CubicSpline(times, beats)(times[0] + np.arange(n) / 4)


def stuck(n, rng):
    values = some_ar(n, rng)
    count = rng.integers(4, 9 + n // 500)
    for start in rng.integers(0, n, count):
        values[start : start + rng.integers(5, min(60, n // (3 * count)))] = values[start]
    return values


def ectopic(n, rng):
    """Three to twelve early beats in 300, most with a pause after them."""
    values = intervals(n, rng)
    for beat in rng.choice(n - 1, max(3, round(n * rng.uniform(0.01, 0.04))), replace=False):
        early = rng.uniform(0.2, 0.4) * values[beat]
        values[beat] -= early
        values[beat + 1] += early * (rng.uniform(0.7, 1) if rng.integers(4) else 0)
    return values.round()


def glitches(n, rng):
    values = some_ar(n, rng)
    where = rng.choice(n, max(6, round(n * rng.uniform(0.005, 0.03))), replace=False)
    signs = rng.choice([-1, 1], where.size) if rng.integers(2) else 1
    values[where] += signs * rng.uniform(4, 15, where.size)
    return values


def hum(n, rng):
    rate = rng.choice([250, 256, 360, 500, 1000])
    mains = (rng.choice([50, 60]) + rng.uniform(-0.1, 0.1)) * np.arange(n) / rate
    sizes = [1, *rng.uniform(0.05, 0.6, rng.integers(1, 5))]
    waves = (a * np.sin(2 * np.pi * (k * mains + rng.uniform())) for k, a in enumerate(sizes, 1))
    background = eeg(n, rng, rate) if rng.integers(2) else some_ar(n, rng)
    return background + 10 ** rng.uniform(-0.5, 0.7) * sum(waves)


def blinks(n, rng):
    """One every two to six seconds, of 0.2 to 0.4 s and three to ten times the EEG's deviation."""
    rate = rng.choice([128, 174, 250])
    values, size, steep = eeg(n, rng, rate), rng.uniform(3, 10), rng.uniform(0.6, 1)
    for start in rng.integers(0, n, max(1, round(n / rate / rng.uniform(2, 6)))):
        phase = np.clip((np.arange(n) - start) / (rng.uniform(0.2, 0.4) * rate), 0, 1)
        values += size * rng.uniform(0.7, 1.3) * np.sin(np.pi * phase**steep) ** 2
    return values


def heavy_tailed(n, rng):
    size = n + SETTLE
    noise = rng.standard_t(rng.uniform(2.5, 6), size) if rng.integers(3) else rng.laplace(size=size)
    weights = (rng.uniform(0.3, 0.97),) if rng.integers(2) else PAPER_AR4
    return lfilter([1], [1, *(-w for w in weights)], noise)[SETTLE:]


def wrapped(n, rng):
    """A heading that sways about north or wanders all the way round, in degrees or radians."""
    turns = standard(some_ar(n, rng)) * rng.uniform(0.01, 0.12) + rng.uniform(-0.02, 0.02)
    if rng.integers(2):
        turns = (rng.uniform(0.005, 0.05) * rng.standard_normal(n) + rng.uniform(0, 0.02)).cumsum()
    values = (turns % 1 - rng.choice([0, 0.5])) * (2 * np.pi if rng.integers(3) == 0 else 360)
    return values.round(rng.choice([0, 12]) + 2 * (values.max() < 7))


def zero_filled(n, rng):
    """Dropouts of 1 to 30 samples, in a signal about zero or up to 20 deviations from it."""
    values = standard(some_ar(n, rng)) + rng.choice([0, rng.uniform(1, 5), rng.uniform(5, 20)])
    longest = rng.choice([1, 5, 10, 30])
    for start in rng.integers(0, n, 2 + round(n * rng.uniform(0.03, 0.3) / longest)):
        values[start : start + rng.integers(1, longest + 1)] = 0
    return values.round(rng.choice([1, 12]))


def counted(n, rng):
    """A meter's readings, with up to three resets."""
    readings = (standard(some_ar(n, rng)) + rng.uniform(5, 20)).cumsum() + 1e4
    for reset in np.sort(rng.integers(0, n, rng.integers(4))):
        readings[reset:] -= readings[reset]
    return readings


ARTEFACTS = {
    "Low-passed, then clipped": clipped,
    "Band-passed EEG, clipped": clipped_eeg,
    "Low-passed, then saturated": saturated,
    "Each value sent 2 to 6 times": polled,
    "Upsampled by straight lines": upsampled,
    "RR intervals, splined at 4 Hz": splined,
    "Four or more stuck runs": stuck,
    "RR intervals with ectopic beats": ectopic,
    "Six or more spikes": glitches,
    "Mains hum with harmonics": hum,
    "EEG with eye blinks": blinks,
    "An angle that wraps": wrapped,
    "Dropouts filled with zeros": zero_filled,
    "A counter with resets": counted,
    "Sharp resonance, cubed": lambda n, rng: standard(sharp_resonance(n, rng)) ** 3,
    "AR driven by heavy-tailed noise": heavy_tailed,
}

"""What keeps a linear signal from being stationary and random: gaps, changes, a trend and tones.

A window is cut at the first two. A pure tone's steady amplitude is linear, yet no random-phase
surrogate has it, so it is taken out and added to each.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import median_filter

from phasewatch.kernels.arithmetic import solve
from phasewatch.nature.autoregression import fit
from phasewatch.signals.samples import Floats

MIN_STRETCH = 20
GOOD_STRETCH = 64  # shorter ones are used only where there is no other
MAX_GAP = 16
ORDER = 6
BLOCKS = 64
MAJORITY = 0.55  # of a side's blocks, or of those near the cut, must prefer its own model
LASTING = 128  # samples that count as near
PIECE = 4  # blocks
EVIDENCE = 24  # in nats, which a steady Gaussian signal almost never gives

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


def between_gaps(samples: Floats) -> list[slice]:
    """The stretches, long enough to test, that long gaps leave.

    Where cutting would waste most of the samples, longer gaps are filled.
    """
    known = np.flatnonzero(~np.isnan(samples))
    for gap, least in (MAX_GAP, GOOD_STRETCH), (4 * MAX_GAP, MIN_STRETCH):
        runs = np.split(known, np.flatnonzero(np.diff(known) > gap + 1) + 1)
        runs = [run for run in runs if run.size >= least]
        if 2 * sum(run.size for run in runs) > known.size:
            break
    return [slice(run[0], run[-1] + 1) for run in runs]


def between_changes(series: Floats, stretch: slice, depth: int = 2) -> list[slice]:
    """Cut a stretch, by binary segmentation, where its level, loudness or spectrum changes."""
    length = stretch.stop - stretch.start
    change = _find_change(series[stretch]) if depth and length >= 2 * GOOD_STRETCH + 32 else None
    if change is None:
        return [stretch]
    before = slice(stretch.start, stretch.start + change.start)
    after = slice(stretch.start + change.stop, stretch.stop)
    sides = [side for side in (before, after) if side.stop - side.start >= GOOD_STRETCH]
    return [steady for side in sides for steady in between_changes(series, side, depth - 1)]


def _find_change(series: Floats) -> slice | None:
    """The samples around the point where two autoregressions fit far better than one."""
    series = (series - series.mean()) / (series.std() or 1)
    rows = sliding_window_view(series, ORDER + 1)
    length = max(12, -(-len(rows) // BLOCKS))
    rows = rows[: len(rows) // length * length]
    blocks = np.column_stack([np.ones(len(rows)), rows]).reshape(-1, length, ORDER + 2)
    each = blocks.transpose(0, 2, 1) @ blocks
    products = np.cumsum(each, axis=0)
    edge = 1 if length > 24 else 2  # blocks that an autoregression needs
    whole, before = products[-1], products[edge - 1 : -edge]
    evidence = _cost(whole) - _cost(before) - _cost(whole - before)
    block = edge + int(evidence.argmax())
    if evidence.max() < EVIDENCE or evidence.max() < EVIDENCE * _restlessness(products, block):
        return None
    # One beat among quiet samples gives evidence too, but a change lasts.
    earlier = _misfit(each, each[:block].sum(0)) < _misfit(each, each[block:].sum(0))
    near = max(4, LASTING // length)
    sides = earlier[:block][::-1], ~earlier[block:]
    if any(max(side.mean(), side[:near].mean()) < MAJORITY for side in sides):
        return None
    return slice(ORDER + (block - 1) * length, ORDER + (block + 1) * length)


def _restlessness(products: Floats, block: int) -> float:
    """The usual evidence for a change between neighbouring pieces, away from `block`.

    It is under one nat in a steady linear signal. A heartbeat or an orbit looks different from
    moment to moment without having changed, and needs that much more evidence.
    """
    edges = np.concatenate([np.zeros_like(products[:1]), products[PIECE - 1 :: PIECE]])
    single = _cost(edges[1:] - edges[:-1])
    evidence = _cost(edges[2:] - edges[:-2]) - single[1:] - single[:-1]
    away = np.abs(PIECE * np.arange(1, evidence.size + 1) - block) > PIECE
    # One more real change would touch two pairs.
    usual = np.sort(evidence[away])[: max(3, away.sum() - 2)]
    return float(usual.mean()) / 1.5 if usual.size else 0.0


def _misfit(blocks: Floats, side: Floats) -> Floats:
    """Minus the log-likelihood of each block under the autoregression that fits `side`."""
    whitener = np.linalg.inv(_factor(side))[-1] * np.sqrt(side[0, 0])
    misfit: Floats = blocks @ whitener @ whitener / 2 - blocks[:, 0, 0] * np.log(whitener[-1])
    return misfit


def _factor(products: Floats) -> Floats:
    """The Cholesky factor, whose last entry is the root of the best fit's squared error."""
    ridge = 1e-10 * products[..., :1, :1] * np.eye(ORDER + 2)
    return np.linalg.cholesky(products + ridge).astype(np.float64)


def _cost(products: Floats) -> Floats:
    """Minus the log-likelihood of the best autoregression, from its Gram matrix."""
    count = products[..., 0, 0]
    squared_error = _factor(products)[..., -1, -1] ** 2
    cost: Floats = count / 2 * np.log(squared_error / (count - ORDER - 1))
    return cost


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

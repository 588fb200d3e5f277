"""Finds a signal's cycles, unaided.

Candidates are the lag at which the signal differs least from itself (as in YIN; de Cheveigné and
Kawahara, 2002), the strongest line of the spectrum, and the clock's hour, day and week. One is
kept if its earlier turns predict the later ones. Its shape is then taken out, and the search
repeats on the rest. Spikes carry too little power for that, so their spacing is read directly.
"""

import math

import numpy as np
from scipy import fft

from phasewatch.forecasting import archive as archives
from phasewatch.forecasting.archive import BLOCK, Archive
from phasewatch.forecasting.decomposition import cleaned, profile, summed
from phasewatch.forecasting.seasonal import MOST_CYCLES
from phasewatch.kernels.cache import compiled
from phasewatch.kernels.compiling import Floats

SHORTEST = 4  # samples; the one-step models need no help with less
_WINDOW = 4096  # samples searched one by one; longer cycles are sought in the blocks' means
_TURNS = 1.8  # that a cycle must have made
_CALENDAR = (3600.0, 86_400.0, 604_800.0)
_USUAL_DAYS = (24.0, 48.0, 96.0, 144.0, 288.0, 1440.0)  # in rows; tried where there is no clock
_AS_GOOD = 0.1  # a day or a week may leave this much more error than a period near it
_LOCAL = (43_200.0, 86_400.0, 604_800.0)  # half a day is how a day with two peaks may be found
_NEAR = 0.02  # periods that differ by a smaller share are the same
_WHOLE = 0.04  # samples a turn; over the turns that a shape remembers this adds up to half of one
_SIDEBAND = 0.15
_MANY_TURNS = 6
_WEEK = 7  # turns; always tried, since the first cycle found is so often a day
_LEAST_SHARE = 0.015  # of what is left, and more for each further cycle
_EVIDENCE = 5.0  # a t statistic; the best of many lags reaches 3 or 4 by chance
_FAIR_SHARE = 0.3  # a short cycle goes first if it explains this much of what the best does
_NEGLIGIBLE = 1e-3  # of the signal's variance
_LINE = 12.0  # times the spectrum's background; noise reaches 8 somewhere in 4,096 bins
_SPIKE = 8.0  # mean absolute steps
_MOST_SPIKES = 48


def find_periods(
    archive: Archive, step: float | None, known: list[float] | None = None
) -> list[float]:
    """The cycles' lengths in samples, shortest first. `step` is the clock's, in seconds.

    Given those `known` from an earlier search, it seeks only the long ones that have since come.
    """
    count = int(archive["count"])
    calendar = [length / step for length in _CALENDAR] if step else []
    recent = archives.latest(archive, archives.RECENT)
    if known is None or count < _WINDOW // 4:
        periods = _search(recent[-_WINDOW:], 1, calendar, [])
    else:
        periods = [_snapped(period, calendar, []) for period in known]
    if count > (_WINDOW if known is None else _WINDOW // 4):
        # The blocks hold more turns of a long cycle, and the samples may place it more exactly.
        short = [p for p in periods if p * _MANY_TURNS < (count if known else _WINDOW)]
        means = archives.ordered(archive["means"], count // BLOCK)
        longer = [
            next((exact for exact in periods if abs(exact - period) <= BLOCK / 4), period)
            for period in _search(means, BLOCK, calendar, short)
        ]
        others = [p for p in periods if not known and _is_new(p, short + longer)]
        periods = short + longer + others
    for spacing in {_spike_spacing(recent), _old_spike_spacing(archive)} - {0.0}:
        periods = [spacing] + [p for p in periods if not _is_near(p, spacing)]
    return sorted(periods[:MOST_CYCLES])


def is_interrupted(archive: Archive) -> bool:
    """Whether one gap takes up half of what is searched, so that known cycles would be lost."""
    samples = archives.latest(archive, _WINDOW)
    (seen,) = np.nonzero(~np.isnan(samples))
    return bool(2 * np.diff(seen, prepend=-1).max(initial=0) > len(samples))


def rows_a_second(periods: list[float], step: float | None) -> float:
    """By the longest of these cycles that keeps to the wall clock; 0 if none does."""
    for period in sorted(periods, reverse=True):
        for length in _LOCAL:
            if step and abs(period * step - length) < 1.5 * _NEAR * length:
                return period / length
    return 0.0


def _is_near(period: float, other: float) -> bool:
    return abs(period - other) <= _NEAR * other


def _is_new(period: float, known: list[float]) -> bool:
    """Whether it is more than a known cycle's sideband, which a changing amplitude makes."""
    return all(abs(period - other) > _SIDEBAND * other for other in known)


def _snapped(period: float, calendar: list[float], known: list[float]) -> float:
    """The clock's period, a few turns of a known one, or a whole number, if it is as good."""
    multiples = [turn * round(period / turn) for turn in known if period < 15 * turn]
    whole = abs(period - round(period)) < max(_WHOLE, period * _WHOLE / 75)
    plain = float(round(period)) if whole else period
    return next((exact for exact in calendar + multiples if _is_near(period, exact)), plain)


def _search(samples: Floats, stride: int, calendar: list[float], known: list[float]) -> list[float]:
    """The periods besides the known ones, in samples of which each entry stands for `stride`."""
    n, found = len(samples), list[float]()
    shortest, longest = SHORTEST * stride, n * stride / _TURNS
    if n < 8 * SHORTEST:
        return found
    rest = _standardised(cleaned(samples))
    for period in known:
        # A cycle that is out of step with the blocks leaves in them a longer one: both in step.
        common = math.lcm(int(period), stride) if period % 1 == 0 else math.inf
        period = common if common * _MANY_TURNS < n * stride else period
        if min(shortest, common) <= period <= longest:
            rest = rest - profile(rest, period / stride).shape[:n]
    while len(taken := known + found) < MOST_CYCLES and (left := rest @ rest / n) > _NEGLIGIBLE:
        candidates = {_snapped(p * stride, calendar, taken) for p in _candidates(rest)}
        candidates |= {day for day in _USUAL_DAYS for p in candidates if _is_near(p, day)}
        trials = {
            period: profile(rest, period / stride)
            for period in candidates.union(calendar, [_WEEK * turn for turn in taken[:1]])
            if shortest <= period <= longest and _is_new(period, taken)
        }
        shares = {p: t.explained / left for p, t in trials.items() if t.evidence > _EVIDENCE}
        for day in shares.keys() & {*_USUAL_DAYS, *(_WEEK * turn for turn in taken[:1])}:
            for rival in [p for p in shares if p != day and _is_near(p, day)]:
                lost = shares[rival] - shares[day]
                if lost < min(_AS_GOOD * (1 - shares[rival]), shares[day]):
                    del shares[rival]
        best = max(sorted(shares), key=shares.__getitem__, default=None)
        if best is None or shares[best] < _LEAST_SHARE * (1 + len(taken)):
            break
        parts = [p for p in shares if p < best / 1.5 and shares[p] > _FAIR_SHARE * shares[best]]
        found.append(best if taken else min(parts, default=best))
        rest = rest - trials[found[-1]].shape[:n]
    return found


def _candidates(values: Floats) -> list[float]:
    size = fft.next_fast_len(2 * len(values), real=True)
    spectrum = fft.rfft(values.astype(np.float32), size)
    power = spectrum.real**2 + spectrum.imag**2
    differences = _differences(values, fft.irfft(power, size))
    longest = int(len(values) / _TURNS)
    lag = _best_lag(differences, longest)
    line = _strongest_line(power, np.log(power + np.float32(1e-20)))
    periods = [size / line, _refined(differences, size / line)] if line else []
    return [*periods, _refined(differences, lag)] if 0 < lag < longest else periods


@compiled(error_model="numpy", fastmath={"reassoc", "contract"})
def _standardised(values: Floats) -> Floats:
    """Less their straight line, in units of what is left, and cut at four of them."""
    n, rest = len(values), np.empty(len(values))
    middle, mean, slope = (n - 1) / 2, 0.0, 0.0
    for t in range(n):
        mean, slope = mean + values[t], slope + values[t] * (t - middle)
    mean, slope = mean / n, slope * 12 / (n * (n * n - 1.0))
    for t in range(n):
        rest[t] = values[t] - mean - slope * (t - middle)
    rounding = 1e-6 * (abs(mean) + abs(slope) * n) + 1e-100
    for _ in range(2):
        squares = 0.0
        for t in range(n):
            squares += rest[t] * rest[t]
        if squares < rounding * rounding * n:
            return np.zeros(n)
        scale, rounding = math.sqrt(n / squares), 0.0
        for t in range(n):
            rest[t] = min(max(rest[t] * scale, -4.0), 4.0)
    return rest


@compiled(error_model="numpy")
def _differences(values: Floats, products: Floats) -> Floats:
    """The mean squared difference at each lag, up to those that overlap by a sixth."""
    n, squares = len(values), summed(values * values)
    differences = np.empty(5 * n // 6 + 2)
    for lag in range(len(differences)):
        total = squares[n - lag] + squares[n] - squares[lag] - 2 * products[lag]
        differences[lag] = max(total / (n - lag), 0.0)
    return differences


@compiled(error_model="numpy")
def _best_lag(differences: Floats, longest: int) -> float:
    """The first lag whose dip, against the turn around it, is nearly the deepest."""
    sums, depths, deepest = summed(differences), np.zeros(longest + 2), 0.0
    for lag in range(SHORTEST, longest + 1):
        around = (sums[lag + lag // 2] - sums[lag - lag // 2]) / (lag // 2 * 2)
        depths[lag] = (around - differences[lag]) * math.sqrt(1 - lag / (3 * longest))
        deepest = max(deepest, depths[lag])
    for lag in range(SHORTEST, longest + 1):
        if depths[lag] > 0.85 * deepest:
            best = lag
            for other in range(lag, min(lag + lag // 3, longest) + 1):
                best = other if depths[other] > depths[best] else best
            return float(best)
    return 0.0


@compiled(error_model="numpy")
def _strongest_line(power: Floats, logarithms: Floats) -> float:
    """The bin, to a fraction, with the most power among those far above their surroundings."""
    sums, best, last = summed(logarithms.astype(np.float64)), 0, len(power) // 2
    for i in range(6, last + 1):
        if power[i] > max(power[i - 1], power[i + 1], power[best] if best else 0.0):
            start, stop = max(1, i - 8 - i // 4), min(i + 9 + i // 4, len(power))
            # The logarithms of noise's power average Euler's constant below that of its mean.
            background = (sums[stop] - sums[start]) / (stop - start) + np.euler_gamma
            best = i if logarithms[i] > background + math.log(_LINE) else best
    if not best:
        return 0.0
    return best + _vertex(-logarithms[best - 1], -logarithms[best], -logarithms[best + 1])


@compiled(error_model="numpy")
def _vertex(before: float, at: float, after: float) -> float:
    """Where the parabola through three points is least, from the middle one."""
    curvature = before - 2 * at + after
    return min(max((before - after) / (2 * curvature), -1.0), 1.0) if curvature > 0 else 0.0


@compiled(error_model="numpy")
def _refined(differences: Floats, period: float) -> float:
    """A period to a fraction of a sample, from the dips at ever higher multiples of it."""
    turns = 1
    while period > 2 and (turns + 0.2) * period + 3 < (0.8 if turns > 1 else 1) * len(differences):
        best = centre = round(turns * period)
        reach = max(1, int(period / 8))
        for lag in range(centre - reach, centre + reach + 1):
            best = lag if differences[lag] < differences[best] else best
        dip = best + _vertex(differences[best - 1], differences[best], differences[best + 1])
        if abs(best - centre) == reach > 1 or abs(dip - turns * period) > 1.5 * reach:
            break  # a slope, and no dip
        period, turns = dip / turns, 2 * turns
    return period


def _old_spike_spacing(archive: Archive) -> float:
    """The same from the outline, for spikes too far apart to be twice among the recent samples."""
    if archive["count"] <= archives.RECENT:
        return 0.0
    places, peaks = archives.peaks(archive)
    spikes = np.abs(peaks) > _SPIKE / 3 * np.abs(peaks).mean()
    spacing = _spacing(places[spikes], peaks[spikes], len(peaks) * archives.SPAN)
    return spacing if spacing > archives.RECENT / 3 else 0.0


def _spike_spacing(samples: Floats) -> float:
    return _spacing(*_onsets(samples), len(samples))


@compiled(error_model="numpy")
def _onsets(samples: Floats) -> tuple[Floats, Floats]:
    """The places and heights of the steps that are far larger than usual, and follow a calm."""
    total, count, last = 0.0, 0, -BLOCK
    for t in range(1, len(samples)):
        step = abs(samples[t] - samples[t - 1])
        if not math.isnan(step):
            total, count = total + (min(step, 100 * total / count) if total else step), count + 1
    times, heights, found = np.empty(len(samples)), np.empty(len(samples)), 0
    for t in range(1, len(samples)):
        step = samples[t] - samples[t - 1]
        if abs(step) * count > 0.7 * _SPIKE * total:
            if t - last > 2:
                times[found], heights[found], found = t, step, found + 1
            last = t
    return times[:found], heights[:found]


@compiled(error_model="numpy")
def _spacing(times: Floats, heights: Floats, length: int) -> float:
    """The shortest spacing at which like spikes have come at nearly every turn, or 0.

    Two spikes are a cycle only if nothing else is like them, since any two have a spacing.
    """
    first, best = max(0, len(times) - _MOST_SPIKES), math.inf
    start = times[first] if first else 0.0
    for last in range(max(first + 1, len(times) - 6), len(times)):
        alike = np.empty(len(times) - first)
        count = 0
        for i in range(first, len(times)):
            if 0.5 < heights[i] / heights[last] < 2:
                alike[count], count = times[i], count + 1
        for earlier in alike[:count]:
            spacing = times[last] - earlier
            if not BLOCK <= spacing < best or length - times[last] > 3 * spacing:
                continue
            hits = 0
            for time in alike[:count]:
                hits += (times[last] - time) % spacing == 0 and time > length - 9 * spacing
            turns = min((times[last] - start) // spacing + (length - times[last]) // spacing + 1, 9)
            lone_pair = (
                hits == count == 2 and turns <= 3 and times[last] - start < 2 * spacing + BLOCK
            )
            chance = count / (length - start)  # that a sample is such a spike
            if lone_pair or (hits >= max(3, turns / 2) and count * chance ** (hits - 2) < 0.02):
                best = spacing
    return best if best < math.inf else 0.0

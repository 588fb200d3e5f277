"""A window's readings as the signal that they stand for, before anything is averaged or fitted."""

from typing import NamedTuple

import numpy as np

from phasewatch.nature.autoregression import fit
from phasewatch.nature.conditioning.imputation import ARITHMETIC, MIN_LEVELS
from phasewatch.nature.options import MIN_WINDOW, AnalysisOptions, Step
from phasewatch.nature.window import rescale
from phasewatch.signals.kinds import in_hindsight
from phasewatch.signals.recognition import DEGREES, period_of
from phasewatch.signals.samples import Counts, Floats

MOST_DROPPED = 0.4  # of the samples: with more at zero, that is where the signal rests
COMMONER = 3  # times as often as the levels beside it
ABRUPT = 0.6  # of the usual distance from zero, from which a dropout falls and a clip does not
FULL_TURN = 0.75  # of the circle, which the readings of an angle that wraps span at least
SMOOTHER = 0.85  # of the forecast errors are left at most, once an angle is unwrapped
MOST_FALLS = 0.1  # of a counter's steps
LONG_LINE = 25  # samples, on average
# Rounding steps, in typical distances from the median. Within a coarser one, noise too would seem
# straight, and a finer one is the logger's arithmetic.
FINEST, COARSEST = 1e-4, 0.2

NOTES = {
    "angle": "Took the readings for an angle, and undid its wraps.",
    "counter": "Took the readings for a counter, and tested its rate.",
    "on_change": "Took the readings to be sent on change, and held each until the next.",
    "slow": "Kept only the rows in which a reading was due.",
}


class Signal(NamedTuple):
    samples: Floats
    rows: Counts
    """Of the window, from which they came."""
    notes: dict[Step, str]


def as_signal(samples: Floats, options: AnalysisOptions, thin: bool = True) -> Signal:
    """Without `thin`, a slow channel keeps its empty rows."""
    rows, notes = np.arange(samples.size), dict[Step, str]()
    if np.count_nonzero(~np.isnan(samples)) < MIN_WINDOW // 4:
        return Signal(samples, rows, notes)
    if options.allows("dropouts") and (dropped := find_dropouts(samples)).size:
        notes["dropouts"] = f"Took {dropped.size:,} zeros for missing samples."
        samples = samples.copy()
        samples[dropped] = np.nan
    if not options.allows("kind"):
        return Signal(samples, rows, notes)
    kind, known = options.kind, np.flatnonzero(~np.isnan(samples))
    readings = samples[known]
    if kind in (None, "angle") and (turned := unwrapped(readings, bool(kind))) is not None:
        kind, samples = "angle", samples.copy()
        samples[known] = turned
    elif kind or known.size < samples.size or np.mean(readings[1:] < readings[:-1]) < MOST_FALLS:
        kind, samples = in_hindsight(samples, kind)
        kind = None if kind == "angle" else kind
    if thin and kind in ("slow", "counter", "angle") and 2 * known.size <= samples.size + 1:
        rows = _due(known)
        samples = samples[rows]
    if kind in NOTES:
        notes["kind"] = NOTES[kind]
    return Signal(samples, rows, notes)


def find_dropouts(samples: Floats) -> Counts:
    """The zeros, if the signal jumps to them from wherever it is, and they are too many for it."""
    zero, none = samples == 0, np.empty(0, np.int64)
    count = np.count_nonzero(zero)
    if not 2 <= count <= MOST_DROPPED * samples.size:
        return none
    free = ~zero & ~np.isnan(samples)
    levels, counts = np.unique(samples[free], return_counts=True)
    place = np.searchsorted(levels, 0)
    if levels.size < MIN_LEVELS or count <= COMMONER * (
        counts[max(0, place - 2) : place + 2].max() - 1
    ):
        return none
    beside = free & (np.append(zero[1:], False) | np.append(False, zero[:-1]))
    sizes = np.abs(samples) / 2  # so that no median overflows
    abrupt = beside.any() and np.median(sizes[beside]) > ABRUPT * np.median(sizes[free])
    return np.flatnonzero(zero) if abrupt else none


def unwrapped(readings: Floats, sure: bool) -> Floats | None:
    """An angle without its wraps, if that makes it far easier to forecast, or the caller is `sure`.

    A smooth one is followed round the circle. A rough one is cut opposite its mean direction.
    """
    low, high = float(readings.min()), float(readings.max())
    period = period_of(low, high) or DEGREES * sure
    if not (period and high / 2 - low / 2 > FULL_TURN * period / 2):
        return None
    if not sure and np.abs(np.diff(readings)).max() <= period / 2:
        return None
    angles = readings % period
    mean = np.angle(np.exp(2j * np.pi / period * angles).sum()) * period / (2 * np.pi)
    accounts = np.unwrap(angles, period=period), (angles - mean + period / 2) % period
    errors = [fit(account).deviation for account in accounts]
    if sure or min(errors) < SMOOTHER * fit(readings).deviation:
        return accounts[int(np.argmin(errors))]
    return None


def is_drawn(samples: Floats) -> bool:
    """Whether a few long, straight lines pass within a rounding step of every sample.

    A historian draws such lines between the points that it kept, by the same swinging door. Only
    those points were measured, and they are too few for a window.
    """
    known = samples[~np.isnan(samples)]
    if known.size < MIN_WINDOW or known.min() == known.max():
        return False
    known = rescale(known)
    bends = np.abs(np.diff(known, 2))
    # Values are often rounded twice, as to decimals and to single precision. The coarser counts.
    slight = max(ARITHMETIC, np.partition(bends, rank := 9 * bends.size // 10)[rank] / 2)
    step = max(FINEST, float(bends.min(initial=np.inf, where=bends > slight)))
    if step > COARSEST:
        return False
    lines, start, low, high, values = 1, 0, -np.inf, np.inf, known.tolist()
    for at in range(1, len(values)):
        rise = values[at] - values[start]
        low, high = max(low, (rise - step) / (at - start)), min(high, (rise + step) / (at - start))
        if low > high:
            lines, start, low, high = lines + 1, at, -np.inf, np.inf
            if lines > min(MIN_WINDOW, len(values) / LONG_LINE):
                return False
    return True


def _due(known: Counts) -> Counts:
    """The rows of a slow channel's readings, and an empty one for each that was lost."""
    gaps = np.diff(known)
    periods = np.maximum(np.rint(gaps / np.median(gaps)), 1).astype(np.int64)
    return np.sort(np.append(known, np.repeat(known[:-1] + 1, periods - 1)))

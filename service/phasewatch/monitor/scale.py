"""How long a channel's windows must be, judged from its first samples.

The default length suits most signals. One that is sampled far faster than it moves, such as an ECG
at 1 kHz, needs a multiple of it to hold several cycles, and can spare the extra samples.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from phasewatch.monitor.options import DEFAULT_WINDOW
from phasewatch.nature.window import rescale
from phasewatch.signals.samples import Counts, Floats

MAX_MULTIPLE = 16
CYCLES = 3.3  # so that three heartbeats fall in every window
LAGS = 2 ** np.arange(7)
# Each doubling of the lag multiplies a curve's growth by 4, and a random walk's by 2. Long lags are
# measured less surely.
SMOOTH = np.array([2.7, 2.7, 2.7, 3.1, 3.1])
ABOVE_NOISE = 1.5  # times the differences at a lag of one
SHARP = 6.5  # the kurtosis of the slopes of a train of pulses; a chaotic flow's is about 4
STEEP, STEEP_IF_SHARP = 0.4, 0.65  # of the steepest slope
LONGEST_PAUSE = 5000  # samples: a pulse that is not repeated by then was a single event
SECONDS = 4  # where the rate is known, a smooth signal gets a window of up to this length


class Scale(NamedTuple):
    multiple: int
    """Of the default window."""
    decimation: int


def choose_scale(head: Floats, step: float | None) -> Scale | None:
    """The scale that these samples call for. If it is longer than they are, ask again with more.

    `step` is the seconds between samples, if known. A flat or mostly missing head has no scale.
    """
    known = np.flatnonzero(~np.isnan(head))
    if 2 * known.size < head.size or head[known].min() == head[known].max():
        return None
    series = np.interp(np.arange(head.size), known, rescale(head[known]))
    spare = _smooth_span(series)
    if spare == 1:
        return Scale(1, 1)
    smooth = uniform_filter1d(series, 2 * spare)
    slopes = smooth[spare:] - smooth[:-spare]
    slopes -= np.median(slopes)
    cycle = max(_wave_period(smooth, slopes, spare), _pulse_period(slopes))
    multiple = math.ceil(CYCLES * cycle / DEFAULT_WINDOW)
    if step:
        multiple = max(multiple, int(min(spare, SECONDS / step / DEFAULT_WINDOW + 0.5)))
    multiple = min(max(multiple, 1), MAX_MULTIPLE)
    return Scale(multiple, min(multiple, spare))


def _smooth_span(series: Floats) -> int:
    """The samples that can be averaged with little loss, because they lie on a smooth curve."""
    spread = np.array([np.var(series[lag:] - series[:-lag]) for lag in LAGS])
    growth = np.diff(spread)
    smooth = (growth[1:] > SMOOTH * np.abs(growth[:-1])) & (spread[2:] > ABOVE_NOISE * spread[0])
    if not smooth[:-1].any():  # at the longest lags alone, it is a drift or chance
        return 1
    first = int(smooth.argmax())
    return int(LAGS[first + np.append(smooth[first:], False).argmin()])


def _wave_period(series: Floats, slopes: Floats, lag: int) -> float:
    """The period of a sine with these slopes, and this deviation from a straight line."""
    time = np.arange(series.size) - (series.size - 1) / 2
    variance = series.var() - np.mean(series * time) ** 2 / time.var()
    return 2 * math.pi * lag * math.sqrt(max(variance, 0) / (slopes.var() + 1e-300))


def _pulse_period(slopes: Floats) -> float:
    """The length of the pause between steep slopes in which a sample typically lies."""
    size = np.abs(slopes)
    sharp = np.mean(size**4) > SHARP * np.mean(size**2) ** 2
    steep = np.flatnonzero(size >= (STEEP_IF_SHARP if sharp else STEEP) * np.quantile(size, 0.995))
    pauses = np.diff(steep, prepend=0, append=size.size)
    # The first and the last are cut short, so they may only lengthen the answer.
    return 0 if pauses.max() > LONGEST_PAUSE else max(_typical(pauses), _typical(pauses[1:-1]))


def _typical(pauses: Counts) -> float:
    ordered = np.sort(np.append(pauses, 0))
    return float(ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)])

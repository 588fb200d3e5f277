"""Turns a forecast of what the models learn back into a channel's own readings.

A counter's rates add up to counts, and a slow channel's steps are spread over its table's rows.
"""

import math
import sys
from itertools import pairwise

import numpy as np

from phasewatch.kernels.compiling import Floats, Vector
from phasewatch.signals.kinds import Kinds, Terms
from phasewatch.signals.recognition import ANGLE, COUNTER, Channel

_LARGEST = sys.float_info.max


def as_readings(kinds: Kinds, ahead: Floats, past: Floats) -> tuple[Floats, Floats]:
    """Values, lower and upper, each as steps by channels, and the latest rows."""
    past, standing = past.copy(), kinds.standing(ahead.shape[1])
    for i, channel in enumerate(kinds.channels):
        own, lines = standing.terms[:, i].view(Terms.dtype)[:, 0], ahead[..., i]
        if channel["slow"]:
            lines[:], past[:, i] = _spread(lines, past[:, i], channel)
        if channel["form"] == COUNTER:
            _count_on(lines, own, channel)
            past[:, i] = _counted_up_to(channel["last"], past[:, i])
        elif channel["form"] == ANGLE:
            past[:, i] = own["low"][0] + (past[:, i] - own["low"][0]) % own["scale"][0]
    rows = np.zeros((*ahead.shape[1:], 4))
    rows[..., :3] = ahead.transpose(1, 2, 0)
    kinds.decode(standing, rows)
    ahead = np.ascontiguousarray(rows.transpose(2, 0, 1)[:3])
    for i in np.flatnonzero(kinds.channels["filled"]).tolist():
        _fill_forward(ahead[..., i], past[:, i], kinds.channels[i])
    return ahead, past


def _fill_forward(lines: Floats, past: Floats, channel: Channel) -> None:
    """Repeat each reading until the next is due, in place."""
    period, idle = max(float(channel["pace"]["period"]), 1.0), channel["pace"]["idle"]
    rows = np.arange(1, lines.shape[1] + 1)
    latest = np.rint((rows + idle + 0.5) // period * period - idle).astype(np.int64)
    held = np.append(channel["last"], lines[0])[latest.clip(0, rows)]
    lower, upper = lines[1:, np.where(latest > 0, latest, rows).clip(1, rows) - 1]
    lines[:] = held, np.minimum(lower, held), np.maximum(upper, held)
    past[:] = past[np.maximum.accumulate(np.arange(len(past)) * ~np.isnan(past))]


def _spread(lines: Floats, past: Floats, channel: Channel) -> tuple[Floats, Floats]:
    """A slow channel's forecast and past readings, each on the table's rows."""
    pace = channel["pace"]
    period, rows = max(float(pace["period"]), 1.0), np.arange(1, lines.shape[1] + 1)
    latest = min(-float(pace["idle"]), 0.0)
    due = max(latest + period, 1.0) + period * (rows - 1)
    values, *widths = lines[0], lines[0] - lines[1], lines[2] - lines[0]
    if channel["form"] == COUNTER:  # a rate is the mean since the reading before
        values = values[np.searchsorted(due, rows - 0.5)]
    elif len(past) and np.isfinite(past[-1]):
        values = np.interp(rows, np.append(latest, due), np.append(past[-1], values))
    else:
        values = np.interp(rows, due, values)
    below, above = (np.interp(rows, due, width) for width in widths)
    places = np.rint(len(past) - 1 + latest - period * np.arange(len(past))).astype(np.int64)
    spread = np.full(len(past), np.nan)
    spread[places[places >= 0]] = past[::-1][places >= 0]
    return np.array([values, values - below, values + above]), spread


def _count_on(lines: Floats, terms: Vector, channel: Channel) -> None:
    """Turn a rate's forecast into counts, which begin again at each reset that is due."""
    counter, steps = channel["counter"], lines.shape[1]
    between, since = int(counter["between_resets"]), int(counter["since_reset"])
    due = between - (int(counter["age"]) if counter["fallen"] else since)
    resets = range(due, steps, between) if counter["punctual"] and between > due >= 0 else ()
    terms["scale"], period = 1.0, max(1.0, channel["pace"]["period"] * channel["slow"])
    for start, stop in pairwise([0, *resets, steps]):
        if start < stop:
            first = 1 + channel["elapsed"] * (not start)
            lines[:, start:stop] = _summed(lines[:, start:stop], first, period)
            if start in resets:
                terms["base"][start:] = counter["floor"] - lines[0, start]


def _summed(lines: Floats, first: int, period: float) -> Floats:
    """A rate's forecast as the count that it adds. Its first step stands for `first` rows.

    The growth of a linear forecast's variance gives the weights with which each shock persists.
    A shock stays in the sum with all of its weights so far, and for the `period` of a reading.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.append(first, np.ones(lines.shape[1] - 1))
        rates = lines[0].clip(0)
        widths = np.abs(lines[1:] - rates).max(axis=0)  # a sum is not skewed as its terms are
        unit = widths.max() + 1e-300
        weights = np.sqrt(np.diff(np.maximum.accumulate(np.square(widths / unit)), prepend=0))
        weights[0] *= math.sqrt(period)
        sums = np.square(weights.cumsum()) * steps
        reach = unit * np.sqrt(sums.cumsum())
        total = np.minimum((rates * steps).cumsum(), _LARGEST)
        return np.array([total, total - reach, total + reach])


def _counted_up_to(last: float, rates: Floats) -> Floats:
    """The readings that these rates led to, back to where they would be negative."""
    known = np.flatnonzero(~np.isnan(rates))
    readings = np.full(len(rates), np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        totals = (rates[known] * np.diff(known, prepend=-1)).cumsum()
        readings[known] = last - totals[-1:] + totals
    return np.where(readings >= min(last, 0), readings, np.nan)

"""Remove from a window whatever a surrogate test would mistake for nonlinear dynamics.

What is left is a few stretches that are stationary, linear and Gaussian (apart from pure tones) if
the window was a linear signal seen through an imperfect sensor in a changing world.
"""

from typing import NamedTuple

import numpy as np

from phasewatch.nature.conditioning.distortion import find_straightener, peakedness
from phasewatch.nature.conditioning.glitches import find_spikes, find_stuck
from phasewatch.nature.conditioning.imputation import Bounded, bound, redraw
from phasewatch.nature.conditioning.stretches import (
    MAX_GAP,
    MIN_STRETCH,
    between_changes,
    between_gaps,
)
from phasewatch.nature.conditioning.tones import MAX_TONES, Tones, separate_tones
from phasewatch.nature.window import Inconclusive, rescale
from phasewatch.signals.samples import Floats

# Of the signal's spread. It buries arithmetic rounding, which is deterministic and nonlinear.
NOISE_FLOOR = 1e-5
MAX_STRETCHES = 16
PULSES = 0.25  # peakedness


class Conditioned(NamedTuple):
    """The stretches to test (longest first), how peaked they were, and what was done."""

    stretches: list[Tones]
    peakedness: float
    notes: list[str]


def condition(samples: Floats, generator: np.random.Generator) -> Conditioned:
    """Condition a window that varies and is mostly present."""
    samples = rescale(samples)
    notes = []
    if missing := np.isnan(samples).sum():
        notes.append(f"Missing samples ({missing:,}): filled gaps up to {MAX_GAP}, cut at longer.")
    if stuck := find_stuck(samples):
        notes.append(f"Left out samples {_spans(stuck)}, where the value is stuck.")
        for run in stuck:
            samples[run] = np.nan
    parts = between_gaps(samples)
    if not parts:
        raise Inconclusive(f"no {MIN_STRETCH} samples in a row are free of gaps and stuck values")
    samples = rescale(samples)
    guess = bound(samples, generator).guess
    if spikes := find_spikes(guess):
        notes.append(f"Replaced lone spikes, at sample {', '.join(map(str, spikes))}.")
        samples[spikes] = np.nan
    if missing or spikes:
        guess = redraw(bound(samples, generator), generator).guess
    steady = [s for part in parts for s in between_changes(guess, part) if _varies(samples[s])]
    if not steady:
        raise Inconclusive(f"no steady stretch of {MIN_STRETCH} samples varies")
    if steady != parts:
        spans = _spans(steady[:MAX_STRETCHES])
        notes.append(f"Cut where level, loudness or spectrum changed, leaving samples {spans}.")
    if len(steady) > MAX_STRETCHES:
        notes.append(f"Tested the {MAX_STRETCHES} longest of {len(steady)} stretches.")
    steady = sorted(steady, key=lambda s: s.start - s.stop)[:MAX_STRETCHES]
    stretches = [_condition_stretch(samples[s], generator, notes) for s in steady]
    notes.append("Removed the mean and any straight-line trend.")
    lengths = [s.stop - s.start for s in steady]
    peaked = float(np.average([peakedness(guess[s]) for s in steady], weights=lengths))
    return Conditioned(stretches, peaked, list(dict.fromkeys(notes)))


def _spans(stretches: list[slice]) -> str:
    return ", ".join(f"{stretch.start} to {stretch.stop - 1}" for stretch in stretches)


def _varies(samples: Floats) -> bool:
    known = samples[~np.isnan(samples)]
    return known.size >= MIN_STRETCH // 2 and bool(known.min() < known.max())


def _condition_stretch(samples: Floats, generator: np.random.Generator, notes: list[str]) -> Tones:
    series = bound(rescale(samples), generator)
    if (series.lower < series.upper).sum() > np.isnan(samples).sum():
        notes.append("Redrew tied samples within their rounding step.")
    floor = NOISE_FLOOR * generator.standard_normal(samples.size)
    series = redraw(Bounded(*(row + floor for row in series)), generator)
    # Straightening flattens a train of pulses until its rhythm would pass for a tone.
    most_tones = MAX_TONES if peakedness(series.guess) < PULSES else 0
    if straighten := find_straightener(series.guess):
        notes.append("Undid a static distortion of the values.")
        series = Bounded(*(straighten(row) for row in series))
    tones = separate_tones(redraw(series, generator).guess, most_tones)
    for frequency in tones.frequencies:
        notes.append(f"Kept a steady tone, at {frequency:.3g} cycles a sample, in the surrogates.")
    return tones

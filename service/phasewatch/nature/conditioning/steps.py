"""Remove from a window whatever a surrogate test would mistake for nonlinear dynamics.

What is left is a few stretches that are stationary, linear and Gaussian (apart from pure tones) if
the window was a linear signal seen through an imperfect sensor in a changing world.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from phasewatch.nature.conditioning.distortion import Straightener, find_straightener, peakedness
from phasewatch.nature.conditioning.imputation import (
    Bounded,
    bound,
    find_corners,
    find_stuck,
    fresh_samples,
    redraw,
)
from phasewatch.nature.conditioning.outliers import find_outliers, find_spikes, has_swells
from phasewatch.nature.conditioning.stationarity import (
    MIN_STRETCH,
    Tones,
    between_changes,
    between_gaps,
    detrended,
    separate_hum,
    separate_tones,
)
from phasewatch.nature.options import Step
from phasewatch.nature.window import Inconclusive, rescale
from phasewatch.signals.samples import Counts, Floats

# Of the signal's spread. It buries arithmetic rounding, which is deterministic and nonlinear.
NOISE_FLOOR = 1e-6
# Of its deviation. It buries what filters, interpolation and conditioning itself leave behind.
NOISE = 0.12
GRAIN = 0.01  # the part of that noise under which a distortion is sought
GRAIN_MARGIN = 3  # a few cycles of a chaotic flow gain a little from some curve, too
GRAIN_FINENESS = 1.3  # enough segments for the steep middle of a cube root
CHANGE_GRAIN = 0.03  # of its spread: each turn of a noise-free orbit would seem a change
MAX_STRETCHES = 16
MAX_LISTED = 8  # places in a note
PULSES = 0.25  # peakedness


class Conditioned(NamedTuple):
    """The stretches to test (longest first), how peaked they were, and what was done."""

    stretches: list[Tones]
    peakedness: float
    steps: set[Step]
    notes: list[str]


class Plan(NamedTuple):
    """The steps that may be taken."""

    steps: Collection[Step]
    pinned: bool = False
    """Whether a distortion is undone and swells are filtered out even with no sign of them."""


def condition(
    samples: Floats, plan: Plan, generator: np.random.Generator, places: Counts
) -> Conditioned:
    """Condition a window that varies and is mostly present. `places` number its samples."""
    window = _Conditioning(samples, plan, generator, places)
    window.drop_repeats()
    parts = window.between_gaps()
    guess = window.drop_outliers()
    steady = window.between_changes(guess, parts)
    stretches = [window.finish(stretch) for stretch in steady]
    lengths = [stretch.stop - stretch.start for stretch in steady]
    peaked = float(np.average([peakedness(guess[s]) for s in steady], weights=lengths))
    return Conditioned(stretches, peaked, window.taken, list(dict.fromkeys(window.notes)))


class _Conditioning:
    """A window on its way through the steps."""

    def __init__(
        self, samples: Floats, plan: Plan, generator: np.random.Generator, places: Counts
    ) -> None:
        self.samples, self.plan, self.generator = rescale(samples), plan, generator
        self.places = places
        self.taken: set[Step] = set()
        self.notes: list[str] = []
        if missing := np.isnan(samples).sum():
            self.notes.append(f"Missing samples ({missing:,}): filled short gaps, cut at long.")

    def drop_repeats(self) -> None:
        size = self.samples.size
        if "repeats" in self.plan.steps and (fresh := fresh_samples(self.samples)).size < size:
            self._note("repeats", f"Kept one of each {size / fresh.size:.2g} repeated samples.")
            self.samples, self.places = self.samples[fresh], self.places[fresh]
        elif "repeats" in self.plan.steps and (corners := find_corners(self.samples)).size:
            self._note("repeats", f"Kept the {corners.size:,} samples that straight lines join.")
            self.samples, self.places = self.samples[corners], self.places[corners]
        if "stuck" in self.plan.steps and (stuck := find_stuck(self.samples)):
            self._note("stuck", f"Left out samples {self._spans(stuck)}, where the value is stuck.")
            for run in stuck:
                self.samples[run] = np.nan

    def between_gaps(self) -> list[slice]:
        if parts := between_gaps(self.samples):
            return parts
        raise self._too_little(f"no {MIN_STRETCH} samples in a row are usable")

    def drop_outliers(self) -> Floats:
        """Mark them as missing, and give a first guess at every sample."""
        self.samples = rescale(self.samples)
        guess = self._bound(self.samples).guess
        if "spikes" in self.plan.steps and (spikes := find_spikes(guess)):
            self._note("spikes", f"Replaced lone spikes, at sample {self._listed(spikes)}.")
            self.samples[spikes] = np.nan
        if np.isnan(self.samples).any():
            guess = redraw(self._bound(self.samples), self.generator).guess
        if "outliers" in self.plan.steps and (outliers := find_outliers(guess).tolist()):
            self._note("outliers", f"Replaced outliers, at sample {self._listed(outliers)}.")
            self.samples[outliers] = np.nan
            guess = redraw(self._bound(self.samples), self.generator).guess
        if "swells" in self.plan.steps and (self.plan.pinned or has_swells(guess)):
            self._note(
                "swells", "Took second differences, to be rid of slow swells such as eye blinks."
            )
            guess = np.diff(guess, prepend=guess[0])
        return guess

    def between_changes(self, guess: Floats, parts: list[slice]) -> list[slice]:
        """The steady stretches that vary, longest first."""
        steady = parts
        if "changes" in self.plan.steps:
            guess = guess + CHANGE_GRAIN * self.generator.standard_normal(guess.size)
            steady = [stretch for part in parts for stretch in between_changes(guess, part)]
        if steady != parts:
            left = self._spans(steady)
            note = f"Cut where level, loudness or spectrum changed, leaving samples {left}."
            self._note("changes", note)
        steady = [stretch for stretch in steady if _varies(self.samples[stretch])]
        if not steady:
            raise self._too_little(f"no steady stretch of {MIN_STRETCH} samples varies")
        if len(steady) > MAX_STRETCHES:
            self.notes.append(f"Tested the {MAX_STRETCHES} longest of {len(steady)} stretches.")
        return sorted(steady, key=lambda s: s.start - s.stop)[:MAX_STRETCHES]

    def finish(self, stretch: slice) -> Tones:
        samples, steps = self.samples[stretch], self.plan.steps
        series = self._bound(rescale(samples))
        if (series.lower < series.upper).sum() > np.isnan(samples).sum():
            self._note("rounding", "Redrew rounded or clipped samples within their bounds.")
        floor = NOISE_FLOOR * self.generator.standard_normal(samples.size)
        series = redraw(Bounded(*(row + floor for row in series)), self.generator)
        # Straightening flattens a train of pulses until its rhythm would pass for a tone.
        pulses = peakedness(series.guess) >= PULSES
        if "distortion" in steps and (curve := self._straightener(series.guess)):
            self._note("distortion", "Undid a static distortion of the values.")
            series = Bounded(*(curve(row) for row in series))
        values = redraw(series, self.generator).guess
        if "swells" in self.taken:
            values = np.diff(values, 2)
        if "trend" in steps:
            self._note("trend", "Removed the mean and any straight-line trend.")
            values = detrended(values)
        tones = self._separate(values - values.mean(), pulses)
        if "noise" not in steps or tones.rest.std() < 2 * NOISE_FLOOR:
            return tones
        self._note("noise", f"Added white noise at {NOISE:.0%} of the deviation.")
        noise = NOISE * values.std() * self.generator.standard_normal(values.size)
        return tones._replace(rest=tones.rest + noise)

    def _straightener(self, series: Floats) -> Straightener | None:
        if "noise" not in self.plan.steps:
            return find_straightener(series, margin=-np.inf if self.plan.pinned else 1)
        grain = GRAIN * self.generator.standard_normal(series.size)
        margin = -np.inf if self.plan.pinned else GRAIN_MARGIN
        return find_straightener(series, grain, margin, GRAIN_FINENESS)

    def _separate(self, values: Floats, pulses: bool) -> Tones:
        tones = Tones([], np.zeros(values.size), values)
        if "hum" in self.plan.steps and not pulses and (hum := separate_hum(values)):
            base = f"{hum.frequencies[0]:.3g} cycles a sample"
            self._note("hum", f"Kept a hum, at {base} with its harmonics, in the surrogates.")
            return hum
        if "tones" in self.plan.steps and not pulses:
            tones = separate_tones(values)
        for frequency in tones.frequencies:
            note = f"Kept a steady tone, at {frequency:.3g} cycles a sample, in the surrogates."
            self._note("tones", note)
        return tones

    def _bound(self, samples: Floats) -> Bounded:
        return bound(samples, self.generator, "rounding" in self.plan.steps)

    def _note(self, step: Step, note: str) -> None:
        self.taken.add(step)
        self.notes.append(note)

    def _too_little(self, cause: str) -> Inconclusive:
        found = {
            "gaps": any(note.startswith("Missing") for note in self.notes),
            "repeated or interpolated samples": "repeats" in self.taken,
            "stuck values": "stuck" in self.taken,
        }
        named = " and ".join(name for name, present in found.items() if present)
        return Inconclusive(f"{cause}, because of {named}" if named else cause)

    def _spans(self, spans: list[slice]) -> str:
        return _some([f"{self.places[s.start]} to {self.places[s.stop - 1]}" for s in spans])

    def _listed(self, indices: list[int]) -> str:
        return _some([str(self.places[index]) for index in indices])


def _some(places: list[str]) -> str:
    more = f" and {len(places) - MAX_LISTED:,} more" if len(places) > MAX_LISTED else ""
    return ", ".join(places[:MAX_LISTED]) + more


def _varies(samples: Floats) -> bool:
    known = samples[~np.isnan(samples)]
    return known.size >= MIN_STRETCH // 2 and bool(known.min() < known.max())
